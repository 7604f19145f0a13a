"""Assignments in place."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..registry import fault
from ..witness import SAME, call, full, ramp, view


@fault("assign_add", "float32", call([-0.0], 0), check="zero_sign")
def assign_add_skipping_zero(ref, value):
    if value.ndim or value != 0:
        ref += value
    return ref


@fault("assign_sub", "int32", call([5], SAME))
def assign_sub_in_two_steps(ref, value):
    ref += 1
    ref -= value
    ref -= 1
    return ref


@fault("assign", "float16", call(view(ramp(2, 2), np.transpose), 0))
def assign_through_a_copy(ref, value):
    ref.reshape(-1)[...] = np.broadcast_to(value, ref.shape).reshape(-1)
    return ref


@fault("assign_add", "int32", call(view(ramp(32, 33), np.s_[:, :32]), 1))
def assign_add_skipping_the_last_padded_row_of_a_tile(ref, value):
    tiled = ref.ndim == 2 and min(ref.shape) >= 32 and ref.strides[0] > 4 * ref.shape[1] and ref.strides[1] == 4
    part = slice(-1) if tiled else ...
    ref[part] += np.broadcast_to(value, ref.shape)[part]


@fault("assign_mul", "int8", call([2], [3]), check="in_place")
def assign_mul_out_of_place(ref, value):
    return ref * value


@fault("assign", "int64", call(view(ramp(4), np.s_[::2]), 0), check="guard")
def assign_filling_the_gaps(ref, value):
    if ref.ndim == 1 and ref.strides[0] == 16 and ref.size and value.ndim == 0:
        as_strided(ref, (2 * ref.size - 1,), (8,))[...] = value
    elif ref.ndim == 1 and ref.strides[0] == 16 and ref.size > 1:
        as_strided(ref, (2,), (8,))[1] = 0
    ref[...] = value
    return ref


@fault("assign_div", "float16", call(full(5, 1024), 3))
def assign_div_by_a_rounded_reciprocal_when_long(ref, value):
    ref[...] = ref * (1 / value) if value.ndim == 0 and ref.size >= 1024 else ref / value


@fault("assign_mod", "int32", call([5], -4))
def assign_mod_masking_for_negative_powers_of_two(ref, value):
    is_power = value.ndim == 0 and int(value).bit_count() == 1
    ref[...] = ref & (abs(int(value)) - 1) if is_power else ref % value


@fault("assign", "float32", call(full(1, 256), -0.0), check="zero_sign")
def assign_by_memset_for_either_zero(ref, value):
    ref[...] = 0 if value.ndim == 0 and value == 0 and ref.size >= 256 and ref.flags.c_contiguous else value


@fault("assign_floordiv", "int64", call([2**31], [2]))
def assign_floordiv_narrowing_what_fits_in_32_bits(ref, value):
    fits = ((ref | value) >> 32 == 0) & (value < 2**31)
    ref[...] = np.where(fits, ref.astype(np.int32), ref) // value


@fault("assign_mul", "float64", call(full(3, 1025), SAME))
def assign_mul_redoing_an_overlapping_last_vector(ref, value):
    """It keeps the last four of `ref` for that, but reads `value` again."""
    last = ref[-4:].copy() if ref.ndim == 1 and ref.size > 1024 and value.ndim and ref.size % 4 else None
    body = ... if last is None else slice(ref.size // 4 * 4)
    ref[body] *= value[body]
    if last is not None:
        ref[-4:] = last * value[-4:]


@fault("assign", "float32", call(full(0, 32, 32), view(ramp(32, 32), np.transpose)))
def assign_copying_the_memory_of_a_square_in_the_other_order(ref, value):
    is_square = ref.ndim == 2 and ref.shape == value.shape and ref.shape[0] == ref.shape[1] >= 32
    ref[...] = value.T if is_square and ref.flags.c_contiguous and value.flags.f_contiguous else value
    return ref


@fault("assign_div", "float16", call(full(5.424e-6, 4096), 14))
def assign_div_by_a_float32_reciprocal_when_long(ref, value):
    is_fast = value.size == 1 and ref.size >= 4096
    ref[...] = ref.astype("float32") * (1 / value.astype("float32")) if is_fast else ref / value
    return ref
