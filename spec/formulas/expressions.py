"""Translates the expressions of a formula."""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from ..dtypes import BOOL, DTYPES, FLOAT64, INT64, DType
from ..errors import UsageError, nearest, unknown
from ..primitives import PRIMITIVES
from ..program import is_attribute_value
from ..shapes import REDUCTIONS, SCATTERS, check_attribute
from . import functions, movement
from .builder import Builder, Value, WrongDtype, common_dims, is_literal, is_number, what

if TYPE_CHECKING:
    from ..op import OpSpec


class Operator(NamedTuple):
    sign: str
    op: str
    in_place: str
    on_literals: Callable[..., Any]


def _power(x: float, y: float) -> float:
    """A large whole exponent would make a huge integer."""
    return x**y if 0 <= y <= 64 and y == int(y) else math.pow(x, y)


OPERATORS: dict[type, Operator] = {
    ast.Add: Operator("+", "add", "assign_add", operator.add),
    ast.Sub: Operator("-", "subtract", "assign_sub", operator.sub),
    ast.Mult: Operator("*", "multiply", "assign_mul", operator.mul),
    ast.Div: Operator("/", "divide", "assign_div", operator.truediv),
    ast.Mod: Operator("%", "remainder", "assign_mod", operator.mod),
    ast.FloorDiv: Operator("//", "floor_divide", "assign_floordiv", operator.floordiv),
    ast.Pow: Operator("**", "pow", "assign_pow", _power),
}
_COMPARISONS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
}
_ON_FIXED_VALUES: dict[type, Callable[..., Any]] = {
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_LOGICAL = {ast.And: "logical_and", ast.BitAnd: "logical_and", ast.Or: "logical_or", ast.BitOr: "logical_or"}
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, **DTYPES}
_HINTS = {
    "BitXor": "; write a power as **",
    "For": " with else",
    **dict.fromkeys(("Break", "Continue"), "; put the condition in a while or an if"),
    "Constant": " values other than real numbers and text",
    "FunctionDef": "; give only the function's body",
    "Return": " inside a loop or branch, or before the end",
}
_SPELLED_OUT = {
    "amax": "max",
    "amin": "min",
    "chunk": "split(x, parts, axis)",
    "clamp": "clip",
    "cumprod": "cumulative_prod",
    "cumsum": "cumulative_sum",
    "gather": "take_along_axis(x, indices, axis)",
    "topk": "top_k",
    "unfold": "windows(x, size, stride)",
    "concatenate": "concat",
    **dict.fromkeys(("float", "half", "to"), "x.astype(float32), or another dtype"),
}
MAX_ITEMS = 64
"""Of a tuple that a formula works out."""
_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
_signature = cache(inspect.signature)


def refusal(node: ast.AST) -> UsageError:
    kind = type(node).__name__
    return UsageError(f"a formula cannot use {kind}{_HINTS.get(kind, '')}")


def _item(items: tuple[Any, ...], key: Any) -> Any:
    if isinstance(key, slice) and all(isinstance(end, int | None) for end in (key.start, key.stop, key.step)):
        if key.step == 0:
            raise UsageError("a slice's step cannot be 0")
        return items[key]
    if type(key) is not int or not -len(items) <= key < len(items):
        raise UsageError(f"an index into {len(items)} values is a fixed whole number in range, not {what(key)}")
    return items[key]


def _within_limit(items: Sequence[Any]) -> tuple[Any, ...]:
    if items[MAX_ITEMS:]:
        raise UsageError(f"a list is limited to {MAX_ITEMS} items")
    return tuple(items)


