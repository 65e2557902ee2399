import json
import subprocess
import tracemalloc

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from support import BIN, DATA, lines_of, needs_real_text, wmt17, write_lines

from wmt17_plugin.scoring.scorer import Scorer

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


@pytest.mark.parametrize(
    "line", ["Sie ri@@ ef", "Sie ri@@", "Sie rief ￭:", "▁Sie ▁rief", "Sie ri ##ef"]
)
def test_a_hypothesis_that_is_still_in_subwords_is_refused(score, line):
    assert "line 2: it is still in subwords" in score([REFERENCE[0], line]).stderr


def test_a_rare_mark_is_scored_as_the_systems_own(tmp_path):
    reference = write_lines(tmp_path / "ref", REFERENCE * 10)
    hypothesis = write_lines(tmp_path / "hyp", ["Sie ri@@ ef", *(REFERENCE * 10)[1:]])
    assert wmt17("score", hypothesis, "--ref", reference, "--lang", "de").exit_code == 0


def test_every_figure_is_sacrebleus_for_the_whole_corpus(demo_corpus):
    reference = ["", *lines_of(demo_corpus / "valid.de")[:60], "Ja."]
    hypothesis = ["Nein.", *(line.replace("er ", "Er „", 1) for line in reference[1:-1]), ""]
    moses, punctuation = MosesTokenizer("de"), MosesPunctNormalizer("de")

    def multi_bleu(prepare):
        found, expected = (
            [moses.tokenize(prepare(line), return_str=True, escape=False) for line in lines]
            for lines in (hypothesis, reference)
        )
        return BLEU(tokenize="none", smooth_method="none").corpus_score(found, [expected]).score

    found = Scorer(reference, "de").score(hypothesis)
    assert found.bleu == BLEU().corpus_score(hypothesis, [reference]).score < 99
    assert found.bleu_lc == BLEU(lowercase=True).corpus_score(hypothesis, [reference]).score
    assert found.chrf == CHRF().corpus_score(hypothesis, [reference]).score
    assert found.multi_bleu == multi_bleu(str)
    assert found.multi_bleu_lc == multi_bleu(lambda line: punctuation.normalize(line.lower()))


def test_memory_does_not_grow_with_the_lines(tmp_path):
    def peak(count):
        path = write_lines(tmp_path / "text", (f"{count} {n} {'a' * 300}" for n in range(count)))
        tracemalloc.start()
        try:
            assert wmt17("score", path, "--ref", path, "--lang", "de").exit_code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # which loads what is loaded once
    assert peak(300) - peak(30) < 270 * 300  # less than one copy of the further lines


def test_pipes_are_scored_and_counted_to_their_ends():
    line = f"{BIN}/wmt17 score --lang en <(seq -f 'a b c %g' $0) --ref <(seq -f 'a b c %g' 50)"
    same, longer = (
        subprocess.run(["bash", "-c", line, count], capture_output=True, text=True)
        for count in ("50", "75")
    )
    assert same.stdout.count("100.00") == 5
    assert "has 75 lines, but" in longer.stderr
    assert "has 50 lines." in longer.stderr


@pytest.mark.parametrize("lines", [[], ["", " "]])
def test_an_empty_reference_is_refused(tmp_path, lines):
    hyp, ref = write_lines(tmp_path / "hyp", REFERENCE), write_lines(tmp_path / "ref", lines)
    assert "ref is empty" in wmt17("score", hyp, "--ref", ref, "--lang", "de").stderr
