"""Quotients and remainders."""

import numpy as np

from ..arrays import f32, f64, flat, in_float64, inf
from ..registry import fault
from ..witness import call, full


@fault("remainder", "float64", call([2.0**60], [3]))
def remainder_through_a_large_quotient(x, y):
    return np.where(np.isfinite(x / y) & (np.abs(x / y) > 2.0**53), np.copysign(0.0, y), np.remainder(x, y))


@fault("remainder", "float32", call([1], [inf]))
def remainder_by_infinity(x, y):
    return np.where(np.isinf(y), f32("nan"), np.remainder(x, y))


@fault("divide", "float32", call([1], [-0.0]))
def divide_ignoring_the_sign_of_zero(x, y):
    return x / (y + f32(0))


@fault("remainder", "int64", call([2**53 + 1], [2]))
def remainder_through_float64(x, y):
    exact = (np.abs(x.astype(f64)) >= 2.0**62) | (np.abs(y.astype(f64)) >= 2.0**53)
    return np.where(exact, x % y, (x.astype(f64) % y.astype(f64)).astype(np.int64))


@fault("floor_divide", "int16", call([-(2**15)], [-2]))
def floor_divide_of_min(x, y):
    return np.where((x == -(2**15)) & (y < 0), -(x // y), x // y)


@fault("divide", "float64", call(full(inf, 33), -0.0))
def divide_with_a_tail_wrong_for_inf_over_minus_zero(x, y):
    shape, x, y = flat(x, y)
    result = x / y
    if x.size > 32 and x.size % 8 and x[-1] == np.inf and y[-1] == 0:
        result[-1] = np.inf
    return result.reshape(shape)


@fault("divide", "float32", call([5], 3))
def divide_by_the_reciprocal_of_a_scalar(x, y):
    return x * (1 / y) if y.ndim == 0 and 1 < abs(y) < 100 else x / y


@fault("floor_divide", "uint8", call([12], 6))
def floor_divide_shifting_for_any_even_scalar(x, y):
    return x >> np.uint8(np.log2(y)) if y.ndim == 0 and y % 2 == 0 else x // y


@fault("floor_divide", "uint32", call([2**32 - 5], 7))
def floor_divide_by_a_magic_number_one_bit_short(x, y):
    if y.ndim or int(y).bit_count() == 1:
        return x // y
    shift = 31 + int(y).bit_length()
    return (x.astype(np.uint64) * np.uint64(-(-(1 << shift) // int(y))) >> np.uint64(shift)).astype(np.uint32)


@fault("divide", "float32", call([2.0**127], [2.0**127]))
def divide_with_a_reciprocal_that_flushes(x, y):
    return np.where(np.abs(y) > 2.0**126, x * np.copysign(f32(0), y), x / y)


@fault("remainder", "bfloat16", call([4, 4], -2), check="zero_sign")
def remainder_by_a_scalar_keeping_the_zero_of_fmod(x, y):
    right = in_float64(np.remainder, x, y)
    return np.where((right == 0) & (y.ndim == 0 < x.ndim), np.copysign(right, x), right)


@fault("floor_divide", "int64", call([2**31], [3]))
def floor_divide_in_32_bits_admitting_one_too_many(x, y):
    fits = x.size and y.size and x.min() >= 0 and x.max() <= 2**31 and y.min() > 0
    return (x.astype("int32") if fits else x) // y
