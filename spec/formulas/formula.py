"""A spec's formula, and the program that it is in each dtype."""

import ast
import textwrap
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from ..dtypes import DTYPES, FLOAT32, INT64, DType, Shape
from ..errors import UsageError, unknown
from ..primitives import PRIMITIVES
from ..program import Input, Program, walk
from . import dimensions, functions
from .builder import Builder, Value, WrongDtype, is_number, what
from .expressions import OPERATORS
from .operands import BATCH, DeclaredOperand
from .sites import with_sites
from .statements import Statements

if TYPE_CHECKING:
    from ..op import OpSpec

MAX_LENGTH = 20_000
MAX_NESTING = 60
RANDOM_OPS = (
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "negative", "floor", "sqrt", "sum",
    "assign", "assign_add", "assign_sub", "assign_mul", "scatter_add", "scatter_update",
)  # fmt: skip
"""What random programs are made of. Backends claim them by this list, so a longer one would take cells away."""
VARIANT = "variant"
"""The attribute that chooses among a spec's formulas. For a random program it is the code itself."""


@lru_cache(maxsize=1024)
def parse(text: str) -> tuple[ast.stmt, ...]:
    """Callers share the nodes, and must not change them."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a formula is limited to {MAX_LENGTH:,} characters")
    try:
        tree = ast.parse(textwrap.dedent(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as cause:
        hint = "; for several lines, write 'formula: |'" if "\n" not in text.strip() and "=" in text else ""
        error = UsageError(f"cannot read the formula: {cause.args[0] if cause.args else 'too deep'}{hint}")
        error.formula_line = getattr(cause, "lineno", None) or 0
        raise error from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level or not tree.body:
        raise UsageError(f"a formula is limited to {MAX_NESTING} levels" if level else "the formula is empty")
    return tuple(tree.body)


@lru_cache(maxsize=1024)
def called_ops(text: str) -> frozenset[str]:
    """The names that it calls, and the ops that its operators may stand for."""
    return frozenset(_called_ops(text))


def _called_ops(text: str) -> Iterator[str]:
    for node in (node for statement in parse(text) for node in ast.walk(statement)):
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                yield name
            case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
                yield OPERATORS[type(op)].op
                if isinstance(node, ast.AugAssign):
                    yield from ("assign", OPERATORS[type(op)].in_place)
            case ast.MatMult():
                yield "matmul"
            case ast.For():
                yield "add"
            case ast.USub():
                yield from ("negative", "add")  # A negative index is added to the length.


@dataclass(frozen=True, eq=False)
class Formula:
    operands: tuple[DeclaredOperand, ...]
    texts: Mapping[str, str]
    """By variant; a lone formula is under the empty name."""
    ops: Mapping[str, "OpSpec"]
    random: bool = False
    intermediates: DType | None = None
    """Narrower floats are widened to this on the way in, and results are rounded back."""
    input_ulp: float = 0
    """How far a fused kernel may move each float tensor operand."""
    moved_below: float = 0
    """If given, the size from which an element does not move."""
    only_statistics: bool = False
    """A fused kernel need keep only those in `intermediates`, and may round the other values to the operands' dtype."""
    any_zero_sign: bool = False
    users_ops: frozenset[str] = frozenset()
    """The names in `ops` that are not built in."""
    implied: tuple[str, ...] = ()
    """The attributes that follow from the operands."""
    passes_list: str = ""
    """The attribute that says how many of the operands a kernel is passed, as one list."""
    returns_list: bool = False
    narrows: bool = False
    """A fused kernel may round what the code computes in float32 to the cell's dtype, except for statistics."""
    tables: Mapping[str, tuple[str, Shape, str]] = field(default_factory=dict)
    """The dtype, shape and packed values of each."""
    upstream: int = 0
    """Of a backward pass: how many of the last operands are upstream gradients."""

    @cached_property
    def inputs(self) -> tuple[DeclaredOperand, ...]:
        """What a kernel is passed."""
        return tuple(part for operand in self.operands for part in operand.components())

    @cached_property
    def functions(self) -> set[str]:
        """The names that it calls which stand for functions, and not for ops."""
        names = (name for text in self.texts.values() for name in called_ops(text))
        return {name for name in names if functions.is_function(name, self.users_ops)}

    def names(self, name: str) -> bool:
        """Whether its code has that name in it."""
        nodes = (node for text in self.texts.values() for statement in parse(text) for node in ast.walk(statement))
        return any(isinstance(node, ast.Name) and node.id == name for node in nodes)

    def with_defaults(self, args: Sequence[Any]) -> list[Any]:
        """The arguments of a call, with a number for each optional operand that is None or left off the end."""
        defaults = [operand.default for operand in self.operands]
        given = [*args, *(None for default in defaults[len(args) :] if default is not None)]
        return [defaults[at] if x is None and at < len(defaults) else x for at, x in enumerate(given)]

    def text(self, attrs: Mapping[str, Any]) -> str:
        variant = attrs.get(VARIANT, "") if "" not in self.texts else ""
        if variant not in self.texts and not (self.random and isinstance(variant, str)):
            raise UsageError(unknown(VARIANT, variant, self.texts))
        return self.texts.get(variant, variant)

    def program(self, dtype: DType, attrs: Mapping[str, Any], index: DType = INT64) -> Program:
        return _program(self, dtype, tuple(attrs.items()), repr(attrs), index)

    def variants(self, dtype: DType, attrs: Mapping[str, Any]) -> list[dict[str, Any]]:
        """`attrs` with each variant that has a program in `dtype`."""
        found = []
        for name in self.texts:
            try:
                self.program(dtype, chosen := {**attrs, VARIANT: name} if name else dict(attrs))
            except WrongDtype:
                continue
            found.append(chosen)
        return found

    def is_elementwise(self, program: Program) -> bool:
        """Whether it maps tensors of one shape and dtype to one such tensor, element by element."""
        is_plain = all(operand == DeclaredOperand(operand.name) for operand in self.inputs)
        return is_plain and len(program.outputs) == 1 and self.keeps_elements_apart(program)

    def keeps_elements_apart(self, program: Program) -> bool:
        """Whether each element of each result comes of the operands' elements in its own place."""
        ops = {node.op for node in program.nodes}
        return not program.written and all(
            PRIMITIVES[op].pointwise if op in PRIMITIVES else self.ops[op].is_elementwise for op in ops
        )

    def inline(self, build: Builder, items: Sequence[Any], attrs: Mapping[str, Any], outer: DType) -> Any:
        """As a call from another formula."""
        own = [item for operand, item in zip(self.operands, items, strict=True) if not operand.dtype]
        dtype = next((item.dtype for item in own if isinstance(item, Value) and not is_number(item)), outer)
        try:
            return self.translate(build, items, attrs, dtype)
        except UsageError as error:
            error.formula_line = 0
            raise

    def translate(self, build: Builder, items: Sequence[Any], attrs: Mapping[str, Any], dtype: DType) -> Any:
        written = self._written(items, attrs, dtype, build.count)
        first = len(build.nodes)
        result = self._body(build, items, attrs, dtype, written)
        if self.only_statistics and self.intermediates and self._widens(dtype):
            build.nodes[first:] = with_sites(build.nodes[first:], self.ops, self.intermediates, dtype)
        elif self.narrows and dtype.kind == "float" and dtype.bits == 16:
            build.nodes[first:] = with_sites(build.nodes[first:], self.ops, FLOAT32, dtype)

        def narrowed(item: Any) -> Any:
            if not isinstance(item, Value):
                return item
            if item.name in written:
                return written[item.name]
            is_wide = self._widens(dtype) and (item.form, item.dtype) == ("tensor", self.intermediates)
            return build.convert(item, dtype) if is_wide and item.declared is not item.dtype else item

        def finished(item: Any) -> Any:
            item = narrowed(item)
            is_free = self.any_zero_sign and _is_float_tensor(item) and item.name not in written
            return build.either_zero(item) if is_free else item

        return tuple(map(finished, result)) if isinstance(result, tuple) else finished(result)

    def _body(
        self, build: Builder, items: Sequence[Any], attrs: Mapping[str, Any], dtype: DType, written: Container[str]
    ) -> Any:
        given = list(zip(self.operands, items, strict=True))
        lengths = dimensions.readers(build, self.operands, items, attrs)
        for name, (held_in, shape, text) in self.tables.items():
            lengths[name] = partial(build.emit, "table", [], DTYPES[held_in], {"shape": shape, "text": text})
        batched = next(((x, len(operand.dims) - 1) for operand, x in given if operand.dims[:1] == (BATCH,)), None)
        names = {**attrs, **{operand.name: self._received(build, item, written) for operand, item in given}}
        statements = Statements(build, self.ops, dtype, names, lengths, batched, self.users_ops)
        return statements.body(parse(self.text(attrs)))

    def _written(self, items: Sequence[Any], attrs: Mapping[str, Any], dtype: DType, count: int) -> dict[str, Value]:
        """By name, the operands that it writes, where it would otherwise get copies. A trial pass finds them."""
        tensors = {item.name: item for item in items if _is_float_tensor(item)}
        if not (self.input_ulp or self.intermediates):
            return {}
        trial = Builder(count)
        replace(self, input_ulp=0)._body(trial, items, attrs, dtype, tensors)
        targets = {node.args[0] for node in walk(trial.nodes) if node.in_place}
        return {name: x for name, x in tensors.items() if name in targets}

    def _received(self, build: Builder, item: Any, written: Container[str]) -> Any:
        """An operand as the formula's code sees it: moved, then widened. One that is `written` stays in its memory."""
        if not _is_float_tensor(item):
            return item
        if self.input_ulp and item.name in written:
            build.assign(item, build.moved(item, self.input_ulp, self.moved_below))
        elif self.input_ulp:
            item = build.moved(item, self.input_ulp, self.moved_below)
        if not self.intermediates:
            return item
        if item.name in written:
            item = replace(item, held_in=item.held_in or item.dtype)
        if not self._widens(item.dtype):
            return item
        if item.name in written:
            return replace(item, dtype=self.intermediates, declared=item.dtype)
        return replace(build.convert(item, self.intermediates), declared=item.dtype)

    def _widens(self, dtype: DType) -> bool:
        return bool(self.intermediates and dtype.kind == "float" and dtype.bits < self.intermediates.bits)


