"""Reading the text to back-translate, and refusing text that is not in the model's form."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.back_translation.reverse_model import ReverseModel
from wmt17_plugin.corpus.checks import subwords_in
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import name_of
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.text.encoder import CONTINUATION, JOINER, SPACE

_LINES_LOOKED_AT = 1000
_LEAST_MARKED = 0.01  # of a dictionary's entries. A dictionary of words may have a stray mark


def open_text(files: Sequence[Path | None], encoding: str, model: ReverseModel) -> Iterator[str]:
    """The lines of all files. The start of each is checked at once, and each is read only once."""
    symbols, texts = frozenset(model.symbols(model.tgt)), []
    for path in files:
        lines = read_segments(path, Side(model.tgt), encoding)
        start = list(islice(lines, _LINES_LOOKED_AT))
        if not model.text_model:
            _require_encoded(start, name_of(path), symbols, model.dictionary(model.tgt))
        elif fault := subwords_in(name_of(path), list(enumerate(start, 1))):
            raise UserError(f"{fault} Or use --path and --data-bin in place of --model.")
        if path and path.is_file():  # there may be more files than can be open at once
            start, lines = [], read_segments(path, Side(model.tgt), encoding)
        texts.append(chain(start, lines))
    return (line.rstrip("\r") for text in texts for line in text)


def _require_encoded(lines: Sequence[str], name: str, symbols: Collection[str], path: Path) -> None:
    """Refuse raw text for a dictionary of subwords, whose `symbols` are from `path`."""
    marks = [
        mark
        for mark in (SPACE, CONTINUATION, JOINER)
        if sum(mark in symbol for symbol in symbols) > _LEAST_MARKED * len(symbols)
    ]
    words = [word for line in lines for word in line.split()]
    marked = sum(any(mark in word for mark in marks) for word in words)
    # BPE leaves common words whole, so a short text may rightly have no mark at all.
    unsplit = sum(len(word) > 1 and word not in symbols for word in words)
    if marks and marked < _LEAST_MARKED * unsplit:  # raw text may have a stray mark too
        raise UserError(
            f"{name} has no subword marks ({' or '.join(marks)}), but {path} has. Encode the text "
            "as you did that data-bin's, or give raw text with --model."
        )
