"""Keeps one cell's cases and accepted sets for the next cell that has the same ones.

Making cases and their sets is over half of a cell's cost, and backends and modes mostly share them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from typing import Any

from ...backends.calls import Call
from ...backends.worker.machine import cores, spare_memory
from ...oracle.evaluation import case_mode
from ..plan import Plan
from .case import Case
from .cases import Drawn, cases
from .generator import CaseGenerator

_SHARE_OF_A_JOB, _MOST_BYTES = 1 / 5, 4e9
"""Of the memory that a core has to itself: for the inputs, and as much again for their sets."""
_BYTES_OF_A_SET, _BYTES_OF_A_SPREAD = 90, 16
"""For each element of a result, as measured on the backward passes of a norm and of attention."""


class CaseCache:
    """Sets that do not fit are worked out again for each cell. If the inputs do not fit, the cases are made again."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._room = min(_SHARE_OF_A_JOB * spare_memory() / cores(), _MOST_BYTES)
        self._owner: object = None
        self._drawn: list[Drawn] = []
        self._counts = 0, 0
        self._sets: dict[int, dict[Any, Any]] = {}

    def cases(self, generator: CaseGenerator, keep: bool) -> Iterator[Drawn]:
        kernel, mode = generator.kernel, case_mode(generator.spec, generator.kernel.mode)
        owner = generator.spec, generator.dtype, repr(replace(kernel, name="", arrays="", dtypes=None, mode=mode))
        if owner == self._owner:
            generator.made, generator.unmade = self._counts
            yield from self._drawn
            return
        self._owner, self._drawn, self._sets = None, [], {}
        for_inputs = for_sets = self._room
        keeps_sets = False
        for case, recipe in cases(generator, self.plan.shapes, self.plan.invalid):
            is_relaid = self._drawn and self._drawn[-1][0].inputs is case.inputs
            if keep and not is_relaid:
                for_inputs -= sum(x.nbytes for x in case.inputs)
                keep = for_inputs >= 0
                if keeps_sets := (needed := _bytes_of_sets(case)) <= for_sets:
                    for_sets -= needed
            if keep:
                self._drawn.append((case, recipe))
                if keeps_sets:
                    self._sets[id(case.call)] = {}
            elif self._drawn:
                self._drawn, self._sets = [], {}
            yield case, recipe
        self._owner, self._counts = owner if keep else None, (generator.made, generator.unmade)

    def release(self, judged: Iterable[Drawn]) -> None:
        """Frees the sets of kept cases that have no room for them."""
        for case, _ in judged if self._drawn else ():
            if id(case.call) not in self._sets:
                case.evaluation.forget()

    def memo(self, call: Call) -> dict[Any, Any] | None:
        """Where the accepted sets of a kept call go."""
        return self._sets.get(id(call))


def _bytes_of_sets(case: Case) -> int:
    elements = sum(prod(output.shape) for output in case.call.outputs)
    return elements * (_BYTES_OF_A_SPREAD if case.tests_noise else _BYTES_OF_A_SET)
