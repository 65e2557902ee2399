"""A model folder's network, ready to be trained. Our own architecture needs no fairseq for that."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.translation.checkpoint import task_of
from wmt17_plugin.translation.dictionary import EOS, PAD
from wmt17_plugin.translation.folder import ModelFolder, load_with_fairseq
from wmt17_plugin.translation.manifest import CHECKPOINT

Example = tuple[Tensor, Tensor]  # the ids of a source and its target

_PIECES_AT_ONCE = 1500  # when nothing is learnt


class Learner(ABC):
    def __init__(self, folder: ModelFolder, network: nn.Module, most_pieces: float) -> None:
        self._folder, self.network, self.most_pieces = folder, network.eval(), most_pieces
        self.parameters = [each for each in network.parameters() if each.requires_grad]

    @abstractmethod
    def losses(self, batch: Sequence[Example]) -> Tensor:
        """[B] each example's cross-entropy, summed over its pieces."""

    @abstractmethod
    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        """[N, W] of every word, at each place in the targets. Their order depends on the batch."""

    @torch.no_grad()
    def measured_losses(self, examples: Sequence[Example]) -> Tensor:
        """As `losses`, for any number of examples and without dropout."""
        self.network.eval()
        found = torch.zeros(len(examples))
        for places in by_length(examples):
            found[places] = self.losses([examples[place] for place in places]).float().cpu()
        return found

    def mean_loss(self, examples: Sequence[Example]) -> float:
        """For each piece."""
        return float(self.measured_losses(examples).sum()) / sum(len(t) for _, t in examples)

    def weights(self) -> list[Tensor]:
        return [each.detach().clone() for each in self.parameters]

    @torch.no_grad()
    def set_weights(self, weights: Sequence[Tensor]) -> None:
        for parameter, each in zip(self.parameters, weights, strict=True):
            parameter.copy_(each)

    def own_its_weights(self) -> None:
        """Before it is trained: they may be the checkpoint's own tensors, mapped from the file."""
        for parameter in self.parameters:
            if parameter.is_cpu:  # any other is a copy already, which cuDNN wants left in its block
                parameter.data = parameter.data.clone()

    def checkpoint(self) -> dict[str, Any]:
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        saved = self._folder.checkpoint
        versions = saved["model"] if self._folder.is_ours else {}  # which `Network` lacks
        return saved | {"model": versions | weights}


class _OwnLearner(Learner):
    def __init__(self, folder: ModelFolder, precision: str, device: torch.device) -> None:
        network = folder.network(precision, device)
        super().__init__(folder, network, torch.inf)
        self._parts, self._device = network.parts, device

    def losses(self, batch: Sequence[Example]) -> Tensor:
        features, target, packing = self._features(batch)
        log_probs, _ = self._parts.output.target_log_probs(features, packing.pack(target), False)
        return -packing.unpack(log_probs[:, None]).sum((1, 2))

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        return self._parts.output.words.log_probs(self._features(batch)[0])

    def _features(self, batch: Sequence[Example]) -> tuple[Tensor, Tensor, Packing]:
        sides = zip(*batch, strict=True)
        source, target = (pad_sequence(list(side), True, PAD).to(self._device) for side in sides)
        previous = torch.cat([torch.full_like(target[:, :1], EOS), target[:, :-1]], 1)
        packing, memory = Packing.of(target != PAD), self._parts.encoder(source, source == PAD)
        return self._parts.decoder(previous, packing, memory)[0], target, packing


class _StockLearner(Learner):
    def __init__(self, folder: ModelFolder, precision: str, device: torch.device) -> None:
        stock = load_with_fairseq([folder])
        sizes = len(folder.source.symbols), len(folder.target.symbols)
        if not stock.is_trained_on_plain_pairs(sizes):
            raise UserError(
                f"{folder.path} needs the training of its own task, {task_of(folder.checkpoint)}. "
                f"Use fairseq-train --finetune-from-model {folder.path / CHECKPOINT}."
            )
        super().__init__(folder, stock.models[0].to(device), stock.most_pieces)
        autocast = torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
        self._forward = autocast(stock.log_probs)

    def losses(self, batch: Sequence[Example]) -> Tensor:
        scores, target, order = self._forward(batch)
        losses: Tensor = (-scores.gather(2, target[..., None])[..., 0] * (target != PAD)).sum(1)
        return losses[order.argsort()]

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        scores, target, _ = self._forward(batch)
        found: Tensor = scores[target != PAD]
        return found


def learner_for(folder: ModelFolder, precision: str, device: torch.device) -> Learner:
    return (_OwnLearner if folder.is_ours else _StockLearner)(folder, precision, device)


def example_of(folder: ModelFolder, pieces: Sequence[Sequence[str]]) -> Example:
    source, target = folder.source.sentence(pieces[0]), folder.target.sentence(pieces[1])
    return torch.tensor(source), torch.tensor(target)


def epoch_of(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Batches of like lengths, in a random order."""
    shuffled = rng.sample(examples, len(examples))
    shuffled.sort(key=lambda example: (len(example[0]), len(example[1])))
    batches = list(chunks(shuffled, size))
    return rng.sample(batches, len(batches))


def by_length(examples: Sequence[Example]) -> Iterator[list[int]]:
    """Their places, in batches that need about the same memory."""
    places = sorted(range(len(examples)), key=lambda place: -len(examples[place][1]))
    while places:
        count = 1 + _PIECES_AT_ONCE // len(examples[places[0]][1])
        yield places[:count]
        places = places[count:]
