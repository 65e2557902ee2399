"""XML as a stream of events, within limits that keep memory small. Nothing is ever fetched."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE
from wmt17_plugin.io.lines import too_long

LONGEST_ENTITY = 100  # characters
DEEPEST_NESTING = 100
_FED_AT_ONCE = 1 << 16


class Event(NamedTuple):
    kind: str  # start, end or text
    value: str  # the element's name, or the text
    attributes: dict[str, str]
    line: int


def xml_events(chunks: Iterable[str], name: str) -> Iterator[Event]:
    from defusedxml.expatreader import create_parser  # here, so that the model loads without it

    # Nearly every TMX names an external DTD, so we cannot forbid those. The parser skips them.
    parser: Any = create_parser(forbid_external=False)
    handler, unparsed = _Handler(parser, name), 0
    parser.defused_entity_decl = handler.allow_plain_entity
    parser.setContentHandler(handler)
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), _FED_AT_ONCE):
                parser.feed(text := chunk[start : start + _FED_AT_ONCE])
                unparsed = 0 if handler.events else unparsed + len(text)
                if unparsed > LONGEST_LINE:
                    problem = f"a tag or comment is over {LONGEST_LINE:,} characters. Close it."
                    raise handler.refusal(problem)
                yield from handler.events
                handler.events.clear()
        parser.feed("")  # or an empty document would pass
        parser.close()
    except SAXParseException as error:
        raise UserError(
            f"{name}, line {error.getLineNumber()}: not valid XML ({error.getMessage()}). "
            "Fix it, or get a whole copy."
        ) from None
    except ValueError as error:  # defusedxml's
        raise handler.refusal(f"{error} is not read. Remove that declaration.") from None
    yield from handler.events


class _Handler(ContentHandler):
    def __init__(self, parser: Any, name: str) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._parser, self._name, self._depth = parser, name, 0

    def refusal(self, problem: str) -> UserError:
        return UserError(f"{self._name}, line {self._parser.getLineNumber()}: {problem}")

    def startElement(self, name: str, attrs: Any) -> None:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise self.refusal(f"elements are nested over {DEEPEST_NESTING} deep. Close them.")
        self.events.append(Event("start", name, dict(attrs.items()), self._parser.getLineNumber()))

    def endElement(self, name: str) -> None:
        self._depth -= 1
        self.events.append(Event("end", name, {}, self._parser.getLineNumber()))

    def characters(self, content: str) -> None:
        self.events.append(Event("text", content, {}, self._parser.getLineNumber()))

    def skippedEntity(self, name: str) -> None:
        raise self.refusal(f"the entity &{name}; is not defined in the file. Write its text out.")

    def allow_plain_entity(self, name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        """defusedxml refuses every entity. We allow short plain text, such as a company's name."""
        if is_parameter or value is None or "&" in value or len(value) > LONGEST_ENTITY:
            raise self.refusal(
                f"the entity {name} is not plain text of at most {LONGEST_ENTITY} characters. "
                "Write its text out."
            )


def content_of(events: Iterator[Event], name: str) -> Iterator[Event]:
    """The events inside the element that has just started. Its text has a line's length limit."""
    depth = size = 0
    for event in events:
        depth += {"start": 1, "end": -1}.get(event.kind, 0)
        if depth < 0:
            return
        size += len(event.value) if event.kind == "text" else 1
        if size > LONGEST_LINE:
            raise too_long(name, event.line)
        yield event
