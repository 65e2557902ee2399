"""Bundling several model folders as one, which translates with all of them."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.translation.manifest import member_folders, require_outside

_BEING_WRITTEN = shutil.ignore_patterns(".*.partial")  # as by a stage that runs beside this one


def bundle(models: Sequence[Path], out: Path, user_dir: Path | None) -> int:
    """Write a model folder whose members are its subfolders 1, 2, … Returns their number."""
    paths = [member for model in models for member in member_folders(model)]
    if len(paths) < 2:
        raise UserError("An ensemble needs two model folders or more. Give another.")
    require_outside(out, models)

    from wmt17_plugin.translation.export import require_translating
    from wmt17_plugin.translation.translator import open_members  # only now, since it loads torch

    folders = open_members(paths)
    manifests = [folder.manifest for folder in folders]
    seen = sorted({digest for manifest in manifests for digest in manifest.seen_text})
    phase = f"{manifests[0].phase}-ensemble"
    with staged(out) as temporary:
        for number, path in enumerate(paths, 1):
            shutil.copytree(path, temporary / str(number), ignore=_BEING_WRITTEN)
        replace(manifests[0], phase=phase, seen_text=seen, members=len(paths)).save(temporary)
        if not all(folder.is_ours for folder in folders):
            require_translating(temporary, out, user_dir)
    return len(paths)
