"""Scores in languages other than English and German, and sacreBLEU's other tokenisers."""

import json
import sys

import pytest
from sacrebleu.metrics import BLEU
from support import wmt17, write_lines

from wmt17_plugin.scoring import scorer
from wmt17_plugin.scoring.scorer import FIGURES, PairedBootstrap, Scorer

JAPANESE, CHINESE, THAI = "猫が窓のそばで寝ています", "我今天早上去了图书馆", "แมวนอนอยบนเสอ"
UNSPACED = [
    *((lang, JAPANESE, "char") for lang in ("ja", "jpn", "ja_JP", "jp", "tgt", "Japanese")),
    *((lang, CHINESE, "zh") for lang in ("zh", "zh_CN", "zh-TW", "zho_Hans", "cmn", "yue")),
    ("ko", "고양이가 잡니다", "char"),
    ("th", THAI, "char"),
    ("km", "ឆ្មាកំពុងដេកលក់", "char"),
    ("lo", "ແມວກຳລັງນອນ", "char"),
    ("my", "ကြောင်အိပ်နေသည်", "char"),
    ("bo", "ཞི་མི་ཉལ་འདུག", "char"),
]


@pytest.fixture
def score(tmp_path):
    def run(hypothesis, reference, lang, *options):
        hyp, ref = write_lines(tmp_path / "h", hypothesis), write_lines(tmp_path / "r", reference)
        return wmt17("score", hyp, "--ref", ref, "--lang", lang, "--json", *options)

    return run


@pytest.mark.parametrize(("lang", "line", "tokeniser"), UNSPACED, ids=[row[0] for row in UNSPACED])
def test_text_without_spaces_is_scored_by_its_characters(score, lang, line, tokeniser):
    (row,) = json.loads(score([line], [line], lang).stdout)
    assert [row[name] for name in FIGURES] == pytest.approx([100] * 5)
    assert f"|tok:{tokeniser}|" in row["signature"]

    near = [line[:-1]]
    expected = BLEU(tokenize=tokeniser).corpus_score(near, [[line]]).score
    assert 50 < expected < 100
    both = {"bleu": expected, "multi_bleu": expected}
    assert Scorer([line], lang).cased_bleu(near) == pytest.approx(both)
    assert PairedBootstrap([line], lang).resampled(near)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lang", "line"), [("ja_Latn", "neko ga nete imasu"), ("en", f"He wrote {CHINESE} on the wall")]
)
def test_text_with_spaces_keeps_13a(lang, line):
    assert "|tok:13a|" in Scorer([line], lang).score([line]).signature


@pytest.mark.parametrize("code", ["de_AT", "deu", "DE"])
def test_any_code_for_german_gets_german_rules(code):
    reference, hypothesis = (
        ['Er kam bzw. Anna ging," sagte sie.'],
        ['Er kam bzw. Anna ging", sagte'],
    )
    german, english = (Scorer(reference, lang).score(hypothesis) for lang in ("de", "en"))
    assert Scorer(reference, code).score(hypothesis) == german != english


@pytest.mark.parametrize("tokeniser", ["none", "intl", "char", "zh"])
def test_a_chosen_tokeniser_gives_sacrebleus_score(score, tokeniser):
    hypothesis, reference = ["Sie rief: „Halt, sofort weg da!“"], ["Sie rief: „Halt, sofort her!“"]
    (row,) = json.loads(score(hypothesis, reference, "de", "--tokenize", tokeniser).stdout)
    metric = BLEU(tokenize=tokeniser)
    assert row["bleu"] == metric.corpus_score(hypothesis, [reference]).score
    assert row["signature"] == str(metric.get_signature())


@pytest.mark.parametrize(
    ("tokeniser", "cure"),
    [
        ("ja-mecab", "pip install sacrebleu[ja]"),
        ("ko-mecab", "pip install sacrebleu[ko]"),
        ("flores101", "pip install sentencepiece"),
        ("flores200", "models/flores200sacrebleuspm"),
    ],
)
def test_a_tokeniser_that_lacks_something_says_what(score, monkeypatch, tmp_path, tokeniser, cure):
    write_lines(tmp_path / "models" / "sacrebleu_tokenizer_spm.model", [])  # that of flores101
    monkeypatch.setattr(scorer, "SACREBLEU_DIR", tmp_path)
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.download_file", pytest.fail)
    for package in ("MeCab", "mecab_ko", "sentencepiece"):
        monkeypatch.setitem(sys.modules, package, None)
    result = score([JAPANESE], [JAPANESE], "ja", "--tokenize", tokeniser)
    assert result.exit_code == 1
    assert cure in result.stderr
