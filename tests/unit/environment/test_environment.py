"""`wmt17 doctor`, and installing fairseq."""

import sys

import pytest
import torch
from support import wmt17

from wmt17_plugin.environment import installer
from wmt17_plugin.fast.hardware import fastest_precision
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.translation.networks import torch_device


def test_the_doctor_gives_the_versions_and_what_auto_picks():
    result = wmt17("doctor")
    assert result.exit_code == 0, result.output
    assert torch.__version__ in result.stdout
    training, decoding = (fastest_precision(torch.device("cpu"), each) for each in (False, True))
    assert f"{training} for training, {decoding} for decoding" in result.stdout


def test_the_doctor_outlives_a_broken_library_and_gives_each_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    monkeypatch.setenv("PATH", "")
    result = wmt17("doctor")
    assert result.exit_code == 1
    assert "--force-reinstall --no-cache-dir kenlm" in result.stdout
    assert "there is no bash on PATH" in result.stdout


@pytest.mark.skipif(sys.version_info < (3, 11), reason="fairseq needs no hook here")
def test_a_hook_that_is_switched_off_is_found_before_a_run_starts(monkeypatch, tmp_path):
    monkeypatch.setenv("WMT17_NO_HOOK", "1")
    for command in (["doctor"], ["run", "demo", "--work", tmp_path / "work"]):
        result = wmt17(*command)
        assert result.exit_code == 1
        assert "Unset WMT17_NO_HOOK" in result.output
    assert not (tmp_path / "work").exists()


def test_an_old_torch_opens_no_checkpoint_and_starts_no_run(monkeypatch, tmp_path):
    monkeypatch.setattr(installer, "version_of", lambda package: "2.5.1+cu121")
    (tmp_path / "model.pt").touch()
    export = ["export", tmp_path / "model.pt", "--text-model", tmp_path, "--out", tmp_path / "out"]
    for command in (export, ["run", "demo", "--work", tmp_path / "work"]):
        assert "need 2.6 or later" in wmt17(*command).stderr


@pytest.fixture
def lacking(monkeypatch, tmp_path):
    """An environment without these modules, whose uv only notes its arguments."""

    def without(*modules, exit_code=0):
        (tmp_path / "uv").write_text(
            f'#!/bin/sh\necho "$@" >>"$0.calls"\necho no network\nexit {exit_code}\n'
        )
        (tmp_path / "uv").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.setattr(installer, "_is_missing", {"pip", *modules}.__contains__)
        return tmp_path / "uv.calls"

    return without


def test_fairseq_is_installed_without_its_pins_and_a_hydra_that_is_there_is_kept(lacking):
    calls = lacking("fairseq")
    assert wmt17("install-fairseq").exit_code == 0
    assert calls.read_text() == f"pip install --python {sys.executable} --no-deps fairseq==0.12.2\n"


def test_a_whole_environment_is_left_alone(lacking):
    calls = lacking()
    assert "installed already" in wmt17("install-fairseq").stderr
    assert not calls.exists()


def test_a_failed_install_shows_its_end_and_its_command(lacking):
    lacking("fairseq", "hydra", exit_code=1)
    result = wmt17("install-fairseq")
    assert result.exit_code == 1
    assert "no network" in result.stderr
    assert "hydra-core==1.3.2 omegaconf==2.3.0" in result.stderr.splitlines()[-1]


def test_a_missing_compiler_is_found_before_anything_is_installed(lacking, monkeypatch):
    calls = lacking("fairseq", "hydra")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "build-essential" in wmt17("install-fairseq").stderr
    assert not calls.exists()


def test_a_run_does_not_install_into_the_systems_python(lacking, monkeypatch, tmp_path):
    calls = lacking("fairseq")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(installer, "find_spec", lambda module: None)
    assert "Run: wmt17 install-fairseq" in wmt17("run", "demo", "--work", tmp_path / "w").stderr
    assert not calls.exists()


@pytest.mark.parametrize(("torch_version", "is_noted"), [("2.9.1", True), ("2.10.0+cpu", False)])
def test_doctor_says_where_a_checkpoint_could_run_code(monkeypatch, torch_version, is_noted):
    stock = installer.version_of
    monkeypatch.setattr(
        installer, "version_of", lambda x: torch_version if x == "torch" else stock(x)
    )
    assert ("CVE-2026-24747" in wmt17("doctor").stdout) == is_noted


def test_a_containers_quota_limits_the_cores_and_torchs_threads(monkeypatch):
    """joblib reads the quota, and this variable stands for it."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.delenv("OMP_NUM_THREADS")
    torch.set_num_threads(4)
    try:
        torch_device("cpu")
        assert (available_cores(), torch.get_num_threads()) == (1, 1)
    finally:
        torch.set_num_threads(1)
