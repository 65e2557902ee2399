"""Running stages on one machine, with stub scripts: order, arrays, cores, GPUs and the lock."""

import re
import subprocess
import sys
import time

import psutil
import pytest
from stub_stages import stub_stage
from support import lines_of, wmt17, write_lines

from wmt17_plugin.environment import machine as memory
from wmt17_plugin.environment.machine import Gpu
from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import FALLBACK_NOTICE
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.stages import Stage
from wmt17_plugin.workflow import engines, machine, processes, scripts
from wmt17_plugin.workflow.lock import LOCK_FILE, locked
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.stage import Work

TWO_CORES = Machine(jobs=2, threads=1, decoders=2)


@pytest.fixture
def run_stages(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "script_path", lambda name: tmp_path / "phases" / f"{name}.sh")
    monkeypatch.setattr(scripts, "edits", lambda *_: {})

    def run(texts, on=TWO_CORES):
        for stage, script in texts.items():
            write_lines(tmp_path / "phases" / f"{stage.script}.sh", ['cd "$1"', script])
        with engines.holding(tmp_path) as folder:
            engines.run(folder, list(texts), on)

    return run


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_stage_waits_for_all_that_its_needs_needed(run_stages, tmp_path):
    first = stub_stage("first", outputs=("made",))
    middle = stub_stage("middle", needs=(first,))
    last = stub_stage("last", needs=(middle,))
    records = Records(tmp_path)
    records.begin(middle)
    records.end(middle.name, seconds=1, succeeded=True)
    run_stages({first: "sleep 0.3; touch made", middle: "false", last: "test -e made"})
    assert records.is_current(last)


def test_a_folder_that_is_made_again_gets_back_what_another_stage_put_there(run_stages, tmp_path):
    train = stub_stage("train", outputs=("weights", "model"))
    tune = stub_stage("choose", outputs=("model/search.json",), needs=(train,))
    texts = {train: "touch weights; rm -rf model; mkdir model", tune: "touch model/search.json"}
    run_stages(texts)
    (tmp_path / "weights").unlink()
    run_stages(texts)
    assert (tmp_path / "model/search.json").exists()


def test_an_array_runs_side_by_side_on_a_gpu_each_and_the_whole_script_after_it(
    run_stages, tmp_path
):
    script = """echo "$WMT17_ARRAY_TASK on $CUDA_VISIBLE_DEVICES" >>calls
        for _ in {1..300}; do (($(wc -l <calls) >= 3)) && exit; sleep 0.1; done; false"""
    stage = stub_stage("back-translate", tasks=9)
    run_stages({stage: script}, Machine(jobs=2, threads=4, decoders=3, gpus=("4", "5", "7")))
    *tasks, whole = lines_of(tmp_path / "calls")
    assert sorted(tasks) == ["1/3 on 4", "2/3 on 5", "3/3 on 7"]
    assert whole.startswith(" on")


def test_a_failed_task_fails_its_stage_and_stops_even_the_others_orphans(run_stages, tmp_path):
    script = """[[ $WMT17_ARRAY_TASK == 1/2 ]] &&
        { (set -m; sleep 60 & echo $! >orphan); sleep 60; }
        until [[ -s orphan ]]; do sleep 0.1; done; echo 'Error: no luck'; exit 3"""
    stage = stub_stage("score", tasks=2)
    with pytest.raises(UserError, match=r"(?s)status 3.*no luck.*score\.2\.log"):
        run_stages({stage: script})
    assert is_gone((tmp_path / "orphan").read_text())
    assert not Records(tmp_path).is_current(stage)


def test_a_script_that_exits_well_without_its_outputs_stops_the_run(run_stages, tmp_path):
    first = stub_stage("first", outputs=("made", "forgotten"))
    last = stub_stage("last", needs=(first,))
    with pytest.raises(UserError, match="first ended without forgotten in"):
        run_stages({first: "touch made", last: "touch reached"})
    assert not (tmp_path / "reached").exists()


def test_a_setting_that_is_a_tuple_does_not_restart_an_unfinished_stage(tmp_path):
    stage = stub_stage("train", settings={"sizes": (1, 2)}, outputs=("weights",))
    Records(tmp_path).begin(stage)
    (tmp_path / "weights").touch()
    assert Records(tmp_path).begin(stage) == "resuming"
    assert (tmp_path / "weights").exists()


