"""What a mode lets a backend do with a float between two ops."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64, Array, DType
from ...spec.program import Node
from ...spec.relaxations import Relaxations
from ..numerics.reals import Float64Real, spacing
from ..sets.accepted import either_zero
from .bounds import Bounds, nearest

_WIDE_SLACK = 2.0**-40
"""Covers this module's own float64 rounding, and that of any wide format down to a pair of float32."""
_BEYOND_26_BITS = np.int64((1 << 27) - 1)
"""Values without these bits are exact in every wide format, and so are their products. Ties are among them."""


@dataclass(frozen=True)
class Rounding:
    relaxations: Relaxations
    is_last: bool = False
    """No node uses this one's result, so there is nothing for it to contract with."""
    site: DType | None = None
    """The narrowest float that may hold a node's result, where its dtype and the mode do not tell."""
    normalises: bool = False
    """The program divides by its sums, so few of the additions in each may round to float16."""

    def at(self, node: Node, forms: Mapping[str, str]) -> "Rounding":
        """Where a node may round. A kernel that keeps float32 still rounds what the formula converts, or stores."""
        if not self.is_wide or not (node.rounds_to or self.relaxations.is_precise):
            return self
        if not self.relaxations.is_precise:
            return replace(self, site=DTYPES[node.rounds_to])
        gives = DTYPES[node.result_dtype or node.dtype]
        converts = node.op == "astype" and DTYPES[node.dtype].kind == "float" and forms[node.args[0]] == "tensor"
        is_held = gives.kind == "float" and gives.bits == 16 and not node.in_place
        return replace(self, site=FLOAT32) if is_held and not (converts and node.result_dtype) else self

    @cached_property
    def algebra(self) -> bool:
        return "fast_math" in self.relaxations.allows

    @cached_property
    def flushes(self) -> bool:
        return "flush_subnormals" in self.relaxations.allows

    @cached_property
    def is_wide(self) -> bool:
        """Whether a result may stay unrounded."""
        return self.relaxations.mode in ("fused", "low_precision") or self.algebra

    def narrows(self, dtype: DType) -> bool:
        return dtype is FLOAT32 and self.relaxations.mode == "low_precision"

    def narrowest(self, dtype: DType) -> DType:
        return self.site or (FLOAT16 if self.narrows(dtype) else dtype)

    def keeps_ten_bits(self, dtype: DType) -> bool:
        """Of the operands of a matrix product."""
        return dtype is FLOAT32 and "tf32" in self.relaxations.allows

    def truncates(self, dtype: DType) -> bool:
        """Whether a product may go to matrix units, which truncate their sums where others round them."""
        return dtype.bits == 16 or bool(self.site and self.site.bits == 16) or self.keeps_ten_bits(dtype)

    def underflow(self, grid: DType) -> float:
        """The most that one result can lose by being tiny."""
        return grid.smallest_normal if self.flushes else grid.smallest_subnormal

    def working(self, dtype: DType) -> DType:
        """The dtype whose limits an op meets."""
        return FLOAT32 if self.is_wide and dtype.kind == "float" and dtype.bits == 16 else dtype

    def result(self, x: Bounds, inexact: Array | None = None) -> Bounds:
        """From the unrounded ends of an op's result. `inexact` marks those that float64 itself did not hold."""
        if not self.is_wide:
            return stored(self.relaxed(x))  # Before rounding, which can reach the smallest normal or a zero.
        if x.dtype is not FLOAT64:
            x = _with_slack(x, inexact)
            for grid in dict.fromkeys([FLOAT32, self.narrowest(x.dtype)]):
                x = _or_rounded(x, grid)
        return self.relaxed(x)

    def operand(self, x: Bounds) -> Bounds:
        """An input, as the program may hold it."""
        if x.dtype.kind != "float":
            return x
        return self.relaxed(_or_rounded(x, FLOAT16) if self.narrows(x.dtype) else x)

    def moved_operand(self, x: Bounds, ulps: float, below: float) -> Bounds:
        """An operand of a formula that has `input_ulp`. It moves only where results may stay unrounded."""
        if self.is_wide:
            moved = within_ulps(x, ulps, self.working(x.dtype))
            stays = (x.low >= below) | (x.high <= -below) if below else np.zeros((), bool)
            x = x.between(*either_zero(np.where(stays, x.low, moved.low), np.where(stays, x.high, moved.high)))
        return self.operand(x)

    def relaxed(self, x: Bounds) -> Bounds:
        if self.flushes:
            tiny = self.narrowest(x.dtype).smallest_normal
            x = or_zero_where(x, (x.low < tiny) & (x.high > -tiny) & ((x.low != 0) | (x.high != 0)))
        if self.algebra:
            x = x.between(*either_zero(x.low, x.high))
            x = x.anything_where(~(x.size_bound <= x.dtype.max) | ~np.isfinite(x.low + x.high) | x.nan_flags)
        return x

    def regrouped(self, x: Bounds, magnitude: Array, whole: Array, grid: DType, roundings: Array | float) -> Bounds:
        """Under fast_math, what other algebra may lose. `whole` operands that fit come out the same in any."""
        exact = (x.low == x.high) & (magnitude <= 2.0**grid.precision) & (whole | (magnitude == 0))
        reach = np.where(exact, 0.0, roundings * (grid.eps * magnitude + self.underflow(grid)))
        return replace(x.between(x.low - reach, x.high + reach), magnitude=np.asarray(magnitude))


