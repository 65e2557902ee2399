"""Encoding and selection, as whole commands, with their start-up."""

import resource
import shlex
import subprocess
import sysconfig
import time
from pathlib import Path

from tabulate import tabulate

from experiments.benchmarks.comparison import ratios, with_spread
from experiments.benchmarks.workload import TRAINING_TEXT, corpus_file
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import count_lines, read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.io.streaming import available_cores

MERGES = 8000
POOL_COPIES = 20  # selection keeps nothing from line to line, so repeating lines does not help it


def text_report(data: Path, work: Path, repeats: int) -> str:
    _prepare(data, work)
    cores = sorted({1, available_cores()})
    encode = "wmt17 text encode model --lang de -i raw --workers"
    peer = "sacremoses -l de -j 1 -q tokenize -x <raw | subword-nmt apply-bpe -c model/bpe.codes"
    select = "wmt17 select pool --in-domain in-domain --top 0.25 --out chosen --workers"
    commands = {
        "sacremoses piped into subword-nmt": (peer, "raw"),
        **{f"wmt17 text encode, workers: {n}": (f"{encode} {n}", "raw") for n in cores},
        **{f"wmt17 select, workers: {n}": (f"{select} {n}", "pool") for n in cores},
    }
    rounds = [[_run(line, work) for line, _ in commands.values()] for _ in range(repeats)]
    timings, rows = [list(zip(*each, strict=True)) for each in zip(*rounds, strict=True)], []
    for (name, (_, source)), times in zip(commands.items(), timings, strict=True):
        lines = count_lines(work / source)
        speed = with_spread([lines / seconds for seconds in times[0]], ",.0f")
        against = [with_spread(ratios(*p), ".2f") for p in zip(timings[0], times, strict=True)]
        rows.append([name, f"{lines:,}", speed, *(against if source == "raw" else ("", ""))])
    headers = ["Command", "Lines", "Lines/s", "Against the pipe", "The same in CPU time"]
    return f"## German text\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n"


def _prepare(data: Path, work: Path) -> None:
    if (work / "pool").exists():
        return
    training = corpus_file(data, TRAINING_TEXT, "de")
    news = corpus_file(data, "newstest/newstest2008", "de")
    files = [training, *sorted(data.glob("newstest/*.de.gz"))]
    write_lines(work / "raw", (line for path in files for line in read_lines(path)))
    corpus, encode = shlex.quote(str(training)), "wmt17 text encode model --lang de"
    _run(f"wmt17 text learn --corpus de {corpus} --merges {MERGES} --out model", work)
    _run(f"{encode} -i {shlex.quote(str(news))} -o in-domain && {encode} -i raw -o encoded", work)
    write_lines(work / "pool", list(read_lines(work / "encoded")) * POOL_COPIES)


def _run(command: str, work: Path) -> tuple[float, float]:
    """Its seconds on the clock, and on all cores together: a pipe works on two."""
    script = f"set -o pipefail; PATH={shlex.quote(sysconfig.get_path('scripts'))}:$PATH; {command}"
    start, cpu_before = time.perf_counter(), _cpu_seconds()
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=work,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode:
        raise UserError(f"`{command}` failed in {work}:\n{result.stderr}")
    return time.perf_counter() - start, _cpu_seconds() - cpu_before


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
