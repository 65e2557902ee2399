"""XML as a stream of events, within limits that keep memory small. Nothing is ever fetched."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.parsers import expat

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.files import LONGEST_LINE

LONGEST_ENTITY = 100  # characters
DEEPEST_NESTING = 100
_FED_AT_ONCE = 1 << 16


class Event(NamedTuple):
    kind: str  # start, end or text
    value: str  # the element's name, or the text
    attributes: dict[str, str]
    line: int


def xml_events(stretches: Iterable[str], name: str) -> Iterator[Event]:
    parser = expat.ParserCreate("utf-8")  # decoded already, whatever the declaration says
    parser.buffer_text = True
    events: list[Event] = []
    depth = fed = 0

    def refuse(problem: str) -> UserError:
        return UserError(f"{name}, line {parser.CurrentLineNumber}: {problem}")

    def note(kind: str, value: str, attributes: dict[str, str] | None = None) -> None:
        nonlocal depth
        depth += {"start": 1, "end": -1}.get(kind, 0)
        if depth > DEEPEST_NESTING:
            raise refuse(f"elements are nested over {DEEPEST_NESTING} deep. Close them.")
        events.append(Event(kind, value, attributes or {}, parser.CurrentLineNumber))

    def declare(entity: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if is_parameter or value is None or "&" in value or len(value) > LONGEST_ENTITY:
            raise refuse(
                f"the entity {entity} is not plain text of at most {LONGEST_ENTITY} characters. "
                "Write its text out."
            )

    def skip(entity: str, _: bool) -> None:
        raise refuse(f"the entity &{entity}; is not defined in the file. Write its text out.")

    parser.StartElementHandler = lambda element, attributes: note("start", element, attributes)
    parser.EndElementHandler = lambda element: note("end", element)
    parser.CharacterDataHandler = lambda text: note("text", text)
    parser.EntityDeclHandler, parser.SkippedEntityHandler = declare, skip
    try:
        for stretch in stretches:
            for start in range(0, len(stretch), _FED_AT_ONCE):
                data = stretch[start : start + _FED_AT_ONCE].encode()
                parser.Parse(data)
                fed += len(data)
                if fed - parser.CurrentByteIndex > LONGEST_LINE:
                    raise refuse(f"a tag or comment is over {LONGEST_LINE:,} bytes. Close it.")
                yield from events
                events.clear()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise UserError(
            f"{name}, line {error.lineno}: not valid XML ({expat.ErrorString(error.code)}). "
            "Mend it, or get a whole copy."
        ) from None
    yield from events
