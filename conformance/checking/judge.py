"""Runs calls on one kernel and says what is wrong with each."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...backends.calls import Call, Observation
from ...backends.worker.client import Client
from ...oracle.advice import RelaxationsThatPass, with_approximations_slight
from ...oracle.comparison import Comparison, Kind, Miss, Observer
from ...oracle.evaluation import Evaluation
from ...oracle.results import ONLY_RESULT, PointResult, Result
from ...oracle.screening import joined, pooled, screen
from ...oracle.sets.accepted import Allowed
from ...oracle.severity import of_call
from ...oracle.verdict import verdict
from ...spec.dtypes import Array, dtype_of, find_dtype
from ...spec.errors import UsageError
from ...spec.literals import show_number
from ...spec.op import OpSpec
from ...spec.severities import rank
from ...spec.shapes import SCATTERS
from ..generation.calling import EvaluatedCall
from ..results.model import Expected, Failure, PooledLimit
from ..results.saved import packed, save_call

HANG_SECONDS = 1.0
"""Once a kernel is known to hang, a call that runs this long counts as another hang."""
_INTERMITTENT_TRIES = 50
_SETS_SAVED = 32
_POOLED_UP_TO = 4096
"""Elements of a scatter. A larger one is faster alone, where it keeps its rows."""

Wanted = Callable[[Kind], bool]
Memo = Callable[[Call], dict[Any, Any] | None]


@dataclass
class ObservedFailure:
    """One kind of failure, seen on the last of some calls."""

    calls: Sequence[Call]
    seen: Observation
    miss: Miss

    def __post_init__(self) -> None:
        self.seen = kept(self.seen)


def kept(seen: Observation) -> Observation:
    """With results of its own, since the next batch's take their place."""
    return replace(seen, results={slot: x.copy() for slot, x in seen.results.items()})


@dataclass
class Screened:
    judged: int = 0
    decisive: int = 0
    passes: dict[int, bool] = field(default_factory=dict)
    """By position, for the calls that the counts are of."""
    counts: dict[int, tuple[int, int]] = field(default_factory=dict)
    """By position: the judged elements, and the call's share of its pool's decisive ones."""


