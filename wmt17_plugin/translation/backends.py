"""`Model`, which is all that translating knows of a network, and the choice of what runs it.

Our own architecture runs without fairseq, as `OwnModel`: on ONNX Runtime on a CPU, and otherwise in
torch. Any other, and an ensemble that has any other, runs inside fairseq as `StockModel`. Only the
routes that need torch import it.
"""

import math
import os
from collections.abc import Container, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from wmt17_plugin.environment.machine import may_have_a_gpu
from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.runtime.graphs import Graphs, is_network_patched
from wmt17_plugin.runtime.session import RuntimeBackend
from wmt17_plugin.search.beam_search import PRUNING, Hypothesis, SearchOptions, search
from wmt17_plugin.search.beams import Backend, Indices
from wmt17_plugin.search.repetition import allowed_by
from wmt17_plugin.search.shortlist import load_shortlist
from wmt17_plugin.text.encoder import PAD
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import Search, shortlist_files

SUBWORDS_AT_ONCE = 2500  # of the sources in a batch, with their padding
HYPOTHESES_AT_ONCE = 512  # more would raise the peak of memory, and gain a CPU little
GPU_BATCH_FACTOR = 4  # times as large, which is still below fairseq-generate's default


class Model(Protocol):
    """One model or an ensemble, loaded to search."""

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


def load_model(
    folders: Sequence[ModelFolder],
    search: Search,
    precision: str = "fp32",
    device: str = "cpu",
    implementation: str = "tuned",
    shortlists_of: Sequence[str | os.PathLike[str]] = (),
) -> Model:
    """`device` is from `choose_device`. `shortlists_of` are the folders as the user named them."""
    if not all(folder.network.is_ours for folder in folders):
        if implementation != "tuned":
            raise UserError("Only our own architecture has a plain implementation. Leave that out.")
        from wmt17_plugin.translation.networks import load_stock_model

        model = load_stock_model(folders, precision, device)
        model.prepare_search(search.beam, search.length_penalty, search.max_len_a, search.max_len_b)
        return model

    files = [file for each in shortlists_of for file in shortlist_files(Path(each))]
    shortlist = load_shortlist(files, folders[0].shortlist_traits) if files else None
    ModelOptions(precision=precision, implementation=implementation)  # which refuses wrong ones
    is_for_runtime = device == "cpu" and implementation == "tuned" and precision != "bf16"
    # Weights that are being trained stay in torch, since their graphs would serve only once.
    if is_for_runtime and not (any(each.weights for each in folders) or is_network_patched()):
        graphs = [found for each in folders if (found := each.graphs or _new_graphs(each))]
        if len(graphs) == len(folders):
            name = "fp32" if precision == "fp32" else "int8"
            return OwnModel(folders[0], search, RuntimeBackend(graphs, name, shortlist))
    from wmt17_plugin.fast.ensemble import TorchBackend
    from wmt17_plugin.translation.networks import load_for_search

    networks = [load_for_search(each, precision, device, implementation) for each in folders]
    return OwnModel(folders[0], search, TorchBackend(networks, shortlist))


def _new_graphs(folder: ModelFolder) -> Graphs | None:
    from wmt17_plugin.runtime.export import cached_graphs
    from wmt17_plugin.translation.networks import load_network

    return cached_graphs(load_network(folder, "fp32", "plain")[0], folder.key)


def choose_device(name: str | None) -> str:
    """A GPU if there is one that torch can use, unless `name` says otherwise."""
    if name == "cpu" or not (name or (may_have_a_gpu() and find_spec("torch"))):
        return "cpu"
    from wmt17_plugin.translation.networks import torch_device

    device = torch_device(name)
    return "cpu" if device.type == "cpu" else str(device)


def batch_size_for(longest: int, beam: int, device: str) -> int:
    """In sentences. Each hypothesis of a beam takes about as much memory as a source subword."""
    times = 1 if device == "cpu" else GPU_BATCH_FACTOR
    sizes = times * SUBWORDS_AT_ONCE // (longest + beam), times * HYPOTHESES_AT_ONCE // beam
    return max(1, min(sizes))


class OwnModel:
    """The paper's architecture, with our own beam search."""

    max_source_length = math.inf
    has_shortcuts = True

    def __init__(self, folder: ModelFolder, search: Search, backend: Backend) -> None:
        self._folder, self._search, self.backend = folder, search, backend
        self.symbols: Sequence[str] = folder.target.symbols
        if (words := backend.words) <= 2 * search.beam + 2:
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
        return search(self.backend, padded(ids), options)


def padded(sentences: Sequence[Sequence[int]]) -> Indices:
    """[B, S] their ids."""
    rows = np.full((len(sentences), max(map(len, sentences))), PAD)
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence)] = sentence
    return rows
