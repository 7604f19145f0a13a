"""Classes of input, by which failures are told apart: one on NaN or 2e38 is not one on ordinary numbers."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ..spec.dtypes import DTYPES, Array, DType, dtype_of
from ..spec.literals import widen
from ..spec.op import OpSpec
from ..spec.program import Program, walk

INPUT_CLASSES = ("ordinary", "negative", "large", "zero", "subnormal", "infinite", "nan")
"""An element belongs to the last class that its true result, or an input that it may depend on, is in."""
ORDINARY, NEGATIVE, LARGE, ZERO, SUBNORMAL, INFINITE, NAN = range(len(INPUT_CLASSES))


@cache
def has_rounding_noise(spec: OpSpec, dtype: DType) -> bool:
    """Whether the noise test applies: to a formula, a reduction or a product that rounds, in up to 32 bits."""
    if dtype.kind != "float" or dtype.bits > 32 or dtype.is_storage or spec.is_random:
        return False
    programs = [spec.program_in(dtype, attrs) for attrs in spec.variants(dtype, spec.defaults)]
    return not any(program.records for program in programs) and any(_gathers_errors(spec, each) for each in programs)


def _gathers_errors(spec: OpSpec, program: Program) -> bool:
    """One elementwise op or scatter is left to its accepted set, which is as tight as a statistic."""
    nodes = list(walk(program.nodes))
    made = {name: DTYPES[dtype] for node in nodes for name, dtype in node.result_dtypes.items()}
    results = [made[name] for name in program.outputs if name in made]
    if program.formula and not program.written and not any(x.is_inexact and not x.is_storage for x in results):
        return False  # Codes and indices have no small errors to measure.
    ops = (spec.node_op(node) for node in nodes if node.form != "number")
    rounding = [op for op in ops if op and op.accuracy.kind != "exact"]
    return any(nodes[1:] or (op.combine and op.shape in ("reduce", "scan", "matmul")) for op in rounding)


def _large_from(dtype: DType) -> float:
    """Where squares overflow. In float16 that is an everyday 256, so there it is the last quarter of the range."""
    top = float(dtype.max)
    return top**0.5 if top > 2**64 else top / 4


def classes_of(values: Array) -> Array:
    dtype = dtype_of(values)
    if dtype.kind == "complex":
        return np.maximum(classes_of(values.real), classes_of(values.imag))
    if dtype.kind != "float":
        return np.where(np.abs(values.astype(np.float64)) >= 2**24, LARGE, widen(values) < 0)
    size = np.abs(widen(values))
    conditions = [np.isnan(size), np.isinf(size), size == 0, size < dtype.smallest_normal, size >= _large_from(dtype)]
    return np.select(conditions, [NAN, INFINITE, ZERO, SUBNORMAL, LARGE], ORDINARY)


def _unusual(values: Array) -> Array:
    """Among many floats, a zero is nothing out of the way."""
    classes = classes_of(values)
    return np.where(classes == ZERO, ORDINARY, classes)


def class_of_call(inputs: Sequence[Array]) -> int:
    """For an op that is not pointwise. Any element may spoil any result, as a NaN behind a mask does."""
    return max((int(_unusual(x).max(initial=0)) for x in inputs if dtype_of(x).is_inexact), default=ORDINARY)


def is_from_class(first_class: int, values: Array) -> Array:
    """Which are floats of that class or a later one."""
    return (_unusual(values) >= first_class) & dtype_of(values).is_inexact


def made_ordinary(values: Array, is_unusual: Callable[[Array], Array]) -> Array:
    """With each unusual integer made small, and each such float moved to between 1 and 2 with its sign and digits."""
    dtype = dtype_of(values)
    if dtype.kind == "complex":
        whole = np.empty_like(values)
        whole.real, whole.imag = made_ordinary(values.real, is_unusual), made_ordinary(values.imag, is_unusual)
        return whole
    wide = widen(values)
    if dtype.kind != "float":
        return np.where(is_unusual(values), np.fmod(wide, 97).astype(values.dtype), values)
    ordinary = np.where(np.isfinite(wide), 2 * np.frexp(wide)[0] + 0.0, 1)  # The sum turns -0 into +0.
    return np.where(is_unusual(values), ordinary, wide).astype(values.dtype)
