"""Making training pairs: encoding them, leaving out those that would harm, and adding noise.

`encode_pairs` serves the recipe, and `clean_pairs` serves `wmt17 back-translate`. They leave out
the same pairs. The recipe only ever needs subwords, so it adds noise and the tag to those.
`back-translate` also hands out raw text, so there the noise and the tag come before the encoding.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import count_lines, normalise, read_aligned, read_verbatim, zip_aligned
from wmt17_plugin.io.storage import staged, write_json, write_text
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.protect.numbers import Numbers, have_other_numbers
from wmt17_plugin.protect.placeholders import LEARNT_LETTERS, teach_placeholders
from wmt17_plugin.text.encoder import RESERVED, dictionary_entries, text_in, words_of
from wmt17_plugin.text.model import TEXT_MODEL, TextModel

COUNTS_FILE, COUNTS_VERSION = "counts.json", 1
SYNTHETIC, DROPPED_FILE = "synthetic", "dropped.tsv"
_FAULTS = ("loop", "other_numbers")
OUTCOMES = ("kept", "empty", "too_long", "unknown_character", *_FAULTS)  # of `encode_pairs`
_DROPPED_AS = ("empty", "line_break", "too_long", "empty_translation", "unknown_piece", *_FAULTS)
# fairseq reserves it and never writes it, and no user's text can spell it. So every model's
# dictionary has the tag already.
TAG = "<s>"
_RAW_TAGS = ("<BT>", "[BT]", "(BT)", "BT:", "BT")  # for raw text, by preference
# The noise of Edunov et al. (2018): how often a word is dropped and blanked, and how far it moves.
_DROPPED, _BLANKED, _FURTHEST_MOVE = 0.1, 0.1, 3

# If no pair is kept, by the commonest reason.
_CURES = {
    "loop": "The model that translated them only repeats itself: train it further.",
    "other_numbers": "The model that translated them loses the numbers: train it further.",
    "too_long": "Give a sentence a line, or raise the limit on length.",
}

_Judged = tuple[str, Sequence[str]]  # a pair's outcome, and its lines: as they came, if left out


class Augmenting(NamedTuple):
    """What is done to a source so that a model can tell a synthetic pair from a real one."""

    noise: bool = False
    tag: bool = False
    seed: int = 1
    tag_text: str = TAG  # which also blanks a word

    def source(self, line: str, number: int, is_raw: bool = False) -> str:
        """The source of the pair with that number, with the noise and the tag."""
        if self.noise:
            rng = random.Random(f"{self.seed} {number}")
            words = line.split() if is_raw else words_of(line)
            kept = [word for word in words if rng.random() >= _DROPPED] or words
            kept = [self.tag_text if rng.random() < _BLANKED else word for word in kept]
            places = [place + rng.uniform(0, _FURTHEST_MOVE + 1) for place in range(len(kept))]
            line = " ".join(word for _, word in sorted(zip(places, kept, strict=True)))
        return f"{self.tag_text} {line}" if self.tag else line


def side(prefix: Path, lang: str) -> Path:
    return prefix.with_name(f"{prefix.name}.{lang}")


def encode_pairs(
    prefixes: Sequence[Path],
    /,
    languages: Sequence[str],
    text_model: Path,
    out: Path,
    max_length: int | None,
    known_only: bool,
    workers: int = 1,
    uppercase: float = 0.0,
    stand_ins: bool = False,
    back_translated: bool = False,
    noise: bool = False,
    tag: bool = False,
    seed: int = 1,
) -> None:
    """Encode each PREFIX.LANG into `out`/text.LANG, and count what is left out.

    The fraction `uppercase` of the pairs is put in capitals. With `stand_ins`, some teach the
    text model's placeholders, if it has them. If `back_translated`, the first prefix's sources are
    a model's translations, and are checked.
    """
    model, augmented = TextModel.load(text_model), Augmenting(noise, tag, seed)
    encoders = [model.encoder(lang) for lang in languages]
    files = [[side(prefix, lang) for lang in languages] for prefix in prefixes]
    checked = count_lines(files[0][0]) if back_translated else 0
    teaches = stand_ins and all(encoder.known.issuperset(LEARNT_LETTERS) for encoder in encoders)

    def rows() -> Iterator[Sequence[str]]:
        rng, numbers = random.Random(augmented.seed), Numbers(*languages)
        for row in chain.from_iterable(map(read_aligned, files)):
            if teaches:
                row = teach_placeholders(normalise(row[0]), normalise(row[1]), numbers, rng)
            yield [line.upper() for line in row] if rng.random() < uppercase else row

    def judge(numbered: tuple[int, Sequence[str]]) -> _Judged:
        number, row = numbered
        sides = [encoder.encode(line) for encoder, line in zip(encoders, row, strict=True)]
        is_known = (e.known.issuperset(own) for e, own in zip(encoders, sides, strict=True))
        reason = _unfit(sides, max_length, known_only and not all(is_known))
        if number < checked and not _unfit(sides[1:], max_length, False):
            reason = _cause(reason, fault_of(sides[0], sides[1], languages))
        return (reason, row) if reason else ("kept", [" ".join(subwords) for subwords in sides])

    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    judged = map_in_order(judge, with_progress(enumerate(rows()), "encoding"), workers)
    with staged(out) as folder:
        kept = enumerate(_kept(judged, counts, prefixes, languages, folder), 1)
        lines = ((augmented.source(source, number), target) for number, (source, target) in kept)
        _write_rows([folder / f"text.{lang}" for lang in languages], lines)
        write_json(folder / COUNTS_FILE, dict(counts), COUNTS_VERSION)


def clean_pairs(
    prefix: Path,
    /,
    languages: Sequence[str],
    model: Path,
    out: Path,
    max_length: int,
    known_only: bool,
    workers: int,
    noise: bool,
    tag: bool,
    seed: int,
    tag_text: str = TAG,
    keep_all_up_to: int = 0,
    is_forward: bool = False,
) -> None:
    """Write the fit pairs of PREFIX.LANG as `out`/synthetic.LANG, and encoded as subwords.LANG.

    `model` is a folder with the dictionaries and, if the text is raw, the text model. With
    `keep_all_up_to`, a translation is judged by nothing but that length, which the model can take.
    The translations are the sources, or with `is_forward` the targets.
    """
    is_raw, augmented = (model / TEXT_MODEL).is_dir(), Augmenting(noise, tag, seed, tag_text)
    encoders, known = zip(*(_encoding(model, lang) for lang in languages), strict=True)
    names = {"empty": "empty_translation", "unknown_character": "unknown_piece"}
    written, real = (1, 0) if is_forward else (0, 1)  # the sides

    def judge(numbered: tuple[int, Sequence[str]]) -> _Judged:
        number, row = numbered
        unmarked = [encode(line) for encode, line in zip(encoders, row, strict=True)]
        # fairseq-preprocess ends a line at a CR, and would so shift all later ones.
        if not unmarked[real] or "\r" in row[real]:
            return "line_break" if unmarked[real] else "empty", row
        marked = augmented.source(row[0], number, is_raw) if row[0] else ""
        sides = unmarked[0] if marked == row[0] else encoders[0](marked), unmarked[1]
        is_known = all(map(frozenset.issuperset, known, sides))
        fits = len(sides[real]) <= max_length
        limit = keep_all_up_to if keep_all_up_to and fits else max_length
        reason = _unfit(sides, limit, known_only and not is_known)
        if fits and not keep_all_up_to:
            order = languages[written], languages[real]
            reason = _cause(reason, fault_of(unmarked[written], unmarked[real], order))
        if reason:
            return names.get(reason, reason), row
        return "kept" if is_known else "kept_with_unknown", [marked, row[1], *map(" ".join, sides)]

    files, counts = [side(prefix, lang) for lang in languages], Counter[str]()
    rows = with_progress(zip_aligned([(path, read_verbatim(path)) for path in files]), "cleaning")
    paths = [out / f"{name}.{lang}" for name in (SYNTHETIC, "subwords") for lang in languages]
    judged = map_in_order(judge, enumerate(rows), workers)
    _write_rows(paths, _kept(judged, counts, [prefix], languages, out))
    dropped, unknown = {why: counts[why] for why in _DROPPED_AS}, counts["kept_with_unknown"]
    content = {"kept": counts["kept"] + unknown, "dropped": dropped, "kept_with_unknown": unknown}
    write_json(out / COUNTS_FILE, content, COUNTS_VERSION)


def choose_tag(model: Path, lang: str, wanted: str | None) -> str:
    """A tag for `clean_pairs` that the model's dictionary can spell, so that it is no <unk>."""
    encode, known = _encoding(model, lang)
    for text in [wanted] if wanted else _RAW_TAGS if (model / TEXT_MODEL).is_dir() else [TAG]:
        if (subwords := encode(text)) and known.issuperset(subwords) and text.split() == [text]:
            return text
    raise UserError(
        f"The dictionary cannot spell the tag {wanted or _RAW_TAGS[0]}, which would become <unk>. "
        "With --tag-text, give a word whose subwords it has."
    )


