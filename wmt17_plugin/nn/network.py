"""Putting the parts together, for fairseq's model and for translating without fairseq."""

import zlib
from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.decoder import InputFeedingDecoder
from wmt17_plugin.nn.embedding import FactoredEmbedding
from wmt17_plugin.nn.encoder import SummedEncoder
from wmt17_plugin.nn.fast.arithmetic import Arithmetic
from wmt17_plugin.nn.fast.decoder import FastDecoder
from wmt17_plugin.nn.fast.encoder import FastEncoder
from wmt17_plugin.nn.fast.hardware import PRECISIONS
from wmt17_plugin.nn.fast.output import FastFactoredOutput
from wmt17_plugin.nn.fast.softmax import FastWordSoftmax
from wmt17_plugin.nn.output import FactoredOutput, PlainOutput, ProjectedSoftmax, WordSoftmax
from wmt17_plugin.nn.wiring import Wiring
from wmt17_plugin.text.vocabulary import factor_vocabulary

FORMAT_VERSION = 1  # of the weights in a checkpoint
# What a checkpoint means by not naming an option.
UNSTATED_OPTIONS = {
    "embed_dropout": 0.0,
    "variational_dropout": 0.0,
    "residual": False,
    "layer_norm": False,
    "share_decoder_input_output_embed": False,
    "share_all_embeddings": False,
}

_factored = lru_cache(2)(factor_vocabulary)  # the target's is needed twice in each model


class Options(Protocol):
    """The model's flags."""

    encoder_layers: int
    decoder_layers: int
    hidden_size: int
    embed_dim: int
    case_embed_dim: int
    dropout: float
    embed_dropout: float
    variational_dropout: float
    residual: bool
    layer_norm: bool
    no_case_factor: bool
    share_decoder_input_output_embed: bool
    share_all_embeddings: bool
    precision: str
    implementation: str


class Entries(NamedTuple):
    """A dictionary, as the network needs it."""

    symbols: tuple[str, ...]
    reserved: int


class Parts(NamedTuple):
    encoder: SummedEncoder
    decoder: InputFeedingDecoder
    output: FactoredOutput | PlainOutput
    arithmetic: Arithmetic


def build_parts(options: Options, source: Entries, target: Entries) -> Parts:
    _check(options)
    if options.share_all_embeddings and source != target:
        raise UserError(
            "--share-all-embeddings needs one dictionary for both sides. Binarise with "
            "--joined-dictionary, or give --share-decoder-input-output-embed instead."
        )
    # Gradients that fade into denormal numbers slow a CPU many times over.
    torch.set_flush_denormal(True)
    hidden, arithmetic = options.hidden_size, Arithmetic(options.precision)
    wiring = Wiring(*(getattr(options, each.name) for each in fields(Wiring)))
    kinds: tuple[Any, ...] = (SummedEncoder, InputFeedingDecoder, WordSoftmax)
    factored = FactoredOutput
    if options.implementation == "tuned":
        factored = FastFactoredOutput
        tuned = (FastEncoder, FastDecoder, FastWordSoftmax)
        kinds = tuple(partial(kind, arithmetic=arithmetic) for kind in tuned)
    encoder, decoder, softmax = kinds
    reader = encoder(_embedding(options, source), hidden, options.encoder_layers, wiring)
    embedding = reader.embedding if options.share_all_embeddings else _embedding(options, target)
    if options.share_all_embeddings or options.share_decoder_input_output_embed:
        words = embedding.words if isinstance(embedding, FactoredEmbedding) else embedding
        softmax = partial(_tied_softmax, softmax, words)
    return Parts(
        reader,
        decoder(embedding, hidden, options.decoder_layers, wiring),
        PlainOutput(hidden, len(target.symbols), softmax)
        if options.no_case_factor
        else factored(hidden, _factored(*target), softmax),
        arithmetic,
    )


def dictionary_checksum(symbols: Sequence[str]) -> int:
    return zlib.crc32("\n".join(symbols).encode())


def _embedding(options: Options, entries: Entries) -> FactoredEmbedding | nn.Embedding:
    if options.no_case_factor:
        return nn.Embedding(len(entries.symbols), options.embed_dim)
    return FactoredEmbedding(_factored(*entries), options.embed_dim, options.case_embed_dim)


def _tied_softmax(
    kind: type[WordSoftmax], embedding: nn.Embedding, hidden_size: int, words: int
) -> WordSoftmax | ProjectedSoftmax:
    softmax = kind(embedding.embedding_dim, words)
    softmax.weight = embedding.weight
    return softmax if softmax.in_features == hidden_size else ProjectedSoftmax(hidden_size, softmax)


def _check(options: Options) -> None:
    for name in ("encoder_layers", "decoder_layers", "hidden_size", "embed_dim", "case_embed_dim"):
        if getattr(options, name) < 1:
            raise UserError(f"--{name.replace('_', '-')} must be 1 or more.")
    for name in ("dropout", "embed_dropout", "variational_dropout"):
        if not 0 <= getattr(options, name) < 1:
            raise UserError(f"--{name.replace('_', '-')} must be at least 0 and below 1.")
    for name, choices in (("precision", PRECISIONS), ("implementation", ("tuned", "plain"))):
        if getattr(options, name) not in choices:
            raise UserError(
                f"The {name} is {getattr(options, name)!r}. Use {' or '.join(choices)}."
            )
    if options.implementation == "plain" and options.precision not in ("fp32", "auto"):
        raise UserError(
            f"The plain implementation has no {options.precision}. Set the precision to fp32, or "
            "the implementation to tuned."
        )
