"""`scripts/dev/baseline.sh`"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from experiments.ablations.stock_lstm import StockLstm, Trained
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_json
from wmt17_plugin.recipe.migrate import results_of
from wmt17_plugin.recipe.results import Results
from wmt17_plugin.scoring.scorer import PairedBootstrap, Scorer
from wmt17_plugin.scoring.significance import gain
from wmt17_plugin.translation.manifest import Search

FORMAT_VERSION = 1
# In the same time the stock model makes far fewer updates than ours, so these favour a quick start.
_BRISK = "--lr 0.006 --dropout 0.1 --batch-size 48"
_NARROW = (
    "--encoder-embed-dim 128 --encoder-hidden-size 64 --decoder-embed-dim 128 "
    "--decoder-hidden-size 128 --decoder-out-embed-dim 128"
)
SETTINGS = ("", "--lr 0.006", _BRISK, f"{_BRISK} --upsample-primary 8", f"{_BRISK} {_NARROW}")
SEARCHES = [Search(beam, penalty) for beam, penalty in product((5, 10), (1.0, 1.4, 1.8))]

Row = dict[str, Any]


@click.command(context_settings={"show_default": True})
@click.argument("work", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("direction", metavar="SRC-TGT")
@click.option(
    "--try",
    "settings",
    metavar="FLAGS",
    multiple=True,
    default=SETTINGS,
    help="A setting to try, as fairseq-train's flags. Repeat it for each.",
)
@click.option(
    "--trial-share",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.1,
    help="Each setting's trial, as a share of the time.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    show_default="what our model took",
    help="The training time.",
)
def main(
    work: Path, direction: str, settings: tuple[str, ...], trial_share: float, minutes: float | None
) -> None:
    """Train fairseq's lstm on the pairs of the run in WORK, and hold our model against it."""
    try:
        results = results_of(work)
        if direction not in (directions := results["config"]["directions"]):
            raise UserError(f"{work} has no {direction}. Give {' or '.join(directions)}.")
        seconds = 60 * minutes if minutes else _our_seconds(results, direction)
        if not seconds:
            raise UserError(
                f"{work} has no scored {_our_model(results)} model. Finish the synthetic phase, "
                "or give --minutes."
            )
        stock = StockLstm(work, *direction.split("-"))
        model, tables = _best_model(stock, settings, trial_share * seconds, seconds)
        searches = {each: _validation_bleu(stock, model, each) for each in SEARCHES}
        tables["searches"] = [vars(each) | {"bleu": bleu} for each, bleu in searches.items()]
        search = max(searches, key=searches.__getitem__)
        tables["tests"] = list(_tests(stock, model, search, results))
        write_json(work / "baseline" / f"{direction}.json", tables, FORMAT_VERSION)
    except (UserError, OSError) as error:
        raise click.ClickException(str(error)) from None
    for name, rows in tables.items():
        click.echo(f"## {name}\n\n{tabulate(rows, 'keys', 'github', floatfmt='.3f')}\n")


def _our_model(results: Results) -> str:
    return "polished" if results["config"].get("polish", {}).get("epochs") else "synthetic"


def _our_seconds(results: Results, direction: str) -> float:
    """Of every epoch that led to our model, or 0 until that is scored."""
    rows = [row for row in results["epochs"] if row["direction"] == direction]
    if all(row["phase"] != _our_model(results) for row in rows):
        return 0.0
    phases = ("parallel", "synthetic", "polished")
    ours = [row for row in rows if row["phase"].split("-round")[0] in phases]
    return float(sum(row["seconds"] or 0 for row in ours if "-seed" not in row["phase"]))


def _best_model(
    stock: StockLstm, settings: Sequence[str], trial_seconds: float, seconds: float
) -> tuple[Trained, dict[str, list[Row]]]:
    def trained(setting: str, earlier: Trained, budget: float) -> tuple[Trained, Row]:
        updates = earlier.updates_in(budget)
        click.echo(f"Training {updates:,} updates with {setting or 'the defaults'}", err=True)
        model = stock.train(setting, updates)
        figures = {"updates": updates, "seconds": round(model.seconds), "budget": round(budget)}
        bleu = _validation_bleu(stock, model, SEARCHES[0])
        return model, {"setting": setting, **figures, "bleu": bleu}

    trials = [trained(each, stock.probe(each), trial_seconds) for each in settings]
    trial, chosen = max(trials, key=lambda each: each[1]["bleu"])
    model, row = trained(chosen["setting"], trial, seconds)
    return model, {"trials": [each for _, each in trials], "training": [row]}


def _validation_bleu(stock: StockLstm, model: Trained, search: Search) -> float:
    reference = list(read_lines(stock.run / "corpus" / f"valid.{stock.target}"))
    return Scorer(reference, stock.target).bleu(stock.translate(model, "valid", search))


def _tests(stock: StockLstm, model: Trained, search: Search, results: Results) -> Iterator[Row]:
    """A row for each test set that has references, with our gain once our model is scored."""
    direction, lang = f"{stock.source}-{stock.target}", stock.target
    for role in ("earlier", "final"):
        start = 0
        for part in (each for each in results["corpora"] if each["role"] == role):
            place = slice(start, start := start + part["lines"])
            reference = list(read_lines(stock.run / "corpus" / f"{role}.{lang}"))[place]
            if not any(reference):
                continue
            theirs = stock.translate(model, role, search)[place]
            row = {"test_set": part["name"], "stock": Scorer(reference, lang).bleu(theirs)}
            if _our_seconds(results, direction):
                path = stock.run / "translations" / direction / _our_model(results) / part["name"]
                ours = list(read_lines(Path(f"{path}.{lang}")))
                found = vars(gain(*map(PairedBootstrap(reference, lang).resampled, (theirs, ours))))
                row |= {"ours": Scorer(reference, lang).bleu(ours), "gain": found.pop("bleu")}
                row |= found
            yield row


main(prog_name="scripts/dev/baseline.sh")
