"""Where CUDA's fast float32 intrinsics give another answer altogether, which no limit in ULP describes.

Each function gives the span that `approx_math` adds to an op's accepted set.
"""

import numpy as np

from ...spec.dtypes import Array
from ..sets.accepted import Span, span_where

LARGEST_DIVISOR = 2.0**126
"""`__fdividef` multiplies by the divisor's reciprocal, which it flushes to zero past this."""


def divide(x: Array, y: Array) -> Span:
    """A zero with the quotient's sign, or NaN for an infinite x (PTX's `div.approx.f32`)."""
    value = x * np.copysign(0.0, y)
    return span_where((np.abs(y) > LARGEST_DIVISOR) & np.isfinite(y), value, value)


def reciprocal(x: Array) -> Span:
    return divide(np.ones_like(x), x)


def power(x: Array, y: Array) -> Span:
    """`__powf` is exp2(y * log2(x)), so it has none of C's special cases.

    It is NaN for a negative base, for 0, infinity or NaN to the 0, and for 1 to an infinity or NaN. It also drops the
    sign of a zero base.
    """
    value = np.exp2(y * np.log2(x))
    return span_where(np.isnan(value) | (x == 0), value, value)
