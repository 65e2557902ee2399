"""A system in a process of its own, which runs a job whenever it is asked.

The peers' environments import this too, so it needs nothing of ours.
"""

import gc
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

BEAM = 5


@dataclass(frozen=True)
class Batch:
    sources: list[list[str]]
    targets: list[list[str]]
    output_length: int  # forced on every translation, before its end mark
    beam: int = BEAM


@dataclass(frozen=True)
class Setup:
    layers: int
    hidden: int
    embedding: int
    dictionaries: str
    checkpoint: str  # written before training, and loaded for decoding
    precision: str
    device: str
    threads: int
    trains: bool


class System(Protocol):
    parameters: int

    def train(self, batch: Batch) -> None: ...

    def translate(self, batch: Batch) -> list[int]:
        """The length of each best translation, with its end mark."""


class Worker:
    """The driver's end."""

    def __init__(self, python: str, module: str, arguments: list[str], setup: Setup, log: Path):
        self._log = log
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(setup.threads))
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                [python, "-m", module, json.dumps(asdict(setup)), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=Path(__file__).parents[2],
                env=os.environ | threads,
            )

    def run(self, batches: list[Batch]) -> dict[str, float]:
        """`seconds`, `parameters`, and in bytes `peak` and `working_peak`."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(list(map(asdict, batches))), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            raise SystemExit(f"Error: a system under test failed. Its log is {self._log}.")
        figures: dict[str, float] = json.loads(answer)
        return figures

    def close(self) -> None:
        import psutil  # only the driver has it

        for child in psutil.Process(self._process.pid).children(recursive=True):
            child.kill()
        self._process.kill()
        self._process.wait()


def serve(build: Callable[[Setup, list[str]], System]) -> None:
    """The system's end."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the system prints goes to its log
    setup = Setup(**json.loads(sys.argv[1]))
    torch: Any = sys.modules.get("torch")  # which Marian and CTranslate2 do without
    if torch:
        torch.set_num_threads(setup.threads)
        torch.set_flush_denormal(True)
        torch.manual_seed(1)
    system = build(setup, sys.argv[2:])
    pid = getattr(system, "pid", os.getpid())  # of the process that does the work
    gc.collect()  # fairseq's loader leaves the checkpoint in a reference cycle
    peak = _peak_memory(torch, setup.device, pid, reset=True)
    for request in sys.stdin:
        batches = [Batch(**each) for each in json.loads(request)]
        start = time.perf_counter()
        for batch in batches:
            if setup.trains:
                system.train(batch)
            elif set(system.translate(batch)) != {batch.output_length + 1}:
                raise SystemExit("The translations do not have the forced length.")
        if setup.device == "cuda":
            torch.cuda.synchronize()
        seconds, working = time.perf_counter() - start, _peak_memory(torch, setup.device, pid)
        figures = {"seconds": seconds, "peak": max(peak, working), "working_peak": working}
        print(json.dumps(figures | {"parameters": system.parameters}), file=answers, flush=True)


def _peak_memory(torch: Any, device: str, pid: int, reset: bool = False) -> int:
    if device == "cuda":
        peak = int(torch.cuda.max_memory_allocated())
        if reset:
            torch.cuda.reset_peak_memory_stats()
        return peak
    if sys.platform == "linux":  # where getrusage would count the parent's memory too
        status = Path(f"/proc/{pid}/status").read_text()
        if reset:
            with suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text("5")
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
