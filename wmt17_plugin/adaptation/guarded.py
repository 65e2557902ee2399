"""The guarded training: it finds its learning rate, stops when the gain does, and forgets little.

Three things guard the model's old domain. Every update also holds the model to its old predictions
on replay data. The weights that count are the mean over the last updates, which is free of their
noise. And that mean is pulled back toward the old weights until the drift is within a bound. The
drift is the fraction of subwords, in more replay data, where the model's first choice has changed.

A model folder has none of its training text, so the replay data is made up: random subwords of the
source dictionary, with the model's own translation. On such nonsense a model changes in step with
its real training text, and up to three times as much.
"""

import random
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from wmt17_plugin.adaptation.training import Learner, batches_by_length, epoch_of, perplexity
from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.translation.backends import choose_device, load_model
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import Search
from wmt17_plugin.translation.networks import Example, Trainable, load_trainable

MOST_DRIFT, MOST_UNVALIDATED_DRIFT = 0.14, 0.08
_MOST_EPOCHS, _UNVALIDATED_EPOCHS = 8, 2
_LR_FACTOR, _MOST_TRIALS, _TRIAL_UPDATES = 2.5, 5, 8
_LEAST_GAIN = 0.02  # of an epoch, as a fraction of the held-out loss
_SMALLEST_BATCH, _LARGEST_BATCH, _UPDATES_AN_EPOCH = 4, 32, 24
_FEWEST_REPLAYED, _MOST_REPLAYED, _SMALLEST_REPLAY_BATCH = 500, 20_000, 8  # sentences
_MOMENTUM = 0.9
_LEAST_SIZE = 0.02  # of a weight in `RelativeSGD`, or a bias that is still near zero could not move
_REPLAY_LENGTHS = (2, 24)  # in subwords. With short ones alone, a model forgets how to go on
_ZIPF_OFFSET = 5  # or the first few subwords would be a third of the text
_SENTENCES_AT_ONCE = 128

Drift = Callable[[], float]


class Pace(NamedTuple):
    """Where the search for a learning rate starts, and how much the replay data counts."""

    first_lr: float
    replay_weight: float


WITH_REFERENCES = Pace(0.002, 2.0)
# What a model gains from its own output is slight: a faster pace or a heavier replay would undo it.
ON_OWN_OUTPUT = Pace(0.0004, 0.7)


def replay_data(folder: ModelFolder, count: int, seed: int, device: str | None) -> list[Example]:
    """Subwords are drawn by their rank, since a dictionary's counts may all be 1."""
    ranked = sorted(dictionary_entries(folder.source.path), key=lambda entry: -entry[1])
    subwords = [subword for subword, seen in ranked if seen > 0 or ranked[0][1] <= 0]
    zipf = torch.arange(len(subwords)).add(_ZIPF_OFFSET).reciprocal().cumsum(0).tolist()
    model = load_model([folder], Search(beam=1), device=choose_device(device))
    rng, longest = random.Random(seed), int(min(_REPLAY_LENGTHS[1], model.max_source_length))
    lengths = sorted(rng.randint(_REPLAY_LENGTHS[0], longest) for _ in range(count))
    sources = [rng.choices(subwords, cum_weights=zipf, k=length) for length in lengths]
    examples = []
    for batch in chunks(with_progress(sources, "making replay data", count), _SENTENCES_AT_ONCE):
        for source, beam in zip(batch, model.search(batch), strict=True):
            ids = torch.tensor(folder.source.sentence(source))
            examples += [(ids, torch.from_numpy(each.tokens)) for each in beam]
    return rng.sample(examples, len(examples))


def drift_from_now(model: Trainable, examples: Sequence[Example]) -> Drift:
    """A function that measures how far the model has drifted since this call."""
    batches = list(batches_by_length(examples))

    @torch.no_grad()
    def choices() -> Tensor:
        model.network.eval()
        return torch.cat([model.log_probs(batch).argmax(1) for batch in batches])

    before = choices()
    return lambda: float((choices() != before).float().mean())


