"""Finding the GPUs that work, and planning onto them. CUDA's part is played by the tests."""

import json
import sys
from argparse import Namespace

import pytest
import torch
from support import wmt17, write_lines

from wmt17_plugin.environment import gpu_trial, machine
from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.plugin.trainer import settle_on
from wmt17_plugin.recipe.run import Run
from wmt17_plugin.translation.backends import choose_device
from wmt17_plugin.workflow import processes
from wmt17_plugin.workflow.lock import locked
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.slurm.job import _run_script
from wmt17_plugin.workflow.stage import Work

GB = 10**9
NO_CODE = "CUDA error: no kernel image is available for execution on the device"
without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch without a GPU")


@pytest.fixture(autouse=True)
def nvidias_tools(monkeypatch, tmp_path):
    write_lines(tmp_path / "bin" / "nvidia-smi", []).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.delenv(machine.VISIBLE, raising=False)
    for cached in (machine.survey, machine.usable_gpus, warn_once):
        cached.cache_clear()
    yield
    for cached in (machine.survey, machine.usable_gpus):
        cached.cache_clear()


@pytest.fixture
def install(monkeypatch):
    """GPUs, each given by its free GB or by its fault."""

    def with_gpus(*given):
        found = [{"fault": x} if isinstance(x, str) else {"free_bytes": x * GB} for x in given]
        code = f"print({json.dumps({'gpus': found, 'fault': ''})!r})"
        monkeypatch.setattr(machine, "module_command", lambda _: [sys.executable, "-c", code])

    return with_gpus


