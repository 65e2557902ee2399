"""Starting each system at the width that gives it as many parameters as ours."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from experiments.benchmarks.peer_environments import marian_and_ctranslate2_python, opennmt_python
from experiments.benchmarks.sizes import Size
from experiments.benchmarks.worker import Setup, Worker
from experiments.benchmarks.workload import Workload
from wmt17_plugin.errors import UserError


class Entrant(NamedTuple):
    name: str
    kind: str  # the model, and after a hyphen how it is run
    precision: str = "fp32"

    @property
    def model(self) -> str:
        return self.kind.partition("-")[0]


@dataclass(frozen=True)
class Starter:
    workload: Workload
    work: Path
    device: str
    threads: int

    def start(self, entrant: Entrant, size: Size, checkpoints: Path, trains: bool) -> Worker:
        model, _, manner = entrant.kind.partition("-")
        peers = {
            "stock": size.stock,
            "opennmt": size.opennmt,
            "marian": size.marian,
            "ctranslate2": size.transformer,
        }
        step, embedding = 16, size.embedding
        if model == "marian":  # whose intgemm needs multiples of 64
            step, embedding = 64, 64 * math.ceil(embedding / 64)
        setup = Setup(
            layers=size.layers,
            hidden=size.matching_width(peers[model], step) if model in peers else size.hidden,
            embedding=embedding,
            dictionaries=str(self.workload.folder / ("cased" if model == "ours" else "lowercased")),
            checkpoint=str(checkpoints / model),
            precision=entrant.precision,
            device=self.device,
            threads=self.threads,
            trains=trains,
        )
        python, module = sys.executable, "fairseq"
        if model == "opennmt":
            python, module = opennmt_python(self.work), model
        elif model in ("marian", "ctranslate2"):
            python, module = marian_and_ctranslate2_python(self.work), model
        log = self.work / f"{entrant.kind}-{entrant.precision}.log"
        return Worker(
            python, f"experiments.benchmarks.{module}_system", [model, manner], setup, log
        )


def require_equal_sizes(counts: Mapping[str, float]) -> None:
    """Of each model's parameters."""
    if any(abs(count / counts["ours"] - 1) > 0.05 for count in counts.values()):
        raise UserError(f"A size is over 5% from ours: {counts}. Mend benchmarks/sizes.py.")


def sizes_of(workers: Mapping[Entrant, Worker]) -> dict[str, float]:
    return {each.model: worker.run([])["parameters"] for each, worker in workers.items()}
