import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import BIN, ROOT, installed


@pytest.fixture
def checkout(tmp_path):
    """A copy with no .venv."""
    folder = tmp_path / "checkout"
    for name in ("scripts", "wmt17_plugin"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "MANIFEST.in"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def run_without_install(checkout, tmp_path):
    """scripts/run.sh on a machine whose python3 is too old, and has nothing installed."""

    def run(**variables):
        for name in ("python3", "python3.10", "python3.11", "python3.12"):
            (tmp_path / name).symlink_to(shutil.which("false"))
        environment = {"PATH": f"{tmp_path}:{os.defpath}", **variables}
        command = [checkout / "scripts" / "run.sh", "demo"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


def test_an_unsupported_python_gets_its_cure(run_without_install, checkout):
    result = run_without_install()
    assert result.returncode == 1
    assert "needs Python 3.10, 3.11 or 3.12" in result.stderr
    assert not (checkout / ".venv").exists()


def test_a_missing_compiler_gets_its_cure(run_without_install, checkout):
    result = run_without_install(PYTHON=sys.executable, CXX="no-such-compiler")
    assert result.returncode == 1
    assert "build-essential" in result.stderr
    assert not (checkout / ".venv").exists()


def test_an_active_environment_that_has_the_package_is_used(checkout):
    path = f"{BIN}:{os.defpath}"
    command = [checkout / "scripts" / "run.sh", "demo", "--dry-run"]
    subprocess.run(command, env={"PATH": path}, cwd=checkout, capture_output=True, check=True)
    assert not (checkout / ".venv").exists()


def test_the_wheel_holds_the_hook_and_the_recipe(checkout):
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    installed("python", "-c", build, cwd=checkout)
    (wheel,) = checkout.glob("dist/*.whl")
    assert {
        "wmt17_startup.pth",
        "wmt17_startup.py",
        "wmt17_plugin/scripts/phases/parallel.sh",
        "wmt17_plugin/scripts/configs/demo.toml",
    } <= set(zipfile.ZipFile(wheel).namelist())
