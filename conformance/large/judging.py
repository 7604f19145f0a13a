"""Judges a large call by its pool, in the large call's own positions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.calls import Call, Map, Observation, Stretched, large_length, pool_length
from ...backends.instrumentation.blocks import first_positions, pool_positions
from ...backends.instrumentation.stretching import POSITIONS, copies_in
from ...oracle.comparison import Comparison, Kind, Miss, Observer, compare, importance
from ...oracle.sets.accepted import Allowed
from ...oracle.severity import has_edge
from ...spec.dtypes import Array
from ...spec.program import Slot
from ..checking.judge import Judge, ObservedFailure, Wanted
from ..results.model import Failure

FULL_SIZE = "full-size"
"""The class of input of a failure that only a large call shows."""


class LargeJudge(Judge):
    """It judges any other call as usual."""

    def __init__(self, judge: Judge, limit: float | None = None) -> None:
        """`limit` replaces the usual time limit."""
        super().__init__(judge.client, judge.kernel_number, judge.spec, self._memo_of)
        self.limit = limit
        self._last: tuple[object, dict[Any, Any]] = None, {}

    def _memo_of(self, call: Call) -> dict[Any, Any] | None:
        """One pool is judged at many sizes."""
        if not call.stretch:
            return None
        if self._last[0] is not (evaluation := getattr(call, "evaluation", None)):
            self._last = evaluation, {}
        return self._last[1]

    def observe(self, calls: Sequence[Call], continues: bool = False, limit: float | None = None) -> list[Observation]:
        return super().observe(calls, continues, limit or self.limit)

    def verdict(
        self,
        call: Call,
        seen: Observation,
        wanted: Wanted = lambda _: True,
        confirm: bool = True,
        observer: Observer | None = None,
        judge_only: Array | None = None,
    ) -> Comparison:
        """The first copies are one legal evaluation of the pool, or wrong, so they meet every check.

        The extremes come from many, whose ties and rounding errors need not agree, so each meets only its own set.
        """
        if not call.stretch:
            return super().verdict(call, seen, wanted, confirm, observer, judge_only)
        forms = _forms(call)
        first, *extremes = (
            {slot: _in_pool(x, forms[slot]) for slot, x in each.items()} for each in copies_in(seen.results)
        )
        comparison = super().verdict(call, replace(seen, results=first), confirm=confirm)
        found = [(0, miss) for miss in comparison.misses]
        for number, copy in enumerate(extremes, 1):
            for result in (each for each in self.evaluation(call).results if each.slot in copy):
                misses = compare(result, copy[result.slot], confirm=confirm).misses
                found += ((number, replace(miss, slot=result.slot)) for miss in misses)
        worst: dict[object, Miss] = {}
        named = [(_full_size(call, miss, first), number, miss) for number, miss in found]
        for kind, number, miss in sorted(named, key=lambda each: importance(each[0])):
            if wanted(kind) and kind.name not in worst:
                worst[kind.name] = _in_large(miss, kind, forms, seen, number)
        comparison.misses, comparison.conforms = list(worst.values()), not found
        return comparison

    def failure(self, observed: ObservedFailure, intermittent: bool = False) -> Failure:
        if not (call := observed.calls[-1]).stretch:
            return super().failure(observed, intermittent)
        forms = _forms(call)
        first = {slot: _in_pool(x, forms[slot]) for slot, x in copies_in(observed.seen.results)[0].items()}
        failure = super().failure(replace(observed, seen=replace(observed.seen, results=first)), intermittent)
        if failure.check == "value":  # How far off a misplaced value is says nothing, so it is no part of the name.
            failure.band = ""
        if any(form.addresses for form in forms.values()):
            failure.expected.others = []
        if failure.expected.seconds:
            failure.expected.seconds = self.limit or failure.expected.seconds
        return failure


def _full_size(call: Call, miss: Miss, results: Mapping[Slot, Array]) -> Kind:
    """An integer result that overflows counts as an edge, but here the size is the cause, and most long sums do."""
    is_whole = miss.kind.check == "value" and miss.slot and results[miss.slot].dtype.kind in "iu"
    is_serious = is_whole and not has_edge(x.values for x in call.operands)
    return miss.kind._replace(inputs=FULL_SIZE, severity="serious" if is_serious else miss.kind.severity)


def _forms(call: Call) -> dict[Slot, Stretched]:
    assert call.stretch
    outputs = {(0, x.label, ""): form for x, form in zip(call.outputs, call.stretch.outputs, strict=True)}
    operands = zip(call.program.inputs, call.stretch.operands, strict=True)
    return outputs | {(0, f"{x.name} afterwards", ""): form for x, form in operands if x.name in call.variables}


def _in_pool(values: Array, form: Stretched) -> Array:
    if not form.addresses or values.dtype.kind not in "iu":
        return values
    return np.asarray(pool_positions(form.addresses[0], values.astype(np.int64)), values.dtype)


def _in_large(miss: Miss, kind: Kind, forms: dict[Slot, Stretched], seen: Observation, number: int) -> Miss:
    """Its index stays the pool's, as a reproducer's is. `number` says which copy it is of."""
    index, slot = miss.index, miss.slot
    if index is None or not slot or not (form := forms.get(slot)):
        return replace(miss, kind=kind)
    position = seen.results[number, slot[1], POSITIONS][index] if number else -1
    if position < 0:
        maps = [along for factors in form.axes for along in factors] or [((1, 1),)]
        places = np.unravel_index(index, list(map(pool_length, maps)))
        firsts = [first_positions(along)[at] for along, at in zip(maps, places, strict=True)]
        position = np.ravel_multi_index(firsts, list(map(large_length, maps)))
    pool, large = (
        str(list(map(int, np.unravel_index(at, shape))))
        for at, shape in ((index, form.pool_shape), (position, form.shape))
    )
    miss = replace(miss, kind=kind, message=miss.message.replace(pool, large, 1))
    if not (form.addresses and miss.allowed):
        return miss
    spans = tuple(_positions(form.addresses[0], miss.allowed))
    words = " or ".join(" to ".join(map(str, dict.fromkeys(span))) for span in spans)
    got = str(seen.results[number, slot[1], ""].flat[index])
    message = f"{miss.message.partition(f' is {miss.got}; allowed')[0]} is {got}; allowed: {words}"
    return replace(miss, message=message, got=got, right=str(spans[0][0]), allowed=Allowed(words, spans), ulps=None)


def _positions(along: Map, allowed: Allowed) -> Iterator[tuple[int, int]]:
    starts = [*first_positions(along).tolist(), large_length(along)]
    return ((starts[int(low)], starts[int(high) + 1] - 1) for low, high in allowed.spans)
