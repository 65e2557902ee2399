"""Turning a traced graph into one that ONNX Runtime runs quickly.

A trace has its weights as inputs, its linear layers as `Gemm`, and a mark in place of each LSTM
layer's loop. `lowered` puts the weights into a file that all graphs share, and writes out the loops.
It can also give every linear layer a form in int8, and the last one a form for a shortlist.
"""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wmt17_plugin.runtime.graphs import COMMON, WEIGHTS
from wmt17_plugin.search.shortlist import NO_WORD

OPSET = 17
RECURRENCE = "Recurrence"
# A CPU without VNNI adds pairs of products in 16 bits, which weights of 8 bits would overflow. With
# 7 bits, one graph gives the same sums on every CPU.
_LEVELS = 63
_STEP, _UNSIGNED_ZERO = np.float32(1 / 127), np.uint8(128)  # of inputs within ±1
_SHORTLISTS = {"own": 2, "grid": 2, "places": 1}  # its further inputs, and their dimensions
_ALIGNMENT = 64  # bytes


class WeightFile:
    """Each weight is written once in each form that a graph asks for."""

    def __init__(self, stream: BinaryIO, weights: dict[str, NDArray[Any]]) -> None:
        self._stream, self.weights = stream, weights
        self._written: dict[str, TensorProto] = {}

    def tensor(self, name: str) -> TensorProto:
        """`name` is a weight's, perhaps with a colon and a form."""
        if name not in self._written:
            weight, _, form = name.partition(":")
            values = np.ascontiguousarray(_in_form(self.weights[weight], form))
            self._stream.write(bytes(-self._stream.tell() % _ALIGNMENT))
            place = {"location": WEIGHTS, "offset": self._stream.tell(), "length": values.nbytes}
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
        levels = np.rint(weight / scales[:, None]).astype(np.int8)
    return levels.T if form == "columns" else (levels + _LEVELS).view(np.uint8)


def lowered(traced: onnx.ModelProto, file: WeightFile, part: str, precision: str) -> bytes:
    """The casings' layer is too small to gain by int8."""
    writer, graph = _Writer(file, precision == "int8" and part != "cases"), traced.graph
    inputs = [each for each in graph.input if each.name not in file.weights]
    made_by = {name: node for node in graph.node for name in node.output}
    transposed = {x.output[0]: x.input[0] for x in graph.node if x.op_type == "Transpose"}
    layers = {}  # by their outputs: each one's input, its weight, and any bias
    for node in graph.node:
        if node.op_type == "Gemm" and node.input[1] in file.weights:
            layers[node.output[0]] = list(node.input)
        elif node.op_type == "MatMul" and transposed.get(node.input[1]) in file.weights:
            layers[node.output[0]] = [node.input[0], transposed[node.input[1]]]
    for node in graph.node:
        if part == "shortlist" and node.output[0] == [*layers][-1]:
            writer.op("Identity", writer.shortlisted(*node.input), outputs=node.output)
            inputs += (_value(name, TensorProto.INT64, rank) for name, rank in _SHORTLISTS.items())
        elif writer.is_int8 and node.output[0] in layers:
            writer.op("Identity", writer.linear(*layers[node.output[0]]), outputs=node.output)
        elif node.op_type == RECURRENCE:
            writer.recurrence(node)
        elif node.op_type == "Exp" and made_by.get(node.input[0], node).op_type == "LogSoftmax":
            writer.op("Softmax", *made_by[node.input[0]].input, outputs=node.output)
        else:
            writer.nodes.append(node)
    outputs = [_value(each.name, each.type.tensor_type.elem_type) for each in graph.output]
    domains = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(writer.graph(inputs, outputs), opset_imports=domains, ir_version=8)
    return bytes(model.SerializeToString())


def _value(name: str, kind: int = TensorProto.FLOAT, rank: int | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, rank and [None] * rank)


