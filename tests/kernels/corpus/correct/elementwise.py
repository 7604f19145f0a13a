"""Arithmetic, comparisons, bits and conversions."""

import numpy as np

from ..arrays import f32, f64, flushed, widened
from ..registry import correct


@correct("floor_divide", "float16", "bfloat16", "float32", "float64")
def floor_divide_as_the_array_api(x, y):
    return np.floor(x / y)


@correct("floor_divide", "float16", "bfloat16", "float32")
def floor_divide_in_float64(x, y):
    return np.floor_divide(x.astype(f64), y.astype(f64)).astype(x.dtype)


@correct("floor_divide", "float32", allows=["flush_subnormals"])
def floor_divide_flushing(x, y):
    return np.floor(flushed(flushed(x) / flushed(y)))


@correct("divide", "int8", "int64", "uint64")
def divide_integers_in_float32(x, y):
    return x.astype(f32) / y.astype(f32)


@correct("divide", "complex64", "complex128")
def divide_by_the_textbook(x, y):
    norm = y.real * y.real + y.imag * y.imag
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), x.dtype)
    result.real, result.imag = (x.real * y.real + x.imag * y.imag) / norm, (x.imag * y.real - x.real * y.imag) / norm
    return result


@correct("multiply", "complex64", "complex128")
def multiply_by_the_textbook(x, y, out):
    out.real, out.imag = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real


@correct("multiply", "float16", "float32", "float64", allows=["flush_subnormals"])
def multiply_flushing(x, y):
    return flushed(flushed(x) * flushed(y))


@correct("divide", "float32", ulp={"divide": 2})
def divide_a_little_high(x, y):
    quotient = x / y
    return np.where(np.isfinite(quotient) & (quotient != 0), np.nextafter(quotient, f32(np.inf)), quotient)


@correct("add", "float32", allows=["fast_math"])
def add_without_special_values(x, y):
    return np.nan_to_num(x + y) + f32(0)


@correct("add", "float32", ranks=[1], contiguous=True, max_length=1000)
def add_of_short_vectors(x, y):
    assert all(a.ndim == 1 and a.flags.c_contiguous and a.size <= 1000 for a in (x, y))
    return (x.astype(f64) + y).astype(f32)[::-1].copy()[::-1]


@correct("round", "float64")
def round_returning_python_floats(x):
    return float(np.rint(x)) if x.ndim == 0 else np.asfortranarray(np.rint(x))


@correct("maximum", "float32", allows=["flush_subnormals"])
@widened
def maximum_comparing_flushed_values(x, y):
    a, b = (np.where(np.abs(each) < 2.0**-126, 0, each) for each in (x, y))
    return np.where((a >= b) | (a != a), x, y)
