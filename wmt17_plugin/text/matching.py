"""Whether a model's dictionary was made with a text model, judged from their content alone."""

from collections.abc import Iterable
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.encoder import Segmenter
from wmt17_plugin.text.model import TextModel

_SAMPLED = 2000  # entries, so that the time does not grow with the dictionary
_LEAST_ZERO_COUNTS = 0.1  # a text model lists casings that it never saw; fairseq lists none
_MOST_UNMERGED = 0.05  # the share of entries that the text model would never give


def require_matching(model: TextModel, folder: Path, dictionary: Path) -> None:
    """`folder` is the text model's. dict.LANG.txt is a copy of one of its own, or fairseq's."""
    lines = dictionary.read_text(encoding="utf-8-sig", errors="replace").split("\n")[:-1]
    places = range(0, len(lines), 1 + len(lines) // _SAMPLED)
    sample = {place: lines[place].rpartition(" ")[0] for place in places}
    is_a_copy = sum(lines[n].endswith(" 0") for n in places) > _LEAST_ZERO_COUNTS * len(places)
    model.require_language(lang := dictionary.name.split(".")[1])
    is_made = makes_the_entries(model.segmenter, lang, sample.values())
    if not is_made or (is_a_copy and not _is_copy_of(model, sample)):
        raise UserError(
            f"{dictionary} and the text model {folder} do not belong together. Use the text model "
            "that encoded the model's training data."
        )


def makes_the_entries(segmenter: Segmenter, lang: str, entries: Iterable[str]) -> bool:
    made = segmenter.makes(lang, entries)
    return made.count(False) <= _MOST_UNMERGED * len(made)


def _is_copy_of(model: TextModel, sample: dict[int, str]) -> bool:
    """Entries may have been added at its end, or cut from it."""
    return any(
        all(entry == own[place] for place, entry in sample.items() if place < len(own))
        for own in map(list, model.dictionaries.values())
    )
