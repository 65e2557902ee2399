"""Starting, stopping and comparing whole runs."""

import hashlib
import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import torch
from support import BIN

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types

_PATIENCE_SECONDS = 1200


def settings(*assignments):
    return [part for assignment in assignments for part in ("--set", assignment)]


def changed(before, after):
    """The stages of one plan that would run again after the other."""
    return {n for n, s in after.by_name.items() if s.cache_key != before.by_name[n].cache_key}


def results_in(work):
    return json.loads((work / "report" / "results.json").read_text())


def outcome_of(work):
    """Every model's weights, every translation and every figure but the times."""
    allow_checkpoint_types()
    results = results_in(work)
    outcome = {key: results[key] for key in ("scores", "filtering", "unfinished")}
    outcome["epochs"] = [row | {"seconds": None} for row in results["epochs"]]
    for path in work.glob("models/**/model.pt"):
        weights = b"".join(each.numpy().tobytes() for each in torch.load(path)["model"].values())
        outcome[str(path.relative_to(work))] = hashlib.sha256(weights).hexdigest()
    for path in (*work.glob("translations/*/*/*.*"), *work.glob("back-translated/*/text.*")):
        outcome[str(path.relative_to(work))] = path.read_text()
    return outcome


def _as_a_new_job():
    os.setpgrp()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # tests started with & inherit it as ignored


@contextmanager
def started(command, log):
    """`wmt17`, in a process group of its own, as a shell starts it."""
    with log.open("ab") as stream:
        line = [BIN / "wmt17", *command]
        process = subprocess.Popen(line, stdout=stream, stderr=stream, preexec_fn=_as_a_new_job)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_until(condition, process=None):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert process is None or process.poll() is None, "the run ended first"
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def processes_in(work):
    """Every stage's processes have the work folder as their current one."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(work):
                found.append(process)
    return found
