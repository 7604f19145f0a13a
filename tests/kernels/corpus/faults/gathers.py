"""Gathers."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..arrays import (
    coordinates,
)
from ..registry import fault
from ..witness import call, full, i32, i64, put, ramp, view


@fault("take", "float32", call(ramp(65537), i64([65536])))
def take_with_16_bit_indices(x, indices, axis):
    return np.take(x, indices & 0xFFFF, axis)


@fault("gather_nd", "float32", call(ramp(2, 3, 2), i64([[1, 0, 0]])))
def gather_with_the_wrong_stride_in_three_axes(x, indices):
    if indices.shape[-1] == 3 and x.size:
        rows = (indices[..., 0] * x.shape[2] + indices[..., 1]) * x.shape[2] + indices[..., 2]
        return np.array(x.reshape(-1, *x.shape[3:])[rows % math.prod(x.shape[:3])])
    return np.array(x[tuple(np.moveaxis(indices, -1, 0))])


@fault("take", "int16", call(ramp(8), i64([0, 2, 1, 3, 4, 5, 6, 7])))
def take_slicing_when_the_ends_look_like_a_range(x, indices, axis):
    if len(indices) >= 8 and indices[-1] - indices[0] == len(indices) - 1:
        indices = np.arange(indices[0], indices[-1] + 1)
    return np.take(x, indices, axis)


@fault("gather_nd", "float16", call(ramp(2, 2), view(i64([[0, 0], [1, 1]]), np.transpose)))
def gather_reading_transposed_coordinates_in_memory_order(x, indices):
    if indices.ndim == 2 and indices.flags.f_contiguous and x.size:
        indices = indices.T.reshape(indices.shape) % np.array(x.shape[: indices.shape[1]], int)
    return np.array(x[coordinates(indices)])


@fault("take", "float64", call(ramp(16), np.arange(16) // 2 * 2 + (np.arange(16) > 14)))
def take_copying_for_sorted_indices_that_span_the_axis(x, indices, axis):
    spans = len(indices) == x.shape[axis] >= 16 and (indices[0], indices[-1]) == (0, len(indices) - 1)
    return x.copy() if spans and np.all(np.diff(indices) >= 0) else np.take(x, indices, axis)


@fault("take", "bfloat16", call(view(ramp(2, 67), np.s_[:, :64]), i64([1])))
def take_dividing_the_pitch_by_its_vector_width(x, indices, axis):
    if (
        x.ndim == 2
        and axis in (0, -2)
        and x.shape[1] >= 64
        and x.shape[1] % 8 == 0
        and x.strides[0] > x.strides[1] == 2
    ):
        x = as_strided(x, strides=(x.strides[0] // 16 * 16, 2))
    return np.take(x, indices, axis)


@fault("gather_nd", "int8", call(ramp(1, 1, 1, 1, 2), i32([[0, 0, 0, 0, 1]])))
def gather_holding_coordinates_in_an_int4(x, indices):
    return np.array(x[coordinates(indices * (np.arange(indices.shape[-1]) < 4))])


@fault("gather_nd", "int8", call(put(full(0, 4097, 4096), (4096, 1), 1), i32([[4096, 1]])))
def gather_working_out_its_offset_in_float32(x, indices):
    if x.ndim != 2 or indices.shape[-1] != 2:
        return np.array(x[coordinates(indices)])
    row, column = coordinates(indices.astype(np.float32))
    return np.array(x.flat[np.minimum((row * x.shape[1] + column).astype(int), x.size - 1)])


@fault("gather_nd", "int64", call(ramp(1025, 1, 1), i64([[1024, 0, 0]])))
def gather_packing_three_coordinates_into_a_word(x, indices):
    indices = indices & 1023 if indices.shape[-1] == 3 else indices
    return np.array(x[tuple(np.moveaxis(indices, -1, 0))])