@pytest.fixture
def detect(monkeypatch):
    def run(processes=1, cores=16, gpus=0, memory=100):
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        monkeypatch.setattr(machine, "available_cores", lambda: cores)
        monkeypatch.setattr(machine, "usable_gpus", lambda: [Gpu(str(n)) for n in range(gpus)])
        monkeypatch.setattr(machine, "total_memory", lambda: memory)
        return Machine.detect(None, 2, processes, decoder_bytes=1)

    return run


def test_decoding_spreads_over_the_cores_or_gpus_as_far_as_memory_allows(detect):
    assert [detect(**how).decoders for how in ({}, {"gpus": 4}, {"memory": 5})] == [16, 4, 3]
    assert (detect(cores=1).jobs, detect().jobs, detect().threads) == (1, 2, 8)


def test_a_batch_jobs_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_OWN_GROUPS", write_lines(tmp_path / "own", ["0::/job/step"]))
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    write_lines(tmp_path / "job" / "memory.max", [4096])
    write_lines(tmp_path / "job" / "step" / "memory.max", ["max"])
    assert memory.total_memory() == 4096


def test_two_trainings_get_gpus_of_their_own_or_take_turns(detect):
    four = detect(processes=2, gpus=4)
    first = four.allot(Work.TRAINING, [])
    second = four.allot(Work.TRAINING, [(Work.TRAINING, first)])
    assert (first.gpus, second.gpus) == (("0", "1"), ("2", "3"))
    three = detect(processes=2, gpus=3)
    assert three.allot(Work.TRAINING, [(Work.TRAINING, three.allot(Work.TRAINING, []))]) is None
    with pytest.raises(UserError, match="each needs a GPU of its own"):
        detect(processes=2, gpus=1)


def test_a_folder_in_use_or_with_a_users_own_models_is_refused(tmp_path):
    with locked(tmp_path / "busy"):
        assert "Another run" in wmt17("run", "demo", "--work", tmp_path / "busy").stderr
    (tmp_path / "mine" / "models").mkdir(parents=True)
    assert "not from a run" in wmt17("run", "demo", "--work", tmp_path / "mine").stderr


@pytest.mark.parametrize("left", [b"", b"another-machine 12 3.00\n", b"\xff\0 junk"])
def test_a_lock_file_that_nobody_holds_blocks_nothing(tmp_path, left):
    (tmp_path / LOCK_FILE).write_bytes(left)
    with locked(tmp_path):
        assert (tmp_path / LOCK_FILE).read_text().strip() == processes.own_mark()


def test_the_stages_of_a_killed_run_are_stopped_by_the_next(tmp_path, caplog):
    write_lines(tmp_path / "phases" / "slow.sh", ['echo $$ >"$1/pid"; exec sleep 60'])
    program = """if True:
        import pathlib, time
        from wmt17_plugin.workflow import lock
        from wmt17_plugin.workflow import processes, scripts
        work, scripts.edits = pathlib.Path(), lambda *_: {}
        scripts.PHASES = work / "phases"
        with lock.locked(work) as held:
            processes.start_script(work, "slow", {}, pass_fds=[held]).wait()"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as killed:
        while not (tmp_path / "pid").exists() or not (pid := (tmp_path / "pid").read_text()):
            assert killed.poll() is None
            time.sleep(0.02)
        with pytest.raises(UserError, match=f"process {killed.pid} on"), locked(tmp_path):
            pass
        killed.kill()
    assert not is_gone(pid)
    with locked(tmp_path):
        assert is_gone(pid)
    assert "a killed run had left behind" in caplog.text


def test_a_logs_notice_of_the_plain_modules_reaches_the_terminal_once(run_stages, tmp_path, capsys):
    write_lines(tmp_path / "logs" / "first.log", [f"{FALLBACK_NOTICE} (in an earlier attempt)"])
    of_the_recipe = {"kind": Stage, "phase": "prepare", "run": RunId()}
    first = stub_stage("first", **of_the_recipe)
    Records(tmp_path).begin(first)
    later = [stub_stage(name, needs=[first], **of_the_recipe) for name in ("second", "third")]
    run_stages({first: "true"} | dict.fromkeys(later, f"echo 'WARNING | {FALLBACK_NOTICE} (now)'"))
    assert re.findall(f"{FALLBACK_NOTICE} (.*)", capsys.readouterr().err) == ["(now)"]
