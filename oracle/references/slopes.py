"""The derivative of each elementwise op, under the name of its true values in table.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...spec.dtypes import Array


@dataclass(frozen=True)
class Slopes:
    of: Callable[..., Sequence[Any]]
    """From the result and the operands, in float64, the partial derivative by each operand."""
    shape: Literal["convex", "bends at zero", "irregular"] = "bends at zero"
    """Where it departs furthest from its tangent within a box. That is at a corner if it is convex or bilinear. It
    is too if only one operand varies, and it changes its curvature only where that operand or the result is zero."""


def _convex(of: Callable[..., Sequence[Any]]) -> Slopes:
    return Slopes(of, "convex")


def _bell(x: Array) -> Array:
    return 2 / np.sqrt(np.pi) * np.exp(-x * x)


def _digamma(x: Array) -> Array:
    from scipy.special import digamma

    return digamma(x)


def _of_igamma(a: Array, x: Array) -> tuple[Array, Array]:
    """The derivative by `a` has no closed form, so it is a central difference, of whichever tail is smaller."""
    from scipy.special import gammainc, gammaincc, gammaln

    step = np.minimum(a, np.sqrt(a)) * 2.0**-17
    lower, upper = (tail(a + step, x) - tail(a - step, x) for tail in (gammainc, gammaincc))
    return np.where(gammainc(a, x) < 0.5, lower, -upper) / (2 * step), np.exp((a - 1) * np.log(x) - x - gammaln(a))


def _of_clip(result: Array, x: Array, low: Array, high: Array) -> tuple[Array, ...]:
    return result == x, (result != x) & (result == low), (result != x) & (result != low)


SLOPES: dict[str, Slopes] = {
    "negative": _convex(lambda r, x: [-1]),
    "add": _convex(lambda r, x, y: [1, 1]),
    "subtract": _convex(lambda r, x, y: [1, -1]),
    "multiply": _convex(lambda r, x, y: [y, x]),
    "divide": _convex(lambda r, x, y: [1 / y, -r / y]),
    "square": _convex(lambda r, x: [2 * x]),
    "reciprocal": Slopes(lambda r, x: [-r * r]),
    "sqrt": Slopes(lambda r, x: [0.5 / r]),
    "rsqrt": Slopes(lambda r, x: [-0.5 * r / x]),
    "pow": Slopes(lambda r, x, y: [np.where(y == 0, 0, y * x ** (y - 1)), np.where(r == 0, 0, r * np.log(x))]),
    "hypot": _convex(lambda r, x, y: [x / r, y / r]),
    "remainder": Slopes(lambda r, x, y: [1, -np.floor(x / y)], "irregular"),
    "exp": _convex(lambda r, x: [r]),
    "expm1": _convex(lambda r, x: [np.exp(x)]),
    "log": Slopes(lambda r, x: [1 / x]),
    "log2": Slopes(lambda r, x: [1 / (x * np.log(2))]),
    "log10": Slopes(lambda r, x: [1 / (x * np.log(10))]),
    "log1p": Slopes(lambda r, x: [1 / (1 + x)]),
    "logaddexp": _convex(lambda r, x, y: [np.exp(x - r), np.exp(y - r)]),
    "sigmoid": Slopes(lambda r, x: [r / (1 + np.exp(x))]),
    "sinh": Slopes(lambda r, x: [np.cosh(x)]),
    "cosh": _convex(lambda r, x: [np.sinh(x)]),
    "tanh": Slopes(lambda r, x: [np.cosh(x) ** -2]),
    "asinh": Slopes(lambda r, x: [1 / np.hypot(x, 1)]),
    "acosh": Slopes(lambda r, x: [1 / np.sqrt((x - 1) * (x + 1))]),
    "atanh": Slopes(lambda r, x: [1 / ((1 - x) * (1 + x))]),
    "sin": Slopes(lambda r, x: [np.cos(x)]),
    "cos": Slopes(lambda r, x: [-np.sin(x)]),
    "tan": Slopes(lambda r, x: [1 + r * r]),
    "asin": Slopes(lambda r, x: [1 / np.sqrt((1 - x) * (1 + x))]),
    "acos": Slopes(lambda r, x: [-1 / np.sqrt((1 - x) * (1 + x))]),
    "atan": Slopes(lambda r, x: [1 / (1 + x * x)]),
    "atan2": Slopes(lambda r, y, x: [x / (x * x + y * y), -y / (x * x + y * y)], "irregular"),
    "erf": Slopes(lambda r, x: [_bell(x)]),
    "erfc": Slopes(lambda r, x: [-_bell(x)]),
    "lgamma": Slopes(lambda r, x: [_digamma(x)]),
    "igamma": Slopes(lambda r, a, x: _of_igamma(a, x), "irregular"),
    "igammac": Slopes(lambda r, a, x: [-each for each in _of_igamma(a, x)], "irregular"),
    "abs": _convex(lambda r, x: [np.sign(x)]),
    "copysign": Slopes(lambda r, x, y: [np.sign(x) * np.copysign(1, y), 0], "irregular"),
    "maximum": _convex(lambda r, x, y: [x >= y, x < y]),
    "minimum": _convex(lambda r, x, y: [x <= y, x > y]),
    "clip": Slopes(_of_clip, "irregular"),
}
