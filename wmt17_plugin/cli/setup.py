"""The commands for an installation: doctor, install-fairseq and plugin-dir."""

import importlib
import logging
import platform
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import click

from wmt17_plugin.environment import installer, machine
from wmt17_plugin.environment.installer import FAIRSEQ, install_fairseq, version_of
from wmt17_plugin.io.streaming import available_cores


@click.command("install-fairseq")
def install() -> None:
    """Install fairseq into this environment, unless it is there."""
    if not install_fairseq():
        click.echo("fairseq is installed already.", err=True)


@click.command("plugin-dir")
def plugin_dir() -> None:
    """Print the path to give fairseq's --user-dir."""
    click.echo(Path(__file__).parents[1])


_VERSIONS = ("wmt17_plugin", "torch", "fairseq", "hydra-core", "omegaconf")
_VERSIONED_LIBRARIES = ("numpy", "sacrebleu", "sacremoses", "subword-nmt", "kenlm")
_OTHER_LIBRARIES = ("matplotlib", "psutil", "xopen", "defusedxml", "langcodes", "pydantic")


@click.command("doctor")
def doctor() -> None:
    """Print the versions, the hardware, and any problem with its cure."""
    _show("Python", f"{platform.python_version()}, {sys.executable}")
    for package in (*_VERSIONS, *_VERSIONED_LIBRARIES):
        _show(package, version_of(package) or "not installed")
    _show("System", f"{platform.system()} {platform.machine()}, {available_cores()} cores")
    notes: list[str] = []
    problems: list[str] = []
    for name in (*_VERSIONED_LIBRARIES, *_OTHER_LIBRARIES):
        cure = f"Run: pip install --force-reinstall --no-cache-dir {name}"
        _works(name.replace("-", "_"), cure, problems)
    if _works("torch", "Install the build for this machine, as pytorch.org says.", problems):
        tried = _show_hardware()
        # A GPU that torch sees is used, and then must work. Without one, the CPU is used.
        (problems if tried.gpus else notes).extend(tried.problems())
        notes += [*installer.old_torch_problems(), *installer.unsafe_torch_problems()]
        _check_fairseq(notes, problems)
    findings = [f"Note: {each}" for each in notes] + [f"Problem: {each}" for each in problems]
    click.echo("\n".join(["", *findings]))
    if problems:
        sys.exit(1)
    click.echo("No problem found.")


def _show(name: str, fact: str) -> None:
    click.echo(f"{name:15}  {fact}")


def _works(module: str, cure: str, problems: list[str]) -> bool:
    """Whether the module loads. fairseq must also get through a small trial."""
    logging.disable(logging.INFO)  # importing fairseq sets up a log on stdout
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module(module)
            if module == "fairseq":
                importlib.import_module("wmt17_plugin.compat.patches").configure_and_batch()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        problems.append(f"{module} does not work ({cause}). {cure}")
        return False
    finally:
        logging.disable(logging.NOTSET)
    return True


def _show_hardware() -> machine.Survey:
    import torch

    from wmt17_plugin.fast import hardware

    training, decoding = (hardware.fastest_precision(torch.device("cpu"), x) for x in (False, True))
    _show("CPU features", ", ".join(hardware.cpu_features()) or "none that torch reports")
    _show("auto on the CPU", f"{training} for training, {decoding} for decoding")
    _show("CUDA", torch.version.cuda or "none in this build of torch")
    tried = machine.survey()
    for gpu in tried.gpus:
        result = "fails" if gpu.fault else f"runs kernels; auto is {gpu.auto}"
        _show(f"GPU {gpu.name}", f"{gpu.description}: {result}")
    if not tried.gpus:
        _show("GPU", "none that torch can use")
    return tried


def _check_fairseq(notes: list[str], problems: list[str]) -> None:
    if find_spec("fairseq") is None and installer.is_in_own_environment():
        notes.append(
            "fairseq is not installed. Translating does without it, and the first `wmt17 run` "
            "installs it. To have it now, run: wmt17 install-fairseq"
        )
        notes += installer.build_problems()
        return
    if version_of("fairseq") not in (FAIRSEQ, None):
        notes.append(f"Only fairseq {FAIRSEQ} has been tried, not {version_of('fairseq')}.")
    problems += installer.recipe_problems()
    if not any(installer.fairseq_problems()):
        cure = "Run: pip uninstall fairseq hydra-core omegaconf && wmt17 install-fairseq"
        _works("fairseq", cure, problems)
