"""One run of a program in float64 with no rounding, as a list of steps that know their derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT32, Array, DType
from ...spec.op import OpSpec
from ...spec.program import Node, Program, Slot
from ...spec.relaxations import Relaxations
from ...spec.shapes import SCATTERS
from ..intervals.bounds import Bounds, Unjudged
from ..intervals.interpreter import Interpreter
from ..intervals.nominal import as_point, in_float64
from ..intervals.pointwise import comparison
from ..intervals.rounding import Rounding
from ..intervals.terms import accumulator_for
from ..numerics.reals import spacing
from ..sets.elementwise import Pointwise
from .derivatives import Application, Derivative, Link, Operand, derivative, elements, quantizes

_UNROUNDED = Rounding(Relaxations(mode="fused"))


@dataclass(eq=False)
class Step:
    """An input, or one result of one node."""

    dtype: DType
    value: Array
    """The true one; of a CSR value, its entries."""
    rounding: Rounding
    """At its site."""
    is_exact: bool
    """Every legal evaluation has the true value."""
    applied: Application | None = None
    operands: Sequence["Step"] = ()
    is_fixed: bool = False
    """It follows from literals and lengths alone."""

    @cached_property
    def derivative(self) -> Derivative | None:
        if self.applied is None or self.is_exact or self.dtype.kind != "float" or not self.operands:
            return None
        if self.spec and self.spec.combine == "last" and "unordered_scatter" in self.rounding.relaxations.allows:
            return None
        inexact = [at for at, x in enumerate(self.operands) if x.dtype.kind == "float" and not x.is_exact]
        return derivative(self.applied, inexact)

    @property
    def links(self) -> Iterator[tuple[Link, "Step"]]:
        if self.derivative:
            yield from ((link, self.operands[link.position]) for link in self.derivative.links)

    @property
    def spec(self) -> OpSpec | None:
        return self.applied and self.applied.spec

    @property
    def grid(self) -> DType:
        """The narrowest float that may hold it."""
        return self.rounding.narrowest(self.dtype)

    @property
    def accumulator(self) -> DType:
        """The narrowest float in which it may add up terms."""
        if self.spec and self.spec.shape in SCATTERS:
            return self.grid
        return accumulator_for(self.dtype, self.rounding, self.spec.accumulator(self.dtype) if self.spec else FLOAT32)

    @property
    def float_operands(self) -> list["Step"]:
        return [x for x in self.operands if x.dtype.kind == "float"]

    def limit(self, operands: Sequence[Array], value: Array) -> Array | float:
        """How far an elementwise op may be from `value` before its result is rounded."""
        assert self.applied and self.spec
        working, attrs = self.rounding.working(self.dtype), dict(self.applied.node.attrs)
        return Pointwise(self.spec, working, working, attrs, self.rounding.relaxations).limit(
            operands, value, self.dtype
        )


class Trace(Interpreter):
    """The interpreter's own rules move the values, and work out whatever is no float."""

    def __init__(
        self, spec: OpSpec, program: Program, inputs: Sequence[Array], rounding: Rounding, most: float = 0
    ) -> None:
        """Raises Unjudged."""
        super().__init__(program, spec.ops, _UNROUNDED, most=most)
        self.legal = _Recorder(program, spec.ops, rounding, most=most)
        # A step that held the trace itself would make a cycle, and keep gigabytes until the garbage collector runs.
        self._for_reruns = Interpreter(program, spec.ops, _UNROUNDED)
        has_own_node = any(node.op == spec.name for node in program.nodes)  # That node's limit holds what is declared.
        self._declared_ulp = 0 if has_own_node else rounding.relaxations.ulp.get(spec.name, 0)
        self.inputs = [Bounds.of(x) for x in inputs]
        self.steps = [Step(x.dtype, x.low, rounding, not rounding.narrows(x.dtype)) for x in self.inputs]
        self._named = {given.name: step for given, step in zip(program.inputs, self.steps, strict=True)}
        self._radii = dict[Step, Array]()
        self.run(self.inputs)

    @cached_property
    def outputs(self) -> dict[Slot, Step]:
        """Those that are computed in floats narrower than the trace's own."""
        program, found = self.program, {}
        for number, name in enumerate(program.outputs):
            if program.forms[name] in ("tensor", "csr") and name not in self.rivals:
                found[0, program.label(number), "values" if program.forms[name] == "csr" else ""] = self._named[name]
        for given in (program.inputs[at] for at in program.written):
            found[0, f"{given.name} afterwards", ""] = self._named[given.name]
        floats = {slot: x for slot, x in found.items() if x.dtype.kind == "float" and not x.dtype.is_storage}
        return {slot: x for slot, x in floats.items() if x.dtype.bits < 64 and x.value.size}

    @cached_property
    def bounds(self) -> dict[Step, Bounds]:
        """The intervals of the steps. Raises Unjudged if legal evaluations may take another path than this one."""
        operands = [self.legal.rounding.operand(x) for x in self.inputs]
        self.legal.run(operands)
        found = [*operands, *self.legal.made]
        if [x.shape for x in found] != [step.value.shape for step in self.steps]:
            raise Unjudged("rounding changes the path through the formula here")
        return dict(zip(self.steps, found, strict=True))

    def declared_limit(self, output: Step, size: Array) -> Array | float:
        """What the kernel allows itself around a result."""
        error = self.legal.rounding.relaxations.abs_error
        return error + self._declared_ulp * spacing(np.asarray(size), output.dtype) if self._declared_ulp else error

    def regrouping(self, step: Step) -> Array | float:
        """What other orders of its factors may add to its error. The `bounds` hold that too."""
        return self.legal.reaches.get(id(self.bounds[step]), 0)

    def radius(self, step: Step) -> Array:
        """How far a legal evaluation may be from the true value; infinite if it may not be a number like it."""
        if step not in self._radii:
            x, value = self.bounds[step], step.value
            reach = np.where((x.low == value) & (x.high == value), 0, np.maximum(x.high - value, value - x.low))
            self._radii[step] = np.where(np.isnan(reach) | x.nan_flags, np.inf, reach)
        return self._radii[step]

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        if node.blocks or not node.result:
            return super().node(node, args)
        made, operands = self._true(node, args), [self._named[name] for name in node.args]
        spec, rounding = self.spec_of(node), self.legal.rounding_at(node)
        for at, (name, result) in enumerate(zip(node.results, made, strict=True)):
            x = elements(result)
            applied = Application(node, spec, args, x.low, partial(_rerun, self._for_reruns, node, at))
            step = self._named[name] = Step(x.dtype, x.low, rounding, False, applied, operands)
            step.is_fixed = node.op == "size" or all(each.is_fixed for each in operands)
            step.is_exact = node.op == "size" or (all(each.is_exact for each in operands) and _keeps_exact(step))
            self.steps.append(step)
        return made if node.later_results else made[0]

    def _true(self, node: Node, args: Sequence[Any]) -> list[Operand]:
        gives = DTYPES[node.result_dtype or node.dtype]
        if gives.kind == "float" and (value := self._in_float64(node, args)) is not None:
            return [Bounds.of(np.asarray(value, np.float64), gives)]
        made = super().node(node, args)
        return list(map(as_point, made if node.later_results else [made]))

    def _in_float64(self, node: Node, args: Sequence[Any]) -> Any:
        """None for the rarer nodes, whose intervals give the value, at several times the cost."""
        attrs, spec = dict(node.attrs), self.spec_of(node)
        if node.operand_of:
            return np.where(self.outside_domain(node, args[0]), np.nan, args[0].low)
        if quantizes(node):
            return None
        if node.op in ("constant", "astype"):
            return args[0].low if args else attrs["value"]
        return spec and in_float64(spec, args, attrs)


