"""Scoring only the words that a sentence may need: the common ones, and some for each source word.

Each sentence has a list of its own, so that its translation does not depend on its batch.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.nn.fast.hardware import cpu_features
from wmt17_plugin.nn.fast.products import Int8Product
from wmt17_plugin.nn.output import ProjectedSoftmax, Softmax
from wmt17_plugin.nn.own_words import NO_WORD, ByBatch, ByRow, BySentence
from wmt17_plugin.nn.transfer import Indices, uploaded


class Shortlist(NamedTuple):
    common: Indices  # [F] in order, so the reserved words come first and keep their ids
    row_of: Indices  # [V] each source entry's row in `table`, which its casings share
    table: Indices  # [rows, K] the other words that it may bring

    @classmethod
    def union(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        """For an ensemble, whose members have the same dictionaries."""
        common = reduce(np.union1d, (part.common for part in parts))
        table = np.concatenate([part.table for part in parts], 1)
        return cls(common, parts[0].row_of, np.where(np.isin(table, common), NO_WORD, table))

    def own_words(self, sources: Indices) -> Indices:
        """The entries [B, S] of a batch -> each sentence's words beside the common ones [B, C]."""
        words = np.sort(self.table[self.row_of[sources]].reshape(len(sources), -1))
        words[:, 1:][words[:, 1:] == words[:, :-1]] = NO_WORD
        longest = max(1, int((words != NO_WORD).sum(1).max()))
        return np.sort(words)[:, -longest:]


class ShortSoftmax:
    """One model's, for as long as its weights stay as they are."""

    def __init__(self, softmax: Softmax, common: Indices) -> None:
        self._projection: nn.Module = nn.Identity()
        if isinstance(softmax, ProjectedSoftmax):
            self._projection, softmax = softmax.projection, softmax.softmax
        self.common = common
        self._common_logits = softmax.logits_of(uploaded(common, softmax.weight.device))
        is_vnni_int8 = isinstance(self._common_logits, Int8Product) and "vnni" in cpu_features()
        way = BySentence if is_vnni_int8 else ByRow if softmax.weight.is_cpu else ByBatch
        self._own = way(softmax)

    def scorer(self, own_words: Indices) -> Callable[[Tensor, Tensor], Tensor]:
        """For one batch: [R, H] and each row's sentence [R] -> log probabilities [R, F + C].

        The columns are the common words, and then a sentence's own.
        """
        own_logits = self._own.for_batch(own_words)

        def log_probs(features: Tensor, sentences: Tensor) -> Tensor:
            features = self._projection(features)
            parts = [self._common_logits(features), own_logits(features, sentences)]
            return torch.cat(parts, 1).float().log_softmax(1)

        return log_probs