def fault_of(translation: Sequence[str], real: Sequence[str], languages: Sequence[str]) -> str:
    """Why a translation would harm training, or "". Both are in subwords, of any segmenter."""
    from wmt17_plugin.search.repetition import has_loop  # only now, since it loads numpy

    if has_loop(translation, real):
        return "loop"
    differ = have_other_numbers(text_in(real), text_in(translation), Numbers(*languages[::-1]))
    return "other_numbers" if differ else ""


def describe(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in counts.items() if n)


def _unfit(sides: Sequence[Sequence[str]], max_length: int | None, has_unknown: bool) -> str:
    """Why a model cannot train on a pair of subwords, or ""."""
    if max_length and max(map(len, sides)) > max_length:
        return "too_long"
    if not all(sides):
        return "empty"
    return "unknown_character" if has_unknown else ""


def _cause(unfit: str, fault: str) -> str:
    """A loop is what makes a translation too long."""
    return fault if fault == "loop" else unfit or fault


def _encoding(model: Path, lang: str) -> tuple[Callable[[str], list[str]], frozenset[str]]:
    """How a side's lines become subwords, and the subwords that the model knows."""
    entries = frozenset(dict(dictionary_entries(model / f"dict.{lang}.txt"))) - {*RESERVED}
    if not (model / TEXT_MODEL).is_dir():
        return str.split, entries | {TAG}
    return TextModel.load(model / TEXT_MODEL).encoder(lang, entries).encode, entries


