"""The beam and length penalty that a model folder translates with. Needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.translation.defaults import BEAM

FORMAT_VERSION = 1
SEARCH_FILE = "search.json"


@dataclass(frozen=True)
class Search:
    beam: int = BEAM
    length_penalty: float = 1.0

    @classmethod
    def of(cls, folder: Path) -> "Search":
        """What `wmt17 tune` chose for it or for an ensemble's first model, or else the paper's."""
        paths = (folder / SEARCH_FILE, folder / "1" / SEARCH_FILE)
        if not (path := next(filter(Path.exists, paths), None)):
            return cls()
        saved = read_json(path, FORMAT_VERSION)
        try:
            return cls(int(saved["beam"]), float(saved["length_penalty"]))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{path} is damaged. Remove it, or run `wmt17 tune` again.") from None


def save_best(folder: Path, bleu: Mapping[Search, float]) -> Search:
    """Of equals, the smallest beam wins, and then the penalty nearest to 1."""
    best = max(bleu, key=lambda each: (bleu[each], -each.beam, -abs(each.length_penalty - 1)))
    tried = [asdict(search) | {"bleu": score} for search, score in bleu.items()]
    write_json(folder / SEARCH_FILE, asdict(best) | {"tried": tried}, FORMAT_VERSION)
    return best
