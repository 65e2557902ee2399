"""Options and argument types that several commands share.

The types of paths hold the rule for files that the user names. Such a file is replaced, unless it
is an input, read-only, or part of a model folder. Each is checked as the command line is parsed,
before any work. The rule for all other files is in `io/outputs.py`.
"""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import click

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import require_known_encoding
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import is_our_json, suffix_of
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.model.options import PRECISIONS
from wmt17_plugin.recipe.layout import RUN_FILE
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.translation.manifest import MANIFEST, is_a_part, require_new_folder

_UNWRITTEN_ARCHIVES = (".zip", ".7z", ".rar", ".lz4", ".tar", ".tgz")

Identity = tuple[int, int]  # a file's device and inode, which all of its paths share


class CommandFiles:
    """What one command reads and writes. `reads` and `writes` may be called in any order."""

    def __init__(self) -> None:
        self._inputs: dict[Identity, str] = {}
        self._outputs: dict[Identity, str] = {}
        self._written_by: dict[Path, str] = {}
        self._note(self._inputs, sys.stdin, "standard input")
        self._note(self._outputs, sys.stdout, "standard output")

    def reads(self, path: Path) -> None:
        """A file, or the parts of a model folder, an ensemble or a text model."""
        self._note(self._inputs, path, str(path))
        for part in path.iterdir() if path.is_dir() else ():
            if is_a_part(part.name) or (part.name.isdecimal() and (part / MANIFEST).exists()):
                self.reads(part)

    def writes(self, path: Path, option: str) -> None:
        """A file or a folder."""
        with suppress(FileNotFoundError):
            path.stat()  # a loop of links, or a file in place of a folder, is an error here
        self._note(self._outputs, path, str(path))
        if path.exists() and not (path.is_file() or path.is_dir()):
            return  # a pipe or a device
        if (other := self._written_by.setdefault(path.resolve(), option)) != option:
            raise UserError(f"{other} and {option} both write {path}. Give each its own name.")
        # A link in a model folder is a part of it, and so is what a link from outside leads to.
        for place in (path.parent.resolve() / path.name, path.resolve()):
            _require_outside_models(place, path)
        require_writable(path)

    def _note(self, known: dict[Identity, str], file: Path | IO[Any], name: str) -> None:
        with suppress(OSError, ValueError, AttributeError):  # it is missing, or a closed stream
            status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):  # only a regular file has content to lose
                known[status.st_dev, status.st_ino] = name
        for identity in self._inputs.keys() & self._outputs.keys():
            raise UserError(
                f"Writing {self._outputs[identity]} would overwrite an input "
                f"({self._inputs[identity]}). Name another place for the output."
            )


def _require_outside_models(place: Path, named: Path) -> None:
    for part in (place, *place.parents):
        folder, cure = part.parent, "Name another place for the output."
        if is_a_part(part.name) and is_our_json(folder / MANIFEST, "source_lang"):
            problem = f"{named} is part of the model folder {folder}, which must stay whole"
            raise UserError(f"{problem}. {cure}")
        if part.name == TEXT_MODEL and part.exists() and is_our_json(folder / RUN_FILE, "stages"):
            raise UserError(f"The run in {folder} needs its text model, {named}. {cure}")


def command_files() -> CommandFiles:
    return click.get_current_context().find_root().ensure_object(CommandFiles)


class Input(click.Path):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = Path(super().convert(value, param, ctx))  # type: ignore[arg-type]
        command_files().reads(path)
        return path


class Output(click.Path):
    """A path that is refused, as it is parsed, if writing it would harm an input or a model."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = Path(super().convert(value, param, ctx))  # type: ignore[arg-type]
        command_files().writes(path, param.opts[0])
        if self.file_okay and (suffix := suffix_of(path.name)) in _UNWRITTEN_ARCHIVES:
            raise UserError(
                f"We do not write {suffix} archives. To compress {path}, end its name in .gz, "
                ".xz, .bz2 or .zst."
            )
        return path


INPUT_FILE = Input(exists=True, dir_okay=False)
INPUT_FOLDER = Input(file_okay=False)
INPUT_PATH = Input(exists=True)
EXISTING_FOLDER = Input(exists=True, file_okay=False)
MODEL = Input()  # a missing folder, or a file, gets a better message from `Manifest.load`
OUTPUT_FILE = Output(dir_okay=False, readable=False)
OUTPUT_FOLDER = Output(file_okay=False)


def _checked_by(require: Callable[[Any], None]) -> Callable[..., Any]:
    """An option's callback, which passes its value on unless `require` refuses it."""

    def callback(context: click.Context, option: click.Parameter, value: Any) -> Any:
        require(value)
        return value

    return callback


# Kinds of option. Each takes the arguments of `click.option`.
flag = partial(click.option, is_flag=True)
count = partial(click.option, type=click.IntRange(min=1))
repeatable = partial(click.option, multiple=True)
input_file = partial(click.option, type=INPUT_FILE)
input_files = partial(input_file, multiple=True)
_encoding = partial(click.option, default="utf-8", callback=_checked_by(require_known_encoding))

# Options that each command completes, with its own help or default.
out_option = partial(click.option, "--out", type=OUTPUT_FOLDER, required=True)
valid_option = partial(input_file, "--valid", nargs=2, metavar="SOURCE REFERENCE")
seed_option = partial(click.option, "--seed", type=click.IntRange(0, 2**31), default=1)
precision_option = partial(
    click.option, "--precision", help="auto is the fastest that this machine has."
)
decoding_precision_option = partial(precision_option, type=click.Choice(PRECISIONS))

models_argument = click.argument("models", metavar="MODEL...", type=MODEL, nargs=-1, required=True)
files_argument = click.argument("files", type=INPUT_FILE, nargs=-1, required=True)
new_model_option = out_option(
    callback=_checked_by(require_new_folder), help="The model folder to write."
)
batch_size_option = count(
    "--batch-size", show_default="by their length, the beam and the device", help="Sentences."
)
exact_option = flag("--exact", help="Search as fairseq does: no pruning, no shortlist.")
encoding_option = _encoding("--encoding", help="Encoding of the input text.")
beam_option = count("--beam", help="By default the model's, or 5.")
glossary_option = input_file("--glossary", help="Terms, and how to translate each.")
glossary_encoding_option = _encoding("--glossary-encoding", help="The glossary's own.")
input_option = input_file("-i", "--input", "source", help="Instead of stdin.")
output_option = click.option("-o", "--output", type=OUTPUT_FILE, help="Instead of stdout.")
device_option = click.option(
    "--device", show_default="a GPU if there is one", help="cpu or cuda:N."
)
user_dir_option = click.option(
    "--user-dir", type=Input(), help="Your fairseq plugin, if the architecture is from one."
)
lang_option = click.option("--lang", required=True, help="Language code, such as de.")
json_option = flag("--json", "as_json", help="Print JSON.")
workers_option = count(
    "--workers",
    default=available_cores,
    show_default="all cores",
    help="Processes to use; the result is the same.",
)
