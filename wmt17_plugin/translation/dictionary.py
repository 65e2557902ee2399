"""fairseq's dictionary files, read without fairseq."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wmt17_plugin.text.encoder import RESERVED, dictionary_entries

PAD, EOS, UNK = 1, 2, 3


@dataclass(frozen=True)
class Dictionary:
    path: Path = field(compare=False)
    symbols: tuple[str, ...]
    ids: dict[str, int]  # of the ordinary entries

    @classmethod
    def load(cls, path: Path) -> "Dictionary":
        entries = [subword for subword, _ in dictionary_entries(path)]
        ids = {entry: number for number, entry in enumerate(entries, len(RESERVED))}
        return cls(path, (*RESERVED, *entries), ids)

    def sentence(self, subwords: Iterable[str]) -> list[int]:
        return [*(self.ids.get(subword, UNK) for subword in subwords), EOS]
