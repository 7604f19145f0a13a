"""What `floor_divide` and `remainder` accept besides their correctly rounded true value."""

import numpy as np

from ..spec.dtypes import Array, DType
from . import arithmetic
from .accepted import Span, span_where
from .reals import as_real, spacing
from .relaxations import is_subnormal


def floor_divide_spans(dtype: DType, flush: bool, x: Array, y: Array) -> list[Span]:
    quotient = arithmetic.quotient(dtype, x, y)
    rounded = quotient.rounded(dtype)
    floored = np.floor(rounded)
    # Python's own algorithm, (x - x % y) / y, rounds twice and is no closer than this for large quotients.
    large = np.abs(rounded) >= 2.0 ** (dtype.precision - 3)
    exact = quotient.floor()
    ulps = np.maximum(2.0, 2 / spacing(rounded, dtype))
    centres = [exact, as_real(np.where(np.isinf(floored), exact.approximate(), floored), dtype)]
    low = np.minimum(*(centre.moved(-ulps, dtype).rounded(dtype, "up") for centre in centres))
    high = np.maximum(*(centre.moved(ulps, dtype).rounded(dtype, "down") for centre in centres))
    spans = [(np.where(large, np.minimum(low, floored), floored), np.where(large, np.maximum(high, floored), floored))]
    if (infinite := np.isinf(x)).any():
        spans.append(span_where(infinite, np.nan, np.nan))
    if flush:
        spans.append(span_where((np.abs(rounded) <= dtype.smallest_normal) & (x != 0), -0.0, 0.0))
    return spans


def remainder_spans(dtype: DType, flush: bool, x: Array, y: Array) -> list[Span]:
    """A flushed `fmod` is zero, and then nothing moves it to the divisor's side."""
    return [span_where(is_subnormal(np.fmod(x, y), dtype), -0.0, 0.0)] if flush else []
