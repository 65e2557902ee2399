"""How large the corpora are, before a run has copied and cleaned them.

A run and a dry run must start at once, so `expected_corpora` extrapolates from the start of each
file, or takes the config's word. `wmt17 init` reads every line anyway, to check it, and
`CorpusSize` works out from those surveys how much text will be left to learn from.
"""

import io
import math
import random
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.segments import Format, format_by_name, unzipped
from wmt17_plugin.corpus.survey import Row, Survey
from wmt17_plugin.documents.files import document_format
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, decompressed, open_unnamed
from wmt17_plugin.recipe.corpora.held_out import NAMES, held_out_sizes
from wmt17_plugin.recipe.corpora.locating import Source, Sources
from wmt17_plugin.recipe.corpora.parts import Corpora, Part
from wmt17_plugin.recipe.settings import Data, Text
from wmt17_plugin.workflow.stage import UNKNOWN

_START_BYTES, _START_SEGMENTS = 2_000_000, 5000  # of a file that is not read whole
_SAMPLED_ROWS, _TRIED_ROWS = 20_000, 2000  # of the surveys: to learn subwords; to clean and encode
_LINE_BYTES: dict[str | None, int] = {"demo": 55, "multi30k": 65}  # before there is a file to see
_NEWS_LINE_BYTES = 135


def expected_corpora(sources: Sources, data: Data, fetched: str | None) -> tuple[Corpora, float]:
    """The corpora that a run should find, and the mean bytes in a line of the parallel text.

    No text is read whole, so the digests are `UNKNOWN`. `fetched` names the dataset whose files
    the run will generate or download.
    """

    def part(name: str, lines: int, source: Source) -> Part:
        return Part(name, {}, lines, dict.fromkeys(source.files, UNKNOWN))

    parallel, corpora = sources["parallel"], Corpora()
    for role, found in sources.items():
        corpora[role] = [part(source.name, _expected_lines(source), source) for source in found]
    pairs = corpora.lines("parallel")
    held_out = held_out_sizes(data, pairs)
    for each in corpora["parallel"]:
        each.lines = round(each.lines * max(0, 1 - sum(held_out.values()) / max(1, pairs)))
    corpora |= {role: [part(NAMES[role], lines, parallel[0])] for role, lines in held_out.items()}
    lengths = []
    for source in parallel:
        for lang in source.files:
            with suppress(Exception):  # a fault is reported when the run reads the file
                lengths.append(_mean_bytes(islice(source.read(lang), _START_SEGMENTS)))
    return corpora, fmean(lengths or [_LINE_BYTES.get(fetched, _NEWS_LINE_BYTES)])


def _expected_lines(source: Source) -> int:
    """A file's start can mislead, as when it is sorted by length, but not by a factor of two."""
    lang, stated = next(iter(source.files)), source.lines or 0
    text, fraction = _start_of(source, lang)
    lines = round((text.count(b"\n") or text.count(b"\r")) / fraction)
    if document_format(source.files[lang].name, lang):
        with suppress(UserError):  # which is reported when the run reads the file
            lines, fraction = sum(1 for _ in replace(source, encoding="latin-1").read(lang)), 1
    elif format_by_name(source.files[lang].name) is Format.XML:
        units = len(re.findall(rb"<tu[\s>]", text.replace(b"\0", b"")))
        lines = stated or round(units / fraction) or lines
    if not lines or (fraction < 1 and lines / 2 < stated < lines * 2):
        lines = stated
    return math.ceil(min(lines, source.first or lines) * source.share)


def _start_of(source: Source, lang: str) -> tuple[bytes, float]:
    """A file's first bytes after decompression, and the fraction of the file that they are."""
    path = source.files[lang]
    with suppress(Exception):  # as above, and each decompressor has errors of its own
        if member := unzipped(TextFile(path), source.side(lang)).member:
            with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
                text = stream.read(_START_BYTES)
                return text, len(text) / archive.getinfo(member).file_size
        with open_unnamed(path) as raw:
            stream = decompressed(raw)  # which closes `raw` when it is collected
            text = stream.read(_START_BYTES)
            return text, raw.tell() / path.stat().st_size if len(text) == _START_BYTES else 1
    return b"", 1


def _mean_bytes(lines: Iterable[str]) -> float:
    return fmean(len(line.encode()) + 1 for line in lines)


class CorpusSize:
    """The size of several corpora together, each of which has been surveyed from end to end."""

    def __init__(self, surveys: Sequence[Survey], languages: Sequence[str], text: Text) -> None:
        self.lines = sum(survey.lines for survey in surveys)
        self.kept = 0  # an estimate of the distinct lines that cleaning will leave
        cleaner = Cleaner(languages, text.max_length, text.max_length_ratio, text.filters)
        self.sample, reasons, seen = list[Row](), Counter[str | None](), set[int]()
        rng, distinct = random.Random(1), sum(survey.distinct for survey in surveys)
        one_in = max(survey.one_in for survey in surveys)
        for survey in surveys:
            rows = list(dict.fromkeys(survey.rows))
            rng.shuffle(rows)
            ratio = usual_ratio(rows) if len(languages) > 1 else 1.0
            found = Counter(cleaner.reason_alone(row, ratio) for row in rows[:_TRIED_ROWS])
            hashes = {each for each in survey.hashes if each % one_in == 0}
            new = len(hashes - seen) / len(hashes) if hashes else 1  # not in an earlier corpus
            self.kept += round(survey.distinct * new * found[None] / found.total())
            self.sample += filter(all, rows[: 1 + _SAMPLED_ROWS * survey.distinct // distinct])
            seen, reasons = seen | hashes, reasons + found
        rng.shuffle(self.sample)
        self.commonest_reason = next((x for x, _ in reasons.most_common() if x), None)  # to drop

    @property
    def line_bytes(self) -> float:
        return _mean_bytes(chain(*self.sample))

    def lengths(self, merges: int, max_length: int) -> list[tuple[int, ...]]:
        """The subwords on each side, with the </s>, of some pairs short enough to train on.

        SentencePiece takes the place of our text model, which would take a minute to learn.
        """
        import sentencepiece

        lines, model = [line.lower() for line in chain(*self.sample)], io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=merges + len(set("".join(lines))) + 10,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        encode = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode
        rows = (tuple(len(encode(x.lower())) + 1 for x in row) for row in self.sample[:_TRIED_ROWS])
        return [row for row in rows if max(row) <= max_length] or [(max_length, max_length)]
