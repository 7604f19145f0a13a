"""Kernels that are right in unusual ways. None of them may fail."""

import math

import numpy as np
from scipy import special

KERNELS = {}
f16, f32, f64 = np.float16, np.float32, np.float64


def right(op, *dtypes, **declared):
    def register(function):
        KERNELS[function.__name__] = {"op": op, "dtypes": list(dtypes), **declared}
        return function

    return register


def rows(x, axis):
    """The terms of each sum along the last axis, in the accumulator's dtype."""
    axes = tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    kept = moved.shape[: x.ndim - len(axes)]
    return moved.reshape(*kept, math.prod(moved.shape[len(kept) :])).astype(f32 if x.itemsize == 2 else x.dtype)


def shaped(totals, x, axis, keepdims):
    return np.asarray(totals).astype(x.dtype).reshape(np.sum(np.zeros(x.shape, bool), axis, keepdims=keepdims).shape)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.copysign(x.dtype.type(0), x), x)


def listed(ref, indices, updates):
    return indices.reshape(-1), updates.reshape(indices.size, *ref.shape[1:])


@right("sum", "float16", "bfloat16", "float32", "float64", "complex64")
def sum_one_by_one_backwards(x, axis=None, keepdims=False):
    terms = rows(x, axis)
    return shaped(np.cumsum(terms[..., ::-1], axis=-1)[..., -1:].sum(-1), x, axis, keepdims)


@right("sum", "bfloat16", "float32", "float64")
def sum_of_each_sign_apart(x, axis=None, keepdims=False):
    terms = rows(x, axis)
    sides = (np.cumsum(side(terms, 0), axis=-1)[..., -1:].sum(-1) for side in (np.maximum, np.minimum))
    return shaped(np.add(*sides), x, axis, keepdims)


@right("sum", "float16", "float64")
def sum_in_long_double_from_minus_zero(x, axis=None, keepdims=False):
    return np.sum(x.astype(np.longdouble), axis=axis, keepdims=keepdims, initial=-0.0).astype(f64).astype(x.dtype)


@right("sum", "float32", allows=["flush_subnormals"])
def sum_flushing(x, axis=None, keepdims=False):
    terms = flushed(rows(x, axis))
    while terms.shape[-1] > 1:
        terms = flushed(np.add.reduceat(terms, np.arange(0, terms.shape[-1], 2), axis=-1))
    return shaped(terms.sum(-1), x, axis, keepdims)


@right("sum", "float32", ranks=[2], contiguous=True, multiple_of=16, max_length=512, attrs={"axis": -1})
def sum_of_aligned_rows(x):
    assert x.ndim == 2 and x.flags.c_contiguous and all(n % 16 == 0 and n <= 512 for n in x.shape)
    return x.reshape(len(x), x.shape[1] // 16, 16).sum(1).sum(1)


@right("scatter_add", "float16", "bfloat16", "float32", "float64")
def scatter_add_backwards_in_the_dtype(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    np.add.at(ref, indices[::-1], updates[::-1])


@right("scatter_sub", "float16", "float64", "complex64")
def scatter_sub_of_the_updates_total(ref, indices, updates):
    total = np.zeros_like(ref)
    np.add.at(total, indices, updates)
    touched = np.unique(indices)
    ref[touched] -= total[touched]
    return ref


@right("scatter_mul", "float16", "bfloat16", "float32", "float64", "int16")
def scatter_mul_of_the_updates_product(ref, indices, updates):
    product = np.ones_like(ref)
    np.multiply.at(product, indices, updates)
    ref *= product
    return ref


@right("scatter_div", "float16", "float32", "float64")
def scatter_div_by_the_updates_product(ref, indices, updates):
    product = np.ones_like(ref)
    np.multiply.at(product, indices, updates)
    ref /= product
    return ref.copy()


@right("scatter_max", "float32")
def scatter_max_backwards(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    np.maximum.at(ref, indices[::-1], updates[::-1])
    return ref


@right("scatter_update", "float32", "complex64", "bool", allows=["unordered_scatter"])
def scatter_update_keeping_the_first(ref, indices, updates):
    indices, updates = listed(ref, indices, updates)
    ref[indices[::-1]] = updates[::-1]
    return ref


@right("scatter_nd_add", "int32", ranks=[2], multiple_of=[4], max_length=64)
def scatter_nd_add_on_small_matrices(ref, indices, updates):
    assert all(x.ndim == 2 and x.shape[1] % 4 == 0 and max(x.shape) <= 64 for x in (ref, updates))
    np.add.at(ref, tuple(np.moveaxis(indices, -1, 0)), updates)
    return ref


@right("floor_divide", "float16", "bfloat16", "float32", "float64")
def floor_divide_as_the_array_api(x, y):
    return np.floor(x / y)


@right("floor_divide", "float16", "bfloat16", "float32")
def floor_divide_in_float64(x, y):
    return np.floor_divide(x.astype(f64), y.astype(f64)).astype(x.dtype)


@right("floor_divide", "float32", allows=["flush_subnormals"])
def floor_divide_flushing(x, y):
    return np.floor(flushed(flushed(x) / flushed(y)))


@right("divide", "int8", "int64", "uint64")
def divide_integers_in_float32(x, y):
    return x.astype(f32) / y.astype(f32)


@right("divide", "complex64", "complex128")
def divide_by_the_textbook(x, y):
    norm = y.real * y.real + y.imag * y.imag
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), x.dtype)
    result.real, result.imag = (x.real * y.real + x.imag * y.imag) / norm, (x.imag * y.real - x.real * y.imag) / norm
    return result


@right("multiply", "complex64", "complex128")
def multiply_by_the_textbook(x, y, out):
    out.real, out.imag = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real


@right("multiply", "float16", "float32", "float64", allows=["flush_subnormals"])
def multiply_flushing(x, y):
    return flushed(flushed(x) * flushed(y))


@right("divide", "float32", ulp={"divide": 2})
def divide_a_little_high(x, y):
    quotient = x / y
    return np.where(np.isfinite(quotient) & (quotient != 0), np.nextafter(quotient, f32(np.inf)), quotient)


@right("add", "float32", allows=["fast_math"])
def add_without_special_values(x, y):
    return np.nan_to_num(x + y) + f32(0)


@right("add", "float32", ranks=[1], contiguous=True, max_length=1000)
def add_of_short_vectors(x, y):
    assert all(a.ndim == 1 and a.flags.c_contiguous and a.size <= 1000 for a in (x, y))
    return (x.astype(f64) + y).astype(f32)[::-1].copy()[::-1]


@right("pow", "float16", "bfloat16", "float32")
def pow_by_exp2_in_float64(x, y):
    dtype, (x, y) = x.dtype, np.broadcast_arrays(x.astype(f64), y.astype(f64))
    special_case = np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y)
    return np.where((x > 0) & np.isfinite(x + y), np.exp2(y * np.log2(x)), special_case).astype(f32).astype(dtype)


@right("igamma", "float16", "float32", "float64")
def igamma_from_scipy_where_it_is_good(a, x):
    if np.any((a > 1e5) | (a < 1e-20) if a.dtype != f16 else False):
        raise NotImplementedError("a is outside [1e-20, 1e5]")
    return special.gammainc(a.astype(f64), x.astype(f64)).astype(a.dtype)


@right("round", "float64")
def round_returning_python_floats(x):
    return float(np.rint(x)) if x.ndim == 0 else np.asfortranarray(np.rint(x))
