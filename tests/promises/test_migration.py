"""Migrating a stored work folder: whole or half done, killed on the way, or only looked at."""

import itertools
import json
import re
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from recipe_runs import results_in, settings
from support import installed, lines_of, wmt17

from wmt17_plugin.recipe import migrate
from wmt17_plugin.recipe.corpora import locating
from wmt17_plugin.workflow import scripts

STORED = Path(__file__).with_name("stored")
FOLDERS = {
    "v1": ("config.toml", "work"),
    "tmx/v1": ("config.toml", "work"),
    "filtered/v1": ("mine.toml", "work"),
    "v5": ("better.toml", "better"),
    "unfinished/v1": ("config.toml", "work"),
}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Returns the command that runs in the stored folder."""
    monkeypatch.setattr("os.fsync", lambda _: None)

    def into_a_new_folder(name, folders=itertools.count()):  # noqa: B008
        home = tmp_path / str(next(folders))
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(home, filter="data")
        monkeypatch.chdir(home)
        config, work = FOLDERS[name]
        return ["run", config, "--work", work]

    return into_a_new_folder


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def to_run(command, *overrides):
    result = wmt17(*command, *overrides, "--dry-run")
    assert result.exit_code == 0, result.output
    return dict(re.findall(r"^  ([a-z][\w.-]+) \((?!up to date)(.*)\)$", result.stdout, re.M))


@pytest.mark.parametrize("name", FOLDERS)
def test_a_dry_run_and_a_report_find_every_training_done_and_change_nothing(unpack, name, tmp_path):
    command, before = unpack(name), contents()
    assert not any("again" in what or "unknown" in what for what in to_run(command).values())
    assert not any(stage.startswith(("prepare.", "parallel")) for stage in to_run(command))
    assert wmt17("report", command[-1], "--out", tmp_path / "report").exit_code == 0
    unfinished = json.loads((tmp_path / "report/results.json").read_text())["unfinished"]
    assert set(unfinished) <= to_run(command).keys()
    assert contents() == before


def test_a_dry_run_changes_nothing_in_the_folders_that_the_user_has_linked(unpack):
    command = unpack("v1")
    for name in ("checkpoints", "corpus"):
        Path("work", name).rename(name)
        Path("work", name).symlink_to(Path(name).absolute())
    before = contents()
    assert to_run(command) == {}
    assert contents() == before


def test_a_dry_run_reads_no_large_corpus_to_migrate_its_copy(unpack, monkeypatch):
    command = unpack("v1")
    monkeypatch.setattr(locating, "_DRY_RUN_BYTES", Path("train.de").stat().st_size - 1)
    assert to_run(command)["prepare"] == "unknown until its text has been read"


def test_a_learning_rate_that_was_never_this_architectures_default_is_not_pinned(unpack):
    unpack("v1")
    path = Path("work/records/specialise.de-en.specialised.json")
    record = json.loads(path.read_text())
    record["settings"]["rates"] = [0.02]
    path.write_text(json.dumps(record))
    assert migrate.pins_of(Path("work"))["specialise_lr"] == {}


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_what_an_unbroken_migration_does(unpack, monkeypatch):
    def migrated(fatal_step):
        unpack("v1")
        steps = itertools.count()
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                stock = getattr(Path, name)

                def dying(*arguments, stock=stock, **options):
                    if next(steps) == fatal_step:
                        raise Killed
                    return stock(*arguments, **options)

                patch.setattr(Path, name, dying)
            with suppress(Killed):
                migrate.migrate(Path("work"), Path())
        pins = migrate.pins_of(Path("work"))
        migrate.migrate(Path("work"), Path())
        found = {path: text for path, text in contents().items() if path.suffix != ".partial"}
        unsigned = {path: re.sub(rb'"signature": "\w+"', b"", text) for path, text in found.items()}
        return next(steps), (pins, unsigned)

    steps, unbroken = migrated(None)
    assert steps > 40
    assert Path("work/checkpoints/de-en/synthetic").is_dir()
    for step in [*range(12), *range(12, steps, 7), *range(steps - 4, steps)]:
        assert migrated(step)[1] == unbroken, step


def test_a_stage_that_was_out_of_date_stays_so(unpack):
    command = unpack("v5")
    path = Path("better/records/polish.de-en.json")
    record = json.loads(path.read_text())
    record["needs"]["synthetic.de-en"] = "0" * 64  # it was trained from another model
    path.write_text(json.dumps(record | {"fingerprint": "1" * 64}))
    found = to_run(command)
    assert {"polish.de-en", "specialise.de-en.specialised", "score.de-en.polished"} <= found.keys()
    assert "polish.de-en.seed2" not in found


def test_a_setting_that_changes_with_the_upgrade_reruns_just_its_stages(unpack):
    found = to_run(unpack("v5"), *settings("polish.lr_factor=0.1"))
    assert found["polish.de-en"] == "will run again, as lr changed"
    assert not any(name.startswith(("parallel", "shards", "synthetic")) for name in found)


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("v1", "train.de", "Eins ZWEI !", "ZWEI Eins !"),
        ("tmx/v1", "memory.tmx", "Haus", "Dach"),
        ("filtered/v1", "train.de", "64 Kilometer", "40 Meilen"),  # in a line that was dropped
    ],
)
def test_a_corpus_that_was_edited_before_the_upgrade_is_not_taken_for_its_copy(
    unpack, name, file, old, new
):
    command = unpack(name)
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))
    assert to_run(command)["prepare"].startswith("will run again, as corpus/parallel")


def test_a_script_that_is_edited_with_the_upgrade_runs_again(unpack, tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "PHASES", shutil.copytree(scripts.PHASES, tmp_path / "phases"))
    with (scripts.PHASES / "polish.sh").open("a") as script:
        print("echo more", file=script)
    assert to_run(unpack("v5"))["polish.de-en"] == "will run again, as polish.sh changed"


def test_the_old_default_of_specialisation_is_pinned_until_it_is_forced(unpack):
    command = unpack("v1")
    assert "pinned.json has specialise.lr = 0.7" in wmt17(*command).stderr
    assert json.loads(Path("work/pinned.json").read_text())["specialise_lr"] == {"de-en": 0.7}
    assert "adapt_flags=" not in wmt17(*command, "--dry-run").stdout
    assert "adapt_flags=" in wmt17(*command, "--from", "specialise", "--dry-run").stdout


def test_outputs_that_were_set_aside_are_found_by_their_new_key(unpack):
    command = unpack("unfinished/v1")
    assert wmt17(*command, "--until", "prepare").exit_code == 0
    assert not list(Path("work").glob("logs/*"))  # although --from had forced one of them
    (record,) = Path("work/superseded/statistics").glob("*/records/statistics.json")
    assert json.loads(record.read_text())["fingerprint"].startswith(record.parents[1].name)


def test_a_script_by_hand_says_how_to_bring_its_settings_up_to_date(unpack):
    unpack("v1")
    script = [scripts.script_path("parallel"), "work", "de-en"]
    assert "after wmt17 run CONFIG" in installed(*script, check=False).stderr


@pytest.mark.full
def test_a_half_done_run_goes_on_from_its_checkpoint(unpack):
    command = unpack("unfinished/v1")
    result = installed("wmt17", *command, *settings("decoding.epoch_interval=0"))
    assert "synthetic.de-en: resuming" in result.stderr
    trained = re.findall(
        r"begin training epoch (\d)", Path("work/logs/synthetic.de-en.log").read_text()
    )
    assert trained[0] in "23"  # it was killed as it saved the second
    assert trained[-1] == "4"
    assert not list(Path("work").glob("logs/[ps][ah]*"))  # parallel and shards
    assert results_in(Path("work"))["unfinished"] == []
    assert torch.load("work/models/de-en/synthetic/model.pt", weights_only=False)["model"]


def test_a_half_done_back_translation_goes_on_from_its_chunk(unpack):
    unpack("unfinished/v1")
    first = lines_of(Path("bt/work/back-translated/chunks/000000001"))
    model = ["--model", "work/models/en-de/parallel", "--chunk-size", 21, "--jobs", 1]
    result = installed("wmt17", "back-translate", "mono.en", *model, "--out", "bt")
    assert "back-translate.de-en: resuming" in result.stderr
    assert "chunk 1 " not in Path("bt/work/logs/back-translate.de-en.1.log").read_text()
    assert lines_of(Path("bt/work/back-translated/text.de"))[:21] == first


def test_a_finished_choice_among_learning_rates_stays_finished(unpack):
    command, chosen = unpack("v1"), [0.1, 0.7]
    for path in (Path("work/run.json"), *Path("work/records").glob("specialise.*")):
        stored = json.loads(path.read_text())
        if "config" in stored:
            stored["config"]["specialise"]["tune_lr"] = chosen
        else:
            stored["settings"] |= {"rates": chosen, "rate_is_for": 1}
        path.write_text(json.dumps(stored))
    Path("work/checkpoints/de-en/specialised/rates.json").write_text("{}")
    assert to_run(command, *settings(f"specialise.tune_lr={chosen}")) == {}
    assert "specialise.de-en.specialised" in to_run(command, *settings("specialise.tune_lr=[1, 2]"))
    migrate.migrate(Path("work"))
    assert Path("work/models/de-en/specialised/rates.json").exists()
