"""Rough needs of a run, in disk, memory and time. docs/scale.md says how close they come."""

from collections.abc import Sequence
from dataclasses import dataclass

from wmt17_plugin.recipe.config import Config, Model
from wmt17_plugin.recipe.sources.corpora import Corpora
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.workload import Workload

MB, GB = 10**6, 10**9

# Layers, cells and the size of an embedding.
ARCHITECTURES = {
    "systran_lstm": (4, 1000, 500),
    "systran_lstm_small": (2, 256, 256),
    "systran_lstm_tiny": (1, 64, 64),
}
_BYTES_A_PIECE = 4.3  # of raw text
_ENCODED_GROWTH = 1.4
_BINARISED_GROWTH = 1.0
_FAIRSEQ_BYTES = 450 * MB  # before it has a model
_LONG_RUN_BYTES = 800 * MB  # oneDNN's kernels, and the freed memory that training keeps
_INDEX_BYTES_A_PAIR = 150  # fairseq's, to sort and batch an epoch
_LEARNING_BYTES = (300 * MB, 100_000, 0.6)  # a + b × bytes of text ** c, as a vocabulary grows

# One core of the machine in docs/performance.md, in fp32.
_OPERATIONS_A_SECOND = 150e9
_SECONDS_A_PIECE = 60e-6  # all that is not a matrix product
_MUON_OPERATIONS = 23  # for each hidden weight and cell: five rounds of three matrix products
_DECODING_COST = 0.15  # of a piece, against training on it: once, and for each hypothesis
_TEXT_BYTES_A_SECOND = 0.8 * MB  # to encode and binarise
_START_SECONDS = 8
# The paper's GTX 1080 took 24 hours for 4.6 million pairs of 23 words, or some 28 pieces.
_PAPERS_OPERATIONS_A_SECOND = 1.1e12


@dataclass(frozen=True)
class _Network:
    multiplied: int  # weights that each piece meets
    parameters: int
    states: int  # numbers that training keeps for each piece
    muon_operations: float  # in each update

    @classmethod
    def of(cls, model: Model, words: int) -> "_Network":
        layers, hidden, embedding = ARCHITECTURES[model.arch]
        hidden, embedding = model.hidden_size or hidden, model.embed_dim or embedding
        encoders, decoders = model.encoder_layers or layers, model.decoder_layers or layers

        def stack(depth: int, inputs: int) -> int:
            return 4 * hidden * (inputs + hidden + (depth - 1) * 2 * hidden)

        multiplied = 2 * stack(encoders, embedding) + stack(decoders, embedding + hidden)
        multiplied += 3 * hidden**2
        muon_operations = _MUON_OPERATIONS * hidden * multiplied
        multiplied += hidden * words
        states = 8 * hidden * (2 * encoders + decoders) + words
        tables = 0 if model.share_all_embeddings else 2 - model.share_decoder_input_output_embed
        return cls(multiplied, multiplied + tables * words * embedding, states, muon_operations)


