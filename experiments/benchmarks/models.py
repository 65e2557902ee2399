"""Training and decoding speed against the peers, with the repeats interleaved."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from tqdm import tqdm

from experiments.benchmarks.comparison import PEERS, UNFACTORED, Comparison
from experiments.benchmarks.matrix_rate import best_rate
from experiments.benchmarks.sizes import SIZES, Size, target_tokens
from experiments.benchmarks.worker import Batch, Setup, Worker
from experiments.benchmarks.workload import Workload
from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.fast.hardware import supports

JOBS = {
    "train": "training",
    "decode": "batched beam-5 decoding",
    "single": "one sentence at a time",
}


class Entrant(NamedTuple):
    name: str
    kind: str
    precision: str = "fp32"


ENTRANTS = (
    Entrant(PEERS[0], "stock"),
    Entrant(PEERS[1], "opennmt"),
    Entrant("fairseq lstm, with our malloc setting", "stock-malloc"),
    Entrant("ours, fp32", "ours"),
    Entrant(UNFACTORED, "unfactored"),
    Entrant("ours, bf16", "ours", "bf16"),
    Entrant("ours, int8", "ours", "int8"),
)


@dataclass(frozen=True)
class ModelBenchmark:
    workload: Workload
    work: Path
    opennmt_python: str | None
    device: str
    threads: int
    repeats: int
    quick: bool

    def run(self, size_name: str) -> Iterator[Comparison]:
        with TemporaryDirectory(dir=self.work) as checkpoints:
            for jobs in (["train"], ["decode", "single"]):
                trains = jobs == ["train"]
                with ExitStack() as stack:
                    workers = {
                        each: stack.enter_context(
                            closing(self._start(each, SIZES[size_name], Path(checkpoints), trains))
                        )
                        for each in ENTRANTS
                        if self._takes_part(each, trains)
                    }
                    _require_equal_sizes([each.run([])["parameters"] for each in workers.values()])
                    for job in jobs:
                        yield self._compare(size_name, job, workers)

    def _takes_part(self, entrant: Entrant, trains: bool) -> bool:
        if entrant.kind == "stock-malloc":  # shows how much of our gain anyone could have
            return trains and self.device == "cpu" and not self.quick
        if entrant.kind == "opennmt" and not self.opennmt_python:
            return False
        is_possible = supports(entrant.precision, torch.device(self.device))
        return is_possible and not (trains and entrant.precision == "int8")

    def _start(self, entrant: Entrant, size: Size, checkpoints: Path, trains: bool) -> Worker:
        peers = {"stock": size.stock, "stock-malloc": size.stock, "opennmt": size.opennmt}
        kind = entrant.kind
        setup = Setup(
            layers=size.layers,
            hidden=size.matching_width(peers[kind]) if kind in peers else size.hidden,
            embedding=size.embedding,
            dictionaries=str(self.workload.folder / ("cased" if kind == "ours" else "lowercased")),
            checkpoint=str(checkpoints / f"{kind}.pt"),
            precision=entrant.precision,
            device=self.device,
            threads=self.threads,
            trains=trains,
        )
        log = self.work / f"{kind}-{entrant.precision}.log"
        if kind == "opennmt" and self.opennmt_python:
            return Worker(
                self.opennmt_python, "experiments.benchmarks.opennmt_system", [], setup, log
            )
        return Worker(sys.executable, "experiments.benchmarks.fairseq_system", [kind], setup, log)

    def _batches(self, size_name: str, job: str) -> list[Batch]:
        if job == "single":
            return self.workload.batches(job, 1 if self.quick else 3)
        if self.quick and size_name == "paper":
            return self.workload.batches(job, 10)[:1]  # short sentences
        return self.workload.batches(job, 1)

    def _compare(self, size_name: str, job: str, workers: dict[Entrant, Worker]) -> Comparison:
        batches, title = self._batches(size_name, job), f"{size_name} size, {JOBS[job]}"
        operations = SIZES[size_name].operations(job, batches)
        comparison = Comparison(title, target_tokens(job, batches), operations, _describe(batches))
        # Only a whole batch grows the heap to its full size, and meets every shape.
        warm_up = [_shortened(batches[0])] if self.quick else batches
        for worker in workers.values():
            worker.run(warm_up)
        order = list(workers)
        for _ in tqdm(range(self.repeats), title, leave=False):
            seconds, figures = dict.fromkeys(order, 0.0), {}
            for batch in batches:  # the machine's speed drifts, so the turns are kept short
                for entrant in order:
                    figures[entrant] = workers[entrant].run([batch])
                    seconds[entrant] += figures[entrant]["seconds"]
                order.reverse()
            rates = {
                precision: best_rate(precision, self.device, self.threads)
                for precision in {each.precision for each in workers}
            }
            for each in workers:
                comparison.add(each.name, seconds[each], figures[each], rates[each.precision])
        return comparison


def _shortened(batch: Batch) -> Batch:
    """Enough to load code and pack weights, where a whole batch would take many seconds."""
    sources, targets = ([each[:2] for each in side] for side in (batch.sources, batch.targets))
    return replace(batch, sources=sources, targets=targets, output_length=2)


def _describe(batches: list[Batch]) -> str:
    lengths = ", ".join(str(max(map(len, batch.sources))) for batch in batches)
    return f"batches of {len(batches[0].sources)}, with sources of {lengths} words"


def _require_equal_sizes(counts: list[float]) -> None:
    if max(counts) > 1.05 * min(counts):
        raise UserError(
            f"The parameter counts {counts} differ by over 5%. Mend benchmarks/sizes.py."
        )
