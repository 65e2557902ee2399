"""CTranslate2's Transformer, with six encoder layers and two decoder layers of random weights."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import Translator
from ctranslate2.specs import TransformerSpec

from experiments.benchmarks.vocabulary import COMMON_WORDS, read_words, synthetic_lexicon
from experiments.benchmarks.worker import Batch, Setup, serve

_RESERVED = ["<blank>", "<s>", "</s>", "<unk>"]
_HEADS = 8


class CTranslate2System:
    def __init__(self, setup: Setup, arguments: list[str]) -> None:
        self._has_shortlist, folder = "shortlist" in arguments, Path(setup.checkpoint)
        if not folder.exists():
            _create(setup, folder)
        self.parameters = int((folder / "parameters").read_text())
        self._translator = Translator(
            str(folder), compute_type=setup.precision, intra_threads=setup.threads
        )

    def train(self, batch: Batch) -> None:
        raise SystemExit("CTranslate2 does not train.")

    def translate(self, batch: Batch) -> list[int]:
        length = batch.output_length + 1  # one more word stands for the end mark
        found = self._translator.translate_batch(
            [[*map(str.lower, each), "</s>"] for each in batch.sources],
            beam_size=batch.beam,
            min_decoding_length=length,
            max_decoding_length=length,
            use_vmap=self._has_shortlist,
        )
        return [len(each.hypotheses[0]) for each in found]


def _create(setup: Setup, folder: Path) -> None:
    sources, targets = (read_words(setup.dictionaries, lang) for lang in ("en", "de"))
    spec, width, draws = (
        TransformerSpec.from_config((6, 2), _HEADS),
        setup.hidden,
        np.random.default_rng(1),
    )

    def matrix(part: Any, rows: int, columns: int = width) -> None:
        part.weight = draws.standard_normal((rows, columns), np.float32) * columns**-0.5
        if hasattr(part, "bias"):
            part.bias = np.zeros(rows, np.float32)

    def norm(part: Any) -> None:
        part.gamma, part.beta = np.ones(width, np.float32), np.zeros(width, np.float32)

    def attention(part: Any, *multiples: int) -> None:
        norm(part.layer_norm)
        for linear, multiple in zip(part.linear, multiples, strict=True):
            matrix(linear, multiple * width)

    matrix(spec.encoder.embeddings[0], len(_RESERVED) + len(sources))
    for part in (spec.decoder.embeddings, spec.decoder.projection):
        matrix(part, len(_RESERVED) + len(targets))
    for stack in (spec.encoder, spec.decoder):
        norm(stack.layer_norm)
        for layer in stack.layer:
            attention(layer.self_attention, 3, 1)  # queries, keys and values in one matrix
            norm(layer.ffn.layer_norm)
            matrix(layer.ffn.linear_0, 4 * width)
            matrix(layer.ffn.linear_1, width, 4 * width)
    for layer in spec.decoder.layer:
        attention(layer.attention, 1, 2, 1)
    spec.register_source_vocabulary(_RESERVED + sources)
    spec.register_target_vocabulary(_RESERVED + targets)
    spec.validate()
    folder.mkdir()
    (folder / "parameters").write_text(
        str(sum(np.prod(x.shape, dtype=int) for x in spec.variables().values()))
    )
    spec.optimize(setup.precision)
    spec.save(str(folder))
    lists = {"": targets[:COMMON_WORDS]} | synthetic_lexicon(sources, targets)
    rows = (f"{source}\t{' '.join(words)}\n" for source, words in lists.items())
    (folder / "vmap.txt").write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    serve(CTranslate2System)
