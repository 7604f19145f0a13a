"""Runs a program to find the results that come of a value outside the normal range, for `finite_inputs`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT32, Array, DType
from ...spec.op import OpSpec
from ...spec.primitives import PRIMITIVES
from ...spec.program import Node, Program
from ...spec.relaxations import Relaxations
from ...spec.shapes import SCATTERS
from . import pointwise
from .bounds import Bounds, nearest
from .interpreter import Interpreter
from .nominal import in_float64
from .rounding import Rounding
from .sparse import Csr

_ROOMY = 2.0**48
"""No partial sum of terms under this size, or of their products, overflows float32."""
_ADDING = ("plus", "minus", "mean", "variance")


class _Value(NamedTuple):
    """Of one node, before it is checked for underflow."""

    nominal: Array
    is_outside: Array | None
    """Where it overflowed, is NaN, or comes of a marked operand; None for nowhere."""
    has_vanished: Array | None = None
    """Where it is zero only because float64 underflowed too."""


class RangeInterpreter(Interpreter):
    """Holds each value as one number, or as anything at all once it has left the range.

    The interval rules then carry that mark to just the results that depend on it. The commonest ops are worked out in
    float64 instead, since the generator may ask about one case a dozen times.
    """

    def __init__(
        self, program: Program, ops: Mapping[str, OpSpec], most: float, is_pointwise: bool, flushes: bool
    ) -> None:
        """With `flushes`, what underflows counts as zero."""
        super().__init__(program, ops, Rounding(Relaxations(mode="fused")), most=most)
        self.is_pointwise, self.flushes, self.has_underflow = is_pointwise, flushes, False

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        primitive = PRIMITIVES.get(node.op)
        if node.op == "sort_axis":  # An index that a tie leaves open has not left the range.
            node = replace(node, attrs=(*node.attrs, ("stable", True)))
        if node.is_kink:  # Nor has a subgradient.
            node = replace(node, is_kink=False)
        if primitive and not primitive.sums and node.op not in ("astype", "constant"):
            return super().node(node, args)
        gives = DTYPES[node.result_dtype or node.dtype]
        if value := self._in_float64(node, args, gives):
            return self._marked(node, value, gives)
        args = [x.anything_where(x.uncertain) if isinstance(x, Bounds) and not x.is_point else x for x in args]
        result = super().node(node, args)
        if not isinstance(result, Bounds) or result.dtype.kind != "float":
            return result
        if node.op == "constant":
            return Bounds.of(result.nominal, result.dtype)
        operands = [x.values if isinstance(x, Csr) else x for x in args]
        return self._marked(node, self._from_bounds(node, operands, result), result.dtype)

    def _is_elementwise(self, node: Node) -> bool:
        return node.op == "astype" if node.op in PRIMITIVES else self.ops[node.op].is_elementwise

    def _from_bounds(self, node: Node, args: Sequence[Bounds], x: Bounds) -> _Value:
        is_elementwise, masks = self._is_elementwise(node), [~np.isfinite(each.low) & ~each.uncertain for each in args]
        is_masked = reduce(np.logical_or, masks if is_elementwise else map(np.any, masks))
        outside = x.nan_flags | (~(np.isfinite(x.low) & np.isfinite(x.high)) & ~(is_masked & ~x.uncertain))
        if not is_elementwise:
            return _Value(x.nominal, outside)
        return _Value(x.nominal, reduce(np.logical_or, (each.uncertain for each in args), outside), x.low < x.high)

    def _in_float64(self, node: Node, args: Sequence[Any], gives: DType) -> _Value | None:
        if gives.kind != "float" or gives.is_storage or node.form != "tensor" or node.operand_of:
            return None
        spec, highest = self.spec_of(node), min(gives.max, self.rounding_at(node).narrowest(gives).max)
        if node.op == "astype" and args[0].dtype.kind == "float":
            return _Value(args[0].nominal, _outside_of_elementwise(args, args[0].nominal, highest))
        if not spec or spec.domain.get(args[0].dtype):
            return None
        if not spec.is_elementwise:
            return _of_structured(spec, args, dict(node.attrs), highest)
        if (value := in_float64(spec, args, dict(node.attrs))) is None:
            return None
        return _Value(value, _outside_of_elementwise(args, value, highest), self._vanished(node, spec, args, value))

    def _vanished(self, node: Node, spec: OpSpec, args: Sequence[Bounds], value: Array) -> Array | None:
        """A true zero has no range around it. One that comes of a sum, a zero or an infinity is always true."""
        if spec.reference in ("add", "subtract") or value.all():
            return None
        zeros = np.array(value == 0)
        for x in args:
            zeros &= (x.nominal != 0) & np.isfinite(x.low)
        if not zeros.any():
            return None
        operands = [Bounds.of(np.broadcast_to(x.nominal, value.shape)[zeros], x.dtype) for x in args]
        bounds = pointwise.elementwise(spec, operands, dict(node.attrs), self.rounding_at(node))
        zeros[zeros.copy()] = bounds.low < bounds.high
        return zeros

    def _marked(self, node: Node, value: _Value, dtype: DType) -> Bounds:
        # A 16-bit kernel computes in float32, and a float16 softmax of any real row has subnormal results.
        grid, op = FLOAT32 if dtype.bits < 32 else dtype, self.spec_of(node)
        adds = not self._is_elementwise(node) and (not op or op.combine in _ADDING or op.shape == "matmul")
        # Terms that underflow matter in a sum that is this small.
        size, lowest = np.abs(value.nominal), grid.smallest_normal * (2 / grid.eps if adds else 1)
        held, outside = nearest(value.nominal, grid), value.is_outside
        underflows = (size < lowest) & (size > 0 if value.has_vanished is None else (size > 0) | value.has_vanished)
        if underflows.any():
            self.has_underflow = True
            held = np.where(underflows, value.nominal * (not self.flushes), held)
            if self.is_pointwise:
                outside = underflows if outside is None else outside | underflows
        x = Bounds.of(held, dtype)
        return x if outside is None else x.anything_where(np.broadcast_to(outside, x.shape))


def _largest(values: Array) -> float:
    """NaN if any is."""
    return max(values.max(initial=0), -values.min(initial=0))


def _outside_of_elementwise(args: Sequence[Bounds], value: Array, highest: float) -> Array | None:
    """An infinity that the formula writes, as a mask is, may be passed on."""
    masks = [x.uncertain for x in args if not x.is_point]
    if not _largest(value) <= highest:
        is_masked = reduce(np.logical_or, (~np.isfinite(x.nominal) for x in args))
        masks.append(~(np.abs(value) <= highest) & ~is_masked)
    return reduce(np.logical_or, masks) if masks else None


def _of_structured(spec: OpSpec, args: Sequence[Bounds], attrs: Mapping[str, Any], highest: float) -> _Value | None:
    """None where only the op's interval rule can tell whether a partial sum overflows."""

    def of(values: Mapping[int, Array]) -> Array | None:
        operands = [Bounds.of(values[at], x.dtype) if at in values else x for at, x in enumerate(args)]
        return in_float64(spec, operands, attrs)

    floats = {at: x for at, x in enumerate(args) if x.dtype.kind == "float"}
    values = {at: x.nominal if x.is_point else np.where(x.uncertain, 0, x.nominal) for at, x in floats.items()}
    is_extreme = spec.combine in ("larger", "smaller")
    if not (is_extreme or all(_largest(x) < _ROOMY for x in values.values())) or (value := of(values)) is None:
        return None
    size = np.abs(value)
    if spec.shape in SCATTERS and highest < _ROOMY:  # It may add in float16, and the terms of one sign first.
        sizes = of({0: np.abs(values[0]), 2: np.abs(values[2]) * (-1 if spec.combine == "minus" else 1)})
        size = (size + sizes) / 2
    outside = (size > highest) & np.isfinite(size)
    if not all(x.is_point for x in floats.values()):
        marks = of({at: np.where(x.uncertain, np.nan, 1) for at, x in floats.items()})
        assert marks is not None
        outside = outside | np.isnan(marks)
    return _Value(value, outside)
