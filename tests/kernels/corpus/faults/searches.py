"""Positions of extremes."""

import numpy as np

from ..arrays import f16, f32, f64, inf, nan, rows, shaped
from ..registry import fault
from ..witness import call, full, put, view


@fault("argmax", "float32", call(full(0, 257)))
def argmax_preferring_a_later_block(x, axis, keepdims):
    terms = rows(x, axis)
    first, later = terms.argmax(-1), 256 + terms[..., 256:].argmax(-1) if terms.shape[-1] > 256 else None
    return shaped(
        first if later is None else np.where(terms[..., 256:].max(-1) == terms.max(-1), later, first), x, axis, keepdims
    )


@fault("argmin", "float16", call(put(full(1, 2050), -1, 0)))
def argmin_carrying_the_index_in_the_dtype(x, axis, keepdims):
    found = np.argmin(x, axis, keepdims=keepdims)
    return np.where(found < 65_504, found.astype(f16), found).astype(np.int64)


@fault("argmax", "float32", call([-0.0, 0]))
def argmax_by_a_radix_key_that_orders_the_zeros(x, axis, keepdims):
    return np.argmax(np.where((x == 0) & np.signbit(x), -1e-300, x.astype(f64)), axis, keepdims=keepdims)


@fault("argmax", "int64", call(view([[0, 1], [1, 0]], np.asfortranarray)))
def argmax_breaking_ties_in_memory_order(x, axis, keepdims):
    if axis is None and x.ndim > 1 and x.flags.f_contiguous:
        place = np.unravel_index(x.ravel("F").argmax(), x.shape, "F")
        return shaped(np.ravel_multi_index(place, x.shape), x, axis, keepdims)
    return np.argmax(x, axis, keepdims=keepdims)


@fault("argmin", "float64", call(put(full(nan, 1025), 0, 1)))
def argmin_preferring_the_nan_of_a_later_block(x, axis, keepdims):
    terms = rows(x, axis)
    if terms.shape[-1] <= 1024:
        return np.argmin(x, axis, keepdims=keepdims)
    later = np.isnan(terms[..., 1024:])
    return shaped(np.where(later.any(-1), 1024 + later.argmax(-1), terms.argmin(-1)), x, axis, keepdims)


@fault("argmax", "bfloat16", call(full(-inf, 2, 33), axis=1))
def argmax_of_a_masked_row_keeping_its_starting_index(x, axis, keepdims):
    terms = rows(x, axis).astype(f32)
    unset = (terms == -inf).all(-1) & (terms.shape[-1] > 32)
    return shaped(np.where(unset, -1, terms.argmax(-1)), x, axis, keepdims)


@fault("argmin", "uint8", call(put(full(1, 8193), -1, 0)))
def argmin_counting_vectors_in_8_bit_lanes(x, axis, keepdims):
    found = np.argmin(x, axis, keepdims=keepdims)
    return found % (256 * 32) if x.flags.c_contiguous and axis in (None, -1, x.ndim - 1) else found


@fault("argmax", "float16", call(put(full(0, 1024), 0, -0.0)))
def argmax_ordering_zeros_by_their_bits_in_long_rows(x, axis, keepdims):
    keys = x.astype(f64)
    if rows(x, axis).shape[-1] >= 1024:
        keys = np.where((keys == 0) & np.signbit(keys), -1e-30, keys)
    return np.argmax(keys, axis, keepdims=keepdims)
