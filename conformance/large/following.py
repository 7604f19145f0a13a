"""Follows stretched dimensions through a program, to show that the large results are the pool's, stretched too.

Every value must hold, at each position, what the pool's holds at the position that this maps to. Elementwise nodes and
moves keep that so. A sum along a stretched dimension keeps it only if the repeated terms change nothing, which is left
as a condition on the data. Any other use of a stretched dimension's length or positions loses it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from ...spec.dtypes import Shape
from ...spec.op import OpSpec
from ...spec.primitives import PRIMITIVES
from ...spec.program import Node, Program
from ...spec.shapes import SCATTERS, reduced_axes
from ...spec.signature import Axis


class Factor(NamedTuple):
    """Of an axis, as a reshape would split it. With no dimension, its two lengths are the same."""

    pool: int
    large: int
    dimension: Axis | None = None


Factors = tuple[Factor, ...]
"""The outermost first."""


class Value(NamedTuple):
    axes: tuple[Factors, ...]
    addresses: tuple[Factor | None, ...] = ()
    """If it holds positions along a stretched dimension: which. Coordinates have an item each."""

    @property
    def dimensions(self) -> set[Axis]:
        return {x.dimension for factors in self.axes for x in factors if x.dimension}


class Filler(NamedTuple):
    """Where a dimension repeats, one of the named values must be `neutral` throughout."""

    dimension: Axis
    terms: tuple[tuple[str, Value, int], ...]
    """Each name, with the axis along which it is combined."""
    neutral: int


class Unfollowed(Exception):
    """Why a value of the large call is not the pool's, stretched."""


_NEUTRAL = {"plus": 0, "minus": 0, "times": 1, "over": 1}
_IDEMPOTENT = ("larger", "smaller", "last")
_BY_POSITION = "results depend on the positions along it"


def fixed(length: int) -> Factors:
    return (Factor(length, length),) if length != 1 else ()


def merged(factors: Sequence[Factor]) -> Factors:
    """With one factor for each run of those that are not stretched."""
    found: list[Factor] = []
    for x in factors:
        if not x.dimension and found and not found[-1].dimension:
            found[-1:] = fixed(found[-1].pool * x.pool)
        elif x.dimension or x.pool != 1:
            found.append(x)
    return tuple(found)


def _lengths(factors: Sequence[Factor]) -> tuple[int, int]:
    return prod(x.pool for x in factors), prod(x.large for x in factors)


def _stretched(factors: Sequence[Factor]) -> list[Axis]:
    return [x.dimension for x in factors if x.dimension]


def _require(condition: object, why: str = _BY_POSITION) -> None:
    if not condition:
        raise Unfollowed(why)


def _broadcast(*operands: Sequence[Factors]) -> tuple[Factors, ...]:
    axes = []
    for place in range(-max(map(len, operands)), 0):
        own = {x[place] for x in operands if len(x) >= -place and x[place]}
        _require(len(own) < 2, "it is paired with another axis")
        axes.append(own.pop() if own else ())
    return tuple(axes)