class Estimates:
    def __init__(self, config: Config, corpora: Corpora, line_bytes: float) -> None:
        """`line_bytes` is the mean length of a line."""
        self._config, self._corpora, self._line_bytes = config, corpora, line_bytes
        self._line_pieces = line_bytes / _BYTES_A_PIECE + 1
        self._network = _Network.of(config.model, config.text.merges + 200)
        self.parameters = self._network.parameters
        is_muon = config.training.optimizer == "muon"  # the others' updates cost next to nothing
        self.update_operations = self._network.muon_operations * is_muon
        self.decoder_bytes = _FAIRSEQ_BYTES + 8 * self.parameters * config.training.seeds
        self._optimiser_bytes = 8 * self.parameters * (config.training.optimizer != "sgd")
        self._checkpoint_bytes = 4 * self.parameters + self._optimiser_bytes
        self.corpus_bytes = line_bytes * sum(
            part.lines * len(part.digests) for parts in corpora.values() for part in parts
        )

    def disk(self, stage: Stage) -> float:
        """The bytes that a stage leaves, and for training those before it is pruned."""
        workload, pair = self._workload(stage), 2 * self._line_bytes
        prepared = pair * (_ENCODED_GROWTH + _BINARISED_GROWTH)
        if stage.work == "training":  # with the last, the best, one inside an epoch and the model
            return self._checkpoint_bytes * (len(workload.epochs(stage.run_name)) + 4)
        return {
            "prepare": workload.parallel * prepared,
            "draw": workload.back_translated * self._line_bytes,
            "back-translate": workload.back_translated * pair,
            "prepare-synthetic": workload.synthetic * 2 * prepared,
            "ensemble": 4 * self.parameters * self._config.training.seeds,
            "score": self._test_lines(stage) * self._line_bytes,
        }.get(stage.script, 0)

    def peak_disk(self, stages: Sequence[Stage]) -> float:
        """Each direction has one phase's checkpoints at a time; the others are pruned."""
        options = self._config.training
        pruned = self._checkpoint_bytes * (max(options.keep_checkpoints, options.average) + 2)
        training = [stage for stage in stages if stage.work == "training"]
        total = sum(self.disk(stage) for stage in stages if stage not in training)
        total += sum(min(pruned, self.disk(stage)) for stage in training)
        for direction in {stage.arguments[0] for stage in training}:
            extra = dict.fromkeys((stage.phase for stage in training), 0.0)
            for stage in (stage for stage in training if stage.arguments[0] == direction):
                extra[stage.phase] += max(0, self.disk(stage) - pruned)
            total += max(extra.values())
        return total

    def memory(self, stage: Stage) -> float:
        """The peak of one of its processes, in bytes, when the model is on the CPU."""
        workload = self._workload(stage)
        if stage.work == "decoding":
            return self.decoder_bytes
        if stage.script in ("prepare", "statistics"):
            least, factor, power = _LEARNING_BYTES
            return float(least + factor * (workload.parallel * 2 * self._line_bytes / MB) ** power)
        if stage.work == "text":
            return _FAIRSEQ_BYTES
        training = self._config.training
        batch = training.batch_size / (training.nodes * training.processes)
        states = 4 * self._network.states * batch * self._config.text.max_length
        pairs = max((epoch.pairs for epoch in workload.epochs(stage.run_name)), default=0)
        fixed = _FAIRSEQ_BYTES + _LONG_RUN_BYTES + 12 * self.parameters + self._optimiser_bytes
        return fixed + states + _INDEX_BYTES_A_PAIR * pairs

    def core_seconds(self, stage: Stage) -> float:
        workload = self._workload(stage)
        pairs = {"prepare": 2 * workload.parallel, "prepare-synthetic": 1.5 * workload.synthetic}
        text = pairs.get(stage.script, 0) * 2 * self._line_bytes / _TEXT_BYTES_A_SECOND
        piece = _SECONDS_A_PIECE + 6 * self._network.multiplied / _OPERATIONS_A_SECOND
        updates = self._optimiser_operations(stage) / _OPERATIONS_A_SECOND
        return _START_SECONDS + text + self._pieces(stage) * piece + updates

    def gpu_seconds(self, stage: Stage) -> float:
        """At the speed that the paper reports."""
        operations = self._pieces(stage) * 6 * self._network.multiplied
        return (operations + self._optimiser_operations(stage)) / _PAPERS_OPERATIONS_A_SECOND

    def _optimiser_operations(self, stage: Stage) -> float:
        if stage.work != "training":
            return 0
        return self.update_operations * self._workload(stage).updates(stage.run_name)

    def _pieces(self, stage: Stage) -> float:
        """The network's work, as pieces of training."""
        config, workload, lines = self._config, self._workload(stage), 0.0
        if stage.work == "training":
            lines = sum(epoch.pairs for epoch in workload.epochs(stage.run_name))
        elif stage.script == "back-translate":
            beam = 1 if config.back_translation.sampling else config.back_translation.beam
            lines = workload.back_translated * _DECODING_COST * (1 + beam)
        elif stage.script == "tune":
            beams = config.decoding.tune_beam or [config.decoding.beam]
            lines = workload.lines("valid") * _DECODING_COST * (len(beams) + sum(beams))
        elif stage.script == "score":
            lines = self._test_lines(stage) * _DECODING_COST * (1 + config.decoding.beam)
        return lines * self._line_pieces

    def _test_lines(self, stage: Stage) -> int:
        workload = self._workload(stage)
        if stage.script != "score":
            return 0
        epochs = workload.scored_epochs(stage.settings["runs"], stage.settings["epoch_interval"])
        return max(1, epochs) * workload.lines("earlier") + workload.lines("final")

    def _workload(self, stage: Stage) -> Workload:
        return Workload(
            self._config, self._corpora, (*stage.arguments, *self._config.directions)[0]
        )
