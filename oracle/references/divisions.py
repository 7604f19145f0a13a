"""What `floor_divide` and `remainder` accept besides their correctly rounded true value."""

from dataclasses import replace

import numpy as np

from ...spec.dtypes import Array
from ...spec.literals import widen
from ..numerics.reals import Float64Real, overflowed, spacing
from ..sets.accepted import Intervals, span_where
from ..sets.widening import is_subnormal


def floor_divide(accepted: Intervals, flush: bool, x: Array, y: Array) -> Intervals:
    dtype, best = accepted.dtype, widen(accepted.best)
    rounded = Float64Real(x / y).rounded(dtype)
    floored = np.floor(rounded)
    # Python's own algorithm, (x - x % y) / y, rounds twice and is no closer than this for large quotients.
    large = np.abs(rounded) >= 2.0 ** (dtype.precision - 3)
    # Halves keep quotients just past the largest float finite.
    half = np.where(np.isinf(floored), Float64Real(x / 2 / y).on_grid(dtype), floored / 2)
    step = spacing(half, dtype)
    # Where a ULP is more than 1, the unrounded quotient may itself be half a ULP from the rounded one.
    reach = np.where(step >= 1, 2.49 * step, 1.0)
    low = overflowed(2 * Float64Real(np.fmin(half, best / 2) - reach).on_grid(dtype, "up"), dtype)
    high = overflowed(2 * Float64Real(half + reach).on_grid(dtype, "down"), dtype)
    spans = [(np.where(large, low, floored), np.where(large, high, floored))]
    if (infinite := np.isinf(x)).any():
        spans.append(span_where(infinite, np.nan, np.nan))
    if flush:
        spans.append(span_where((np.abs(rounded) <= dtype.smallest_normal) & (x != 0), -0.0, 0.0))
    return replace(accepted.also(*spans), rival=floored)


def remainder(accepted: Intervals, flush: bool, x: Array, y: Array) -> Intervals:
    """A flushed `fmod` is zero, and then nothing moves it to the divisor's side."""
    return accepted.also(span_where(is_subnormal(np.fmod(x, y), accepted.dtype), -0.0, 0.0)) if flush else accepted