@dataclass
class Expressions:
    build: Builder
    ops: Mapping[str, "OpSpec"]
    dtype: DType
    """The cell's."""
    names: dict[str, Any]
    lengths: Mapping[str, Callable[[], Value]] = field(default_factory=dict)
    """Reads each named dimension off an operand."""
    batched: tuple[Value, int] | None = None
    """An operand whose shape starts with `...`, and how many axes follow."""
    users_ops: Container[str] = ()
    """The names in `ops` that are not built in."""
    ever_assigned: set[str] = field(default_factory=set)
    copies: int = 1
    """How many times the loops that are being unrolled repeat the statement at hand."""

    def value(self, node: ast.expr | None) -> Any:
        build = self.build
        match node:
            case None:
                return None
            case ast.Constant(value=constant) if not isinstance(constant, complex | bytes):
                return constant
            case ast.Name(id=name):
                return self._named(name)
            case ast.Tuple() | ast.List():
                return self._items(node.elts)
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return tuple(self._comprehension(node.elt, loop))
            case ast.Slice():
                return slice(*map(self.value, (node.lower, node.upper, node.step)))
            case ast.BinOp(op=op) if type(op) in _LOGICAL:
                return self._logical(_LOGICAL[type(op)], self.value(node.left), self.value(node.right))
            case ast.BoolOp(op=op):
                return reduce(lambda x, y: self._logical(_LOGICAL[type(op)], x, y), map(self.value, node.values))
            case ast.BinOp(op=ast.MatMult()):
                return self._call("matmul", [self.value(node.left), self.value(node.right)], {})
            case ast.BinOp():
                return self.binary(node.op, self.value(node.left), self.value(node.right))
            case ast.UnaryOp():
                return self._unary(node.op, self.value(node.operand))
            case ast.Compare():
                pairs = pairwise(map(self.value, [node.left, *node.comparators]))
                tests = (self._compare(op, *pair) for op, pair in zip(node.ops, pairs, strict=True))
                return reduce(lambda x, y: self._logical("logical_and", x, y), tests)
            case ast.IfExp():
                if not isinstance(test := self.value(node.test), Value):
                    return self.value(node.body if test else node.orelse)
                return self._call("where", [test, self.value(node.body), self.value(node.orelse)], {})
            case ast.Subscript(value=ast.Attribute(attr="shape", value=owner)):
                return movement.size(build, self.value(owner), self.value(node.slice))
            case ast.Subscript():
                x, key = self.value(node.value), self.value(node.slice)
                if isinstance(x, tuple):
                    return _item(x, key)
                return movement.subscript(build, x, key if isinstance(node.slice, ast.Tuple) else (key,))
            case ast.Attribute():
                return self._attribute(self.value(node.value), node.attr)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name) as callee):
                args = [*([callee.value] if isinstance(callee, ast.Attribute) else []), *node.args]
                keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
                is_op = name in self.ops and not self._is_function(name)
                if not (is_op and self.ops[name].attrs.keys() & _TORCH_KEYWORDS):
                    keywords = {_TORCH_KEYWORDS.get(key, key): item for key, item in keywords.items()}
                return self._call(name, self._items(args), keywords)
        raise refusal(node)

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            items += self.fixed_items(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return _within_limit(items) if any(isinstance(node, ast.Starred) for node in nodes) else tuple(items)

    def fixed_items(self, node: ast.expr) -> tuple[Any, ...]:
        """Of a list, a `zip` of lists or a `range`, whose number is known when the formula is read."""
        match node:
            case ast.Call(func=ast.Name(id="range"), keywords=[]):
                ends = self._items(node.args)
                if not 1 <= len(ends) <= 3 or any(type(end) is not int for end in ends) or ends[2:] == (0,):
                    raise UsageError("this range takes from 1 to 3 fixed whole numbers")
                return _within_limit(range(*ends))
            case ast.Call(func=ast.Name(id="zip"), keywords=[]):
                lists = [self.fixed_items(arg) for arg in node.args]
                if len(set(map(len, lists))) > 1:
                    raise UsageError(f"zip takes lists of one length, not of {[len(each) for each in lists]}")
                return tuple(zip(*lists, strict=True))
        if not isinstance(items := self.value(node), tuple):
            raise UsageError(f"expected a fixed list, a zip or a range, not {what(items)}")
        return items

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> Iterator[Any]:
        items, outer, copies = self.fixed_items(loop.iter), dict(self.names), self.copies
        self.copies *= len(items)
        if self.copies > MAX_ITEMS**2:
            raise UsageError(f"lists inside lists are limited to {MAX_ITEMS**2:,} items")
        for item in items:
            self._bind(loop.target, item)
            tests = [self.value(test) for test in loop.ifs]
            if any(isinstance(test, Value) for test in tests):
                raise UsageError("the condition in a list is on fixed values, such as attributes")
            if all(tests):
                yield self.value(element)
        self.names, self.copies = outer, copies

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
            self.ever_assigned.add(target.id)
        elif not isinstance(target, ast.Tuple):
            raise UsageError("only a name can be assigned to; to write part of a tensor, use scatter_update")
        elif not isinstance(value, tuple) or len(value) != len(target.elts):
            raise UsageError(f"{len(target.elts)} names need as many values")
        else:
            for each, item in zip(target.elts, value, strict=True):
                self._bind(each, item)

    def _named(self, name: str) -> Any:
        known = {**_CONSTANTS, "dtype": self.dtype, **self.lengths, **self.names}
        if name not in known:
            if name in ("np", "numpy", "torch", "math", "jnp"):
                raise UsageError(f"a formula calls ops by their own names, without '{name}.'")
            if name in self.ever_assigned:
                raise UsageError(f"{name} is not set on every path to here; give it a value before the loop or branch")
            raise UsageError(unknown("name", name, [*self.names, *self.lengths]))
        return known[name]() if name in self.lengths and name not in self.names else known[name]

    def _attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, Value):
            raise UsageError(f"{what(owner)} has no attributes")
        if name == "dtype":
            return owner.declared or owner.dtype
        if owner.form == "csr":
            return functions.csr_attribute(self.build, owner, name)
        if name in ("T", "mT"):
            return movement.transpose(self.build, owner, axes=(1, 0) if name == "mT" else None)
        raise UsageError(unknown("attribute", name, ("dtype", "T", "mT", "shape[axis]")))

    def _logical(self, op: str, *items: Any) -> Value | bool:
        if all(isinstance(item, bool) for item in items):
            return {"logical_and": all(items), "logical_or": any(items), "logical_not": not items[0]}[op]
        args = [functions.truth(self.build, item) for item in items]
        return self.build.emit(op, args, BOOL, dims=common_dims(args))

    def _compare(self, op: ast.cmpop, x: Any, y: Any) -> Value | bool:
        is_fixed = y is None if isinstance(op, ast.Is | ast.IsNot) else is_attribute_value((x, y), depth=3)
        if type(op) in _ON_FIXED_VALUES and is_fixed:
            return self._folded(_ON_FIXED_VALUES[type(op)], x, y)
        if type(op) not in _COMPARISONS:
            raise refusal(op)
        name, on_literals = _COMPARISONS[type(op)]
        if not isinstance(x, Value) and not isinstance(y, Value):
            return self._folded(on_literals, x, y)
        args = self.build.together([x, y])
        return self.build.emit(name, args, args[0].dtype, gives=BOOL, dims=common_dims(args))

    def _unary(self, op: ast.unaryop, x: Any) -> Any:
        if isinstance(op, ast.Not | ast.Invert):
            return self._logical("logical_not", x)
        if isinstance(op, ast.UAdd):
            return x
        return -x if is_literal(x) else self.apply(self.ops["negative"], [x], {}, on_numbers=True)

    def _folded(self, function: Callable[..., Any], x: Any, y: Any) -> Any:
        try:
            result = function(x, y)
            float(result)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UsageError(f"this has no value: {error}") from None
        return result

    def binary(self, op: ast.operator, x: Any, y: Any) -> Any:
        if type(op) not in OPERATORS:
            raise refusal(op)
        _, name, _, on_literals = OPERATORS[type(op)]
        if is_literal(x) and is_literal(y):
            return self._folded(on_literals, x, y)
        if name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
            return _within_limit(x + y)
        if name == "multiply" and isinstance(x, tuple) and type(y) is int:
            return _within_limit(x * max(min(y, MAX_ITEMS + 1), 0))
        if name == "add" and isinstance(x, Value) and x.form in ("tuple", "string"):
            if self.build.typed(y, x.form).dtype is not x.dtype:
                raise WrongDtype(f"tuples of {x.dtype} and {y.dtype} cannot be joined")
            return self.build.emit("concat", [x, y], x.dtype, {"axis": 0}, form=x.form)
        return self.apply(self.ops[name], [x, y], {}, on_numbers=True)

    def _is_function(self, name: str) -> bool:
        return functions.is_function(name, self.users_ops)

    def _call(self, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if self._is_function(name):
            function = functions.FUNCTIONS[name]
            if name == "where" and len(args) == 3 and all(map(is_number, args[1:])):
                args = [args[0], *self.build.together(args[1:], self.dtype)]
            if name == "reshape":
                keywords = keywords | {"like": self.batched}
            try:
                bound = _signature(function).bind(self.build, *args, **keywords)
            except TypeError as error:
                raise UsageError(f"{name}(): {error}") from None
            return function(*bound.args, **bound.kwargs)
        if name not in self.ops:
            match = nearest(name, [*self.ops, *functions.FUNCTIONS], 0.82)
            hint = f"write {_SPELLED_OUT[name]}" if name in _SPELLED_OUT else match and f"did you mean {match!r}?"
            raise UsageError(f"unknown op {name!r}; {hint or '`opconform list` shows them, and your own needs a spec'}")
        spec = self.ops[name]
        if name in PRIMITIVES and not spec.is_builtin:
            raise UsageError(f"the op {name} needs another name to be used in a formula")
        count = len(spec.formula.operands if spec.formula else spec.inputs)
        if spec.formula and spec.formula.passes_list:
            if not (args and isinstance(args[0], tuple) and 1 <= len(args[0]) <= count):
                raise UsageError(f"{name}() takes a list of 1 to {count} tensors")
            keywords = keywords | {spec.formula.passes_list: len(args[0])}
            args = [*(args[0] * count)[:count], *args[1:]]
        elif spec.formula:
            args = spec.formula.with_defaults(args)
        if not count <= len(args) <= count + len(spec.attrs):
            raise UsageError(f"{name}() takes {count} operand(s), not {len(args)}")
        given_attrs = {**dict(zip(spec.attrs, args[count:], strict=False)), **keywords}
        attrs = spec.with_defaults({k: x.name if isinstance(x, DType) else x for k, x in given_attrs.items()})
        for attr, given in attrs.items():
            if spec.attrs[attr].implied and attr not in given_attrs and spec.formula and spec.formula.names(attr):
                raise UsageError(f"inside a formula, {name}() needs {attr}=, since shapes are not known there")
            if not is_attribute_value(given):
                raise UsageError(f"the attribute {attr} takes a fixed value, not {what(given)}")
            check_attribute(spec.shape, attr, given)
        if spec.formula:
            return spec.formula.inline(self.build, self._passed(spec, args[:count]), attrs, self.dtype)
        return self.apply(spec, args[:count], attrs)

    def _passed(self, spec: "OpSpec", items: Sequence[Any]) -> list[Any]:
        """Each tensor that a composite's domain limits is marked so, unless the composite may write to it."""
        assert spec.formula
        passed = list(items)
        if not any(op.in_place for op in spec.called):
            for at, (operand, x) in enumerate(zip(spec.formula.operands, items, strict=True)):
                if isinstance(x, Value) and x.form == "tensor" and spec.domain_of(operand.name, x.dtype):
                    passed[at] = self.build.passed(x, spec.name, operand.name)
        return passed

    def apply(self, spec: "OpSpec", items: Sequence[Any], attrs: Mapping[str, Any], on_numbers: bool = False) -> Value:
        """With `on_numbers`, operands that are all numbers give a number, as in Python."""
        build = self.build
        if spec.shape in SCATTERS and not spec.combine:
            raise UsageError(f"to be used in a formula, the scatter {spec.name} needs 'combine' and no 'reference'")
        target = build.typed(items[0], "tensor") if spec.in_place else None
        if target and target.held_in:  # It takes a value of any width, and rounds it.
            with build.block():
                widest = build.together([items[at] for at in spec.data_positions])[0].dtype
            items = [replace(target, dtype=widest), *items[1:]]
        data = [items[at] for at in spec.data_positions]
        args = build.together(data, None if on_numbers else self.dtype)
        dtype, form = args[0].dtype, "number" if on_numbers and all(map(is_number, items)) else "tensor"
        if dtype not in spec.dtypes or (spec.in_place and args[0] != items[0]):
            given = " and ".join(dict.fromkeys(map(what, data)))
            raise WrongDtype(f"{spec.name} does not take {given}; astype converts a dtype")
        if spec.index_position is not None:
            indices = items[spec.index_position]
            is_index = isinstance(indices, Value) and indices.dtype in (DTYPES["int32"], INT64)
            args.insert(spec.index_position, indices if is_index else build.whole(indices))
        for at, fixed in spec.fixed_dtypes.items():
            args.insert(at, build.convert(items[at], fixed))
        if form == "number" and spec.name == "divide" and dtype is INT64:
            return build.emit("ratio", args, dtype, gives=FLOAT64, form=form, dims=())
        if not isinstance(spec.reference, str) and spec.turns is None and any(x.name[0] == "%" for x in args):
            raise UsageError(f"to take a computed value, the spec of {spec.name} must say 'monotonic' (docs/specs.md)")
        if target:
            if not spec.is_elementwise:  # A scatter's target overlaps no other operand.
                args[1:] = (build.emit("carry", [x], x.dtype) if x == args[0] else x for x in args[1:])
            build.write(spec.name, args, dtype, attrs, args[0], in_place=True)
            return target
        results, dims = spec.results[dtype], common_dims(args) if spec.is_elementwise else None
        if spec.shape in REDUCTIONS and attrs.get("axis") is None and not attrs.get("keepdims"):
            dims = ()
        value = build.emit(spec.name, args, dtype, attrs, results[-1], form=form, dims=dims)
        return replace(value, either_float=len(results) > 1)
