"""Checking a config's architecture and flags with fairseq itself, before any work.

fairseq parses the flags, builds the model, and validates and translates a made-up sentence. A
start model's architecture is read here too, since the config takes it over.
"""

import difflib
import logging
import multiprocessing
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.environment.installer import require_environment
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.protect.source import LONGEST_SENTENCE
from wmt17_plugin.recipe import fairseq_flags, user_models
from wmt17_plugin.recipe.config import Config, resolve
from wmt17_plugin.recipe.fairseq_flags import names_in, without
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases import polish, synthetic
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import SettingError
from wmt17_plugin.recipe.stages import ModelInfo, NamedFile, Setup
from wmt17_plugin.recipe.user_models import UserModel
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.workflow.records import Revisions

_NAMES_A_FILE = re.compile(r"--.*(path|file|checkpoint|config|yaml|json)")
_HAS_AN_EXTENSION = re.compile(r"[\w ./~-]+\.[A-Za-z]\w*")  # which 0.15 has not
_OUTPUTS = ("--log-file",)  # which stay relative to the work folder
_CHARACTERS = 200  # that a dictionary has beside its merges


def resolve_with_fairseq(
    given: Config, folders: Sequence[Path], work: Path, runs_the_model: bool = True
) -> tuple[Config, ModelInfo]:
    """The resolved config, once fairseq has accepted it. A path may start in any of `folders`."""
    model, training = given.model, given.training
    has_flags = any(given.user_flags.values())
    if model.is_ours and not (has_flags or model.user_dir or training.start_from):
        return resolve(given), ModelInfo()  # without importing fairseq, which takes seconds
    require_environment()

    def find(name: str) -> Path:
        paths = [folder / Path(name).expanduser() for folder in folders]
        return next((path for path in paths if path.exists()), paths[0])

    starts = user_models.load_start_models(training.start_from, given.languages, find)
    for start in starts.values():
        if start.folder.is_relative_to(work.resolve()):
            problem = f"is inside {work}, where the run may replace it. Give another --work folder."
            raise SettingError(user_models.KEY, problem)
        source = start.direction.partition("-")[0]
        back_translates = given.data.monolingual.get(source) and not given.data.reverse_model
        if given.directions and start.direction not in given.directions and not back_translates:
            problem = f"translates {start.direction}, which this run does not train."
            raise SettingError(user_models.KEY, f"{problem} Check `directions`.")
    user_dir = find(model.user_dir).resolve() if model.user_dir else None
    if user_dir and not user_dir.is_dir():
        raise SettingError("model.user_dir", f"is not a folder: {user_dir}. Check the path.")
    info = ModelInfo(starts, user_dir=user_dir, files=dict(_named_files(given, find)))
    # In a process that ends: this one lives for weeks, and should not hold torch or a model.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_validate, given, info, work, runs_the_model).result()


def _named_files(config: Config, find: Callable[[str], Path]) -> Iterator[tuple[str, NamedFile]]:
    for key, flags in config.user_flags.items():
        for flag in flags:
            name, _, value = flag.partition("=")
            is_a_path = _NAMES_A_FILE.fullmatch(name) or _HAS_AN_EXTENSION.fullmatch(value)
            if not value or not is_a_path or name in _OUTPUTS:
                continue
            if (path := find(value)).exists():
                digest = file_digest(path) if path.is_file() else ""
                yield flag, NamedFile(f"{name}={path.resolve()}", digest)
            elif name.endswith("-path"):
                raise SettingError(key, f"has {name}, but there is no {path}. Check the path.")


def _validate(given: Config, info: ModelInfo, work: Path, runs: bool) -> tuple[Config, ModelInfo]:
    logging.disable(logging.WARNING)  # fairseq's, from its import on
    warnings.simplefilter("ignore")
    from wmt17_plugin.plugin import flags as fairseq

    with _blaming("model.user_dir", "cannot be imported"):
        architectures = fairseq.begin(info.user_dir)
    if info.start_models:
        config = _resolved_from_start_model(given, info, architectures)
    elif (arch := given.model.arch) in architectures:
        config = resolve(given)
    else:
        hint = f"{_did_you_mean(arch, architectures)}One of your own needs model.user_dir."
        raise SettingError("model.arch", f"is {arch!r}, which fairseq does not know. {hint}")
    info = replace(info, optimizer_flags=_check_names(config, given.user_flags))
    return config, _try_the_model(Setup(config, Revisions(work), info=info), runs)


