"""A work folder whose training began under format version 1 keeps its corpus copies and rules.

Today's readers and cleaning may give other text from the same files, which would cost the training.
"""

from pathlib import Path

from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.recipe.layout import LAYOUT_VERSION, RUN_FILE

KEPT_COPIES = "copies_of_version_1"  # in run.json, from which version 1 left it out

KeptCopies = dict[str, list[dict[str, str]]]  # by role, each part's digests by language


def kept_copies(work: Path) -> KeptCopies:
    """None, unless it is such a folder."""
    if not is_our_json(work / RUN_FILE, "corpora"):
        return {}
    run = read_json(work / RUN_FILE, LAYOUT_VERSION)
    if KEPT_COPIES in run:
        return dict(run[KEPT_COPIES])
    if not (work / "checkpoints").exists():
        return {}
    return {role: [part["digests"] for part in parts] for role, parts in run["corpora"].items()}


def splits_compounds_in_version_1(lang: str) -> bool:
    """It did not know de_AT or deu for German."""
    return lang == "de"
