"""Sums and scatters of bounds. In any fixed order they are monotonic, so the lows and the highs decide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, FLOAT64, Array, DType
from ...spec.op import OpSpec
from ...spec.shapes import reduced_axes, result_shape
from ..numerics.integers import as_words
from ..sets.accepted import AnyWriter, Intervals, Overlay, either_zero
from ..sets.elementwise import Pointwise
from ..sets.folds import Fold
from ..sets.groups import UFUNCS, AxisGroups, Groups, ScatterGroups, target_elements, target_rows
from ..sets.sums import any_order_sum
from . import narrow
from .basic import negated
from .bounds import Bounds, Invalid, hull, moved, one_step_wider, outward, union
from .rounding import Rounding, is_whole, or_zero_where
from .terms import accumulator_for


def total(
    terms: Bounds, group: Callable[[Array], Groups], rounding: Rounding, floor: DType = FLOAT32, is_mean: bool = False
) -> Bounds:
    """One sum for each group. A mean may be a running one, so exact data does not narrow it."""
    dtype = terms.dtype

    def any_of(flags: Array) -> Array:
        groups = group(flags)
        return groups.any(groups.terms)

    def plain_total(values: Array) -> Array:
        groups = group(values)
        return groups.total(groups.terms)

    if dtype.kind != "float":
        result = Bounds.of(plain_total(as_words(terms.nominal, dtype)).astype(dtype.numpy))
        return result if terms.is_point else result.anything_where(any_of(terms.uncertain))
    accumulator = accumulator_for(dtype, rounding, floor)
    held, ends = outward(terms, accumulator), []
    for end in [held.low] if held.low is held.high else [held.low, held.high]:
        groups = group(end)
        grid, forward = accumulator if rounding.is_wide else dtype, is_mean and rounding.is_wide
        sums = hull(any_order_sum(groups, groups.terms, grid, accumulator, rounding.flushes, False, forward), dtype)
        if rounding.is_wide:
            is_finite = ~any_of(~np.isfinite(end))
            sums = _unrounded(sums, accumulator, is_finite)
            if rounding.narrows(dtype) and (rounding.normalises or not is_mean):
                ends_of = narrow.forward_ends if is_mean else narrow.sum_ends
                low, high = ends_of(groups, np.nan_to_num(groups.terms, posinf=0, neginf=0), rounding)
                sums = narrow.tightened(sums, low, high, is_finite)
        ends.append(sums)
    result = _from_ends(ends, any_of(terms.nan_flags) if terms.maybe_nan is not None else None)
    if held.nominal is not held.low:
        result = replace(result, nominal=plain_total(terms.nominal))
    if is_mean and rounding.is_wide and held.low.size:
        result = _or_running(result, group(held.low), group(held.high), accumulator, rounding)
    if rounding.algebra:
        whole, roundings = ~any_of(~is_whole(terms)), group(held.low).count / 2
        result = rounding.regrouped(result, plain_total(terms.size_bound), whole, accumulator, roundings)
    return rounding.result(result)


def _or_running(sums: Bounds, lows: Groups, highs: Groups, accumulator: DType, rounding: Rounding) -> Bounds:
    """Adds n times what `mean += (x - mean) / k` may give.

    The forward bound covers its additions. Its subtractions and divisions are within 3 ULP together, of values
    `x - mean` whose sizes add up to at most (n - 1) (max - min), and to at most (1 + log(n)) sum(|x|).
    """
    count, unit = lows.count, 3 * accumulator.eps
    spread = highs.reduce(np.maximum, highs.terms) - lows.reduce(np.minimum, lows.terms)
    sizes = lows.total(np.maximum(-lows.terms, highs.terms))
    reach = np.minimum(unit * (count - 1) * spread, unit * (1 + np.log(count)) * sizes)
    reach += 2.0 * count * (count - 1) * rounding.underflow(accumulator) * (spread > 0)
    overflows = ~(spread <= accumulator.max) & (count > 1)
    reach = np.where(reach < np.inf, reach, 0.0)
    result = sums.between(sums.low - reach, np.where(reach > 0, sums.high + reach, sums.high))
    if accumulator is FLOAT64:
        result = one_step_wider(result, FLOAT64, reach > 0, reach > 0)
    is_special = np.isnan(sums.low) | (sums.low == np.inf) | (sums.high == -np.inf)
    return result.anything_where(overflows & ~is_special).or_nan_where(overflows)


def _unrounded(sums: Bounds, grid: DType, finite_terms: Array) -> Bounds:
    """An accepted set is rounded to the nearest, and a wider accumulator need not be."""
    inexact = finite_terms & ((sums.low != sums.high) | (sums.low != sums.nominal) | np.isinf(sums.low))
    return one_step_wider(sums, grid, inexact, inexact)


def _from_ends(ends: Sequence[Bounds], nan_terms: Array | None) -> Bounds:
    result = union(*ends)
    if len(ends) > 1:
        result = result.anything_where(np.isnan(ends[0].low) != np.isnan(ends[1].low))
        result = result.or_nan_where((result.low == -np.inf) & (result.high == np.inf))
    return result if nan_terms is None else result.or_nan_where(nan_terms)


def reduction(spec: OpSpec, x: Bounds, attrs: Mapping[str, Any], rounding: Rounding, is_mean: bool = False) -> Bounds:
    shape, axes = result_shape("reduce", [x.shape], attrs), reduced_axes(attrs.get("axis"), len(x.shape))
    gives = spec.results[x.dtype][-1]
    if spec.combine:
        result = total(x, lambda values: AxisGroups(values, axes), rounding, spec.accumulator(x.dtype), is_mean)
    else:
        ends = [x.low] if x.is_point else [x.low, x.high]
        pointwise = Pointwise(spec, x.dtype, gives, attrs, rounding.relaxations)
        result = union(*(hull(pointwise.accept([end]), gives) for end in ends))  # type: ignore[arg-type]
        if not x.is_point:
            unsure = x.uncertain if spec.turns != () else x.nan_flags
            result = result.anything_where(np.any(unsure, axis=axes).reshape(-1))
        result = rounding.result(result) if gives.kind == "float" else result
    return moved(lambda flat: flat.reshape(shape), result)


def scatter(spec: OpSpec, operands: Sequence[Bounds], rounding: Rounding) -> Bounds:
    ref, updates, dtype = operands[0], operands[2], operands[0].dtype
    indices = operands[1].certain("an index")
    if updates.low.size == 0:
        return ref
    rows = target_rows(spec.shape, ref.shape, indices)
    if spec.combine == "plus" and dtype.kind == "float" and _adds_each_to_zero(ref, rows[0], rounding):
        x = outward(updates, rounding.narrowest(dtype))
        sums = Bounds(dtype, x.low, x.high, x.nominal + 0.0, x.maybe_nan).between(*either_zero(x.low, x.high))
        touched = target_elements(spec.shape, ref.shape, indices, 0)
        return _placed(ref, touched, moved(np.ravel, rounding.result(sums)))

    def any_of(in_ref: Array, in_updates: Array) -> Array:
        groups = ScatterGroups(in_ref, *rows, in_updates)
        return groups.any(groups.terms)

    if dtype.kind != "float":
        if spec.domain[dtype] and spec.outside_domain(dtype, [x.certain("a divisor") for x in operands]).any():
            raise Invalid(f"these operands are outside the domain of {spec.name}", must_raise=False)
        touched, result = _folded(spec, dtype, [ref.nominal, indices, updates.nominal], rounding)
        if not (ref.is_point and updates.is_point):
            result = result.anything_where(any_of(ref.uncertain, updates.uncertain))
    else:
        is_sum = spec.combine in ("plus", "minus")
        rounds = is_sum or spec.combine in ("times", "over")
        # Only choosing among values loses nothing of a wide one, but which ones tie as zeros depends on the dtype.
        grid = FLOAT64 if rounding.is_wide and not (rounds or rounding.flushes) else dtype
        grid = rounding.narrowest(grid) if rounds or rounding.flushes else grid
        old, new = outward(ref, grid), outward(negated(updates) if spec.combine == "minus" else updates, grid)
        adding = replace(spec, combine="plus") if is_sum else spec
        sides = ("low",) if old.low is old.high and new.low is new.high else ("low", "high")
        touched, ends = np.zeros(0, int), []
        for side in sides:
            before, given = getattr(old, side), getattr(new, side)
            touched, end = _folded(
                adding, grid, [before.astype(grid.numpy), indices, given.astype(grid.numpy)], rounding
            )
            end = replace(end, dtype=dtype)
            if rounding.is_wide and rounds:
                end = _unrounded(end, grid, ~any_of(~np.isfinite(before), ~np.isfinite(given)))
            ends.append(end)
        result = _from_ends(ends, any_of(ref.nan_flags, updates.nan_flags))
        if spec.combine in ("larger", "smaller") and len(sides) > 1:  # A zero inside a range may tie.
            crosses = any_of(*((x.low < 0) & (x.high >= 0) | (x.low <= 0) & (x.high > 0) for x in (old, new)))
            result = or_zero_where(result, crosses & ((result.low == 0) | (result.high == 0)))
        if rounds and not is_sum and len(sides) > 1:
            signs_differ = any_of(*(np.signbit(x.low) != np.signbit(x.high) for x in (old, new)))
            result = _product_of_ranges(spec, old, indices, new, grid, rounding).anything_where(
                signs_differ | result.nan_flags
            )
        if not (old.low is old.nominal and new.low is new.nominal):
            result = replace(result, nominal=combined(spec, ScatterGroups(ref.nominal, *rows, updates.nominal)))
        if rounding.algebra and is_sum:
            sizes = ScatterGroups(ref.size_bound, *rows, updates.size_bound)
            whole = ~any_of(~is_whole(ref), ~is_whole(updates))
            result = rounding.regrouped(result, sizes.total(sizes.terms), whole, grid, sizes.count / 2)
        result = rounding.result(result)
    return _placed(ref, touched, result)


def _adds_each_to_zero(ref: Bounds, rows: Array, rounding: Rounding) -> bool:
    """Then no sum rounds. It is so in the gradient of a slice, and of an operand that turns out not to broadcast."""
    is_plain = ref.is_point and not (rounding.flushes or rounding.algebra)
    return is_plain and not ref.low.any() and np.bincount(rows).max() == 1


def _placed(ref: Bounds, touched: Array, result: Bounds) -> Bounds:
    def placed(whole: Array, part: Array) -> Array:
        merged = np.array(whole, order="C")
        merged.reshape(-1)[touched] = part
        return merged

    return moved(placed, replace(ref, precise=None), result)


def combined(spec: OpSpec, groups: ScatterGroups) -> Array:
    """What a scatter leaves in the elements that it touches, in row-major order and its terms' own arithmetic."""
    if spec.combine == "last":
        return groups.terms[groups.reduce(np.maximum, np.arange(groups.terms.size))]
    return groups.reduce(UFUNCS[str(spec.combine)], groups.terms)


