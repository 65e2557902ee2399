"""The recipe on a real Slurm, which tests/support/slurm.sh starts."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager

import pytest
from fake_slurm import AT_THE_LIMIT
from recipe_runs import outcome_of, processes_in, results_in, settings, started, wait_until
from stub_stages import run_on_slurm, stub_stage
from support import ROOT, installed, lines_of, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.jobs import require_no_jobs

_DAEMONS = f"{os.environ['PATH']}:/usr/sbin"
pytestmark = pytest.mark.skipif(
    not all(shutil.which(name, path=_DAEMONS) for name in ("slurmctld", "slurmd", "munged")),
    reason="needs Slurm: apt-get install slurm-wlm",
)
ON_SLURM = settings("engine=slurm", "slurm.array_size=2")


@contextmanager
def cluster(monkeypatch, nodes):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        subprocess.Popen([ROOT / "tests/support/slurm.sh", folder, str(nodes)], **pipes) as script,
    ):
        config = script.stdout.readline().strip()
        assert config, "Slurm did not start"
        monkeypatch.setenv("SLURM_CONF", config)
        yield


@pytest.fixture
def slurm(monkeypatch):
    with cluster(monkeypatch, nodes=1):
        yield


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def jobs(name=None):
    """The fields of each job or array task that Slurm remembers."""
    lines = call("scontrol", "--oneliner", "show", "jobs").splitlines()
    found = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if "JobId" in line]
    return [job for job in found if name is None or job["JobName"] == f"wmt17.{name}"]


def queue_is_empty():
    return not call("squeue", "--noheader")


def preempt():
    urgent = ["--partition=urgent", "--cpus-per-task=2", "--output=/dev/null"]
    call("sbatch", "--wait", *urgent, "--wrap=sleep 2")


def warn_of_the_time_limit():
    """As Slurm does, a minute before it."""
    call("scancel", "--batch", "--signal=USR1", "--name=wmt17.parallel.de-en")


def run_with_a_requeue(command, work, requeue=preempt):
    command = [*command, "--work", work, *ON_SLURM, *settings("training.save_interval_updates=40")]
    with started(command, work.with_name("log")) as process:
        wait_until((work / "checkpoints/de-en/parallel/checkpoint_last.pt").exists, process)
        assert "afterok:" in jobs("score.de-en.parallel")[0]["Dependency"]
        requeue()
        assert process.wait() == 0, work.with_name("log").read_text()
    assert "Loaded checkpoint" in (work / "logs/parallel.de-en.log").read_text()
    assert "== translating" in (work / "logs/score.de-en.parallel.2.log").read_text()
    assert not list(work.parent.rglob("ran"))


@pytest.mark.full
@pytest.mark.parametrize("requeue", [preempt, warn_of_the_time_limit])
def test_a_requeued_training_ends_as_a_local_one(slurm, cut, run, work, requeue):
    options = ["--until", "parallel", *settings("directions=de-en", "data.monolingual.en=")]
    run_with_a_requeue([*cut, *options], work, requeue)
    assert jobs("parallel.de-en")[0]["Restarts"] == "1"
    found, expected = outcome_of(work), outcome_of(run.work)
    for name in ("models/de-en/parallel/model.pt", "translations/de-en/parallel/final-test.en"):
        assert found[name] == expected[name]


@pytest.mark.full
def test_back_translation_is_an_array_that_gives_the_local_text(slurm, rerun, run, work):
    shutil.rmtree(work / "back-translated/de-en")
    assert rerun(*ON_SLURM).stages == {"back-translate.de-en"}
    tasks = [job.get("ArrayTaskId", "") for job in jobs("back-translate.de-en")]
    assert sorted(tasks) == ["", "1", "2"]
    assert outcome_of(work) == outcome_of(run.work)


@pytest.mark.full
def test_the_preempted_demo_ends_as_a_local_one(whole_demo, slurm, work):
    run_with_a_requeue(["run", "demo"], work)
    assert outcome_of(work) == outcome_of(whole_demo)


@pytest.mark.full
def test_a_detached_run_holds_its_folder_and_its_last_job_reports(slurm, rerun, run, work):
    shutil.rmtree(work / "report")
    (work / "results/de-en/specialised.json").unlink()
    call("scontrol", "update", "PartitionName=main", "State=DOWN")
    rerun(*ON_SLURM, "--detach")
    assert re.search(r"Another run .*\n +scancel \d+ \d+\n", rerun(check=False).stderr)
    call("scontrol", "update", "PartitionName=main", "State=UP")
    wait_until(queue_is_empty)
    assert outcome_of(work) == outcome_of(run.work)


def test_ctrl_c_cancels_the_jobs(slurm, cut, work):
    with started([*cut, "--work", work, *ON_SLURM], work.with_name("log")) as process:
        wait_until(lambda: processes_in(work), process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 1
    wait_until(queue_is_empty)
    assert "CANCELLED" in {job["JobState"] for job in jobs()}
    assert processes_in(work) == []
    assert not (work / "checkpoints").exists()


def test_a_failed_job_shows_its_cause_and_cancels_the_rest(slurm, rerun, work):
    (work / "text-model/dict.en.txt").write_text("no count\n")
    result = rerun(*ON_SLURM, *settings("specialise.lr=0.1"), check=False)
    assert re.search(r"(?s)The stage specialise.* job \d+ \(FAILED\).*dict\.en\.txt", result.stderr)
    wait_until(queue_is_empty)
    assert {job["JobState"] for job in jobs("score.de-en.specialised")} == {"CANCELLED"}


def test_a_refused_option_leaves_no_job(slurm, cut, work):
    options = settings("slurm.training_options=--partition=none")
    result = installed("wmt17", *cut, "--work", work, *ON_SLURM, *options, check=False)
    assert re.search("(?s)invalid partition.*slurm options for wmt17.parallel", result.stderr)
    wait_until(queue_is_empty)
    assert not (work / "data-bin").exists()


@pytest.mark.full
def test_training_on_two_nodes_equals_two_processes_on_one(cut, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [*cut, "--until", "parallel", *settings("directions=de-en", "data.monolingual=")]
    installed("wmt17", *command, "--work", tmp_path / "one", *settings("training.processes=2"))
    with cluster(monkeypatch, nodes=2):
        options = [*ON_SLURM, *settings("training.nodes=2")]
        installed("wmt17", *command, "--work", tmp_path / "two", *options)
        assert jobs("parallel.de-en")[0]["NodeList"] == "node[1-2]"
    assert results_in(tmp_path / "two")["epochs"]
    assert outcome_of(tmp_path / "two") == outcome_of(tmp_path / "one")


# In place of each phase's script, as BASH_ENV.
STUB_SCRIPT = 'echo "$(basename "$0" .sh)${WMT17_ARRAY_TASK:+ $WMT17_ARRAY_TASK}" >>ran; exit'
PREPARE = stub_stage("prepare")
SCORE = stub_stage("score", needs=(PREPARE,), tasks=2)


def limit_jobs(monkeypatch, folder, limit):
    """With the words of Slurm's own limit, which needs an accounting database."""
    script = f"""#!/bin/sh
        tasks=$(($(echo "$*" | sed -n 's/.*--array=\\([0-9]*\\)-\\([0-9]*\\).*/\\2-\\1/p') + 1))
        [ $(($(squeue --noheader --array | wc -l) + tasks)) -gt {limit} ] ||
          exec {shutil.which("sbatch")} "$@"
        echo "{AT_THE_LIMIT}" >&2
        exit 1"""
    write_lines(folder / "bin" / "sbatch", [script]).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")


