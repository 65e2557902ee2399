"""What the start-up hook adds to a start of Python."""

import shutil
import subprocess
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

from wmt17_plugin import compat

STARTS = 300


def hook_report() -> str:
    """Two empty environments, one of which has the hook, start in turn."""
    with tempfile.TemporaryDirectory() as name:
        bare, hooked = Path(name, "bare"), Path(name, "hooked")
        for prefix in (bare, hooked):
            venv.create(prefix, symlinks=True)
        (libraries,) = hooked.glob("lib/python*/site-packages")
        for path in Path(compat.__file__).parent.glob("wmt17_startup.*"):
            shutil.copy(path, libraries)
        pairs = [(_start(bare), _start(hooked)) for _ in range(STARTS)]
    without, added = median(a for a, _ in pairs), median(b - a for a, b in pairs)
    return (
        f"## The start-up hook\n\nPython starts in {without:.1f} ms, and the hook adds "
        f"{added:.2f} ms (medians of {STARTS} pairs of starts).\n"
    )


def _start(prefix: Path) -> float:
    """In milliseconds."""
    began = time.perf_counter()
    subprocess.run([prefix / "bin" / "python", "-I", "-c", ""], check=True)
    return 1000 * (time.perf_counter() - began)
