"""Putting tags and other marks back into a line's translation, well nested, by the alignment."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wmt17_plugin.text.faithful.draft import Unit
from wmt17_plugin.text.faithful.markup import Mark

_Range = tuple[int, int]  # of units, or of the source's characters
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
    room: _Range


class _Placed(NamedTuple):
    mark: Mark
    gap: int  # before the unit of this number


class Placing:
    def __init__(self, source: str, parts: Sequence[Part]) -> None:
        self._source = source
        self._units = [unit for part in parts for unit in part.units]
        self._starts = [part.start for part in parts for _ in part.units]  # of a unit's sentence
        self._ends = [part.end for part in parts for _ in part.units]
        self._origins = [_origin(unit, source, part) for part in parts for unit in part.units]

    def with_marks(self, marks: Sequence[Mark]) -> list[Unit]:
        """`marks` are in the source's order."""
        gaps: list[list[Mark]] = [[] for _ in range(len(self._units) + 1)]
        work: list[_Level | _Placed] = [_Level(0, len(marks), (0, len(self._units)))]
        while work:  # in place of recursion, since tags may be nested very deep
            if isinstance(step := work.pop(), _Placed):
                gaps[step.gap].append(step.mark)
            else:
                work += reversed(list(self._outermost(marks, step)))
        units: list[Unit] = []
        for own, unit in zip(gaps, [*self._units, None], strict=True):
            units += _spaced(own, unit)
        return units

    def _outermost(self, marks: Sequence[Mark], level: _Level) -> Iterator[_Level | _Placed]:
        """The level's marks that no other of them encloses, in their new order."""
        own, place = [], level.first
        while place < level.last:
            own.append(place)
            place += marks[place].partner + 1
        taken: dict[int, _Range] = {}
        edges = list(level.room)  # each two are the ends of a run of units that no pair has yet
        for place in (each for each in own if marks[each].partner):
            enclosed = marks[place].start, marks[place + marks[place].partner].start
            taken[place] = start, end = self._enclose(enclosed, edges)
            before = (bisect_right(edges, start, hi=len(edges) - 1) - 1) | 1
            edges[before:before] = start, end
        earliest = level.room[0]
        for place in (each for each in own if not marks[each].partner):
            earliest = _free_gap(max(earliest, self._gap_for(marks[place], level.room)), edges)
            taken[place] = earliest, earliest
        for place in sorted(own, key=lambda each: (taken[each], each)):
            yield _Placed(marks[place], taken[place][0])
            if closing := marks[place].partner:
                yield _Level(place + 1, place + closing, taken[place])
                yield _Placed(marks[place + closing], taken[place][1])

    def _enclose(self, enclosed: _Range, edges: list[int]) -> _Range:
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
            gap = self._gap_for(Mark(*enclosed, "", False, False), (edges[0], edges[-1]))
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

    def _gap_for(self, mark: Mark, room: _Range) -> int:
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
        if later and mark.has_space_before and not mark.has_space_after:
            return min(later, key=words.__getitem__)
        if not any(map(str.isalnum, after)):
            earlier = list(words)[-1:]
        gap = max(earlier, key=words.__getitem__) + 1 if earlier else near.start
        is_same_sign = gap < near.stop and self._units[gap].text == before.rstrip()[-1]
        return gap + (is_same_sign and not self._is_word(gap))  # as in "Hello,<br/>"

    def _near(self, start: int, end: int, room: _Range) -> range:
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


def _spaced(marks: Sequence[Mark], unit: Unit | None) -> Iterator[Unit]:
    """Inline tags cling to what they enclose. Other marks keep the spaces that they had."""
    has_space = bool(unit and unit.follows_space)
    if any(mark.ends_sentence or not mark.partner for mark in marks):
        had_space, has_space = has_space, False
        for mark in marks:
            origins = [mark.start] if mark.end > mark.start else []
            yield Unit(mark.text, has_space or mark.has_space_before, origins)
            has_space = mark.has_space_after
        was_last_in_word = marks[-1].end > marks[-1].start and not marks[-1].has_space_before
        has_space |= had_space and was_last_in_word and marks[-1].start > 0  # as a closing quote
        has_space = bool(unit and has_space and unit.text not in _CLOSING)
    else:
        for mark in marks:
            yield Unit(mark.text, has_space and mark.partner > 0, [])
            has_space = has_space and mark.partner < 0
    if unit:
        yield unit._replace(follows_space=has_space)


def _origin(unit: Unit, source: str, part: Part) -> int:
    """Attention is often a word off. A word that its sentence has just once comes from there."""
    if len(unit.text) > 3 and len(unit.origins) > 1:
        first = source.find(unit.text, part.start, part.end)
        if first >= 0 and source.find(unit.text, first + 1, part.end) < 0:
            return first
    return unit.origins[0]
