"""Turning a traced graph into one that ONNX Runtime runs quickly.

A trace has its weights as inputs, its linear layers as `Gemm`, and a mark in place of each LSTM
layer's loop. `write_graphs` puts the weights into a file that all graphs share, and writes out the
loops. It can also give every linear layer a form in int8, and the last one a form for a shortlist.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wmt17_plugin.runtime.graphs import COMMON, OPSET, RECURRENCE, WEIGHTS, Layout, Place
from wmt17_plugin.search.shortlist import NO_WORD

# A CPU without VNNI adds pairs of products in 16 bits, which weights of 8 bits would overflow. With
# 7 bits, one graph gives the same sums on every CPU.
_LEVELS = 63
_UNSIGNED_ZERO = np.uint8(128)
_LARGEST_BOUND = 2  # that of the encoder's sums. Values stay far within a larger one
# The bound of an operator's first output, from those of its inputs.
_BOUND_RULES: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys(("Tanh", "Sigmoid", RECURRENCE), lambda _: 1.0),
    **dict.fromkeys(("Gather", "Reshape", "Flatten", "Transpose", "Identity"), itemgetter(0)),
    **dict.fromkeys(("Split", "Slice", "Squeeze", "Unsqueeze"), itemgetter(0)),
    "Concat": max,
    "Add": sum,
    "Mul": math.prod,
}
_ALIGNMENT = 64  # bytes

Bounds = dict[str, float]


def write_graphs(traced: dict[str, bytes], weights: dict[str, NDArray[Any]], out: Path) -> Layout:
    """Returns where each graph's weights are in their file."""
    traces = {part: onnx.load_from_string(each).graph for part, each in traced.items()}
    # A state comes from the encoder at first, and then from the step before.
    first, later = (_bounds_in(traces[part], {}) for part in ("encoder", "step"))
    known = {x.name: max(first[x.name], later[f"next_{x.name}"]) for x in traces["encoder"].output}
    known["features"] = later["next_attentional"]
    with (out / WEIGHTS).open("wb") as stream:
        file, layout = WeightFile(stream, weights), Layout()
        for (part, trace), precision in product(traces.items(), ("fp32", "int8")):
            model, name = _lowered(trace, known, file, part, precision), f"{part}.{precision}.onnx"
            (out / name).write_bytes(model.SerializeToString())
            layout[name] = {each.name: file.places[each.name] for each in model.graph.initializer}
    return layout


class WeightFile:
    """Each weight is written once in each form that a graph asks for."""

    def __init__(self, stream: BinaryIO, weights: dict[str, NDArray[Any]]) -> None:
        self._stream, self.weights = stream, weights
        self._written: dict[str, TensorProto] = {}
        self.places: dict[str, Place] = {}

    def tensor(self, name: str) -> TensorProto:
        """`name` is a weight's, perhaps with a colon and a form."""
        if name not in self._written:
            weight, _, form = name.partition(":")
            values = np.ascontiguousarray(_in_form(self.weights[weight], form))
            self._stream.write(bytes(-self._stream.tell() % _ALIGNMENT))
            place = {"location": WEIGHTS, "offset": self._stream.tell(), "length": values.nbytes}
            self.places[name] = values.shape, values.dtype.name, self._stream.tell()
            self._stream.write(values.data)
            self._written[name] = TensorProto(
                name=name,
                dims=values.shape,
                data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": str(each)} for key, each in place.items()],
            )
        return self._written[name]


def _in_form(weight: NDArray[Any], form: str) -> NDArray[Any]:
    """As it is; or in int8, with a scale for each output, by columns or by rows without a sign."""
    if not form:
        return weight
    scales: NDArray[Any] = np.maximum(weight.max(1), -weight.min(1)).clip(1e-12) / _LEVELS
    if form == "scales":
        return scales
    with np.errstate(invalid="ignore"):  # the search reports weights that are not numbers
        levels: NDArray[np.int8] = np.rint(weight / scales[:, None]).astype(np.int8)
    return levels.T if form == "columns" else (levels + _LEVELS).view(np.uint8)


def _bounds_in(graph: GraphProto, known: Bounds) -> Bounds:
    """How far from zero each value can be, as the operators and the `known` inputs show."""
    bounds = defaultdict(lambda: math.inf, known)
    for node in graph.node:
        if rule := _BOUND_RULES.get(node.op_type):
            outputs = node.output[:1] if node.op_type == RECURRENCE else node.output  # h, not c
            bounds |= dict.fromkeys(outputs, rule([bounds[x] for x in node.input]))
        elif node.op_type == "ConstantOfShape":
            bounds[node.output[0]] = abs(numpy_helper.to_array(node.attribute[0].t).item())
    return bounds


