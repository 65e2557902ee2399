"""`wmt17 step …`: what the phase scripts call between their fairseq commands.

The scripts start it hundreds of times, so a step imports what is slow only when it is called.
"""

import sys
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.corpus import pairs as training_pairs
from wmt17_plugin.corpus.sampling import sample_chunks, sample_lines, write_shards
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.optim.save_dir import repair_checkpoints
from wmt17_plugin.protect.placeholders import add_placeholders
from wmt17_plugin.recipe.steps import pruning
from wmt17_plugin.text.learning import drop_unseen_subwords
from wmt17_plugin.translation import generation
from wmt17_plugin.translation.manifest import SEARCH_FILE, Manifest, Search

_languages = click.option("--languages", nargs=2, required=True, metavar="SOURCE TARGET")
_text_model = click.option("--text-model", type=options.FOLDER, required=True)
_text_model_unless_pieces = click.option(
    "--text-model", type=options.FOLDER, help="Without it, the text is in the model's pieces."
)
_out = click.option("--out", type=options.PATH, required=True)
_source = click.argument("source", type=options.INPUT_FILE)
_blank_above = click.option(
    "--blank-above",
    default=0,
    help="For back-translation: split no line, and take one of more pieces as blank.",
)
_seed = click.option("--seed", type=int, required=True)
_seen = click.option("--seen", multiple=True, help="The digest of a text that shaped the model.")


@click.group("step", hidden=True)
def command() -> None:
    """Steps of the recipe's scripts."""


@command.command("encode-pairs")
@click.argument("prefixes", type=options.PATH, nargs=-1, required=True)
@_languages
@_text_model
@_out
@click.option("--max-length", type=int, help="Leave out pairs with more pieces on a side.")
@click.option("--known-only", is_flag=True, help="Leave out pairs with an unknown character.")
@click.option("--uppercase", default=0.0, help="The share of pairs to put in capitals.")
@click.option("--noise", is_flag=True, help="Drop, blank and move some of the source's words.")
@click.option("--tag", is_flag=True, help="Mark the source as synthetic.")
@click.option("--stand-ins", is_flag=True, help="Teach them, if the text model has them.")
@click.option("--back-translated", is_flag=True, help="The first prefix is: check its pairs.")
@click.option("--seed", default=1)
@options.workers_option
def encode_pairs(**given: Any) -> None:
    """Encode raw PREFIX.LANG files into OUT/text.LANG."""
    training_pairs.encode_pairs(**given)


@command.command("add-stand-ins")
@click.argument("text_model", type=options.FOLDER)
def add_stand_ins(text_model: Path) -> None:
    """Add the stand-ins for spans to a new text model's dictionaries."""
    add_placeholders(text_model)


@command.command()
@click.argument("text", type=options.INPUT_FILE)
@_out
@click.option("--limit", type=int, required=True, help="Lines to take; 0 for all.")
@click.option("--chunk-size", type=click.IntRange(min=1), required=True)
@_seed
def sample(text: Path, out: Path, limit: int, chunk_size: int, seed: int) -> None:
    """Sample monolingual lines, in chunks for back-translation."""
    sample_chunks(text, out, limit, chunk_size, seed)


@command.command()
@click.argument("prefix", type=options.PATH)
@_languages
@_out
@click.option("--size", type=click.IntRange(min=1), required=True)
@_seed
def shard(prefix: Path, languages: tuple[str, str], out: Path, size: int, seed: int) -> None:
    """Spread the pairs of PREFIX.LANG over the shards OUT/M1.LANG, OUT/M2.LANG, …"""
    click.echo(f"{write_shards(prefix, languages, out, size, seed)} shards", err=True)


@command.command("encode-source")
@_source
@_text_model_unless_pieces
@options.lang_option
@_out
@_blank_above
def encode_source(**given: Any) -> None:
    """Encode text to translate. A line may give several, which `collect` joins."""
    generation.encode_source(**given)


@command.command()
@_source
@_text_model_unless_pieces
@options.lang_option
@_out
@_blank_above
def collect(**given: Any) -> None:
    """Turn fairseq-generate's output for SOURCE, on stdin, into lines like SOURCE's, in order."""
    generation.collect(read_lines(None), **given)


@command.command("clean-pairs")
@click.argument("prefix", type=options.PATH)
@_languages
@click.option("--model", type=options.FOLDER, required=True, help="The reverse model's links.")
@_out
@click.option("--max-length", type=int, required=True)
@click.option("--known-only", is_flag=True)
@click.option("--noise", is_flag=True)
@click.option("--tag", is_flag=True)
@click.option("--tag-text", default=training_pairs.TAG)
@_seed
@options.workers_option
def clean_pairs(**given: Any) -> None:
    """Write the back-translated pairs of PREFIX.LANG that are fit for training."""
    training_pairs.clean_pairs(**given)


@command.command()
@click.argument("pairs", type=options.FOLDER)
@_languages
@click.option("--data-bin", default="", help="The user's own.")
@click.option("--fingerprint", required=True, help="The stage's.")
@_out
def publish(
    pairs: Path, languages: tuple[str, str], data_bin: str, fingerprint: str, out: Path
) -> None:
    """Move the results of `wmt17 back-translate` from PAIRS into its folder OUT."""
    from wmt17_plugin.back_translation.out_folder import OutFolder

    theirs = Path(data_bin) if data_bin else None
    OutFolder(out, languages).publish(pairs, theirs, fingerprint)


