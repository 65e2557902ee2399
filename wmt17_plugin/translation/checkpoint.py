"""Which languages a user's checkpoint translates, from what it records and what fits it."""

import ast
import re
import zipfile
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.environment.installer import require_recent_torch
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format, require_whole_weights, staged
from wmt17_plugin.model.network import FORMAT_VERSION, dictionary_checksum
from wmt17_plugin.model.options import ARCHITECTURES
from wmt17_plugin.optim.schedule import mean_rate
from wmt17_plugin.text.model import require_language_code
from wmt17_plugin.translation.dictionary import Dictionary

# fairseq passes some options of a checkpoint to eval(), so they may hold only plain values.


# By fairseq 0.12.2's models, tasks and optimizers, or by its parser when we repeat them as flags.
_EVALUATED = re.compile(
    r"(en|de)coder_(layers|attention|kernel_size_list)|self_attention|project_input|gated_attention"
    r"|downsample|pretrained|adaptive_(softmax|input)_cutoff|character_filters"
    r"|((en|de)coder_)?xformers_att_config|conv_(feature|aggregator)_layers"
    r"|pipeline_((en|de)coder_)?(balance|devices)|left_pad_(source|target)|wer_args"
    r"|extra_data|extra_lang_pairs|langtoks|sampling_weights"
    r"|(adam|adamax|lamb)_betas|adafactor_eps|lr|update_freq|phase_ratio"
)
_PLAIN = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *(ast.BinOp, ast.Add, ast.Mult, ast.UnaryOp, ast.USub),
)
_REFERENCE = re.compile(r"\$\{[\w.]+\}")  # omegaconf's, to another option


def require_plain_options(state: Mapping[str, Any], path: Path) -> None:
    for keys, value in _options({name: state.get(name) for name in ("args", "cfg")}, ()):
        # hydra's `encoder.layers` is also known as `encoder_layers`.
        is_evaluated = any(_EVALUATED.fullmatch("_".join(keys[-n:])) for n in (1, 2))
        # A resolver, as in ${oc.create:…}, could make a whole section of any string.
        has_resolver = isinstance(value, str) and "${" in _REFERENCE.sub("", value)
        if has_resolver or (is_evaluated and not _is_plain(keys[-1], value)):
            raise UserError(
                f"{path} has {value!r:.80} as its option {'.'.join(keys[1:])}, which fairseq could "
                "run as code. If you trust the file, save it with a plain value there."
            )


