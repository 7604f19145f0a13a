"""Reverse-mode differentiation of a program's nodes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..dtypes import DTYPES, INT64, Shape
from ..errors import UsageError
from ..formulas import movement
from ..formulas.builder import Builder, Value
from ..formulas.expressions import OPERATORS
from ..primitives import PRIMITIVES
from ..program import Input, Node
from . import rules
from .writer import ShapePairs, Writer, is_unbroadcast

if TYPE_CHECKING:
    from ..op import OpSpec

_OUT_OF_PLACE = {each.in_place: each.op for each in OPERATORS.values()}
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_CORNERS = {"add": "maximum", "subtract": "minimum"}
_GATHERS = ("slice", "take", "take_along", "window_view", "gather_nd")


class NotDifferentiable(UsageError):
    pass


class _Part(NamedTuple):
    """Of a value's gradient."""

    value: Value
    mask: Value | None = None
    """Elsewhere it is zero. It is applied late, so that an overflow in a branch that `where` discards makes no NaN."""


def without_writes(nodes: Sequence[Node], outputs: Sequence[str]) -> tuple[list[Node], list[str]]:
    """Each write gives a new name, so that the backward pass can still read the old value."""
    latest: dict[str, str] = {}
    found = []
    for number, node in enumerate(nodes):
        if node.blocks or not node.result or node.form == "csr":
            raise NotDifferentiable("it has a loop, a branch, a summary or a CSR value")
        node = replace(node, args=tuple(latest.get(name, name) for name in node.args))
        if node.in_place:
            new = latest[node.result] = f"%written{number}"
            if node.op == "assign":
                node = Node("carry", node.args[1:], new, node.dtype)
            elif node.op in _OUT_OF_PLACE:
                node = Node(_OUT_OF_PLACE[node.op], node.args, new, node.dtype)
            else:
                found.append(Node("carry", node.args[:1], new, node.dtype))
                node = replace(node, args=(new, *node.args[1:]), result=new)
        found.append(node)
    return found, [latest.get(name, name) for name in outputs]


