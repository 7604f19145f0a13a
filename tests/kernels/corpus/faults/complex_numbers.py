"""Ops on complex dtypes."""

import numpy as np

from ..registry import fault
from ..witness import call, full, i64, ramp, view


@fault("sqrt", "complex64", call([complex(-4, -0.0)]))
def complex_sqrt_ignoring_the_cut(x):
    return np.sqrt(x + np.complex64(0))


@fault("scatter_nd_add", "complex64", call(full(0, 2, 1, 2), i64([[0, 0, 1]]), [1]))
def scatter_nd_add_swapping_three_coordinates(ref, indices, updates):
    coordinates = np.moveaxis(indices, -1, 0)
    if len(coordinates) == 3:
        coordinates = [axis % max(length, 1) for axis, length in zip(coordinates[::-1], ref.shape, strict=False)]
    np.add.at(ref, tuple(coordinates), updates)
    return ref


@fault("divide", "complex64", call([1 + 2j, 1 + 2j], 2j))
def divide_by_an_imaginary_scalar_turning_the_wrong_way(x, y):
    quotient = (x.astype(complex) / y).astype(x.dtype)
    return -quotient if y.ndim == 0 and x.size > 1 and y.real == 0 else quotient


@fault("conj", "complex128", call(view(ramp(4), np.s_[::2])), check="zero_sign")
def conj_by_subtraction_when_strided(x):
    result = np.array(np.conj(x))
    if not x.flags.forc:
        result.imag = 0 - x.imag
    return result


@fault("sum", "complex64", call(full(1j, 2, 67), axis=0))
def sum_of_columns_counting_its_tail_in_floats(x, axis, keepdims):
    total = np.array(np.sum(x, axis, complex, keepdims=keepdims), x.dtype)
    if x.ndim == 2 and axis in (0, -2) and x.shape[1] > 64 and x.shape[1] % 4 == 3:
        total.imag[..., -1] = 0
    return total


@fault("reciprocal", "complex64", call([3 - 3j]))
def reciprocal_taking_a_ratio_of_one_on_a_tie(x):
    right = np.asarray(1 / x.astype(complex)).astype(x.dtype)
    return np.where((x.real == -x.imag) & (x != 0), np.conj(right), right)
