"""Putting the parts together, for fairseq's model and for translating without fairseq."""

import zlib
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.decoder import InputFeedingDecoder
from wmt17_plugin.nn.embedding import FactoredEmbedding
from wmt17_plugin.nn.encoder import SummedEncoder
from wmt17_plugin.nn.fast.arithmetic import Arithmetic
from wmt17_plugin.nn.fast.decoder import FastDecoder
from wmt17_plugin.nn.fast.encoder import FastEncoder
from wmt17_plugin.nn.fast.output import FastFactoredOutput
from wmt17_plugin.nn.fast.softmax import FastWordSoftmax
from wmt17_plugin.nn.options import ModelOptions
from wmt17_plugin.nn.output import FactoredOutput, ProjectedSoftmax, UnfactoredOutput, WordSoftmax
from wmt17_plugin.nn.variants import VariantTable
from wmt17_plugin.text.vocabulary import factor_vocabulary

FORMAT_VERSION = 1  # of the weights in a checkpoint

_factored = lru_cache(2)(factor_vocabulary)  # the target's is needed twice in each model


class Entries(NamedTuple):
    """A dictionary, as the network needs it."""

    symbols: tuple[str, ...]
    reserved: int  # how many special symbols, such as <pad>, come first


class Parts(NamedTuple):
    encoder: SummedEncoder
    decoder: InputFeedingDecoder
    output: FactoredOutput | UnfactoredOutput
    arithmetic: Arithmetic


def build_parts(options: ModelOptions, source: Entries, target: Entries) -> Parts:
    """Pass the options through `self_check.checked` first, or the tuned path may be out of date."""
    if options.share_all_embeddings and source != target:
        raise UserError(
            "--share-all-embeddings needs one dictionary for both sides. Binarise with "
            "--joined-dictionary, or give --share-decoder-input-output-embed instead."
        )
    # Gradients that fade into denormal numbers slow a CPU many times over.
    torch.set_flush_denormal(True)
    arithmetic = Arithmetic(options.precision)
    make_encoder, make_decoder, make_softmax, make_output = _classes(options, arithmetic)
    encoder = make_encoder(options, _embedding(options, source))
    embedding = encoder.embedding if options.share_all_embeddings else _embedding(options, target)
    decoder = make_decoder(options, embedding)

    words = embedding.words if isinstance(embedding, FactoredEmbedding) else embedding
    is_tied = options.share_all_embeddings or options.share_decoder_input_output_embed
    width = options.embed_dim if is_tied else options.hidden_size
    softmax = make_softmax(options, width, words.num_embeddings)
    if is_tied:
        softmax.weight = words.weight
    if width != options.hidden_size:
        softmax = ProjectedSoftmax(options, softmax)
    if options.no_case_factor:
        return Parts(encoder, decoder, UnfactoredOutput(options, softmax), arithmetic)
    output = make_output(options, VariantTable(_factored(*target)), softmax)
    return Parts(encoder, decoder, output, arithmetic)


def dictionary_checksum(symbols: Sequence[str]) -> int:
    return zlib.crc32("\n".join(symbols).encode())


def _classes(options: ModelOptions, arithmetic: Arithmetic) -> tuple[Any, ...]:
    if options.implementation == "plain":
        return SummedEncoder, InputFeedingDecoder, WordSoftmax, FactoredOutput
    tuned = (FastEncoder, FastDecoder, FastWordSoftmax)
    return *(partial(each, arithmetic=arithmetic) for each in tuned), FastFactoredOutput


def _embedding(options: ModelOptions, entries: Entries) -> FactoredEmbedding | nn.Embedding:
    if options.no_case_factor:
        return nn.Embedding(len(entries.symbols), options.embed_dim)
    return FactoredEmbedding(options, _factored(*entries))
