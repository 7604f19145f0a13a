"""Addition, multiplication, division and square roots of bounds. Each is monotonic, so the ends decide."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...spec.dtypes import FLOAT64, Array, DType
from ..numerics import arithmetic
from ..numerics.reals import DoubleDouble, two_sum
from ..references.intrinsics import LARGEST_DIVISOR
from .bounds import Bounds, greatest, least, one_step_wider, union
from .rounding import Rounding, is_whole, or_zero_where, within_ulps


def negated(x: Bounds) -> Bounds:
    low = np.asarray(-x.high)
    high = low if x.low is x.high else np.asarray(-x.low)
    return replace(x, low=low, high=high, nominal=low if x.nominal is x.high else np.asarray(-x.nominal))


def _holds_zero(x: Bounds) -> Array:
    return (x.low <= 0) & (x.high >= 0)


def _is_zero(x: Bounds) -> Array:
    return (x.low == 0) & (x.high == 0)


def _unbounded(x: Bounds) -> Array:
    return np.isinf(x.low) | np.isinf(x.high)


def _ends(x: Bounds) -> tuple[Array, ...]:
    return (x.low,) if x.low is x.high else (x.low, x.high)


def _is_regular(values: Array) -> Array:
    return np.isfinite(values) & (values != 0)


def _is_normal(values: Array) -> Array:
    """The smallest normal may itself have been rounded up to."""
    return np.isfinite(values) & (np.abs(values) > FLOAT64.smallest_normal)


def _factor_from_one(x: Bounds) -> Array:
    size = x.size_bound
    return np.where(size == 0, 1.0, np.maximum(size, 1 / size))


def _or_fast_quotient(result: Bounds, x: Bounds, y: Bounds) -> Bounds:
    """Adds what `intrinsics.divide` gives anywhere between the ends: x times a zero of the divisor's sign."""
    for zero, side in ((0.0, y), (-0.0, negated(y))):
        if not (is_huge := (side.high > LARGEST_DIVISOR) & (side.low < np.inf)).any():
            continue
        is_finite = (x.low < np.inf) & (x.high > -np.inf)
        for end in _ends(x):
            value = np.where(is_huge & is_finite, np.copysign(1.0, end) * zero, result.low)
            result = union(result, result.between(value, value))
        result = result.or_nan_where(is_huge & _unbounded(x) & ~np.isnan(result.low))
    return result


