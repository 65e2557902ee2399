"""Fitting a text model's dictionaries to an architecture without our case factor."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.text.encoder import split_joiners
from wmt17_plugin.text.model import TextModel


def drop_unseen_pieces(folder: Path) -> None:
    """Two thirds of the entries are casings that the text lacks, each with a row to score.

    Such a model could not learn them. They are now spelt in smaller pieces, down to characters.
    """
    model = TextModel.load(folder)
    dictionaries = {lang: _seen(counts) for lang, counts in model.dictionaries.items()}
    replace(model, dictionaries=dictionaries).save(folder)


def _seen(counts: Mapping[str, int]) -> dict[str, int]:
    """BPE looks a piece up without its joiners, so that form stays too."""
    bare = {split_joiners(piece)[1] for piece, count in counts.items() if count}
    return {piece: n for piece, n in counts.items() if n or piece in bare or len(piece) == 1}
