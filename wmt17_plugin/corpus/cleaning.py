"""Which lines of raw training text are left out, and why.

A row is a normalised pair, or one monolingual line. Some rules always hold: an empty, over-long or
lopsided row is dropped, and so is a copy of a test sentence. The filters are further rules for
crawled text, which a config turns on by name.
"""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from statistics import median

import regex

from wmt17_plugin.io.streaming import available_cores, map_in_order
from wmt17_plugin.languages.identifier import is_sentence, lead_over
from wmt17_plugin.protect.numbers import Numbers, have_other_numbers

_LETTERS = re.compile(r"[^\W\d_]+")
_NOT_IN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}_]+")  # to `re`, a vowel sign is no letter
_LEAST_LETTERS, _FEWEST_SIGNS = 0.55, 12  # a fraction of a line's characters, and a count
_MOST_COPIED, _FEWEST_COPIED_WORDS = 0.8, 3
_WRONG_LANGUAGE_LEAD = 11.0  # in the identifier's log probability
_MOST_WORKERS = 8  # one process reads for them all, and this may be a cluster's login node
# Added to both lengths, because a short line and its translation can differ many times over.
_SLACK_CHARACTERS = 5
_PAIRS_SAMPLED = 10_000
_SAME_SCRIPT_RATIO = 1.5  # languages in one kind of script differ by less, which counts as 1


def _is_not_words(row: Sequence[str], languages: Sequence[str]) -> bool:
    """A line is mostly digits and signs. A date may be, or a sentence with one long number."""
    for line in row:
        words = line.split()
        if sum(not _LETTERS.search(word) for word in words) == 1 < len(words) - 1:
            continue
        characters = "".join(words)
        # Marks are the vowels of India's and South-East Asia's scripts.
        signs = sum(unicodedata.category(each)[0] != "M" for each in _LETTERS.sub("", characters))
        if signs > (1 - _LEAST_LETTERS) * len(characters) and signs >= _FEWEST_SIGNS:
            return True
    return False


def _is_untranslated(pair: Sequence[str], languages: Sequence[str]) -> bool:
    """A sentence is copied, or nearly all its words are, and those are not just names."""
    if pair[0] == pair[1]:
        return is_sentence(pair[0])
    sides = [_LETTERS.findall(line) for line in pair]
    shared = set(sides[0]) & set(sides[1])
    if sum(len(word) > 1 and not word[0].isupper() for word in shared) < _FEWEST_COPIED_WORDS:
        return False
    return all(
        sum(len(word) for word in words if word in shared) > _MOST_COPIED * sum(map(len, words))
        for words in sides
    )


def _has_other_numbers(pair: Sequence[str], languages: Sequence[str]) -> bool:
    """The sides' numbers differ in a way that a right translation's seldom do."""
    return have_other_numbers(pair[0], pair[1], Numbers(*languages))


def _is_wrong_language(row: Sequence[str], languages: Sequence[str]) -> bool:
    """A line is far likelier in another language, leaving aside the words that both sides have."""
    sides = [line.split() for line in row]
    shared = set(sides[0]).intersection(sides[1]) if len(row) > 1 else set()
    own = (" ".join(word for word in words if word not in shared) for words in sides)
    return any(lead_over(*each) > _WRONG_LANGUAGE_LEAD for each in zip(languages, own, strict=True))


# In the order in which they are asked, with the slowest last. They may run in several processes.
_RULES: dict[str, Callable[[Sequence[str], Sequence[str]], bool]] = {
    "not_words": _is_not_words,
    "untranslated": _is_untranslated,
    "other_numbers": _has_other_numbers,
    "wrong_language": _is_wrong_language,
}
FILTERS = ("duplicate", *_RULES, "other_meaning")  # these two need a memory, which `Cleaner` has
_FOR_PAIRS_ONLY = ("untranslated", "other_numbers", "other_meaning")
_ALWAYS = ("empty", "too_long", "length_mismatch", "test_copy")
REASONS = (*_ALWAYS, "held_out", *FILTERS)


class SeenRows:
    """Remembers 8 bytes of each row, in sorted arrays, where a set would take 70."""

    def __init__(self) -> None:
        self._buckets = [array("Q") for _ in range(1024)]  # each stays short enough to insert into

    def repeats(self, row: Sequence[str]) -> bool:
        """True if the very same row came before."""
        digest = blake2b("\n".join(row).encode(), digest_size=10).digest()
        bucket = self._buckets[int.from_bytes(digest[8:], "big") % len(self._buckets)]
        key = int.from_bytes(digest[:8], "big")
        place = bisect_left(bucket, key)
        if place < len(bucket) and bucket[place] == key:
            return True
        bucket.insert(place, key)
        return False


