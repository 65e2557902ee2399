"""Raw lines in, raw lines out."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.protect.hypothesis import Draft, Flag, Output
from wmt17_plugin.protect.pipeline import Line, Rules, choose
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Reading, Sentence
from wmt17_plugin.search.beam_search import Hypothesis
from wmt17_plugin.search.repetition import has_loop
from wmt17_plugin.translation.backends import batch_size_for, load_model
from wmt17_plugin.translation.folder import open_members
from wmt17_plugin.translation.manifest import LINES_AT_ONCE, MAX_LEN_A, MAX_LEN_B, Search
from wmt17_plugin.translation.user_files import Terms, glossary_of, patterns_of
from wmt17_plugin.translation.user_plugin import import_user_dir

# The searches for one sentence: each further one is made only if the last one's result fails.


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


ModelPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the mean log probability of a piece, at a length penalty of 1; 0 for a copy
    alignment: list[tuple[int, int]]  # places of a source and a target word, split at spaces
    pieces: list[str]  # as the model wrote them, before anything was copied
    flags: list[str] = field(default_factory=list)  # what was done to it, or could not be checked


class Attention(NamedTuple):
    source: list[str]
    target: list[str]
    weights: list[list[float]]  # a row for each target piece


class Translator:
    """Translates with a model folder, or with several as an ensemble.

    `beam` and `length_penalty` are by default the first folder's: those that `wmt17 tune` chose,
    or else 5 and 1. `precision` is fp32, bf16, int8 or auto. `device` is as torch names it, by
    default a GPU if there is one. `implementation` is tuned, or plain: the slower reference
    modules, in fp32. `user_dir` is the fairseq plugin of yours that the model's architecture is
    from. `glossary` is a file of terms and their translations, or those pairs. What the regular
    expressions in `protect` match is copied. `split` cuts each line into sentences. `exact` does
    without the search's shortcuts. `batch_size` is in sentences; by default pieces fill a batch.
    Bad folders and options raise `wmt17_plugin.UserError`.
    """

    def __init__(
        self,
        model: ModelPath | Sequence[ModelPath],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        precision: str = "fp32",
        device: str | None = None,
        implementation: str = "tuned",
        user_dir: ModelPath | None = None,
        glossary: Terms | None = None,
        protect: str | re.Pattern[str] | Iterable[str | re.Pattern[str]] = (),
        split: bool = True,
        exact: bool = False,
    ) -> None:
        paths = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not paths:
            raise UserError("Give a model folder.")
        folders = open_members(paths)
        self._folder, chosen = folders[0], Search.of(Path(paths[0]))
        beam = chosen.beam if beam is None else beam
        length_penalty = chosen.length_penalty if length_penalty is None else length_penalty
        if beam < 1 or (batch_size is not None and batch_size < 1) or not abs(length_penalty) <= 10:
            raise UserError(
                "Give a beam and a batch size of 1 or more, and a length penalty within ±10."
            )
        self.source_lang = self._folder.manifest.source_lang
        self.target_lang = self._folder.manifest.target_lang
        self._beam, self._length_penalty, self._batch_size = beam, length_penalty, batch_size
        self._exact = exact
        terms = glossary_of(glossary, self._folder.manifest) if glossary else None
        protected = patterns_of(protect)
        import_user_dir(user_dir)
        search, shortlists_of = Search(beam, length_penalty), [] if exact else paths
        self._searcher = load_model(
            folders, search, precision, device, implementation, shortlists_of
        )
        self.device = self._searcher.device
        longest = min(LONGEST_SENTENCE, self._searcher.max_source_length)
        self._pipeline = self._folder.pipeline(Rules(terms, protected, split, longest))

    def translate(self, lines: Iterable[str]) -> list[str]:
        """A translation for each line, in order. The white space around a line is kept."""
        return [best.text for (best,) in self.nbest(lines, 1)]

    def nbest(self, lines: Iterable[str], count: int) -> Iterator[list[Translation]]:
        """For each line, `count` translations, best first; only one if the line is just copied."""
        if not 1 <= count <= self._beam:
            raise UserError(f"The n-best size must be from 1 to the beam, which is {self._beam}.")
        return starmap(self._ranked, self._searched(lines, count, [0.0], self._exact or count > 1))

    def by_length_penalty(
        self, lines: Iterable[str], penalties: Iterable[float]
    ) -> dict[float, list[str]]:
        """The translations at each penalty, from one search: a penalty only ranks its results."""
        found: dict[float, list[str]] = {penalty: [] for penalty in penalties}
        shifts = [self._length_penalty - penalty for penalty in found]
        for line, searched in self._searched(lines, self._beam, shifts, exact=True):
            for shift, translations in zip(shifts, found.values(), strict=True):
                best = [each.chosen(shift)[0] for each in searched]
                translations.append(self._joined(line, best).text)
        return found

    def attention(self, line: str) -> Attention | None:
        """The attention on the line's first translated sentence. None for a model without any."""
        ((_, sentences),) = self._searched([line], 1, [0.0], self._exact)
        for best in (each.chosen()[0] for each in sentences):
            if best.attempt:
                found = self._search([best.attempt], self._exact)[0][0]
                target = [self._searcher.symbols[token] for token in found.tokens.tolist()]
                source, weights = best.attempt.reading.pieces, found.attention.tolist()
                return Attention([*source, target[-1]], target, weights) if weights else None
        return None

    def _searched(
        self, lines: Iterable[str], count: int, shifts: Sequence[float], exact: bool
    ) -> Iterator[tuple[Line, list[Attempts]]]:
        """Each line, with the best `count` hypotheses of each search that its sentences needed."""
        if isinstance(lines, str):
            raise TypeError("give a list of lines, as in [text] or text.split('\\n')")
        windows = (
            self._window(each, count, shifts, exact) for each in chunks(lines, LINES_AT_ONCE)
        )
        return (found for window in windows for found in window)

    def _window(
        self, lines: list[str], count: int, shifts: Sequence[float], exact: bool
    ) -> Iterator[tuple[Line, list[Attempts]]]:
        prepared = list(map(self._pipeline.prepare, lines))
        at_once = self._searcher.has_shortcuts and not exact
        found = [[Attempts(each, at_once) for each in line.sentences] for line in prepared]
        waiting = [(each, due) for line in found for each in line if (due := each.next(shifts))]
        # The longest go first, and a further search joins the next batch. So few batches are
        # small, and those are of the shortest sentences.
        while waiting:
            waiting.sort(key=lambda each: -len(each[1].reading.pieces))
            longest = len(waiting[0][1].reading.pieces)
            size = self._batch_size or batch_size_for(longest, self._beam, self.device)
            batch, waiting = waiting[:size], waiting[size:]
            beams = self._search([due for _, due in batch], exact)
            for (each, due), beam in zip(batch, beams, strict=True):
                each.add([self._candidate(each.sentence, due, h) for h in beam[:count]])
                if further := each.next(shifts):
                    waiting.append((each, further))
        return zip(prepared, found, strict=True)

    def _search(self, attempts: Sequence[Attempt], exact: bool) -> list[list[Hypothesis]]:
        stops_loops = {place for place, each in enumerate(attempts) if each.stops_loops}
        sources = [each.reading.pieces for each in attempts]
        beams = self._searcher.search(sources, stops_loops, exact)
        if not all(beams):
            raise UserError(f"{self._folder.path} gives scores that are not numbers. Restore it.")
        return beams

    def _candidate(self, sentence: Sentence, attempt: Attempt, found: Hypothesis) -> Candidate:
        pieces = [self._searcher.symbols[token] for token in found.tokens[:-1].tolist()]
        reading = attempt.reading
        weights = found.attention[:-1, : len(reading.pieces)]
        attended = weights.argmax(1).tolist() if weights.numel() else []
        output = Output(pieces, attended, found.token_scores.tolist())
        draft = self._pipeline.draft(sentence, reading, output)
        if draft and len(pieces) >= MAX_LEN_A * (len(reading.pieces) + 1) + MAX_LEN_B:
            draft.flags.add(Flag.CUT)  # the search ended it
        loops = not attempt.stops_loops and has_loop(pieces, reading.pieces)
        return Candidate(attempt, draft, loops, pieces, found.score, len(found.tokens))

    def _ranked(self, line: Line, sentences: Sequence[Attempts]) -> list[Translation]:
        """The nth translation of a split line is the nth of each of its sentences."""
        beams = [each.chosen() for each in sentences]
        ranks = range(max(map(len, beams), default=1))
        return [self._joined(line, [beam[min(n, len(beam) - 1)] for beam in beams]) for n in ranks]

    def _joined(self, line: Line, parts: Sequence[Candidate]) -> Translation:
        text, alignment, flags = self._pipeline.finish(line, [part.draft for part in parts])
        score = sum(p.score * p.length for p in parts) / (sum(p.length for p in parts) or 1)
        pieces = [piece for part in parts for piece in part.pieces]
        return Translation(text, score, alignment, pieces, flags)
