"""A bound on any weighted sum of a result's errors, which knows that two uses of a value are equal.

Each step is its tangent plus an error of its own: its rounding, its op's limit, and what the tangent misses within the
operands' intervals. So the sum's error is exactly the sum, over the steps, of adjoint times that error, and one reverse
pass bounds it. This is affine arithmetic (Comba and Stolfi, 1993), worked backwards.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import log
from typing import NamedTuple

import numpy as np

from ...spec.dtypes import FLOAT32, Array, DType, Shape
from ...spec.shapes import reduced_axes
from ..intervals.linear import operand_reach
from ..intervals.nominal import true_result
from ..numerics.reals import spacing
from ..references.slopes import SLOPES
from ..references.table import reference_of
from .derivatives import derivative
from .trace import Step, Trace

_MARGIN = 2
"""On the ops' own limits. A kernel may spend them on other steps than the formula's, such as x * s - mean * s."""


class _Errors(NamedTuple):
    """Bounds for each element of one step."""

    each_use: Array
    """What a kernel may get anew wherever it reads the value, as when it rounds one copy and not another."""
    shared: Array | float = 0
    is_cut: Array | None = None
    """Where `shared` is the whole interval's radius, and the operands' errors are not followed."""
    of_operands: Sequence[Array | float] = ()
    """What a matrix product may do to each operand as a whole."""


class FirstOrder:
    def __init__(self, trace: Trace) -> None:
        """Raises Unjudged."""
        self.trace, self._errors = trace, dict[Step, _Errors]()
        for step in trace.steps:
            if step.dtype.kind == "float":
                self._errors[step] = self._errors_of(step)

    def reach(self, output: Step, weights: Array) -> float:
        """The most that sum(weights * (result - true value)) can be."""
        adjoints, total = {output: weights}, _weighed(weights, self.when_stored(output))
        for step in reversed(self.trace.steps):
            if (adjoint := adjoints.pop(step, None)) is None:
                continue
            errors = self._errors[step]
            total += _weighed(adjoint, errors.shared)
            if errors.is_cut is not None:
                if errors.is_cut.all():
                    continue
                adjoint = np.where(errors.is_cut, 0, adjoint)
            for link, operand in step.links:
                extra = errors.of_operands[link.position] if errors.of_operands else 0
                if operand.is_exact and not (np.any(extra) or self._errors[operand].each_use.any()):
                    continue
                pulled = np.nan_to_num(link.pull(adjoint), nan=0, posinf=np.inf, neginf=-np.inf)
                if not (step.derivative and step.derivative.copies):
                    total += _weighed(pulled, self._errors[operand].each_use + extra)
                adjoints[operand] = adjoints.get(operand, 0) + _unbroadcast(pulled, operand.value.shape)
        return total if total == total else np.inf

    def when_stored(self, output: Step) -> Array:
        """The last step's own error. No bound for one element is smaller."""
        size, error = np.abs(output.value) + self.trace.radius(output), self._errors[output].each_use
        is_rounded = output.grid.precision <= output.dtype.precision and not output.is_exact
        error = error + self.trace.declared_limit(output, size)
        return error if is_rounded else error + _rounding(output, size, output.dtype)

    def _errors_of(self, step: Step) -> _Errors:
        radius, rule = self.trace.radius(step), step.derivative
        if step.is_exact or not step.operands:
            return _Errors(radius)
        size = np.abs(step.value) + radius
        rounding = np.where(radius == 0, 0, _rounding(step, size, step.grid))
        if rule and rule.copies:
            return self._of_copy(step, radius, size, rounding)
        if rule and rule.summation:
            own, remainder, of_operands = self._of_sum(step)
            own = own + self.trace.regrouping(step)
        elif rule and rule.slopes and SLOPES[str(step.spec and step.spec.reference)].shape != "irregular":
            (own, remainder), of_operands = self._of_elementwise(step, radius), ()
        else:
            return _Errors(rounding, radius, np.ones((), bool))
        is_cut = ~(own + remainder < radius)
        each_use, shared = rounding + np.where(is_cut, 0, own), np.where(is_cut, radius, remainder)
        return _Errors(each_use, shared, is_cut if is_cut.any() else None, of_operands)

    def _of_copy(self, step: Step, radius: Array, size: Array, rounding: Array) -> _Errors:
        assert step.applied
        node, spec, shape = step.applied.node, step.spec, step.value.shape
        # An exact operand has no link, but its interval may still hold a flushed zero, or a fused division's error.
        operands = [self._errors.get(x) for x in step.operands]
        moving = [at for at, errors in enumerate(operands) if errors and errors.each_use.any()]
        rule = step.derivative
        if any(step.operands[at].is_exact for at in moving):
            rule = derivative(step.applied, moving)
        assert rule
        pushed = (link.push(self._errors[step.operands[link.position]].each_use) for link in rule.links)
        each_use = np.broadcast_to(sum(pushed, np.zeros(())), shape)
        if node.op == "astype":
            source = step.operands[0]
            if node.input_ulp and step.rounding.is_wide:
                each_use = each_use + _MARGIN * node.input_ulp * spacing(size, step.rounding.working(step.dtype))
            is_finer = step.grid.precision >= source.grid.precision and step.grid.max >= source.grid.max
            each_use = each_use if is_finer and not node.input_ulp else each_use + rounding
        elif node.in_place or step.rounding.flushes or step.rounding.narrows(step.dtype):
            each_use = each_use + rounding
        if spec and spec.combine in ("larger", "smaller"):
            return _Errors(each_use, self._of_rivals(step), np.isinf(radius))
        is_cut = np.isinf(radius)
        for chooser in (x for x in step.operands if x.dtype.kind != "float"):
            unsure = self.trace.bounds[chooser].uncertain | (self.trace.bounds[chooser].low != chooser.value)
            is_cut = is_cut | (unsure if node.op == "where" else unsure.any())
        return _Errors(np.where(is_cut, rounding, each_use), np.where(is_cut, radius, 0), is_cut)

    def _of_rivals(self, step: Step) -> Array:
        """How far another element may get past the true maximum, or minimum."""
        assert step.applied and step.spec
        (link, operand), shape = next(step.links), step.value.shape
        x, axes = (
            self.trace.bounds[operand],
            reduced_axes(dict(step.applied.node.attrs).get("axis"), operand.value.ndim),
        )
        low, high = (x.low, x.high) if step.spec.combine == "larger" else (-x.high, -x.low)
        others = np.where(link.pull(np.ones(shape)) > 0, -np.inf, high).max(axes).reshape(shape)
        gap = np.maximum(others - link.push(low), 0)
        return np.where(np.isinf(self.trace.radius(step)), np.inf, np.where(np.isnan(gap), 0, gap))

    def _of_sum(self, step: Step) -> tuple[Array, Array | float, Sequence[Array | float]]:
        """The bound holds for any order, for sums that truncate, and for a running mean."""
        assert step.derivative and step.derivative.summation
        (count, summed, is_of_products), operands = step.derivative.summation, step.float_operands
        radii, extras = list(map(self.trace.radius, operands)), ()
        if step.spec and step.spec.shape == "matmul":
            extras = self._of_factors(step)
            radii = [radius + extra for radius, extra in zip(radii, extras, strict=True)]
        sizes = summed(*(np.abs(x.value) + radius for x, radius in zip(operands, radii, strict=True)))
        roundings = count + 8 + 6 * log(np.max(count, initial=1))
        grid = step.accumulator
        own = roundings * grid.eps * sizes + 2 * roundings**2 * step.rounding.underflow(grid)
        if is_of_products and not step.spec:  # A sparse product may round its terms.
            own = own + step.grid.eps * sizes + count * step.rounding.underflow(step.grid)
        return own, summed(*radii) if is_of_products else 0, extras

    def _of_factors(self, step: Step) -> list[Array | float]:
        """A kernel that scales one operand of a product may scale the other instead, and round that."""
        is_scaled = step.rounding.is_wide and not all(x.is_exact for x in step.operands)
        found = []
        for x in step.operands:
            reach = operand_reach(self.trace.bounds[x], not x.is_exact, step.rounding)
            found.append(reach + _rounding(step, np.abs(x.value), step.grid) if is_scaled and x.is_exact else reach)
        return found

    def _of_elementwise(self, step: Step, radius: Array) -> tuple[Array, Array]:
        """The op's limit, and the most that its tangent misses; the latter is infinite where corners do not tell."""
        assert step.spec and step.derivative
        spec, values = step.spec, [x.value for x in step.operands]
        boxes = [(x.low, x.high) for x in map(self.trace.bounds.__getitem__, step.operands)]
        boxes = [(np.minimum(low, x), np.maximum(high, x)) for (low, high), x in zip(boxes, values, strict=True)]
        varies = [low < high for low, high in boxes]
        own = remainder = swing = np.zeros(step.value.shape)
        is_zero_crossed = np.zeros((), bool)
        for corner in product(*(box[: 1 + bool(mask.any())] for box, mask in zip(boxes, varies, strict=True))):
            result = true_result(spec, corner)
            moves = zip(step.derivative.slopes, corner, values, strict=True)
            tangent = sum(np.where(end == x, 0, slope * (end - x)) for slope, end, x in moves)
            remainder = np.maximum(remainder, np.abs(result - step.value - tangent))
            own, swing = np.maximum(own, step.limit(corner, result)), np.maximum(swing, np.abs(result - step.value))
            is_zero_crossed = is_zero_crossed | (np.sign(result) != np.sign(step.value))
        if SLOPES[str(spec.reference)].shape != "convex":
            bends = [mask & (low <= 0) & (high >= 0) for mask, (low, high) in zip(varies, boxes, strict=True)]
            if reference_of(spec).turns:
                bends.append(boxes[0][1] - boxes[0][0] > 1)
            is_unknown = reduce(np.logical_or, bends, is_zero_crossed | (sum(varies) > 1))
            remainder = np.where(is_unknown, np.inf, remainder)
        # A fast division may give zero, which only its interval knows.
        further = np.maximum(radius - swing - _rounding(step, np.abs(step.value) + radius, step.grid), 0)
        further = np.maximum(further, self.trace.regrouping(step))
        return _MARGIN * own + _rounding(step, np.abs(step.value) + swing, FLOAT32) + further, remainder


def _rounding(step: Step, size: Array, grid: DType) -> Array:
    """To `grid`, perhaps by way of float32."""
    return np.where(size == 0, 0, grid.eps / 2 * (1 + grid.eps) * size + step.rounding.underflow(grid))


def _weighed(adjoint: Array, errors: Array | float) -> float:
    """An unbounded value counts only where the sum depends on it."""
    terms = np.abs(adjoint) * errors
    return float(np.sum(terms, where=terms == terms))


def _unbroadcast(x: Array, shape: Shape) -> Array:
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(axis for axis, n in enumerate(shape) if n == 1 != x.shape[axis]), keepdims=True)
