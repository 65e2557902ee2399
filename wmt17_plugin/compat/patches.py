"""Repairs to a loaded fairseq, for any model. Importing this module applies them."""

import copy
import functools
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from fairseq import checkpoint_utils, options
from fairseq.data import data_utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.file_io import PathManager
from fairseq.modules import SinusoidalPositionalEmbedding
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from fairseq.optim import AMPOptimizer
from fairseq.tasks.translation import TranslationTask
from fairseq.tasks.translation_from_pretrained_bart import TranslationFromPretrainedBARTTask
from omegaconf import OmegaConf

from wmt17_plugin.compat import safe_loading
from wmt17_plugin.io.storage import staged

safe_loading.allow_checkpoint_types()

# Every command would begin with pages of these. They are about how fairseq calls hydra and torch,
# so no user can act on them.
warnings.filterwarnings("ignore", category=UserWarning, module=r"hydra\.")
warnings.filterwarnings("ignore", r"\s*'[\w/]+' is validated against ConfigStore|'pin_memory' arg")
warnings.filterwarnings("ignore", category=FutureWarning, module=r"fairseq\.")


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
def _explain_a_bad_checkpoint(stock: Any, path: str, *args: Any, **kwargs: Any) -> Any:
    """torch loads damaged weights without a word, and its errors name no file."""
    with safe_loading.explaining_refusals(Path(path)):
        return stock(path, *args, **kwargs)


@replaces(SinusoidalPositionalEmbedding, "_load_from_state_dict")
def _load_positions_of_main(stock: Any, module: Any, state: Any, prefix: str, *args: Any) -> None:
    """fairseq's main branch no longer saves this buffer, which holds nothing but its type."""
    state.setdefault(f"{prefix}_float_tensor", module._float_tensor)
    stock(module, state, prefix, *args)


@replaces(OmegaConf, "create")
def _take_a_pickled_config(stock: Any, *args: Any, **kwargs: Any) -> Any:
    """fairseq hands it the config that it has loaded, and it takes only a plain dict."""
    plain = (copy.deepcopy(x) if isinstance(x, safe_loading.PickledConfig) else x for x in args)
    return stock(*plain, **kwargs)


@replaces(TranslationTask, "__init__")
def _mend_the_tasks_defaults(stock: Any, task: Any, cfg: Any, *dictionaries: Any) -> None:
    """--upsample-primary is -1 by default. With a train1, that crashes or leaves out train.

    And fairseq 0.10 saved None for the arguments of --eval-bleu, on which 0.12 crashes.
    """
    if getattr(cfg, "upsample_primary", 1) < 0:
        cfg.upsample_primary = 1
    for name in ("eval_bleu_args", "eval_bleu_detok_args"):
        if getattr(cfg, name, "") is None:
            setattr(cfg, name, "{}")
    stock(task, cfg, *dictionaries)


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
