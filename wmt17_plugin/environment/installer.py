"""Installing fairseq without its pins, which a package's own requirements cannot ask for.

It pins an omegaconf that pip 24.1 and later reject, a hydra that breaks on Python 3.12, and a
torchaudio that translation does not need and that would bring its own torch.
"""

import importlib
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

# What we need of the environment, as far as that shows without importing torch or fairseq.


FAIRSEQ, HYDRA, OMEGACONF = "0.12.2", "1.3.2", "2.3.0"
# Before it, `weights_only` does not keep a checkpoint from running code (CVE-2025-32434).
_TORCH_FOR_MODEL_FOLDERS = (2, 6)
_COMMANDS = ("wmt17", "fairseq-preprocess", "fairseq-train", "fairseq-generate")


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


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


def require_recent_torch() -> None:
    if problem := next(old_torch_problems(), None):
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


# What fairseq imports beyond our own requirements, by module.
_LIBRARIES = {
    "bitarray": ["bitarray"],
    "hydra": [f"hydra-core=={HYDRA}", f"omegaconf=={OMEGACONF}"],
}
_LINES_OF_AN_ERROR = 15


def is_needed() -> bool:
    return any(map(_is_missing, ("fairseq", *_LIBRARIES)))


def is_in_own_environment() -> bool:
    """A system's Python is changed only on request."""
    return sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir()


def require_environment() -> None:
    """All that the phase scripts need. fairseq is installed, if the environment is our own."""
    require_recent_torch()
    if is_needed() and is_in_own_environment():
        install_fairseq()
    for problem in recipe_problems():
        raise UserError(problem)


def install_fairseq() -> None:
    """Add what is missing. A fairseq or hydra that is there stays as it is."""
    libraries = [each for module in filter(_is_missing, _LIBRARIES) for each in _LIBRARIES[module]]
    if _is_missing("fairseq") and (problem := next(build_problems(), None)):
        raise UserError(problem)
    if libraries:
        _install(", ".join(libraries), libraries)
    if _is_missing("fairseq"):
        what = f"fairseq {FAIRSEQ}, which takes a few minutes to compile,"
        _install(what, ["--no-deps", f"fairseq=={FAIRSEQ}"])
    importlib.invalidate_caches()


def _is_missing(module: str) -> bool:
    return find_spec(module) is None


def _install(what: str, arguments: list[str]) -> None:
    command = [*_installer(), *arguments]
    print(f"Installing {what} into {sys.prefix}", file=sys.stderr, flush=True)
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        ending = "\n".join(result.stdout.splitlines()[-_LINES_OF_AN_ERROR:])
        raise UserError(
            f"{ending}\nThat install failed. To see all of its output, run: {shlex.join(command)}"
        )


def _installer() -> list[str]:
    if not _is_missing("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise UserError(
        f"This environment has no pip, and uv is not on PATH. Run: {sys.executable} -m ensurepip"
    )