def _lowered(
    traced: GraphProto, known: Bounds, file: WeightFile, part: str, precision: str
) -> onnx.ModelProto:
    """`known` are the bounds of its inputs. The casings' layer is too small to gain by int8."""
    writer = _Writer(file, precision == "int8" and part != "cases", _bounds_in(traced, known))
    inputs = [each for each in traced.input if each.name not in file.weights]
    made_by = defaultdict(NodeProto, {name: x for x in traced.node for name in x.output})
    layers = {}  # by their outputs: each one's input, its weight, and any bias
    for node in (each for each in traced.node if each.op_type in ("Gemm", "MatMul")):
        x, weight, *bias = node.input
        is_transposed = made_by[weight].op_type == "Transpose"
        weight = made_by[weight].input[0] if is_transposed else weight
        if weight in file.weights and is_transposed == (node.op_type == "MatMul"):
            layers[node.output[0]] = x, weight, *bias
    for node in traced.node:
        layer, before = layers.get(node.output[0]), made_by[next(iter(node.input), "")]
        if layer and part in ("own", "shortlist") and node.output[0] == [*layers][-1]:
            writer.op("Identity", writer.shortlisted(*layer), outputs=node.output)
        elif layer and (repeated := _repeated_rows(before, made_by, file)):
            # Repeated rows, such as a parent's state for its children, are multiplied once.
            joined = writer.op("Concat", *repeated[1:], axis=1)
            writer.bounds[joined] = writer.bounds[layer[0]]
            writer.op("Gather", writer.linear(joined, *layer[1:]), repeated[0], outputs=node.output)
        elif layer:
            writer.op("Identity", writer.linear(*layer), outputs=node.output)
        elif node.op_type == RECURRENCE:
            writer.recurrence(node)
        elif (before.op_type, node.op_type) == ("LogSoftmax", "Exp"):
            writer.op("Softmax", *before.input, outputs=node.output)
        else:
            writer.nodes.append(node)
    outputs = [_value(each.name, each.type.tensor_type.elem_type) for each in traced.output]
    own = [_value("rows", TensorProto.UINT8 if precision == "int8" else TensorProto.FLOAT)]
    own += map(_value, ["biases", "scales"] if precision == "int8" else ["biases"])
    if part == "own":  # the first half of `shortlist`, which is needed only once for a batch
        inputs, outputs = [_value("own", TensorProto.INT64)], own
    elif part == "shortlist":
        inputs += [*own, _value("grid", TensorProto.INT64), _value("places", TensorProto.INT64)]
    domains = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(writer.graph(inputs, outputs), opset_imports=domains, ir_version=8)


def _repeated_rows(
    node: NodeProto, made_by: Mapping[str, NodeProto], file: WeightFile
) -> list[str]:
    """If the node's output only repeats rows: their numbers, and the values that they are from."""
    parts = [made_by[name] for name in node.input] if node.op_type == "Concat" else [node]
    if all(each.op_type == "Gather" and each.input[0] not in file.weights for each in parts):
        rows = {each.input[1] for each in parts}
        return [*rows, *(each.input[0] for each in parts)] if len(rows) == 1 else []
    return []


def _value(name: str, kind: int = TensorProto.FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, None)


