"""Elementwise ops on bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, FLOAT64, Array, DType
from ...spec.literals import widen
from ...spec.op import OpSpec
from ...spec.program import Node
from ..numerics.reals import spacing, two_sum
from ..references.table import reference_of, true_values
from ..sets.accepted import Intervals
from ..sets.conversion import has_no_code, in_storage
from ..sets.elementwise import Pointwise
from .basic import BASIC_OPS, Basic, negated
from .bounds import Bounds, Invalid, Unjudged, hull, moved, one_step_wider, outward, union
from .rounding import Rounding, stored, within_ulps

_STEPS: dict[Any, np.ufunc] = {"floor": np.floor, "round": np.rint}
_LONGEST_CHAIN = 64
_LARGEST_EXPONENT = 700
_STEEPEST_POWER = 2**20
_IN_FLOAT64: dict[Any, np.ufunc] = {"remainder": np.remainder, "floor_divide": np.floor_divide, "pow": np.power}


def elementwise(spec: OpSpec, operands: Sequence[Bounds], attrs: Mapping[str, Any], rounding: Rounding) -> Bounds:
    dtype, name = operands[0].dtype, spec.reference
    if name in ("identity", "positive", "conj", "real"):
        return operands[0]
    if name == "assign":
        return moved(lambda value: np.broadcast_to(value, operands[0].shape), operands[1])
    if dtype.kind != "float":
        return _of_integers(spec, operands, attrs, rounding)
    if name == "negative":
        return negated(operands[0])
    working = rounding.working(dtype)
    if name in BASIC_OPS and spec.accuracy.kind != "conditioned":
        # Regrouping may turn a division into a multiplication, which the limit for `fused` covers.
        relaxations = replace(rounding.relaxations, mode="fused") if rounding.algebra else rounding.relaxations
        limits = Pointwise(spec, working, working, attrs, relaxations)
        chosen = ((limits.contract_ulp, working), (limits.declared_ulp, dtype))
        basic = Basic(rounding, tuple(limit for limit in chosen if limit[0]), limits.is_approximate)
        return getattr(basic, str(name))(*operands)
    if name in _STEPS and spec.accuracy.kind == "exact" and not rounding.relaxations.ulp:
        x = operands[0]
        steps = moved(_STEPS[name], Bounds(dtype, x.low, x.high, x.nominal))
        return rounding.result(replace(steps.between(steps.low, steps.high), maybe_nan=x.maybe_nan))
    if reference_of(spec).in_dtype:
        working, operands = dtype, [stored(x) for x in operands]
    if rounding.is_wide and "fused" in spec.extras:
        operands = [_clear_of_powers_of_two(x, working) for x in operands]
    if name == "exp" and spec.is_builtin and (rough := _exponential(spec, operands[0], rounding)):
        return rough
    result = _at_corners(spec, operands, attrs, rounding, working)
    if name in ("copysign", "signbit"):  # A NaN that an op made may have either sign.
        return result.anything_where(np.broadcast_to(np.isnan(operands[-1].low) | operands[-1].nan_flags, result.shape))
    if name == "floor_divide" and (narrowest := rounding.narrowest(dtype)) is not working:
        # The quotient is an intermediate too, and rounding it can carry it up to a whole number.
        return union(result, _at_corners(spec, operands, attrs, rounding, narrowest))
    if name == "pow" and rounding.algebra:  # It may become a square root, or a short chain of products.
        roundings = 3 + np.minimum(operands[1].size_bound, _LONGEST_CHAIN) / 2
        return rounding.result(
            rounding.regrouped(result, result.size_bound, np.asarray(False), rounding.narrowest(dtype), roundings)
        )
    return result


def _clear_of_powers_of_two(x: Bounds, grid: DType) -> Bounds:
    """An argument may move 2 ULP. One that is a power of two then gets further than a range's end just below it."""
    x, below_one = outward(x, grid), 1 - grid.eps / 2
    if x.low is x.high:
        return x
    is_range = x.low < x.high
    below, above = np.frexp(x.low)[0] == below_one, np.frexp(x.high)[0] == -below_one
    return one_step_wider(x, grid, is_range & below, is_range & above)


