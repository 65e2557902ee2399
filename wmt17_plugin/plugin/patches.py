"""Every hook that our features need in fairseq, each with its reason. Importing this applies them.

fairseq's registries take a model, a criterion and so on, but some features need to know or change
more than those are told. Each hook here replaces one function of fairseq's, gets the stock function
as its first argument, and leaves the work to the feature's own module. The repairs that any use of
fairseq needs are in `compat/patches.py`.
"""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, models, options
from fairseq.data import Dictionary, data_utils
from fairseq.distributed import utils as distributed_utils
from fairseq.hub_utils import GeneratorHubInterface
from fairseq.logging import metrics
from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer
from torch import Tensor

from wmt17_plugin.compat.patches import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.precision import decode_in
from wmt17_plugin.optim.muon import mark_hidden_matrices
from wmt17_plugin.plugin import (
    architecture,
    bpe,
    command_line,
    converted,
    generator,
    linear_to_zero,
    plateau_decay,
)
from wmt17_plugin.plugin.optimizer import MuonOptimizer
from wmt17_plugin.plugin.trainer import VARIABLE, MonitoredTrainer

# The command line.

if "fairseq_cli.hydra_train" in sys.modules:  # or hydra would print our errors itself
    os.environ.setdefault("HYDRA_FULL_ERROR", "1")


@replaces(sys, "excepthook")
def _print_without_traceback(stock: Any, kind: type, error: BaseException, trace: Any) -> None:
    """fairseq's commands catch nothing, and its trainer wraps any error met in a checkpoint."""
    ours = next((e for e in (error, error.__context__) if isinstance(e, UserError)), None)
    if ours is None:
        stock(kind, error, trace)
    else:
        print(f"Error: {ours}", file=sys.stderr)


@replaces(options, "parse_args_and_arch")
def _parse_flags(stock: Any, parser: Any, input_args: Any = None, *args: Any, **kw: Any) -> Any:
    """fairseq prints its help before it has added the options of any model, task or scheduler.

    And fairseq-generate parses --num-shards, but then shards by the world size instead.
    """
    arguments = sys.argv[1:] if input_args is None else input_args
    if parser.add_help and {"-h", "--help"} & set(arguments):
        command_line.add_our_flags(parser, arguments)
    result = stock(parser, input_args, *args, **kw)
    command_line.honour_num_shards(result[0] if isinstance(result, tuple) else result)
    return result


# Training.


@replaces(Trainer, "__init__")
def _check_training(
    stock: Any, trainer: Any, cfg: Any, task: Any, model: Any, *args: Any, **kw: Any
) -> None:
    """A model is built from its own options alone, so it cannot refuse one of the training's."""
    if architecture.is_ours(model):
        model.check_training(cfg)
    stock(trainer, cfg, task, model, *args, **kw)


@replaces(Trainer, "_build_optimizer")
def _show_the_model_to_muon(stock: Any, trainer: Any) -> None:
    """An optimizer gets a bare list of weights, in which an embedding looks like any matrix."""
    kind = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None), object)
    if issubclass(kind, MuonOptimizer):
        mark_hidden_matrices(trainer.get_model())
    stock(trainer)


