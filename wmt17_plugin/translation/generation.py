"""Translating a file with fairseq-generate: its input before, and raw lines of its output after.

Each source variant of each sentence becomes a line for fairseq, so that one run serves them all.
A line with nothing to translate becomes a blank one. Without a text model, the file is in the
model's subwords already, and so are its translations. Nothing here needs torch.
"""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines, read_verbatim
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.protect.source import Line
from wmt17_plugin.text.model import TextModel

_RESULT = re.compile(r"([STHDPA])-(\d+)\t(.*)")
_LANGUAGE_TAG = re.compile(r"(__\w+__|\[\w+\]) ")
# Its lines become training pairs as they are. One with other numbers is dropped, not repaired.
_BACK_TRANSLATION = Rules(splits=False, longest=math.inf, searches_once=True, keeps_numbers=False)


def encode_source(
    source: Path, /, text_model: Path | None, lang: str, out: Path, blank_above: int = 0
) -> None:
    """Write the input for fairseq-preprocess.

    `blank_above` is for back-translation: no line is split, and one of more subwords is left blank.
    """
    if text_model:
        _, lines = _prepared(source, text_model, lang, blank_above)
        variants = ([" ".join(query.variant.subwords) for query in line.queries] for line in lines)
        write_lines(out, (each for own in variants for each in own or [""]))
    else:
        write_lines(out, _in_subwords(source, blank_above))


def collect(
    source: Path,
    /,
    text_model: Path | None,
    lang: str,
    out: Path,
    blank_above: int = 0,
    generated: Path | None = None,
) -> None:
    """Write a translation for each line of `source`, from the output of fairseq-generate.

    That is in the file `generated`, or else on stdin.
    """
    printed = read_lines(generated)
    if not text_model:
        sources = list(_in_subwords(source, blank_above))
        pairs = zip(sources, _best_outputs(printed, len(sources)), strict=True)
        write_lines(out, (" ".join(best.subwords) if own else "" for own, best in pairs))
        return
    pipeline, prepared = _prepared(source, text_model, lang, blank_above)
    lines = list(prepared)
    outputs = _best_outputs(printed, sum(len(line.queries) or 1 for line in lines))

    def translation(line: Line) -> str:
        found = dict(zip(line.queries, [*islice(outputs, len(line.queries) or 1)], strict=False))
        beams = pipeline.search([line], lambda queries: [[found[each]] for each in queries])
        if blank_above and beams and not any(best.units for (best,) in beams.values()):
            return ""  # the model spelt nothing. A blank is left out of training; a copy is not
        return pipeline.finish(line, beams)[0].text

    write_lines(out, map(translation, lines))


def _prepared(
    source: Path, text_model: Path, lang: str, blank_above: int
) -> tuple[Pipeline, Iterator[Line]]:
    model, rules = TextModel.load(text_model), _BACK_TRANSLATION if blank_above else Rules()
    pipeline = Pipeline(model, model.direction_from(lang), rules)

    def prepare(text: str) -> Line:
        line = pipeline.prepare(normalise(text))
        is_too_long = any(0 < blank_above < len(each.variant.subwords) for each in line.queries)
        return pipeline.prepare("") if is_too_long else line

    return pipeline, map(prepare, read_verbatim(source))


def _in_subwords(source: Path, blank_above: int) -> Iterator[str]:
    for line in read_verbatim(source):
        subwords = ["<unk>" if subword == "<pad>" else subword for subword in line.split()]
        yield " ".join(subwords) if len(subwords) <= blank_above else ""


def _best_outputs(printed: Iterable[str], count: int) -> Iterator[Output]:
    """The first hypothesis for each of fairseq's `count` lines. Its log goes on to stderr.

    fairseq prints by length and drops what it skips, so we restore the order and count the lines.
    """
    rows = defaultdict[str, dict[int, str]](dict)  # by their letter, and their line's number
    with progress_bar("translating", count) as bar:
        for line in printed:
            if not (result := _RESULT.match(line)):
                print(line, file=sys.stderr)
            elif result[1] in "SHPA":
                rows[result[1]].setdefault(int(result[2]), result[3])
                bar.update(len(rows["H"]) - bar.n)
    if len(rows["H"]) != count:
        raise UserError(f"fairseq-generate translated {len(rows['H'])} lines of {count}.")
    for number in range(count):
        (_, *subwords), bits, links = (rows[letter].get(number, "").split() for letter in "HPA")
        # fairseq aligns, but does not print, a language's tag and a <s> that a poor model begins
        # with. The source's tag is no subword either.
        unprinted = max(0, len(links) - len(subwords))
        tags = bool(_LANGUAGE_TAG.match(rows["S"].get(number, "")))
        attended = [max(0, int(link.partition("-")[0]) - tags) for link in links[unprinted:]]
        yield Output(subwords, attended, [float(each) * math.log(2) for each in bits[unprinted:]])
