"""`wmt17 step …`: the text and bookkeeping steps that scripts/phases calls."""

import sys
from pathlib import Path

import click

from wmt17_plugin.cli import generation_steps, model_steps, options
from wmt17_plugin.corpus.augmenting import Augmenting
from wmt17_plugin.corpus.pairs import encode_pairs
from wmt17_plugin.corpus.sampling import sample_chunks
from wmt17_plugin.corpus.shards import write_shards
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.optim.save_dir import repair_checkpoints
from wmt17_plugin.recipe import checkpoint_files
from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.text.model import TextModel

_languages = click.option("--languages", nargs=2, required=True, metavar="SOURCE TARGET")
_text_model = click.option("--text-model", type=options.FOLDER, required=True)
_out = click.option("--out", type=options.PATH, required=True)
_seed = click.option("--seed", type=int, required=True)


@click.group("step", hidden=True, commands=[*generation_steps.STEPS, *model_steps.STEPS])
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
@click.option("--seed", default=1)
@options.workers_option
def encode_pairs_step(
    prefixes: tuple[Path, ...],
    languages: tuple[str, str],
    text_model: Path,
    out: Path,
    max_length: int | None,
    known_only: bool,
    uppercase: float,
    noise: bool,
    tag: bool,
    seed: int,
    workers: int,
) -> None:
    """Encode raw PREFIX.LANG files into OUT/text.LANG."""
    model, augmenting = TextModel.load(text_model), Augmenting(uppercase, noise, tag, seed)
    encode_pairs(prefixes, languages, model, out, max_length, known_only, workers, augmenting)


@command.command()
@click.argument("text", type=options.INPUT_FILE)
@_out
@click.option("--limit", type=int, required=True, help="Lines to draw; 0 for all.")
@click.option("--chunk-size", type=click.IntRange(min=1), required=True)
@_seed
def draw(text: Path, out: Path, limit: int, chunk_size: int, seed: int) -> None:
    """Draw monolingual lines into chunks for back-translation."""
    sample_chunks(text, out, limit, chunk_size, seed)


@command.command()
@click.argument("prefix", type=options.PATH)
@_languages
@_out
@click.option("--size", type=click.IntRange(min=1), required=True)
@_seed
def deal(prefix: Path, languages: tuple[str, str], out: Path, size: int, seed: int) -> None:
    """Deal the pairs of PREFIX.LANG into the shards OUT/M1.LANG, OUT/M2.LANG, …"""
    click.echo(f"{write_shards(prefix, languages, out, size, seed)} shards", err=True)


@command.command()
@click.argument("save_dir", type=options.FOLDER)
@click.option("--data", required=True, help="The epochs' label; {epoch} is the epoch's number.")
def epochs(save_dir: Path, data: str) -> None:
    """Write each epoch's time, rate and perplexity to SAVE_DIR/epochs.json."""
    from wmt17_plugin.translation.checkpoints import epoch_history

    path = save_dir / EPOCHS_FILE
    known = read_json(path, WORK_FORMAT_VERSION)["epochs"] if path.exists() else []
    history = epoch_history(save_dir, known)
    rows = [{**row, "data": data.format(epoch=row["epoch"])} for row in history]
    write_json(path, {"epochs": rows}, WORK_FORMAT_VERSION)


@command.command()
@click.argument("save_dir", type=options.FOLDER)
def repair(save_dir: Path) -> None:
    """If SAVE_DIR's last checkpoint is damaged, put the newest whole one in its place."""
    for message in repair_checkpoints(save_dir):
        click.echo(f"Warning: {message}", err=True)


@command.command()
@click.option("--at-least", type=int, required=True, help="If there are any.")
def gpus(at_least: int) -> None:
    """Print the number of GPUs that torch can use."""
    from wmt17_plugin.recipe.engines.machine import require_a_gpu_each, usable_gpus

    require_a_gpu_each(at_least, count := len(usable_gpus()))
    click.echo(count)


@command.command()
@click.argument("stage")
@click.option("--share", default="", metavar="I/N")
def job(stage: str, share: str) -> None:
    """Run a stage of the current work folder as a Slurm job."""
    from wmt17_plugin.recipe.engines.slurm.job import run_job

    sys.exit(run_job(Path(), stage, share))


@command.command()
@click.argument("save_dirs", type=options.FOLDER, nargs=-1)
@click.option("--keep", type=click.IntRange(min=0), required=True, help="Epochs to keep.")
def prune(save_dirs: tuple[Path, ...], keep: int) -> None:
    """Remove old checkpoints."""
    for save_dir in save_dirs:
        checkpoint_files.prune(save_dir, keep)