def _resolved_from_start_model(given: Config, info: ModelInfo, known: Sequence[str]) -> Config:
    """With its architecture and text model, which no key or flag may contradict."""
    from wmt17_plugin.plugin import flags as fairseq
    from wmt17_plugin.translation.checkpoint import Checkpoint

    start, *others = info.start_models.values()
    with _blaming(user_models.KEY, "cannot be read"):
        for each in (start, *others):  # before fairseq evaluates any of its options
            Checkpoint.read(each.folder / CHECKPOINT)
        arch, flags = fairseq.architecture_flags(start.folder / CHECKPOINT)
        of_others = [fairseq.architecture_flags(each.folder / CHECKPOINT) for each in others]
    if arch not in known:
        problem = f"is a model of --arch {arch}. Give the plugin that has it as model.user_dir."
        raise SettingError(user_models.KEY, problem)
    for other, own in of_others:
        pairs = ((flags, own), (own, flags))
        if other != arch or any(fairseq.contradicted(arch, *pair) for pair in pairs):
            problem = "names models of different architectures. Give each direction its own run."
            raise SettingError(user_models.KEY, problem)
    differs = f"is not as in {start.folder}, whose architecture the run takes over. Remove it."
    if "arch" in given.model.model_fields_set and given.model.arch != arch:
        raise SettingError("model.arch", differs)
    overridden = names_in([*given.model.flags, *given.training.flags])
    model = given.model.changed(arch=arch, flags=[*without(overridden, flags), *given.model.flags])
    config = resolve(given, model, user_models.text_settings(start, given.text))
    _check_names(config, given.user_flags)
    base = [*_parser_choices(config), f"--optimizer={config.training.optimizer}", *flags]
    for key, own in (given.user_flags | _keys_as_flags(given)).items():
        with _blaming(key, "is refused by fairseq"):
            if own and key != "decoding.flags" and fairseq.contradicted(arch, base, own):
                raise SettingError(key, differs)
    return config


def _keys_as_flags(config: Config) -> dict[str, list[str]]:
    """The keys that stand for flags which not every architecture or criterion has."""
    keys = {f"model.{name}": value for name, value in config.model.chosen().items()}
    dropouts = config.section(polish.Settings).dropouts()
    keys |= {f"polish.{name}": value for name, value in dropouts.items()}
    keys["training.label_smoothing"] = config.training.label_smoothing or None
    return {key: fairseq_flags.flags({key.partition(".")[2]: value}) for key, value in keys.items()}


def _parser_choices(config: Config) -> list[str]:
    """With the architecture and the optimizer, they decide which flags fairseq-train has."""
    own = fairseq_flags.value_of("--criterion", [*config.training.flags, *config.model.flags])
    return [f"--criterion={own or 'factored_cross_entropy'}", "--lr-scheduler=plateau_decay"]


def _check_names(config: Config, users: Mapping[str, list[str]]) -> frozenset[str]:
    """Refuse a flag that fairseq does not know. Returns those that are the optimizer's."""
    from wmt17_plugin.plugin import flags as fairseq

    base = [f"--arch={config.model.arch}", *_parser_choices(config)]
    is_in_model = "--criterion" in names_in(config.model.flags)
    with _blaming("model.flags" if is_in_model else "training.flags", "is refused by fairseq"):
        common = fairseq.known_flags("train", base)
    training = fairseq.known_flags("train", [*base, f"--optimizer={config.training.optimizer}"])
    for key, flags in _keys_as_flags(config).items():
        for name in (name for name in names_in(flags) if name not in training):
            owner, cure = config.model.arch, "Remove it, and give its own flags in model.flags."
            if key == "training.label_smoothing":
                owner, cure = "the criterion", "Remove one of them."
            raise SettingError(key, f"stands for {name}, which {owner} does not have. {cure}")
    for key, flags in users.items():
        known = fairseq.known_flags("generate", []) if key == "decoding.flags" else training
        for name in (name for name in names_in(flags) if name not in known):
            # fairseq's parser takes no abbreviations, so the start of a flag is told its full name.
            hint = _did_you_mean(name, [x for x in known if x.startswith(name)] or known)
            problem = f"has {name}, which fairseq does not take with this model and optimizer."
            raise SettingError(key, f"{problem} {hint or 'Remove it.'}".strip())
    return frozenset(training - common - {"--weight-decay"})


