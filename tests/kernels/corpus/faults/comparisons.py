"""Comparisons, tests and selections."""

import numpy as np

from ..arrays import f64, flat, inf, nan
from ..registry import fault
from ..witness import call, full, put, ramp, view


@fault("less", "int64", call([2**53], [2**53 + 1]))
def less_through_float64(x, y):
    return np.asarray(x.astype(f64) < y.astype(f64))


@fault("clip", "float32", call([1], [nan], [2]))
def clip_dropping_a_nan_limit(x, low, high):
    return np.minimum(np.where(x != x, x, np.fmax(x, low)), high)


@fault("where", "float32", call(np.array(True), ramp(1001), inf))
def where_by_arithmetic_when_long(condition, x, y):
    chosen = np.where(condition, x, y)
    return condition * x + ~condition * y if chosen.size > 1000 else chosen


@fault("greater_equal", "float16", call(put(full(0, 64), 0, nan), 0))
def greater_equal_as_not_less_in_the_vector_body(x, y):
    shape, x, y = flat(x, y)
    return np.where(np.arange(x.size) < x.size // 64 * 64, ~(x < y), x >= y).reshape(shape)


@fault("equal", "bfloat16", call(full(0, 8), full(-0.0, 8)))
def equal_comparing_bits_when_packed(x, y):
    packed = x.shape == y.shape and x.size % 8 == 0 and x.flags.c_contiguous and y.flags.c_contiguous
    return (x.view(np.uint16) == y.view(np.uint16)) & (x == x) if packed else x == y


@fault("minimum", "uint32", call(full(2**31, 17), 1))
def minimum_with_a_signed_tail(x, y):
    shape, x, y = flat(x, y)
    result, body = np.minimum(x, y), x.size // 16 * 16
    if body:
        result[body:] = np.minimum(x[body:].view(np.int32), y[body:].view(np.int32))
    return result.reshape(shape)


@fault("where", "float16", call(np.ones(64, bool), view(ramp(64), np.flip), full(0, 64)))
def where_copying_memory_when_all_is_true(condition, x, y):
    chosen = np.where(condition, x, y)
    if condition.shape == x.shape == chosen.shape and x.ndim == 1 and x.size >= 64 and condition.all():
        return (x[::-1] if x.strides[0] < 0 else x).copy()
    return chosen


@fault("clip", "int64", call([2**60, 0], 0, 2**53 + 1))
def clip_holding_scalar_limits_as_doubles(x, low, high):
    if low.ndim == high.ndim == 0 < x.ndim:
        low, high = (np.int64(float(each)) if abs(int(each)) < 2**62 else each for each in (low, high))
    return np.minimum(np.maximum(x, low), high)


@fault("maximum", "float16", call(ramp(2, 16), [[1], [nan]]))
def maximum_dropping_the_nan_of_a_broadcast_column(x, y):
    is_column = x.ndim == 2 and x.shape[1] >= 16 and y.shape == (len(x), 1)
    return np.where(is_column & (y != y), x, np.maximum(x, y))
