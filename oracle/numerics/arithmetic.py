"""Basic arithmetic on float64 arrays, precise enough to round once to the dtype under test.

For the narrower dtypes one float64 operation is enough, since 53 >= 2p + 2 bits make the second
rounding harmless. For float64 each operation also recovers its own rounding error.
"""

import numpy as np

from ...spec.dtypes import FLOAT64, Array, DType
from .reals import DoubleDouble, Float64Real, Real, two_product, two_sum

_SHORT_QUOTIENT = 2.0**28
"""Times a float32, it still fits float64's significand."""


def _residual(target: Array, x: Array, y: Array) -> Array:
    """target - x * y, exactly, where the two nearly cancel."""
    rounded, error = two_product(x, y)
    return (target - rounded) - error


def total(dtype: DType, x: Array, y: Array) -> Real:
    if dtype is not FLOAT64:
        return Float64Real(x + y)
    halved = np.maximum(np.abs(x), np.abs(y)) > 2.0**1022
    factor = 1.0 - 0.5 * halved
    return DoubleDouble(*two_sum(x * factor, y * factor), halved.astype(np.int32))


def product(dtype: DType, x: Array, y: Array) -> Real:
    if dtype is not FLOAT64:
        return Float64Real(x * y)
    (x, x_scale), (y, y_scale) = np.frexp(x), np.frexp(y)
    return DoubleDouble(*two_product(x, y), x_scale + y_scale)


def quotient(dtype: DType, x: Array, y: Array) -> Real:
    if dtype is not FLOAT64:
        return Float64Real(x / y)
    (x, x_scale), (y, y_scale) = np.frexp(x), np.frexp(y)
    guess = x / y
    return DoubleDouble(guess, _residual(x, guess, y) / y, x_scale - y_scale)


def root(dtype: DType, x: Array) -> Real:
    if dtype is not FLOAT64:
        return Float64Real(np.sqrt(x))
    x, scale = np.frexp(x)
    x = x * (1 + (scale & 1))
    guess = np.sqrt(x)
    # A root is never a tie, but Newton's correction can round to one, so it stops a little short.
    return DoubleDouble(guess, _residual(x, guess, guess) / (2 * guess) * (1 - 2.0**-52), scale >> 1)


def remainder(dtype: DType, x: Array, y: Array) -> Real:
    if dtype is FLOAT64:
        return _any_remainder(dtype, x, y)
    # With a short quotient its floor is right, the product is exact, and the difference rounds once.
    floor = np.floor(x / y)
    values = np.copysign(x - floor * y, y)
    others = np.flatnonzero(~(np.abs(floor) < _SHORT_QUOTIENT) | np.isinf(y))
    values[others] = _any_remainder(dtype, x.take(others), y.take(others)).approximate()
    return Float64Real(values)


def _any_remainder(dtype: DType, x: Array, y: Array) -> Real:
    truncated = np.fmod(x, y)
    zero = np.copysign(0.0, y)
    crosses = (truncated != 0) & (np.signbit(truncated) != np.signbit(y))
    return total(dtype, np.where(truncated == 0, zero, truncated), np.where(crosses, y, zero))


def floor_quotient(dtype: DType, x: Array, y: Array) -> Real:
    """As Python's `//`, which sees inf // 1 as NaN and -1 // inf as -1. Dividing by zero follows IEEE 754."""
    if (at := np.flatnonzero(np.isinf(x) | np.isinf(y))).size:
        top, bottom, x, y = x[at], y[at], x.copy(), y.copy()
        just_below_zero = np.isfinite(top) & (top != 0) & (np.signbit(top) != np.signbit(bottom))
        x[at] = np.where(np.isinf(top) & (bottom != 0), np.nan, np.where(just_below_zero, -1.0, top))
        y[at] = np.where(just_below_zero, 1.0, bottom)
    return quotient(dtype, x, y).floor()