def _rerun(run: Interpreter, node: Node, at: int, args: Sequence[Operand]) -> Array:
    made = run.node(node, args)
    return elements(made[at] if node.later_results else made).nominal


def _keeps_exact(step: Step) -> bool:
    """Whether a node of exact operands has an exact result."""
    assert step.applied
    node, x = step.applied.node, step.value
    if node.is_kink:
        return comparison(node, *map(elements, step.applied.operands)).is_point
    if node.op == "table":
        return not step.rounding.narrows(step.dtype)
    if step.dtype.kind != "float":
        return node.op != "sort_axis"  # Equal values may come in any order.
    if quantizes(node) or (node.input_ulp and step.rounding.is_wide):
        return False
    if step.operands and step.operands[0].dtype.kind == "float" and node.op == "astype":
        source = step.operands[0].dtype
        if step.grid.precision >= source.precision and step.grid.max_exponent >= source.max_exponent:
            return True
    elif step.operands and (own := derivative(step.applied, ())) and own.copies:
        return step.spec is None or step.spec.combine != "last"
    # A whole number, such as a length, or the root of 64. What a kernel computes from data is never counted exact.
    return (node.op == "astype" or (step.is_fixed and x.size == 1)) and bool(np.all(x.astype(step.grid.numpy) == x))


class _Recorder(Interpreter):
    """Keeps the bounds of every result, in order."""

    @cached_property
    def made(self) -> list[Bounds]:
        return []

    @cached_property
    def reaches(self) -> dict[int, Array | float]:
        """Of regrouped factors, by the identity of a result's bounds."""
        return {}

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        made = super().node(node, args)
        if self.spec_of(node):
            self.reaches[id(made)] = self.factors.last_reach
        if node.result and not node.blocks:
            self.made.extend(map(elements, made if node.later_results else [made]))
        return made
