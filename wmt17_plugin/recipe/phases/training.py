"""What the phases that train have in common, beside training.sh."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wmt17_plugin.recipe.layout import Layout, RunId, path
from wmt17_plugin.recipe.settings import Model, Training
from wmt17_plugin.recipe.shell import flags
from wmt17_plugin.recipe.stage import Epoch, ModelStage, Work


@dataclass(frozen=True)
class Trainer:
    model: Model
    training: Training
    seed: int
    layout: Layout

    def settings(self, run: RunId) -> dict[str, Any]:
        """The variables of training.sh. Each phase adds its own schedule."""
        training = self.training
        options = {
            "clip_norm": training.clip_norm,
            "label_smoothing": training.label_smoothing,
            "weight_decay": training.weight_decay or None,
            "precision": training.precision,
            "seed": self.seed + (run.seed or 1) - 1,
        }
        return {
            "model_flags": flags(dict(self.model)),
            "optimizer": training.optimizer,
            "training_flags": flags(options),
            "batch_size": training.batch_size,
        }

    def updates(self, epochs: Iterable[Epoch]) -> int:
        return sum(math.ceil(epoch.pairs / self.training.batch_size) for epoch in epochs)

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
            {**self.settings(run), **settings, "seen_flags": seen_flags},
            outputs=(*more_outputs, *own.values()),
            paths={**own, **paths},
            seen_text=seen_text,
            work=Work.TRAINING,
            **fields,
        )
