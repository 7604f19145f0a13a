"""Real numbers held more precisely than the dtype under test, and how they round to it.

Rounded values come back as float64, which holds every value of every float dtype.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..spec.dtypes import FLOAT64, Array, DType

Direction = Literal["nearest", "up", "down"]

_ROUND = {"nearest": np.rint, "up": np.ceil, "down": np.floor}
_EXPONENT_BITS = np.int64(0x7FF << 52)
_LOWEST_SCALE = -1100
"""Everything below 2^-1100 rounds alike, and a floor on the scale keeps spacings finite."""


def spacing(values: Array, dtype: DType) -> Array:
    """One ULP of `dtype` at each float64 value: the gap between the two floats that enclose it."""
    binade = (values.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.minimum(np.maximum(binade, dtype.smallest_normal), 2.0**dtype.max_exponent) * dtype.eps


def overflowed(values: Array, dtype: DType) -> Array:
    return np.where(np.abs(values) > dtype.max, values * np.inf, values)


@dataclass(frozen=True)
class Plain:
    """float64 values, for the dtypes narrower than that."""

    value: Array

    def __getitem__(self, index: Any) -> "Plain":
        return Plain(self.value[index])

    def approximate(self) -> Array:
        return self.value

    def moved(self, ulps: Array | float, dtype: DType) -> "Plain":
        return Plain(self.value + ulps * spacing(self.value, dtype))

    def on_grid(self, dtype: DType, direction: Direction = "nearest") -> Array:
        """Rounded as if the top binade's spacing went on for ever."""
        ulp = spacing(self.value, dtype)
        return _ROUND[direction](self.value / ulp) * ulp

    def rounded(self, dtype: DType, direction: Direction = "nearest") -> Array:
        return overflowed(self.on_grid(dtype, direction), dtype)

    def nearest(self, dtype: DType) -> Array:
        # Library casts to the 16-bit dtypes can round twice, so they only get values that they hold.
        return (self.on_grid(dtype) if dtype.bits < 32 else self.value).astype(dtype.numpy)

    def floor(self) -> "Plain":
        return Plain(np.floor(self.value))

    def ulps_from(self, got: Array, dtype: DType) -> Array:
        return np.abs(got - self.value) / spacing(self.value, dtype)


@dataclass(frozen=True)
class Paired:
    """(head + tail) * 2**scale, for float64: about 106 bits, with no overflow or underflow.

    A finite head is 0 or in [0.5, 1), and the tail is at most half an ULP of it.
    """

    head: Array
    tail: Array
    scale: Array

    @staticmethod
    def of(head: Array, tail: Array | float = 0.0, scale: Array | int = 0) -> "Paired":
        """Normalizes any head, tail and scale. An infinite or NaN head ignores its tail."""
        tail = np.where(np.isfinite(tail), tail, 0.0)
        total, error = two_sum(head, tail)
        fraction, exponent = np.frexp(np.where(tail == 0, head, total))
        error = np.ldexp(np.where(np.isfinite(error), error, 0.0), -exponent)
        return Paired(fraction, error, np.where(fraction == 0, _LOWEST_SCALE, np.maximum(exponent + scale, _LOWEST_SCALE)))

    def __getitem__(self, index: Any) -> "Paired":
        return Paired(self.head[index], self.tail[index], self.scale[index])

    def approximate(self) -> Array:
        return np.ldexp(self.head, self.scale)

    def _spacing(self) -> Array:
        just_below_power = (np.abs(self.head) == 0.5) & (self.head * self.tail < 0)
        return np.ldexp(1.0, np.maximum(-53 - just_below_power.astype(np.int32), -1074 - self.scale))

    def moved(self, ulps: Array | float, dtype: DType) -> "Paired":
        return Paired.of(self.head, self.tail + ulps * self._spacing(), self.scale)

    def _to_multiple(self, step: Array, direction: Direction) -> Array:
        """The tail only decides when the head sits exactly on a tie or, for up and down, on a multiple."""
        steps = self.head / step
        whole = _ROUND[direction](steps)
        if direction == "nearest":
            past_tie = (np.abs(steps - whole) == 0.5) & (self.tail != 0)
            whole = np.where(past_tie, np.floor(steps) + (self.tail > 0), whole)
        else:
            outward = 1.0 if direction == "up" else -1.0
            whole = whole + outward * ((whole == steps) & (self.tail * outward > 0))
        return np.copysign(whole, self.head) * step

    def rounded(self, dtype: DType, direction: Direction = "nearest") -> Array:
        if direction != "nearest":
            return np.ldexp(self._to_multiple(self._spacing(), direction), self.scale)
        values = self.approximate()
        subnormal = np.flatnonzero((self.scale < -1021) & (self.tail != 0))
        if subnormal.size:
            part = self[subnormal]
            values[subnormal] = np.ldexp(part._to_multiple(part._spacing(), direction), part.scale)
        return values

    def nearest(self, dtype: DType) -> Array:
        return self.rounded(dtype)

    def floor(self) -> "Paired":
        scale = np.clip(self.scale, -2, 200)
        head, tail = np.ldexp(self.head, scale), np.ldexp(self.tail, scale)
        whole = np.floor(head)
        return Paired.of(whole, np.where(whole == head, np.floor(tail), 0.0), np.maximum(self.scale - 200, 0))

    def ulps_from(self, got: Array, dtype: DType) -> Array:
        return np.abs(np.ldexp(got, -self.scale) - self.head - self.tail) / self._spacing()


Real = Plain | Paired


def two_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """Knuth's error-free sum: the rounded sum, and exactly what the rounding lost."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def wide_type(dtype: DType) -> type[np.inexact[Any]]:
    """The NumPy type in which references compute for `dtype`."""
    if dtype.kind == "complex":
        return np.clongdouble if dtype.component is FLOAT64 else np.complex128
    return np.longdouble if dtype is FLOAT64 else np.float64


def as_real(values: Array, dtype: DType) -> Real:
    """From any NumPy float array, long double included."""
    if dtype is not FLOAT64:
        return Plain(values.astype(np.float64, copy=False))
    if values.dtype.itemsize <= 8:
        return Paired.of(values.astype(np.float64, copy=False))
    fraction, exponent = np.frexp(values)
    head = fraction.astype(np.float64)
    return Paired.of(head, (fraction - head).astype(np.float64), exponent)


def scaled(head: Array, tail: Array, scale: Array, dtype: DType) -> Real:
    """(head + tail) * 2**scale, in the form that `dtype` needs."""
    return Paired.of(head, tail, scale) if dtype is FLOAT64 else Plain(np.ldexp(head + tail, scale))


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
        rest = mpmath.fsub(fraction, head, exact=True)
        tail = float(rest) or float(mpmath.sign(rest)) * 2.0**-200
        if abs(tail) == 2.0**-54 and abs(rest) < 2.0**-54:
            tail *= 1 - 2.0**-53
        parts.append((head, tail, max(-2000, min(2000, exponent))))
    head, tail, scale = np.array(parts, np.float64).reshape(-1, 3).T
    if dtype is FLOAT64:
        return Paired.of(head, tail, scale.astype(np.int32))
    # Rounding to odd first makes the second rounding, to a narrower dtype, exact.
    inexact_even = (tail != 0) & (np.ascontiguousarray(head).view(np.int64) & 1 == 0)
    odd = np.where(inexact_even, np.nextafter(head, np.copysign(np.inf, tail)), head)
    return Plain(np.ldexp(odd, np.clip(scale, -1000, 1000).astype(np.int32)))
