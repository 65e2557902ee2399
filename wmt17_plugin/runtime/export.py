"""Exporting a network as graphs for ONNX Runtime, by tracing the plain modules.

So the network is written once, and an edit to it takes effect. A trace can be wrong without a word,
as when an edit branches on a value. So the graphs then translate a batch of another shape, and the
plain modules must give those translations the same scores.

An *entry* is a line of the dictionary, counted after <s>, <pad>, </s> and <unk>. With the case
factor, a *word* stands for all casings of an entry. All graphs read `weights.bin`.

- `encoder` takes `sources`, a padded row of entries for each sentence, with </s>. It gives the
  attention's memory and the first states.
- `step` takes those, and each hypothesis' last entry and the row of its state, as `entries` and
  `parents`. `grid` has a row of hypotheses for each sentence, and `places` says where each stands
  in it. It gives `attention`, and each state as `next_NAME`.
- `words` takes the state `attentional` as `features`, and gives each word's probability.
- `cases` takes `features`, and `words` with the `rows` that they continue. It gives each word's
  entries as `variants`, and their `log_probs`. A model without the case factor has none.
- `own` and `shortlist` serve only our shortlist.

This uses torch's tracing exporter. Its newer one needs seconds for each graph, which every model
folder and every scored epoch would pay.
"""

import copy
import hashlib
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.model.attention import Memory
from wmt17_plugin.model.decoder import DecoderState
from wmt17_plugin.model.encoder import SummedEncoder
from wmt17_plugin.model.network import Network
from wmt17_plugin.model.output import FactoredOutput
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.runtime import cache, graphs
from wmt17_plugin.runtime.graphs import COMMON, Graphs, is_network_patched, key_of, write_index
from wmt17_plugin.runtime.session import RuntimeBackend
from wmt17_plugin.search.beam_search import SearchOptions, search
from wmt17_plugin.text.encoder import EOS, PAD, UNK

_TOLERANCE = 1e-3  # of a log probability, and of an attention weight
_TRACED = [[UNK, 0, EOS], [0, EOS, PAD]]
_CHECKED = [[0, EOS, PAD, PAD, PAD], [UNK, 0, 0, UNK, EOS], [PAD, PAD, UNK, 0, EOS]]
_one_at_a_time = Lock()  # the exporter keeps its state in globals


class ExportError(UserError):
    """The network has no graphs, and so is run by torch."""


def key_of_weights(weights: Iterable[Tensor], *more: object) -> str:
    """For a model in memory, whatever file it came from. `more` is what else makes the model."""
    digest = hashlib.sha256()
    for tensor in weights:
        digest.update(tensor.detach().contiguous().numpy().data)
    return key_of([digest.hexdigest(), *more])


def key_of_network(network: Network) -> str:
    module = nn.ModuleList(network)
    options = vars(network.decoder.options) | {"precision": None, "implementation": None}
    return key_of_weights([*module.parameters(), *module.buffers()], options)


def cached_graphs(network: Network, key: str) -> Graphs | None:
    """Export into the cache. None, with a notice, if the network cannot be exported."""
    try:
        write = partial(export_graphs, network, [key])
        return cache.made(key, write, partial(Graphs.open, key=key))
    except ExportError as error:
        warn_once(f"{error} So torch runs it, which is slower.")
        return None


@torch.no_grad()
def export_graphs(network: Network, keys: Sequence[str], out: Path) -> None:
    """Fill the folder `out`. The network may be of the tuned modules, and stays as it is."""
    module = _plain_twin(network)
    network = Network(*module)
    words, factored = network.output.words.out_features, isinstance(network.output, FactoredOutput)
    try:
        from wmt17_plugin.runtime.lowering import write_graphs  # a GPU's setup may have no onnx

        if is_network_patched():
            raise ValueError("its code was changed while this program ran")
        weights = {name: each.numpy() for name, each in module.state_dict().items()}
        layout = write_graphs(dict(_traces(network)), weights | {COMMON: np.ones(words, bool)}, out)
        write_index(out, keys, layout, words, factored)
        _check(network, cast(Graphs, Graphs.open(out, keys[0])))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # an edited module may raise anything
        cause = " ".join(str(error).split())[:200]
        raise ExportError(f"The network cannot be exported to ONNX ({cause}).") from error


