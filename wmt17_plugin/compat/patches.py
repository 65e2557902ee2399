"""Patches to a loaded fairseq, applied once, by importing this module."""

import functools
import os
import shutil
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

from fairseq import checkpoint_utils, models, options, search, utils
from fairseq.data import Dictionary, data_utils
from fairseq.file_io import PathManager
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from fairseq.optim import OPTIMIZER_REGISTRY, AMPOptimizer
from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer
from torch import Tensor

from wmt17_plugin.compat.help_text import add_our_options
from wmt17_plugin.compat.loading_flag import is_loading_a_checkpoint
from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_whole_archive, require_whole_weights, staged


def _tell_models_that_weights_will_be_loaded() -> None:
    """fairseq knows, but does not pass it on. Random weights would double a load's memory."""
    stock = models.build_model

    @functools.wraps(stock)
    def build_model(cfg: Any, task: Any, from_checkpoint: bool = False) -> Any:
        previous = is_loading_a_checkpoint.set(from_checkpoint)
        try:
            return stock(cfg, task, from_checkpoint)
        finally:
            is_loading_a_checkpoint.reset(previous)

    models.build_model = build_model


def _let_models_choose_the_beam_search() -> None:
    """The task picks the search, but only the model knows that casings would crowd the beam."""
    stock = FairseqTask.build_generator

    @functools.wraps(stock)
    def build_generator(task: Any, models: Any, *args: Any, **kwargs: Any) -> Any:
        generator = stock(task, models, *args, **kwargs)
        is_plain = type(getattr(generator, "search", None)) is search.BeamSearch
        kinds = {getattr(model, "has_case_factor", None) for model in models}
        if is_plain and kinds in ({True}, {False}):
            models[0].adapt_beam_search(generator)
        return generator

    FairseqTask.build_generator = build_generator


def _hand_the_saved_validation_to_the_scheduler() -> None:
    """fairseq saves before the scheduler sees an epoch's value, so a resumed run would miss it."""
    stock = Trainer.load_checkpoint

    @functools.wraps(stock)
    def load_checkpoint(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        extra_state = stock(trainer, *args, **kwargs)
        at_end = extra_state and extra_state["train_iterator"].get("iterations_in_epoch") == 0
        if at_end and hasattr(trainer.lr_scheduler, "end_saved_epoch"):
            trainer.lr_scheduler.end_saved_epoch(extra_state.get("val_loss"))
        return extra_state

    Trainer.load_checkpoint = load_checkpoint


def _let_models_check_the_training_options() -> None:
    """A model sees only its own, and so could not refuse one that it would ignore."""
    stock = Trainer.__init__

    @functools.wraps(stock)
    def initialise(trainer: Any, cfg: Any, task: Any, model: Any, *args: Any, **kw: Any) -> None:
        if hasattr(model, "has_case_factor"):
            model.check_training_options(cfg)
        stock(trainer, cfg, task, model, *args, **kw)

    Trainer.__init__ = initialise


def _show_the_model_to_our_optimizer() -> None:
    """It gets a bare list of weights, in which an embedding looks like any other matrix."""
    stock = Trainer._build_optimizer

    @functools.wraps(stock)
    def build_optimizer(trainer: Any) -> None:
        kind = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None))
        if hasattr(kind, "prepare_model"):
            kind.prepare_model(trainer.get_model())
        stock(trainer)

    Trainer._build_optimizer = build_optimizer


def _unscale_amp_gradients_once() -> None:
    """fairseq unscales for torch's optimizer, then steps its own wrapper of that one.

    The scaler takes them for two, and unscales again, so an SGD update is 128 times too small.
    """

    def step(optimizer: Any) -> None:
        optimizer.scaler.step(optimizer.optimizer)
        optimizer.scaler.update()

    AMPOptimizer.step = step


def _shard_generation_with_our_models() -> None:
    """fairseq-generate parses --num-shards, and then shards by the world size instead."""
    stock = models.BaseFairseqModel.prepare_for_inference_

    @functools.wraps(stock)
    def prepare_for_inference_(model: Any, cfg: Any) -> None:
        stock(model, cfg)
        if not hasattr(model, "has_case_factor"):
            return
        count, shard = cfg.dataset.num_shards, cfg.dataset.shard_id
        if not 0 <= shard < count:
            raise UserError(f"--shard-id counts from 0, and must be below --num-shards ({count}).")
        if count > 1:
            cfg.distributed_training.distributed_world_size = count
            cfg.distributed_training.distributed_rank = shard

    models.BaseFairseqModel.prepare_for_inference_ = prepare_for_inference_


