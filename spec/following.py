"""Follows stretched dimensions through a program, to show that the large results are the pool's, stretched too.

Every value must hold, at each position, what the pool's holds at the position that this maps to. Elementwise nodes and
moves keep that so. A sum along a stretched dimension keeps it only if the repeated terms change nothing, which is left
as a condition on the data. Any other use of a stretched dimension's length or positions loses it.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .axes import (
    BY_POSITION,
    PAIRED,
    Factors,
    Length,
    Origin,
    Unfollowed,
    Value,
    broadcast,
    fixed,
    lengths_in,
    merged,
    regrouped,
    require,
    stretched,
)
from .dtypes import Shape
from .op import OpSpec
from .primitives import PRIMITIVES
from .program import Node, Program
from .shapes import SCATTERS, reduced_axes
from .signature import Axis

_NEUTRAL = {"plus": 0, "minus": 0, "times": 1, "over": 1}
_IDEMPOTENT = ("larger", "smaller", "last")


class Filler(NamedTuple):
    """Where a dimension repeats, one of the named values must be `neutral` throughout."""

    dimension: Axis
    terms: tuple[tuple[str, Value, int], ...]
    """Each name, with the axis along which it is combined."""
    neutral: int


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
        outputs = list(map(self._known, self.program.outputs))
        require(not any(x.origin for x in outputs))
        return outputs

    def _known(self, name: str) -> Value:
        if isinstance(value := self.values[name], Unfollowed):
            raise Unfollowed(*value.args)  # What is computed from a length is not that length.
        return value

    def _block(self, nodes: Sequence[Node], is_nested: bool) -> None:
        for node in nodes:
            for block in node.blocks:
                count = len(self.fillers)
                self._block(block, is_nested=True)
                require(len(self.fillers) == count, "it is summed in a loop or a branch")
            if node.blocks:  # The large call takes the pool's path.
                self.data(node.args[0])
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
        require(name in self.pool and name in self.large, "a shape depends on values")
        require(len(self.pool[name]) == len(self.large[name]))
        return list(zip(self.pool[name], self.large[name], strict=True))

    def _checked(self, name: str, value: Value) -> Value:
        require(list(map(lengths_in, value.axes)) == self._shape(name))
        return value._replace(axes=tuple(map(merged, value.axes)))

    def data(self, name: str) -> tuple[Factors, ...]:
        value = self._known(name)
        require(value.is_data, BY_POSITION if value.origin else "its indices are computed with")
        return value.axes

    def _result(self, node: Node, name: str) -> Value:
        attrs, shape = dict(node.attrs), self._shape(name)
        primitive = PRIMITIVES.get(node.op) if self.program.formula else None
        if primitive and (rule := _RULES.get(node.op)):
            return rule(self, node, attrs, shape)
        if primitive and attrs.get("to") == "int64" and self._known(node.args[0]).addresses:
            return self._known(node.args[0])
        args = [self._known(each) for each in node.args]
        if not any(x.dimensions or not x.is_data for x in args):
            return Value(tuple(fixed(pool) for pool, _ in shape))
        op = None if primitive else self.spec.ops[node.op]
        if op and not op.is_elementwise:
            return self._of_op(node, op, attrs)
        require(not primitive or primitive.pointwise, f"{node.op} is not followed")
        return Value(broadcast(*map(self.data, node.args)))

    def _combine(self, op: OpSpec, *terms: tuple[str, int], apart: Collection[Axis] = ()) -> None:
        """Each of the named values has the same factors on its axis. Along those that stay `apart`, no terms meet."""
        name, axis = terms[0]
        for dimension in (each for each in stretched(self.data(name)[axis]) if each not in apart):
            self.combined.add(dimension)
            if op.combine not in _IDEMPOTENT:
                require(op.combine in _NEUTRAL, f"each term along it changes the {op.name}")
                require(not self.is_regrouped, "fast_math lets a sum's error grow with its length")
                require(all(self.program.inputs[at].name not in dict(terms) for at in self.program.written))
                places = tuple((each, self._known(each), at) for each, at in terms)
                self.fillers.append(Filler(dimension, places, _NEUTRAL[str(op.combine)]))

    def _of_op(self, node: Node, op: OpSpec, attrs: Mapping[str, Any]) -> Value:
        x = self.data(node.args[0])
        if op.shape == "matmul":
            y = self.data(node.args[1])
            inner = -min(len(y), 2)
            require(x[-1] == y[inner], PAIRED)
            self._combine(op, (node.args[0], len(x) - 1), (node.args[1], len(y) + inner))
            return Value((*broadcast(x[:-2], y[:-2]), *x[-2:-1], *y[-1:][: len(y) - 1]))
        if op.shape == "take":
            return self.taken(node, attrs)
        if op.index_position is not None:
            return self._indexed(node, op)
        axes = reduced_axes(attrs.get("axis"), len(x))
        for axis in axes:
            self._combine(op, (node.args[0], axis))
        along = merged([factor for axis in axes for factor in x[axis]])
        require(op.shape == "reduce" or not along[1:])
        if op.shape == "scan":
            return Value(
                tuple(own if stretched(own) else fixed(n) for own, n in zip(x, self.pool[node.result], strict=True))
            )
        kept = tuple(() if at in axes else own for at, own in enumerate(x) if attrs.get("keepdims") or at not in axes)
        return Value(kept, along, is_found=True) if op.shape == "search" and stretched(along) else Value(kept)

    def addressed(self, axes: Sequence[Factors], name: str) -> tuple[Factors, ...]:
        """The axes of some indices, which must be positions along just the stretched ones among `axes`."""
        indices = self._known(name)
        require(not indices.origin)
        require(len(indices.addresses) in (0, len(axes)), "its coordinates are taken apart")
        for own, along in zip(axes, indices.addresses or [None] * len(axes), strict=True):
            require(own == (along,) if along else not stretched(own))
        return indices.axes

    def taken(self, node: Node, attrs: Mapping[str, Any]) -> Value:
        x = self.moved(node)
        axis = (attrs.get("axis") or 0) % len(x.axes)
        axes = (*x.axes[:axis], *self.addressed([x.axes[axis]], node.args[1]), *x.axes[axis + 1 :])
        return self.picked(x, axis, node.args[1])._replace(axes=axes)

    def picked(self, x: Value, axis: int, indices: str) -> Value:
        """What is left of its origin once an axis is indexed."""
        if not (x.origin and (dimensions := stretched(x.axes[axis]))):
            return x
        require(not self._known(indices).is_found)
        return x._replace(origin=x.origin._replace(aligned=x.origin.aligned - {*dimensions}))

    def _indexed(self, node: Node, op: OpSpec) -> Value:
        x, has_coordinates = self.data(node.args[0]), op.shape != "scatter"
        depth = self.pool[node.args[1]][-1] if has_coordinates else 1
        given, apart = self._known(node.args[1]), frozenset[Axis]()
        require(op.shape not in SCATTERS or not given.is_found)  # It would write to one copy of the filler.
        if given.origin and op.shape in SCATTERS:
            indices, apart, own = given.axes, given.origin.aligned, stretched(given.origin.factors)
            counts = Counter(each for factors in indices for each in stretched(factors))
            require(x[:depth] == (given.origin.factors,) and len(set(own)) == len(own))
            require(all(counts[each] == (each in apart) for each in own))
        else:
            indices = self.addressed(x[:depth], node.args[1])
        require(not has_coordinates or not stretched(indices[-1]))
        batch = indices[:-1] if has_coordinates else indices
        if op.shape not in SCATTERS:
            return Value((*batch, *x[depth:]))
        require(self.data(node.args[2]) == (*batch, *x[depth:]), PAIRED)
        for axis in range(len(batch)):
            self._combine(op, (node.args[2], axis), apart=apart)
        return Value(x)

    def moved(self, node: Node) -> Value:
        """Its first argument. Coordinates must stay on the last axis, so they do not move."""
        x = self._known(node.args[0])
        require(not x.addresses[1:], "its coordinates are taken apart")
        return x

    def require_fixed(self, names: Sequence[str]) -> None:
        """Of numbers, such as the ends of a slice: the same in both calls."""
        require(not any(stretched(factors) for name in names for factors in self.data(name)))


Lengths = Sequence[tuple[int, int]]


def _size(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    if stretched(factors := run.moved(node).axes[attrs["axis"]]):
        raise Length(factors)
    return Value(())


def _arange(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    if isinstance(length := run.values[node.args[0]], Length):
        return Value((length.factors,), origin=Origin(length.factors, frozenset(stretched(length.factors))))
    run.require_fixed(node.args)
    return Value((fixed(shape[0][0]),))


def _reshape(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    x = run.moved(node)
    return x._replace(axes=tuple(regrouped([factor for factors in x.axes for factor in factors], shape)))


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
    known = {lengths_in(own): own for each in values for own in each.axes if stretched(own)}
    known |= {lengths_in(n.factors): n.factors for name in node.args[1:] if isinstance(n := run.values[name], Length)}
    axes = [()] * (len(shape) - len(x.axes)) + list(x.axes)
    return x._replace(axes=tuple(own or known.get(n) or fixed(n[0]) for own, n in zip(axes, shape, strict=True)))


def _along_one_axis(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    """A slice, a split, padding, windows or a sort, which leaves the other axes as they are."""
    x = run.moved(node)
    axis = attrs["axis"] % len(x.axes)
    own = x.axes[axis]
    if node.op == "slice" and attrs["step"] == 1 and lengths_in(own) == shape[axis]:
        return x
    if node.op == "split_evenly" and own and not own[0].dimension and own[0].pool % attrs["parts"] == 0:
        own = (*fixed(own[0].pool // attrs["parts"]), *own[1:])
    else:
        require(not stretched(own) and (x.is_data or node.op in ("slice", "window_view")))
        run.require_fixed(node.args[1:])
        own = fixed(shape[axis][0])
    window = (fixed(pool) for pool, _ in shape[len(x.axes) :])
    return x._replace(axes=(*x.axes[:axis], own, *x.axes[axis + 1 :], *window))


def _concat(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    parts = list(map(run.data, node.args))
    first, axis = parts[0], attrs["axis"] % len(parts[0])
    require(len({(x[:axis], x[axis + 1 :]) for x in parts}) == 1, PAIRED)
    is_stretched = any(stretched(x[axis]) for x in parts)
    require(not is_stretched or len(set(parts)) == 1)
    own = (*fixed(len(parts)), *first[axis]) if is_stretched else fixed(shape[axis][0])
    return Value((*first[:axis], own, *first[axis + 1 :]))


def _take_along(run: Following, node: Node, attrs: Mapping[str, Any], shape: Lengths) -> Value:
    x = run.moved(node)
    axis = attrs["axis"] % len(x.axes)
    indices = run.addressed([x.axes[axis]], node.args[1])
    require((x.axes[:axis], x.axes[axis + 1 :]) == (indices[:axis], indices[axis + 1 :]))
    return run.picked(x, axis, node.args[1])._replace(axes=indices)


_RULES = {
    "size": _size,
    "arange": _arange,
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
