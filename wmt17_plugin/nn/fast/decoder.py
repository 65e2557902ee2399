"""The decoder, handing its loop to `teacher_forcing`, `graphed_forcing` or `stepper`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from wmt17_plugin.nn.attention import Memory, projected
from wmt17_plugin.nn.decoder import InputFeedingDecoder, Stepper
from wmt17_plugin.nn.encoder import EncodedSource
from wmt17_plugin.nn.fast.arithmetic import Arithmetic
from wmt17_plugin.nn.fast.cell import Steps
from wmt17_plugin.nn.fast.graphed_forcing import GraphedForcing
from wmt17_plugin.nn.fast.graphs import has_graphs
from wmt17_plugin.nn.fast.stepper import FastStepper, state_bound
from wmt17_plugin.nn.fast.teacher_forcing import Constants, TeacherForcing
from wmt17_plugin.nn.packing import Packing


class FastDecoder(InputFeedingDecoder):
    def __init__(self, *args: Any, arithmetic: Arithmetic) -> None:
        super().__init__(*args)
        self.arithmetic = arithmetic
        self.loops_as_on_a_gpu = False  # for the self-check, which runs on the CPU

    def stepper(self, source: EncodedSource) -> Stepper:
        if self.training or torch.is_grad_enabled() or not self._is_tuned():
            return super().stepper(source)
        return FastStepper(self, source, self.arithmetic)

    def forward(
        self, tokens: Tensor, packing: Packing, source: EncodedSource
    ) -> tuple[Tensor, Tensor]:
        if not self._is_tuned():
            return super().forward(tokens, packing, source)
        arithmetic, device = self.arithmetic, tokens.device
        source = source.select(packing.order[: packing.step_sizes[0]])
        score, embedding = self.attention.score, self.embedding_gates
        to_keys = partial(
            arithmetic.linear, weight=score.weight, bias=None, bound=state_bound(self)
        )
        keys = projected(to_keys, source.states, source.padding)
        memory = Memory.of(keys, source.states, source.padding)
        hidden, cell, _, masks = self.start(source)
        tokens, rows = packing.pack(tokens), None
        # A word's share is always the same, but a GPU would wait longer to learn the distinct ones.
        if tokens.is_cpu and not (self.training and self.options.embed_dropout):
            tokens, rows = tokens.unique(return_inverse=True)
        gates = arithmetic.linear(self.embed(tokens), embedding.weight, embedding.bias, None)
        if rows is not None:
            gates = gates.index_select(0, rows)

        weights = [each.weight for each in (*self.layers, self.attention.combine)]
        biases = [each.bias for each in list(self.layers)[1:]]
        constants = Constants(
            Steps(packing.step_sizes, device),
            [arithmetic.product(weight, bound=None) for weight in weights],
            arithmetic.dtype_on(device),
            self.wiring,
            self.options.dropout if self.training else 0.0,
            masks,
            memory.mask,
        )
        states = (memory.keys, memory.values, torch.stack(hidden), torch.stack(cell))
        is_graphed = self.loops_as_on_a_gpu or has_graphs(device)
        loop: Any = GraphedForcing if is_graphed else TeacherForcing
        outputs, attention = loop.apply(constants, gates, *states, *weights, *biases)
        return outputs, attention

    def _is_tuned(self) -> bool:
        return self.arithmetic.applies_to(self.embedding_gates.weight)
