"""Reading a config, checking it, and resolving the defaults that follow from its other keys."""

import difflib
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError, create_model

from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines, require_known_encoding
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.recipe import fairseq_flags, settings
from wmt17_plugin.recipe.phases import hooks
from wmt17_plugin.recipe.phases.parallel import fits_the_hours
from wmt17_plugin.recipe.settings import Model, SettingError, SharedConfig, Text, Training
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.text.model import require_language_code
from wmt17_plugin.workflow.scripts import SCRIPTS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ADAM_LR = 0.001  # and Muon's
_STOCK_ADAM_LR = 0.0005  # fairseq's examples train a Transformer at this
_START_DIVISOR = 10  # the full learning rate would undo what a trained model's decay has gained

if TYPE_CHECKING:
    Config = SharedConfig
else:
    _OWN_SECTIONS = {name: (kind, kind()) for name, kind in hooks("Settings").items()}
    Config = create_model("Config", __base__=SharedConfig, **_OWN_SECTIONS)


def by_key(table: Mapping[str, Any]) -> dict[str, Any]:
    """A config's values by their keys, such as `seed` or `text.merges`."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        is_section = isinstance(value, dict)
        flat |= {f"{name}.{key}": value[key] for key in value} if is_section else {name: value}
    return flat


_KEYS = list(by_key(Config().model_dump()))


def as_table(config: Config) -> dict[str, Any]:
    """Every key with its value, such that the table would repeat the run."""
    return config.model_dump(exclude={"parallel": {"epochs"}} if fits_the_hours(config) else None)


def resolve(given: Config, model: Model | None = None, text: Text | None = None) -> Config:
    """The config that a run uses, with every default filled in. Nothing changes it afterwards.

    `model` and `text` are the sections that it takes over from a start model.
    """
    model, text, languages = model or given.model, text or given.text, given.languages
    if text.split_compounds is None:
        text = text.changed(split_compounds=[*filter(splits_compounds, languages)])
    if "share_all_embeddings" in model.chosen() and not text.joined_dictionary:
        raise SettingError("model.share_all_embeddings", "needs text.joined_dictionary = true.")
    if not model.is_ours and given.training.precision == "bf16":
        problem = f"of bf16 is for our own model, and not {model.arch}."
        cure = "Remove it. On a GPU, training.flags can have --fp16 or --amp."
        raise SettingError("training.precision", f"{problem} {cure}")
    if not model.is_ours and given.training.sampled_words:
        problem = f"is for our own model, and not {model.arch}. Remove it."
        raise SettingError("training.sampled_words", problem)
    directions = list(dict.fromkeys(given.directions or _both_directions(languages)))
    training = _with_learning_rates(given.training, model)
    return given.changed(directions=directions, text=text, model=model, training=training)


def _with_learning_rates(training: Training, model: Model) -> Training:
    """The paper's SGD at a learning rate of 1 suits our model, and makes a Transformer diverge."""
    given = training.model_fields_set
    optimizer = training.optimizer if model.is_ours or "optimizer" in given else "adam"
    lr = training.lr
    if optimizer != "sgd" and "lr" not in given:
        lr = ADAM_LR if model.is_ours or optimizer == "muon" else _STOCK_ADAM_LR
    for key, value in (("training.lr", lr), ("training.start_lr", training.start_lr or 0)):
        if optimizer != "sgd" and value >= 100 * ADAM_LR:
            problem = f"of {value:g} would make {optimizer.title()} diverge."
            raise SettingError(key, f"{problem} Try {ADAM_LR}.")
    if training.start_from and not training.start_lr:
        training = training.changed(start_lr=lr if "lr" in given else lr / _START_DIVISOR)
    return training.changed(optimizer=optimizer, lr=lr)


def checked(table: Mapping[str, Any]) -> Config:
    """The config as it was given, once each key is valid and the sections agree."""
    config = _validated(table)
    languages, data = config.languages, config.data
    if len(languages) != 2 or len(set(languages)) != 2:
        raise UserError('name two languages, as in languages = ["en", "de"].')
    for lang in languages:
        require_language_code(lang)
    both = _both_directions(languages)
    _require_among(config.directions, both, "directions")
    _require_among(config.text.split_compounds or (), languages, "text.split_compounds")
    _require_among(config.text.filters, list(FILTERS), "text.filters")
    _require_among(data.monolingual, languages, "data.monolingual")
    _require_among(data.synthetic, both, "data.synthetic")
    _require_among(data.reverse_model, both, "data.reverse_model")
    if isinstance(config.training.start_from, dict):
        _require_among(config.training.start_from, both, "training.start_from")
    for key, flags in config.user_flags.items():
        if problem := fairseq_flags.refusal(flags, fairseq_flags.reserved_in(key)):
            raise SettingError(key, problem)
    _require_agreeing_keys(config)
    for check in hooks("check").values():
        check(config)
    require_known_encoding(data.encoding)
    if not any(data.parallel):
        raise UserError('name the training text, as in data.parallel = ["train.{lang}"].')
    if data.valid and data.hold_out_valid:
        raise SettingError("data.hold_out_valid", "is for a run without data.valid. Remove one.")
    return config


def _both_directions(languages: Sequence[str]) -> list[str]:
    return ["-".join(languages), "-".join(reversed(languages))]


