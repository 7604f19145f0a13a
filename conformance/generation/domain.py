"""Moves generated values into an op's domain, changing as few as it can."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.expressions import Expression
from ...spec.literals import widen
from .case import Case
from .layouts import repeated_axes
from .sampling import convert


def into_domain(case: Case) -> Case | None:
    """None if some element cannot be mended."""
    spec = case.spec
    for count, condition in enumerate(spec.domain[case.dtype], start=1):
        if (holds := _holds(case, [condition])).all():
            continue
        # Mending one condition must not break an earlier one.
        conditions = spec.domain[case.dtype][:count]
        holds = _holds(case, conditions) if count > 1 else holds
        for name in dict.fromkeys(reversed(condition.operands)):
            position = 0 if case.aliased and name == spec.inputs[1] else spec.inputs.index(name)
            if position == 0 and spec.index_position is not None:
                holds = condition(case.dtype, dict.fromkeys(condition.operands, widen(case.inputs[0])))
            case, holds = _mend(case, conditions, position, holds)
            if holds.all():
                break
        else:
            return None
    return case


def _holds(case: Case, conditions: Sequence[Expression]) -> Array:
    beside = case.spec.beside(case.inputs, {name for condition in conditions for name in condition.operands})
    return np.asarray(reduce(np.logical_and, (condition(case.dtype, beside) for condition in conditions)))


def _mend(case: Case, conditions: Sequence[Expression], position: int, holds: Array) -> tuple[Case, Array]:
    original, bad = case.inputs[position], _culprits(case, position, holds)
    for stand_in in _stand_ins(original, bad, case.dtype):
        values, at = case.inputs[position].copy(), np.flatnonzero(bad)
        values.put(at, stand_in(at))
        case = case.with_input(position, values).settled()
        if (holds := _holds(case, conditions)).all():
            break
        if position or case.spec.index_position is None:
            bad = _culprits(case, position, holds)
    return case, holds


def _culprits(case: Case, position: int, holds: Array) -> Array:
    """A mask over one operand: its elements that take part in a violation."""
    values = case.inputs[position]
    repeated = repeated_axes(case.layouts[position], values.ndim)
    if holds.shape == values.shape and not repeated:
        return ~holds
    bad = np.broadcast_to(~holds, np.broadcast_shapes(holds.shape, values.shape))
    bad = bad.any(axis=tuple(range(bad.ndim - values.ndim)))
    axes = {axis for axis, length in enumerate(values.shape) if length == 1}.union(repeated)
    return np.broadcast_to(np.any(bad, axis=tuple(axes), keepdims=True), values.shape)


def _stand_ins(values: Array, bad: Array, dtype: DType) -> Iterator[Callable[[Array], Array]]:
    """Each gives values for some flat positions."""
    if dtype.is_inexact:
        yield lambda at: -values.take(at)
    else:
        yield lambda at: np.where((old := values.take(at)) == 0, old + 3, ~old)
    if (good := values.take(np.flatnonzero(~bad))).size:
        yield lambda at: good.take(at % good.size)
    for constant in (1, 2, 0.5, 0, -1, -0.5, 100, -100):
        yield lambda _, constant=constant: convert(np.array(float(constant)), dtype)
    if dtype.is_inexact:
        yield lambda at: convert(np.geomspace(1e-3, 1e4, 97).take(at % 97), dtype)
