"""Pruning and the shortlist, against a plain search that takes one hypothesis at a time."""

import math

import numpy as np
import pytest
import torch
from models import make_batch, make_model, make_task, on_the_runtime, on_torch

from wmt17_plugin.runtime import session
from wmt17_plugin.search.beam_search import Pruning, SearchOptions, search
from wmt17_plugin.search.shortlist import NO_WORD, Shortlist
from wmt17_plugin.translation.shortlisting import Credits, Lexicon

PAD, EOS = 1, 2
BEAM, LONGEST = 3, 6
NEVER = Pruning(math.inf, 10**6)


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(scope="module")
def sources(task):
    batch = make_batch(task, [(n % 5 + 2, 2) for n in range(7)], left_pad_source=False)
    return batch["net_input"]["src_tokens"]


@pytest.fixture(autouse=True)
def small_models_take_the_large_ones_routes(monkeypatch):
    monkeypatch.setattr(session, "_SCORES_AT_ONCE", 200)
    monkeypatch.setattr(session, "_FEWEST_ROWS_AT_ONCE", 4)


@pytest.fixture(params=[on_torch, on_the_runtime])
def backend(request):
    return request.param


def ending_model(task, seed=0, **options):
    model = make_model(task, seed, **options)
    words = model.decoder.output.words
    getattr(words, "softmax", words).bias.data[EOS] += 1
    return model


def random_shortlist(task, model):
    draws, entries = np.random.default_rng(1), len(task.source_dictionary)
    table = draws.integers(7, model.decoder.output.words.out_features, (entries, 2))
    table[PAD] = NO_WORD
    return Shortlist(np.arange(7), np.arange(entries), table)


def searched(backend, sources, pruning=None, penalty=1.0):
    lengths = [LONGEST] * len(sources)
    options = SearchOptions(
        BEAM, lengths, penalty, unk_penalty=0.0, pruning=pruning, uses_shortlist=True
    )
    found = search(backend, sources.numpy(), options)
    return [[(h.tokens.tolist(), h.score) for h in each] for each in found]


@torch.no_grad()
def plainly_searched(models, source, pruning, allowed, penalty):
    """For models without the case factor, by teacher forcing on each hypothesis."""

    def log_probs(model, written):
        scores = model(source[None], None, torch.tensor([[EOS, *written]]))[0][0, -1]
        return scores[allowed].log_softmax(0)

    live, ended = [([], 0.0)], []
    while live and len(ended) < BEAM:
        length, candidates = len(live[0][0]) + 1, []
        for written, total in live:
            scores = (
                torch.stack([log_probs(model, written) for model in models]).exp().mean(0).log()
            )
            for word, score in zip(allowed, scores.tolist(), strict=True):
                if word != PAD and (length > 1 if word == EOS else length <= LONGEST):
                    candidates.append(([*written, word], total + score))
        candidates.sort(key=lambda each: -each[1])
        ended += [(w, total / length**penalty) for w, total in candidates[:BEAM] if w[-1] == EOS]
        best = max((score for _, score in ended), default=-math.inf)
        live = [
            (written, total)
            for written, total in candidates
            if written[-1] != EOS
            and total >= candidates[0][1] - pruning.margin
            and total / (length + pruning.free_subwords) ** penalty > best
        ][:BEAM]
    return sorted(ended[:BEAM], key=lambda each: -each[1])


def assert_same(found, expected):
    assert [[tokens for tokens, _ in beam] for beam in found] == [
        [tokens for tokens, _ in beam] for beam in expected
    ]
    scores = ([score for beam in each for _, score in beam] for each in (found, expected))
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize(
    ("members", "options", "pruning", "has_shortlist", "penalty"),
    [
        (1, {}, Pruning(0.15, 2), False, 1.0),
        (1, {}, Pruning(0.7, 2), True, 0.6),
        (1, {"implementation": "plain"}, Pruning(0.1, 1), False, 1.0),
        (1, {"share_all_embeddings": True}, NEVER, True, 1.0),
        (2, {"layer_norm": True}, Pruning(0.4, 1), True, 1.4),
    ],
)
def test_it_finds_what_the_plain_search_finds(
    task, sources, backend, members, options, pruning, has_shortlist, penalty
):
    models = [ending_model(task, seed, no_case_factor=True, **options) for seed in range(members)]
    short, expected = random_shortlist(task, models[0]) if has_shortlist else None, []
    for source in (row[row != PAD] for row in sources):
        allowed = range(len(task.target_dictionary))
        if short:
            allowed = {*short.common.tolist(), *short.table[source.numpy()].ravel().tolist()}
        expected.append(plainly_searched(models, source, pruning, sorted(allowed), penalty))
    found = searched(backend(models, short), sources, pruning, penalty)
    assert_same(found, expected)
    with pytest.raises(AssertionError):
        assert_same(found, searched(backend(models), sources, penalty=penalty))


