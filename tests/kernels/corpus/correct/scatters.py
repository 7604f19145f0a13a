"""Scatters and gathers."""

import numpy as np

from ..arrays import listed
from ..registry import correct


@correct("scatter_add", "float16", "bfloat16", "float32", "float64")
def scatter_add_backwards_in_the_dtype(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    np.add.at(ref, indices[::-1], updates[::-1])


@correct("scatter_sub", "float16", "float64", "complex64")
def scatter_sub_of_the_updates_total(ref, indices, updates):
    total = np.zeros_like(ref)
    np.add.at(total, indices, updates)
    touched = np.unique(indices)
    ref[touched] -= total[touched]
    return ref


@correct("scatter_mul", "float16", "bfloat16", "float32", "float64", "int16")
def scatter_mul_of_the_updates_product(ref, indices, updates):
    product = np.ones_like(ref)
    np.multiply.at(product, indices, updates)
    ref *= product
    return ref


@correct("scatter_div", "float16", "float32", "float64")
def scatter_div_by_the_updates_product(ref, indices, updates):
    product = np.ones_like(ref)
    np.multiply.at(product, indices, updates)
    ref /= product
    return ref.copy()


@correct("scatter_max", "float32")
def scatter_max_backwards(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    np.maximum.at(ref, indices[::-1], updates[::-1])
    return ref


@correct("scatter_update", "float32", "complex64", "bool", allows=["unordered_scatter"])
def scatter_update_keeping_the_first(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    ref[indices[::-1]] = updates[::-1]
    return ref


@correct("scatter_nd_add", "int32", ranks=[2], multiple_of=[4], max_length=64)
def scatter_nd_add_on_small_matrices(ref, indices, updates):
    assert all(x.ndim == 2 and x.shape[1] % 4 == 0 and max(x.shape) <= 64 for x in (ref, updates))
    np.add.at(ref, tuple(np.moveaxis(indices, -1, 0)), updates)
    return ref


@correct("take", "float32")
def take_of_each_row_once(x, indices, axis):
    wanted, places = np.unique(indices, return_inverse=True)
    return np.asfortranarray(np.take(np.take(x, wanted, axis), places, axis))
