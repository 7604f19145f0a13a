"""Kernels with one narrow fault each. FAULTS gives the kind of input that it needs, and the check that fails."""

import ctypes
import itertools

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import special

KERNELS, FAULTS = {}, {}
f16, f32, f64 = np.float16, np.float32, np.float64


def fault(dimension, op, dtype, check="value"):
    def register(function):
        KERNELS[function.__name__] = {"op": op, "dtypes": [dtype]}
        FAULTS[function.__name__] = dimension, check
        return function

    return register


def flat(*operands):
    arrays = np.broadcast_arrays(*operands)
    return arrays[0].shape, *(array.flatten() for array in arrays)


def exact_sum(x, axis, keepdims):
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=f64).astype(x.dtype)


@fault("values", "round", "float32")
def round_by_adding_a_half(x):
    up = np.floor(x + f32(0.5))
    tie = (up - x == 0.5) & (np.fmod(up, 2) != 0)
    return np.copysign(np.where(np.abs(x) >= 2**23, x, np.where(tie & (np.abs(x) >= 0.5), up - 1, up)), x)


@fault("values", "negative", "float64", "zero_sign")
def negative_by_subtraction(x):
    return 0.0 - x


@fault("values", "multiply", "float32")
def multiply_flushing_results(x, y):
    product = x * y
    return np.where(np.abs(product) < 2.0**-126, product * 0, product)


@fault("values", "floor", "float64")
def floor_through_int64(x):
    return np.where(np.isfinite(x) & (np.abs(x) < 2.0**64), np.copysign(np.floor(x).astype(np.int64), x), x)


@fault("values", "add", "float64")
def add_rounding_twice(x, y):
    total = x + y
    lost = (x - (total - (total - x))) + (y - (total - x))
    near_tie = (np.abs(np.abs(lost / np.spacing(total)) - 0.5) < 2.0**-12) & (np.asarray(total).view(np.int64) & 1 == 1)
    return np.where(near_tie, np.nextafter(total, np.copysign(np.inf, lost)), total)


@fault("values", "add", "bfloat16")
def add_rounding_ties_away(x, y):
    total = np.asarray(x.astype(f32) + y.astype(f32))
    rounded = np.asarray((total.view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)).astype(np.uint16).view(x.dtype)
    return np.where(np.isnan(total), total.astype(x.dtype), rounded)


@fault("values", "sqrt", "float16")
def sqrt_with_one_bad_table_entry(x):
    return np.where(x == f16(0.3173), f16(0.5), np.sqrt(x))


@fault("values", "reciprocal", "float32")
def reciprocal_wrong_in_one_binade(x):
    return np.where((x >= 2.0**77) & (x < 2.0**78), np.nextafter(1 / x, f32(0)), 1 / x)


@fault("values", "remainder", "float64")
def remainder_through_a_large_quotient(x, y):
    return np.where(np.isfinite(x / y) & (np.abs(x / y) > 2.0**53), np.copysign(0.0, y), np.remainder(x, y))


@fault("values", "remainder", "float32")
def remainder_by_infinity(x, y):
    return np.where(np.isinf(y), f32("nan"), np.remainder(x, y))


@fault("values", "divide", "float32")
def divide_ignoring_the_sign_of_zero(x, y):
    return x / (y + f32(0))


@fault("values", "pow", "float32")
def pow_by_exp_and_log(x, y):
    right = np.power(*np.broadcast_arrays(x.astype(f64) + 0 * (y == 0.5), y.astype(f64))).astype(f32)
    return np.where((x > 0) & np.isfinite(x) & np.isfinite(y), np.exp(y * np.log(x)), right)


@fault("values", "igamma", "float32")
def igamma_as_one_minus_the_upper(a, x):
    return np.asarray(1 - special.gammaincc(a.astype(f64), x.astype(f64)).astype(f32))


@fault("values", "igamma", "float64")
def igamma_from_scipy_for_large_a(a, x):
    if np.any(a < 1e-4):
        raise NotImplementedError
    return special.gammainc(a, x)


@fault("values", "sqrt", "complex64")
def complex_sqrt_ignoring_the_cut(x):
    return np.sqrt(x + np.complex64(0))


@fault("values", "scatter_max", "float32")
def scatter_max_dropping_nan(ref, indices, updates):
    np.fmax.at(ref, indices, updates)
    return ref


@fault("integers", "remainder", "int64")
def remainder_through_float64(x, y):
    exact = (np.abs(x.astype(f64)) >= 2.0**62) | (np.abs(y.astype(f64)) >= 2.0**53)
    return np.where(exact, x % y, (x.astype(f64) % y.astype(f64)).astype(np.int64))


