"""Reading a config and its `--set` overrides, and refusing what would fail later."""

import difflib
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import require_known_encoding
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.recipe.config import ADAMS_RATE, FORMAT_VERSION, Config
from wmt17_plugin.recipe.layout import SCRIPTS
from wmt17_plugin.selection.choice import require_valid_top
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.text.model import require_language_code

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text in quotes",
    list: "a list",
    dict: "a table",
}


class _SettingError(UserError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")
        self.key = key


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


def load_config(
    path: Path, overrides: Sequence[str] = (), splits: Callable[[str], bool] = splits_compounds
) -> Config:
    """`splits` says whether a language's compounds are split, where the config does not."""
    lines = list(read_lines(path, encoding_option=None))
    try:
        table = tomllib.loads("\n".join(lines))
        for override in overrides:
            _override(table, override)
        version = _convert(table.get("version") or FORMAT_VERSION, int, "version")
        require_known_format("the config", version, FORMAT_VERSION)
        config = _convert(table, Config, "")
        if config.training.optimizer != "sgd" and table["training"].get("lr") is None:
            config = replace(config, training=replace(config.training, lr=ADAMS_RATE))
        return _completed(config, splits)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except _SettingError as error:
        is_set = any(
            f"{o.partition('=')[0].strip()}.".startswith(f"{error.key}.") for o in overrides
        )
        line = None if is_set else _line_of(error.key, lines)
        raise UserError(f"{path}, line {line}: {error}" if line else f"--set: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _line_of(key: str, lines: Sequence[str]) -> int | None:
    """tomllib keeps no positions, so find the shortest start of the file that has the key."""
    for number in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            reduce(getitem, key.split("."), tomllib.loads("\n".join(lines[:number])))
            return number
    return None


def _override(table: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UserError(f"{assignment!r} has no value. Write KEY=VALUE, as in parallel.epochs=8.")
    *sections, name = key.strip().split(".")
    for section in sections:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise UserError(f"{key} does not exist, because {section} is not a table.")
    if not text:
        table[name] = None  # back to the default; the key's spelling is still checked
        return
    try:
        table[name] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        table[name] = text


def _convert(value: Any, kind: Any, key: str) -> Any:
    """`value` as the annotated type `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind) and isinstance(value, dict):
        return _section(value, kind, key)
    if origin in (Union, UnionType):
        choices = [choice for choice in arguments if choice is not NoneType]
        fitting = [c for c in choices if type(value) is (get_origin(c) or c)]
        if not fitting and len(choices) > 1:
            raise _wrong_type(value, choices, key)
        return _convert(value, (fitting or choices)[0], key)
    if origin is Literal:
        if value not in arguments:
            raise _SettingError(key, f"must be {' or '.join(arguments)}, not {value!r}.")
        return value
    if origin is list:  # a single item needs no brackets
        items = value if isinstance(value, list) else [value]
        return [_convert(item, arguments[0], key) for item in items]
    if origin is dict and isinstance(value, dict):
        given = {name: item for name, item in value.items() if item is not None}
        return {name: _convert(item, arguments[1], f"{key}.{name}") for name, item in given.items()}
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise _wrong_type(value, [kind], key)


def _wrong_type(value: Any, kinds: Iterable[Any], key: str) -> _SettingError:
    names = (_TYPE_NAMES.get(get_origin(kind) or kind, "a table") for kind in kinds)
    return _SettingError(key, f"must be {' or '.join(names)}, not {value!r}.")


def _section(table: Mapping[str, Any], kind: Any, key: str) -> Any:
    known = {each.name: each for each in fields(kind)}
    values = {}
    for name, value in table.items():
        full_name = f"{key}.{name}".lstrip(".")
        if name not in known:
            raise _SettingError(full_name, f"is not a key. Did you mean {_nearest(full_name)}?")
        if value is not None:
            values[name] = _convert(value, known[name].type, full_name)
            for item in values[name] if isinstance(values[name], list) else [values[name]]:
                _require_in_range(item, known[name].metadata, full_name)
    return kind(**values)


def _require_in_range(value: Any, limits: Mapping[str, Any], key: str) -> None:
    if "at_least" in limits and not value >= limits["at_least"]:
        raise _SettingError(key, f"must be at least {limits['at_least']}, not {value}.")
    if "above" in limits and not value > limits["above"]:
        raise _SettingError(key, f"must be above {limits['above']}, not {value}.")
    if limits and not value < (limits["below"] or math.inf):
        raise _SettingError(key, f"must be below {limits['below'] or 'infinity'}, not {value}.")


def all_keys() -> list[str]:
    keys = []
    for each in fields(Config):
        inner = fields(each.type) if is_dataclass(each.type) else ()
        keys += [f"{each.name}.{setting.name}" for setting in inner] or [each.name]
    return keys


def _nearest(key: str) -> str:
    candidates = sorted({*all_keys(), *(each.name for each in fields(Config))})
    misplaced = [c for c in candidates if c.split(".")[-1] == key.split(".")[-1]]
    return difflib.get_close_matches(key, misplaced or candidates, n=1, cutoff=0)[0]


def _completed(config: Config, splits: Callable[[str], bool]) -> Config:
    """Check the settings against each other, and fill in those that follow from the languages."""
    languages, data = config.languages, config.data
    if len(languages) != 2 or len(set(languages)) != 2:
        raise UserError('name two languages, as in languages = ["en", "de"].')
    for lang in languages:
        require_language_code(lang)
    both = ["-".join(languages), "-".join(reversed(languages))]
    split = config.text.split_compounds
    if split is None:
        split = list(filter(splits, languages))
    _require_among(config.directions, both, "directions")
    _require_among(split, languages, "text.split_compounds")
    _require_among(data.monolingual, languages, "data.monolingual")
    _require_among(data.synthetic, both, "data.synthetic")
    _require_among(data.reverse_model, both, "data.reverse_model")
    require_valid_top(config.synthetic.select_top, "synthetic.select_top")
    if config.synthetic.select_top == 1:
        raise _SettingError(
            "synthetic.select_top", "of 1 keeps one pair. To keep all, give a count above P's size."
        )
    if 0 < config.text.max_length_ratio <= 1:
        raise _SettingError("text.max_length_ratio", "must be above 1, or 0 to keep every pair.")
    _require_an_even_share(config)
    _require_fitting_improvements(config)
    require_known_encoding(data.encoding)
    if not data.parallel:
        raise UserError('name the training text, as in data.parallel = ["train.{lang}"].')
    if not data.valid:
        raise UserError('the schedule needs a validation set, as in data.valid = "valid.{lang}".')
    return replace(
        config,
        directions=list(dict.fromkeys(config.directions or both)),
        text=replace(config.text, split_compounds=split),
    )


def _require_an_even_share(config: Config) -> None:
    training = config.training
    if training.nodes > 1 and config.engine != "slurm":
        raise _SettingError("training.nodes", 'above 1 needs engine = "slurm" to find the nodes.')
    if training.batch_size % (ranks := training.nodes * training.processes):
        raise UserError(
            f"a batch of {training.batch_size} cannot be shared evenly among {ranks} processes. "
            "Change training.processes or training.batch_size."
        )


def _require_fitting_improvements(config: Config) -> None:
    training, options, data = config.training, config.back_translation, config.data
    if training.optimizer != "sgd" and training.lr >= 100 * ADAMS_RATE:
        name = training.optimizer.title()
        raise _SettingError(
            "training.lr", f"of {training.lr:g} would make {name} diverge. Try {ADAMS_RATE}."
        )
    schedule = config.parallel
    decays_in_time = schedule.force_anneal and schedule.force_anneal <= schedule.epochs
    if training.decay == "linear" and not (schedule.decay_epochs or decays_in_time):
        raise _SettingError(
            "training.decay",
            "is linear, so it needs a length. Give parallel.decay_epochs, or a "
            "parallel.force_anneal within parallel.epochs.",
        )
    if config.model.share_all_embeddings and not config.text.joined_dictionary:
        raise _SettingError("model.share_all_embeddings", "needs text.joined_dictionary = true.")
    if options.sampling_topk and not options.sampling:
        raise _SettingError(
            "back_translation.sampling_topk", "needs back_translation.sampling = true."
        )
    if options.rounds > 1 and (data.reverse_model or sum(map(bool, data.monolingual.values())) < 2):
        raise _SettingError(
            "back_translation.rounds",
            "above 1 improves the models of both directions. Give data.monolingual for both "
            "languages, and no data.reverse_model.",
        )


def _require_among(values: Iterable[str], choices: Sequence[str], key: str) -> None:
    for value in values:
        if value not in choices:
            raise _SettingError(key, f"names {value!r}. Use {' or '.join(choices)}.")
