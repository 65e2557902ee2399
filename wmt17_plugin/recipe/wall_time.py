"""How long a plan takes on one machine, where some stages run side by side."""

from collections.abc import Sequence
from typing import NamedTuple

from wmt17_plugin.recipe.engines.machine import Machine
from wmt17_plugin.recipe.estimates import Estimates
from wmt17_plugin.recipe.stage import Stage, Work

_REPORT_SECONDS = 6


class Slowness(NamedTuple):
    """Seconds on this machine, for each that the estimates give."""

    python: float
    network: float  # of a training, on all that it gets of the machine
    gpus: int


def wall_seconds(
    stages: Sequence[Stage], estimates: Estimates, machine: Machine, slowness: Slowness
) -> float:
    """As the runner would, it gives the next free lane to the first stage that is ready."""
    lanes, ends, waiting = [0.0] * machine.jobs, dict[Stage, float](), list(stages)

    def earliest(stage: Stage) -> float:
        return max([min(lanes), *(ends[need] for need in stage.needs)])

    while waiting:
        stage = min((s for s in waiting if all(n in ends for n in s.needs)), key=earliest)
        waiting.remove(stage)
        network = estimates.gpu_seconds if slowness.gpus else estimates.network_seconds
        start, work = earliest(stage), slowness.network * network(stage)
        shares = min(stage.most_shares, len(lanes)) if stage.work is Work.DECODING else 1
        ends[stage] = start
        for _ in range(max(1, shares)):
            lane = lanes.index(min(lanes))
            seconds = slowness.python * estimates.python_seconds(stage) + work / max(1, shares)
            lanes[lane] = max(start, lanes[lane]) + seconds
            ends[stage] = max(ends[stage], lanes[lane])
    return max(lanes) + slowness.python * _REPORT_SECONDS