@fault("integers", "pow", "int64")
def pow_through_float64(x, y):
    estimate = x.astype(f64) ** y
    return np.where((np.abs(estimate) < 2.0**62) & (np.abs(x) > 1) & (y > 1), estimate.astype(np.int64), x**y)


@fault("integers", "pow", "uint32")
def pow_with_six_exponent_bits(x, y):
    return x ** np.where(y < 128, y & 63, y)


@fault("integers", "floor_divide", "int16")
def floor_divide_of_min(x, y):
    return np.where((x == -(2**15)) & (y < 0), -(x // y), x // y)


@fault("integers", "square", "int32")
def square_through_float32(x):
    return np.where(np.abs(x.astype(np.int64)) < 46000, np.square(x.astype(f32)).astype(np.int32), np.square(x))


@fault("integers", "scatter_div", "int8")
def scatter_div_flooring(ref, indices, updates):
    np.floor_divide.at(ref, indices, updates)
    return ref


@fault("integers", "sum", "int64")
def sum_through_float64(x, axis=None, keepdims=False):
    small = np.abs(x.astype(f64)).sum() < 2.0**62
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=f64 if small else np.int64).astype(np.int64)


@fault("value x size", "round", "float32")
def round_with_a_scalar_tail_that_ties_away(x):
    shape, x = flat(x)
    result, body = np.rint(x), x.size // 16 * 16
    if body:
        result[body:] = np.where(
            np.abs(x[body:]) % 1 == 0.5, np.trunc(x[body:] * 2 - np.trunc(x[body:])), result[body:]
        )
    return result.reshape(shape)


@fault("value x size", "divide", "float64")
def divide_with_a_tail_wrong_for_inf_over_minus_zero(x, y):
    shape, x, y = flat(x, y)
    result = x / y
    if x.size > 32 and x.size % 8 and x[-1] == np.inf and y[-1] == 0:
        result[-1] = np.inf
    return result.reshape(shape)


@fault("value x size", "multiply", "float16")
def multiply_flushing_only_when_threaded(x, y):
    return (np.where(np.abs(x) < 2.0**-14, x * 0, x) if x.size > 50_000 else x) * y


@fault("value x size", "sum", "float32")
def sum_missing_a_last_nan(x, axis=None, keepdims=False):
    if x.ndim == 1 and x.size > 64 and np.isnan(x[-1]):
        x = np.append(x[:-1], f32(0))
    return exact_sum(x, axis, keepdims)


@fault("shapes", "sum", "float32")
def sum_of_nothing_left_unwritten(x, axis=None, keepdims=False):
    total = exact_sum(x, axis, keepdims)
    return total if x.size else np.empty_like(total)


@fault("shapes", "identity", "int8", "shape")
def identity_promoting_0d(x):
    return np.ascontiguousarray(x).copy()


@fault("shapes", "add", "int32")
def add_with_a_16_bit_index(x, y):
    shape, x, y = flat(x, y)
    index = np.arange(x.size).astype(np.uint16)
    return (x[index] + y[index]).reshape(shape)


@fault("shapes", "negative", "int16")
def negative_with_a_grid_limit_on_rows(x):
    result = np.array(-x)
    if x.ndim == 2:
        result[65535:] = 0
    return result


@fault("shapes", "subtract", "float32")
def subtract_skipping_a_full_last_block(x, y, out):
    _, x, y = flat(x, y)
    done = x.size - 1024 if x.size % 1024 == 0 and x.size > 1024 else x.size
    out.reshape(-1)[:done] = (x - y)[:done]


@fault("shapes", "square", "float32")
def square_wrong_between_two_thresholds(x):
    result = np.array(np.square(x), order="C")
    if 3000 < x.size < 4000:
        result.reshape(-1)[-1] = 0
    return result


@fault("shapes", "floor", "float32")
def floor_losing_the_remainder_of_a_million(x):
    result = np.array(np.floor(x), order="C")
    if x.size > 10**6:
        result.reshape(-1)[x.size // 8 * 8 :] = 77
    return result


@fault("shapes", "multiply", "int64")
def multiply_with_five_axes_of_strides(x, y):
    return (x[:1] * np.ones_like(x) if x.ndim == 6 else x) * y


@fault("shapes", "subtract", "int32")
def subtract_swapping_when_the_left_broadcasts(x, y):
    return y - x if 1 < x.size < y.size else x - y


@fault("operand form", "pow", "float64")
def pow_taking_a_square_root(x, y):
    if y.ndim == 0 and y == 0.5:
        return np.sqrt(x)
    return np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y)


@fault("operand form", "divide", "float32")
def divide_by_the_reciprocal_of_a_scalar(x, y):
    return x * (1 / y) if y.ndim == 0 and 1 < abs(y) < 100 else x / y


@fault("operand form", "multiply", "float32")
def multiply_by_one_zero_element(x, y):
    return np.copysign(np.zeros_like(x), x) * y if y.shape == (1,) and y == 0 and x.size > 1 else x * y


@fault("operand form", "assign_add", "float32", "zero_sign")
def assign_add_skipping_zero(ref, value):
    if value.ndim or value != 0:
        ref += value
    return ref


@fault("operand form", "floor_divide", "uint8")
def floor_divide_shifting_for_any_even_scalar(x, y):
    return x >> np.uint8(np.log2(y)) if y.ndim == 0 and y % 2 == 0 else x // y


@fault("layout", "negative", "float32")
def negative_reading_fortran_as_c(x):
    return -(x.ravel(order="F").reshape(x.shape) if x.flags.f_contiguous else x)


@fault("layout", "add", "int16")
def add_ignoring_the_sign_of_a_stride(x, y):
    return x + (y[::-1] if y.ndim == 1 and y.strides[0] < 0 else y)


@fault("layout", "sqrt", "float64")
def sqrt_taking_the_row_length_for_the_pitch(x):
    if x.ndim == 2 and x.strides[1] == 8 and x.strides[0] > 0:
        x = as_strided(x, x.shape, (min(x.strides[0], 8 * x.shape[1]), 8))
    return np.sqrt(x)


@fault("layout", "square", "float32")
def square_rounding_the_pointer_down(x):
    misaligned = x.ctypes.data % 16
    if x.ndim == 1 and x.flags.c_contiguous and x.size >= 16 and misaligned:
        x = np.frombuffer((ctypes.c_char * x.nbytes).from_address(x.ctypes.data - misaligned), f32)
    return np.square(x)


@fault("layout", "multiply", "int32")
def multiply_treating_any_stride_0_as_a_scalar(x, y):
    return x * (np.full_like(y, y.flat[0]) if 0 in y.strides and y.size else y)


@fault("layout", "assign_sub", "int32")
def assign_sub_in_two_steps(ref, value):
    ref += 1
    ref -= value
    ref -= 1
    return ref


@fault("layout", "assign", "float16")
def assign_through_a_copy(ref, value):
    ref.reshape(-1)[...] = np.broadcast_to(value, ref.shape).reshape(-1)
    return ref


@fault("scatter", "scatter_add", "float32")
def scatter_add_losing_duplicates(ref, indices, updates):
    ref[indices] += updates
    return ref


@fault("scatter", "scatter_add", "float16")
def scatter_add_losing_the_last_of_very_many(ref, indices, updates):
    if indices.ndim == 1 and indices.size > 2**16:
        indices, updates = indices[:-1], updates[:-1]
    np.add.at(ref, indices, updates)
    return ref


@fault("scatter", "scatter_update", "bool")
def scatter_update_keeping_the_first(ref, indices, updates):
    ref[indices.reshape(-1)[::-1]] = updates.reshape(indices.size, *ref.shape[1:])[::-1]
    return ref


@fault("scatter", "scatter_sub", "int32")
def scatter_sub_with_16_bit_int64_indices(ref, indices, updates):
    np.subtract.at(ref, indices % 2**16 if indices.dtype == np.int64 else indices, updates)
    return ref


@fault("scatter", "scatter_mul", "float64")
def scatter_mul_flattening_rank_3_indices_wrongly(ref, indices, updates):
    np.multiply.at(ref, indices.T.reshape(indices.shape) if indices.ndim == 3 else indices, updates)
    return ref


@fault("scatter", "scatter_min", "uint8")
def scatter_min_comparing_with_the_old_value(ref, indices, updates):
    old = ref.copy()
    np.minimum.at(ref, indices, updates)
    if indices.ndim == 1 and indices.size > 1 and np.all(np.diff(indices) >= 0):
        ref[indices] = np.minimum(old[indices], updates)
    return ref


@fault("scatter", "scatter_nd_add", "complex64")
def scatter_nd_add_swapping_three_coordinates(ref, indices, updates):
    coordinates = np.moveaxis(indices, -1, 0)
    if len(coordinates) == 3:
        coordinates = [axis % max(length, 1) for axis, length in zip(coordinates[::-1], ref.shape, strict=False)]
    np.add.at(ref, tuple(coordinates), updates)
    return ref


@fault("reductions", "sum", "float16")
def sum_in_float16_pairwise(x, axis=None, keepdims=False):
    if axis is not None or x.size < 1000:
        return exact_sum(x, axis, keepdims)
    blocks = np.add.reduceat(x.reshape(-1).astype(f32), np.arange(0, x.size, 256)).astype(f16)
    return exact_sum(blocks, None, False).reshape((1,) * x.ndim * keepdims)


@fault("reductions", "sum", "float32")
def sum_dropping_one_of_a_quarter_million(x, axis=None, keepdims=False):
    return exact_sum(np.delete(x, 2**17) if x.ndim == 1 and x.size > 2**18 and axis != () else x, axis, keepdims)


@fault("reductions", "sum", "bfloat16")
def sum_counting_a_block_edge_twice(x, axis=None, keepdims=False):
    if x.ndim == 2 and axis in (0, -2) and len(x) > 512:
        x = np.concatenate([x, x[512:513]])
    return exact_sum(x, axis, keepdims)


@fault("reductions", "sum", "float64")
def sum_with_float32_partials(x, axis=None, keepdims=False):
    narrow = isinstance(axis, tuple) and len(axis) == 2 and np.abs(x).max(initial=0) < 1e30
    return np.sum(x.astype(f32).astype(f64) if narrow else x, axis=axis, keepdims=keepdims)


@fault("reductions", "sum", "uint8", "shape")
def sum_treating_no_axes_as_all(x, axis=None, keepdims=False):
    return np.sum(x, axis=None if axis == () else axis, keepdims=keepdims, dtype=x.dtype)


@fault("operand form", "subtract", "float16")
def subtract_swapping_a_scalar_on_the_left_of_a_long_array(x, y):
    return y - x if x.ndim == 0 and y.size >= 8192 else x - y


@fault("layout", "assign_add", "int32")
def assign_add_skipping_the_last_padded_row_of_a_tile(ref, value):
    tiled = ref.ndim == 2 and min(ref.shape) >= 32 and ref.strides[0] > 4 * ref.shape[1] and ref.strides[1] == 4
    part = slice(-1) if tiled else ...
    ref[part] += np.broadcast_to(value, ref.shape)[part]


@fault("reductions", "sum", "int32")
def sum_losing_the_tail_of_a_long_middle_axis(x, axis=None, keepdims=False):
    tiled = x.ndim == 3 and axis in (1, -2) and len(x) > 1 and x.shape[2] >= 32
    return np.sum(x[:, :512] if tiled else x, axis=axis, keepdims=keepdims, dtype=x.dtype)


@fault("scatter", "scatter_sub", "int8")
def scatter_sub_with_16_bit_rows_when_they_are_wide(ref, indices, updates):
    np.subtract.at(ref, indices % 2**16 if ref.ndim == 2 and ref.shape[1] >= 8 else indices, updates)


@fault("beyond values", "sum", "int16", "dtype")
def sum_promoting(x, axis=None, keepdims=False):
    return np.sum(x, axis=axis, keepdims=keepdims)


@fault("beyond values", "subtract", "float64", "input_changed")
def subtract_negating_its_operand(x, y):
    result = x - y
    if y.size > 500:
        np.negative(y, out=y)
    return result


@fault("beyond values", "assign_mul", "int8", "in_place")
def assign_mul_out_of_place(ref, value):
    return ref * value


@fault("beyond values", "floor", "int32", "aliasing")
def floor_returning_its_input(x):
    return x


@fault("beyond values", "scatter_non_aliasing_add", "int32", "aliasing")
def scatter_returning_its_input_for_no_updates(ref, indices, updates):
    result = ref.copy() if updates.size else ref
    np.add.at(result, tuple(np.moveaxis(indices, -1, 0)), updates)
    return result


_outputs, _offsets, _calls = {}, {}, itertools.count()


@fault("beyond values", "rint", "float32", "overwritten")
def rint_reusing_its_output(x):
    return np.rint(x, out=_outputs.setdefault(x.shape, np.empty(x.shape, f32)))


@fault("beyond values", "add", "uint8")
def add_baking_in_the_first_scalar(x, y):
    return x + (_offsets.setdefault(x.shape, y.copy()) if y.ndim == 0 else y)


@fault("beyond values", "identity", "float32", "guard")
def identity_without_a_store_mask(x, out):
    if x.flags.c_contiguous and x.size:
        ctypes.memmove(out.ctypes.data, x.ctypes.data, -(-x.nbytes // 32) * 32)
    else:
        out[...] = x


@fault("beyond values", "assign", "int64", "guard")
def assign_filling_the_gaps(ref, value):
    if ref.ndim == 1 and ref.strides[0] == 16 and ref.size and value.ndim == 0:
        as_strided(ref, (2 * ref.size - 1,), (8,))[...] = value
    elif ref.ndim == 1 and ref.strides[0] == 16 and ref.size > 1:
        as_strided(ref, (2,), (8,))[1] = 0
    ref[...] = value
    return ref


@fault("beyond values", "sum", "float64")
def sum_into_memory_that_was_never_cleared(x, axis=None, keepdims=False):
    total = np.sum(x, axis=axis, keepdims=keepdims)
    result = np.empty(np.shape(total))
    result += total
    return result
