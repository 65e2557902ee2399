"""A second device that computes on the CPU, and is as strict and as untidy as a GPU.

It refuses to mix devices, counts operations and waits, adds to one place in no fixed order, and
runs a whole LSTM as one operation, as cuDNN does. It captures and replays graphs. It says nothing
of speed or of CUDA's rounding. Registering it changes torch for the whole process.
"""

import random
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("simulated")
torch.simulated.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE, CPU = torch.device("simulated", 0), torch.device("cpu")

# By name. The host launches a graph's operations once, when it captures them.
operations, waits, launches = Counter(), Counter(), Counter()

_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_NO_KERNEL |= {"_unsafe_view", "unsafe_split", "_local_scalar_dense"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "bincount", "_unique2", "_unique", "unique_dim"}
_WAITING = _SIZED_BY_VALUES | {"_local_scalar_dense", "equal", "repeat_interleave"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ATOMIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_"}
_LENGTHS_ON_THE_CPU = {"_pack_padded_sequence"}
_unseeded = random.SystemRandom()


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = (values.shape, values.stride(), values.storage_offset())
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        tensor.values_on_cpu = values
        return tensor

    def __repr__(self):
        return f"DeviceTensor({self.values_on_cpu})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __format__(self, style):
        return format(self.detach().cpu(), style)

    def tolist(self):
        return self.detach().cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, _, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _on_cpu(tree):
    return tree_map_only(DeviceTensor, lambda tensor: tensor.values_on_cpu, tree)


def _is_there(value):
    return isinstance(value, DeviceTensor)


def _run(function, args, kwargs):
    name = function.overloadpacket.__name__
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    reads_there, device = any(map(_is_there, tensors)), kwargs.get("device")
    ends_there = reads_there if device is None else device.type == DEVICE.type
    if not (reads_there or ends_there):
        return function(*args, **kwargs)
    if not function.is_view and name not in _NO_KERNEL:
        launches[name] += 1
        operations[name] += not _Graph.capturing
    if waits_here := _waits(name, args, kwargs, tensors):
        waits[name] += 1
    plain_args, plain_kwargs = _on_cpu((args, kwargs | ({"device": CPU} if device else {})))
    if name in _ATOMIC_SUMS and not torch.are_deterministic_algorithms_enabled():
        plain_args = _in_any_order(name, *plain_args)
    kernel = partial(_CUDA_ONLY.get(name, function), *plain_args, **plain_kwargs)
    if _Graph.capturing and not function.is_view:
        if waits_here or any(not _is_there(each) and each.dim() for each in tensors):
            raise RuntimeError(f"{name} is not permitted while a stream is capturing")
        results = _Graph.capturing.record(function, kernel)
    else:
        results = kernel()
    if name == "_to_copy" and not ends_there:
        return results
    if name in _LENGTHS_ON_THE_CPU:
        return DeviceTensor(results[0]), results[1]
    if not function._schema.is_mutable:
        return tree_map_only(torch.Tensor, DeviceTensor, results)
    if torch.Tag.inplace_view in function.tags:  # such as squeeze_, which changes the shape
        with torch._C._DisableTorchDispatch():
            args[0].data = DeviceTensor(results)
    written = {id(_on_cpu(each)): each for each in tensors}
    return tree_map_only(torch.Tensor, lambda each: written[id(each)], results)


def _waits(name, args, kwargs, tensors):
    """Whether the host would wait for the device. Raises what CUDA raises for mixed devices."""
    if name == "_to_copy":
        is_there = kwargs.get("device", DEVICE).type == DEVICE.type
        return _is_there(args[0]) != is_there and not (is_there and kwargs.get("non_blocking"))
    if name == "copy_":
        is_queued = _is_there(args[0]) and any(args[2:])
        return _is_there(args[0]) != _is_there(args[1]) and not is_queued
    strangers = [each for each in tensors if not _is_there(each) and each.dim()]
    if name in _INDEXING and _is_there(args[0]):
        indices = [each for each in args[1] if each is not None]
        if all(any(each is index for index in indices) for each in strangers):
            return bool(strangers) or any(each.dtype == torch.bool for each in indices)
    if strangers and not name.endswith("_like") and not name.startswith("new_"):
        if name in _LENGTHS_ON_THE_CPU:
            return False
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    return name in _WAITING


def _in_any_order(name, target, dim, index, source):
    size = source.size(dim)
    order = torch.tensor(_unseeded.sample(range(size), size), dtype=torch.long)
    index = index[order] if name.startswith("index") else index.index_select(dim, order)
    return target, dim, index, source.index_select(dim, order)


def _fused_cell(inputs, recurrent, cell, *biases):
    gates = sum((each for each in biases if each is not None), inputs + recurrent)
    i, f, g, o = gates.chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cell = f * cell + i * g
    return o * cell.tanh(), cell, torch.cat([i, f, g, o], 1)


def _fused_cell_backward(of_hidden, of_cell, old_cell, cell, gates, has_bias):
    i, f, g, o = gates.chunk(4, 1)
    of_hidden, of_cell = (torch.zeros_like(cell) if x is None else x for x in (of_hidden, of_cell))
    of_cell = of_cell + of_hidden * o * (1 - cell.tanh() ** 2)
    parts = [of_cell * g * i * (1 - i), of_cell * old_cell * f * (1 - f), of_cell * i * (1 - g**2)]
    of_gates = torch.cat([*parts, of_hidden * cell.tanh() * o * (1 - o)], 1)
    return of_gates, of_cell * f, of_gates.sum(0) if has_bias else None


# What torch's own `lstm_cell` calls off the CPU.
_CUDA_ONLY = {
    "_thnn_fused_lstm_cell": _fused_cell,
    "_thnn_fused_lstm_cell_backward_impl": _fused_cell_backward,
}


class _Graph:
    """As `torch.cuda.CUDAGraph`: a capture computes nothing, and a replay runs no Python."""

    capturing = None

    def capture_begin(self, pool, capture_error_mode):
        self._kernels, self._overwritten, _Graph.capturing = [], [], self

    def record(self, function, kernel):
        """It has to run, for the shapes. `capture_end` undoes that."""
        if function._schema.is_mutable:
            written = tree_leaves(kernel.keywords.get("out", kernel.args[0]))
            self._overwritten += [(each, each.clone()) for each in written]
        results = kernel()
        made = [] if function._schema.is_mutable else tree_leaves(results)
        self._kernels.append((function.overloadpacket.__name__, kernel, made))
        return results

    def capture_end(self):
        _Graph.capturing = None
        for tensor, before in reversed(self._overwritten):
            tensor.copy_(before)
        for name, _, made in self._kernels:
            for each in made if name not in _NO_KERNEL else ():
                if each is not None and each.is_floating_point():
                    each.fill_(torch.nan)

    def replay(self):
        launches["replay"] += 1
        for name, kernel, made in self._kernels:
            operations[name] += name not in _NO_KERNEL
            for place, result in zip(made, tree_leaves(kernel()), strict=False):
                if place is not None:
                    place.copy_(result)

    def pool(self):
        return None


class _Factories(TorchDispatchMode):
    """They have no tensor among their arguments that would bring them here."""

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Across(torch.autograd.Function):
    """To the CPU or back, uncounted. `on_backward` is called when a gradient comes through."""

    @staticmethod
    def forward(ctx, tensor, on_backward):
        ctx.on_backward = on_backward
        return _on_cpu(tensor).clone() if _is_there(tensor) else DeviceTensor(tensor.detach())

    @staticmethod
    def backward(ctx, gradient):
        ctx.on_backward()
        return _on_cpu(gradient) if _is_there(gradient) else DeviceTensor(gradient), None


class _Cudnn(TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        if function is not torch.lstm or not _is_there(args[0]):
            return function(*args, **(kwargs or {}))
        _, step_sizes, *_, is_training, _ = args  # of the overload for packed sequences
        assert step_sizes.is_cpu
        assert all(each.device == DEVICE for each in (*args[2], *args[3]))
        operations["cudnn"] += 1
        launches["cudnn"] += 1

        def on_backward():
            if not is_training:
                raise RuntimeError("cudnn RNN backward can only be called in training mode")

        results = function(*tree_map(_arrived, args))
        return tuple(_Across.apply(each, on_backward) for each in results)


def _arrived(value):
    return _Across.apply(value, lambda: None) if _is_there(value) else value


# `torch.tensor(..., device=)` and indexing by a list go past Python's hooks, to these two.
_library = torch.library.Library("aten", "IMPL")
_library.impl(
    "empty_strided",
    lambda size, stride, dtype=None, **_: DeviceTensor(
        torch.empty_strided(size, stride, dtype=dtype)
    ),
    "PrivateUse1",
)
_library.impl("copy_", lambda *args: _run(aten.copy_.default, args, {}), "PrivateUse1")


def _move_in_place(module, *args, stock=torch.nn.Module.to, **kwargs):
    """As on CUDA, where a parameter stays the same object, and so tied weights stay tied."""
    with patch("torch.__future__._swap_module_params_on_conversion", True):
        return stock(module, *args, **kwargs)


@contextmanager
def running():
    unpinned = patch("torch.utils.data._utils.pin_memory.pin_memory", lambda batch, *_: batch)
    graphs = patch.multiple("torch.cuda", CUDAGraph=_Graph, Stream=str, stream=nullcontext)
    with _Factories(), _Cudnn(), unpinned, graphs, patch("torch.nn.Module.to", _move_in_place):
        yield DEVICE


@contextmanager
def counting():
    """Yields the counters of operations, waits and launches, which are filled at the end."""
    totals = operations, waits, launches
    before, counts = [each.copy() for each in totals], [Counter() for _ in totals]
    yield counts
    for count, total, earlier in zip(counts, totals, before, strict=True):
        count.update(total - earlier)
