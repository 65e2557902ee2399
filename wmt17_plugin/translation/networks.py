"""A model folder's network in torch: to train it, to export it, or to search on a GPU."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from wmt17_plugin.environment.machine import may_have_a_gpu
from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.fast.network import build_network
from wmt17_plugin.fast.precision import Precision
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.model.network import Entries, Network, WithoutWeights, adopt
from wmt17_plugin.model.options import ARCHITECTURES
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.text.encoder import EOS, PAD, RESERVED
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.user_plugin import require_registered

if TYPE_CHECKING:
    from wmt17_plugin.plugin.stock_model import StockModel

Example = tuple[Tensor, Tensor]  # the ids of a source and of its target


class Trainable(Protocol):
    """All that fine-tuning knows of a model."""

    network: nn.Module  # with the names that its weights have in the checkpoint
    max_source_length: float  # in subwords

    def losses(self, batch: Sequence[Example]) -> Tensor:
        """[B] each example's cross-entropy, summed over its subwords."""

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        """[N, W] of every word, at each place in the targets. Their order depends on the batch."""


def load_trainable(folder: ModelFolder, precision: str, device: str | None) -> Trainable:
    if folder.checkpoint.is_ours:
        return _OwnTrainable(load_network(folder, precision)[0], torch_device(device))
    model = load_stock_model([folder], precision, device)
    if not model.learns_from_plain_pairs(len(folder.source.symbols), len(folder.target.symbols)):
        raise UserError(
            f"{folder.path} needs the training of its own task, {folder.checkpoint.task}. "
            f"Use fairseq-train --finetune-from-model {folder.checkpoint.path}."
        )
    return model


def load_stock_model(
    folders: Sequence[ModelFolder], precision: str, device: str | None
) -> "StockModel":
    checkpoints = [folder.checkpoint for folder in folders]
    for each in checkpoints:
        require_registered(each.path, each.architecture, each.task)
    from wmt17_plugin.plugin.stock_model import StockModel

    model = StockModel([each.path for each in checkpoints], precision, torch_device(device))
    if folders[0].weights:
        model.network.load_state_dict(dict(folders[0].weights))
    return model


def load_for_search(
    folder: ModelFolder, precision: str, device: str, implementation: str
) -> Network:
    network, its_precision = load_network(folder, precision, implementation)
    its_precision.only_decodes = True
    _as_module(network).to(torch_device(device)).eval()
    return network


def torch_device(name: str | None) -> torch.device:
    """A GPU if there is one, unless `name` says otherwise."""
    if "OMP_NUM_THREADS" not in os.environ:  # torch does not know of a container's quota
        torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
    if not name and may_have_a_gpu() and not torch.cuda.is_available():
        warn_once("torch can use no GPU here, so this runs on the CPU. wmt17 doctor says why.")
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(
            f"torch cannot use the device {name!r} here. Try cpu or cuda:0, or run wmt17 doctor."
        ) from None
    return device


class _OwnTrainable:
    max_source_length = float("inf")

    def __init__(self, parts: Network, device: torch.device) -> None:
        self._parts, self._device = parts, device
        self.network = _as_module(parts).to(device).eval()

    def losses(self, batch: Sequence[Example]) -> Tensor:
        features, target, packing = self._teacher_forced(batch)
        log_probs, _ = self._parts.output.target_log_probs(features, packing.pack(target), False)
        return -packing.unpack(log_probs[:, None]).sum((1, 2))

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        return self._parts.output.words.log_probs(self._teacher_forced(batch)[0])

    def _teacher_forced(self, batch: Sequence[Example]) -> tuple[Tensor, Tensor, Packing]:
        """The decoder's outputs [N, H], the padded targets [B, T], and how the N are packed."""
        network, sides = self._parts, zip(*batch, strict=True)
        source, target = (pad_sequence(list(side), True, PAD).to(self._device) for side in sides)
        previous = torch.cat([torch.full_like(target[:, :1], EOS), target[:, :-1]], 1)
        packing, memory = Packing.of(target != PAD), network.encoder(source, source == PAD)
        return network.decoder(previous, packing, memory)[0], target, packing


def load_network(
    folder: ModelFolder, precision: str, implementation: str = "tuned"
) -> tuple[Network, Precision]:
    """Its weights are not copies, but the checkpoint's own tensors, mapped from the file."""
    checkpoint, path = folder.checkpoint, folder.checkpoint.path
    # The precision and the implementation are never the training's.
    given = checkpoint.section("model") | {"precision": precision, "implementation": implementation}
    source, target = (Entries(d.symbols, len(RESERVED)) for d in (folder.source, folder.target))
    saved = folder.weights or checkpoint.state["model"]
    weights = {name: each.float() for name, each in saved.items() if "version" not in name}
    try:
        options = ARCHITECTURES[checkpoint.architecture].updated(given)
        with WithoutWeights():
            built = build_network(options, source, target)
        module = _as_module(built[0])
        adopt(module, weights)  # torch's own `assign` would untie shared embeddings
        module.load_state_dict(weights)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise UserError(
            f"The weights of {path} do not fit the network that this code builds "
            f"({' '.join(str(error).split())[:300]}). Use the code that trained it."
        ) from None
    return built


def _as_module(network: Network) -> nn.Module:
    """Its parts, under the names that they have in a checkpoint."""
    encoder = nn.ModuleDict({"network": network.encoder})
    decoder = nn.ModuleDict({"network": network.decoder, "output": network.output})
    return nn.ModuleDict({"encoder": encoder, "decoder": decoder})
