"""Whatever stops or damages a run, a rerun ends as an unbroken run does."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from recipe_runs import outcome_of, processes_in, results_in, settings, started, wait_until
from support import BIN, installed

LAST_TRAINING = "de-en/specialised-without-final"


def kill_at_random(command, work, seconds, kills, seed):
    """Half of the kills take every process, as a crash does, and half leave orphans at work."""
    draws = random.Random(seed)
    names = [name for name in seconds if not re.match(r"score\..*special", name)]  # none is last
    for name in sorted(draws.choices(names, [seconds[n] for n in names], k=kills), key=names.index):
        record = work / "records" / f"{name}.json"
        delay, takes_all = draws.uniform(0, seconds[name]), draws.random() < 0.5
        with started(command, work.with_name("log")) as process:
            time.sleep(draws.uniform(0, 2))
            wait_until(record.exists, process)
            end = time.monotonic() + delay
            while time.monotonic() < end and not json.loads(record.read_text())["finished"]:
                time.sleep(0.02)
            (os.killpg if takes_all else os.kill)(process.pid, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL
        print(f"killed {'all' if takes_all else 'the parent'}, {delay:.1f} s into {name}")


@pytest.mark.full
def test_ctrl_c_sigterm_and_sigkill_change_no_result(cut, run, rerun, work):
    """On five stages of a finished run, which is quicker than a run from nothing."""
    command = [*cut, "--work", work, *settings("training.save_interval_updates=40")]

    def undo(stage, *folders):
        for path in (work / f"records/{stage}.json", *work.glob(f"logs/{stage}.*")):
            path.unlink()
        for folder in folders:
            shutil.rmtree(work / folder)

    def stop(path, send, number):
        with started(command, work.with_name("log")) as process:
            wait_until((work / path).exists, process)
            assert processes_in(work)
            send(process.pid, number)
            assert process.wait() != 0
        assert processes_in(work) == []

    def logs(pattern):
        return "".join(path.read_text() for path in work.glob(f"logs/{pattern}"))

    undo("parallel.de-en", "checkpoints/de-en/parallel", "models/de-en/parallel")
    stop("checkpoints/de-en/parallel/checkpoint_last.pt", os.kill, signal.SIGTERM)
    undo("back-translate.de-en", "back-translated/de-en")
    later = {
        "prepare-synthetic.de-en": ("encoded/de-en/shards", "data-bin/de-en/shards"),
        "synthetic.de-en": ("checkpoints/de-en/synthetic", "models/de-en/synthetic"),
        "score.de-en.specialised": ("translations/de-en/specialised",),
    }
    for stage, folders in later.items():
        undo(stage, *folders)
    stop("back-translated/de-en/chunks/000000001", os.killpg, signal.SIGINT)
    assert "Traceback" not in work.with_name("log").read_text()
    seconds = results_in(run.work)["stage_seconds"]
    kill_at_random(command, work, {stage: seconds[stage] for stage in later}, kills=4, seed=1)
    installed("wmt17", *command)
    assert re.search(r"Loaded checkpoint .*\(epoch 1 @ [48]0 updates\)", logs("parallel.de-en.*"))
    assert logs("back-translate.de-en.*").count("== chunk 1 of 2") == 1
    assert outcome_of(work) == outcome_of(run.work)
    assert not list(work.rglob("*.partial"))


@pytest.mark.full
def test_twenty_kills_of_the_demo_change_no_result(whole_demo, work):
    command = ["run", "demo", "--work", work, *settings("training.save_interval_updates=100")]
    kill_at_random(command, work, results_in(whole_demo)["stage_seconds"], kills=20, seed=1)
    installed("wmt17", *command)
    assert outcome_of(work) == outcome_of(whole_demo)


@pytest.mark.full
def test_truncated_checkpoints_and_models_are_made_again(run, rerun, work):
    damaged = ["parallel/checkpoint_last.pt", "parallel/checkpoint2.pt"]
    for name in (*(f"checkpoints/de-en/{x}" for x in damaged), "models/en-de/synthetic/model.pt"):
        os.truncate(work / name, (work / name).stat().st_size // 2)
    assert rerun().stages == {"parallel.de-en", "synthetic.en-de"}
    assert "Going on from checkpoint1.pt" in (work / "logs/parallel.de-en.log").read_text()
    assert outcome_of(work) == outcome_of(run.work)


def can_mount():
    with suppress(FileNotFoundError):
        line = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"]
        return subprocess.run(line, capture_output=True).returncode == 0


@pytest.mark.skipif(not can_mount(), reason="needs `unshare -rm`, for a small disk of its own")
@pytest.mark.full
def test_a_full_disk_is_named_and_a_rerun_goes_on(cut, run, rerun, work, tmp_path):
    checkpoint = (work / "checkpoints" / LAST_TRAINING / "checkpoint_last.pt").stat().st_size
    for top in ("encoded", "data-bin", "checkpoints", "models"):
        shutil.rmtree(work / top / LAST_TRAINING)
    (tmp_path / "disk").mkdir()
    # The disk fills up at the start, in a checkpoint, and in one of its copies.
    script = f"""set -e; mount -t tmpfs -o size=200m none disk; cp -a "$0" disk/work
        for free in 0 {checkpoint // 2} {checkpoint * 3 // 2}; do
            head -c $(($(df -B1 --output=avail disk | tail -n 1) - free)) /dev/zero >disk/ballast
            "$@" --work disk/work --skip-checks 2>&1 && exit 1
            rm disk/ballast
        done
        "$@" --work disk/work >/dev/null; cp -a disk/work done"""
    line = ["unshare", "-rm", "bash", "-c", script, work, BIN / "wmt17", *cut]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall("Error: .*Make room, and run", result.stdout)) == 3, result.stdout
    assert "Traceback" not in result.stdout
    assert outcome_of(tmp_path / "done") == outcome_of(run.work)
