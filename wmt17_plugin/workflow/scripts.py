"""The scripts that stages run: their variables, and whether the user has edited them.

An edit reruns a script's stages, and an upgrade of the package does not. The two are told apart
by `released.json`, which has the commands of the scripts as they were shipped. An upgrade replaces
it along with the scripts. What counts of a script is only how it differs from that text, so an
edit that is carried over into a new release stays the same edit.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_our_json, read_json, value_digest, write_json, write_lines
from wmt17_plugin.workflow.stage import Stage

_PACKAGE = Path(__file__).parents[1]
# Inside an installed package, and beside it in a checkout.
SCRIPTS = _PACKAGE / "scripts" if (_PACKAGE / "scripts").is_dir() else _PACKAGE.parent / "scripts"
PHASES = SCRIPTS / "phases"
RELEASED, RELEASED_VERSION = "released.json", 1
SETTINGS_VERSION = 3  # of the scripts' variables, which common.sh checks
_CONTEXT_WORDS = 3  # before an edit, which tell where it is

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


def write_settings(work: Path, stages: Iterable[Stage]) -> None:
    """WORK/settings/STAGE.sh, from which each script takes its variables."""
    for stage in stages:
        variables = {"settings_version": SETTINGS_VERSION, **stage.settings, **stage.variables}
        write_lines(work / "settings" / f"{stage.name}.sh", assignments(variables))


def assignments(variables: Mapping[str, object]) -> list[str]:
    """The variables as lines of bash, quoted so that no value can run."""
    return [f"{name}={_quoted(value)}" for name, value in variables.items()]


def _quoted(value: object) -> str:
    if isinstance(value, bool):  # the commands of these names, for `if $setting`
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"({' '.join(map(_quoted, value))})"
    return shlex.quote("" if value is None else str(value))


def script_path(script: str) -> Path:
    return PHASES / f"{script}.sh"


def edits(script: str, work: Path) -> dict[str, str]:
    """By file, a digest of the user's edits to a script and to the files that it sources."""
    found = {}
    for name, (released, words) in texts(script, work).items():
        if words != released:
            differences = SequenceMatcher(None, released, words, autojunk=False).get_opcodes()
            hunks = [
                (_place(released, old_start), released[old_start:old_end], words[start:end])
                for kind, old_start, old_end, start, end in differences
                if kind != "equal"
            ]
            found[name] = value_digest(hunks)
    return found


def _place(words: list[str], index: int) -> tuple[str, int]:
    """The words before an edit, and how often they have come. An upgrade seldom changes those."""
    context = " ".join(words[max(0, index - _CONTEXT_WORDS) : index])
    return context, " ".join(words[:index]).count(context)


def texts(script: str, work: Path) -> dict[str, tuple[list[str], list[str]]]:
    """The words of each file of a script, as they were released and as they are now."""
    released, work, found = released_commands(), work.resolve(), {}
    for path in _with_sourced_files(script_path(script), work):
        # A name that stays when the checkout or the work folder is moved.
        base = next((each for each in (PHASES, work) if path.is_relative_to(each)), None)
        name = os.path.relpath(path, base) if base else str(path)
        found[name] = _words(released.get(name, [])), _words(commands_of(path))
    return found


def _words(commands: Iterable[str]) -> list[str]:
    """The commands' words, with the end of each command as a word of its own."""
    return [word for command in commands for word in (*command.split(" "), "\n")]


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


def _with_sourced_files(script: Path, work: Path, found: tuple[Path, ...] = ()) -> tuple[Path, ...]:
    found = (*found, script)
    for target in (each for line in commands_of(script) for each in _SOURCE.findall(line)):
        for path in _files_meant(target, script.parent, work):
            if path.is_file() and path not in found:
                found = _with_sourced_files(path, work, found)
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


def released_commands() -> dict[str, list[str]]:
    """The commands of each script as it was shipped, by its file name."""
    if not is_our_json(PHASES / RELEASED, "commands"):
        raise UserError(f"{PHASES / RELEASED} is missing or damaged. Install the package again.")
    return dict(read_json(PHASES / RELEASED, RELEASED_VERSION)["commands"])


def release() -> None:
    """Take the scripts as they are now for the released ones."""
    scripts = sorted(PHASES.glob("[!.]*.sh"))  # an editor's lock file begins with a dot
    commands = {script.name: commands_of(script) for script in scripts}
    write_json(PHASES / RELEASED, {"commands": commands}, RELEASED_VERSION)
