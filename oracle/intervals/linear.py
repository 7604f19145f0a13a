"""Scans and matrix products of bounds. Each element is a sum in any order, and exact where every order is."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...spec.dtypes import FLOAT16, FLOAT32, Array, DType
from ..numerics.integers import as_words
from ..numerics.reals import spacing
from ..sets.widening import is_subnormal
from .bounds import Bounds, moved
from .rounding import Rounding
from .terms import NO_GRAIN, Terms, enclosed, is_exact, overflows, specials_of, unit_of, with_overflow

_OWN_ERROR = 1 + 2.0**-20
"""Covers the rounding of middles and radii, in which a range's smaller end may be lost."""


def scan(x: Bounds, axis: int, include_initial: bool, accumulator: DType, rounding: Rounding) -> Bounds:
    if include_initial:
        zero = Bounds.of(np.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.low.dtype), x.dtype)
        x = moved(lambda *parts: np.concatenate(parts, axis), zero, replace(x, precise=None))
    add = partial(np.cumsum, axis=axis)
    if x.dtype.kind != "float":
        result = Bounds.of(add(as_words(x.nominal, x.dtype)).astype(x.dtype.numpy))
        return result if x.is_point else result.anything_where(add(x.uncertain) > 0)
    terms = Terms.of(x)
    total, size = add(terms.middle), add(terms.size)
    # Adding a zero rounds nothing, but a term that a fused program holds wider may itself be rounded.
    additions = np.maximum(add(terms.size != 0) - (not rounding.is_wide), 0)
    error = additions * unit_of(accumulator, x.dtype) * size
    if rounding.flushes or rounding.is_wide:
        error += (2 * additions + 1) * rounding.underflow(accumulator)
    error *= ~is_exact(total, size, np.minimum.accumulate(terms.grains(), axis), accumulator, rounding)
    spread = 0 if terms.radius is None else add(terms.radius)
    result = enclosed(x.dtype, total, error + spread * _OWN_ERROR, rounding)
    return with_overflow(result, *overflows(total, size, error + spread / 2, accumulator), *specials_of(terms, add))


def matmul(x: Bounds, y: Bounds, computed: tuple[bool, bool], accumulator: DType, rounding: Rounding) -> Bounds:
    """Of operands of rank 2 or more. Within n u sum(|x y|), whether the products are rounded or fused."""
    dtype, count = x.dtype, x.shape[-1]
    if dtype.kind != "float":
        result = Bounds.of(_integer_product(x.nominal, y.nominal, dtype))
        return result if x.is_point and y.is_point else result.anything_where(_meet(x.uncertain, y.uncertain))
    left, right = (_operand(each, flag, rounding) for each, flag in zip((x, y), computed, strict=True))
    grain = _least(left.grains(), -1) + _least(right.grains(), -2)
    total, size = _rough(left.middle, right.middle), _rough(left.size, right.size)
    inexact = ~is_exact(total, size, grain, accumulator, rounding)
    if total.dtype != left.middle.dtype and inexact.any():
        total, size = left.middle @ right.middle, size.astype(left.middle.dtype) * (1 + count * dtype.eps)
        if not _is_moderate(left.size) or not _is_moderate(right.size):
            size = left.size @ right.size
    error = count * (1 + rounding.truncates(dtype)) * unit_of(accumulator, dtype) * size
    error = inexact * (error + count * (1 + rounding.flushes) * rounding.underflow(accumulator))
    spread = 0 if left.radius is None else _rough(left.radius, right.size)
    spread = spread if right.radius is None else spread + _rough(left.size, right.radius)
    result = enclosed(dtype, total, error + spread * _OWN_ERROR, rounding)
    result = with_overflow(result, *overflows(total, size, error + spread / 2, accumulator), *_specials(left, right))
    if x.is_point and y.is_point:
        return result
    return result.or_nan_where(_meet(_may_spoil(x, left), _may_spoil(y, right)) & ~np.isnan(result.low))


def _may_spoil(x: Bounds, terms: Terms) -> Array:
    """The elements that may make NaN even of a product with zero."""
    return x.nan_flags if terms.unsure is None else x.nan_flags | terms.unsure


