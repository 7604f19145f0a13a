"""Each op in NumPy, in the dtype under test, with NumPy's departures from the contract worked around."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.shapes import result_shape
from .. import temme

Function = Callable[..., Any]


def _is_half(x: Array) -> bool:
    return x.itemsize == 2 and x.dtype.kind not in "iu"


def via_float32(function: Function) -> Function:
    """16-bit floats compute in float32, whose 24 bits make the second rounding harmless."""

    def run(*operands: Array, **attrs: Any) -> Any:
        if not _is_half(operands[0]):
            return function(*operands, **attrs)
        return np.asarray(function(*(x.astype(np.float32) for x in operands), **attrs)).astype(operands[0].dtype)

    return run


def _whole(function: Function) -> Function:
    return lambda x: x.copy() if x.dtype.kind in "iu" else function(x)


def _pow(x: Array, y: Array) -> Array:
    if x.dtype.kind in "iu":
        return np.power(x, y)
    # A repeated exponent of 0.5 would take NumPy's sqrt path, which is wrong at -0 and -inf.
    return np.power(np.where(((x == 0) | np.isinf(x)) & (y == 0.5), np.abs(x), x), y)


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.kind != "c":
        return np.true_divide(x, y)
    # NumPy adds the numerator's parts before it scales them, which can overflow although the quotient does not.
    is_huge = np.maximum(np.abs(x.real), np.abs(x.imag)) > np.finfo(x.dtype).max / 2
    return np.where(is_huge, (x / 2 / y) * 2, x / y).astype(x.dtype) if is_huge.any() else x / y


def _sum(x: Array, axis: Any, keepdims: bool) -> Array:
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=x.dtype)


def _igamma(a: Array, x: Array) -> Array:
    """SciPy is wrong in the lower tail for large a, and by hundreds of ULP or entirely for tiny a."""
    from scipy import special

    dtype = a.dtype
    a, x = np.broadcast_arrays(a.astype(np.float64), x.astype(np.float64))
    large = (a > temme.LARGE) & np.isfinite(a) & np.isfinite(x)
    result = np.asarray(special.gammainc(np.where(large, 1, a), x))
    tiny = a < 1e-4
    result[tiny] = 1 - special.gammaincc(np.maximum(a[tiny], 1e-300), x[tiny])
    result[large] = x[large] > a[large]
    large &= np.abs(x - a) < temme.WIDEST * a
    a, x = a[large], x[large]
    m = (x - a) / a
    eta = m * np.sqrt(2 * np.polyval(temme.LOG_TAIL, m))
    z = eta * np.sqrt(a / 2)
    correction = (np.polyval(temme.C0, eta) + np.polyval(temme.C1, eta) / a) / (np.sqrt(2 * np.pi) * np.sqrt(a))
    result[large] = special.erfc(-z) / 2 - np.exp(-z * z) * correction
    return result.astype(dtype)


def _assign(function: Function) -> Function:
    def run(ref: Array, value: Array) -> Array:
        result_shape("same_or_scalar", [ref.shape, value.shape], {})
        ref[...] = function(ref, value)
        return ref

    return run


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(np.moveaxis(indices, -1, 0))


def require_in_range(indices: Array, length: int) -> None:
    """NumPy would count a negative index from the end."""
    if indices.size and not 0 <= indices.min() <= indices.max() < length:
        raise IndexError(f"an index is negative or out of range for length {length}")


def _scatter(at: Function, nd: bool = False) -> Function:
    def run(ref: Array, indices: Array, updates: Array) -> Array:
        result_shape("scatter_nd" if nd else "scatter", [ref.shape, indices.shape, updates.shape], {})
        where = _coordinates(indices) if nd else (indices,)
        for positions, length in zip(where, ref.shape, strict=False):
            require_in_range(positions, length)
        at(ref, where, updates)
        return ref

    return run


def _at(ufunc: np.ufunc) -> Function:
    """On a flat copy, where `ufunc.at` has its fast path."""

    def at(ref: Array, where: tuple[Array, ...], updates: Array) -> None:
        working = np.float32 if _is_half(ref) else ref.dtype
        flat = ref.astype(working, order="C").reshape(-1)
        ufunc.at(flat, np.arange(ref.size).reshape(ref.shape)[where].ravel(), updates.astype(working).ravel())
        ref[...] = flat.reshape(ref.shape)

    return at


def _divide_at(ref: Array, where: tuple[Array, ...], updates: Array) -> None:
    if ref.dtype.kind not in "iu":
        return _at(np.divide)(ref, where, updates)
    unsigned = f"u{ref.itemsize}"
    size, sign = np.abs(ref).view(unsigned), np.sign(ref)
    _at(np.floor_divide)(size, where, np.asarray(np.abs(updates)).view(unsigned))
    _at(np.multiply)(sign, where, np.sign(updates))
    ref[...] = size.view(ref.dtype) * sign


def _update_at(ref: Array, where: tuple[Array, ...], updates: Array) -> None:
    """NumPy does not promise which duplicate wins, so only each row's last writer is kept."""
    if updates.size:
        leading, tail = ref.shape[: len(where)], ref.shape[len(where) :]
        rows = np.ravel_multi_index(where, leading).ravel()
        last = np.full(prod(leading), -1)
        np.maximum.at(last, rows, np.arange(rows.size))
        ref[last.reshape(leading) >= 0] = updates.reshape(-1, *tail)[last[last >= 0]]


_ELEMENTWISE: dict[str, Function] = {
    "floor": _whole(np.floor),
    "round": _whole(np.rint),
    "rint": _whole(np.rint),
    "negative": np.negative,
    "square": np.square,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "divide": _divide,
    "remainder": np.remainder,
    "floor_divide": np.floor_divide,
    "pow": _pow,
    "igamma": _igamma,
}
ASSIGNED = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "mod": "remainder",
    "pow": "pow",
    "floordiv": "floor_divide",
}
_SCATTERED = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}

FUNCTIONS: dict[str, Function] = {
    **{op: via_float32(function) for op, function in _ELEMENTWISE.items()},
    "identity": np.copy,
    "sum": via_float32(_sum),
    "assign": _assign(lambda _, value: value),
    **{f"assign_{name}": _assign(via_float32(_ELEMENTWISE[op])) for name, op in ASSIGNED.items()},
    **{f"scatter_{name}": _scatter(_at(ufunc)) for name, ufunc in _SCATTERED.items()},
    "scatter_div": _scatter(_divide_at),
    "scatter_update": _scatter(_update_at),
    "scatter_nd_add": _scatter(_at(np.add), nd=True),
    "scatter_nd_sub": _scatter(_at(np.subtract), nd=True),
    "scatter_nd_update": _scatter(_update_at, nd=True),
    "scatter_non_aliasing_add": lambda ref, *rest: FUNCTIONS["scatter_nd_add"](ref.copy(), *rest),
}
