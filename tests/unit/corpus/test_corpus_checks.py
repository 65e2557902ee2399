import random
import re

import pytest
from own_corpus import CLEAN_CORPORA, gathered, pairs_in, real_pairs, write_own, write_pairs
from support import DATA, needs_real_text, slow, wmt17, write_lines

from wmt17_plugin.corpus import checks
from wmt17_plugin.corpus.checks import fault_in, require_fit_to_adapt, warn_of_repeats
from wmt17_plugin.corpus.survey import survey
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines

FILES = {"en": "a.en", "de": "a.de"}


@pytest.fixture
def pairs(demo_corpus):
    return pairs_in(demo_corpus / "train")[:1200]


def fault(rows, files=FILES):
    return fault_in(survey(rows), files, lambda: rows)


def shifted(pairs, place, lines=1):
    sources, targets = zip(*pairs, strict=True)
    targets = [*targets[:place], *targets[place + lines :], *["Ende."] * lines]
    return list(zip(sources, targets, strict=True))


def line_named(message):
    return int(re.search(r"from about line (\d+)", message)[1])


def in_subwords(pairs, mark):
    return [(a, re.sub(r"(\w{3})(\w{3})", rf"\1{mark}\2", b)) for a, b in pairs]


BROKEN = {
    "swapped": (lambda pairs: [pair[::-1] for pair in pairs], r"train\.en is in German.*swapped"),
    "one language": (lambda pairs: [(a, a) for a, _ in pairs], r"train\.de is in English.*both"),
    "shifted": (
        lambda pairs: shifted(pairs, 600),
        r"line (59|60)\d on.*German is 1 line further up",
    ),
    "subwords": (lambda pairs: in_subwords(pairs, "@@ "), r"train\.de, line 1: .* in subwords"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_corpus_is_refused_before_anything_is_made_of_it(tmp_path, pairs, kind):
    damage, message = BROKEN[kind]
    config = write_own(tmp_path, damage(pairs))
    for options in ([], ["--dry-run"]):
        result = wmt17("run", config, "--work", tmp_path / "work", *options)
        assert result.exit_code == 1
        assert re.search(rf"{message}.*data\.check = false", result.stderr)
    assert not (tmp_path / "work" / "corpus").exists()
    assert gathered(tmp_path, "data.check=false")["parallel"][0].lines > 900
    with pytest.raises(UserError, match=message):
        gathered(tmp_path)


@pytest.mark.parametrize("key", ["valid", "tests", "final_test", "synthetic.en-de"])
def test_every_kind_of_pairs_is_checked(tmp_path, pairs, key):
    write_own(tmp_path, pairs[:100])
    write_pairs(tmp_path / "other", [pair[::-1] for pair in pairs[100:200]])
    with pytest.raises(UserError, match=r"other\.en is in German"):
        gathered(tmp_path, f"data.{key}=other.{{lang}}")


def test_monolingual_text_in_the_wrong_language_is_refused(tmp_path, pairs):
    write_own(tmp_path, pairs[:100])
    write_lines(tmp_path / "news", (source for source, _ in pairs[100:]))
    with pytest.raises(UserError, match="news is in English where German should be"):
        gathered(tmp_path, "data.monolingual.de=news")


def test_a_corpus_that_passed_is_checked_again_when_it_changes(tmp_path, pairs):
    write_own(tmp_path, pairs[:200])
    gathered(tmp_path)
    write_own(tmp_path, [pair[::-1] for pair in pairs[:200]])
    with pytest.raises(UserError, match="swapped"):
        gathered(tmp_path)


@pytest.mark.parametrize("mark", ["@@ ", "￭ ", " ▁", " ##"])
def test_every_tools_subwords_are_recognised(pairs, mark):
    assert "in subwords" in fault(in_subwords(pairs[:100], mark))


@pytest.mark.parametrize(("place", "lines"), [(0, 1), (300, 7), (1000, 1)])
def test_a_shift_is_found_wherever_it_begins_and_on_either_side(pairs, place, lines):
    rows = shifted(pairs, place, lines)
    up, down = fault(rows), fault([row[::-1] for row in rows], {"de": "a.de", "en": "a.en"})
    assert re.search(f"German is {lines} lines? further up", up)
    assert re.search(f"English is {lines} lines? further down", down)
    assert abs(line_named(up) - place) < 15


@pytest.mark.parametrize("size", [300, 1200])
def test_sides_in_different_orders_are_refused(pairs, size):
    sources, targets = map(list, zip(*pairs[:size], strict=True))
    random.Random(1).shuffle(targets)
    assert "Align them" in fault(list(zip(sources, targets, strict=True)))


def test_a_short_bad_stretch_gets_only_a_warning(demo_corpus, caplog):
    pairs = pairs_in(demo_corpus / "train")
    assert fault([*shifted(pairs[:1200], 1000), *pairs[1200:]]) is None
    assert abs(line_named(caplog.text) - 1000) < 15


@pytest.mark.parametrize("code", ["gsw", "xx", "ru-Latn"])
def test_a_language_that_the_identifier_lacks_is_not_judged(pairs, code):
    assert fault(pairs[:200], {"en": "a.en", code: "a.other"}) is None
    assert "where Russian should be" in fault(pairs[:200], {"en": "a.en", "ru": "a.other"})


def test_capitals_hide_no_swap_and_a_few_words_show_no_language(pairs):
    assert "swapped" in fault([(b.upper(), a.upper()) for a, b in pairs[:200]])
    rng, words = random.Random(1), ["zero", "One", "TWO", "six"]
    assert fault([(" ".join(rng.choices(words, k=6)),) for _ in range(99)], {"de": "a"}) is None


def test_close_languages_are_refused_only_when_swapped(pairs, monkeypatch):
    files = {"es": "a.es", "pt": "a.pt"}
    for found, is_refused in ((("pt", "es"), True), (("es", "es"), False), (("es", "pt"), False)):
        monkeypatch.setattr(checks, "_identified", lambda _, side, x=found: [(1, x[side])])
        assert bool(fault(pairs[:100], files)) == is_refused


def test_a_folder_that_began_training_unchecked_goes_on_with_a_warning(tmp_path, pairs, caplog):
    write_own(tmp_path, [pair[::-1] for pair in pairs[:200]])
    before = gathered(tmp_path, "data.check=false")
    (tmp_path / "work" / "checkpoints").mkdir()
    assert gathered(tmp_path) == before
    assert "swapped" in caplog.text


def test_repeats_are_pointed_out(tmp_path, pairs, caplog):
    write_own(tmp_path, list(dict.fromkeys(pairs))[:20] * 100)
    gathered(tmp_path)
    assert re.search("Of the 2,000 lines of .* only 20 are distinct", caplog.text)


@pytest.fixture
def check_for_adapting(demo_corpus):
    """With a model that knows every pair of the demo, and copies any other line."""
    known = dict(pairs_in(demo_corpus / "train"))

    def check(rows, languages=("en", "de"), model=lambda x: [known.get(k, k) for k in x]):
        sides = list(zip(*rows, strict=True))
        require_fit_to_adapt(list(FILES.values())[: len(sides)], sides, languages, model)

    return check


UNFIT_TO_ADAPT = {
    "swapped": (lambda x: [pair[::-1] for pair in x], "a.en is in de, where en is needed"),
    "wrong source": (lambda x: [(b,) for _, b in x], "a.en is in de, where en is needed"),
    "joined": (lambda x: [*x, *(pair[::-1] for pair in x[:100])], "From about line 1201"),
    "subwords": (lambda x: in_subwords(x, "@@ "), "a.de, line 1: .* in subwords"),
    "few": (lambda x: shifted(x[:12], 0), "lines 1 to 12,.* 1 line further up"),
    "last lines": (lambda x: shifted(x[:40], 20), "lines 1 to 40,.* 1 line further up"),
    "stretch": (lambda x: [*shifted(x[:200], 120), *x[200:]], "lines 81 to 160"),
    "unrelated": (lambda x: [(x[n][0], x[n + 500][1]) for n in range(30)], "Align them"),
}


@pytest.mark.parametrize("kind", UNFIT_TO_ADAPT)
def test_a_fine_tuning_forgives_no_bad_stretch(check_for_adapting, pairs, kind):
    damage, message = UNFIT_TO_ADAPT[kind]
    with pytest.raises(UserError, match=message):
        check_for_adapting(damage(pairs))


@pytest.mark.parametrize("size", [1, 3, 12, 50, 1200])
def test_right_pairs_pass_even_in_a_third_language_that_the_model_cannot_translate(
    check_for_adapting, pairs, size
):
    check_for_adapting(pairs[:size])
    check_for_adapting(pairs[:size], ("fr", "de"), lambda lines: ["Ja."] * len(lines))


def test_a_survey_of_a_long_corpus_is_small_and_reaches_its_end():
    found = survey((str(n % 120_000),) for n in range(200_050))
    assert (found.lines, found.windows[-1].end) == (200_050, 200_050)
    assert len(found.rows) < 26_000
    assert found.distinct == pytest.approx(120_000, rel=0.03)
    for window in found.windows:
        assert window.rows == [(str(n % 120_000),) for n in range(window.start, window.end)]


@needs_real_text
@pytest.mark.parametrize("name", [*CLEAN_CORPORA[:2], *slow(*CLEAN_CORPORA[2:])])
def test_real_corpora_raise_no_alarm_and_their_shifts_are_found(name, caplog):
    pairs = real_pairs(name)
    assert fault(pairs) is None
    warn_of_repeats(survey(pairs), FILES)
    assert not caplog.text
    assert abs(line_named(fault(shifted(pairs, len(pairs) // 2))) - len(pairs) // 2) < 15


@needs_real_text
@pytest.mark.full
def test_no_real_file_raises_an_alarm(caplog):
    for path in DATA.glob("*/*.[de][en].gz"):
        rows = [(line,) for line in read_lines(path)]
        assert fault(rows, {path.suffixes[-2][1:]: str(path)}) is None
    for path in DATA.glob("*/*.en.gz"):
        if "mono" not in str(path.relative_to(DATA)):
            assert fault(real_pairs(str(path.relative_to(DATA)).removesuffix(".en.gz"))) is None
    crawled = read_lines(DATA / "web-judged" / "paracrawl-v3.tsv.gz")
    assert fault([tuple(line.split("\t")[:2]) for line in crawled]) is None
    assert not caplog.text
