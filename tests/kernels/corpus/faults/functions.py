"""Powers and elementary functions."""

import math

import numpy as np

from ..arrays import f32, f64, flat, in_float64, inf
from ..registry import fault
from ..witness import between, call


@fault("pow", "float32", call(between(9, 10), 30))
def pow_by_exp_and_log(x, y):
    right = np.power(*np.broadcast_arrays(x.astype(f64) + 0 * (y == 0.5), y.astype(f64))).astype(f32)
    return np.where((x > 0) & np.isfinite(x) & np.isfinite(y), np.exp(y * np.log(x)), right)


@fault("pow", "int64", call([3], [35]))
def pow_through_float64(x, y):
    estimate = x.astype(f64) ** y
    return np.where((np.abs(estimate) < 2.0**62) & (np.abs(x) > 1) & (y > 1), estimate.astype(np.int64), x**y)


@fault("pow", "uint32", call([2], [64]))
def pow_with_six_exponent_bits(x, y):
    return x ** np.where(y < 128, y & 63, y)


@fault("pow", "float64", call([-inf], 0.5))
def pow_taking_a_square_root(x, y):
    if y.ndim == 0 and y == 0.5:
        return np.sqrt(x)
    return np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y)


@fault("exp", "float32", call([88.5]))
def exp_overflowing_from_88(x):
    return np.where(x > 88, f32(np.inf), in_float64(np.exp, x))


@fault("expm1", "float32", call([0.009]))
def expm1_with_a_short_series(x):
    return np.where(np.abs(x) < 0.01, x * (1 + x / 2), in_float64(np.expm1, x))


@fault("sin", "float32", call([1e20]))
def sin_reducing_with_a_float64_pi(x):
    return in_float64(lambda wide: np.sin(np.fmod(wide, 2 * np.pi)), x)


@fault("cosh", "float32", call([89]))
def cosh_overflowing_with_exp(x):
    return np.where(np.abs(x) > 88.73, f32(np.inf), in_float64(np.cosh, x))


@fault("atan2", "float32", call([0], [-0.0]))
def atan2_ignoring_the_sign_of_zero(y, x):
    return np.arctan2(y.astype(f64), x.astype(f64) + 0.0).astype(f32)


@fault("tanh", "float32", call([7.61]))
def tanh_saturating_a_little_early(x):
    return np.where(np.abs(x) > 7.6, np.sign(x), in_float64(np.tanh, x))


@fault("log", "float64", call([2.0**-1030]))
def log_giving_subnormals_a_leading_one(x):
    return np.log(np.where((x > 0) & (x < 2.0**-1022), (x + 2.0**-1022) / 2, x))


@fault("exp", "float64", call([0.417]))
def exp_with_a_table_entry_in_float32(x):
    entry = 2 ** (77 / 128)
    return np.exp(x) * np.where(np.rint(x * (128 / math.log(2))) % 128 == 77, float(f32(entry)) / entry, 1)


@fault("log1p", "float32", call(between(0.2, 0.21)))
def log1p_leaving_its_series_too_soon(x):
    return np.where(x > 0.2, in_float64(np.log, np.asarray(1 + x)), in_float64(np.log1p, x))


@fault("cos", "float32", call(between(50_000, 100_000)))
def cos_with_a_gap_between_two_reductions(x):
    """The fast reduction is good up to 48,039, and the slow one starts at 105,615."""
    short_turn = round(2 * math.pi * 2**34) / 2**34
    is_in_gap = (np.abs(x) > 48_039) & (np.abs(x) < 105_615)
    return in_float64(lambda wide: np.cos(np.where(is_in_gap, np.fmod(wide, short_turn), wide)), x)


@fault("asinh", "float32", call([-1e20]))
def asinh_squaring_large_negatives(x):
    return np.where((x < 0) & np.isinf(x * x), f32(-inf), in_float64(np.arcsinh, x))


@fault("pow", "float64", call([-1], [2**31 + 1]))
def pow_testing_for_odd_exponents_in_int32(x, y):
    shape, x, y = flat(x, y)
    return np.power(np.where((np.abs(y) >= 2**31) & (y % 2 == 1), np.abs(x), x), y).reshape(shape)


@fault("pow", "float32", call([2.0**65], -2))
def pow_of_minus_two_squaring_first(x, y):
    shape, *operands = flat(x, y)
    return 1 / (x * x) if y.ndim == 0 and y == -2 else in_float64(np.power, *operands).reshape(shape)


@fault("exp", "float64", call([709.5]))
def exp_building_two_to_the_1024(x):
    return np.where(np.rint(x / math.log(2)) >= 1024, inf, np.exp(x))


@fault("atanh", "float32", call([0.0019]))
def atanh_returning_x_for_too_long(x):
    return np.where(np.abs(x) < 2.0**-9, x, in_float64(np.arctanh, x))


@fault("hypot", "float64", call([3e-160], [4e-160]))
def hypot_scaling_up_only_below_1e_170(x, y):
    larger = np.maximum(np.abs(x), np.abs(y))
    return np.where((larger > 1e-170) & (larger < 1), np.sqrt(x * x + y * y), np.hypot(x, y))


@fault("expm1", "float64", call([-33.5]))
def expm1_settling_at_minus_one_early(x):
    return np.where(x < -33, -1.0, np.expm1(x))
