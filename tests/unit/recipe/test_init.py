import re
from dataclasses import replace
from pathlib import Path

import pytest
from own_corpus import gathered, pairs_in, write_pairs
from support import wmt17, write_lines

from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.recipe.config import as_table, as_toml, load_config
from wmt17_plugin.recipe.estimator import RECENT_GPU_SLOWDOWN
from wmt17_plugin.recipe.init import run
from wmt17_plugin.recipe.init.rule import Rule
from wmt17_plugin.recipe.results import best_models

EN_DE = ("--languages", "en", "de")


def choice(pairs, line_bytes, hours, monolingual=0, gpus=0, slowdown=1.0):
    jobs, slowdown = (1, RECENT_GPU_SLOWDOWN / gpus) if gpus else (2, slowdown)
    return Rule(pairs, monolingual, line_bytes, hours, jobs, gpus, slowdown, line_bytes / 4).best()


@pytest.mark.parametrize(
    "case",
    [
        *((160_000, 38, hours) for hours in (0.1, 0.17, 0.25, 0.5, 2)),
        (2000, 65, 0.04),
        (29_000, 65, 0.5),
        (29_000, 65, 1, 140_000),
        (5_000_000, 140, 1),
        (5_000_000, 140, 2, 30_000_000),
        (5_000_000, 140, 24, 0, 1),
        (5_000_000, 140, 48, 30_000_000, 4),
    ],
)
def test_the_plan_fits_the_hours(case):
    assert choice(*case).seconds == pytest.approx(3600 * case[2], rel=0.17)


@pytest.mark.parametrize("corpus", [(29_000, 65), (5_000_000, 140)])
def test_real_pairs_never_make_way_for_synthetic_ones(corpus):
    hours = [corpus[0] / 500_000 * 3**n for n in range(6)]
    chosen = [choice(*corpus, each, 5 * corpus[0]) for each in hours]
    back_translates = [bool(each.synthetic) for each in chosen]
    assert back_translates == sorted(back_translates)
    assert (back_translates[0], back_translates[-1]) == (False, True)
    assert all(each.budget.fraction == 1 for each in chosen if each.synthetic)
    assert chosen[0].settings == choice(*corpus, hours[0]).settings


def test_more_text_and_time_buy_a_larger_model_and_a_slower_machine_fewer_epochs():
    small, large = choice(2000, 65, 0.1), choice(5_000_000, 140, 48, gpus=1)
    assert (small.settings["text"]["merges"], small.width) == (1000, 128)
    assert small.settings["model"]["dropout"] == 0.3
    assert (large.settings["text"]["merges"], large.width) == (32_000, 1024)
    fast, slow = (choice(29_000, 65, 0.25, slowdown=each).budget.epochs for each in (1, 2))
    assert slow < fast


def test_the_time_is_not_fitted_by_a_wider_model_that_it_cannot_train():
    choices = [choice(160_000, 38, 0.5, slowdown=tenths / 10) for tenths in range(17, 30)]
    assert {each.width for each in choices} == {192, 256}


def test_time_that_a_small_corpus_cannot_use_is_not_spent():
    found = choice(2000, 65, 10)
    assert found.seconds < 3600
    assert found.budget.seeds == 4


@pytest.fixture
def home(tmp_path, demo_corpus, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "seconds_per_subword", lambda *_: 1e-4)
    pairs = pairs_in(demo_corpus / "train")
    write_pairs(tmp_path / "my text" / "train", pairs[:300])
    write_lines(tmp_path / "news.txt", (target for _, target in pairs[300:900]))
    return tmp_path


def test_the_config_runs_from_another_folder_and_back_translates(home):
    table = "{ en = 'my text/train.en', de = 'my text/train.de', first = 100 }"
    mono = ("--monolingual", "de", "news.txt", "--monolingual", "en", "my text/train.en")
    result = wmt17("init", "my text/train.{lang}", table, *EN_DE, *mono, "-o", "configs/a b.toml")
    assert result.stdout.endswith("Next: wmt17 run 'configs/a b.toml'\n")
    config = load_config(Path("configs/a b.toml"))
    assert (config.directions, config.text.filters) == (["en-de"], list(FILTERS))
    assert [corpus["lines"] for corpus in config.data.parallel] == [300, 100]
    plan = wmt17("run", "configs/a b.toml", "--dry-run").stdout
    assert all(stage in plan for stage in ("back-translate.en-de", "polish.en-de", "held-out"))
    assert "specialise." not in plan
    assert len(Path("configs/a b.toml").read_text().splitlines()) < 65


