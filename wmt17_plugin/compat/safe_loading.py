"""Loading fairseq's checkpoints with torch's `weights_only` left on. Needs no fairseq.

Beside weights, checkpoints hold objects of a few classes that torch does not trust. Harmless ones
are allowed. Each of the others is loaded as a stand-in, which has none of its code.
"""

import argparse
import collections
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import damaged, is_whole_archive, require_whole_weights

# How torch's files begin: as a zip archive from 1.6 on, and before that with a pickled number,
# by one protocol or another.
_BEGINNINGS = (b"PK\x03\x04", b"\x80\x02\x8a\x0a", b"\x80\x04\x95\x0d")


class _Inert:
    """Only holds the attributes that were saved."""


def _value(node: object) -> object:
    return vars(node)["_val"] if isinstance(node, _Inert) else node


class PickledConfig(dict[str, object]):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update({key: _value(node) for key, node in (state["_content"] or {}).items()})

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict, as fairseq saves today."""
        return dict, (dict(self),)


class _PickledList(list[object]):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.extend(map(_value, state["_content"] or ()))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_NODES = ("Any", "String", "Integer", "Float", "Boolean")
_STAND_INS = {
    # Progress counters, up to fairseq 0.9. Nothing reads them.
    **{f"fairseq.meters.{kind}Meter": _Inert for kind in ("Average", "Stopwatch", "Time")},
    # From October 2020 to March 2021, fairseq pickled its config as omegaconf's objects.
    "omegaconf.dictconfig.DictConfig": PickledConfig,
    "omegaconf.listconfig.ListConfig": _PickledList,
    **{f"omegaconf.nodes.{kind}Node": _Inert for kind in _NODES},
    **{f"omegaconf.base.{kind}Metadata": _Inert for kind in ("", "Container")},
    **{f"typing.{name}": _Inert for name in ("Any", "Dict", "List")},
}


def allow_checkpoint_types() -> None:
    """Checkpoints hold their options in a Namespace, and numpy counts after `--eval-bleu`."""
    if not hasattr(torch.serialization, "add_safe_globals"):
        return  # before 2.4, fairseq loads a checkpoint without `weights_only`
    rebuilders: list[Any] = [each.__reduce__()[0] for each in (np.zeros(1), np.float64(0))]
    dtypes = [type(np.dtype(name)) for name in "?bhilqBHILQefd"]  # those of numbers
    allowed = [argparse.Namespace, np.ndarray, np.dtype, *rebuilders, *dtypes]
    if torch.__version__ >= "2.6":  # which can load one thing in place of another
        allowed += [dict, list, int, str, collections.defaultdict]  # in omegaconf's metadata
        allowed += [(stand_in, name) for name, stand_in in _STAND_INS.items()]
        for core in ("core", "_core"):  # numpy 1's name, and numpy 2's
            allowed += [(each, f"numpy.{core}.multiarray.{each.__name__}") for each in rebuilders]
    torch.serialization.add_safe_globals(allowed)


@contextmanager
def explaining_refusals(path: Path) -> Iterator[None]:
    """Around the loading of a checkpoint. torch names no file, and loads damaged weights."""
    require_whole_weights(path)
    try:
        yield
    except (UserError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        with path.open("rb") as stream:
            start = stream.read(4)
        if not any(each.startswith(start) for each in _BEGINNINGS):
            raise UserError(f"{path} is not a file of torch's. Give the .pt file itself.") from None
        if isinstance(error, UnpicklingError) and (found := re.search(r"GLOBAL (\S+)", str(error))):
            raise UserError(
                f"{path} holds a pickled {found[1]}, which we do not load, since that could run "
                "code. If you trust the file, save it again without that object."
            ) from None
        refusal = re.search(r"WeightsUnpickler error:\s*(.*)", str(error))
        if is_whole_archive(path) if start == _BEGINNINGS[0] else refusal:
            cause = refusal[1] if refusal else " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(f"{path} cannot be read here ({cause:.400}).") from error
        raise damaged(path) from None
