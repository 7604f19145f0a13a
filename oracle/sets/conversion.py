"""Accepted sets for a conversion from one dtype to another."""

import numpy as np

from ...spec.dtypes import FLOAT64, Array, DType, dtype_of
from ...spec.literals import widen
from ...spec.relaxations import Relaxations
from ..numerics.reals import Float64Real, two_sum
from . import widening
from .accepted import Accepted, Components, Intervals, Ranges, span_where
from .kinds import Truth, ulp_span


def fits(x: Array, to: DType) -> Array:
    """Whether each float has a value in an integer dtype."""
    whole = np.trunc(widen(x))
    return (whole >= to.min) & (whole < to.max + 1)


def converted(x: Array, to: DType, relaxations: Relaxations, ulps: float = 0) -> Accepted:
    """`ulps` is a declared limit, for results that are rounded to a float."""
    source = dtype_of(x)
    if to.kind == "complex":
        parts = (x.real, x.imag) if source.kind == "complex" else (x, np.zeros_like(x))
        return Components(to, *(converted(part, to.component, relaxations, ulps) for part in parts))
    flushes = "flush_subnormals" in relaxations.allows and source.is_inexact
    loose = ~np.isfinite(widen(x)) & ("fast_math" in relaxations.allows)
    if to.kind == "bool":
        best, size = widen(x) != 0, np.maximum(np.abs(widen(x).real), np.abs(widen(x).imag))
        return Ranges(to, best, best & ~(loose | (flushes & (size < source.smallest_normal))), best)
    if to.is_integer and not source.is_inexact:
        return Intervals(to, x.astype(to.numpy))
    if to.is_integer:
        best = np.where(inside := fits(x, to), widen(x), 0).astype(to.numpy)
        return Ranges(to, best, *(np.where(inside, best, np.array(end, to.numpy)) for end in (to.min, to.max)))
    accepted = _rounded(widen(x) if source.is_inexact else _as_float(x, to), to)
    if ulps and (truth := accepted.truth) is not None:
        accepted = accepted.also(
            span_where(np.isfinite(truth.approximate()) & (x != 0), *ulp_span(to, Truth(truth), ulps))
        )
    if "flush_subnormals" in relaxations.allows:
        accepted = widening.flushed_results(accepted)
    if flushes:
        accepted = accepted.also(span_where(widening.is_subnormal(widen(x), source), -0.0, 0.0))
    return widening.fast_math(accepted, loose) if "fast_math" in relaxations.allows else accepted


def _as_float(x: Array, to: DType) -> Array:
    """Rounded to odd unless float64 is the target, so that the next rounding is as good as the only one."""
    if x.itemsize < 8:
        return x.astype(np.float64)
    near, lost = two_sum((x >> 32).astype(np.float64) * 2.0**32, (x & 0xFFFFFFFF).astype(np.float64))
    moves = (lost != 0) & (near.view(np.int64) & 1 == 0) & (to is not FLOAT64)
    return np.where(moves, np.nextafter(near, np.copysign(np.inf, lost)), near)


def _rounded(values: Array, to: DType) -> Intervals:
    if to is FLOAT64:
        return Intervals(to, values)
    truth = Float64Real(values)
    rounded = truth.rounded(to)
    if not to.is_float8:
        return Intervals(to, rounded.astype(to.numpy), truth=truth)
    # The formats' definition allows a saturating conversion, and GPUs have no other.
    past, largest = np.isinf(rounded), np.copysign(to.max, rounded)
    best = np.where(past & to.is_finite_only, np.nan, rounded).astype(to.numpy)
    return Intervals(to, best, [span_where(past, largest, largest)], Float64Real(np.where(past, widen(best), values)))
