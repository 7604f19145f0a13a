"""Products, extremes, means and variances."""

import numpy as np

from ..arrays import f16, f32, half_sum, inf, rows, shaped
from ..registry import fault
from ..witness import call, full, put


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
