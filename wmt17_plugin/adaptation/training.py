"""The default training: it finds its rate, stops when the gain does, and forgets little.

Three things guard the old domain. Every update also replays other text. The weights that count are
the mean over the last updates, which is free of their noise. And that mean is taken only so far
from the old weights as a bound on the drift allows.
"""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from wmt17_plugin.adaptation.learner import Example, Learner, epoch_of
from wmt17_plugin.adaptation.replay import Drift, Replay
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.optim.divergence import LEAP

# SGD whose rate means the same for any model, whatever trained it.


_MOMENTUM = 0.9
_LEAST_SIZE = 0.02  # or a bias that is still near zero could not move


class RelativeSGD:
    """A step changes each tensor by `rate` times its own size, as in LARS (You et al., 2017).

    Adam would also be free of scale, but it lowers the score of every word that the new text lacks
    as fast as it raises the others'.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._sizes = [p.detach().norm().clamp(_LEAST_SIZE * p.numel() ** 0.5) for p in parameters]
        self._means = list(map(torch.zeros_like, parameters))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weights, mean, size in zip(self._parameters, self._means, self._sizes, strict=True):
            if weights.grad is not None:
                mean.lerp_(weights.grad, 1 - _MOMENTUM)
                direction = weights.grad.lerp_(mean, _MOMENTUM)  # Nesterov's look ahead
                weights.addcmul_(direction, size / (direction.norm() + 1e-12), value=-rate)
                weights.grad = None


# The paper's training, as `fairseq-train --sentence-avg --clip-norm 5`, at a given rate.


EPOCHS, BATCH_SIZE = 1, 64  # the paper's
CLIP_NORM = 5.0
_EXAMPLES_WATCHED = 300


class Diverged(Exception):
    """Its message says how that shows."""


def train(
    learner: Learner,
    examples: Sequence[Example],
    lr: float,
    epochs: int | None,
    batch_size: int | None,
    seed: int,
) -> None:
    watched = examples[:: 1 + len(examples) // _EXAMPLES_WATCHED]
    before, rng = learner.mean_loss(watched), random.Random(seed)
    passes = (epoch_of(examples, batch_size or BATCH_SIZE, rng) for _ in range(epochs or EPOCHS))
    batches = [batch for each in passes for batch in each]
    torch.manual_seed(seed)
    learner.network.train()
    for batch in with_progress(batches, "training", len(batches), unit="updates"):
        learner.network.zero_grad()
        learner.losses(batch).mean().backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(learner.parameters, CLIP_NORM).isfinite():
            raise Diverged("a gradient was not finite")
        with torch.no_grad():
            for parameter in learner.parameters:
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=lr)
    after = learner.mean_loss(watched)
    if not after <= before + math.log(LEAP):
        old, new = torch.tensor([before, after]).exp().tolist()
        raise Diverged(f"the perplexity of its own training pairs rose from {old:.3g} to {new:.3g}")


MOST_DRIFT = 0.14
MOST_BLIND_DRIFT = 0.08  # where no reference can show a gain
MOST_EPOCHS, BLIND_EPOCHS = 8, 2
_RATE_FACTOR, _MOST_RATES, _TRIAL_UPDATES = 2.5, 5, 8
_LEAST_GAIN = 0.02  # of an epoch, as a share of the held-out loss
_BATCH_SIZES, _UPDATES_AN_EPOCH = (4, 32), 24


class Pace(NamedTuple):
    first_rate: float
    replay_weight: float


WITH_REFERENCES = Pace(0.002, 2.0)
# What a model gains from its own output is slight: a faster pace or a heavier replay would undo it.
ON_OWN_OUTPUT = Pace(0.0004, 0.7)


def batch_size_for(pairs: int) -> int:
    """Few pairs get small batches, so that an epoch still has some updates."""
    return min(max(pairs // _UPDATES_AN_EPOCH, _BATCH_SIZES[0]), _BATCH_SIZES[1])


class GuardedTraining:
    def __init__(
        self,
        learner: Learner,
        examples: Sequence[Example],
        batch_size: int,
        pace: Pace,
        replay: Replay,
        drift: Drift,
        rng: random.Random,
    ) -> None:
        self._learner, self._pace, self._replay, self._drift = learner, pace, replay, drift
        self._epoch = partial(epoch_of, examples, batch_size, rng)
        self._old = learner.weights()

    def blind(self, epochs: int | None) -> None:
        """With nothing to measure a gain by, a little training at a cautious rate."""
        batches = [batch for _ in range(epochs or BLIND_EPOCHS) for batch in self._epoch()]
        mean = self._train(batches, self._pace.first_rate, self._start(), "training")
        self._bounded(mean, MOST_BLIND_DRIFT)

    def by_loss_on(
        self, held_out: Sequence[Example], epochs: int | None, on_step: Callable[[str], object]
    ) -> bool:
        """Leaves the learner at its best epoch, and returns whether any beat the old weights.

        After an epoch that gains little comes a last one, at a lower rate. A given number of
        `epochs` is done in full, and the last one counts as the best.
        """
        best: Sequence[Tensor] = self._old
        least_loss = self._learner.mean_loss(held_out)
        rate = self._best_rate(held_out)
        optimizer, last = self._start(), epochs or MOST_EPOCHS
        for epoch in count(1):
            mean = self._train(self._epoch(), rate, optimizer, f"epoch {epoch}")
            trained = self._learner.weights()
            weights, loss = self._bounded(mean, MOST_DRIFT), self._learner.mean_loss(held_out)
            on_step(f"Epoch {epoch}, at the rate {rate:.2g}: held-out perplexity {_exp(loss):.2f}")
            if not loss < least_loss * (1 - _LEAST_GAIN):
                rate, last = rate / _RATE_FACTOR, epochs or min(last, epoch + 1)
            elif weights is not mean:  # much of the drift was the updates' noise
                rate /= _RATE_FACTOR**0.5
            if loss < least_loss or epochs:
                best, least_loss = weights, loss
            if epoch == last:
                break
            if weights is mean:  # otherwise it goes on from the bound
                self._learner.set_weights(trained)
            del mean, trained, weights  # each is a copy of the model
        self._learner.set_weights(best)
        return best is not self._old

    def _best_rate(self, held_out: Sequence[Example]) -> float:
        """A few updates at each, up or down from the first for as long as that helps.

        A long training gathers more noise than a trial, so it takes the rate below the best.
        """
        batches = (self._epoch() * _TRIAL_UPDATES)[:_TRIAL_UPDATES]
        losses: dict[int, float] = {}
        power = 0
        while power not in losses and len(losses) < _MOST_RATES:
            rate = self._pace.first_rate * _RATE_FACTOR**power
            self._bounded(self._train(batches, rate, self._start(), "finding the rate"), MOST_DRIFT)
            losses[power] = self._learner.mean_loss(held_out)
            best = min(losses, key=losses.__getitem__)
            power = best - 1 if best + 1 in losses else best + 1
        return float(self._pace.first_rate * _RATE_FACTOR ** (best - 1))

    def _start(self) -> RelativeSGD:
        self._learner.set_weights(self._old)
        return RelativeSGD(self._learner.parameters)

    def _train(
        self, batches: Sequence[Sequence[Example]], rate: float, optimizer: RelativeSGD, label: str
    ) -> list[Tensor]:
        """Returns the mean of the weights, in which an update counts by how late it is."""
        learner = self._learner
        mean = learner.weights()
        learner.network.train()
        for done, batch in enumerate(with_progress(batches, label, len(batches), "updates")):
            loss = learner.losses(batch).sum() / sum(len(target) for _, target in batch)
            loss = loss + self._pace.replay_weight * self._replay.loss(learner)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step(rate)
            for each, weights in zip(mean, learner.parameters, strict=True):
                each.lerp_(weights.detach(), 2 / (done + 2))
        return mean

    def _bounded(self, weights: Sequence[Tensor], most_drift: float) -> Sequence[Tensor]:
        """Moved back toward the old weights until the drift is within bounds. It sets them too."""
        if not all(each.isfinite().all() for each in weights):
            weights = self._old
        self._learner.set_weights(weights)
        while (drift := self._drift()) > most_drift:
            share = 0.97 * most_drift / drift  # the drift is about in proportion to the distance
            weights = [old.lerp(new, share) for old, new in zip(self._old, weights, strict=True)]
            self._learner.set_weights(weights)
        return weights


def _exp(loss: float) -> float:
    return float(torch.tensor(loss).exp())  # which cannot overflow
