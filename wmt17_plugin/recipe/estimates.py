"""Rough needs of a run, in disk, memory and time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Text
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.stage import Epoch, Stage, Work

MB = 10**6

_BYTES_A_PIECE = 4.3  # of raw text
_BINARISED_GROWTH = 2.4  # the encoded text and its data-bin, against raw text
_FAIRSEQ_BYTES = 450 * MB  # before it has a model
_LONG_RUN_BYTES = 800 * MB  # oneDNN's kernels, and the freed memory that training keeps
_ADAPTING_COPIES = 9  # of the weights: old, best, mean, teacher, gradient, momentum and so on
_INDEX_BYTES_A_PAIR = 150  # fairseq's, to sort and batch an epoch
_CUDA_BYTES = 1000 * MB  # of each process on a GPU: the context, and the libraries' workspaces
_ADAPTING_BATCH = 64  # pairs
_LEARNING_BYTES = (300 * MB, 100_000, 0.6)  # a + b × bytes of text ** c, as a vocabulary grows

# One core of an AMD Zen 5, in fp32.
_OPERATIONS_A_SECOND = 150e9
_SECONDS_A_PIECE = 60e-6  # all that is not a matrix product
_MUON_OPERATIONS = 23  # for each hidden weight and cell: five rounds of three matrix products
_DECODING_COST = 0.15  # of a piece, against training on it: once, and for each hypothesis
_TEXT_BYTES_A_SECOND = 0.8 * MB  # to encode and binarise
_START_SECONDS = 8
# The paper's GTX 1080 took 24 hours for 4.6 million pairs of 23 words, or some 28 pieces.
_PAPERS_OPERATIONS_A_SECOND = 1.1e12
RECENT_GPU_SLOWNESS = 0.1  # against that one. An assumption, and cautious for an H100


@dataclass(frozen=True)
class NetworkSize:
    multiplied: int  # weights that each piece meets
    parameters: int
    states: int  # numbers that training keeps for each piece
    muon_operations: float  # in each update

    @classmethod
    def of(cls, model: ModelOptions, words: int) -> "NetworkSize":
        hidden, embedding = model.hidden_size, model.embed_dim
        encoders, decoders = model.encoder_layers, model.decoder_layers

        def stack(depth: int, inputs: int) -> int:
            return 4 * hidden * (inputs + hidden + (depth - 1) * 2 * hidden)

        multiplied = 2 * stack(encoders, embedding) + stack(decoders, embedding + hidden)
        multiplied += 3 * hidden**2
        muon_operations = _MUON_OPERATIONS * hidden * multiplied
        multiplied += hidden * words
        states = 8 * hidden * (2 * encoders + decoders) + words
        tables = 0 if model.share_all_embeddings else 2 - model.share_decoder_input_output_embed
        return cls(multiplied, multiplied + tables * words * embedding, states, muon_operations)

    @classmethod
    def as_built(cls, sizes: Mapping[str, int]) -> "NetworkSize":
        """Of any architecture, which fairseq has built to check the config."""
        muon_operations = _MUON_OPERATIONS * sizes["orthogonalised"]
        return cls(sizes["multiplied"], sizes["parameters"], sizes["states"], muon_operations)


class Estimates:
    """Turns what each stage says of its work into bytes and seconds."""

    def __init__(
        self, trainer: Trainer, text: Text, line_bytes: float, pieces_a_line: float | None = None
    ) -> None:
        """`line_bytes` is the mean length of a line."""
        self._pieces_a_line = pieces_a_line or line_bytes / _BYTES_A_PIECE + 1
        self._trainer, self._max_length, self.line_bytes = trainer, text.max_length, line_bytes
        if trainer.findings.sizes:
            self._network = NetworkSize.as_built(trainer.findings.sizes)
        else:
            self._network = NetworkSize.of(trainer.model.options(), text.merges + 200)
        self.parameters = self._network.parameters
        self.decoder_bytes = _FAIRSEQ_BYTES + 8 * self.parameters * trainer.training.seeds
        self._optimiser_bytes = 0 if trainer.training.optimizer == "sgd" else 8 * self.parameters
        self._checkpoint_bytes = 4 * self.parameters + self._optimiser_bytes

    def peak_disk(self, stages: Sequence[Stage]) -> float:
        """Each direction has one milestone's checkpoints at a time; the others are pruned."""
        training = self._trainer.training
        kept = max(training.keep_checkpoints, training.average) + 2
        total, unpruned = 0.0, Counter[tuple[str, str]]()
        for stage in stages:
            lines = stage.load.written + stage.load.binarised * 2 * _BINARISED_GROWTH
            total += lines * self.line_bytes + 4 * self.parameters * stage.load.models_copied
            if stage.work is Work.TRAINING:
                saved = len(stage.epochs) + 4  # the last, the best, one in an epoch, and the model
                total += min(kept, saved) * self._checkpoint_bytes
                unpruned[stage.run.direction, stage.milestone] += max(0, saved - kept)
        most = {direction: count for (direction, _), count in reversed(unpruned.most_common())}
        return total + sum(most.values()) * self._checkpoint_bytes

    def memory(self, stage: Stage) -> float:
        """The peak of one of its processes, in bytes, when the model is on the CPU."""
        if stage.work is Work.DECODING:
            return self.decoder_bytes
        if stage.load.counted:
            least, factor, power = _LEARNING_BYTES
            return float(least + factor * (stage.load.counted * 2 * self.line_bytes / MB) ** power)
        if stage.work is Work.TEXT:
            return _FAIRSEQ_BYTES
        if stage.work is Work.ADAPTING:
            return _FAIRSEQ_BYTES + _LONG_RUN_BYTES + 4 * _ADAPTING_COPIES * self.parameters
        pairs = max((epoch.pairs for epoch in stage.epochs), default=0)
        return _FAIRSEQ_BYTES + _LONG_RUN_BYTES + self._training_bytes + _INDEX_BYTES_A_PAIR * pairs

    def gpu_memory(self) -> dict[Work, float]:
        """The peak of one process on its GPU, in bytes."""
        states = 4 * self._network.states * _ADAPTING_BATCH * self._max_length
        return {
            Work.TRAINING: _CUDA_BYTES + self._training_bytes,
            Work.ADAPTING: _CUDA_BYTES + 4 * _ADAPTING_COPIES * self.parameters + states,
            Work.DECODING: _CUDA_BYTES + self.decoder_bytes,
        }

    @property
    def _training_bytes(self) -> float:
        """With the largest batch that there may be."""
        training = self._trainer.training
        pieces = training.max_tokens or training.batch_size * self._max_length
        states = 4 * self._network.states * pieces / training.ranks
        return 12 * self.parameters + self._optimiser_bytes + states

    def core_seconds(self, stage: Stage) -> float:
        return self.python_seconds(stage) + self.network_seconds(stage)

    def python_seconds(self, stage: Stage) -> float:
        """To start its commands, and to work on text."""
        return _START_SECONDS + stage.load.encoded * 2 * self.line_bytes / _TEXT_BYTES_A_SECOND

    def network_seconds(self, stage: Stage) -> float:
        products = self._operations(stage) / _OPERATIONS_A_SECOND
        return self._pieces(stage) * _SECONDS_A_PIECE + products

    def gpu_seconds(self, stage: Stage) -> float:
        """At the speed that the paper reports."""
        return self._operations(stage) / _PAPERS_OPERATIONS_A_SECOND

    def training_seconds_a_piece(self, on_gpu: bool) -> float:
        operations = 6 * self._network.multiplied + self._muon_operations_a_piece
        if on_gpu:
            return operations / _PAPERS_OPERATIONS_A_SECOND
        return _SECONDS_A_PIECE + operations / _OPERATIONS_A_SECOND

    def _operations(self, stage: Stage) -> float:
        trained = self._pieces_a_line * sum(epoch.pairs for epoch in stage.epochs)
        products = self._pieces(stage) * 6 * self._network.multiplied
        return products + trained * self._muon_operations_a_piece

    @property
    def _muon_operations_a_piece(self) -> float:
        training, pairs = self._trainer.training, 10**6
        if training.optimizer != "muon":  # the others' updates cost next to nothing
            return 0
        updates = self._trainer.updates([Epoch("P", pairs, 0)], self._pieces_a_line)
        return self._network.muon_operations * updates / (pairs * self._pieces_a_line)

    def _pieces(self, stage: Stage) -> float:
        """The network's work, as pieces of training."""
        lines = sum(epoch.pairs for epoch in stage.epochs) + stage.load.trained
        lines += stage.load.decoded * _DECODING_COST
        return lines * self._pieces_a_line