def _exponential(spec: OpSpec, x: Bounds, rounding: Rounding) -> Bounds | None:
    """A softmax's dearest step, made quick where it may round to 16 bits, so that float32's last ULP do not matter.

    Twice the limit at each end covers a ULP that doubles between them.
    """
    is_coarse = rounding.is_wide and rounding.narrowest(x.dtype).bits == 16 and not rounding.algebra
    if not is_coarse or x.low is x.high or rounding.relaxations.ulp or not np.all(x.high < _LARGEST_EXPONENT):
        return None
    pointwise, ends = Pointwise(spec, FLOAT32, FLOAT32, {}, rounding.relaxations), []
    for end, side in ((x.low, -2), (x.high, 2)):
        value = np.asarray(np.exp(end))
        limit = pointwise.limit([np.maximum(end, -_LARGEST_EXPONENT)], value, x.dtype)
        ends.append(np.where((x.high == -np.inf) | ((x.low == 0) & (x.high == 0)), value, value + side * limit))
    return rounding.result(Bounds(x.dtype, ends[0], ends[1], np.asarray(np.exp(x.nominal)), x.maybe_nan))


def _flat(arrays: Sequence[Array]) -> tuple[list[Array], tuple[int, ...]]:
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return [(x if x.shape == shape else np.broadcast_to(x, shape)).ravel() for x in arrays], shape


def _of_integers(spec: OpSpec, operands: Sequence[Bounds], attrs: Mapping[str, Any], rounding: Rounding) -> Bounds:
    dtype = operands[0].dtype
    values = [x.certain(f"whether {spec.name} is defined") if spec.domain[dtype] else x.nominal for x in operands]
    columns, shape = _flat(values)
    if spec.outside_domain(dtype, columns).any():
        raise Invalid(spec.domain_in_words(dtype), must_raise=False)
    gives = spec.results[dtype][-1]
    if gives.kind == "float":
        return float_of_integers(spec, operands, attrs, rounding, gives)
    best = Pointwise(spec, dtype, gives, attrs, rounding.relaxations).accept(columns).best
    return _unless_certain(Bounds.of(best.reshape(shape)), operands)


def float_of_integers(
    spec: OpSpec, operands: Sequence[Bounds], attrs: Mapping[str, Any], rounding: Rounding, gives: DType
) -> Bounds:
    if gives not in spec.dtypes:
        raise Unjudged(f"a formula cannot use {spec.name} on integers, because that op does not take {gives}")
    return elementwise(spec, [converted(x, gives, rounding) for x in operands], attrs, rounding)


def _unless_certain(result: Bounds, operands: Sequence[Bounds]) -> Bounds:
    return reduce(Bounds.anything_where, (x.uncertain for x in operands if not x.is_point), result)


def _candidates(x: Bounds, grid: DType | None) -> list[Array]:
    """Where a function that is monotonic on each side of zero has its extremes; and their neighbours in a `grid`."""
    ends = [x.low] if x.low is x.high else [x.low, x.high]
    if x.low is not x.high and (crosses := np.signbit(x.low) & ~np.signbit(x.high)).any():
        ends += [np.where(crosses, zero, x.low) for zero in (-0.0, 0.0)]
    if x.low is not x.high and grid:
        pairs = zip(ends, (x.high, x.low, x.low, x.high), strict=False)
        steps = [np.nextafter(end.astype(grid.numpy), towards.astype(grid.numpy)) for end, towards in pairs]
        ends += [np.where(x.low < x.high, widen(np.asarray(step)), x.low) for step in steps]
    return ends if x.maybe_nan is None else [*ends, np.where(x.maybe_nan, np.nan, x.low)]


