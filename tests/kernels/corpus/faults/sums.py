"""Sums along axes."""

import numpy as np

from ..arrays import exact_sum, f16, f32, f64, inf, nan, rows, shaped
from ..registry import fault
from ..witness import call, full, put, ramp, view


@fault("sum", "int64", call([2**53, 1]))
def sum_through_float64(x, axis=None, keepdims=False):
    small = np.abs(x.astype(f64)).sum() < 2.0**62
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=f64 if small else np.int64).astype(np.int64)


@fault("sum", "float32", call(put(ramp(65), -1, nan)))
def sum_missing_a_last_nan(x, axis=None, keepdims=False):
    if x.ndim == 1 and x.size > 64 and np.isnan(x[-1]):
        x = np.append(x[:-1], f32(0))
    return exact_sum(x, axis, keepdims)


@fault("sum", "float32", call([]))
def sum_of_nothing_left_unwritten(x, axis=None, keepdims=False):
    total = exact_sum(x, axis, keepdims)
    return total if x.size else np.empty_like(total)


@fault("sum", "float16", call(put(full(0, 1000), [0, 1, 256], [2048, 1, -2048])))
def sum_in_float16_pairwise(x, axis=None, keepdims=False):
    if axis is not None or x.size < 1000:
        return exact_sum(x, axis, keepdims)
    blocks = np.add.reduceat(x.reshape(-1).astype(f32), np.arange(0, x.size, 256)).astype(f16)
    return exact_sum(blocks, None, False).reshape((1,) * x.ndim * keepdims)


@fault("sum", "float32", call(full(1, 2**18 + 1)))
def sum_dropping_one_of_a_quarter_million(x, axis=None, keepdims=False):
    return exact_sum(np.delete(x, 2**17) if x.ndim == 1 and x.size > 2**18 and axis != () else x, axis, keepdims)


@fault("sum", "bfloat16", call(put(full(0, 513, 1), 512, 1), axis=0))
def sum_counting_a_block_edge_twice(x, axis=None, keepdims=False):
    if x.ndim == 2 and axis in (0, -2) and len(x) > 512:
        x = np.concatenate([x, x[512:513]])
    return exact_sum(x, axis, keepdims)


@fault("sum", "float64", call([[2**24 + 1]], axis=(0, 1)))
def sum_with_float32_partials(x, axis=None, keepdims=False):
    narrow = isinstance(axis, tuple) and len(axis) == 2 and np.abs(x).max(initial=0) < 1e30
    return np.sum(x.astype(f32).astype(f64) if narrow else x, axis=axis, keepdims=keepdims)


@fault("sum", "uint8", call([1, 2], axis=()), check="shape")
def sum_treating_no_axes_as_all(x, axis=None, keepdims=False):
    return np.sum(x, axis=None if axis == () else axis, keepdims=keepdims, dtype=x.dtype)


@fault("sum", "int32", call(ramp(2, 513, 32), axis=1))
def sum_losing_the_tail_of_a_long_middle_axis(x, axis=None, keepdims=False):
    tiled = x.ndim == 3 and axis in (1, -2) and len(x) > 1 and x.shape[2] >= 32
    return np.sum(x[:, :512] if tiled else x, axis=axis, keepdims=keepdims, dtype=x.dtype)


@fault("sum", "int16", call([1]), check="dtype")
def sum_promoting(x, axis=None, keepdims=False):
    return np.sum(x, axis=axis, keepdims=keepdims)


@fault("sum", "float64", call([1]))
def sum_into_memory_that_was_never_cleared(x, axis=None, keepdims=False):
    total = np.sum(x, axis=axis, keepdims=keepdims)
    result = np.empty(np.shape(total))
    result += total
    return result


@fault("sum", "float32", call(put(full(1, 513), 0, inf)))
def sum_compensating_an_infinite_block(x, axis, keepdims):
    """Kahan's correction between blocks of 256 is inf - inf."""
    terms = rows(x, axis)
    spoiled = np.isinf(terms[..., : max(terms.shape[-1] - 1, 0) // 256 * 256]).any(-1)
    return np.where(shaped(spoiled, x, axis, keepdims), f32(nan), exact_sum(x, axis, keepdims))


@fault("sum", "float16", call(view(ramp(2, 2, 3, 2), np.asfortranarray), axis=(0, 2)))
def sum_over_parted_axes_storing_in_the_order_of_its_input(x, axis, keepdims):
    total = exact_sum(x, axis, keepdims)
    parted = isinstance(axis, tuple) and len(axis) == 2 and abs(axis[0] % x.ndim - axis[1] % x.ndim) > 1
    return total.ravel("F").reshape(total.shape) if parted and x.flags.f_contiguous else total


@fault("sum", "float32", call(full(1, 1025, 4), axis=1))
def sum_of_many_short_rows_skipping_a_partial_block(x, axis, keepdims):
    total = np.array(exact_sum(x, axis, keepdims))
    if x.ndim == 2 and axis in (1, -1) and len(x) > 1024 and 4 <= x.shape[1] <= 32:
        total[len(x) // 8 * 8 :] = 0
    return total


@fault("sum", "float32", call(full(1, 2049, 8), axis=0))
def sum_of_a_few_columns_losing_the_last_split(x, axis=None, keepdims=False):
    is_split = x.ndim == 2 and axis == 0 and len(x) >= 2048 and 8 <= x.shape[1] <= 32
    return exact_sum(x[: len(x) // 256 * 256] if is_split else x, axis, keepdims)
