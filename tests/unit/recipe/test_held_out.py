import pytest
from own_corpus import gathered, pairs_in, write_own, write_pairs
from support import lines_of, wmt17, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.stages import Setup
from wmt17_plugin.workflow.records import Revisions

# Sorted, with two translations of each sentence, a copy in capitals, and a line that keeps coming.
PAIRS = [
    pair
    for n in range(500)
    for pair in (
        (f"Line {n}.", f"Zeile {n}."),
        (f"Line {n}.", f"Die Zeile {n}."),
        (f"LINE,  {n} !", f"Reihe {n}."),
        ("Thank you.", "Danke."),
    )
]
TEST = "data.hold_out_test=30"


@pytest.fixture
def home(tmp_path):
    write_own(tmp_path, PAIRS)
    return tmp_path


def copies(home, *roles):
    return [pairs_in(home / "work" / "corpus" / role) for role in roles]


def sentences(pairs):
    return {"".join(filter(str.isalnum, line.lower())) for pair in pairs for line in pair}


def test_the_samples_share_no_sentence_with_training_or_with_each_other(home):
    write_lines(home / "news", [f"Zeile {n}." for n in range(600)])
    corpora = gathered(home, TEST, "data.monolingual.de=news")
    train, valid, test = copies(home, "parallel", "valid", "held-out")
    assert (len(valid), len(test)) == (25, 30)  # a twentieth of the distinct sentences
    assert len(sentences(valid + test)) == 2 * 55
    mono = [lines_of(home / "work/corpus/mono-de.de")]
    assert sentences(train + mono).isdisjoint(sentences(valid + test))
    assert corpora["parallel"][0].dropped["held_out"] == len(PAIRS) - len(train)
    numbers = [int(target.split()[-1][:-1]) for _, target in valid if target != "Danke."]
    assert min(numbers) < 100 < 400 < max(numbers)


def test_only_a_key_holds_out_a_test_and_it_leaves_the_validation_set_as_it_was(home):
    assert "held-out" not in gathered(home)
    alone = copies(home, "valid")
    gathered(home, TEST)
    assert copies(home, "valid") == alone


def test_the_seed_picks_the_sample(home):
    found = []
    for seed in (1, 2, 1):
        gathered(home, f"seed={seed}")
        found += copies(home, "valid")
    assert found[0] == found[2] != found[1]


def test_both_stay_fixed_once_training_has_begun(home, caplog):
    before = gathered(home, TEST)
    held = copies(home, "valid", "held-out")
    (home / "work" / "checkpoints").mkdir()
    after = gathered(home, "seed=2", "data.hold_out_test=40", "data.hold_out_valid=10")
    assert after == before
    assert "held-out keeps its 30 pairs" in caplog.text
    write_own(home, [(f"More {n}.", f"Mehr {n}.") for n in range(900)] + PAIRS)
    gathered(home, TEST)
    assert copies(home, "valid", "held-out") == held
    assert sentences(*copies(home, "parallel")).isdisjoint(sentences(held[0] + held[1]))


def test_a_sample_that_is_drawn_after_training_began_still_leaves_the_training_text(home):
    gathered(home)
    (home / "work" / "checkpoints").mkdir()
    gathered(home, TEST)
    train, valid, test = copies(home, "parallel", "valid", "held-out")
    assert sentences(train + valid).isdisjoint(sentences(test))


def test_the_samples_avoid_the_users_tests_and_what_cleaning_drops(home):
    write_own(home, PAIRS + [(f"Page {n}", f"Seite {n + 5000}") for n in range(1000, 3000)])
    write_pairs(home / "test", PAIRS[:1000])
    gathered(home, "data.final_test=test.{lang}", "text.filters=other_numbers")
    (valid,) = copies(home, "valid")
    assert {*valid} <= {*PAIRS[1000:]} - {*PAIRS[:1000]}


def test_a_held_out_test_is_scored_and_guides_neither_selection_nor_specialisation(home):
    write_lines(home / "news", ["Neues."])
    overrides = [TEST, "data.monolingual.de=news"]
    config = load_config(home / "mine.toml", overrides)
    stages = Plan(Setup(config, Revisions(home), gathered(home, *overrides))).by_name
    assert stages["score.en-de.synthetic"].settings["tests"] == ["held-out"]
    assert stages["synthetic.en-de"].variables["in_domain"] == []
    assert not any(name.startswith("specialise") for name in stages)


def test_repeats_do_not_make_the_sample_larger(home):
    write_own(home, [(f"Line {n}.", f"Zeile {n}.") for n in range(2400)] * 10)
    assert gathered(home).lines("valid") == pytest.approx(120, rel=0.1)


def test_a_validation_set_that_replaces_the_sample_leaves_the_training_text(home):
    gathered(home)
    (home / "work" / "checkpoints").mkdir()
    write_pairs(home / "dev", PAIRS[:100:4])
    gathered(home, "data.valid=dev.{lang}")
    assert {*PAIRS[:100:4]}.isdisjoint(*copies(home, "parallel"))


def test_too_small_a_corpus_is_refused(home):
    with pytest.raises(UserError, match=r"Too few distinct pairs of .*train\.en"):
        gathered(home, "data.hold_out_test=400")


def test_a_dry_run_expects_the_samples_and_writes_nothing(home):
    result = wmt17("run", home / "mine.toml", "--work", home / "work", "--set", TEST, "--dry-run")
    assert "held-out: held-out (30)" in result.stdout
    assert not (home / "work").exists()


def test_a_share_is_taken_from_all_along_a_corpus(home):
    write_own(home, [(f"Line {n}.", f"Zeile {n}.") for n in range(1000)])
    gathered(home, "data.parallel={path='train.{lang}', share=0.2}")
    train, valid = copies(home, "parallel", "valid")
    assert {*train, *valid} == {(f"Line {n}.", f"Zeile {n}.") for n in range(0, 1000, 5)}
    with pytest.raises(UserError, match="share must be above 0 and at most 1, not 25"):
        gathered(home, "data.parallel={path='train.{lang}', share=25}")


def test_a_sample_has_no_pair_whose_sides_differ_in_meaning(tmp_path, demo_corpus):
    right = pairs_in(demo_corpus / "train")[:4000]
    wrong = [(a, b) for (a, _), (_, b) in zip(right[:400], right[2000:], strict=False)]
    write_own(tmp_path, wrong + right[401:])
    gathered(tmp_path, "text.filters=other_meaning", "data.hold_out_valid=500", "data.check=false")
    assert len({*copies(tmp_path, "valid")[0]} & {*wrong}) < 20  # of 50 by chance
