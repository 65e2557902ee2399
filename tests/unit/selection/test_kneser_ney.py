import math
import random
from functools import cache

import kenlm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmt17_plugin.selection.language_model import FALLBACK_DISCOUNTS, discounts, estimate

WORDS = [f"w{rank}" for rank in range(1, 60)]


def zipf_sentences(count, seed):
    draws = random.Random(seed)
    weights = [rank**-1.5 for rank in range(1, len(WORDS) + 1)]
    return [draws.choices(WORDS, weights, k=draws.randrange(8)) for _ in range(count)]


def in_kenlm(model, folder):
    with (folder / "lm.arpa").open("w") as stream:
        model.write_arpa(stream)
    return kenlm.Model(str(folder / "lm.arpa"))


def textbook(sentences, order):
    """P(word | context), straight from Chen and Goodman's recursion."""
    padded = [("<s>", *words, "</s>") for words in sentences]
    seen = [
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    ]
    types = set(seen) - {("<s>",)}
    vocabulary = {gram[0] for gram in types if len(gram) == 1} | {"<unk>"}

    @cache
    def count(gram):
        if len(gram) == order or gram[0] == "<s>":
            return seen.count(gram)
        return sum(longer[1:] == gram for longer in types)

    @cache
    def discount(length, k):
        n = [sum(len(g) == length and count(g) == c for g in types) for c in range(5)]
        return k and k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]

    def probability(word, context):
        word = word if word in vocabulary else "<unk>"
        lower = probability(word, context[1:]) if context else 1 / len(vocabulary)
        counts = {w: count((*context, w)) for w in vocabulary}
        taken = {w: discount(len(context) + 1, min(c, 3)) for w, c in counts.items()}
        total = sum(counts.values())
        return (
            (counts[word] - taken[word] + sum(taken.values()) * lower) / total if total else lower
        )

    return probability


@pytest.mark.parametrize("order", [2, 3])
def test_kenlm_reads_the_textbook_probabilities_from_our_arpa_file(tmp_path, order):
    sentences = zipf_sentences(150, seed=1)
    model, expected = in_kenlm(estimate(sentences, order), tmp_path), textbook(sentences, order)
    for words in [*zipf_sentences(20, seed=2), ["w1", "unseen"]]:
        padded = ("<s>", *words, "</s>")
        for end, (log10, _, _) in enumerate(model.full_scores(" ".join(words)), 1):
            context = padded[max(0, end - order + 1) : end]
            assert log10 == pytest.approx(math.log10(expected(padded[end], context)), abs=1e-5)


@given(
    sentences=st.lists(st.lists(st.sampled_from("abcd"), max_size=6), min_size=1, max_size=30),
    context=st.lists(st.sampled_from("abcdz"), max_size=4),
    order=st.integers(2, 5),
)
def test_every_distribution_sums_to_one(tmp_path_factory, sentences, context, order):
    model = in_kenlm(estimate(sentences, order, "abcde"), tmp_path_factory.getbasetemp())
    total = 0
    for word in [*"abcde", "<unk>", "</s>"]:
        *_, (log10, _, _) = model.full_scores(" ".join([*context, word]), eos=False)
        total += 10**log10
    assert total == pytest.approx(1, abs=1e-5)


def test_discounts_follow_the_counts_of_counts_or_fall_back():
    assert discounts([1] * 8 + [2] * 4 + [3] * 2 + [4]) == pytest.approx((0.5, 1.25, 2))
    assert discounts([3, 3, 3]) == FALLBACK_DISCOUNTS
    assert discounts([1, 2] + [3] * 50) == FALLBACK_DISCOUNTS