def _at_corners(
    spec: OpSpec, operands: Sequence[Bounds], attrs: Mapping[str, Any], rounding: Rounding, working: DType
) -> Bounds:
    """The op's own accepted sets in `working`, at each corner of the box that its operands are in."""
    dtype, operands = operands[0].dtype, [outward(x, working) for x in operands]
    gives = spec.results[dtype][-1]
    # The operands' bounds already hold what the relaxations allow.
    relaxations = rounding.relaxations if gives.kind == "float" else replace(rounding.relaxations, allows=frozenset())
    pointwise = Pointwise(spec, working, working if gives is dtype else gives, attrs, relaxations)
    # A corner may be an exact special case, such as log(1), right beside inputs with a large limit.
    grid = working if pointwise.has_uneven_limit or spec.reference == "floor_divide" else None
    corners = [_flat(corner) for corner in product(*(_candidates(x, grid) for x in operands))]
    shape, pieces, truths = corners[0][1], [], []
    if 0 in shape:
        return Bounds.of(np.zeros(shape, gives.numpy))
    for columns, _ in corners:
        accepted = pointwise.accept(columns)
        assert isinstance(accepted, Intervals)
        piece = hull(accepted, gives)
        truths.append(Bounds.of(piece.nominal, gives))
        if rounding.is_wide and accepted.truth is not None:
            ends = (accepted.truth.rounded(accepted.dtype, way) for way in ("down", "up"))
            piece = union(piece, piece.between(*ends))
            finite = reduce(np.logical_and, (np.isfinite(x) & (x != 0) for x in columns))
            piece = one_step_wider(piece, working, finite & (piece.low == np.inf), finite & (piece.high == -np.inf))
            if spec.reference == "remainder" and working is not FLOAT64:  # -1e-30 % 1 is 1 even in float64.
                rest, divisor = np.fmod(*columns), columns[1]
                lost = two_sum(rest, divisor)[1] * (np.signbit(rest) != np.signbit(divisor)) * (piece.low == piece.high)
                piece = one_step_wider(piece, working, lost < 0, lost > 0)
        pieces.append(piece.anything_where(np.broadcast_to(spec.outside_domain(dtype, columns), piece.shape)))
    result = union(*pieces)
    if len(pieces) > 1 and gives.kind == "float" and (pointwise.contract_ulp or pointwise.declared_ulp):
        spread = np.broadcast_to(reduce(np.logical_or, (x.low < x.high for x in operands)), shape).ravel()
        if rounding.is_wide and "fused" in spec.extras:
            result = _below_a_doubling(result, union(*truths), pointwise)
        if pointwise.has_uneven_limit:
            result = _beside_a_doubling(result, union(*truths), pointwise.result)
        inside = _between_corners(union(*truths), pointwise)
        result = union(result, moved(partial(np.where, spread), inside, result))
    if len(pieces) > 1 and spec.reference in _IN_FLOAT64:
        result = replace(result, nominal=_IN_FLOAT64[spec.reference](*_flat([x.nominal for x in operands])[0]))
    elif len(pieces) > 1 and gives.kind == "float" and spec.is_builtin and spec.accuracy.kind == "ulp":
        truth = true_values(reference_of(spec), FLOAT32, _flat([x.nominal for x in operands])[0], attrs, False)
        result = replace(result, nominal=truth.value.approximate())
    elif len(pieces) > 1 and gives.kind == "float":
        result = replace(result, nominal=(pieces[0].nominal + pieces[-1].nominal) / 2)
    result = moved(lambda flat: flat.reshape(shape), result)
    if spec.reference == "pow" and pointwise.is_approximate:  # 1 to an infinity may be NaN, and 1 is no corner.
        x, y = operands
        result = result.or_nan_where((x.low < 1) & (x.high > 1) & np.isinf(y.low))
        # Its limit grows with the exponent, and no corner shows that once the true value is out of range.
        result = result.anything_where(np.broadcast_to((y.low < y.high) & (y.size_bound > _STEEPEST_POWER), shape))
    if len(corners) > 1:
        result = result.anything_where(np.broadcast_to(_irregular(spec, operands), shape))
    return rounding.result(result) if gives.kind == "float" else result


