"""Rounding with fractions alone, as the standard that the oracle is audited against."""

import math
from fractions import Fraction

import numpy as np


def ulp(value, dtype):
    size = abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    lowest = 1 - dtype.max_exponent
    return Fraction(2) ** (max(exponent if size else lowest, lowest) - dtype.precision + 1)


def ulp_towards(value, side, dtype):
    """The gap in which an error of this sign counts. Only a power of two has a different one on each side."""
    gap = ulp(value, dtype)
    is_power = abs(Fraction(value)) * Fraction(dtype.eps) == gap
    return ulp(value + side * gap / 4, dtype) if is_power else gap


def rounded(value, dtype, to_whole=round):
    """Python's `round` ties to even; pass math.ceil or math.floor for a direction."""
    step = ulp(value, dtype)
    result = to_whole(Fraction(value) / step) * step
    size = math.inf if abs(result) > Fraction(dtype.max) else float(abs(result))
    return -size if value < 0 else size


def fraction(number):
    """From an mpmath number."""
    sign, mantissa, exponent, _ = number._mpf_
    return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)


def floats(array):
    return np.asarray(array).astype(np.float64).ravel().tolist()


def same(got, expected):
    """Equal as floats, with the sign of zero; any NaN for a NaN."""
    return repr(floats(got)) == repr(floats(expected))
