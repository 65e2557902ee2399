"""Text from outside the new domain, for a model that has none of its training text.

It is made up: random pieces of the source dictionary, with the model's own translation. On such
nonsense a model moves in step with its real training text, and up to three times as far.
"""

import random
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wmt17_plugin.adaptation.learner import Example, Learner, by_length, epoch_of
from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.translation.backends import searcher_for
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import Search

_LENGTHS = (2, 24)  # in pieces. With short ones alone, a model forgets how to go on
_ZIPF_OFFSET = 5  # or the first few pieces would be a third of the text
_SENTENCES_AT_ONCE = 128


def made_up(folder: ModelFolder, count: int, seed: int, device: torch.device) -> list[Example]:
    """Pieces are drawn by their rank, since a dictionary's counts may all be 1."""
    entries = dictionary_entries(folder.path / f"dict.{folder.manifest.source_lang}.txt")
    ranked = sorted(entries, key=lambda entry: -entry[1])
    pieces = [piece for piece, seen in ranked if seen > 0 or ranked[0][1] <= 0]
    zipf = torch.arange(len(pieces)).add(_ZIPF_OFFSET).reciprocal().cumsum(0).tolist()
    searcher = searcher_for([folder], Search(beam=1), "fp32", device, "tuned")
    rng, longest = random.Random(seed), int(min(_LENGTHS[1], searcher.most_pieces))
    lengths = sorted(rng.randint(_LENGTHS[0], longest) for _ in range(count))
    sources = [rng.choices(pieces, cum_weights=zipf, k=length) for length in lengths]
    examples = []
    for batch in chunks(with_progress(sources, "making other text", count), _SENTENCES_AT_ONCE):
        for source, beam in zip(batch, searcher.search(batch), strict=True):
            ids = torch.tensor(folder.source.sentence(source))
            examples += [(ids, each.tokens) for each in beam]
    return rng.sample(examples, len(examples))


class Drift:
    """The share of the pieces of other text for which a model's first choice has changed."""

    def __init__(self, learner: Learner, examples: Sequence[Example]) -> None:
        """`learner` is still as it was given."""
        self._learner = learner
        self._batches = [[examples[n] for n in places] for places in by_length(examples)]
        self._before = self._choices()

    def __call__(self) -> float:
        return float((self._choices() != self._before).float().mean())

    @torch.no_grad()
    def _choices(self) -> Tensor:
        self._learner.network.eval()
        return torch.cat([self._learner.log_probs(batch).argmax(1) for batch in self._batches])


class Replay:
    """A loss that holds a model to what `teacher`, its former self, predicts on other text."""

    def __init__(
        self, teacher: Learner, examples: Sequence[Example], batch_size: int, rng: random.Random
    ) -> None:
        def batches() -> Iterator[list[Example]]:
            while True:
                yield from epoch_of(examples, batch_size, rng)

        self._teacher, self._batches = teacher, batches()

    def loss(self, learner: Learner) -> Tensor:
        """For each piece of the next batch."""
        batch = next(self._batches)
        with torch.no_grad():
            wanted = self._teacher.log_probs(batch).exp()
        return -(wanted * learner.log_probs(batch)).sum() / len(wanted)
