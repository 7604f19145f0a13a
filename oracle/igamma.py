"""The regularized lower incomplete gamma function P(a, x), for every size of a.

With D = x^a e^-x / Gamma(a + 1), small x uses the series P = D * sum(x^n / ((a+1)...(a+n))). Otherwise the
smaller of P and 1 - P is a D times the integral over s > 0 of exp(-|a - x| s - x (e^(+-s) - 1 -+ s)),
a smooth bump that Gauss-Legendre quadrature handles equally well at a = 50 and at a = 1e300.
Neither method cancels, and neither is the one that SciPy or the backends use on the ridge.
"""

from functools import cache
from math import factorial
from typing import Any

import numpy as np

from ..spec.dtypes import Array

_SERIES_UP_TO = 16
_STIRLING_FROM = 16
_STIRLING = ((1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188), (-691, 360360), (1, 156), (-3617, 122400))


def _horner(coefficients: list[Any], x: Array) -> Array:
    result = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result *= x
        result += coefficient
    return result


def _stirling_error(a: Array) -> Array:
    """log Gamma(a + 1) - log(sqrt(2 pi a) (a / e)^a)."""
    return _horner([a.dtype.type(top) / bottom for top, bottom in _STIRLING], 1 / (a * a)) / a


def _log_prefactor(a: Array, x: Array) -> Array:
    one = a.dtype.type(1)
    log_two_pi = np.log(8 * np.arctan(one))
    small = a < _STIRLING_FROM
    shifted = np.where(small, a + _STIRLING_FROM, a)
    common = -(log_two_pi + np.log(shifted)) / 2 - _stirling_error(shifted)
    rising = np.prod(np.where(small, a, 0)[:, None] + np.arange(1, _STIRLING_FROM + 1), axis=1)
    direct = a * np.log(x) - x + shifted * (1 - np.log(shifted)) + np.log(rising)
    # x - a - a log(x / a), which cancels near the ridge unless it is expanded in v.
    v = (x - a) / (x + a)
    expanded = (x - a) * v - 2 * a * v**3 * _horner([one / (2 * k + 3) for k in range(14)], v * v)
    deviance = np.where(np.abs(v) < 0.2, expanded, x - a - a * np.log(x / a))
    return common + np.where(small, direct, -deviance)


@cache
def _gauss_legendre(kind: Any, count: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1], polished by Newton's method to the precision of `kind`."""
    nodes = slope = np.polynomial.legendre.leggauss(count)[0].astype(kind)
    for _ in range(3):
        previous, value = np.ones_like(nodes), nodes
        for k in range(2, count + 1):
            previous, value = value, ((2 * k - 1) * nodes * value - (k - 1) * previous) / k
        slope = count * (nodes * value - previous) / (nodes * nodes - 1)
        nodes = nodes - value / slope
    return (nodes + 1) / 2, 1 / ((1 - nodes * nodes) * slope * slope)


def _bump(a: Array, x: Array) -> Array:
    cutoff = 6 - np.log(np.finfo(a.dtype).eps)
    gap, side = np.abs(a - x), np.where(x > a, 1, -1).astype(a.dtype)
    end = 2 * cutoff / (gap + np.hypot(gap, np.sqrt(2 * cutoff) * np.sqrt(x)))
    for _ in range(2):  # The parabola's root is off where the bump is wide; Newton's steps correct it.
        grown = np.expm1(side * end)
        step = (gap * end + x * (grown - side * end) - cutoff) / (gap + x * np.abs(grown))
        end = np.where(end > 0.01, end - step, end)
    nodes, weights = _gauss_legendre(a.dtype.type, 40 if a.dtype.itemsize > 8 else 32)
    s = (side * end)[:, None] * nodes
    curve = np.empty_like(s)
    narrow = end < 0.01
    near = s[narrow]
    curve[narrow] = near * near * _horner([a.dtype.type(1) / factorial(k) for k in range(2, 10)], near)
    curve[~narrow] = np.expm1(s[~narrow]) - s[~narrow]
    return end * (np.exp(-gap[:, None] * np.abs(s) - x[:, None] * curve) @ weights)


def estimate(a: Array, x: Array) -> tuple[Array, Array]:
    """P in the precision of the arrays, and a bound on its relative error in units of their epsilon."""
    result = np.where(np.isnan(a + x) | (np.isinf(a) & np.isinf(x)), np.nan, (x > a).astype(a.dtype))
    error = np.zeros(a.shape)
    regular = np.flatnonzero((a > 0) & (x > 0) & np.isfinite(a) & np.isfinite(x))
    log_prefactor = _log_prefactor(a[regular], x[regular])
    # Beyond these, P is 0 or 1 to well past float64's range and precision.
    matters = (log_prefactor > -1600) & ((x[regular] < a[regular]) | (log_prefactor + np.log(a[regular]) > -60))
    chosen, log_prefactor = regular[matters], log_prefactor[matters]
    a, x = a[chosen], x[chosen]
    factor = np.empty_like(a)
    series = x < _SERIES_UP_TO
    factor[series] = 1 + np.cumprod(x[series, None] / (a[series, None] + np.arange(1, 68)), axis=1).sum(axis=1)
    if not series.all():
        factor[~series] = a[~series] * _bump(a[~series], x[~series])
    part = np.exp(log_prefactor) * factor
    result[chosen] = np.where(~series & (x > a), 1 - part, part)
    error[chosen] = 400 + 16 * np.abs(log_prefactor)
    return result, error


@cache
def _precise_nodes() -> list[tuple[Any, Any]]:
    import mpmath
    from mpmath.calculus.quadrature import GaussLegendre

    return GaussLegendre(mpmath.mp).calc_nodes(6, 140)


def precise(a: Any, x: Any) -> Any:
    """The same in mpmath, to 100 bits or more. mpmath's own `gammainc` stalls for large a."""
    import mpmath

    if a <= 0 or x <= 0 or mpmath.isinf(a) or mpmath.isinf(x):
        return mpmath.mpf(x > a)
    with mpmath.workprec(150 + max(0, mpmath.mag(a), mpmath.mag(x))):
        log_prefactor = a * mpmath.log(x) - x - mpmath.loggamma(a + 1)
        if log_prefactor < -3000:
            return mpmath.mpf(x > a)
        if x < 200:
            term = total = mpmath.mpf(1)
            n = 0
            while term > mpmath.ldexp(total, -140):
                n += 1
                term *= x / (a + n)
                total += term
            return mpmath.exp(log_prefactor) * total
        gap, side = abs(a - x), 1 if x > a else -1
        end = 240 / (gap + mpmath.sqrt(gap**2 + 240 * x))
        points = ((end * (node + 1) / 2, weight) for node, weight in _precise_nodes())
        bump = sum(weight * mpmath.exp(-gap * s - x * (mpmath.exp(side * s) - 1 - side * s)) for s, weight in points)
        part = mpmath.exp(log_prefactor) * a * bump * end / 2
        return 1 - part if x > a else part