def _below_a_doubling(result: Bounds, truths: Bounds, pointwise: Pointwise) -> Bounds:
    """Where a power of two is just above the lowest true value, its doubled ULP adds to the moved argument's error."""
    step = spacing(truths.low, pointwise.result)
    reach = pointwise.contract_ulp * step
    doubles = spacing(np.minimum(truths.low + reach, truths.high), pointwise.result) > step
    return result.between(np.where(doubles, result.low - reach, result.low), result.high)


def _beside_a_doubling(result: Bounds, truths: Bounds, grid: DType) -> Bounds:
    """A true value inside that is past a power of two has twice the ULP of the corner, and may reach twice as far."""
    ends = []
    for end, truth, other in ((result.low, truths.low, truths.high), (result.high, truths.high, truths.low)):
        within_reach = np.clip(2 * truth - end, np.minimum(truth, other), np.maximum(truth, other))
        doubles = np.isfinite(end - truth) & (spacing(within_reach, grid) > spacing(np.nextafter(truth, end), grid))
        ends.append(np.where(doubles, 2 * end - truth, end))
    return result.between(*ends)


def _between_corners(truths: Bounds, pointwise: Pointwise) -> Bounds:
    """A corner's set can be narrower than its neighbours': it may be a special case, or just below a power of two."""
    working, inside = pointwise.result, []
    if pointwise.contract_ulp and working.bits == 16:
        inside.append(within_ulps(stored(truths), 1, working))
    elif pointwise.contract_ulp:
        inside.append(within_ulps(truths, pointwise.contract_ulp, working))
    if pointwise.declared_ulp:
        inside.append(within_ulps(truths, pointwise.declared_ulp, working))
    return union(*inside)


def _irregular(spec: OpSpec, operands: Sequence[Bounds]) -> Array:
    """Where the corners do not decide. For an op that does not say where it is monotonic, that is any range."""
    spread = [x.low < x.high for x in operands]
    is_regular = spec.is_builtin and spec.turns == ()  # Infinities included.
    masks = [wide & np.isinf(x.high - x.low) & (not is_regular) for wide, x in zip(spread, operands, strict=True)]
    if spec.reference == "pow":
        masks.append(spread[1] & np.signbit(operands[0].low))
    elif spec.reference == "remainder":
        x, y = operands
        quotients = [np.floor_divide(a, b) for a in (x.low, x.high) for b in (y.low, y.high)]
        one_tooth = reduce(np.logical_and, (q == quotients[0] for q in quotients)) & (np.abs(quotients[0]) < 2.0**40)
        masks.append((spread[0] | spread[1]) & ~(one_tooth & (np.signbit(y.low) == np.signbit(y.high))))
    elif turns := reference_of(spec).turns:
        masks.append(spread[0] & turns(operands[0].low, operands[0].high))
    else:
        for wide, x in zip(spread, operands, strict=True):
            masks += [wide] if spec.turns is None else [wide & (x.low <= t) & (t <= x.high) for t in spec.turns if t]
    return reduce(np.logical_or, masks)


