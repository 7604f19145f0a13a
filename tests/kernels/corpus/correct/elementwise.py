"""Arithmetic, comparisons, bits and conversions."""

import numpy as np

from ..arrays import bf16, f32, f64, flushed, nan, widened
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


@correct("rint", "float32")
def rint_by_a_magic_number(x):
    return np.where(np.abs(x) < 2**23, np.copysign(np.abs(x) + f32(2**23) - f32(2**23), x), x)


@correct("less", "float16", "float64")
def less_by_ordered_keys(x, y):
    def key(each):
        bits = each.view(f"i{each.itemsize}")
        return np.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)

    return (key(x) < key(y)) & (x == x) & (y == y)


@correct("clip", "float32")
def clip_from_above_first(x, low, high):
    """It picks the other zero on a tie, and gives a NaN of its own."""
    lowered = np.where(x < high, x, high)
    return np.where(np.isnan(x) | np.isnan(low) | np.isnan(high), -f32(nan), np.where(lowered > low, lowered, low))


@correct("where", "bfloat16")
def where_by_masking_bits(condition, x, y):
    mask = np.negative(condition.astype(np.uint16))
    return np.asarray(x.view(np.uint16) & mask | y.view(np.uint16) & ~mask).view(bf16)


@correct("bitwise_right_shift", "int32")
def right_shift_by_dividing(x, y):
    return (x.astype(np.int64) // 2 ** y.astype(np.int64)).astype(np.int32)


@correct("astype", "float32", attrs={"dtype": "float8_e4m3fn"})
def float8_saturating(x, dtype):
    return np.clip(x, -448, 448).astype(dtype)


@correct("astype", "float32", attrs={"dtype": "bfloat16"})
def bfloat16_by_adding_to_the_bits(x, dtype):
    bits = x.view(np.uint32)
    return np.where(x != x, 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(bf16)


@correct("square", "complex64")
def square_by_a_sum_and_a_difference(x, out):
    out.real, out.imag = (x.real + x.imag) * (x.real - x.imag), 2 * (x.real * x.imag)


@correct("assign_sub", "float32", "int8")
def assign_sub_by_adding_the_negative(ref, value):
    ref += -value
