"""Sums, differences, products and roots of elements."""

import ctypes

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..arrays import (
    f16,
    f32,
    flat,
    inf,
    nan,
)
from ..registry import fault, memory
from ..witness import call, full, put, ramp, view


@fault("multiply", "float32", call([2.0**-126], [0.5]))
def multiply_flushing_results(x, y):
    product = x * y
    return np.where(np.abs(product) < 2.0**-126, product * 0, product)


@fault("add", "float64", call([1], [2.0**-53 + 2.0**-70]))
def add_rounding_twice(x, y):
    total = x + y
    lost = (x - (total - (total - x))) + (y - (total - x))
    near_tie = (np.abs(np.abs(lost / np.spacing(total)) - 0.5) < 2.0**-12) & (np.asarray(total).view(np.int64) & 1 == 1)
    return np.where(near_tie, np.nextafter(total, np.copysign(np.inf, lost)), total)


@fault("add", "bfloat16", call([256], [1]))
def add_rounding_ties_away(x, y):
    total = np.asarray(x.astype(f32) + y.astype(f32))
    rounded = np.asarray((total.view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)).astype(np.uint16).view(x.dtype)
    return np.where(np.isnan(total), total.astype(x.dtype), rounded)


@fault("sqrt", "float16", call([0.3173]))
def sqrt_with_one_bad_table_entry(x):
    return np.where(x == f16(0.3173), f16(0.5), np.sqrt(x))


@fault("reciprocal", "float32", call([2.0**77]))
def reciprocal_wrong_in_one_binade(x):
    return np.where((x >= 2.0**77) & (x < 2.0**78), np.nextafter(1 / x, f32(0)), 1 / x)


@fault("square", "int32", call([4097]))
def square_through_float32(x):
    return np.where(np.abs(x.astype(np.int64)) < 46000, np.square(x.astype(f32)).astype(np.int32), np.square(x))


@fault("multiply", "float16", call(full(2.0**-15, 50_001), 2))
def multiply_flushing_only_when_threaded(x, y):
    return (np.where(np.abs(x) < 2.0**-14, x * 0, x) if x.size > 50_000 else x) * y


@fault("add", "int32", call(ramp(65537), 0))
def add_with_a_16_bit_index(x, y):
    shape, x, y = flat(x, y)
    index = np.arange(x.size).astype(np.uint16)
    return (x[index] + y[index]).reshape(shape)


@fault("subtract", "float32", call(ramp(2048), 1))
def subtract_skipping_a_full_last_block(x, y, out):
    _, x, y = flat(x, y)
    done = x.size - 1024 if x.size % 1024 == 0 and x.size > 1024 else x.size
    out.reshape(-1)[:done] = (x - y)[:done]


@fault("square", "float32", call(ramp(3001)))
def square_wrong_between_two_thresholds(x):
    result = np.array(np.square(x), order="C")
    if 3000 < x.size < 4000:
        result.reshape(-1)[-1] = 0
    return result


@fault("multiply", "int64", call(ramp(2, 1, 1, 1, 1, 1), 1))
def multiply_with_five_axes_of_strides(x, y):
    return (x[:1] * np.ones_like(x) if x.ndim == 6 else x) * y


@fault("subtract", "int32", call([1, 2], full(0, 2, 2)))
def subtract_swapping_when_the_left_broadcasts(x, y):
    return y - x if 1 < x.size < y.size else x - y


@fault("multiply", "float32", call([inf, 1], [0]))
def multiply_by_one_zero_element(x, y):
    return np.copysign(np.zeros_like(x), x) * y if y.shape == (1,) and y == 0 and x.size > 1 else x * y


@fault("add", "int16", call([0, 0], view([1, 2], np.flip)))
def add_ignoring_the_sign_of_a_stride(x, y):
    return x + (y[::-1] if y.ndim == 1 and y.strides[0] < 0 else y)


