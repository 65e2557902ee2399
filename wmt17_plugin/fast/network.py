"""Building a network from the tuned modules, once they have passed the self-check.

The tuned modules repeat much of the plain ones' arithmetic, so they would hide an edit to those, or
a new option. Whenever a model is built, a tiny one with the same options is therefore run both
ways, in validation, search and training. If the results differ, the plain modules are used.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from threading import Lock, Thread

import torch
from torch import Tensor, nn

from wmt17_plugin.errors import warn_once
from wmt17_plugin.fast.decoder import FastDecoder
from wmt17_plugin.fast.encoder import FastEncoder
from wmt17_plugin.fast.output import FastFactoredOutput, FastWordSoftmax
from wmt17_plugin.fast.precision import Precision
from wmt17_plugin.model.encoder import EncodedSource
from wmt17_plugin.model.network import Entries, Network, plain_network
from wmt17_plugin.model.options import FALLBACK_NOTICE, ModelOptions
from wmt17_plugin.model.packing import Packing

# Each plain class's tuned subclass, which adds no parameters.
_TWINS = {
    twin.__base__: twin for twin in (FastEncoder, FastDecoder, FastWordSoftmax, FastFactoredOutput)
}

TOLERANCE = 1e-4  # of a tensor's largest value. The two paths round differently
# Depth and dropout magnify that rounding, until it would look like an edit.
_LIMITS: dict[str, float] = {"encoder_layers": 4, "decoder_layers": 4}
_LIMITS |= {"dropout": 0.3, "embed_dropout": 0.3, "variational_dropout": 0.3}
_DICTIONARY = Entries(("<pad>", "</s>", "a", "A", "b", "cd", "Cd", "CD", "."), reserved=2)
_SOURCE = [[3, 8, 1, 0], [6, 2, 4, 1], [7, 1, 0, 0]]  # 0 is padding
_PREVIOUS, _TARGET = [[1, 6, 0], [1, 3, 5], [1, 0, 0]], [[6, 1, 0], [3, 5, 1], [1, 0, 0]]
_LONG_SOURCE, _STATE_SCALES = 200, [[[1.0]], [[10.0]], [[100.0]]]
_one_at_a_time = Lock()  # a check borrows the process's random generator


def build_network(
    options: ModelOptions, source: Entries, target: Entries
) -> tuple[Network, Precision]:
    """The network that the options ask for, and the precision that its tuned modules share."""
    return _built(checked(options), source, target)


def _built(options: ModelOptions, source: Entries, target: Entries) -> tuple[Network, Precision]:
    torch.set_flush_denormal(True)  # gradients that fade into such numbers slow a CPU many times
    network, precision = plain_network(options, source, target), Precision(options.precision)
    for module in nn.ModuleList(network).modules():
        if options.implementation == "tuned" and type(module) in _TWINS:
            module.__class__ = _TWINS[type(module)]
            module.precision = precision  # type: ignore[assignment]
    return network, precision


def checked(options: ModelOptions) -> ModelOptions:
    """The options to build a model with: these, or the plain modules' if the tuned path differs."""
    if options.implementation == "plain":
        return options
    with _one_at_a_time:
        difference = _difference(_tiny(options))
    if difference is None:
        return options
    warn_once(
        f"{FALLBACK_NOTICE} ({difference}), so the slower plain modules are used, in fp32. Make "
        "the same change in wmt17_plugin/fast, or set the implementation to plain."
    )
    return replace(options, implementation="plain", precision="fp32")


def _tiny(options: ModelOptions) -> ModelOptions:
    limited = {name: min(getattr(options, name), most) for name, most in _LIMITS.items()}
    return replace(
        options.updated(limited),
        hidden_size=16,
        embed_dim=16 if options.embed_dim == options.hidden_size else 12,  # for tied weights
        precision="fp32",
    )


@cache
def _difference(options: ModelOptions) -> str | None:
    """Where the two paths first differ, in words for the notice, or None.

    They run in a new thread, which no_grad, autocast and the caller's other modes do not reach.
    """
    differences: list[str] = []

    def compare() -> None:
        try:
            plain = dict(_results(replace(options, implementation="plain")))
            differences.extend(
                at for at, found in _results(options) if not _agree(found, plain[at])
            )
        except Exception as error:  # such as the tuned path using a weight that is gone
            differences.append(f"{type(error).__name__}: {error}".splitlines()[0])

    with torch.random.fork_rng(devices=[]):
        thread = Thread(target=compare)
        thread.start()
        thread.join()
    return differences[0] if differences else None


def _results(options: ModelOptions) -> Iterator[tuple[str, list[Tensor]]]:
    """What a tiny model computes in validation, search and training, with words for the notice."""
    (encoder, decoder, output), precision = _built(options, _DICTIONARY, _DICTIONARY)
    precision.keeps_freed_memory = False  # or the check would change malloc's settings
    model = nn.ModuleList([encoder, decoder, output])
    torch.default_generator.manual_seed(0)  # both paths get the same weights and dropout masks
    weights = [nn.init.uniform_(each, -0.3, 0.3) for each in model.parameters()]
    source, previous, target = map(torch.tensor, (_SOURCE, _PREVIOUS, _TARGET))
    packing = Packing.of(target != 0)

    def teacher_forcing(encoded: EncodedSource) -> list[Tensor]:
        features, attention = decoder(previous, packing, encoded)
        scores = output.target_log_probs(features, packing.pack(target), with_total=True)
        return [attention, output(features), *(each for each in scores if each is not None)]

    with torch.no_grad():
        model.eval()
        encoded = encoder(source, source == 0)
        yield "in the encoder", [encoded.states, encoded.hidden, encoded.cell]
        yield "in the decoder or the output layer", teacher_forcing(encoded)
        stepper = decoder.stepper(encoded)
        steps = [*stepper.step(previous[:, 0])]
        stepper.keep_hypotheses(torch.tensor([0, 0, 2, 2]))  # a beam of two, for two sentences
        stepper.keep_sentences(torch.tensor([0, 2]))
        steps += stepper.step(torch.tensor([2, 6, 6, 8]))
        yield "in the search", steps
        # A trained model meets long sources, and attention scores far above a tiny one's.
        states = torch.randn(3, _LONG_SOURCE, options.hidden_size) * torch.tensor(_STATE_SCALES)
        long = encoded._replace(
            states=states, padding=torch.zeros(3, _LONG_SOURCE, dtype=torch.bool)
        )
        yield "in the attention", [decoder.stepper(long).step(previous[:, 0])[1]]
    model.train()
    results = teacher_forcing(encoder(source, source == 0))
    yield "in training", results
    torch.stack([each.square().mean() for each in results]).sum().backward()
    yield "in the gradients", [each.grad for each in weights if each.grad is not None]


def _agree(tuned: list[Tensor], plain: list[Tensor]) -> bool:
    return [each.shape for each in tuned] == [each.shape for each in plain] and all(
        (found - expected).abs().max() <= TOLERANCE * expected.abs().max().clamp(min=1)
        for found, expected in zip(tuned, plain, strict=True)
    )
