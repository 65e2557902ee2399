"""The whole network: its parts put together, and their first weights."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.decoder import InputFeedingDecoder
from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.encoder import SummedEncoder
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.output import FactoredOutput, Output, UnfactoredOutput, word_softmax
from wmt17_plugin.text.case import factor_vocabulary

FORMAT_VERSION = 1  # of the weights in a checkpoint

_PAPERS_RANGE = 0.1  # of the first weights
_MOST_CELLS_AT_THAT_RANGE = 256  # of a stack with layer norm or residual connections

_factored = lru_cache(2)(factor_vocabulary)  # the target's is needed twice in each model


class Entries(NamedTuple):
    """A dictionary, as the network needs it."""

    symbols: tuple[str, ...]
    reserved: int  # how many special symbols, such as <pad>, come first


class Network(NamedTuple):
    encoder: SummedEncoder
    decoder: InputFeedingDecoder
    output: Output


def plain_network(options: ModelOptions, source: Entries, target: Entries) -> Network:
    """The plain modules, whatever `options.implementation` says. `fast.network` builds on this."""
    if options.share_all_embeddings and source != target:
        raise UserError(
            "--share-all-embeddings needs one dictionary for both sides. Binarise with "
            "--joined-dictionary, or give --share-decoder-input-output-embed instead."
        )
    encoder = SummedEncoder(options, _embedding(options, source))
    embedding = encoder.embedding if options.share_all_embeddings else _embedding(options, target)
    decoder = InputFeedingDecoder(options, embedding)
    words = embedding.words if isinstance(embedding, FactoredEmbedding) else embedding
    softmax = word_softmax(options, words)
    if options.no_case_factor:
        return Network(encoder, decoder, UnfactoredOutput(options, softmax))
    return Network(encoder, decoder, FactoredOutput(options, _factored(*target), softmax))


def _embedding(options: ModelOptions, entries: Entries) -> FactoredEmbedding | nn.Embedding:
    if options.no_case_factor:
        return nn.Embedding(len(entries.symbols), options.embed_dim)
    return FactoredEmbedding(options, _factored(*entries))


def weight_range(options: ModelOptions) -> float:
    """The bound of the first weights, which is the paper's unless the gradients would explode.

    Layer norm and residual connections amplify a layer's input at every step and depth. At the
    paper's size and range, a sentence of 80 subwords would then have a gradient of some 1e26.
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
    """Use a checkpoint's tensors without copying them. Parameters that it lacks become random."""
    for name, parameter in module.named_parameters():
        if name in weights and weights[name].shape == parameter.shape:
            parameter.data = weights[name].to(parameter).contiguous()
        else:
            randomise([parameter])
