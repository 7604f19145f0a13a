"""Integer arithmetic on 64-bit words. Cutting a result down to a narrower dtype wraps it."""

import numpy as np

from ...spec.dtypes import Array, DType


def as_words(values: Array, dtype: DType) -> Array:
    return values.astype(np.uint64 if dtype.kind == "unsigned" else np.int64, copy=False)


def magnitude(x: Array) -> Array:
    """As uint64, which also holds the magnitude of the smallest int64."""
    return np.abs(x).view(np.uint64)


def signed(size: Array, negative: Array) -> Array:
    flip = np.negative(negative.astype(np.uint64))
    return (size ^ flip) - flip


def floor_quotient(x: Array, y: Array) -> Array:
    if x.dtype.kind == "u":
        return x // y
    whole, rest = np.divmod(magnitude(x), magnitude(y))
    opposite = (x ^ y) < 0
    return signed(whole + (opposite & (rest != 0)), opposite).view(x.dtype)


def remainder(x: Array, y: Array) -> Array:
    return x - floor_quotient(x, y) * y


def power(x: Array, y: Array) -> Array:
    """By repeated squaring, a byte of the exponent at a time for the elements that still need one."""
    base, exponent = x.view(np.uint64).copy(), y.view(np.uint64)
    result, factor, low = np.ones_like(base), np.empty_like(base), exponent.astype(np.uint8)
    for bit in range(min(8, int(exponent.max(initial=0)).bit_length())):
        np.subtract(base, 1, out=factor)
        factor *= low >> bit & 1
        factor += 1
        result *= factor
        base *= base
    is_long = exponent > 255
    if is_long.any():
        result *= ~is_long | (base != 0)  # An even base has wrapped to 0 by now.
        more = np.flatnonzero(is_long & (base > 1))
        result[more] *= power(base.take(more), exponent.take(more) >> 8)
    return result
