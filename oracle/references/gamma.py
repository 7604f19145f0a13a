"""The logarithm of the gamma function, in the precision of its arrays."""

from typing import Any

import numpy as np

from ...spec.dtypes import Array

STIRLING_FROM = 16
_STIRLING = ((1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188), (-691, 360360), (1, 156), (-3617, 122400))


def horner(coefficients: list[Any], x: Array) -> Array:
    result = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result *= x
        result += coefficient
    return result


def pi_like(x: Array) -> Any:
    return 4 * np.arctan(x.dtype.type(1))


def stirling_error(a: Array) -> Array:
    """log Gamma(a + 1) - log(sqrt(2 pi a) (a / e)^a)."""
    return horner([a.dtype.type(top) / bottom for top, bottom in _STIRLING], 1 / (a * a)) / a


def _of_positive(x: Array) -> Array:
    small = np.flatnonzero(x < STIRLING_FROM)
    low, shifted = x[small], x.copy()
    shifted[small] += STIRLING_FROM
    rising = np.ones_like(low)
    for step in range(1, STIRLING_FROM):
        rising *= low + step
    result = (shifted - 0.5) * (np.log(shifted) - 1) + (np.log(2 * pi_like(x)) - 1) / 2 + stirling_error(shifted)
    result[small] -= np.log(rising) + np.log(low)
    return result


def lgamma(x: Array) -> tuple[Array, Array]:
    """With a bound on the relative error, in epsilons. Near the roots it is the absolute error that is small."""
    result, negative = _of_positive(np.abs(x)), np.flatnonzero(x < 0)
    terms, size, pi = np.abs(result) + 100, -x[negative], pi_like(x)
    gap = np.abs(size - np.rint(size))  # The reflection formula, with each small factor in a logarithm of its own.
    result[negative] = -np.log(size) - np.log(gap) - np.log(np.sin(pi * gap) / (pi * gap)) - result[negative]
    result[np.isinf(x) | ((x <= 0) & (x == np.rint(x)))] = np.inf
    result[(x == 1) | (x == 2)] = 0
    return result, np.nan_to_num(8 + 8 * terms / np.abs(result), nan=0, posinf=0).astype(np.float64)


def lgamma_of_one_plus(a: Array) -> Array:
    """For a up to 1, with a small relative error as a goes to 0: Stirling's series at 17 + a, less that at 17."""
    z = a.dtype.type(STIRLING_FROM + 1)
    growth = np.log1p(a / z)
    result = (z + a - 0.5) * growth + a * (np.log(z) - 1)
    for number, (top, bottom) in enumerate(_STIRLING):
        result += top / (bottom * z ** (2 * number + 1)) * np.expm1(-(2 * number + 1) * growth)
    return result - np.log1p(a[:, None] / np.arange(1, STIRLING_FROM + 1)).sum(axis=1)
