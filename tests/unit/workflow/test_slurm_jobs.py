"""What is hard to bring about on a real Slurm, with fakes of its commands."""

import os
import signal

import pytest
from stub_stages import run_on_slurm, stub_stage
from support import write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow import scripts
from wmt17_plugin.workflow.display import Display
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.job import run_job
from wmt17_plugin.workflow.slurm.jobs import require_no_jobs

PREPARE = stub_stage("prepare")


@pytest.fixture
def calls(monkeypatch):
    """The first job is complete, and the report's waits."""
    made = []

    def call(command, *_):
        made.append(command)
        if command[0] == "squeue":
            return "1|N/A|COMPLETED|None|wmt17.prepare\n2|N/A|PENDING|Priority|wmt17.report"
        return str(len(made))

    monkeypatch.setattr(commands, "_call", call)
    monkeypatch.setattr(commands, "is_installed", lambda: True)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGUSR1)}
    yield made
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_a_waiting_report_job_is_cancelled_and_blocks_no_run(calls, tmp_path):
    run_on_slurm(tmp_path, [PREPARE], detach=False)
    assert calls[-1] == ["scancel", "--quiet", "1", "2"]
    require_no_jobs(tmp_path)


def test_a_lost_terminal_cancels_nothing(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(Display, "announce", lambda *_: os.write(-1, b""))
    with pytest.raises(OSError, match="Bad file"):
        run_on_slurm(tmp_path, [PREPARE], detach=False)
    assert [call[0] for call in calls] == ["sbatch", "sbatch", "squeue"]


def test_a_job_that_exits_well_without_its_outputs_fails(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "PHASES", tmp_path / "phases")
    monkeypatch.setattr(scripts, "edits", lambda *_: {})
    write_lines(tmp_path / "phases" / "prepare.sh", ["true"])
    Records(tmp_path).begin(stub_stage("prepare", outputs=("forgotten",)))
    with pytest.raises(UserError, match="prepare ended without forgotten"):
        run_job(tmp_path, "prepare", "")
    assert not Records(tmp_path).read("prepare")["finished"]


@pytest.mark.parametrize(("name", "requeued"), [("3", ["7_2"]), (".3.0a1b2c3d.partial", [])])
def test_at_its_time_limit_a_task_requeues_just_itself_if_it_has_saved_work(
    calls, tmp_path, monkeypatch, name, requeued
):
    for key, value in {"JOB_ID": "7", "ARRAY_JOB_ID": "7", "ARRAY_TASK_ID": "2"}.items():
        monkeypatch.setenv(f"SLURM_{key}", value)
    monkeypatch.setattr(scripts, "PHASES", tmp_path / "phases")
    monkeypatch.setattr(scripts, "edits", lambda *_: {})
    stage = stub_stage("score", "de-en", caches=["checkpoints/de-en/x/key"])
    Records(tmp_path).begin(stage)
    folder = "$1/checkpoints/de-en/x/key"
    script = f'sleep 0.1; mkdir -p "{folder}"; touch "{folder}/{name}"; kill -USR1 $PPID; sleep 0.2'
    write_lines(tmp_path / "phases" / "score.sh", [script])
    assert run_job(tmp_path, stage.name, "2/2") == 0
    assert [job for _, _, job in calls] == requeued
