"""The size of the rounding errors that a correct kernel makes, from runs that round wherever it may.

Rounding is a function of the value, so equal and nearby values err alike, and their errors do not average out in a sum.
Each run therefore rounds for real, on a grid that it scales at random. The errors follow the program's derivatives.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import FLOAT16, FLOAT32, Array, DType
from ...spec.program import Slot
from ...spec.shapes import reduced_axes
from ..numerics.reals import spacing
from .trace import Step, Trace

_TYPICAL_GAP = 0.75
"""Between floats, as a share of epsilon times the value. The root mean square over a binade is 0.735."""
_WIDTH = 12**0.5
"""Of a uniform distribution, in standard deviations."""
_OF_A_LIMIT = 0.45
"""The standard deviation of an error that has only a limit, for both its own part and the part that all elements share.
An op that is always at its limit then has 1.6 times the expected error."""
_LONGEST_SUM = 0.1
"""In n u. Past it, an accumulator may stop growing, and its error is no longer small."""
_SHORT_CHAIN = 3
_OF_A_BIAS = 0.15
"""Of a gap. The limit on the mean error is several times the runs' own, so this admits half a gap."""
_REGROUPED = 8
"""How much more error other algebra may make, under fast_math."""


class _Source:
    """The errors that a kernel makes in one value."""

    def __init__(self, value: Array, grid: DType, rounded: Array | float, own: Array | float) -> None:
        """`rounded` and `own` are widths of uniform errors: from rounding it to `grid`, and from working it out."""
        self.value, self.grid, self.rounded, self.own = value, grid, rounded, own

    @cached_property
    def _prepared(self) -> tuple[Array, Array]:
        value, width = self.value.astype(np.float32), _in_quadrature(self.rounded, self.own).astype(np.float32)
        # Below the smallest normal the grid is even, as it is just above.
        sizes = np.abs(value) + np.float32(self.grid.smallest_normal)
        # A zero with no error would be scaled to a subnormal, which is slow.
        return np.where(width == 0, np.float32(1), sizes), np.copysign(width, value)

    def drawn(self, rng: Generator) -> Array:
        """The bits that the grid cuts off a scaled value are, as a signed number, its rounding error."""
        sizes, widths = self._prepared
        bits = np.asarray(sizes * np.float32(rng.uniform(0.7, 1.4))).view(np.int32)
        bits <<= 32 - max(FLOAT32.precision - self.grid.precision, 10)
        errors = bits.astype(np.float32)
        errors *= np.float32(2**-32)  # First, or a small width would underflow.
        errors *= widths
        return errors


