"""The search's backend on ONNX Runtime, which needs no torch.

A step has three parts. `step` runs the decoder for every hypothesis. `words`, or `shortlist` in its
place, gives the words' probabilities, a few sentences at a time. `cases` then scores the casings of
only those words that the search has kept.
"""

import math
import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from mmap import MADV_DONTNEED
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.io.streaming import THREADED, thread_count
from wmt17_plugin.runtime.graphs import COMMON, Graphs
from wmt17_plugin.search.beams import Beams, Candidates, Indices, Restrictions, Scores
from wmt17_plugin.search.shortlist import Shortlist
from wmt17_plugin.text.encoder import EOS

_SCORES_AT_ONCE = 150_000  # so many stay in a core's own cache
_FEWEST_ROWS_AT_ONCE = 64  # with fewer, a large vocabulary's weights would be read too often
_LEAST_PROBABILITY = np.finfo(np.float32).tiny

Arrays = dict[str, NDArray[Any]]


class _Member:
    """One model's graphs. Each gets a session when it is first run."""

    def __init__(self, graphs: Graphs, precision: str, common: NDArray[np.bool_]) -> None:
        self._graphs, self._precision, self._common = graphs, precision, common
        self._sessions: dict[tuple[str, int], tuple[Any, list[str]]] = {}

    def run(self, part: str, owner: int, inputs: Arrays) -> Arrays:
        if (part, owner) not in self._sessions:
            THREADED.add(session := self._open(part))
            self._sessions[part, owner] = session, [each.name for each in session.get_outputs()]
        session, names = self._sessions[part, owner]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def _open(self, part: str) -> Any:
        import onnxruntime  # which a GPU's setup may lack

        name, graphs = f"{part}.{self._precision}.onnx", self._graphs
        weights = {
            weight: np.ndarray(shape, kind, graphs.weights, offset)
            for weight, (shape, kind, offset) in graphs.layout[name].items()
        }
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), 4
        options.enable_mem_pattern = False  # which is kept for each shape, and ours seldom repeat
        options.add_session_config_entry("session.force_spinning_stop", "1")  # for the next graph
        if part == "shortlist":
            weights[COMMON] = self._common
            # Or it would pick the common words' weights at every step, not knowing their size.
            options.add_session_config_entry(
                "optimization.constant_folding_max_output_size_in_bytes", "0"
            )
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options.add_external_initializers(list(weights), values)
        session = onnxruntime.InferenceSession(
            graphs.models[name], options, ["CPUExecutionProvider"]
        )
        graphs.weights.madvise(MADV_DONTNEED)  # most of them are copied or packed by now
        return session


class RuntimeBackend:
    def __init__(
        self, graphs: Sequence[Graphs], precision: str, shortlist: Shortlist | None = None
    ) -> None:
        self.words, self.shortlist = graphs[0].words, shortlist
        common = np.zeros(self.words, bool)
        common[shortlist.common if shortlist else slice(None)] = True
        self.members = [_Member(each, precision, common) for each in graphs]
        self.has_case_factor = graphs[0].has_case_factor
        self.entry_of: Indices | None = None  # which the first search asks the graphs for

    def reading(
        self, sources: Indices, beam: int, uses_shortlist: bool
    ) -> "nullcontext[_Ensemble]":
        return nullcontext(_Ensemble(self, sources, self.shortlist if uses_shortlist else None))


