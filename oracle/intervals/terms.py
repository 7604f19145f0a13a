"""The terms of a sum as a middle and a radius, from which means, variances, scans and matrix products are bounded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spec.dtypes import FLOAT16, FLOAT32, FLOAT64, Array, DType
from ..numerics.reals import wide_type
from ..sets.accepted import either_zero
from .bounds import Bounds, one_step_wider
from .rounding import Rounding

Add = Callable[[Array], Array]
NO_GRAIN = 1 << 14
"""That of a zero, which is above any other term's."""


@dataclass(frozen=True)
class Terms:
    """In a type wider than the dtype. Where an element is `special` or `unsure`, its middle and radius are 0."""

    middle: Array
    radius: Array | None
    special: Array | None
    """The elements that are certainly an infinity or NaN, and 0 elsewhere."""
    unsure: Array | None
    """Those that may or may not be."""

    @staticmethod
    def of(x: Bounds) -> "Terms":
        low, high, special, unsure = x.low, x.high, None, None
        if x.maybe_nan is not None or not (np.isfinite(low).all() and np.isfinite(high).all()):
            irregular = ~(np.isfinite(low) & np.isfinite(high)) | x.nan_flags
            unsure = irregular & x.uncertain & ~np.isnan(low)
            special = np.where(irregular & ~unsure, low, 0.0)
            low, high = np.where(irregular, 0.0, low), np.where(irregular, 0.0, high)
        wide = low.astype(wide_type(x.dtype), copy=False)
        if x.low is x.high:
            return Terms(wide, None, special, unsure)
        radius = high.astype(wide.dtype, copy=False) / 2 - wide / 2
        return Terms(wide + radius, radius, special, unsure)

    @cached_property
    def size(self) -> Array:
        return np.abs(self.middle) if self.radius is None else np.abs(self.middle) + self.radius

    def moved_by(self, reach: Array) -> "Terms":
        return replace(self, radius=reach if self.radius is None else self.radius + reach)

    def grains(self) -> Array:
        """The exponent of each term's lowest set bit: very high for a zero, and very low for a range."""
        fraction, exponent = np.frexp(self.middle.astype(np.float64))
        whole = np.ldexp(fraction, 53).astype(np.int64)
        grains = np.where(whole == 0, NO_GRAIN, exponent + np.frexp((whole & -whole).astype(np.float64))[1] - 54)
        return grains if self.radius is None else np.where(self.radius > 0, -2 * NO_GRAIN, grains)


def accumulator_for(dtype: DType, rounding: Rounding, floor: DType = FLOAT32) -> DType:
    return FLOAT16 if rounding.narrows(dtype) else max(dtype, floor, key=lambda each: each.precision)


def unit_of(accumulator: DType, dtype: DType) -> float:
    """The accumulator's rounding unit, with room for that of the oracle's own sums."""
    return accumulator.eps / 2 + 4 * float(np.finfo(wide_type(dtype)).eps)


def is_exact(total: Array, size: Array, grain: Array, accumulator: DType, rounding: Rounding) -> Array:
    """Whether every partial sum is a whole number of grains that the accumulator holds."""
    highest = (size + np.abs(total)) / 2
    fits = (np.frexp(highest)[1] - grain <= accumulator.precision) | (size == 0)
    return fits & (grain >= np.log2(rounding.underflow(accumulator))) & (highest <= accumulator.max)


def enclosed(dtype: DType, middle: Array, radius: Array, rounding: Rounding) -> Bounds:
    """With a zero of either sign."""
    ends = np.asarray(middle - radius), np.asarray(middle + radius)
    low, high, nominal = (np.asarray(each, np.float64) for each in (*ends, middle))
    result = Bounds(dtype, low, high, nominal)
    if dtype is FLOAT64 and rounding.is_wide:
        result = one_step_wider(result, FLOAT64, low > ends[0], high < ends[1])
    return result.between(*either_zero(result.low, result.high))


def with_overflow(x: Bounds, rises: Array, falls: Array, special: Array | None, unsure: Array | None) -> Bounds:
    """`rises` and `falls` mark where a partial sum may overflow; `special` is the sum of the special terms."""
    if rises.any() or falls.any():
        x = x.between(np.where(falls, -np.inf, x.low), np.where(rises, np.inf, x.high)).or_nan_where(rises & falls)
    if special is not None:
        low, high, nominal = (np.where(special != 0, special, each) for each in (x.low, x.high, x.nominal))
        cancels = ((special > 0) & falls) | ((special < 0) & rises) | (x.nan_flags & (special == 0))
        x = Bounds(x.dtype, low, high, nominal).between(low, high).or_nan_where(cancels)
    return x if unsure is None else x.anything_where(unsure & ~np.isnan(x.low))


def specials_of(terms: Terms, add: Add) -> tuple[Array | None, Array | None]:
    """The last two arguments of `with_overflow`."""
    if terms.special is None or terms.unsure is None:
        return None, None
    return np.asarray(add(terms.special)), np.asarray(add(terms.unsure) > 0)


def overflows(total: Array, size: Array, error: Array, accumulator: DType) -> tuple[Array, Array]:
    """Whether the positive terms, and the negative ones, can reach past the accumulator's range."""
    rises, falls = ((size + side * total) / 2 + error > accumulator.max for side in (1, -1))
    return np.asarray(rises), np.asarray(falls)
