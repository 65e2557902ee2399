"""A model folder's checkpoint of any architecture, run as fairseq's own commands would run it."""

import math
import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.data import data_utils
from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from torch import Tensor

from wmt17_plugin.errors import UserError
from wmt17_plugin.plugin.generator import attention_on, limit_by_sentence, move_to_cpu
from wmt17_plugin.plugin.overrides import decode_in
from wmt17_plugin.search.beam_search import Hypothesis

_MARKS = 2  # beside a sentence's pieces: its end, and with some tasks a start or a language


class UnknownToFairseq(UserError):
    pass


def require_known(folder: Path, architecture: str, task: str) -> None:
    is_known = architecture in ARCH_MODEL_REGISTRY or architecture in MODEL_REGISTRY
    if not is_known or task not in TASK_REGISTRY:
        part = f"task {task}" if is_known else f"architecture {architecture}"
        raise UnknownToFairseq(
            f"{folder} has the {part}, which is from a plugin. A model folder runs no code of its "
            "own, so name that plugin with --user-dir."
        )


class StockModels:
    """One model, or an ensemble. Each checkpoint has its dictionaries beside it."""

    def __init__(self, checkpoints: Sequence[Path]) -> None:
        with TemporaryDirectory() as scratch, _quietly():
            data = Path(scratch, "data")  # fairseq would split the folder's own path at a colon
            data.symlink_to(checkpoints[0].resolve().parent)
            try:
                self.models, self._cfg, self.task = checkpoint_utils.load_model_ensemble_and_task(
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
        limits = [self.task.max_positions(), *(model.max_positions() for model in self.models)]
        self.most_pieces = _least(limits) - _MARKS

    def searcher(
        self,
        beam: int,
        length_penalty: float,
        max_length: tuple[int, int],
        precision: str,
        device: torch.device,
    ) -> "StockSearcher":
        """A translation ends after A × the source's pieces + B, which are `max_length`."""
        self._cfg.generation.print_alignment = "hard"  # or some models would keep no attention
        self._cfg.generation.beam = beam  # for which fconv lays out its attention
        for model in self.models:
            model.to(device).prepare_for_inference_(self._cfg)
            decode_in(model, precision)
        options = GenerationConfig(beam=beam, lenpen=length_penalty, unkpen=math.inf)
        options.max_len_a, options.max_len_b = max_length
        return StockSearcher(self, self.task.build_generator(self.models, options), device)

    def is_trained_on_plain_pairs(self, sizes: tuple[int, int]) -> bool:
        """Left to right, and with no symbols but those of dictionaries of these sizes."""
        own = (len(self.task.source_dictionary), len(self.task.target_dictionary))
        return own == sizes and not hasattr(self.models[0], "initialize_output_tokens")

    def log_probs(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
        """The first model's [B, T, V], the targets [B, T], and which of the pairs each row is."""
        model, dictionary = self.models[0], self.task.target_dictionary
        options = getattr(self.task, "cfg", None) or self.task.args
        pad, eos, device = dictionary.pad(), dictionary.eos(), next(model.parameters()).device
        order = sorted(range(len(pairs)), key=lambda n: -len(pairs[n][0]))  # as `lstm` needs
        sources, targets = zip(*(pairs[n] for n in order), strict=True)
        left = [str(getattr(options, f"left_pad_{x}")) == "True" for x in ("source", "target")]
        inputs = {
            "src_tokens": data_utils.collate_tokens(sources, pad, eos, left[0]),
            "src_lengths": torch.tensor(list(map(len, sources))),
            "prev_output_tokens": data_utils.collate_tokens(targets, pad, eos, left[1], True),
        }
        target = data_utils.collate_tokens(targets, pad, eos, left[1]).to(device)
        with _quietly():
            output = model(**{name: tensor.to(device) for name, tensor in inputs.items()})
        return model.get_normalized_probs(output, log_probs=True), target, target.new_tensor(order)


class StockSearcher:
    def __init__(self, models: StockModels, generator: Any, device: torch.device) -> None:
        self._models, self._task, self._device = models.models, models.task, device
        self._generator, self.most_pieces = generator, models.most_pieces
        limit_by_sentence(generator, self._task.source_dictionary)
        target = self._task.target_dictionary
        self.symbols: Sequence[str] = target.symbols
        stripped = getattr(generator, "symbols_to_strip_from_output", ())
        self._unwritten = torch.tensor([target.bos(), target.eos(), *stripped])

    @torch.no_grad()
    def search(
        self,
        sentences: Sequence[Sequence[str]],
        stops_loops: Container[int] = (),
        exact: bool = True,
    ) -> list[list[Hypothesis]]:
        self._generator.stops_loops = stops_loops
        source = self._task.source_dictionary
        ids = [torch.tensor([*map(source.index, pieces), source.eos()]) for pieces in sentences]
        dataset = self._task.build_dataset_for_inference(ids, list(map(len, ids)))
        sample = dataset.collater([dataset[row] for row in dataset.ordered_indices()])
        moved = utils.apply_to_sample(lambda tensor: tensor.to(self._device), sample)
        with _quietly():
            beams = self._task.inference_step(self._generator, self._models, moved)
        move_to_cpu(beams)
        found: list[list[Hypothesis]] = [[] for _ in ids]
        read = sample["net_input"]["src_tokens"]
        for row, tokens, beam in zip(sample["id"].tolist(), read, beams, strict=True):
            is_read = tokens != source.pad()
            first = tokens[is_read].tolist().index(int(ids[row][0]))  # after any language's tag
            columns = slice(first, first + len(ids[row]))
            found[row] = [self._hypothesis(each, is_read, columns) for each in beam]
        return found

    def _hypothesis(self, found: dict[str, Any], is_read: Tensor, columns: slice) -> Hypothesis:
        tokens, eos = found["tokens"], self._task.target_dictionary.eos()
        is_written = ~torch.isin(tokens, self._unwritten)
        places = [*is_written.nonzero()[:, 0].tolist(), len(tokens) - 1]
        attention = attention_on(is_read, found)
        return Hypothesis(
            tokens=torch.cat([tokens[is_written], tokens.new_tensor([eos])]),
            score=float(found["score"]),
            token_scores=found["positional_scores"][places],
            attention=torch.empty(0, 0) if attention is None else attention.T[places, columns],
        )


def _least(limits: Any) -> float:
    """fairseq gives a limit as a number, a pair, or a pair for each direction."""
    if isinstance(limits, dict | list | tuple):
        return min(map(_least, limits.values() if isinstance(limits, dict) else limits))
    return math.inf if limits is None else float(limits)


@contextmanager
def _quietly() -> Iterator[None]:
    """fairseq's models use what today's torch warns of, and a plugin's may print."""
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        yield
