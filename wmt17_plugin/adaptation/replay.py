"""Replay data, which stands for a model's old domain, since a model folder has none of its text.

It is made up: random subwords of the source dictionary, with the model's own translation. On such
nonsense a model changes in step with its real training text, and up to three times as much.
"""

import random
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from wmt17_plugin.adaptation.learner import batches_by_length, epoch_of
from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.translation.backends import Example, Model, load_model
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import Search

_LENGTHS = (2, 24)  # in subwords. With short ones alone, a model forgets how to go on
_ZIPF_OFFSET = 5  # or the first few subwords would be a third of the text
_SENTENCES_AT_ONCE = 128

Drift = Callable[[], float]


def replay_data(folder: ModelFolder, count: int, seed: int, device: str | None) -> list[Example]:
    """Subwords are drawn by their rank, since a dictionary's counts may all be 1."""
    ranked = sorted(dictionary_entries(folder.source.path), key=lambda entry: -entry[1])
    subwords = [subword for subword, seen in ranked if seen > 0 or ranked[0][1] <= 0]
    zipf = torch.arange(len(subwords)).add(_ZIPF_OFFSET).reciprocal().cumsum(0).tolist()
    model = load_model([folder], Search(beam=1), device=device)
    rng, longest = random.Random(seed), int(min(_LENGTHS[1], model.max_source_length))
    lengths = sorted(rng.randint(_LENGTHS[0], longest) for _ in range(count))
    sources = [rng.choices(subwords, cum_weights=zipf, k=length) for length in lengths]
    examples = []
    for batch in chunks(with_progress(sources, "making replay data", count), _SENTENCES_AT_ONCE):
        for source, beam in zip(batch, model.search(batch), strict=True):
            ids = torch.tensor(folder.source.sentence(source))
            examples += [(ids, each.tokens) for each in beam]
    return rng.sample(examples, len(examples))


def replay_losses(
    model: Model, teacher: Model, examples: Sequence[Example], size: int, rng: random.Random
) -> Iterator[Tensor]:
    """For one batch after another, a loss that holds `model` to what `teacher` predicts."""
    while True:
        for batch in epoch_of(examples, size, rng):
            with torch.no_grad():
                wanted = teacher.log_probs(batch).exp()
            yield -(wanted * model.log_probs(batch)).sum() / len(wanted)


def drift_from_now(model: Model, examples: Sequence[Example]) -> Drift:
    """A function that gives the share of subwords where the model's first choice has changed."""
    batches = list(batches_by_length(examples))

    @torch.no_grad()
    def choices() -> Tensor:
        model.network.eval()
        return torch.cat([model.log_probs(batch).argmax(1) for batch in batches])

    before = choices()
    return lambda: float((choices() != before).float().mean())
