"""A stacked LSTM decoder with attention and input feeding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmt17_plugin.nn.attention import GeneralAttention, Memory
from wmt17_plugin.nn.embedding import FactoredEmbedding
from wmt17_plugin.nn.encoder import EncodedSource
from wmt17_plugin.nn.packing import Packing


class DecoderState(NamedTuple):
    hidden: list[Tensor]  # L of [B, H]
    cell: list[Tensor]  # L of [B, H]
    attentional: Tensor  # [B, H], the last step's output and part of the next step's input

    def select(self, rows: Tensor | slice) -> "DecoderState":
        return DecoderState(
            [h[rows] for h in self.hidden], [c[rows] for c in self.cell], self.attentional[rows]
        )


class InputFeedingDecoder(nn.Module):
    def __init__(
        self,
        embedding: FactoredEmbedding | nn.Embedding,
        hidden_size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = embedding
        # The first layer's input is [embedding; attentional vector]. The embedding's share of the
        # gates depends on no earlier step, so it has a matrix of its own, applied before the loop.
        self.embedding_gates = nn.Linear(embedding.embedding_dim, 4 * hidden_size)
        # Each maps [input; h] to the input, forget, candidate and output gates.
        self.layers = nn.ModuleList(
            nn.Linear(2 * hidden_size, 4 * hidden_size, bias=depth > 0) for depth in range(layers)
        )
        self.attention = GeneralAttention(hidden_size)
        self.dropout = dropout

    def start(self, source: EncodedSource) -> DecoderState:
        """Each layer starts from the encoder's. If the depths differ, the top layers pair up."""
        zeros = torch.zeros_like(source.hidden[:, 0])
        depth = len(self.layers)
        hidden, cell = (
            ([zeros] * depth + list(final.unbind(1)))[-depth:]
            for final in (source.hidden, source.cell)
        )
        return DecoderState(hidden, cell, zeros)

    def step(
        self, embedding_gates: Tensor, state: DecoderState, memory: Memory
    ) -> tuple[DecoderState, Tensor]:
        """One target position: `embedding_gates` [B, 4H] -> the new state and attention [B, S]."""
        hidden: list[Tensor] = []
        cell: list[Tensor] = []
        for layer, h, c in zip(self.layers, state.hidden, state.cell, strict=True):
            if hidden:
                gates = layer(torch.cat([self._drop(hidden[-1]), h], 1))
            else:
                gates = layer(torch.cat([state.attentional, h], 1)) + embedding_gates
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
            cell.append(forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh())
            hidden.append(output_gate.sigmoid() * cell[-1].tanh())
        attentional, weights = self.attention(hidden[-1], memory)
        return DecoderState(hidden, cell, self._drop(attentional)), weights

    def stepper(self, source: EncodedSource) -> "Stepper":
        return Stepper(self, source)

    def forward(
        self, tokens: Tensor, packing: Packing, source: EncodedSource
    ) -> tuple[Tensor, Tensor]:
        """Teacher forcing on `tokens` [B, T] -> packed outputs [N, H] and attention [N, S]."""
        source = source.select(packing.order)
        memory = self.attention.memorise(source.states, source.padding)
        state = self.start(source)
        all_gates = self.embedding_gates(self.embedding(packing.pack(tokens)))
        outputs, attention = [], []
        for gates in all_gates.split(packing.step_sizes):
            if len(gates) < len(state.attentional):
                running = slice(len(gates))
                state, memory = state.select(running), memory.select(running)
            state, weights = self.step(gates, state, memory)
            outputs.append(state.attentional)
            attention.append(weights)
        return torch.cat(outputs), torch.cat(attention)

    def _drop(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)


class Stepper:
    """A decoder part of the way through a batch, with a row for each hypothesis."""

    def __init__(self, decoder: InputFeedingDecoder, source: EncodedSource) -> None:
        self.decoder = decoder
        # A row for each sentence, which all of its hypotheses share.
        self.memory = decoder.attention.memorise(source.states, source.padding)
        self._state = decoder.start(source)

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each hypothesis's last token [R] -> attentional vectors [R, H] and attention [R, S]."""
        gates = self.decoder.embedding_gates(self.decoder.embedding(tokens))
        self._state, attention = self.decoder.step(gates, self._state, self.memory)
        return self._state.attentional, attention

    def keep_hypotheses(self, rows: Tensor) -> None:
        """Go on from these. Each sentence must keep equally many, in adjacent rows."""
        self._state = self._state.select(rows)

    def keep_sentences(self, sentences: Tensor) -> None:
        self.memory = self.memory.select(sentences)
