"""The regularized incomplete gamma functions P(a, x) and Q = 1 - P, for every size of a.

With D = x^a e^-x / Gamma(a + 1), small x uses the series P = D * sum(x^n / ((a+1)...(a+n))). Otherwise the
smaller of P and 1 - P is a D times the integral over s > 0 of exp(-|a - x| s - x (e^(+-s) - 1 -+ s)),
a smooth bump that Gauss-Legendre quadrature handles equally well at a = 50 and at a = 1e300.
Neither method cancels, and neither is the one that SciPy or the backends use on the ridge.
Where the series gives a P near 1, Q comes from a continued fraction or, below x = 1, from a series of its own.
"""

from functools import cache
from math import factorial
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from .gamma import STIRLING_FROM, horner, lgamma_of_one_plus, pi_like, stirling_error

_SERIES_UP_TO = 16
_FRACTION_TERMS = 140


def _log_prefactor(a: Array, x: Array) -> Array:
    one = a.dtype.type(1)
    log_two_pi = np.log(2 * pi_like(a))
    small = a < STIRLING_FROM
    shifted = np.where(small, a + STIRLING_FROM, a)
    common = -(log_two_pi + np.log(shifted)) / 2 - stirling_error(shifted)
    rising = np.prod(np.where(small, a, 0)[:, None] + np.arange(1, STIRLING_FROM + 1), axis=1)
    direct = a * np.log(x) - x + shifted * (1 - np.log(shifted)) + np.log(rising)
    # x - a - a log(x / a), which cancels near the ridge unless it is expanded in v.
    v = (x - a) / (x + a)
    expanded = (x - a) * v - 2 * a * v**3 * horner([one / (2 * k + 3) for k in range(14)], v * v)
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
    curve[narrow] = near * near * horner([a.dtype.type(1) / factorial(k) for k in range(2, 10)], near)
    curve[~narrow] = np.expm1(s[~narrow]) - s[~narrow]
    return end * (np.exp(-gap[:, None] * np.abs(s) - x[:, None] * curve) @ weights)


def upper_fraction(a: Array, x: Array) -> Array:
    """Q / (a D), for x >= 1 and x > a, by Legendre's continued fraction from its far end."""
    tail = np.zeros_like(x)
    for n in range(_FRACTION_TERMS, 0, -1):
        tail = n * (n - a) / (x - a + (2 * n + 1) - tail)
    return 1 / (x - a + 1 - tail)


def _upper_near_zero(a: Array, x: Array) -> Array:
    """Q for a < 1 and x < 1."""
    log_power, steps = a * np.log(x) - lgamma_of_one_plus(a), np.arange(1, 24)
    series = (np.cumprod(-x[:, None] / steps, axis=1) / (a[:, None] + steps)).sum(axis=1)
    return -np.expm1(log_power) - np.exp(log_power) * a * series


def estimate(a: Array, x: Array, upper: bool = False) -> tuple[Array, Array]:
    """P or Q in the precision of the arrays, and a bound on its relative error in units of their epsilon."""
    result = np.where(np.isnan(a + x) | (np.isinf(a) & np.isinf(x)), np.nan, ((x > a) != upper).astype(a.dtype))
    error = np.zeros(a.shape)
    regular = np.flatnonzero((a > 0) & (x > 0) & np.isfinite(a) & np.isfinite(x))
    log_prefactor = _log_prefactor(a[regular], x[regular])
    # Beyond these, the result is 0 or 1 to well past float64's range and precision.
    is_small = (x[regular] < a[regular]) != upper
    matters = (log_prefactor > -1600) & (is_small | (log_prefactor + np.abs(np.log(a[regular])) > -60))
    chosen, log_prefactor = regular[matters], log_prefactor[matters]
    a, x = a[chosen], x[chosen]
    factor, is_far = np.zeros_like(a), x >= _SERIES_UP_TO
    fraction, near_zero = upper & ~is_far & (x > a) & (x >= 1), upper & (a < 1) & (x < 1)
    series = ~(is_far | fraction | near_zero)
    factor[series] = 1 + np.cumprod(x[series, None] / (a[series, None] + np.arange(1, 68)), axis=1).sum(axis=1)
    for method, where in ((_bump, is_far), (upper_fraction, fraction)):
        if where.any():
            factor[where] = a[where] * method(a[where], x[where])
    part = np.exp(log_prefactor) * factor
    values = np.where((~series & (x > a)) == upper, part, 1 - part)
    if near_zero.any():
        values[near_zero] = _upper_near_zero(a[near_zero], x[near_zero])
    result[chosen], error[chosen] = values, (400 + 16 * np.abs(log_prefactor)) * (1 + upper)
    return result, error


@cache
def _precise_nodes() -> list[tuple[Any, Any]]:
    import mpmath
    from mpmath.calculus.quadrature import GaussLegendre

    return GaussLegendre(mpmath.mp).calc_nodes(6, 140)


def precise(a: Any, x: Any, upper: bool = False) -> Any:
    """The same in mpmath, to 100 bits or more. mpmath's own `gammainc` stalls for large a."""
    import mpmath

    if a <= 0 or x <= 0 or mpmath.isinf(a) or mpmath.isinf(x):
        return mpmath.mpf((x > a) != upper)
    with mpmath.workprec(
        150 + (spare := upper * (300 + max(0, -mpmath.mag(a)))) + max(0, mpmath.mag(a), mpmath.mag(x))
    ):
        log_prefactor = a * mpmath.log(x) - x - mpmath.loggamma(a + 1)
        if log_prefactor < -3000:
            return mpmath.mpf((x > a) != upper)
        if x < 200:
            term = total = mpmath.mpf(1)
            n = 0
            while term > mpmath.ldexp(total, -140 - spare):
                n += 1
                term *= x / (a + n)
                total += term
            return abs(upper - mpmath.exp(log_prefactor) * total)
        gap, side = abs(a - x), 1 if x > a else -1
        end = 240 / (gap + mpmath.sqrt(gap**2 + 240 * x))
        points = ((end * (node + 1) / 2, weight) for node, weight in _precise_nodes())
        bump = sum(weight * mpmath.exp(-gap * s - x * (mpmath.exp(side * s) - 1 - side * s)) for s, weight in points)
        part = mpmath.exp(log_prefactor) * a * bump * end / 2
        return 1 - part if (x > a) != upper else part
