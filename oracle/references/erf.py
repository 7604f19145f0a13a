"""The error functions, each with a bound on its relative error in epsilons. SciPy has no long double loops."""

import numpy as np

from ...spec.dtypes import Array
from .gamma import pi_like
from .igamma import upper_fraction

_SERIES_TERMS = 24
_ZERO_FROM = 40
"""Far past where float64 underflows."""


def _near_zero(x: Array) -> Array:
    """erf for |x| < 1, from a series of positive terms."""
    total, twice_square = np.ones_like(x), 2 * x * x
    for n in range(_SERIES_TERMS, 0, -1):
        total = 1 + total * twice_square / (2 * n + 1)
    return 2 / np.sqrt(pi_like(x)) * x * np.exp(-x * x) * total


def _tail(x: Array) -> Array:
    """erfc for x >= 1, which is Q(1/2, x^2)."""
    x = np.minimum(x, _ZERO_FROM)
    return x * np.exp(-x * x) / np.sqrt(pi_like(x)) * upper_fraction(np.full_like(x, 0.5), x * x)


def erf(x: Array) -> tuple[Array, int]:
    if x.dtype == np.float64:
        from scipy import special

        return special.erf(x), 8
    result, near = np.sign(x), np.abs(x) < 1
    far = (np.abs(x) >= 1) & (np.abs(x) < _ZERO_FROM)
    result[near] = _near_zero(x[near])
    result[far] *= 1 - _tail(np.abs(x[far]))
    return result, 16


def erfc(x: Array) -> tuple[Array, Array]:
    error = 64 + 2 * np.fmin(np.maximum(x, 0), _ZERO_FROM).astype(np.float64) ** 2  # x * x rounds before exp.
    if x.dtype == np.float64:
        from scipy import special

        return special.erfc(x), error
    result, far = 1 - erf(np.where(x < 1, x, x * np.inf))[0], (x >= 1) & (x < _ZERO_FROM)
    result[far] = _tail(x[far])
    return result, error
