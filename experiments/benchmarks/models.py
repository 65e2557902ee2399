"""Training and decoding speed against the peers, with the repeats interleaved."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from tqdm import tqdm

from experiments.benchmarks.comparison import PEERS, UNFACTORED, Comparison
from experiments.benchmarks.entrants import Entrant, Starter, require_equal_sizes, sizes_of
from experiments.benchmarks.matrix_rate import best_rate
from experiments.benchmarks.sizes import SIZES, target_tokens
from experiments.benchmarks.worker import Batch, Worker
from wmt17_plugin.fast.hardware import supports

JOBS = {
    "train": "training",
    "decode": "batched beam-5 decoding",
    "single": "one sentence at a time",
}


ENTRANTS = (
    Entrant(PEERS[0], "stock"),
    Entrant(PEERS[1], "opennmt"),
    Entrant(PEERS[2], "marian"),
    Entrant("fairseq lstm, with our malloc setting", "stock-malloc"),
    Entrant("ours, fp32", "ours"),
    Entrant(UNFACTORED, "unfactored"),
    Entrant("ours, bf16", "ours", "bf16"),
    Entrant("ours, int8", "ours", "int8"),
)


@dataclass(frozen=True)
class ModelBenchmark:
    starter: Starter
    offline: bool
    repeats: int
    quick: bool

    def run(self, size_name: str) -> Iterator[Comparison]:
        size = SIZES[size_name]
        with TemporaryDirectory(dir=self.starter.work) as checkpoints:
            for jobs in (["train"], ["decode", "single"]):
                trains = jobs == ["train"]
                with ExitStack() as stack:
                    workers = {
                        each: stack.enter_context(
                            closing(self.starter.start(each, size, Path(checkpoints), trains))
                        )
                        for each in ENTRANTS
                        if self._takes_part(each, trains)
                    }
                    require_equal_sizes(sizes_of(workers))
                    for job in jobs:
                        yield self._compare(size_name, job, workers)

    def _takes_part(self, entrant: Entrant, trains: bool) -> bool:
        if entrant.kind == "stock-malloc":  # shows how much of our gain anyone could have
            return trains and self.starter.device == "cpu" and not self.quick
        if entrant.kind == "marian":  # decoders.py has its decoding
            return trains and self.starter.device == "cpu" and not self.offline and not self.quick
        if entrant.kind == "opennmt" and self.offline:
            return False
        is_possible = supports(entrant.precision, torch.device(self.starter.device))
        return is_possible and not (trains and entrant.precision == "int8")

    def _batches(self, size_name: str, job: str) -> list[Batch]:
        if job == "single":
            return self.starter.workload.batches(job, 1 if self.quick else 3)
        if self.quick and size_name == "paper":
            return self.starter.workload.batches(job, 10)[:1]  # short sentences
        return self.starter.workload.batches(job, 1)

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
                precision: best_rate(precision, self.starter.device, self.starter.threads)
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
