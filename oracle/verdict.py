"""Judges all that a call left behind: by intervals, then by the first-order bound, then by the noise test."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from hashlib import sha256
from math import prod

import numpy as np

from ..spec.dtypes import Array, DType, dtype_of
from ..spec.literals import show_number, widen
from ..spec.program import Slot, slot_in_words
from ..spec.severities import SEVERITIES
from .classes import INPUT_CLASSES, class_of_call
from .comparison import BANDS, Comparison, Kind, Miss, Observer, Pooled, bands_of, compare_all, error_in_words
from .errors.excess import CLIP, Excess
from .errors.first_order import FirstOrder
from .errors.trace import Step
from .errors.wording import excess_in_words, place_in_words
from .evaluation import Evaluation
from .intervals.bounds import Unjudged
from .numerics.reals import Float64Real, spacing
from .results import BoundedResult
from .sets.accepted import Intervals, either_zero
from .severity import SMALL_FACTOR, Scale, has_edge, is_slight, of_elements, scale_of

NOISE = "noise"
_OUTLIER = 30
"""Times the expected error, from which one element is worth its interval."""
_SUSPECT = 1 / 6
"""Of its interval's radius. Correct kernels seldom get there, and the bound is seldom that much tighter."""
_LOUD = 6
"""Times the expected error. The bound is seldom less than that."""
_PASSES = 1 << 25
"""Elements that the reverse passes for one result may go over."""
_WORTH_CUTTING = 1 << 13
_FEWEST_SINGLES, _MOST_SINGLES = 2, 24

BySlot = Mapping[Slot, Array]


def verdict(
    evaluation: Evaluation,
    got: BySlot,
    *,
    wanted: Callable[[Kind], bool] = lambda _: True,
    confirm: bool = True,
    judge_only: Array | None = None,
    observer: Observer | None = None,
    is_thorough: bool = False,
) -> Comparison:
    """As `compare_all`. Unless it `is_thorough`, only a result that is far into its intervals gets the bound."""
    with np.errstate(all="ignore"):
        heard, needs_sets = _noise(evaluation, got) if evaluation.tests_noise else (None, True)
        if heard and not needs_sets:
            return heard
        checks = set[str]()

        def noted(kind: Kind) -> bool:
            checks.add(kind.check)
            return wanted(kind)

        found = compare_all(evaluation, got, wanted=noted, confirm=confirm, judge_only=judge_only, observer=observer)
        # The sign of a zero must not hide an error that matters more.
        is_inside = found.conforms or checks == {"zero_sign"}
        if is_inside and _has_bound(evaluation) and (miss := _by_first_order(evaluation, got, judge_only, is_thorough)):
            _add(found, miss, wanted)
        elif heard and (found.conforms or (is_inside and heard.misses)):
            _add(heard, heard.misses.pop() if heard.misses else None, wanted)
            return heard
        return found


def refuses_zero_and_twice(evaluation: Evaluation, judge_only: Array | None) -> bool:
    """Whether the first-order bound does, for each result as a whole, with half of its elements or more bounded."""
    with np.errstate(all="ignore"):
        if not (bound := _first_order(evaluation)) or len(bound.trace.outputs) < len(evaluation.results):
            return False
        for step in bound.trace.outputs.values():
            weights = _weights(bound, step, step.value, judge_only)
            is_bounded = np.isfinite(bound.trace.radius(step)) & (True if judge_only is None else judge_only)
            if is_bounded.mean() < 0.5 or not bound.reach(step, weights) < np.nansum(weights * step.value):
                return False
        return True


def _add(comparison: Comparison, miss: Miss | None, wanted: Callable[[Kind], bool]) -> None:
    if miss:
        comparison.conforms = False
        if wanted(miss.kind):
            comparison.misses.append(miss)


def _noise(evaluation: Evaluation, got: BySlot) -> tuple[Comparison | None, bool]:
    """Also whether the result needs its accepted sets, which on a large case cost several times as much."""
    try:
        forms, test = evaluation.forms, evaluation.noise_test
    except Unjudged:
        return None, True
    for slot, dtype, shape in forms:
        if (x := got.get(slot)) is None or (x.shape, x.dtype) != (shape, dtype.numpy):
            return None, True
    scores = {slot: spread.scores(got[slot]) for slot, spread in test.spreads.items()}
    heard = Comparison(judged=sum(x.size for x in scores.values()))
    heard.decisive = sum(spread.decisive for spread in test.spreads.values())
    heard.noise = [(float(np.nanmean(x.clip(-CLIP, CLIP) ** 2)), n) for x in scores.values() if (n := np.sum(x == x))]
    if not test.is_quiet(scores) and (excess := test.excess(got)):
        heard.misses = [_of_excess(excess, got[excess.slot])]
    is_odd = any(
        np.any(np.abs(scores[slot]) > _OUTLIER) or np.any(np.isfinite(spread.truth) != np.isfinite(widen(got[slot])))
        for slot, spread in test.spreads.items()
    )
    is_unheard = any(dtype.kind != "float" or dtype.is_storage for _, dtype, _ in forms)
    return heard, is_odd or is_unheard or bool(heard.misses)


