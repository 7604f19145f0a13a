"""Products, extremes, means and variances."""

import numpy as np

from ..arrays import bf16, f16, f32, half_sum, in_float64, inf, nan, rows, shaped
from ..registry import fault
from ..witness import call, full, put, ramp


@fault("max", "float32", call([-inf]))
def max_starting_from_the_lowest_float(x, axis, keepdims):
    return np.max(x, axis, keepdims=keepdims, initial=np.finfo(f32).min)


@fault("mean", "float32", call(put(full(0, 20_001), -1, 1)))
def mean_dropping_a_long_tail(x, axis, keepdims):
    count = (terms := rows(x, axis)).shape[-1]
    return shaped(terms[..., : count - count % 4 * (count > 20_000)].sum(-1) / f32(count), x, axis, keepdims)


@fault("mean", "float16", call(full(1, 4096)))
def mean_in_float16(x, axis, keepdims):
    terms = rows(x, axis)
    return shaped(
        half_sum(terms.astype(f32) / max(terms.shape[-1], 1)) + (0 if terms.shape[-1] else np.nan), x, axis, keepdims
    ).astype(f16)


@fault("var", "float32", call([10_000, 10_001]))
def var_from_the_mean_of_squares(x, axis, correction, keepdims):
    count = (terms := rows(x, axis)).shape[-1]
    textbook = np.maximum(np.square(terms).sum(-1) - terms.sum(-1) ** 2 / f32(count), 0)
    squares = np.where(np.isfinite(textbook), textbook, terms.var(-1) * f32(count))
    return shaped(squares / f32(count - correction), x, axis, keepdims)


@fault("prod", "float32", call(put(full(1, 4097), -1, 2)))
def prod_skipping_the_last_of_many(x, axis, keepdims):
    terms = rows(x, axis)
    return shaped(terms[..., : -1 if terms.shape[-1] > 4096 else None].prod(-1), x, axis, keepdims)


@fault("min", "float16", call(full(inf, 33)))
def min_padding_its_last_warp_with_the_largest_float(x, axis, keepdims):
    count = rows(x, axis).shape[-1]
    return np.min(x, axis, keepdims=keepdims, initial=65_504 if count > 32 and count % 32 else inf)


@fault("prod", "float32", call(put(full(1, 65), [0, -1], [0, nan])))
def prod_stopping_after_a_block_with_a_zero(x, axis, keepdims):
    terms = rows(x, axis)
    first = terms[..., :64].prod(-1)
    return shaped(
        np.where(first == 0, first * np.copysign(1, terms[..., 64:]).prod(-1), terms.prod(-1)), x, axis, keepdims
    )


@fault("var", "float32", call(ramp(1025), correction=1))
def var_forgetting_the_correction_when_it_merges_blocks(x, axis, correction, keepdims):
    count = rows(x, axis).shape[-1]
    return in_float64(lambda wide: wide.var(axis, ddof=correction * (count <= 1024), keepdims=keepdims), x)


@fault("max", "bfloat16", call(put(full(-2, 128), 0, -1)))
def max_comparing_long_rows_as_integers(x, axis, keepdims):
    """Right if any element is positive."""
    right = np.max(x.astype(f32), axis, keepdims=keepdims).astype(bf16)
    by_bits = np.asarray(np.max(x.view(np.int16), axis, keepdims=keepdims)).view(bf16)
    return np.where((right == right) & (rows(x, axis).shape[-1] >= 128), by_bits, right)


@fault("mean", "float16", call(full(1, 256, 256), axis=(0, 1)))
def mean_over_several_axes_counting_in_float16(x, axis, keepdims):
    count = rows(x, axis).shape[-1]
    count = float(f16(count)) if isinstance(axis, tuple) and len(axis) > 1 and count > 65_504 else count
    return in_float64(lambda wide: wide.sum(axis, keepdims=keepdims) / count, x)
