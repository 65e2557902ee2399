"""Which languages a user's checkpoint translates, from what it records and what fits it."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.model import require_language_code
from wmt17_plugin.translation.checkpoints import saved_options
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.dictionary_checks import SIDES, misfit


def direction_of(
    state: dict[str, Any],
    folder: Path,
    wanted: Sequence[str | None],
    languages: Collection[str] | None,
) -> tuple[str, str]:
    """`folder` has the dictionaries. `languages` are the text model's, if it has its own."""
    paths = {path.name[len("dict.") : -len(".txt")]: path for path in folder.glob("dict.*.txt")}
    recorded = [saved_options(state, "task").get(f"{side}_lang") for side in SIDES]
    if any(lang and lang == other for lang, other in zip(wanted, recorded[::-1], strict=True)):
        raise UserError(
            f"The checkpoint was trained from {recorded[0]} to {recorded[1]}. Correct "
            "--source-lang and --target-lang, or leave them out."
        )
    found = {k: Dictionary.load(paths[k]) for k in sorted(paths) if k in (languages or paths)}
    cure = "Give the data-bin that it was trained on as --dictionaries"
    cure += ", and the text model that encoded it." if languages else "."
    chosen: list[str] = []
    for place, side in enumerate(SIDES):
        lang = wanted[place] or (recorded[place] if recorded[place] in found else None)
        if lang is None:
            others = {*chosen, wanted[1 - place]}
            fitting = [k for k in found if k not in others and not misfit(state, side, found[k])]
            if not fitting:
                raise UserError(f"{folder} lacks the checkpoint's {side} dictionary. {cure}")
            lang = fitting[0] if len(fitting) == 1 else _as_binarised(folder, side)
        reason = misfit(state, side, found[lang]) if lang in found else "there is no such file"
        if reason:
            raise UserError(
                f"{folder} lacks the checkpoint's {side} dictionary as dict.{lang}.txt: "
                f"{reason}. {cure}"
            )
        require_language_code(lang)
        chosen.append(lang)
    if chosen[0] == chosen[1]:
        raise UserError(f"Both languages are {chosen[0]}. Check --source-lang and --target-lang.")
    return chosen[0], chosen[1]


def _as_binarised(folder: Path, side: str) -> str:
    """Without -s and -t, fairseq trains in the direction of the files' names, and records none."""
    names = (re.match(r"\w+\.(\w+)-(\w+)\.", path.name) for path in folder.iterdir())
    directions = {name.groups() for name in names if name}
    if len(directions) != 1:
        raise UserError(f"Several dictionaries fit the checkpoint, so give --{side}-lang.")
    return directions.pop()[SIDES.index(side)]
