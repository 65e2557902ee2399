"""Two independent LSTM stacks, one reading each way, whose outputs and final states are summed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from wmt17_plugin.nn.embedding import FactoredEmbedding
from wmt17_plugin.nn.packing import Packing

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

    def __init__(
        self,
        embedding: FactoredEmbedding | nn.Embedding,
        hidden_size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.left_to_right, self.right_to_left = (
            nn.LSTM(embedding.embedding_dim, hidden_size, layers, dropout=dropout * (layers > 1))
            for _ in range(2)
        )

    def forward(self, tokens: Tensor, padding: Tensor) -> EncodedSource:
        """`tokens` and `padding` are [B, S]."""
        real = ~padding
        distinct, rows = tokens.unique(return_inverse=True)
        embedded = self.embedding(distinct)
        directions = [
            self._read(stack, embedded, rows, Packing.of(real, reverse))
            for stack, reverse in ((self.left_to_right, False), (self.right_to_left, True))
        ]
        states, hidden, cell = (one + other for one, other in zip(*directions, strict=True))
        return EncodedSource(states, padding, hidden, cell)

    def run_stack(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, step_sizes: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Packed `rows` [N] of `embedded` -> top outputs [N, H], and final h and c [L, B, H]."""
        inputs = embedded.index_select(0, rows)
        packed, (hidden, cell) = stack(PackedSequence(inputs, torch.tensor(step_sizes)))
        return packed.data, hidden, cell

    def _read(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One direction's top outputs [B, S, H], and its final h and c [B, L, H]."""
        outputs, *finals = self.run_stack(stack, embedded, packing.pack(rows), packing.step_sizes)
        hidden, cell = (final.transpose(0, 1)[packing.order.argsort()] for final in finals)
        return packing.unpack(outputs), hidden, cell
