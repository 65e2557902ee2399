"""Writing model folders: one of a checkpoint, or one that bundles several as an ensemble."""

import copy
import logging
import re
import shutil
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import new_folder, staged
from wmt17_plugin.model.options import ARCHITECTURES, GRAPHS
from wmt17_plugin.runtime.export import ExportError, export_graphs, key_of_network
from wmt17_plugin.runtime.graphs import WEIGHTS, Graphs
from wmt17_plugin.text.encoder import counts_as_content, dictionary_entries, dictionary_file
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, import_text_model, require_matching
from wmt17_plugin.translation.backends import load_model
from wmt17_plugin.translation.checkpoint import CHECKSUMS, Checkpoint, write_checkpoint
from wmt17_plugin.translation.folder import ModelFolder, open_members
from wmt17_plugin.translation.manifest import CHECKPOINT, Dictionary, Manifest, Search, is_a_part
from wmt17_plugin.translation.networks import load_network
from wmt17_plugin.translation.user_plugin import MissingPlugin, import_user_dir

logger = logging.getLogger(__name__)

_PATH_OPTIONS = {"encoder_embed_path", "decoder_embed_path", "sampling_weights_from_file"}
_PATH_OPTIONS |= {"fixed_dictionary", "source_dict", "target_dict", "lang_dict"}
_NLLB_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")  # for the origin of training data
_BEING_WRITTEN = shutil.ignore_patterns(".*.partial")  # as by a stage that runs beside this one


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
    lang_dict: Path | None,
    user_dir: Path | None,
) -> Manifest:
    """Export a user's checkpoint, with our text model or else the files of their own segmenter."""
    found = Checkpoint.read(checkpoint)
    known = TextModel.load(text_model).dictionaries if text_model else None
    languages = found.direction_among(dictionaries, (source_lang, target_lang), known)
    manifest = Manifest(*languages, "exported", [])
    text = text_model or import_text_model(languages, dictionaries, sentencepiece, bpe_codes, moses)
    tags = _settle_languages(found, languages, lang_dict)
    with new_folder(out) as temporary:
        export_model(found.state, text, dictionaries, manifest, temporary, tags)
        _try_translating(temporary, out, user_dir)
    return manifest


def _settle_languages(
    checkpoint: Checkpoint, languages: Sequence[str], lang_dict: Path | None
) -> list[str]:
    """Put a multilingual model's list of languages into its options, and its one direction.

    Returns the symbols that the dictionaries must end with, which fairseq 0.12.2 would not add.
    """
    if checkpoint.task != "translation_multi_simple_epoch":
        if lang_dict:
            raise UserError(f"{checkpoint.path} has no list of languages. Drop --lang-dict.")
        return []
    saved, task = checkpoint.options, checkpoint.section("task")
    pairs, named = saved.get("lang_pairs", ()), saved.get("lang_dict")
    pairs = pairs if isinstance(pairs, str) else ",".join(pairs)
    langs = saved.get("langs") or sorted(set(re.findall("[^,-]+", pairs)))  # as fairseq infers them
    if lang_dict or (named and Path(named).is_file()):
        langs = [x for line in read_lines(lang_dict or Path(str(named))) for x in line.split()]
        for lang in (each for each in languages if each not in langs):
            raise UserError(f"{lang_dict or named} lacks {lang}. Give the model's own list.")
    elif saved.get("fixed_dictionary"):  # M2M-100's, which has every tag already
        langs = langs if set(languages) <= set(langs) else list(languages)
    elif named:
        raise UserError(
            f"{checkpoint.path} has its languages in {named}, which is not here. Give that list as "
            "--lang-dict. For mBART-50 it is ML50_langs.txt."
        )
    for options in (task, checkpoint.section("model")):
        options.update(langs=langs, lang_pairs="-".join(languages))
    has_nllb_tags = saved.get("add_data_source_prefix_tags")
    return [*(f"__{lang}__" for lang in langs), *_NLLB_TAGS] if has_nllb_tags else []


def export_model(
    state: dict[str, Any],
    text: TextModel | Path,
    data_bin: Path,
    manifest: Manifest,
    out: Path,
    more_symbols: Sequence[str] = (),
) -> None:
    """Write a folder that translates by itself. A text model given by its path is checked first."""
    files = {lang: dictionary_file(data_bin, lang) for lang in manifest.languages}
    text_model = TextModel.load(text) if isinstance(text, Path) else text
    if isinstance(text, Path):
        for lang, file in files.items():
            require_matching(text_model, text, file, lang)
    state = {key: value for key, value in state.items() if key != "last_optimizer_state"}
    state |= {key: copy.deepcopy(state[key]) for key in ("cfg", "args") if key in state}
    state["extra_state"] = {k: v for k, v in state.get("extra_state", {}).items() if "ema" not in k}
    # fairseq looks into this, even when it loads a model only to translate.
    state.setdefault("optimizer_history", [{"criterion_name": "", "best_loss": 0}])
    checkpoint = Checkpoint(out / CHECKPOINT, state)
    _configure_for_raw_text(checkpoint, manifest)
    _forget_other_files(checkpoint)
    if checkpoint.architecture in ARCHITECTURES:
        checkpoint.section("model").update(precision="fp32", implementation="tuned")

    def old_parts(parent: str, names: list[str]) -> list[str]:
        return list(filter(is_a_part, names)) if Path(parent) == out else []

    with staged(out) as temporary:
        text_model.save(temporary / TEXT_MODEL)
        copies = [shutil.copyfile(x, temporary / f"dict.{lang}.txt") for lang, x in files.items()]
        for file in copies if more_symbols else ():
            entries = dict(dictionary_entries(file))
            file.write_bytes(counts_as_content(entries | dict.fromkeys(more_symbols, 1)))
        if not checkpoint.is_ours:
            state[CHECKSUMS] = [Dictionary.load(x).checksum() for x in copies]
        write_checkpoint(state, temporary / CHECKPOINT)
        manifest.save(temporary)
        if checkpoint.is_ours:
            _try_adding_graphs(temporary, out)
        if out.is_dir():  # a run that trains further writes it again: keep a user's own files
            shutil.copytree(out, temporary, symlinks=True, ignore=old_parts, dirs_exist_ok=True)


