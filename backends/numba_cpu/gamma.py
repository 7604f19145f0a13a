"""The regularized incomplete gamma functions, in float64."""

import math
from typing import Any

from ..codegen.temme import C0, C1, LARGE, LOG_TAIL, WIDEST
from .scalars import compiled


@compiled
def _polynomial(coefficients: Any, x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@compiled
def _gamma_weight(a: float, x: float) -> float:
    """x^a e^-x / Gamma(a + 1)."""
    if a < 30:
        return math.exp(a * math.log(x) - x) / math.gamma(a + 1)
    m = (x - a) / a
    excess = m * m * _polynomial(LOG_TAIL, m) if abs(m) < WIDEST else m - math.log(x / a)
    stirling = _polynomial((-1 / 1680, 1 / 1260, -1 / 360, 1 / 12), 1 / (a * a)) / a
    return math.exp(-a * excess - stirling) / math.sqrt(2 * math.pi * a)


@compiled
def _upper_fraction(a: float, x: float) -> float:
    """Gamma(a, x) / (x^a e^-x): Legendre's continued fraction, by Lentz's method."""
    b = x + 1 - a
    c, d = math.inf, 1 / b
    fraction = d
    for step in range(1, 10_000):
        numerator = step * (a - step)
        b += 2
        c, d = b + numerator / c, 1 / (b + numerator * d)
        fraction *= c * d
        if abs(c * d - 1) < 3e-16:
            break
    return fraction


@compiled
def _upper_near_zero(a: float, x: float) -> float:
    """Q for a and x below 1, where 1 - P cancels: the integral from 1 up, plus that from x to 1 term by term."""
    log, factor, integral = math.log(x), -a, 0.0
    for n in range(1, 20):
        factor /= -n
        integral += factor * math.expm1((a + n) * log) / (a + n)
    return (a * _upper_fraction(a, 1.0) / math.e + integral - math.expm1(a * log)) / math.gamma(a + 1)


@compiled
def incomplete_gamma(a: float, x: float, upper: bool) -> float:
    """P(a, x), or Q(a, x) = 1 - P(a, x) if `upper`."""
    if not (a > 0 and x >= 0) or (math.isinf(a) and math.isinf(x)):
        return math.nan
    if x == 0 or math.isinf(a) or math.isinf(x):
        return 1.0 if (x > a) != upper else 0.0
    if a > LARGE:
        m, side = min(max((x - a) / a, -WIDEST), WIDEST), 1 if upper else -1
        eta = m * math.sqrt(2 * _polynomial(LOG_TAIL, m))
        z = eta * math.sqrt(a / 2)
        series = _polynomial(C0, eta) + _polynomial(C1, eta) / a
        return math.erfc(side * z) / 2 + side * math.exp(-z * z) * series / (math.sqrt(2 * math.pi) * math.sqrt(a))
    is_skewed = upper and a < 1
    if is_skewed and x < 1:
        return _upper_near_zero(a, x)
    weight = _gamma_weight(a, x)
    if x < a + 1 and not is_skewed:
        term = total = n = 1.0
        while term > total * 1e-18:
            term *= x / (a + n)
            total += term
            n += 1
        return 1 - weight * total if upper else weight * total
    tail = a * weight * _upper_fraction(a, x) if weight else 0.0
    return tail if upper else 1 - tail
