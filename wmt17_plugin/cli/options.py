"""Options and argument types that several commands share."""

from pathlib import Path

import click

from wmt17_plugin.streaming import available_cores
from wmt17_plugin.text.files import require_known_encoding

PATH = click.Path(path_type=Path)
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _known_encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    require_known_encoding(name)
    return name


encoding_option = click.option(
    "--encoding", default="utf-8", callback=_known_encoding, help="Encoding of the input text."
)
input_option = click.option("-i", "--input", "source", type=INPUT_FILE, help="Instead of stdin.")
output_option = click.option("-o", "--output", type=OUTPUT_FILE, help="Instead of stdout.")
device_option = click.option(
    "--device", show_default="a GPU if there is one", help="cpu or cuda:N."
)
decoding_precision_option = click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16", "int8"]),
    default="fp32",
    help="auto is the fastest that this machine has.",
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
