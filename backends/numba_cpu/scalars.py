"""Compiled scalar functions that generated kernels call."""

import math
from typing import Any

import numpy as np
from numba import njit

from ..temme import C0, C1, LARGE, LOG_TAIL, WIDEST
from .native import primitive

compiled: Any = njit(error_model="numpy")


@primitive
def fmod(context: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda _, builder, __, args: builder.frem(*args)


@primitive
def add_in_any_order(context: Any, x: Any, y: Any) -> Any:
    """Lets a sum vectorize. `fastmath` would also reorder the arithmetic that makes its terms."""
    return x(x, x), lambda _, builder, __, args: builder.fadd(*args, flags=["reassoc"])


@compiled
def _float_of(bits: Any) -> Any:
    return np.uint32(bits).view(np.float32)


@compiled
def _bits_of(value: Any) -> Any:
    return np.int64(np.float32(value).view(np.uint32))


@compiled
def from_bfloat16(bits: Any) -> Any:
    return _float_of(np.int64(bits) << 16)


@compiled
def to_bfloat16(value: Any) -> Any:
    bits = _bits_of(value)
    return np.uint16(0x7FC0 if value != value else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@compiled
def from_float16(half: Any) -> Any:
    bits = np.int64(half)
    sign, size = (bits & 0x8000) << 16, bits & 0x7FFF
    if size >= 0x7C00:
        return _float_of(sign | 0x7F800000 | size << 13)
    if size < 0x400:
        return _float_of(sign | _bits_of(np.float32(size) * np.float32(2.0**-24)))
    return _float_of(sign | (size << 13) + (112 << 23))


@compiled
def to_float16(value: Any) -> Any:
    bits = _bits_of(value)
    sign, size = bits >> 16 & 0x8000, bits & 0x7FFFFFFF
    if size >= 143 << 23:
        return np.uint16(sign | (0x7E00 if size > 0x7F800000 else 0x7C00))
    if size < 113 << 23:  # Beside 0.5, float32's spacing is that of float16's subnormals, so adding it rounds.
        return np.uint16(sign | _bits_of(_float_of(size) + np.float32(0.5)) - (126 << 23))
    return np.uint16(sign | (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13)


@compiled
def odd_float32(value: Any) -> Any:
    """A float64 rounded to odd, so that rounding it again to a 16-bit float is the same as rounding once."""
    nearest = np.float32(value)
    if nearest == value or value != value:
        return nearest
    return _float_of(_bits_of(nearest) - (abs(nearest) > abs(value)) | 1)


@compiled
def odd_float64(whole: Any) -> Any:
    """A 64-bit integer rounded to odd, for the same purpose."""
    size = np.uint64(-whole) if whole < 0 else np.uint64(whole)
    low = np.uint64(0x7FF if size >> np.uint64(53) else 0)
    rounded = np.float64((size | (size & low) + low) & ~low)
    return -rounded if whole < 0 else rounded


@compiled
def exact_ratio(x: Any, y: Any) -> Any:
    """Long division, to enough bits that one more for the remainder decides the rounding."""
    if x == 0 or y == 0:
        return np.float64(x) / np.float64(y)
    one, divisor, scale = np.uint64(1), np.uint64(abs(y)), 1.0 if (x < 0) == (y < 0) else -1.0
    quotient, rest = divmod(np.uint64(abs(x)), divisor)
    while not quotient >> np.uint64(55):
        quotient, rest, scale = quotient << one, rest << one, scale / 2
        if rest >= divisor:
            quotient, rest = quotient | one, rest - divisor
    return np.float64(quotient | np.uint64(rest != 0)) * scale


@compiled
def float_remainder(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    if rest == 0:
        return math.copysign(rest, y)
    return rest + y if (rest < 0) != (y < 0) else rest


@compiled
def integer_power(x: Any, y: Any) -> Any:
    """Numba's own `**` can pass through floats."""
    one = np.uint64(1)
    base, exponent, result = np.uint64(x), np.uint64(y), one
    while exponent:
        if exponent & one:
            result *= base
        base *= base
        exponent >>= one
    return result


@compiled
def truncating_divide(x: Any, y: Any) -> Any:
    floored = x // y
    return floored + (floored < 0 and floored * y != x)


@compiled
def _smith(x: Any, y: Any) -> Any:
    if abs(y.real) >= abs(y.imag):
        ratio = y.imag / y.real
        scale = y.real + y.imag * ratio
        return complex((x.real + x.imag * ratio) / scale, (x.imag - x.real * ratio) / scale)
    ratio = y.real / y.imag
    scale = y.real * ratio + y.imag
    return complex((x.real * ratio + x.imag) / scale, (x.imag * ratio - x.real) / scale)


@compiled
def complex_divide(x: Any, y: Any) -> Any:
    """Numba's own raises on a zero divisor. Smith's method adds the numerator's parts, so huge ones are halved."""
    if max(abs(x.real), abs(x.imag)) < 2.0**1023:
        return _smith(x, y)
    half = _smith(complex(x.real / 2, x.imag / 2), y)
    return complex(2 * half.real, 2 * half.imag)


@compiled
def complex_sqrt(z: Any) -> Any:
    """Kahan's form, which does not cancel. Numba's own raises on the smallest subnormals."""
    larger = math.sqrt(abs(z.real) / 2 + math.hypot(z.real / 2, z.imag / 2))
    smaller = abs(z.imag) / larger / 2 if larger else 0.0
    real, imaginary = (larger, smaller) if z.real >= 0 else (smaller, larger)
    return complex(real, math.copysign(imaginary, z.imag))


@compiled
def _polynomial(coefficients: Any, x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@compiled
def _gamma_weight(a: float, x: float) -> float:
    """x^a e^-x / Gamma(a + 1)."""
    if a < 30:
        return math.exp(a * math.log(x) - x) / math.gamma(a + 1)
    m = (x - a) / a
    excess = m * m * _polynomial(LOG_TAIL, m) if abs(m) < WIDEST else m - math.log(x / a)
    stirling = _polynomial((-1 / 1680, 1 / 1260, -1 / 360, 1 / 12), 1 / (a * a)) / a
    return math.exp(-a * excess - stirling) / math.sqrt(2 * math.pi * a)


@compiled
def igamma(a: float, x: float) -> float:
    if not (a > 0 and x >= 0) or (math.isinf(a) and math.isinf(x)):
        return math.nan
    if x == 0 or math.isinf(a) or math.isinf(x):
        return 1.0 if x > a else 0.0
    if a > LARGE:
        m = min(max((x - a) / a, -WIDEST), WIDEST)
        eta = m * math.sqrt(2 * _polynomial(LOG_TAIL, m))
        z = eta * math.sqrt(a / 2)
        series = _polynomial(C0, eta) + _polynomial(C1, eta) / a
        return math.erfc(-z) / 2 - math.exp(-z * z) * series / (math.sqrt(2 * math.pi) * math.sqrt(a))
    weight = _gamma_weight(a, x)
    if x < a + 1:
        term = total = n = 1.0
        while term > total * 1e-18:
            term *= x / (a + n)
            total += term
            n += 1
        return weight * total
    if weight == 0:
        return 1.0
    # Legendre's continued fraction for 1 - P, by Lentz's method.
    b = x + 1 - a
    c, d = math.inf, 1 / b
    fraction = d
    for step in range(1, 10_000):
        numerator = step * (a - step)
        b += 2
        c, d = b + numerator / c, 1 / (b + numerator * d)
        fraction *= c * d
        if abs(c * d - 1) < 3e-16:
            break
    return 1 - a * weight * fraction
