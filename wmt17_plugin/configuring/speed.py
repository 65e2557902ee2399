"""How fast this machine is, against the one that the recipe's estimates assume."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from statistics import fmean, median

from wmt17_plugin.environment.interpreter import code_command
from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.engines.machine import Allotment, Machine

_QUANTILES = (0.5, 0.15, 0.85)  # of the pieces, by their pairs' lengths
_PYTHON_SECONDS = 0.014  # that `python_slowness` takes on that machine
_TRAINER_OVERHEAD = 1.1  # fairseq's batching, validating and saving, and shapes that are new


def python_slowness() -> float:
    """Starting a command and working on text go at the interpreter's speed."""
    times = []
    for _ in range(25):
        start = time.perf_counter()
        len({f"{number} words".upper().split()[0] for number in range(50_000)})
        times.append(time.perf_counter() - start)
    return median(times) / _PYTHON_SECONDS


def training_seconds_a_piece(
    config: Config, lengths: Sequence[tuple[int, ...]], machine: Machine, seconds: float
) -> float:
    """With as many trainings side by side as the run will have, since they slow each other."""
    training = config.training
    request = {
        "options": asdict(replace(config.model.options(), precision=training.precision)),
        "words": config.text.merges,
        "shapes": _batches(lengths, int(training.max_tokens or 0) // training.ranks),
        "seconds": seconds,
    }
    command = code_command("from wmt17_plugin.configuring.timing import main; main()")
    variables = os.environ | Allotment(machine.threads, machine.gpus[:1]).environment()

    def measure(_: int) -> float:
        done = subprocess.run(
            command, input=json.dumps(request), env=variables, text=True, capture_output=True
        )
        if done.returncode:
            cause = [f"status {done.returncode}", *done.stderr.splitlines()][-1]
            raise UserError(f"A trial of training failed here ({cause}). Run wmt17 doctor.")
        return float(done.stdout.split()[-1])

    with ThreadPoolExecutor(machine.jobs) as pool:
        return _TRAINER_OVERHEAD * fmean(pool.map(measure, range(machine.jobs))) / training.ranks


def _batches(lengths: Sequence[tuple[int, ...]], max_tokens: int) -> list[list[tuple[int, int]]]:
    """As fairseq's, whose pairs have sources of one length."""
    by_piece = sorted(source for source, _ in lengths for _ in range(source))
    batches = []
    for quantile in _QUANTILES:
        source = by_piece[int(quantile * len(by_piece))]
        target = round(fmean(row[1] for row in lengths if row[0] == source))
        batches.append([(source, target)] * max(1, max_tokens // max(source, target)))
    return batches
