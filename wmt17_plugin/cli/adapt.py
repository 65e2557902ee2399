"""`wmt17 adapt`"""

from functools import partial
from typing import Any

import click

from wmt17_plugin.adaptation.request import Request, read_texts
from wmt17_plugin.cli import options


@click.command("adapt")
@click.argument("model", type=options.MODEL)
@options.input_files(
    "--source", "sources", required=True, help="Text to adapt to. Repeat for each file."
)
@options.input_files(
    "--target",
    "targets",
    help="A real translation: the first --target is that of the first --source, and so on. "
    "The model translates each --source that has none.",
)
@options.new_model_option
@options.valid_option(help="Measure on this pair, and hold out none of the others.")
@options.repeatable(
    "--lr",
    "learning_rates",
    type=click.FloatRange(0, 100, min_open=True),
    help="Train by plain SGD at this learning rate, with no guard against forgetting. Of several, "
    "the best on --valid is kept. By default the learning rate is found.",
)
@options.count(
    "--epochs", help="Passes over the text. By default until the gain stops, or 1 with --lr."
)
@options.count(
    "--batch-size", help="Sentences. By default from 4 to 32 by the text's size, or 64 with --lr."
)
@options.seed_option(help="For order and dropout.")
@options.precision_option(type=click.Choice(["auto", "fp32", "bf16"]), default="fp32")
@options.device_option
@options.user_dir_option
@options.encoding_option
def command(**settings: Any) -> None:
    """Fine-tune MODEL on translations or a document, without harming it on other text."""
    request, say = Request(**settings), partial(click.echo, err=True)
    texts = read_texts(request)

    from wmt17_plugin.adaptation.run import Adaptation  # which loads torch

    click.echo("\n".join(Adaptation(request, texts, say).run().lines()))
    say(f"Wrote {request.out}")
