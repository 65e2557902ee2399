"""The searches for one sentence: each further one is made only if the last one's result fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wmt17_plugin.text.faithful.draft import Draft
from wmt17_plugin.text.faithful.pipeline import choose
from wmt17_plugin.text.faithful.source import Reading, Sentence


class Attempt(NamedTuple):
    reading: Reading
    stops_loops: bool  # which changes more than the loops, so an exact search does not begin so


@dataclass(frozen=True)
class Candidate:
    """One hypothesis of one search."""

    attempt: Attempt | None  # None for a copy
    draft: Draft | None
    loops: bool
    pieces: list[str]
    score: float
    length: int  # in pieces, with the end mark; 0 for a copy


_COPY = Candidate(None, None, False, [], 0.0, 0)


class Attempts:
    """A `shift` is by how much a length penalty is lower than the search's. It only ranks anew."""

    def __init__(self, sentence: Sentence, stops_loops_at_once: bool) -> None:
        self.sentence, self._at_once = sentence, stops_loops_at_once
        self._beams: list[list[list[Candidate]]] = []  # for each reading, one or two

    def next(self, shifts: Sequence[float]) -> Attempt | None:
        """What is left to try, for the best translation at each of the shifts."""
        readings, done = self.sentence.readings, len(self._beams)
        if done:
            best = [_ranked(self._beams[-1], shift)[0] for shift in shifts]
            if any(each.loops for each in best):
                return Attempt(readings[done - 1], True)
            if all(each.draft and not each.draft.faults for each in best):
                return None
        return Attempt(readings[done], self._at_once) if done < len(readings) else None

    def add(self, beam: list[Candidate]) -> None:
        if beam[0].attempt and beam[0].attempt.stops_loops and not self._at_once:
            self._beams[-1].append(beam)
        else:
            self._beams.append([beam])

    def chosen(self, shift: float = 0.0) -> list[Candidate]:
        """The beam of the best reading, best first."""
        beams = [_ranked(each, shift) for each in self._beams]
        return beams[choose([beam[0].draft for beam in beams])] if beams else [_COPY]


def _ranked(beams: Sequence[list[Candidate]], shift: float) -> list[Candidate]:
    """The first of a reading's beams whose best does not loop, or else the last."""
    for beam in beams:
        ranked = sorted(beam, key=lambda each: -each.score * each.length**shift)
        if not ranked[0].loops:
            break
    return ranked
