"""The backend of `translation.backends.Model` for any architecture, run as fairseq would run it."""

import math
import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils, utils
from fairseq.data import language_pair_dataset
from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from torch import Tensor, nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.precision import decode_in
from wmt17_plugin.plugin.generator import attention_on, limit_by_sentence, move_to_cpu
from wmt17_plugin.search.beam_search import Hypothesis


def unknown_part(architecture: str, task: str) -> str | None:
    """Which of the two fairseq does not know, in words."""
    if architecture not in {*ARCH_MODEL_REGISTRY, *MODEL_REGISTRY}:
        return f"architecture {architecture}"
    return None if task in TASK_REGISTRY else f"task {task}"


class StockModel:
    """One model, or an ensemble. Each checkpoint has its dictionaries beside it."""

    has_shortcuts = False

    def __init__(self, checkpoints: Sequence[Path], precision: str, device: torch.device) -> None:
        self._precision, self.device = precision, device
        with TemporaryDirectory() as scratch, _quietly():
            data = Path(scratch, "data")  # fairseq would split the folder's own path at a colon
            data.symlink_to(checkpoints[0].resolve().parent)
            try:
                self._models, self._cfg, self._task = checkpoint_utils.load_model_ensemble_and_task(
                    list(map(str, checkpoints)), {"data": str(data)}
                )
            except (UserError, MemoryError):
                raise
            except Exception as error:  # a model's own code may raise anything
                cause = " ".join(f"{type(error).__name__}: {error}".split())[:400]
                raise UserError(
                    f"fairseq cannot build the model from its options and dictionaries ({cause}). "
                    "Check that they are the training's, as any --user-dir must be."
                ) from error
        self._source, self._target = self._task.source_dictionary, self._task.target_dictionary
        self.symbols: Sequence[str] = self._target.symbols
        self.network: nn.Module = self._models[0]
        for model in self._models:
            model.to(device).eval()
        # A plugin's own code may set a limit that no flag shows. </s> takes one position, and some
        # tasks add a start or a language's tag.
        limits = [each.max_positions() for each in (self._task, *self._models)]
        self.max_source_length = _lowest(limits) - 2

    def prepare_search(self, beam: int, penalty: float, max_len_a: int, max_len_b: int) -> None:
        """After this, fairseq's models can no longer be trained."""
        self._cfg.generation.print_alignment = "hard"  # or some models would keep no attention
        self._cfg.generation.beam = beam  # for which fconv lays out its attention
        for model in self._models:
            model.prepare_for_inference_(self._cfg)
            decode_in(model, self._precision)
        options = GenerationConfig(beam=beam, lenpen=penalty, unkpen=math.inf)
        options.max_len_a, options.max_len_b = max_len_a, max_len_b
        self._generator = self._task.build_generator(self._models, options)
        limit_by_sentence(self._generator, self._source)
        stripped = getattr(self._generator, "symbols_to_strip_from_output", ())
        self._unwritten = [self._target.bos(), self._target.eos(), *stripped]

    @torch.no_grad()
    def search(
        self, batch: Sequence[Sequence[str]], stops_loops: Container[int] = (), exact: bool = True
    ) -> list[list[Hypothesis]]:
        self._generator.stops_loops, source = stops_loops, self._source
        ids = [torch.tensor([*map(source.index, subwords), source.eos()]) for subwords in batch]
        dataset = self._task.build_dataset_for_inference(ids, list(map(len, ids)))
        sample = dataset.collater([dataset[row] for row in dataset.ordered_indices()])
        with _quietly():
            beams = self._task.inference_step(
                self._generator, self._models, self._on_device(sample)
            )
        move_to_cpu(beams)
        found: list[list[Hypothesis]] = [[] for _ in ids]
        read = sample["net_input"]["src_tokens"]
        for row, tokens, beam in zip(sample["id"].tolist(), read, beams, strict=True):
            is_read = tokens != source.pad()
            first = tokens[is_read].tolist().index(int(ids[row][0]))  # after any language's tag
            columns = slice(first, first + len(ids[row]))
            found[row] = [self._hypothesis(each, is_read, columns, batch[row]) for each in beam]
        return found

    def _hypothesis(
        self, found: dict[str, Any], is_read: Tensor, columns: slice, source: Sequence[str]
    ) -> Hypothesis:
        """Without the symbols that the task added to either side."""
        tokens, attention = found["tokens"].numpy(), attention_on(is_read, found)
        is_written = ~np.isin(tokens, self._unwritten)
        places = [*is_written.nonzero()[0], len(tokens) - 1]
        # Under CTranslate2 the subwords' scores cost a second pass, and only numbers need them.
        text = "".join([*source, *map(self.symbols.__getitem__, tokens)])
        is_scored = "positional_scores" in found or any(map(str.isnumeric, text))
        return Hypothesis(
            np.append(tokens[is_written], self._target.eos()),
            float(found["score"]),
            found["positional_scores"][places].numpy() if is_scored else np.empty(0, np.float32),
            (torch.empty(0, 0) if attention is None else attention.T[places, columns]).numpy(),
        )

    def learns_from_plain_pairs(self, source_size: int, target_size: int) -> bool:
        """Whether it writes left to right, and its task adds no symbols to the dictionaries."""
        has_no_more = (len(self._source), len(self._target)) == (source_size, target_size)
        return has_no_more and not hasattr(self.network, "initialize_output_tokens")

    def losses(self, batch: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        scores, target, order = self._teacher_forced(batch)
        losses = -scores.gather(2, target[..., None])[..., 0] * (target != self._target.pad())
        return torch.sum(losses, 1)[order.argsort()]

    def log_probs(self, batch: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        scores, target, _ = self._teacher_forced(batch)
        return scores[target != self._target.pad()]

    def _teacher_forced(self, batch: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, ...]:
        """The log probabilities [B, T, V], the targets [B, T], and which example each row is."""
        model, options = self._models[0], getattr(self._task, "cfg", None) or self._task.args
        rows = [{"id": n, "source": a, "target": b} for n, (a, b) in enumerate(batch)]
        pads_left = [str(getattr(options, f"left_pad_{x}")) == "True" for x in ("source", "target")]
        pad, eos = self._target.pad(), self._target.eos()
        sample = self._on_device(language_pair_dataset.collate(rows, pad, eos, *pads_left))
        autocast = torch.autocast(self.device.type, torch.bfloat16, self._precision == "bf16")
        with _quietly(), autocast:
            scores = model.get_normalized_probs(model(**sample["net_input"]), log_probs=True)
        return scores, sample["target"], sample["id"]

    def _on_device(self, sample: dict[str, Any]) -> Any:
        return utils.apply_to_sample(lambda tensor: tensor.to(self.device), sample)


def _lowest(limits: Any) -> float:
    """fairseq gives a limit as None, a number, a pair, or a pair for each direction."""
    if isinstance(limits, dict | list | tuple):
        return min(map(_lowest, limits.values() if isinstance(limits, dict) else limits))
    return math.inf if limits is None else float(limits)


@contextmanager
def _quietly() -> Iterator[None]:
    """fairseq's models use what today's torch warns of, and a plugin's may print."""
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        yield
