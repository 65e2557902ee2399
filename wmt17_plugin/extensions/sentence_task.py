"""`--task translation_by_sentence`: fairseq-generate finds what `wmt17 translate` finds.

fairseq's own task differs in two ways. It cuts a runaway translation off by the longest source of
the batch, so the result depends on the batch. And it aligns a <s> that a poor model wrote although
it does not print it, which shifts the alignment of every later piece.
"""

from typing import Any

import torch
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from wmt17_plugin.extensions.search import WordSequenceGenerator
from wmt17_plugin.nn.search import Hypothesis


@register_task("translation_by_sentence", dataclass=TranslationConfig)
class TranslationBySentenceTask(TranslationTask):
    """Wherever our own beam search does not serve, as for sampling, it is `--task translation`."""

    @torch.no_grad()
    def inference_step(self, generator: Any, models: Any, sample: Any, **forced: Any) -> Any:
        is_forced = any(each is not None for each in forced.values())
        if is_forced or not isinstance(generator, WordSequenceGenerator):
            return super().inference_step(generator, models, sample, **forced)
        source, lengths = (sample["net_input"][key] for key in ("src_tokens", "src_lengths"))
        limits = (int(generator.max_len_a * n + generator.max_len_b) for n in lengths.tolist())
        beams = generator.beams(source, [max(limit, generator.min_len) for limit in limits])
        is_piece = (source != generator.pad) & (source != generator.eos)
        return [
            [self._for_fairseq(hypothesis, pieces) for hypothesis in beam]
            for beam, pieces in zip(beams, is_piece, strict=True)
        ]

    def _for_fairseq(self, found: Hypothesis, is_source_piece: torch.Tensor) -> dict[str, Any]:
        is_printed = found.tokens[:-1] != self.tgt_dict.bos()
        weights = found.attention[:-1][is_printed][:, is_source_piece]
        attended = weights.argmax(1).tolist() if weights.numel() else []
        return {
            "tokens": found.tokens,
            "score": torch.tensor(found.score),
            "alignment": [(piece, place) for place, piece in enumerate(attended)],
            "positional_scores": found.token_scores,
        }