def test_the_trial_finds_a_gpu_that_torch_sees_but_has_no_code_for(monkeypatch, capsys):
    def kernels(device):
        if device.index == 0:
            raise RuntimeError(f"{NO_CODE}\nCompile with TORCH_USE_CUDA_DSA")
        return device.index == 1

    card = Namespace(name="V100", total_memory=16 * GB, major=7, minor=0)
    for name, answer in {
        "init": None,
        "device_count": 3,
        "get_device_properties": card,
        "get_device_capability": (7, 0),
        "mem_get_info": (15 * GB, 16 * GB),
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(gpu_trial, "wrong_result", kernels)
    gpu_trial.main()
    found = [machine.Gpu("", **each) for each in json.loads(capsys.readouterr().out)["gpus"]]
    assert [each.fault for each in found] == [NO_CODE, "its results are wrong", ""]
    assert (found[2].free_bytes, found[2].auto) == (15 * GB, "fp32")


@without_cuda
def test_a_torch_that_can_use_no_gpu_is_announced_by_a_run_and_by_the_translator(caplog):
    assert Machine.detect(None, 2, 1, 1).gpus == ()
    assert "can use no GPU (" in caplog.text
    assert "So this runs on the CPU" in caplog.text
    caplog.clear()
    assert choose_device(None) == "cpu"
    assert "so this runs on the CPU" in caplog.text


@without_cuda
def test_hiding_the_gpus_chooses_the_cpu_in_silence(monkeypatch, caplog):
    monkeypatch.setenv(machine.VISIBLE, "")
    assert (Machine.detect(None, 2, 1, 1).gpus, choose_device(None)) == ((), "cpu")
    assert not caplog.text


def test_a_gpu_that_fails_is_named_and_hidden_from_fairseq(install, monkeypatch, caplog):
    install(NO_CODE, 16)
    monkeypatch.setenv(machine.VISIBLE, "5,3")
    assert Machine.detect(None, 2, 1, 1).gpus == ("3",)
    assert f"GPU 5 cannot run a kernel ({NO_CODE})" in caplog.text
    assert "runs on the CPU" not in caplog.text
    assert Machine(1, 1, 1).allot(Work.TRAINING, []).environment()[machine.VISIBLE] == ""


@pytest.mark.parametrize(("found", "given"), [((NO_CODE,), ""), ((NO_CODE, 16), "1")])
def test_back_translates_trial_gets_no_gpu_that_fails(
    install, monkeypatch, small_bin, small_transformer, tmp_path, found, given
):
    def start_script(work, stage, environment, log):
        raise UserError(f"The trial was given <{environment.get(machine.VISIBLE)}>.")

    install(*found)
    monkeypatch.setattr(processes, "start_script", start_script)
    model = ["--path", small_transformer, "--data-bin", small_bin, "-s", "en", "-t", "de"]
    text, out = small_bin.parent / "text.en", tmp_path / "out"
    result = wmt17("back-translate", text, *model, "--out", out, "--", "--lenpen", 2)
    assert f"given <{given}>" in result.stderr


def test_a_gpu_that_is_only_busy_stops_a_run(install):
    install("CUDA error: out of memory")
    with pytest.raises(UserError, match=r"Free it\. Or set"):
        Machine.detect(None, 2, 1, 1)


def test_a_run_looks_at_the_gpus_only_once_it_has_the_lock(install, tmp_path):
    install("CUDA error: out of memory")
    with locked(tmp_path / "work"):
        assert "Another run" in wmt17("run", "demo", "--work", tmp_path / "work").stderr


def test_the_doctor_fails_for_such_a_gpu(install):
    install(16, NO_CODE)
    result = wmt17("doctor")
    assert (result.exit_code, "runs kernels" in result.stdout) == (1, True)
    assert f"GPU 1 cannot run a kernel ({NO_CODE})" in result.stdout


def test_work_that_was_given_a_gpu_does_not_go_on_without_it(install, monkeypatch, tmp_path):
    install(NO_CODE)
    monkeypatch.setenv(machine.VISIBLE, "1")
    monkeypatch.setenv("SLURM_JOB_GPUS", "1")
    with pytest.raises(UserError, match="was given a GPU, but GPU 1 cannot run"):
        _run_script(tmp_path, "parallel.en-de", "")
    settle_on(torch.device("cpu"), is_cpu_chosen=True)
    with pytest.raises(UserError, match="was given the GPU 1"):
        settle_on(torch.device("cpu"), is_cpu_chosen=False)


def trainings(found, count):
    taken = []
    while len(taken) < count and (allotment := found.allot(Work.TRAINING, taken)):
        taken.append((Work.TRAINING, allotment))
    return [each.gpus for _, each in taken]


@pytest.mark.parametrize(
    ("free", "expected"),
    [
        ((80,), [("0",), ("0",)]),
        ((40,), [("0",)]),
        ((40, 40), [("0",), ("1",)]),
        ((8, 40), [("1",)]),
        ((8,), [("0",)]),  # which only --skip-checks lets start
    ],
)
def test_the_two_directions_of_wmt17_best_share_only_a_gpu_that_holds_both(
    install, tmp_path, free, expected
):
    install(*free)
    run = Run("wmt17-best", ("jobs=2",), tmp_path / "work", None, "specialise")
    assert trainings(run._machine, 2) == expected


def test_a_training_that_fits_no_gpu_is_refused_with_the_cure(install, tmp_path):
    install(1.1)
    result = wmt17("run", "multi30k", "--work", tmp_path / "work")
    assert "1.1 GB are free. Free a GPU, raise training.processes" in result.stderr
    assert not (tmp_path / "work" / "data").exists()


@pytest.mark.full
def test_back_translating_on_the_cpu_needs_no_free_gpu(
    install, small_bin, small_transformer, tmp_path
):
    install("CUDA error: out of memory")
    model = ["--path", small_transformer, "--data-bin", small_bin, "-s", "en", "-t", "de"]
    command = ["back-translate", small_bin.parent / "text.en", *model, "--out", tmp_path / "out"]
    assert "Free it." in wmt17(*command).stderr
    assert "Kept 12 pairs" in wmt17(*command, "--", "--cpu").stderr