def bundle(models: Sequence[Path], out: Path, user_dir: Path | None) -> int:
    """Write an ensemble's folder, and return the number of its models."""
    folders = open_members(models)
    if len(folders) < 2:
        raise UserError("An ensemble needs two model folders or more. Give another.")
    first = folders[0].manifest
    seen = sorted({digest for folder in folders for digest in folder.manifest.seen_text})
    manifest = replace(first, phase=f"{first.phase}-ensemble", seen_text=seen, members=len(folders))
    with new_folder(out) as temporary:
        for number, folder in enumerate(folders, 1):
            member = shutil.copytree(folder.path, temporary / str(number), ignore=_BEING_WRITTEN)
            for path in (member, *member.rglob("*")):  # the original may be read-only
                path.chmod(path.stat().st_mode | stat.S_IWUSR)
            if folder.checkpoint.is_ours:  # which also refuses a damaged one
                _try_adding_graphs(member, folder.path)
        manifest.save(temporary)
        if not all(folder.network.is_ours for folder in folders):
            _try_translating(temporary, out, user_dir)
    return len(folders)


def add_graphs(folder: ModelFolder) -> None:
    """Give one model's folder graphs of its own, unless those that it has are up to date."""
    if not folder.network.is_ours:
        raise UserError(f"{folder.path} is of another architecture, which has no graphs.")
    if not Graphs.open(out := folder.path / GRAPHS, folder.key):
        for path in (x for x in out.glob("[!.]*") if x.suffix not in (".onnx", ".bin", ".json")):
            raise not_ours(path)
        network, _ = load_network(folder, "fp32", "plain")
        with staged(out) as temporary:
            temporary.mkdir(exist_ok=True)
            export_graphs(network, [folder.key, key_of_network(network)], temporary)
            shutil.copymode(folder.checkpoint.path, temporary / WEIGHTS)  # which may be private


def _try_adding_graphs(path: Path, name: Path) -> None:
    try:
        add_graphs(ModelFolder.open(path))
    except ExportError as error:
        logger.warning("%s So %s has no graphs, and torch will run it.", error, name)


def _configure_for_raw_text(checkpoint: Checkpoint, manifest: Manifest) -> None:
    """Set what fairseq's `from_pretrained` reads. It puts the folder's path for each `data`."""
    source, target = manifest.languages
    checkpoint.section("task").update(source_lang=source, target_lang=target)
    generation = checkpoint.section("generation")
    generation.update(max_len_a=Search.max_len_a, max_len_b=Search.max_len_b, unkpen=1000)
    if args := checkpoint.state.get("args"):
        vars(args).update(bpe="wmt17", tokenizer=None)
    else:
        bpe = {"_name": "wmt17", "data": ".", "source_lang": source}
        checkpoint.state["cfg"].update(bpe=bpe, tokenizer=None)


def _forget_other_files(checkpoint: Checkpoint) -> None:
    """fairseq reads them whenever it builds the model, and they may be gone by then."""
    for options in (checkpoint.section("model"), checkpoint.section("task")):
        for name in options.keys() & _PATH_OPTIONS:
            options[name] = None
        for half in (options.get("encoder"), options.get("decoder")):  # as hydra has them
            if isinstance(half, dict) and half.get("embed_path"):
                half["embed_path"] = None


def _try_translating(folder: Path, name: Path, user_dir: Path | None) -> None:
    """Only a trial shows that a checkpoint's weights fit its options. Messages call it `name`."""
    import_user_dir(user_dir)
    members = open_members([folder])
    try:
        model = load_model(members, Search(beam=1))
    except MissingPlugin:
        logger.warning("%s is from a plugin, so give that as --user-dir to each command.", name)
        return
    try:
        model.search([members[0].source.symbols[-1:]])
    except Exception as error:  # a model's own code may raise anything
        raise UserError(
            f"fairseq cannot translate with this ({type(error).__name__}: {error}), so {name} is "
            "not written. Give what works with fairseq-interactive."
        ) from error
