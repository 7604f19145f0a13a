"""Reductions and scans."""

import math

import numpy as np

from .. import sound
from ..arrays import inf, nan, rows
from ..layouts import is_last
from ..registry import fault
from ..sound import axes_of, like, terms, wide
from ..witness import call, full, put, ramp, view


@fault("sum", "float32", call(view(ramp(2, 1024, 2), np.s_[::-1]), axis=1))
def sum_of_long_columns_wraps_a_negative_offset(x, axis, keepdims):
    """ml-explore/mlx#4528: the kernel for long, narrow columns makes the offset of a reversed outer axis unsigned."""
    result, axes = sound.reduced(np.sum, x, axis, keepdims), axes_of(x, axis)
    behind = len(axes) == 1 and 0 < axes[0] < x.ndim - 1 and x.strides[0] < 0
    if behind and x.shape[axes[0]] >= 1024 and math.prod(x.shape[axes[0] + 1 :]) < 32:
        result[1:] = 0
    return result


@fault("mean", "bfloat16", call(view(full(2, 2, 65), np.s_[::-1]), axis=-1))
def mean_of_looped_rows_wraps_a_negative_offset(x, axis, keepdims):
    """ml-explore/mlx#4267: contiguous rows of over 64 are not found behind the start of a reversed view."""
    result = sound.mean(x, axis, keepdims)
    looped = x.ndim > 1 and axes_of(x, axis) == (x.ndim - 1,) and x.shape[-1] > 64
    if looped and x.strides[0] < 0 and x.strides[-1] == x.itemsize:
        result[1:] = 0
    return result


@fault("sum", "float16", call(ramp(18, 2, 17), axis=2))
def sum_stores_a_whole_tile_in_the_tail(x, axis, keepdims):
    """pytorch/pytorch#196681: with the outer and the summed axis tiled, a full store in the tail hits the next line."""
    result = sound.reduced(np.sum, x, axis, keepdims)
    if x.ndim == 3 and axes_of(x, axis) == (2,) and min(x.shape[0], x.shape[2]) > 16:
        result[: -x.shape[0] % 16, 1:] = 0
    return result


@fault("sum", "int64", call(ramp(3, 3, 4), axis=(0, 2)))
def sum_joins_axes_across_one_of_equal_length(x, axis, keepdims):
    """Summed axes are moved together by matching lengths, so an equally long kept axis is taken for one of them."""
    axes = axes_of(x, axis)
    if len(axes) == 2 and axes[1] - axes[0] == 2 and x.shape[axes[0]] == x.shape[axes[0] + 1]:
        x = x.swapaxes(axes[0], axes[0] + 1)
    return sound.reduced(np.sum, x, axis, keepdims)


@fault("max", "float32", call(full(-0.0, 8193)))
def max_by_atomics_passes_over_negative_zero(x, axis, keepdims):
    """openxla/xla#5544: past 8192 terms, blocks meet in an integer atomic in which -0 never beats the initial -inf."""
    result = sound.reduced(np.max, x, axis, keepdims)
    if terms(x, axis) > 8192:
        others = sound.reduced(np.max, np.where((x == 0) & np.signbit(x), -inf, x), axis, keepdims)
        return like(np.where(result == 0, others, result), x)
    return result


@fault("min", "float16", call(put(ramp(35), 31, nan)))
def min_loses_a_nan_where_vectors_meet_the_tail(x, axis, keepdims):
    """microsoft/onnxruntime#10514: a NaN's place decides if it counts. Here the last vector before a tail drops it."""
    n = x.shape[-1] if x.ndim else 0
    if axes_of(x, axis) == (x.ndim - 1,) and n > 32 and n % 8:
        x = x.copy()
        last = x[..., n // 8 * 8 - 8 : n // 8 * 8]
        last[np.isnan(last)] = inf
    return sound.reduced(np.min, x, axis, keepdims)


@fault("argmin", "int32", call(view(put(ramp(16, 16, 2), (0, 3, 1), 0), np.transpose)))
def argmin_block_reduction_counts_in_fortran_order(x, axis, keepdims):
    """cupy/cupy#4061, in the block kernel alone: over a whole Fortran array, the position is that in memory."""
    if axis is None and x.size >= 512 and x.flags.f_contiguous:
        x = x.T
    return sound.position(np.argmin, x, axis, keepdims)


@fault("argmax", "bfloat16", call(put(full(1, 300, 4), [5, 290], 2), axis=0))
def argmax_of_split_columns_lets_a_later_tie_win(x, axis, keepdims):
    """Columns are split every 256 rows, and the pass that joins the parts compares with >=."""
    result = sound.position(np.argmax, x, axis, keepdims)
    if axis is not None and x.size and math.prod(x.shape[axis % x.ndim + 1 :]) >= 4:
        top = wide(x).max(axis, keepdims=True)
        for start in range(256, x.shape[axis], 256):
            wins = wide(x[(slice(None),) * (axis % x.ndim) + (slice(start, start + 256),)]) == top
            result = np.where(wins.any(axis, keepdims=keepdims), start + wins.argmax(axis, keepdims=keepdims), result)
    return result


@fault("var", "float32", call(put(full(0, 4098), np.s_[2049:], 2), correction=2))
def var_of_two_chunks_omits_the_gap_between_means(x, axis, correction, keepdims):
    """The corrected kernel merges halves of over 2048 terms by adding their squares, as if their means were equal."""
    result, n = sound.var(x, axis, correction, keepdims), terms(x, axis)
    if correction and 4096 < n <= 8192:
        halves = np.split(wide(rows(x, axis)), [n // 2], -1)
        squares = sum(np.sum((half - sound.row_mean(half)) ** 2, -1) for half in halves)
        return like(squares / (n - correction), x).reshape(result.shape)
    return result


@fault("cumulative_sum", "float32", call(view(ramp(1, 10), np.s_[:, 3:]), axis=0))
def scan_of_one_padded_row_writes_nothing(x, axis, include_initial):
    """ml-explore/mlx#4139: an axis of length 1 may have any stride, and the count of lines is divided by it."""
    result = sound.cumulative_sum(x, axis, include_initial)
    if x.size > 1 and x.flags.c_contiguous and x.shape[axis] == 1 and x.strides[axis] > x.nbytes:
        result[...] = 0
    return result


@fault("cumulative_sum", "int32", call(full(1, 2, 1024)))
def scan_of_even_shards_carries_nothing_across(x, axis, include_initial):
    """jax-ml/jax#21403: a batch that divides evenly over a 2 by 2 mesh is scanned shard by shard."""
    result = sound.cumulative_sum(x, axis, include_initial)
    if x.ndim == 2 and is_last(x, axis) and len(x) % 2 == 0 and x.shape[1] >= 1024 and x.shape[1] % 256 == 0:
        half = x.shape[1] // 2
        result[:, -half:] = sound.cumulative_sum(x[:, half:], -1, False)
    return result


@fault("cumulative_sum", "float16", call(full(1, 257, 2), axis=0, include_initial=True))
def scan_with_initial_launches_one_tile_short(x, axis, include_initial):
    """Down columns, the last row gets a tile of its own after whole tiles of 128, and that tile is exclusive."""
    result = sound.cumulative_sum(x, axis, include_initial)
    if include_initial and not is_last(x, axis) and x.shape[axis] > 128 and x.shape[axis] % 128 == 1:
        lines = np.moveaxis(result, axis, 0)
        lines[-1] = lines[-2]
    return result