class Judge:
    def __init__(self, client: Client, kernel_number: int, spec: OpSpec, memo: Memo = lambda _: None) -> None:
        self.client, self.kernel_number, self.spec, self.memo = client, kernel_number, spec, memo
        self.kernel = client.description.kernels[kernel_number]
        self.relaxations = self.kernel.relaxations

    def observe(self, calls: Sequence[Call], continues: bool = False, limit: float | None = None) -> list[Observation]:
        return self.client.observe(self.kernel_number, calls, continues=continues, limit=limit)

    def evaluation(self, call: Call) -> Evaluation:
        """Under this kernel's relaxations, whichever kernel the call was made for."""
        assert isinstance(call, EvaluatedCall)
        return call.evaluation.under(self.relaxations, self.memo(call))

    def _coarse(self, kind: Kind) -> Kind:
        """Shrinking a random program changes the values that show its fault, so those cannot name the failure."""
        return Kind(kind.check, severity=kind.severity) if self.spec.is_random and kind.check != "raised" else kind

    def verdict(
        self,
        call: Call,
        seen: Observation,
        wanted: Wanted = lambda _: True,
        confirm: bool = True,
        observer: Observer | None = None,
        judge_only: Array | None = None,
    ) -> Comparison:
        comparison, form = Comparison(), _form(call)

        def named(kind: Kind) -> Kind:
            if call.wraps:
                return Kind(kind.check, form, severity="edge")
            if kind.check not in ("value", "zero_sign", "noise"):
                kind = kind._replace(inputs=form, severity=of_call(kind.check, form, (x.values for x in call.operands)))
            return self._coarse(kind)

        if seen.status == "ok" and (seen.results or not call.invalid):
            evaluation = self.evaluation(call)
            comparison = verdict(
                evaluation,
                seen.results,
                wanted=lambda kind: wanted(named(kind)),
                confirm=confirm,
                judge_only=judge_only,
                observer=observer,
            )
            comparison.misses = with_approximations_slight(comparison.misses, evaluation, seen.results, judge_only)
        others = [
            Miss(Kind(check, band="no array" if check == "dtype" and not seen.results else ""), text)
            for check, text in seen.faults
        ]
        if seen.status in ("raised", "crash", "timeout"):
            band = seen.detail.partition("\n")[0].partition(":")[0] if seen.status == "raised" else ""
            others.append(Miss(Kind(seen.status, "", band), seen.detail))
        if others or not comparison.conforms:
            misses = {named(miss.kind): miss for miss in reversed([*comparison.misses, *others])}
            comparison.misses = [replace(miss, kind=kind) for kind, miss in reversed(misses.items()) if wanted(kind)]
            comparison.misses.sort(key=lambda miss: rank(miss.kind.severity))
            comparison.conforms = False
        return comparison

    def narrow(self, passing_relaxations: RelaxationsThatPass, call: Call, seen: Observation) -> None:
        """For a call that failed."""
        if seen.faults or call.invalid or seen.status != "ok":
            passing_relaxations.rule_out_all()
        else:
            passing_relaxations.narrow(self.evaluation(call), seen.results)

    def screen(self, calls: Sequence[Call], observations: Sequence[Observation], observer: Observer) -> Screened:
        """Judges together the calls that can be pooled. Those that do not pass still need their `verdict`."""
        spec, screened = self.spec, Screened()
        if not (spec.is_elementwise or spec.shape in SCATTERS):
            return screened
        pools: dict[Any, dict[int, Array]] = {}
        for at, (call, seen) in enumerate(zip(calls, observations, strict=False)):
            got = seen.results.get(ONLY_RESULT)
            if got is not None and got.shape == call.out_shape and (spec.is_elementwise or _is_small(call)):
                pools.setdefault((repr(call.program.attributes) if spec.attrs else "", got.dtype), {})[at] = got
        for (_, dtype), members in pools.items():
            own, results = [calls[at] for at in members], list(members.values())
            (first,) = self.evaluation(own[0]).results
            assert isinstance(first, PointResult)
            if find_dtype(dtype) not in first.dtypes:
                continue
            if first.memo is not None:
                first = replace(first, memo=first.memo.setdefault(tuple(map(id, own)), {}))
            pool = pooled(first, [[x.values for x in call.operands] for call in own], [x.shape for x in results])
            found = screen(pool, joined(results), observer)
            sizes = [x.size for x in results]
            ends = np.cumsum(sizes)
            wrong = np.diff(np.searchsorted(found.rejected, ends), prepend=0).tolist()
            decisive = np.diff(ends * found.decisive // max(ends[-1], 1), prepend=0).tolist()
            screened.judged += int(ends[-1])
            screened.decisive += found.decisive
            screened.counts.update(zip(members, zip(sizes, decisive, strict=True), strict=True))
            screened.passes |= {at: not (n or observations[at].faults) for at, n in zip(members, wrong, strict=True)}
        return screened

    def sight(
        self, calls: Sequence[Call], kind: Kind, confirm: bool = True, limit: float | None = None
    ) -> ObservedFailure | None:
        """Runs the calls, and looks for one kind of failure in the last."""
        observations = self.observe(calls, limit=limit)
        if len(observations) < len(calls):
            return None
        misses = self.verdict(calls[-1], observations[-1], kind.is_shown_by, confirm).misses
        return ObservedFailure(calls, observations[-1], misses[0]) if misses else None

    def replay(
        self, calls: Sequence[Call], intermittent: bool, wanted: Wanted = lambda _: True
    ) -> list[ObservedFailure] | None:
        """What is wrong with the last of some saved calls that runs; None if the kernel declines it."""
        for _ in range(_INTERMITTENT_TRIES if intermittent else 1):
            observations = self.observe(calls)
            ran, seen = calls[: len(observations)], observations[-1]
            if seen.status in ("declined", "no_memory"):
                return None
            if misses := self.verdict(ran[-1], seen, wanted).misses:
                return [ObservedFailure(ran, seen, miss) for miss in misses]
        return []

    def failure(self, observed: ObservedFailure, intermittent: bool = False) -> Failure:
        miss, call, seen, allowed = observed.miss, observed.calls[-1], observed.seen, observed.miss.allowed
        expected = Expected(dtypes=[x.dtype for x in call.outputs[:1]], shape=call.out_shape)
        if call.wraps or not call.invalid:
            evaluation = self.evaluation(call)
            results = evaluation.results
            if result := evaluation.expected(seen.results).get(miss.slot or ONLY_RESULT):
                expected = _of_form(result)
            elif miss.slot:
                expected = Expected(dtypes=[], shape=(), slot=miss.slot)
            expected.others = [each for x in results for each in _sample_of_sets(x, _SETS_SAVED // len(results))]
        if limit := miss.pooled:
            arrays = np.where(np.isnan(limit.scale), np.nan, [limit.truth, limit.scale]).astype("<f8")
            truth, scale = (packed(x.tobytes()) for x in arrays)
            expected.pooled = PooledLimit(truth, scale, *limit[2:])
        else:
            expected.index = miss.index
        if seen.status == "timeout":
            expected.seconds = self.client.time_limit(call)
        if allowed:
            expected = _with_set(expected, allowed)
        return Failure(
            check=miss.kind.check,
            input_class=miss.kind.inputs,
            band=miss.kind.band,
            severity=miss.kind.severity,
            kernel=self.kernel.name,
            message=miss.message,
            got=miss.got,
            right=_exactly_right(self.evaluation(call), miss)
            if miss.right and allowed and not call.stretch
            else miss.right,
            allowed=allowed.words if allowed else "",
            ulps=miss.ulps if miss.ulps is not None and math.isfinite(miss.ulps) else None,
            intermittent=intermittent,
            calls=[save_call(each) for each in observed.calls],
            expected=expected,
        )


def _exactly_right(evaluation: Evaluation, miss: Miss) -> str:
    """Where a formula's bounds are wide, their best value is only an estimate."""
    program, spans = evaluation.program, miss.allowed.spans if miss.allowed else ()
    slots = [(0, program.label(at), "") for at in range(len(program.outputs))]
    if program.formula and miss.slot in slots:
        with suppress(UsageError):
            x = evaluation.rounded_once(in_float64=True)[slots.index(miss.slot)]
            if dtype_of(x).is_real and any(low <= float(x.flat[miss.index]) <= high for low, high in spans):
                return show_number(x.flat[miss.index], dtype_of(x))
    return miss.right


def _of_form(result: Result, index: int | None = None) -> Expected:
    slot = None if result.slot == ONLY_RESULT else result.slot
    return Expected(dtypes=[dtype.name for dtype in result.dtypes], shape=result.shape, index=index, slot=slot)


def _with_set(expected: Expected, allowed: Allowed) -> Expected:
    expected.spans = [(repr(low), repr(high)) for low, high in allowed.spans]
    expected.imaginary_spans = [(repr(low), repr(high)) for low, high in allowed.imaginary_spans]
    expected.disc = allowed.disc and (repr(allowed.disc[0]), repr(allowed.disc[1]))
    return expected


def _sample_of_sets(result: Result, count: int) -> Iterator[Expected]:
    """Of all the elements of a small result, and of some from end to end of a larger one."""
    *rivals, dtype = result.dtypes
    if not (size := math.prod(result.shape)) or rivals:
        yield _of_form(result)
        return
    chosen = np.unique(np.linspace(0, size - 1, max(count, 2)).round().astype(int)).tolist()
    with np.errstate(all="ignore"):
        sets = [
            (index, accepted.allowed(index - start))
            for start, accepted in result.accepted(dtype)
            for index in chosen
            if 0 <= index - start < accepted.best.size
        ]
    yield from (_with_set(_of_form(result, index), allowed) for index, allowed in sets)


def _is_small(call: Call) -> bool:
    return max(operand.values.size for operand in call.operands) <= _POOLED_UP_TO


def _form(call: Call) -> str:
    """The class of input for a failure that belongs to no one element. Empty and 0-d arrays have bugs of their own."""
    if call.invalid:
        return "invalid"
    shapes = [operand.values.shape for operand in call.operands]
    # A formula's numbers and steps are 0-d in every call. Baselines hold these classes, so the rule must stay.
    is_0_d = not any(shapes) if call.program.formula else () in shapes
    return "empty" if any(0 in shape for shape in shapes) else "0-d" if is_0_d else ""
