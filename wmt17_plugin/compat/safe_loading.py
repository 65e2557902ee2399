"""Loading fairseq's checkpoints with torch's `weights_only` left on. Needs no fairseq."""

import argparse

import numpy as np
import torch

_METERS = ("AverageMeter", "StopwatchMeter", "TimeMeter")


class _Meter:
    """Takes the place of the progress counters that fairseq saved up to 0.9. Nothing reads them."""


def allow_checkpoint_types() -> None:
    """Checkpoints hold their options in a Namespace, and numpy counts after `--eval-bleu`."""
    if not hasattr(torch.serialization, "add_safe_globals"):
        return  # before 2.4, fairseq loads a checkpoint without `weights_only`
    array, number = np.zeros(1), np.float64(0)
    rebuilders = [array.__reduce__()[0], number.__reduce__()[0]]  # private, and moved in numpy 2
    dtypes = [type(np.dtype(name)) for name in ("int64", "float64", "float32")]
    allowed = [argparse.Namespace, np.ndarray, np.dtype, *rebuilders, *dtypes]
    if torch.__version__ >= "2.6":  # which can load one class in place of another
        allowed += [(_Meter, f"fairseq.meters.{name}") for name in _METERS]
    torch.serialization.add_safe_globals(allowed)  # type: ignore[arg-type]
