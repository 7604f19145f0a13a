"""How `any_zero_sign` and `abs_error` widen a finished accepted set.

They come after everything else, so they say nothing of the values inside a formula: there 1 / -0 is still -inf.
"""

from dataclasses import replace

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.relaxations import Relaxations
from ..numerics.reals import Float64Real, two_sum
from .accepted import Accepted, AnyWriter, Components, Discs, Intervals, Overlay, Span, either_zero, span_where


def as_declared(accepted: Accepted, relaxations: Relaxations) -> Accepted:
    if not accepted.dtype.is_inexact or not relaxations.widens_results:
        return accepted
    match accepted:
        case Intervals():
            spans = [declared_span(span, accepted.dtype, relaxations) for span in accepted.every_span()]
            return replace(accepted, spans=spans)
        case Components():
            return Components(
                accepted.dtype, *(as_declared(x, relaxations) for x in (accepted.real, accepted.imaginary))
            )
        case Discs():
            return replace(accepted, radius=accepted.radius + relaxations.abs_error / accepted.ulp)
        case AnyWriter():
            return replace(accepted, updates=as_declared(accepted.updates, relaxations))
        case Overlay():
            base, over = (as_declared(x, relaxations) for x in (accepted.base, accepted.over))
            return Overlay(base, accepted.touched, over)
    raise TypeError(f"{type(accepted).__name__} is no set of floats")


def declared_span(span: Span, dtype: DType, relaxations: Relaxations) -> Span:
    """An empty span stays empty. The two zeros are no distance apart, so an absolute error admits both."""
    low, high = span
    if not relaxations.widens_results:
        return span
    if error := relaxations.abs_error:
        low, high = span_where(~(low > high), _moved(low, -error, dtype), _moved(high, error, dtype))
    return either_zero(low, high)


def _moved(end: Array, step: float, dtype: DType) -> Array:
    """The furthest finite value of `dtype` within `step` of each end. NaN and infinities stay as they are."""
    far, lost = two_sum(end, np.asarray(step))
    far = np.asarray(np.where(np.sign(lost) == -np.sign(step), np.nextafter(far, end), far))
    far = Float64Real(far).on_grid(dtype, "down" if step > 0 else "up")
    return np.where(np.isfinite(end), np.clip(far, dtype.min, dtype.max), end)