class Reverse:
    def __init__(
        self,
        build: Builder,
        inputs: Sequence[Input],
        wanted: Collection[str],
        ops: Mapping[str, "OpSpec"],
        builtins: Mapping[str, "OpSpec"],
        samples: Sequence[Mapping[str, Shape]],
    ) -> None:
        """`build` holds the forward nodes, and `samples` the shapes of their values in some calls."""
        self.build, self.ops, self.samples, self.write = build, ops, samples, Writer(build, builtins)
        self.values = {x.name: Value(x.name, DTYPES[x.dtype], "number" if x.scalar else x.form) for x in inputs}
        self.active, self.made = set(wanted), dict[str, Node]()
        self.parts: dict[str, list[_Part]] = {}
        self._products: dict[str, tuple[Value, Value]] = {}
        """By its left operand, perhaps before a conversion or a mask: the gradient of a matrix product, and that."""
        for at, node in enumerate(build.nodes):
            self.values |= {name: Value(name, DTYPES[x], node.form) for name, x in node.result_dtypes.items()}
            self.made[node.result] = node
            if self.active.isdisjoint(node.args) or node.is_detached or node.op in rules.STEPS:
                continue
            if node.op in _ORDERINGS:
                build.nodes[at] = replace(node, is_kink=True)
            self.active.update(name for name in node.results if self.values[name].dtype.is_real)

    def run(self, upstream: Mapping[str, Sequence[Value]]) -> None:
        """`upstream` has the gradients of the outputs, by their names."""
        forward = list(self.build.nodes)
        for name, gradients in upstream.items():
            self.parts[name] = [_Part(self.build.convert(g, self.values[name].dtype)) for g in gradients]
        for node in reversed(forward):
            if any(name in self.parts and name in self.active for name in node.results):
                for name, part in list(self._pulled(node)):
                    self.parts.setdefault(name, []).append(part)

    def gradient(self, name: str) -> Value:
        """Zeros if nothing depends on the value."""
        if name not in self.parts:
            return self.write("zeros_like(g)", self.values[name])
        return reduce(lambda g, y: self.write("g + y", g, y=y), map(self._masked, self.parts[name]))

    def _masked(self, part: _Part) -> Value:
        return self.write("where(mask, g, 0)", part.value, mask=part.mask) if part.mask else part.value

    def _shapes(self, *names: str) -> list[tuple[Shape, ...]]:
        return [tuple(each[name] for name in names) for each in self.samples if each.keys() >= set(names)]

    def _pulled(self, node: Node) -> Iterator[tuple[str, _Part]]:
        spec = None if node.op in PRIMITIVES else self.ops[node.op]
        if spec and not spec.is_builtin:
            raise NotDifferentiable(f"the op {node.op} has no derivative")
        if whole := self._as_one_step(node) or self._as_softplus(node):
            yield whole[0], _Part(whole[1])
        elif node.op in ("astype", "where") or (spec and spec.is_elementwise):
            yield from self._of_elementwise(node)
        else:
            gradients = self._of_structured(node, spec)
            yield from ((name, _Part(g)) for name, g in gradients if name in self.active)

    def _of_elementwise(self, node: Node) -> Iterator[tuple[str, _Part]]:
        args, parts = [self.values[name] for name in node.args], self.parts[node.result]
        g, mask = _Part(self.gradient(node.result)) if parts[1:] else parts[0]
        self._pass_on_product(node)
        if node.op == "astype":
            if node.input_ulp:  # To move an operand is to scale it, which scales its gradient alike.
                g = self.build.moved(g, node.input_ulp, 0)
            yield node.args[0], _Part(self.build.convert(g, args[0].dtype), mask)
            return
        if node.op != "where" and node.op not in rules.ELEMENTWISE:
            raise NotDifferentiable(f"the op {node.op} has no derivative")
        for at, x in enumerate(args):
            if x.name not in self.active:
                continue
            if node.op == "where":
                own = args[0] if at == 1 else self.write("not g", args[0])
                part = _Part(g, self.write("g & y", own, y=mask) if mask else own)
            elif code := rules.ELEMENTWISE[node.op][at]:
                names: dict[str, Any] = dict(zip("xyz", args, strict=False))
                if node.op == "pow" and not at and (exponent := self._literal(node.args[1])) is not None:
                    code, names["y"] = rules.ELEMENTWISE["square"][0] if exponent == 2 else code, exponent
                part = _Part(self.write(code, g, r=self.values[node.result], **names), mask)
            else:
                continue
            pairs: Any = self._shapes(x.name, node.result)
            is_whole = all(self._literal(name) is not None for name in node.args if name != x.name)
            if not (is_whole or is_unbroadcast(pairs)):
                part = _Part(self.write.summed_to(self._masked(part), x, pairs))
            yield x.name, part

    def _pass_on_product(self, node: Node) -> None:
        is_kept = node.op == "astype" or (node.op == "where" and 0 in map(self._literal, node.args[1:]))
        if is_kept and node.result in self._products and len(self.parts[node.result]) == 1:
            for name in self.active.intersection(node.args):
                if is_unbroadcast(self._shapes(name, node.result)):  # type: ignore[arg-type]
                    self._products[name] = self._products[node.result]

    def _weighs_a_product(self, weights: str, axis: Any) -> bool:
        is_last = axis == -1 or {len(shape) - 1 for (shape,) in self._shapes(weights)} == {axis}
        return is_last and weights in self._products and len(self.parts[weights]) == 1

    def _literal(self, name: str) -> Any:
        node = self.made.get(name)
        return dict(node.attrs)["value"] if node and node.op == "constant" else None

    def _maker(self, name: str, op: str) -> Node | None:
        """The node that made a value, if it is that op."""
        node = self.made.get(name)
        return node if node and node.op == op and name in self.active else None

    def _as_one_step(self, node: Node) -> tuple[str, Value] | None:
        """For the last node of a softmax, a log-sum-exp or a logistic function: the exponent, and its gradient."""
        inner = self._maker(node.args[-1], "sum") or self._maker(node.args[-1], "add")
        power = inner and self._maker(inner.args[-1], "exp")
        if not (inner and power):
            return None
        attrs, first = dict(inner.attrs), node.args[0]
        if inner.op == "add":
            is_logistic = node.op == "divide" and self._literal(first) == self._literal(inner.args[0]) == 1
            code = rules.LOGISTIC if is_logistic else ""
        elif node.op == "divide" and first == power.result and attrs.get("keepdims"):
            code = rules.SOFTMAX
        else:
            code = rules.LOG_SUM_EXP if node.op == "log" else ""
        if not code:
            return None
        if code == rules.SOFTMAX and self._weighs_a_product(node.result, attrs.get("axis")):
            g, r = self.gradient(node.result), self.values[node.result]
            y, z = (self.build.convert(each, r.dtype) for each in self._products[node.result])
            return power.args[0], self.write(rules.ATTENTION, g, r=r, y=y, z=z)
        x, kept = self.values[power.args[0]], self.write.with_reduced_axes
        g, r = (kept(each, x, attrs) for each in (self.gradient(node.result), self.values[node.result]))
        shifted = self._shift_undone(x.name, node.result) if node.op == "log" and attrs.get("keepdims") else {}
        code = rules.SHIFTED_LOG_SUM_EXP if shifted else code
        return x.name, self.write(code, g, r=r, x=x, axis=attrs.get("axis"), **shifted)

    def _shift_undone(self, exponent: str, logarithm: str) -> dict[str, Value]:
        """If the exponent is less a `shift` that is later added to the logarithm: that, and their `total`."""
        if difference := self._maker(exponent, "subtract"):
            shift = difference.args[1]
            for node in self.made.values():
                if node.op == "add" and set(node.args) == {logarithm, shift}:
                    return {"shift": self.values[shift], "total": self.values[node.result]}
        return {}

    def _as_softplus(self, node: Node) -> tuple[str, Value] | None:
        """For the last node of a softplus of x, or of a log-sigmoid, which is minus that of -x: x, and its gradient."""
        corner = self._maker(node.args[0], _CORNERS[node.op]) if node.op in _CORNERS else None
        if not corner or self._literal(corner.args[1]) != 0:
            return None
        name = node.args[1]
        for op in ("log1p", "exp", "negative", "abs"):
            if not (inner := self._maker(name, op)):
                return None
            (name,) = inner.args
        if name != corner.args[0]:
            return None
        x, r, top, rest = (self.values[each] for each in (name, node.result, *node.args))
        x = x if node.op == "add" else self.write("-g", x)
        return name, self.write(rules.SOFTPLUS, self.gradient(node.result), x=x, r=r, corner=top, rest=rest)

    def _of_structured(self, node: Node, spec: "OpSpec | None") -> Iterator[tuple[str, Value]]:
        build, write, attrs = self.build, self.write, dict(node.attrs)
        (x, *rest), r = (self.values[name] for name in node.args), self.values[node.result]
        if node.op == "split_evenly":
            yield x.name, movement.concat(build, tuple(map(self.gradient, node.results)), attrs["axis"])
            return
        g = self.gradient(node.result)
        if node.op == "carry":
            yield x.name, g
        elif node.op in ("reshape", "expand_dims"):
            yield x.name, movement.reshape_like(build, g, x)
        elif node.op == "transpose":
            yield x.name, movement.transpose(build, g, axes=tuple(np.argsort(attrs["axes"] or ()).tolist()))
        elif node.op == "expand_to":
            yield x.name, write.summed_to(g, x, self._shapes(x.name, r.name))  # type: ignore[arg-type]
        elif node.op == "pad_axis":
            yield x.name, write("slice(g, y, y + x.shape[axis], axis=axis)", g, x=x, y=rest[1], **attrs)
        elif node.op == "concat":
            start: Any = 0
            for part in (x, *rest):
                stop = write("start + g.shape[axis]", part, start=start, **attrs)
                yield part.name, movement.slice_of(build, g, start, stop, axis=attrs["axis"])
                start = stop
        elif node.op in _GATHERS:
            yield x.name, write.scattered(g, x, lambda numbers: build.emit(node.op, [numbers, *rest], INT64, attrs))
        elif node.op == "sort_axis":
            yield x.name, write(rules.SORT, g, x=x, y=rest[0], **attrs)
        elif node.op == "scatter_non_aliasing_add":
            yield from ((x.name, g), (rest[1].name, write("gather_nd(g, y)", g, y=rest[0])))
        elif node.op == "matmul":
            yield from self._of_product(g, x, rest[0], r)
        elif spec and spec.shape == "reduce" and spec.combine:
            g, r = (write.with_reduced_axes(each, x, attrs) for each in (g, r))
            yield x.name, write(rules.REDUCTIONS[spec.combine], g, x=x, r=r, count=write.count(x, attrs), **attrs)
        elif spec and spec.shape == "scan" and spec.combine:
            axis = attrs["axis"] or 0
            if attrs.get("include_initial"):
                g, r = (movement.slice_of(build, each, 1, None, axis=axis) for each in (g, r))
            yield x.name, write(rules.SCANS[spec.combine], g, x=x, r=r, axis=axis)
        else:
            raise NotDifferentiable(f"the op {node.op} has no derivative")

    def _of_product(self, g: Value, x: Value, y: Value, r: Value) -> Iterator[tuple[str, Value]]:
        """Operands are taken for matrices unless the samples show a vector. A weight's gradient is one long sum."""
        write, shapes = self.write, self._shapes(x.name, y.name, r.name)
        if not shapes and not self.made.keys() - {r.name}:  # The op `matmul` itself, in which each call has its ranks.
            yield from self._of_product_of_any_ranks(g, x, y)
            return
        left, right = ({len(each[side]) for each in shapes} for side in (0, 1))
        if 1 not in right and is_unbroadcast([(each[0][:-1], each[2][:-1]) for each in shapes]):
            self._products[x.name] = g, r
        if right == {1}:
            codes = "g[..., None] * y", "reshape(g, -1) @ reshape(x, (-1, x.shape[-1]))"
        elif right == {2}:
            codes = "g @ y.mT", "reshape(x, (-1, x.shape[-1])).mT @ reshape(g, (-1, g.shape[-1]))"
        elif left == {1}:
            codes = "reshape(g, -1) @ reshape(y.mT, (-1, x.shape[0]))", "x[:, None] * g[..., None, :]"
        else:
            for at, (own, code) in enumerate(((x, "g @ y.mT"), (y, "x.mT @ g"))):
                pairs: ShapePairs = [(each[at], each[2][:-2] + each[at][-2:]) for each in shapes]
                yield own.name, write.summed_to(write(code, g, x=x, y=y), own, pairs)
            return
        yield from ((own.name, write(code, g, x=x, y=y)) for own, code in zip((x, y), codes, strict=True))

    def _of_product_of_any_ranks(self, g: Value, x: Value, y: Value) -> Iterator[tuple[str, Value]]:
        write = self.write
        left, right = write("g[None]", x), write(rules.AS_MATRICES, y, x=x)
        g = write(rules.AS_THEIR_PRODUCT, g, x=left, y=right)
        for own, matrices, code in ((x, left, "g @ y.mT"), (y, right, "x.mT @ g")):
            summed = write.summed_to(write(code, g, x=left, y=right), matrices, [])
            yield own.name, movement.reshape_like(self.build, summed, own)