def usual_ratio(pairs: Iterable[Sequence[str]]) -> float:
    """The first side's length over the second's, in characters: about 3 for English-Chinese."""
    ratios = [len(a) / len(b) for a, b in islice(pairs, _PAIRS_SAMPLED) if a and b]
    ratio = median(ratios or [1.0])
    return 1.0 if 1 / _SAME_SCRIPT_RATIO <= ratio <= _SAME_SCRIPT_RATIO else ratio


class Cleaner:
    """Gives the reason to drop each row. Use one for each text, as it remembers what it saw."""

    def __init__(
        self,
        languages: Sequence[str],
        max_words: int,
        max_ratio: float,
        filters: Collection[str],
        to_drop: Iterable[str] = (),
        held_out: Iterable[str] = (),
    ) -> None:
        """`to_drop` are the test sentences when training began, and `held_out` those of samples."""
        self._languages, self._max_words, self._max_ratio = languages, max_words, max_ratio
        self._tests = dict.fromkeys(map(wording_of, held_out), "held_out")  # with the reason
        of_samples = ["held_out"] if self._tests else []
        self._tests |= dict.fromkeys(map(wording_of, to_drop), "test_copy")
        unusable = () if len(languages) > 1 else _FOR_PAIRS_ONLY
        chosen = [name for name in FILTERS if name in filters and name not in unusable]
        self._seen = SeenRows() if "duplicate" in chosen else None
        self._rules = {name: rule for name, rule in _RULES.items() if name in chosen}
        self.reasons = [*_ALWAYS, *of_samples, *chosen]

    def learn(self, pairs: Iterable[Sequence[str]]) -> None:
        """`other_meaning` drops nothing until it has read the text that it is to judge."""
        if "other_meaning" in self.reasons:
            from wmt17_plugin.corpus.meaning import MOST_SHORTFALL, Lexicon  # which loads numpy

            lexicon = Lexicon(x for x in pairs if max(map(len, x)) < 10 * self._max_words)
            self._rules["other_meaning"] = lambda pair, _: lexicon.shortfall(pair) > MOST_SHORTFALL

    def judge(self, rows: Iterable[Sequence[str]], ratio: float) -> Iterator[str | None]:
        """The reason to drop each row, or None to keep it. `ratio` is from `usual_ratio`."""
        first = ((row, self._judge_unfiltered(row, ratio)) for row in rows)
        workers = min(available_cores(), _MOST_WORKERS) if self._rules else 1
        return map_in_order(lambda x: x[1] or self._filter_reason(x[0]), first, workers)

    def _judge_unfiltered(self, row: Sequence[str], ratio: float) -> str | None:
        """As `judge` for one row, but the only filter is `duplicate`."""
        reason = self._plain_reason(row, ratio)
        return reason or ("duplicate" if self._seen and self._seen.repeats(row) else None)

    def reason_alone(self, row: Sequence[str], ratio: float) -> str | None:
        """As `judge` for one row, which is neither taken for a duplicate nor remembered."""
        return self._plain_reason(row, ratio) or self._filter_reason(row)

    def _filter_reason(self, row: Sequence[str]) -> str | None:
        broken = (name for name, rule in self._rules.items() if rule(row, self._languages))
        return next(broken, None)

    def _plain_reason(self, row: Sequence[str], ratio: float) -> str | None:
        if not all(row):
            return "empty"
        for line in row:
            # Too many words means too many subwords. Encoding drops the other long lines later.
            if line.count(" ") >= self._max_words:
                return "too_long"
            if reason := self._tests.get(wording_of(line)):
                return reason
        if len(row) > 1 and 0 < self._max_ratio < _times_longer(row, ratio):
            # Names and commands are as long in a Chinese line as in an English one.
            is_in_one_script = ratio != 1 and _times_longer(row, 1) <= _SAME_SCRIPT_RATIO
            return None if is_in_one_script else "length_mismatch"
        return None


def _times_longer(pair: Sequence[str], ratio: float) -> float:
    scaled = (len(pair[0]) * max(1, 1 / ratio), len(pair[1]) * max(1, ratio))
    return (max(scaled) + _SLACK_CHARACTERS) / (min(scaled) + _SLACK_CHARACTERS)


def wording_of(line: str) -> str:
    """A line without case, spaces and punctuation. A tokenised or quoted copy is the same."""
    return str(_NOT_IN_WORDS.sub("", line)).casefold() or line