@pytest.mark.parametrize(("members", "precision"), [(1, "fp32"), (2, "fp32"), (1, "int8")])
def test_a_translation_does_not_depend_on_its_batch(task, sources, backend, members, precision):
    models, pruning = [ending_model(task, seed) for seed in range(members)], Pruning(0.5, 1)
    loaded = backend(models, random_shortlist(task, models[0]), precision)
    alone = [searched(loaded, row[row != PAD][None], pruning)[0] for row in sources]
    assert_same(searched(loaded, sources, pruning), alone)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("shape", [{}, {"residual": True, "layer_norm": True}])
def test_a_shortlist_of_all_words_changes_no_score(task, sources, shape, precision):
    """Its own words take another product than the common ones, in int8 too."""
    models = [ending_model(task, **shape)]
    words, entries = models[0].decoder.output.words.out_features, len(task.source_dictionary)
    table = np.tile([NO_WORD, *range(7, words)], (entries, 1))
    short = Shortlist(np.arange(7), np.arange(entries), table)
    assert_same(*(searched(on_the_runtime(models, x, precision), sources) for x in (short, None)))


def test_the_plain_modules_get_no_shortlist(task, sources):
    models = [ending_model(task, implementation="plain")]
    short = random_shortlist(task, models[0])
    assert searched(on_torch(models, short), sources) == searched(on_torch(models), sources)


def test_without_a_length_penalty_the_early_stop_loses_nothing(task, sources):
    models = [ending_model(task)]
    early, exact = (searched(on_torch(models), sources, each, penalty=0) for each in (NEVER, None))
    assert_same(*([beam[:1] for beam in each] for each in (early, exact)))
    assert sum(map(len, early)) < sum(map(len, exact))


def test_a_source_word_gets_the_words_with_its_most_credit_that_are_not_common(monkeypatch):
    monkeypatch.setattr("wmt17_plugin.translation.shortlisting.OWN_WORDS", 2)
    lexicon = Lexicon(np.array([0, 1, 2, 2]), words=9)  # entries 2 and 3 are one word
    for row in [(1, 8, 9.0), (2, 8, 9.0), (2, 5, 0.2), (3, 5, 0.2), (3, 6, 0.5), (3, 7, 0.1)]:
        lexicon.add(Credits(*(np.array([each]) for each in row)), is_real=True)
    found = lexicon.shortlist(common_words=3, reserved=2)
    assert found.common.tolist() == [0, 1, 8]
    assert found.table.tolist() == [[NO_WORD] * 2, [NO_WORD] * 2, [5, 6]]


def test_a_frequent_source_word_does_not_bring_what_it_met_by_chance():
    lexicon = Lexicon(np.arange(2), words=9)
    for entry, word, times in [(0, 8, 5000), (0, 5, 1), (1, 8, 5), (1, 5, 1)]:
        lexicon.add(Credits(*(np.full(times, each) for each in (entry, word, 0.5))), is_real=True)
    table = lexicon.shortlist(common_words=3, reserved=2, least_fraction=0.0005).table
    assert [set(row) - {NO_WORD} for row in table] == [set(), {5}]


def test_an_ensembles_shortlist_has_every_members_words_once():
    rows = np.arange(2)
    one = Shortlist(np.array([0, 1, 4]), rows, np.array([[5, 6], [0, 0]]))
    other = Shortlist(np.array([0, 1, 5]), rows, np.array([[6, 7], [4, 8]]))
    both = Shortlist.union([one, other])
    assert both.common.tolist() == [0, 1, 4, 5]
    assert both.sentence_words(np.array([[0], [1]])).tolist() == [[6, 7], [NO_WORD, 8]]
