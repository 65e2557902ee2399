"""One language's path from a raw line to pieces and back, whichever segmenter makes them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines

# The marks in encoded text, and decoding, which needs nothing but them.
#
# The tokeniser always cuts @, & and < off as tokens of their own. So no piece of a user's text can
# end in @@, or spell our escape or one of fairseq's reserved tokens such as <unk>.


JOINER = "￭"  # the line had no space here
CONTINUATION = "@@"  # BPE: the word goes on in the next piece
ESCAPED_JOINER = "&#65517;"  # the text's own ￭
SPACE = "▁"  # SentencePiece's mark


def split_joiners(token: str) -> tuple[str, str, str]:
    """A token's left joiner, its text and its right joiner; a missing part is empty."""
    left = JOINER if token.startswith(JOINER) else ""
    text = token.strip(JOINER)
    return left, text, token[len(left) + len(text) :]


def join_pieces(pieces: Iterable[str]) -> str:
    """Undo encoding. Marks that join nothing, as a model may write, are dropped."""
    text = " ".join(pieces) + " "
    for mark in (f"{CONTINUATION} ", f" {JOINER}", f"{JOINER} "):
        text = text.replace(mark, JOINER)
    return text.replace(JOINER, "\0").replace(ESCAPED_JOINER, JOINER).replace("\0", "").strip()


def holds_marks(line: str) -> bool:
    """Whether a line looks like pieces that were never decoded: ours, or another tool's."""
    return JOINER in line or f"{CONTINUATION} " in f"{line} " or SPACE in line


def text_in(pieces: Sequence[str]) -> str:
    """What pieces spell in any of those marks, as far as that shows without their text model."""
    if pieces and pieces[0].startswith(SPACE):
        return "".join(pieces).replace(SPACE, " ").strip()
    return join_pieces(pieces).replace(" @-@ ", "-")


def words_of(pieces: Sequence[str]) -> list[list[str]]:
    """Group pieces by the word that they spell, in our marks, subword-nmt's or SentencePiece's."""
    marks_spaces = bool(pieces) and pieces[0].startswith(SPACE)
    words: list[list[str]] = []
    for piece in pieces:
        if marks_spaces:
            goes_on = not piece.startswith(SPACE)
        else:
            goes_on = bool(words) and (
                piece.startswith(JOINER) or words[-1][-1].endswith((JOINER, CONTINUATION))
            )
        if not goes_on:
            words.append([])
        words[-1].append(piece)
    return words


RESERVED = ("<s>", "<pad>", "</s>", "<unk>")  # fairseq's


class Segmented(NamedTuple):
    """A word or a punctuation mark, with its pieces."""

    text: str
    pieces: Sequence[str]
    follows_space: bool


class LineEncoder(ABC):
    def __init__(self, known: Collection[str]) -> None:
        """`known` is the dictionary's pieces, or none while it is learnt."""
        self.known = frozenset(known)

    @abstractmethod
    def encode(self, line: str) -> list[str]: ...

    @abstractmethod
    def decode(self, pieces: Iterable[str]) -> str: ...

    @abstractmethod
    def tokens(self, line: str, /) -> Iterable[Segmented]:
        """Of a normalised line, with the pieces of `encode`."""

    @abstractmethod
    def spell(self, pieces: Sequence[str]) -> list[Segmented]:
        """`decode`, word by word. None of the pieces is reserved."""


class Segmenter(Protocol):
    """All of a text model but its dictionaries."""

    def encoder(self, lang: str, known: Collection[str]) -> LineEncoder: ...

    def makes(self, lang: str, pieces: Iterable[str]) -> list[bool]:
        """For those of a dictionary's entries that show it, whether it could give them."""

    def files(self) -> Mapping[str, bytes]: ...

    def settings(self) -> Mapping[str, Any]:
        """For the text model's manifest."""


def rejection_reason(
    sides: Sequence[Sequence[str]], max_length: int | None, encoders: Sequence[LineEncoder]
) -> str | None:
    """Why an encoded pair should be left out of training. With no `encoders`, any piece will do."""
    if max_length and max(map(len, sides)) > max_length:
        return "too_long"
    if not all(sides):
        return "empty"
    if not all(e.known.issuperset(side) for e, side in zip(encoders, sides, strict=False)):
        return "unknown_character"
    return None


# The lines of a text model's files, and fairseq's dictionaries among them.


def lines_in(content: bytes) -> list[str]:
    return content.decode().replace("\r\n", "\n").split("\n")[:-1]


def as_content(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def counts_in(content: bytes) -> dict[str, int]:
    return {entry: int(count) for entry, count in (row.split(" ") for row in lines_in(content))}


def counts_as_content(counts: Mapping[str, int]) -> bytes:
    return as_content(f"{entry} {count}" for entry, count in counts.items())


def dictionary_entries(path: Path) -> Iterator[tuple[str, int]]:
    """Each piece of a fairseq dictionary, with its count."""
    if not path.is_file():
        raise UserError(f"There is no dictionary {path}. Check the folder and the language.")
    for number, line in enumerate(read_lines(path, encoding_option=None), 1):
        piece, _, count = line.rstrip().removesuffix(" #fairseq:overwrite").rpartition(" ")
        if not (piece and count.lstrip("-").isdecimal()):
            raise UserError(
                f"{path}, line {number}: not a piece and its count. Give the dictionary as "
                "fairseq-preprocess wrote it."
            )
        yield piece, int(count)
