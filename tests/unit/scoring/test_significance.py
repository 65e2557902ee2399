import json
import random

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest, estimate_ci
from support import lines_of, wmt17, write_lines

from wmt17_plugin.scoring.scorer import PairedBootstrap
from wmt17_plugin.scoring.significance import gain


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


def test_the_command_takes_several_references_and_tests_against_the_first_system(
    reference, tmp_path
):
    references = [damaged(reference, 0.1, seed) for seed in (7, 8)]
    systems = {str(seed): damaged(reference, 0.25 - seed / 50, seed) for seed in (1, 2, 3)}
    files = [write_lines(tmp_path / name, lines) for name, lines in systems.items()]
    given = [f"--ref={write_lines(tmp_path / f'ref{n}', x)}" for n, x in enumerate(references)]
    rows = json.loads(wmt17("score", *files, *given, "--lang=de", "--json").stdout)
    metrics = {"BLEU": BLEU(), "chrF2": CHRF()}
    expected = PairedTest(list(systems.items()), metrics, references, "bs", n_jobs=1)()[1]
    assert [row["bleu"] for row in rows] == pytest.approx([x.score for x in expected["BLEU"]])
    assert [row["chrf"] for row in rows] == pytest.approx([x.score for x in expected["chrF2"]])
    assert [row.get("p") for row in rows] == pytest.approx([x.p_value for x in expected["BLEU"]])
    assert "nrefs:2" in rows[0]["signature"]
    assert f"{rows[2]['p']:.4f}" in wmt17("score", *files, *given, "--lang=de").stdout
