"""The bidirectional encoder (the paper's section 2, and the left of figure 1).

It is two independent LSTM stacks, one reading each way. Their outputs are summed into the source
states h̄, at which attention looks. Their final states are summed too, and start the decoder.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.lstm import Connections, run_layer, run_masked_layer
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.packing import Packing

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

    run_layer = staticmethod(run_layer)  # which an exported graph has in a form of its own

    def __init__(self, options: ModelOptions, embedding: FactoredEmbedding | nn.Embedding) -> None:
        super().__init__()
        self.options, self.connections, self.embedding = options, Connections(options), embedding
        hidden_size, layers = options.hidden_size, options.encoder_layers
        self.left_to_right, self.right_to_left = (  # they only hold the weights
            nn.LSTM(embedding.embedding_dim, hidden_size, layers) for _ in range(2)
        )

    def forward(self, tokens: Tensor, padding: Tensor) -> EncodedSource:
        """`tokens` and `padding` are [B, S]."""
        real = (~padding).cpu()
        embedded, rows = self._embed(tokens, real)
        left_to_right = self._read(self.left_to_right, embedded, rows, real, reverse=False)
        right_to_left = self._read(self.right_to_left, embedded, rows, real, reverse=True)
        # The sum of both directions: of their outputs, their final h and their final c.
        states, hidden, cell = map(torch.add, left_to_right, right_to_left)
        return EncodedSource(states, padding, hidden, cell)

    def run_stack(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, step_sizes: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Packed `rows` [N] of `embedded` -> top outputs [N, H], and final h and c [L, B, H]."""
        inputs, connections = embedded.index_select(0, rows), self.connections
        zeros, below = inputs.new_zeros(step_sizes[0], stack.hidden_size), None
        hidden, cell, may_round = [], [], self.may_round(inputs.device)
        for weights in stack.all_weights:
            if below is not None:
                inputs = connections.upper_input(below, self.training)
            mask = connections.recurrent_mask(zeros, self.training)
            if mask is None:
                outputs, h, c = self.run_layer(inputs, step_sizes, weights, zeros, may_round)
            else:
                outputs, h, c = run_masked_layer(inputs.split(step_sizes), weights, zeros, mask)
            below = connections.output(outputs, below)
            hidden.append(h)
            cell.append(c)
        assert below is not None
        return below, torch.stack(hidden), torch.stack(cell)

    def may_round(self, device: torch.device) -> bool:
        """Whether cuDNN may use TF32."""
        return torch.is_grad_enabled()

    def _embed(self, tokens: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer's input vectors, and which of them each position [B, S] reads."""
        if not tokens.is_cpu:  # finding the distinct tokens would make a GPU wait
            distinct = tokens.flatten()
            rows = torch.arange(len(distinct), device=tokens.device)
        elif self.training and self.options.embed_dropout:  # each position gets its own mask
            distinct, rows = tokens[real], real.flatten().cumsum(0) - 1
        else:  # each distinct token is embedded once
            distinct, rows = tokens.flatten().unique(return_inverse=True)
        embedded = self.connections.first_input(self.embedding(distinct), self.training)
        return embedded, rows.view_as(tokens)

    def _read(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, real: Tensor, reverse: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One direction's top outputs [B, S, H], and its final h and c [B, L, H]."""
        packing = Packing.of(real, reverse, rows.device)
        outputs, *finals = self.run_stack(stack, embedded, packing.pack(rows), packing.step_sizes)
        places = packing.order.argsort()
        hidden, cell = (final.transpose(0, 1).index_select(0, places) for final in finals)
        return packing.unpack(outputs), hidden, cell
