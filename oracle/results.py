"""One array that a call leaves behind, and the way to its accepted sets.

There are two rules. The interpreter's bounds serve any program. One op on inputs that are points has sets that are
tighter and faster to find.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ..spec.dtypes import BOOL, FLOAT64, Array, DType, Shape, dtype_of
from ..spec.literals import show_number
from ..spec.op import OpSpec
from ..spec.program import Slot, slot_in_words
from ..spec.relaxations import Relaxations
from ..spec.shapes import GATHERS, SCATTERS, result_shape
from .intervals.bounds import Bounds, greatest, least, nearest
from .intervals.rounding import Rounding, stored
from .intervals.structured import structured
from .numerics.reals import Float64Real
from .sets.accepted import Accepted, Intervals, Ranges, span_where
from .sets.declared import as_declared
from .sets.elementwise import Pointwise, tabled, untouched
from .sets.folds import Fold
from .sets.groups import gathered
from .sets.integer_limits import within_limit

CHUNK = 1 << 14
"""Elements judged at a time, so that the float64 temporaries stay in cache."""
ONLY_RESULT: Slot = 0, "the result", ""
"""The slot of a lone output that is an array."""

Memo = dict[Any, Any]
"""Keeps accepted sets, for other evaluations of the same inputs."""


def accepted_sets(x: Bounds) -> Accepted:
    """For bounds that are already rounded to their dtype."""
    low, high, dtype = x.low.ravel(), x.high.ravel(), x.dtype
    if x.is_point:
        return Intervals(dtype, low.astype(dtype.numpy, copy=False))
    nominal = x.nominal.reshape(-1)
    if dtype.kind != "float":
        return Ranges(dtype, np.clip(nominal, low, high).astype(dtype.numpy, copy=False), low, high)
    rounded = nearest(nominal, dtype)
    best = least(greatest(low, rounded, ufunc=np.fmax), high)
    spans = [(low, high)]
    if x.maybe_nan is not None:
        nan = x.maybe_nan.reshape(-1)
        spans = [(low, np.where(nan & (high == np.inf), np.nan, high)), span_where(nan, np.nan, np.nan)]
    truth = None if dtype.bits == 64 else Float64Real(np.where(best == rounded, nominal, best))
    return Intervals(dtype, best.astype(dtype.numpy), spans, truth)


class Result(ABC):
    spec: OpSpec
    inputs: Sequence[Array]
    slot: Slot
    shape: Shape
    dtypes: tuple[DType, ...]
    """Those that it may have; the usual one last."""

    @abstractmethod
    def accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        """Accepted sets for consecutive pieces of the flattened result, each with where it starts."""

    @abstractmethod
    def place(self, index: int) -> str:
        """Names an element of the flattened result."""

    def reconsidered(self, result: DType, index: int) -> Accepted | None:
        """One element's set again, from multiprecision, if the fast tier only estimates it."""
        return None

    def wraps(self, result: DType, at: Array) -> Array | bool:
        """Whether each of these elements is an integer whose exact value is past the range, where that is known."""
        return False

    def is_held_wide(self, result: DType) -> bool:
        """Whether it is in 64 bits whatever its precision, as a record or a Python number is."""
        return False

    @property
    def label(self) -> str:
        return slot_in_words(self.slot)

    @cached_property
    def columns(self) -> list[Array]:
        """For a pointwise op, each operand's value at each element of the flattened result."""
        shape = self.shape
        return [(x if x.shape == shape else np.broadcast_to(x, shape)).ravel() for x in self.inputs]

    def operands_at(self, index: int) -> str:
        pairs = zip(self.spec.inputs, self.columns, strict=True)
        return ", ".join(f"{name}={show_number(column[index], dtype_of(column))}" for name, column in pairs)

    def _position(self, index: int) -> str:
        return ", ".join(map(str, np.unravel_index(index, self.shape)))


