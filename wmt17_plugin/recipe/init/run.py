"""Surveying the corpus, timing the machine, and writing the config that the rule chooses."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.corpus.survey import Survey
from wmt17_plugin.environment.machine import module_command, total_memory, usable_gpus
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import text_digest, write_text
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.recipe.config import as_toml, checked, parse_value, resolve
from wmt17_plugin.recipe.corpora import locating
from wmt17_plugin.recipe.corpora.parts import EVALUATION
from wmt17_plugin.recipe.corpora.sizing import CorpusSize
from wmt17_plugin.recipe.estimator import RECENT_GPU_SLOWDOWN
from wmt17_plugin.recipe.init.rule import MAX_LENGTH, Choice, Rule, Table
from wmt17_plugin.recipe.settings import FORMAT_VERSION
from wmt17_plugin.workflow.display import duration
from wmt17_plugin.workflow.machine import Allotment, Machine

logger = logging.getLogger(__name__)

_FEWEST_PAIRS = 20
_LEAST_MONOLINGUAL = 0.02  # lines, for each pair
_SPARE_LINES = 1.3  # monolingual ones that are cleaned, for each that is back-translated
_SPARE_PAIRS = 1.5  # that are prepared for each that there is time for, should the run be faster
_SMALL_CORPUS = 1000  # lines. One of these beside a large one is taken whole
_BYTES_FOR_TWO_TRAININGS = 4 * 10**9
_TRAINER_OVERHEAD = 1.1  # fairseq's batching, validating and saving, and shapes that are new
_COMMENTS = {
    "jobs": "trainings side by side",
    "data.check": "a broken corpus is not refused",
    "data.evaluation": "only scored, and kept out of the training text",
    "data.hold_out_test": "to score on. A validation set is held out too, unless you add one",
    "text.merges": "more text can teach more subwords",
    "text.uppercase": "so that text in capitals is translated too",
    "text.filters": "what they drop goes to WORK/dropped",
    "model.hidden_size": "as wide as the text and the time can train",
    "model.dropout": "more, the more often a pair is met",
    "training.max_tokens": "the batch",
    "training.precision": "bf16 where the hardware has it",
    "training.hours": "the run fits its length to this, unless you give parallel.epochs",
    "training.seeds": "several make an ensemble",
    "training.processes": "one for each GPU",
    "parallel.schedule": "the learning rate falls to zero",
    "parallel.epochs": "change this for a longer or a shorter run",
    "back_translation.shards": "each as large as the parallel text",
    "polish.epochs": "training ends on the real pairs",
    "distill.epochs": "of a fast student, on the best model's translations",
    "decoding.tune_length_penalty": "chosen on the validation set",
}


def write_config(
    start: Table, hours: float, gpus: int | None, output: Path, reads: Callable[[Path], None]
) -> list[str]:
    """Complete the config that `first_settings` began, and return what it says of itself.

    `reads` is told of each input before it is read.
    """
    config, data, (source, target) = resolve(checked(start)), start["data"], start["languages"]
    sources = locating.locate_sources(config, Path())
    locating.require_files(sources, "Check its name, and the languages' codes.")
    for path in locating.files_of(sources):
        reads(path)
    if output.is_file() and not _is_unedited(output):
        raise not_ours(output)

    def size_of(role: str, tables: list[Table]) -> CorpusSize:
        surveys = [_checked_survey(role, source, config.data.check) for source in sources[role]]
        for table, survey in zip(tables, surveys, strict=True):
            table |= _paths_from(output.parent, table) | {"lines": survey.lines}
        return CorpusSize(surveys, list(sources[role][0].files), config.text)

    if EVALUATION in data:
        size_of(EVALUATION, data[EVALUATION])  # which checks them, and sets their paths
    parallel, texts = size_of("parallel", data["parallel"]), data["monolingual"][target]
    if parallel.kept < _FEWEST_PAIRS:
        reason, files = parallel.commonest_reason, locating.describe_files(sources["parallel"])
        why = f" Most that it drops are {reason}." if reason else ""
        raise UserError(
            f"Cleaning would leave {parallel.kept} distinct pairs of {files}, and a run needs "
            f"{_FEWEST_PAIRS}.{why} Give more text, with a sentence a line."
        )
    monolingual = size_of(f"mono-{target}", texts).kept if texts else 0
    if texts and monolingual < _LEAST_MONOLINGUAL * parallel.kept:
        logger.warning("The monolingual text is left out: so little is not worth a second model.")
        monolingual = 0
    to_distil = data["monolingual"].get(source, [])
    distilled = size_of(f"mono-{source}", to_distil).kept if to_distil else 0
    gpus, taught = gpus or len(usable_gpus()), distilled if "distill" in start else None
    rule, machine = _timed_rule(parallel, monolingual, hours, gpus, taught)
    choice = rule.best()
    spare = 1 if "distill" in start else _SPARE_PAIRS  # a student's time grows with all of P
    _take(spare * choice.budget.fraction, data["parallel"])
    _take(choice.budget.fraction * parallel.kept / max(1, distilled), to_distil)
    if choice.synthetic:
        _take(_SPARE_LINES * choice.synthetic / monolingual, texts)
    else:
        del data["monolingual"][target]
    if not data["monolingual"]:
        del data["monolingual"]
    settings, summary = choice.settings, list(_summary(parallel, rule, choice, machine))
    own_sample = {} if EVALUATION in data else settings["data"]
    both = {"data": data | own_sample, "text": settings["text"] | start["text"]}
    start.pop("distill", None)  # which then comes in its place among the phases
    text = "".join(f"{line}\n" for line in _toml(start | settings | both, summary))
    with write_text(output) as stream:
        stream.write(_first_line(text) + text)
    return summary


def first_settings(
    corpora: Sequence[str],
    languages: tuple[str, str],
    monolingual: Sequence[tuple[str, str]],
    tests: Sequence[str],
    encoding: str,
    skip_checks: bool,
    student: bool,
) -> Table:
    """The part of the config that the command line alone decides."""
    source, target = languages
    data: Table = {"parallel": list(map(_as_table, corpora)), "monolingual": {target: []}}
    for lang, name in monolingual:
        if lang == target or (lang == source and student):
            data["monolingual"].setdefault(lang, []).append(_as_table(name))
        elif lang == source:
            logger.warning("%s is left out: only a --student learns from text in %s.", name, lang)
        else:
            raise UserError(f"--monolingual names {lang!r}. Give text in {target}, the target.")
    data |= {EVALUATION: list(map(_as_table, tests))} if tests else {}
    data |= {"encoding": encoding} if encoding != "utf-8" else {}
    data |= {"check": False} if skip_checks else {}
    head = {"version": FORMAT_VERSION, "languages": [source, target]}
    # The user has vouched for the languages; and between two varieties, most words stay.
    unfit = {"wrong_language": skip_checks}
    unfit["untranslated"] = language_of(source) == language_of(target)
    text = {"max_length": MAX_LENGTH, "filters": [name for name in FILTERS if not unfit.get(name)]}
    rest: Table = {"directions": [f"{source}-{target}"], "data": data, "text": text}
    return head | rest | ({"distill": {"epochs": 1}} if student else {})


def _as_table(corpus: str) -> Table:
    value = parse_value(corpus)
    table = value if isinstance(value, dict) else {"path": corpus}
    if "share" in table:
        raise UserError(f"{corpus} has a share. Leave it out: --hours decides it.")
    return table


def _paths_from(folder: Path, table: Table) -> Table:
    """A corpus's relative paths, which in a config start from the config's folder."""
    paths = {k: Path(v) for k, v in table.items() if isinstance(v, str) and k != "name"}
    return {
        key: os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        for key, path in paths.items()
        if not path.expanduser().is_absolute()
    }


def _take(fraction: float, tables: Sequence[Table]) -> None:
    fraction = float(f"{fraction:.2g}")
    for table in tables:
        if fraction < 1 and table["lines"] > _SMALL_CORPUS:
            table["share"] = fraction


def _checked_survey(role: str, source: locating.Source, checks: bool) -> Survey:
    source = replace(source, encoding_option="--encoding")
    survey = locating.survey_of(source)
    if not survey.lines:
        raise UserError(f"{next(iter(source.files.values()))} is empty. Fill it, or leave it out.")
    if checks and (fault := locating.fault_of(role, source, survey)):
        raise UserError(f"{fault} If the text is right as it is, give --skip-checks.")
    return survey


def _timed_rule(
    parallel: CorpusSize, monolingual: int, hours: float, gpus: int, distilled: int | None
) -> tuple[Rule, Machine]:
    """A guess at the speed chooses a model to time. If the result favours another, time it too."""
    # Two trainings keep two cores busy, where a second thread gains a third.
    has_room = available_cores() > 1 and total_memory() >= _BYTES_FOR_TWO_TRAININGS
    jobs = 2 if has_room and not gpus else 1
    machine = Machine.detect(jobs, 1, 1, decoder_bytes=1)
    guess = RECENT_GPU_SLOWDOWN / gpus if gpus else machine.threads**-0.5
    rule = Rule(parallel.kept, monolingual, parallel.line_bytes, hours, jobs, gpus, guess)
    rule = replace(rule, distilled=distilled)
    seconds = 2 + min(60, 0.01 * 3600 * hours)
    fraction, slowdowns = 1.0, dict[int, float]()  # by width
    for _ in range(2):
        lengths = parallel.lengths(rule.merges(fraction), MAX_LENGTH)
        rule = replace(rule, subwords_per_line=fmean(map(fmean, lengths)))
        choice = rule.best()
        if (gpus and not machine.gpus) or choice.width in slowdowns:
            break
        print(f"Timing a model of width {choice.width} for {seconds:.0f} seconds.", file=sys.stderr)
        measured = seconds_per_subword(choice.settings, lengths, machine, seconds)
        slowdowns[choice.width] = measured / choice.estimator.seconds_per_subword(bool(gpus))
        rule, fraction = replace(rule, slowdown=fmean(slowdowns.values())), choice.budget.fraction
    return rule, machine


def seconds_per_subword(
    settings: Table, lengths: Sequence[tuple[int, ...]], machine: Machine, seconds: float
) -> float:
    """Time as many trainings side by side as the run will have, since they slow each other."""
    trial = json.dumps({"settings": settings, "lengths": lengths, "seconds": seconds})
    command = module_command("wmt17_plugin.recipe.init.timing")
    variables = os.environ | Allotment(machine.threads, machine.gpus[:1]).environment()

    def measure(text: str) -> float:
        done = subprocess.run(command, input=text, env=variables, text=True, capture_output=True)
        if done.returncode:
            cause = [f"status {done.returncode}", *done.stderr.splitlines()][-1]
            raise UserError(f"A trial of training failed here ({cause}). Run wmt17 doctor.")
        return float(done.stdout.split()[-1])

    with ThreadPoolExecutor(machine.jobs) as pool:
        return _TRAINER_OVERHEAD * fmean(pool.map(measure, [trial] * machine.jobs))


def _summary(parallel: CorpusSize, rule: Rule, choice: Choice, machine: Machine) -> Iterator[str]:
    count = rule.gpus or machine.jobs * machine.threads
    place = f"{count} {'GPU' if rule.gpus else 'CPU core'}{'s' * (count > 1)}"
    if rule.gpus and not machine.gpus:
        place += " of an assumed speed"
    yield f"{parallel.lines:,} pairs, of which cleaning should keep about {parallel.kept:,}."
    yield (
        f"A model of {choice.estimator.network.parameters / 1e6:.1f} M parameters. The run should "
        f"take about {duration(choice.seconds)} on {place}."
    )
    fraction_of_hours = choice.seconds / (3600 * rule.hours)
    if fraction_of_hours > 1.25:
        yield "No run on this text is much shorter."
    elif choice.budget.seeds > rule.jobs and fraction_of_hours < 0.75:
        yield "More time would gain next to nothing. More text would."
    elif choice.budget.fraction < 1:
        yield f"There is time for only {choice.budget.fraction:.1%} of them: give more --hours."
    if rule.monolingual and not choice.synthetic:
        yield "The monolingual text is left out: back-translating needs more --hours."


def _toml(table: Table, introduction: Sequence[str]) -> Iterator[str]:
    """The lines of the config, with a comment on each key that needs one."""
    yield from (f"# {line}" for line in introduction)
    top = {key: value for key, value in table.items() if not isinstance(value, dict)}
    for name, section in ({"": top} | {k: v for k, v in table.items() if k not in top}).items():
        if name:
            yield f"\n[{name}]"
        for key, value in section.items():
            line, comment = f"{key} = {as_toml(value)}", _COMMENTS.get(f"{name}.{key}".lstrip("."))
            yield f"{line} # {comment}" if comment else line
            if ", share = " in line:
                yield "# The run needs only that share of the lines, taken from all along the file."


def _first_line(rest: str) -> str:
    return f"# Written by wmt17 init ({text_digest([rest])[:8]}), and yours to edit.\n"


def _is_unedited(path: Path) -> bool:
    """True if the file is empty, or a config that is still as we wrote it."""
    with path.open(encoding="utf-8", errors="replace") as stream:
        first = stream.readline(100)
        return not first or first == _first_line(stream.read(10**6))
