"""`--criterion factored_cross_entropy`: the stock loss, without a logit for every casing."""

from dataclasses import dataclass
from typing import Any

from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.dataclass import FairseqDataclass
from omegaconf import II
from torch import Tensor

from wmt17_plugin.errors import UserError
from wmt17_plugin.plugin.architecture import is_ours
from wmt17_plugin.plugin.command_line import flag


@dataclass
class FactoredCrossEntropyConfig(FairseqDataclass):
    label_smoothing: float = flag(0.0, "probability spread over the other entries")
    sampled_words: int = flag(0, "train with a softmax over a sample of so many words (0: all)")
    sentence_avg: bool = II("optimization.sentence_avg")


@register_criterion("factored_cross_entropy", dataclass=FactoredCrossEntropyConfig)
class FactoredCrossEntropyCriterion(LabelSmoothedCrossEntropyCriterion):
    """Equal to `label_smoothed_cross_entropy`, which it falls back on for other models."""

    def __init__(
        self, task: Any, sentence_avg: bool, label_smoothing: float, sampled_words: int = 0
    ) -> None:
        if not 0 <= label_smoothing < 1:
            raise UserError("--label-smoothing must be at least 0 and below 1.")
        super().__init__(task, sentence_avg, label_smoothing)
        self.sampled_words = sampled_words

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> Any:
        if not is_ours(model):
            if self.sampled_words:
                raise UserError("--sampled-words is for the systran_lstm architectures. Remove it.")
            return super().forward(model, sample, reduce)
        target: Tensor = sample["target"]
        sampled = self.sampled_words if model.training else 0  # validation is exact
        wanted = {"scored_target": target, "with_total": self.eps > 0, "sampled_words": sampled}
        chosen, total = model(**sample["net_input"], **wanted)
        loss = nll_loss = -chosen.flatten(0, 1)
        if total is not None:
            each = self.eps / (len(self.task.target_dictionary) - 1)
            loss = (1 - self.eps - each) * nll_loss - each * total.flatten(0, 1)
        if reduce:
            loss, nll_loss = loss.sum(), nll_loss.sum()
        sample_size = len(target) if self.sentence_avg else sample["ntokens"]
        logging_output = {
            "loss": loss.detach(),
            "nll_loss": nll_loss.detach(),
            "ntokens": sample["ntokens"],
            "nsentences": len(target),
            "sample_size": sample_size,
        }
        return loss, sample_size, logging_output