class _Ensemble:
    """It has a row for each hypothesis that is still alive, and no more."""

    def __init__(
        self, backend: RuntimeBackend, sources: Indices, shortlist: Shortlist | None
    ) -> None:
        # Threads do not survive a fork. So a forked process shares only sessions that have none.
        self._owner = 0 if os.environ.get("OMP_NUM_THREADS") == "1" else os.getpid()
        self._members, self._width = backend.members, backend.words
        # Each member's memory of the source and its state, by the names that `step` reads them by.
        self._inputs = [x.run("encoder", self._owner, {"sources": sources}) for x in self._members]
        self._held = self._parents = np.arange(len(sources))
        *_, self._grid, self._is_real = Beams.start(len(sources))
        self._columns = None  # [B, F + C] the word in each column of a shortlist
        self._own: list[Arrays] = [{} for _ in self._members]  # the weights of those words
        if shortlist:
            own = shortlist.sentence_words(sources)
            self._own = [each.run("own", self._owner, {"own": own}) for each in self._members]
            self._columns = shortlist.columns(own)
            self._width = self._columns.shape[1]
        if backend.has_case_factor and backend.entry_of is None:
            words = np.arange(backend.words)
            backend.entry_of = self._casings(0 * words, words)[0]["variants"][:, 0]
        self.entry_of = backend.entry_of
        self._entries, self._attention = [np.full(len(sources), EOS)], list[Scores]()
        self._memory: list[str] = []
        self._shares: Scores  # [R, K, members] each one's probability of a row's best words

    def best_words(
        self, sentences: Indices, count: int, rules: Restrictions
    ) -> tuple[Scores, Indices]:
        self._step()
        if self._columns is not None and len(rules.forbidden[0]):
            rows, words = rules.forbidden
            places, columns = np.nonzero(self._columns[sentences[rows]] == words[:, None])
            rules = rules._replace(forbidden=(rows[places], columns))
        rows_at_once = max(_FEWEST_ROWS_AT_ONCE, _SCORES_AT_ONCE // self._width)
        size, found = max(1, rows_at_once * len(self._held) // len(sentences)), []
        for first in range(0, len(self._held), size):
            by_member = self._probabilities(slice(first, first + size))
            found.append(_best_in(by_member, self._grid[first, 0], count, rules))
        joined = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        best, columns, self._shares = joined
        with np.errstate(divide="ignore"):
            scores = np.log(best / len(self._members))
        if self._columns is None:
            return scores, columns
        return scores, self._columns[sentences[:, None], columns]

    def go_on(self, kept: Candidates, beams: Beams) -> None:
        self._entries.append(kept.words if self.entry_of is None else self._cased(kept))
        self._parents, self._grid, self._is_real = kept.rows, beams.grid, beams.is_real
        if len(beams.sentences) < len(self._held):
            alive, self._held = self._held.searchsorted(beams.sentences), beams.sentences
            for inputs, own in zip(self._inputs, self._own, strict=True):
                inputs |= {name: inputs[name][alive] for name in self._memory}
                own |= {name: each[alive] for name, each in own.items()}

    def history(self) -> tuple[Indices, Scores]:
        attention = np.concatenate(self._attention) / np.float32(len(self._members))
        return np.concatenate(self._entries), attention

    def _step(self) -> None:
        given = {"entries": self._entries[-1], "parents": self._parents, "grid": self._grid}
        given["places"] = self._is_real.ravel().nonzero()[0]
        attention = []
        for member, inputs in zip(self._members, self._inputs, strict=True):
            found = member.run("step", self._owner, given | inputs)
            attention.append(found.pop("attention"))
            self._memory = self._memory or [name for name in inputs if f"next_{name}" not in found]
            inputs |= {name.removeprefix("next_"): each for name, each in found.items()}
        self._attention.append(reduce(np.add, attention))

    def _probabilities(self, block: slice) -> list[Scores]:
        """Each member's, for the rows of a block of the sentences."""
        grid, part, found = self._grid[block], "words", []
        rows, given = slice(grid[0, 0], grid[-1].max() + 1), {}
        if self._columns is not None:
            places = self._is_real[block].ravel().nonzero()[0]
            part, given = "shortlist", {"grid": grid - rows.start, "places": places}
        for member, inputs, own in zip(self._members, self._inputs, self._own, strict=True):
            given |= {name: each[block] for name, each in own.items()}
            given["features"] = inputs["attentional"][rows]
            found.append(member.run(part, self._owner, given)["probabilities"])
        return found

    def _casings(self, rows: Indices, words: Indices) -> list[Arrays]:
        given = {"rows": rows, "words": words}
        return [
            member.run("cases", self._owner, given | {"features": inputs["attentional"]})
            for member, inputs in zip(self._members, self._inputs, strict=True)
        ]

    def _cased(self, kept: Candidates) -> Indices:
        """Each word's likeliest entry. A member's casings count by its probability of the word."""
        found = self._casings(kept.rows, kept.words)
        casings = found[0]["log_probs"]
        if len(found) > 1:
            shares = self._shares[kept.rows, kept.columns].T[:, :, None] + _LEAST_PROBABILITY
            casings = (np.exp([each["log_probs"] for each in found]) * shares).sum(0)
        entries: Indices = found[0]["variants"][np.arange(len(casings)), casings.argmax(1)]
        return entries


def _best_in(
    by_member: list[Scores], first: int, count: int, rules: Restrictions
) -> tuple[Scores, Indices, Scores]:
    """For the rows from `first` on: the sums for eos and the best others [R, 1 + count], their
    columns, and each member's share of them. A word that may not come has the sum zero."""
    sums, (penalties, must_end, (rows, forbidden)) = reduce(np.add, by_member), rules
    size, width = sums.shape
    for word, penalty in penalties.items():
        sums[:, word] *= math.exp(-penalty)
    if len(rows):
        is_here = (first <= rows) & (rows < first + size)
        sums[rows[is_here] - first, forbidden[is_here]] = 0
    if len(must_end):
        ending = must_end[(first <= must_end) & (must_end < first + size)] - first
        sums[ending, :EOS] = sums[ending, EOS + 1 :] = 0
        sums[ending, EOS] += _LEAST_PROBABILITY
    best, columns = np.empty((1 + count, size), np.float32), np.full((1 + count, size), EOS)
    # `argmax` looks at sixteen scores at once, so a few passes beat one of any top-k routine.
    flat, starts = sums.reshape(-1), np.arange(0, sums.size, width)
    for rank in range(1 + count):
        places = starts + (sums.argmax(1, columns[rank]) if rank else EOS)
        best[rank], flat[places] = flat[places], 0
    if len(by_member) == 1:
        return best.T, columns.T, best.T
    return best.T, columns.T, np.stack([x.reshape(-1)[columns + starts].T for x in by_member], 2)
