"""Rounding to whole numbers."""

import numpy as np

from ..arrays import f32, flat
from ..registry import fault, memory
from ..witness import call, full


@fault("round", "float32", call([0.49999997]))
def round_by_adding_a_half(x):
    up = np.floor(x + f32(0.5))
    tie = (up - x == 0.5) & (np.fmod(up, 2) != 0)
    return np.copysign(np.where(np.abs(x) >= 2**23, x, np.where(tie & (np.abs(x) >= 0.5), up - 1, up)), x)


@fault("floor", "float64", call([1.5 * 2.0**63]))
def floor_through_int64(x):
    return np.where(np.isfinite(x) & (np.abs(x) < 2.0**64), np.copysign(np.floor(x).astype(np.int64), x), x)


@fault("round", "float32", call(full(2.5, 17)))
def round_with_a_scalar_tail_that_ties_away(x):
    shape, x = flat(x)
    result, body = np.rint(x), x.size // 16 * 16
    if body:
        result[body:] = np.where(
            np.abs(x[body:]) % 1 == 0.5, np.trunc(x[body:] * 2 - np.trunc(x[body:])), result[body:]
        )
    return result.reshape(shape)


@fault("floor", "float32", call(full(1.5, 10**6 + 1)))
def floor_losing_the_remainder_of_a_million(x):
    result = np.array(np.floor(x), order="C")
    if x.size > 10**6:
        result.reshape(-1)[x.size // 8 * 8 :] = 77
    return result


@fault("floor", "int32", call([1]), check="aliasing")
def floor_returning_its_input(x):
    return x


_outputs = memory()


@fault("rint", "float32", call([1]), call([2]), check="overwritten")
def rint_reusing_its_output(x):
    return np.rint(x, out=_outputs.setdefault(x.shape, np.empty(x.shape, f32)))


@fault("ceil", "float32", call(full(-0.5, 8)), check="zero_sign")
def ceil_by_adding_a_mask_in_the_vector_body(x):
    shape, x = flat(x)
    whole = np.trunc(x)
    by_mask = np.where(x == whole, x, whole + (x > whole))
    return np.where(np.arange(x.size) < x.size // 8 * 8, by_mask, np.ceil(x)).reshape(shape)


@fault("rint", "float64", call([2**51 + 1]))
def rint_by_a_magic_number_one_binade_too_far(x):
    magic = 1.5 * 2**52
    return np.where(np.abs(x) < 2**52, np.copysign(x + magic - magic, x), x)
