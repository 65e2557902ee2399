"""`wmt17 step …`: those of the recipe's steps that make, choose or score a model."""

import sys
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.optim.incidents import Incidents
from wmt17_plugin.optim.save_dir import LAST
from wmt17_plugin.recipe.incidents import keep_trials_incidents
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.search_file import SEARCH_FILE, Search


@click.command()
@click.argument("save_dir", type=options.FOLDER)
@click.option("--languages", nargs=2, required=True, metavar="SOURCE TARGET")
@click.option("--text-model", type=options.FOLDER, required=True)
@click.option("--out", type=options.PATH, required=True)
@click.option("--average", type=click.IntRange(min=1), default=1, help="At most so many epochs.")
@click.option("--seen", multiple=True, help="The digest of a text that shaped the model.")
def export(
    save_dir: Path,
    languages: tuple[str, str],
    text_model: Path,
    out: Path,
    average: int,
    seen: tuple[str, ...],
) -> None:
    """Make the model folder OUT, whose name is its phase, of SAVE_DIR's last epochs."""
    from wmt17_plugin.translation.averaging import average_checkpoints, epoch_checkpoints
    from wmt17_plugin.translation.checkpoints import read_our_checkpoint
    from wmt17_plugin.translation.export import export_model

    if average > 1:
        state = average_checkpoints(epoch_checkpoints(save_dir)[-average:] or [save_dir / LAST])
    else:
        state = read_our_checkpoint(save_dir / LAST)
    export_model(state, text_model, text_model, Manifest(*languages, out.name, list(seen)), out)


@click.command("search-flags")
@click.argument("model", type=options.FOLDER)
def search_flags(model: Path) -> None:
    """Print a model folder's search as flags of fairseq-generate."""
    if not (model / SEARCH_FILE).exists():
        raise UserError(f"{model} has no {SEARCH_FILE}. Run tune.sh on it, or the recipe again.")
    search = Search.of(model)
    click.echo(f"--beam={search.beam} --lenpen={search.length_penalty}")


@click.command("drop-trial")
@click.argument("trial", type=options.FOLDER)
def drop_trial(trial: Path) -> None:
    """After TRIAL's training failed: if it was ruined, its rate just loses. Otherwise fail too."""
    incidents = Incidents.load(trial)
    if not incidents.gave_up:
        sys.exit(1)
    incidents.stopped = None  # it is not why the stage stops, should that happen later
    incidents.save(trial)


@click.command("choose-rate")
@click.argument("trials", type=options.FOLDER)
@click.option("--start", type=options.FOLDER, required=True, help="The model before training.")
@click.option("--out", type=options.PATH, required=True)
def choose_rate(trials: Path, start: Path, out: Path) -> None:
    """Score each TRIALS/RATE/model on the validation set, unless OUT has that. Print the best."""
    if not out.exists():
        from wmt17_plugin.scoring.scorer import Scorer
        from wmt17_plugin.translation.translator import Translator

        manifest = Manifest.load(start)
        source, reference = (
            list(read_lines(Path(CORPUS, f"valid.{lang}")))
            for lang in (manifest.source_lang, manifest.target_lang)
        )
        scorer, paper = Scorer(reference, manifest.target_lang), Search()

        def bleu(model: Path) -> float:
            translator = Translator(model, beam=paper.beam, length_penalty=paper.length_penalty)
            return scorer.bleu(translator.translate(source))

        tried = []
        for folder in sorted(trials.glob("[0-9]*"), key=lambda path: float(path.name)):
            incidents = Incidents.load(folder)
            trial: dict[str, Any] = {"lr": float(folder.name), "bleu": None}
            if not incidents.gave_up:
                trial["bleu"] = bleu(folder / "model")
                if incidents.setbacks:
                    trial["lowered_to"] = incidents.setbacks[-1].lowered_to
            tried.append(trial)
        scored = [trial for trial in tried if trial["bleu"] is not None]
        if not scored:
            raise UserError("Every rate of specialise.tune_lr ruined the model. Give lower ones.")
        best = max(scored, key=lambda trial: trial["bleu"])  # of equals, the lowest rate
        rate = best.get("lowered_to", best["lr"])
        keep_trials_incidents(trials)
        write_json(out, {"lr": rate, "before": bleu(start), "tried": tried}, WORK_FORMAT_VERSION)
    click.echo(read_json(out, WORK_FORMAT_VERSION)["lr"])


@click.command()
@click.argument("direction")
@click.argument("phase")
@click.argument("runs", nargs=-1)
@click.option("--by-epoch", required=True, help="The folder of translations in each run's.")
@click.option("--is-last-epoch", is_flag=True, help="The model translates as its last epoch does.")
@click.option("--is-tuned", is_flag=True, help=f"The model translated as its {SEARCH_FILE} says.")
@click.option("--with-attention", is_flag=True, help="Keep a sample's attention, for the report.")
def score(
    direction: str,
    phase: str,
    runs: tuple[str, ...],
    by_epoch: str,
    is_last_epoch: bool,
    is_tuned: bool,
    with_attention: bool,
) -> None:
    """Score a phase's translations in the current work folder."""
    from wmt17_plugin.recipe.phase_results import PhaseResults

    results = PhaseResults(Path(), direction, phase, runs)
    results.score_epochs(by_epoch, is_last_epoch)
    results.score_model()
    results.add_choices(is_tuned)
    if with_attention and results.shortest_sample:
        from wmt17_plugin.translation.translator import Translator

        if attention := Translator(results.model).attention(results.shortest_sample):
            weights = [[round(weight, 3) for weight in row] for row in attention.weights]
            results.add("attention", attention._replace(weights=weights)._asdict())
    results.save()


STEPS = (export, search_flags, drop_trial, choose_rate, score)
