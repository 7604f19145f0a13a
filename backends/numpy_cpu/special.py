"""Special functions of float64 arrays, from SciPy, with its departures from the contract worked around."""

from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ..codegen import temme


def _scipy() -> Any:
    from scipy import special  # Late, since it would slow every restart.

    return special


def erf(x: Array) -> Array:
    return _scipy().erf(x)


def erfc(x: Array) -> Array:
    """SciPy rounds x * x before exp, which costs up to 500 ULP, and gives 0 for subnormal results."""
    tail = np.clip(x, 1, 30)
    high = tail.astype(np.float32).astype(np.float64)
    half = np.exp(-high * high / 2)
    return np.where(x > 1, _scipy().erfcx(tail) * np.exp((high - tail) * (high + tail)) * half * half, _scipy().erfc(x))


def lgamma(x: Array) -> Array:
    """SciPy keeps the sign of an infinity, and overflows for subnormals and a little early at the top."""
    size = np.log(np.abs(x))
    ends = [np.isinf(x), np.abs(x) < 1e-20, x > 1e300]
    return np.select(ends, [np.inf, -size, x * (size - 1)], _scipy().gammaln(x))


def igamma(a: Array, x: Array) -> Array:
    return _incomplete_gamma(*np.broadcast_arrays(a, x), upper=False)


def igammac(a: Array, x: Array) -> Array:
    return _incomplete_gamma(*np.broadcast_arrays(a, x), upper=True)


def _incomplete_gamma(a: Array, x: Array, upper: bool) -> Array:
    """SciPy is wrong in the tails for large a, and by hundreds of ULP or entirely for tiny a."""
    special, side = _scipy(), -1 if upper else 1
    large = (a > temme.LARGE) & np.isfinite(a) & np.isfinite(x)
    result = np.asarray((special.gammaincc if upper else special.gammainc)(np.where(large, 1, a), x))
    if upper:  # Its series for small x is 400 ULP off around a = 0.5, where the result is far from 0.
        near = (a > 0.3) & (a < 2) & (x <= 1.1)
        terms = np.cumprod(x[near, None] / (a[near, None] + np.arange(1, 25)), axis=1)
        result[near] = 1 - x[near] ** a[near] * np.exp(-x[near]) * special.rgamma(a[near] + 1) * (1 + terms.sum(axis=1))
    tiny = a < 1e-4
    floor = np.maximum(a[tiny], 1e-30)  # Below this, the upper part is proportional to a.
    rest = np.where(x[tiny] == 0, 1, special.gammaincc(floor, x[tiny]) * (a[tiny] / floor))
    result[tiny] = rest if upper else 1 - rest
    result[large] = (x[large] > a[large]) != upper
    large &= np.abs(x - a) < temme.WIDEST * a
    a, x = a[large], x[large]
    m = (x - a) / a
    eta = m * np.sqrt(2 * np.polyval(temme.LOG_TAIL, m))
    z = eta * np.sqrt(a / 2)
    correction = (np.polyval(temme.C0, eta) + np.polyval(temme.C1, eta) / a) / (np.sqrt(2 * np.pi) * np.sqrt(a))
    # SciPy's erfc underflows before the correction does.
    result[large] = np.maximum(special.erfc(-side * z) / 2 - side * np.exp(-z * z) * correction, 0)
    return result
