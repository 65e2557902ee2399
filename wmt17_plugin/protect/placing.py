"""Putting a line's translation together: its sentences, its marks, and its format variables.

Tags stay nested as in the source, because they are placed from the outside in. A pair of tags gets
the run of units whose alignment agrees best with what it enclosed in the source. The marks inside
it are then placed within that run. A single mark goes beside its neighbour's translation.

A *gap* is a place between two units, and has the number of the unit after it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from wmt17_plugin.protect.hypothesis import CheckedHypothesis, Flag, Unit, copy_of
from wmt17_plugin.protect.markup import UNNUMBERED
from wmt17_plugin.protect.source import Line, Sentence
from wmt17_plugin.protect.span import Kind, Mark, Passage, Range, shifted


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the mean log probability of a subword, at a length penalty of 1; 0 for a copy
    alignment: list[tuple[int, int]]  # places of a source and a target word, split at spaces
    pieces: list[str]  # the subwords as the model wrote them, before anything was copied
    flags: list[str] = field(default_factory=list)  # what was done to it, or could not be checked


def assemble(line: Line, chosen: dict[Sentence, CheckedHypothesis], is_spaced: bool) -> Translation:
    """Join the sentences' hypotheses, with spaces if the language `is_spaced`, and add the layout.

    A sentence whose hypothesis spells nothing is copied, and so is a line without words.
    """
    if not (chosen or any(span.kind is Kind.TERM for s in line.sentences for span in s.spans)):
        links = [(n, n) for n in range(len((line.before + line.text).split()))]
        return Translation(
            line.before + line.text + line.after, 0.0, links, [], ["copied"] * bool(line.text)
        )
    parts, flags, spans = dict[Sentence, list[Unit]](), set[Flag](), [*line.bare.spans]
    for sentence in line.sentences:
        found = chosen.get(sentence)
        units, own = (found.units, found.flags) if found and found.units else copy_of(sentence)
        parts[sentence] = [unit._replace(follows_space=is_spaced) for unit in units[:1]] + units[1:]
        unknown = [span for span in sentence.spans if span.kind is Kind.MARK]
        spans += shifted(unknown, sentence.start)
        flags.update(own, ["cut"] if sentence.is_cut else [], ["copied"] if unknown else [])
    units = [unit for each in parts.values() for unit in each]
    if marks := [span for span in spans if isinstance(span, Mark)]:
        units = _Placer(line.bare.text, parts, marks).units()
    if line.bare.spans and (mended := _as_format_string(units, line.bare)) != units:
        units, flags = mended, flags | {"repaired"}
    text, links = _rendered(units, line)
    outputs = [each.output for each in chosen.values()]
    subwords = [subword for each in outputs for subword in each.subwords]
    total = sum(each.score * (len(each.subwords) + 1) for each in outputs)  # with each one's end
    score = total / (len(subwords) + len(outputs) or 1)
    return Translation(
        text, score, links, subwords, [flag for flag in get_args(Flag) if flag in flags]
    )


class _Placer:
    def __init__(self, source: str, parts: dict[Sentence, list[Unit]], marks: list[Mark]) -> None:
        """`source` is the line without its tags, and `parts` has each sentence's translation."""
        self._source, self._marks = source, sorted(marks, key=lambda mark: mark.start)
        # A mark goes by its place in `_marks`. The line itself encloses the outermost, as -1.
        self._closing: dict[int, int] = {}  # for each opening tag
        self._children = defaultdict[int, list[int]](list)  # the marks that it directly encloses
        opened = [-1]
        for place, mark in enumerate(self._marks):
            if mark.nesting < 0:
                self._closing[opened.pop()] = place
            else:
                self._children[opened[-1]].append(place)
            if mark.nesting > 0:
                opened.append(place)
        self._units = [unit for units in parts.values() for unit in units]
        # For each unit: where its sentence starts and ends, and the place that it translates.
        self._starts = [each.start for each, units in parts.items() for _ in units]
        self._ends = [each.start + len(each.text) for each, units in parts.items() for _ in units]
        self._origins = list(map(self._origin, self._units, self._starts, self._ends))

    def units(self) -> list[Unit]:
        """The units of all sentences, with the marks among them."""
        gaps: list[list[Mark]] = [[] for _ in range(len(self._units) + 1)]
        work = self._place_children(-1, (0, len(self._units)))
        while work:  # in place of recursion, since tags may be nested very deep
            (start, end), place = work.pop()
            gaps[start].append(self._marks[place])
            if place in self._closing:
                work.append(((end, end), self._closing[place]))
                work += self._place_children(place, (start, end))
        return [each for own in map(_spaced, gaps, [*self._units, None]) for each in own]

    def _place_children(self, parent: int, room: Range) -> list[tuple[Range, int]]:
        """Give each child its units within `room`, or its gap. The last in the line comes first."""
        marks, closing, placed = self._marks, self._closing, []
        edges = list(room)  # each two are the ends of a run of units that no pair has yet
        for place in (each for each in self._children[parent] if each in closing):
            start, end = self._run_for((marks[place].start, marks[closing[place]].start), edges)
            placed.append(((start, end), place))
            before = (bisect_right(edges, start, hi=len(edges) - 1) - 1) | 1
            edges[before:before] = start, end
        gap = room[0]  # single marks keep their order
        for place in (each for each in self._children[parent] if each not in closing):
            gap = _free_gap(max(gap, self._gap_for(marks[place], room)), edges)
            placed.append(((gap, gap), place))
        return sorted(placed, reverse=True)

    def _run_for(self, enclosed: Range, edges: list[int]) -> Range:
        """The units for a pair of tags: the free run with the highest sum of `_agreement`.

        If no run agrees, the pair gets the nearest word. One that enclosed nothing gets a gap.
        """
        room = edges[0], edges[-1]
        free = [place for place in self._near(*enclosed, room) if bisect_right(edges, place) % 2]
        best, found, start, total, last = 0.0, None, 0, 0.0, -1
        for place in free:  # Kadane's algorithm, begun anew after each run that is taken
            if total <= 0 or bisect_right(edges, place) != bisect_right(edges, last):
                start, total = place, 0.0
            total, last = total + self._agreement(place, *enclosed), place
            if total > best:
                best, found = total, (start, place + 1)
        if found:
            return found
        words = list(filter(self._is_word, free))
        if not words or not self._source[slice(*enclosed)].strip():
            return (_free_gap(self._gap_for(Mark(*enclosed, ""), room), edges),) * 2
        nearest = min(words, key=lambda place: abs(self._origins[place] - enclosed[0]))
        return nearest, nearest + 1

    def _agreement(self, place: int, start: int, end: int) -> float:
        """Above 0 if the unit translates a part of that range. Punctuation counts for less."""
        if start <= self._starts[place] and self._ends[place] <= end:
            return 1.0
        origin = self._origins[place]
        is_in_its_word = origin < start < end and self._source[origin : start + 1].isalnum()
        is_inside = start <= origin < end or is_in_its_word
        if self._is_word(place):
            return 1.0 if is_inside else -0.7
        return 0.3 if is_inside and self._units[place].text in self._source[start:end] else -0.1

    def _gap_for(self, mark: Mark, room: Range) -> int:
        """A single mark goes after the translation of the word before it.

        One that touches only the next word, as an opening quote does, goes before that word's.
        """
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
        """The units in `room` that translate the sentences which this part of the source is in."""
        first = min(max(bisect_right(self._ends, start), room[0]), room[1])
        return range(first, max(first, min(bisect_left(self._starts, end), room[1])))

    def _is_word(self, place: int) -> bool:
        text = self._units[place].text
        return text[0].isalnum() or len(text) > 1

    def _origin(self, unit: Unit, start: int, end: int) -> int:
        """Attention is often a word off. A word that the source has just once comes from there."""
        if len(unit.text) > 3 and len(unit.origins) > 1:
            first = self._source.find(unit.text, start, end)
            if first >= 0 and self._source.find(unit.text, first + 1, end) < 0:
                return first
        return unit.origins[0]


