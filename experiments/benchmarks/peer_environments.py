"""The peers, installed apart from us."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from wmt17_plugin.errors import UserError

OPENNMT = "OpenNMT-py==3.5.1"
# Its requirements, less a torch older than ours: both must multiply with the same libraries.
_LIBRARIES = (
    "configargparse ctranslate2 fasttext-wheel numpy pyahocorasick pyonmttok pyyaml rapidfuzz "
    "sacrebleu six spacy"
)


def opennmt_python(work: Path) -> str:
    our_torch = os.environ.get("WMT17_TORCH", f"torch=={torch.__version__.partition('+')[0]}")
    return _python(work / "opennmt", OPENNMT, [our_torch, _LIBRARIES, f"--no-deps {OPENNMT}"])


def marian_and_ctranslate2_python(work: Path) -> str:
    return _python(work / "decoders", "Marian and CTranslate2", ["pymarian~=1.12 ctranslate2~=4.9"])


def _python(folder: Path, name: str, wanted: Sequence[str]) -> str:
    python = str(folder / "bin" / "python")
    stamp, log = folder / "installed", folder / "install.log"
    if stamp.exists() and stamp.read_text() == str(wanted):
        return python
    print(f"Installing {name} into {folder}. This takes a few minutes, once.", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    commands = [[sys.executable, "-m", "venv", str(folder)]]
    commands += [[python, "-m", "pip", "install", *each.split()] for each in wanted]
    with log.open("w") as output:
        for command in commands:
            if subprocess.run(command, stdout=output, stderr=output, check=False).returncode:
                raise UserError(f"Installing {name} failed. See {log}, and run this again.")
    stamp.write_text(str(wanted))
    return python
