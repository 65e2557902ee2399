"""fairseq's dictionary files, read without fairseq."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.text.encoder import RESERVED, dictionary_entries

PAD, EOS, UNK = 1, 2, 3


@dataclass(frozen=True)
class Dictionary:
    symbols: tuple[str, ...]
    ids: dict[str, int]  # of the ordinary entries

    @classmethod
    def load(cls, path: Path) -> "Dictionary":
        entries = [piece for piece, _ in dictionary_entries(path)]
        ids = {entry: number for number, entry in enumerate(entries, len(RESERVED))}
        return cls((*RESERVED, *entries), ids)

    def sentence(self, pieces: Iterable[str]) -> list[int]:
        return [*(self.ids.get(piece, UNK) for piece in pieces), EOS]
