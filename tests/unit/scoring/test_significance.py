import random

import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest, estimate_ci
from support import lines_of

from wmt17_plugin.scoring.significance import PairedBootstrap, gain


@pytest.fixture(scope="module")
def reference(demo_corpus):
    return lines_of(demo_corpus / "valid.de")[:80]


def damaged(lines, share, seed):
    draws = random.Random(seed)
    return [" ".join(w for w in line.split() if draws.random() > share) for line in lines]


@pytest.mark.parametrize(("share", "is_clear"), [(0.2, False), (0.05, True)])
def test_the_bootstrap_is_sacrebleus(reference, share, is_clear):
    systems = {"before": damaged(reference, 0.2, 1), "after": damaged(reference, share, 2)}
    test = PairedTest(list(systems.items()), {"BLEU": BLEU()}, [reference], "bs", n_jobs=1)
    expected = test()[1]["BLEU"]
    before, after = map(PairedBootstrap(reference, "de").resampled, systems.values())
    found = gain(before, after)
    assert found.bleu == pytest.approx(expected[1].score - expected[0].score)
    assert found.p == pytest.approx(expected[1].p_value)
    assert estimate_ci(after[1:]) == pytest.approx((expected[1].mean, expected[1].ci), abs=1e-3)
    assert found.low < found.bleu < found.high
    assert found.is_clear == is_clear == gain(after, before).is_clear


def test_a_translation_does_not_differ_from_itself(reference):
    scores = PairedBootstrap(reference, "de").resampled(damaged(reference, 0.2, 1))
    found = gain(scores, scores)
    assert (found.bleu, found.p, found.is_clear) == (0, 1, False)
