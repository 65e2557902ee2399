"""Scoring by cross-entropy difference (Moore and Lewis, 2010): lower is closer to the domain."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.segments import Side, read_segments, reading_of
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.selection.language_model import MAX_ORDER, MIN_ORDER, LanguageModel
from wmt17_plugin.text.case import lowercase

DEFAULT_ORDER = 3
VOCABULARY_MIN_COUNT = 2
SAMPLE_TOKENS_WITHOUT_TEXT = 1_000_000  # when the domain is given only as a model

Scores = NDArray[np.float32]
Preparer = Callable[[str], str]  # from a line to its lowercased words, with single spaces


def plain_text(line: str) -> str:
    return lowercase(normalise(line))


@dataclass(frozen=True)
class Domain:
    """What to rank by: in-domain text, or a user's own model for either side, or both."""

    text: Path | None
    in_domain_lm: Path | None = None
    general_lm: Path | None = None
    order: int = DEFAULT_ORDER
    seed: int = 1
    encoding: str = "utf-8"
    lang: str | None = None  # of `text`, where its file holds several

    def fingerprint(self) -> list[object]:
        """Changes whenever the scores could."""
        files = [self.text, self.in_domain_lm, self.general_lm]
        return [
            [path and file_digest(path) for path in files],
            self.order,
            self.seed,
            self.encoding,
            *(reading_of(self.text, Side(self.lang), self.encoding) if self.text else ()),
        ]


def score_corpus(
    corpus: Callable[[], Iterable[str]],
    domain: Domain,
    prepare: Preparer = plain_text,
    workers: int = 1,
) -> Scores:
    """H_in − H_out in bits a word for each line, and infinity for an empty one.

    `corpus` is called for each of two passes.
    """
    if not MIN_ORDER <= domain.order <= MAX_ORDER:
        raise UserError(f"The n-gram order must be from {MIN_ORDER} to {MAX_ORDER}.")
    in_domain = _read_in_domain(domain, prepare)
    vocabulary = None
    # A user's model has no placeholder word, so beside one, ours keeps an open vocabulary too.
    if not (domain.in_domain_lm or domain.general_lm):
        counts = Counter(word for words in in_domain for word in words)
        vocabulary = {word for word, count in counts.items() if count >= VOCABULARY_MIN_COUNT}

    if domain.in_domain_lm:
        inside = LanguageModel(domain.in_domain_lm)
    else:
        inside = LanguageModel.train(in_domain, domain.order, vocabulary)
    if domain.general_lm:
        outside = LanguageModel(domain.general_lm)
    else:
        tokens = sum(map(len, in_domain)) or SAMPLE_TOKENS_WITHOUT_TEXT
        sample = sample_sentences(with_progress(corpus(), "sampling"), tokens, domain.seed, prepare)
        outside = LanguageModel.train(sample or [[]], domain.order, vocabulary)

    def score(line: str) -> float:
        text = prepare(line)
        return inside.cross_entropy_above(outside, text) if text else math.inf

    return np.fromiter(map_in_order(score, with_progress(corpus(), "scoring"), workers), np.float32)


def sample_sentences(
    lines: Iterable[str], tokens: int, seed: int, prepare: Preparer = plain_text
) -> list[list[str]]:
    """A uniform sample just large enough to hold `tokens`, in one pass, by highest random key."""
    generator = random.Random(seed)
    held: list[tuple[float, list[str]]] = []
    size = 0
    for line in lines:
        key = generator.random()
        if (size < tokens or key > held[0][0]) and (words := prepare(line).split()):
            heapq.heappush(held, (key, words))
            size += len(words)
            while size - len(held[0][1]) >= tokens:
                size -= len(heapq.heappop(held)[1])
    return [words for _, words in sorted(held)]


def _read_in_domain(domain: Domain, prepare: Preparer) -> list[list[str]]:
    if domain.text is None:
        return []
    lines = read_segments(domain.text, Side(domain.lang, column=0), domain.encoding)
    sentences = [words for line in lines if (words := prepare(line).split())]
    if not sentences:
        raise UserError(f"The in-domain text {domain.text} is empty. Give a sentence a line.")
    return sentences
