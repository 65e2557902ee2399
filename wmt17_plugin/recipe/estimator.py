"""Rough estimates of a run's disk, memory and time, and the preflight check that they fit.

Everything follows from the size of the network and from the lines that each stage gets through.
Time is subwords × the seconds that training on one takes, plus an overhead for starting commands
and for work on text. The seconds here are those of a reference machine, and `wmt17 init` measures
how much slower or faster the real one is.
"""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.environment.machine import total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import CORPUS
from wmt17_plugin.recipe.phases.parallel import MOST_EPOCHS
from wmt17_plugin.recipe.stages import Stage, TimeForP
from wmt17_plugin.workflow.display import duration, size
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.stage import Work

logger = logging.getLogger(__name__)

_MB = 10**6
_BYTES_PER_SUBWORD = 4.3  # of raw text
_BINARISED_GROWTH = 2.4  # the encoded text and its data-bin, against raw text
_FAIRSEQ_BYTES = 450 * _MB  # before it has a model
_TRAINER_BYTES = _FAIRSEQ_BYTES + 800 * _MB  # with oneDNN's kernels, and freed memory that it keeps
_INDEX_BYTES_PER_PAIR = 150  # fairseq's, to sort and batch an epoch
_CUDA_BYTES = 1000 * _MB  # of each process on a GPU: the context, and the libraries' workspaces
_ADAPTING_COPIES = 9  # of the weights: old, best, mean, teacher, gradient, momentum and so on
_ADAPTING_BATCH = 64  # pairs

# The reference CPU is one core of an AMD Zen 5, in fp32.
_CPU_FLOPS = 150e9
_OTHER_SECONDS_PER_SUBWORD = 60e-6  # for all that is not a matrix product
_TEXT_BYTES_PER_SECOND = 0.8 * _MB  # to encode and binarise
READING_SECONDS = 9e-6  # for each line of a corpus, of which a run may take only a fraction
_SECONDS_TO_START = 8  # the commands of one stage
# The reference GPU is the paper's GTX 1080. It took 24 hours for 4.6 M pairs of some 28 subwords.
_GPU_FLOPS = 1.1e12
RECENT_GPU_SLOWDOWN = 0.1  # against that one. An assumption, and cautious for an H100
_MUON_OPERATIONS = 23  # for each weight and row of a matrix: five rounds of three products
_DECODING_COST = 0.15  # of encoding a subword, or of one hypothesis, against training on it

_OVERRIDE = "This is an estimate: --skip-checks starts the run anyway."


class NetworkSize(NamedTuple):
    parameters: int
    multiplied: int  # weights that each subword is multiplied with
    states: int  # activations that training keeps for each subword
    orthogonalised: int  # the weights of each matrix that Muon updates, times its shorter side

    @classmethod
    def of(cls, model: ModelOptions, words: int) -> "NetworkSize":
        """The size of our own architecture, with a vocabulary of so many subwords."""
        hidden, embedding = model.hidden_size, model.embed_dim
        encoders, decoders = model.encoder_layers, model.decoder_layers

        def lstm(layers: int, inputs: int) -> int:
            return 4 * hidden * (inputs + hidden + (layers - 1) * 2 * hidden)

        inner = 2 * lstm(encoders, embedding) + lstm(decoders, embedding + hidden) + 3 * hidden**2
        multiplied = inner + hidden * words
        tables = 0 if model.share_all_embeddings else 2 - model.share_decoder_input_output_embed
        states = 8 * hidden * (2 * encoders + decoders) + words
        return cls(multiplied + tables * words * embedding, multiplied, states, hidden * inner)


