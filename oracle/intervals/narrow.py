"""Sums, means and variances in a float16 accumulator, where n u is not small.

The usual bounds are linear in n u, so by 2,048 terms they admit zero. These hold for any order and any n, and whether
or not each partial result is rounded to float16. They are used together with the usual ones. Terms are finite.

No bound for any order can decide a long softmax, since 4,096 ones may sum to 2,048. So a program that normalises must
add in blocks or a tree, or keep its partial sums wider.
"""

from dataclasses import replace

import numpy as np

from ...spec.dtypes import FLOAT16, FLOAT32, Array
from ..numerics.reals import spacing
from ..sets.groups import AxisGroups, Groups
from .bounds import Bounds, outward
from .rounding import Rounding

_TWICE_ROUNDED = 1 + 2.0**-10
"""A result may be rounded to a wider format first. This also covers the float64 arithmetic here."""
_UNIT = FLOAT16.eps / 2 * _TWICE_ROUNDED
_DEEPEST = 256
"""The additions that may round one term to float16, in a program that normalises. They can lose an eighth of a sum."""


def depth(count: Array | int, rounding: Rounding) -> Array:
    """The most roundings to float16 that a term meets in a sum. Those to float32 count as fractions of one."""
    if not rounding.normalises:
        return np.asarray(count)
    return np.minimum(count, _DEEPEST + count * FLOAT32.eps / FLOAT16.eps)


def tightened(x: Bounds, low: Array, high: Array, where: Array) -> Bounds:
    """The part of `x` between two more ends. Where both are finite, nothing overflowed, so there is no NaN."""
    low, high = np.where(where, -(0.0 - low), -np.inf), np.where(where, high + 0.0, np.inf)
    result = x.between(np.where(low > x.low, low, x.low), np.where(high < x.high, high, x.high))
    if x.maybe_nan is None:
        return result
    return replace(result, maybe_nan=x.maybe_nan & ~(np.isfinite(low) & np.isfinite(high)))


def sum_ends(groups: Groups, terms: Array, rounding: Rounding) -> tuple[Array, Array]:
    """For terms that float16 holds. An end is infinite if a partial sum may overflow to its side."""
    rises, falls = (groups.total(np.maximum(side, 0)) for side in (terms, -terms))
    sizes, growth = np.abs(terms), np.minimum(_growth(groups.count), _by_depth(groups.count, rounding))
    error = (growth - 1) * (rises + falls)
    for _ in range(2):  # A smaller error lowers the highest partial sum, and so the error of each addition.
        larger = np.maximum(rises, falls)
        error = np.minimum(error, _error(groups, sizes, np.minimum(larger * growth, larger + error)))
    up, down = (np.minimum(side * growth, side + error) for side in (rises, falls))
    if rounding.flushes:
        error = error + growth * groups.count * FLOAT16.smallest_normal
    low = np.maximum(rises - falls - error, _stalled(groups, terms, rises, rounding) - 4 * down)
    high = np.minimum(rises - falls + error, 4 * up - _stalled(groups, -terms, falls, rounding))
    return np.where(down > FLOAT16.max, -np.inf, low), np.where(up > FLOAT16.max, np.inf, high)


def forward_ends(groups: Groups, terms: Array, rounding: Rounding) -> tuple[Array, Array]:
    """As `sum_ends`, from the depth alone. That also holds for the additions of a running mean."""
    rises, falls = (groups.total(np.maximum(side, 0)) for side in (terms, -terms))
    growth = _by_depth(groups.count, rounding)
    error = (growth - 1) * (rises + falls) + 2 * growth * groups.count * rounding.underflow(FLOAT16)
    low, high = rises - falls - error, rises - falls + error
    return np.where(falls * growth > FLOAT16.max, -np.inf, low), np.where(rises * growth > FLOAT16.max, np.inf, high)


def _by_depth(count: Array | int, rounding: Rounding) -> Array:
    """The most that its roundings can multiply one term by."""
    return np.exp(np.minimum(depth(count, rounding) * _UNIT, 100))


def _growth(count: Array | int) -> Array:
    """The most that rounding can multiply terms of one sign by.

    That is 1 + (n - 1) u (Jeannerod and Rump, 2013), or little over 2, since an addition errs by at most its smaller
    operand.
    """
    return np.minimum(1 + np.maximum(count - 1, 0) * _UNIT, 2 * _compounding(count))


def _compounding(count: Array | int) -> Array:
    """A factor for all errors but those of adding a short part to a long one. A part is short up to sqrt(n) terms.

    A term meets at most sqrt(n) roundings inside its short part, and sqrt(n) more where a long part is first made or
    meets another. Roundings to float32 or wider count as n more terms.
    """
    factor = (1 + _UNIT) ** (2 * np.sqrt(count) + 1)
    return factor / np.maximum(1 - factor * count * FLOAT32.eps, 2.0**-60)