# How long a plan takes on one machine, where some stages run side by side.


_REPORT_SECONDS = 6


class Slowness(NamedTuple):
    """Seconds on this machine, for each that the estimates give."""

    python: float
    network: float  # of a training, on all that it gets of the machine
    gpus: int


def wall_seconds(
    stages: Sequence[Stage], estimates: Estimates, machine: Machine, slowness: Slowness
) -> float:
    """As the runner would, it gives the next free lane to the first stage that is ready."""
    lanes, ends, waiting = [0.0] * machine.jobs, dict[Stage, float](), list(stages)

    def earliest(stage: Stage) -> float:
        return max([min(lanes), *(ends[need] for need in stage.needs)])

    while waiting:
        stage = min((s for s in waiting if all(n in ends for n in s.needs)), key=earliest)
        waiting.remove(stage)
        network = estimates.gpu_seconds if slowness.gpus else estimates.network_seconds
        start, work = earliest(stage), slowness.network * network(stage)
        shares = min(stage.most_shares, len(lanes)) if stage.work is Work.DECODING else 1
        ends[stage] = start
        for _ in range(max(1, shares)):
            lane = lanes.index(min(lanes))
            seconds = slowness.python * estimates.python_seconds(stage) + work / max(1, shares)
            lanes[lane] = max(start, lanes[lane]) + seconds
            ends[stage] = max(ends[stage], lanes[lane])
    return max(lanes) + slowness.python * _REPORT_SECONDS
