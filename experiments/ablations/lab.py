"""Training and translating for the experiments. Whatever is on disk is not made again."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wmt17_plugin import Translator
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import file_digest, text_digest, value_digest, write_lines
from wmt17_plugin.translation.manifest import CHECKPOINT

SEEDS = 3
CORPORA = ("captions", "news")


def wmt17(*arguments: object) -> None:
    command = [sys.executable, "-m", "wmt17_plugin", *map(str, arguments)]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        raise UserError(f"wmt17 {arguments[0]} failed, for the reason above.")


@dataclass(frozen=True)
class Arm:
    """One setting's models, a seed each."""

    work: Path
    direction: str

    @cached_property
    def models(self) -> list[Path]:
        names = ["parallel", *(f"parallel-seed{seed}" for seed in range(2, SEEDS + 1))]
        return [self.work / "models" / self.direction / name for name in names]

    @property
    def languages(self) -> list[str]:
        return self.direction.split("-")

    def files(self, role: str) -> list[Path]:
        """The source and the reference of the earlier tests, or of the final one."""
        return [self.work / "corpus" / f"{role}.{lang}" for lang in self.languages]

    def final_test(self) -> list[list[str]]:
        return [list(read_lines(path)) for path in self.files("final")]


@dataclass(frozen=True)
class Lab:
    data: Path
    work: Path
    overrides: Sequence[str]
    corpora: Sequence[str]

    def train(self, corpus: str, direction: str, name: str, *settings: str) -> Arm:
        """`corpus` names a config here. Experiments that give one `name` share the models."""
        work = self.work / f"{corpus}-{direction}-{name}"
        assignments = [
            f"directions={direction}",
            f"training.seeds={SEEDS}",
            *self.overrides,
            *settings,
        ]
        wmt17(
            *("run", Path(__file__).with_name(f"{corpus}.toml"), "--data", self.data),
            *("--work", work, "--until", "parallel", *(f"--set={each}" for each in assignments)),
        )
        return Arm(work, direction)

    def translate(self, models: Sequence[Path], lines: Sequence[str]) -> list[list[str]]:
        """With each model apart."""
        found = []
        for model in models:
            path = self.place("translations", model, text_digest(lines))
            if not path.exists():
                write_lines(path, Translator(model, exact=True).translate(lines))
            found.append(list(read_lines(path)))
        return found

    def place(self, kind: str, model: Path, *inputs: object) -> Path:
        """For something that is made from a model's weights and these inputs."""
        return self.work / kind / value_digest([file_digest(model / CHECKPOINT), inputs])[:16]
