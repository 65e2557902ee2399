"""What the phases that train have in common: the variables of training.sh."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wmt17_plugin.optim.divergence import START_LR_SETTING
from wmt17_plugin.optim.save_dir import LAST
from wmt17_plugin.optim.schedule import decay_factor
from wmt17_plugin.recipe.fairseq_flags import flags, names_in, value_of, without
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.stages import Epoch, Setup
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.workflow.stage import Work

_SUBWORDS_A_LINE = 25  # roughly, and only for a warm-up's length
_STOCK_WARMUP = 4000  # updates (Vaswani et al., 2017)
_STOCK_POSITIONS = 1024  # fairseq's default
_VALID_TOKENS = 4096


def linear_epochs(data: str, pairs: int, lr: float, count: int) -> list[Epoch]:
    """Epochs over which the learning rate falls from `lr` to zero, each with its mean."""
    return [Epoch(data, pairs, lr * decay_factor(n, 1, count)) for n in range(1, count + 1)]


def seen_flags(seen_text: Iterable[str]) -> list[str]:
    return [f"--seen={digest}" for digest in seen_text]


def with_optimizer(setup: Setup, optimizer: str) -> Setup:
    """Without a warm-up, and without the flags that only the config's own optimizer knows."""
    config, names = setup.config, setup.info.optimizer_flags
    setup = setup.changed("model", flags=without(names, config.model.flags))
    kept = without(names, config.training.flags)
    return setup.changed("training", optimizer=optimizer, warmup_updates=0, flags=kept)


class Trainer:
    """Describes the training of one model, by the sections `model` and `training` of its setup."""

    def __init__(self, setup: Setup, run: RunId) -> None:
        self.setup, self.run, config = setup, run, setup.config
        self.model, self.training = config.model, config.training
        self.seed = config.seed + (run.seed or 1) - 1
        self._user_flags = [*self.training.flags, *self.model.flags]

    @classmethod
    def of(cls, setup: Setup, run: RunId, base: str) -> "Trainer":
        """A direction that goes on from the user's model has a learning rate of its own."""
        if run.direction in setup.info.start_models:
            setup = setup.changed("training", lr=setup.config.training.start_lr)
        return cls(setup, replace(run, base=base))

    def call(
        self,
        script: str,
        phase: str,
        settings: Mapping[str, object],
        epochs: Sequence[Epoch],
        seen_text: Sequence[str],
        variables: Mapping[str, object] = {},
        inputs: Mapping[str, object] = {},
        exports: bool = True,
        by_model: bool = False,
    ) -> dict[str, Any]:
        """As `Setup.call`, for a script that trains in $save_dir and `exports` to $model."""
        training, run = self.training, self.run
        save_dir, model = run.path("checkpoints"), run.path("models")
        weights = {save_dir: LAST, model: CHECKPOINT} if exports else {save_dir: LAST}
        averaged = training.average if training.average > 1 else 0  # needed again if it trains on
        # fairseq-train counts the updates of a linear decay itself, unless the pairs tell them.
        is_plain = self.model.is_ours and not (self._user_flags or training.max_tokens)
        own = {
            "save_dir": save_dir,
            "model": model,
            "seen_flags": seen_flags(seen_text),
            "decay_updates": self.updates(epochs) if is_plain else None,
            # These may change in mid-run.
            "save_interval_updates": training.save_interval_updates,
            "keep_checkpoints": max(training.keep_checkpoints, averaged),
            "is_scored": run.direction in self.setup.config.directions,
            "processes": training.processes,
            "nodes": training.nodes,
        }
        settings, variables = {**self.settings(epochs), **settings}, {**own, **variables}
        return self.setup.call(script, phase, run, settings, variables, inputs, by_model) | {
            "outputs": [*weights],
            "archives": [f"{folder}/{file}" for folder, file in weights.items()],
            "work": Work.TRAINING,
            "epochs": epochs,
            "seen_text": seen_text,
        }

    def settings(self, epochs: Sequence[Epoch]) -> dict[str, Any]:
        """Each phase adds its own schedule."""
        model, training = self.model, self.training
        # The later phases' schedulers lack this flag.
        unknown = () if self.run.base == "parallel" else {"--warmup-init-lr"}
        has_start_model = self.run.direction in self.setup.info.start_models
        has_own_criterion = "--criterion" in names_in(self._user_flags)
        options = {
            "clip_norm": training.clip_norm,
            "label_smoothing": training.label_smoothing or (None if has_own_criterion else 0.0),
            "weight_decay": training.weight_decay or None,
            "rough_muon": training.rough_muon and training.optimizer == "muon",
            "sampled_words": training.sampled_words or None,
            "precision": training.precision if model.is_ours else None,
            "seed": self.seed,
            "warmup_updates": self._warmup(epochs) or None,
            **self._limits(),
        }
        # A key comes after the flags, so that polishing can change the dropout.
        architecture = [*without(unknown, model.flags), *flags(model.chosen())]
        return {
            "model_flags": [f"--arch={model.arch}", *architecture],
            "optimizer": training.optimizer,
            "training_flags": [*flags(options), *without(unknown, training.flags)],
            "batch_size": None if training.max_tokens else training.batch_size,
            "max_tokens": training.max_tokens,
            "loss_per_token": not model.is_ours and training.optimizer != "sgd",
            "plugin": model.user_dir,  # for the cache key alone: the scripts get its absolute path
            "lr_key": START_LR_SETTING if has_start_model else None,
        }

    def updates(self, epochs: Iterable[Epoch]) -> int:
        """Only roughly, where batches are counted in tokens."""
        tokens, batches = self.training.max_tokens, value_of("--update-freq", self._user_flags)
        pairs = tokens / _SUBWORDS_A_LINE if tokens else self.training.batch_size
        pairs *= max(1, int(batches)) if batches and batches.isdigit() else 1
        return sum(math.ceil(epoch.pairs / pairs) for epoch in epochs)

    def _warmup(self, epochs: Sequence[Epoch]) -> int:
        """Each phase begins with a new optimizer, but a later one may be over in an epoch."""
        wanted, first_epoch = self.training.warmup_updates, self.updates(epochs[:1])
        if wanted is None:
            wanted = 0 if self.model.is_ours else min(_STOCK_WARMUP, 2 * first_epoch)
        return wanted if self.run.base == "parallel" else min(wanted, first_epoch // 4)

    def _limits(self) -> dict[str, object]:
        """No validation line may stop a run, however long it is."""
        if self.model.is_ours:  # which has no limit of its own
            by_lines = {"max_tokens_valid": 10**7, "batch_size_valid": self.training.batch_size}
            return dict(by_lines) if self.training.max_tokens else {}
        # Other architectures keep a vector for each position.
        positions = max(_STOCK_POSITIONS, 3 * self.setup.config.text.max_length + 2)
        limits = {"max_source_positions": positions, "max_target_positions": positions}
        own = (value_of(f"--max-{x}-positions", self._user_flags) for x in ("source", "target"))
        valid = max([_VALID_TOKENS, positions, *(int(x) for x in own if x and x.isdigit())])
        return {**limits, "max_tokens_valid": valid, "skip_invalid_size_inputs_valid_test": True}
