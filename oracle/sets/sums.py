"""The any-order accepted set for float sums."""

from dataclasses import replace

import numpy as np

from ...spec.dtypes import Array, DType
from ..numerics.reals import from_multiprecision, scaled
from .accepted import Intervals, either_zero, span_where
from .groups import Groups

_OWN_ERROR = 1 + 2.0**-20
"""Covers the rounding in this file's float64 sums, which is below n 2^-52 of the bound for n terms."""


def any_order_sum(
    groups: Groups, terms: Array, dtype: DType, accumulator: DType, flush: bool, precise: bool, forward: bool = False
) -> Intervals:
    """Within (n - 1) u sum(|x|), which holds for every order and every n (Jeannerod and Rump, 2013).

    Each term is split into a whole number of grains and a rest, with the grain as fine as lets every
    partial sum of whole grains fit the accumulator. The whole parts then add up exactly, and where no
    term has a rest, so does the kernel's sum in any order. With `forward`, the bound holds even there.
    """
    is_finite = np.isfinite(terms)
    all_finite = bool(is_finite.all())
    finite = terms if all_finite else np.where(is_finite, terms, 0.0)
    rises, falls, shift = _one_sided_sums(groups, finite)
    top = np.frexp(np.maximum(rises, falls))[1] + shift
    scale = np.maximum(top - accumulator.precision, -1074)
    grain = groups.spread(np.ldexp(1.0, scale))
    whole = np.trunc(finite / grain)
    rest = finite - whole * grain
    head = groups.total(whole)
    inexact = groups.any(rest != 0) | (top > accumulator.max_exponent + 1) | forward
    if flush:  # Partial sums are multiples of the terms' common grain, so only a fine one can give a subnormal.
        inexact |= groups.any(np.fmod(finite, dtype.smallest_normal) != 0)
    if all_finite and not inexact.any():
        truth = scaled(head, np.zeros_like(head), scale, dtype)
        best = truth.nearest(dtype)
        zeros = head == 0
        return Intervals(dtype, best, [span_where(zeros, -0.0, 0.0)] if zeros.any() else [], truth)

    tail = np.ldexp(groups.total(rest), -scale)
    rises, falls = np.ldexp(rises, shift - scale), np.ldexp(falls, shift - scale)
    unit = accumulator.eps / 2 * _OWN_ERROR
    bound = (groups.count - 1) * unit * (rises + falls)
    if flush:
        bound += np.ldexp((2 * groups.count - 1) * dtype.smallest_normal, -scale)
    bound *= inexact
    truth = scaled(head, tail, scale, dtype)
    low, high = (scaled(head, tail + side * bound, scale, dtype).rounded(dtype) for side in (-1, 1))

    # The last addition overflows only if its two operands, with their own errors, reach the threshold.
    growth = 1 + np.maximum(groups.count - 2, 0) * unit
    threshold = np.ldexp(2 - accumulator.eps / 2, accumulator.max_exponent - scale) * (1 - 2.0**-52)
    up, down = (inexact & (side * growth >= threshold) for side in (rises, falls))
    if accumulator is dtype:
        low, high = (
            np.where(down, low, np.maximum(low, dtype.min)),
            np.where(up, high, np.minimum(high, dtype.max)),
        )
    best = truth.nearest(dtype)
    if precise:
        _settle(best, groups, finite, np.flatnonzero(inexact), dtype)
    if all_finite and not (up.any() or down.any()):
        return Intervals(dtype, best, [either_zero(low, high)], truth)

    plus, minus, nan = (groups.any(flags) for flags in (terms == np.inf, terms == -np.inf, np.isnan(terms)))
    special = plus | minus | nan
    best[special] = np.where(nan | (plus & minus), np.nan, np.where(plus, np.inf, -np.inf))[special]
    spans = [
        span_where(~special, *either_zero(low, high)),
        span_where(up & ~special, np.inf, np.inf),
        span_where(down & ~special, -np.inf, -np.inf),
        span_where((up | plus) & (down | minus), np.nan, np.nan),
    ]
    unrounded = scaled(np.where(special, best.astype(np.float64), head), tail, scale, dtype)
    return replace(Intervals(dtype, best, spans), truth=unrounded)


def _one_sided_sums(groups: Groups, terms: Array) -> tuple[Array, Array, Array | int]:
    """The positive terms' sum and the negative terms', both divided by 2**shift. They bound every partial sum."""
    positive = np.maximum(terms, 0.0)
    sides = [positive, positive - terms]
    rises, falls = (groups.total(side) for side in sides)
    overflows = np.isinf(rises + falls)
    if not overflows.any():
        return rises, falls, 0
    small_rises, small_falls = (groups.total(side * 2.0**-64) for side in sides)
    return np.where(overflows, small_rises, rises), np.where(overflows, small_falls, falls), 64 * overflows


def _settle(best: Array, groups: Groups, terms: Array, unsure: Array, dtype: DType) -> None:
    import mpmath

    sums = []
    for group in unsure:
        ratios = map(float.as_integer_ratio, groups.members(terms, group).tolist())
        grains = sum(top << (1075 - bottom.bit_length()) for top, bottom in ratios)
        with mpmath.workprec(max(grains.bit_length(), 53)):
            sums.append(mpmath.ldexp(grains, -1074))
    with mpmath.workprec(2200):
        best[unsure] = from_multiprecision(sums, dtype).nearest(dtype)
