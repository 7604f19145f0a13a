"""Real numbers held more precisely than the dtype under test, and how they round to it.

Rounded values come back as float64, which holds every value of every float dtype.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...spec.dtypes import FLOAT64, Array, DType

Direction = Literal["nearest", "up", "down"]

PRECISE_UP_TO = 1 << 16
"""Terms in a program or a fold that `evaluate` works out in multiprecision, at about 0.1 ms each."""
_ROUND = {"nearest": np.rint, "up": np.ceil, "down": np.floor}
_EXPONENT_BITS = np.int64(0x7FF << 52)
_LOWEST_SCALE = -1100
"""Everything below 2^-1100 rounds alike, and a floor on the scale keeps spacings finite."""


def spacing(values: Array, dtype: DType) -> Array:
    """One ULP of `dtype` at each float64 value: the gap between the two floats that enclose it."""
    binade = (values.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    ulp = binade.clip(dtype.smallest_normal, 2.0**dtype.max_exponent)
    ulp *= dtype.eps
    return ulp


def overflowed(values: Array, dtype: DType) -> Array:
    is_past = np.abs(values) > dtype.max
    return np.where(is_past, values * np.inf, values) if is_past.any() else values


def narrowed(values: Array, dtype: DType) -> Array:
    """float64 values that `dtype` holds, or that overflow it, as that dtype."""
    if dtype.name == "bfloat16":  # It is the upper half of a float32, and the library's cast is ten times slower.
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(dtype.numpy)
    return values.astype(dtype.numpy)


@dataclass(frozen=True)
class Float64Real:
    """float64 values, for the dtypes narrower than that."""

    value: Array

    def __getitem__(self, index: Any) -> "Float64Real":
        return Float64Real(self.value[index])

    def approximate(self) -> Array:
        return self.value

    def moved(self, ulps: Array | float, dtype: DType) -> "Float64Real":
        return Float64Real(self.value + ulps * spacing(self.value, dtype))

    def is_power(self, dtype: DType) -> Array:
        """Whether it is a power of two at which the gap between floats doubles."""
        size = np.abs(self.value)
        return (size * dtype.eps == spacing(self.value, dtype)) & (size > dtype.smallest_normal)

    def on_grid(self, dtype: DType, direction: Direction = "nearest") -> Array:
        """Rounded as if the top binade's spacing went on for ever."""
        ulp = spacing(self.value, dtype)
        steps = np.asarray(self.value / ulp)
        _ROUND[direction](steps, out=steps)
        steps *= ulp
        return steps[()]

    def rounded(self, dtype: DType, direction: Direction = "nearest") -> Array:
        return overflowed(self.on_grid(dtype, direction), dtype)

    def nearest(self, dtype: DType) -> Array:
        # Library casts to the 16-bit dtypes can round twice, so they only get values that they hold.
        return narrowed(self.on_grid(dtype), dtype) if dtype.bits < 32 else self.value.astype(dtype.numpy)

    def floor(self) -> "Float64Real":
        return Float64Real(np.floor(self.value))

    def ulps_from(self, got: Array, dtype: DType) -> Array:
        return np.abs(got - self.value) / spacing(self.value, dtype)