@pytest.mark.parametrize(("monolingual", "hours"), [(0, 0.5), (0, 3), (140_000, 3)])
def test_init_and_the_dry_run_expect_the_same_time(tmp_path, monolingual, hours):
    """init counts a run's work without planning it, so the two must be held together."""
    rule = Rule(29_000, monolingual, 135, hours, 1, 0, 1, subwords_per_line=135 / 4.3 + 1)
    chosen, data = rule.best(), {"parallel": {"path": "train.{lang}", "lines": 29_000}}
    assert bool(chosen.synthetic) == bool(monolingual)
    if monolingual:
        data["monolingual"] = {"de": {"path": "news.de", "lines": monolingual}}
    data |= {"source": "wmt17"}  # so that the files need not be there
    table = {"languages": ["en", "de"], "directions": "en-de", **chosen.settings}
    table["data"] = table["data"] | data
    config = write_lines(tmp_path / "c.toml", (f"{k} = {as_toml(v)}" for k, v in table.items()))

    def seconds(*options):
        plan = wmt17("run", config, "--work", tmp_path / "work", "--dry-run", *options).stdout
        number, unit = re.search(r"Time: ([\d.]+) (min|h) on one CPU core", plan).groups()
        return float(number) * {"min": 60, "h": 3600}[unit]

    planned = seconds(f"--set=parallel.epochs={chosen.budget.epochs}")
    assert planned == pytest.approx(chosen.seconds, rel=0.04)
    if monolingual:  # the training on P makes up for what the other phases leave
        assert seconds() == pytest.approx(3600 * hours, rel=0.02)


