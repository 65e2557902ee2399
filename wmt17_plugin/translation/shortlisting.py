"""Learning a shortlist from the model itself, by watching it translate.

A shortlist has the common target words, and a few more for each source word. The model translates
source text greedily. At each step its likeliest words get credit from the source words that it
attends to, and a source word keeps those with the most credit. Little text is needed, since each
source word that it lacks is put into some of its sentences. The list of common words then grows
until the shortlist holds nearly all that the exact search writes for held-out lines.
"""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wmt17_plugin.corpus.sampling import sample_lines
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.protect.pipeline import Rules
from wmt17_plugin.search import shortlist as shortlists
from wmt17_plugin.search.beams import Backend, Beams, Indices, Restrictions, Scores
from wmt17_plugin.search.shortlist import NO_WORD, Shortlist
from wmt17_plugin.text.case import factor_vocabulary
from wmt17_plugin.text.encoder import EOS, PAD, RESERVED, UNK
from wmt17_plugin.translation import backends
from wmt17_plugin.translation.folder import ModelFolder, open_members
from wmt17_plugin.translation.manifest import Dictionary, Search, shortlist_files

LEAST_COVERAGE = 0.999  # of the subwords that the exact search writes for held-out lines
COMMON_WORDS = (1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288)  # the first that is enough
OWN_WORDS = 16  # for each source word, at most
FEWEST_SENTENCES, MOST_LINES = 200, 20_000
# Of a source word's credit. With the first, a frequent word brings none that it met by chance.
_LEAST_FRACTIONS = (0.0005, 0)
_MOST_HELD_OUT = 500
_TIMES_A_WORD = 8  # that the model must have read it
_REAL_SUBWORDS_A_WORD = 12  # more of the real text is not read
_WORDS_A_STEP = 12
_LEAST_CREDIT = 1e-3
_FEWEST_TO_MERGE = 1_000_000

Sentence = list[int]


class Credits(NamedTuple):
    """How likely a word was, times the attention on a source entry, at one step or another."""

    entries: Indices
    words: Indices
    weights: Scores


