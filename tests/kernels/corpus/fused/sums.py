"""Sums and means."""

import numpy as np

from ..arrays import f32, rows, shaped
from ..registry import correct
from .shared import FLOATS, in_float32


def one_by_one(terms):
    return np.cumsum(np.insert(terms, 0, 0, -1), -1)[..., -1]


@correct("sum", *FLOATS)
@in_float32
def sum_in_sequence(x, axis, keepdims):
    """Adds the terms in order to one float32 accumulator."""
    return shaped(one_by_one(rows(x, axis)), x, axis, keepdims)


@correct("sum", *FLOATS)
@in_float32
def sum_by_one_warp(x, axis, keepdims):
    """Adds in order in each of 32 lanes, then folds the lanes in half five times."""
    terms = rows(x, axis)
    *outer, n = terms.shape
    padded = np.concatenate([terms, np.zeros((*outer, -n % 32), f32)], -1)
    lanes = one_by_one(padded.reshape(*outer, -(-n // 32), 32).mT)
    for width in (16, 8, 4, 2, 1):
        lanes = lanes[..., :width] + lanes[..., width:]
    return shaped(lanes, x, axis, keepdims)


@correct("mean", *FLOATS)
@in_float32
def mean_in_sequence(x, axis, keepdims):
    """Multiplies a sequential float32 sum by 1 / n."""
    terms = rows(x, axis)
    return shaped(one_by_one(terms) * (1 / f32(terms.shape[-1])), x, axis, keepdims)
