"""Making a model folder of a checkpoint."""

import copy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.nn.network import dictionary_checksum
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.checkpoints import (
    model_options,
    read_our_checkpoint,
    saved_options,
    write_checkpoint,
)
from wmt17_plugin.translation.defaults import MAX_LEN_A, MAX_LEN_B
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest, is_a_part


def export_checkpoint(
    checkpoint: Path,
    text_model: Path,
    out: Path,
    dictionaries: Path | None,
    source_lang: str | None,
    target_lang: str | None,
) -> Manifest:
    """A user's checkpoint, whose languages are told by the dictionaries it was trained with."""
    state, dictionaries = read_our_checkpoint(checkpoint), dictionaries or text_model
    paths = {k: dictionaries / f"dict.{k}.txt" for k in TextModel.load(text_model).dictionaries}
    checksums = {
        lang: dictionary_checksum(Dictionary.load(path).symbols)
        for lang, path in paths.items()
        if path.exists()
    }

    def language(side: str, checksum: int, wanted: str | None) -> str:
        fitting = [lang for lang in checksums if checksums[lang] == checksum]
        if len(fitting) > 1:  # a joined dictionary
            wanted = wanted or saved_options(state, "task").get(f"{side}_lang")
            if not wanted:
                raise UserError(f"The dictionary is joined, so give --{side}-lang.")
        if not fitting or (wanted and wanted not in fitting):
            name = f" as dict.{wanted}.txt" if wanted else ""
            raise UserError(
                f"{dictionaries} lacks the checkpoint's {side} dictionary{name}. Give the text "
                "model that encoded its data, and its data-bin as --dictionaries."
            )
        return wanted or fitting[0]

    of_source, of_target = state["model"]["dictionary_versions"].tolist()
    source = language("source", of_source, source_lang)
    manifest = Manifest(source, language("target", of_target, target_lang), "exported", [])
    export_model(state, text_model, dictionaries, manifest, out)
    return manifest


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
        if folder.is_dir():  # a run that trains further writes it again: keep a user's own files
            shutil.copytree(folder, temporary, True, _ignoring_parts(folder), dirs_exist_ok=True)


def _ignoring_parts(folder: Path) -> Callable[[str, list[str]], list[str]]:
    return lambda parent, names: list(filter(is_a_part, names)) if Path(parent) == folder else []


def _configure_for_raw_text(state: dict[str, Any], manifest: Manifest) -> None:
    """Set what fairseq's `from_pretrained` reads. It puts the folder's path for each `data`."""
    cfg = state["cfg"]
    languages = {"source_lang": manifest.source_lang, "target_lang": manifest.target_lang}
    saved_options(state, "task").update(languages)
    cfg["bpe"] = {"_name": "wmt17", "data": ".", "source_lang": manifest.source_lang}
    cfg["tokenizer"] = None
    cfg["generation"].update(max_len_a=MAX_LEN_A, max_len_b=MAX_LEN_B, unkpen=1000)
    model_options(state).update(precision="fp32", implementation="tuned")
