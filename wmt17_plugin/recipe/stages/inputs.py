"""What stages are made from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.sources.corpora import Corpora
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.workload import Workload
from wmt17_plugin.translation.manifest import CHECKPOINT


@dataclass(frozen=True)
class Variant:
    """Which of a direction's several runs of a script. The last round and first seed go unnamed."""

    direction: str
    early_round: int = 0
    member: int = 1

    @property
    def source(self) -> str:
        return self.direction.partition("-")[0]

    @property
    def target(self) -> str:
        return self.direction.partition("-")[2]

    @property
    def round_suffix(self) -> str:
        return f"-round{self.early_round}" * bool(self.early_round)

    @property
    def suffix(self) -> str:
        return self.round_suffix + f"-seed{self.member}" * (self.member > 1)

    @property
    def arguments(self) -> tuple[str, ...]:
        return (self.direction, self.suffix[1:]) if self.suffix else (self.direction,)


@dataclass(frozen=True)
class Model:
    """A model folder to come."""

    stage: Stage
    folder: str
    seen_text: tuple[str, ...]
    runs: tuple[str, ...] = ()  # the trainings of its phase, by their folders' names
    members: int = 0  # of an ensemble

    @property
    def direction(self) -> str:
        return self.stage.arguments[0]

    @property
    def name(self) -> str:
        return self.folder.rpartition("/")[2]

    @property
    def checkpoints(self) -> str:
        """As fairseq's --path."""
        folders = [f"{self.folder}/{n + 1}" for n in range(self.members)] or [self.folder]
        return ":".join(f"{folder}/{CHECKPOINT}" for folder in folders)


@dataclass(frozen=True)
class Inputs:
    config: Config
    corpora: Corpora

    @property
    def test_roles(self) -> list[str]:
        return [role for role in ("earlier", "final") if role in self.corpora]

    def digests(self, roles: Iterable[str], languages: Iterable[str]) -> dict[str, list[str]]:
        """The digests of the parts of each corpus file that exists among these."""
        return {
            f"corpus/{role}.{lang}": [part.digests[lang] for part in self.corpora[role]]
            for role in roles
            for lang in languages
            if role in self.corpora and lang in self.corpora[role][0].digests
        }

    def workload(self, direction: str) -> Workload:
        return Workload(self.config, self.corpora, direction)


def seen_with(seen: Iterable[str], digests: Mapping[str, list[str]]) -> tuple[str, ...]:
    return tuple(sorted({*seen, *(digest for each in digests.values() for digest in each)}))