class Noise:
    def __init__(self, trace: Trace) -> None:
        """Raises Unjudged."""
        self.trace = trace
        self._gain = _REGROUPED if trace.legal.rounding.algebra else 1
        self._sources, self._leans = dict[Step, _Source](), dict[Step, Array]()
        self._drifts, self._additions = dict[Step, Array](), dict[Step, int]()
        self._products = set[Step]()
        self._used, self._corrections = self._used_in_arithmetic(), _corrections(trace.steps)
        for step in trace.steps:
            if step.dtype.kind == "float" and (not step.is_exact or (self._gain > 1 and step in self._used)):
                self._add(step)
            elif not step.is_exact:  # A branch or an index may depend on rounding.
                trace.bounds  # noqa: B018

    def runs(self, count: int, rng: Generator) -> Iterator[dict[Slot, Array]]:
        """Each output's error before it is rounded to its dtype; NaN where errors need not be small."""
        for _ in range(count):
            changes: dict[Step, Any] = {}
            side = np.float32(rng.choice((-1, 1)))
            for step in self._sources:
                drift = side * self._drifts[step] if step in self._drifts else None
                changes[step] = _total([self._change(step, changes, rng), drift])
            yield {slot: self._at_output(step, changes, rng) for slot, step in self.trace.outputs.items()}

    def last_roundings(self, step: Step, count: int, rng: Generator) -> Iterator[Array]:
        source = _Source(step.value, step.dtype, spacing(step.value, step.dtype), 0)
        return (source.drawn(rng) for _ in range(count))

    def _change(self, step: Step, changes: dict[Step, Any], rng: Generator) -> Any:
        """What its operands' errors do to a step; None if nothing."""
        parts = []
        for link, operand in step.links:
            own = [changes.get(operand)]
            if operand in self._sources and not (step.derivative and step.derivative.copies):
                own.append(self._sources[operand].drawn(rng))
            if step.spec and step.spec.shape == "matmul" and step.rounding.keeps_ten_bits(step.dtype):
                own += self._cut_to_ten_bits(operand, rng)
            if (change := _total(own)) is not None:
                parts.append(link.push(change))
        if step in self._leans:
            parts.append(self._leans[step] * np.float32(rng.choice((-1, 1))))
        return _total(parts)

    def _cut_to_ten_bits(self, operand: Step, rng: Generator) -> list[Array]:
        gap = (_TYPICAL_GAP * FLOAT16.eps * operand.value).astype(np.float32)
        return [_Source(operand.value, FLOAT32, gap, 0).drawn(rng), gap * np.float32(rng.choice((-0.5, 0.5)))]

    def _at_output(self, step: Step, changes: dict[Step, Any], rng: Generator) -> Array:
        parts = [np.zeros(step.value.shape, np.float32), changes.get(step)]
        if source := self._before_storing.get(step):
            parts.append(source.drawn(rng))
        if np.any(limit := _OF_A_LIMIT * self.trace.declared_limit(step, step.value)):
            parts.append(limit * (rng.choice((-1, 1)) * np.sign(step.value) + rng.standard_normal(step.value.shape)))
        return _total(parts) * self._gain

    @cached_property
    def _before_storing(self) -> dict[Step, _Source]:
        """Each output's own errors, without the rounding to its dtype."""
        found = {}
        for step in self.trace.outputs.values():
            if source := self._sources.get(step):
                is_coarser = source.grid.precision < step.dtype.precision or self._gain > 1
                found[step] = _Source(step.value, source.grid, source.rounded * is_coarser, source.own)
        return found

    def _used_in_arithmetic(self) -> set[Step]:
        used = set[Step]()
        for step in reversed(self.trace.steps):
            is_copy = step.is_exact or (step.derivative and step.derivative.copies)
            if step in used or not is_copy:
                used.update(step.operands)
        return used

    def _add(self, step: Step) -> None:
        rule, value, grid = step.derivative, step.value, step.grid
        self._note_running_sum(step)
        self._note_bias(step)
        if rule and rule.copies:
            self._sources[step] = self._of_copy(step)
            return
        size, own, lean = np.abs(value), 0, 0
        if rule and rule.summation:
            own, lean, typical = _of_sum(step)
            size = np.maximum(size, typical) if step in self._used else size
            if step in self._corrections:
                lean = lean + _OF_A_LIMIT * np.copysign(_gap(np.abs(value), grid), value)
        elif rule and rule.slopes:
            limit = _OF_A_LIMIT * _limit_of(step)
            own, lean = _WIDTH * limit, limit * np.sign(value)
            if step.spec and step.spec.reference == "divide" and step.dtype is FLOAT16 is grid:
                own = own + _of_subnormal_reciprocal(*(x.value for x in step.operands))
        elif rule and step.spec and step.spec.combine in ("variance", "times") and step.spec.shape == "reduce":
            own, lean = _of_statistic(step)
        elif step.operands and not all(x.is_exact and x.dtype.kind != "float" for x in step.operands):
            own = _WIDTH * self.trace.radius(step)
            if rule:  # The radius holds its operands' errors.
                own = np.minimum(own, _WIDTH * grid.eps * size * (step.operands[-1].value.size + 1))
        if step.rounding.flushes:
            lean = lean + np.where(size < grid.smallest_normal, value, 0)
        rounded = 0.0 if step.dtype.is_storage else _gap(size, grid)  # A step function's radius is all its error.
        if not np.all(np.abs(lean) <= rounded / 64):
            self._leans[step] = np.where(np.isfinite(value), lean, 0).astype(np.float32)
        self._sources[step] = _Source(value, grid, *_where_finite(value, rounded, own))

    def _note_running_sum(self, step: Step) -> None:
        """Steps that are alike round one way, turn after turn, so all the later additions of a chain share a sign."""
        name = step.spec and step.spec.reference
        is_addition = name in ("add", "subtract")
        if is_addition or name == "multiply" or (step.derivative and step.derivative.copies):
            self._additions[step] = is_addition + max(self._additions.get(x, 0) for x in step.operands)
            if is_addition and self._additions[step] > _SHORT_CHAIN:
                gap = np.nan_to_num(_gap(np.abs(step.value), step.grid))
                self._drifts[step] = np.copysign(_OF_A_LIMIT * gap, step.value).astype(np.float32)

    def _note_bias(self, step: Step) -> None:
        """One number that is added to many rounded products loses the same low bits in each."""
        is_copy = step.derivative and step.derivative.copies
        follows = not self._products.isdisjoint(step.operands)
        if (step.spec and step.spec.shape == "matmul") or (is_copy and follows):
            self._products.add(step)
        is_addition = step.spec and step.spec.reference in ("add", "subtract")
        if is_addition and follows and any(x.value.size < step.value.size for x in step.operands):
            gap = np.nan_to_num(_gap(np.abs(step.value), step.grid))
            self._drifts.setdefault(step, np.copysign(_OF_A_BIAS * gap, step.value).astype(np.float32))

    def _of_copy(self, step: Step) -> _Source:
        assert step.applied
        node, value = step.applied.node, step.value
        sources = [(link, self._sources[x]) for link, x in step.links if x in self._sources]
        grid = min([x.grid for _, x in sources], key=lambda each: each.precision, default=step.grid)
        rounded = sum(link.push(np.asarray(x.rounded, np.float32)) for link, x in sources)
        own = sum(link.push(np.asarray(x.own, np.float32)) for link, x in sources if np.any(x.own))
        if node.input_ulp and step.rounding.is_wide:
            own = own + _WIDTH * _OF_A_LIMIT * node.input_ulp * spacing(value, step.rounding.working(step.dtype))
        elif (node.op == "astype" or node.in_place) and step.grid.precision < grid.precision:
            grid, rounded, own = step.grid, _gap(np.abs(value), step.grid), _in_quadrature(rounded, own)
        elif node.op == "astype" and not sources:
            rounded = _gap(np.abs(value), step.grid)
        if node.op == "where" and not (condition := step.operands[0]).is_exact:
            own = own + np.where(self.trace.bounds[condition].uncertain, _WIDTH * self.trace.radius(step), 0)
        elif any(x.dtype.is_integer and not x.is_exact and self.trace.bounds[x].uncertain.any() for x in step.operands):
            own = own + _WIDTH * self.trace.radius(step)
        return _Source(value, grid, *_where_finite(value, rounded, own))


