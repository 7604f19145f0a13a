"""Runs calls on one kernel and says what is wrong with each."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...backends.calls import Call, Observation
from ...backends.worker.client import Client
from ...oracle.advice import RelaxationsThatPass
from ...oracle.comparison import AnyEvaluation, Comparison, Kind, Miss, Observer, compare
from ...oracle.evaluation import Evaluation
from ...oracle.program_comparison import compare_program, expected_results
from ...oracle.program_evaluation import ProgramEvaluation, Result
from ...oracle.screening import joined, pooled, screen
from ...oracle.sets.accepted import Allowed
from ...spec.dtypes import DTYPES, Array, find_dtype
from ...spec.op import OpSpec
from ...spec.shapes import SCATTERS
from ..generation.formulas.case import ProgramCall
from ..generation.wrapping import with_indices_wrapped
from ..results.model import Expected, Failure
from ..results.saved import save_call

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
        if self.seen.result is not None:  # The next batch's results take its place.
            self.seen = replace(self.seen, result=self.seen.result.copy())


@dataclass
class Screened:
    judged: int = 0
    decisive: int = 0
    passes: dict[int, bool] = field(default_factory=dict)
    """By position, for the calls that the counts are of."""


class Judge:
    def __init__(self, client: Client, kernel_number: int, spec: OpSpec, memo: Memo = lambda _: None) -> None:
        self.client, self.kernel_number, self.spec, self.memo = client, kernel_number, spec, memo
        self.kernel = client.description.kernels[kernel_number]
        self.relaxations = self.kernel.relaxations

    def observe(self, calls: Sequence[Call], continues: bool = False, limit: float | None = None) -> list[Observation]:
        return self.client.observe(self.kernel_number, calls, continues=continues, limit=limit)

    def evaluation(self, call: Call) -> Evaluation:
        (node,) = call.program.nodes
        inputs = [operand.values for operand in call.operands]
        if call.wraps:
            inputs = with_indices_wrapped(self.spec, call.program, inputs)
        return Evaluation(
            self.spec, DTYPES[node.dtype], inputs, call.program.attributes, self.relaxations, self.memo(call)
        )

    def _program_evaluation(self, call: Call) -> ProgramEvaluation:
        assert isinstance(call, ProgramCall)
        return call.evaluation

    def _coarse(self, kind: Kind) -> Kind:
        """Shrinking a random program changes the values that show its fault, so those cannot name the failure."""
        is_random = self.spec.formula and self.spec.formula.random
        return Kind(kind.check) if is_random and kind.check != "raised" else kind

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
                return Kind(kind.check, form)
            return self._coarse(kind if kind.check in ("value", "zero_sign") else kind._replace(inputs=form))

        if seen.result is not None:
            comparison = compare(
                self.evaluation(call),
                seen.result,
                wanted=lambda kind: wanted(named(kind)),
                confirm=confirm,
                judge_only=judge_only,
                observer=observer,
            )
        elif seen.results is not None:
            evaluation = self._program_evaluation(call)
            comparison = compare_program(evaluation, seen.results, wanted=lambda k: wanted(named(k)), observer=observer)
        has_none = seen.result is None and not seen.results
        others = [
            Miss(Kind(check, band="no array" if check == "dtype" and has_none else ""), text)
            for check, text in seen.faults
        ]
        if seen.status in ("raised", "crash", "timeout"):
            band = seen.detail.partition("\n")[0].partition(":")[0] if seen.status == "raised" else ""
            others.append(Miss(Kind(seen.status, "", band), seen.detail))
        if others or not comparison.conforms:
            misses = {named(miss.kind): miss for miss in reversed([*comparison.misses, *others])}
            comparison.misses = [replace(miss, kind=kind) for kind, miss in reversed(misses.items()) if wanted(kind)]
            comparison.conforms = False
        return comparison

    def narrow(self, passing_relaxations: RelaxationsThatPass, call: Call, seen: Observation) -> None:
        """For a call that failed."""
        if seen.faults or call.invalid or seen.status != "ok":
            passing_relaxations.rule_out_all()
        elif seen.result is not None:
            passing_relaxations.narrow(self.evaluation(call), seen.result)
        else:
            passing_relaxations.narrow(self._program_evaluation(call), seen.results or {})

    def screen(self, calls: Sequence[Call], observations: Sequence[Observation], observer: Observer) -> Screened:
        """Judges together the calls that can be pooled. Those that do not pass still need their `verdict`."""
        spec, screened = self.spec, Screened()
        pools: dict[Any, list[int]] = {}
        for at, (call, seen) in enumerate(zip(calls, observations, strict=False)):
            if (got := seen.result) is None or got.shape != call.out_shape:
                continue
            if spec.is_elementwise or (spec.shape in SCATTERS and _is_small(call)):
                pools.setdefault((repr(call.program.attributes) if spec.attrs else "", got.dtype), []).append(at)
        for (_, dtype), members in pools.items():
            own = [calls[at] for at in members]
            if find_dtype(dtype) not in (evaluation := self.evaluation(own[0])).results:
                continue
            if evaluation.memo is not None:
                evaluation = replace(evaluation, memo=evaluation.memo.setdefault(tuple(map(id, own)), {}))
            evaluation = pooled(
                evaluation, [[x.values for x in call.operands] for call in own], [c.out_shape for c in own]
            )
            results = [observations[at].result for at in members]
            found = screen(evaluation, joined(results), observer)  # type: ignore[arg-type]
            ends = np.cumsum([math.prod(call.out_shape) for call in own])
            wrong = np.diff(np.searchsorted(found.rejected, ends), prepend=0).tolist()
            screened.judged += int(ends[-1])
            screened.decisive += found.decisive
            screened.passes |= {at: not (n or observations[at].faults) for at, n in zip(members, wrong, strict=True)}
        return screened

    def sight(
        self, calls: Sequence[Call], kind: Kind, confirm: bool = True, limit: float | None = None
    ) -> ObservedFailure | None:
        """Runs the calls, and looks for one kind of failure in the last."""
        observations = self.observe(calls, limit=limit)
        if len(observations) < len(calls):
            return None
        misses = self.verdict(calls[-1], observations[-1], kind.__eq__, confirm).misses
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
        expected = Expected(dtypes=[call.out_dtype], shape=call.out_shape, index=miss.index, slot=miss.slot)
        if seen.status == "timeout":
            expected.seconds = self.client.time_limit(call)
        if not self.spec.formula:
            expected.dtypes = [dtype.name for dtype in self.evaluation(call).results]
        elif miss.slot and seen.results is not None:
            asked = self._program_evaluation(call)
            result = expected_results(asked, seen.results).get(miss.slot)
            expected.dtypes = [dtype.name for dtype in result.results] if result else []
            expected.shape = result.shape if result else ()
        if allowed:
            expected = _with_set(expected, allowed)
        if call.wraps or not call.invalid:
            asked = self._program_evaluation(call).results if self.spec.formula else [self.evaluation(call)]
            expected.others = [each for result in asked for each in _sample_of_sets(result, _SETS_SAVED // len(asked))]
        return Failure(
            check=miss.kind.check,
            input_class=miss.kind.inputs,
            band=miss.kind.band,
            kernel=self.kernel.name,
            message=miss.message,
            got=miss.got,
            allowed=allowed.words if allowed else "",
            ulps=miss.ulps if miss.ulps is not None and math.isfinite(miss.ulps) else None,
            intermittent=intermittent,
            calls=[save_call(each) for each in observed.calls],
            expected=expected,
        )


def _with_set(expected: Expected, allowed: Allowed) -> Expected:
    expected.spans = [(repr(low), repr(high)) for low, high in allowed.spans]
    expected.imaginary_spans = [(repr(low), repr(high)) for low, high in allowed.imaginary_spans]
    expected.disc = allowed.disc and (repr(allowed.disc[0]), repr(allowed.disc[1]))
    return expected


def _sample_of_sets(result: AnyEvaluation, count: int) -> Iterator[Expected]:
    """Of all the elements of a small result, and of some from end to end of a larger one."""
    slot, size = result.slot if isinstance(result, Result) else None, math.prod(result.shape)
    form = {"dtypes": [dtype.name for dtype in result.results], "shape": result.shape, "slot": slot}
    if not size or len(result.results) > 1:
        yield Expected(**form)
        return
    chosen = np.unique(np.linspace(0, size - 1, max(count, 2)).round().astype(int)).tolist()
    with np.errstate(all="ignore"):
        sets = [
            (index, accepted.allowed(index - start))
            for start, accepted in result.accepted(next(iter(result.results)))
            for index in chosen
            if 0 <= index - start < accepted.best.size
        ]
    yield from (_with_set(Expected(**form, index=index), allowed) for index, allowed in sets)


def _is_small(call: Call) -> bool:
    return max(operand.values.size for operand in call.operands) <= _POOLED_UP_TO


def _form(call: Call) -> str:
    """The class of input for a failure that belongs to no one element. Empty and 0-d arrays have bugs of their own."""
    if call.invalid:
        return "invalid"
    shapes = [operand.values.shape for operand in call.operands]
    is_0_d = not any(shapes) if call.program.formula else () in shapes
    return "empty" if any(0 in shape for shape in shapes) else "0-d" if is_0_d else ""
