"""The paper's training, as `fairseq-train --sentence-avg --clip-norm 5`, at a given rate."""

import math
import random
from collections.abc import Sequence

import torch

from wmt17_plugin.adaptation.learner import Example, Learner, epoch_of
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.optim.watch import LEAP

EPOCHS, BATCH_SIZE = 1, 64  # the paper's
CLIP_NORM = 5.0
_EXAMPLES_WATCHED = 300


class Diverged(Exception):
    """Its message says how that shows."""


def train(
    learner: Learner,
    examples: Sequence[Example],
    lr: float,
    epochs: int | None,
    batch_size: int | None,
    seed: int,
) -> None:
    watched = examples[:: 1 + len(examples) // _EXAMPLES_WATCHED]
    before, rng = learner.mean_loss(watched), random.Random(seed)
    passes = (epoch_of(examples, batch_size or BATCH_SIZE, rng) for _ in range(epochs or EPOCHS))
    batches = [batch for each in passes for batch in each]
    torch.manual_seed(seed)
    learner.network.train()
    for batch in with_progress(batches, "training", len(batches), unit="updates"):
        learner.network.zero_grad()
        learner.losses(batch).mean().backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(learner.parameters, CLIP_NORM).isfinite():
            raise Diverged("a gradient was not finite")
        with torch.no_grad():
            for parameter in learner.parameters:
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=lr)
    after = learner.mean_loss(watched)
    if not after <= before + math.log(LEAP):
        old, new = torch.tensor([before, after]).exp().tolist()
        raise Diverged(f"the perplexity of its own training pairs rose from {old:.3g} to {new:.3g}")