@replaces(Trainer, "get_train_iterator")
def _count_the_updates(stock: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """A scheduler sees neither the batches nor how many of them make an update."""
    batches = stock(trainer, *args, **kwargs)
    linear_to_zero.count_updates(trainer, batches)
    return batches


@replaces(Trainer, "set_num_updates")
def _time_the_updates(stock: Any, trainer: Any, num_updates: int) -> None:
    """A scheduler can neither end a training nor reach its other processes."""
    stock(trainer, num_updates)
    if pace := getattr(trainer, "pace", None):
        pace.note_update()


@replaces(Trainer, "valid_step")
def _show_the_metrics_to_the_schedule(stock: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """A scheduler is given only the value that picks the checkpoints, and not `--lr-metric`."""
    if isinstance(schedule := trainer._lr_scheduler, plateau_decay.PlateauDecayScheduler):
        schedule.note_validation(metrics.get_active_aggregators()[0])
    return stock(trainer, *args, **kwargs)


@replaces(data_utils, "raise_if_valid_subsets_unintentionally_ignored")
def _do_without_a_validation_set(stock: Any, cfg: Any) -> None:
    """fairseq next loads a validation set even under --disable-validation, and crashes if none."""
    stock(cfg)
    plateau_decay.check_validation_set(cfg)


@replaces(checkpoint_utils, "load_checkpoint")
def _start_or_resume(stock: Any, cfg: Any, trainer: Any, **kwargs: Any) -> Any:
    """fairseq-train has no choice of trainers, and this is the first that it does with its own.

    Also, it saves before the scheduler sees an epoch's value, so a resumed run would miss that.
    """
    if lr_setting := os.environ.get(VARIABLE):
        trainer.__class__ = MonitoredTrainer
        trainer.start_monitor(lr_setting)
    extra_state, batches = stock(cfg, trainer, **kwargs)
    at_end = extra_state and extra_state["train_iterator"].get("iterations_in_epoch") == 0
    if at_end and isinstance(trainer.lr_scheduler, plateau_decay.PlateauDecayScheduler):
        trainer.lr_scheduler.end_epoch(extra_state.get("val_loss"))
    if getattr(trainer.cfg.lr_scheduler, "fit_seconds", None):
        trainer.pace = linear_to_zero.Pace(trainer)
        trainer.pace.end_if_done(batches.epoch - 1)
    return extra_state, batches


@replaces(checkpoint_utils, "save_checkpoint")
def _judge_before_saving(stock: Any, cfg: Any, trainer: Any, epoch_itr: Any, val_loss: Any) -> None:
    """A trainer is not shown the validation value, and an epoch that diverged must not be saved.

    Inside an epoch the verdict would depend on --save-interval-updates, which may change.
    Where a training's time ends, so does its epoch, which is then judged and saved like any other.
    """
    if (pace := getattr(trainer, "pace", None)) and pace.end_if_done(epoch_itr.epoch):
        epoch_itr._cur_epoch_itr.take(0)
    if isinstance(trainer, MonitoredTrainer) and epoch_itr.end_of_epoch() and val_loss is not None:
        trainer.judge_epoch(float(val_loss))
    stock(cfg, trainer, epoch_itr, val_loss)


# Loading a model, and translating with it.


@replaces(models, "build_model")
def _note_whether_loading(stock: Any, cfg: Any, task: Any, from_checkpoint: bool = False) -> Any:
    """fairseq knows, but does not tell the model. Random weights would double a load's memory."""
    previous = architecture.is_loading_a_checkpoint.set(from_checkpoint)
    try:
        return stock(cfg, task, from_checkpoint)
    finally:
        architecture.is_loading_a_checkpoint.reset(previous)


@replaces(checkpoint_utils, "load_model_ensemble_and_task")
def _apply_overrides(
    stock: Any, filenames: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """fairseq hands `--model-overrides` to a model's options, and these two are not among them.

    Only our model has a `precision`. Its graphs and its shortlist may lie beside its checkpoint,
    whose path is known only here.
    """
    ensemble, *_ = loaded = stock(filenames, arg_overrides, *args, **kwargs)
    overrides = arg_overrides or {}
    for model, name in zip(ensemble, filenames, strict=False):
        if architecture.is_ours(model):
            model.checkpoint = Path(name).absolute()
        if "precision" in overrides:
            decode_in(model, overrides["precision"])
    if overrides.get("shortcuts") and all(map(architecture.is_ours, ensemble)):
        ensemble[0].take_shortcuts(filenames)
    elif overrides.get("shortcuts") and len(ensemble) == 1:
        ensemble[0].takes_shortcuts = True
    return loaded


@replaces(FairseqTask, "build_generator")
def _choose_our_search(stock: Any, task: Any, models: Any, *args: Any, **kwargs: Any) -> Any:
    """The task picks the search, but only the model knows that casings would crowd the beam.

    Nor does a task know the precision, by which a Transformer goes to CTranslate2.
    """
    built = stock(task, models, *args, **kwargs)
    generator.choose_search(built, models)
    if getattr(models[0], "decodes_in", None) == "auto":
        converted.use_ctranslate2(built, models)
    return built


@replaces(FairseqTask, "inference_step")
def _show_the_scores_to_bpe(stock: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
    """`--bpe wmt17` gets only a translation's text, but its scores show an unsure number."""
    beams = stock(task, *args, **kwargs)
    bpe.note_scores(beams, task)
    return beams


@replaces(distributed_utils, "call_main")
def _pair_in_fairseq_interactive(stock: Any, cfg: Any, main: Any, **kwargs: Any) -> Any:
    """It decodes each line's translations in turn, unless it skips lines or encodes constraints."""
    code = getattr(main, "__code__", None)
    if not (code and code.co_filename.endswith("fairseq_cli/interactive.py")):
        return stock(cfg, main, **kwargs)
    is_in_turn = not (cfg.generation.constraints or cfg.dataset.skip_invalid_size_inputs_valid_test)
    with bpe.pairing(is_interactive=True) if is_in_turn else nullcontext():
        return stock(cfg, main, **kwargs)


@replaces(GeneratorHubInterface, "sample")
def _pair_in_translate(
    stock: Any, hub: Any, sentences: Any, beam: int = 1, *args: Any, **kwargs: Any
) -> Any:
    """`translate` comes through here. Its `encode` and `decode`, called alone, keep no spans."""
    if isinstance(sentences, str) or not isinstance(getattr(hub, "bpe", None), bpe.TextModelBPE):
        return stock(hub, sentences, beam, *args, **kwargs)  # which comes back with a list
    return bpe.translate_paired(hub, sentences, beam, *args, **kwargs)


@replaces(Dictionary, "string")
def _spell(stock: Any, dictionary: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """fairseq compares each subword as a tensor, which takes as long as a small model's search.

    This is also the only sign of which line fairseq-interactive has come to. It spells each line's
    source just before its hypotheses, and only for those does it name symbols to ignore.
    """
    if "extra_symbols_to_ignore" not in kwargs:
        bpe.turn_to_the_next_line()
    is_a_sentence = isinstance(tensor, Tensor) and tensor.dim() == 1
    return stock(dictionary, tensor.tolist() if is_a_sentence else tensor, *args, **kwargs)
