"""Conversions between dtypes."""

import numpy as np

from ..arrays import bf16, f16, f32, f64, inf
from ..registry import fault
from ..witness import call, i32


def convert(x, dtype):
    """From 64 bits, ml_dtypes rounds twice."""
    if "float8" in dtype or dtype == "bfloat16":
        raise NotImplementedError
    return x.astype(dtype)


@fault("astype", "float64", call([1 + 2.0**-8 + 2.0**-40], dtype="bfloat16", want=[1 + 2.0**-7]))
def bfloat16_through_float32(x, dtype):
    return x.astype(f32).astype(bf16) if dtype == "bfloat16" else convert(x, dtype)


@fault("astype", "float32", call([2.0**-7], dtype="float8_e4m3fn"))
def float8_without_subnormals(x, dtype):
    return np.where(np.abs(x) < 2.0**-6, x * 0, x).astype(dtype) if dtype == "float8_e4m3fn" else x.astype(dtype)


@fault("astype", "int64", call([2**60 + 2**36 + 1], dtype="float32", want=[2**60 + 2**37]))
def int64_to_float32_through_float64(x, dtype):
    return x.astype(f64).astype(f32) if dtype == "float32" else convert(x, dtype)


@fault("astype", "float32", call([65_510], dtype="float16"))
def float16_overflowing_before_it_rounds(x, dtype):
    return (np.where(np.abs(x) > 65_504, x * f32(inf), x) if dtype == "float16" else x).astype(dtype)


@fault("astype", "float64", call([1.5 * 2.0**63], dtype="uint64"))
def uint64_through_int64(x, dtype):
    return np.minimum(x, 2.0**63).astype(dtype) if dtype == "uint64" else convert(x, dtype)


@fault("astype", "float32", call([1.125 + 2.0**-20], dtype="float8_e5m2"))
def float8_through_float16(x, dtype):
    return (x.astype(f16) if dtype == "float8_e5m2" else x).astype(dtype)


@fault("astype", "float32", call(i32([0x7FFFFFFF]).view(f32), dtype="bfloat16"))
def bfloat16_rounding_a_full_nan_into_the_sign(x, dtype):
    """It adds half a unit to the bits, which carries out of the NaN that GPUs make."""
    carries = (x.view(np.uint32) & 0x7FFFFFFF >= 0x7FFF8000) & (dtype == "bfloat16")
    return np.where(carries, f32(0), x).astype(dtype)


@fault("astype", "uint64", call([2**63 + 1025], dtype="float64"))
def uint64_halved_without_a_sticky_bit(x, dtype):
    return np.where(x >= 2**63, (x >> 1).astype(f64) * 2, x.astype(f64)) if dtype == "float64" else convert(x, dtype)