def _corrections(steps: list[Step]) -> set[Step]:
    """The sums of products that are subtracted from something, as in the gradient of a softmax.

    Flash attention takes them from its rounded output. Where that is alike in all rows, so are their errors.
    """
    subtracted = (step.operands[1] for step in steps if step.spec and step.spec.reference == "subtract")
    sums = (x for x in subtracted if x.spec and x.spec.shape == "reduce" and x.spec.combine == "plus")
    return {x for x in sums if (spec := x.operands[0].spec) and spec.reference == "multiply"}


def _where_finite(value: Array, *widths: Any) -> Sequence[Any]:
    """0 elsewhere. The results may still need broadcasting."""
    is_finite = np.isfinite(value)
    return widths if is_finite.all() else [np.where(is_finite, x, 0) for x in widths]


def _in_quadrature(x: Array | float, y: Array | float) -> Array:
    """As `np.hypot`, which is slower. Most steps have no error of their own, and then `y` is 0."""
    if not np.any(y):
        return np.abs(np.asarray(x, np.float64))
    return np.asarray(np.sqrt(np.square(x, dtype=np.float64) + np.square(y, dtype=np.float64)))


def _total(parts: list[Any]) -> Any:
    given = [part for part in parts if part is not None]
    return sum(given[1:], given[0]) if given else None