def _product_of_ranges(
    spec: OpSpec, ref: Bounds, indices: Array, updates: Bounds, grid: DType, rounding: Rounding
) -> Bounds:
    """Where no range holds both signs, the extremes come from the smallest sizes and from the largest."""
    near, far = (
        [np.where((np.abs(x.low) < np.abs(x.high)) == inner, x.low, x.high) for x in (ref, updates)]
        for inner in (True, False)
    )
    pairs = [(near[0], far[1]), (far[0], near[1])] if spec.combine == "over" else [near, far]
    ends = [_folded(spec, grid, [a.astype(grid.numpy), indices, b.astype(grid.numpy)], rounding)[1] for a, b in pairs]
    result = replace(union(*ends), dtype=ref.dtype)
    result = result.anything_where(result.nan_flags | (result.uncertain & np.isinf(result.high - result.low)))
    return _unrounded(result, grid, np.isfinite(result.low) & (result.low != 0)) if rounding.is_wide else result


def _folded(spec: OpSpec, dtype: DType, operands: Sequence[Array], rounding: Rounding) -> tuple[Array, Bounds]:
    """The elements that a scatter touches, and their bounds."""
    accepted = Fold(spec, dtype, {}, rounding.relaxations).accept(operands)
    assert isinstance(accepted, Overlay)
    over = accepted.over
    if isinstance(over, Intervals):
        return accepted.touched, hull(over, dtype)
    assert isinstance(over, AnyWriter) and isinstance(over.updates, Intervals)
    each, last = hull(over.updates, dtype), Bounds.of(over.best)
    low, high, nan = last.low.copy(), last.low.copy(), np.zeros(last.shape, bool)
    np.fmin.at(low, over.targets, each.low)
    np.fmax.at(high, over.targets, each.high)
    if dtype.kind == "float":
        nan[over.targets[each.nan_flags | np.isnan(each.low)]] = True
        low, high = either_zero(low, high)
    return accepted.touched, last.between(low, high).or_nan_where(nan)
