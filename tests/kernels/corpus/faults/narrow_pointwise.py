"""Faults in elementwise ops."""

import numpy as np

from ..arrays import flat
from ..parts import dense_steps, has_gaps, misread, rounded, when, wide
from ..registry import fault
from ..witness import call, full, put, ramp, view


@fault("multiply", "float32", call(view(ramp(3, 4), np.s_[:, :2]), [2]))
def multiply_by_one_element_reads_gapped_rows_as_dense(x, y):
    """ikawrakow/ik_llama.cpp#2072: a right operand of one element takes a scaling kernel that has no strides, so a
    slice of wider rows is right in its first row only."""
    if when(y.size == 1 and has_gaps(x)):
        x = misread(x, dense_steps(x.shape))
    return rounded(wide(x) * wide(y), x.dtype)


@fault("divide", "bfloat16", call(lambda dtype: np.arange(1, 72).astype(dtype), 7))
def divide_by_a_scalar_rounds_a_reciprocal_in_the_tail(x, y):
    """Past the last whole vector of 32, a scalar divisor becomes a product with its reciprocal in bfloat16."""
    result = np.array(wide(x) / wide(y))
    if when(y.ndim == 0 and x.size > 32 and x.size % 32):
        tail = np.s_[x.size // 32 * 32 :]
        result.reshape(-1)[tail] = wide(x).reshape(-1)[tail] * wide(rounded(1 / wide(y), x.dtype))
    return rounded(result, x.dtype)


@fault("pow", "float16", call([-1, 4], 0.25))
def pow_to_a_scalar_fraction_gives_the_real_part(x, y):
    """tinygrad/tinygrad#1251: a negative base gets its sign from cos(pi y), so a fractional exponent gives the real
    part of the complex power and no NaN. Here that is the path for a scalar exponent."""
    shape, base, exponent = flat(wide(x), wide(y))
    result = np.power(base, exponent)
    if when(y.ndim == 0 and x.ndim > 0):
        real = np.power(np.abs(base), exponent) * np.cos(np.pi * exponent)
        result = np.where(np.isnan(result) & (base < 0), real, result)
    return rounded(result.reshape(shape), x.dtype)


@fault("subtract", "float16", call(ramp(2, 1, 2, 1, 2), ramp(1, 2, 1, 2, 1)))
def subtract_has_loops_for_four_runs_of_axes(x, y):
    """Neighbouring axes that broadcast alike are merged, and four nested loops walk the rest. With five runs left, the
    outermost stride is dropped."""
    result = np.array(wide(x) - wide(y))
    left, right = ((1,) * (result.ndim - each.ndim) + each.shape for each in (x, y))
    kinds = [(at, (left[at] > 1, right[at] > 1)) for at, length in enumerate(result.shape) if length > 1]
    starts = [at for place, (at, kind) in enumerate(kinds) if place == 0 or kinds[place - 1][1] != kind]
    if when(len(starts) > 4 and result.size):
        result[...] = result[(0,) * starts[-4]].copy()
    return rounded(result, x.dtype)


@fault("floor_divide", "uint32", call(full(2**32 - 5, 16), 7))
def floor_divide_by_a_scalar_overflows_its_multiplier(x, y):
    """16 or more elements over a scalar use a multiplier and a shift. The high word is added to the dividend in 32
    bits, which wraps for the largest dividends."""
    if when(y.ndim == 0 and x.size >= 16 and y > 1):
        shift = (int(y) - 1).bit_length()
        multiplier, n = (2**32 * (2**shift - int(y))) // int(y) + 1, x.astype(np.uint64)
        return ((((n * np.uint64(multiplier) >> 32) + n) % 2**32) >> shift).astype(x.dtype)
    return np.array(np.floor_divide(x, y))


@fault("where", "bfloat16", call(put(lambda _: np.zeros(128, bool), 70, True), full(1, 128), full(2, 128)))
def where_skips_a_block_by_its_lower_half(condition, x, y):
    """From 128 elements on, 32 false conditions in a row start a loop that copies from y while words of 8 conditions
    are 0. It tests only the lower half of each word."""
    shape, condition, x, y = flat(condition, x, y)
    if when(condition.size >= 128):
        blocks = condition[: condition.size // 8 * 8].reshape(-1, 8)
        after_a_run = np.zeros(len(blocks), bool)
        after_a_run[4:] = np.lib.stride_tricks.sliding_window_view(~blocks.any(1), 4).all(1)[:-1]
        blocks[after_a_run & ~blocks[:, :4].any(1)] = False
    return np.where(condition, x, y).reshape(shape)


@fault("maximum", "float16", call(full(1, 2, 16), put(full(0, 2, 1), (1, 0), np.nan)))
def maximum_with_a_column_drops_its_nan(x, y):
    """A column against rows of 16 or more is splatted into the operand of the vector maximum whose NaN is ignored."""
    column = when(x.ndim >= 2 and y.ndim >= 2 and x.shape[-1] >= 16 and y.shape[-1] == 1 and y.size > 1)
    result = np.maximum(wide(x), wide(y))
    return rounded(np.where(np.isnan(y), wide(x), result) if column else result, x.dtype)
