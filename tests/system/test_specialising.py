"""The recipe's default specialisation. The other tests run the paper's, at a given rate."""

import pytest
import torch
from recipe_runs import results_in, settings
from sacrebleu import corpus_bleu
from support import lines_of

from wmt17_plugin import Translator

pytestmark = pytest.mark.full

ONE_DIRECTION = settings("directions=de-en")
DEFAULT = [*ONE_DIRECTION, *settings("specialise.lr=")]
MODELS = ("specialised", "specialised-without-final")


def has_the_starts_weights(work, name):
    start, model = (
        torch.load(work / "models/de-en" / each / "model.pt", weights_only=False)["model"]
        for each in ("synthetic", name)
    )
    return all(torch.equal(weights, model[key]) for key, weights in start.items())


def test_by_default_it_fine_tunes_as_adapt_does(run, rerun, work):
    redone = rerun(*DEFAULT)
    assert redone.stages - {"statistics"} == {
        f"{s}.de-en.{m}" for s in ("specialise", "score") for m in MODELS
    }
    results = results_in(work)
    assert [row["phase"] for row in results["adaptations"]] == [*MODELS]
    assert not [row for row in results["epochs"] if row["phase"] in MODELS]
    sources, references = (lines_of(work / f"corpus/valid.{lang}") for lang in ("de", "en"))
    seen = {(s["phase"], s["test_set"]): s["seen_in_training"] for s in results["scores"]}
    for row in results["adaptations"]:
        found = Translator(work / "models/de-en" / row["phase"], exact=True).translate(sources)
        kept = row["after" if row["is_changed"] else "before"]
        assert corpus_bleu(found, [references]).score == pytest.approx(kept["bleu"])
        assert row["is_changed"] != has_the_starts_weights(work, row["phase"])
        assert seen[row["phase"], "earlier-test"] == (
            "reference" if row["is_changed"] else "source"
        )
        assert seen[row["phase"], "final-test"] == "source"
    assert "Moved on other text" in (work / "report/report.md").read_text()
    assert rerun(*DEFAULT).stages == set()


def test_if_no_given_rate_beats_the_model_it_stays_as_it_is(rerun, work):
    """One rate changes nothing, and one is hopeless. Any between them may win by luck."""
    rerun(*ONE_DIRECTION, *settings("specialise.tune_lr=[1e-12, 1e6]"))
    assert [row["lr"] for row in results_in(work)["rates"]] == [0, 0]
    assert all(has_the_starts_weights(work, name) for name in MODELS)
    assert "the model as it was" in (work / "report/report.md").read_text()
