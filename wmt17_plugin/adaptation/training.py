"""The two ways of fine-tuning: the paper's plain SGD, and the guarded training.

The guarded training finds its own learning rate, stops when the gain does, and forgets little.
Three things guard the old domain. Every update also trains on replay data. The weights that count
are the mean over the last updates, which is free of their noise. And that mean is pulled back
toward the old weights until the drift is within a bound.
"""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from wmt17_plugin.adaptation.learner import Learner, epoch_of
from wmt17_plugin.adaptation.replay import Drift, replay_data, replay_losses
from wmt17_plugin.adaptation.request import Request
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.optim.divergence import LEAP
from wmt17_plugin.translation.backends import Example, load_model

_PAPERS_EPOCHS, _PAPERS_BATCH_SIZE, _PAPERS_CLIP_NORM = 1, 64, 5.0
_EXAMPLES_MONITORED = 300  # for divergence

MOST_DRIFT, MOST_UNVALIDATED_DRIFT = 0.14, 0.08
_MOST_EPOCHS, _UNVALIDATED_EPOCHS = 8, 2
_LR_FACTOR, _MOST_TRIALS, _TRIAL_UPDATES = 2.5, 5, 8
_LEAST_GAIN = 0.02  # of an epoch, as a share of the held-out loss
_SMALLEST_BATCH, _LARGEST_BATCH, _UPDATES_AN_EPOCH = 4, 32, 24
_FEWEST_REPLAYED, _MOST_REPLAYED, _SMALLEST_REPLAY_BATCH = 500, 20_000, 8  # sentences
_MOMENTUM = 0.9
_LEAST_SIZE = 0.02  # of a weight in `RelativeSGD`, or a bias that is still near zero could not move


class Pace(NamedTuple):
    first_lr: float
    replay_weight: float


WITH_REFERENCES = Pace(0.002, 2.0)
# What a model gains from its own output is slight: a faster pace or a heavier replay would undo it.
ON_OWN_OUTPUT = Pace(0.0004, 0.7)


def train_by_plain_sgd(
    learner: Learner, examples: Sequence[Example], lr: float, request: Request
) -> str | None:
    """As `fairseq-train --sentence-avg --clip-norm 5`. If it diverges, returns how that showed."""
    monitored = examples[:: 1 + len(examples) // _EXAMPLES_MONITORED]
    before, rng = learner.mean_loss(monitored), random.Random(request.seed)
    size, epochs = request.batch_size or _PAPERS_BATCH_SIZE, request.epochs or _PAPERS_EPOCHS
    batches = [batch for _ in range(epochs) for batch in epoch_of(examples, size, rng)]
    torch.manual_seed(request.seed)
    network = learner.model.network.train()
    for batch in with_progress(batches, "training", len(batches), unit="updates"):
        network.zero_grad()
        learner.model.losses(batch).mean().backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(learner.parameters, _PAPERS_CLIP_NORM).isfinite():
            return "a gradient was not finite"
        with torch.no_grad():  # by hand, since torch takes seconds to make its first optimizer
            for parameter in learner.parameters:
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=lr)
    after = learner.mean_loss(monitored)
    if after <= before + math.log(LEAP):
        return None
    old, new = _exp(before), _exp(after)
    return f"the perplexity of its own training pairs rose from {old:.3g} to {new:.3g}"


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
        self,
        learner: Learner,
        examples: Sequence[Example],
        pace: Pace,
        drift: Drift,
        request: Request,
    ) -> None:
        self._learner, self._pace, self._drift, self._epochs = learner, pace, drift, request.epochs
        self._old, rng = learner.weights(), random.Random(request.seed)
        # Few pairs get small batches, so that an epoch still has some updates.
        size = request.batch_size or min(
            max(len(examples) // _UPDATES_AN_EPOCH, _SMALLEST_BATCH), _LARGEST_BATCH
        )
        self._epoch = partial(epoch_of, examples, size, rng)
        sentences = min(max(len(examples), _FEWEST_REPLAYED), _MOST_REPLAYED)
        replayed = replay_data(learner.start, sentences, request.seed, request.device)
        teacher = load_model([learner.start], None, request.precision, request.device)
        replay_size = max(size // 2, _SMALLEST_REPLAY_BATCH)
        self._replay_losses = replay_losses(learner.model, teacher, replayed, replay_size, rng)
        torch.manual_seed(request.seed)

    def run(self, held_out: Sequence[Example], say: Callable[[str], object]) -> bool:
        """Leaves the learner at its best epoch, and returns whether any beat the old weights.

        After an epoch that gains little comes a last one, at a lower learning rate. A given number
        of epochs is done in full, and the last one counts as the best.
        """
        if not held_out:
            self._train_without_validation()
            return True
        best: Sequence[Tensor] = self._old
        least_loss, lr = self._learner.mean_loss(held_out), self._find_lr(held_out)
        optimizer, last = self._start(), self._epochs or _MOST_EPOCHS
        for epoch in count(1):
            mean = self._train(self._epoch(), lr, optimizer, f"epoch {epoch}")
            trained = self._learner.weights()
            weights, loss = self._bounded(mean, MOST_DRIFT), self._learner.mean_loss(held_out)
            say(f"Epoch {epoch}, learning rate {lr:.2g}: held-out perplexity {_exp(loss):.2f}")
            if not loss < least_loss * (1 - _LEAST_GAIN):
                lr, last = lr / _LR_FACTOR, self._epochs or min(last, epoch + 1)
            elif weights is not mean:  # much of the drift was the updates' noise
                lr /= _LR_FACTOR**0.5
            if loss < least_loss or self._epochs:
                best, least_loss = weights, loss
            if epoch == last:
                break
            if weights is mean:  # otherwise it goes on from the bound
                self._learner.set_weights(trained)
            del mean, trained, weights  # each is a copy of the model
        self._learner.set_weights(best)
        return best is not self._old

    def _train_without_validation(self) -> None:
        """With nothing to measure a gain by, train a little, at a cautious learning rate."""
        epochs = range(self._epochs or _UNVALIDATED_EPOCHS)
        batches = [batch for _ in epochs for batch in self._epoch()]
        mean = self._train(batches, self._pace.first_lr, self._start(), "training")
        self._bounded(mean, MOST_UNVALIDATED_DRIFT)

    def _find_lr(self, held_out: Sequence[Example]) -> float:
        """Try a few updates at each learning rate, up or down from the first while that helps.

        A long training gathers more noise than a trial, so it takes the one below the best.
        """
        batches = (self._epoch() * _TRIAL_UPDATES)[:_TRIAL_UPDATES]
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
            loss = loss + self._pace.replay_weight * next(self._replay_losses)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step(lr)
            for each, weights in zip(mean, self._learner.parameters, strict=True):
                each.lerp_(weights.detach(), 2 / (done + 2))
        return mean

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


def _exp(loss: float) -> float:
    return float(torch.tensor(loss).exp())  # which, unlike math.exp, raises no OverflowError