def _spell_sentences_from_plain_numbers() -> None:
    """fairseq compares each piece as a tensor, which takes as long as a small model's search."""
    stock = Dictionary.string

    @functools.wraps(stock)
    def string(dictionary: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        is_a_sentence = isinstance(tensor, Tensor) and tensor.dim() == 1
        return stock(dictionary, tensor.tolist() if is_a_sentence else tensor, *args, **kwargs)

    Dictionary.string = string


def _list_our_options_in_the_help() -> None:
    """fairseq prints its help before it has added the options of any model, task or scheduler."""
    stock = options.parse_args_and_arch

    @functools.wraps(stock)
    def parse_args_and_arch(parser: Any, input_args: Any = None, *args: Any, **kwargs: Any) -> Any:
        arguments = sys.argv[1:] if input_args is None else input_args
        if parser.add_help and {"-h", "--help"} & set(arguments):
            add_our_options(parser, arguments)
        return stock(parser, input_args, *args, **kwargs)

    options.parse_args_and_arch = parse_args_and_arch


def _let_the_scheduler_do_without_validation_data() -> None:
    """fairseq loads a validation set even under --disable-validation, and crashes without one."""
    stock = data_utils.raise_if_valid_subsets_unintentionally_ignored  # called just before

    @functools.wraps(stock)
    def check(cfg: Any) -> None:
        stock(cfg)
        is_ours = getattr(cfg.lr_scheduler, "_name", None) == "plateau_decay"
        if not is_ours or getattr(cfg.task, "_name", None) not in ("translation", "moore_lewis"):
            return
        folder, subset = utils.split_paths(cfg.task.data)[0], cfg.dataset.valid_subset.split(",")[0]
        if any(Path(folder).glob(f"{subset}.*")):
            return
        if not cfg.dataset.disable_validation:
            raise UserError(
                f"{folder} has no {subset} set, on which plateau_decay would find its plateau. "
                "Binarise one with --validpref, or give --disable-validation --force-anneal EPOCH."
            )
        cfg.dataset.valid_subset = cfg.dataset.train_subset  # loaded, and never used

    data_utils.raise_if_valid_subsets_unintentionally_ignored = check


def _copy_checkpoints_whole() -> None:
    """checkpoint_last.pt is made by a plain copy, and a kill in mid-copy would end the run."""
    stock = PathManager.copy

    def copy(src_path: str, dst_path: str, overwrite: bool = False) -> Any:
        if not overwrite or "://" in f"{src_path}{dst_path}":
            return stock(src_path, dst_path, overwrite)
        with staged(Path(dst_path)) as temporary:
            shutil.copyfile(src_path, temporary)
        return True

    PathManager.copy = staticmethod(copy)


def _refuse_a_damaged_checkpoint() -> None:
    """torch loads damaged weights without a word, and its error for a cut file names none."""
    stock = checkpoint_utils.load_checkpoint_to_cpu

    @functools.wraps(stock)
    def load_checkpoint_to_cpu(path: str, *args: Any, **kwargs: Any) -> Any:
        require_whole_weights(Path(path))
        try:
            return stock(path, *args, **kwargs)
        except (RuntimeError, EOFError, OSError):
            if not Path(path).is_file() or is_whole_archive(Path(path)):
                raise
            raise UserError(f"{path} is damaged or cut short. Restore it, or delete it.") from None

    checkpoint_utils.load_checkpoint_to_cpu = load_checkpoint_to_cpu


def _keep_the_transformer_off_its_fast_path() -> None:
    """It calls a private torch kernel whose signature has changed, and fails in generation."""
    stock = TransformerEncoderLayerBase.__init__

    @functools.wraps(stock)
    def initialise(layer: Any, *args: Any, **kwargs: Any) -> None:
        stock(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    TransformerEncoderLayerBase.__init__ = initialise


def _show_user_errors_without_traceback() -> None:
    """fairseq's commands catch nothing, and its trainer wraps any error met in a checkpoint."""
    stock = sys.excepthook

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        ours = next((e for e in (error, error.__context__) if isinstance(e, UserError)), None)
        if ours is None:
            stock(kind, error, trace)
        else:
            print(f"Error: {ours}", file=sys.stderr)

    sys.excepthook = report
    if "fairseq_cli.hydra_train" in sys.modules:  # or hydra would print them itself
        os.environ.setdefault("HYDRA_FULL_ERROR", "1")


allow_checkpoint_types()
_tell_models_that_weights_will_be_loaded()
_let_models_choose_the_beam_search()
_hand_the_saved_validation_to_the_scheduler()
_let_models_check_the_training_options()
_show_the_model_to_our_optimizer()
_unscale_amp_gradients_once()
_shard_generation_with_our_models()
_spell_sentences_from_plain_numbers()
_list_our_options_in_the_help()
_let_the_scheduler_do_without_validation_data()
_copy_checkpoints_whole()
_refuse_a_damaged_checkpoint()
_keep_the_transformer_off_its_fast_path()
_show_user_errors_without_traceback()