class _Writer:
    """Collects the nodes of one graph. Values go by their names."""

    def __init__(self, file: WeightFile, is_int8: bool, prefix: str = "") -> None:
        self._file, self.is_int8, self._prefix = file, is_int8, prefix
        self.nodes: list[NodeProto] = []

    def op(self, kind: str, *inputs: Any, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node, and return its first output. An input that is no name is a constant."""
        names = [
            x
            if isinstance(x, str)
            else self.op("Constant", value=numpy_helper.from_array(np.asarray(x)))
            for x in inputs
        ]
        outputs = outputs or [f"{self._prefix}{kind}.{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def graph(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        """With only the nodes and the weights that the outputs need."""
        needed, nodes = {each.name for each in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        stored = sorted(name for name in needed if name.partition(":")[0] in self._file.weights)
        weights = list(map(self._file.tensor, stored))
        return helper.make_graph(nodes[::-1], "wmt17", inputs, outputs, weights)

    def linear(self, x: str, weight: str, bias: str = "", only_common: bool = False) -> str:
        """In int8 each row of `x` has a scale of its own, so that none depends on its batch."""

        def kept(name: str, axis: int = 0) -> str:
            return self.op("Compress", name, COMMON, axis=axis) if only_common else name

        if not self.is_int8:
            return self.op("Gemm", x, kept(weight), kept(bias), transB=1)
        levels, bounds = self._quantised(x, _UNSIGNED_ZERO)
        weights = kept(f"{weight}:columns", 1), _STEP, kept(f"{weight}:scales"), _UNSIGNED_ZERO
        sums = self.op("MatMulIntegerToFloat", levels, *weights, domain="com.microsoft")
        y = self.op("Mul", sums, bounds)
        return self.op("Add", y, kept(bias)) if bias else y

    def shortlisted(self, x: str, weight: str, bias: str) -> str:
        """The outputs for the common words, and beside them those for the `own` of each sentence.

        The product with a sentence's rows of the weight is [B, C, H] by [B, H, K].
        """
        op, middle = self.op, np.array([1])
        if self.is_int8:
            levels, bounds = self._quantised(x, np.int8(0))
            columns = op("Transpose", op("Gather", levels, "grid"), perm=[0, 2, 1])
            rows = op("Gather", f"{weight}:rows", "own")
            sums = op("MatMulInteger", rows, columns, np.uint8(_LEVELS))
            scales = op("Mul", op("Gather", f"{weight}:scales", "own"), _STEP)
        else:
            columns = op("Transpose", op("Gather", x, "grid"), perm=[0, 2, 1])
            sums = op("MatMul", op("Gather", weight, "own"), columns)
        own = op("Transpose", op("Cast", sums, to=TensorProto.FLOAT), perm=[0, 2, 1])
        if self.is_int8:
            own = op(
                "Mul", op("Mul", own, op("Unsqueeze", scales, middle)), op("Gather", bounds, "grid")
            )
        is_filling = op("Equal", "own", np.int64(NO_WORD))
        biases = op("Where", is_filling, np.float32(-np.inf), op("Gather", bias, "own"))
        own = op("Flatten", op("Add", own, op("Unsqueeze", biases, middle)), axis=2)
        common = self.linear(x, weight, bias, only_common=True)
        return op("Concat", common, op("Gather", own, "places"), axis=1)

    def recurrence(self, node: NodeProto) -> None:
        """The loop of torch's LSTM, over the inputs' share of the gates."""
        (all_gates, weight, zeros), name = node.input, f"{node.output[0]}/"
        body = _Writer(self._file, self.is_int8, name)
        op, (h, c, given, *parts) = body.op, (name + each for each in "hcxifgo")
        op("Split", body.linear(h, weight, given), outputs=parts, axis=1)
        kinds = ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid")
        input_gate, forget_gate, candidate, output_gate = map(op, kinds, parts)
        cell = op("Add", op("Mul", forget_gate, c), op("Mul", input_gate, candidate))
        hidden = op("Mul", output_gate, op("Tanh", cell))
        results = hidden, cell, op("Identity", hidden), op("Identity", cell)
        loop = body.graph(list(map(_value, (h, c, given))), list(map(_value, results)))
        outputs = [f"{name}last_h", f"{name}last_c", *node.output]
        self.op("Scan", zeros, zeros, all_gates, outputs=outputs, body=loop, num_scan_inputs=1)

    def _quantised(self, x: str, zero: np.integer[Any]) -> tuple[str, str]:
        """Each row in steps of 1/127 of its largest value, and that value."""
        bounds = self.op("ReduceMax", self.op("Abs", x), axes=[-1])
        bounds = self.op("Add", bounds, np.float32(1e-12))
        return self.op("QuantizeLinear", self.op("Div", x, bounds), _STEP, zero), bounds
