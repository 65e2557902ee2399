"""`Translator`: raw lines in, raw lines out, by a model folder's search and `protect.pipeline`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.pipeline import Beams, Rules, SearchFunction
from wmt17_plugin.protect.placing import Translation
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Line, Query
from wmt17_plugin.search.beam_search import Hypothesis
from wmt17_plugin.search.repetition import has_loop
from wmt17_plugin.translation.backends import batch_size_for, choose_device, load_model
from wmt17_plugin.translation.folder import open_members
from wmt17_plugin.translation.manifest import LINES_AT_ONCE, Search
from wmt17_plugin.translation.user_files import Patterns, Terms, glossary_of, patterns_of
from wmt17_plugin.translation.user_plugin import import_user_dir

__all__ = ["Attention", "Translation", "Translator"]

ModelPath = str | os.PathLike[str]


class Attention(NamedTuple):
    source: list[str]
    target: list[str]
    weights: list[list[float]]  # a row for each target subword


class Translator:
    """Translates with a model folder, or with several as an ensemble.

    `beam` and `length_penalty` are by default the first folder's: those that `wmt17 tune` chose,
    or else 5 and 1. `precision` is fp32, bf16, int8 or auto: by default auto on a CPU, and fp32 on
    a GPU or with `exact`. `device` is as torch names it, by default a GPU if there is one.
    `implementation` is tuned, or plain: the slower reference modules, in fp32.
    `user_dir` is the fairseq plugin of yours that the model's architecture is
    from. `glossary` is a file of terms and their translations, or those pairs. What the regular
    expressions in `protect` match is copied. `split` cuts each line into sentences. `exact` does
    without pruning and the shortlist. `batch_size` is in sentences; by default a batch is filled
    to a number of subwords. Bad folders and options raise `wmt17_plugin.UserError`.
    """

    def __init__(
        self,
        model: ModelPath | Sequence[ModelPath],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
        device: str | None = None,
        implementation: str = "tuned",
        user_dir: ModelPath | None = None,
        glossary: Terms | None = None,
        protect: Patterns = (),
        split: bool = True,
        exact: bool = False,
    ) -> None:
        paths = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not paths:
            raise UserError("Give a model folder.")
        folders, chosen = open_members(paths), Search.of(Path(paths[0]))
        beam = chosen.beam if beam is None else beam
        length_penalty = chosen.length_penalty if length_penalty is None else length_penalty
        if beam < 1 or (batch_size is not None and batch_size < 1) or not abs(length_penalty) <= 10:
            raise UserError(
                "Give a beam and a batch size of 1 or more, and a length penalty within ±10."
            )
        self._path, manifest = folders[0].path, folders[0].manifest
        self.source_lang, self.target_lang = manifest.languages
        self._search, self._batch_size = Search(beam, length_penalty), batch_size
        terms, protected = glossary_of(glossary or (), manifest), patterns_of(protect)
        import_user_dir(user_dir)
        named = [] if exact else paths  # the folders whose shortlists are used
        self.device = device = choose_device(device)
        precision = precision or ("auto" if device == "cpu" and not exact else "fp32")
        self._model = load_model(folders, self._search, precision, device, implementation, named)
        self._exact = exact or not self._model.has_shortcuts
        longest = min(LONGEST_SENTENCE, self._model.max_source_length)
        self._pipeline = folders[0].pipeline(Rules(terms, protected, split, longest))

    def translate(self, lines: Iterable[str]) -> list[str]:
        """A translation for each line, in order. The white space around a line is kept."""
        return [best.text for (best,) in self.nbest(lines, 1)]

    def nbest(self, lines: Iterable[str], count: int) -> Iterator[list[Translation]]:
        """For each line, `count` translations, best first; only one if the line is just copied."""
        if not 1 <= count <= (beam := self._search.beam):
            raise UserError(f"Give an n-best size from 1 to the beam of {beam}, or a wider beam.")

        def translated(window: list[Line]) -> Iterator[list[Translation]]:
            beams = self._beams(window, partial(self._outputs, count, self._exact or count > 1))
            return (self._pipeline.finish(line, beams) for line in window)

        return chain.from_iterable(map(translated, self._windows(lines)))

    def by_length_penalty(
        self, lines: Iterable[str], penalties: Iterable[float]
    ) -> dict[float, list[str]]:
        """The translations at each penalty, from one search: a penalty only ranks its results."""
        texts: dict[float, list[str]] = {penalty: [] for penalty in penalties}
        found: dict[Query, list[Output]] = {}

        def best_at(penalty: float, queries: list[Query]) -> Iterator[list[Output]]:
            if new := [query for query in queries if query not in found]:
                found.update(zip(new, self._outputs(self._search.beam, True, new), strict=True))
            power = self._search.length_penalty - penalty
            for query in queries:
                yield [max(found[query], key=lambda x: x.score * (len(x.subwords) + 1) ** power)]

        for window in self._windows(lines):
            for penalty, own in texts.items():
                beams = self._beams(window, partial(best_at, penalty))
                own += (self._pipeline.finish(line, beams)[0].text for line in window)
            found.clear()
        return texts

    def attention(self, line: str) -> Attention | None:
        """The attention on the line's first translated sentence. None for a model without any."""
        prepared = self._pipeline.prepare(line)
        beams = self._beams([prepared], partial(self._outputs, 1, self._exact))
        if not beams:
            return None
        query = beams[prepared.queries[0].sentence][0].query
        best = self._hypotheses([query], self._exact)[0][0]
        target = [self._model.symbols[token] for token in best.tokens.tolist()]
        source, weights = [*query.variant.subwords, target[-1]], best.attention.tolist()
        return Attention(source, target, weights) if weights else None

    def _windows(self, lines: Iterable[str]) -> Iterator[list[Line]]:
        """The lines that are sorted by length together, and then cut into batches."""
        if isinstance(lines, str):
            raise TypeError("give a list of lines, as in [text] or text.split('\\n')")
        return chunks(map(self._pipeline.prepare, lines), LINES_AT_ONCE)

    def _beams(self, lines: list[Line], model: SearchFunction) -> Beams:
        fitting = partial(batch_size_for, beam=self._search.beam, device=self.device)
        return self._pipeline.search(lines, model, lambda n: self._batch_size or fitting(n))

    def _hypotheses(self, queries: list[Query], exact: bool) -> list[list[Hypothesis]]:
        """Stopping loops changes more than the loops, so an exact search does it only if asked."""
        stops_loops = {n for n, query in enumerate(queries) if query.stops_loops or not exact}
        beams = self._model.search([each.variant.subwords for each in queries], stops_loops, exact)
        if not all(beams):
            raise UserError(f"{self._path} gives scores that are not numbers. Restore it.")
        return beams

    def _outputs(self, count: int, exact: bool, queries: list[Query]) -> Iterator[list[Output]]:
        """The best `count` hypotheses for each query, in the form that the pipeline checks."""

        def output(query: Query, found: Hypothesis) -> Output:
            source, log_probs = query.variant.subwords, found.token_scores.tolist()
            subwords = [self._model.symbols[token] for token in found.tokens[:-1].tolist()]
            weights = found.attention[:-1, : len(source)]
            attended = weights.argmax(1).tolist() if weights.size else []
            is_cut = len(subwords) >= Search.max_len_a * (len(source) + 1) + Search.max_len_b
            loops = exact and not query.stops_loops and has_loop(subwords, source)
            return Output(subwords, attended, log_probs, found.score, is_cut, loops)

        for query, beam in zip(queries, self._hypotheses(queries, exact), strict=True):
            yield [output(query, found) for found in beam[:count]]
