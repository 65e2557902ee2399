"""Beam search in which the casings of a word take one place, not several."""

from typing import Any

from fairseq.data import Dictionary
from fairseq.search import BeamSearch
from torch import Tensor

from wmt17_plugin.nn.variants import VariantTable


class WordBeamSearch(BeamSearch):
    def __init__(self, dictionary: Dictionary, table: VariantTable) -> None:
        super().__init__(dictionary)
        self.table = table

    def step(
        self, step: int, lprobs: Tensor, scores: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        candidates = 2 * lprobs.size(1)  # half of them may end the sentence
        if step == 0:  # the hypotheses are still all the same
            lprobs, history = lprobs[:, :1], lprobs.new_zeros(len(lprobs), 1, 1)
        else:
            history = scores[:, :, step - 1 : step]
        return self.table.best_candidates(lprobs, history, candidates)
