"""Copies of the checkout, and the environments that they are installed into."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import ROOT


def copy_of_the_checkout(folder):
    """With no .venv."""
    for name in ("scripts", "wmt17_plugin"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "setup.py",
        "pyproject.toml",
        "README.md",
        "MANIFEST.in",
        "requirements-serve.txt",
        "requirements-translate.txt",
    ):
        shutil.copy(ROOT / name, folder)
    return folder


@dataclass
class Environment:
    prefix: Path
    folder: Path  # the user's current one

    def run(self, *command, stdin=""):
        """As after activating it. Returns stdout."""
        variables = os.environ | {"PATH": f"{self.prefix / 'bin'}:{os.defpath}"}
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=variables,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-3000:]
        return result.stdout

    def files(self):
        """Each file's path, size and time, and any folder of ours. Others' bytecode is left out."""
        found = set()
        for parent, folders, names in os.walk(self.prefix):
            found |= {(Path(parent, name),) for name in folders if "wmt17" in name}
            for path in (Path(parent, name) for name in names):
                if path.suffix != ".pyc" or "wmt17" in path.name:
                    found.add((path, path.lstat().st_size, path.lstat().st_mtime_ns))
        return found

    def stock_losses(self, data_bin, *options):
        """The loss and the gradient's norm at each update of a stock transformer."""
        output = self.run(
            *("fairseq-train", data_bin, "--arch", "transformer_tiny", "--optimizer", "adam"),
            *("--lr", 0.01, "--batch-size", 8, "--max-epoch", 3, "--num-workers", 0, "--no-save"),
            *("--log-format", "json", "--log-interval", 1, "--save-dir", "stock", *options),
        )
        rows = [json.loads(x[x.index("{") :]) for x in output.split("\n") if '"update": ' in x]
        assert len(rows) == 6
        return [(row["loss"], row["gnorm"]) for row in rows]
