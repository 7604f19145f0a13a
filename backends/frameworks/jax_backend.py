"""JAX: op by op, and under `jax.jit`."""

import importlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...spec.dtypes import DTYPES, Array
from ..protocol import Kernel
from . import array_api_primitives, jax_functions
from .adapter import Adapter, Function
from .source import Dialect
from .spelling import ARRAY_API, COORDINATES, same_names

jax: Any = importlib.import_module("jax")
special: Any = importlib.import_module("jax.scipy.special")

_SCATTERS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "max": "max", "min": "min"}
_TEMPLATES = {
    **ARRAY_API,
    **same_names("special", "erf erfc"),
    "lgamma": "special.gammaln({0})",
    "igamma": "special.gammainc({0}, {1})",
    "igammac": "special.gammaincc({0}, {1})",
    "rsqrt": "jax.lax.rsqrt({0})",
    "sigmoid": "jax.nn.sigmoid({0})",
    "rint": "xp.rint({0})",
    "split_evenly": "xp.split({0}, {parts}, axis={axis})",
    "assign": "{0} = {0}.at[...].set({1})",
    "scatter_update": "{0} = {0}.at[{1}].set({2})",
    **{f"scatter_{op}": f"{{0}} = {{0}}.at[{{1}}].{method}({{2}})" for op, method in _SCATTERS.items()},
    "scatter_nd_update": f"{{0}} = {{0}}.at[{COORDINATES}].set({{2}})",
    "scatter_nd_add": f"{{0}} = {{0}}.at[{COORDINATES}].add({{2}})",
    "scatter_nd_sub": f"{{0}} = {{0}}.at[{COORDINATES}].subtract({{2}})",
    "scatter_non_aliasing_add": f"{{0}}.at[{COORDINATES}].add({{2}})",
}


def _loop(body: Function, state: Sequence[Any]) -> Any:
    return jax.lax.while_loop(lambda now: now[0].reshape(()), lambda now: body(*now), state)


def _branch(test: Any, taken: Function, otherwise: Function, state: Sequence[Any]) -> Any:
    return jax.lax.cond(test.reshape(()), taken, otherwise, *state)


def _holds(dtype: str) -> bool:
    """JAX has names for formats that a device cannot hold, such as float6 on a CPU."""
    try:
        jax.device_put(np.ones(1, getattr(jax.numpy, dtype)))
    except (AttributeError, TypeError, jax.errors.JaxRuntimeError):
        return False
    return True


class JaxBackend(Adapter):
    modes: ClassVar = {"eager": 12, "fused": 12}
    """Even op by op, XLA compiles each op for each shape."""
    composites = jax_functions.TEMPLATES
    limits = jax_functions.LIMITS
    takes_none = True
    autograd = "jax.vjp"
    refusals = (
        r"carry input and carry output must have equal types",
        r"is not a valid JAX type",
        r"does not accept dtype \w+",
        # Under jit, no shape may depend on data.
        r"Abstract tracer value encountered where concrete value is expected",
        r"Slice entries must be static integers",
    )

    def __init__(self) -> None:
        super().__init__()
        jax.config.update("jax_enable_x64", True)
        self.versions = {"jax": jax.__version__, "device": jax.default_backend()}
        self.names = {"jax": jax, "xp": jax.numpy, "special": special, "loop": _loop, "branch": _branch}
        self.names |= array_api_primitives.NAMES | jax_functions.NAMES
        dtypes = {name: f"xp.{name}" for name in DTYPES if _holds(name)}
        self.dialect = Dialect(_TEMPLATES, dtypes, is_mutable=False, floats_only=("rint", "scatter_div"))

    def declared(self, kernel: Kernel) -> Kernel:
        # JAX documents that XLA flushes subnormals, and that the order of updates to one index is not defined.
        unordered = ["unordered_scatter"] if kernel.op.startswith("scatter") else []
        return replace(kernel, allows=["flush_subnormals", *unordered])

    def dialect_for(self, kernel: Kernel) -> Dialect:
        return replace(self.dialect, traces_control_flow=kernel.mode == "fused")

    def compiled(self, function: Function, kernel: Kernel) -> Function:
        return jax.jit(function) if kernel.mode == "fused" else function

    def gradients(self, forward: Function, count: int, wanted: Sequence[int]) -> Function:
        def backward(*inputs: Any) -> Sequence[Any]:
            def of_wanted(*varied: Any) -> tuple[Any, ...]:
                given = dict(zip(wanted, varied, strict=True))
                return tuple(forward(*(given.get(at, inputs[at]) for at in range(count)))[: len(inputs) - count])

            return jax.vjp(of_wanted, *(inputs[at] for at in wanted))[1](inputs[count:])

        return jax.jit(backward)  # Op by op, each of its many steps would be compiled for each shape.

    def to_tensor(self, array: Array, is_written: bool) -> Any:
        """JAX has no strides. It would borrow the caller's memory if it could, and that changes with the next call."""
        return jax.device_put(array.copy())

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor)
