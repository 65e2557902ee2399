"""Making a model folder of a checkpoint."""

import copy
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.nn.network import dictionary_checksum
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.checkpoints import model_options, write_checkpoint
from wmt17_plugin.translation.defaults import MAX_LEN_A, MAX_LEN_B
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest, is_a_part


def find_languages(
    checkpoint: dict[str, Any], text_model: Path, dictionaries: Path, given: Sequence[str | None]
) -> tuple[str, str]:
    """The source and the target: those whose dictionaries the checkpoint was trained with."""
    model, task = TextModel.load(text_model), checkpoint["cfg"]["task"]
    saved = task if isinstance(task, dict) else vars(task)
    paths = {lang: dictionaries / f"dict.{lang}.txt" for lang in model.dictionaries}
    loaded = {lang: Dictionary.load(path) for lang, path in paths.items() if path.exists()}
    checksums, found = checkpoint["model"]["dictionary_versions"].tolist(), []
    for side, checksum, wanted in zip(("source", "target"), checksums, given, strict=True):
        fitting = [k for k, each in loaded.items() if dictionary_checksum(each.symbols) == checksum]
        wanted = wanted or (saved.get(f"{side}_lang") if len(fitting) > 1 else None)
        fitting = [lang for lang in fitting if wanted in (None, lang)]
        if not fitting:
            raise UserError(
                f"{dictionaries} lacks the checkpoint's {side} dictionary"
                + f" as dict.{wanted}.txt" * bool(wanted)
                + ". Give the text model that encoded its data, and its data-bin as --dictionaries."
            )
        if len(fitting) > 1:
            raise UserError(f"The dictionary is joined, so give --{side}-lang.")
        found.append(fitting[0])
    return found[0], found[1]


def export_model(
    checkpoint: dict[str, Any],
    text_model: Path,
    dictionaries: Path,
    manifest: Manifest,
    folder: Path,
) -> None:
    """Write a folder that translates by itself, wherever it is copied."""
    state = {key: value for key, value in checkpoint.items() if key != "last_optimizer_state"}
    state["cfg"] = copy.deepcopy(state["cfg"])
    state["extra_state"] = {k: v for k, v in state["extra_state"].items() if "ema" not in k}
    _configure_for_raw_text(state, manifest)
    model = TextModel.load(text_model)
    with staged(folder) as temporary:
        model.save(temporary / TEXT_MODEL)
        for lang in (manifest.source_lang, manifest.target_lang):
            require_matching(model, text_model, dictionaries / f"dict.{lang}.txt")
            shutil.copyfile(dictionaries / f"dict.{lang}.txt", temporary / f"dict.{lang}.txt")
        write_checkpoint(state, temporary / CHECKPOINT)
        manifest.save(temporary)
        if folder.is_dir():  # a run that trains on writes it again, and a user's notes must stay
            shutil.copytree(folder, temporary, True, _parts_of(folder), dirs_exist_ok=True)


def _parts_of(folder: Path) -> Callable[[str, list[str]], list[str]]:
    return lambda parent, names: list(filter(is_a_part, names)) if Path(parent) == folder else []


def _configure_for_raw_text(state: dict[str, Any], manifest: Manifest) -> None:
    """What `from_pretrained` reads. It replaces each `data` with the folder's path."""
    cfg = state["cfg"]
    languages = {"source_lang": manifest.source_lang, "target_lang": manifest.target_lang}
    (cfg["task"] if isinstance(cfg["task"], dict) else vars(cfg["task"])).update(languages)
    cfg["bpe"] = {"_name": "wmt17", "data": ".", "source_lang": manifest.source_lang}
    cfg["tokenizer"] = None
    cfg["generation"].update(max_len_a=MAX_LEN_A, max_len_b=MAX_LEN_B, unkpen=1000)
    model_options(state).update(precision="fp32", implementation="tuned")
