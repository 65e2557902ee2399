"""Checking the installed packages and commands, and installing fairseq where it is missing.

fairseq cannot be one of our requirements, because it must be installed without its pins. It pins an
omegaconf that pip 24.1 and later reject, a hydra that breaks on Python 3.12, and a torchaudio that
translation does not need and that would bring its own torch.

Each `..._problems` function yields what is wrong, with the cure. None imports torch or fairseq.
"""

import importlib
import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from wmt17_plugin.errors import UserError

FAIRSEQ, HYDRA, OMEGACONF = "0.12.2", "1.3.2", "2.3.0"
# Before it, `weights_only` does not keep a checkpoint from running code (CVE-2025-32434).
_TORCH_FOR_MODEL_FOLDERS = (2, 6)
# And before this, a crafted one can corrupt memory, and so perhaps run code (CVE-2026-24747).
_TORCH_FOR_STRANGERS_MODELS = (2, 10)
_COMMANDS = ("wmt17", "fairseq-preprocess", "fairseq-train", "fairseq-generate")
_LINES_OF_AN_ERROR = 15


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def own_commit() -> dict[str, str]:
    """That of the checkout which the package runs from, or which pip installed it from, if any."""
    origin = metadata.distribution("wmt17_plugin").read_text("direct_url.json")
    commit = json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    if ((root := Path(__file__).parents[2]) / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    return {"commit": commit} if commit else {}


def release_of(package: str) -> tuple[int, ...]:
    """Its major and minor numbers, or none if it is not installed."""
    return tuple(map(int, re.findall(r"\d+", version_of(package) or "")[:2]))


def search_path() -> str:
    """The recipe's PATH: this Python's own commands first, whether or not it is activated."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent)]
    if site.ENABLE_USER_SITE and site.getusersitepackages() in sys.path:
        folders.append(sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")))
    return os.pathsep.join([*dict.fromkeys(folders), os.environ.get("PATH", os.defpath)])


def old_torch_problems() -> Iterator[str]:
    if () < release_of("torch") < _TORCH_FOR_MODEL_FOLDERS:
        yield (
            f"torch {version_of('torch')} is enough for the fairseq plugin, but the recipe and "
            "model folders need 2.6 or later. Upgrade it, or use another environment for them."
        )


def unsafe_torch_problems() -> Iterator[str]:
    if () < release_of("torch") < _TORCH_FOR_STRANGERS_MODELS:
        yield (
            f"Under torch {version_of('torch')}, a crafted checkpoint may run code "
            "(CVE-2026-24747). Open only models that you trust, or upgrade to torch 2.10 or later."
        )


def require_recent_torch() -> None:
    for problem in old_torch_problems():
        raise UserError(problem)


def fairseq_problems() -> Iterator[str]:
    """What would stop fairseq's commands before they reach the plugin."""
    if find_spec("fairseq") is None or find_spec("hydra") is None:
        yield "fairseq, or the hydra that it needs, is not installed. Run: wmt17 install-fairseq"
        return
    if sys.version_info >= (3, 12) and () < release_of("hydra-core") < (1, 3):
        yield (
            f"hydra-core {version_of('hydra-core')} does not run on Python 3.12. "
            f"Run: pip install hydra-core=={HYDRA} omegaconf=={OMEGACONF}"
        )
    if sys.version_info >= (3, 11) and os.environ.get("WMT17_NO_HOOK"):
        yield "fairseq cannot start on this Python without our hook. Unset WMT17_NO_HOOK."
    elif sys.version_info >= (3, 11) and "wmt17_startup" not in sys.modules:
        yield (
            "fairseq cannot start on this Python without our hook, wmt17_startup.pth. Install "
            "wmt17_plugin with pip, into the environment itself and not a --target folder."
        )


def recipe_problems() -> Iterator[str]:
    """What would stop the phase scripts."""
    yield from fairseq_problems()
    if shutil.which("bash", path=search_path()) is None:
        yield "The recipe is bash scripts, and there is no bash on PATH. Install it."
    missing = [name for name in _COMMANDS if shutil.which(name, path=search_path()) is None]
    if missing and find_spec("fairseq"):
        yield (
            f"The recipe calls {', '.join(missing)}, which is neither beside {sys.executable} nor "
            "on PATH. Add its folder to PATH, or install its package again."
        )


def build_problems() -> Iterator[str]:
    """What would stop fairseq from compiling."""
    compiler = (os.environ.get("CXX") or "c++").split()[0]
    if shutil.which(compiler) is None:
        yield (
            f"fairseq is built from source, and there is no C++ compiler ({compiler}). "
            "Run 'apt-get install build-essential', or on macOS 'xcode-select --install'."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield "Python's C headers are missing. Run 'apt-get install python3-dev'."


def is_in_own_environment() -> bool:
    """Whether this is a virtual or conda environment. A system's is changed only on request."""
    return sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir()


def require_environment() -> None:
    """Require all that the phase scripts need, and install fairseq if that is allowed."""
    require_recent_torch()
    if is_in_own_environment():
        install_fairseq()
    for problem in recipe_problems():
        raise UserError(problem)


def install_fairseq() -> bool:
    """Add what is missing, and return whether anything was. What is there stays as it is."""
    # fairseq imports these beyond our own requirements.
    libraries = ["bitarray"] if _is_missing("bitarray") else []
    if _is_missing("hydra"):
        libraries += [f"hydra-core=={HYDRA}", f"omegaconf=={OMEGACONF}"]
    lacks_fairseq = _is_missing("fairseq")
    if lacks_fairseq and (problem := next(build_problems(), None)):
        raise UserError(problem)
    if libraries:
        _install(", ".join(libraries), *libraries)
    if lacks_fairseq:
        what = f"fairseq {FAIRSEQ}, which takes a few minutes to compile,"
        _install(what, "--no-deps", f"fairseq=={FAIRSEQ}")
    return lacks_fairseq or bool(libraries)


def _is_missing(module: str) -> bool:
    return find_spec(module) is None


def _install(what: str, *arguments: str) -> None:
    if not _is_missing("pip"):
        command = [sys.executable, "-m", "pip", "install", *arguments]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable, *arguments]
    else:
        raise UserError(f"There is no pip here, and no uv. Run: {sys.executable} -m ensurepip")
    print(f"Installing {what} into {sys.prefix}", file=sys.stderr, flush=True)
    try:
        subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    except subprocess.CalledProcessError as error:
        ending = "\n".join(error.output.decode(errors="replace").splitlines()[-_LINES_OF_AN_ERROR:])
        raise UserError(
            f"{ending}\nThat install failed. To see all of its output, run: {shlex.join(command)}"
        ) from None
    importlib.invalidate_caches()
