import json

import pytest
from support import DATA, needs_real_text, wmt17, write_lines

REFERENCE = ["Ein Hund läuft über die Straße.", "Sie rief: „Halt, sofort stehen bleiben!“"]


@pytest.fixture
def score(tmp_path):
    def run(lines):
        files = write_lines(tmp_path / "hyp", lines), write_lines(tmp_path / "ref", REFERENCE)
        return wmt17("score", files[0], "--ref", files[1], "--lang", "de", "--json")

    return run


@needs_real_text
def test_the_wmt17_submissions_get_their_known_scores():
    names = ("systran", "uedin-nmt")
    files = [DATA / f"wmt17-submissions/{name}.newstest2017.de.gz" for name in names]
    reference = DATA / "newstest/newstest2017.de.gz"
    result = wmt17("score", *files, "--ref", reference, "--lang", "de", "--json")
    systran, edinburgh = json.loads(result.stdout)
    keys = ("bleu", "bleu_lc", "chrf", "multi_bleu")
    assert [round(systran[key], 2) for key in keys] == [26.71, 27.96, 55.58, 26.43]
    assert [round(edinburgh[key], 2) for key in keys[:3]] == [28.30, 28.92, 57.72]
    assert "case:mixed" in systran["signature"]


def test_only_multi_bleu_lc_forgives_both_case_and_quotation_marks(score):
    lines = [line.lower().replace("„", '"').replace("“", '"') for line in REFERENCE]
    (row,) = json.loads(score(lines).stdout)
    assert row["multi_bleu_lc"] == pytest.approx(100)
    assert row["bleu"] < row["bleu_lc"] < 99
    assert row["multi_bleu"] < 99


def test_a_hypothesis_one_line_short_is_refused(score):
    result = score(REFERENCE[:1])
    assert result.exit_code == 1
    assert "hyp has 1 lines" in result.stderr
    assert "ref has 2 lines" in result.stderr


@pytest.mark.parametrize("line", ["Sie ri@@ ef", "Sie ri@@", "Sie rief ￭:", "▁Sie ▁rief"])
def test_marks_are_scored_with_a_warning(score, caplog, line):
    assert json.loads(score([REFERENCE[0], line]).stdout)[0]["bleu"] > 0
    assert "line 2 still holds BPE marks" in caplog.text
