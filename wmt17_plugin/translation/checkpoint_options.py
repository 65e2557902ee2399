"""What a checkpoint of any architecture says of how it was trained."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError

_SECTIONS = ("common", "checkpoint", "dataset", "optimization", "task", "criterion", "optimizer")
_NO_LIMIT = 1_000_000
_NON_AUTOREGRESSIVE_TASK = "translation_lev"
_TASKS_OF_MANY_LANGUAGES = (
    *("translation_from_pretrained_bart", "translation_multi_simple_epoch"),
    *("multilingual_translation", "semisupervised_translation", "online_backtranslation"),
)


def all_options(state: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of fairseq-train's flags, from a checkpoint of any release of fairseq."""
    found = dict(vars(state.get("args") or Namespace()))
    for name in (*_SECTIONS, "lr_scheduler", "model"):
        section = (state.get("cfg") or {}).get(name) or {}
        section = vars(section) if isinstance(section, Namespace) else dict(section)
        if kind := section.get("_name"):
            found["arch" if name == "model" else name] = kind
        found |= _flat(section)
    return found


def trained_direction(options: Mapping[str, Any], checkpoint: Path) -> tuple[str, str] | None:
    """Without -s and -t, fairseq records none, and goes by the names in the data-bin.

    That is found if the checkpoint still lies where it was saved.
    """
    if options.get("source_lang") and options.get("target_lang"):
        return options["source_lang"], options["target_lang"]
    data, save_dir = Path(options.get("data", "").split(":")[0]), Path(options.get("save_dir", ""))
    if not data.is_absolute():
        folders, saved_in = checkpoint.resolve().parents, checkpoint.resolve().parent
        start = next((each for each in folders if each / save_dir == saved_in), None)
        if start is None or save_dir.is_absolute():
            return None
        data = start / data
    pairs = {path.name.split(".")[1] for path in data.glob("*.*-*.*")}
    source, _, target = pairs.pop().partition("-") if len(pairs) == 1 else ("", "", "")
    return (source, target) if target else None


def longest_sentence(options: Mapping[str, Any]) -> int:
    """The most pieces that the model takes on either side."""
    if options["arch"].startswith("systran_lstm"):
        return _NO_LIMIT
    limits = (options.get(f"max_{side}_positions") for side in ("source", "target"))
    # </s> takes a position, and fconv counts two more that no piece can have.
    reserved = 3 if options["arch"].startswith("fconv") else 1
    return int(min(limit or _NO_LIMIT for limit in limits)) - reserved


def require_plain_task(
    folder: Path, options: Mapping[str, Any], flags: Collection[str] = ()
) -> None:
    """Back-translation runs --task translation, unless the user's `flags` name another."""
    task = options.get("task")
    if task == _NON_AUTOREGRESSIVE_TASK:
        raise UserError(
            f"{folder} is a non-autoregressive model, which cannot back-translate here. Use an "
            "autoregressive one, or make the pairs' sources with `wmt17 translate`."
        )
    if task in _TASKS_OF_MANY_LANGUAGES and "--task" not in flags:
        raise UserError(
            f"{folder} needs --task {task}, but back-translation runs --task translation. Give "
            "that task and its flags to `wmt17 back-translate` after --, or make the pairs' "
            "sources with `wmt17 translate`."
        )


def _flat(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """hydra's `encoder.layers` is the flag --encoder-layers."""
    found: dict[str, Any] = {}
    for name, value in section.items():
        if isinstance(value, dict):
            found |= _flat(value, f"{prefix}{name}_")
        elif value is not None:
            found[prefix + name] = value
    return found
