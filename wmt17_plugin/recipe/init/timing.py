"""A process that trains on made-up batches for some seconds, and prints the time per subword."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean

import torch
from torch import Tensor, nn

from wmt17_plugin.fast.network import build_network
from wmt17_plugin.model.network import Entries, randomise, weight_range
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.optim.muon import Muon, mark_hidden_matrices
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.init.rule import Table

_PAD = 0
_QUANTILES = (0.5, 0.15, 0.85)  # of the corpus's subwords, by the lengths of their sentences


def seconds_per_subword(settings: Table, lengths: Sequence[Sequence[int]], seconds: float) -> float:
    """`lengths` are those of the two sides of some real pairs. Several GPUs would share a batch."""
    config = Config.model_validate(settings)
    options = replace(config.model.options(), precision=config.training.precision)
    words, max_tokens = config.text.merges, settings["training"]["max_tokens"]
    sampled, rough = config.training.sampled_words, config.training.rough_muon
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    symbols = [case(f"word{n}") for n in range(words) for case in (str.lower, str.title, str.upper)]
    entries = Entries(("<pad>", *symbols), 1)
    (encoder, decoder, output), _ = build_network(options, entries, entries)
    model = nn.ModuleList([encoder, decoder, output]).to(device)
    randomise(model.parameters(), weight_range(options))
    mark_hidden_matrices(model)
    optimizer = Muon(model.parameters(), lr=1e-3, weight_decay=0.1, adam_lr_factor=1, rough=rough)

    def batch(quantile: float) -> list[Tensor]:
        """Sources of one length, as in fairseq. Words follow Zipf's law, as a repeat costs less."""
        by_subword = sorted(source for source, _ in lengths for _ in range(source))
        source = by_subword[int(quantile * len(by_subword))]
        sides = (source, round(fmean(pair[1] for pair in lengths if pair[0] == source)))
        rows = max(1, max_tokens // config.training.ranks // max(sides))
        return [(len(symbols) ** torch.rand(rows, length)).long().to(device) for length in sides]

    def update(source: Tensor, target: Tensor) -> int:
        packing = Packing.of(target != _PAD)
        features, _ = decoder(target, packing, encoder(source, source == _PAD))
        picked, total = output.target_log_probs(features, packing.pack(target), True, sampled)
        assert total is not None
        (picked + total / len(symbols)).mean().neg().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return int((source != _PAD).sum() + (target != _PAD).sum()) // 2  # this waits for a GPU

    batches = list(map(batch, _QUANTILES))
    for each in batches:  # the first time, kernels are compiled
        update(*each)
    start, subwords, turns = time.monotonic(), 0, cycle(batches)
    while time.monotonic() - start < seconds:
        subwords += update(*next(turns))
    return (time.monotonic() - start) / subwords / config.training.ranks


if __name__ == "__main__":
    print(seconds_per_subword(**json.load(sys.stdin)))