class Estimator:
    """Turns an amount of work into bytes and seconds, for one config and its parallel text.

    `line_bytes` is the mean length of a line. `built` has the fields of `NetworkSize` if fairseq
    has built the model, as it does to check any architecture that is not ours.
    """

    def __init__(self, config: Config, line_bytes: float, built: Mapping[str, int] = {}) -> None:
        self._config, self._training, self.line_bytes = config, config.training, line_bytes
        self.subwords_per_line = line_bytes / _BYTES_PER_SUBWORD + 1
        if built:
            self.network = NetworkSize(**built)
        else:
            self.network = NetworkSize.of(config.model.options(), config.text.merges + 200)
        self._weight_bytes = 4 * self.network.parameters
        self._graph_bytes = 0 if built else 1.4 * self._weight_bytes  # in fp32 and in int8
        copies = 1 if config.training.optimizer == "sgd" else 3  # with the optimiser's moments
        self._checkpoint_bytes = copies * self._weight_bytes
        self._decoder_bytes = _FAIRSEQ_BYTES + 2 * self._weight_bytes * config.training.seeds

    def seconds_per_subword(self, on_gpu: bool) -> float:
        """The time to train on one subword, on the reference CPU core or the reference GPU."""
        training, operations = self._training, 6.0 * self.network.multiplied
        if sampled := training.sampled_words:
            options, spared = self._config.model.options(), self._config.text.merges - sampled
            operations -= 6 * options.hidden_size * max(0, spared)
        if training.optimizer == "muon":  # the updates of the others cost next to nothing
            batch = training.max_tokens or training.batch_size * self.subwords_per_line
            fraction = 3 / 5 if training.rough_muon else 1  # of the rounds
            operations += fraction * _MUON_OPERATIONS * self.network.orthogonalised / batch
        if on_gpu:
            return operations / _GPU_FLOPS
        return _OTHER_SECONDS_PER_SUBWORD + operations / _CPU_FLOPS

    def network_seconds(self, trained: float, decoded: float, on_gpu: bool) -> float:
        """The time to train on so many pairs, and to decode so many lines and hypotheses."""
        subwords = (trained + _DECODING_COST * decoded) * self.subwords_per_line
        return subwords * self.seconds_per_subword(on_gpu)

    def overhead_seconds(self, stages: float, encoded: float) -> float:
        """The time to start so many stages, and to encode and binarise so many pairs."""
        return stages * _SECONDS_TO_START + encoded * 2 * self.line_bytes / _TEXT_BYTES_PER_SECOND

    def time_for_p(
        self, stages: Sequence[Stage], corpora: Corpora, machine: Machine | None
    ) -> TimeForP:
        """Share out `training.hours`. Only the overhead is counted in this estimator's seconds.

        All other work is counted in epochs on P, whose real time the training itself will measure.
        Stages of one script run side by side, as far as there are jobs for them.
        """
        jobs = machine.jobs if machine else self._config.slurm.array_size
        pairs, alike = corpora.lines("parallel"), Counter(stage.script for stage in stages)
        turns = {script: math.ceil(count / jobs) for script, count in alike.items()}
        other = _DECODING_COST * sum(stage.load.decoded for stage in stages) / jobs
        for stage in (each for each in stages if each.script != "parallel"):
            trained = stage.load.trained + sum(epoch.pairs for epoch in stage.epochs)
            other += trained * turns[stage.script] / alike[stage.script]
        overhead = self.overhead_seconds(sum(turns.values()), sum(x.load.encoded for x in stages))
        overhead += READING_SECONDS * sum(x.lines_read for each in corpora.values() for x in each)
        whole = 3600 * (self._training.hours or 0)
        seconds = max(whole - overhead, whole / 4, 1) / turns["parallel"]
        other_epochs = other / pairs / turns["parallel"]
        epoch = self.network_seconds(pairs, 0, on_gpu=not machine or bool(machine.gpus))
        epochs = max(1, min(round(seconds / epoch - other_epochs), MOST_EPOCHS))
        return TimeForP(seconds, other_epochs, epochs)

    def peak_disk(self, stages: Sequence[Stage]) -> float:
        """The most bytes that the outputs of these stages take at any time."""
        kept = max(self._training.keep_checkpoints, self._training.average) + 2
        folder_bytes = self._weight_bytes + self._graph_bytes
        total, unpruned = 0.0, Counter[tuple[str, str]]()
        for stage in stages:
            lines = stage.load.written + stage.load.binarised * 2 * _BINARISED_GROWTH
            total += lines * self.line_bytes + stage.load.models_copied * folder_bytes
            if stage.work is Work.TRAINING:
                saved = len(stage.epochs) + 4  # the last, the best, one in an epoch, and the model
                total += min(kept, saved) * self._checkpoint_bytes + self._graph_bytes
                unpruned[stage.run.direction, stage.phase] += max(0, saved - kept)
        # A direction prunes the checkpoints of one phase before the next writes its own.
        most = {direction: count for (direction, _), count in reversed(unpruned.most_common())}
        return total + sum(most.values()) * self._checkpoint_bytes

    def memory(self, stage: Stage) -> float:
        """The peak bytes of one of the stage's processes, when the model is on the CPU."""
        if stage.load.counted:  # the vocabulary grows more slowly than the text (Heaps' law)
            text_megabytes = stage.load.counted * 2 * self.line_bytes / _MB
            return float(300 * _MB + 100_000 * text_megabytes**0.6)
        pairs = max((epoch.pairs for epoch in stage.epochs), default=0)
        return {
            Work.TEXT: _FAIRSEQ_BYTES,
            Work.DECODING: self._decoder_bytes,
            Work.ADAPTING: _TRAINER_BYTES + _ADAPTING_COPIES * self._weight_bytes,
            Work.TRAINING: _TRAINER_BYTES + self._training_bytes() + _INDEX_BYTES_PER_PAIR * pairs,
        }[stage.work]

    def memory_to_share(self) -> tuple[float, dict[Work, float]]:
        """The bytes of one decoding process, and those that each kind of process takes of a GPU."""
        states = 4 * self.network.states * _ADAPTING_BATCH * self._config.text.max_length
        return self._decoder_bytes, {
            Work.TRAINING: _CUDA_BYTES + self._training_bytes(),
            Work.ADAPTING: _CUDA_BYTES + _ADAPTING_COPIES * self._weight_bytes + states,
            Work.DECODING: _CUDA_BYTES + self._decoder_bytes,
        }

    def _training_bytes(self) -> float:
        """The weights, their gradients, the optimiser and the largest batch's activations."""
        training = self._training
        subwords = training.max_tokens or training.batch_size * self._config.text.max_length
        states = 4 * self.network.states * subwords / training.ranks
        return self._checkpoint_bytes + 2 * self._weight_bytes + states


