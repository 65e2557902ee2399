"""A stacked LSTM decoder with attention and input feeding (Luong et al., 2015).

This is the right of the paper's figure 1. `start` takes over the encoder's final states, and `step`
is the whole model for one target position. Training runs it over the reference in `forward`, and a
search runs it through a `Stepper`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmt17_plugin.model.attention import GeneralAttention, Memory
from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.encoder import EncodedSource
from wmt17_plugin.model.lstm import Connections, masked
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.packing import Packing


class DecoderState(NamedTuple):
    hidden: list[Tensor]  # L of [B, H]
    cell: list[Tensor]  # L of [B, H]
    attentional: Tensor  # [B, H], the last step's output and part of the next step's input
    masks: list[Tensor | None]  # L of [B, H], for variational dropout

    def select(self, rows: Tensor | slice) -> "DecoderState":
        return DecoderState(
            [h[rows] for h in self.hidden],
            [c[rows] for c in self.cell],
            self.attentional[rows],
            [None if mask is None else mask[rows] for mask in self.masks],
        )


class InputFeedingDecoder(nn.Module):
    def __init__(self, options: ModelOptions, embedding: FactoredEmbedding | nn.Embedding) -> None:
        super().__init__()
        self.options, self.connections, self.embedding = options, Connections(options), embedding
        hidden_size, layers = options.hidden_size, options.decoder_layers
        # The first layer's input is [embedding; attentional vector]. The embedding's share of the
        # gates depends on no earlier step, so it has a matrix of its own, applied before the loop.
        self.embedding_gates = nn.Linear(embedding.embedding_dim, 4 * hidden_size)
        # Each maps [input; h] to the input, forget, candidate and output gates.
        self.layers = nn.ModuleList(
            nn.Linear(2 * hidden_size, 4 * hidden_size, bias=depth > 0) for depth in range(layers)
        )
        self.attention = GeneralAttention(options)

    def start(self, source: EncodedSource) -> DecoderState:
        """Each layer starts from the encoder's. If the depths differ, the top layers pair up."""
        zeros = torch.zeros_like(source.hidden[:, 0])
        depth = len(self.layers)
        hidden, cell = (
            ([zeros] * depth + list(final.unbind(1)))[-depth:]
            for final in (source.hidden, source.cell)
        )
        masks = [self.connections.recurrent_mask(zeros, self.training) for _ in self.layers]
        return DecoderState(hidden, cell, zeros, masks)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.connections.first_input(self.embedding(tokens), self.training)

    def step(
        self, embedding_gates: Tensor, state: DecoderState, memory: Memory
    ) -> tuple[DecoderState, Tensor]:
        """One target position: `embedding_gates` [B, 4H] -> the new state and attention [B, S]."""
        hidden: list[Tensor] = []
        cell: list[Tensor] = []
        connections, output = self.connections, None
        for layer, h, c, mask in zip(
            self.layers, state.hidden, state.cell, state.masks, strict=True
        ):
            if output is None:  # input feeding: the first layer reads the last attentional vector
                gates = layer(torch.cat([state.attentional, masked(h, mask)], 1)) + embedding_gates
            else:
                inputs = connections.upper_input(output, self.training)
                gates = layer(torch.cat([inputs, masked(h, mask)], 1))
            input_gate, forget_gate, candidate, output_gate = gates.split(
                self.options.hidden_size, 1
            )
            cell.append(forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh())
            hidden.append(output_gate.sigmoid() * cell[-1].tanh())
            output = connections.output(hidden[-1], output)
        attentional, weights = self.attention(output, memory)
        attentional = functional.dropout(attentional, self.options.dropout, self.training)
        return DecoderState(hidden, cell, attentional, state.masks), weights

    def stepper(self, source: EncodedSource) -> "Stepper":
        return Stepper(self, source)

    def forward(
        self, tokens: Tensor, packing: Packing, source: EncodedSource
    ) -> tuple[Tensor, Tensor]:
        """Teacher forcing on `tokens` [B, T] -> packed outputs [N, H] and attention [N, S]."""
        source = source.select(packing.order)
        memory = self.attention.prepare(source.states, source.padding)
        state = self.start(source)
        all_gates = self.embedding_gates(self.embed(packing.pack(tokens)))
        outputs, attention = [], []
        for gates in all_gates.split(packing.step_sizes):
            if len(gates) < len(state.attentional):
                running = slice(len(gates))
                state, memory = state.select(running), memory.select(running)
            state, weights = self.step(gates, state, memory)
            outputs.append(state.attentional)
            attention.append(weights)
        return torch.cat(outputs), torch.cat(attention)


class Stepper:
    """A decoder part of the way through a batch, with a row for each hypothesis."""

    def __init__(self, decoder: InputFeedingDecoder, source: EncodedSource) -> None:
        self.decoder = decoder
        # A row for each sentence, which all of its hypotheses share.
        self.memory = decoder.attention.prepare(source.states, source.padding)
        self._state = decoder.start(source)

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each hypothesis's last token [R] -> attentional vectors [R, H] and attention [R, S].

        Each sentence must have equally many hypotheses.
        """
        gates = self.decoder.embedding_gates(self.decoder.embed(tokens))
        self._state, attention = self.decoder.step(gates, self._state, self.memory)
        return self._state.attentional, attention

    def keep_hypotheses(self, rows: Tensor) -> None:
        """Go on from these rows. A sentence's must be next to each other."""
        self._state = self._state.select(rows)

    def keep_sentences(self, sentences: Tensor) -> None:
        self.memory = self.memory.select(sentences)
