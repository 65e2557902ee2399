"""How format version 1 read a corpus. A work folder that was trained on such a copy keeps it.

It misreads some files, so its result is used only where that equals the copy in the folder.
"""

import locale
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.lines import lines_of
from wmt17_plugin.io.names import Format, Side, format_by_name, suffix_of
from wmt17_plugin.io.segments import format_by_start
from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.io.tables import unquoted
from wmt17_plugin.io.xml_corpora import (
    INLINE_CODES,
    READERS,
    Event,
    content_of,
    language_in,
    read_dataset,
    read_sgml,
    read_xml,
)
from wmt17_plugin.recipe.layout import LAYOUT_VERSION, RUN_FILE

_LANGUAGES = {name[:2] for name in locale.locale_alias if name[2:3] == "_"}
_ROLES = (["source", "target"], ["src", "tgt"], ["src", "trg"])
_PAIR_IN_NAME = re.compile(r"(?<![a-z])(?=([a-z]{2,3})[-_]([a-z]{2,3})(?![a-z]))")


def read_as_version_1(file: TextFile, lang: str, column: int) -> Iterator[str]:
    side = _SideByPrefix(lang, column)
    kind = format_by_start(next(file.chunks(), "")) or format_by_name(file.file_name)
    if kind is Format.XML:
        dataset = partial(read_dataset, with_test_suites=True)
        return read_xml(
            file.chunks(), file.name, side, {**READERS, "tmx": _tmx, "dataset": dataset}
        )
    if kind is Format.SGML:
        return read_sgml(lines_of(file), file.name)
    return _tsv(file, side) if suffix_of(file.file_name) == ".tsv" else lines_of(file)


class _SideByPrefix(Side):
    def distance_to(self, code: str) -> int | None:
        ours, theirs = (re.split("[-_]", each.lower()) for each in (self.lang or "", code))
        return 0 if all(a == b for a, b in zip(ours, theirs, strict=False)) else None


def _tmx(events: Iterator[Event], name: str, side: Side) -> Iterator[str | None]:
    found, is_wanted = None, False
    for event in events:
        if event[:2] == ("start", "tuv"):
            is_wanted = found is None and side.distance_to(language_in(event)) == 0
        elif event[:2] == ("start", "seg") and is_wanted:
            found = "".join(_outside_codes(content_of(events, name)))
        elif event[:2] == ("end", "tu"):
            yield found
            found, is_wanted = None, False


def _outside_codes(events: Iterable[Event]) -> Iterator[str]:
    depth = 0
    for event in events:
        if event.kind == "text" and not depth:
            yield event.value
        elif event.kind != "text" and event.value in INLINE_CODES:
            depth += 1 if event.kind == "start" else -1


def _tsv(file: TextFile, side: Side) -> Iterator[str]:
    lines = lines_of(file)
    first = next(lines, "")
    names = [cell.strip(' "').lower() for cell in first.rstrip().split("\t")]
    codes = {re.sub("[-_][a-z]{2}$", "", name) for name in names}
    names_languages = len(set(names)) == len(names) == 2 and codes <= _LANGUAGES
    has_header = names_languages or names in _ROLES
    named = [p for p in _PAIR_IN_NAME.findall(file.file_name.lower()) if set(p) <= _LANGUAGES]
    places = (place for p in ([names] if names_languages else named) for place in side.closest(p))
    column = next(places, side.column or 0)
    for line in lines if has_header else chain([first], lines):
        yield unquoted(f"{line}\t".split("\t")[column], has_header and first.startswith('"'))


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
