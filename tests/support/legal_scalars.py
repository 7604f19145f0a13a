"""Each op on single values, in exact arithmetic. Elementary functions are good to some 200 bits.

A float is a Fraction, except that zeros, infinities and NaN are Python floats. Nothing here uses the oracle.
"""

import math
import operator
from fractions import Fraction
from functools import partial

import exact
import mpmath
import numpy as np

_NEGLIGIBLE = Fraction(1, 2**200)
_PAST_FLOAT64 = 2000
"""e to this power is far outside float64's range."""


def is_special(x):
    return type(x) is float


def number(x):
    return Fraction(x) if x and (not isinstance(x, float) or math.isfinite(x)) else float(x)


def sign(x):
    """All that matters of a value beside a special one."""
    return np.float64(x if is_special(x) else 1 if x > 0 else -1)


def signed(x, like):
    return Fraction(x) if x else math.copysign(0.0, sign(like))


def rounded(x, grid, to_whole=round):
    if is_special(x):
        return x
    step = exact.ulp(x, grid)
    result = to_whole(x / step) * step
    return float(sign(x) * math.inf) if abs(result) >= 2 << grid.max_exponent else signed(result, x)


def add(x, y):
    if not (is_special(x) or is_special(y)):
        return x + y or 0.0
    return y if x == 0 and y != 0 else x if y == 0 and x != 0 else float(sign(x) + sign(y))


def multiply(x, y):
    return float(sign(x) * sign(y)) if is_special(x) or is_special(y) else x * y


def divide(x, y):
    return float(sign(x) / sign(y)) if is_special(x) or is_special(y) else x / y


def sqrt(x):
    if is_special(x) or x < 0:
        return float(np.sqrt(sign(x)))
    return Fraction(math.isqrt(x.numerator * x.denominator << 600), x.denominator << 300)


def whole(to_whole, x):
    return x if is_special(x) else signed(to_whole(x), x)


def remainder(x, y):
    if not (is_special(x) or is_special(y)):
        return signed(x % y, y)
    result = float(np.remainder(sign(x), sign(y)))
    return x if abs(result) == 1 else result


def floor_divide(x, y):
    if is_special(x) or is_special(y):
        return number(float(np.floor_divide(sign(x), sign(y))))
    return number(x // y)


def power(x, y):
    if is_special(y):
        base = x if is_special(x) else sign(x) * 2.0 ** ((abs(x) > 1) - (abs(x) < 1))
        return number(float(np.power(base, y)))
    if is_special(x):
        return float(np.power(x, sign(y) * (1.5 if y.denominator > 1 else 2 - y.numerator % 2)))
    if x < 0:
        return math.nan if y.denominator > 1 else multiply(power(-x, y), Fraction(1 - y.numerator % 2 * 2))
    with mpmath.workprec(400):
        bits = mpmath.log(mpmath.mpf(x.numerator) / x.denominator, 2) * y.numerator / y.denominator
        if abs(bits) > 3000:
            return math.inf if bits > 0 else 0.0
        return x**y.numerator if y.denominator == 1 and abs(y) < 9 else exact.fraction(2**bits)


def extreme(choose, x, y):
    return math.nan if x != x or y != y else choose(x, y)


def _precisely(function, x):
    with mpmath.workprec(400):
        return exact.fraction(function(mpmath.mpf(x.numerator) / x.denominator))


def exp(x):
    if is_special(x):
        return number(math.exp(x))
    if abs(x) > _PAST_FLOAT64:
        return math.inf if x > 0 else 0.0
    return 1 + x if abs(x) < _NEGLIGIBLE else _precisely(mpmath.exp, x)


def log(x):
    if is_special(x) or x < 0 or x == 1:
        return float(np.log(sign(x)))
    return _precisely(mpmath.log1p, x - 1) if 1 < 2 * x < 4 else _precisely(mpmath.log, x)


def saturating(function, x):
    """For tanh and erf. It stays below 1, and tanh below x, since that decides the size of a ULP."""
    if is_special(x):
        return number(math.tanh(x))
    size = _precisely(function, min(abs(x), Fraction(100))) * (1 - _NEGLIGIBLE)
    return size if x > 0 else -size


def sigmoid(x):
    return divide(Fraction(1), add(Fraction(1), exp(-x)))


FLOAT_OPS = {
    "add": add, "subtract": lambda x, y: add(x, -y), "multiply": multiply, "square": lambda x: multiply(x, x),
    "divide": divide, "reciprocal": partial(divide, Fraction(1)), "sqrt": sqrt, "negative": operator.neg,
    "floor": partial(whole, math.floor), "round": partial(whole, round), "rint": partial(whole, round),
    "remainder": remainder, "floor_divide": floor_divide, "pow": power, "abs": abs,
    "maximum": partial(extreme, max), "minimum": partial(extreme, min),
    "exp": exp, "log": log, "sigmoid": sigmoid, "rsqrt": lambda x: divide(Fraction(1), sqrt(x)),
    "tanh": partial(saturating, mpmath.tanh), "erf": partial(saturating, mpmath.erf),
}  # fmt: skip
INTEGER_OPS = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negative": operator.neg,
    "remainder": operator.mod, "floor_divide": operator.floordiv,
}  # fmt: skip
PREDICATES = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne, "isinf": lambda x: abs(x) == math.inf,
    "logical_and": operator.and_, "logical_or": operator.or_, "logical_not": operator.not_,
}  # fmt: skip
