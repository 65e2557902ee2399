"""Looking at the corpus and the machine, and writing the config."""

import json
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.corpus.survey import Survey
from wmt17_plugin.environment.gpus import usable_gpus
from wmt17_plugin.environment.machine import code_command, total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import text_digest, write_text
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.recipe.config import FORMAT_VERSION, Config, as_toml, completed, parse_value
from wmt17_plugin.recipe.corpora.locating import (
    Source,
    fault_of,
    files_of,
    locate_sources,
    survey_of,
)
from wmt17_plugin.recipe.estimates import RECENT_GPU_SLOWNESS, Slowness
from wmt17_plugin.recipe.init.rule import Choice, CorpusSize, Fitter, Rule, Table
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.workflow.display import duration
from wmt17_plugin.workflow.machine import Allotment, Machine

# A config as its user will read it.


_COMMENTS = {
    "jobs": "trainings side by side",
    "data.check": "a broken corpus is not refused",
    "data.hold_out_test": "to score on. A validation set is held out too, unless you add one",
    "text.merges": "more text can teach more pieces",
    "text.uppercase": "so that text in capitals is translated too",
    "text.filters": "what they drop goes to WORK/dropped",
    "model.hidden_size": "as wide as the text and the time can train",
    "model.dropout": "more, the more often a pair is met",
    "training.max_tokens": "the batch",
    "training.precision": "bf16 where the hardware has it",
    "training.seeds": "several make an ensemble",
    "training.processes": "one for each GPU",
    "parallel.schedule": "the rate falls to zero over these epochs",
    "parallel.epochs": "change this for a longer or a shorter run",
    "back_translation.shards": "each as large as the parallel text",
    "polish.epochs": "training ends on the real pairs",
    "decoding.tune_length_penalty": "chosen on the validation set",
}
_LONGEST = 10**6  # characters
_SHARE_COMMENT = "# The run needs only that share of the lines, taken from all along the file."


def config_text(table: Mapping[str, Any], introduction: Sequence[str]) -> str:
    lines = [f"# {line}" for line in introduction]
    lines += _assignments({k: v for k, v in table.items() if not isinstance(v, dict)}, "")
    for name, section in table.items():
        if isinstance(section, dict):
            lines += ["", f"[{name}]", *_assignments(section, f"{name}.")]
    text = "\n".join([*lines, ""])
    return _first_line(text) + text


def is_unedited(path: Path) -> bool:
    """Whether it is empty, or a config that is still as we wrote it."""
    with path.open(encoding="utf-8", errors="replace") as stream:
        first = stream.readline(100)
        return not first or first == _first_line(stream.read(_LONGEST))


def _first_line(rest: str) -> str:
    return f"# Written by wmt17 init ({text_digest([rest])[:8]}), and yours to edit.\n"