@dataclass
class BoundedResult(Result):
    spec: OpSpec
    inputs: Sequence[Array]
    slot: Slot
    choices: Sequence[Bounds]
    """One for each of its dtypes."""
    integer_ulps: float = 0
    """A declared limit, which the bounds hold already if they are of floats."""
    relaxations: Relaxations = field(default_factory=Relaxations)
    follows_choices: bool = False
    """Its sets hold for the indices that the kernel chose among ties, and others would have had other sets."""

    def __post_init__(self) -> None:
        self.shape, self.dtypes = self.choices[-1].shape, tuple(each.dtype for each in self.choices)

    @cached_property
    def usual(self) -> Accepted:
        return self._sets(self.choices[-1])

    def _sets(self, x: Bounds) -> Accepted:
        return as_declared(within_limit(accepted_sets(x), self.integer_ulps), self.relaxations)

    def accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        if 0 not in self.shape:
            chosen = self.choices[self.dtypes.index(result)]
            yield 0, self.usual if chosen is self.choices[-1] else self._sets(chosen)

    def place(self, index: int) -> str:
        place = f"element [{self._position(index)}] of {self.label}" if self.shape else self.label
        return f"{place}, given the kernel's other choices among ties," if self.follows_choices else place

    def is_held_wide(self, result: DType) -> bool:
        return result.bits == 64 and all(dtype_of(x) is not result for x in self.inputs)


@dataclass
class PointResult(Result):
    """Its sets are worked out only when they are asked for."""

    spec: OpSpec
    dtype: DType
    inputs: Sequence[Array]
    attrs: Mapping[str, Any]
    relaxations: Relaxations
    memo: Memo | None = None

    def __post_init__(self) -> None:
        self.slot, self.dtypes = ONLY_RESULT, self.spec.results_for(self.dtype, self.attrs)
        self.shape = result_shape(self.spec.shape, [x.shape for x in self.inputs], self.attrs)

    def place(self, index: int) -> str:
        place = f"result[{self._position(index)}]" if self.shape else self.label
        return f"{place} for {self.operands_at(index)}" if self.spec.is_elementwise else place

    @property
    def _is_bounded(self) -> bool:
        """Whether the op is judged as a program of one node is. `Fold` gives the other folds sets with gaps."""
        spec = self.spec
        if not spec.combine or spec.shape in SCATTERS:
            return False
        narrows = self.relaxations.mode == "low_precision" and spec.has_cell(self.dtype, "low_precision")
        return narrows or spec.shape != "reduce" or spec.combine in ("mean", "variance")

    def accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        return ((start, as_declared(sets, self.relaxations)) for start, sets in self._remembered(result))

    def _remembered(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        """Without `abs_error`, which is therefore no part of the key."""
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
            yield 0, untouched(self.dtype, chosen.ravel(), self.relaxations)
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
        # With fewer temporaries than the sets have, more elements fit the cache.
        found = ((start, best(operands)) for start, operands in self._chunks(scale=2 if result.bits > 32 else 4))
        return found if self.memo is None else self.memo.setdefault(result, list(found))

    def reconsidered(self, result: DType, index: int) -> Accepted | None:
        if not self.spec.is_elementwise or self.dtype.kind != "float" or self.spec.result_attribute:
            return None
        pointwise = Pointwise(self.spec, self.dtype, result, self.attrs, self.relaxations, precise=True)
        if pointwise.reference.real or not pointwise.reference.precise:
            return None
        return as_declared(pointwise.accept([column[index : index + 1] for column in self.columns]), self.relaxations)

    def wraps(self, result: DType, at: Array) -> Array | bool:
        spec = self.spec
        is_arithmetic = (spec.is_elementwise or spec.combine) and not spec.result_attribute
        if not (is_arithmetic and result.is_integer and self.dtype.is_integer and FLOAT64 in spec.dtypes):
            return False
        given = [column[at] for column in self.columns] if spec.is_elementwise else self.inputs
        inputs = [x if n in spec.signature.index_positions else x.astype(np.float64) for n, x in enumerate(given)]
        floats = PointResult(spec, FLOAT64, inputs, self.attrs, Relaxations())
        exact = np.concatenate([sets.best for _, sets in floats.accepted(floats.dtypes[-1])])
        exact = exact if spec.is_elementwise else exact[at]
        return ~((result.min <= exact) & (exact <= result.max))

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
