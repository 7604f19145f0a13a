"""For each element of a tensor, the range of values that a legal evaluation may have reached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, FLOAT64, Array, DType, Shape, dtype_of
from ...spec.errors import UsageError
from ...spec.literals import widen
from ..numerics.reals import Float64Real, overflowed
from ..sets.accepted import Intervals


class Unjudged(UsageError):
    """The contract says nothing of this call, or legal evaluations take different paths through the program."""


class Invalid(Unjudged):
    """Input outside the contract, on which a backend must still behave."""

    def __init__(self, cause: str, must_raise: bool = True) -> None:
        super().__init__(cause)
        self.must_raise = must_raise


@dataclass(frozen=True)
class Bounds:
    """Floats are float64, in the order -inf < -0 < +0 < inf. Both ends are NaN where the value must be one."""

    dtype: DType
    low: Array
    high: Array
    nominal: Array
    """What float64 arithmetic gives, with no rounding to the dtype."""
    maybe_nan: Array | None = None
    magnitude: Array | None = None
    """Under fast_math: the same formula on absolute values, which bounds what regrouping it can round."""
    precise: Array | None = None
    """For `evaluate`: the true values, as mpmath numbers."""

    @staticmethod
    def of(values: Any, dtype: DType | None = None) -> "Bounds":
        values = np.asarray(values)
        dtype, values = dtype or dtype_of(values), widen(values)
        return Bounds(dtype, values, values, values)

    @property
    def is_point(self) -> bool:
        return self.low is self.high and self.maybe_nan is None

    @property
    def shape(self) -> Shape:
        return self.low.shape

    @property
    def uncertain(self) -> Array:
        return (self.low < self.high) | self.nan_flags

    @property
    def nan_flags(self) -> Array:
        return np.zeros(self.shape, bool) if self.maybe_nan is None else self.maybe_nan

    @property
    def size_bound(self) -> Array:
        return np.maximum(np.abs(self.low), np.abs(self.high)) if self.magnitude is None else self.magnitude

    def certain(self, what: str) -> Array:
        if not self.is_point and self.uncertain.any():
            raise Unjudged(f"{what} depends on rounding here, so nothing can be judged")
        return self.low

    def number(self, what: str) -> Any:
        """As a Python number, which it must be for certain."""
        if self.low.size != 1:
            raise Invalid(f"{what} must be one number, not a tensor of shape {self.shape}")
        return self.certain(what).item()

    def with_ends(self, low: Array, high: Array) -> "Bounds":
        """As `replace`, which takes longer than the arithmetic of a small case."""
        return Bounds(self.dtype, low, high, self.nominal, self.maybe_nan, self.magnitude, self.precise)

    def between(self, low: Array, high: Array) -> "Bounds":
        """Ends that turn out to be equal become one array again, which halves the later work."""
        low, high = np.asarray(low), np.asarray(high)
        return self.with_ends(low, low if low is high or _identical(low, high) else high)

    def anything_where(self, mask: Array) -> "Bounds":
        if not mask.any():
            return self
        is_float = self.dtype.kind == "float"
        ends = np.array((-np.inf, np.inf) if is_float else (self.dtype.min, self.dtype.max), self.low.dtype)
        low, high = np.where(mask, ends[0], self.low), np.where(mask, ends[1], self.high)
        return replace(self, low=low, high=high, maybe_nan=mask | self.nan_flags if is_float else None)

    def or_nan_where(self, mask: Array) -> "Bounds":
        return replace(self, maybe_nan=mask | self.nan_flags) if mask.any() else self


def _identical(x: Array, y: Array) -> bool:
    bits = f"u{x.itemsize}"
    if x.size and x.flat[0] < y.flat[0]:
        return False
    return bool((x.view(bits) == y.view(bits)).all())


def moved(move: Callable[..., Any], *parts: Bounds) -> Bounds:
    """What a function that only copies elements makes of the parts."""

    def apply(arrays: Sequence[Any]) -> Array:
        return np.asarray(move(*arrays))

    low = apply([part.low for part in parts])
    high = low if all(part.low is part.high for part in parts) else apply([part.high for part in parts])
    nominal = low if all(part.low is part.nominal for part in parts) else apply([part.nominal for part in parts])
    optional = (
        apply([getattr(part, filled) for part in parts]) if any(getattr(x, name) is not None for x in parts) else None
        for name, filled in (("maybe_nan", "nan_flags"), ("magnitude", "size_bound"), ("precise", "precise"))
    )
    return Bounds(parts[0].dtype, low, high, nominal, *optional)


def least(*ends: Array, ufunc: np.ufunc = np.minimum) -> Array:
    """Counts -0 as below +0."""
    result = np.asarray(reduce(ufunc, ends))
    if len(ends) > 1 and result.dtype.kind == "f" and (zero := result == 0).any():
        negative = reduce(np.logical_or, (np.signbit(end) & (end == 0) for end in ends))
        return np.where(zero & negative, -0.0, result)
    return result


def greatest(*ends: Array, ufunc: np.ufunc = np.maximum) -> Array:
    result = np.asarray(reduce(ufunc, ends))
    if len(ends) > 1 and result.dtype.kind == "f" and (zero := result == 0).any():
        positive = reduce(np.logical_or, (~np.signbit(end) & (end == 0) for end in ends))
        return np.where(zero & positive, 0.0, result)
    return result


def union(first: Bounds, *others: Bounds) -> Bounds:
    if not others:
        return first
    every = (first, *others)
    low = least(*(each.low for each in every), ufunc=np.fmin)
    merged = first.between(low, greatest(*(each.high for each in every), ufunc=np.fmax))
    if first.dtype.kind != "float":
        return merged
    return merged.or_nan_where(reduce(np.logical_or, (x.nan_flags | np.isnan(x.low) for x in every)) & ~np.isnan(low))


def hull(accepted: Intervals, dtype: DType) -> Bounds:
    """The narrowest bounds that hold a single op's accepted sets."""
    point = Bounds.of(accepted.best, dtype)
    if accepted.truth is not None:
        point = replace(point, nominal=accepted.truth.approximate())
    pieces = []
    for low, high in accepted.spans:
        empty = low > high
        top = np.where(np.isnan(high) & ~np.isnan(low), np.inf, high)
        piece = replace(point, low=np.where(empty, point.low, low), high=np.where(empty, point.low, top))
        pieces.append(piece.or_nan_where(np.isnan(high)))
    return union(point, *pieces)


