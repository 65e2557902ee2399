import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from installing import Environment, copy_of_the_checkout
from recipe_runs import results_in, settings
from support import BIN, installed, lines_of, write_lines


@pytest.fixture
def checkout(tmp_path):
    return copy_of_the_checkout(tmp_path / "checkout")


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


@pytest.mark.full
def test_the_wheel_runs_the_recipe_outside_the_checkout_and_uninstalls_whole(
    checkout, demo_corpus, tmp_path
):
    installed("python", "-m", "build", "--no-isolation", cwd=checkout)  # by way of the sdist
    wheel = shutil.move(next(checkout.glob("dist/*.whl")), tmp_path)
    shutil.rmtree(checkout)
    environment = with_our_libraries(tmp_path / "environment")
    before = environment.files()
    environment.run("python", "-m", "pip", "install", "--no-index", wheel)
    assert environment.files() >= before

    package = Path(environment.run("wmt17", "plugin-dir").strip())
    assert package.is_relative_to(environment.prefix)
    assert (package / "config" / "systran_lstm.yaml").is_file()
    assert "No problem found" in environment.run("wmt17", "doctor")
    for path in demo_corpus.iterdir():
        write_lines(tmp_path / "data" / "demo" / path.name, lines_of(path)[:50])
    cut = settings("directions=de-en", "parallel.epochs=1", "data.tests=", "data.monolingual=")
    environment.run("wmt17", "run", "demo", "--data", "data", "--until", "parallel", *cut)
    assert results_in(tmp_path / "work" / "demo")["scores"]

    environment.run("python", "-m", "pip", "uninstall", "--yes", "wmt17_plugin")
    assert environment.files() == before


def with_our_libraries(prefix):
    """A new environment, with links to all that is built already but the package itself."""
    venv.create(prefix, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib"))
    for path in libraries.iterdir():
        if "wmt17" not in path.name and path.name != "__pycache__":
            (prefix / libraries.relative_to(sys.prefix) / path.name).symlink_to(path)
    for path in BIN.glob("fairseq-*"):
        script = path.read_text()
        (prefix / "bin" / path.name).write_text(
            f"#!{prefix}/bin/python{script[script.index(chr(10)) :]}"
        )
        shutil.copymode(path, prefix / "bin" / path.name)
    return Environment(prefix, prefix.parent)