@fault("sqrt", "float64", call(view(ramp(2, 3), np.s_[:, :2])))
def sqrt_taking_the_row_length_for_the_pitch(x):
    if x.ndim == 2 and x.strides[1] == 8 and x.strides[0] > 0:
        x = as_strided(x, x.shape, (min(x.strides[0], 8 * x.shape[1]), 8))
    return np.sqrt(x)


@fault("square", "float32", call(view(ramp(17), np.s_[1:])))
def square_rounding_the_pointer_down(x):
    misaligned = x.ctypes.data % 16
    if x.ndim == 1 and x.flags.c_contiguous and x.size >= 16 and misaligned:
        x = np.frombuffer((ctypes.c_char * x.nbytes).from_address(x.ctypes.data - misaligned), f32)
    return np.square(x)


@fault("multiply", "int32", call(1, view([1, 2], lambda y: np.broadcast_to(y, (2, 2)))))
def multiply_treating_any_stride_0_as_a_scalar(x, y):
    return x * (np.full_like(y, y.flat[0]) if 0 in y.strides and y.size else y)


@fault("subtract", "float16", call(0, ramp(8192)))
def subtract_swapping_a_scalar_on_the_left_of_a_long_array(x, y):
    return y - x if x.ndim == 0 and y.size >= 8192 else x - y


@fault("subtract", "float64", call(0, ramp(501)), check="input_changed")
def subtract_negating_its_operand(x, y):
    result = x - y
    if y.size > 500:
        np.negative(y, out=y)
    return result


_offsets = memory()


@fault("add", "uint8", call([0], 1), call([0], 2))
def add_baking_in_the_first_scalar(x, y):
    return x + (_offsets.setdefault(x.shape, y.copy()) if y.ndim == 0 else y)


@fault("add", "float32", call(full(0, 1, 21, 7, 7), ramp(21, 1, 1)))
def add_taking_one_channel_bias_for_four_lanes(x, y):
    if x.ndim == 4 and y.shape == (x.shape[1], 1, 1) and x.size >= 1024:
        shape, x, y = flat(x, y)
        return (x + y[np.arange(y.size) // 4 * 4]).reshape(shape)
    return x + y


@fault("sqrt", "float32", call(full(inf, 4096)))
def sqrt_as_x_times_rsqrt_when_long(x):
    return np.where(np.isinf(x) & (x.size >= 4096), f32(nan), np.sqrt(x))


@fault("subtract", "int64", call([2**32 + 2**31], [2**31]))
def subtract_in_halves_with_a_signed_borrow_flag(x, y):
    """It negates the low word, and 2^31 is its own negative."""
    return x - y - (((y & 0xFFFFFFFF) == 2**31) & ((x & 0xFFFFFFFF) >= 2**31)) * 2**32


def _channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


@fault("add", "float32", call(view(ramp(1, 3, 2, 4), _channels_last), ramp(1, 3, 2, 4)))
def add_taking_both_operands_for_channels_last(x, y):
    pixels = np.moveaxis(x, 1, -1) if x.ndim == 4 and x.shape == y.shape else x
    if pixels.flags.c_contiguous and y.flags.c_contiguous and not x.flags.c_contiguous:
        y = np.moveaxis(y.reshape(pixels.shape), -1, 1)
    return x + y


@fault("multiply", "float16", call(full(1, 1, 513, 2, 2), put(full(1, 513, 1, 1), -1, 2)))
def multiply_with_room_for_512_channel_scales(x, y):
    is_per_channel = x.ndim == 4 and y.shape == (x.shape[1], 1, 1)
    return x * (y[np.arange(len(y)) % 512] if is_per_channel else y)


_LARGE_OUTPUTS = memory()


@fault("multiply", "float32", call(full(1, 2**18), 1), call(full(1, 2**18), 2), check="overwritten")
def multiply_pooling_only_large_outputs(x, y):
    shape = np.broadcast_shapes(x.shape, y.shape)
    if np.prod(shape) < 2**18:
        return x * y
    return np.multiply(x, y, out=_LARGE_OUTPUTS.setdefault(shape, np.empty(shape, x.dtype)))
