"""Where we start Python, it finds what the user's does, and nothing in the current folder."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from installing import copy_of_the_checkout
from stub_stages import cluster, stub_stage
from support import write_lines

from wmt17_plugin.environment import machine
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.jobs import JobList, plan_jobs

BASE_PYTHON = Path(sys.executable).resolve()  # a virtual environment has no user site
pytestmark = pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="needs a Python without us")


def write_stubs(folder, text):
    for name in ("wmt17_startup", "fairseq", "kenlm", "wmt17_plugin/__init__"):
        write_lines(folder / f"{name}.py", [])
    write_lines(
        folder / "wmt17_plugin/__main__.py", [f"import sys; print({text!r}, *sys.argv[1:])"]
    )
    write_lines(folder / "torch.py", [f"class cuda: device_count = lambda: {len(text)}"])
    found = json.dumps({"gpus": [{}] * len(text), "fault": ""})
    write_lines(folder / "wmt17_plugin/environment/gpu_trial.py", [f"print({found!r})"])


@pytest.fixture(params=["--user", "PYTHONPATH"])
def home(request, tmp_path, monkeypatch):
    """The current folder, whose modules are the wrong ones."""
    base = tmp_path / "installed"
    if request.param == "--user":
        monkeypatch.setenv("PYTHONUSERBASE", str(base))
        monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
        base = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": base}))
    else:
        monkeypatch.setenv("PYTHONPATH", str(base))
    write_stubs(base, "ok")
    write_stubs(tmp_path / "home", "shadow")
    write_lines(tmp_path / "bin" / "nvidia-smi", []).chmod(0o755)
    (tmp_path / "bin" / "python3").symlink_to(BASE_PYTHON)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.defpath}")
    monkeypatch.setenv("PYTHON", "false")  # so that nothing can be installed
    monkeypatch.setattr(sys, "executable", str(BASE_PYTHON))
    monkeypatch.chdir(tmp_path / "home")
    return tmp_path / "home"


def output_of(*command, stdin=""):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    return result.stdout + result.stderr


def test_gpus_are_tried_by_the_users_install(home, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [gpu.name for gpu in machine.survey.__wrapped__().gpus] == ["0", "1"]


def test_a_slurm_job_runs_the_users_install(home, monkeypatch):
    scripts = []
    monkeypatch.setattr(commands, "submit", lambda _, script, __: scripts.append(script) or "1")
    jobs = JobList(home)
    jobs.begin(plan_jobs([stub_stage("prepare")], cluster()))
    jobs.poll()
    jobs.submit_what_fits()
    assert output_of("sh", stdin=scripts[0]) == "ok step job prepare\n"


def test_the_scripts_run_the_users_install_and_take_no_folder_for_one(home, monkeypatch):
    scripts = copy_of_the_checkout(home.with_name("checkout")) / "scripts"
    assert output_of(scripts / "run.sh", "demo") == "ok run demo\n"
    write_lines(
        scripts.with_name("experiments") / "ablations" / "__main__.py",
        ["import torch; print(torch.cuda.device_count())"],
    )
    assert output_of(scripts / "dev" / "ablate.sh") == "2\n"
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHONUSERBASE", str(home / "nothing"))
    assert "PYTHON=false is not Python" in output_of(scripts / "run.sh", "demo")
