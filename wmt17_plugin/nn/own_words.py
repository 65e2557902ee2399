"""The logits of each sentence's own words in a shortlist, in the way that suits the device."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wmt17_plugin.nn.fast.products import weight_levels
from wmt17_plugin.nn.output import WordSoftmax
from wmt17_plugin.nn.transfer import Indices, uploaded

NO_WORD = 0  # fills a list up. It is reserved, and so among the common words

OwnLogits = Callable[[Tensor, Tensor], Tensor]  # [R, H] and each row's sentence -> [R, C]


class ByBatch:
    """Off the CPU: one product with the words of the whole batch, of which a row picks its own."""

    def __init__(self, softmax: WordSoftmax) -> None:
        self._softmax, self._device = softmax, softmax.weight.device

    def for_batch(self, own_words: Indices) -> OwnLogits:
        words, places = np.unique(own_words, return_inverse=True)
        product = self._softmax.logits_of(uploaded(words, self._device))
        columns = uploaded(places.reshape(own_words.shape), self._device)

        def logits(features: Tensor, sentences: Tensor) -> Tensor:
            of_all = product(features)
            if words[0] == NO_WORD:
                of_all[:, 0].fill_(-math.inf)
            return of_all.gather(1, columns.index_select(0, sentences))

        return logits


class ByRow:
    """Only the dot products that count, in fp32, from the weights where they lie."""

    def __init__(self, softmax: WordSoftmax) -> None:
        self._weight, self._bias = softmax.weight.detach().float(), softmax.bias.detach().float()
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)")

    def for_batch(self, own_words: Indices) -> OwnLogits:
        counts, bias = (own_words != NO_WORD).sum(1), self._bias.numpy()

        def logits(features: Tensor, sentences: Tensor) -> Tensor:
            words = own_words[sentences.numpy()]
            is_word = words != NO_WORD
            starts, columns = np.append(0, counts[sentences.numpy()].cumsum()), words[is_word]
            wanted = torch.sparse_csr_tensor(
                torch.from_numpy(starts),
                torch.from_numpy(columns),
                torch.from_numpy(bias[columns]),
                size=(len(words), len(bias)),
                check_invariants=False,
            )
            sums = torch.sparse.sampled_addmm(wanted, features.float(), self._weight.T)
            found = np.full(words.shape, -math.inf, np.float32)
            found[is_word] = sums.values().numpy()
            return torch.from_numpy(found)

        return logits


class BySentence:
    """In int8 with VNNI, where torch has a product that needs no packing and is quick to call."""

    def __init__(self, softmax: WordSoftmax) -> None:
        self._levels, self._scales = weight_levels(softmax.weight.detach())
        self._bias = softmax.bias.detach().clone()
        self._bias[NO_WORD] = -math.inf

    def for_batch(self, own_words: Indices) -> OwnLogits:
        words = torch.from_numpy(own_words)
        levels = self._levels.index_select(0, words.flatten()).view(*words.shape, -1).mT.unbind()
        scales, bias = self._scales[words], self._bias[words]

        def logits(features: Tensor, sentences: Tensor) -> Tensor:
            steps = features.abs().amax(1, keepdim=True).clamp_(min=1e-12) / 127
            inputs = (features / steps).round_().int().char()
            sums = torch.empty(len(inputs), words.size(1), dtype=torch.int32)
            firsts = np.flatnonzero(np.diff(sentences.numpy(), prepend=-1))
            sizes = np.diff(firsts, append=len(sentences)).tolist()
            parts = sentences.numpy()[firsts].tolist(), inputs.split(sizes), sums.split(sizes)
            for sentence, rows, out in zip(*parts, strict=True):
                torch._int_mm(rows, levels[sentence], out=out)
            scaled, own_bias = sums.float().mul_(steps), bias.index_select(0, sentences)
            return own_bias.addcmul_(scaled, scales.index_select(0, sentences))

        return logits
