"""Keeps one cell's cases and accepted sets for the next cell that has the same ones.

Making cases and their sets is over half of a cell's cost, and backends and modes mostly share them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...backends.calls import Call
from ...oracle.evaluation import case_mode
from ..plan import Plan
from .cases import Drawn, cases
from .generator import CaseGenerator

_MOST_ELEMENTS = 128 << 20
"""Over the 95 million of the largest standard cell, that of conv3d_backward. Each takes about 20 bytes. A larger cell
is made again each time, so that memory stays flat."""


class CaseCache:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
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
        room = _MOST_ELEMENTS if keep else -1
        for drawn in cases(generator, self.plan.shapes, self.plan.invalid):
            is_relaid = self._drawn and self._drawn[-1][0].inputs is drawn[0].inputs
            room -= 0 if is_relaid else drawn[0].elements
            if room >= 0:
                self._drawn.append(drawn)
                self._sets[id(drawn[0].call)] = {}
            elif self._drawn:
                self._drawn, self._sets = [], {}
            yield drawn
        self._owner, self._counts = owner if room >= 0 else None, (generator.made, generator.unmade)

    def memo(self, call: Call) -> dict[Any, Any] | None:
        """Where the accepted sets of a kept call go."""
        return self._sets.get(id(call))
