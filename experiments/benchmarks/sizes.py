"""The models' sizes, the peers' widths that match them, and the arithmetic that a job needs."""

from collections.abc import Callable
from typing import NamedTuple

from experiments.benchmarks.worker import BEAM, Batch
from experiments.benchmarks.workload import WORDS


class Size(NamedTuple):
    layers: int
    hidden: int
    embedding: int

    def _stack(self, first_input: int, later_input: int, hidden: int) -> int:
        return 4 * hidden * (first_input + (self.layers - 1) * later_input + self.layers * hidden)

    def _decoder(self, h: int) -> int:
        return self._stack(self.embedding + h, h, h) + WORDS * h

    def our_encoder(self, h: int) -> int:
        return 2 * self._stack(self.embedding, h, h) + h * h

    def our_decoder(self, h: int) -> int:
        return self._decoder(h) + 2 * h * h

    def stock(self, h: int) -> int:
        return 2 * self._stack(self.embedding, 2 * h, h) + self._decoder(h) + 9 * h * h

    def opennmt(self, h: int) -> int:
        return 2 * self._stack(self.embedding, h, h // 2) + self._decoder(h) + 3 * h * h

    def marian(self, h: int) -> int:
        """Its decoder's first layer is two cells, and its softmax is as wide as the embeddings."""
        e = self.embedding
        return 3 * self._stack(e, h, h) + 20 * h * h + (e + 3 * h + WORDS) * e

    def transformer(self, d: int) -> int:
        """6 + 2 layers. Its embeddings are as wide as it is, so their difference counts too."""
        return (6 * 12 + 2 * 16) * d * d + WORDS * d + 2 * WORDS * (d - self.embedding)

    def matching_width(self, matrix_weights: Callable[[int], int], step: int = 16) -> int:
        """A multiple of `step`, which suits the peer's kernels. The driver checks the counts."""
        ours = self.our_encoder(self.hidden) + self.our_decoder(self.hidden)
        return min(range(step, 4096, step), key=lambda width: abs(matrix_weights(width) - ours))

    def operations(self, job: str, batches: list[Batch]) -> int:
        """In our model's weight matrices, for real tokens, and before any sharing in the beam."""
        sources = sum(len(each) + 1 for batch in batches for each in batch.sources)
        targets = target_tokens(job, batches)
        if job != "train":  # the first step has one hypothesis
            targets = BEAM * targets - (BEAM - 1) * sum(len(batch.sources) for batch in batches)
        forward = sources * self.our_encoder(self.hidden) + targets * self.our_decoder(self.hidden)
        return 2 * forward * (3 if job == "train" else 1)


SIZES = {"small": Size(2, 256, 256), "paper": Size(4, 1000, 500)}


def target_tokens(job: str, batches: list[Batch]) -> int:
    if job == "train":
        return sum(len(each) + 1 for batch in batches for each in batch.targets)
    return sum((batch.output_length + 1) * len(batch.sources) for batch in batches)
