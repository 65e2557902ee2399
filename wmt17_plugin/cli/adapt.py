"""`wmt17 adapt`"""

from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from wmt17_plugin.cli import options
from wmt17_plugin.translation import defaults
from wmt17_plugin.translation.adaptation import Adaptation


@click.command("adapt")
@click.argument("model", type=options.MODEL)
@click.option(
    "--source",
    "sources",
    type=options.INPUT_FILE,
    multiple=True,
    required=True,
    help="Text to adapt to. Repeat for each file.",
)
@click.option(
    "--target",
    "targets",
    type=options.INPUT_FILE,
    multiple=True,
    help="A real translation: the first --target is that of the first --source, and so on. "
    "The model translates each --source that has none.",
)
@options.new_model_option
@click.option(
    "--valid",
    type=options.INPUT_FILE,
    nargs=2,
    metavar="SOURCE REFERENCE",
    help="Print BLEU on this pair, before and after.",
)
@click.option(
    "--lr",
    "rates",
    type=click.FloatRange(0, 100, min_open=True),
    multiple=True,
    default=[defaults.ADAPTATION_RATE],
    show_default=f"{defaults.ADAPTATION_RATE}; "
    f"{defaults.STOCK_ADAPTATION_RATE} for another architecture",
    help="SGD's rate. Of several, the best on --valid is kept.",
)
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    default=defaults.ADAPTATION_EPOCHS,
    help="Passes over the text.",
)
@options.batch_size_option
@click.option("--seed", type=click.IntRange(0, 2**31), default=1, help="For order and dropout.")
@click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16"]),
    default="fp32",
    help="auto is the fastest that this machine has.",
)
@options.device_option
@options.user_dir_option
@options.encoding_option
def command(**settings: Any) -> None:
    """Fine-tune MODEL on a document, as the paper's hyper-specialisation does."""
    if click.get_current_context().get_parameter_source("rates") is ParameterSource.DEFAULT:
        settings["rates"] = []
    Adaptation(**settings).run(on_step=partial(click.echo, err=True), on_score=click.echo)