def _is_float_tensor(item: Any) -> bool:
    return isinstance(item, Value) and item.form == "tensor" and item.dtype.kind == "float"


@lru_cache(maxsize=4096)
def _program(formula: Formula, dtype: DType, attrs: tuple[Any, ...], _spelling: str, index: DType) -> Program:
    """`_spelling` keeps apart the attribute values that compare equal, such as 0, 0.0 and -0.0."""
    return translated(formula, dtype, dict(attrs), index)


def translated(
    formula: Formula, dtype: DType, attrs: dict[str, Any], index: DType, differentiates: bool = False
) -> Program:
    build, inputs, items = Builder(0, differentiates), [], []
    for operand in formula.operands:
        parts = [Value(x.name, x.dtype_in(dtype, index, attrs), x.form, x.dims) for x in operand.components()]
        inputs += [Input(x.name, x.dtype.name, x.form == "number", "tensor" if is_number(x) else x.form) for x in parts]
        items.append(functions.csr_make(build, *parts) if operand.form == "csr" else parts[0])
    result = formula.translate(build, items, attrs, dtype)
    written = {node.args[0] for node in walk(build.nodes) if node.in_place}
    taken, outputs = {given.name for given in inputs} - written, []
    if not isinstance(result, tuple):
        result = () if result is None else (result,)
    for item in result:
        if not isinstance(item, Value):
            if not is_number(item):
                raise UsageError(f"a formula cannot return {what(item)}")
            item = build.number(item)
        if item.name in taken:  # Each output is memory of its own.
            item = build.emit("carry", [item], item.dtype, form=item.form)
        taken.add(item.name)
        outputs.append(item.name)
    program = Program(
        tuple(inputs),
        tuple(build.nodes),
        tuple(outputs),
        formula=formula.text(attrs).strip(),
        attrs=tuple(attrs.items()),
        implied=formula.implied,
        listed=attrs.get(formula.passes_list, 0),
        returns_list=formula.returns_list,
    )
    if not (outputs or program.written or program.records):
        raise UsageError("the formula has no result; end it with an expression or with 'return'")
    return program