class RelativeSGD:
    """A step changes each tensor by `lr` times its own size, as in LARS (You et al., 2017).

    So a learning rate means the same for any model, whatever trained it. Adam would also be free of
    scale, but it lowers the score of every word that the new text lacks as fast as it raises the
    others'.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._sizes = [p.detach().norm().clamp(_LEAST_SIZE * p.numel() ** 0.5) for p in parameters]
        self._means = list(map(torch.zeros_like, parameters))

    @torch.no_grad()
    def step(self, lr: float) -> None:
        for weights, mean, size in zip(self._parameters, self._means, self._sizes, strict=True):
            if weights.grad is not None:
                mean.lerp_(weights.grad, 1 - _MOMENTUM)
                direction = weights.grad.lerp_(mean, _MOMENTUM)  # Nesterov's look ahead
                weights.addcmul_(direction, size / (direction.norm() + 1e-12), value=-lr)
                weights.grad = None


class GuardedTraining:
    def __init__(
        self, learner: Learner, examples: Sequence[Example], pace: Pace, drift: Drift
    ) -> None:
        request = learner.request
        self._learner, self._pace, self._drift, self._epochs = learner, pace, drift, request.epochs
        self._examples, self._old = examples, learner.weights()
        self._rng = rng = random.Random(request.seed)
        # Few pairs get small batches, so that an epoch still has some updates.
        usual_size = min(max(len(examples) // _UPDATES_AN_EPOCH, _SMALLEST_BATCH), _LARGEST_BATCH)
        self._size = request.batch_size or usual_size
        sentences = min(max(len(examples), _FEWEST_REPLAYED), _MOST_REPLAYED)
        replayed = replay_data(learner.start, sentences, request.seed, request.device)
        self._teacher = load_trainable(learner.start, request.precision, request.device)
        replay_size = max(self._size // 2, _SMALLEST_REPLAY_BATCH)
        self._replayed = (each for _ in count() for each in epoch_of(replayed, replay_size, rng))
        self._best_epoch = 1, pace.first_lr  # with its learning rate
        torch.manual_seed(request.seed)

    def run(self, held_out: Sequence[Example], say: Callable[[str], object]) -> bool:
        """Leaves the learner at its best epoch, and returns whether any beat the old weights.

        After an epoch that gains little comes a last one, at a lower learning rate. A given number
        of epochs is done in full, and the last one counts as the best.
        """
        if not held_out:  # with nothing to measure a gain by, train a little, and cautiously
            batches = self._batches(self._examples, self._epochs or _UNVALIDATED_EPOCHS)
            mean = self._train(batches, self._pace.first_lr, self._start(), "training")
            self._bounded(mean, MOST_UNVALIDATED_DRIFT)
            return True
        best: Sequence[Tensor] = self._old
        least_loss, lr = self._learner.mean_loss(held_out), self._find_lr(held_out)
        optimizer, last = self._start(), self._epochs or _MOST_EPOCHS
        for epoch in count(1):
            mean = self._train(self._batches(self._examples), lr, optimizer, f"epoch {epoch}")
            trained, used_lr = self._learner.weights(), lr
            weights, loss = self._bounded(mean, MOST_DRIFT), self._learner.mean_loss(held_out)
            figure = f"held-out perplexity {perplexity(loss):.2f}"
            say(f"Epoch {epoch}, learning rate {lr:.2g}: {figure}")
            if not loss < least_loss * (1 - _LEAST_GAIN):
                lr, last = lr / _LR_FACTOR, self._epochs or min(last, epoch + 1)
            elif weights is not mean:  # much of the drift was the updates' noise
                lr /= _LR_FACTOR**0.5
            if loss < least_loss or self._epochs:
                best, least_loss, self._best_epoch = weights, loss, (epoch, used_lr)
            if epoch == last:
                break
            if weights is mean:  # otherwise it goes on from the bound
                self._learner.set_weights(trained)
            del mean, trained, weights  # each is a copy of the model
        self._learner.set_weights(best)
        return best is not self._old

    def learn_held_out(self, held_out: Sequence[Example]) -> None:
        """After `run`, a last pass shows them as often as the others were, among some of those."""
        (epochs, lr), most_drift = self._best_epoch, max(MOST_DRIFT, self._drift())
        others = self._examples[:: 1 + len(self._examples) // (2 * len(held_out))]
        batches = self._batches([*held_out, *others], epochs)
        optimizer = RelativeSGD(self._learner.parameters)
        self._bounded(self._train(batches, lr, optimizer, "last pass"), most_drift)

    def _batches(self, examples: Sequence[Example], epochs: int = 1) -> list[list[Example]]:
        return [each for _ in range(epochs) for each in epoch_of(examples, self._size, self._rng)]

    def _find_lr(self, held_out: Sequence[Example]) -> float:
        """Try a few updates at each learning rate, up or down from the first while that helps.

        A long training gathers more noise than a trial, so it takes the one below the best.
        """
        batches = (self._batches(self._examples) * _TRIAL_UPDATES)[:_TRIAL_UPDATES]
        losses: dict[int, float] = {}
        power = 0
        while power not in losses and len(losses) < _MOST_TRIALS:
            lr = self._pace.first_lr * _LR_FACTOR**power
            self._bounded(self._train(batches, lr, self._start(), "trial"), MOST_DRIFT)
            losses[power] = self._learner.mean_loss(held_out)
            best = min(losses, key=losses.__getitem__)
            power = best - 1 if best + 1 in losses else best + 1
        return float(self._pace.first_lr * _LR_FACTOR ** (best - 1))

    def _start(self) -> RelativeSGD:
        self._learner.set_weights(self._old)
        return RelativeSGD(self._learner.parameters)

    def _train(
        self, batches: Sequence[Sequence[Example]], lr: float, optimizer: RelativeSGD, label: str
    ) -> list[Tensor]:
        """Returns the mean of the weights, in which a later update counts for more."""
        model, mean = self._learner.model, self._learner.weights()
        model.network.train()
        for done, batch in enumerate(with_progress(batches, label, len(batches), "updates")):
            loss = model.losses(batch).sum() / sum(len(target) for _, target in batch)
            loss = loss + self._pace.replay_weight * self._replay_loss(next(self._replayed))
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step(lr)
            for each, weights in zip(mean, self._learner.parameters, strict=True):
                each.lerp_(weights.detach(), 2 / (done + 2))
        return mean

    def _replay_loss(self, batch: Sequence[Example]) -> Tensor:
        """The cross-entropy of a subword against the old model's predictions."""
        with torch.no_grad():
            wanted = self._teacher.log_probs(batch).exp()
        return -(wanted * self._learner.model.log_probs(batch)).sum() / len(wanted)

    def _bounded(self, weights: Sequence[Tensor], most_drift: float) -> Sequence[Tensor]:
        """Set and return `weights`, moved back toward the old ones until the drift is in bounds."""
        if not all(each.isfinite().all() for each in weights):
            weights = self._old
        self._learner.set_weights(weights)
        while (drift := self._drift()) > most_drift:
            fraction = 0.97 * most_drift / drift  # the drift is about in proportion to the distance
            weights = [old.lerp(new, fraction) for old, new in zip(self._old, weights, strict=True)]
            self._learner.set_weights(weights)
        return weights