def _free_gap(gap: int, edges: list[int]) -> int:
    """That gap, or the end of the pair of tags that it is inside."""
    place = bisect_left(edges, gap)
    return edges[place] if place % 2 == 0 and place < len(edges) else gap


def _spaced(marks: Sequence[Mark], unit: Unit | None) -> Iterator[Unit]:
    """The marks of a gap and the unit after it, with the right spaces between them.

    Inline tags cling to what they enclose. Other marks keep the spaces that they had.
    """
    has_space = bool(unit and unit.follows_space)
    if any(mark.ends_sentence or not mark.nesting for mark in marks):
        had_space, has_space = has_space, False
        for mark in marks:
            origins = [mark.start] if mark.end > mark.start else []
            yield Unit(mark.written, has_space or mark.has_spaces[0], origins)
            has_space = mark.has_spaces[1]
        ended_a_word = marks[-1].end > marks[-1].start > 0 and not marks[-1].has_spaces[0]
        has_space |= had_space and ended_a_word  # as a closing quote does
        has_space = bool(unit and has_space and unit.text not in ".,;:!?)")
    else:
        for mark in marks:
            yield Unit(mark.written, has_space and mark.nesting > 0, [])
            has_space = has_space and mark.nesting < 0
    if unit:
        yield unit._replace(follows_space=has_space)


def _as_format_string(units: Sequence[Unit], source: Passage) -> list[Unit]:
    """Keep a format string fit for its program, whatever the model wrote.

    If variables such as %s and {} have changed their order, they are numbered. A % or a brace that
    the source has only in its variables is removed, or escaped in a percentage.
    """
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


def _rendered(units: Sequence[Unit], line: Line) -> tuple[str, list[tuple[int, int]]]:
    """The translation's text, and its word alignment with the line."""
    starts = [0, *(space.end() for space in re.finditer(r"\s+", line.text))]
    origins, text, word, bullets = line.bare.origins, "", -1, len(line.before.split())
    links: set[tuple[int, int]] = set()
    for unit in units:
        text += " " * (bool(text) and unit.follows_space)
        first, count = word + (not text[-1:].strip()), len(unit.text.split())
        text += unit.text
        word = first + count - 1 if count else word
        for source in {bisect_right(starts, origins[origin]) - 1 for origin in unit.origins}:
            # A span of several words keeps their order.
            links.update((min(source + n, len(starts) - 1), first + n) for n in range(count))
    alignment = [(n, n) for n in range(bullets)] + [(a + bullets, b + bullets) for a, b in links]
    return line.before + text + line.after, sorted(alignment)