def _of_excess(excess: Excess, got: Array) -> Miss:
    truth, deviation = excess.spread
    scale = np.where(excess.where, np.copysign(deviation, truth), np.nan)
    pooled = Pooled(truth, scale, excess.is_bias, CLIP, excess.limit)
    words = excess_in_words(excess, slot_in_words(excess.slot))
    dtype, right, values = dtype_of(got), truth[excess.where], got[excess.where]
    errors = np.abs(widen(values) - right)
    is_small = is_slight(errors, right, errors / spacing(right, dtype), 0.5, scale_of(truth), dtype).all()
    is_near = pooled._replace(clip=None).figure(got) <= SMALL_FACTOR * excess.limit
    kind, worst = Kind(NOISE, severity="slight" if is_small or is_near else "serious"), int(np.argmax(errors))
    miss = Miss(kind, words, got=show_number(values[worst], dtype), wrong=errors.size, slot=excess.slot, pooled=pooled)
    return replace(miss, right=show_number(_rounded(right[worst : worst + 1], dtype)[0], dtype))


def _rounded(truth: Array, dtype: DType) -> Array:
    return Float64Real(truth).nearest(dtype).astype(dtype.numpy)


def _has_bound(evaluation: Evaluation) -> bool:
    """It adds nothing to the interval of one op, and does not hold under fast_math or over several calls."""
    is_single_call = evaluation.repeats == 1 and len(evaluation.program.nodes) > 1
    return is_single_call and "fast_math" not in evaluation.relaxations.allows


def _by_first_order(evaluation: Evaluation, got: BySlot, judge_only: Array | None, is_thorough: bool) -> Miss | None:
    """It costs twice what the intervals do, so it is tried only where it has a chance of refusing the result."""
    if not (far := _far_into_intervals(evaluation, got, is_thorough)):
        return None
    digest = sha256(b"".join(x.tobytes() for x in got.values())).digest()
    if not is_thorough and (digest in evaluation.cleared or not _is_loud(evaluation, got, far)):
        return None
    miss = _past_the_bound(evaluation, got, judge_only, is_thorough)
    if not miss and judge_only is None:
        evaluation.cleared.add(digest)
    return miss


def _far_into_intervals(evaluation: Evaluation, got: BySlot, is_thorough: bool) -> BySlot:
    """A mask of such elements, for each result that has any."""
    far = {}
    for result in evaluation.results:
        if not isinstance(result, BoundedResult) or result.slot not in got:
            continue
        x = result.choices[-1]
        if x.dtype.kind == "float" and x.dtype.bits < 64 and x.low is not x.high:
            error = widen(got[result.slot]) - x.nominal
            radius = 0 if is_thorough else np.where(error > 0, x.high - x.nominal, x.nominal - x.low)
            is_far = np.abs(error) > np.maximum(_SUSPECT * radius, 4 * spacing(np.asarray(x.nominal), x.dtype))
            if is_far.any():
                far[result.slot] = is_far
    return far


def _is_loud(evaluation: Evaluation, got: BySlot, far: BySlot) -> bool:
    """Whether any of those elements has several times its expected error, and may be past the bound."""
    evaluation, got, far = _only_where(evaluation, got, far) or (evaluation, got, far)
    try:
        spreads = evaluation.noise_test.spreads
    except Unjudged:
        return False
    loud = {slot: far[slot] & (np.abs(x.scores(got[slot])) > _LOUD) for slot, x in spreads.items() if slot in far}
    if not any(mask.any() for mask in loud.values()):
        return False
    few = _only_where(evaluation, got, loud)
    return not few or _past_the_bound(few[0], few[1], None, False) is not None


def _only_where(evaluation: Evaluation, got: BySlot, masks: BySlot) -> tuple[Evaluation, BySlot, BySlot] | None:
    """The call on those elements alone, if its formula is elementwise and that saves most of the work."""
    formula, program, shape = evaluation.spec.formula, evaluation.program, next(iter(masks.values())).shape
    if not formula or prod(shape) < _WORTH_CUTTING or not formula.keeps_elements_apart(program):
        return None
    if any(x.shape != shape for x in got.values()) or any(x.shape not in (shape, ()) for x in evaluation.inputs):
        return None
    where = reduce(np.logical_or, masks.values())
    if 4 * np.count_nonzero(where) > where.size:
        return None
    cut = replace(evaluation, inputs=[x[where] if x.ndim else x for x in evaluation.inputs])
    return cut, {slot: x[where] for slot, x in got.items()}, {slot: x[where] for slot, x in masks.items()}