def _plain_twin(network: Network) -> nn.ModuleList:
    """Of the plain classes, from which the tuned ones derive. It shares the network's weights."""
    module = nn.ModuleList(network)
    twin = copy.deepcopy(module, {id(each): each for each in module.parameters()})
    for each in twin.modules():
        if type(each).__module__.startswith("wmt17_plugin.fast."):
            each.__class__ = type(each).__bases__[0]
    return twin.eval()


def _traces(network: Network) -> Iterator[tuple[str, bytes]]:
    """Each graph, with its weights still as inputs. The module says what each computes."""
    (encoder, decoder, output), layers = network, range(len(network.decoder.layers))
    state = ["attentional", *(f"{kind}{n}" for kind in ("hidden", "cell") for n in layers)]
    padded = copy.copy(encoder)
    padded.__class__ = _PaddedEncoder

    def encode(sources: Tensor) -> list[Tensor]:
        source = padded(sources, sources == PAD)
        hidden, cell, attentional, _ = decoder.start(source)
        memory = decoder.attention.prepare(source.states, source.padding)
        return [*memory, *(each.clone() for each in (attentional, *hidden, *cell))]

    def step(entries: Tensor, parents: Tensor, grid: Tensor, places: Tensor, *rest: Tensor) -> Any:
        memory = Memory(*rest[: -len(state)])
        attentional, *others = (each[parents] for each in rest[-len(state) :])
        hidden, cell = others[: len(layers)], others[len(layers) :]
        # The first layer multiplies each word once, and with `lowering` each parent's state once.
        words, word_of = entries.unique(return_inverse=True)
        parents, parent_of = parents.unique(return_inverse=True)
        attentional, hidden[0] = (each[parents][parent_of] for each in rest[-len(state) :][:2])
        before = DecoderState(hidden, cell, attentional, [None for _ in layers])
        with ExitStack() as hooks:  # attention needs equally many rows for every sentence
            into_grid = lambda _, given: (given[0][grid.flatten()], *given[1:])  # noqa: E731
            hooks.enter_context(decoder.attention.register_forward_pre_hook(into_grid))
            out_of_grid = lambda _, __, found: [each[places] for each in found]  # noqa: E731
            hooks.enter_context(decoder.attention.register_forward_hook(out_of_grid))
            gates = decoder.embedding_gates(decoder.embed(words))[word_of]
            after, attention = decoder.step(gates, before, memory)
        return [attention, after.attentional, *after.hidden, *after.cell]

    def cases(features: Tensor, rows: Tensor, words: Tensor) -> list[Tensor]:
        assert isinstance(output, FactoredOutput)
        log_probs = output.case_log_probs(output.case_logits(features)[rows], words)
        return [log_probs, output.table.variants[words]]

    trace, sources = partial(_traced, nn.ModuleList(network)), torch.tensor(_TRACED)
    read = dict(zip([*Memory._fields, *state], encode(sources), strict=True))
    rows, features = torch.tensor([0, 0, 1, 1]), {"features": read["attentional"]}
    layout = {"grid": torch.arange(4).view(2, 2), "places": torch.arange(4)}
    yield "encoder", trace(encode, {"sources": sources}, [*read])
    inputs = {"entries": rows + EOS, "parents": rows, **layout, **read}
    yield "step", trace(step, inputs, ["attention", *(f"next_{name}" for name in state)])
    words = trace(lambda each: [output.words.log_probs(each).exp()], features, ["probabilities"])
    yield from ((part, words) for part in ("words", "own", "shortlist"))
    if isinstance(output, FactoredOutput):
        inputs = features | {"rows": rows, "words": rows + EOS}
        yield "cases", trace(cases, inputs, ["log_probs", "variants"])