def _regrouped(factors: Sequence[Factor], lengths: Sequence[tuple[int, int]]) -> Iterator[Factors]:
    left, why = list(merged(factors)), "a reshape splits it"
    for pool, large in lengths:
        own: list[Factor] = []
        while (pool, large) != (1, 1):
            _require(left, why)
            x = left.pop(0)
            if not x.dimension and pool == large and pool < x.pool and x.pool % pool == 0:
                x, left = Factor(pool, pool), [*fixed(x.pool // pool), *left]
            _require(pool % x.pool == large % x.large == 0, why)
            own.append(x)
            pool, large = pool // x.pool, large // x.large
        yield tuple(own)


@dataclass
class Following:
    """Of one program, at the shapes of a pool and of its large call."""

    spec: OpSpec
    program: Program
    pool: Mapping[str, Shape]
    large: Mapping[str, Shape]
    """The shape of each value, by name."""
    is_regrouped: bool
    """Whether a kernel may regroup sums by algebra, under which not even a zero is sure to change nothing."""
    values: dict[str, Value | Unfollowed]
    """At first, the inputs."""
    combined: set[Axis] = field(default_factory=set)
    """The dimensions along which elements are combined."""
    fillers: list[Filler] = field(default_factory=list)

    def outputs(self) -> list[Value]:
        """Raises Unfollowed."""
        self._block(self.program.nodes, is_nested=False)
        for at in self.program.written:
            self._known(self.program.inputs[at].name)
        return list(map(self._known, self.program.outputs))

    def _known(self, name: str) -> Value:
        if isinstance(value := self.values[name], Unfollowed):
            raise value
        return value

    def _block(self, nodes: Sequence[Node], is_nested: bool) -> None:
        for node in nodes:
            for block in node.blocks:
                count = len(self.fillers)
                self._block(block, is_nested=True)
                _require(len(self.fillers) == count, "it is summed in a loop or a branch")
            if node.blocks:  # The large call takes the pool's path.
                _require(not self._known(node.args[0]).addresses)
            for name in node.results:
                try:
                    value = self._checked(name, self._result(node, name))
                except Unfollowed as error:  # It matters only if it reaches a result.
                    value = error
                before = self.values.get(name, value)
                if isinstance(before, Value) and before != value and (is_nested or node.in_place):
                    raise value if isinstance(value, Unfollowed) else Unfollowed("a variable changes its axes")
                self.values[name] = before if isinstance(before, Unfollowed) else value

    def _shape(self, name: str) -> list[tuple[int, int]]:
        _require(name in self.pool and name in self.large, "a shape depends on values")
        _require(len(self.pool[name]) == len(self.large[name]))
        return list(zip(self.pool[name], self.large[name], strict=True))

    def _checked(self, name: str, value: Value) -> Value:
        _require(list(map(_lengths, value.axes)) == self._shape(name))
        return value._replace(axes=tuple(map(merged, value.axes)))

    def data(self, name: str) -> tuple[Factors, ...]:
        value = self._known(name)
        _require(not value.addresses, "its indices are computed with")
        return value.axes

    def _result(self, node: Node, name: str) -> Value:
        attrs, shape = dict(node.attrs), self._shape(name)
        primitive = PRIMITIVES.get(node.op) if self.program.formula else None
        if primitive and (rule := _RULES.get(node.op)):
            return rule(self, node, attrs, shape)
        if primitive and attrs.get("to") == "int64" and self._known(node.args[0]).addresses:
            return self._known(node.args[0])
        args = [self._known(each) for each in node.args]
        if not any(x.dimensions or x.addresses for x in args):
            return Value(tuple(fixed(pool) for pool, _ in shape))
        op = None if primitive else self.spec.ops[node.op]
        if op and not op.is_elementwise:
            return self._of_op(node, op, attrs)
        _require(not primitive or primitive.pointwise, f"{node.op} is not followed")
        return Value(_broadcast(*map(self.data, node.args)))

    def _combine(self, op: OpSpec, *terms: tuple[str, int]) -> None:
        """Each of the named values has the same factors on its axis."""
        name, axis = terms[0]
        for dimension in _stretched(self.data(name)[axis]):
            self.combined.add(dimension)
            if op.combine not in _IDEMPOTENT:
                _require(op.combine in _NEUTRAL, f"each term along it changes the {op.name}")
                _require(not self.is_regrouped, "fast_math lets a sum's error grow with its length")
                _require(all(self.program.inputs[at].name not in dict(terms) for at in self.program.written))
                places = tuple((each, self._known(each), at) for each, at in terms)
                self.fillers.append(Filler(dimension, places, _NEUTRAL[str(op.combine)]))

    def _of_op(self, node: Node, op: OpSpec, attrs: Mapping[str, Any]) -> Value:
        x = self.data(node.args[0])
        if op.shape == "matmul":
            y = self.data(node.args[1])
            inner = -min(len(y), 2)
            _require(x[-1] == y[inner], "it is paired with another axis")
            self._combine(op, (node.args[0], len(x) - 1), (node.args[1], len(y) + inner))
            return Value((*_broadcast(x[:-2], y[:-2]), *x[-2:-1], *y[-1:][: len(y) - 1]))
        if op.shape == "take":
            return self.taken(node, attrs)
        if op.index_position is not None:
            return self._indexed(node, op)
        axes = reduced_axes(attrs.get("axis"), len(x))
        for axis in axes:
            self._combine(op, (node.args[0], axis))
        along = merged([factor for axis in axes for factor in x[axis]])
        _require(op.shape == "reduce" or not along[1:])
        if op.shape == "scan":
            return Value(
                tuple(own if _stretched(own) else fixed(n) for own, n in zip(x, self.pool[node.result], strict=True))
            )
        kept = tuple(() if at in axes else own for at, own in enumerate(x) if attrs.get("keepdims") or at not in axes)
        return Value(kept, along if op.shape == "search" and _stretched(along) else ())

    def addressed(self, axes: Sequence[Factors], name: str) -> tuple[Factors, ...]:
        """The axes of some indices, which must be positions along just the stretched ones among `axes`."""
        indices = self._known(name)
        _require(len(indices.addresses) in (0, len(axes)), "its coordinates are taken apart")
        for own, along in zip(axes, indices.addresses or [None] * len(axes), strict=True):
            _require(own == (along,) if along else not _stretched(own))
        return indices.axes

    def taken(self, node: Node, attrs: Mapping[str, Any]) -> Value:
        x = self.moved(node)
        axis = (attrs.get("axis") or 0) % len(x.axes)
        return Value((*x.axes[:axis], *self.addressed([x.axes[axis]], node.args[1]), *x.axes[axis + 1 :]), x.addresses)

    def _indexed(self, node: Node, op: OpSpec) -> Value:
        x, has_coordinates = self.data(node.args[0]), op.shape != "scatter"
        depth = self.pool[node.args[1]][-1] if has_coordinates else 1
        indices = self.addressed(x[:depth], node.args[1])
        _require(not has_coordinates or not _stretched(indices[-1]))
        batch = indices[:-1] if has_coordinates else indices
        if op.shape not in SCATTERS:
            return Value((*batch, *x[depth:]))
        _require(self.data(node.args[2]) == (*batch, *x[depth:]), "it is paired with another axis")
        for axis in range(len(batch)):
            self._combine(op, (node.args[2], axis))
        return Value(x)

    def moved(self, node: Node) -> Value:
        """Its first argument. Coordinates must stay on the last axis, so they do not move."""
        x = self._known(node.args[0])
        _require(not x.addresses[1:], "its coordinates are taken apart")
        return x

    def require_fixed(self, names: Sequence[str]) -> None:
        """Of numbers, such as the ends of a slice: the same in both calls."""
        _require(not any(_stretched(factors) for name in names for factors in self.data(name)))


Lengths = Sequence[tuple[int, int]]


def _size(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    _require(not _stretched(run.moved(node).axes[attrs["axis"]]), "results depend on its length or on its positions")
    return Value(())


def _reshape(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    x = run.moved(node)
    return x._replace(axes=tuple(_regrouped([factor for factors in x.axes for factor in factors], shape)))


def _transpose(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    x, order = run.moved(node), attrs["axes"]
    if not order:
        return x._replace(axes=x.axes[::-1])
    kept = len(x.axes) - len(order)
    return x._replace(axes=(*x.axes[:kept], *(x.axes[kept + at] for at in order)))


def _expand_to(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    """A new axis is the same all along, so any map will do. No two stretched dimensions have one length in the pool."""
    x = run.moved(node)
    values = (each for each in run.values.values() if isinstance(each, Value))
    known = {_lengths(own): own for each in values for own in each.axes if _stretched(own)}
    axes = [()] * (len(shape) - len(x.axes)) + list(x.axes)
    return x._replace(axes=tuple(own or known.get(n) or fixed(n[0]) for own, n in zip(axes, shape, strict=True)))


def _along_one_axis(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    """A slice, a split, padding, windows or a sort, which leaves the other axes as they are."""
    x = run.moved(node)
    axis = attrs["axis"] % len(x.axes)
    own = x.axes[axis]
    if node.op == "slice" and attrs["step"] == 1 and _lengths(own) == shape[axis]:
        return x
    if node.op == "split_evenly" and own and not own[0].dimension and own[0].pool % attrs["parts"] == 0:
        own = (*fixed(own[0].pool // attrs["parts"]), *own[1:])
    else:
        _require(not _stretched(own) and not x.addresses)
        run.require_fixed(node.args[1:])
        own = fixed(shape[axis][0])
    window = (fixed(pool) for pool, _ in shape[len(x.axes) :])
    return x._replace(axes=(*x.axes[:axis], own, *x.axes[axis + 1 :], *window))


def _concat(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    parts = list(map(run.data, node.args))
    first, axis = parts[0], attrs["axis"] % len(parts[0])
    _require(len({(x[:axis], x[axis + 1 :]) for x in parts}) == 1, "it is paired with another axis")
    is_stretched = any(_stretched(x[axis]) for x in parts)
    _require(not is_stretched or len(set(parts)) == 1)
    own = (*fixed(len(parts)), *first[axis]) if is_stretched else fixed(shape[axis][0])
    return Value((*first[:axis], own, *first[axis + 1 :]))


def _take_along(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    x = run.moved(node)
    axis = attrs["axis"] % len(x.axes)
    indices = run.addressed([x.axes[axis]], node.args[1])
    _require((x.axes[:axis], x.axes[axis + 1 :]) == (indices[:axis], indices[axis + 1 :]))
    return x._replace(axes=indices)


_RULES = {
    "size": _size,
    "reshape": _reshape,
    "expand_dims": _reshape,
    "transpose": _transpose,
    "expand_to": _expand_to,
    "concat": _concat,
    "take": lambda run, node, attrs, shape: run.taken(node, attrs),
    "take_along": _take_along,
    "carry": lambda run, node, attrs, shape: run.moved(node),
    **dict.fromkeys(("slice", "split_evenly", "pad_axis", "window_view", "sort_axis"), _along_one_axis),
}
