"""Putting tags and other marks back into a line's translation, well nested, by the alignment."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wmt17_plugin.protect.hypothesis import Unit
from wmt17_plugin.protect.markup import UNNUMBERED
from wmt17_plugin.protect.span import Kind, Passage, Range, Span

# Keeping a format string one that its program can use, whatever order the translation has.


def as_format_string(units: Sequence[Unit], source: Passage) -> list[Unit]:
    """With numbered arguments if their order has changed, and no % or brace that is made up."""
    order = {s.start: s.written for s in source.spans if UNNUMBERED.fullmatch(s.written)}
    found = [u.origins[0] for u in units if UNNUMBERED.fullmatch(u.text) and u.origins[0] in order]
    signs = {s.written[n] for s in source.spans for n in (0, -1)} & {*"%{}"} - {*source.masked()}
    mended, lost_space, has_stars = list[Unit](), False, "*" in "".join(order.values())
    for text, follows_space, origins in units:
        if found != [*order] and UNNUMBERED.fullmatch(text) and origins[0] in order:
            n = [*order].index(origins[0])
            text = f"%{n + 1}${text[1:]}" if text[0] == "%" else f"{{{n}{text[1:]}"
            # A * takes an argument of its own, so those strings get the source's order instead.
            text = [*order.values()][found.index(origins[0])] if has_stars else text
        if text == "%" and "%" in signs and mended and mended[-1].text.isdigit():
            text = "%%"
        if text not in signs:
            mended.append(Unit(text, follows_space or lost_space, origins))
        lost_space = text in signs and (follows_space or lost_space)
    return mended


_CLOSING = ".,;:!?)"


class Part(NamedTuple):
    """A sentence's place in the source, and its translation."""

    start: int
    end: int
    units: list[Unit]


class _Level(NamedTuple):
    """Marks that are still to be placed, and the units that their pair of tags encloses."""

    first: int
    last: int
    room: Range


class _Placed(NamedTuple):
    mark: Span
    gap: int  # before the unit of this number


