"""From the translations to training pairs: cleaning with counts, noise and the tag."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION, TAG, Augmenting, side
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_verbatim, zip_aligned
from wmt17_plugin.io.storage import write_json, write_text
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.protect.numbers import FAULTS, Numbers, fault_of
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.dictionary import Dictionary

SYNTHETIC, PIECES = "synthetic", "pieces"
REASONS = ("empty", "line_break", "too_long", "empty_translation", "unknown_piece", *FAULTS)
# Raw text cannot spell <s>. These are for it, by preference.
_RAW_TAGS = ("<BT>", "[BT]", "(BT)", "BT:", "BT")


@dataclass(frozen=True)
class Language:
    """How a side's lines become the pieces that are binarised."""

    encode: Callable[[str], list[str]]
    known: frozenset[str]
    is_raw: bool

    @classmethod
    def load(cls, model: Path, lang: str, is_raw: bool) -> "Language":
        """`model` is a folder with the dictionaries and, for raw text, the text model."""
        known = frozenset(Dictionary.load(model / f"dict.{lang}.txt").symbols) - {*RESERVED[1:]}
        if not is_raw:
            return cls(str.split, known, False)
        encoder = TextModel.load(model / TEXT_MODEL).encoder(lang, known - {TAG})
        return cls(encoder.encode, known, True)

    def tag(self, wanted: str | None) -> str:
        """One whose pieces are all in the dictionary, so that it does not become <unk>."""
        for text in [wanted] if wanted else _RAW_TAGS if self.is_raw else [TAG]:
            pieces = self.encode(text)
            if pieces and self.known.issuperset(pieces) and text.split() == [text]:
                return text
        raise UserError(
            f"The dictionary cannot spell the tag {wanted or _RAW_TAGS[0]}, which would become "
            "<unk>. With --tag-text, give a word whose pieces it has."
        )


def write_pairs(
    prefix: Path,
    languages: Sequence[str],
    model: Path,
    out: Path,
    max_length: int,
    known_only: bool,
    augmenting: Augmenting,
    workers: int,
) -> None:
    """Write the fit pairs of PREFIX.LANG as `out`/synthetic.LANG, and in pieces as pieces.LANG."""
    is_raw = (model / TEXT_MODEL).is_dir()
    source, target = (Language.load(model, lang, is_raw) for lang in languages)
    numbers = Numbers(*reversed(languages))

    def clean(numbered: tuple[int, tuple[str, ...]]) -> tuple[str, bool, list[str]]:
        number, (translation, real) = numbered
        marked = augmenting.source(translation, number, is_raw) if translation else ""
        sides = source.encode(marked), target.encode(real)
        is_known = source.known.issuperset(sides[0]) and target.known.issuperset(sides[1])
        is_unfit = (  # for each of the first REASONS
            not sides[1],
            "\r" in real,  # at which fairseq-preprocess ends a line, and so shifts all later ones
            max(map(len, sides)) > max_length,
            not sides[0],
            known_only and not is_known,
        )
        if reason := next(compress(REASONS, is_unfit), None):
            return reason, False, []
        unmarked = sides[0] if marked == translation else source.encode(translation)
        if fault := fault_of(unmarked, sides[1], numbers):
            return fault, False, []
        return "kept", not is_known, [marked, real, *map(" ".join, sides)]

    files = [side(prefix, lang) for lang in languages]
    rows = with_progress(zip_aligned([(path, read_verbatim(path)) for path in files]), "cleaning")
    counts, with_unknown = Counter[str](), 0
    with ExitStack() as stack:
        names = (f"{name}.{lang}" for name in (SYNTHETIC, PIECES) for lang in languages)
        streams = [stack.enter_context(write_text(out / name)) for name in names]
        for outcome, has_unknown, lines in map_in_order(clean, enumerate(rows), workers):
            counts[outcome] += 1
            with_unknown += has_unknown
            for stream, line in zip(streams, lines, strict=False):
                print(line, file=stream)
    dropped = {reason: counts[reason] for reason in REASONS}
    if not counts["kept"]:
        raise UserError(
            f"No pair is fit for training ({describe(dropped)}). Check the text and the model."
        )
    content = {"kept": counts["kept"], "dropped": dropped, "kept_with_unknown": with_unknown}
    write_json(out / COUNTS_FILE, content, COUNTS_VERSION)


def describe(dropped: dict[str, int]) -> str:
    return ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in dropped.items() if n)
