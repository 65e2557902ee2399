import pytest
from support import lines_of

from ablations.findings import Finding, as_table, compare


@pytest.mark.parametrize(
    ("gains", "p", "verdict"),
    [
        ([2, 1, 3], [0.01, 0.04, 0.001], "better"),
        ([-2, -1, -3], [0.01, 0.04, 0.001], "worse"),
        ([2, 0.1, 3], [0.01, 0.3, 0.001], "within the noise"),
        ([2, -2, 3], [0.01, 0.01, 0.001], "within the noise"),
    ],
)
def test_a_difference_counts_only_if_every_seed_shows_it(gains, p, verdict):
    assert Finding("", "", [1, 2, 3], gains, p).verdict == verdict


def test_each_seed_is_held_against_the_baselines_same_seed(demo_corpus):
    reference = lines_of(demo_corpus / "valid.de")[:30]
    shouted = [line.upper().replace("SS", "ß") for line in reference]
    systems = {"old": [reference, shouted], "new": [reference, reference]}
    old, new = compare("demo", systems, reference, "de")
    assert old.bleu[1] < 20
    assert new.gains == pytest.approx([0, 100 - old.bleu[1]])
    assert next(compare("demo", systems, reference, "de", lowercase=True)).bleu[1] > 90
    assert f"{old.bleu[1]:.2f} to 100.00" in as_table([old, new])
