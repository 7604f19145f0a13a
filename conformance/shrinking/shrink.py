"""Cuts a failing case down: fewer elements, plainer layouts, simpler values."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from ...oracle.comparison import Kind
from ...oracle.verdict import NOISE
from ...spec.dtypes import Array, DType, dtype_of
from ...spec.formulas.formula import VARIANT
from ...spec.formulas.smaller_code import smaller_codes
from ...spec.literals import widen
from ..checking.judge import HANG_SECONDS, Judge, ObservedFailure
from ..generation.case import Case
from ..generation.cutting import cut, dimensions, refitted, windows, without
from ..generation.generator import CaseGenerator
from ..generation.sampling import convert

_CALL_COST = 10_000
_DEATH_COST = 1_000_000
_FIRST_SHARE = 40_000_000
_LATER_SHARE = 2_500_000
"""What each later failure may use, since it is usually the same fault seen on other values."""
_PROGRAM_TRIES = 400
"""Each is a compilation."""
_ONE_BY_ONE_UP_TO = 12
_OVERWRITE_TRIES = 48
_SLICES = 32
_FEWEST, _CLEAR = 64, 1.2
"""Noisy elements, and times their limit."""


@dataclass
class Budget:
    """Work left for one cell, in elements. Counting work, not time, gives the same shrunk input on every machine."""

    work: int = 55_000_000
    used: bool = False
    deadline: float = field(default_factory=lambda: time.monotonic() + 30)
    """Only a very slow kernel gets here."""


class Shrinker:
    def __init__(
        self,
        judge: Judge,
        generator: CaseGenerator,
        budget: Budget,
        case: Case,
        observed: ObservedFailure,
        history: Sequence[Case],
    ) -> None:
        self.judge, self.generator, self.budget = judge, generator, budget
        self.case, self.observed = case, observed
        self.history = history
        """Calls that must come first."""
        self.floor = 0
        self.warm_up: list[Case] = []
        self.attributes_left = _PROGRAM_TRIES

    @property
    def kind(self) -> Kind:
        """Its severity can only rise, as when the unusual value that a call held turns out to play no part."""
        return self.observed.miss.kind

    @property
    def spent(self) -> bool:
        return self.budget.work <= max(self.floor, 0) or time.monotonic() > self.budget.deadline

    def run(self, passing: Case | None) -> None:
        """Leaves the smallest failure found in `case` and `observed`."""
        self.warm_up = [passing] if passing else []
        nodes = min(len(self.case.call.program.nodes), 3)
        self.floor = self.budget.work - (_LATER_SHARE * nodes if self.budget.used else _FIRST_SHARE)
        self.budget.used = True
        with np.errstate(all="ignore"):
            if self.history:
                self.attempt(self.case, always=True)
            self._simple_attributes()
            self._isolate()
            for _ in range(3):
                before = self.case
                self._plain_layouts()
                self._cut()
                self._drop_axes()
                if self.kind.check != NOISE:  # Only on random data is the size of an error known.
                    self._simple_values()
                self._simple_attributes()
                if self.case is before or self.spent:
                    break

    def attempt(self, case: Case | None, always: bool = False) -> bool:
        """Keeps `case` if it fails in the same way."""
        if case is None or (self.spent and not always):
            return False
        case = case.settled()
        if not self.generator.admits(case):
            return False
        hangs = self.kind.check == "timeout"
        if hangs:  # Loading and compiling must not be mistaken for the hang.
            self.judge.observe([each.call for each in self.warm_up])
        limit = min(HANG_SECONDS, self.judge.client.timeout) if hangs else None
        old = self.case.attrs
        history = [replace(x, attrs=case.attrs) if x.attrs == old != case.attrs else x for x in self.history]
        if case.attrs != old and not all(map(self.generator.admits, history)):
            return False
        observed = self.judge.sight([each.call for each in (*history, case)], self.kind, confirm=False, limit=limit)
        self.budget.work -= sum(each.elements + _CALL_COST for each in (*history, case))
        if observed is None or (self.kind.check == NOISE and _clarity(observed) < min(_clarity(self.observed), 1)):
            return False
        self.budget.work -= _DEATH_COST * {"crash": 1, "timeout": 5}.get(self.kind.check, 0)
        self.case, self.observed, self.history = case, observed, history
        return True

    def _keep_first(self, cases: Iterable[Case | None], always: bool = False) -> None:
        """The first that fails in the same way, if any does."""
        for case in cases:
            if self.attempt(case, always):
                return

    def _simple_attributes(self) -> None:
        def tried(attrs: Mapping[str, Any]) -> bool:
            self.attributes_left -= 1
            return self.attributes_left > 0 and self.attempt(refitted(replace(self.case, attrs=attrs)))

        while not self.spent and self.attributes_left > 0 and any(map(tried, _simpler_attributes(self.case))):
            pass

    def _isolate(self) -> None:
        if self.case.repeats > 1:
            self.attempt(replace(self.case, repeats=1), always=True)
        miss = self.observed.miss
        if miss.index is None:
            return
        case, smallest = self.case, self.generator.limits.flat_shape(1)
        if case.spec.is_pointwise(case.dtype) and smallest is not None:
            picked = (np.broadcast_to(x, case.call.out_shape).flat[miss.index] for x in case.inputs)
            shape = () if self.generator.limits.are_free and not case.call.out_shape else smallest
            inputs = tuple(np.full(shape, value, x.dtype) for value, x in zip(picked, case.inputs, strict=True))
            alone = Case(case.spec, case.dtype, inputs, ((),) * len(inputs), case.attrs, case.relaxations)
            if self.attempt(alone, always=True):
                return
        self._keep_first(windows(case, miss.slot, miss.index), always=True)

    def _plain_layouts(self) -> None:
        case = self.case
        for name, plain in (("sharing", None), ("scalar", None), ("out", ()), ("out_in", None)):
            if getattr(case, name) != plain:
                self.attempt(replace(self.case, **{name: plain}))
        if (sharing := self.case.sharing) and sharing.positions[2:]:
            pairs = (sharing._replace(positions=pair) for pair in combinations(sharing.positions, 2))
            self._keep_first(replace(self.case, sharing=pair) for pair in pairs)
        for position, layout in enumerate(case.layouts):
            for trait in layout:
                layouts = list(self.case.layouts)
                layouts[position] = tuple(other for other in layouts[position] if other != trait)
                self.attempt(replace(self.case, layouts=tuple(layouts)))

    def _cut(self) -> None:
        for number in range(len(dimensions(self.case))):
            while self.kind.check == "timeout" and self._keep_a_slice(number):
                pass
            # Steps that are powers of two keep a length's remainder modulo a vector width for as long as possible.
            step = 1 << (max(self._length(number) - 1, 1).bit_length() - 1)
            if self._length(number) > 4:
                for short in (1, 2, 3):
                    if self._keep(number, np.arange(short)):
                        break
            while step and not self.spent:
                length = self._length(number)
                starts = [length - step, 0]
                if length <= 8 * step:
                    starts += range(step, length - step, step)
                gaps = (np.delete(np.arange(length), slice(start, start + step)) for start in starts)
                if step >= length or not any(self._keep(number, keep) for keep in gaps):
                    step //= 2

    def _keep_a_slice(self, number: int) -> bool:
        """A try that hangs is dear and one that returns is cheap, so many small slices beat a few halves."""
        length = self._length(number)
        slices = np.array_split(np.arange(length), min(length, _SLICES)) if length > 1 else []
        return any(self._keep(number, keep) for keep in slices)

    def _length(self, number: int) -> int:
        return dimensions(self.case)[number].length

    def _keep(self, number: int, keep: Array) -> bool:
        shorter = cut(self.case, dimensions(self.case)[number], keep)
        return self.attempt(shorter) and self._length(number) == keep.size

    def _drop_axes(self) -> None:
        for number in reversed(range(len(dimensions(self.case)))):
            if self._length(number) == 1 and (smaller := without(self.case, dimensions(self.case)[number])):
                pairs = zip(smaller.inputs, self.case.inputs, strict=True)
                # A 0-d array is a special form and not a simpler one.
                if all(new.ndim or not old.ndim for new, old in pairs):
                    self.attempt(smaller)

    def _simple_values(self) -> None:
        spec = self.case.spec
        for position in sorted(set(map(self.case.original_of, range(len(self.case.inputs))))):
            is_index = position in spec.signature.index_positions
            constants = (0,) if is_index else (0, 1) if spec.combine in ("plus", "minus") else (1, 0)
            for constant in constants:
                size = self.case.inputs[position].size
                if size > _ONE_BY_ONE_UP_TO or is_index:
                    self._overwrite(position, constant)
                if np.count_nonzero(widen(self.case.inputs[position]) != constant) <= 4:
                    break
            if not is_index and self.case.inputs[position].size <= _ONE_BY_ONE_UP_TO:
                for element in range(self.case.inputs[position].size):
                    self._simple_element(position, element)

    def _with_values(self, position: int, where: slice, value: Array | float) -> Case | None:
        old = self.case.inputs[position]
        new = old.copy()
        new.reshape(-1)[where] = value
        return None if new.tobytes() == old.tobytes() else self.case.with_input(position, new)

    def _overwrite(self, position: int, constant: int) -> None:
        """Sets as much of an operand to a constant as it can, in ever smaller stretches."""
        stretches = deque([(0, self.case.inputs[position].size)])
        for _ in range(_OVERWRITE_TRIES):
            if not stretches:
                return
            start, stop = stretches.popleft()
            candidate = self._with_values(position, slice(start, stop), constant)
            if candidate and not self.attempt(candidate) and stop - start > 1:
                stretches += (start, (start + stop) // 2), ((start + stop) // 2, stop)

    def _simple_element(self, position: int, element: int) -> None:
        values = self.case.inputs[position]
        for simpler in _simpler(widen(values).flat[element].item(), dtype_of(values)):
            candidate = self._with_values(position, slice(element, element + 1), simpler)
            if candidate is None or self.attempt(candidate):
                return


def _simpler_attributes(case: Case) -> Iterator[dict[str, Any]]:
    """A random program's code is one of them."""
    for name, default in case.spec.defaults.items():
        if case.attrs[name] != default and name != VARIANT:
            yield {**case.attrs, name: default}
    if case.spec.is_random:
        yield from ({VARIANT: code} for code in smaller_codes(case.spec, case.dtype, case.call.program.formula))


def _clarity(observed: ObservedFailure) -> float:
    """Of too much noise. Under 1, shrinking would end on errors that are only just past the limit, or are luck."""
    miss = observed.miss
    assert miss.pooled and miss.slot
    return min(miss.wrong / _FEWEST, miss.pooled.figure(observed.seen.results[miss.slot]) / miss.pooled.limit / _CLEAR)


def _simpler(number: complex, dtype: DType) -> Iterator[Array]:
    """Values to try in place of `number`, simplest first. Reaching `number` itself ends the search."""
    candidates: list[complex] = [1, 0, 2, -1, 3]
    if dtype.is_inexact and np.isfinite(number):
        for digits in (1, 2, 3, 5):
            candidates.append(complex(*(float(f"{part:.{digits}g}") for part in (number.real, number.imag))))
    yield from (convert(np.array(complex(candidate)), dtype) for candidate in candidates)
    if dtype.is_integer:
        size, sign = abs(int(number.real)), 1 if number.real > 0 else -1
        for bits in (3, 7, 8, 11, 15, 16, 24, 31, 32, 53, 62):
            yield from (np.array(sign * near, dtype.numpy) for near in (2**bits - 1, 2**bits + 1) if near <= size)
