"""Encoding sentence pairs for training, and leaving out those that would harm it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from wmt17_plugin.corpus.augmenting import Augmenting
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import count_lines, read_aligned
from wmt17_plugin.io.storage import staged, write_json, write_text
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.text.encoder import rejection_reason
from wmt17_plugin.text.faithful.judging import FAULTS, fault_of
from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.model import TextModel

COUNTS_FILE, COUNTS_VERSION = "counts.json", 1
OUTCOMES = ("kept", "empty", "too_long", "unknown_character", *FAULTS)
_UNCHANGED = Augmenting()


def side(prefix: Path, lang: str) -> Path:
    return prefix.with_name(f"{prefix.name}.{lang}")


def encode_pairs(
    prefixes: Sequence[Path],
    languages: Sequence[str],
    model: TextModel,
    out: Path,
    max_length: int | None,
    known_only: bool,
    workers: int,
    augmenting: Augmenting = _UNCHANGED,
    back_translated: bool = False,
) -> None:
    """Encode each PREFIX.LANG into `out`/text.LANG, and count what is left out.

    If `back_translated`, the first prefix's sources are a model's translations, and are checked.
    """
    encoders = [model.encoder(lang) for lang in languages]
    files = [[side(prefix, lang) for lang in languages] for prefix in prefixes]
    rows = chain.from_iterable(map(read_aligned, files))

    checked = count_lines(files[0][0]) if back_translated else 0
    numbers = Numbers(*reversed(languages))

    def encode(numbered: tuple[int, tuple[str, ...]]) -> tuple[str, list[str]]:
        number, row = numbered
        sides = [encoder.encode(line) for encoder, line in zip(encoders, row, strict=True)]
        if reason := rejection_reason(sides, max_length, encoders if known_only else ()):
            return reason, []
        if number < checked and (fault := fault_of(sides[0], sides[1], numbers)):
            return fault, []
        return "kept", [" ".join(pieces) for pieces in sides]

    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    with staged(out) as folder:
        first, second = (folder / f"text.{lang}" for lang in languages)
        with write_text(first) as first_stream, write_text(second) as second_stream:
            pairs = with_progress(enumerate(augmenting.raw(rows)), "encoding")
            for outcome, lines in map_in_order(encode, pairs, workers):
                counts[outcome] += 1
                if lines:
                    print(augmenting.source(lines[0], counts["kept"]), file=first_stream)
                    print(lines[1], file=second_stream)
        if not counts["kept"]:
            reasons = ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in counts.items() if n)
            raise UserError(
                f"No pair of {', '.join(map(str, prefixes))} is fit for training ({reasons}). "
                "Check the files, their languages and text.max_length."
            )
        write_json(folder / COUNTS_FILE, dict(counts), COUNTS_VERSION)