def converted(x: Bounds, to: DType, rounding: Rounding) -> Bounds:
    if to.kind == "bool":
        return compared("not_equal", x, Bounds.of(np.zeros((), x.low.dtype), x.dtype))
    if to.kind == "float" and to.is_storage:
        return rounding.relaxed(x if x.dtype is to else _in_storage(converted(x, FLOAT64, rounding), to))
    if to.kind == "float":
        result = replace(moved(lambda part: part.astype(np.float64), replace(x, precise=None)), dtype=to)
        result = replace(result, maybe_nan=x.maybe_nan)
        if x.dtype.kind != "float" and (to is not FLOAT64 or rounding.is_wide):
            result = one_step_wider(result, FLOAT64, np.abs(result.low) >= 2.0**53, np.abs(result.high) >= 2.0**53)
        return rounding.result(result)
    if x.dtype.kind != "float":
        return x if x.dtype is to else _unless_certain(Bounds.of(x.nominal.astype(to.numpy)), [x])
    low, high = np.trunc(x.low), np.trunc(x.high)
    fits = (low >= to.min) & (high < to.max + 1) & ~x.nan_flags
    nominal = np.fmin(np.fmax(x.nominal, low), high)  # Unrounded, it can be NaN where no legal value is.
    low, high, nominal = (widen(np.where(fits, end, 0).astype(to.numpy)) for end in (low, high, nominal))
    return Bounds(to, low, high, nominal).between(low, high).anything_where(~fits)


def _in_storage(x: Bounds, to: DType) -> Bounds:
    """No mode may skip this rounding, since it is what the formula is for. Past the range, it may saturate or not."""
    ends = [in_storage(end, to) for end in ((x.low,) if x.low is x.high else (x.low, x.high))]
    nominal = np.where(has_no_code(x.nominal, to), np.nan, in_storage(x.nominal, to)[1])
    low, high = np.fmin(*ends[0]), np.fmax(*ends[-1])
    result = Bounds(to, low, high, nominal, x.maybe_nan).between(low, high)
    result = result.or_nan_where(np.asarray((np.isnan(ends[0][1]) | np.isnan(ends[-1][1])) & ~np.isnan(low)))
    return result.anything_where(np.asarray(has_no_code(x.low, to) | (x.nan_flags & (not to.has_nan))))


def _truth(must: Array, may: Array, nominal: Array) -> Bounds:
    return Bounds.of(np.asarray(nominal & may | must)).between(must, may)


def compared(op: str, x: Bounds, y: Bounds) -> Bounds:
    if op == "not_equal":
        return logical("logical_not", compared("equal", x, y))
    if op in ("greater", "greater_equal"):
        return compared(op.replace("greater", "less"), y, x)
    test = getattr(np, op)
    if x.is_point and y.is_point:
        return Bounds.of(test(x.low, y.low))
    if op == "equal":
        must, may = (x.high == y.low) & (x.low == y.high), (x.low <= y.high) & (y.low <= x.high)
    else:
        must, may = test(x.high, y.low), test(x.low, y.high)
    return _truth(must & ~x.nan_flags & ~y.nan_flags, may, test(x.nominal, y.nominal))


def comparison(node: Node, x: Bounds, y: Bounds) -> Bounds:
    """At a kink, a tie leaves it open. There `equal` finds who has the extreme `y`, and a lone winner is sure."""
    result = compared(node.op, x, y)
    if not node.is_kink:
        return result
    may_tie = np.asarray((x.low <= y.high) & (y.low <= x.high))
    if node.op != "equal":
        return result.between(result.low & ~may_tie, result.high | may_tie)
    kept = (1,) * (may_tie.ndim - len(y.shape)) + y.shape
    rivals = may_tie.sum(tuple(axis for axis, n in enumerate(kept) if n == 1), keepdims=True)
    return _truth(may_tie & (rivals == 1), may_tie, result.nominal)


def logical(op: str, *operands: Bounds) -> Bounds:
    low, high, nominal = (getattr(np, op)(*(getattr(x, end) for x in operands)) for end in ("low", "high", "nominal"))
    return _truth(high, low, nominal) if op == "logical_not" else _truth(low, high, nominal)


def selected(condition: Bounds, x: Bounds, y: Bounds) -> Bounds:
    masks = [condition.low] if condition.is_point else [condition.nominal, condition.low, condition.high]
    choices = [moved(lambda first, second, mask=mask: np.where(mask, first, second), x, y) for mask in masks]
    if choices[0].magnitude is None:
        return union(*choices)
    return replace(union(*choices), magnitude=reduce(np.maximum, (each.size_bound for each in choices)))
