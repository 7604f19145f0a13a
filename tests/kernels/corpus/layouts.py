"""Questions about memory, and layouts for the witnesses."""

import math

import numpy as np


def is_last(x, axis):
    return isinstance(axis, int) and x.ndim > 0 and axis % x.ndim == x.ndim - 1


def in_memory_order(x):
    """The elements as they follow each other in memory, under the shape of `x`."""
    order = sorted(range(x.ndim), key=lambda at: -abs(x.strides[at]))
    return x.transpose(order).flatten().reshape(x.shape)


def is_permuted(x):
    """Dense, but not in C order."""
    order = sorted(range(x.ndim), key=lambda at: -x.strides[at])
    return not x.flags.c_contiguous and x.transpose(order).flags.c_contiguous


def varied(*shape, period=11):
    """Whole numbers from 1 to `period`, over and over."""
    return lambda dtype: (np.arange(math.prod(shape)) % period + 1).reshape(shape).astype(dtype)


def past_boundary(count, by):
    """A vector that starts `by` elements past a multiple of 16 bytes."""

    def make(dtype):
        whole = np.ones(count + 32, dtype)
        start = -whole.ctypes.data % 16 // whole.itemsize + by
        return whole[start : start + count]

    return make
