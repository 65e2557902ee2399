"""Synthetic noise of the kinds that a crawl has, to add to a clean corpus."""

import random
from collections.abc import Callable, Sequence

Pair = tuple[str, ...]


def with_noise(pairs: Sequence[Pair], share: float, seed: int) -> list[Pair]:
    """So that `share` of the result is noise, with as much of each kind."""
    rng = random.Random(seed)
    boilerplate = rng.sample(pairs, 20)

    def figures() -> str:
        return " | ".join(f"{rng.uniform(0, 500):.2f}" for _ in range(rng.randint(3, 6)))

    kinds: list[Callable[[Pair], Pair]] = [
        lambda pair: (pair[0], rng.choice(pairs)[1]),  # misaligned
        lambda pair: (pair[0], pair[0]),  # untranslated
        lambda pair: pair[::-1],  # in the wrong languages
        lambda pair: rng.choice(boilerplate),
        lambda pair: (figures(), figures()),
    ]
    count = round(len(pairs) * share / (1 - share))
    noisy = [
        *pairs,
        *(kinds[n % len(kinds)](pair) for n, pair in enumerate(rng.sample(pairs, count))),
    ]
    rng.shuffle(noisy)
    return noisy
