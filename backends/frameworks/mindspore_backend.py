"""MindSpore: PyNative, graph and graph-kernel modes."""

import importlib
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...spec.dtypes import DTYPES, Array
from ...spec.program import SUMMARIES, Node
from ..protocol import Kernel
from .adapter import Adapter, Function
from .source import Dialect
from .spelling import AUGMENTED, BINARY, OPERATORS, UNARY, same_names

ms: Any = importlib.import_module("mindspore")
_record: Any = importlib.import_module("mindspore.train.summary.summary_record")
_events: Any = importlib.import_module("mindspore.train.summary._summary_adapter")


def _camel_case(op: str) -> str:
    return op.title().replace("_", "")


_SCATTERS = """scatter_update scatter_add scatter_sub scatter_mul scatter_div scatter_max scatter_min scatter_nd_update
scatter_nd_add scatter_nd_sub scatter_non_aliasing_add"""
# An augmented assignment binds the name to a new tensor, which is then assigned to the variable.
_AUGMENTED = {
    op: f"new = {{0}}; {code.replace('{0:n}', 'new')}; ops.assign({{0}}, new)" for op, code in AUGMENTED.items()
}
_TEMPLATES = {
    **OPERATORS,
    **_AUGMENTED,
    **same_names("ops", f"{UNARY} rsqrt sigmoid erf erfc lgamma conj real imag", f"{BINARY} igamma igammac"),
    **same_names("ops", "", "bitwise_left_shift bitwise_right_shift"),
    **{op: f"ops.{_camel_case(op)}()({{0}}, {{1}}, {{2}})" for op in _SCATTERS.split()},
    **{op: f"ops.{_camel_case(op)}()({{tag}}, {{0}})" for op in SUMMARIES},
    "+=": _AUGMENTED["assign_add"],
    "-=": _AUGMENTED["assign_sub"],
    "assign": "ops.assign({0}, {1})",
    "assign_add": "ops.assign_add({0}, {1})",
    "assign_sub": "ops.assign_sub({0}, {1})",
    "tensor": "ms.Tensor({0}, {dtype})",
    "identity": "ops.deepcopy({0})",
    "positive": "ops.deepcopy(ops.positive({0}))",
    "bitwise_invert": "ops.invert({0})",
    "rint": "ops.Rint()({0})",
    "clip": "ops.clamp({0}, {1}, {2})",
    "where": "ops.where({0}, {1}, {2})",
    "astype": "ops.cast({0}, {to})",
    "sum": "ops.sum({0}, {axis}, {keepdims}, dtype={dtype})",
    "prod": "ops.prod({0}, {axis}, {keepdims})",
    "mean": "ops.mean({0}, {axis}, {keepdims})",
    "var": "ops.var({0}, {axis}, {correction}, {keepdims})",
    "max": "ops.amax({0}, {axis}, {keepdims})",
    "min": "ops.amin({0}, {axis}, {keepdims})",
    "argmax": "ops.argmax({0}, {axis}, {keepdims}).astype(ms.int64)",
    "argmin": "ops.argmin({0}, {axis}, {keepdims}).astype(ms.int64)",
    "cumulative_sum": "ops.cumsum({0}, {axis})",
    "take": "ops.gather({0}, {1}, {axis})",
    "gather_nd": "ops.gather_nd({0}, {1})",
    "arange": "ops.arange({0:n}, dtype=ms.int64)",
    "expand_dims": "ops.expand_dims({0}, {axis})",
    "reshape": "ops.reshape({0}, {shape})",
    "transpose": "ops.transpose({0}, {axes})",
    "concat": "ops.cat({parts}, {axis})",
    "csr_make": "ms.CSRTensor({0}, {1}, {2}, {3})",
    "csr_copy": "ms.CSRTensor(csr_tensor={0})",
    **{f"csr_{part}": f"{{0}}.{part}" for part in ("indptr", "indices", "values", "shape")},
    "csr_to_dense": "{0}.to_dense()",
    "csr_from_dense": "{0}.to_csr()",
    "csr_matvec": "{0}.mv({1}.reshape(-1, 1)).reshape(-1)",
}
del _TEMPLATES["signbit"]  # Documented as `x < 0`, which is another op.
_COMPOSITES = {
    "softmax": "ops.softmax({0}, {axis})",
    "log_softmax": "ops.log_softmax({0}, {axis})",
    "logsumexp": "ops.logsumexp({0}, {axis}, {keepdims})",
    "layer_norm": "ops.LayerNorm(-1, -1, float({eps}))({0}, {1}, {2})[0]",
    "gelu": "ops.gelu({0}, {approximate})",
    "silu": "ops.silu({0})",
}


