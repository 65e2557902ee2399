"""Ranking lines by cross-entropy difference (Moore and Lewis, 2010), and choosing the lowest."""

import heapq
import logging
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.corpus.segments import Side, read_segments, reading_of
from wmt17_plugin.errors import UserError
from wmt17_plugin.io import storage
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.io.outputs import require_our_file
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.selection import language_model
from wmt17_plugin.selection.language_model import MAX_ORDER, MIN_ORDER, cross_entropy_difference
from wmt17_plugin.text.case import lowercase

logger = logging.getLogger(__name__)

SCORES_VERSION = 1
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
        paths = (self.text, self.in_domain_lm, self.general_lm)
        digests = [path and storage.file_digest(path) for path in paths]
        reading = reading_of(self.text, Side(self.lang), self.encoding) if self.text else []
        return [digests, self.order, self.seed, self.encoding, *reading]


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
    lines = read_segments(domain.text, Side(domain.lang, 0), domain.encoding) if domain.text else ()
    in_domain = [words for line in lines if (words := prepare(line).split())]
    if domain.text and not in_domain:
        raise UserError(f"The in-domain text {domain.text} is empty. Give a sentence a line.")
    vocabulary = None
    # A user's model knows its rare words, so beside one, ours keeps all of its words too.
    if not (domain.in_domain_lm or domain.general_lm):
        counts = Counter(word for words in in_domain for word in words)
        vocabulary = {word for word, count in counts.items() if count >= VOCABULARY_MIN_COUNT}

    if domain.in_domain_lm:
        inside = language_model.load(domain.in_domain_lm)
    else:
        inside = language_model.train(in_domain, domain.order, vocabulary)
    if domain.general_lm:
        outside = language_model.load(domain.general_lm)
    else:
        tokens = sum(map(len, in_domain)) or SAMPLE_TOKENS_WITHOUT_TEXT
        sample = sample_sentences(with_progress(corpus(), "sampling"), tokens, domain.seed, prepare)
        outside = language_model.train(sample or [[]], domain.order, vocabulary)

    def score(line: str) -> float:
        text = prepare(line)
        return cross_entropy_difference(inside, outside, text) if text else math.inf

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


def require_valid_top(top: float, option: str) -> None:
    if not (0 < top < 1 or (1 <= top < math.inf and top == int(top))):
        raise UserError(
            f"{option} takes a whole count, or a fraction between 0 and 1, not {top:g}."
        )


def choose(scores: Scores, top: float) -> NDArray[np.bool_]:
    """Mark the `top` lowest scores, a count or a fraction. Of equals, the earlier line wins."""
    count = max(1, round(top * len(scores))) if top < 1 else int(top)
    if top >= 1 and count > len(scores):
        logger.warning("%d lines were asked for, of only %d: keeping all.", count, len(scores))
    if top == 1 < len(scores):
        logger.warning("1 is a count, not a fraction: keeping one line of %d.", len(scores))
    if count >= len(scores):
        return np.ones(len(scores), dtype=bool)
    # Sorting would take twelve bytes a line more.
    worst = np.partition(scores, count - 1)[count - 1]
    chosen: NDArray[np.bool_] = scores < worst
    chosen[np.flatnonzero(scores == worst)[: count - chosen.sum()]] = True
    return chosen


def record_of(path: Path) -> Path:
    """The file beside kept scores that says what they were computed from."""
    return path.with_name(f"{path.name}.json")


def kept_scores(path: Path, inputs: object, compute: Callable[[], Scores]) -> Scores:
    """The scores in `path` if they came from the same `inputs`; otherwise new ones, kept there."""
    record = record_of(path)

    def description() -> dict[str, str]:
        return {"inputs": storage.value_digest(inputs), "scores": storage.file_digest(path)}

    has_both = path.is_file() and storage.is_our_json(record, "inputs")
    if has_both and storage.read_json(record, SCORES_VERSION) == description():
        return np.fromiter(map(float, read_lines(path)), np.float32)
    require_our_file(record, "inputs")
    scores = compute()
    storage.write_lines(path, (f"{score:.9g}" for score in scores))  # nine digits hold any float32
    if path.is_file():
        storage.write_json(record, description(), SCORES_VERSION)
    return scores