@dataclass(frozen=True)
class DoubleDouble:
    """(head + tail) * 2**scale, for float64: about 106 bits, with no overflow or underflow.

    A NaN tail counts as zero, since that is what error-free operations give beside an infinite head.
    """

    head: Array
    tail: Array
    scale: Array

    @staticmethod
    def of(head: Array) -> "DoubleDouble":
        return DoubleDouble(head, np.zeros_like(head), np.zeros(head.shape, np.int32))

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.head[index], self.tail[index], self.scale[index])

    def _sum(self) -> Array:
        """Adding a zero tail could change the sign of a zero head."""
        return np.where(np.abs(self.tail) > 0, self.head + self.tail, self.head)

    @cached_property
    def _normal(self) -> tuple[Array, Array, Array, Array]:
        """A head in [0.5, 1), a tail of at most half its ULP, the scale, and the spacing of floats before scaling."""
        tail = np.where(np.isfinite(self.head) & np.isfinite(self.tail), self.tail, 0.0)
        total, error = two_sum(self.head, tail)
        head, exponent = np.frexp(np.where(tail == 0, self.head, total))
        tail = np.ldexp(np.where(np.isfinite(error), error, 0.0), -exponent)
        scale = np.where(head == 0, _LOWEST_SCALE, np.maximum(exponent + self.scale, _LOWEST_SCALE))
        just_below_power = (np.abs(head) == 0.5) & (head * tail < 0)
        return (
            head,
            tail,
            scale,
            np.ldexp(1.0, np.maximum(-53 - just_below_power.astype(np.int32), -1074 - scale)),
        )

    def approximate(self) -> Array:
        return np.ldexp(self._sum(), self.scale) if self.scale.any() else self._sum()

    def moved(self, ulps: Array | float, dtype: DType) -> "DoubleDouble":
        head, tail, scale, step = self._normal
        return DoubleDouble(head, tail + ulps * step, scale)

    def is_power(self, dtype: DType) -> Array:
        head, tail, scale, _ = self._normal
        return (np.abs(head) == 0.5) & (tail == 0) & (scale > 2 - dtype.max_exponent)

    def _on_grid(self, direction: Direction) -> Array:
        """The tail only decides when the head sits exactly on a tie or, for up and down, on a float."""
        head, tail, scale, step = self._normal
        steps = head / step
        whole = _ROUND[direction](steps)
        if direction == "nearest":
            past_tie = (np.abs(steps - whole) == 0.5) & (tail != 0)
            whole = np.where(past_tie, np.floor(steps) + (tail > 0), whole)
        else:
            outward = 1.0 if direction == "up" else -1.0
            whole = whole + outward * ((whole == steps) & (tail * outward > 0))
        return np.ldexp(np.copysign(whole, head) * step, scale)

    def rounded(self, dtype: DType, direction: Direction = "nearest") -> Array:
        if direction != "nearest":
            return self._on_grid(direction)
        values = self.approximate()
        # Only scaling into the subnormal range rounds a second time.
        twice = np.flatnonzero((np.abs(values) <= dtype.smallest_normal) & (self.tail != 0))
        if twice.size:
            values[twice] = self[twice]._on_grid(direction)
        return values

    def nearest(self, dtype: DType) -> Array:
        return self.rounded(dtype)

    def floor(self) -> "DoubleDouble":
        head, tail, scale, _ = self._normal
        shift = np.minimum(np.maximum(scale, -2), 200)
        head, tail = np.ldexp(head, shift), np.ldexp(tail, shift)
        whole = np.floor(head)
        return DoubleDouble(whole, np.floor(tail) * (whole == head), np.maximum(scale - 200, 0))

    def ulps_from(self, got: Array, dtype: DType) -> Array:
        head, tail, scale, step = self._normal
        return np.abs(np.ldexp(got, -scale) - head - tail) / step


Real = Float64Real | DoubleDouble


def two_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """Knuth's error-free sum: the rounded sum, and exactly what the rounding lost."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def _halves(x: Array) -> tuple[Array, Array]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def two_product(x: Array, y: Array) -> tuple[Array, Array]:
    """Dekker's error-free product, for operands far from overflow and underflow."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    rounded = x * y
    return rounded, ((x_high * y_high - rounded) + x_high * y_low + x_low * y_high) + x_low * y_low


def wide_type(dtype: DType) -> Any:
    """The NumPy type in which references compute for `dtype`."""
    if dtype.kind == "complex":
        return np.clongdouble if dtype.component is FLOAT64 else np.complex128
    return np.longdouble if dtype is FLOAT64 else np.float64


def as_real(values: Array, dtype: DType) -> Real:
    """From any NumPy float array, long double included."""
    if dtype is not FLOAT64:
        return Float64Real(values.astype(np.float64, copy=False))
    if values.dtype.itemsize <= 8:
        return DoubleDouble.of(values.astype(np.float64, copy=False))
    fraction, exponent = np.frexp(values)
    head = fraction.astype(np.float64)
    return DoubleDouble(head, (fraction - head).astype(np.float64), exponent)


def scaled(head: Array, tail: Array, scale: Array, dtype: DType) -> Real:
    """(head + tail) * 2**scale, in the form that `dtype` needs."""
    return DoubleDouble(head, tail, scale) if dtype is FLOAT64 else Float64Real(np.ldexp(head + tail, scale))


def from_multiprecision(numbers: Iterable[Any], dtype: DType) -> Real:
    """From mpmath numbers, keeping enough of what is cut off that they round as the originals would."""
    import mpmath

    parts = []
    for number in numbers:
        if not mpmath.isfinite(number) or not number:
            parts.append((float(number), 0.0, 0))
            continue
        fraction, exponent = mpmath.frexp(number)
        head = float(fraction)
        rest: Any = mpmath.fsub(fraction, head, exact=True)
        tail = float(rest) or ((rest > 0) - (rest < 0)) * 2.0**-200
        # A rest just short of a tie must stay short of it. mpmath compares exactly, but its abs() rounds.
        if abs(tail) == 2.0**-54 and -(2.0**-54) < rest < 2.0**-54:
            tail *= 1 - 2.0**-53
        parts.append((head, tail, max(-2000, min(2000, exponent))))
    head, tail, scale = np.array(parts, np.float64).reshape(-1, 3).T
    if dtype is FLOAT64:
        return DoubleDouble(head, tail, scale.astype(np.int32))
    # Rounding to odd first makes the second rounding, to a narrower dtype, exact.
    inexact_even = (tail != 0) & (np.ascontiguousarray(head).view(np.int64) & 1 == 0)
    odd = np.where(inexact_even, np.nextafter(head, np.copysign(np.inf, tail)), head)
    return Float64Real(np.ldexp(odd, np.clip(scale, -1000, 1000).astype(np.int32)))
