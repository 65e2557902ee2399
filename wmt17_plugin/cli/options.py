"""Options and argument types that several commands share."""

from pathlib import Path
from typing import Any, cast

import click

from wmt17_plugin.io.files import require_known_encoding
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.nn.options import PRECISIONS
from wmt17_plugin.recipe.layout import RUN_FILE
from wmt17_plugin.translation.command_files import CommandFiles, require_no_archive_name
from wmt17_plugin.translation.manifest import require_new_folder


def command_files() -> CommandFiles:
    root = click.get_current_context().find_root()
    root.obj = root.obj or CommandFiles(RUN_FILE)
    return cast(CommandFiles, root.obj)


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
        if self.file_okay:
            require_no_archive_name(path)
        return path


INPUT_FILE = Input(exists=True, dir_okay=False)
INPUT_FOLDER = Input(file_okay=False)
INPUT_PATH = Input(exists=True)
MODEL = Input()  # a missing folder, or a file, gets a better message from `Manifest.load`
OUTPUT_FILE = Output(dir_okay=False, readable=False)
OUTPUT_FOLDER = Output(file_okay=False)
# Only for `wmt17 step`, whose paths are the recipe's own.
PATH = click.Path(path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _known_encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    require_known_encoding(name)
    return name


def _new_folder(_context: click.Context, _option: click.Parameter, folder: Path) -> Path:
    require_new_folder(folder)
    return folder


models_argument = click.argument("models", metavar="MODEL...", type=MODEL, nargs=-1, required=True)
new_model_option = click.option(
    "--out",
    type=OUTPUT_FOLDER,
    required=True,
    callback=_new_folder,
    help="The model folder to write.",
)
batch_size_option = click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    show_default="by their length, the beam and the device",
    help="Sentences.",
)
exact_option = click.option(
    "--exact", is_flag=True, help="Search as fairseq does: no pruning, no shortlist."
)
encoding_option = click.option(
    "--encoding", default="utf-8", callback=_known_encoding, help="Encoding of the input text."
)
glossary_encoding_option = click.option(
    "--glossary-encoding", default="utf-8", callback=_known_encoding, help="The glossary's own."
)
input_option = click.option("-i", "--input", "source", type=INPUT_FILE, help="Instead of stdin.")
output_option = click.option("-o", "--output", type=OUTPUT_FILE, help="Instead of stdout.")
device_option = click.option(
    "--device", show_default="a GPU if there is one", help="cpu or cuda:N."
)
decoding_precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="fp32",
    help="auto is the fastest that this machine has.",
)
user_dir_option = click.option(
    "--user-dir", type=Input(), help="Your fairseq plugin, if the architecture is from one."
)
lang_option = click.option("--lang", required=True, help="Language code, such as de.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workers_option = click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=available_cores,
    show_default="all cores",
    help="Processes to use; the result is the same.",
)