def _first_order(evaluation: Evaluation) -> FirstOrder | None:
    try:
        return FirstOrder(evaluation.trace()) if _has_bound(evaluation) else None
    except Unjudged:
        return None


def _weights(bound: FirstOrder, step: Step, errors: Array, judge_only: Array | None) -> Array:
    """Those under which these errors stand out most."""
    radius = bound.trace.radius(step) + bound.when_stored(step)
    weights = errors / radius / radius
    return np.where(np.isfinite(weights) & (True if judge_only is None else judge_only), weights, 0)


def _past_the_bound(evaluation: Evaluation, got: BySlot, judge_only: Array | None, is_thorough: bool) -> Miss | None:
    if not (bound := _first_order(evaluation)):
        return None
    affordable = _PASSES // max(step.value.size for step in bound.trace.steps) if is_thorough else 0
    for slot, step in bound.trace.outputs.items():
        if slot not in got or got[slot].dtype != step.dtype.numpy:
            continue
        errors = widen(got[slot]) - step.value
        errors = np.where(np.isfinite(errors), errors, 0)
        weights = _weights(bound, step, errors, judge_only) * (np.abs(errors) > bound.when_stored(step))
        for part in _parts(weights * errors, min(max(affordable, _FEWEST_SINGLES), _MOST_SINGLES)):
            own = np.where(part, weights, 0)
            if (total := float(np.sum(own * errors))) > (reach := bound.reach(step, own)):
                return _of_part(evaluation, slot, step, got[slot], own, total, reach)
    return None


def _parts(sizes: Array, singles: int) -> Iterator[Array]:
    """The elements with the largest errors, each alone; the worst row; and all. Errors cancel more in the larger."""
    is_off = sizes > 0
    for index in np.argsort(-sizes, axis=None)[: min(singles, np.count_nonzero(is_off))]:
        yield np.arange(sizes.size).reshape(sizes.shape) == index
    if np.count_nonzero(is_off) > 1:
        if sizes.ndim > 1 and sizes.size > sizes.shape[-1] > 1:
            rows = sizes.sum(-1, keepdims=True)
            yield is_off & (rows == rows.max())
        yield is_off


def _of_part(
    evaluation: Evaluation, slot: Slot, step: Step, got: Array, weights: Array, total: float, reach: float
) -> Miss:
    dtype, errors = step.dtype, widen(got) - step.value
    index = int(np.argmax(np.nan_to_num(weights * errors)))
    truth, shown = np.array([step.value.flat[index]]), show_number(got.flat[index], dtype)
    ulps = float(abs(errors.flat[index]) / spacing(truth, dtype)[0])
    value, right, limit = got.flat[index : index + 1], _rounded(truth, dtype), ulps * reach / total
    scale = Scale() if evaluation.spec.is_pointwise(evaluation.dtype) else scale_of(step.value)
    (rank,) = of_elements(value, right, np.array([ulps]), np.array([limit]), scale, has_edge(evaluation.inputs))
    band = BANDS[min(bands_of(ulps, dtype), 2)]
    kind = Kind("value", INPUT_CLASSES[class_of_call(evaluation.inputs)], band, SEVERITIES[rank])
    place = next(result for result in evaluation.results if result.slot == slot).place(index)
    miss = Miss(kind, "", index, shown, ulps=ulps, wrong=int(np.count_nonzero(weights)), slot=slot)
    miss = replace(miss, is_classed_by_call=kind.inputs != INPUT_CLASSES[0], right=show_number(right[0], dtype))
    if miss.wrong == 1:
        radius = reach / abs(weights.flat[index])
        ends = Float64Real(truth - radius).rounded(dtype, "up"), Float64Real(truth + radius).rounded(dtype, "down")
        allowed = Intervals(dtype, Float64Real(truth).nearest(dtype), [either_zero(*ends)]).allowed(0)
        message = f"{place} is {shown}; allowed: {allowed.words} ({error_in_words(value, right, ulps)})"
        return replace(miss, message=message, allowed=allowed)
    where = place_in_words(weights != 0, np.ones(weights.shape, bool))
    message = (
        f"the errors of {slot_in_words(slot)} {where} are together {total / reach:.2g} times what rounding can make "
        f"them; {place} is {shown}, and its true value is {miss.right}"
    )
    scale = np.where(weights != 0, reach / (weights * miss.wrong), np.nan)
    return replace(miss, message=message, pooled=Pooled(step.value, scale, True, None, 1))
