"""What the phases that train have in common, beside training.sh."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wmt17_plugin.optim.divergence import START_RATE
from wmt17_plugin.recipe import fairseq_flags
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import Layout, RunId, path
from wmt17_plugin.recipe.settings import Model, Text, Training
from wmt17_plugin.recipe.user_models import Findings
from wmt17_plugin.workflow.stage import Epoch, ModelStage, Work

_PIECES_A_LINE = 25  # roughly, and only for a warm-up's length
_STOCK_WARMUP = 4000  # updates (Vaswani et al., 2017)
_STOCK_POSITIONS = 1024  # fairseq's default
_VALID_TOKENS = 4096


@dataclass(frozen=True)
class Trainer:
    model: Model
    training: Training
    seed: int
    layout: Layout
    text: Text
    findings: Findings

    def of(self, direction: str) -> "Trainer":
        """A direction that goes on from the user's model has a rate of its own."""
        if direction not in self.findings.start_models:
            return self
        return replace(
            self, training=self.training.model_copy(update={"lr": self.training.start_lr})
        )

    def with_plain_sgd(self) -> "Trainer":
        """Without a warm-up, and without the flags that only the config's optimizer knows."""
        names = self.findings.optimizer_flags
        update = {"optimizer": "sgd", "warmup_updates": 0}
        update["flags"] = fairseq_flags.without(names, self.training.flags)
        model = self.model.model_copy(
            update={"flags": fairseq_flags.without(names, self.model.flags)}
        )
        return replace(self, model=model, training=self.training.model_copy(update=update))

    def settings(self, run: RunId, epochs: Sequence[Epoch]) -> dict[str, Any]:
        """The variables of training.sh. Each phase adds its own schedule."""
        model, training = self.model, self.training
        users, architectures = training.flags, model.flags
        if run.phase not in ("", "parallel"):  # the later phases' schedulers lack it
            users, architectures = (
                fairseq_flags.without({"--warmup-init-lr"}, each) for each in (users, architectures)
            )
        has_own_criterion = "--criterion" in fairseq_flags.names_in([*users, *architectures])
        options = {
            "clip_norm": training.clip_norm,
            "label_smoothing": training.label_smoothing or (None if has_own_criterion else 0.0),
            "weight_decay": training.weight_decay or None,
            "precision": training.precision if model.is_ours else None,
            "seed": self.seed + (run.seed or 1) - 1,
            "warmup_updates": self._warmup(run, epochs) or None,
            **self._limits(),
        }
        settings = {
            # A key comes after the flags, so that polishing can change the dropout.
            "model_flags": [f"--arch={model.arch}", *architectures, *flags(model.chosen())],
            "optimizer": training.optimizer,
            "training_flags": [*flags(options), *users],
            "batch_size": None if training.max_tokens else training.batch_size,
        }
        unless_default = {
            "max_tokens": training.max_tokens,
            "loss_per_piece": not model.is_ours and training.optimizer != "sgd",
            "plugin": model.user_dir,  # for the record alone: the scripts get its absolute path
            "rate_setting": run.direction in self.findings.start_models and START_RATE,
        }
        return settings | {name: value for name, value in unless_default.items() if value}

    def linear_decay(self, epochs: Iterable[Epoch]) -> dict[str, int | None]:
        """fairseq-train counts the updates itself, unless the pairs alone tell their number."""
        is_plain = self.model.is_ours and not (self.model.flags or self.training.flags)
        is_known = is_plain and not self.training.max_tokens
        return {"decay_updates": self.updates(epochs) if is_known else None}

    def updates(self, epochs: Iterable[Epoch], pieces_a_line: float = _PIECES_A_LINE) -> int:
        """Only roughly, where batches are counted in tokens."""
        training = self.training
        pairs = training.max_tokens / pieces_a_line if training.max_tokens else training.batch_size
        batches = fairseq_flags.value_of("--update-freq", [*training.flags, *self.model.flags])
        pairs *= max(1, int(batches)) if batches and batches.isdigit() else 1
        return sum(math.ceil(epoch.pairs / pairs) for epoch in epochs)

    def _warmup(self, run: RunId, epochs: Sequence[Epoch]) -> int:
        """Each phase begins with a new optimizer, but a later one may be over in an epoch."""
        wanted, first_epoch = self.training.warmup_updates, self.updates(epochs[:1])
        if wanted is None:
            wanted = 0 if self.model.is_ours else min(_STOCK_WARMUP, 2 * first_epoch)
        return wanted if run.phase == "parallel" else min(wanted, first_epoch // 4)

    def _limits(self) -> dict[str, object]:
        """No validation line may stop a run, however long it is."""
        if self.model.is_ours:  # which has no limit of its own
            by_lines = {"max_tokens_valid": 10**7, "batch_size_valid": self.training.batch_size}
            return dict(by_lines) if self.training.max_tokens else {}
        # Other architectures keep a vector for each position.
        positions = max(_STOCK_POSITIONS, 3 * self.text.max_length + 2)
        limits = {"max_source_positions": positions, "max_target_positions": positions}
        given = [*self.training.flags, *self.model.flags]
        own = (fairseq_flags.value_of(f"--max-{x}-positions", given) for x in ("source", "target"))
        longest = max([positions, *(int(each) for each in own if each and each.isdigit())])
        valid = max(_VALID_TOKENS, longest)
        return {**limits, "max_tokens_valid": valid, "skip_invalid_size_inputs_valid_test": True}

    def stage(
        self,
        script: str,
        milestone: str,
        run: RunId,
        settings: Mapping[str, object],
        seen_text: Sequence[str],
        paths: Mapping[str, object] = {},
        more_outputs: Sequence[str] = (),
        **fields: Any,
    ) -> ModelStage:
        """One whose script trains in $save_dir, and then writes the folder $model."""
        own = {"save_dir": self.layout.save_dir(run), "model": path("models", run)}
        seen_flags = [f"--seen={digest}" for digest in seen_text]
        return ModelStage(
            script,
            milestone,
            run,
            {**self.settings(run, fields.get("epochs", ())), **settings, "seen_flags": seen_flags},
            outputs=(*more_outputs, *own.values()),
            paths={**own, **paths},
            seen_text=seen_text,
            work=Work.TRAINING,
            **fields,
        )
