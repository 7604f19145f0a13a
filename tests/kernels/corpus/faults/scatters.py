"""Scatters."""

import math

import numpy as np

from ..arrays import bf16, coordinates, f32, inf, listed, nan
from ..registry import fault, memory
from ..witness import call, full, i64, put, ramp, typed


@fault("scatter_max", "float32", call([1], i64([0]), [nan]))
def scatter_max_dropping_nan(ref, indices, updates):
    np.fmax.at(ref, indices, updates)
    return ref


@fault("scatter_div", "int8", call([-3], i64([0]), [2]))
def scatter_div_flooring(ref, indices, updates):
    np.floor_divide.at(ref, indices, updates)
    return ref


@fault("scatter_add", "float32", call([0], i64([0, 0]), [1, 1]))
def scatter_add_losing_duplicates(ref, indices, updates):
    ref[indices] += updates
    return ref


@fault("scatter_add", "float16", call([0], typed(full(0, 65537), "int64"), put(full(0, 65537), -1, 1)))
def scatter_add_losing_the_last_of_very_many(ref, indices, updates):
    if indices.ndim == 1 and indices.size > 2**16:
        indices, updates = indices[:-1], updates[:-1]
    np.add.at(ref, indices, updates)
    return ref


@fault("scatter_update", "bool", call([False], i64([0, 0]), [False, True]))
def scatter_update_keeping_the_first(ref, indices, updates):
    ref[indices.reshape(-1)[::-1]] = updates.reshape(indices.size, *ref.shape[1:])[::-1]
    return ref


@fault("scatter_sub", "int32", call(full(0, 65537), i64([65536]), [1]))
def scatter_sub_with_16_bit_int64_indices(ref, indices, updates):
    np.subtract.at(ref, indices % 2**16 if indices.dtype == np.int64 else indices, updates)
    return ref


@fault("scatter_mul", "float64", call(full(1, 4), i64([[[0, 1]], [[2, 3]]]), ramp(2, 1, 2)))
def scatter_mul_flattening_rank_3_indices_wrongly(ref, indices, updates):
    np.multiply.at(ref, indices.T.reshape(indices.shape) if indices.ndim == 3 else indices, updates)
    return ref


@fault("scatter_min", "uint8", call([9], i64([0, 0]), [1, 2]))
def scatter_min_comparing_with_the_old_value(ref, indices, updates):
    old = ref.copy()
    np.minimum.at(ref, indices, updates)
    if indices.ndim == 1 and indices.size > 1 and np.all(np.diff(indices) >= 0):
        ref[indices] = np.minimum(old[indices], updates)
    return ref


@fault("scatter_sub", "int8", call(full(0, 65537, 8), i64([65536]), ramp(1, 8)))
def scatter_sub_with_16_bit_rows_when_they_are_wide(ref, indices, updates):
    np.subtract.at(ref, indices % 2**16 if ref.ndim == 2 and ref.shape[1] >= 8 else indices, updates)


@fault("scatter_non_aliasing_add", "int32", call([1], np.zeros((0, 1), "int64"), []), check="aliasing")
def scatter_returning_its_input_for_no_updates(ref, indices, updates):
    result = ref.copy() if updates.size else ref
    np.add.at(result, tuple(np.moveaxis(indices, -1, 0)), updates)
    return result


@fault("scatter_add", "bfloat16", call([1, -0.0], i64([0]), [1]), check="zero_sign")
def scatter_add_by_pairs_adding_zero_to_the_neighbour(ref, indices, updates):
    """The hardware's atomic add takes two 16-bit values."""
    np.add.at(ref, indices, updates)
    if ref.ndim == 1 and ref.flags.c_contiguous:
        neighbours = np.ravel(indices ^ 1)
        ref[neighbours[neighbours < len(ref)]] += bf16(0)


@fault("scatter_nd_update", "int64", call([0], typed(full(0, 4097, 1), "int64"), ramp(4097)))
def scatter_nd_update_with_blocks_out_of_order(ref, indices, updates):
    places = indices.reshape(math.prod(indices.shape[:-1]), indices.shape[-1])
    updates = updates.reshape(len(places), *ref.shape[indices.shape[-1] :])
    for part in np.s_[4096:], np.s_[:4096]:
        ref[coordinates(places[part])] = updates[part]


@fault("scatter_add", "int64", call(full(0, 64), np.arange(128) // 2, full(1, 128)))
def scatter_add_taking_sorted_indices_for_unique(ref, indices, updates):
    if indices.ndim == 1 and len(indices) >= 64 and indices[0] < indices[-1] and np.all(np.diff(indices) >= 0):
        ref[indices] += updates
    else:
        np.add.at(ref, indices, updates)


@fault("scatter_max", "float32", call([-1], i64([0]), [-0.0]))
def scatter_max_by_integer_atomics_losing_minus_zero(ref, indices, updates):
    """It takes the signed maximum for `update >= 0`, and the bits of -0 are the lowest int32."""
    np.maximum.at(ref, indices, np.where((updates == 0) & np.signbit(updates), f32(-inf), updates))


@fault("scatter_add", "int32", call(full(0, 257), typed(full(256, 4096), "int32"), full(1, 4096)))
def scatter_add_flushing_256_of_its_private_bins(ref, indices, updates):
    is_private = ref.ndim == 1 and len(ref) <= 1024 and indices.size >= 8 * len(ref)
    np.add.at(ref, indices, np.where(indices < 256, updates, 0) if is_private else updates)


@fault("scatter_update", "float16", call(full(0, 1, 65), i64([0, 0]), ramp(2, 65)))
def scatter_update_with_its_odd_column_in_reverse(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    ref[indices] = updates.copy()
    if ref.ndim == 2 and ref.shape[1] > 64 and ref.shape[1] % 2:
        ref[indices[::-1].copy(), -1] = updates[::-1, -1].copy()


_plans = memory()


@fault("scatter_min", "int64", *(call([9, 9], typed(full(row, 256), "int64"), full(1, 256)) for row in (0, 1)))
def scatter_min_keeping_the_sort_of_an_index_buffer(ref, indices, updates):
    if indices.size >= 256:
        if _plans.get("of") is not indices or _plans["rows"] != len(ref):
            _plans.update(of=indices, rows=len(ref), copy=indices.copy())
        indices = _plans["copy"]
    np.minimum.at(ref, indices, updates)
