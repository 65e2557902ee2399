"""The report learns the phases from `results["models"]`, and reads nothing into their names."""

import subprocess
import sys
from collections import defaultdict

import pytest
from sacrebleu import corpus_bleu
from support import write_lines

from wmt17_plugin.report.gains import is_main_line, phase_gains
from wmt17_plugin.report.page import Heading, Table
from wmt17_plugin.report.sections import run_page
from wmt17_plugin.report.tables import epoch_sections

REFERENCE = [f"this is line number {number} of the test set" for number in range(8)]
# The name, base, seed and start of each. A researcher added the last four, with awkward names.
MODELS = [
    ("parallel", "parallel", 1, None),
    ("re-seeded", "re-seeded", 1, "parallel"),
    ("re-seeded-seed2", "re-seeded", 2, "parallel"),
    ("re-seeded-ensemble", "re-seeded", None, None),
    ("branch", "branch", 1, "parallel"),
]


def translation(right):
    return REFERENCE[:right] + ["this is wrong"] * (len(REFERENCE) - right)


@pytest.fixture
def results(tmp_path):
    write_lines(tmp_path / "corpus/final.de", REFERENCE)
    found = {"models": [], "scores": [], "epochs": [], "epochs_under_way": [], "incidents": []}
    for number, (phase, base, seed, start) in enumerate(MODELS, 3):
        label = {"direction": "en-de", "phase": phase}
        write_lines(tmp_path / "translations/en-de" / phase / "test.de", translation(number))
        identity = {"base": base, "seed": seed, "round": 0, "title": base.title(), "start": start}
        found["models"].append(label | identity)
        found["scores"].append(label | {"test_set": "test", "bleu": 1, "seen_in_training": "none"})
        if seed:
            figures = {"epoch": 1, "data": "P", "seconds": 0, "lr": 1, "ppl": number, "bleu": None}
            found["epochs"].append(label | figures)
    corpora = [{"role": "final", "name": "test", "lines": len(REFERENCE)}]
    return found | {"corpora": corpora, "config": {"data": {"source": None}}}


def test_an_added_phase_has_its_gain_over_its_start(results, tmp_path):
    gains = phase_gains(tmp_path, results)
    assert [(row["phase"], row["over"]) for row in gains] == [
        ("re-seeded", "parallel"),
        ("re-seeded-ensemble", "re-seeded"),
        ("branch", "parallel"),
    ]
    before, after = (corpus_bleu(translation(right), [REFERENCE]).score for right in (3, 7))
    assert gains[-1]["bleu"] == pytest.approx(after - before)


@pytest.mark.parametrize("gone", ["corpus/final.de", "translations/en-de/parallel/test.de"])
def test_a_folder_that_was_trimmed_loses_only_the_gains_that_need_the_file(results, tmp_path, gone):
    (tmp_path / gone).unlink()
    left = [row["phase"] for row in phase_gains(tmp_path, results)]
    assert left == ([] if gone.startswith("corpus") else ["re-seeded-ensemble"])


def test_an_added_phase_has_a_table_of_its_first_seeds_epochs(results):
    blocks = list(epoch_sections(results))
    titles = [each.text for each in blocks if isinstance(each, Heading) and each.level == 2]
    tables = [each for each in blocks if isinstance(each, Table)]
    perplexities = [[row[t.headers.index("Perplexity")] for row in t.rows] for t in tables]
    assert titles == ["Parallel", "Re-Seeded", "Branch"]
    assert perplexities == [["3.00"], ["4.00"], ["7.00"]]


def test_the_curves_follow_one_chain_of_models(results):
    chain = [model["phase"] for model in results["models"] if is_main_line(model, results)]
    assert chain == ["parallel", "re-seeded"]


def test_the_trials_of_learning_rates_show_which_diverged_and_empty_sections_are_left_out():
    tried = [
        {"lr": 0.1, "bleu": 4},
        {"lr": 1, "bleu": 2, "lowered_to": 0.5},
        {"lr": 9, "bleu": None},
    ]
    rates = [{"direction": "en-de", "phase": "specialised", "lr": 0.1, "before": 3, "tried": tried}]
    config = {"directions": ["en-de"], "seed": 1, "training": {"seeds": 1}}
    given = {"name": "run", "rates": rates, "config": config, "versions": {}, "stage_seconds": {}}
    blocks = list(run_page(defaultdict(list, given)))
    headings = [each.text for each in blocks if isinstance(each, Heading)]
    assert headings == ["Chosen on validation", "To repeat it"]
    assert blocks[1].headers[-3:] == ["At 0.1", "At 1", "At 9"]
    assert blocks[1].rows[0][2:] == ["0.1", "3.00", "4.00", "2.00, lowered to 0.5", "diverged"]


def test_a_run_starts_without_loading_matplotlib():
    code = "import sys, wmt17_plugin.cli.recipe; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