def test_a_translation_memory_in_another_encoding(home):
    units = (
        f'<tu>\n<tuv xml:lang="en"><seg>{a}</seg></tuv>\n'
        f'<tuv xml:lang="de"><seg>{b}</seg></tuv></tu>'
        for a, b in pairs_in(home / "my text" / "train")
    )
    Path("m.tmx").write_text("\n".join(["<tmx><body>", *units, "</body></tmx>"]), "cp1252")
    assert "--encoding" in wmt17("init", "m.tmx", *EN_DE, "-o", "m.toml").stderr
    assert wmt17("init", "m.tmx", *EN_DE, "--encoding", "cp1252", "-o", "m.toml").exit_code == 0
    assert "parallel: m (27" in wmt17("run", "m.toml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.{lang}", *EN_DE], "There is no file missing.en"),
        (["my text/train.en", "my text/train.de", *EN_DE], "needs a file for each language"),
        (["my text/train.{lang}", "--languages", "en", "en"], "two languages"),
        (["my text/train.{lang}", *EN_DE, "--hours", "nan"], "a number above 0"),
        (["my text/train.{lang}", *EN_DE, "--monolingual", "fr", "news.txt"], "Give text in de"),
        (["{ path = 'my text/train.{lang}', share = 0.5 }", *EN_DE], "--hours decides it"),
        (["{ path = 'my text/train.{lang}', first = 5 }", *EN_DE], "a run needs 20"),
        (["{ de = 'my text/train.en', en = 'my text/train.de' }", *EN_DE], "give --skip-checks"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(home, arguments, message):
    result = wmt17("init", *arguments, "-o", "mine.toml")
    assert result.exit_code
    assert message in result.stderr
    assert not Path("mine.toml").exists()


def test_the_config_never_replaces_an_input(home):
    before = Path("my text/train.de").read_bytes()
    assert wmt17("init", "my text/train.{lang}", *EN_DE, "-o", "my text/train.de").exit_code == 1
    assert Path("my text/train.de").read_bytes() == before


def test_only_an_unedited_config_is_replaced(home):
    command = ("init", "my text/train.{lang}", *EN_DE, "-o", "mine.toml")
    assert [wmt17(*command).exit_code for _ in range(2)] == [0, 0]
    edited = Path("mine.toml").read_text().replace("label_smoothing = 0.1", "label_smoothing = 0.2")
    Path("mine.toml").write_text(edited)
    assert wmt17(*command).exit_code == 1
    assert Path("mine.toml").read_text() == edited


def test_skipping_the_checks_keeps_text_that_the_identifier_doubts(home):
    corpus = "{ de = 'my text/train.en', en = 'my text/train.de' }"
    write_lines(home / "little.de", ["Ein Satz."])
    options = ("--skip-checks", "--monolingual", "de", "little.de", "-o", "mine.toml")
    result = wmt17("init", corpus, corpus, *EN_DE, *options)
    assert re.match(r"600 pairs, of which cleaning should keep about (29\d|300)", result.stdout)
    assert not load_config(Path("mine.toml")).data.monolingual
    assert gathered(home).lines("parallel") > 250


def test_a_plan_for_gpus_elsewhere_says_that_their_speed_is_assumed(home):
    result = wmt17("init", "my text/train.{lang}", *EN_DE, "--gpus", 16, "-o", "mine.toml")
    assert "16 GPUs of an assumed speed" in result.stdout
    assert load_config(Path("mine.toml")).training.processes == 16


def best_of(phases, bleu=(), unfinished=(), speeds=None):
    seeds = {"": 1, "seed2": 2, "ensemble": None}
    models = [
        {"direction": "en-de", "phase": phase, "scoring": phase, "round": 0}
        | {"base": phase.partition("-")[0], "seed": seeds[phase.partition("-")[2]]}
        for phase in phases.split()
    ]
    searches = [{"direction": "en-de", "phase": k, "tried": [{"bleu": n}]} for k, n in bleu]
    results = {"models": models, "searches": searches, "unfinished": unfinished}
    timed = [
        {"direction": "en-de", "phase": k, "words_per_second": n} for k, n in (speeds or {}).items()
    ]
    results |= {"config": {"directions": ["en-de"]}, "speeds": timed}
    found = list(best_models(results, of_the_fastest=speeds is not None))
    return [each["phase"] for each in found]


def test_the_model_to_use_is_the_best_on_validation_or_else_the_last_general_one():
    assert best_of("parallel synthetic specialised") == ["synthetic"]
    assert best_of("parallel synthetic", unfinished=["synthetic"]) == ["parallel"]
    assert best_of("parallel", unfinished=["parallel"]) == []
    seeds = "parallel parallel-seed2 polished polished-seed2 polished-ensemble specialised"
    assert best_of(seeds) == ["polished-ensemble"]
    bleu = [("parallel", 30), ("polished", 29), ("specialised", 35)]
    assert best_of("parallel polished specialised", bleu) == ["parallel"]


def test_a_test_set_is_only_scored_and_takes_the_place_of_the_sample(home, demo_corpus):
    for name in ("a", "b"):
        write_pairs(home / name, pairs_in(demo_corpus / "valid")[:30])
    command = ("init", "my text/train.{lang}", *EN_DE, "-o", "configs/mine.toml")
    assert "There is no file c.en" in wmt17(*command, "--test", "c.{lang}").stderr
    assert wmt17(*command, "--test", "a.{lang}", "--test", "b.{lang}").exit_code == 0
    plan = wmt17("run", "configs/mine.toml", "--dry-run").stdout
    assert "evaluation: a (30), b (30)" in plan
    assert "held-out (" not in plan
    assert "specialise." not in plan


def test_the_run_fits_its_hours_unless_the_user_gives_a_length(home):
    command = ("init", "my text/train.{lang}", *EN_DE, "--hours", 0.01, "-o", "mine.toml")
    assert wmt17(*command).exit_code == 0
    config = load_config(Path("mine.toml"))
    assert config.training.hours == 0.01
    assert (
        "epochs" not in as_table(config)["parallel"]
    )  # or the report's config would not repeat it
    plan = ("run", "mine.toml", "--dry-run")
    assert "hours=0.01" in wmt17(*plan).stdout
    own_length = wmt17(*plan, "--set=parallel.epochs=3").stdout
    assert "epochs=3\n" in own_length
    assert "hours=" not in own_length
    refused = wmt17(*plan, "--set=parallel.schedule=plateau").stderr
    assert "training.hours cannot foresee a plateau" in refused


def test_a_student_takes_its_time_from_the_teacher_and_learns_from_source_text(home):
    rule = Rule(160_000, 0, 38, 1, 2, 0, 1, 10)
    alone, with_student = rule.best(), replace(rule, distilled=0).best()
    assert with_student.seconds == pytest.approx(3600, rel=0.1)
    assert (with_student.width, with_student.budget) < (alone.width, alone.budget)
    write_lines(home / "more.en", (f"{x} Yes." for x, _ in pairs_in(home / "my text" / "train")))
    options = ("--student", "--monolingual", "en", "more.en", "-o", "mine.toml")
    assert wmt17("init", "my text/train.{lang}", *EN_DE, *options).exit_code == 0
    plan = wmt17("run", "mine.toml", "--dry-run").stdout
    assert all(each in plan for each in ("distill.en-de", "corpus/mono-en.en"))


@pytest.mark.parametrize(("options", "share"), [([], 0.75), (["--student"], 0.5)])
def test_spare_pairs_are_prepared_only_without_a_student(home, monkeypatch, options, share):
    def half(rule, best=Rule.best):
        found = best(rule)
        return found._replace(budget=found.budget._replace(fraction=0.5))

    taken = []
    monkeypatch.setattr(Rule, "best", half)
    monkeypatch.setattr(run, "_take", lambda fraction, corpora: taken.append(fraction))
    assert wmt17("init", "my text/train.{lang}", *EN_DE, *options, "-o", "mine.toml").exit_code == 0
    assert taken[0] == share


def test_the_fastest_model_is_the_best_of_those_that_are_about_as_fast():
    phases = "parallel polished polished-ensemble student specialised"
    speeds = {"parallel": 105, "polished": 100, "polished-ensemble": 50, "specialised": 900}
    assert best_of(phases) == ["polished-ensemble"]
    assert best_of(phases, speeds=speeds) == ["polished"]
    assert best_of(phases, speeds=speeds | {"student": 300}) == ["student"]
    assert (
        best_of(phases, speeds={}) == []
    )  # as in a folder that was scored before models were timed