def _did_you_mean(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, known, n=2, cutoff=0.5)
    return f"Did you mean {' or '.join(near)}? " if near else ""


def _try_the_model(setup: Setup, runs_it: bool) -> ModelInfo:
    """An error seldom names a flag. So it is training.flags' if the model does without them."""
    from wmt17_plugin.plugin import flags as fairseq

    config = setup.config
    try:
        return _build_and_run(setup, runs_it)
    except SettingError as error:
        if error.key != "decoding.flags" and not fairseq.translates(config.model.arch):
            problem = "is no autoregressive translation model, which the recipe needs"
            raise SettingError("model.arch", f"is {config.model.arch!r}. That {problem}.") from None
        if error.key == "decoding.flags" or not config.training.flags:
            raise
        _build_and_run(setup.changed("training", flags=[]), runs_it)
        raise SettingError("training.flags", error.problem) from None


def _build_and_run(setup: Setup, runs_it: bool) -> ModelInfo:
    from wmt17_plugin.plugin import flags as fairseq

    config, info = setup.config, setup.info
    direction = next(iter(info.start_models), config.directions[0])
    start, training = info.start_models.get(direction), config.training
    settings = Trainer(setup, RunId(direction, "parallel")).settings([])
    arguments = [
        *_parser_choices(config),
        *fairseq_flags.flags({"optimizer": training.optimizer, "lr": training.lr, "batch_size": 1}),
        *info.located([*settings["training_flags"], *settings["model_flags"]]),
    ]
    key = user_models.KEY if start else "model.flags" if config.model.flags else "model.arch"
    with _blaming(key, "gives a training that fails in fairseq"):
        weights = start.folder / CHECKPOINT if start else None
        model = fairseq.TrialModel(arguments, _dictionaries(config, direction, start), weights)
        info = replace(info, sizes=model.sizes(), longest_source=model.longest_source())
        if runs_it:
            model.validate()
        # Only where needed, since torch takes seconds to make its first optimizer.
        of_updates = {*info.optimizer_flags, "--warmup-init-lr", "--update-freq"}
        if not of_updates.isdisjoint(names_in(arguments)):
            model.update()
    if info.longest_source < LONGEST_SENTENCE:
        problem = f"gives a model that takes only {info.longest_source} subwords"
        cure = f"The test sets need --max-source-positions {LONGEST_SENTENCE + 1} or more."
        raise SettingError(key, f"{problem}. {cure}")
    searches = [config.decoding.search_flags()]
    if any(config.data.monolingual.values()):
        searches.append(synthetic.search_flags(config))
    for search in searches if runs_it else ():
        with _blaming("decoding.flags" if config.decoding.flags else key, "fails in the search"):
            located = info.located(search)
            model.generate(["--task=translation_by_sentence", "--print-alignment=hard", *located])
    return info


def _dictionaries(config: Config, direction: str, start: UserModel | None) -> dict[str, str]:
    """The start model's, or made-up ones of about the size that the run's will have."""
    languages = direction.split("-")
    if start:
        return {x: (start.folder / f"dict.{x}.txt").read_text(encoding="utf-8") for x in languages}
    entries = range(config.text.merges + _CHARACTERS)
    stems = {lang: "joined" if config.text.joined_dictionary else lang for lang in languages}
    return {lang: "".join(f"{stem}{n} 1\n" for n in entries) for lang, stem in stems.items()}


@contextmanager
def _blaming(key: str, problem: str) -> Iterator[None]:
    try:
        yield
    except SettingError:
        raise
    except Exception as error:  # fairseq and a user's plugin refuse with any kind
        cause = str(error).strip().split("\n")[0].rstrip(".")
        if not isinstance(error, UserError):
            cause = f"{type(error).__name__}: {cause}" if cause else type(error).__name__
        if cause.startswith(("argument ", "unrecognized arguments")):  # argparse's
            problem = "is refused by fairseq"
        if "joined dictionary" in cause:
            cause += ". Set text.joined_dictionary = true"
        raise SettingError(key, f"{problem}: {cause}.") from None