def _kept(
    judged: Iterable[_Judged],
    counts: Counter[str],
    prefixes: Sequence[Path],
    languages: Sequence[str],
    out: Path,
) -> Iterator[Sequence[str]]:
    """The lines of the pairs that are kept, of which there must be some. `out` lists the others."""
    with write_text(out / DROPPED_FILE) as dropped:
        print("reason", "line", *languages, sep="\t", file=dropped)
        for number, (outcome, lines) in enumerate(judged, 1):
            counts[outcome] += 1
            if outcome.startswith("kept"):
                yield lines
            else:
                print(outcome, number, *map(normalise, lines), sep="\t", file=dropped)
    if not counts["kept"] + counts["kept_with_unknown"]:
        commonest = max(counts, key=counts.__getitem__, default="")
        raise UserError(
            f"No pair of {', '.join(map(str, prefixes))} is fit for training ({describe(counts)}). "
            + _CURES.get(commonest, "Check the text, its languages and any model that wrote it.")
        )


def _write_rows(paths: Sequence[Path], rows: Iterable[Sequence[str]]) -> None:
    with ExitStack() as stack:
        streams = [stack.enter_context(write_text(path)) for path in paths]
        for row in rows:
            for stream, line in zip(streams, row, strict=True):
                stream.write(f"{line}\n")
