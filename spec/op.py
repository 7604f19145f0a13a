"""A checked spec, in the form that the oracle and the generator use."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .dtypes import FLOAT32, INT64, Array, DType, Shape, parse_dtype
from .errors import UsageError, unknown
from .expressions import Expression
from .formulas import ordering
from .formulas.builder import WrongDtype
from .formulas.formula import Formula, called_ops
from .formulas.operands import CELL
from .literals import widen
from .program import REQUIRES_GRAD, Input, Node, Program, frozen, is_attribute_value
from .schema import Accuracy, Attribute, Combine
from .shapes import GATHERS, REDUCTIONS, SCATTERS, ShapeRule, index_problem, reduced_axes, result_shape
from .signature import OpSignature, declared_signature, preset

_OPS_AND_FUNCTIONS = ("astype", "take", "where")
"""The functions whose nodes are those of the single op of that name."""
Edge = Mapping[str, Sequence[Expression]]
"""Formulas by operand; a later operand's may use the earlier ones."""


@dataclass(frozen=True)
class FileReference:
    file: Path
    function: str


@dataclass(frozen=True, eq=False)
class Setting:
    """Attributes and lengths that real models use together."""

    attrs: Mapping[str, Any]
    lengths: Mapping[str, Sequence[int]]
    """For each dimension, those to choose from."""
    equal: Mapping[str, str]
    """Dimensions that are as long as another."""
    entry: int
    """Its place in `common`. An entry whose attributes name its dimensions is a setting for each of their lengths."""


@dataclass(frozen=True)
class WorkedExample:
    widened: tuple[tuple[Array, DType], ...]
    """The inputs, then the results. They are narrowed on use, so that loading a spec needs no bfloat16."""
    attrs: Mapping[str, Any]
    line: int
    result_count: int = 1

    @property
    def inputs(self) -> tuple[Array, ...]:
        return self._narrowed()[: len(self.widened) - self.result_count]

    @property
    def results(self) -> tuple[Array, ...]:
        return self._narrowed()[len(self.widened) - self.result_count :]

    def _narrowed(self) -> tuple[Array, ...]:
        return tuple(values.astype(dtype.numpy) for values, dtype in self.widened)


