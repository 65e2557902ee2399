"""The names that `Checkpoint` replaces, until their callers have moved."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from wmt17_plugin.translation.checkpoint import Checkpoint


def trained_direction(options: Mapping[str, Any], path: Path) -> tuple[str, str] | None:
    return Checkpoint(path, {"args": Namespace(**options)}).direction


def longest_sentence(options: Mapping[str, Any]) -> int:
    return Checkpoint(Path(), {"args": Namespace(**options)}).longest_sentence


def require_plain_task(path: Path, options: Mapping[str, Any], flags: Collection[str] = ()) -> None:
    Checkpoint(path, {"args": Namespace(**options)}).require_translation_task(flags)
