"""Luong's global attention with the general score (the paper's section 2 and figure 2).

score(h_t, h̄_s) = h_tᵀ W_a h̄_s     for the decoder's state h_t and each source state h̄_s
a_t = softmax(score)               the alignment weights, over the source
c_t = Σ_s a_t(s) h̄_s               the context vector
tanh(Wc [c_t; h_t])                the attentional vector, from which the next word is predicted
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wmt17_plugin.model.options import ModelOptions


class Memory(NamedTuple):
    """All of the source that attention needs, worked out once for every step."""

    keys: Tensor  # [B, S, H], W_a h̄_s
    values: Tensor  # [B, S, H], h̄_s
    mask: Tensor  # [B, 1, S], 0 or minus infinity on padding

    @classmethod
    def of(cls, keys: Tensor, values: Tensor, padding: Tensor) -> "Memory":
        mask = values.new_zeros(padding.shape).masked_fill_(padding, -torch.inf)
        return cls(keys, values, mask[:, None])

    def select(self, rows: Tensor | slice) -> "Memory":
        return Memory(*(part[rows] for part in self))


def projected(linear: Callable[[Tensor], Tensor], states: Tensor, padding: Tensor) -> Tensor:
    """Apply `linear`, which has no bias, to `states` [B, S, H], which are zero on padding.

    A CPU skips the padding. A GPU does not, since finding it would take longer than it saves,
    and neither does an exported graph.
    """
    if not states.is_cpu or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return linear(states.flatten(0, 1)).view(*padding.shape, -1)
    real = ~padding
    rows = linear(states[real])
    return rows.new_zeros(*real.shape, rows.size(1)).index_put_((real,), rows)


class GeneralAttention(nn.Module):
    """`prepare` computes W_a h̄_s once for a source, and `forward` the rest at every step."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        hidden_size = options.hidden_size
        self.score = nn.Linear(hidden_size, hidden_size, bias=False)  # W_a
        self.combine = nn.Linear(2 * hidden_size, hidden_size, bias=False)  # Wc

    def prepare(self, states: Tensor, padding: Tensor) -> Memory:
        """`states` [B, S, H], `padding` [B, S]."""
        return Memory.of(projected(self.score, states, padding), states, padding)

    def forward(self, hidden: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """`hidden` [R, H] -> the attentional vector [R, H] and the weights [R, S].

        R is B, or in a beam a multiple of it, with a sentence's hypotheses in adjacent rows.
        """
        queries = hidden.view(memory.keys.size(0), -1, hidden.size(1))
        weights = torch.baddbmm(memory.mask, queries, memory.keys.transpose(1, 2)).softmax(-1)
        context = torch.bmm(weights, memory.values).flatten(0, 1)
        return torch.tanh(self.combine(torch.cat([context, hidden], 1))), weights.flatten(0, 1)