def _traced(
    module: nn.Module, function: Callable[..., Any], inputs: dict[str, Tensor], outputs: list[str]
) -> bytes:
    module.forward, stream = function, io.BytesIO()
    with _one_at_a_time, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a trace may be wrong, which `_check` looks into
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            stream,  # type: ignore[arg-type]
            input_names=[*inputs],
            output_names=outputs,
            dynamic_axes={name: [*range(each.dim())] for name, each in inputs.items()},
            opset_version=graphs.OPSET,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            autograd_inlining=False,
        )
    return stream.getvalue()


class _PaddedEncoder(SummedEncoder):
    """A packed batch has a length for each step, which no trace can follow.

    Here every sentence runs for all S steps. It meets its padding last, where that does no harm.
    """

    def _read(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, real: Tensor, reverse: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        (size, width), sentences = rows.shape, torch.arange(rows.size(0))
        columns = torch.arange(width)
        order = ((-columns if reverse else columns) + 2 * width * (~real).long()).argsort(1)
        last = (real.long().sum(1) - 1) * size + sentences

        def run_layer(inputs: Tensor, _: Any, weights: Any, zeros: Tensor, __: bool) -> Any:
            input_weight, weight, input_bias, bias = weights
            gates = nn.functional.linear(inputs, input_weight, input_bias + bias)
            states = _Recurrence.apply(gates.view(width, size, -1), weight, zeros)
            hidden, cell = (each.flatten(0, 1) for each in states)
            return hidden, hidden[last], cell[last]

        self.run_layer = run_layer  # type: ignore[assignment]
        in_order = rows.gather(1, order).T.flatten()
        outputs, *finals = self.run_stack(stack, embedded, in_order, [size])
        states = outputs[order.argsort(1) * size + sentences[:, None]] * real[..., None].float()
        return states, finals[0].transpose(0, 1), finals[1].transpose(0, 1)


class _Recurrence(torch.autograd.Function):
    """The inputs' share of the gates [S, B, 4H] -> every h and c. `lowering` writes the loop."""

    @staticmethod
    def forward(_: Any, gates: Tensor, weight: Tensor, zeros: Tensor) -> tuple[Tensor, Tensor]:
        return zeros.repeat(len(gates), 1, 1), zeros.repeat(len(gates), 1, 1)  # for their shapes

    @staticmethod
    def symbolic(graph: Any, gates: Any, weight: Any, zeros: Any) -> Any:
        states = graph.op(f"wmt17::{graphs.RECURRENCE}", gates, weight, zeros, outputs=2)
        return tuple(each.setType(gates.type().with_sizes([None] * 3)) for each in states)


def _check(network: Network, exported: Graphs) -> None:
    (encoder, decoder, output), sources = network, torch.tensor(_CHECKED)
    options = SearchOptions(beam=2, max_lengths=[3, 2, 3], length_penalty=1.0)
    beams = search(RuntimeBackend([exported], "fp32"), sources.numpy(), options)
    for source, beam in zip(sources, beams, strict=True):
        for tokens, _, token_scores, attention in beam:
            words, previous = torch.tensor(tokens), torch.tensor([[EOS, *tokens[:-1]]])
            read = encoder(source[None], source[None] == PAD)
            features, weights = decoder(previous, Packing.of(previous != PAD), read)
            words = output.table.word_of[words] if isinstance(output, FactoredOutput) else words
            scores = output.words.log_probs(features).gather(1, words[:, None])[:, 0]
            found, expected = np.c_[token_scores, attention], np.c_[scores, weights]
            if not np.allclose(found, expected, atol=_TOLERANCE):
                raise ValueError("its graphs give other scores than the plain modules")
