"""PyTorch: op by op, and under `torch.compile`."""

import importlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from ...spec.dtypes import DTYPES, Array
from ...spec.returned import numpy_dtype
from ..protocol import Kernel
from . import torch_functions
from .adapter import Adapter, Function
from .source import Dialect
from .spelling import AUGMENTED, BINARY, COORDINATES, OPERATORS, UNARY, same_names

torch: Any = importlib.import_module("torch")

_REGISTERED = 2
"""NumPy's `isbuiltin` for the dtypes of ml_dtypes, which cross to PyTorch as their bits."""
# The index_ methods take a vector of indices, and one row of updates for each.
_ROWS = "0, {1}.reshape(-1), {2}.reshape({1}.numel(), *{0}.shape[1:])"
_TEMPLATES = {
    **OPERATORS,
    **AUGMENTED,
    **same_names("torch", f"{UNARY} rsqrt sigmoid erf erfc lgamma", f"{BINARY} igamma igammac"),
    # These are documented to return a view, or the input itself.
    **{op: f"torch.{op}({{0}}).clone()" for op in ("conj", "real", "imag", "positive")},
    "tensor": "torch.tensor({0}, dtype={dtype})",
    "identity": "{0}.clone()",
    "rint": "torch.round({0})",
    "clip": "torch.clamp({0}, {1}, {2})",
    "where": "torch.where({0}, {1}, {2})",
    "astype": "{0}.to({to}, copy=True)",
    "sum": "torch.sum({0}, {axis}, {keepdims}, dtype={dtype})",
    "prod": "prod({0}, {axis}, {keepdims})",
    "mean": "torch.mean({0}, {axis}, {keepdims})",
    "var": "torch.var({0}, {axis}, correction={correction}, keepdim={keepdims})",
    "max": "torch.amax({0}, {axis}, {keepdims})",
    "min": "torch.amin({0}, {axis}, {keepdims})",
    "argmax": "torch.argmax({0}, {axis}, {keepdims})",
    "argmin": "torch.argmin({0}, {axis}, {keepdims})",
    "cumulative_sum": "scan(torch.cumsum, {0}, {axis}, {include_initial})",
    "cumulative_prod": "scan(torch.cumprod, {0}, {axis}, {include_initial})",
    "take": "take({0}, {1}, {axis})",
    "gather_nd": f"{{0}}[{COORDINATES}].clone()",
    "arange": "torch.arange({0:n})",
    "flip": "{0}.flip({axis})",
    "expand_dims": "{0}.unsqueeze({axis})",
    "reshape": "{0}.reshape({shape})",
    "transpose": "{0}.permute({axes})",
    "concat": "torch.cat({parts}, {axis})",
    "expand_to": "{0}.expand({shape})",
    "take_along": "torch.gather({0}, {axis}, {1}.long())",
    "pad_axis": "pad_axis({0}, {1:n}, {2:n}, {3:n}, {axis})",
    "window_view": "{0}.unfold({axis}, {dilation} * ({1:n} - 1) + 1, {step})[..., ::{dilation}]",
    "sort_axis": "[x.narrow({axis}, 0, {1:n}) for x in {0}.sort(dim={axis}, descending={descending}, stable={stable})]",
    "assign": "{0}.copy_({1})",
    "scatter_update": "{0}[{1}] = {2}",
    "scatter_add": f"{{0}}.index_add_({_ROWS})",
    "scatter_sub": f"{{0}}.index_add_({_ROWS}, alpha=-1)",
    "scatter_mul": f"{{0}}.index_reduce_({_ROWS}, 'prod')",
    "scatter_max": f"{{0}}.index_reduce_({_ROWS}, 'amax')",
    "scatter_min": f"{{0}}.index_reduce_({_ROWS}, 'amin')",
    "scatter_nd_update": f"{{0}}.index_put_({COORDINATES}, {{2}})",
    "scatter_nd_add": f"{{0}}.index_put_({COORDINATES}, {{2}}, accumulate=True)",
    "scatter_nd_sub": f"{{0}}.index_put_({COORDINATES}, -{{2}}, accumulate=True)",
    "scatter_non_aliasing_add": f"{{0}}.index_put({COORDINATES}, {{2}}, accumulate=True)",
    "csr_make": "torch.sparse_csr_tensor({0}.contiguous(), {1}.contiguous(), {2}, {3}, check_invariants=True)",
    "csr_copy": "{0}.clone()",
    "csr_indptr": "{0}.crow_indices()",
    "csr_indices": "{0}.col_indices()",
    "csr_values": "{0}.values()",
    "csr_shape": "tuple({0}.shape)",
    "csr_to_dense": "{0}.to_dense()",
    "csr_from_dense": "{0}.to_sparse_csr()",
    "csr_matvec": "{0} @ {1}",
    "csr_sum": "csr_sum({0}, {axis})",
}


def _prod(x: Any, axis: Any, keepdims: bool) -> Any:
    if isinstance(axis, tuple) or (axis is None and keepdims):
        raise NotImplementedError("torch.prod takes one axis, or all of them without keepdim")
    return torch.prod(x, dtype=x.dtype) if axis is None else torch.prod(x, axis, keepdims, dtype=x.dtype)


