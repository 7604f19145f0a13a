"""The rules for ufuncs and reductions. NumPy itself says which dtypes each call has."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .numpy_arrays import (
    RULES,
    TracedArray,
    broadcast_shape,
    cast,
    computed_in,
    emit,
    literal,
    name,
    rule,
    sample,
    tensor,
)
from .numpy_moves import along, broadcast_to, flat_or_axis, moveaxis, reshape
from .numpy_numbers import Number, example, plain
from .numpy_products import matmul
from .traced import Untraceable

_SAME_NAME = """
    sqrt square reciprocal exp expm1 log log2 log10 log1p logaddexp hypot sin cos tan sinh cosh tanh floor ceil trunc
    rint sign signbit copysign nextafter maximum minimum isnan isinf isfinite bitwise_and bitwise_or bitwise_xor
    logical_xor erf erfc
"""
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%"}
_UFUNCS = {
    **{op: f"{op}({{all}})" for op in _SAME_NAME.split()},
    **{op: f"{{0}} {sign} {{1}}" for op, sign in (_COMPARISONS | _SIGNS).items()},
    **{f"arc{op}": f"a{op}({{all}})" for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("power", "float_power"), "{0} ** {1}"),
    **dict.fromkeys(("absolute", "fabs"), "abs({0})"),
    **dict.fromkeys(("positive", "conjugate"), "positive({0})"),
    "negative": "-{0}",
    "logical_and": "{0} & {1}",
    "logical_or": "{0} | {1}",
    "logical_not": "~{0}",
    "invert": "bitwise_invert({0})",
    "left_shift": "bitwise_left_shift({all})",
    "right_shift": "bitwise_right_shift({all})",
    "exp2": "2 ** {0}",
    "fmax": "where(({0} != {0}) | ({1} > {0}), {1}, {0})",
    "fmin": "where(({0} != {0}) | ({1} < {0}), {1}, {0})",
    "expit": "sigmoid({0})",
    "log_expit": "log_sigmoid({0})",
    "logit": "log({0} / (1 - {0}))",
    "ndtr": f"0.5 * erfc({{0}} * {-math.sqrt(0.5)})",
    "xlogy": "where(({0} == 0) & ({1} == {1}), 0, {0} * log({1}))",
    "gammaln": "lgamma({0})",
    "gammainc": "igamma({all})",
    "gammaincc": "igammac({all})",
}
_NEED_TENSORS = ("fmax", "fmin", "xlogy")
"""Their code works on one operand alone, which a number would do in another dtype."""
_ON_BOOL = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), "logical_and"),
    "invert": "logical_not",
}
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_or": "any",
    "logical_and": "all",
    "logaddexp": "logsumexp",
}


def _is_scalar(x: Any) -> bool:
    return type(x) is not TracedArray and isinstance(x, int | float | np.generic)


def _operands(items: Sequence[Any], dtype: Any) -> tuple[list[str], tuple[Any, ...]]:
    """Their code in `dtype`, and their common shape. A number is left for the formula to convert."""
    items = [each if _is_scalar(each) else cast(each, dtype) for each in items]
    if all(map(_is_scalar, items)):
        items[0] = cast(items[0], dtype)
    texts = [name(x) if type(x) is TracedArray else x.code if type(x) is Number else literal(x, dtype) for x in items]
    return texts, broadcast_shape(*(each.shape for each in items if type(each) is TracedArray))


def _kind(x: Any) -> Any:
    """A Python number takes the dtype that it meets."""
    return type(example(x)) if type(example(x)) in (int, float) else np.asarray(sample(x)).dtype


@rule("ufunc")
def _elementwise(ufunc: np.ufunc, *items: Any, dtype: Any = None) -> Any:
    op, items = ufunc.__name__, tuple(each if _is_scalar(each) else tensor(each) for each in items)
    if op in ("matmul", "vecdot"):
        x, y = (each if dtype is None else cast(each, dtype) for each in items)
        return matmul(x, y) if op == "matmul" else np.sum(x * y, -1, np.result_type(x.dtype, y.dtype))
    if op not in _UFUNCS:
        raise Untraceable("no formula can say it")
    signature: dict[str, Any] = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    *taken, given = ufunc.resolve_dtypes((*map(_kind, items), None), **signature)
    held = np.dtype(bool) if op.startswith("logical") else taken[0]
    if op in _COMPARISONS and held.kind in "biuO" and not _fit(items, taken):
        held = np.dtype(np.int64)
    op = _ON_BOOL.get(op, op) if held.kind == "b" else op
    if op == "power" and type(items[1]) in (int, float) and items[1] in (2, 0.5):
        op, items = "square" if items[1] == 2 else "sqrt", items[:1]
    if op in _NEED_TENSORS:
        items = tuple(cast(each, held) for each in items)
    texts, shape = _operands(items, held := computed_in(held))
    text = _UFUNCS[op].format(*texts, all=", ".join(texts))
    return cast(emit(text, shape, given if given.kind == "b" else held), given)


def _fit(items: Sequence[Any], taken: Sequence[Any]) -> bool:
    """Whether integers compare rightly in the first one's dtype. NumPy compares with a Python int of any size."""
    if taken[0] != taken[1] or taken[0].kind not in "iu":
        return False
    limits = np.iinfo(taken[0])
    numbers = [each for each in items if type(each) in (int, Number)]
    return all(limits.bits >= 32 if type(n) is Number else limits.min <= n <= limits.max for n in numbers)


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        raise Untraceable("the shape of its result depends on values")
    choices = tuple(each if _is_scalar(each) else tensor(each) for each in choices)
    condition, dtype = cast(condition, bool), np.where(True, *map(sample, choices)).dtype
    (x, y), shape = _operands(choices, dtype)
    result = emit(f"where({name(condition)}, {x}, {y})", broadcast_shape(condition.shape, shape), dtype)
    result.node.sources = frozenset().union(*(each.node.sources for each in choices if type(each) is TracedArray))
    return result