class Placing:
    def __init__(self, source: str, parts: Sequence[Part], marks: Sequence[Span]) -> None:
        self._source, self._marks = source, sorted(marks, key=lambda mark: mark.start)
        self._closing, opened = dict[int, int](), list[int]()  # the places of each pair of tags
        for place, mark in enumerate(self._marks):
            opened += [place] * (mark.nesting > 0)
            self._closing |= {opened.pop(): place} if mark.nesting < 0 else {}
        self._units = [unit for part in parts for unit in part.units]
        self._starts = [part.start for part in parts for _ in part.units]  # of a unit's sentence
        self._ends = [part.end for part in parts for _ in part.units]
        self._origins = [_origin(unit, source, part) for part in parts for unit in part.units]

    def units(self) -> list[Unit]:
        """The parts' own, and the marks."""
        gaps: list[list[Span]] = [[] for _ in range(len(self._units) + 1)]
        work: list[_Level | _Placed] = [_Level(0, len(self._marks), (0, len(self._units)))]
        while work:  # in place of recursion, since tags may be nested very deep
            if isinstance(step := work.pop(), _Placed):
                gaps[step.gap].append(step.mark)
            else:
                work += reversed(list(self._outermost(step)))
        return [each for own in map(_spaced, gaps, [*self._units, None]) for each in own]

    def _outermost(self, level: _Level) -> Iterator[_Level | _Placed]:
        """The level's marks that no other of them encloses, in their new order."""
        marks, closing, own, place = self._marks, self._closing, [], level.first
        while place < level.last:
            own.append(place)
            place = closing.get(place, place) + 1
        taken: dict[int, Range] = {}
        edges = list(level.room)  # each two are the ends of a run of units that no pair has yet
        for place in (each for each in own if each in closing):
            enclosed = marks[place].start, marks[closing[place]].start
            taken[place] = start, end = self._enclose(enclosed, edges)
            before = (bisect_right(edges, start, hi=len(edges) - 1) - 1) | 1
            edges[before:before] = start, end
        earliest = level.room[0]
        for place in (each for each in own if each not in closing):
            earliest = _free_gap(max(earliest, self._gap_for(marks[place], level.room)), edges)
            taken[place] = earliest, earliest
        for place in sorted(own, key=lambda each: (taken[each], each)):
            yield _Placed(marks[place], taken[place][0])
            if place in closing:
                yield _Level(place + 1, closing[place], taken[place])
                yield _Placed(marks[closing[place]], taken[place][1])

    def _enclose(self, enclosed: Range, edges: list[int]) -> Range:
        """The free run of units that agrees best with the alignment, or else the nearest word."""
        near = self._near(*enclosed, (edges[0], edges[-1]))
        free = [place for place in near if bisect_right(edges, place) % 2]
        best, found, start, total, last = 0.0, None, 0, 0.0, -1
        for place in free:
            if total <= 0 or bisect_right(edges, place) != bisect_right(edges, last):
                start, total = place, 0.0
            total, last = total + self._weight(place, *enclosed), place
            if total > best:
                best, found = total, (start, place + 1)
        if found:
            return found
        words = list(filter(self._is_word, free))
        if not words or not self._source[slice(*enclosed)].strip():
            gap = self._gap_for(Span(*enclosed, Kind.MARK, ""), (edges[0], edges[-1]))
            return (_free_gap(gap, edges),) * 2
        nearest = min(words, key=lambda place: abs(self._origins[place] - enclosed[0]))
        return nearest, nearest + 1

    def _weight(self, place: int, start: int, end: int) -> float:
        if start <= self._starts[place] and self._ends[place] <= end:
            return 1.0
        origin = self._origins[place]
        is_in_its_word = origin < start < end and self._source[origin : start + 1].isalnum()
        is_inside = start <= origin < end or is_in_its_word
        if self._is_word(place):
            return 1.0 if is_inside else -0.7
        return 0.3 if is_inside and self._units[place].text in self._source[start:end] else -0.1

    def _gap_for(self, mark: Span, room: Range) -> int:
        """A mark that opens goes before the next word's translation; another after the last's."""
        near = self._near(mark.start, mark.end, room)
        if not near:
            return near.start
        before = self._source[self._starts[near[0]] : mark.start]
        after = self._source[mark.end : self._ends[near[0]]]
        words = {place: (self._origins[place], place) for place in filter(self._is_word, near)}
        earlier = [place for place in words if self._origins[place] < mark.start]
        later = [place for place in words if self._origins[place] >= mark.end]
        if not after:
            return near.stop
        if not any(map(str.isalnum, before)):
            return near.start
        if later and mark.has_spaces == (True, False):
            return min(later, key=words.__getitem__)
        if not any(map(str.isalnum, after)):
            earlier = list(words)[-1:]
        gap = max(earlier, key=words.__getitem__) + 1 if earlier else near.start
        is_same_sign = gap < near.stop and self._units[gap].text == before.rstrip()[-1]
        return gap + (is_same_sign and not self._is_word(gap))  # as in "Hello,<br/>"

    def _near(self, start: int, end: int, room: Range) -> range:
        """The units of the sentences that this part of the source is in."""
        first = min(max(bisect_right(self._ends, start), room[0]), room[1])
        return range(first, max(first, min(bisect_left(self._starts, end), room[1])))

    def _is_word(self, place: int) -> bool:
        text = self._units[place].text
        return text[0].isalnum() or len(text) > 1


def _free_gap(gap: int, edges: list[int]) -> int:
    """That gap, or the end of the pair that it is inside."""
    place = bisect_left(edges, gap)
    return edges[place] if place % 2 == 0 and place < len(edges) else gap


def _spaced(marks: Sequence[Span], unit: Unit | None) -> Iterator[Unit]:
    """Inline tags cling to what they enclose. Other marks keep the spaces that they had."""
    has_space = bool(unit and unit.follows_space)
    if any(mark.ends_sentence or not mark.nesting for mark in marks):
        had_space, has_space = has_space, False
        for mark in marks:
            origins = [mark.start] if mark.end > mark.start else []
            yield Unit(mark.written, has_space or mark.has_spaces[0], origins)
            has_space = mark.has_spaces[1]
        was_last_in_word = marks[-1].end > marks[-1].start and not marks[-1].has_spaces[0]
        has_space |= had_space and was_last_in_word and marks[-1].start > 0  # as a closing quote
        has_space = bool(unit and has_space and unit.text not in _CLOSING)
    else:
        for mark in marks:
            yield Unit(mark.written, has_space and mark.nesting > 0, [])
            has_space = has_space and mark.nesting < 0
    if unit:
        yield unit._replace(follows_space=has_space)


def _origin(unit: Unit, source: str, part: Part) -> int:
    """Attention is often a word off. A word that its sentence has just once comes from there."""
    if len(unit.text) > 3 and len(unit.origins) > 1:
        first = source.find(unit.text, part.start, part.end)
        if first >= 0 and source.find(unit.text, first + 1, part.end) < 0:
            return first
    return unit.origins[0]
