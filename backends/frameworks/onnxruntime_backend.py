"""ONNX Runtime: a program as an ONNX graph, with graph optimisation off and on."""

import ctypes
import importlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ...spec.dtypes import DTYPES, Array
from ...spec.errors import BackendUnavailable
from ...spec.program import Program, walk
from ..protocol import Kernel, Signature
from .adapter import Adapter, Function
from .onnx_graph import Graph, element_type, onnx
from .onnx_scales import by_granularity
from .onnx_spelling import COMPOSITES, LIMITS, NEEDS_EVERY_OPERAND, TEMPLATES, names_for
from .source import Dialect

ort: Any = importlib.import_module("onnxruntime")

_CPU = "CPUExecutionProvider"
_THREADS = 2
"""Enough to reach the kernels that split their work, and the same on every machine."""
_KEPT_SESSIONS = 16
"""For each program, since a session holds threads."""
_FATAL_ONLY = 4
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class OnnxRuntimeBackend(Adapter):
    modes: ClassVar = {"eager": None, "fused": None}
    """A session takes any lengths, and about a millisecond to make, so there is no budget."""
    composites, limits = COMPOSITES, LIMITS
    takes_none = True
    refusals = (
        r"Could not find an implementation for \w+",
        r"has unsupported type: tensor\(\w+\)",
        r"(?<=NOT_IMPLEMENTED : ).*",
        r"\w+ data type is not supported with .*",
        r"Pad should be smaller than kernel",
        r"output_padding \(\d+\) may be too large for stride",
        r"(?<=was false\. )[\w ]+ must be greater than 0",
        r"Integer (modulo|division) by zero",  # Inside the contract, only a dividend with no elements meets that.
        r"fallback to CPU EP has been explicitly disabled",
    )

    def __init__(self) -> None:
        super().__init__()
        self.settings["provider"] = _CPU
        self.versions = {"onnxruntime": ort.__version__, "onnx": onnx.__version__}
        self._graph = Graph()
        self.names = names_for(self._graph) | {"scaled": self._scaled}
        dtypes = {name: repr(name) for name, dtype in DTYPES.items() if _is_in_runtime(dtype.numpy)}
        self.dialect = Dialect(TEMPLATES, dtypes, is_mutable=False, traces_control_flow=True)

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        provider, available = self.settings["provider"], ort.get_available_providers()
        if provider not in available:
            raise BackendUnavailable(f"this build of onnxruntime has no {provider}; it has {', '.join(available)}")
        try:
            self._session(self._graph.model(lambda x: [-x], [np.zeros(1, np.float32)]), "eager")
        except Exception as error:
            raise BackendUnavailable(f"onnxruntime cannot start {provider}: {error}") from None
        for kernel in super().kernels(ops):
            if dtypes := [name for name in kernel.dtypes or () if self._takes(kernel, ops[kernel.op], name)]:
                yield replace(kernel, dtypes=dtypes)

    def _takes(self, kernel: Kernel, signature: Signature, dtype: str) -> bool:
        """One kernel that declines every case would leave a cell inconclusive, whatever the others showed."""
        if kernel.without and kernel.op in NEEDS_EVERY_OPERAND:
            return False
        if operator := re.search(r"onnx\.(\w+)", kernel.name):
            types = _kernel_types(self.settings["provider"]).get(operator[1])
            wanted = {_TYPE_NAMES.get(dtype, dtype), "float" if dtype == "float16" else ""}
            return not types or not wanted.isdisjoint(types)
        # Even unoptimised, it runs most float16 nodes in float32 and does not round between them, as `eager` must.
        return (dtype, kernel.mode, signature.plain_mode) != ("float16", "eager", "fused")

    def declared(self, kernel: Kernel) -> Kernel:
        if kernel.op.startswith("scatter"):  # ONNX leaves open the order of ScatterND's updates to one index.
            return replace(kernel, allows=["unordered_scatter"])
        return kernel

    def compile(self, program: Program, kernel: Kernel) -> Function:
        if all(program.forms[given.name] != "tensor" for given in program.inputs):
            raise NotImplementedError("there is no tensor, so only Python would be checked")
        run = super().compile(program, kernel)
        if all(node.op != "mean" for node in walk(program.nodes)):
            return run

        def unless_empty(*inputs: Any) -> Sequence[Any]:
            if not all(map(np.size, inputs)):
                raise NotImplementedError("ONNX leaves the mean of no elements undefined")
            return run(*inputs)

        return unless_empty

    def compiled(self, function: Function, kernel: Kernel) -> Function:
        has_own_session = kernel.name != kernel.op and self.composites[kernel.op].startswith("scaled(")
        return function if has_own_session else self._in_sessions(function, kernel.mode)

    def _scaled(self, operator: Callable[..., Any], *operands: Array | None, **attrs: Any) -> Array:
        def run(*arrays: Array, **granularity: int) -> Array:
            return self._in_sessions(lambda *values: [operator(*values, **attrs, **granularity)], "eager")(*arrays)[0]

        return by_granularity(run, *(x for x in operands if x is not None))

    def _in_sessions(self, function: Function, mode: str) -> Function:
        """A graph fixes the ranks and dtypes of the arrays, and the values of Python numbers."""
        sessions: dict[tuple[Any, ...], Any] = {}

        def run(*inputs: Any) -> Sequence[Array]:
            arrays = [x for x in inputs if isinstance(x, np.ndarray)]
            key = tuple((x.dtype, x.ndim) if isinstance(x, np.ndarray) else np.array(x).tobytes() for x in inputs)

            def on_values(*values: Any) -> Sequence[Any]:
                rest = iter(values)
                return function(*(next(rest) if isinstance(x, np.ndarray) else x for x in inputs))

            session = sessions.pop(key, None) or self._session(self._graph.model(on_values, arrays), mode)
            sessions[key] = session
            if len(sessions) > _KEPT_SESSIONS:
                del sessions[next(iter(sessions))]
            feeds = {given.name: _to_runtime(x) for given, x in zip(session.get_inputs(), arrays, strict=True)}
            return [_from_runtime(value) for value in session.run_with_ort_values(None, feeds)]

        return run

    def _session(self, model: bytes, mode: str) -> Any:
        provider, options, levels = self.settings["provider"], ort.SessionOptions(), ort.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_ALL if mode == "fused" else levels.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = _THREADS, _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if provider != _CPU:  # Or a pass might be the CPU's.
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return ort.InferenceSession(model, options, [provider], enable_fallback=False)

    def to_tensor(self, array: Array, is_written: bool) -> Any:
        return array

    def to_numpy(self, tensor: Any) -> Array:
        return tensor


@cache
def _kernel_types(provider: str) -> dict[str, set[str]]:
    """By operator, the element types that the provider's kernels name. An operator with none is run as its function."""
    types = defaultdict[str, set[str]](set)
    for each in ort.capi.onnxruntime_pybind11_state.get_all_opkernel_def():
        if each.provider == provider and not each.domain:
            types[each.op_name].update(re.findall(r"tensor\((\w+)\)", str(each.type_constraints)))
    return types


def _is_in_runtime(dtype: np.dtype) -> bool:
    try:
        _to_runtime(np.zeros(1, dtype))
    except Exception:  # ONNX and the runtime each have their own errors for a type that they lack.
        return False
    return True


def _to_runtime(array: Array) -> Any:
    """Through ONNX's own bytes, since the runtime reads neither strides nor ml_dtypes, and packs 4-bit values."""
    data = onnx.numpy_helper.from_array(array).raw_data
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, element_type(array.dtype))
    assert len(data) == value.tensor_size_in_bytes()
    ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def _from_runtime(value: Any) -> Array:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    proto = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return onnx.numpy_helper.to_array(proto).copy()
