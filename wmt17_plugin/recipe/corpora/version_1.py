"""How format version 1 read a corpus. A work folder that was trained on such a copy keeps it.

It misreads some files, so its result is used only where that equals the copy in the folder.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse
from xopen import xopen

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.recipe.layout import LAYOUT_VERSION, RUN_FILE


def read_as_version_1(path: Path, lang: str, column: int, encoding: str) -> Iterator[str]:
    """It took a table's header for text, dropped TMX's inline codes, and kept WMT's test suites."""
    if ".tsv" in path.suffixes:
        yield from (f"{line}\t".split("\t")[column] for line in read_lines(path, encoding))
        return
    with xopen(path, "rb") as stream:
        for _, unit in iterparse(stream, forbid_entities=False):
            if unit.tag in ("tu", "doc"):
                sides = [each for each in unit if each.tag in ("tuv", "src", "ref")]
                own = next((each for each in sides if _is_in(each, lang)), None)
                blanks = ["" for _ in sides[0].iter("seg")] if sides else [""]
                yield from blanks if own is None else map(_without_codes, own.iter("seg"))
                unit.clear()


def _is_in(side: Element, lang: str) -> bool:
    code = next((value for name, value in side.items() if name.endswith("lang")), "")
    return code[:2].lower() == lang[:2].lower()


def _without_codes(element: Element) -> str:
    if element.tag in ("bpt", "ept", "it", "ph", "ut"):
        return ""
    return (element.text or "") + "".join(_without_codes(x) + (x.tail or "") for x in element)


# A work folder whose training began under format version 1 keeps its corpus copies and rules.
#
# Today's readers and cleaning may give other text from the same files, which would cost the
# training.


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
