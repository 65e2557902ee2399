"""Two independent LSTM stacks, one reading each way, whose outputs and final states are summed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from wmt17_plugin.model.connections import Wiring, masked
from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.packing import Packing

# One layer of torch's own LSTM, which on a GPU is cuDNN's.
#
# A layer at a time, any wiring can lie between the layers, and dropout follows torch's seed.


_one_at_a_time = Lock()  # TF32 is a setting of the whole process


def run_layer(
    inputs: Tensor, step_sizes: list[int], weights: Sequence[Tensor], zeros: Tensor, may_round: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Packed `inputs` [N, D] -> every h [N, H], and each sentence's last h and c [B, H].

    With `may_round`, cuDNN is left to use TF32.
    """
    sizes, start = torch.tensor(step_sizes), (zeros[None], zeros[None])
    learns = torch.is_grad_enabled()  # cuDNN has a backward pass only if it is told beforehand
    weights = list(weights) if inputs.is_cpu else _in_one_block(weights)
    with nullcontext() if may_round or inputs.is_cpu else _without_tf32():
        outputs, hidden, cell = torch.lstm(inputs, sizes, start, weights, True, 1, 0, learns, False)
    return outputs, hidden.squeeze(0), cell.squeeze(0)


def _in_one_block(weights: Sequence[Tensor]) -> list[Tensor]:
    """cuDNN would make this copy itself, with a warning each time."""
    block = torch.cat([each.flatten() for each in weights])
    parts = block.split([each.numel() for each in weights])
    return [part.view_as(each) for part, each in zip(parts, weights, strict=True)]


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default cuDNN rounds fp32 to ten bits, so a translation would differ from a CPU's."""
    owner: Any = torch.backends.cudnn
    name, exact = "allow_tf32", cast(object, False)
    if hasattr(getattr(owner, "rnn", None), "fp32_precision"):  # from torch 2.9 on
        owner, name, exact = owner.rnn, "fp32_precision", "ieee"
    with _one_at_a_time:
        before = getattr(owner, name)
        setattr(owner, name, exact)
        try:
            yield
        finally:
            setattr(owner, name, before)


LARGEST_STATE = 2.0  # a sum of two LSTMs' outputs


class EncodedSource(NamedTuple):
    states: Tensor  # [B, S, H], zero on padding
    padding: Tensor  # [B, S]
    hidden: Tensor  # [B, L, H], each layer's final h
    cell: Tensor  # [B, L, H], each layer's final c

    def select(self, rows: Tensor) -> "EncodedSource":
        return EncodedSource(*(part.index_select(0, rows) for part in self))


class SummedEncoder(nn.Module):
    """Unlike in `nn.LSTM(bidirectional=True)`, no layer sees the other direction."""

    def __init__(self, options: ModelOptions, embedding: FactoredEmbedding | nn.Embedding) -> None:
        super().__init__()
        self.options, self.wiring, self.embedding = options, Wiring(options), embedding
        hidden_size, layers = options.hidden_size, options.encoder_layers
        self.left_to_right, self.right_to_left = (  # they only hold the weights
            nn.LSTM(embedding.embedding_dim, hidden_size, layers) for _ in range(2)
        )

    def forward(self, tokens: Tensor, padding: Tensor) -> EncodedSource:
        """`tokens` and `padding` are [B, S]."""
        real = ~padding
        if not tokens.is_cpu:  # it would wait longer to learn which tokens are needed
            distinct, real = tokens.flatten(), real.cpu()
            rows = torch.arange(len(distinct), device=tokens.device).view_as(tokens)
        elif self.training and self.options.embed_dropout:  # each position gets its own mask
            distinct, rows = tokens[real], real.flatten().cumsum(0).view_as(tokens) - 1
        else:  # each distinct token is embedded once
            distinct, rows = tokens.unique(return_inverse=True)
        embedded = self.wiring.first_input(self.embedding(distinct), self.training)
        directions = [
            self._read(stack, embedded, rows, Packing.of(real, reverse, tokens.device))
            for stack, reverse in ((self.left_to_right, False), (self.right_to_left, True))
        ]
        states, hidden, cell = (one + other for one, other in zip(*directions, strict=True))
        return EncodedSource(states, padding, hidden, cell)

    def run_stack(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, step_sizes: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Packed `rows` [N] of `embedded` -> top outputs [N, H], and final h and c [L, B, H]."""
        inputs, wiring = embedded.index_select(0, rows), self.wiring
        zeros, below = inputs.new_zeros(step_sizes[0], stack.hidden_size), None
        hidden, cell, may_round = [], [], self.may_round(inputs.device)
        for weights in stack.all_weights:
            if below is not None:
                inputs = wiring.upper_input(below, self.training)
            mask = wiring.recurrent_mask(zeros, self.training)
            if mask is None:
                outputs, h, c = run_layer(inputs, step_sizes, weights, zeros, may_round)
            else:
                outputs, h, c = _run_masked_layer(inputs.split(step_sizes), weights, zeros, mask)
            below = wiring.output(outputs, below)
            hidden.append(h)
            cell.append(c)
        assert below is not None
        return below, torch.stack(hidden), torch.stack(cell)

    def may_round(self, device: torch.device) -> bool:
        return torch.is_grad_enabled()

    def _read(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One direction's top outputs [B, S, H], and its final h and c [B, L, H]."""
        outputs, *finals = self.run_stack(stack, embedded, packing.pack(rows), packing.step_sizes)
        places = packing.order.argsort()
        hidden, cell = (final.transpose(0, 1).index_select(0, places) for final in finals)
        return packing.unpack(outputs), hidden, cell


def _run_masked_layer(
    steps: Sequence[Tensor], weights: Sequence[Tensor], zeros: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each step's inputs -> every h [N, H], and each sentence's last h and c [B, H]."""
    hidden, cell, outputs = zeros, zeros, []
    for inputs in steps:
        size = len(inputs)
        h, c = torch.lstm_cell(inputs, (masked(hidden[:size], mask), cell[:size]), *weights)
        hidden, cell = torch.cat([h, hidden[size:]]), torch.cat([c, cell[size:]])
        outputs.append(h)
    return torch.cat(outputs), hidden, cell
