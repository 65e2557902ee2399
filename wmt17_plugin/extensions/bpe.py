"""`--bpe wmt17`: raw text for `fairseq-interactive` and `from_pretrained`."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from fairseq.distributed import utils as distributed_utils
from fairseq.hub_utils import GeneratorHubInterface
from omegaconf import II

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.extensions.command_line import flag
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.text.faithful.pipeline import Line, Pipeline, Rules
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel

# `decode` gets a translation without its source. It can put spans back only where we know that
# translations come in the order of their lines, and so many for each. Elsewhere this is 0.
_translations_of_each_line = ContextVar("translations_of_each_line", default=0)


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
        rules = Rules(splits=False, longest=math.inf, has_one_reading=True)
        self._pipeline, self._waiting = Pipeline(model, languages, rules), deque[Line]()
        if (dictionary := Path(str(cfg.data), f"dict.{cfg.source_lang}.txt")).is_file():
            require_matching(model, folder, dictionary)

    def encode(self, line: str) -> str:
        if not (count := _translations_of_each_line.get()):
            return " ".join(self._pipeline.encoders[0].encode(line))
        prepared = self._pipeline.prepare(line)
        self._waiting.extend([prepared] * count)
        readings = (reading for sentence in prepared.sentences for reading in sentence.readings)
        return " ".join(piece for reading in readings for piece in reading.pieces)

    def decode(self, pieces: str) -> str:
        written = [piece for piece in pieces.split() if piece not in RESERVED]
        if not _translations_of_each_line.get():
            return self._pipeline.encoders[1].decode(written)
        line = self._waiting.popleft()
        drafts = [
            self._pipeline.draft(each, each.readings[0], written, []) if each.readings else None
            for each in line.sentences
        ]
        return self._pipeline.finish(line, drafts)[0]

    def forget(self) -> None:
        self._waiting.clear()


@contextmanager
def _pairing(translations: int) -> Iterator[None]:
    previous = _translations_of_each_line.set(translations)
    try:
        yield
    finally:
        _translations_of_each_line.reset(previous)


@replaces(distributed_utils, "call_main")
def _pair_in_fairseq_interactive(stock: Any, cfg: Any, main: Any, **kwargs: Any) -> Any:
    """It decodes each line's translations in turn, unless it skips lines or encodes constraints."""
    code = getattr(main, "__code__", None)
    if not (code and code.co_filename.endswith("fairseq_cli/interactive.py")):
        return stock(cfg, main, **kwargs)
    is_in_turn = not (cfg.generation.constraints or cfg.dataset.skip_invalid_size_inputs_valid_test)
    with _pairing(min(cfg.generation.nbest, cfg.generation.beam) if is_in_turn else 0):
        return stock(cfg, main, **kwargs)


@replaces(GeneratorHubInterface, "sample")
def _pair_in_translate(stock: Any, hub: Any, *args: Any, **kwargs: Any) -> Any:
    """`translate` comes through here. Its `encode` and `decode`, called alone, stay as they are."""
    if not isinstance(getattr(hub, "bpe", None), TextModelBPE):
        return stock(hub, *args, **kwargs)
    hub.bpe.forget()  # the lines of a call that failed
    with _pairing(1):
        return stock(hub, *args, **kwargs)
