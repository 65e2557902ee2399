"""Reading a config and its `--set` overrides, and saying where a mistake is."""

import difflib
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.recipe.config import FORMAT_VERSION, Config, all_keys, completed
from wmt17_plugin.recipe.layout import SCRIPTS
from wmt17_plugin.recipe.settings import SettingError
from wmt17_plugin.text.learning import splits_compounds

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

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


def load_config(
    path: Path, overrides: Sequence[str] = (), splits: Callable[[str], bool] = splits_compounds
) -> Config:
    """`splits` says whether a language's compounds are split, where the config does not."""
    lines = list(read_lines(path, encoding_option=None))
    with locating_errors(path, overrides):
        table = tomllib.loads("\n".join(lines))
        for override in overrides:
            _override(table, override)
        if isinstance(table.get("version"), int):  # first, as a newer config has unknown keys
            require_known_format("the config", table["version"], FORMAT_VERSION)
        return completed(_validated(table), splits)


@contextmanager
def locating_errors(path: Path, overrides: Sequence[str]) -> Iterator[None]:
    """Say in which line of the config a mistake is."""
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except SettingError as error:
        is_set = any(_is_within(each.partition("=")[0].strip(), error.key) for each in overrides)
        lines = list(read_lines(path, encoding_option=None))
        line = None if is_set else _line_of(error.key, lines)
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


def _validated(table: dict[str, Any]) -> Config:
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
    known = sorted({*all_keys(), *Config.model_fields})
    misplaced = [each for each in known if each.split(".")[-1] == key.split(".")[-1]]
    (nearest,) = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0)
    return SettingError(key, f"is not a key. Did you mean {nearest}?")


def _override(table: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UserError(f"{assignment!r} has no value. Write KEY=VALUE, as in parallel.epochs=8.")
    key = key.strip()
    *sections, name = key.split(".")
    for section in sections:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise UserError(f"{key} does not exist, because {section} is not a table.")
    if text:
        table[name] = parse_value(text)
    elif key in Config.model_fields or any(_is_within(key, each) for each in all_keys()):
        table.pop(name, None)  # back to the default
    else:
        raise _unknown(key)


def _is_within(key: str, outer: str) -> bool:
    return f"{key}.".startswith(f"{outer}.")


def _line_of(key: str, lines: Sequence[str]) -> int | None:
    """tomllib keeps no positions, so find the shortest start of the file that has the key."""
    for number in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            reduce(getitem, key.split("."), tomllib.loads("\n".join(lines[:number])))
            return number
    return None
