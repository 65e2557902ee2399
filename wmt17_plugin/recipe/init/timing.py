"""A process that trains on made-up batches for some seconds, and prints what a piece costs."""

import json
import sys
import time
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from wmt17_plugin.model.network import Entries, build_parts, randomise, weight_range
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.optim.muon import Muon, mark_hidden_matrices

_PAD = 0


def seconds_a_piece(
    options: ModelOptions, words: int, shapes: Sequence[Sequence[Sequence[int]]], seconds: float
) -> float:
    """`shapes` has the source's and the target's length of each pair of each batch."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    symbols = [case(f"word{n}") for n in range(words) for case in (str.lower, str.title, str.upper)]
    entries = Entries(("<pad>", *symbols), 1)
    encoder, decoder, output, _ = build_parts(options, entries, entries)
    model = nn.ModuleList([encoder, decoder, output]).to(device)
    randomise(model.parameters(), weight_range(options))
    mark_hidden_matrices(model)
    optimizer = Muon(model.parameters(), lr=1e-3, weight_decay=0.1, adam_lr_factor=1)
    batches = [
        [_tokens(lengths, len(symbols)).to(device) for lengths in zip(*shape, strict=True)]
        for shape in shapes
    ]

    def update(source: Tensor, target: Tensor) -> int:
        packing = Packing.of(target != _PAD)
        features, _ = decoder(target, packing, encoder(source, source == _PAD))
        chosen, total = output.target_log_probs(features, packing.pack(target), True)
        assert total is not None
        (chosen + total / len(symbols)).mean().neg().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return int((source != _PAD).sum() + (target != _PAD).sum()) // 2  # it waits for a GPU

    for batch in batches:  # the first time, kernels are compiled
        update(*batch)
    start, pieces, turns = time.monotonic(), 0, cycle(batches)
    while time.monotonic() - start < seconds:
        pieces += update(*next(turns))
    return (time.monotonic() - start) / pieces


def _tokens(lengths: Sequence[int], entries: int) -> Tensor:
    """By Zipf's law, since a word that comes again costs less."""
    ids = (entries ** torch.rand(len(lengths), max(lengths))).long()
    return ids * (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None])


def main() -> None:
    request: dict[str, Any] = json.load(sys.stdin)
    print(seconds_a_piece(ModelOptions(**request.pop("options")), **request))
