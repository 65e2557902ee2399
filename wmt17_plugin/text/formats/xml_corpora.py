"""TMX, and WMT's XML in both its forms. A segment that lacks the language is a blank line."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.files import LONGEST_LINE
from wmt17_plugin.text.formats.guarded_xml import Event, xml_events
from wmt17_plugin.text.formats.side import Side
from wmt17_plugin.text.lines import too_long

_NATIVE_CODE = ("bpt", "ept", "it", "ph", "ut")  # TMX's elements for the original's formatting
_SETS = ("srcset", "refset", "tstset")


def read_xml(stretches: Iterable[str], name: str, side: Side) -> Iterator[str]:
    events = xml_events(stretches, name)
    root = next(events)
    readers = {"tmx": _tmx, "dataset": _wmt} | dict.fromkeys(("mteval", *_SETS), _first_set)
    if root.value not in readers:
        raise UserError(
            f"{name}, line {root.line}: <{root.value}> starts neither TMX nor WMT's XML. "
            "Save the text a sentence a line."
        )
    missing, is_found = 0, False
    for segment in readers[root.value](events, name, side):
        if segment is None:
            missing += 1  # held back, so that a wrong language is an error and not a blank file
        else:
            yield from repeat("", missing)
            yield " ".join(segment.split())
            missing, is_found = 0, True
    if missing and not is_found:
        wanted = "system's output" if side.is_hypothesis else "text"
        raise UserError(f"{name} has no {wanted} in {side.lang}. Check the file and the language.")
    yield from repeat("", missing)


def _tmx(events: Iterator[Event], name: str, side: Side) -> Iterator[str | None]:
    found, is_wanted = None, False
    for event in events:
        if event[:2] == ("start", "tuv"):
            code = event.attributes.get("xml:lang") or event.attributes.get("lang", "")
            side = side if side.lang else Side(code)
            is_wanted = found is None and side.is_in(code)
        elif event[:2] == ("start", "seg") and is_wanted:
            found = _text(events, name)
        elif event[:2] == ("end", "tu"):
            yield found
            found, is_wanted = None, False


def _wmt(events: Iterator[Event], name: str, side: Side) -> Iterator[str | None]:
    """Each document holds a source, then references and outputs, whose segments share its ids."""
    kinds = ("hyp",) if side.is_hypothesis else ("src", "ref")
    source_ids: list[str | None] = []
    found: dict[str | None, list[str]] = {}
    kind, is_wanted = "", False
    for event in events:
        if event.kind == "start" and event.value in ("src", "ref", "hyp", "supplemental"):
            code = event.attributes.get("lang") or event.attributes.get("language", "")
            kind, is_wanted = event.value, not found and event.value in kinds and side.is_in(code)
        elif event[:2] == ("start", "seg"):
            if kind == "src":
                source_ids.append(event.attributes.get("id"))
            if is_wanted:
                found.setdefault(event.attributes.get("id"), []).append(_text(events, name))
        elif event[:2] == ("end", "doc"):
            texts = {key: iter(each) for key, each in found.items()}
            ids = source_ids or [key for key, each in found.items() for _ in each]
            yield from (next(texts[key], None) if key in texts else None for key in ids)
            source_ids, found, kind, is_wanted = [], {}, "", False


def _first_set(events: Iterator[Event], name: str, _: Side) -> Iterator[str | None]:
    """The older form, which is WMT's SGML made well-formed."""
    is_over = False
    for event in events:
        is_over |= event.kind == "end" and event.value in _SETS
        if event[:2] == ("start", "seg") and not is_over:
            yield _text(events, name)


def _text(events: Iterator[Event], name: str) -> str:
    """The content of the element that has just started."""
    parts, size = [], 0
    inside: list[str] = []
    for event in events:
        if event.kind == "start":
            inside.append(event.value)
        elif event.kind == "end":
            if not inside:
                break
            inside.pop()
        elif not any(element in _NATIVE_CODE for element in inside):
            parts.append(event.value)
            size += len(event.value)
            if size > LONGEST_LINE:
                raise too_long(name, event.line)
    return "".join(parts)
