"""The tuned decoder.

In training it works out what needs no earlier step, and hands its loop to `TeacherForcing`. A
search gets a `FastStepper`.
"""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from wmt17_plugin.fast.cell import Steps, lstm_cell, tanh
from wmt17_plugin.fast.precision import Precision
from wmt17_plugin.fast.teacher_forcing import Constants, TeacherForcing
from wmt17_plugin.model.attention import Memory, projected
from wmt17_plugin.model.decoder import InputFeedingDecoder, Stepper
from wmt17_plugin.model.encoder import LARGEST_STATE, EncodedSource
from wmt17_plugin.model.packing import Packing


def state_bound(decoder: InputFeedingDecoder) -> float | None:
    """The largest value in the source's states. With residual connections there is no bound."""
    return None if decoder.options.residual else LARGEST_STATE


class FastStepper(Stepper):
    """Decodes a step at a time, with products that are prepared once for the whole search."""

    def __init__(
        self, decoder: InputFeedingDecoder, source: EncodedSource, precision: Precision
    ) -> None:
        self.decoder = decoder
        width, product = source.states.size(2), precision.product
        left, right = slice(0, width), slice(width, None)
        first, *upper = cast("list[nn.Linear]", decoder.layers)
        embedding, attention = decoder.embedding_gates, decoder.attention
        self._recurrent = [product(first.weight)]
        self._recurrent += [product(each.weight, columns=right) for each in upper]
        self._incoming = [product(embedding.weight, embedding.bias, bound=None)]
        bound = 1.0 if decoder.connections.output_is_h else None
        self._incoming += [product(each.weight, each.bias, bound, left) for each in upper]
        self._combine = product(attention.combine.weight, None, bound, right)
        self._encode = self._recurrent[0].encode

        # The values go through their half of Wc once, in place of every hypothesis's context.
        to_keys = product(attention.score.weight, bound=state_bound(decoder))
        to_values = product(attention.combine.weight, None, state_bound(decoder), left)
        keys, values = (
            projected(each, source.states, source.padding).float() for each in (to_keys, to_values)
        )
        self.memory = Memory.of(keys, values, source.padding)

        hidden, self._cell, attentional, _ = decoder.start(source)
        # The first h may be beyond ±1, the products' bound, so it goes through them shrunk.
        self._scale = LARGEST_STATE
        self._hidden = [self._encode(h / self._scale) for h in hidden]
        self._hidden[0] = torch.cat([self._encode(attentional), self._hidden[0]], 1)
        self._rows = torch.arange(len(attentional), device=keys.device)  # each one's parent

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        connections, fed, output = self.decoder.connections, self.decoder.embed(tokens), None
        for depth, incoming in enumerate(self._incoming):
            if output is not None and connections.options.layer_norm:
                fed = connections.upper_input(output, training=False)
            recurrent = self._recurrent[depth](self._hidden[depth].index_select(0, self._rows))
            recurrent = recurrent if self._scale == 1 else recurrent * self._scale
            cell = self._cell[depth].index_select(0, self._rows)
            hidden, self._cell[depth], _ = lstm_cell(incoming(fed), recurrent, cell)
            self._hidden[depth] = self._encode(hidden)
            output = connections.output(hidden, output)
            fed = self._hidden[depth] if connections.output_is_h else output

        assert output is not None
        keys, values, mask = self.memory
        queries = output.unflatten(0, (len(keys), -1))
        weights = torch.baddbmm(mask, queries, keys.mT).softmax(2)
        combined = self._combine(fed).float()
        combined.view_as(queries).baddbmm_(weights, values)
        attentional = tanh(combined, combined)
        self._hidden[0] = torch.cat([self._encode(attentional), self._hidden[0]], 1)
        self._rows, self._scale = torch.arange(len(tokens), device=tokens.device), 1.0
        return attentional, weights.flatten(0, 1)

    def step_in_place(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """`keep_hypotheses` and then `step`, leaving the states where a graph will look again."""
        hidden, cell, rows = list(self._hidden), list(self._cell), self._rows
        self._rows = parents
        try:
            found = self.step(tokens)
            torch._foreach_copy_(hidden, self._hidden)
            torch._foreach_copy_(cell, self._cell)
        finally:  # a capture that lacks memory is made again
            self._hidden, self._cell, self._rows = hidden, cell, rows
        return found

    def keep_hypotheses(self, rows: Tensor) -> None:
        self._rows = self._rows.index_select(0, rows)


class FastDecoder(InputFeedingDecoder):
    precision: Precision

    def steps_fast(self) -> bool:
        """Whether a search would now get a `FastStepper`, which has no dropout or gradients."""
        return not (self.training or torch.is_grad_enabled()) and self._is_tuned()

    def stepper(self, source: EncodedSource) -> Stepper:
        if not self.steps_fast():
            return super().stepper(source)
        return FastStepper(self, source, self.precision)

    def forward(
        self, tokens: Tensor, packing: Packing, source: EncodedSource
    ) -> tuple[Tensor, Tensor]:
        if not self._is_tuned():
            return super().forward(tokens, packing, source)
        precision, device = self.precision, tokens.device
        source = source.select(packing.order[: packing.step_sizes[0]])
        score, embedding = self.attention.score, self.embedding_gates
        to_keys = partial(precision.linear, weight=score.weight, bias=None, bound=state_bound(self))
        keys = projected(to_keys, source.states, source.padding)
        memory = Memory.of(keys, source.states, source.padding)
        hidden, cell, _, masks = self.start(source)
        tokens, rows = packing.pack(tokens), None
        # A word always adds the same to the gates. Finding the distinct ones would make a GPU wait.
        if tokens.is_cpu and not (self.training and self.options.embed_dropout):
            tokens, rows = tokens.unique(return_inverse=True)
        gates = precision.linear(self.embed(tokens), embedding.weight, embedding.bias, None)
        if rows is not None:
            gates = gates.index_select(0, rows)

        weights = [each.weight for each in (*self.layers, self.attention.combine)]
        biases = [each.bias for each in list(self.layers)[1:]]
        constants = Constants(
            Steps(packing.step_sizes, device),
            [precision.product(weight, bound=None) for weight in weights],
            precision.dtype_on(device),
            self.connections,
            self.options.dropout if self.training else 0.0,
            masks,
            memory.mask,
        )
        states = (memory.keys, memory.values, torch.stack(hidden), torch.stack(cell))
        outputs, attention = TeacherForcing.apply(constants, gates, *states, *weights, *biases)
        return outputs, attention

    def _is_tuned(self) -> bool:
        return self.precision.applies_to(self.embedding_gates.weight)
