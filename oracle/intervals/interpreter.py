"""Runs a program on bounds."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from itertools import product
from typing import Any

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT64, INT64, Array, DType
from ...spec.errors import SpecError, UsageError
from ...spec.literals import to_widened
from ...spec.op import OpSpec
from ...spec.primitives import COMPARISONS, PRIMITIVES, SUMMARIES
from ...spec.program import Node, Program
from ...spec.tables import table_values
from ..sets.accepted import either_zero
from . import movement, ordering, pointwise, sparse, uses
from .averages import averages, within_range
from .bounds import Bounds, Invalid, Unjudged, moved
from .choices import Choices
from .extents import Oversized, elements_of
from .factors import ReorderedFactors
from .normwise import Convolutions
from .rounding import Rounding, or_zero_where
from .structured import structured

MAX_ITERATIONS = 1000
_PYTHON = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "divide": operator.truediv,
    "ratio": operator.truediv,
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
    "pow": lambda x, y: x**y if isinstance(x, float) or y < 64 or abs(x) < 2 else math.inf,
}


@dataclass(frozen=True)
class Record:
    op: str
    tag: str
    step: int
    value: Bounds


class Interpreter:
    def __init__(
        self, program: Program, ops: Mapping[str, OpSpec], rounding: Rounding, forgets: bool = True, most: float = 0
    ) -> None:
        """Unless it `forgets` them to save memory, `values` ends up with every intermediate.

        If `most` is given, it raises Oversized in place of making a value of more elements.
        """
        rounding = replace(rounding, normalises=program.normalises)
        self.program, self.ops, self.rounding, self.forgets, self.most = program, ops, rounding, forgets, most
        self.values: dict[str, Any] = {}
        self.records: list[Record] = []
        self.rivals: dict[str, Bounds] = {}
        """A result again, in the other dtype that it may have."""
        self._iterations = 0
        self.factors = ReorderedFactors(program, ops, rounding)
        self._tops: dict[str, Bounds] = {}
        self._convolutions = Convolutions(program, rounding)
        self.choices = Choices(program, ops)
        self.picks: Mapping[str, ordering.Picks] = {}
        """By the name of chosen indices, those that a kernel returned."""

    def run(self, inputs: Iterable[Bounds]) -> None:
        self.values = {given.name: x for given, x in zip(self.program.inputs, inputs, strict=True)}
        for node, dead in zip(self.program.nodes, uses.dying(self.program.text), strict=True):
            self._block([node])
            if self.forgets:
                for name in dead:
                    self.values.pop(name, None)

    def _block(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            # A loop's condition has no value until its first block has run.
            args = [] if node.blocks else [self.values[name] for name in node.args]
            try:
                elements = 1 if node.op == "constant" else elements_of(node, args, self.ops)
                if self.most and elements > self.most:
                    raise Oversized(node.result, elements)
                made = self._convolutions.widened(node, args, self.node(node, args))
                self.choices.follow(node, args, made, lambda move, numbers: RULES[move.op](self, move, numbers))
            except (Unjudged, SpecError):
                raise
            except ValueError as error:
                # NumPy limits the rank and the lengths of what a move makes. Anything else but a UsageError is a
                # fault of the oracle's own, which must not pass for invalid input.
                if not isinstance(error, UsageError) and not (node.op in PRIMITIVES and PRIMITIVES[node.op].moves):
                    raise
                raise Invalid(f"{node.op}: {error}") from None
            if node.later_results:
                self.values.update(zip(node.results, made, strict=True))
            elif node.result:
                self.values[node.result] = made

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        """Its result, or a tuple if it has several."""
        if rule := RULES.get(node.op):
            return rule(self, node, args)
        rounding = self.rounding_at(node)
        if node.form == "number" and DTYPES[node.dtype].bits == 64:
            if (number := _as_python_would(node.op, args)) is not None:
                return number
            if node.result in self.program.outputs:
                rounding = Rounding(replace(rounding.relaxations, mode="graph"))
        if rounding.is_wide and node.result in uses.last_nodes(self.program.text):
            rounding = replace(rounding, is_last=True)
        result = self._op(node, self.ops[node.op], args, rounding)
        if node.in_place and rounding.relaxations.is_precise and result.dtype.kind == "float":
            result = rounding.result(result)  # Even what it only copies was held in float32 until now.
        return self.factors.widened(node, args, result, rounding)

    def rounding_at(self, node: Node) -> Rounding:
        return self.rounding.at(node, self.program.forms)

    def spec_of(self, node: Node) -> OpSpec | None:
        """None for a primitive."""
        return None if node.op in RULES else self.ops[node.op]

    def _holds(self, node: Node) -> bool:
        condition = self.values[node.args[0]].certain(f"the condition of the {node.op}")
        if condition.size != 1:
            raise Invalid(f"the condition of the {node.op} has the shape {condition.shape}, not one element")
        return bool(condition.item())

    def _if(self, node: Node, args: Sequence[Any]) -> None:
        self._block(node.blocks[0 if self._holds(node) else 1])

    def _while(self, node: Node, args: Sequence[Any]) -> None:
        self._block(node.blocks[0])
        while self._holds(node):
            self._iterations += 1
            if self._iterations > MAX_ITERATIONS:
                raise Unjudged(f"the loops are past the limit of {MAX_ITERATIONS:,} iterations")
            self._block((*node.blocks[1], *node.blocks[0]))

    def _constant(self, node: Node, args: Sequence[Any]) -> Bounds:
        value = dict(node.attrs)["value"]
        x = _literal(value, repr(value), DTYPES[node.dtype], self.rounding_at(node))
        return x.with_ends(x.low, x.high)  # Its own, since rules take one object for one value.

    def _astype(self, node: Node, args: Sequence[Bounds]) -> Bounds:
        x, to, is_number = args[0], DTYPES[dict(node.attrs)["to"]], self.program.forms[node.args[0]] == "number"
        if node.operand_of:
            return x.anything_where(self.outside_domain(node, x))
        if node.any_zero_sign:
            return x.between(*either_zero(x.low, x.high))
        if node.input_ulp:
            return self.rounding.moved_operand(x, node.input_ulp, node.moved_below)
        if is_number and to.is_integer and not to.min <= x.certain("a number").item() <= to.max:
            raise Unjudged(f"the number {x.low} is outside the range of {to}")
        return pointwise.converted(x, to, self.rounding_at(node))

    def outside_domain(self, node: Node, x: Bounds) -> Array:
        """Where a called composite may get a value that it is not defined for: at an end, a zero or a NaN."""
        (op, name), outside = node.operand_of, np.zeros(x.shape, bool)
        values = [x.low]
        if not x.is_point:
            values += [x.high, x.nominal, np.where((x.low < 0) & (x.high > 0), 0, x.low)]
        if x.maybe_nan is not None:
            values.append(np.where(x.maybe_nan, np.nan, x.low))
        for condition, value in product(self.ops[op].domain_of(name, x.dtype), values):
            outside |= np.logical_not(condition(x.dtype, {name: value}))
        return outside

    def _sort(self, node: Node, args: Sequence[Bounds]) -> tuple[Bounds, Bounds]:
        count, picks = args[1].number("a count"), self.picks.get(node.results[1])
        return ordering.sort(args[0], count, dict(node.attrs), picks, self.rounding.flushes)

    def _summary(self, node: Node, args: Sequence[Bounds]) -> None:
        self.records.append(Record(node.op, dict(node.attrs)["tag"], args[1].number("a step"), args[0]))

    def _csr_matvec(self, node: Node, args: Sequence[Any]) -> Bounds:
        return sparse.matvec(args[0], args[1], self.ops["multiply"], self.rounding_at(node))

    def _csr_sum(self, node: Node, args: Sequence[Any]) -> Bounds:
        is_mean = node.result in uses.dividends(self.program.text)
        return sparse.sum_of(args[0], dict(node.attrs)["axis"], self.rounding_at(node), is_mean)

    def _op(self, node: Node, spec: OpSpec, args: Sequence[Bounds], rounding: Rounding) -> Bounds:
        attrs = dict(node.attrs)
        if not spec.is_elementwise:
            computed = tuple(name in uses.computed(self.program.text) for name in node.args)
            result = structured(spec, args, attrs, rounding, node.result in uses.dividends(self.program.text), computed)
            if picks := self.picks.get(node.result):
                return ordering.searched(result, args[0], attrs.get("axis"), spec.combine == "larger", picks)
            return self._with_what_is_forced(node, args, result, rounding)
        result = pointwise.elementwise(spec, args, attrs, rounding)
        if rounding.algebra and result.dtype.kind == "float":
            result = _with_masks_kept(result, spec, args, attrs, rounding)
        if len(results := spec.results[args[0].dtype]) > 1 and results[0].kind == "float":
            self.rivals[node.result] = pointwise.float_of_integers(spec, args, attrs, rounding, results[0])
        return result

    def _with_what_is_forced(self, node: Node, args: Sequence[Bounds], result: Bounds, rounding: Rounding) -> Bounds:
        tops = averages(self.program.text)
        if node.result in tops.values():
            self._tops[node.result] = result
        top = self._tops.get(tops.get(node.result, ""))  # A trace works out most maxima without intervals.
        return result if top is None else within_range(result, top, args[1], rounding)


Rule = Callable[[Interpreter, Node, Sequence[Any]], Any]


def _of_args(function: Callable[..., Any]) -> Rule:
    return lambda run, node, args: function(*args)


def _with_attrs(function: Callable[[Sequence[Any], Mapping[str, Any]], Any]) -> Rule:
    return lambda run, node, args: function(args, dict(node.attrs))


RULES: Mapping[str, Rule] = {
    "constant": Interpreter._constant,
    "table": lambda run, node, args: run.rounding.operand(Bounds.of(table_values(node.dtype, **dict(node.attrs)))),
    "size": _with_attrs(lambda args, attrs: Bounds.of(np.int64(args[0].shape[attrs["axis"]]))),
    "arange": _of_args(lambda length: Bounds.of(np.arange(length.number("a length"), dtype=np.int64))),
    "astype": Interpreter._astype,
    **dict.fromkeys(COMPARISONS, lambda run, node, args: pointwise.comparison(node, *args)),
    **{op: _of_args(partial(pointwise.logical, op)) for op in ("logical_and", "logical_or", "logical_not")},
    "where": _of_args(pointwise.selected),
    "ratio": lambda run, node, args: _as_python_would("ratio", args),
    "slice": _with_attrs(movement.sliced),
    "split_evenly": _with_attrs(movement.split),
    "take": _with_attrs(movement.take),
    "expand_dims": _with_attrs(movement.expand_dims),
    "reshape": _with_attrs(movement.reshape),
    "transpose": _with_attrs(movement.transpose),
    "concat": _with_attrs(movement.concat),
    "pad_axis": _with_attrs(movement.pad),
    "window_view": _with_attrs(movement.windows),
    "expand_to": _with_attrs(movement.expand_to),
    "take_along": _with_attrs(movement.take_along),
    "sort_axis": Interpreter._sort,
    "carry": _of_args(lambda x: x),
    "while": Interpreter._while,
    "if": Interpreter._if,
    "csr_make": _of_args(sparse.make),
    "csr_copy": _of_args(lambda a: a),
    "csr_attribute": _with_attrs(lambda args, attrs: args[0].attribute(attrs["name"])),
    "csr_to_dense": _of_args(sparse.to_dense),
    "csr_from_dense": _of_args(sparse.from_dense),
    "csr_matvec": Interpreter._csr_matvec,
    "csr_sum": Interpreter._csr_sum,
    **dict.fromkeys(SUMMARIES, Interpreter._summary),
}
"""The interval rule of each of the PRIMITIVES. It may take the shapes to fit."""


@lru_cache(maxsize=4096)
def _literal(value: Any, _spelling: str, dtype: DType, rounding: Rounding) -> Bounds:
    """`_spelling` keeps apart the values that compare equal, such as 0.0 and -0.0."""
    if dtype.kind == "float" and rounding.algebra and math.isinf(value):
        return Bounds.of(value, dtype)
    if dtype.kind == "float" and rounding.is_wide:
        inexact = None if float(value) == value else np.asarray(True)  # A whole number past 2^53.
        return rounding.result(Bounds.of(float(value), dtype), inexact)
    held = rounding.operand(Bounds.of(to_widened(value, dtype), dtype))
    if dtype.kind == "float" and rounding.flushes:
        return or_zero_where(held, np.asarray(0 < abs(value) < dtype.smallest_normal))
    return held


def _with_masks_kept(
    result: Bounds, spec: OpSpec, args: Sequence[Bounds], attrs: Mapping[str, Any], rounding: Rounding
) -> Bounds:
    """Under fast_math, the only certain infinities are those that the formula writes, as a mask is. They still hold."""
    masked = reduce(np.logical_or, (np.isinf(x.low) & (x.low == x.high) for x in args))
    if not masked.any():
        return result
    relaxations = replace(rounding.relaxations, allows=rounding.relaxations.allows - {"fast_math"}, mode="fused")
    strict = pointwise.elementwise(spec, args, attrs, Rounding(relaxations))
    is_kept = masked & ~strict.uncertain & (np.isinf(strict.low) | (strict.low == 0))
    return moved(partial(np.where, is_kept), strict.between(*either_zero(strict.low, strict.high)), result)


def _as_python_would(op: str, args: Sequence[Bounds]) -> Bounds | None:
    """The result for integers. For floats, it only checks that Python would not raise."""
    is_whole = args[0].dtype is INT64
    if not is_whole and args[0].dtype is not FLOAT64:
        return None
    numbers = [(x.certain("a number") if is_whole else x.nominal).item() for x in args]
    try:
        result = _PYTHON[op](*numbers)
    except ArithmeticError as error:
        raise Unjudged(f"Python raises {type(error).__name__} for {op} of {numbers}") from None
    if op == "ratio":
        return Bounds.of(result)
    if isinstance(result, complex) or (is_whole and not (isinstance(result, int) and -(2**63) <= result < 2**63)):
        raise Unjudged(f"{op} of {numbers} is no {args[0].dtype}")
    return Bounds.of(np.int64(result)) if is_whole else None
