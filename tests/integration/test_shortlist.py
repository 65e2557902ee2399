"""Learning a shortlist, and what the commands do with it."""

import shutil

import numpy as np
import pytest
from sacrebleu import corpus_bleu
from support import installed, lines_of, slow, wmt17, write_lines

from wmt17_plugin import Translator
from wmt17_plugin.translation import shortlisting

FILE = "shortlist.npz"


@pytest.fixture(scope="module", autouse=True)
def the_demo_has_few_words():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortlisting, "COMMON_WORDS", (8, 64, 128))
        patch.setattr(shortlisting, "LEAST_COVERAGE", 0.95)
        yield


@pytest.fixture(scope="module")
def valid(demo_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("valid")
    sides = {lang: lines_of(demo_corpus / f"train.{lang}")[:240] for lang in ("en", "de")}
    return [write_lines(folder / f"valid.{lang}", lines) for lang, lines in sides.items()]


def tune(model, valid, *options):
    return wmt17("tune", model, "--valid", *valid, "--beam=2", "--length-penalty=1", *options)


@pytest.fixture(scope="module")
def tuned(model_folder, valid, tmp_path_factory):
    model = shutil.copytree(model_folder, tmp_path_factory.mktemp("tuned") / "model")
    assert "It has a shortlist with" in tune(model, valid).stdout
    return model


@pytest.fixture
def model(tuned, tmp_path):
    return shutil.copytree(tuned, tmp_path / "model")


def rewrite(path, **changes):
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


def test_unseen_text_is_translated_much_as_by_the_exact_search(tuned, demo_corpus):
    lines = lines_of(demo_corpus / "valid.en")[:100]
    short, exact = (Translator(tuned, exact=each).translate(lines) for each in (False, True))
    assert corpus_bleu(short, [exact]).score > 70


def test_it_is_used_unless_the_search_must_be_exact_or_a_member_has_none(
    model, model_folder, demo_corpus, valid, tmp_path
):
    line = lines_of(demo_corpus / "valid.en")[0]
    right = wmt17("translate", model_folder, stdin=line).stdout
    rewrite(model / FILE, common=lambda words: words[:8], table=np.zeros_like)
    for name, other in {"both": model, "one": model_folder}.items():
        assert wmt17("ensemble", model, other, "--out", tmp_path / name).exit_code == 0
    for arguments in ([model], [model, model], [tmp_path / "both"]):
        assert wmt17("translate", *arguments, stdin=line).stdout != right
    assert "shortlist that it had" in tune(tmp_path / "both", valid).stdout
    plain = [model, "--implementation=plain"]
    for arguments in ([model, "--exact"], plain, [model, model_folder], [tmp_path / "one"]):
        assert wmt17("translate", *arguments, stdin=line).stdout == right
    rows = wmt17("translate", model, "--nbest=2", stdin=line).stdout.splitlines(keepends=True)
    assert (len(rows), rows[0].split("\t")[2]) == (2, right)


@pytest.mark.parametrize("flags", slow((), ("--exact",)))
def test_back_translate_searches_as_translate_does(model, demo_corpus, tmp_path, flags):
    rewrite(model / FILE, table=np.zeros_like)  # so that its use shows
    text = write_lines(tmp_path / "text.en", lines_of(demo_corpus / "valid.en")[:30])
    options = ("--model", model, "--beam=2", "--precision=fp32", "--out", tmp_path / "out")
    installed("wmt17", "back-translate", text, *options, *flags)
    found, kept = (lines_of(tmp_path / "out" / f"synthetic.{lang}") for lang in ("de", "en"))
    same, other = (
        corpus_bleu(found, [Translator(model, exact=exact, precision="fp32").translate(kept)]).score
        for exact in (bool(flags), not flags)
    )
    assert same > 95 > other  # only translate repairs a number
    (model / FILE).unlink()  # which is no reason to translate again
    again = installed("wmt17", "back-translate", text, *options, *flags)
    assert "to translate" not in again.stderr


def test_an_adapted_model_has_none_since_it_may_need_new_words(model, valid, tmp_path):
    pairs = ("--source", valid[0], "--target", valid[1])
    assert wmt17("adapt", model, *pairs, "--lr=0.01", "--out", tmp_path / "new").exit_code == 0
    assert not (tmp_path / "new" / FILE).exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "is damaged"),
        (lambda path: rewrite(path, model=np.zeros_like), "other dictionaries"),
        (lambda path: rewrite(path, format_version=lambda _: 2), "format version 2"),
    ],
)
def test_one_that_cannot_be_used_is_refused_by_name(model, spoil, message):
    spoil(model / FILE)
    result = wmt17("translate", model, stdin="The dog.")
    assert (result.exit_code, FILE in result.stderr, message in result.stderr) == (1, True, True)
    assert wmt17("translate", model, "--exact", stdin="The dog.").exit_code == 0


def test_tune_keeps_a_sound_one_and_a_users_file_and_replaces_a_damaged_one(model, valid, tmp_path):
    few = [write_lines(tmp_path / path.name, lines_of(path)[:5]) for path in valid]
    sound = (model / FILE).read_bytes()
    assert "the shortlist that it had" in tune(model, few).stdout
    assert (model / FILE).read_bytes() == sound
    np.savez(model / FILE, mine=[1])
    assert "we did not write it" in tune(model, few).stderr
    (model / FILE).write_bytes(sound[:500])
    assert "no shortlist, which needs 200 sentences" in tune(model, few).stdout
    assert wmt17("translate", model, stdin="The dog.").exit_code == 0


def test_none_is_kept_that_would_lose_too_many_words(model, valid, monkeypatch):
    (model / FILE).unlink()
    monkeypatch.setattr("wmt17_plugin.translation.shortlisting.OWN_WORDS", 1)
    monkeypatch.setattr(shortlisting, "COMMON_WORDS", (8,))
    result = wmt17("step", "shortlist", model, valid[0], "--precision=fp32")
    assert "no shortlist: one would hold only" in result.stdout
    with np.load(model / FILE) as saved:
        assert "common" not in saved
