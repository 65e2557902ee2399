"""What `wmt17 doctor` finds. No broken library may stop it, so each is imported under a guard."""

import importlib
import platform
import shutil
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec

from wmt17_plugin.environment import installer, requirements
from wmt17_plugin.environment.requirements import FAIRSEQ, version_of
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
        found.notes += requirements.old_torch_problems()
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

    from wmt17_plugin.nn.fast import hardware

    def precisions(device: torch.device) -> str:
        training, decoding = (hardware.fastest_precision(device, each) for each in (False, True))
        return f"{training} for training, {decoding} for decoding"

    found.facts["CPU features"] = ", ".join(hardware.cpu_features()) or "none that torch reports"
    found.facts["auto on the CPU"] = precisions(torch.device("cpu"))
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        found.facts[f"GPU {index}"] = (
            f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB, compute capability "
            f"{gpu.major}.{gpu.minor}, CUDA {torch.version.cuda}"
        )
        found.facts[f"auto on GPU {index}"] = precisions(torch.device("cuda", index))
    if not torch.cuda.is_available():
        found.facts["GPU"] = "none that torch can use"
        if shutil.which("nvidia-smi"):
            cure = "Check the driver, and CUDA_VISIBLE_DEVICES."
            if torch.version.cuda is None:
                cure = "This torch is built for the CPU alone: install a CUDA build."
            found.notes.append(f"NVIDIA's tools are here, but torch sees no GPU. {cure}")


def _check_fairseq(found: Diagnosis) -> None:
    if find_spec("fairseq") is None and installer.is_in_own_environment():
        found.notes.append(
            "fairseq is not installed. Translating does without it, and the first `wmt17 run` "
            "installs it. To have it now, run: wmt17 install-fairseq"
        )
        found.notes += requirements.build_problems()
        return
    if version_of("fairseq") not in (FAIRSEQ, None):
        found.notes.append(f"Only fairseq {FAIRSEQ} has been tried, not {version_of('fairseq')}.")
    found.problems += requirements.recipe_problems()
    if not list(requirements.fairseq_problems()):
        cure = "Run: pip uninstall fairseq hydra-core omegaconf && wmt17 install-fairseq"
        if _imports("fairseq", cure, found):
            try:
                importlib.import_module("wmt17_plugin.compat.trial").configure_and_batch()
            except Exception as error:
                found.problems.append(
                    f"fairseq loads, but does not run ({_briefly(error)}). {cure}"
                )
