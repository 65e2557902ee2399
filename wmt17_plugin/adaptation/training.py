"""A model that is being fine-tuned, and the paper's way of doing so: an epoch of plain SGD."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from wmt17_plugin.adaptation.request import Request
from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.optim.divergence import LEAP
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.networks import Example, load_trainable

_PAPERS_EPOCHS, _PAPERS_BATCH_SIZE, _PAPERS_CLIP_NORM = 1, 64, 5.0
_EXAMPLES_MONITORED = 300  # for divergence
_SUBWORDS_AT_ONCE = 1500  # of the targets in a batch that is only measured


class Learner:
    def __init__(self, folder: ModelFolder, request: Request) -> None:
        self.start, self.request = folder, request
        self.model = load_trainable(folder, request.precision, request.device)
        self.parameters = [each for each in self.model.network.parameters() if each.requires_grad]
        for parameter in self.parameters:
            # On a CPU it may be the checkpoint's own tensor. Elsewhere it is a copy already, which
            # cuDNN wants left in its block.
            if parameter.is_cpu:
                parameter.data = parameter.data.clone()

    @torch.no_grad()
    def mean_loss(self, examples: Sequence[Example]) -> float:
        """The cross-entropy of a subword, without dropout."""
        self.model.network.eval()
        losses = torch.cat([self.model.losses(batch) for batch in batches_by_length(examples)])
        return float(losses.float().sum()) / sum(len(target) for _, target in examples)

    def weights(self) -> list[Tensor]:
        return [each.detach().clone() for each in self.parameters]

    @torch.no_grad()
    def set_weights(self, weights: Sequence[Tensor]) -> None:
        for parameter, each in zip(self.parameters, weights, strict=True):
            parameter.copy_(each)

    def state_dict(self) -> dict[str, Tensor]:
        """As in a checkpoint, with the version numbers that our own network does not hold."""
        versions = {k: v for k, v in self.start.checkpoint.state["model"].items() if "version" in k}
        return versions | {k: v.cpu() for k, v in self.model.network.state_dict().items()}

    def as_folder(self) -> ModelFolder:
        """To translate with the weights that it has now."""
        return replace(self.start, weights=self.state_dict())


def train_by_plain_sgd(learner: Learner, examples: Sequence[Example], lr: float) -> str | None:
    """As `fairseq-train --sentence-avg --clip-norm 5`. If it diverges, returns how that showed."""
    request, monitored = learner.request, examples[:: 1 + len(examples) // _EXAMPLES_MONITORED]
    before, rng = learner.mean_loss(monitored), random.Random(request.seed)
    size, epochs = request.batch_size or _PAPERS_BATCH_SIZE, request.epochs or _PAPERS_EPOCHS
    batches = [batch for _ in range(epochs) for batch in epoch_of(examples, size, rng)]
    torch.manual_seed(request.seed)
    network = learner.model.network.train()
    for batch in with_progress(batches, "training", len(batches), unit="updates"):
        network.zero_grad()
        learner.model.losses(batch).mean().backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(learner.parameters, _PAPERS_CLIP_NORM).isfinite():
            return "a gradient was not finite"
        with torch.no_grad():  # by hand, since torch takes seconds to make its first optimizer
            for parameter in learner.parameters:
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=lr)
    after = learner.mean_loss(monitored)
    if after <= before + math.log(LEAP):
        return None
    old, new = perplexity(before), perplexity(after)
    return f"the perplexity of its own training pairs rose from {old:.3g} to {new:.3g}"


def epoch_of(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Batches of examples of similar lengths, in a random order."""
    shuffled = rng.sample(examples, len(examples))
    shuffled.sort(key=lambda example: (len(example[0]), len(example[1])))
    batches = list(chunks(shuffled, size))
    return rng.sample(batches, len(batches))


def batches_by_length(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Batches that each need about the same memory."""
    waiting = sorted(examples, key=lambda example: -len(example[1]))
    while waiting:
        count = 1 + _SUBWORDS_AT_ONCE // len(waiting[0][1])
        yield waiting[:count]
        waiting = waiting[count:]


def perplexity(loss: float) -> float:
    return float(torch.tensor(loss).exp())  # which, unlike math.exp, raises no OverflowError
