"""Integer arithmetic on 64-bit words. Cutting a result down to a narrower dtype wraps it."""

import numpy as np

from ..spec.dtypes import Array, DType


def as_words(values: Array, dtype: DType) -> Array:
    return values.astype(np.uint64 if dtype.kind == "unsigned" else np.int64, copy=False)


def magnitude(x: Array) -> Array:
    """As uint64, which also holds the magnitude of the smallest int64."""
    return np.abs(x).view(np.uint64)


def signed(size: Array, negative: Array) -> Array:
    return np.where(negative, ~size + np.uint64(1), size)


def floor_quotient(x: Array, y: Array) -> Array:
    whole, rest = np.divmod(magnitude(x), magnitude(y))
    opposite = (x < 0) != (y < 0)
    return signed(whole + (opposite & (rest != 0)), opposite).view(x.dtype)


def remainder(x: Array, y: Array) -> Array:
    return x - floor_quotient(x, y) * y


def power(x: Array, y: Array) -> Array:
    """By repeated squaring, a byte of the exponent at a time for the elements that still have one."""
    base, exponent = x.view(np.uint64).copy(), y.view(np.uint64)
    result = np.ones_like(base)
    for bit in range(min(8, int(exponent.max(initial=0)).bit_length())):
        result *= (base - 1) * (exponent >> bit & 1) + 1
        base *= base
    if (more := np.flatnonzero(exponent >> 8)).size:
        result[more] *= power(base[more], exponent[more] >> 8)
    return result
