"""OpenNMT-py's RNN, through its own model builder, loss, optimiser and translator."""

import io
from typing import Any

import torch
from onmt import opts
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import build_model
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils.loss import LossCompute
from onmt.utils.optimizers import Optimizer
from onmt.utils.parse import ArgumentParser
from torch.nn.utils.rnn import pad_sequence

from experiments.benchmarks.vocabulary import read_words
from experiments.benchmarks.worker import BEAM, Batch, Setup, serve

_RESERVED = ["<unk>", "<blank>", "<s>", "</s>"]


def _parse(add_options: Any, flags: str) -> Any:
    parser = ArgumentParser()
    add_options(parser)
    return parser.parse_args(flags.split())


class OpenNMTSystem:
    def __init__(self, setup: Setup, _: list[str]) -> None:
        on_gpu, self._device = setup.device == "cuda", setup.device
        options = _parse(
            opts.train_opts,
            "-data unused -src_vocab unused -encoder_type brnn -decoder_type rnn -rnn_type LSTM "
            f"-layers {setup.layers} -hidden_size {setup.hidden} -word_vec_size {setup.embedding} "
            "-global_attention general -input_feed 1 -dropout 0.3 -optim sgd -learning_rate 1 "
            "-max_grad_norm 5" + " -gpu_ranks 0" * on_gpu,
        )
        ArgumentParser.update_model_opts(options)
        sides = {"src": "en", "tgt": "de"}
        words = {side: _RESERVED + read_words(setup.dictionaries, x) for side, x in sides.items()}
        self._vocabs = dict_to_vocabs(words | {"data_task": "seq2seq"})
        self._model = model = build_model(options, options, self._vocabs, None, 0)
        self.parameters = sum(each.numel() for each in model.parameters())
        if setup.trains:
            torch.save(model.state_dict(), setup.checkpoint)
            self._loss = LossCompute.from_opts(options, model, self._vocabs["tgt"])
            self._optimiser = Optimizer.from_opt(model, options)
            return
        torch.nn.Module.load_state_dict(model.eval(), torch.load(setup.checkpoint))
        search = _parse(
            opts.translate_opts,
            f"-model unused -src unused -beam_size {BEAM} -max_length_ratio 0" + " -gpu 0" * on_gpu,
        )
        scorer = GNMTGlobalScorer.from_opt(search)
        self._translator = Translator.from_opt(
            model, self._vocabs, search, options, global_scorer=scorer, out_file=io.StringIO()
        )

    def train(self, batch: Batch) -> None:
        """The body of its trainer's loop."""
        tensors = self._sources(batch)
        tensors["tgt"] = self._padded("tgt", [["<s>", *each] for each in batch.targets])
        self._optimiser.zero_grad(set_to_none=True)
        outputs, attention = self._model(tensors["src"], tensors["tgt"], tensors["srclen"])
        loss, _ = self._loss(tensors, outputs, attention)
        self._optimiser.backward(loss / len(batch.sources))
        self._optimiser.step()

    def translate(self, batch: Batch) -> list[int]:
        self._translator.min_length = self._translator.max_length = batch.output_length + 1
        found = self._translator.translate_batch(self._sources(batch), attn_debug=False)
        return [len(hypotheses[0]) for hypotheses in found["predictions"]]

    def _sources(self, batch: Batch) -> dict[str, Any]:
        lengths = torch.tensor([len(each) + 1 for each in batch.sources], device=self._device)
        return {"src": self._padded("src", batch.sources), "srclen": lengths}

    def _padded(self, side: str, sentences: list[list[str]]) -> torch.Tensor:
        vocab = self._vocabs[side]
        ids = [torch.tensor(vocab([*map(str.lower, each), "</s>"])) for each in sentences]
        return pad_sequence(ids, True, vocab["<blank>"])[:, :, None].to(self._device)


if __name__ == "__main__":
    serve(OpenNMTSystem)
