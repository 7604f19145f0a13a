"""The any-order accepted set for products, and for scattered quotients."""

import numpy as np

from ...spec.dtypes import Array, DType
from ..numerics.integers import magnitude, signed
from ..numerics.reals import as_real, from_multiprecision, wide_type
from .accepted import Intervals, anything_where, span_where
from .groups import Groups, ScatterGroups


def any_order_product(
    groups: Groups, terms: Array, dtype: DType, accumulator: DType, divides: bool, precise: bool
) -> Intervals:
    """Within a factor of (1 + u)^(n - 1); exact where every partial product is."""
    regular = np.isfinite(terms) & (terms != 0)
    size = np.where(regular, np.abs(terms), 1.0)
    in_range = _stays_normal(groups, np.log2(size), accumulator, divides)

    wide = terms.astype(wide_type(dtype))
    value = groups.reduce(np.divide if divides else np.multiply, wide)
    special = groups.any(~regular)
    if special.any():  # Zeros and infinities decide alone; a finite factor must not overflow into them.
        signs = np.where(regular, np.sign(terms), terms)
        value = np.where(special, groups.reduce(np.divide if divides else np.multiply, signs), value)

    odd_parts = _odd_parts(size)
    if divides:
        assert isinstance(groups, ScatterGroups)
        seeds = groups.seeds
        divisor = groups.reduce(np.multiply, groups.of_updates(odd_parts, 1))
        exact = odd_parts[:seeds] / divisor % 1 == 0
        exact &= divisor <= odd_parts[:seeds]
    else:
        exact = groups.reduce(np.multiply, odd_parts) < 2.0**accumulator.precision

    unit = accumulator.eps / 2 + float(np.finfo(wide.dtype).eps)
    relative = np.expm1((groups.count - 1) * np.log1p(unit))
    reach = np.where(special, 0, np.abs(value) * np.where(exact, 0.0, relative))
    low, high = (as_real(value + side * reach, dtype).rounded(dtype) for side in (-1, 1))
    zero = value == 0
    truth = as_real(value, dtype)
    best = truth.nearest(dtype)
    if precise:
        _settle(best, groups, terms, np.flatnonzero(~special & ~(exact & in_range)), dtype, divides)
    spans = [(np.where(zero, -0.0, low), np.where(zero, 0.0, high))]
    if not in_range.all():
        has_nan = groups.any(np.isnan(terms))
        spans = [span_where(in_range, *spans[0]), anything_where(~in_range & ~has_nan)]
    return Intervals(dtype, best, spans, truth)


def _stays_normal(groups: Groups, logs: Array, dtype: DType, divides: bool) -> Array:
    """Whether every partial result of every order is a normal number."""
    margin = groups.count * dtype.eps + 1e-9
    orders = [logs]
    if divides:  # The divisors may be applied one by one, or multiplied together first.
        assert isinstance(groups, ScatterGroups)
        orders = [np.concatenate([logs[: groups.seeds], -logs[groups.seeds :]]), groups.of_updates(logs, 0)]
    stays = np.ones((), bool)
    for order in orders:
        stays = stays & (groups.total(np.maximum(order, 0)) + margin < dtype.max_exponent + 1)
        stays &= groups.total(np.minimum(order, 0)) - margin > 1 - dtype.max_exponent
    return stays


def _odd_parts(size: Array) -> Array:
    """Each positive number without its factors of two."""
    significand = (size.view(np.int64) & (2**52 - 1)) | 2**52
    return significand / (significand & -significand)


def _settle(best: Array, groups: Groups, terms: Array, unsure: Array, dtype: DType, divides: bool) -> None:
    import mpmath

    with mpmath.workprec(300):
        members = (groups.members(terms, group).tolist() for group in unsure)
        results = [
            mpmath.mpf(seed) / mpmath.fprod(rest) if divides else mpmath.fprod([seed, *rest]) for seed, *rest in members
        ]
        best[unsure] = from_multiprecision(results, dtype).nearest(dtype)


def truncated_quotient(groups: ScatterGroups, words: Array) -> Array:
    """Truncating one division at a time equals truncating once by the divisors' product, in any order."""
    divisors = groups.of_updates(magnitude(words), 1)
    divisor = groups.reduce(np.multiply, divisors)
    bits = groups.total(np.log2(np.maximum(divisors, 1).astype(np.float64)))
    wrapped = (bits > 64.4) | ((bits > 63.5) & (divisor < 2**63))
    size = np.where(wrapped, 0, magnitude(words[: groups.seeds]) // np.maximum(divisor, 1))
    return signed(size, groups.total((words < 0).astype(np.int64)) % 2 == 1)
