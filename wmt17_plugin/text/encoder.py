"""What all segmenters share: the marks in encoded text, their interface, and dictionary files.

Our tokeniser always cuts @, & and < off as tokens of their own. So no subword of a user's text can
end in @@, or spell our escape or one of fairseq's reserved symbols such as <unk>.
"""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines

JOINER = "￭"  # the line had no space here
CONTINUATION = "@@"  # BPE: the word goes on in the next subword
ESCAPED_JOINER = "&#65517;"  # the text's own ￭
SPACE = "▁"  # SentencePiece's mark
RESERVED = ("<s>", "<pad>", "</s>", "<unk>")  # fairseq's
PAD, EOS, UNK = 1, 2, 3  # their ids in every dictionary, both as entries and as words


class Segmented(NamedTuple):
    """A word or a punctuation mark, with its subwords."""

    text: str
    subwords: Sequence[str]
    follows_space: bool


class LineEncoder(ABC):
    """One language's path from a raw line to subwords and back."""

    known: frozenset[str]  # the dictionary's subwords, or none while the dictionary is learnt

    @abstractmethod
    def tokens(self, line: str) -> Iterable[Segmented]:
        """Encode a normalised line, word by word."""

    @abstractmethod
    def spell(self, subwords: Sequence[str]) -> list[Segmented]:
        """Decode subwords, word by word. None of them may be reserved."""

    def encode(self, line: str) -> list[str]:
        return [subword for token in self.tokens(normalise(line)) for subword in token.subwords]

    def decode(self, subwords: Iterable[str]) -> str:
        return "".join(" " * t.follows_space + t.text for t in self.spell(list(subwords))).strip()


@dataclass
class Segmenter(ABC):
    """All of a text model but its dictionaries, as it is stored. A subclass reads the parts."""

    parts: Mapping[str, bytes]  # the content of each file, by its name
    options: Mapping[str, Any]  # its entries in the text model's manifest

    @abstractmethod
    def encoder(self, lang: str, known: Collection[str]) -> LineEncoder: ...

    @abstractmethod
    def subwords(self, lang: str) -> list[str]:
        """The subwords that it has learnt."""


@lru_cache(1 << 15)
def split_joiners(token: str) -> tuple[str, str, str]:
    """A token's left joiner, its text and its right joiner; a missing part is empty."""
    left = JOINER if token.startswith(JOINER) else ""
    text = token.strip(JOINER)
    return left, text, token[len(left) + len(text) :]


def join_subwords(subwords: Iterable[str]) -> str:
    """Undo our own encoding. Marks that join nothing, as a model may write, are dropped."""
    text = " ".join(subwords) + " "
    for mark in (f"{CONTINUATION} ", f" {JOINER}", f"{JOINER} "):
        text = text.replace(mark, JOINER)
    return text.replace(JOINER, "\0").replace(ESCAPED_JOINER, JOINER).replace("\0", "").strip()


def text_in(subwords: Sequence[str]) -> str:
    """What the subwords of any segmenter spell, as far as that shows without their text model."""
    if subwords and subwords[0].startswith(SPACE):
        return "".join(subwords).replace(SPACE, " ").strip()
    return join_subwords(subwords).replace(" @-@ ", "-")


def words_of(line: str) -> list[str]:
    """Split a line of subwords, of any segmenter, where the raw line had spaces."""
    if line.startswith(SPACE):
        return re.split(f" (?={SPACE})", line)
    return re.split(f"(?<!{JOINER})(?<!{CONTINUATION}) (?!{JOINER})", line)


def counts_in(content: bytes) -> dict[str, int]:
    """Read a text model's own file of counts, in the form of a fairseq dictionary."""
    rows = (row.split(" ") for row in content.decode().split("\n")[:-1])
    return {entry: int(count) for entry, count in rows}


def counts_as_content(counts: Mapping[str, int]) -> bytes:
    return "".join(f"{entry} {count}\n" for entry, count in counts.items()).encode()


def dictionary_file(data_bin: Path, lang: str) -> Path:
    """A published model may come with one file for all its languages, in place of a data-bin."""
    return data_bin if data_bin.is_file() else data_bin / f"dict.{lang}.txt"


def dictionary_entries(path: Path) -> Iterator[tuple[str, int]]:
    """Each subword of a user's fairseq dictionary, with its count."""
    if not path.is_file():
        raise UserError(f"There is no dictionary {path}. Check the folder and the language.")
    for number, line in enumerate(read_lines(path, encoding_option=None), 1):
        subword, _, count = line.rstrip().removesuffix(" #fairseq:overwrite").rpartition(" ")
        if not (subword and count.lstrip("-").isdecimal()):
            raise UserError(
                f"{path}, line {number}: not a subword and its count. Give the dictionary as "
                "fairseq-preprocess wrote it."
            )
        yield subword, int(count)


def dictionary_checksum(symbols: Sequence[str]) -> int:
    """A checkpoint holds this of both its dictionaries, so that it is never used with others."""
    return zlib.crc32("\n".join(symbols).encode())
