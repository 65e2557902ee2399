"""Several models that translate as one."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.translation.folder import ModelFolder


def open_members(paths: Sequence[Path]) -> list[ModelFolder]:
    folders = list(map(ModelFolder.open, paths))
    for other in folders[1:]:
        for (what, ours), theirs in zip(
            _traits(folders[0]).items(), _traits(other).values(), strict=True
        ):
            if ours != theirs:
                raise UserError(
                    f"{paths[0]} and {other.path} have different {what}, so they make no ensemble. "
                    "Use models of one direction, trained with one text model."
                )
    return folders


def bundle(paths: Sequence[Path], out: Path) -> None:
    """Write a model folder whose members are its subfolders 1, 2, …"""
    manifests = [folder.manifest for folder in open_members(paths)]
    seen = sorted({digest for manifest in manifests for digest in manifest.seen_text})
    phase = f"{manifests[0].phase}-ensemble"
    with staged(out) as temporary:
        for number, path in enumerate(paths, 1):
            shutil.copytree(path, temporary / str(number))
        replace(manifests[0], phase=phase, seen_text=seen, members=len(paths)).save(temporary)


def _traits(folder: ModelFolder) -> dict[str, object]:
    text, manifest = folder.text_model, folder.manifest
    compounds = {lang: splitter.counts for lang, splitter in text.compounds.items()}
    return {
        "directions": (manifest.source_lang, manifest.target_lang),
        "vocabularies": (folder.source, folder.target, text.bpe.merges, compounds),
        "case factors": "decoder.output.variant_bias" in folder.checkpoint["model"],
    }
