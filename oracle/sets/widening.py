"""How `flush_subnormals` and `fast_math` widen an accepted set."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.literals import widen
from .accepted import Intervals, Span, anything_where, span_where


def is_subnormal(values: Array, dtype: DType) -> Array:
    return (np.abs(values) < dtype.smallest_normal) & (values != 0)


def flushed_results(accepted: Intervals) -> Intervals:
    """Adds both zeros wherever a result may be subnormal, before or after rounding."""
    tiny = accepted.dtype.smallest_normal
    flushes = np.zeros(accepted.best.size, bool)
    for low, high in accepted.every_span():
        flushes |= (low < tiny) & (high > -tiny) & (low <= high) & ((low != 0) | (high != 0))
    if accepted.truth is not None:
        below, above = (accepted.truth.rounded(accepted.dtype, way) for way in ("down", "up"))
        flushes |= (below < tiny) & (above > -tiny) & ((below != 0) | (above != 0))
    return accepted.also(span_where(flushes, -0.0, 0.0))


def flushed_operands(
    accepted: Intervals, operands: Sequence[Array], accept: Callable[[list[Array]], Intervals]
) -> Intervals:
    """Adds what `accept` gives with any of the subnormal operands replaced by a zero of either sign."""
    subnormal = [is_subnormal(operand, accepted.dtype) for operand in operands]
    at = np.flatnonzero(np.logical_or.reduce(subnormal))
    spans: list[Span] = []
    for zeros in product(*((None, 0.0, -0.0) if mask.any() else (None,) for mask in subnormal)):
        if any(zero is not None for zero in zeros):
            variant = [
                operand[at] if zero is None else np.where(mask[at], zero, operand[at])
                for operand, mask, zero in zip(operands, subnormal, zeros, strict=True)
            ]
            for low, high in accept(variant).every_span():
                spans.append(span_where(np.zeros(accepted.best.size, bool), 0, 0))
                spans[-1][0][at], spans[-1][1][at] = low, high
    if spans:  # Where a zero may come out, so may an operand that counts as one, passed through as it is.
        gives_zero = np.logical_or.reduce([(low <= 0) & (high >= 0) for low, high in spans])
        spans += [span_where(gives_zero & mask, x, x) for x, mask in zip(operands, subnormal, strict=True)]
    return accepted.also(*spans)


def fast_math(accepted: Intervals, special_operand: Array) -> Intervals:
    """Stops judging NaN, infinities and the sign of zero."""
    best = widen(accepted.best)
    holds_zero = np.logical_or.reduce([(low <= 0) & (high >= 0) for low, high in accepted.every_span()])
    return accepted.also(anything_where(special_operand | ~np.isfinite(best)), span_where(holds_zero, -0.0, 0.0))