def _options(value: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, Namespace):
        value = vars(value)
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _options(each, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _options(each, keys)
    else:
        yield keys, value


def _is_plain(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return value is None or isinstance(value, int | float)  # eval() also takes bytes
    if name == "pretrained":  # or fconv_self_att would build another checkpoint's model too
        return value in ("", "False", "0")
    if "${" in value:  # an option of the same name is checked in its own place
        return bool(_REFERENCE.fullmatch(value)) and value.endswith(f".{name}}}")
    try:
        expression = ast.parse(value.strip() or "None", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    if isinstance(expression, ast.Constant):  # fairseq unquotes some options before it runs them
        return not isinstance(expression.value, str | bytes)
    return all(isinstance(node, _PLAIN) for node in ast.walk(expression))


# Reading and writing fairseq's checkpoints, without fairseq.


_HALVES = ("encoder", "decoder")


def read_checkpoint(path: Path) -> dict[str, Any]:
    require_recent_torch()
    allow_checkpoint_types()
    require_whole_weights(path)
    try:
        can_be_mapped = zipfile.is_zipfile(path)  # as from torch 1.6 on
        state: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=can_be_mapped)
    except (FileNotFoundError, PermissionError):
        raise
    except Exception:  # a damaged archive or pickle can raise nearly anything
        raise UserError(
            f"{path} is damaged or cut short, or holds more than a checkpoint. Restore it."
        ) from None
    if isinstance(state, dict) and isinstance(state.get("extra_state"), dict):
        state["extra_state"].pop("train_meters", None)  # see compat/safe_loading.py
    return state


def read_translation_checkpoint(path: Path) -> dict[str, Any]:
    """Of any architecture."""
    state = read_checkpoint(path)
    try:
        architecture, _ = architecture_of(state), task_of(state)
        has_both = all(any(f"{x}." in name for name in state["model"]) for x in _HALVES)
        if is_ours(state):
            version, (_, _) = (state["model"][k] for k in ("format_version", "dictionary_versions"))
            require_known_format(str(path), int(version), FORMAT_VERSION)
    except (AttributeError, KeyError, TypeError, IndexError, ValueError):
        raise UserError(f"{path} is not a checkpoint of fairseq. Give one.") from None
    if not has_both:
        raise UserError(
            f"{path} is a checkpoint of {architecture}, which has no encoder and decoder. Give "
            "that of a translation model."
        )
    require_plain_options(state, path)
    return state


def architecture_of(state: dict[str, Any]) -> str:
    options = model_options(state)
    return str(options.get("_name") or options["arch"])


def task_of(state: dict[str, Any]) -> str:
    options = saved_options(state, "task")
    return str(options.get("task") or options.get("_name") or "translation")


def is_ours(state: dict[str, Any]) -> bool:
    """A plugin's architecture that builds on ours has code of its own, and is not."""
    return architecture_of(state) in ARCHITECTURES


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Every model that we make is written here, so none has weights that are not finite."""
    for name, weights in state["model"].items():
        # fairseq's sinusoidal embeddings save one uninitialised number, for its type alone.
        if not name.endswith("._float_tensor") and not weights.isfinite().all():
            raise UserError(
                f"The weights {name} are not finite, so no model is written. The training "
                "diverged: repeat it at a lower rate, or take an earlier checkpoint."
            )
    with staged(path) as temporary, temporary.open("wb") as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # which is how torch reports a full disk
            raise error.__context__ or error from None


def model_options(state: dict[str, Any]) -> dict[str, Any]:
    return saved_options(state, "model")


def saved_options(state: dict[str, Any], section: str) -> dict[str, Any]:
    """A section of a checkpoint's config, which fairseq saves as a dict or as a Namespace."""
    options = state.get("args") or state["cfg"][section]  # up to 0.10, all were in one
    return options if isinstance(options, dict) else vars(options)


def epoch_history(save_dir: Path, known: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    """Each epoch's time, updates, rate and validation value, for a run that has ended.

    They come from the checkpoints, because a log can lose lines when a run is killed. `known` is
    the history from before the run was pruned and trained on. A figure in neither is None.
    """
    last = read_checkpoint(save_dir / "checkpoint_last.pt")
    epochs = last["extra_state"]["train_iterator"]["epoch"] - 1  # it names the next one
    # fairseq's clock runs on from the model that was fine-tuned.
    parent = last["cfg"]["checkpoint"]["finetune_from_model"]
    totals: tuple[float, int] | None = (
        _training_time(read_checkpoint(Path(parent))) if parent else 0.0,
        0,
    )
    rows = []
    for epoch in range(1, epochs + 1):
        row: dict[str, Any] = dict.fromkeys(("seconds", "updates", "lr", "ppl"))
        row["epoch"] = epoch
        before, totals = totals, None
        path = save_dir / f"checkpoint{epoch}.pt"
        if epoch <= len(known) and not _was_trained_again(path, known[epoch - 1]):
            row = known[epoch - 1]
            if before and row["updates"] is not None:
                totals = (before[0] + row["seconds"], before[1] + row["updates"])
        elif epoch == epochs or path.exists():
            state = last if epoch == epochs else read_checkpoint(path)
            totals = (_training_time(state), state["optimizer_history"][-1]["num_updates"])
            row["lr"] = state["last_optimizer_state"]["param_groups"][0]["lr"]
            row["ppl"] = float(state["extra_state"]["val_loss"])
            if before:
                row["seconds"], row["updates"] = totals[0] - before[0], totals[1] - before[1]
                schedule = saved_options(state, "lr_scheduler")
                row["lr"] = mean_rate(schedule, row["lr"], range(before[1], totals[1]))
        rows.append(row)
    return rows


def _was_trained_again(path: Path, row: dict[str, Any]) -> bool:
    """After a setback, an epoch's checkpoint may be newer than what is known of it."""
    return path.exists() and float(read_checkpoint(path)["extra_state"]["val_loss"]) != row["ppl"]


def _training_time(state: dict[str, Any]) -> float:
    return float(state["extra_state"].get("previous_training_time", 0))  # old fairseq has none


# What a checkpoint can show of the dictionaries that it was trained with.


SIDES = ("source", "target")
CHECKSUMS = "dictionary_checksums"  # which we add to another architecture's state as we export it
_EMBEDDINGS = {"source": "encoder.embed_tokens.weight", "target": "decoder.embed_tokens.weight"}
# Others may add symbols of their own, such as a tag for each language.
_PLAIN_TASKS = ("translation", "translation_lev", "translation_by_sentence", "moore_lewis")


def misfit(state: dict[str, Any], side: str, dictionary: Dictionary) -> str | None:
    """How the dictionary differs from that side's, as far as the checkpoint shows."""
    if (embedding := state["model"].get(_EMBEDDINGS[side])) is not None:
        size, trained = len(dictionary.symbols), len(embedding)
        if size > trained or (size < trained and task_of(state) in _PLAIN_TASKS):
            return f"it has {size:,} entries with fairseq's own four, and the model {trained:,}"
    sums = (
        state["model"]["dictionary_versions"].tolist() if is_ours(state) else state.get(CHECKSUMS)
    )
    if sums and sums[SIDES.index(side)] != dictionary_checksum(dictionary.symbols):
        return "its entries are not the same"
    return None


def require_dictionaries_fit(
    state: dict[str, Any], checkpoint: Path, source: Path, target: Path
) -> None:
    for side, path in zip(SIDES, (source, target), strict=True):
        if reason := misfit(state, side, Dictionary.load(path)):
            raise UserError(
                f"{path} is not the {side} dictionary of {checkpoint}: {reason}. Check the "
                "direction, and give the data-bin that the model was trained on."
            )


def direction_of(
    state: dict[str, Any],
    folder: Path,
    wanted: Sequence[str | None],
    languages: Collection[str] | None,
) -> tuple[str, str]:
    """`folder` has the dictionaries. `languages` are the text model's, if it has its own."""
    paths = {path.name[len("dict.") : -len(".txt")]: path for path in folder.glob("dict.*.txt")}
    recorded = [saved_options(state, "task").get(f"{side}_lang") for side in SIDES]
    if any(lang and lang == other for lang, other in zip(wanted, recorded[::-1], strict=True)):
        raise UserError(
            f"The checkpoint was trained from {recorded[0]} to {recorded[1]}. Correct "
            "--source-lang and --target-lang, or leave them out."
        )
    found = {k: Dictionary.load(paths[k]) for k in sorted(paths) if k in (languages or paths)}
    cure = "Give the data-bin that it was trained on as --dictionaries"
    cure += ", and the text model that encoded it." if languages else "."
    chosen: list[str] = []
    for place, side in enumerate(SIDES):
        lang = wanted[place] or (recorded[place] if recorded[place] in found else None)
        if lang is None:
            others = {*chosen, wanted[1 - place]}
            fitting = [k for k in found if k not in others and not misfit(state, side, found[k])]
            if not fitting:
                raise UserError(f"{folder} lacks the checkpoint's {side} dictionary. {cure}")
            lang = fitting[0] if len(fitting) == 1 else _as_binarised(folder, side)
        reason = misfit(state, side, found[lang]) if lang in found else "there is no such file"
        if reason:
            raise UserError(
                f"{folder} lacks the checkpoint's {side} dictionary as dict.{lang}.txt: "
                f"{reason}. {cure}"
            )
        require_language_code(lang)
        chosen.append(lang)
    if chosen[0] == chosen[1]:
        raise UserError(f"Both languages are {chosen[0]}. Check --source-lang and --target-lang.")
    return chosen[0], chosen[1]


def _as_binarised(folder: Path, side: str) -> str:
    """Without -s and -t, fairseq trains in the direction of the files' names, and records none."""
    names = (re.match(r"\w+\.(\w+)-(\w+)\.", path.name) for path in folder.iterdir())
    directions = {name.groups() for name in names if name}
    if len(directions) != 1:
        raise UserError(f"Several dictionaries fit the checkpoint, so give --{side}-lang.")
    return directions.pop()[SIDES.index(side)]
