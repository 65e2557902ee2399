"""The optimiser and the rates, where a config leaves them to its architecture."""

from typing import Any

from wmt17_plugin.recipe.settings import Model, SettingError, Training

ADAMS_RATE = 0.001  # and Muon's
_STOCK_ADAMS_RATE = 0.0005  # fairseq's examples train a Transformer at this
_START_DIVISOR = 10  # the full rate would undo what a trained model's decay has gained


def with_default_rates(training: Training, model: Model) -> Training:
    """The paper's SGD at a rate of 1 suits our model, and ruins a Transformer."""
    given = training.model_fields_set
    optimizer = training.optimizer if model.is_ours or "optimizer" in given else "adam"
    lr = training.lr
    if optimizer != "sgd" and "lr" not in given:
        lr = ADAMS_RATE if model.is_ours or optimizer == "muon" else _STOCK_ADAMS_RATE
    update: dict[str, Any] = {"optimizer": optimizer, "lr": lr}
    if training.start_from and not training.start_lr:
        update["start_lr"] = lr if "lr" in given else lr / _START_DIVISOR
    for key, rate in (("training.lr", lr), ("training.start_lr", training.start_lr or 0)):
        if optimizer != "sgd" and rate >= 100 * ADAMS_RATE:
            problem = f"of {rate:g} would make {optimizer.title()} diverge."
            raise SettingError(key, f"{problem} Try {ADAMS_RATE}.")
    return training.model_copy(update=update)
