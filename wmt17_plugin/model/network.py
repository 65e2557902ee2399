"""Putting the parts together, for fairseq's model and for translating without fairseq."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.decoder import FastDecoder
from wmt17_plugin.fast.encoder import FastEncoder
from wmt17_plugin.fast.output import FastFactoredOutput, FastWordSoftmax
from wmt17_plugin.fast.precision import Arithmetic
from wmt17_plugin.model.decoder import InputFeedingDecoder
from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.encoder import SummedEncoder
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.output import (
    FactoredOutput,
    ProjectedSoftmax,
    UnfactoredOutput,
    VariantTable,
    WordSoftmax,
)
from wmt17_plugin.text.case import factor_vocabulary

# First weights: random ones, or a checkpoint's own tensors.


_PAPERS_RANGE = 0.1
_MOST_CELLS_AT_THAT_RANGE = 256  # of a stack with layer norm or residual connections


def weight_range(options: ModelOptions) -> float:
    """Layer norm and residual connections amplify a layer's input, at every step and depth.

    At the paper's size and range, a sentence of 80 pieces would have a gradient of some 1e26.
    """
    if not (options.layer_norm or options.residual):
        return _PAPERS_RANGE
    cells = options.hidden_size * max(options.encoder_layers, options.decoder_layers)
    return _PAPERS_RANGE * min(1, math.sqrt(_MOST_CELLS_AT_THAT_RANGE / cells))


def randomise(parameters: Iterable[Tensor], bound: float = _PAPERS_RANGE) -> None:
    for parameter in parameters:
        nn.init.uniform_(parameter, -bound, bound)


class WithoutWeights(TorchFunctionMode):
    """Modules built inside it leave their weights unwritten, which takes no time and no memory."""

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def adopt(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Use the tensors in place, not copies. Parameters that have none get random values."""
    for name, parameter in module.named_parameters():
        if name in weights and weights[name].shape == parameter.shape:
            parameter.data = weights[name].to(parameter).contiguous()
        else:
            randomise([parameter])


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