def operand_reach(x: Bounds, is_computed: bool, rounding: Rounding) -> Array | float:
    """How far a matrix product may move an operand's elements past their bounds."""
    own, held = Terms.of(replace(x, maybe_nan=None)).radius, _operand(x, is_computed, rounding).radius
    return 0 if held is None else np.asarray(held if own is None else held - own, np.float64)


def _operand(x: Bounds, is_computed: bool, rounding: Rounding) -> Terms:
    terms = Terms.of(replace(x, maybe_nan=None))
    if is_computed and rounding.is_wide:
        # A kernel may scale before or after the product, as flash attention does, so it rounds other numbers.
        grid = rounding.narrowest(x.dtype)
        terms = terms.moved_by(grid.eps * terms.size + (terms.size > 0) * rounding.underflow(grid))
    if rounding.keeps_ten_bits(x.dtype):
        step = spacing(terms.size, FLOAT32) * (FLOAT16.eps / FLOAT32.eps)
        terms = terms.moved_by(step * ((terms.middle % step != 0) | (terms.size != np.abs(terms.middle))))
    if rounding.flushes:
        terms = terms.moved_by(terms.size * is_subnormal(terms.size, x.dtype))
    return terms


def _least(grains: Array, axis: int) -> Array:
    return grains.min(axis, keepdims=True, initial=NO_GRAIN)


def _is_moderate(size: Array) -> bool:
    """Whether float64 holds sums of products of two such numbers."""
    return bool(np.all((size < 2.0**480) & ((size > 2.0**-480) | (size == 0))))


def _rough(x: Array, y: Array) -> Array:
    """In float64 where its range will do, since only that has a fast product."""
    if x.dtype != np.float64 and _is_moderate(np.abs(x)) and _is_moderate(np.abs(y)):
        x, y = x.astype(np.float64), y.astype(np.float64)
    return x @ y


def _meet(in_rows: Array, in_columns: Array) -> Array:
    return np.asarray(in_rows.any(-1, keepdims=True) | in_columns.any(-2, keepdims=True))


def _specials(left: Terms, right: Terms) -> tuple[Array | None, Array | None]:
    """Counts the terms that are +inf, -inf and NaN, since a BLAS may skip a zero and what it multiplies."""
    if left.special is None and right.special is None:
        return None, None
    x, y = (
        np.sign(each.middle).astype(np.float64) + (0 if each.special is None else each.special)
        for each in (left, right)
    )

    def some(first: Array, second: Array) -> Array:
        return first.astype(np.float32) @ second.astype(np.float32) > 0

    def infinite(a: Array, b: Array) -> Array:
        return some(a == np.inf, b > 0) | some(a > 0, b == np.inf)

    rises, falls = infinite(x, y) | infinite(-x, -y), infinite(x, -y) | infinite(-x, y)
    is_nan = _meet(np.isnan(x), np.isnan(y)) | some(np.isinf(x), y == 0) | some(x == 0, np.isinf(y)) | (rises & falls)
    # An unbounded factor frees the sum only if its partner may be other than zero, so a masked row stays out of it.
    loose = [np.zeros(each.middle.shape, bool) if each.unsure is None else each.unsure for each in (left, right)]
    unsure = some(loose[0], loose[1] | (y != 0) | (right.size > 0)) | some((x != 0) | (left.size > 0), loose[1])
    if right.radius is not None:
        unsure = unsure | some(np.isinf(x), (right.radius > 0) & (right.radius >= np.abs(right.middle)))
    if left.radius is not None:
        unsure = unsure | some((left.radius > 0) & (left.radius >= np.abs(left.middle)), np.isinf(y))
    return np.select([is_nan & ~unsure, rises, falls], [np.nan, np.inf, -np.inf], 0.0), unsure


def _integer_product(x: Array, y: Array, dtype: DType) -> Array:
    if dtype.bits <= 16 and x.shape[-1] < 1 << 21:  # float64 is exact for these, and far faster.
        return (x.astype(np.float64) @ y.astype(np.float64)).astype(np.int64).astype(dtype.numpy)
    return (as_words(x, dtype) @ as_words(y, dtype)).astype(dtype.numpy)
