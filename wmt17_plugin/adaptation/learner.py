"""A model that is being fine-tuned, and the batches that it is given."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.translation.backends import Example, load_model
from wmt17_plugin.translation.folder import ModelFolder

_SUBWORDS_AT_ONCE = 1500  # of the targets in a batch that is only measured


class Learner:
    def __init__(self, folder: ModelFolder, precision: str, device: str | None) -> None:
        self.start, self.model = folder, load_model([folder], None, precision, device)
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
        saved, found = self.start.checkpoint.state["model"], self.model.network.state_dict()
        return {k: v for k, v in saved.items() if "version" in k} | {
            k: v.cpu() for k, v in found.items()
        }

    def as_folder(self) -> ModelFolder:
        """To translate with the weights that it has now."""
        return replace(self.start, weights=self.state_dict())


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