def test_jobs_submit_the_backlog_whatever_the_users_variables(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with monkeypatch.context() as user:
        limit_jobs(user, tmp_path, 2)
        user.setenv("BASH_ENV", str(write_lines(tmp_path / "phase.sh", [STUB_SCRIPT])))
        for name in ("SQUEUE_NAMES", "SQUEUE_PARTITION", "SCANCEL_NAME", "SBATCH_ERROR"):
            user.setenv(name, "urgent")
        user.setenv("SBATCH_ARRAY_INX", "1-2")
        write_lines(tmp_path / "select.py", ["raise SystemExit('the work folder shadows select')"])

        call("scontrol", "update", "PartitionName=main", "State=DOWN")
        run_on_slurm(tmp_path, [PREPARE, SCORE], detach=True)
        with pytest.raises(UserError, match=r"scancel 1 2$"):
            require_no_jobs(tmp_path)
        commands.cancel(["1", "2"])
        require_no_jobs(tmp_path)

        user.setenv("SBATCH_WAIT", "1")
        run_on_slurm(tmp_path, [PREPARE, SCORE], detach=True)
        call("scontrol", "update", "PartitionName=main", "State=UP")
    wait_until(queue_is_empty)
    assert sorted(lines_of(tmp_path / "ran")) == ["prepare", "score", "score 1/2", "score 2/2"]
    assert jobs("report")
    assert not (tmp_path / "urgent").exists()


@pytest.mark.full
def test_a_detached_run_under_a_job_limit_ends_as_a_local_one(slurm, cut, run, work, monkeypatch):
    limit_jobs(monkeypatch, work.parent, 3)
    result = installed("wmt17", *cut, "--work", work, *ON_SLURM, "--detach")
    assert "The rest are submitted as those end" in result.stderr
    wait_until(queue_is_empty)
    assert outcome_of(work) == outcome_of(run.work)


@pytest.mark.full
def test_back_translate_runs_as_an_array_and_its_last_job_writes_the_results(run, slurm, tmp_path):
    lines = lines_of(run.work / "corpus/mono-en.en")[:6]
    command = ["back-translate", write_lines(tmp_path / "mono", lines), "--out", tmp_path / "out"]
    command += ["--model", run.work / "models/en-de/parallel", "--chunk-size=3", "--engine=slurm"]
    installed("wmt17", *command, "--detach", "--slurm-decoding-option=--comment=decodes")
    wait_until(queue_is_empty)
    assert lines_of(tmp_path / "out/synthetic.en") == lines
    tasks = [job.get("ArrayTaskId") for job in jobs() if job.get("Comment") == "decodes"]
    assert (sorted(tasks), len(jobs())) == (["1", "2"], 5)
    assert "Kept 6 pairs" in installed("wmt17", *command).stderr
    assert len(jobs()) == 5