def nearest(values: Array, dtype: DType) -> Array:
    if dtype is FLOAT64:
        return values
    values = np.asarray(values)
    return values.astype(np.float32).astype(np.float64) if dtype is FLOAT32 else Float64Real(values).rounded(dtype)


def outward(x: Bounds, grid: DType) -> Bounds:
    """With ends that are values of `grid`."""
    if grid is FLOAT64 or (x.low is x.high and _identical(x.low, np.asarray(nearest(x.low, grid)))):
        return x
    low, high = Float64Real(x.low).on_grid(grid, "down"), Float64Real(x.high).on_grid(grid, "up")
    low = np.where(x.low == np.inf, low, np.minimum(low, grid.max))
    high = np.where(x.high == -np.inf, high, np.maximum(high, grid.min))
    return x.between(overflowed(low, grid), overflowed(high, grid))


def one_step_wider(x: Bounds, grid: DType, below: Array, above: Array) -> Bounds:
    """Moves the ends that the masks choose to the next value of `grid`."""
    if not (below.any() or above.any()):
        return x
    low = np.nextafter(x.low, -np.inf, out=np.array(x.low), where=below)
    high = np.nextafter(x.high, np.inf, out=np.array(x.high), where=above)
    return outward(x.with_ends(low, high), grid)
