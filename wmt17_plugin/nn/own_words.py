"""The logits of each sentence's own words in a shortlist, in the way that suits the device."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wmt17_plugin.nn.fast.products import weight_levels
from wmt17_plugin.nn.output import WordSoftmax
from wmt17_plugin.nn.transfer import Indices, uploaded

NO_WORD = 0  # fills a list up. It is reserved, and so among the common words
WORDS_IN_A_PRODUCT = 1024  # always so many, since oneDNN compiles a kernel for each shape

OwnLogits = Callable[[Tensor, Indices], Tensor]  # [R, H] and each row's sentence -> [R, C]


class ByBatch:
    """Each row is multiplied with the words of the whole batch, and then picks its own.

    In floats, a product for each sentence would be as slow as the memory, and need much of it.
    """

    def __init__(self, softmax: WordSoftmax) -> None:
        self._softmax, self._device = softmax, softmax.weight.device
        self.widest = softmax.out_features  # of the scores that it may make for a row

    def for_batch(self, own_words: Indices) -> OwnLogits:
        words, places = np.unique(own_words, return_inverse=True)
        words = np.pad(words, (0, -len(words) % WORDS_IN_A_PRODUCT))
        slices = uploaded(words, self._device).split(WORDS_IN_A_PRODUCT)
        products = list(map(self._softmax.logits_of, slices))
        columns = uploaded(places.reshape(own_words.shape), self._device)

        def logits(features: Tensor, sentences: Indices) -> Tensor:
            of_all = torch.cat([product(features) for product in products], 1)
            if words[0] == NO_WORD:
                of_all[:, 0].fill_(-math.inf)
            return of_all.gather(1, columns.index_select(0, uploaded(sentences, self._device)))

        return logits


class BySentence:
    """In int8 with VNNI, where torch has a product that needs no packing and is quick to call."""

    widest = 0

    def __init__(self, softmax: WordSoftmax) -> None:
        self._levels, self._scales = weight_levels(softmax.weight.detach())
        self._bias = softmax.bias.detach().clone()
        self._bias[NO_WORD] = -math.inf

    def for_batch(self, own_words: Indices) -> OwnLogits:
        words = torch.from_numpy(own_words)
        levels = self._levels.index_select(0, words.flatten()).view(*words.shape, -1).mT.unbind()
        scales, bias = self._scales[words], self._bias[words]

        def logits(features: Tensor, sentences: Indices) -> Tensor:
            steps = features.abs().amax(1, keepdim=True).clamp_(min=1e-12) / 127
            inputs = (features / steps).round_().int().char()
            sums = torch.empty(len(inputs), words.size(1), dtype=torch.int32)
            firsts = np.flatnonzero(np.diff(sentences, prepend=-1))
            sizes = np.diff(firsts, append=len(sentences)).tolist()
            parts = sentences[firsts].tolist(), inputs.split(sizes), sums.split(sizes)
            for sentence, rows, out in zip(*parts, strict=True):
                torch._int_mm(rows, levels[sentence], out=out)
            own = torch.from_numpy(sentences)
            scaled = sums.float().mul_(steps)
            return bias.index_select(0, own).addcmul_(scaled, scales.index_select(0, own))

        return logits
