"""One call of an op, as the oracle sees it: the way from a program and its inputs to accepted sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from ..spec.dtypes import BOOL, FLOAT32, Array, DType, Shape
from ..spec.op import OpSpec
from ..spec.relaxations import Relaxations
from ..spec.shapes import GATHERS, SCATTERS, result_shape
from .intervals.bounds import Bounds
from .intervals.rounding import Rounding, stored
from .intervals.structured import structured
from .program_evaluation import accepted_sets
from .sets.accepted import Accepted
from .sets.elementwise import Pointwise, tabled, untouched
from .sets.folds import Fold
from .sets.groups import gathered
from .sets.integer_limits import within_limit

CHUNK = 1 << 14
"""Elements judged at a time, so that the float64 temporaries stay in cache."""


def _repeated(value: Array, operands: Sequence[Array]) -> Array:
    return np.full(operands[0].size, value[0])


@dataclass(frozen=True)
class Evaluation:
    spec: OpSpec
    dtype: DType
    inputs: Sequence[Array]
    attrs: Mapping[str, Any]
    relaxations: Relaxations = field(default_factory=Relaxations)
    memo: dict[Any, Any] | None = None
    """Keeps the accepted sets, for other questions about the same inputs."""

    label = "the result"

    @property
    def results(self) -> tuple[DType, ...]:
        return self.spec.results_for(self.dtype, self.attrs)

    @cached_property
    def shape(self) -> Shape:
        return result_shape(self.spec.shape, [operand.shape for operand in self.inputs], self.attrs)

    @cached_property
    def columns(self) -> list[Array]:
        """For an elementwise op, each operand's value at each element of the flattened result."""
        shape = self.shape
        return [(x if x.shape == shape else np.broadcast_to(x, shape)).ravel() for x in self.inputs]

    @property
    def _is_bounded(self) -> bool:
        """Whether the op is judged as a program of one node is. `Fold` gives the other folds sets with gaps."""
        spec = self.spec
        if not spec.combine or spec.shape in SCATTERS:
            return False
        narrows = self.relaxations.mode == "low_precision" and spec.has_cell(self.dtype, "low_precision")
        return narrows or spec.shape != "reduce" or spec.combine in ("mean", "variance")

    def accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        """Accepted sets for consecutive pieces of the flattened result, each with where it starts."""
        if self.memo is None:
            return self._accepted(result)
        allows, ulp, mode = self.relaxations.allows, self.relaxations.ulp, self.relaxations.mode
        is_plain = mode == "graph" or (mode == "fused" and not self.spec.is_wider_in_fused)
        if (key := (result, allows, *ulp.items(), "eager" if is_plain else mode)) not in self.memo:
            self.memo[key] = list(self._accepted(result))
        return iter(self.memo[key])

    def _accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        if prod(self.shape) == 0:
            return
        if self.spec.shape in GATHERS:
            chosen = gathered(self.spec.shape, self.inputs[0], self.inputs[1], self.attrs)
            yield 0, untouched(self.dtype, chosen.reshape(-1), self.relaxations)
            return
        if self._is_bounded:
            # One op has nothing to fuse with.
            mode = "eager" if self.relaxations.mode == "fused" else self.relaxations.mode
            rounding = Rounding(replace(self.relaxations, mode=mode))
            operands = [rounding.operand(Bounds.of(x)) for x in self.inputs]
            yield 0, accepted_sets(stored(structured(self.spec, operands, self.attrs, rounding)))
            return
        if self.spec.combine:
            yield 0, Fold(self.spec, self.dtype, self.attrs, self.relaxations).accept(self.inputs)
            return
        pointwise = Pointwise(self.spec, self.dtype, result, self.attrs, self.relaxations)
        if not self.spec.is_elementwise:
            yield 0, within_limit(pointwise.accept(self.inputs), pointwise.declared_ulp)
            return
        for start, operands in self._chunks():
            yield start, within_limit(pointwise.accept(operands), pointwise.declared_ulp)

    def _chunks(self, scale: int = 1) -> Iterator[tuple[int, list[Array]]]:
        step = CHUNK * (16 if self.dtype in self.spec.slow_dtypes else scale)
        for start in range(0, prod(self.shape), step):
            yield start, [column[start : start + step] for column in self.columns]

    def best(self, result: DType) -> Iterable[tuple[int, Array]]:
        """An elementwise op's best values, in pieces. They are the same under every mode and relaxation."""
        if self.memo is not None and result in self.memo:
            return self.memo[result]
        spec, dtype = self.spec, self.dtype
        if spec.is_builtin and not spec.attrs and dtype is not BOOL and dtype.bits * len(self.inputs) <= 16:
            best = tabled(spec, dtype, result)
        else:
            best = Pointwise(spec, dtype, result, self.attrs, self.relaxations).best
        if self._is_constant(best):
            best = partial(_repeated, best([self.columns[0][:1]]))
        # With fewer temporaries than the sets have, more elements fit the cache.
        found = ((start, best(operands)) for start, operands in self._chunks(scale=2 if result.bits > 32 else 4))
        return found if self.memo is None else self.memo.setdefault(result, list(found))

    def _is_constant(self, best: Callable[[Sequence[Array]], Array]) -> bool:
        """A monotonic op rounds to one value between two that do, as `exp` does over most stretches of a sweep."""
        spec, x = self.spec, self.columns[0]
        if (
            x.size <= CHUNK
            or spec.turns is None
            or not spec.is_builtin
            or len(self.inputs) > 1
            or self.dtype is not FLOAT32
        ):
            return False
        low, high = ends = np.sort(x[[0, -1]])
        if any(low <= turn <= high for turn in (0, *spec.turns)) or np.not_equal(*best([ends])):
            return False
        return bool(low == x.min() and high == x.max())

    def reconsidered(self, result: DType, index: int) -> Accepted | None:
        """One element's set again, from multiprecision, if the fast tier only estimates this op."""
        if not self.spec.is_elementwise or self.dtype.kind != "float" or self.spec.result_attribute:
            return None
        pointwise = Pointwise(self.spec, self.dtype, result, self.attrs, self.relaxations, precise=True)
        if pointwise.reference.real or not pointwise.reference.precise:
            return None
        return pointwise.accept([column[index : index + 1] for column in self.columns])

    def rounded_once(self, result: DType) -> Array:
        if prod(self.shape) == 0:
            return np.empty(self.shape, result.numpy)
        if self.spec.shape in GATHERS:
            return gathered(self.spec.shape, self.inputs[0], self.inputs[1], self.attrs)
        if self._is_bounded:
            from .intervals.exact import structured_once

            return structured_once(self.spec, self.inputs, self.attrs)
        if self.spec.combine:
            fold = Fold(self.spec, self.dtype, self.attrs, self.relaxations, precise=True)
            return np.array(fold.accept(self.inputs).best).reshape(self.shape)
        pointwise = Pointwise(self.spec, self.dtype, result, self.attrs, self.relaxations)
        if not self.spec.is_elementwise:
            return pointwise.rounded_once(self.inputs).reshape(self.shape)
        return np.concatenate([pointwise.rounded_once(operands) for _, operands in self._chunks()]).reshape(self.shape)
