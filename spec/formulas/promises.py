"""What a spec promises a kernel about an operand's values: their bounds, and what they hold together."""

import numpy as np

from ..dtypes import Array
from ..literals import widen
from .operands import DeclaredOperand, Sizes


def is_real_index(operand: DeclaredOperand, x: Array, sizes: Sizes) -> Array:
    """Marks the elements that are not the sentinel."""
    sentinel = operand.sentinel_in(sizes)
    return np.ones(x.shape, bool) if sentinel is None else np.asarray(x != sentinel)


def broken_promise(operand: DeclaredOperand, x: Array, sizes: Sizes) -> str:
    """Empty if the values are as the operand is declared."""
    if not (operand.below or operand.holds) or not x.size:
        return ""
    name, is_real = operand.name, is_real_index(operand, x, sizes)
    bounds = operand.bounds(sizes) if operand.below else 0
    if operand.below and np.any(is_real & ((x < operand.least) | (x >= bounds))):
        return f"{name} must be from {operand.least} to under {bounds}"
    if operand.holds in ("ascending", "offsets") and x.ndim:
        if not np.array_equal(np.sort(wide := widen(x)), wide, equal_nan=wide.dtype.kind == "f"):
            return f"{name} must ascend along its last axis"
        if operand.holds == "offsets" and np.any((x[..., 0] != 0) | (x[..., -1] != bounds - 1)):
            return f"{name} must run from 0 to {bounds - 1}"
    if operand.holds == "distinct" and np.unique(x[is_real]).size < np.count_nonzero(is_real):
        return f"{name} must not hold an index twice"
    if operand.holds == "permutation" and x.ndim and np.any(np.sort(x) != np.arange(x.shape[-1])):
        return f"each row of {name} must be a permutation"
    return ""
