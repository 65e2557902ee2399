"""Scoring only the words that a sentence may need: the common ones, and some for each source word.

Each sentence has a list of its own, so that its translation does not depend on its batch.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.nn.output import ProjectedSoftmax, Softmax
from wmt17_plugin.nn.transfer import Indices, uploaded

NO_WORD = 0  # fills a list up. It is reserved, and so among the common words
WORDS_IN_A_PRODUCT = 1024  # always so many, since oneDNN compiles a kernel for each shape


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
        self.projection: nn.Module = nn.Identity()
        if isinstance(softmax, ProjectedSoftmax):
            self.projection, softmax = softmax.projection, softmax.softmax
        self.common, self.device = common, softmax.weight.device
        self.logits_of = softmax.logits_of
        self.common_logits = softmax.logits_of(uploaded(common, self.device))


class ShortScorer:
    """The same for one batch. Its columns are the common words, and then a sentence's own.

    Each row is multiplied with the words of the whole batch, and then picks its own. A product for
    each sentence would do less arithmetic, but at the speed of memory, and with much more of it.
    """

    def __init__(self, softmax: ShortSoftmax, own_words: Indices) -> None:
        words, places = np.unique(own_words, return_inverse=True)
        words = np.pad(words, (0, -len(words) % WORDS_IN_A_PRODUCT))
        slices = uploaded(words, softmax.device).split(WORDS_IN_A_PRODUCT)
        self._softmax, self._products = softmax, list(map(softmax.logits_of, slices))
        self._places = uploaded(places.reshape(own_words.shape), softmax.device)
        self._has_no_word = words[0] == NO_WORD

    def __call__(self, features: Tensor, sentences: Tensor) -> Tensor:
        """[R, H] and each row's sentence [R] -> log probabilities [R, F + C]."""
        features = self._softmax.projection(features)
        logits = torch.cat([product(features) for product in self._products], 1)
        if self._has_no_word:
            logits[:, 0].fill_(-math.inf)
        own = logits.gather(1, self._places.index_select(0, sentences))
        return torch.cat([self._softmax.common_logits(features), own], 1).float().log_softmax(1)
