import re
from pathlib import Path

import pytest
from support import lines_of, write_lines

from wmt17_plugin.corpus.cleaning import wording_of
from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources

KEPT = [
    ("A house.", "Ein Haus."),
    ("No.", "Keineswegs."),
    ("a " * 79 + "a", "b " * 79 + "b"),
    ("The final test, again.", "Noch einmal."),
]
DROPPED = {
    "empty": [("", "Nichts."), ("Nothing.", " \t"), ("", "")],
    "too_long": [("a " * 81, "b " * 80), ("word " * 1100, "Wort " * 1100)],
    "length_mismatch": [("Yes.", "Das ist ein ganz anderer und viel längerer Satz.")],
    "test_copy": [
        ("The valid, once.", "Etwas anderes."),
        ("Something else.", "Der earlier-test, einmal."),
        ("the final-test , once .", "Zerlegt und klein."),
        ("Only the reference.", "DER FINAL-TEST, EINMAL."),
    ],
}


@pytest.fixture
def gathered(tmp_path):
    def run(*overrides, pairs=KEPT, mono=("Nachrichten.",)):
        for side, lang in enumerate(("en", "de")):
            write_lines(tmp_path / "demo" / f"train.{lang}", (pair[side] for pair in pairs))
            write_lines(tmp_path / "demo" / f"mono.{lang}", mono)
            for name in ("valid", "earlier-test", "final-test"):
                line = (f"The {name}, once.", f"Der {name}, einmal.")[side]
                write_lines(tmp_path / "demo" / f"{name}.{lang}", [line, "", "long " * 100])
        config = load_config(find_config("demo"), overrides)
        return gather(locate_sources(config, tmp_path), tmp_path, config)

    return run


def test_unfit_pairs_are_dropped_and_counted_and_the_rest_stay_aligned(gathered, tmp_path):
    unfit = [pair for pairs in DROPPED.values() for pair in pairs]
    (part,) = gathered(pairs=KEPT[:2] + unfit + KEPT[2:])["parallel"]
    assert part.dropped == {reason: len(pairs) for reason, pairs in DROPPED.items()}
    sides = (lines_of(tmp_path / "corpus" / f"parallel.{lang}") for lang in ("en", "de"))
    assert list(zip(*sides, strict=True)) == KEPT


def test_monolingual_text_is_cleaned_too_and_test_sets_are_not(gathered, tmp_path):
    corpora = gathered(mono=["Der final-test, einmal.", "", "Neu.", "x " * 81])
    assert lines_of(tmp_path / "corpus" / "mono-de.de") == ["Neu."]
    assert [corpora[role][0].lines for role in ("valid", "earlier", "final")] == [3, 3, 3]


def test_a_test_line_that_no_model_could_translate_is_refused(gathered, tmp_path):
    gathered()
    write_lines(tmp_path / "demo" / "valid.de", ["", "a" * 999_000, ""])
    config = load_config(find_config("demo"))
    with pytest.raises(UserError, match=r"valid\.de, line 2: over 20,000 characters"):
        gather(locate_sources(config, tmp_path), tmp_path, config)


def test_the_length_ratio_can_be_turned_off(gathered):
    pairs = KEPT + DROPPED["length_mismatch"]
    assert gathered("text.max_length_ratio=0", pairs=pairs)["parallel"][0].lines == len(pairs)


@pytest.mark.parametrize("order", [1, -1])
def test_lengths_are_judged_against_the_corpuss_own_ratio(gathered, order):
    good = [
        (
            "The weather is really nice today, so we are going for a walk.",
            "今天天气很好，我们去散步。",
        ),
        ("International cooperation is absolutely indispensable.", "国际合作必不可少。"),
        ("My younger brother works at the university.", "我弟弟在大学工作。"),
        ("Thank you very much.", "非常感谢。"),
        ("Windows 10", "Windows 10"),
    ]
    bad = [(good[0][0] * 3, "好。"), ("Yes.", good[0][1] * 2)]
    (part,) = gathered(pairs=[pair[::order] for pair in good + bad])["parallel"]
    assert (part.lines, part.dropped["length_mismatch"]) == (len(good), len(bad))


def test_a_new_test_set_changes_the_training_text_only_until_training_begins(
    gathered, tmp_path, caplog
):
    def with_test(line):
        write_lines(tmp_path / "demo" / "final-test.en", [line, "", ""])
        config = load_config(find_config("demo"))
        return gather(locate_sources(config, tmp_path), tmp_path, config)["parallel"][0]

    gathered()
    before = with_test("A house.")
    assert before.dropped["test_copy"] == 1
    (tmp_path / "checkpoints").mkdir()
    after = with_test("No.")
    assert (after.digests, after.later_test_copies) == (before.digests, 1)
    Path(re.search(r"Training keeps 1 .* delete (.*)\.", caplog.text)[1]).unlink()
    assert with_test("No.").later_test_copies == 0
    assert "No." not in lines_of(tmp_path / "corpus" / "parallel.en")


def test_misaligned_files_and_another_edition_get_a_warning(gathered, caplog):
    gathered(pairs=KEPT + DROPPED["length_mismatch"] * 2)
    assert "Check that its files are aligned" in caplog.text
    assert "train.en has 6 lines, where the config expects 8000" in caplog.text


def test_an_evaluation_set_is_dropped_whatever_its_punctuation_and_guides_nothing(
    gathered, tmp_path
):
    write_lines(tmp_path / "own.en", ["“A house”", "Another one."])
    write_lines(tmp_path / "own.de", ["Ein Gebäude.", "Nachrichten"])
    corpora = gathered("data.evaluation=own.{lang}", mono=["Nachrichten!", "Neu."])
    assert [corpora[role][0].dropped["test_copy"] for role in ("parallel", "mono-de")] == [1, 1]
    assert (corpora.test_roles, corpora["evaluation"][0].overlap) == (["earlier", "final"], 0)


def test_a_later_evaluation_set_leaves_the_text_and_counts_its_own_lines_in_it(gathered, tmp_path):
    before = gathered(pairs=KEPT + KEPT[:1])
    (tmp_path / "checkpoints").mkdir()
    write_lines(tmp_path / "own.en", ["“A house”", "Another one.", "New."])
    write_lines(tmp_path / "own.de", ["Ein Gebäude.", "Nachrichten", "Neu."])
    for _ in range(2):  # the second time from its record
        after = gathered("data.evaluation=own.{lang}", pairs=KEPT + KEPT[:1])
        assert after["parallel"][0].digests == before["parallel"][0].digests
        assert (after["parallel"][0].later_test_copies, after["evaluation"][0].overlap) == (2, 2)


def test_an_evaluation_set_counts_what_it_shares_with_the_sets_that_are_trained_on(
    gathered, tmp_path
):
    write_lines(tmp_path / "own.en", ["The earlier-test, once", "New.", ""])
    write_lines(tmp_path / "own.de", ["Anders.", "Neu.", ""])
    (part,) = gathered("data.evaluation=own.{lang}")["evaluation"]
    assert (part.overlap, part.overlap_if_specialised) == (0, 1)


def test_a_vowel_sign_is_part_of_the_wording():
    assert wording_of("“मुझे काम चाहिए।”") == wording_of("मुझे काम चाहिए") != wording_of("मुझे कम चाहिए")
