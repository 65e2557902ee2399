"""Installing fairseq without its pins, which a package's own requirements cannot ask for.

It pins an omegaconf that pip 24.1 and later reject, a hydra that breaks on Python 3.12, and a
torchaudio that translation does not need and that would bring its own torch.
"""

import importlib
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from wmt17_plugin.environment.requirements import (
    FAIRSEQ,
    HYDRA,
    OMEGACONF,
    build_problems,
    recipe_problems,
    require_recent_torch,
)
from wmt17_plugin.errors import UserError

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
