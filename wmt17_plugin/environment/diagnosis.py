"""What `wmt17 doctor` finds. No broken library may stop it, so each is imported under a guard."""

import importlib
import platform
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec

from wmt17_plugin.environment import gpus, installer
from wmt17_plugin.environment.installer import FAIRSEQ, version_of
from wmt17_plugin.io.streaming import available_cores

_PACKAGES = (
    *("wmt17_plugin", "torch", "fairseq", "hydra-core", "omegaconf", "numpy"),
    *("sacrebleu", "sacremoses", "subword-nmt", "kenlm"),
)
_LIBRARIES = (
    *("numpy", "sacrebleu", "sacremoses", "subword_nmt", "kenlm", "matplotlib", "psutil"),
    *("xopen", "defusedxml", "langcodes", "pydantic"),
)


@dataclass
class Diagnosis:
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each with its cure


def diagnose() -> Diagnosis:
    found = Diagnosis({"Python": f"{platform.python_version()}, {sys.executable}"})
    found.facts |= {package: version_of(package) or "not installed" for package in _PACKAGES}
    found.facts["System"] = f"{platform.system()} {platform.machine()}, {available_cores()} cores"
    for module in _LIBRARIES:
        _imports(module, f"Run: pip install --force-reinstall --no-cache-dir {module}", found)
    if _imports("torch", "Install the build for this machine, as pytorch.org says.", found):
        _describe_hardware(found)
        found.notes += installer.old_torch_problems()
        _check_fairseq(found)
    return found


def _imports(module: str, cure: str, found: Diagnosis) -> bool:
    try:
        importlib.import_module(module)
    except Exception as error:
        found.problems.append(f"{module} does not load ({_briefly(error)}). {cure}")
        return False
    return True


def _briefly(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"


def _describe_hardware(found: Diagnosis) -> None:
    import torch

    from wmt17_plugin.fast import hardware

    cpu = torch.device("cpu")
    training, decoding = (hardware.fastest_precision(cpu, each) for each in (False, True))
    found.facts["CPU features"] = ", ".join(hardware.cpu_features()) or "none that torch reports"
    found.facts["auto on the CPU"] = f"{training} for training, {decoding} for decoding"
    found.facts["CUDA"] = torch.version.cuda or "none in this build of torch"
    tried = gpus.survey()
    for gpu in tried.gpus:
        result = "fails" if gpu.fault else f"runs kernels; auto is {gpu.auto}"
        found.facts[f"GPU {gpu.name}"] = f"{gpu.description}: {result}"
    if not tried.gpus:
        found.facts["GPU"] = "none that torch can use"
    # A GPU that torch sees is used, and then must work. Without one, the CPU does.
    (found.problems if tried.gpus else found.notes).extend(tried.problems())


def _check_fairseq(found: Diagnosis) -> None:
    if find_spec("fairseq") is None and installer.is_in_own_environment():
        found.notes.append(
            "fairseq is not installed. Translating does without it, and the first `wmt17 run` "
            "installs it. To have it now, run: wmt17 install-fairseq"
        )
        found.notes += installer.build_problems()
        return
    if version_of("fairseq") not in (FAIRSEQ, None):
        found.notes.append(f"Only fairseq {FAIRSEQ} has been tried, not {version_of('fairseq')}.")
    found.problems += installer.recipe_problems()
    if not list(installer.fairseq_problems()):
        cure = "Run: pip uninstall fairseq hydra-core omegaconf && wmt17 install-fairseq"
        if _imports("fairseq", cure, found):
            try:
                importlib.import_module("wmt17_plugin.compat.patches").configure_and_batch()
            except Exception as error:
                found.problems.append(
                    f"fairseq loads, but does not run ({_briefly(error)}). {cure}"
                )
