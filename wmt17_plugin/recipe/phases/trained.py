"""The steps that follow a training, or take its place: each epoch's figures, the model folder, and
specialisation by the fine-tuning of `wmt17 adapt`. They run in the work folder, and load torch."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from wmt17_plugin.adaptation.request import Request, Text, Texts
from wmt17_plugin.adaptation.run import Adaptation
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import is_whole_archive, remove, write_json
from wmt17_plugin.optim.save_dir import LAST, epoch_checkpoints
from wmt17_plugin.optim.schedule import mean_rate
from wmt17_plugin.recipe import layout
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION
from wmt17_plugin.translation import manifest
from wmt17_plugin.translation.averaging import average_checkpoints
from wmt17_plugin.translation.checkpoint import Checkpoint, read_checkpoint
from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest, Search


def record_epochs(save_dir: Path, /, data: str) -> None:
    """`data` labels each epoch, with its number in place of {epoch}."""
    path = save_dir / layout.EPOCHS_FILE
    history = epoch_history(save_dir, layout.stored(path).get("epochs", ()))
    rows = [{**row, "data": data.format(epoch=row["epoch"])} for row in history]
    write_json(path, {"epochs": rows}, WORK_FORMAT_VERSION)


def epoch_history(save_dir: Path, known: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    """Each epoch's time, updates, learning rate and perplexity, for a training that has ended.

    They come from the checkpoints, because a log can lose lines when a run is killed. `known` is
    the history from before the folder was pruned and trained further. A figure in neither is None.
    """
    last = read_checkpoint(save_dir / LAST)
    epochs = last["extra_state"]["train_iterator"]["epoch"] - 1  # it names the next one
    # fairseq's clock runs on from the model that was fine-tuned, and its count of updates does not.
    parent = last["cfg"]["checkpoint"]["finetune_from_model"]
    start = _seconds_trained(read_checkpoint(Path(parent))) if parent else 0.0
    totals: dict[int, tuple[float, int]] = {0: (start, 0)}  # of both, where known after an epoch
    rows = []
    for epoch in range(1, epochs + 1):
        row: dict[str, Any] = dict.fromkeys(("seconds", "updates", "lr", "ppl")) | {"epoch": epoch}
        path, before = save_dir / f"checkpoint{epoch}.pt", totals.get(epoch - 1)
        state = last if epoch == epochs else read_checkpoint(path) if path.exists() else None
        ppl = state and float(state["extra_state"]["val_loss"])
        # After a rollback, an epoch's checkpoint may be newer than what is known of it.
        if epoch <= len(known) and (not path.exists() or ppl == known[epoch - 1]["ppl"]):
            row = known[epoch - 1]
            if before and row["updates"] is not None:
                totals[epoch] = (before[0] + row["seconds"], before[1] + row["updates"])
        elif state:
            seconds = _seconds_trained(state)
            updates = state["optimizer_history"][-1]["num_updates"]
            totals[epoch] = seconds, updates
            row |= {"lr": state["last_optimizer_state"]["param_groups"][0]["lr"], "ppl": ppl}
            if before:
                row["seconds"], row["updates"] = seconds - before[0], updates - before[1]
                schedule = Checkpoint(path, state).section("lr_scheduler")
                row["lr"] = mean_rate(schedule, row["lr"], range(before[1], updates))
        rows.append(row)
    return rows


def _seconds_trained(state: dict[str, Any]) -> float:
    return float(state["extra_state"].get("previous_training_time", 0))  # old fairseq has none


def export_last_epochs(
    save_dir: Path,
    /,
    languages: Sequence[str],
    text_model: Path,
    out: Path,
    average: int = 1,
    seen: Sequence[str] = (),
    beam: int | None = None,
) -> None:
    """Make a model folder of the last `average` epochs. `seen` are the digests of its text."""
    source, target = languages
    paths = epoch_checkpoints(save_dir)[-average:] if average > 1 else []
    state = average_checkpoints(paths) if paths else read_checkpoint(save_dir / LAST)
    export_model(state, text_model, text_model, Manifest(source, target, out.name, [*seen]), out)
    if beam:  # as its default
        search: dict[str, Any] = asdict(Search(beam)) | {"tried": []}
        write_json(out / manifest.SEARCH_FILE, search, manifest.SEARCH_VERSION)


def adapt_to_tests(
    model: Path,
    roles: Sequence[str],
    /,
    out: Path,
    seed: int,
    precision: str,
    epochs: int | None,
    beam: int | None,
    length_penalty: float = 1.0,
    lr: Sequence[float] = (),
    seen: Sequence[str] = (),
) -> None:
    """Train on the earlier test sets with their references, and on the final test's source.

    Without `beam`, the search is the model's own.
    """
    languages = Manifest.load(model).languages
    search = Search(beam, length_penalty) if beam else Search.of(model)
    request = Request(
        model, out, search=search, seed=seed, precision=precision, epochs=epochs, learning_rates=lr
    )
    if (out / layout.ADAPTATION_FILE).exists() and is_whole_archive(out / CHECKPOINT):
        return
    remove(out)  # what an interrupted run began

    def text(role: str) -> Text:
        sides = languages[:1] if role == "final" else languages
        paths = [Path(layout.CORPUS, f"{role}.{lang}") for lang in sides]
        return Text(paths, [list(read_lines(path)) for path in paths])

    texts = Texts(list(map(text, roles)), text("valid"))
    found = Adaptation(request, texts, print, checks=False).run(out.name, seen)
    print(*found.lines(), sep="\n")
    if found.before and found.tried:  # the learning rate 0 stands for the model as it was
        chosen = (x for x, each in found.tried.items() if found.is_changed and each is found.after)
        tried = [{"lr": x, "bleu": each and each.bleu} for x, each in found.tried.items()]
        choice = {"lr": next(chosen, 0), "before": found.before.bleu, "tried": tried}
        write_json(out / layout.RATES_FILE, choice, WORK_FORMAT_VERSION)
    before, after = (each and each._asdict() for each in (found.before, found.after))
    kept = {"is_changed": found.is_changed, "drift": found.drift, "before": before, "after": after}
    write_json(out / layout.ADAPTATION_FILE, kept, WORK_FORMAT_VERSION)
