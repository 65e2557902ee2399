"""How the phase scripts differ from those that were released, in what they do.

scripts/phases/released.json holds a digest of each released command. An upgrade changes it along
with the scripts, so only the user's own edits show, even when they are merged into new scripts.
"""

import os
import re
from difflib import SequenceMatcher
from pathlib import Path

from wmt17_plugin.io.storage import read_json, value_digest, write_json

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
_SOURCE = re.compile(
    r"""(?:^|[;&|{] |\bthen |\belse )(?:source|\.) ("?\$\(.*?\)[^ ;]*|"[^"]*"|[^ ;]+)"""
)
_OWN_FOLDER = re.compile(r"""\$\(.*\)"?/|\$\{(0|BASH_SOURCE)\b.*\}"?/""")


def commands_of(script: Path) -> list[str]:
    """Its lines, without comments, blank lines, indents and continuations."""
    lines: list[list[str]] = [[]]
    for token in _TOKEN.finditer(script.read_text("utf-8", "replace")):
        if token["end"]:
            lines.append([])
        elif not token["space"]:
            lines[-1].append(token[0])
    return [" ".join(words) for words in lines if words]


def with_sourced_files(script: Path, found: list[Path] | None = None) -> list[Path]:
    """Those that it names beside itself or by a whole path, and so on for each of them.

    A relative path is in the work folder, whose settings are in the stage's record.
    """
    found = [*(found or ()), script]
    for target in (each for line in commands_of(script) for each in _SOURCE.findall(line)):
        name = _OWN_FOLDER.sub(lambda _: f"{script.parent}/", target).replace('"', "").strip("'")
        path = Path(os.path.expandvars(name)).expanduser()
        if path.is_absolute() and path.is_file() and path not in found:
            found = with_sourced_files(path, found)
    return found


def edit_of(script: Path, folder: Path) -> str | None:
    """A digest of the commands that were added and removed, or None if there are none."""
    released = read_json(folder / RELEASED, FORMAT_VERSION)["commands"]
    old = released.get(script.name, "").split() if script.parent == folder else []
    new = _digests(script)
    changes = [  # each with the command before it, since its place matters
        [old[max(0, start - 1) : end], new[new_start:new_end]]
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]
    return value_digest(changes) if changes else None


def release(folder: Path) -> None:
    """Take the scripts as they are now for the released ones."""
    digests = {script.name: " ".join(_digests(script)) for script in sorted(folder.glob("*.sh"))}
    write_json(folder / RELEASED, {"commands": digests}, FORMAT_VERSION)


def _digests(script: Path) -> list[str]:
    return [value_digest(command)[:8] for command in commands_of(script)]