@dataclass(frozen=True)
class Basic:
    """One node's arithmetic."""

    rounding: Rounding
    limits: tuple[tuple[float, DType], ...] = ()
    """Each limit in ULP that the op has, with the dtype that it counts in."""
    is_approximate: bool = False
    """Whether a division may be `__fdividef`."""

    def _raw(self, ufunc: np.ufunc, low: Array, high: Array, *operands: Bounds) -> Bounds:
        """An end that is NaN means that the result is, if an operand is NaN or if they are all certain."""
        low, high = np.asarray(low), np.asarray(high)
        is_plain = all(x.nominal is x.low is x.high for x in operands)
        nominal = low if is_plain else np.asarray(ufunc(*(x.nominal for x in operands)))
        result = Bounds(operands[0].dtype, low, low if all(x.low is x.high for x in operands) else high, nominal)
        if all(x.is_point for x in operands):
            return result
        if (lost := np.isnan(low) | np.isnan(high)).any():
            from_nan = reduce(np.logical_or, (np.isnan(x.low) for x in operands))
            result = result.anything_where(lost & ~from_nan & reduce(np.logical_or, (x.low < x.high for x in operands)))
        for x in operands:
            result = result if x.maybe_nan is None else result.or_nan_where(x.maybe_nan)
        return result

    def _finish(
        self,
        x: Bounds,
        operands: tuple[Bounds, ...],
        magnitude: Callable[[], Array],
        inexact: Array | None = None,
        spilled: Array | None = None,
    ) -> Bounds:
        rounding = self.rounding
        for ulps, grid in self.limits:
            # A quotient taken as x * (1 / y) contracts with a later sum, and is then no value of the dtype.
            x = within_ulps(x, ulps, grid, spilled, on_grid=rounding.is_last or not rounding.is_wide)
        if rounding.algebra:
            whole = reduce(np.logical_and, map(is_whole, operands))
            x = rounding.regrouped(x, magnitude(), whole, rounding.narrowest(x.dtype), 2)
        return rounding.result(x, inexact)

    def add(self, x: Bounds, y: Bounds) -> Bounds:
        is_point, inexact = x.low is x.high and y.low is y.high, None
        low = x.low + y.low
        high = low if is_point else x.high + y.high
        result = self._raw(np.add, low, high, x, y)
        if not is_point and not np.isfinite(high - low).all():
            result = result.or_nan_where(np.isnan(x.high + y.low) | np.isnan(x.low + y.high))
        if self.rounding.is_wide:
            below = two_sum(x.low, y.low)[1]
            above = below if is_point else two_sum(x.high, y.high)[1]
            if x.dtype is FLOAT64:
                # Between finite operands, an error of NaN means that the sum overflowed.
                down = ~(below >= 0) & np.isfinite(x.low) & np.isfinite(y.low)
                result = one_step_wider(
                    result, FLOAT64, down, ~(above <= 0) & np.isfinite(x.high) & np.isfinite(y.high)
                )
            else:
                inexact = (np.abs(below) > 0) if is_point else (np.abs(below) > 0) | (np.abs(above) > 0)
                if np.isnan(below + above).any():
                    down = (low == np.inf) & np.isfinite(x.low) & np.isfinite(y.low)
                    up = (high == -np.inf) & np.isfinite(x.high) & np.isfinite(y.high)
                    result = one_step_wider(result, FLOAT64, down, up)
        return self._finish(result, (x, y), lambda: x.size_bound + y.size_bound, inexact)

    def subtract(self, x: Bounds, y: Bounds) -> Bounds:
        return self.add(x, negated(y))

    def _corners(self, ufunc: np.ufunc, x: Bounds, y: Bounds) -> tuple[Bounds, Array | None]:
        """Also where float64 overflowed or underflowed, which a wider type might not have."""
        is_square = x is y and ufunc is np.multiply
        pairs = [(a, a) for a in _ends(x)] if is_square else [(a, b) for a in _ends(x) for b in _ends(y)]
        corners = [ufunc(a, b) for a, b in pairs]
        result, spilled = self._raw(ufunc, least(*corners), greatest(*corners), x, y), None
        if result.maybe_nan is not None:  # Zero times anything, or over it, is zero or NaN.
            vanishes = (_is_zero(x) | _is_zero(y) & (ufunc is np.multiply)) & _unbounded(result)
            result = result.between(np.where(vanishes, -0.0, result.low), np.where(vanishes, 0.0, result.high))
        matters = self.rounding.is_wide or self.rounding.flushes or self.limits
        if matters and not all(_is_normal(corner).all() for corner in corners):
            spills = (
                _is_regular(a) & _is_regular(b) & ~_is_normal(c) for (a, b), c in zip(pairs, corners, strict=True)
            )
            spilled = np.asarray(reduce(np.logical_or, spills))
            if self.rounding.flushes:
                tiny = FLOAT64.smallest_normal
                result = or_zero_where(result, spilled & (result.low <= tiny) & (result.high >= -tiny))
            if self.rounding.is_wide:
                below, above = np.signbit(result.low) | (result.low != 0), ~np.signbit(result.high) | (result.high != 0)
                result = one_step_wider(result, FLOAT64, spilled & below, spilled & above)
        if self.rounding.algebra:  # Regrouped factors could leave the range.
            is_alone = self.rounding.is_last and x.magnitude is None and y.magnitude is None
            # Half of it is left for the factors that other nodes bring.
            limit = self.rounding.narrowest(x.dtype).smallest_normal ** (-1 if is_alone else -1 / 2)
            result = result.anything_where(_factor_from_one(x) * _factor_from_one(y) > limit)
        return result, spilled

    def _unrounded_product(self, result: Bounds, x: Bounds, y: Bounds) -> Bounds:
        if x.dtype is not FLOAT64 or not self.rounding.is_wide:
            return result
        product = arithmetic.product(FLOAT64, x.low, y.low)
        assert isinstance(product, DoubleDouble)
        sure = (x.low == x.high) & (y.low == y.high) & (np.abs(result.low) > FLOAT64.smallest_normal)
        below = _is_regular(result.low) & ((product.tail < 0) | ~sure)
        return one_step_wider(result, FLOAT64, below, _is_regular(result.high) & ((product.tail > 0) | ~sure))

    def multiply(self, x: Bounds, y: Bounds) -> Bounds:
        if x is y and x.low is not x.high:  # One value cannot be at both ends at once.
            sizes = np.abs(x.low), np.abs(x.high)
            x = y = x.between(np.where(_holds_zero(x), 0.0, np.minimum(*sizes)), np.maximum(*sizes))
        result, spilled = self._corners(np.multiply, x, y)
        if x is not y and not result.is_point and _unbounded(result).any():
            result = result.or_nan_where(_holds_zero(x) & _unbounded(y) | _unbounded(x) & _holds_zero(y))
        result = self._unrounded_product(result, x, y)
        return self._finish(result, (x, y), lambda: x.size_bound * y.size_bound, spilled=spilled)

    def square(self, x: Bounds) -> Bounds:
        return self.multiply(x, x)

    def divide(self, x: Bounds, y: Bounds) -> Bounds:
        result, spilled = self._corners(np.divide, x, y)
        if not (x.low is x.high and y.low is y.high) and (pole := _holds_zero(y)).any():
            crosses = pole & np.signbit(y.low) & ~np.signbit(y.high)
            result = result.anything_where(crosses & ~np.isnan(x.low) & ~_is_zero(x))
            result = result.or_nan_where(pole & _holds_zero(x))
        result = self._finish(
            result, (x, y), lambda: x.size_bound / np.minimum(np.abs(y.low), np.abs(y.high)), spilled=spilled
        )
        return self.rounding.relaxed(_or_fast_quotient(result, x, y)) if self.is_approximate else result

    def reciprocal(self, x: Bounds) -> Bounds:
        return self.divide(Bounds.of(1.0, x.dtype), x)

    def sqrt(self, x: Bounds) -> Bounds:
        if x.low is x.high:
            low = high = np.sqrt(x.low)
            result = self._raw(np.sqrt, low, high, x)
        else:
            partly = (x.low < 0) & (x.high >= 0)
            low, high = np.asarray(np.sqrt(np.where(partly, -0.0, x.low))), np.asarray(np.sqrt(x.high))
            result = Bounds(x.dtype, low, high, np.asarray(np.sqrt(x.nominal)), x.maybe_nan).or_nan_where(partly)
        return self._finish(result, (x,), lambda: result.size_bound)


BASIC_OPS = ("add", "subtract", "multiply", "square", "divide", "reciprocal", "sqrt")