@command.command()
@click.argument("save_dir", type=options.FOLDER)
@click.option("--data", required=True, help="The epochs' label; {epoch} is the epoch's number.")
def epochs(save_dir: Path, data: str) -> None:
    """Write each epoch's time, rate and perplexity to SAVE_DIR/epochs.json."""
    from wmt17_plugin.recipe.steps.checkpoints import record_epochs

    record_epochs(save_dir, data)


@command.command()
@click.argument("save_dir", type=options.FOLDER)
@_languages
@_text_model
@_out
@click.option("--average", type=click.IntRange(min=1), default=1, help="At most so many epochs.")
@_seen
def export(
    save_dir: Path,
    languages: tuple[str, str],
    text_model: Path,
    out: Path,
    average: int,
    seen: tuple[str, ...],
) -> None:
    """Make the model folder OUT, whose name is its phase, of SAVE_DIR's last epochs."""
    from wmt17_plugin.recipe.steps.checkpoints import export_last_epochs

    export_last_epochs(save_dir, average, text_model, Manifest(*languages, out.name, [*seen]), out)


@command.command("drop-unseen-pieces")
@click.argument("text_model", type=options.FOLDER)
def drop_unseen_pieces(text_model: Path) -> None:
    """Leave in a text model's dictionaries only its text's pieces, and the characters."""
    drop_unseen_subwords(text_model)


@command.command("copy-text-model")
@click.argument("model", type=options.FOLDER)
@_out
def copy_text_model(model: Path, out: Path) -> None:
    """Save a model folder's text model, with the dictionaries that the model was trained with."""
    from wmt17_plugin.recipe.user_models import text_model_of

    text_model_of(model).save(out)


@command.command("search-flags")
@click.argument("model", type=options.FOLDER)
def search_flags(model: Path) -> None:
    """Print a model folder's search as flags of fairseq-generate."""
    if not (model / SEARCH_FILE).exists():
        raise UserError(f"{model} has no {SEARCH_FILE}. Run tune.sh on it, or the recipe again.")
    search = Search.of(model)
    click.echo(f"--beam={search.beam} --lenpen={search.length_penalty}")


@command.command()
@click.argument("model", type=options.FOLDER)
@click.argument("tests", nargs=-1, required=True)
@_out
@_seed
@click.option("--lr", "learning_rates", type=float, multiple=True, help="To choose among.")
@click.option("--epochs", type=int)
@click.option("--precision", required=True)
@click.option("--beam", type=int, help="By default the search is the model's own.")
@click.option("--length-penalty", type=float)
@_seen
def adapt(
    model: Path,
    tests: tuple[str, ...],
    beam: int | None,
    length_penalty: float,
    seen: tuple[str, ...],
    **rest: Any,
) -> None:
    """Do what `wmt17 adapt` does, to the work folder's TESTS and with its validation set."""
    from wmt17_plugin.adaptation.request import Request
    from wmt17_plugin.recipe.steps.adapting import adapt_to_tests

    search = Search(beam, length_penalty) if beam else Search.of(model)
    adapt_to_tests(Request(model, search=search, **rest), tests, seen)


@command.command()
@click.argument("model", type=options.FOLDER)
@click.argument("translations", type=options.PATH)
@click.argument("save_dirs", type=options.FOLDER, nargs=-1)
@_out
@click.option("--by-epoch", required=True, help="The folder of translations in each save folder.")
@click.option("--is-last-epoch", type=bool, help="The model translates as its last epoch does.")
@click.option("--has-own-search", type=bool, help="The model translated with its chosen search.")
@click.option("--with-attention", type=bool, help="Keep a sample's attention, for the report.")
@click.option("--synthetic-pairs", default="", help="The folder that selection chose from.")
def score(**given: Any) -> None:
    """Score a model's translations in the current work folder."""
    from wmt17_plugin.recipe.steps.model_results import write_results

    write_results(**given)


@command.command()
@click.argument("save_dir", type=options.FOLDER)
def repair(save_dir: Path) -> None:
    """If SAVE_DIR's last checkpoint is damaged, put the newest whole one in its place."""
    for message in repair_checkpoints(save_dir):
        click.echo(f"Warning: {message}", err=True)


@command.command()
@click.argument("model", type=options.FOLDER)
@_source
@click.option("--precision", required=True)
def shortlist(model: Path, source: Path, precision: str) -> None:
    """Give MODEL a shortlist, from a sample of the raw SOURCE text."""
    from wmt17_plugin.translation.shortlisting import MOST_LINES, add_shortlist

    total = sum(1 for _ in read_lines(source))
    lines = sample_lines(read_lines(source), MOST_LINES, total, seed=1)
    click.echo(f"{model} has {add_shortlist(model, list(lines), precision, device=None)}.")


@command.command()
@click.option("--at-least", type=int, required=True, help="If there are any.")
def gpus(at_least: int) -> None:
    """Print the number of GPUs that torch can use."""
    from wmt17_plugin.environment.gpus import usable_gpus
    from wmt17_plugin.workflow.machine import require_a_gpu_each

    require_a_gpu_each(at_least, count := len(usable_gpus()))
    click.echo(count)


@command.command()
@click.argument("stage")
@click.option("--array-task", default="", metavar="I/N")
def job(stage: str, array_task: str) -> None:
    """Run a stage of the current work folder as a Slurm job."""
    from wmt17_plugin.workflow.slurm.job import run_job

    sys.exit(run_job(Path(), stage, array_task))


@command.command()
@click.argument("save_dirs", type=options.FOLDER, nargs=-1)
@click.option("--keep", type=click.IntRange(min=0), required=True, help="Epochs to keep.")
def prune(save_dirs: tuple[Path, ...], keep: int) -> None:
    """Remove old checkpoints."""
    for save_dir in save_dirs:
        pruning.prune(save_dir, keep)
