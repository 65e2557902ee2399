"""Which dictionary entries are casings of one word, and beam candidates that respect it."""

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.text.case import Case
from wmt17_plugin.text.vocabulary import FactoredVocabulary


class VariantTable(nn.Module):
    """Derived from the dictionary, so none of it is saved. K is the most variants of one word."""

    word_of: Tensor  # [V]
    case_of: Tensor  # [V]
    slot_of: Tensor  # [V] an entry's column in `variants`
    variants: Tensor  # [W, K] each word's entries; spare columns repeat the first
    unused: Tensor  # [W, K] true on the spare columns
    entries_per_word: Tensor  # [W]
    entries_per_case: Tensor  # [C]

    def __init__(self, vocabulary: FactoredVocabulary) -> None:
        super().__init__()
        words, cases = np.array(vocabulary.words), np.array(vocabulary.cases)
        by_word, counts = words.argsort(kind="stable"), np.bincount(words)
        starts = counts.cumsum() - counts  # of each word's entries, in `by_word`
        slots = np.arange(counts.max())
        unused = slots >= counts[:, None]
        tables = {
            "word_of": words,
            "case_of": cases,
            "slot_of": by_word.argsort() - starts[words],
            "variants": by_word[starts[:, None] + np.where(unused, 0, slots)],
            "unused": unused,
            "entries_per_word": counts,
            "entries_per_case": np.bincount(cases, minlength=len(Case)),
        }
        self.first_variants = by_word[starts]  # [W] on the CPU, wherever the model is
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def best_candidates(
        self, log_probs: Tensor, history: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best continuations of each sentence, at most one for a word and a hypothesis.

        A word's likeliest variant stands for it, with the word's whole probability. `log_probs` is
        [B, beam, V], and `history` [B, beam, 1] the scores so far. The results are the scores, the
        entries and the hypotheses continued, each [B, count].
        """
        sentences, beam, _ = log_probs.shape
        words = len(self.variants)
        # Shifted, so that a forced token of tiny probability does not underflow.
        peak = log_probs.amax(2, keepdim=True).nan_to_num(neginf=0.0)
        mass = log_probs.new_zeros(sentences, beam, words)
        mass.scatter_add_(2, self.word_of.expand_as(log_probs), (log_probs - peak).exp_())
        totals = mass.log_().add_(peak + history).flatten(1)

        scores, places = totals.topk(min(count, totals.size(1)))
        hypotheses, chosen = places // words, places % words
        variants = self.variants[chosen]
        rows = torch.arange(sentences, device=log_probs.device)[:, None, None]
        best = log_probs[rows, hypotheses[:, :, None], variants].argmax(2, keepdim=True)
        return scores, variants.gather(2, best).squeeze(2), hypotheses