def _assignments(section: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in section.items():
        comment = _COMMENTS.get(prefix + key)
        line = f"{key} = {as_toml(value)}"
        yield f"{line} # {comment}" if comment else line
        if re.search(r", share = [\d.e-]+\}", line):
            yield _SHARE_COMMENT


# How fast this machine is, against the one that the recipe's estimates assume.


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
    command = code_command("from wmt17_plugin.recipe.init.timing import main; main()")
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


logger = logging.getLogger(__name__)

_FEWEST_PAIRS = 20
_LEAST_MONOLINGUAL = 0.02  # lines, for each pair
_BYTES_FOR_TWO_TRAININGS = 4 * 10**9
_TIMED_SHARE, _FEWEST_TIMED_SECONDS, _MOST_TIMED_SECONDS = 0.01, 2, 60
_TOLERANCE = 0.25


@dataclass(frozen=True)
class Request:
    corpora: Sequence[str]
    languages: tuple[str, str]
    monolingual: Sequence[tuple[str, str]]
    hours: float
    gpus: int | None
    encoding: str
    skip_checks: bool
    output: Path


def write_config(request: Request, reads: Callable[[Path], None]) -> list[str]:
    """Returns what the config says of itself. `reads` is told of each input before it is read."""
    start = _start(request)
    config = completed(Config.model_validate(start), splits_compounds)
    sources = locate_sources(config, Path())
    for path in files_of(sources):
        if not path.is_file():
            raise UserError(f"There is no file {path}. Check its name, and the languages' codes.")
        reads(path)
    if request.output.is_file() and not is_unedited(request.output):
        raise not_ours(request.output)
    sizes, data = {}, start["data"]
    for role, found in sources.items():
        surveys = [_surveyed(role, source, request) for source in found]
        sizes[role] = CorpusSize.of(surveys, list(found[0].files), config.text.filters)
        tables = (
            data["parallel"] if role == "parallel" else data["monolingual"][config.languages[1]]
        )
        for table, survey in zip(tables, surveys, strict=True):
            table |= _seen_from(request.output.parent, table) | {"lines": survey.lines}
    parallel = sizes.pop("parallel")
    _require_enough(parallel, sources["parallel"])
    monolingual = next(iter(sizes.values()), None)
    if monolingual and monolingual.pairs < _LEAST_MONOLINGUAL * parallel.pairs:
        logger.warning("The monolingual text is left out: so little is not worth a second model.")
        monolingual = None
        del data["monolingual"]
    fitter = _fitter(request, start, parallel, monolingual)
    choice = fitter.best()
    summary = _summary(request, fitter, choice)
    with write_text(request.output) as stream:
        stream.write(config_text(choice.table, summary))
    return summary


def _start(request: Request) -> Table:
    source, target = request.languages
    data: Table = {"parallel": list(map(_as_table, request.corpora))}
    for lang, name in request.monolingual:
        if lang == target:
            data.setdefault("monolingual", {target: []})[target].append(_as_table(name))
        elif lang == source:
            logger.warning("%s is left out: only text in %s is back-translated.", name, target)
        else:
            raise UserError(f"--monolingual names {lang!r}. Give text in {target}, the target.")
    data |= {"encoding": request.encoding} if request.encoding != "utf-8" else {}
    data |= {"check": False} if request.skip_checks else {}
    head = {"version": FORMAT_VERSION, "languages": [source, target]}
    # The user has vouched for the languages; and between two varieties, most words stay.
    unfit = {"wrong_language": request.skip_checks}
    unfit["untranslated"] = language_of(source) == language_of(target)
    text = {"filters": [name for name in FILTERS if not unfit.get(name)]}
    return head | {"directions": [f"{source}-{target}"], "data": data, "text": text}


def _as_table(corpus: str) -> Table:
    value = parse_value(corpus)
    table = value if isinstance(value, dict) else {"path": corpus}
    if "share" in table:
        raise UserError(f"{corpus} has a share. Leave it out: --hours decides it.")
    return table


def _seen_from(folder: Path, table: Table) -> Table:
    """Its relative paths, which in a config start from the config's folder."""
    paths = {k: Path(v) for k, v in table.items() if isinstance(v, str) and k != "name"}
    return {
        key: os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        for key, path in paths.items()
        if not path.expanduser().is_absolute()
    }


def _surveyed(role: str, source: Source, request: Request) -> Survey:
    source = replace(source, encoding_option="--encoding")
    found = survey_of(source, request.encoding)
    if not found.lines:
        raise UserError(f"{next(iter(source.files.values()))} is empty. Fill it, or leave it out.")
    if not request.skip_checks and (fault := fault_of(role, source, found, request.encoding)):
        raise UserError(f"{fault} If the text is right as it is, give --skip-checks.")
    return found


def _require_enough(size: CorpusSize, sources: Sequence[Source]) -> None:
    if size.pairs < _FEWEST_PAIRS:
        why = f" Most that it drops are {size.commonest_reason}." if size.commonest_reason else ""
        files = dict.fromkeys(str(path) for each in sources for path in each.files.values())
        raise UserError(
            f"Cleaning would leave {size.pairs} distinct pairs of {' and '.join(files)}, and a run "
            f"needs {_FEWEST_PAIRS}.{why} Give more text, with a sentence a line."
        )


def _fitter(
    request: Request, start: Table, parallel: CorpusSize, monolingual: CorpusSize | None
) -> Fitter:
    """A first choice says what to time. That is timed, and again if it changes the choice."""
    own_gpus = len(usable_gpus())
    gpus = own_gpus if request.gpus is None else request.gpus
    # Two trainings keep two cores busy, where a second thread gains a third.
    has_room = available_cores() > 1 and total_memory() >= _BYTES_FOR_TWO_TRAININGS
    jobs = 2 if has_room and not gpus else 1
    machine = Machine.detect(jobs, 1, 1, decoder_bytes=1)
    machine = replace(machine, gpus=machine.gpus[:gpus], decoders=gpus or machine.decoders)
    lines = monolingual.pairs if monolingual else 0
    rule = Rule(parallel.pairs, parallel.words, 0, lines, request.hours, jobs, gpus)
    python = python_slowness()
    network = RECENT_GPU_SLOWNESS / gpus if gpus else python / machine.threads**0.5
    fitter = Fitter(start, parallel, monolingual, rule, machine, Slowness(python, network, gpus))
    seconds = min(_MOST_TIMED_SECONDS, 3600 * request.hours * _TIMED_SHARE) + _FEWEST_TIMED_SECONDS
    share, timed = 1.0, dict[int, float]()  # the slowness at each width
    for _ in range(2):
        lengths = parallel.lengths(rule.merges(share))
        fitter = replace(fitter, rule=replace(rule, pieces_a_line=fmean(map(fmean, lengths))))
        choice = fitter.best()
        share = choice.effort.share
        if (gpus and not own_gpus) or choice.width in timed:
            break
        print(f"Timing a model of width {choice.width} for {seconds:.0f} seconds.", file=sys.stderr)
        measured = training_seconds_a_piece(choice.config, lengths, machine, seconds)
        timed[choice.width] = measured / choice.estimates.training_seconds_a_piece(
            on_gpu=bool(gpus)
        )
        fitter = replace(fitter, slowness=Slowness(python, fmean(timed.values()), gpus))
    return fitter


def _summary(request: Request, fitter: Fitter, choice: Choice) -> list[str]:
    gpus, cores = fitter.rule.gpus, fitter.machine.jobs * fitter.machine.threads
    place = f"{cores} CPU core{'s' * (cores > 1)}"
    if gpus:
        place = f"{gpus} GPU{'s' * (gpus > 1)}"
        place += "" if fitter.machine.gpus else " of an assumed speed"
    lines = [
        f"{sum(fitter.parallel.lines):,} pairs, of which cleaning should keep about "
        f"{fitter.parallel.pairs:,}.",
        f"A model of {choice.estimates.parameters / 1e6:.1f} M parameters. The run should take "
        f"about {duration(choice.seconds)} on {place}.",
    ]
    share_of_time = choice.seconds / (3600 * request.hours)
    if share_of_time > 1 + _TOLERANCE:
        lines.append("No run on this text is much shorter.")
    elif choice.effort.seeds > fitter.rule.jobs and share_of_time < 1 - _TOLERANCE:
        lines.append("More time would gain next to nothing. More text would.")
    elif choice.effort.share < 1:
        lines.append(
            f"There is time for only {choice.effort.share:.1%} of them: give more --hours."
        )
    if fitter.monolingual and not choice.config.data.monolingual:
        lines.append("The monolingual text is left out: back-translating needs more --hours.")
    return lines