def credits(backend: Backend, batch: Sequence[Sentence]) -> Credits:
    """Translate the batch greedily, and keep every credit that is not negligible."""
    sources = backends.padded(batch)
    max_lengths = np.array([3 + len(each) * 3 // 2 for each in batch])
    beams, steps = Beams.start(len(sources)), []
    nothing = np.zeros(0, np.int64)
    rules = Restrictions(dict.fromkeys((PAD, UNK), math.inf), nothing, (nothing, nothing))
    with backend.reading(sources, 1, uses_shortlist=False) as ensemble:
        while len(beams.sentences):
            scores, words = ensemble.best_words(beams.sentences, _WORDS_A_STEP, rules)
            steps.append((beams.sentences, words, np.exp(scores)))
            best = beams.candidates(scores, words, 1)
            goes_on = (best.words != EOS) & (len(steps) < max_lengths[beams.sentences, None])
            beams = beams.extended(best.select(goes_on), goes_on.sum(1), 0)
            if goes_on.any():
                ensemble.go_on(best.select(goes_on), beams)
    sentences, words, probabilities = map(np.concatenate, zip(*steps, strict=True))
    weights = ensemble.history()[1][:, :, None] * probabilities[:, None]
    step, place, rank = np.nonzero(weights >= _LEAST_CREDIT)
    return Credits(sources[sentences[step], place], words[step, rank], weights[step, place, rank])


class Lexicon:
    """The credits so far, summed for each source word and target word that have any."""

    def __init__(self, row_of: Indices, words: int) -> None:
        """`row_of` is each source entry's word."""
        self.row_of, self.source_words, self._words = row_of, int(row_of.max()) + 1, words
        self._pairs, self._sums = [np.zeros(0, np.int64)], [np.zeros(0)]
        self._in_real_text = np.zeros(words)

    def add(self, found: Credits, is_real: bool) -> None:
        self._pairs.append(self.row_of[found.entries] * self._words + found.words)
        self._sums.append(np.sqrt(found.weights))  # a word that is often second beats one fluke
        if is_real:
            self._in_real_text += np.bincount(found.words, found.weights, self._words)
        if sum(map(len, self._pairs[1:])) > max(len(self._pairs[0]), _FEWEST_TO_MERGE):
            self._merge()

    def shortlist(self, common_words: int, reserved: int, least_fraction: float = 0) -> Shortlist:
        """A source word brings only words that have `least_fraction` of all its credit."""
        self._merge()
        (sources, words), sums = np.divmod(self._pairs[0], self._words), self._sums[0]
        commonness = np.bincount(words, sums, self._words) / sums.sum()
        commonness += self._in_real_text / self._in_real_text.sum()
        commonness[:reserved] = math.inf
        common = np.sort((-commonness).argsort(kind="stable")[:common_words])
        is_own = ~np.isin(words, common)
        is_own &= sums >= least_fraction * np.bincount(sources, sums)[sources]
        sources, words = sources[is_own], words[is_own]
        order = np.lexsort((-sums[is_own], sources))
        sources, words = sources[order], words[order]
        ranks = np.arange(len(sources)) - sources.searchsorted(sources)
        table, is_kept = np.full((self.source_words, OWN_WORDS), NO_WORD), ranks < OWN_WORDS
        table[sources[is_kept], ranks[is_kept]] = words[is_kept]
        return Shortlist(common, self.row_of, table)

    def _merge(self) -> None:
        pairs, places = np.unique(np.concatenate(self._pairs), return_inverse=True)
        sums = np.bincount(places, np.concatenate(self._sums)).astype(np.float64)
        self._pairs, self._sums = [pairs], [sums]


def add_shortlist(path: Path, lines: Sequence[str], precision: str, device: str | None) -> str:
    """`lines` are source text. Returns what the model folder `path` now has, in words."""
    folders = open_members([path])
    if not all(folder.network.is_ours for folder in folders):
        return "no shortlist, which needs our own architecture"
    traits = folders[0].shortlist_traits
    with suppress(shortlists.UnfitShortlist):  # it is made again
        if shortlists.load_shortlist(shortlist_files(path), traits):
            return "the shortlist that it had"
    shortlist, description = _learn(folders, lines, precision, backends.choose_device(device))
    shortlists.save_shortlist(path / SHORTLIST, shortlist, traits)
    return description


def _learn(
    folders: Sequence[ModelFolder], lines: Sequence[str], precision: str, device: str
) -> tuple[Shortlist | None, str]:
    folder, rng = folders[0], random.Random(1)
    row_of, word_of = (_word_of_each(x, folder) for x in (folder.source, folder.target))
    words = int(word_of.max()) + 1
    if not (sizes := [size for size in COMMON_WORDS if size <= words / 2]):
        return None, f"no shortlist, which would save little of its {words:,} words"
    lexicon = Lexicon(row_of, words)
    real = _real_sentences(folder, lines, _REAL_SUBWORDS_A_WORD * lexicon.source_words, rng)
    if len(real) < FEWEST_SENTENCES:
        return None, f"no shortlist, which needs {FEWEST_SENTENCES} sentences"
    held_out = min(len(real) // 2, _MOST_HELD_OUT)
    model, translated = backends.load_model(folders, Search(), precision, device), []
    assert isinstance(model, backends.OwnModel)
    _gather_credits(model.backend, device, real[held_out:], lexicon, rng)
    for batch in _batches(real[:held_out], device):
        beams = model.search([[folder.source.symbols[n] for n in ids[:-1]] for ids in batch])
        for ids, beam in zip(batch, beams, strict=True):
            translated.append((np.array(ids), word_of[beam[0].tokens]))
    for size, least_fraction in product(sizes, _LEAST_FRACTIONS):
        shortlist = lexicon.shortlist(size, len(RESERVED), least_fraction)
        if (coverage := _coverage(shortlist, translated)) >= LEAST_COVERAGE:
            return shortlist, (
                f"a shortlist with {size:,} of its {words:,} words for every sentence, which with "
                f"a sentence's own holds {coverage:.2%} of what it writes for held-out lines"
            )
    return None, f"no shortlist: one would hold only {coverage:.2%} of what it writes"


def _word_of_each(dictionary: Dictionary, folder: ModelFolder) -> Indices:
    if not folder.network.has_case_factor:
        return np.arange(len(dictionary.symbols))
    return np.array(factor_vocabulary(dictionary.symbols, len(RESERVED)).words)


def _real_sentences(
    folder: ModelFolder, lines: Sequence[str], subwords: int, rng: random.Random
) -> list[Sentence]:
    """Distinct ones, in random order: those to hold out, and then about so many `subwords`."""
    pipeline, found = folder.pipeline(Rules()), dict[tuple[str, ...], None]()
    for line in rng.sample(lines, len(lines)):
        for sentence in (each for each in pipeline.prepare(line).sentences if each.variants):
            own = tuple(sentence.variants[0].subwords)
            subwords -= (len(own) + 1) * (len(found) >= _MOST_HELD_OUT)
            found[own] = None
        if subwords < 0 and len(found) > 2 * _MOST_HELD_OUT:
            break
    return list(map(folder.source.sentence, found))


def _gather_credits(
    backend: Backend, device: str, real: list[Sentence], lexicon: Lexicon, rng: random.Random
) -> None:
    made_up = list(_with_rare_words(real, lexicon.row_of, rng))
    with progress_bar("learning a shortlist", len(real) + len(made_up)) as bar:
        for sentences in (real, made_up):
            for batch in _batches(sentences, device):
                lexicon.add(credits(backend, batch), is_real=sentences is real)
                bar.update(len(batch))


def _with_rare_words(
    real: Sequence[Sentence], row_of: Indices, rng: random.Random
) -> Iterator[Sentence]:
    """Real sentences, in which words that are still to be read replace a third of the subwords."""
    _, entries = np.unique(row_of, return_index=True)
    read = np.bincount(row_of[np.concatenate(real)], minlength=len(entries))
    wanted = entries.repeat((_TIMES_A_WORD - read).clip(0))
    rare = wanted[wanted >= len(RESERVED)].tolist()
    rng.shuffle(rare)
    while rare:
        sentence = list(rng.choice(real))
        for place in rng.sample(range(len(sentence) - 1), max(1, (len(sentence) - 1) // 3)):
            sentence[place] = rare.pop() if rare else sentence[place]
        yield sentence


def _batches(sentences: Sequence[Sentence], device: str) -> Iterator[list[Sentence]]:
    waiting, done = sorted(sentences, key=len, reverse=True), 0
    while done < len(waiting):
        size = backends.batch_size_for(len(waiting[done]), Search().beam, device)
        yield waiting[done : done + size]
        done += size


def _coverage(shortlist: Shortlist, translated: Sequence[tuple[Indices, Indices]]) -> float:
    held = [
        np.isin(words, shortlist.common) | np.isin(words, shortlist.sentence_words(source[None]))
        for source, words in translated
    ]
    return float(np.concatenate(held).mean())


def add_shortlist_from_file(model: Path, source: Path, /, precision: str) -> str:
    """Give a model folder a shortlist, from a sample of the raw source text."""
    total = sum(1 for _ in read_lines(source))
    lines = sample_lines(read_lines(source), MOST_LINES, total, seed=1)
    return f"{model} has {add_shortlist(model, list(lines), precision, device=None)}."
