"""Copies, and ops on the sign or the last bit."""

import ctypes

import numpy as np

from ..arrays import (
    f32,
)
from ..registry import fault
from ..witness import call, full, ramp, view


@fault("identity", "int8", call(1), check="shape")
def identity_promoting_0d(x):
    return np.ascontiguousarray(x).copy()


@fault("identity", "float32", call(view(ramp(8), np.s_[:3])), check="guard")
def identity_without_a_store_mask(x, out):
    if x.flags.c_contiguous and x.size:
        ctypes.memmove(out.ctypes.data, x.ctypes.data, -(-x.nbytes // 32) * 32)
    else:
        out[...] = x


@fault("negative", "float64", call([0]), check="zero_sign")
def negative_by_subtraction(x):
    return 0.0 - x


@fault("negative", "int16", call(full(1, 65536, 1)))
def negative_with_a_grid_limit_on_rows(x):
    result = np.array(-x)
    if x.ndim == 2:
        result[65535:] = 0
    return result


@fault("negative", "float32", call(view(ramp(2, 2), np.transpose)))
def negative_reading_fortran_as_c(x):
    return -(x.ravel(order="F").reshape(x.shape) if x.flags.f_contiguous else x)


@fault("nextafter", "float32", call([-(2.0**-149)], [1]), check="zero_sign")
def nextafter_through_an_ordered_key_with_one_zero(x, y):
    return np.where(x == y, y, np.nextafter(x, y) + f32(0))


@fault("identity", "uint8", call(view(ramp(3, 16, 16), lambda x: np.moveaxis(x, 0, -1))))
def identity_interleaving_three_planes_backwards(x):
    is_image = x.ndim >= 3 and x.shape[-1] == 3 and x.size >= 768 and x.strides[-1] > x.strides[-2] > 0
    return (x[..., ::-1] if is_image else x).copy()


@fault("negative", "float32", call(full(1, 300_003)), check="guard")
def negative_storing_a_whole_vector_at_a_long_tail(x, out):
    np.negative(x, out=out)
    if x.size > 300_000 and x.size % 4 == 3:
        ctypes.memset(out.ctypes.data + out.nbytes, 0, 4)
