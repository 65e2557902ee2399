"""Working through a long stream in bounded memory, on several cores, with progress on stderr."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar
from weakref import WeakSet

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_SIZE = 2000
_worker_function: Callable[[Any], Any]

# A runtime's objects that have threads. A forked child would wait for those for ever, when it came
# to destroy its copy. So there they get a reference that is never given back.
THREADED = WeakSet[Any]()
os.register_at_fork(
    after_in_child=lambda: [ctypes.pythonapi.Py_IncRef(ctypes.py_object(x)) for x in THREADED]
)


def available_cores() -> int:
    """Within the affinity mask, and the quota that Docker's --cpus or Kubernetes sets."""
    from joblib import cpu_count  # here, so that the model loads without it

    return int(cpu_count())


def thread_count() -> int:
    """As OMP_NUM_THREADS says, which torch obeys too, or else one for each core."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() and int(given) else available_cores()


def progress_bar(label: str, total: int | None, unit: str = "lines", hidden: bool = False) -> Any:
    return _bar(desc=label, total=total, unit=f" {unit}", disable=hidden)


def byte_progress_bar(label: str, done: int, total: int | None) -> Any:
    return _bar(desc=label, total=total, initial=done, unit="B", unit_scale=True)


def with_progress(
    items: Iterable[Item], label: str, total: int | None = None, unit: str = "lines"
) -> Iterator[Item]:
    yield from _bar(iterable=iter(items), desc=label, total=total, unit=f" {unit}")


def _bar(**options: Any) -> Any:
    """A count on stderr. Short work stays silent, and a log gets few updates."""
    seconds = 0.2 if sys.stderr.isatty() else 5
    return tqdm(leave=False, delay=2, mininterval=seconds, miniters=1, **options)


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = 1
) -> Iterator[Result]:
    """`map` over forked workers, which read only a few chunks ahead of the consumer."""
    items = iter(items)
    first = list(islice(items, CHUNK_SIZE if workers > 1 else 0))
    if len(first) < CHUNK_SIZE:  # too few to be worth the processes
        yield from map(function, chain(first, items))
        return
    context = multiprocessing.get_context("fork")  # workers share models without pickling them
    with ProcessPoolExecutor(workers, context, _start_worker, (function,)) as pool:
        pending: deque[Future[list[Result]]] = deque()
        for batch in chain([first], chunks(items, CHUNK_SIZE)):
            pending.append(pool.submit(_map_chunk, batch))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    follow_parent()


def follow_parent() -> None:
    """In a worker: leave Ctrl-C for the parent to report, and end with it even if it is killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _map_chunk(chunk: list[Any]) -> list[Any]:
    return [_worker_function(item) for item in chunk]
