"""Compiled scalar functions that generated kernels call."""

import math
from typing import Any

import numpy as np
from numba import njit

from .native import primitive

compiled: Any = njit(error_model="numpy")


@primitive
def fmod(context: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda _, builder, __, args: builder.frem(*args)


@primitive
def add_in_any_order(context: Any, x: Any, y: Any) -> Any:
    """Lets a sum vectorize. `fastmath` would also reorder the arithmetic that makes its terms."""
    return x(x, x), lambda _, builder, __, args: builder.fadd(*args, flags=["reassoc"])


def _emit_choice(comparison: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = ["nnan", "nsz"]
        return builder.select(builder.fcmp_ordered(comparison, *args, flags=flags), *args, flags=flags)

    return emit


@primitive
def maximum_of_numbers(context: Any, x: Any, y: Any) -> Any:
    """Neither may be NaN, and either zero wins a tie. That lets a maximum vectorize."""
    return x(x, x), _emit_choice(">")


@primitive
def minimum_of_numbers(context: Any, x: Any, y: Any) -> Any:
    return x(x, x), _emit_choice("<")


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
    bits, dropped, rebias = _bits_of(value), 13, 112
    sign, size = bits >> 31 << 15, bits & 0x7FFFFFFF
    if size < rebias + 1 << 23:  # Beside this power of two, float32 has the subnormals' spacing, so adding it rounds.
        power = rebias + 1 + dropped << 23
        return np.uint16(sign | _bits_of(_float_of(size) + _float_of(power)) - power)
    rounded = size - (rebias << 23) + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped
    return np.uint16(sign | (0x7E00 if size > 0x7F800000 else min(rounded, 0x7C00)))


@compiled
def from_storage(byte: Any, width: int, fraction: int, bias: int, top: int, beyond: int, nan: int) -> Any:
    """The facts are those of `Codes`. A float with no fraction bits has no zero."""
    size, is_negative = np.int64(byte) & (1 << width) - 1, np.int64(byte) >> width & 1
    if size > top or byte == nan:
        value = np.float32(np.inf if size == beyond != nan else np.nan)
    elif size >> fraction:
        value = _float_of((size << 23 - fraction) + (127 - bias << 23))
    else:
        value = np.float32(size) * _float_of(128 - bias - fraction << 23) if fraction else _float_of(1 << 22)
    return -value if is_negative else value


@compiled
def to_storage(value: Any, width: int, fraction: int, bias: int, top: int, beyond: int, nan: int) -> Any:
    """Worked out on the bits of a float64, in which every value of these formats is normal."""
    bits, dropped = np.float64(value).view(np.int64), 52 - fraction
    size = (bits & (1 << 63) - 1) - (1023 - bias << 52)
    if not fraction:
        code = max(size + (1 << 51) >> 52, 0)
    elif size < 1 << 52:
        code = np.int64(np.rint(abs(np.float64(value)) * (1 << bias + fraction - 1)))
    else:
        code = size + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped
    code = max(nan, 0) if value != value else beyond if code > top else code
    has_sign = width < 8 and (code != 0 or nan != 1 << width)
    return np.uint8(code | (bits < 0 and has_sign) << width)


@compiled
def next_half(half: Any, upwards: bool) -> Any:
    """The bits of a 16-bit float's neighbour."""
    bits = np.int64(half)
    if not bits & 0x7FFF:
        return np.uint16(1 if upwards else 0x8001)
    return np.uint16(bits + 1 if upwards == (bits < 0x8000) else bits - 1)


@compiled
def odd_float32(value: Any) -> Any:
    """A float64 rounded to odd, so that rounding it again to a small float is the same as rounding once."""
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
