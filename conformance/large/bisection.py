"""Finds the smallest size at which a large case still fails."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from math import prod

from ...spec.signature import Axis
from ..checking.judge import ObservedFailure
from . import maps
from .design import Design

_BUDGET = 12
"""In calls of the size that failed first."""
_LEAST_COST = 0.1
"""Of any call, since a crash takes a restart."""
_NEAR = (-1, 0, 1, 2)


class Bisection:
    """One stretched dimension after the other, the shortest first.

    Plain bisection would take thirty dear calls, so it first tries the lengths at which an array passes the lower
    limit, or any power of two.
    """

    def __init__(
        self, design: Design, observed: ObservedFailure, fails: Callable[[Design], ObservedFailure | None]
    ) -> None:
        self.design, self.observed, self._fails = design, observed, fails
        self._whole, self._left = design.large.cost, float(_BUDGET)

    def run(self) -> None:
        for axis in sorted(self.design.lengths, key=self.design.lengths.__getitem__):
            passing = self._search(axis, self.design.pool_lengths[axis] - 1, [self.design.pool_lengths[axis]])
            units = self._units(axis)
            passing = self._search(axis, passing, [min(maps.LIMITS) // max(units) + max(_NEAR)])
            likely = {-(-(2**bits) // unit) + step for bits in range(8, 40) for unit in units for step in _NEAR}
            passing = self._search(axis, passing, sorted(likely))
            self._search(axis, passing, range(self.design.lengths[axis]))

    def _units(self, axis: Axis) -> set[int]:
        """The elements that each array has for one position, and 1 for the dimension itself."""
        length, followed = self.design.lengths[axis], self.design.followed
        values = (x for x in (*followed.inputs, *followed.outputs) if axis in x.dimensions)
        return {1, *(prod(factor.large for own in x.axes for factor in own) // length for x in values)}

    def _search(self, axis: Axis, passing: int, lengths: list[int] | range) -> int:
        """Among those between one that passes and the one that fails. Returns the longest that passed."""
        low, high = bisect_right(lengths, passing), bisect_left(lengths, self.design.lengths[axis])
        while low < high and self._left > 0:
            middle = (low + high) // 2
            other = self.design.at({axis: lengths[middle]})
            if other and other.lengths[axis] >= self.design.lengths[axis]:  # The kernel takes none in between.
                high = middle
                continue
            self._left -= max(other.large.cost / self._whole, _LEAST_COST) if other else 0
            if other and (observed := self._fails(other)):
                self.design, self.observed, high = other, observed, middle
            else:
                passing = other.lengths[axis] if other else lengths[middle]
                low = max(bisect_right(lengths, passing), middle + 1)
        return passing
