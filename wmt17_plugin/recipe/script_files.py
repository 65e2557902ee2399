"""What a phase script does, as far as its text shows: its commands, and the files it sources."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_our_json, read_json, write_json

RELEASED, FORMAT_VERSION = "released.json", 1

_TOKEN = re.compile(
    r"""
    (?P<space> [ \t]+ | \\\n | \#[^\n]* )  # with continued lines and comments
    | (?P<end> \n )
    | (?<!<) <<-? [ ]* ['"]? (?P<mark>\w+) .*? \n \t* (?P=mark) (?=\n|\Z)  # a here-document
    | (?: '[^']*' | "(?: \$\([^()]*\) | \\. | [^"\\] )*" | \\[^\n] | \$\{[^}]*\} | [^ \t\n\\] )+
    """,
    re.VERBOSE | re.DOTALL,
)
_PROGRESS_MESSAGE = re.compile(r'say "[^"(`]*"')
_SOURCE = re.compile(r"(?:^|[;&|{] |\b(?:then|else|do) )(?:source|\.) (.+?)(?:;| &&| \|\||$)")
_COMPUTED_FOLDER = re.compile(r".*(\$[\w{]|[)}`])[^/]*/")
_VARIABLE = re.compile(r"\$\w+|\$\{.*?\}")


def scripts_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.sh"))  # an editor's lock file begins with a dot


def commands_of(script: Path) -> list[str]:
    """Its lines, without comments, progress messages, blank lines, indents and continuations."""
    lines: list[list[str]] = [[]]
    for token in _TOKEN.finditer(script.read_text("utf-8", "replace")):
        if token["end"]:
            lines.append([])
        elif not token["space"]:
            lines[-1].append(token[0])
    commands = (" ".join(words) for words in lines if words)
    return [command for command in commands if not _PROGRESS_MESSAGE.fullmatch(command)]


def with_sourced_files(script: Path, work: Path, found: tuple[Path, ...] = ()) -> tuple[Path, ...]:
    found = (*found, script)
    for target in (each for line in commands_of(script) for each in _SOURCE.findall(line)):
        for path in _files_meant(target, script.parent, work):
            if path.is_file() and path not in found:
                found = with_sourced_files(path, work, found)
    return found


def _files_meant(target: str, folder: Path, work: Path) -> Iterator[Path]:
    """Only bash could tell for certain, so this errs towards too many.

    A computed folder is taken for the script's own or one below it, and a variable in the file's
    name for any text. So "$here/flags-$direction.sh" means each flags-*.sh.
    """
    name = os.path.expanduser(os.path.expandvars(re.sub("[\"']", "", target)))  # noqa: PTH111
    if name.startswith("settings/"):  # they are in the stage's record
        return
    pattern = re.sub(r"\*+", "*", _VARIABLE.sub("*", _COMPUTED_FOLDER.sub("", name).split(" ")[0]))
    if "$" not in name and "`" not in name:
        yield work / name
    elif pattern == "*":  # as in a loop over a folder of hooks
        yield from sorted(folder.glob("*/**/*.sh"))
    elif pattern:
        yield from sorted(folder.glob(pattern)) or sorted(folder.glob(f"**/{pattern}"))


def released_commands(folder: Path) -> dict[str, list[str]]:
    """By script. An upgrade replaces them along with the scripts, and an edit does not."""
    if not is_our_json(folder / RELEASED, "commands"):
        raise UserError(f"{folder / RELEASED} is missing or damaged. Install the package again.")
    return dict(read_json(folder / RELEASED, FORMAT_VERSION)["commands"])


def release(folder: Path) -> None:
    """Take the scripts as they are now for the released ones."""
    commands = {script.name: commands_of(script) for script in scripts_in(folder)}
    write_json(folder / RELEASED, {"commands": commands}, FORMAT_VERSION)
