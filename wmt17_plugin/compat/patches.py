"""Repairs to a loaded fairseq, for any model. Importing this module applies them."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from fairseq import checkpoint_utils, options
from fairseq.data import data_utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.file_io import PathManager
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from fairseq.optim import AMPOptimizer
from fairseq.tasks.translation_from_pretrained_bart import TranslationFromPretrainedBARTTask

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_whole_archive, require_whole_weights, staged

allow_checkpoint_types()


def replaces(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """The one way in which we change a function of fairseq's, whose files are never edited.

    The decorated function replaces `owner.name`, and gets the stock function as its first argument.
    """
    stock = getattr(owner, name)

    def install(replacement: Callable[..., Any]) -> None:
        @functools.wraps(stock)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(stock, *args, **kwargs)

        setattr(owner, name, patched)

    return install


@replaces(AMPOptimizer, "step")
def _unscale_amp_gradients_once(_: Any, optimizer: Any) -> None:
    """fairseq unscales for torch's optimizer, then steps its own wrapper of that one.

    The scaler takes them for two, and unscales again, so an SGD update is 128 times too small.
    """
    optimizer.scaler.step(optimizer.optimizer)
    optimizer.scaler.update()


@replaces(PathManager, "copy")
def _copy_atomically(stock: Any, src_path: str, dst_path: str, overwrite: bool = False) -> Any:
    """checkpoint_last.pt is made by a plain copy, and a kill in mid-copy would end the run."""
    if not overwrite or "://" in f"{src_path}{dst_path}":
        return stock(src_path, dst_path, overwrite)
    with staged(Path(dst_path)) as temporary:
        shutil.copyfile(src_path, temporary)
    return True


@replaces(checkpoint_utils, "load_checkpoint_to_cpu")
def _refuse_a_damaged_checkpoint(stock: Any, path: str, *args: Any, **kwargs: Any) -> Any:
    """torch loads damaged weights without a word, and its error for a cut file names no file."""
    require_whole_weights(Path(path))
    try:
        return stock(path, *args, **kwargs)
    except (RuntimeError, EOFError, OSError):
        if not Path(path).is_file() or is_whole_archive(Path(path)):
            raise
        raise UserError(f"{path} is damaged or cut short. Restore it, or delete it.") from None


@replaces(TranslationFromPretrainedBARTTask, "__init__")
def _give_mbart_its_options(stock: Any, task: Any, args: Any, *dictionaries: Any) -> None:
    """The task reads `self.args`, which its parent class no longer sets, so it cannot run."""
    stock(task, args, *dictionaries)
    task.args = args


@replaces(TransformerEncoderLayerBase, "__init__")
def _switch_off_the_fast_path(stock: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
    """The transformer calls a private torch kernel whose signature has changed, in generation."""
    stock(layer, *args, **kwargs)
    layer.can_use_fastpath = False


def configure_and_batch() -> None:
    """For `wmt17 doctor`: try what breaks if fairseq, hydra or the compiled batching do not fit."""
    arguments = ["data-bin", "--arch", "systran_lstm", "--lr-scheduler", "plateau_decay"]
    parsed = options.parse_args_and_arch(options.get_training_parser(), arguments)
    convert_namespace_to_omegaconf(parsed)
    data_utils.batch_by_size(np.arange(2), lambda _: 1, max_sentences=1)