def _scan(function: Any, x: Any, axis: int, include_initial: bool) -> Any:
    if include_initial:
        raise NotImplementedError("torch.cumsum and torch.cumprod have no initial value")
    return function(x, axis, dtype=x.dtype)


def _pad_axis(x: Any, value: Any, before: Any, after: Any, axis: int) -> Any:
    """`F.pad` would pass an int64 value through float64."""
    return torch.constant_pad_nd(x, (0, 0) * (x.ndim - 1 - axis % x.ndim) + (before, after), value)


def _take(x: Any, indices: Any, axis: int) -> Any:
    axis %= x.ndim
    return x.index_select(axis, indices.reshape(-1)).reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _csr_sum(a: Any, axis: int | None) -> Any:
    return a.sum(dtype=a.dtype) if axis is None else a.sum(axis, keepdim=True, dtype=a.dtype).to_dense().squeeze(axis)


def _loop(body: Function, state: Sequence[Any]) -> Any:
    return torch.while_loop(lambda test, *_: test.clone(), lambda *now: _fresh(body(*now)), state)


def _branch(test: Any, taken: Function, otherwise: Function, state: Sequence[Any]) -> Any:
    return torch.cond(test, lambda *now: _fresh(taken(*now)), lambda *now: _fresh(otherwise(*now)), state)


def _fresh(tensors: Sequence[Any]) -> tuple[Any, ...]:
    """The control flow operators want results that alias nothing, with the same strides on every path."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in tensors)


class TorchBackend(Adapter):
    modes: ClassVar = {"eager": None, "fused": 6}
    composites = torch_functions.TEMPLATES
    limits = torch_functions.LIMITS
    takes_none = True
    autograd = "torch.autograd.grad"
    no_derivative = ("dequantize", "scaled_matmul", "int4_matmul")
    refusals = (
        r"[^\n:(]*not (supported|implemented).*",
        r"(?<=raised exception NotImplementedError\(').*(?='\))",  # As torch.compile reports one that it traced.
        r"Expected more than 1 value per channel",
        r"torch.compile does not support sparse Tensors",
        r"Higher order ops do not support [\w ]+",
        r"Expected \w+ and \w+ to have same metadata",
    )

    def __init__(self) -> None:
        super().__init__()
        self.versions = {"torch": torch.__version__, "vector instructions": torch.backends.cpu.get_cpu_capability()}
        self.names = {"torch": torch, "F": torch.nn.functional, "loop": _loop, "branch": _branch}
        self.names |= {"prod": _prod, "scan": _scan, "take": _take, "pad_axis": _pad_axis, "csr_sum": _csr_sum}
        self.names |= torch_functions.NAMES
        # It has names such as torch.int4, but no op that computes with them.
        dtypes = {name: f"torch.{name}" for name in DTYPES if hasattr(torch, name) and DTYPES[name].bits >= 8}
        self.dialect = Dialect(_TEMPLATES, dtypes, is_mutable=True, takes_no_axes=False)

    def declared(self, kernel: Kernel) -> Kernel:
        if kernel.op == "mx_quantize":  # Most of its other formats are narrower than a byte.
            return replace(kernel, attrs={"output_dtype": "float8_e4m3fn"})
        # index_put_ is documented as undefined for an index that occurs twice, unless it accumulates.
        is_unordered = kernel.op.startswith("scatter") and kernel.op.endswith(("update", "read"))
        return replace(kernel, allows=["unordered_scatter"] if is_unordered else [])

    def dialect_for(self, kernel: Kernel) -> Dialect:
        return replace(self.dialect, traces_control_flow=kernel.mode == "fused")

    def compiled(self, function: Function, kernel: Kernel) -> Function:
        if kernel.mode == "eager":
            return function
        # Past these limits, or at a graph break, it would go on eagerly. With fullgraph it raises instead.
        config = importlib.import_module("torch._dynamo").config
        config.recompile_limit = config.accumulated_recompile_limit = 1 << 20
        return torch.compile(function, fullgraph=True)

    def gradients(self, forward: Function, count: int, wanted: Sequence[int]) -> Function:
        def backward(*inputs: Any) -> Sequence[Any]:
            operands, upstream = list(inputs[:count]), inputs[count:]
            for at, x in enumerate(operands):
                if at in wanted:
                    operands[at] = x.detach().requires_grad_()
                elif torch.is_tensor(x) and x.is_floating_point():  # The forward pass may write to running statistics.
                    operands[at] = x.clone()
            results = forward(*operands)[: len(upstream)]
            found = torch.autograd.grad(results, [operands[at] for at in wanted], upstream, materialize_grads=True)
            return [x.detach() for x in found]

        return backward

    def to_tensor(self, array: Array, is_written: bool) -> Any:
        if min(array.strides, default=0) < 0:  # PyTorch has no negative strides, so only the order of axes is kept.
            array = array.copy(order="K")
        if array.dtype.isbuiltin != _REGISTERED:
            return torch.from_numpy(array)
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))

    def to_numpy(self, tensor: Any) -> Array:
        tensor = tensor.resolve_conj().resolve_neg()
        dtype = numpy_dtype(str(tensor.dtype).removeprefix("torch."))
        if dtype.isbuiltin != _REGISTERED:
            return tensor.numpy()
        return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy().view(dtype)
