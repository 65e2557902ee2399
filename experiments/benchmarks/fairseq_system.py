"""Our model or the stock `lstm`, through the objects that fairseq's two commands use."""

from argparse import Namespace
from typing import Any

import torch
from fairseq import checkpoint_utils, options, tasks, utils
from fairseq.data import LanguagePairDataset
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from experiments.benchmarks.shortlist import synthetic_shortlist
from experiments.benchmarks.worker import Batch, Setup, serve
from wmt17_plugin import register
from wmt17_plugin.fast.hardware import keep_freed_memory
from wmt17_plugin.text.case import lowercase


def _model_flags(kind: str, setup: Setup) -> str:
    depth = f"--encoder-layers {setup.layers} --decoder-layers {setup.layers} --dropout 0.3"
    if kind == "stock":  # without the dropout on embeddings, which we do not have either
        return (
            f"--arch lstm --criterion cross_entropy {depth} --encoder-bidirectional "
            f"--encoder-embed-dim {setup.embedding} --decoder-embed-dim {setup.embedding} "
            f"--encoder-hidden-size {setup.hidden} --decoder-hidden-size {setup.hidden} "
            f"--decoder-out-embed-dim {setup.hidden} --encoder-dropout-in 0 --decoder-dropout-in 0"
        )
    return (
        f"--arch systran_lstm --criterion factored_cross_entropy {depth} "
        f"--hidden-size {setup.hidden} --embed-dim {setup.embedding} "
        f"--precision {setup.precision if setup.trains else 'fp32'}"
    ) + " --no-case-factor" * (kind == "unfactored")


class FairseqSystem:
    def __init__(self, setup: Setup, arguments: list[str]) -> None:
        kind, manner = arguments  # ours, unfactored or stock; and malloc, shortlist or nothing
        if manner == "malloc":
            keep_freed_memory()
        register()  # which the stock model needs too, to load a checkpoint on today's torch
        flags = (
            f"-s en -t de {_model_flags(kind, setup)} --optimizer sgd --lr 1 --sentence-avg "
            "--clip-norm 5 --batch-size 64 --distributed-world-size 1"
        ) + " --cpu" * (setup.device == "cpu")
        parser = options.get_training_parser()
        parsed = options.parse_args_and_arch(parser, [setup.dictionaries, *flags.split()])
        cfg = convert_namespace_to_omegaconf(parsed)
        self._is_cased, self._on_gpu = kind == "ours", setup.device == "cuda"
        self._task = task = tasks.setup_task(cfg.task)
        if setup.trains:
            model = task.build_model(cfg.model)
            self._trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
            if setup.precision == "fp32" and not manner:  # one writer for each checkpoint
                self._trainer.consolidate_optimizer()
                start = {"train_iterator": {"epoch": 1}}
                self._trainer.save_checkpoint(setup.checkpoint, start)
        else:
            overrides = {"precision": setup.precision}
            (model,), _ = checkpoint_utils.load_model_ensemble([setup.checkpoint], overrides, task)
            model.to(setup.device).prepare_for_inference_(cfg)
            if manner == "shortlist":
                entries = (task.source_dictionary.symbols, task.target_dictionary.symbols)
                model.takes_shortcuts, model.shortlist = True, synthetic_shortlist(*entries)
        self._model, self._search = model, Namespace()
        self.parameters = sum(each.numel() for each in model.parameters())

    def train(self, batch: Batch) -> None:
        self._trainer.train_step([self._sample(batch)])

    def translate(self, batch: Batch) -> list[int]:
        length, models, sample = batch.output_length, [self._model], self._sample(batch)
        if self._search != (search := Namespace(beam=batch.beam, min_len=length, max_len_b=length)):
            self._search, self._generator = search, self._task.build_generator(models, search)
        sample = utils.move_to_cuda(sample) if self._on_gpu else sample
        found = self._task.inference_step(self._generator, models, sample)
        return [len(hypotheses[0]["tokens"]) for hypotheses in found]

    def _sample(self, batch: Batch) -> Any:
        sides: list[Any] = []
        for sentences, dictionary in (
            (batch.sources, self._task.source_dictionary),
            (batch.targets, self._task.target_dictionary),
        ):
            words = sentences if self._is_cased else [list(map(lowercase, s)) for s in sentences]
            ids = [torch.tensor([*map(dictionary.index, s), dictionary.eos()]) for s in words]
            sides += [ids, list(map(len, ids)), dictionary]
        dataset = LanguagePairDataset(*sides)
        return dataset.collater([dataset[i] for i in range(len(dataset))])


if __name__ == "__main__":
    serve(FairseqSystem)
