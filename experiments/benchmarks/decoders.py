"""Our default search against Marian and CTranslate2: in 8 bits, and with one shortlist for all."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from experiments.benchmarks.comparison import ratios, with_spread
from experiments.benchmarks.entrants import Entrant, Starter, require_equal_sizes, sizes_of
from experiments.benchmarks.sizes import SIZES, target_tokens
from experiments.benchmarks.worker import BEAM, Batch, Worker
from wmt17_plugin.fast.hardware import cpu_features
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.translation.backends import batch_size_for

_OURS = Entrant("ours, int8", "ours-shortlist", "int8")
_PACKED = "packed8avx512" if "avx512" in cpu_features() else "packed8avx2"
_INTGEMM = "intgemm8avx512vnni" if "vnni" in cpu_features() else "intgemm8"
_ENTRANTS = (
    _OURS,
    Entrant("Marian, packed8", "marian", _PACKED),
    Entrant("Marian, intgemm8", "marian", _INTGEMM),
    Entrant("CTranslate2, int8", "ctranslate2-shortlist", "int8"),
    Entrant("CTranslate2, int8, no shortlist", "ctranslate2", "int8"),
)
_SENTENCES = 96  # one batch of ours, and a whole number of any peer's
_BATCH_SIZES = (32, 48, 96), (32, 16, 8, 4)  # each series is followed for as long as it gains


def decoder_reports(starter: Starter, size_name: str, repeats: int) -> Iterator[str]:
    (batch,) = starter.workload.batches("decode", 1, _SENTENCES)
    shortest = min(map(len, batch.sources))  # Marian's output length is a multiple of the source's
    batch = replace(batch, sources=[each[:shortest] for each in batch.sources])
    with TemporaryDirectory(dir=starter.work) as folder, ExitStack() as stack:
        size, workers = SIZES[size_name], {}
        for entrant in (_OURS._replace(kind="ours", precision="fp32"), *_ENTRANTS[1:]):
            with closing(
                starter.start(entrant, size, Path(folder), entrant.kind == "ours")
            ) as maker:
                maker.run([])  # it writes the model, in memory that decoding does not need
        for entrant in _ENTRANTS:
            workers[entrant] = stack.enter_context(
                closing(starter.start(entrant, size, Path(folder), trains=False))
            )
        require_equal_sizes(sizes_of(workers))
        for job, beam in (("beam 5", BEAM), ("greedy", 1)):
            table = _compare(workers, replace(batch, beam=beam), repeats)
            words = f"{_SENTENCES} sentences of {len(batch.sources[0])} words"
            yield f"## {size_name} size, {job} with a synthetic shortlist: {words}\n\n{table}\n"


def _compare(workers: dict[Entrant, Worker], batch: Batch, repeats: int) -> str:
    sizes = {each: _best_batch_size(workers[each], batch) for each in workers if each != _OURS}
    longest = max(map(len, batch.sources))
    sizes[_OURS] = min(_SENTENCES, batch_size_for(longest, batch.beam, "cpu"))
    workers[_OURS].run(_split(batch, sizes[_OURS]))  # the others are warm by now
    order, runs = list(workers), {each: list[dict[str, float]]() for each in workers}
    for _ in range(repeats):
        for each in order:
            runs[each].append(workers[each].run(_split(batch, sizes[each])))
        order.reverse()
    seconds = {each: [run["seconds"] for run in runs[each]] for each in workers}
    rows = [
        [
            each.name,
            f"{runs[each][-1]['parameters'] / 1e6:.1f}",
            sizes[each],
            f"{target_tokens('decode', [batch]) / median(seconds[each]):,.0f}",
            with_spread(ratios(seconds[each], seconds[_OURS]), ".2f") if each != _OURS else "",
            f"{runs[each][-1]['working_peak'] / 1e6:,.0f}",
        ]
        for each in workers
    ]
    headers = ["System", "Weights, M", "Batch", "Target tokens/s", "Ours against it", "Peak MB"]
    return str(tabulate(rows, headers, "github", disable_numparse=True))


def _best_batch_size(worker: Worker, batch: Batch) -> int:
    """A small batch has a short list of words, and a large one has efficient products."""
    worker.run(_split(batch, 32)[:1])
    seconds: dict[int, float] = {}
    for series in _BATCH_SIZES:
        for size in series:
            if size not in seconds:
                first = _split(batch, size)[: max(1, 32 // size)]
                seconds[size] = worker.run(first)["seconds"] / max(32, size)
            if seconds[size] > min(seconds.values()):
                break
    return min(seconds, key=seconds.__getitem__)


def _split(batch: Batch, size: int) -> list[Batch]:
    parts = zip(chunks(batch.sources, size), chunks(batch.targets, size), strict=True)
    return [replace(batch, sources=sources, targets=targets) for sources, targets in parts]
