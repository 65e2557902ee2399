"""A mock architecture that writes the human translation of each source that it knows.

It gives the reference's next subword a chosen probability, and shares the rest evenly. So it is a
perfect model with a real one's confidence, and whatever `wmt17 translate` changes is harm.
"""

import math
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq.models import (
    FairseqDecoder,
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    register_model,
    register_model_architecture,
)
from torch import Tensor

from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.manifest import Manifest

# By a source's subwords: the reference's, with the end, and the probability of each.
SCRIPT: dict[tuple[str, ...], list[tuple[str, float]]] = {}


class _Encoder(FairseqEncoder):
    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> list[tuple[str, ...]]:
        marks = self.dictionary.pad(), self.dictionary.eos()
        rows = src_tokens.tolist()
        return [tuple(self.dictionary[n] for n in row if n not in marks) for row in rows]

    def reorder_encoder_out(self, sources: Sequence[Any], order: Tensor) -> list[Any]:
        return [sources[row] for row in order.tolist()]


class _Decoder(FairseqDecoder):
    def forward(self, written: Tensor, encoder_out: Sequence[Any], **_: Any) -> tuple[Tensor, None]:
        """For a source that it does not know, such as one with placeholders, it copies."""
        words, step = len(self.dictionary), written.size(1) - 1
        scores = torch.empty(len(written), 1, words)
        for row, source in zip(scores, encoder_out, strict=True):
            script = SCRIPT.get(source) or [(subword, 0.9) for subword in (*source, "</s>")]
            subword, probability = script[min(step, len(script) - 1)]
            row.fill_(math.log((1 - probability) / (words - 1)))
            row[0, self.dictionary.index(subword)] = math.log(probability)
        return scores, None


@register_model("replay")
class Replay(FairseqEncoderDecoderModel):
    @classmethod
    def build_model(cls, _: Any, task: Any) -> "Replay":
        model = cls(_Encoder(task.source_dictionary), _Decoder(task.target_dictionary))
        for half in (model.encoder, model.decoder):  # a checkpoint must have weights for both
            half.unused = torch.nn.Parameter(torch.zeros(1))
        return model


@register_model_architecture("replay", "replay")
def _architecture(_: Any) -> None:
    """It has no options."""


def write_folder(text_model: Path, languages: Sequence[str], out: Path) -> None:
    args = Namespace(arch="replay", task="translation", criterion="cross_entropy", data="")
    history = {"criterion_name": "CrossEntropyCriterion", "num_updates": 0}
    history |= {"optimizer_name": "SGD", "lr_scheduler_state": {}}
    weights = {f"{half}.unused": torch.zeros(1) for half in ("encoder", "decoder")}
    state = {"args": args, "model": weights, "optimizer_history": [history]}
    state["extra_state"] = {"train_iterator": {"epoch": 1}}
    manifest = Manifest(languages[0], languages[1], "replay", [])
    export_model(state, text_model, text_model, manifest, out)
