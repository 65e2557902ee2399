"""The section on ruined epochs, lowered rates and skipped batches."""

from collections.abc import Iterator

from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report.blocks import Block, Heading, Note, Table

_NOTE = "The tables and curves show the epochs that were kept, at the rates that they really had."


def incidents_section(results: Results) -> Iterator[Block]:
    if results["incidents"]:
        rows = [(row["direction"], row["training"], row["message"]) for row in results["incidents"]]
        yield Heading("Incidents in training")
        yield Table(("Direction", "Training", "What happened"), rows)
        yield Note(_NOTE)