@dataclass(frozen=True)
class Preflight:
    """What the rest of a run will need, set against what this machine has."""

    work: Path
    estimator: Estimator
    corpora: Corpora
    stages: Sequence[Stage]  # those still to run
    resumed_outputs: Sequence[str]  # what they have written in `work` already, and will keep
    download_bytes: float
    machine: Machine | None  # None if the stages run elsewhere

    def describe(self) -> list[str]:
        """The estimates, as the last lines of a dry run."""
        estimator, machine, stages = self.estimator, self.machine, self.stages
        memory = f"{size(max(map(estimator.memory, stages), default=0))} for the largest process"
        if machine and machine.gpus:
            needs = (machine.gpu_bytes.get(stage.work, 0) for stage in stages)
            memory += f", and {size(max(needs, default=0))} on its GPU"
        millions = estimator.network.parameters / 1e6
        return [
            f"Rough estimates, for a model of {millions:.3g} M parameters:",
            f"  Disk: {size(self._disk_needed())} more, of {size(self._disk_free())} free",
            f"  Memory: {memory}",
            f"  Time: {self._time()}",
        ]

    def check(self) -> None:
        """Refuse a run that would not fit on the disk, in memory or on the GPUs."""
        needed, free = self._disk_needed(), self._disk_free()
        if self.stages and needed > free:
            old = self.work / "superseded"
            room = f"Make room, as by deleting {old}" if old.is_dir() else "Make room"
            raise UserError(
                f"The run needs about {size(needed)} more in {self.work}, where {size(free)} are "
                f"free. {room}, or give another --work folder. {_OVERRIDE}"
            )
        if self.machine and self.stages:
            self._check_memory(self.machine)

    def _check_memory(self, machine: Machine) -> None:
        needs, memory = dict[str, float](), total_memory()
        for stage in self.stages:
            trains = stage.work is Work.TRAINING
            processes = machine.training_processes if trains else 1
            needs[stage.name] = processes * self.estimator.memory(stage)
            roomy = sum(machine.holds(gpu, [stage.work]) for gpu in machine.gpus)
            if machine.gpus and roomy < processes:
                free = " and ".join(map(size, machine.free_bytes.values()))
                cure = ", raise training.processes, or set a lower training.max_tokens" * trains
                raise UserError(
                    f"The stage {stage.name} needs about {size(machine.gpu_bytes[stage.work])} on "
                    f"each GPU that it uses, where {free} are free. Free a GPU{cure}. {_OVERRIDE}"
                )
        largest = max(needs, key=needs.__getitem__)
        if needs[largest] > memory:
            raise UserError(
                f"The stage {largest} needs about {size(needs[largest])} of memory, and this "
                f"machine has {size(memory)}. Choose a smaller model or corpus. {_OVERRIDE}"
            )
        if sum(sorted(needs.values())[-machine.jobs :]) > memory:
            logger.warning("%d stages at once may not fit in memory. Lower `jobs`.", machine.jobs)

    def _time(self) -> str:
        estimator, machine, loads = self.estimator, self.machine, [s.load for s in self.stages]
        trained = sum(epoch.pairs for stage in self.stages for epoch in stage.epochs)
        trained += round(sum(load.trained for load in loads))
        decoded, encoded = sum(x.decoded for x in loads), sum(x.encoded for x in loads)
        on_cpu, on_gpu = (estimator.network_seconds(trained, decoded, x) for x in (False, True))
        on_cpu += estimator.overhead_seconds(len(loads), encoded)
        time = f"{duration(on_cpu)} on one CPU core"
        if machine and not machine.gpus and (cores := machine.jobs * machine.threads) > 1:
            time += f", or {duration(on_cpu / cores)} on {cores}"
        if on_gpu > 3600:
            time += f"; {duration(on_gpu)} on one GPU as fast as the paper's GTX 1080"
            time += f", or {duration(on_gpu * RECENT_GPU_SLOWDOWN)} on a recent one"
        return time

    def _disk_needed(self) -> float:
        lines = sum(x.lines * len(x.digests) for parts in self.corpora.values() for x in parts)
        needed = lines * self.estimator.line_bytes + self.estimator.peak_disk(self.stages)
        for folder in {CORPUS, *self.resumed_outputs}:
            for path in (self.work / folder).rglob("*"):
                with suppress(FileNotFoundError):  # a dry run may look at a run in progress
                    needed -= path.lstat().st_size
        return self.download_bytes + max(0, needed)

    def _disk_free(self) -> int:
        work = self.work.resolve()
        return shutil.disk_usage(next(p for p in (work, *work.parents) if p.exists())).free