class MindSporeBackend(Adapter):
    modes: ClassVar = {"eager": None, "graph": 16, "fused": 6}
    composites = _COMPOSITES
    refusals = (
        r"Unsupported data type",
        r"must be a type of",
        r"the dimension of 'indices' must be greater than or equal to 2",
        r"The dtype of \w+ only support \w+",
        r"[Uu]nsupported op \[\w+\] on \w+",
        r"'value' must have the same (rank|shape) as 'variable'",
        r"For 'Assign', the 'x' and 'y' must have the same dimension",
        r"element of shape must be positive",
        r"the (value should not be empty|v rank must be greater than or equal to 1)",
        # How a graph meets a loop that changes a shape, which is documented as not allowed. No program is recursive.
        r"Exceed function call depth limit",
    )

    def __init__(self) -> None:
        super().__init__()
        self.settings["device_target"] = "CPU"
        self.versions = {"mindspore": ms.__version__}
        self.names = {"ms": ms, "ops": ms.ops}
        dtypes = {name: f"ms.{name}" for name in DTYPES if not DTYPES[name].is_storage} | {"bool": "ms.bool_"}
        self.dialect = Dialect(_TEMPLATES, dtypes, is_mutable=True, takes_no_axes=False)
        self._mode = ""
        self._summaries: dict[str, Any] = {}

    def declared(self, kernel: Kernel) -> Kernel:
        # ScatterUpdate is documented to take updates to one index in no fixed order.
        is_unordered = kernel.op in ("scatter_update", "scatter_then_read")
        fixed = {"include_initial": False} if kernel.op == "cumulative_sum" else {}
        return replace(kernel, allows=["unordered_scatter"] if is_unordered else [], attrs=fixed)

    def compiled(self, function: Function, kernel: Kernel) -> Function:
        self._enter(kernel.mode)
        compiled = function if kernel.mode == "eager" else ms.jit(function, fullgraph=True)

        def run(*inputs: Any) -> Any:
            self._enter(kernel.mode)
            returned = compiled(*inputs)
            ms.runtime.synchronize()  # A graph runs in the background, and only its outputs would be waited for.
            _record._record_summary_tensor_data()
            self._summaries = _record._get_summary_tensor_data()
            return returned

        return run

    def _enter(self, mode: str) -> None:
        """The mode belongs to the process, and cells of all modes share one."""
        if not self._mode:
            ms.set_device(self.settings["device_target"])
            ms.runtime.synchronize()  # On a CPU, the first call returns without waiting.
        if mode != self._mode:
            ms.set_context(mode=ms.PYNATIVE_MODE if mode == "eager" else ms.GRAPH_MODE)
            ms.set_context(enable_graph_kernel=mode == "fused")
            self._mode = mode

    def recorded(self, summary: Node) -> Any:
        """What `SummaryRecord.record` would send to the process that writes the file."""
        tag, kind = dict(summary.attrs)["tag"], summary.op.partition("_")[0].title()
        value = self.to_numpy(self._summaries[f"{tag}[:{kind}]"])
        if kind in ("Image", "Tensor"):  # The file has an image as an 8-bit PNG.
            return value.copy()
        (event,) = _events.package_summary_event([{"_type": kind, "name": tag, "data": value}], 0, 0).summary.value
        if kind == "Scalar":
            return event.scalar_value
        buckets = event.histogram.buckets
        edges = [bucket.left for bucket in buckets] + [bucket.left + bucket.width for bucket in buckets[-1:]]
        totals = {name: getattr(event.histogram, name) for name in ("count", "min", "max", "sum")}
        return totals | {"edges": edges, "buckets": [bucket.count for bucket in buckets]}

    def to_tensor(self, array: Array, is_written: bool) -> Any:
        """A tensor made from an array is a contiguous copy."""
        tensor = ms.Tensor(array.copy())
        return ms.Parameter(tensor, name=f"variable{id(array)}", requires_grad=False) if is_written else tensor

    def to_numpy(self, tensor: Any) -> Array:
        array = np.asarray(tensor.asnumpy())
        return array.view(DTYPES["bfloat16"].numpy) if tensor.dtype == ms.bfloat16 else array
