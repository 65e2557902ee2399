"""One language's path from a raw line to pieces and back, whichever segmenter makes them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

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
