"""The elementwise kinds of accuracy: from true values to accepted sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, Array, DType
from ...spec.literals import widen
from ..numerics.reals import Float64Real, Real, overflowed, spacing
from .accepted import Intervals, Span, either_zero, span_where


@dataclass(frozen=True)
class Truth:
    value: Real
    error: Array | None = None
    """A bound on the oracle's own relative error, if it has any. Accepted sets widen by it."""

    def __getitem__(self, index: Any) -> "Truth":
        return Truth(self.value[index], None if self.error is None else self.error[index])

    def slack(self, dtype: DType) -> Array | float:
        """The error bound in ULP."""
        return 0.0 if self.error is None else self.error * 2.0**dtype.precision

    def roundings(self, dtype: DType) -> Span:
        """The lowest and highest that the true value can round to."""
        slack = self.slack(dtype)
        return self.value.moved(-slack, dtype).rounded(dtype), self.value.moved(slack, dtype).rounded(dtype)


def correctly_rounded(dtype: DType, truth: Truth) -> Intervals:
    """Also the kind `exact`, whose true values need no rounding."""
    point = Intervals(dtype, truth.value.nearest(dtype), truth=truth.value)
    if truth.error is None:
        return point
    return point.also(span_where(truth.value.approximate() != 0, *truth.roundings(dtype)))


def ulp_span(dtype: DType, truth: Truth, ulps: Array | float, more: Array | float = 0) -> Span:
    """Within `ulps` of the unrounded value. From a power of two, they count in the gap on the side of the error.

    `more` stands for a distance that was divided by `spacing`, so it is the same on both sides.
    """
    # With a limit this wide one end may cancel, down to where the truth's own rounding shows.
    more = more + truth.slack(dtype) + (ulps + more >= 2 ** (dtype.precision - 2)) * 2.0 ** (dtype.precision - 51)
    below, above = _shares_of_spacing(truth.value, dtype)
    low = truth.value.moved(-(ulps * below + more), dtype).rounded(dtype, "up")
    return either_zero(low, truth.value.moved(ulps * above + more, dtype).rounded(dtype, "down"))


def _shares_of_spacing(value: Real, dtype: DType) -> tuple[Array | float, Array | float]:
    """One ULP downwards and one upwards: half of `spacing` from a power of two towards zero, and else all of it."""
    if not (is_power := value.is_power(dtype)).any():
        return 1.0, 1.0
    is_positive = value.approximate() > 0
    return np.where(is_power & is_positive, 0.5, 1.0), np.where(is_power & ~is_positive, 0.5, 1.0)


def contract_span(dtype: DType, truth: Truth, ulps: float) -> Span:
    """The kind `ulp`. A 16-bit kernel computes in float32 and rounds, so it gets 1 ULP whatever N is."""
    if dtype.bits > 16:
        return ulp_span(dtype, truth, ulps)
    assert isinstance(truth.value, Float64Real)
    rounded = truth.value.on_grid(dtype)
    step, (below, above) = spacing(truth.value.value, dtype), _shares_of_spacing(truth.value, dtype)
    low = Float64Real(rounded - step * below).rounded(dtype, "up")
    return either_zero(low, Float64Real(rounded + step * above).rounded(dtype, "down"))


def conditioned(dtype: DType, truth: Truth, moved: Sequence[Truth], ulps: float) -> Intervals:
    """`moved` holds the true values with the inputs moved by K ULP, in each combination of directions."""
    working = conditioning_dtype(dtype)
    best = truth.value.nearest(dtype)
    low = high = widen(best)
    for each in (truth, *moved):
        below, above = ulp_span(working, each, ulps)
        if working is not dtype:
            below, above = Float64Real(below).rounded(dtype), Float64Real(above).rounded(dtype)
        low, high = np.fmin(low, below), np.fmax(high, above)
    value = truth.value.approximate()
    edge = np.where(np.abs(value) < working.smallest_normal, np.copysign(working.smallest_normal, value), np.nan)
    edge = edge if working is dtype else Float64Real(edge).rounded(dtype)
    low, high = np.fmin(low, np.minimum(edge, 0.0)), np.fmax(high, np.maximum(edge, 0.0))
    span = span_where(np.isfinite(value), *either_zero(overflowed(low, dtype), overflowed(high, dtype)))
    return Intervals(dtype, best, (span,), truth.value)


def conditioning_dtype(dtype: DType) -> DType:
    return FLOAT32 if dtype.bits == 16 else dtype
