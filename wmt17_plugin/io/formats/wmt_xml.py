"""WMT's XML, in both its forms."""

from collections.abc import Iterator

from wmt17_plugin.io.formats.guarded_xml import Event, content_of
from wmt17_plugin.io.formats.side import Side

SETS = ("srcset", "refset", "tstset")


def read_dataset(
    events: Iterator[Event], name: str, side: Side, with_test_suites: bool = False
) -> Iterator[str | None]:
    """Each document holds a source, then references and outputs, whose segments share its ids."""
    kinds = ("hyp",) if side.is_hypothesis else ("src", "ref")
    source_ids: list[str | None] = []
    found: dict[str | None, list[str]] = {}
    kind, is_wanted, is_test_suite, best = "", False, False, 0
    for event in events:
        if event[:2] == ("start", "doc"):
            is_test_suite = "testsuite" in event.attributes  # no part of the official test set
        elif event.kind == "start" and event.value in ("src", "ref", "hyp", "supplemental"):
            kind, is_wanted = event.value, False
            code = event.attributes.get("lang") or event.attributes.get("language", "")
            distance = side.distance_to(code) if kind in kinds else None
            if distance is not None and (not found or distance < best):
                found, best, is_wanted = {}, distance, True
        elif event[:2] == ("start", "seg"):
            if kind == "src":
                source_ids.append(event.attributes.get("id"))
            if is_wanted:
                found.setdefault(event.attributes.get("id"), []).append(_text(events, name))
        elif event[:2] == ("end", "doc"):
            texts = {key: iter(each) for key, each in found.items()}
            ids = source_ids or [key for key, each in found.items() for _ in each]
            if with_test_suites or not is_test_suite:
                yield from (next(texts[key], None) if key in texts else None for key in ids)
            source_ids, found, kind, is_wanted = [], {}, "", False


def read_first_set(events: Iterator[Event], name: str, _: Side) -> Iterator[str | None]:
    """The older form, which is WMT's SGML made well-formed. Only its first set is read."""
    is_over = False
    for event in events:
        is_over |= event.kind == "end" and event.value in SETS
        if event[:2] == ("start", "seg") and not is_over:
            yield _text(events, name)


def _text(events: Iterator[Event], name: str) -> str:
    return "".join(event.value for event in content_of(events, name) if event.kind == "text")
