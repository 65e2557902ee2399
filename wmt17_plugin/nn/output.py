"""Output layers: from the attentional vector to a distribution over the dictionary."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmt17_plugin.nn.variants import VariantTable
from wmt17_plugin.text.case import Case
from wmt17_plugin.text.vocabulary import FactoredVocabulary

# Keeps every word's normaliser above zero in fp32, so that every casing has a finite score.
_LOWEST_CASE_LOGIT = -60.0


class PlainOutput(nn.Module):
    """One softmax over the cased dictionary, for `--no-case-factor`."""

    def __init__(self, hidden_size: int, entries: int) -> None:
        super().__init__()
        self.words = nn.Linear(hidden_size, entries)
        self.entries = entries

    def forward(self, features: Tensor) -> Tensor:
        """[N, H] -> log probabilities [N, V]."""
        return functional.log_softmax(self.words(features).float(), 1)

    def target_log_probs(
        self, features: Tensor, targets: Tensor, with_total: bool
    ) -> tuple[Tensor, Tensor | None]:
        """As `FactoredOutput.target_log_probs`."""
        log_probs = self.forward(features)
        return _pick(log_probs, targets), log_probs.sum(1) if with_total else None


class FactoredOutput(nn.Module):
    """log P(entry | h) = log P(word | h) + log P(case | word, h).

    A variant's case logit is a projection of h for its case, plus a bias of its own. It is
    normalised over the variants of its word.
    """

    def __init__(self, hidden_size: int, vocabulary: FactoredVocabulary) -> None:
        super().__init__()
        self.table = VariantTable(vocabulary)
        self.entries = len(vocabulary.words)
        self.words = nn.Linear(hidden_size, len(self.table.variants))
        self.cases = nn.Linear(hidden_size, len(Case), bias=False)
        self.variant_bias = nn.Parameter(torch.zeros(self.entries))

    def forward(self, features: Tensor) -> Tensor:
        """[N, H] -> log probabilities [N, V]."""
        word_log_probs, case_logits = self.factors(features)
        bias = self._shifted_bias()
        per_word = word_log_probs - self._log_normalisers(case_logits, bias)
        expanded = per_word.gather(1, self.table.word_of.expand(len(features), -1))
        case_columns = functional.one_hot(self.table.case_of, len(Case)).T.float()
        return expanded.add_(bias).addmm_(case_logits, case_columns)

    def target_log_probs(
        self, features: Tensor, targets: Tensor, with_total: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Two reductions of `forward`'s rows, without building anything [N, V].

        They are each target's log probability [N], and, for label smoothing, the sum over the
        whole dictionary [N].
        """
        table = self.table
        word_log_probs, case_logits = self.factors(features)
        words = table.word_of[targets]
        casings = self.case_log_probs(case_logits, words)
        chosen = _pick(word_log_probs, words) + _pick(casings, table.slot_of[targets])
        if not with_total:
            return chosen, None
        bias = self._shifted_bias()
        per_word = word_log_probs - self._log_normalisers(case_logits, bias)
        entries_per_word = (~table.unused).sum(1).float()
        entries_per_case = table.case_of.bincount(minlength=len(Case)).float()
        return chosen, per_word @ entries_per_word + case_logits @ entries_per_case + bias.sum()

    def factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Word log probabilities [N, W], and case logits [N, C] that are at most zero."""
        case_logits = self.cases(features).float().log_softmax(1).clamp(min=_LOWEST_CASE_LOGIT)
        return self.words(features).float().log_softmax(1), case_logits

    def case_log_probs(self, case_logits: Tensor, words: Tensor) -> Tensor:
        """log P(variant | word, h) [N, K] for one word a row, laid out as `table.variants`."""
        variants = self.table.variants[words]
        logits = case_logits.gather(1, self.table.case_of[variants]) + self.variant_bias[variants]
        return logits.masked_fill(self.table.unused[words], -torch.inf).log_softmax(1)

    def _shifted_bias(self) -> Tensor:
        """The biases [V] less the largest of their word, which normalising cancels."""
        bias = self.variant_bias.float()
        return bias - bias.detach()[self.table.variants].amax(1)[self.table.word_of]

    def _log_normalisers(self, case_logits: Tensor, bias: Tensor) -> Tensor:
        """log Σ exp(case logit + bias) over each word's variants, as one [N, C] @ [C, W]."""
        weights = bias.new_zeros(len(Case), len(self.table.variants))
        weights = weights.index_put((self.table.case_of, self.table.word_of), bias.exp(), True)
        return (case_logits.exp() @ weights).log()


def _pick(rows: Tensor, columns: Tensor) -> Tensor:
    return -functional.nll_loss(rows, columns, reduction="none")