@rule(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = tensor(a)
    dtype = np.clip(sample(x), sample(low), sample(high)).dtype
    if x.dtype.kind in "iu":  # NumPy leaves out a limit that the dtype cannot pass.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    x = cast(x, computed_in(dtype))
    for op, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            texts, shape = _operands([x, limit], x.dtype)
            x = emit(f"{op}({', '.join(texts)})", shape, x.dtype)
    return cast(x, dtype)


@rule(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if decimals < 0:
        raise Untraceable("no formula can say it with negative decimals")
    if a.dtype.kind in "iu":
        return a
    return cast(np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a), a.dtype)


@rule(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return cast(_where(np.isnan(x), nan, _where(x == np.inf, high, _where(x == -np.inf, low, x))), x.dtype)


def _reduced(op: str, x: Any, axis: Any, keepdims: Any, held: Any, given: Any = None, more: str = "") -> Any:
    """The op works in `held`, and the result is in `given`."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    shape = [1 if at in axes else n for at, n in enumerate(x.shape) if keepdims or at not in axes]
    x, given = cast(x, computed_in(held)), held if given is None else given
    if not axes and x.ndim:
        return _reduced(op, x[None], 0, False, held, given, more)
    more += "" if axis is None or not axes else f", axis={axes[0] if len(axes) == 1 else axes}"
    text = f"{op}({name(x)}{more}{', keepdims=True' if keepdims else ''})"
    return cast(emit(text, shape, np.int64 if op.startswith("arg") else x.dtype), given)


def _total(op: str, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    dtype = getattr(np, op)(sample(a := tensor(a)), dtype=dtype).dtype
    if where is not True:
        if op == "mean":
            count = np.sum(broadcast_to(where, a.shape), axis, keepdims=keepdims)
            return _total("sum", a, axis, dtype, keepdims=keepdims, where=where) / cast(count, dtype)
        a = _where(where, a, a.dtype.type(op == "prod"))
    return _reduced(op, a, axis, keepdims, dtype)


def _extreme(op: str, a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    a = tensor(a)
    held = np.dtype(np.int8) if a.dtype.kind == "b" else a.dtype
    result = _reduced(op, a, axis, keepdims, held, np.int64 if op.startswith("arg") else a.dtype)
    if op.startswith("arg"):
        result.node.is_never_negative = True
    return result if initial is None else getattr(np, f"{op}imum")(result, cast(initial, a.dtype))


def _spread(op: str, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    dtype = np.var(sample(a), dtype=dtype).dtype
    return _reduced(op, a, axis, keepdims, dtype, more=f", correction={plain(ddof)}" if ddof else "")


def _truth(op: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _reduced(op, a, axis, keepdims, np.dtype(bool))


def _running(op: str, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    (x, axis), dtype = flat_or_axis(a, axis), np.cumsum(sample(a), dtype=dtype).dtype
    x = cast(x, computed_in(dtype))
    return cast(emit(f"cumulative_{op}({name(x)}, axis={axis})", x.shape, x.dtype), dtype)


@rule("ufunc.reduce")
def _reduce(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None, keepdims: Any = False) -> Any:
    if (op := _REDUCTIONS.get(ufunc.__name__)) is None:
        raise Untraceable("no formula can say it")
    x = cast(x, ufunc.reduce(sample(x), axis=None, dtype=dtype).dtype)
    if op in ("max", "min"):
        return _extreme(op, x, axis, keepdims=keepdims)
    return _reduced(op, x, axis, keepdims, x.dtype)


@rule("ufunc.accumulate")
def _accumulate(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None) -> Any:
    if ufunc not in (np.add, np.multiply):
        raise Untraceable("a formula has only running sums and products")
    return _running(_REDUCTIONS[ufunc.__name__], x, axis, dtype)


@rule("ufunc.outer")
def _outer(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    return ufunc(tensor(x)[(..., *[None] * tensor(y).ndim)], y)


def softmax(function: Any, op: str, x: Any, axis: Any = None) -> Any:
    """SciPy's `function`, which is `softmax` or `log_softmax`."""
    x = cast(x, function(sample(x)).dtype)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1:
        return emit(f"{op}({name(x)}, axis={axes[0]})", x.shape, x.dtype)
    x = moveaxis(x, axes, first := range(len(axes)))
    rows = reshape(x, (math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :]))
    return moveaxis(reshape(softmax(function, op, rows, 0), x.shape), first, axes)


def logsumexp(function: Any, op: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _reduced(op, a, tuple(range(a.ndim)) if axis is None else axis, keepdims, function(sample(a)).dtype)


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = cast(x, np.linalg.norm(sample(x)).dtype)
    rank = x.ndim if axis is None else len(normalize_axis_tuple(axis, x.ndim))
    if ord in (None, "fro") or (ord == 2 and rank == 1):
        return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))
    if rank != 1 or ord == 0:
        raise Untraceable(f"no formula can say it with ord={ord!r}")
    if ord in (1, np.inf, -np.inf):
        return {1: np.sum, np.inf: np.max, -np.inf: np.min}[ord](abs(x), axis, keepdims=keepdims)
    return cast(np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord), x.dtype)


