"""`Model`, which is all that translating and fine-tuning know of a network, and its two backends.

Our own architecture runs without fairseq, as `OwnModel`. Any other, and an ensemble that has any
other, runs inside fairseq as `plugin.stock_model.StockModel`. `load_model` chooses between them.
"""

import math
import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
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
from wmt17_plugin.model.packing import Indices, Packing, uploaded
from wmt17_plugin.search.beam_search import PRUNING, Hypothesis, Searcher, SearchOptions
from wmt17_plugin.search.repetition import allowed_by
from wmt17_plugin.search.shortlist import Shortlist, load_shortlist
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import EOS, PAD, Search, shortlist_files
from wmt17_plugin.translation.user_plugin import require_registered

SUBWORDS_AT_ONCE = 2500  # of the sources in a batch, with their padding
HYPOTHESES_AT_ONCE = 512  # more would raise the peak of memory, and gain a CPU little
GPU_BATCH_FACTOR = 4  # times as large, which is still below fairseq-generate's default

Example = tuple[Tensor, Tensor]  # the ids of a source and of its target


class Model(Protocol):
    """One model or an ensemble. It is loaded either to search or, if it is one model, to train."""

    network: nn.Module  # with the names that its weights have in the checkpoint
    device: torch.device
    symbols: Sequence[str]  # of the hypotheses' tokens
    max_source_length: float  # in subwords
    has_shortcuts: bool  # whether a search that need not be exact is quicker

    def search(
        self, batch: Sequence[Sequence[str]], stops_loops: Container[int] = (), exact: bool = True
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each source's subwords, best first. Their attention may be empty.

        `stops_loops` has the places of the sentences that may not loop. Unless it is `exact`, a
        search may prune its beam and use a shortlist, and then finds fewer hypotheses.
        """

    def losses(self, batch: Sequence[Example]) -> Tensor:
        """[B] each example's cross-entropy, summed over its subwords."""

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        """[N, W] of every word, at each place in the targets. Their order depends on the batch."""


def load_model(
    folders: Sequence[ModelFolder],
    search: Search | None,
    precision: str = "fp32",
    device: str | None = None,
    implementation: str = "tuned",
    shortlists_of: Sequence[str | os.PathLike[str]] = (),
) -> Model:
    """Without a `search` it is loaded for training. `shortlists_of` are the folders as named."""
    checkpoints, chosen = [folder.checkpoint for folder in folders], choose_device(device)
    if all(each.is_ours for each in checkpoints):
        files = [file for each in shortlists_of for file in shortlist_files(Path(each))]
        shortlist = load_shortlist(files, folders[0].shortlist_traits) if files else None
        return OwnModel(folders, search, precision, chosen, implementation, shortlist)
    if implementation != "tuned":
        raise UserError("Only our own architecture has a plain implementation. Leave that out.")
    for each in checkpoints:
        require_registered(each.path, each.architecture, each.task)
    from wmt17_plugin.plugin.stock_model import StockModel

    model = StockModel([each.path for each in checkpoints], precision, chosen)
    first = folders[0]
    if first.weights:
        model.network.load_state_dict(dict(first.weights))
    if search:
        model.prepare_search(search.beam, search.length_penalty, search.max_len_a, search.max_len_b)
    elif not model.learns_from_plain_pairs(len(first.source.symbols), len(first.target.symbols)):
        raise UserError(
            f"{first.path} needs the training of its own task, {first.checkpoint.task}. "
            f"Use fairseq-train --finetune-from-model {first.checkpoint.path}."
        )
    return model


def choose_device(name: str | None) -> torch.device:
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


def batch_size_for(longest: int, beam: int, device: torch.device) -> int:
    """In sentences. Each hypothesis of a beam takes about as much memory as a source subword."""
    times = 1 if device.type == "cpu" else GPU_BATCH_FACTOR
    sizes = times * SUBWORDS_AT_ONCE // (longest + beam), times * HYPOTHESES_AT_ONCE // beam
    return max(1, min(sizes))


class OwnModel:
    """The paper's architecture, with our own beam search."""

    max_source_length = math.inf
    has_shortcuts = True

    def __init__(
        self,
        folders: Sequence[ModelFolder],
        search: Search | None,
        precision: str,
        device: torch.device,
        implementation: str = "tuned",
        shortlist: Shortlist | None = None,
    ) -> None:
        self._folder, self._search, self.device = folders[0], search or Search(1), device
        self.symbols: Sequence[str] = folders[0].target.symbols
        self.members: list[Network] = []
        for folder in folders:
            network, its_precision = _load_network(folder, precision, implementation)
            its_precision.only_decodes = search is not None
            _as_module(network).to(device).eval()
            self.members.append(network)
        self.network = _as_module(self.members[0])
        self.searcher = Searcher(self.members, shortlist)
        words = self.members[0].output.words.out_features
        if words <= 2 * self._search.beam + 2:
            raise UserError(f"The model has only {words} words. Use a beam under {words // 2 - 1}.")

    def search(
        self, batch: Sequence[Sequence[str]], stops_loops: Container[int] = (), exact: bool = True
    ) -> list[list[Hypothesis]]:
        ids = list(map(self._folder.source.sentence, batch))
        options = SearchOptions(
            beam=self._search.beam,
            max_lengths=[Search.max_len_a * len(each) + Search.max_len_b for each in ids],
            length_penalty=self._search.length_penalty,
            repeats=[allowed_by(x) if n in stops_loops else None for n, x in enumerate(batch)],
            symbols=self.symbols,
            pruning=None if exact else PRUNING,
            uses_shortlist=not exact,
        )
        return self.searcher.search(uploaded(padded(ids), self.device), options)

    def losses(self, batch: Sequence[Example]) -> Tensor:
        features, target, packing = self._teacher_forced(batch)
        output = self.members[0].output
        log_probs, _ = output.target_log_probs(features, packing.pack(target), False)
        return -packing.unpack(log_probs[:, None]).sum((1, 2))

    def log_probs(self, batch: Sequence[Example]) -> Tensor:
        return self.members[0].output.words.log_probs(self._teacher_forced(batch)[0])

    def _teacher_forced(self, batch: Sequence[Example]) -> tuple[Tensor, Tensor, Packing]:
        """The decoder's outputs [N, H], the padded targets [B, T], and how the N are packed."""
        network, sides = self.members[0], zip(*batch, strict=True)
        source, target = (pad_sequence(list(side), True, PAD).to(self.device) for side in sides)
        previous = torch.cat([torch.full_like(target[:, :1], EOS), target[:, :-1]], 1)
        packing, memory = Packing.of(target != PAD), network.encoder(source, source == PAD)
        return network.decoder(previous, packing, memory)[0], target, packing


def padded(sentences: Sequence[Sequence[int]]) -> Indices:
    """[B, S] their ids."""
    rows = np.full((len(sentences), max(map(len, sentences))), PAD)
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence)] = sentence
    return rows


def _load_network(
    folder: ModelFolder, precision: str, implementation: str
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
