"""`--bpe wmt17`: raw text for `fairseq-interactive` and `from_pretrained`.

To put a line's protected spans back, `decode` must know which line it is decoding, and fairseq does
not tell it. So while `pairing` is on, `encode` queues each line, and hooks in `patches.py` move on
through that queue as fairseq does.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from omegaconf import II

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.plugin.command_line import flag
from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.protect.source import Line
from wmt17_plugin.protect.span import Passage
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, require_matching


@dataclass
class _Batch:
    """The lines on their way through fairseq, whose `decode` gives us no source and no scores."""

    is_interactive: bool
    waiting: deque[Line] = field(default_factory=deque)
    current: Line | None = None  # whose translations are being decoded
    scores: dict[tuple[str, ...], list[float]] = field(default_factory=dict)  # by the subwords


# Set only where translations come in the order of their lines.
_batch = ContextVar[_Batch | None]("batch", default=None)


@dataclass
class TextModelConfig(FairseqDataclass):
    text_model: Optional[str] = flag(None, f"a text model's folder (default: DATA/{TEXT_MODEL})")
    data: Optional[str] = II("task.data")
    source_lang: Optional[str] = II("task.source_lang")
    target_lang: Optional[str] = II("task.target_lang")


@register_bpe("wmt17", dataclass=TextModelConfig)
class TextModelBPE:
    """It also tokenises, so it needs no `--tokenizer`."""

    def __init__(self, cfg: TextModelConfig) -> None:
        if not cfg.source_lang:
            raise UserError("--bpe wmt17 needs --source-lang.")
        folder = Path(cfg.text_model) if cfg.text_model else Path(str(cfg.data), TEXT_MODEL)
        model = TextModel.load(folder)
        languages = model.direction_from(cfg.source_lang)
        if cfg.target_lang in model.dictionaries:
            languages = cfg.source_lang, str(cfg.target_lang)
        rules = Rules(splits=False, longest=math.inf, searches_once=True)
        self._pipeline = Pipeline(model, languages, rules)
        if (dictionary := Path(str(cfg.data), f"dict.{cfg.source_lang}.txt")).is_file():
            require_matching(model, folder, dictionary, cfg.source_lang)

    def encode(self, line: str) -> str:
        if not (batch := _batch.get()):
            text = normalise(line)
            respelt = Passage.of(text).edited(self._pipeline.typography.respellings(text))
            return " ".join(self._pipeline.encoders[0].encode(respelt.text))
        if not batch.waiting:
            batch.scores.clear()
        batch.waiting.append(prepared := self._pipeline.prepare(line))
        return " ".join(subword for query in prepared.queries for subword in query.variant.subwords)

    def decode(self, subwords: str) -> str:
        written = _unreserved(subwords.split())
        if not ((batch := _batch.get()) and batch.current):
            return self._pipeline.encoders[1].decode(written)
        output = Output(written, log_probs=batch.scores.get(written, ()))
        beams = self._pipeline.search([batch.current], lambda queries: [[output]] * len(queries))
        return self._pipeline.finish(batch.current, beams)[0].text


def _unreserved(subwords: Iterable[str]) -> tuple[str, ...]:
    return tuple(subword for subword in subwords if subword not in RESERVED)


@contextmanager
def pairing(is_interactive: bool) -> Iterator[_Batch]:
    previous = _batch.set(batch := _Batch(is_interactive))
    try:
        yield batch
    finally:
        _batch.reset(previous)


def translate_paired(hub: Any, sentences: Sequence[str], *args: Any, **kwargs: Any) -> list[str]:
    """What the hub interface's `sample` does, with each translation decoded beside its line."""
    with pairing(is_interactive=False) as batch:
        translations = []
        for hypotheses in hub.generate(list(map(hub.encode, sentences)), *args, **kwargs):
            batch.current = batch.waiting.popleft()
            translations.append(hub.decode(hypotheses[0]["tokens"]))
        return translations


def turn_to_the_next_line() -> None:
    """Within fairseq-interactive, the hypotheses that follow are those of the next queued line."""
    if (batch := _batch.get()) and batch.is_interactive and batch.waiting:
        batch.current = batch.waiting.popleft()


def note_scores(beams: Sequence[Sequence[dict[str, Any]]], task: Any) -> None:
    if (batch := _batch.get()) and batch.waiting:
        for found in (each for beam in beams for each in beam):
            subwords = _unreserved(task.target_dictionary[n] for n in found["tokens"].tolist())
            batch.scores[subwords] = found["positional_scores"].tolist()