def _require_agreeing_keys(config: Config) -> None:
    data, training = config.data, config.training
    if 0 < config.text.max_length_ratio <= 1:
        raise SettingError("text.max_length_ratio", "must be above 1, or 0 to keep every pair.")
    if not training.max_tokens and training.batch_size % training.ranks:
        problem = f"cannot be shared evenly among {training.ranks} processes. Change either number."
        raise UserError(f"training.batch_size of {training.batch_size} {problem}")
    if config.back_translation.sampling_topk and not config.back_translation.sampling:
        problem = "needs back_translation.sampling = true."
        raise SettingError("back_translation.sampling_topk", problem)
    if training.nodes > 1 and config.engine != "slurm":
        raise SettingError("training.nodes", 'above 1 needs engine = "slurm" to find the nodes.')
    # With its </s> and a tag. fairseq would leave out a longer pair without a word.
    least = (config.text.max_length + 2) * training.ranks
    if training.max_tokens and training.max_tokens < least:
        problem = f"must be at least {least}, so that each process has room for the longest pair."
        raise SettingError("training.max_tokens", problem)
    precisions = {training.precision, config.decoding.precision}
    if config.model.chosen().get("implementation") == "plain" and precisions - {"fp32", "auto"}:
        problem = "is plain, which has only fp32. Set training.precision and decoding.precision so."
        raise SettingError("model.implementation", problem)
    has_both_languages = sum(map(bool, data.monolingual.values())) == 2
    if config.back_translation.rounds > 1 and (data.reverse_model or not has_both_languages):
        cure = "Give data.monolingual for both languages, and no data.reverse_model."
        raise SettingError("back_translation.rounds", f"above 1 improves both directions. {cure}")


def _require_among(values: Iterable[str], choices: Sequence[str], key: str) -> None:
    for value in values:
        if value not in choices:
            raise SettingError(key, f"names {value!r}. Use {' or '.join(choices)}.")


# pydantic's kinds of error, in the words of someone who writes TOML.
_PROBLEMS = {
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "finite_number": "must be a finite number",
    "bool_type": "must be true or false",
    "string_type": "must be text in quotes",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "literal_error": "must be {expected}",
    "greater_than_equal": "must be at least {ge:g}",
    "greater_than": "must be above {gt:g}",
    "less_than": "must be below {lt:.12g}",
    "value_error": "{error}",
}


def bundled_configs() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in (SCRIPTS / "configs").glob("*.toml")))


def find_config(name: str) -> Path:
    """A TOML file, or the name of a bundled config."""
    bundled = bundled_configs()
    if Path(name).is_file():
        return Path(name)
    if name not in bundled:
        raise UserError(f"There is no config {name}. Give a TOML file, or {', '.join(bundled)}.")
    return bundled[name]


def read_config(
    path: Path, overrides: Sequence[str] = (), pinned: Mapping[str, Any] | None = None
) -> Config:
    """Checked, but not yet resolved. `pinned` has a work folder's own defaults, by key."""
    text = "\n".join(read_lines(path, encoding_option=None))
    with locating_errors(path, overrides):
        table = tomllib.loads(text)
        for override in overrides:
            _override(table, override)
        for key, value in (pinned or {}).items():
            _table_of(table, key).setdefault(key.rpartition(".")[2], value)
        if isinstance(table.get("version"), int):  # first, as a newer config has unknown keys
            require_known_format("the config", table["version"], settings.FORMAT_VERSION)
        return checked(table)


def load_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    """Read and resolve a config that has no start model, and belongs to no work folder."""
    given = read_config(path, overrides)
    with locating_errors(path, overrides):
        return resolve(given)


@contextmanager
def locating_errors(path: Path, overrides: Sequence[str]) -> Iterator[None]:
    """Say in which line of the config a mistake is."""
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except SettingError as error:
        is_set = any(_is_within(each.partition("=")[0].strip(), error.key) for each in overrides)
        line = None if is_set else _line_of(error.key, path)
        raise UserError(f"{path}, line {line}: {error}" if line else f"--set: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_value(text: str) -> Any:
    """A TOML value, or else the bare text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_key(key)} = {as_toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else as_toml(name)


def _validated(table: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "extra_forbidden":
        raise _unknown(key)
    problem = _PROBLEMS.get(first["type"], first["msg"]).format(**first.get("ctx", {}))
    raise SettingError(key, f"{problem}, not {first['input']!r}.")


def _unknown(key: str) -> SettingError:
    known = sorted({*_KEYS, *Config.model_fields})
    misplaced = [each for each in known if each.split(".")[-1] == key.split(".")[-1]]
    (nearest,) = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0)
    return SettingError(key, f"is not a key. Did you mean {nearest}?")


def _override(table: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UserError(f"{assignment!r} has no value. Write KEY=VALUE, as in parallel.epochs=8.")
    key = key.strip()
    table, name = _table_of(table, key), key.rpartition(".")[2]
    if text:
        table[name] = parse_value(text)
    elif key in Config.model_fields or any(_is_within(key, each) for each in _KEYS):
        table.pop(name, None)  # back to the default
    else:
        raise _unknown(key)


def _table_of(table: dict[str, Any], key: str) -> dict[str, Any]:
    """The inner table that has a dotted key."""
    for section in key.split(".")[:-1]:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise UserError(f"{key} does not exist, because {section} is not a table.")
    return table


def _is_within(key: str, outer: str) -> bool:
    return f"{key}.".startswith(f"{outer}.")


def _line_of(key: str, path: Path) -> int | None:
    """tomllib keeps no positions, so find the shortest start of the file that has the key."""
    lines = list(read_lines(path, encoding_option=None))
    for number in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            reduce(getitem, key.split("."), tomllib.loads("\n".join(lines[:number])))
            return number
    return None
