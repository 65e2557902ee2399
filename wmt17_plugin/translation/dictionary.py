"""fairseq's dictionary files, read without fairseq."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.text.target import RESERVED

PAD, EOS, UNK = 1, 2, 3


@dataclass(frozen=True)
class Dictionary:
    symbols: tuple[str, ...]
    ids: dict[str, int]  # of the ordinary entries

    @classmethod
    def load(cls, path: Path) -> "Dictionary":
        entries = [line.rpartition(" ")[0] for line in read_lines(path, encoding_option=None)]
        ids = {entry: number for number, entry in enumerate(entries, len(RESERVED))}
        return cls((*RESERVED, *entries), ids)

    def sentence(self, pieces: Iterable[str]) -> list[int]:
        return [*(self.ids.get(piece, UNK) for piece in pieces), EOS]
