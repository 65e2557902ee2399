"""The shortlist: a search scores only the words that a sentence may need.

Those are the common words, and a few more for each of its source words. Each sentence has a list of
its own, so that its translation does not depend on its batch. The common words take one product.
The logits of each sentence's other words are found in the way that suits the device: `ByBatch`,
`ByRow` or `BySentence`.

A shortlist is stored beside its model, with checksums of that model's dictionaries.
"""

import math
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.hardware import cpu_features
from wmt17_plugin.fast.precision import Int8Product, weight_levels
from wmt17_plugin.io.storage import require_known_format, staged
from wmt17_plugin.model.network import dictionary_checksum
from wmt17_plugin.model.output import ProjectedSoftmax, Softmax, WordSoftmax
from wmt17_plugin.model.packing import Indices, uploaded

FORMAT_VERSION = 1  # of the file
NO_WORD = 0  # fills a list up. It is reserved, and so among the common words
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)

RowScorer = Callable[[Tensor, Tensor], Tensor]  # [R, H] and each row's sentence -> its scores


class ByBatch:
    """Off the CPU: one product with the words of the whole batch, of which a row picks its own."""

    def __init__(self, softmax: WordSoftmax) -> None:
        self._softmax, self._device = softmax, softmax.weight.device

    def for_batch(self, sentence_words: Indices) -> RowScorer:
        words, places = np.unique(sentence_words, return_inverse=True)
        product = self._softmax.logits_of(uploaded(words, self._device))
        columns = uploaded(places.reshape(sentence_words.shape), self._device)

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

    def for_batch(self, sentence_words: Indices) -> RowScorer:
        counts, bias = (sentence_words != NO_WORD).sum(1), self._bias.numpy()

        def logits(features: Tensor, sentences: Tensor) -> Tensor:
            words = sentence_words[sentences.numpy()]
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

    def for_batch(self, sentence_words: Indices) -> RowScorer:
        words = torch.from_numpy(sentence_words)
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
            scaled, row_bias = sums.float().mul_(steps), bias.index_select(0, sentences)
            return row_bias.addcmul_(scaled, scales.index_select(0, sentences))

        return logits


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

    def sentence_words(self, sources: Indices) -> Indices:
        """The entries [B, S] of a batch -> each sentence's words beside the common ones [B, C]."""
        words = np.sort(self.table[self.row_of[sources]].reshape(len(sources), -1))
        words[:, 1:][words[:, 1:] == words[:, :-1]] = NO_WORD
        longest = max(1, int((words != NO_WORD).sum(1).max()))
        return np.sort(words)[:, -longest:]


class ShortSoftmax:
    """One model's softmax over a shortlist. It is valid while the weights stay as they are."""

    def __init__(self, softmax: Softmax, shortlist: Shortlist) -> None:
        self._projection: nn.Module = nn.Identity()
        if isinstance(softmax, ProjectedSoftmax):
            self._projection, softmax = softmax.projection, softmax.softmax
        self.shortlist = shortlist
        self._common_logits = softmax.logits_of(uploaded(shortlist.common, softmax.weight.device))
        is_vnni_int8 = isinstance(self._common_logits, Int8Product) and "vnni" in cpu_features()
        way = BySentence if is_vnni_int8 else ByRow if softmax.weight.is_cpu else ByBatch
        self._others = way(softmax)

    def scorer(self, sentence_words: Indices) -> RowScorer:
        """For one batch: [R, H] and each row's sentence [R] -> log probabilities [R, F + C].

        The columns are the common words, and then a sentence's own.
        """
        other_logits = self._others.for_batch(sentence_words)

        def log_probs(features: Tensor, sentences: Tensor) -> Tensor:
            features = self._projection(features)
            parts = [self._common_logits(features), other_logits(features, sentences)]
            return torch.cat(parts, 1).float().log_softmax(1)

        return log_probs


class UnfitShortlist(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}. Remove it, or make it again with `wmt17 tune`.")


def traits_of(source: Sequence[str], target: Sequence[str], has_case_factor: bool) -> list[int]:
    """All that the ids in a model's shortlist follow from."""
    return [dictionary_checksum(source), dictionary_checksum(target), int(has_case_factor)]


def load_shortlist(paths: Sequence[Path], traits: list[int]) -> Shortlist | None:
    """The union of the files' shortlists, or None unless every one of them has one."""
    parts = [part for path in paths if path.exists() and (part := _load(path, traits))]
    return Shortlist.union(parts) if parts and len(parts) == len(paths) else None


def save_shortlist(path: Path, shortlist: Shortlist | None, traits: list[int]) -> None:
    """A file with the shortlist None records that none would help this model."""
    arrays = {"format_version": np.array(FORMAT_VERSION), "model": np.array(traits)}
    arrays |= {k: v.astype(np.int32) for k, v in shortlist._asdict().items()} if shortlist else {}
    with staged(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]


def _load(path: Path, traits: list[int]) -> Shortlist | None:
    try:
        with path.open("rb") as stream, np.load(stream) as saved:
            require_known_format(str(path), int(saved["format_version"]), FORMAT_VERSION)
            if saved["model"].tolist() != traits:
                raise UnfitShortlist(path, "is that of a model with other dictionaries")
            if "common" not in saved:
                return None
            return Shortlist(*(saved[name].astype(np.int64) for name in Shortlist._fields))
    except _DAMAGE:
        raise UnfitShortlist(path, "is damaged") from None