def is_whole(x: Bounds) -> Array:
    return np.floor(x.low) == x.high


def or_zero_where(x: Bounds, mask: Array) -> Bounds:
    """Of either sign."""
    if not mask.any():
        return x
    return x.between(np.where(mask & (x.low >= 0), -0.0, x.low), np.where(mask & (x.high <= 0), 0.0, x.high))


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
    return x.with_ends(np.asarray(np.minimum(x.low, low)), np.asarray(np.maximum(x.high, high)))


def _with_slack(x: Bounds, inexact: Array | None) -> Bounds:
    def slack(end: Array) -> Array | None:
        loose = end.view(np.int64) & _BEYOND_26_BITS != 0
        loose = loose if inexact is None else loose | inexact
        return np.copysign(loose * _WIDE_SLACK, end) if loose.any() else None

    below = slack(x.low)
    above = below if x.low is x.high else slack(x.high)
    low, high = x.low if below is None else x.low * (1 - below), x.high if above is None else x.high * (1 + above)
    return x.with_ends(np.asarray(low), np.asarray(high))


def _furthest(high: Array, low: Array, ulps: float, grid: DType, on_grid: bool) -> Array:
    """The highest value that is within `ulps` of one from `low` to `high`."""
    if grid is FLOAT64 and not on_grid:  # An end just short of a power of two may stand for a value past it.
        return high + ulps * spacing(np.asarray(high * (1 + 2 * ulps * grid.eps)), grid)
    high, gap = np.asarray(high), spacing(np.asarray(high), grid)
    # From a power of two towards zero the gap is half as wide. A float64 end may have been rounded to that power.
    is_halved = (high < 0) & Float64Real(high).is_power(grid) & (grid is not FLOAT64)
    own = high + ulps * np.where(is_halved, gap / 2, gap)
    # Just past the next power of two the gap doubles, and a value there may reach further than the end does.
    power = np.where(is_halved, high, -2 * gap / grid.eps)
    is_past = (high < 0) & (high > -np.inf) & ((low <= power) if grid is FLOAT64 else (low < power))
    return np.where(is_past, np.maximum(own, power + ulps * spacing(power, grid)), own)


def within_ulps(x: Bounds, ulps: float, grid: DType, ordinary: Array | None = None, on_grid: bool = True) -> Bounds:
    """Adds the values within `ulps` of either end. A lone zero stays exact, unless `ordinary` marks it."""
    if grid is FLOAT64:  # The ends are themselves rounded, and so are the new ones.
        ulps = ulps + 0.5 if on_grid else math.ceil(ulps + 0.5)
    elif not on_grid:  # float64 may round a new end onto a tie that the true one is past.
        ulps += _WIDE_SLACK / grid.eps
    moves = x.low != 0 if x.low is x.high else (x.low != 0) | (x.high != 0)
    moves = moves if ordinary is None else moves | ordinary
    ends = []
    for end, other, side, inward in ((x.low, x.high, -1, "up"), (x.high, x.low, 1, "down")):
        far = np.asarray(side * _furthest(side * end, side * other, ulps, grid, on_grid))
        far = Float64Real(far).on_grid(grid, inward) if on_grid and grid is not FLOAT64 else far  # type: ignore[arg-type]
        ends.append(np.where(moves, far, end))
    low, high = np.minimum(ends[0], x.low), np.maximum(ends[1], x.high)
    return x.between(np.where((low == 0) & (x.low != 0), -0.0, low), np.where((high == 0) & (x.high != 0), 0.0, high))
