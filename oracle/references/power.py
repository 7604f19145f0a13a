"""x to the power y, for real operands."""

from decimal import Context, Decimal
from functools import cache

import numpy as np

from ...spec.dtypes import Array
from ..numerics.reals import two_product, two_sum

_STEPS = 2048
"""In the table of logarithms, for each unit. With fewer, the series would need more than float64 in its second term."""
_FIRST = int(_STEPS * 0.5**0.5)
_X87_FRACTION_BITS = 63
_FASTER_FROM = 100
_DIGITS = Context(prec=40)
_LN_2 = _DIGITS.ln(2)


def power(x: Array, y: Array) -> Array:
    """The sign is worked out here, because glibc's powl(-inf, -2^63) is infinite."""
    size = _power_of_size(np.abs(x), y)
    negative = np.flatnonzero(np.signbit(x))
    x, y = x[negative].astype(np.float64), y[negative].astype(np.float64)
    is_whole = np.floor(y) == y
    size[negative[is_whole & (np.floor(y / 2) * 2 != y)]] *= -1
    size[negative[~is_whole & (x != 0) & ~np.isinf(x)]] = np.nan
    return size


def _power_of_size(x: Array, y: Array) -> Array:
    """x86's powl takes 650 ns. For float64 operands, exp2l of a product of pairs is as good in a quarter of that."""
    if np.finfo(x.dtype).nmant != _X87_FRACTION_BITS or x.size < _FASTER_FROM:
        return x**y
    base, exponent = x.astype(np.float64), y.astype(np.float64)
    others = np.flatnonzero(~(np.isfinite(base) & np.isfinite(exponent) & (base > 0) & (base == x) & (exponent == y)))
    base[others] = exponent[others] = 1
    exponent = exponent.clip(-(2.0**100), 2.0**100)  # Far out of range already, and small enough to split.
    high, low = _log2(base)
    head, tail = two_product(exponent, high)
    whole = np.rint(head)
    fraction = (head - whole).astype(x.dtype) + (tail + exponent * low).clip(-1, 1)
    size = np.ldexp(np.exp2(fraction), whole.clip(-20_000, 20_000).astype(np.int32))
    size[others] = x[others] ** y[others]
    return size


def _log2(x: Array) -> tuple[Array, Array]:
    """As a pair, to 2^-78 of its size: a table's entry for the nearest c, plus 2 atanh((x - c) / (x + c)) / ln 2."""
    x, scale = np.frexp(x)
    is_low = x < _FIRST / _STEPS  # From here to twice this, no logarithm cancels against the scale.
    x, scale = x * (1 + is_low), scale - is_low
    step = np.rint(x * _STEPS)
    near = step / _STEPS
    gap, (total, lost) = x - near, two_sum(x, near)
    ratio = gap / total
    back, back_lost = two_product(ratio, total)
    square = ratio * ratio
    rest = (gap - back - back_lost - ratio * lost) / total + ratio * square * (1 / 3 + square * (1 / 5 + square / 7))
    factor, factor_low = _pair(_DIGITS.divide(2, _LN_2))
    series, series_low = two_product(ratio, np.array(factor))
    entry, entry_low = _table().take(step.astype(np.intp) - _FIRST, axis=1)
    fraction, fraction_low = two_sum(entry, series)
    high, low = two_sum(scale.astype(np.float64), fraction)
    return two_sum(high, low + fraction_low + entry_low + series_low + ratio * factor_low + rest * factor)


def _pair(number: Decimal) -> tuple[float, float]:
    return float(number), float(_DIGITS.subtract(number, Decimal(float(number))))


@cache
def _table() -> Array:
    logarithms = (_DIGITS.ln(Decimal(step / _STEPS)) for step in range(_FIRST, 2 * _FIRST + 1))
    return np.array([_pair(_DIGITS.divide(each, _LN_2)) for each in logarithms]).T.copy()