@rule(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return _total("mean", a, axis, keepdims=keepdims)
    x, weights = tensor(a), tensor(weights)
    dtype = np.average(sample(x).ravel(), weights=sample(weights).ravel()).dtype
    if weights.ndim != x.ndim:
        weights = moveaxis(weights[(None,) * (x.ndim - 1)], -1, axis)
    weights = broadcast_to(cast(weights, dtype), x.shape)
    return np.sum(cast(x, dtype) * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@rule(np.diff)
def _diff(a: Any, n: int = 1, axis: Any = -1) -> Any:
    x, axis = flat_or_axis(a, axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


def _ordered(op: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    x, axis = flat_or_axis(a, axis)
    more = ", stable=True" if stable or kind in ("stable", "mergesort") else ""
    result = emit(f"{op}({name(x)}, axis={axis}{more})", x.shape, x.dtype if op == "sort" else np.int64)
    result.node.is_never_negative = op == "argsort"
    return result


RULES |= {
    **{getattr(np, op): partial(_total, op) for op in ("sum", "prod", "mean")},
    **{getattr(np, op): partial(_extreme, op) for op in ("max", "min", "argmax", "argmin")},
    **{getattr(np, op): partial(_spread, op) for op in ("var", "std")},
    **{getattr(np, op): partial(_truth, op) for op in ("any", "all")},
    **{getattr(np, op): partial(_ordered, op) for op in ("sort", "argsort")},
    np.amax: partial(_extreme, "max"),
    np.amin: partial(_extreme, "min"),
    np.cumsum: partial(_running, "sum"),
    np.cumprod: partial(_running, "prod"),
    np.count_nonzero: lambda a, axis=None, *, keepdims=False: _total("sum", cast(a, bool), axis, keepdims=keepdims),
    np.isposinf: lambda x: x == np.inf,
    np.isneginf: lambda x: x == -np.inf,
}
