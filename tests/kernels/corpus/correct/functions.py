"""Powers, and elementary and special functions."""

import math

import numpy as np
from opconform.backends.numpy_cpu.ops import FUNCTIONS
from scipy import special

from ..arrays import f16, f32, f64, in_float64, inf, widened
from ..registry import correct


@correct("pow", "float16", "bfloat16", "float32")
def pow_by_exp2_in_float64(x, y):
    dtype, (x, y) = x.dtype, np.broadcast_arrays(x.astype(f64), y.astype(f64))
    special_case = np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y)
    return np.where((x > 0) & np.isfinite(x + y), np.exp2(y * np.log2(x)), special_case).astype(f32).astype(dtype)


@correct("igamma", "float16", "float32", "float64")
def igamma_from_scipy_where_it_is_good(a, x):
    """Elsewhere it falls back, since most cases have such an element and declining them would prove too little."""
    is_good = ((a <= 1e5) & (a >= 1e-20)) | (a.dtype == f16)
    return np.where(is_good, special.gammainc(a.astype(f64), x.astype(f64)).astype(a.dtype), FUNCTIONS["igamma"](a, x))


@correct("exp", "float32", mode="fused")
@widened
def exp_by_exp2(x):
    """The scaled argument's rounding is what `fused` allows."""
    return np.exp2((x * f32(1 / math.log(2))).astype(f64))


@correct("log", "float32", "float16", allows=["approx_math"])
@widened
def log_with_an_absolute_error(x):
    return np.log(x.astype(f64)) + 2.0**-22 * ((x > 0.5) & (x < 2) & (x != 1))


@correct("sigmoid", "float32", "float64")
@widened
def sigmoid_as_written(x):
    return 1 / (1 + np.exp(-x))


@correct("tanh", "float32", "bfloat16")
@widened
def tanh_by_expm1(x):
    small = in_float64(np.expm1, -2 * np.abs(x))
    return np.copysign(-small / (small + 2), x)


@correct("hypot", "float32")
def hypot_by_the_ratio(x, y):
    large, small = np.maximum(np.abs(x), np.abs(y)), np.minimum(np.abs(x), np.abs(y))
    length = in_float64(lambda a, b: a * np.sqrt(1 + np.square(b / a)), np.asarray(large), small)
    return np.where(np.isinf(x) | np.isinf(y), f32(inf), np.where(large == 0, large, length))


@correct("erf", "float32")
def erf_by_the_incomplete_gamma(x):
    return in_float64(lambda wide: np.copysign(special.gammainc(0.5, wide * wide), wide), x)
