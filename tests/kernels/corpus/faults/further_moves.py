"""Order, manipulation and statistics."""

import numpy as np

from ..correct.model_moves import argsort_by_keys, keys_of, largest
from ..correct.model_others import flip_by_gathers, flipped_axes, repeat_by_taking, std_in_two_passes
from ..parts import rounded
from ..registry import fault
from ..witness import between, call


@fault("argsort", "float32", call(between(0, 1, 300)))
def argsort_writes_zero_for_each_multiple_of_256(x, axis, descending, stable):
    """tenstorrent/tt-metal#37571: in a row of over 256, the indices 256, 512 and so on all come out as 0."""
    order = argsort_by_keys(x, axis, descending, stable)
    return np.where(order % 256 == 0, 0, order)


@fault("argsort", "uint16", call([257, 256]))
def argsort_compares_short_integers_as_bfloat16(x, axis, descending, stable):
    """tenstorrent/tt-metal#51562: keys are compared with 8 bits of precision, so neighbours over 256 tie."""
    return argsort_by_keys(rounded(x, "bfloat16"), axis, descending, stable)


@fault("top_k", "float32", call([1, -np.nan, 2]))
def top_k_ranks_a_negative_nan_lowest(x, k, axis):
    """tenstorrent/tt-metal#56626: lanes are ordered by sign and size of their bits, so -NaN is under -inf."""
    keys = keys_of(x)
    indices = largest(np.where(np.isnan(x) & np.signbit(x), np.iinfo(keys.dtype).min, keys), k, axis)
    return np.take_along_axis(x, indices, axis), indices


@fault("flip", "float32", call([1, np.inf]))
def flip_swaps_by_sums_of_masked_products(x, axis):
    """triton-lang/triton#5439: a power of two of elements is swapped by products with 0 and 1, which spread inf."""
    result = flip_by_gathers(x, axis)
    for each in flipped_axes(x, axis):
        if x.shape[each].bit_count() == 1:
            is_wild = ~np.isfinite(result)
            result[is_wild.sum(each, keepdims=True) > is_wild] = np.nan
    return result


@fault("repeat", "int32", call([1, 2, 3, 4], axis=0))
def repeat_along_a_lone_axis_stays_at_its_first_element(x, repeats, axis):
    """IntelPython/dpctl#1432: a vector that is repeated along axis 0 gives its first element throughout."""
    if x.ndim == 1 and axis is not None:
        x = np.broadcast_to(x[:1], x.shape)
    return repeat_by_taking(x, repeats, axis)


@fault("std", "float32", call([[1, 5], [3, 11]], axis=-2))
def std_takes_every_negative_axis_for_the_last(x, axis, correction, keepdims):
    """pytorch/pytorch#107116: an axis of -2 or -3 gives the result of -1."""
    if isinstance(axis, int) and axis < 0:
        axis = -1
    return std_in_two_passes(x, axis, correction, keepdims)
