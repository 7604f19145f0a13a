"""What a mode lets a backend do with a float between two ops."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT32, FLOAT64, Array, DType
from ...spec.freedoms import Freedoms
from ..accepted import either_zero
from ..reals import Plain, spacing
from .bounds import Bounds, nearest

FLOAT16 = DTYPES["float16"]
_WIDE_SLACK = 2.0**-40
"""Covers this module's own float64 rounding, and that of any wide format down to a pair of float32."""
_BEYOND_26_BITS = np.int64((1 << 27) - 1)
"""Values without these bits are exact in every wide format, and so are their products. Ties are among them."""


@dataclass(frozen=True)
class Rounding:
    freedoms: Freedoms

    @cached_property
    def algebra(self) -> bool:
        return "fast_math" in self.freedoms.allows

    @cached_property
    def flushes(self) -> bool:
        return "flush_subnormals" in self.freedoms.allows

    @cached_property
    def is_wide(self) -> bool:
        """Whether a result may stay unrounded."""
        return self.freedoms.mode in ("fused", "low_precision") or self.algebra

    def narrows(self, dtype: DType) -> bool:
        return dtype is FLOAT32 and self.freedoms.mode == "low_precision"

    def working(self, dtype: DType) -> DType:
        """The dtype whose limits an op meets."""
        return FLOAT32 if self.is_wide and dtype.kind == "float" and dtype.bits == 16 else dtype

    def result(self, x: Bounds, inexact: Array | None = None) -> Bounds:
        """From the unrounded ends of an op's result. `inexact` marks those that float64 itself did not hold."""
        if not self.is_wide:
            return self.relaxed(stored(x))
        if x.dtype is not FLOAT64:
            x = _with_slack(x, inexact)
            for grid in dict.fromkeys([FLOAT32, FLOAT16 if self.narrows(x.dtype) else x.dtype]):
                x = _or_rounded(x, grid)
        return self.relaxed(x)

    def operand(self, x: Bounds) -> Bounds:
        """An input, as the program may hold it."""
        if x.dtype.kind != "float":
            return x
        return self.relaxed(_or_rounded(x, FLOAT16) if self.narrows(x.dtype) else x)

    def relaxed(self, x: Bounds) -> Bounds:
        if self.flushes:
            tiny = (FLOAT16 if self.narrows(x.dtype) else x.dtype).smallest_normal
            flushed = (x.low < tiny) & (x.high > -tiny) & ((x.low != 0) | (x.high != 0))
            if flushed.any():
                x = x.between(
                    np.where(flushed & (x.low >= 0), -0.0, x.low), np.where(flushed & (x.high <= 0), 0.0, x.high)
                )
        if self.algebra:
            x = x.between(*either_zero(x.low, x.high))
            x = x.anything_where(~(x.size_bound <= x.dtype.max) | ~np.isfinite(x.low + x.high) | x.nan_flags)
        return x

    def regrouped(self, x: Bounds, magnitude: Array, grid: DType, roundings: float) -> Bounds:
        """Under fast_math, what other algebra may lose. Whole numbers that fit come out the same in any."""
        exact = (x.low == x.high) & (magnitude <= 2.0**grid.precision) & (np.floor(magnitude) == magnitude)
        reach = np.where(exact, 0.0, roundings * (grid.eps * magnitude + grid.smallest_subnormal))
        return replace(x.between(x.low - reach, x.high + reach), magnitude=np.asarray(magnitude))


def stored(x: Bounds) -> Bounds:
    """Rounded to its dtype, as an output or a variable is."""
    if x.dtype.kind != "float" or x.dtype is FLOAT64:
        return x
    low = nearest(x.low, x.dtype)
    return x.between(low, low if x.low is x.high else nearest(x.high, x.dtype))


def _or_rounded(x: Bounds, grid: DType) -> Bounds:
    low = nearest(x.low, grid)
    if x.low is x.high and (low == x.low).all():
        return x
    high = low if x.low is x.high else nearest(x.high, grid)
    return replace(x, low=np.asarray(np.minimum(x.low, low)), high=np.asarray(np.maximum(x.high, high)))


def _with_slack(x: Bounds, inexact: Array | None) -> Bounds:
    def slack(end: Array) -> Array | None:
        loose = end.view(np.int64) & _BEYOND_26_BITS != 0
        loose = loose if inexact is None else loose | inexact
        return np.copysign(loose * _WIDE_SLACK, end) if loose.any() else None

    below = slack(x.low)
    above = below if x.low is x.high else slack(x.high)
    low, high = x.low if below is None else x.low * (1 - below), x.high if above is None else x.high * (1 + above)
    return replace(x, low=np.asarray(low), high=np.asarray(high))


def within_ulps(x: Bounds, ulps: float, grid: DType, ordinary: Array | None = None) -> Bounds:
    """Adds the values of `grid` within `ulps` of either end. Unless `ordinary` says so, zeros stay exact."""
    if grid is FLOAT64:
        ulps += 0.5  # The ends are themselves rounded.
    # Just above a power of two the spacing doubles, and a value there reaches further than the end does.
    stretch = 1.0 if x.low is x.high else 1 + 2 * ulps * grid.eps
    ends = []
    for end, side, inward in ((x.low, -1, "up"), (x.high, 1, "down")):
        far = np.asarray(end + side * ulps * spacing(np.asarray(end * stretch), grid))
        far = far if grid is FLOAT64 else Plain(far).on_grid(grid, inward)  # type: ignore[arg-type]
        ends.append(np.where(end != 0 if ordinary is None else ordinary | (end != 0), far, end))
    low, high = np.minimum(ends[0], x.low), np.maximum(ends[1], x.high)
    return x.between(np.where((low == 0) & (x.low != 0), -0.0, low), np.where((high == 0) & (x.high != 0), 0.0, high))