class _Writer:
    """Collects the nodes of one graph. Values go by their names."""

    def __init__(self, file: WeightFile, is_int8: bool, bounds: Bounds, prefix: str = "") -> None:
        self._file, self._is_int8, self.bounds, self._prefix = file, is_int8, bounds, prefix
        self.nodes: list[NodeProto] = []
        self._of_loops: list[TensorProto] = []  # weights, which a subgraph cannot get from memory

    def op(self, kind: str, *inputs: Any, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node, and return its first output. An input that is no name is a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = outputs or [f"{self._prefix}{kind}.{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def graph(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        """With only the nodes and the weights that the outputs need."""
        needed, given, nodes = {x.name for x in outputs}, {x.name for x in inputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output) - given:
                needed.update(node.input)
                nodes.append(node)
        stored = sorted(name for name in needed if name.partition(":")[0] in self._file.weights)
        weights = [*map(self._file.tensor, stored), *self._of_loops]
        return helper.make_graph(nodes[::-1], "wmt17", inputs, outputs, weights)

    def linear(self, x: str, weight: str, bias: str = "", only_common: bool = False) -> str:
        def kept(name: str, axis: int = 0) -> str:
            return self.op("Compress", name, COMMON, axis=axis) if only_common else name

        if not self._is_int8:
            return self.op("Gemm", x, kept(weight), kept(bias), transB=1)
        levels, step, row_scales = self._quantised(x, _UNSIGNED_ZERO)
        weights = kept(f"{weight}:columns", 1), step, kept(f"{weight}:scales"), _UNSIGNED_ZERO, ""
        times = partial(self.op, "MatMulIntegerToFloat", levels, *weights, domain="com.microsoft")
        if not row_scales:
            return times(kept(bias))
        y = self.op("Mul", times(), row_scales)
        return self.op("Add", y, kept(bias)) if bias else y

    def shortlisted(self, x: str, weight: str, bias: str) -> str:
        """The outputs for the common words, and beside them those for the `own` of each sentence.

        The product with a sentence's rows of the weight is [B, C, H] by [B, H, K].
        """
        op, middle = self.op, np.array([1])
        turned = partial(op, "Transpose", perm=[0, 2, 1])
        rows = op("Gather", f"{weight}:rows" if self._is_int8 else weight, "own", outputs=["rows"])
        is_filling = op("Equal", "own", np.int64(NO_WORD))
        biases = op("Where", is_filling, np.float32(-np.inf), op("Gather", bias, "own"))
        if self._is_int8:
            levels, step, row_scales = self._quantised(x, np.int8(0))
            by_sentence = turned(op("Gather", levels, "grid"))
            sums = op("MatMulInteger", rows, by_sentence, np.uint8(_LEVELS))
            scales = op("Mul", op("Gather", f"{weight}:scales", "own"), step)
            op("Unsqueeze", scales, middle, outputs=["scales"])
            own = op("Mul", turned(op("Cast", sums, to=TensorProto.FLOAT)), "scales")
            own = op("Mul", own, op("Gather", row_scales, "grid")) if row_scales else own
        else:
            own = turned(op("MatMul", rows, turned(op("Gather", x, "grid"))))
        biases = op("Unsqueeze", biases, middle, outputs=["biases"])
        own = op("Flatten", op("Add", own, biases), axis=2)
        common = self.linear(x, weight, bias, only_common=True)
        return op("Concat", common, op("Gather", own, "places"), axis=1)

    def recurrence(self, node: NodeProto) -> None:
        """The loop of torch's LSTM, over the inputs' share of the gates."""
        (all_gates, weight, zeros), name = node.input, f"{node.output[0]}/"
        body = _Writer(self._file, self._is_int8, {f"{name}h": 1.0}, name)
        op, (h, c, given, *parts) = body.op, (name + each for each in "hcxifgo")
        op("Split", op("Add", body.linear(h, weight), given), outputs=parts, axis=1)
        kinds = ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid")
        input_gate, forget_gate, candidate, output_gate = map(op, kinds, parts)
        cell = op("Add", op("Mul", forget_gate, c), op("Mul", input_gate, candidate))
        hidden = op("Mul", output_gate, op("Tanh", cell))
        results = hidden, cell, op("Identity", hidden), op("Identity", cell)
        loop = body.graph(list(map(_value, (h, c, given))), list(map(_value, results)))
        self._of_loops += [self._file.tensor(each.name) for each in loop.initializer]
        loop.ClearField("initializer")
        outputs = [f"{name}last_h", f"{name}last_c", *node.output]
        self.op("Scan", zeros, zeros, all_gates, outputs=outputs, body=loop, num_scan_inputs=1)

    def _constant(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _quantised(self, x: str, zero: np.integer[Any]) -> tuple[str, np.float32, str]:
        """`x` in steps of 1/127 of its bound, that step, and each row's scale if it has no bound.

        Either way no row depends on its batch, as it would under the runtime's own quantisation.
        """
        bound, row_scales = self.bounds[x], ""
        if not 0 < bound <= _LARGEST_BOUND:
            largest = self.op("ReduceMax", self.op("Abs", x), axes=[-1])
            bound, row_scales = 1, self.op("Add", largest, np.float32(1e-12))
            x = self.op("Div", x, row_scales)
        step = np.float32(bound / 127)
        return self.op("QuantizeLinear", x, step, zero), step, row_scales
