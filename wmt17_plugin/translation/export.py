"""Making a model folder of a checkpoint."""

import copy
import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.model.network import dictionary_checksum
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, import_text_model, require_matching
from wmt17_plugin.translation.backends import searcher_for
from wmt17_plugin.translation.checkpoint import (
    CHECKSUMS,
    direction_of,
    is_ours,
    model_options,
    read_translation_checkpoint,
    saved_options,
    write_checkpoint,
)
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import (
    CHECKPOINT,
    MAX_LEN_A,
    MAX_LEN_B,
    Manifest,
    Search,
    is_a_part,
    member_folders,
)
from wmt17_plugin.translation.user_plugin import import_fairseq, import_user_dir

# Trying a new model folder of another architecture, which only fairseq can show to be whole.


logger = logging.getLogger(__name__)


def require_translating(folder: Path, name: Path, user_dir: Path | None) -> None:
    """`name` is what the folder will be called."""
    if user_dir:
        import_user_dir(user_dir)
    import_fairseq()
    from wmt17_plugin.plugin.stock_model import UnknownToFairseq

    members = list(map(ModelFolder.open, member_folders(folder)))
    try:
        searcher = searcher_for(members, Search(beam=1), "fp32", choose_device("cpu"), "tuned")
    except UnknownToFairseq:
        logger.warning("%s is from a plugin, so give that as --user-dir to each command.", name)
        return
    try:
        searcher.search([members[0].source.symbols[-1:]])
    except Exception as error:  # a model's own code may raise anything
        raise UserError(
            f"fairseq cannot translate with this ({type(error).__name__}: {error}), so {name} is "
            "not written. Give what works with fairseq-interactive."
        ) from error


def export_checkpoint(
    checkpoint: Path,
    out: Path,
    dictionaries: Path,
    text_model: Path | None,
    sentencepiece: Sequence[Path],
    bpe_codes: Sequence[Path],
    moses: bool,
    source_lang: str | None,
    target_lang: str | None,
    user_dir: Path | None,
) -> Manifest:
    """A user's checkpoint, with our text model or else the files of their own segmenter."""
    state = read_translation_checkpoint(checkpoint)
    own = TextModel.load(text_model) if text_model else None
    wanted = (source_lang, target_lang)
    languages = direction_of(state, dictionaries, wanted, own.dictionaries if own else None)
    manifest = Manifest(*languages, "exported", [])
    with staged(out) as temporary:
        if text_model:
            export_model(state, text_model, dictionaries, manifest, temporary)
        else:
            model = import_text_model(languages, dictionaries, sentencepiece, bpe_codes, moses)
            _write_folder(state, model, dictionaries, manifest, temporary)
        if not is_ours(state):
            require_translating(temporary, out, user_dir)
    return manifest


def export_model(
    checkpoint: dict[str, Any],
    text_model: Path,
    dictionaries: Path,
    manifest: Manifest,
    folder: Path,
) -> None:
    """Write a folder that translates by itself, wherever it is copied."""
    model = TextModel.load(text_model)
    for lang in (manifest.source_lang, manifest.target_lang):
        require_matching(model, text_model, dictionaries / f"dict.{lang}.txt")
    _write_folder(checkpoint, model, dictionaries, manifest, folder)


def _write_folder(
    checkpoint: dict[str, Any],
    text_model: TextModel,
    dictionaries: Path,
    manifest: Manifest,
    folder: Path,
) -> None:
    state = {key: value for key, value in checkpoint.items() if key != "last_optimizer_state"}
    state |= {key: copy.deepcopy(state[key]) for key in ("cfg", "args") if key in state}
    state["extra_state"] = {k: v for k, v in state["extra_state"].items() if "ema" not in k}
    files = [dictionaries / f"dict.{x}.txt" for x in (manifest.source_lang, manifest.target_lang)]
    _configure_for_raw_text(state, manifest)
    if is_ours(state):
        model_options(state).update(precision="fp32", implementation="tuned")
    else:
        state[CHECKSUMS] = [dictionary_checksum(Dictionary.load(file).symbols) for file in files]
        _forget_other_files(state)
    with staged(folder) as temporary:
        text_model.save(temporary / TEXT_MODEL)
        for file in files:
            shutil.copyfile(file, temporary / file.name)
        write_checkpoint(state, temporary / CHECKPOINT)
        manifest.save(temporary)
        if folder.is_dir():  # a run that trains further writes it again: keep a user's own files
            shutil.copytree(folder, temporary, True, _ignoring_parts(folder), dirs_exist_ok=True)


def _ignoring_parts(folder: Path) -> Callable[[str, list[str]], list[str]]:
    return lambda parent, names: list(filter(is_a_part, names)) if Path(parent) == folder else []


def _configure_for_raw_text(state: dict[str, Any], manifest: Manifest) -> None:
    """Set what fairseq's `from_pretrained` reads. It puts the folder's path for each `data`."""
    languages = {"source_lang": manifest.source_lang, "target_lang": manifest.target_lang}
    saved_options(state, "task").update(languages)
    saved_options(state, "generation").update(max_len_a=MAX_LEN_A, max_len_b=MAX_LEN_B, unkpen=1000)
    if state.get("args"):
        vars(state["args"]).update(bpe="wmt17", tokenizer=None)
    else:
        state["cfg"]["bpe"] = {"_name": "wmt17", "data": ".", "source_lang": manifest.source_lang}
        state["cfg"]["tokenizer"] = None


def _forget_other_files(state: dict[str, Any]) -> None:
    """fairseq reads them whenever it builds the model, and they may be gone by then."""
    for options in (model_options(state), saved_options(state, "task")):
        for name in options.keys() & {"encoder_embed_path", "decoder_embed_path"}:
            options[name] = None
        for half in (options.get("encoder"), options.get("decoder")):  # as hydra has them
            if isinstance(half, dict) and half.get("embed_path"):
                half["embed_path"] = None
        if options.get("fixed_dictionary"):
            options["fixed_dictionary"] = None
        if options.get("lang_dict") and Path(options["lang_dict"]).is_file():
            options["langs"] = Path(options["lang_dict"]).read_text(encoding="utf-8").split()
            options["lang_dict"] = None
