"""Sites with a job limit or several clusters, played by a fake Slurm."""

import json
import os
import signal
import time

import pytest
from fake_slurm import POLICY, FakeSlurm
from stub_stages import run_on_slurm, stub_stage

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.job import run_job
from wmt17_plugin.workflow.slurm.jobs import require_no_jobs
from wmt17_plugin.workflow.stage import Work

PREPARE = stub_stage("prepare")
TRAININGS = [
    stub_stage("parallel", d, work=Work.TRAINING, needs=(PREPARE,)) for d in ("de-en", "en-de")
]
SCORINGS = [stub_stage("score", t.name.partition(".")[2], needs=(t,), tasks=4) for t in TRAININGS]
STAGES = [PREPARE, TRAININGS[0], SCORINGS[0], TRAININGS[1], SCORINGS[1]]


@pytest.fixture
def slurm(monkeypatch):
    """Its jobs run while the command that follows them sleeps."""
    fake, naps = FakeSlurm(), iter(range(2000))
    monkeypatch.setattr(commands, "_call", fake.call)
    monkeypatch.setattr(commands, "is_installed", lambda: True)
    monkeypatch.setattr(time, "sleep", lambda _: (next(naps), fake.run_one()))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGUSR1)}
    yield fake
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def start(tmp_path):
    def run(detach=True, **options):
        run_on_slurm(tmp_path, STAGES, **options, detach=detach)

    return run


def assert_each_ran_once_in_order(ran):
    assert len(ran) == 13
    for direction in ("de-en", "en-de"):
        score = f"score.{direction}"
        for array_task in (f"{score}.{index}" for index in range(1, 5)):
            order = ["prepare", f"parallel.{direction}", array_task, score]
            assert [name for name in ran if name in order] == order


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize("limit", [1, 2, 3, 6, 13, 14])
def test_a_run_ends_under_any_job_limit(slurm, start, limit, detach):
    slurm.limit = limit
    start(detach)
    if detach:
        assert limit == 1 or not slurm.ran
        slurm.run_all()
        assert slurm.ran.pop() == "report"
    assert_each_ran_once_in_order([name for name in slurm.ran if name != "report"])
    assert not slurm.live


@pytest.mark.parametrize("refusal", [POLICY, "sbatch: error: 5 at a time, please"])
def test_a_limit_in_other_words_is_one_too(slurm, start, refusal):
    slurm.limit, slurm.refusal = 5, refusal
    start()
    slurm.run_all()
    assert slurm.ran[13:] == ["report"]


def test_a_detached_run_outlasts_other_jobs_that_take_its_room(slurm, start):
    slurm.limit = 3
    start()
    slurm.others = 3
    for _ in range(6):
        assert slurm.run_one()
    assert len(slurm.ran) == 3
    slurm.others = 0
    slurm.run_all()
    assert_each_ran_once_in_order(slurm.ran[:-1])


def test_a_run_waits_for_room_in_a_full_queue(slurm, start, monkeypatch):
    slurm.limit = slurm.others = 3
    monkeypatch.setattr(time, "sleep", lambda _: setattr(slurm, "others", 0))
    start()
    assert len(slurm.live) == 3


def test_a_command_that_stayed_to_submit_leaves_once_a_job_has_done_that(slurm, start, monkeypatch):
    def nap(_):
        assert len(slurm.ran) <= 1
        slurm.limit = 1000
        slurm.run_one()

    slurm.limit = 1
    monkeypatch.setattr(time, "sleep", nap)
    start()
    assert (slurm.ran, len(slurm.live)) == (["prepare"], 13)


def test_a_bad_option_fails_the_last_job_that_could_submit_it(slurm, start):
    slurm.limit = 2
    start()
    slurm.limit, slurm.refusal = 0, "sbatch: error: invalid partition specified"
    assert slurm.run_one()  # it leaves the submitting to the job that is still queued
    with pytest.raises(UserError, match="invalid partition"):
        slurm.run_one()


@pytest.mark.parametrize(
    ("others", "reason"), [(0, "AssocMaxSubmitJobLimit"), (1, "QOSMaxWallDurationPerJobLimit")]
)
def test_a_refusal_that_waiting_cannot_cure_is_an_error(slurm, start, others, reason):
    slurm.limit, slurm.others, slurm.refusal = 0, others, f"sbatch: error: {reason}\n{POLICY}"
    with pytest.raises(UserError, match=f"(?s){reason}.*slurm options for wmt17.prepare"):
        start()


@pytest.mark.parametrize("detach", [False, True])
def test_nothing_that_needs_a_failed_task_runs_under_a_limit(slurm, start, detach):
    slurm.limit, slurm.failing = 3, "score.de-en.2"
    if detach:
        start()
        slurm.run_all()
        assert slurm.ran[-2:] == ["score.en-de", "report"]
    else:
        with pytest.raises(UserError, match=r"score.de-en failed as Slurm's job \d+ \(FAILED"):
            start(detach=False)
    assert "score.de-en" not in slurm.ran
    assert not slurm.live


def test_a_job_passes_on_the_users_environment_and_not_its_own(slurm, start, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", "/the/users/own")
    monkeypatch.setenv("SOME_TOKEN", "a secret")
    slurm.limit = 2
    start()
    slurm.run_all()
    assert slurm.jobs[-1].environment == dict(os.environ)
    assert "a secret" not in (tmp_path / "slurm.json").read_text()


def test_a_job_that_the_run_does_not_know_does_nothing(slurm, start, monkeypatch, tmp_path):
    start()
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    with pytest.raises(UserError, match="another job for prepare"):
        run_job(tmp_path, "prepare", "")


def test_jobs_stay_on_the_cluster_that_took_the_first(slurm, start, tmp_path):
    slurm.failing = "parallel.de-en"
    with pytest.raises(UserError, match=r"parallel.de-en failed as Slurm's job 2 \(FAILED"):
        start(detach=False, options=["--clusters=east,west"])
    assert len(slurm.jobs) == 14
    (cluster,) = {job.cluster for job in slurm.jobs}
    assert not slurm.live

    start(options=[f"--clusters={cluster}"])
    with pytest.raises(UserError, match=rf"\n    scancel --clusters={cluster} 15 "):
        require_no_jobs(tmp_path)


def test_training_can_have_a_cluster_of_its_own(slurm, start):
    start(options=["--clusters=cpu"], training_options=["--clusters=gpu"])
    slurm.run_all()
    assert_each_ran_once_in_order(slurm.ran[:-1])
    on_gpus = {job.options["job-name"] for job in slurm.jobs if job.cluster == "gpu"}
    assert on_gpus == {"wmt17.parallel.de-en", "wmt17.parallel.en-de"}


def test_the_first_releases_list_still_holds_its_folder_and_its_jobs_run(slurm, start, tmp_path):
    start()
    jobs = {job.number: job.options["job-name"] for job in slurm.jobs}
    stored = {"format_version": 1, "work": str(tmp_path), "user": os.getuid(), "jobs": jobs}
    (tmp_path / "slurm.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="\n    scancel 1 2 3 "):
        require_no_jobs(tmp_path)
    slurm.run_all()
    assert_each_ran_once_in_order(slurm.ran[:-1])
    require_no_jobs(tmp_path)
