"""Each op in NumPy, in the dtype under test, with NumPy's departures from the contract worked around."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.program import COMPARISONS
from ...spec.shapes import result_shape
from . import special
from .conversion import astype

Function = Callable[..., Any]


def _is_half(x: Array) -> bool:
    return x.itemsize == 2 and x.dtype.kind not in "iu"


def via_float32(function: Function) -> Function:
    """16-bit floats compute in float32, whose 24 bits make the second rounding harmless."""

    def run(*operands: Array, **attrs: Any) -> Any:
        if not _is_half(operands[0]):
            return function(*operands, **attrs)
        result = np.asarray(function(*(x.astype(np.float32) for x in operands), **attrs))
        return result.astype(operands[0].dtype) if result.dtype.kind == "f" else result

    return run


def via_float64(function: Function) -> Function:
    return lambda *operands: np.asarray(function(*(x.astype(np.float64) for x in operands))).astype(operands[0].dtype)


def _whole(function: Function) -> Function:
    return lambda x: x.copy() if x.dtype.kind in "iu" else function(x)


def _pow(x: Array, y: Array) -> Array:
    if x.dtype.kind in "iu":
        return np.power(x, y)
    # A repeated exponent of 0.5 would take NumPy's sqrt path, which is wrong at -0 and -inf.
    if (is_root := y == 0.5).any():
        x = np.where(((x == 0) | np.isinf(x)) & is_root, np.abs(x), x)
    return np.power(x, y)


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.kind != "c":
        return np.true_divide(x, y)
    # NumPy adds the numerator's parts before it scales them, which can overflow although the quotient does not.
    x, y = np.broadcast_arrays(x, y)
    is_huge = np.maximum(np.abs(x.real), np.abs(x.imag)) > np.finfo(x.dtype).max / 2
    quotient = np.asarray(x / y)
    quotient[is_huge] = x[is_huge] / 2 / y[is_huge] * 2
    return quotient


def _periodic(function: Function) -> Function:
    """glibc's float64 range reduction is up to 15 ULP off where a huge argument is very near a root or a pole."""

    def run(x: Array) -> Array:
        result = np.asarray(function(x))
        if x.dtype == np.float64:
            near = (np.abs(x) > 1e8) & ((np.abs(result) < 1e-9) | (np.abs(result) > 1e9))
            result[near] = function(x[near].astype(np.longdouble))
        return result

    return run


def _nextafter(x: Array, y: Array) -> Array:
    """The 16-bit loops return x for equal zeros, where C returns y."""
    return np.where(x == y, y, np.nextafter(x, y))


def _assign(function: Function) -> Function:
    def run(ref: Array, value: Array) -> Array:
        result_shape("same_or_scalar", [ref.shape, value.shape], {})
        ref[...] = function(ref, value)
        return ref

    return run


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(indices[..., axis] for axis in range(indices.shape[-1]))


def require_in_range(indices: Array, length: int) -> None:
    """NumPy would count a negative index from the end."""
    if indices.size and indices.view(f"u{indices.itemsize}").max() >= min(length, 2 ** (8 * indices.itemsize - 1)):
        raise IndexError(f"an index is negative or out of range for length {length}")


def _take(x: Array, indices: Array, axis: int) -> Array:
    require_in_range(np.asarray(indices), x.shape[axis])
    return np.take(x, indices, axis)


def _gather_nd(x: Array, indices: Array) -> Array:
    result_shape("gather_nd", [x.shape, indices.shape], {})
    for positions, length in zip(where := _coordinates(indices), x.shape, strict=False):
        require_in_range(positions, length)
    return np.array(x[where])


def _scatter(at: Function, nd: bool = False) -> Function:
    def run(ref: Array, indices: Array, updates: Array) -> Array:
        result_shape("scatter_nd" if nd else "scatter", [ref.shape, indices.shape, updates.shape], {})
        where = _coordinates(indices) if nd else (indices,)
        for positions, length in zip(where, ref.shape, strict=False):
            require_in_range(positions, length)
        at(ref, where, updates)
        return ref

    return run


def _rows(where: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    """Row numbers, for indices that are known to be in range."""
    rows = np.asarray(where[0], np.intp)
    for positions, length in zip(where[1:], shape[1:], strict=False):
        rows = rows * length + positions
    return rows.ravel()


def _at(ufunc: np.ufunc) -> Function:
    """On a flat copy, where `ufunc.at` has its fast path."""

    def at(ref: Array, where: tuple[Array, ...], updates: Array) -> None:
        working = np.float32 if _is_half(ref) else ref.dtype
        flat = ref.astype(working, order="C").reshape(-1)
        rows, width = _rows(where, ref.shape), prod(ref.shape[len(where) :])
        elements = rows if width == 1 else (rows[:, None] * width + np.arange(width)).ravel()
        ufunc.at(flat, elements, updates.astype(working, copy=False).ravel())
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
        rows = _rows(where, leading)
        last = np.full(prod(leading), -1)
        np.maximum.at(last, rows, np.arange(rows.size))
        ref[last.reshape(leading) >= 0] = updates.reshape(-1, *tail)[last[last >= 0]]


_AS_NUMPY_NAMES_THEM = (
    *COMPARISONS, "abs", "sign", "signbit", "copysign", "positive", "conj", "maximum", "minimum", "hypot",
    "exp", "expm1", "log1p", "log2", "logaddexp", "sinh", "cosh", "tanh",
    "isnan", "isinf", "isfinite", "logical_and", "logical_or", "logical_xor", "logical_not",
    "bitwise_and", "bitwise_or", "bitwise_xor",
)  # fmt: skip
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
    "ceil": _whole(np.ceil),
    "trunc": _whole(np.trunc),
    **{name: getattr(np, name) for name in _AS_NUMPY_NAMES_THEM},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _periodic(getattr(np, name)) for name in ("sin", "cos", "tan")},
    "bitwise_invert": np.invert,
    "bitwise_left_shift": np.left_shift,
    "bitwise_right_shift": np.right_shift,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "real": lambda x: np.array(x.real),
    "imag": lambda x: np.array(x.imag),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    # NumPy's float32 loops pass 3 ULP, that of log10 only with AVX-512.
    **{name: via_float64(getattr(np, name)) for name in ("log", "log10")},
    "sigmoid": via_float64(lambda x: 1 / (1 + np.exp(-x))),
    **{name: via_float64(getattr(special, name)) for name in ("erf", "erfc", "lgamma", "igamma", "igammac")},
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
    "where": np.where,
    "nextafter": _nextafter,
    "astype": astype,
    "take": _take,
    "gather_nd": _gather_nd,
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
