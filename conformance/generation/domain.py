"""Moves generated values into an op's domain, changing as few as it can."""

from collections.abc import Iterator

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.expressions import Expression
from ...spec.literals import widen
from .case import Case
from .layouts import repeated_axes
from .palette import convert


def into_domain(case: Case) -> Case | None:
    spec = case.spec
    repaired = False
    for condition in spec.domain[case.dtype]:
        for name in dict.fromkeys(reversed(condition.operands)):
            position = spec.inputs.index(name)
            if (bad := _violations(case, condition, position)) is None:
                break
            target = 0 if case.aliased and position == 1 else position
            for stand_in in _stand_ins(case.inputs[target], bad, case.dtype):
                case = case.with_input(target, np.where(bad, stand_in, case.inputs[target])).settled()
                repaired = True
                if (bad := _violations(case, condition, position)) is None:
                    break
    return None if repaired and spec.outside_domain(case.dtype, case.inputs).any() else case


def _violations(case: Case, condition: Expression, position: int) -> Array | None:
    """A mask over one operand: its elements that take part in a violation."""
    beside = case.spec.beside(case.inputs)
    holds = condition(case.dtype, {name: widen(beside[name]) for name in condition.operands})
    if holds.all():
        return None
    values = case.inputs[position]
    if position == 0 and case.spec.index_position is not None:
        return np.logical_not(condition(case.dtype, dict.fromkeys(condition.operands, widen(values))))
    bad = np.broadcast_to(~holds, np.broadcast_shapes(holds.shape, values.shape))
    bad = bad.any(axis=tuple(range(bad.ndim - values.ndim)))
    spread = {axis for axis, length in enumerate(values.shape) if length == 1}
    axes = spread.union(repeated_axes(case.layouts[position], values.ndim))
    return np.broadcast_to(bad.any(axis=tuple(axes), keepdims=True), values.shape)


def _stand_ins(values: Array, bad: Array, dtype: DType) -> Iterator[Array]:
    yield np.asarray(-values if dtype.is_inexact else ~values)
    if (good := values[~bad]).size:
        yield np.resize(good, values.shape)
    for constant in (1, 2, 0.5, 0, -1, -0.5, 100, -100):
        yield convert(np.array(float(constant)), dtype)
    if dtype.is_inexact:
        yield convert(np.resize(np.geomspace(1e-3, 1e4, 97), values.shape), dtype)