@dataclass(frozen=True, eq=False)
class OpSpec:
    name: str
    summary: str
    family: str
    file: Path
    line: int
    inputs: tuple[str, ...]
    attrs: Mapping[str, Attribute]
    dtypes: tuple[DType, ...]
    results: Mapping[DType, tuple[DType, ...]]
    """For each dtype, those that the result may have; `evaluate` gives the last."""
    shape: ShapeRule | Literal["formula"]
    in_place: bool
    combine: Combine | None
    reference: str | FileReference
    """A name in the oracle's table, or the user's function."""
    slow_dtypes: tuple[DType, ...]
    """Those in which the reference is slow."""
    accuracy: Accuracy
    special: Expression | None
    turns: tuple[float, ...] | None
    """Between these values, the op is monotonic in each operand; None if its spec does not say."""
    domain: Mapping[DType, Sequence[Expression]]
    edges: Mapping[DType, Sequence[Edge]]
    read_examples: Callable[[], Mapping[DType, Sequence[WorkedExample]]]
    formula: Formula | None = None
    effort: float = 1
    is_builtin: bool = False
    extras: Mapping[str, Expression] = field(default_factory=dict)
    """Further ULP, by when they apply."""
    fixed_dtypes: Mapping[int, DType] = field(default_factory=dict)
    """By position, of the operands that keep one dtype in every cell."""
    result_attribute: str = ""
    """The attribute that names the result's dtype, if one does."""
    size_domain: Mapping[DType, Sequence[Expression]] = field(default_factory=dict)
    """The conditions of the domain that are on dimensions and attributes."""
    lengths: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The usual ones of each dimension that is mostly short."""
    common: Sequence[Setting] = ()
    broadcasts: bool = False
    """The formula's operands of shape [...] broadcast against each other."""
    gradients: tuple[str, ...] = ()
    """If given, the operands whose gradients autograd may ask for. Its backward pass then returns its results too."""
    forward: "OpSpec | None" = None
    """Of a backward pass: the op whose gradients it gives."""

    @cached_property
    def examples(self) -> Mapping[DType, Sequence[WorkedExample]]:
        """Read on first use, since a formula's need its program in every dtype."""
        return self.read_examples()

    @cached_property
    def signature(self) -> OpSignature:
        if self.forward and self.formula:
            own = self.forward.signature
            return replace(own, operands=self.formula.operands, attributes=(*own.attributes, REQUIRES_GRAD))
        if self.formula:
            signature = declared_signature(self.formula.operands, list(self.attrs), self.broadcasts)
        else:
            signature = preset(self.shape, self.inputs, list(self.attrs), self.fixed_dtypes)  # type: ignore[arg-type]
        return signature.with_attributes(self.attrs)

    @cached_property
    def ops(self) -> Mapping[str, "OpSpec"]:
        """By name, the ops that the nodes of its programs stand for."""
        return self.formula.ops if self.formula else {self.name: self}

    @cached_property
    def is_random(self) -> bool:
        """Whether its programs are written anew for each cell."""
        return bool(self.formula and self.formula.random)

    @cached_property
    def called(self) -> list["OpSpec"]:
        """The other ops that its formulas may call, in the order of their names."""
        if not self.formula:
            return []
        names = {name for text in self.formula.texts.values() for name in called_ops(text)} - {self.name}
        names -= self.formula.functions.difference(_OPS_AND_FUNCTIONS)
        return [self.ops[name] for name in sorted(names) if name in self.ops]

    def calls(self, functions: Collection[str]) -> bool:
        """Whether its formulas may come to call one of them."""
        is_own = self.formula and not self.formula.functions.isdisjoint(functions)
        return bool(is_own) or any(op.calls(functions) for op in self.called)

    @cached_property
    def has_rows(self) -> bool:
        """Whether any result may combine elements along an axis."""
        is_fold = bool(self.combine) or self.shape == "reduce" or self.calls(ordering.FUNCTIONS)
        return is_fold or any(op.has_rows for op in self.called)

    @cached_property
    def approximates(self) -> bool:
        """Whether it has a function with a limit in ULP, whose algorithm the spec does not write out."""
        return bool(self.accuracy.ulp) or any(op.approximates for op in self.called)

    @cached_property
    def with_narrow_intermediates(self) -> "OpSpec | None":
        """With `statistics` in place of its `intermediates`, if it has those."""
        if not self.formula or not self.formula.intermediates or self.formula.only_statistics:
            return None
        return replace(self, formula=replace(self.formula, only_statistics=True))

    def finite_limit(self, dtype: DType) -> float:
        """Under `finite_inputs`, a power of two that each input's size is below, or infinity.

        An approximation may square or scale its input. In float16 it does so in float32, or squares would overflow
        from an everyday 256.
        """
        if not self.approximates:
            return float("inf")
        return 2.0 ** (dtype.max_exponent // 2 if dtype.max_exponent > 64 else dtype.max_exponent - 1)

    def variants(self, dtype: DType, attrs: Mapping[str, Any]) -> list[dict[str, Any]]:
        """`attrs` with each variant that has a program in `dtype`."""
        return self.formula.variants(dtype, attrs) if self.formula else [dict(attrs)]

    def has_program(self, dtype: DType, attrs: Mapping[str, Any]) -> bool:
        try:
            return bool(self.program_in(dtype, attrs))
        except WrongDtype:
            return False

    def node_op(self, node: Node) -> "OpSpec | None":
        """The op that a node of one of its programs stands for; None for a primitive."""
        op = self.ops.get(node.op)
        return op if op and op.shape != "formula" else None

    def program_in(self, dtype: DType, attrs: Mapping[str, Any], index: DType = INT64) -> Program:
        """What a cell of this dtype compiles, with indices in `index`."""
        if self.formula:
            return self.formula.program(dtype, attrs, index)
        return self.program([each.name for each in self.operand_dtypes(dtype, index)], attrs)

    def size_problem(self, dtype: DType, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> str:
        """Empty if the dimensions are inside the domain."""
        conditions = self.size_domain.get(dtype, ())
        sizes = dict.fromkeys(self.signature.optional, 1) | self.signature.sizes_of(inputs, attrs) if conditions else {}
        unmet = [x.text for x in conditions if sizes.keys() >= set(x.operands) and not x(INT64, sizes)]
        return f"{self.name} in {dtype} is only defined where {'; '.join(unmet)}" if unmet else ""

    @cached_property
    def is_elementwise(self) -> bool:
        return self.shape in ("broadcast", "same_or_scalar")

    def is_pointwise(self, dtype: DType) -> bool:
        """Whether each result depends on one element of each operand, and on nothing else."""
        return _is_pointwise(self.formula, self, dtype) if self.formula else self.is_elementwise

    @cached_property
    def index_position(self) -> int | None:
        return 1 if self.shape in (*SCATTERS, *GATHERS) else None

    @cached_property
    def data_positions(self) -> list[int]:
        """Of the operands that have the cell's dtype."""
        return [at for at in range(len(self.inputs)) if at != self.index_position and at not in self.fixed_dtypes]

    @cached_property
    def is_wider_in_fused(self) -> bool:
        return "fused" in self.accuracy.wider or "fused" in self.extras

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: frozen(attribute.default) for name, attribute in self.attrs.items()}

    @cached_property
    def _indexed_attributes(self) -> set[str]:
        return {name for conditions in self.size_domain.values() for each in conditions for name in each.indexed}

    def with_defaults(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        for name in attrs:
            if name not in self.attrs:
                raise UsageError(f"{self.name}: {unknown('attribute', name, self.attrs)}")
        whole = self.defaults | {name: frozen(value) for name, value in attrs.items()}
        for name in self._indexed_attributes.intersection(attrs):
            try:
                whole[name] = _spread(whole[name], self.defaults[name])
            except ValueError:
                form = f"a whole number, or has the form of {self.defaults[name]}"
                given = repr(whole[name]) if is_attribute_value(whole[name]) else "a dimension or a computed value"
                raise UsageError(f"{self.name}: {name} is {form}, and not {given}") from None
        chosen = (operand.dtype for operand in self.signature.operands if operand.has_chosen_dtype)
        for name in filter(None, (self.result_attribute, *chosen)):
            if (given := getattr(whole[name], "__name__", None) or str(whole[name])) != CELL:
                whole[name] = parse_dtype(given).name
        return whole

    def results_for(self, dtype: DType, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        return (parse_dtype(attrs[self.result_attribute]),) if self.result_attribute else self.results[dtype]

    def accumulator(self, dtype: DType) -> DType:
        """The narrowest float in which terms of `dtype` may be combined."""
        floor = parse_dtype(self.accuracy.accumulator or dtype.name).component
        return floor if floor.precision > dtype.precision else dtype.component

    def operand_dtypes(self, dtype: DType, index: DType = INT64) -> list[DType]:
        others = {self.index_position: index, **self.fixed_dtypes}
        return [others.get(at, dtype) for at in range(len(self.inputs))]

    def undefined(self, dtype: DType, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> tuple[str, bool] | None:
        """Why the contract gives this call no result at all, and whether a kernel must raise for it."""
        if self.shape == "formula":  # Its nodes say, as they run.
            return None
        first = inputs[0].shape
        try:
            result_shape(self.shape, [x.shape for x in inputs], attrs)
        except UsageError as error:
            return str(error), True
        if self.index_position is not None and (problem := index_problem(self.shape, first, inputs[1], attrs)):
            return problem, True
        if too_few := self.too_few_terms(first, attrs):
            return too_few
        to = self.results_for(dtype, attrs)[-1]
        if self.result_attribute and dtype.kind == "complex" and to.kind not in ("complex", "bool"):
            return f"{dtype} does not convert to {to}", False
        return None

    def too_few_terms(self, shape: Shape, attrs: Mapping[str, Any]) -> tuple[str, bool] | None:
        """As `undefined`, for a reduction of an operand of this shape."""
        if self.shape in REDUCTIONS:
            count = prod(shape[axis] for axis in reduced_axes(attrs.get("axis"), len(shape)))
            if not count and self.combine in ("larger", "smaller"):
                return f"{self.name} has no value over an empty axis", True
            if self.combine == "variance" and count <= attrs.get("correction", 0):
                return f"{self.name} needs more elements than its correction", False
        return None

    def beside(self, inputs: Sequence[Array], names: Collection[str]) -> dict[str, Array]:
        """Operands as formulas see them: widened, and with each update beside the element that it meets."""
        named = {name: array for name, array in zip(self.inputs, inputs, strict=True) if name in names}
        if self.shape in SCATTERS and self.inputs[0] in named:
            ref, indices, _ = inputs
            met = ref[indices] if self.shape == "scatter" else ref[tuple(np.moveaxis(indices, -1, 0))]
            named[self.inputs[0]] = np.asarray(met)
        return {name: widen(array) for name, array in named.items()}

    def domain_of(self, operand: str, dtype: DType) -> list[Expression]:
        """The conditions that name this operand and no other."""
        return [condition for condition in self.domain.get(dtype, ()) if set(condition.operands) == {operand}]

    def domain_in_words(self, dtype: DType) -> str:
        return f"{self.name} in {dtype} is only defined where {'; '.join(x.text for x in self.domain[dtype])}"

    def outside_domain(self, dtype: DType, inputs: Sequence[Array]) -> Array:
        """A mask that broadcasts against the result or, for a scatter, against the updates."""
        outside = np.zeros((), bool)
        for condition in self.domain[dtype]:
            outside = outside | np.logical_not(condition(dtype, self.beside(inputs, condition.operands)))
        return outside

    def has_cell(self, dtype: DType, mode: str) -> bool:
        """Only float32 reductions and programs that round have anything to hold in low precision."""
        rounds = self.shape == "reduce" or (self.shape == "formula" and self.accuracy.kind != "exact")
        return mode != "low_precision" or (dtype is FLOAT32 and rounds)

    def program(self, dtypes: Sequence[str], attrs: Mapping[str, Any], scalar: int | None = None) -> Program:
        """This op alone. `scalar` is the position of an operand that is passed as a Python number."""
        return _single_op(self, tuple(dtypes), tuple(attrs.items()), repr(attrs), scalar)


def _spread(given: Any, like: Any) -> Any:
    """In the form of `like`, so that 1 and (1, 1) may stand for ((1, 1), (1, 1)). Raises ValueError."""
    if isinstance(like, tuple):
        items = given if isinstance(given, tuple) else [given] * len(like)
        return tuple(_spread(item, other) for item, other in zip(items, like, strict=True))
    if type(like) is int and not isinstance(given, int | np.integer):
        raise ValueError(given)
    return int(given) if type(like) is int else given


@lru_cache(maxsize=1024)
def _is_pointwise(formula: Formula, spec: OpSpec, dtype: DType) -> bool:
    if formula.random or dtype.kind != "float":
        return False
    programs = [formula.program(dtype, attrs) for attrs in formula.variants(dtype, spec.defaults)]
    return len(programs) == 1 and formula.is_elementwise(programs[0])


@lru_cache(maxsize=1024)
def _single_op(
    spec: OpSpec, dtypes: tuple[str, ...], attrs: tuple[Any, ...], _spelling: str, scalar: int | None
) -> Program:
    """`_spelling` keeps apart the attribute values that compare equal, such as 0, 0.0 and -0.0."""
    inputs = tuple(Input(name, dtypes[at], at == scalar) for at, name in enumerate(spec.inputs))
    dtype = parse_dtype(dtypes[spec.data_positions[0]])
    results = spec.results_for(dtype, dict(attrs))
    gives = results[0].name if len(results) == 1 and results[0] is not dtype else ""
    # A conversion is the same node as in a formula, whatever its spec calls the attribute.
    own = (("to", results[0].name),) if spec.result_attribute else attrs
    node = Node(spec.name, spec.inputs, "%0", dtype.name, own, spec.in_place, gives)
    return Program(inputs, (node,), ("%0",), attrs=attrs if spec.result_attribute else ())