def _gap(size: Array, grid: DType) -> Array:
    """The width of a value's rounding error; NaN near the end of the range, where it may overflow."""
    gap = np.maximum(_TYPICAL_GAP * grid.eps * size, np.minimum(_WIDTH * size, grid.smallest_subnormal))
    return gap if size.max(initial=0) < grid.max / 2 else np.where(size < grid.max / 2, gap, np.nan)


def _limit_of(step: Step) -> Array | float:
    """Of an elementwise op. The zero that a mask makes is exact, and subnormal errors there would slow every run."""
    operands = [x.value for x in step.operands]
    limit = step.limit(operands, step.value)
    if not np.any(limit) or step.value.all():
        return limit
    is_masked = (step.value == 0) & ((operands[0] == 0) | (operands[0] == -np.inf))
    return np.where(is_masked & (limit < FLOAT32.smallest_normal), 0, limit)


def _of_subnormal_reciprocal(x: Array, y: Array) -> Array | float:
    """For x * (1 / y) in float16, as in a softmax over a vocabulary."""
    is_large = np.abs(y) * FLOAT16.smallest_normal > 1
    return is_large * np.abs(x) * FLOAT16.smallest_subnormal if is_large.any() else 0


def _of_sum(step: Step) -> tuple[Array, Array, Array]:
    """The width of its own error; the error that such sums share; and the size that it would have without luck.

    In the worst order, the partial sums are half of sum(|x|), and their errors grow as sqrt(n). Terms that are alike
    or tiny all round one way, which grows as n, and so does truncation. A kernel that regroups a sum, as flash
    attention's backward pass does, errs in proportion to the last figure even where the sum itself cancels.
    """
    assert step.derivative and step.derivative.summation
    (count, summed, is_of_products), value = step.derivative.summation, step.value
    sizes = summed(*(np.abs(np.nan_to_num(x.value, posinf=0, neginf=0)) for x in step.float_operands))
    truncates = is_of_products and step.rounding.truncates(step.operands[0].dtype)
    unit = step.accumulator.eps / 2 * (1 + truncates)
    one_way = 1 if truncates else np.divide(np.abs(value), sizes, out=np.zeros(value.shape), where=sizes > 0)
    own = 0.25 * unit * np.sqrt(count + 16) * sizes + np.sqrt(count) * step.rounding.underflow(step.accumulator)
    if is_of_products and not step.spec:  # A sparse product may round its terms.
        own = own + step.grid.eps * sizes / np.sqrt(np.maximum(count, 1))
    is_small = (count * unit < _LONGEST_SUM) & (sizes < step.accumulator.max / 2)
    lean = 0.25 * count * unit * one_way * value
    return np.where(is_small, _WIDTH * own, np.nan), lean, sizes / np.sqrt(np.maximum(count, 1))


def _of_statistic(step: Step) -> tuple[Array, Array]:
    """As `_of_sum`, for a variance, which an offset makes worse, or a product, which may leave the range on the way."""
    assert step.applied and step.spec
    x, value, grid = step.operands[0].value, step.value, step.accumulator
    axes = reduced_axes(dict(step.applied.node.attrs).get("axis"), x.ndim)
    count, unit = x.size / max(value.size, 1), grid.eps / 2
    if step.spec.combine == "variance":
        squares = np.square(x).mean(axes).reshape(value.shape)
        own = unit * np.sqrt(count + 16) * np.sqrt(squares * value) + (count * unit) ** 2 * squares
        own, is_in_range = own + step.rounding.underflow(grid), squares * count**2 < grid.max / 2
    else:
        own = unit * np.sqrt(count) * np.abs(value)
        is_in_range = np.abs(np.log2(np.abs(x))).sum(axes).reshape(value.shape) < grid.max_exponent - 1
    return np.where(is_in_range & (count * unit < _LONGEST_SUM), _WIDTH * own, np.nan), 0.25 * count * unit * value
