"""Looking at the corpus and the machine, and writing the config."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from wmt17_plugin.configuring import speed
from wmt17_plugin.configuring.config_text import config_text, is_unedited
from wmt17_plugin.configuring.corpus_size import CorpusSize
from wmt17_plugin.configuring.fitting import Choice, Fitter, Table
from wmt17_plugin.configuring.rule import Rule
from wmt17_plugin.corpus.filters import FILTERS
from wmt17_plugin.corpus.survey import Survey
from wmt17_plugin.environment.gpus import usable_gpus
from wmt17_plugin.environment.memory import total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import write_text
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.recipe.config import FORMAT_VERSION, Config, completed
from wmt17_plugin.recipe.config_file import parse_value
from wmt17_plugin.recipe.engines.display import duration
from wmt17_plugin.recipe.engines.machine import Machine
from wmt17_plugin.recipe.estimates import RECENT_GPU_SLOWNESS
from wmt17_plugin.recipe.sources.checking import fault_of, survey_of
from wmt17_plugin.recipe.sources.locating import Source, files_of, locate_sources
from wmt17_plugin.recipe.wall_time import Slowness
from wmt17_plugin.text.learning import splits_compounds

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
    python = speed.python_slowness()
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
        measured = speed.training_seconds_a_piece(choice.config, lengths, machine, seconds)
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