def _error(groups: Groups, sizes: Array, highest: Array) -> Array:
    """Each addition errs by at most half a ULP of the highest partial sum, and by at most its smaller operand."""
    half = spacing(np.asarray(highest), FLOAT16) / 2 * _TWICE_ROUNDED
    half = np.where(highest > FLOAT16.max, highest * _UNIT, half)  # A wider accumulator goes on from there.
    size, absorbed = groups.total(sizes), groups.total(np.minimum(sizes, groups.spread(half)))
    return np.minimum(np.maximum(groups.count - 1, 0) * half, _compounding(groups.count) * (size + absorbed) - size)


def _stalled(groups: Groups, terms: Array, rises: Array, rounding: Rounding) -> Array:
    """The least that the positive terms can add up to.

    Until a partial sum reaches a power of two, each term but the first loses at most half of the ULP below that, and
    never more than itself. Once one has, only negative terms can take it back: by twice their size in each format.
    """
    least, ceiling = np.zeros(rises.shape), np.minimum(np.ldexp(1.0, np.frexp(rises)[1]), 2.0**FLOAT16.max_exponent)
    while (least < np.minimum(ceiling, rises)).any() and ceiling.max() > FLOAT16.smallest_subnormal:
        half = np.maximum(ceiling * _UNIT / 2, 2 * FLOAT16.smallest_normal if rounding.flushes else 0)
        kept = groups.total(np.maximum(terms - groups.spread(half), 0))
        least, ceiling = np.maximum(least, np.minimum(ceiling, kept + half * (kept > 0))), ceiling / 2
    return least


def mean_ends(rows: Bounds, roundings: float, rounding: Rounding) -> tuple[Array, Array]:
    """Of a divided sum, a sum of divided terms and a running mean, in which a term meets that many `roundings`."""
    count, tiny = rows.shape[1], rounding.underflow(FLOAT16)

    def divided(x: Bounds) -> Bounds:
        error = 2 * _UNIT + count * FLOAT16.smallest_subnormal / 2  # The count or its reciprocal may be rounded too.
        low, high = (end * (1 + side * error * np.sign(end)) / count for end, side in ((x.low, -1), (x.high, 1)))
        return rounding.relaxed(outward(x.between(low, high), FLOAT16))

    def total(x: Bounds) -> Bounds:
        lows, highs = AxisGroups(x.low, (1,)), AxisGroups(x.high, (1,))
        low, high = sum_ends(lows, lows.terms, rounding)[0], sum_ends(highs, highs.terms, rounding)[1]
        return Bounds(x.dtype, low, high, low)

    first, last = total(divided(rows)), divided(total(rows))
    low = np.minimum.reduce([first.low, last.low, _running_low(rows.low, rows.high, roundings, tiny)])
    high = np.maximum.reduce([first.high, last.high, -_running_low(-rows.high, -rows.low, roundings, tiny)])
    return low, high


def _running_low(lows: Array, highs: Array, roundings: float, tiny: float) -> Array:
    """`mean += (x - mean) / k` stays among the terms, and each rounding multiplies the earlier ones by about 1."""
    count, smallest = lows.shape[1], lows.min(axis=1)
    rises, falls = (np.maximum(side, 0).mean(axis=1) for side in (lows, -lows))
    shrinks, grows = np.exp(roundings * np.log1p(-_UNIT)), np.exp(min(roundings * _UNIT, 100))
    by_term = rises * shrinks - falls * grows
    by_step = rises - falls - np.maximum(rises, falls) * (grows - 1) - 4 * _UNIT * (rises + falls)
    among = smallest - 2 * _UNIT * np.abs(smallest) - 2 * tiny
    low = np.maximum(np.maximum(by_term, by_step) - (count + 2) * tiny * grows, among)
    return np.where(highs.max(axis=1) - smallest > FLOAT16.max, -np.inf, low)


def least_spread(spread: Array, squares: Array, count: int, rounding: Rounding) -> Array:
    """The least that two passes or Welford's method make of a sum of squared distances, beside one of `squares`.

    No centre gives less than the mean does, and adding n squares keeps (1 - u)^n of them. Welford's distances are from
    running means, whose errors have a norm of about n u / 2 times that of the terms. His products are negative only
    where a mean is rounded past a term.
    """
    tiny, steps = rounding.underflow(FLOAT16), depth(count, rounding)
    growth = steps * _UNIT
    drift = (growth / 2 + 24 * _UNIT) * (1 + growth / 2) * np.sqrt(squares) + steps * count**0.5 * tiny
    kept = (1 - _UNIT) ** (steps + 6) * np.square(np.maximum(np.sqrt(spread) - drift, 0))
    return np.maximum(kept - 4 * count * tiny, 0) - 4 * _UNIT**2 * squares
