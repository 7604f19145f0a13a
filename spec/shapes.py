"""Shape rules: which operand shapes an op takes, and the shape of its result."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from .dtypes import Array, Shape
from .errors import UsageError

ShapeRule = Literal[
    "broadcast", "same_or_scalar", "reduce", "search", "scan", "matmul", "scatter", "scatter_nd", "take", "gather_nd"
]
REDUCTIONS = ("reduce", "search")
SCATTERS = ("scatter", "scatter_nd")
GATHERS = ("take", "gather_nd")
T = TypeVar("T")

RULES_IN_WORDS: dict[str, str] = {
    "broadcast": "elementwise; operands broadcast against each other",
    "same_or_scalar": "elementwise; later operands have the first one's shape or are scalars",
    "reduce": "reduces over axis (None, an int or a tuple); keepdims leaves those axes with length 1",
    "search": "reduces over one axis, or over the flattened array if axis is None; keepdims as for a reduction",
    "scan": "keeps the shape; include_initial puts one more element at the start of the axis",
    "matmul": "[..., m, k] and [..., k, n] give [..., m, n]; leading axes broadcast, and a vector stands for [k]",
    "take": "indices address the given axis, and their shape takes its place",
    "gather_nd": "the last axis of indices addresses the leading axes of x",
    "scatter": "indices address axis 0; updates has shape indices.shape + ref.shape[1:]",
    "scatter_nd": "the last axis of indices addresses the leading axes of the first operand",
}


AskedShape = Shape | dict[str, Shape]
"""What `--shape` gives: the first operand's shape, or by name the length of a dimension or the shape of a group."""


def show_shape(shape: AskedShape) -> str:
    if isinstance(shape, dict):
        return ",".join(f"{name}={show_shape(lengths)}" for name, lengths in shape.items())
    return "x".join(map(str, shape))


def check_attribute(rule: str, name: str, value: Any) -> None:
    """The attributes that a rule or the oracle reads must be of the right type."""
    if name == "axis" and rule in (*REDUCTIONS, "scan", "take"):
        axes = value if isinstance(value, list | tuple) else [value]
        if value is not None and not all(isinstance(axis, int) for axis in axes):
            raise UsageError(f"axis is None or whole numbers, not {value!r}")
    if name == "correction" and rule == "reduce" and not isinstance(value, int | float):
        raise UsageError(f"correction is a number, not {value!r}")


def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    axes = axis if isinstance(axis, tuple) else (axis,)
    if all(isinstance(a, int | np.integer) and -rank <= a < rank for a in axes):
        distinct = sorted({int(a) % rank for a in axes})
        if len(distinct) == len(axes):
            return tuple(distinct)
    raise UsageError(f"axis={axis!r} does not name distinct axes of an array of rank {rank}")


def one_axis(axis: Any, rank: int) -> int:
    """None will do for a vector."""
    if isinstance(axis, tuple) or (axis is None and rank != 1):
        raise UsageError(f"axis={axis!r} does not name one axis of an array of rank {rank}")
    return reduced_axes(axis, rank)[0]


def scatter_parts(rule: str, ref: Shape, indices: Shape) -> tuple[Shape, Shape, Shape]:
    """Splits a scatter into the axes that indices address, the axes of the batch, and one slice."""
    if rule == "scatter":
        depth, batch = 1, indices
    elif indices:
        depth, batch = indices[-1], indices[:-1]
    else:
        raise UsageError("indices need a last axis that holds the coordinates")
    if not 1 <= depth <= len(ref):
        raise UsageError(f"indices address {depth} axes of an array of shape {ref}")
    return ref[:depth], batch, ref[depth:]


def index_problem(rule: str, shape: Shape, indices: Array, attrs: Mapping[str, Any]) -> str:
    """Empty if every index addresses an element of an array of this shape."""
    lengths = shape[one_axis(attrs.get("axis"), len(shape))] if rule == "take" else None
    limits = np.array(scatter_parts(rule, shape, indices.shape)[0] if lengths is None else lengths)
    is_outside = np.any((indices < 0) | (indices >= limits))
    return f"an index is negative or out of range for shape {shape}" if is_outside else ""


def _product_shape(x: Shape, y: Shape) -> Shape:
    if not x or not y or x[-1] != y[-min(2, len(y))]:
        raise UsageError(f"shapes {[x, y]} have no inner dimension in common")
    return (*result_shape("broadcast", [x[:-2], y[:-2]], {}), *x[-2:-1], *y[-1:][: len(y) - 1])


def result_shape(rule: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    """Raises UsageError for shapes that the rule does not take."""
    first = shapes[0]
    if rule == "matmul":
        return _product_shape(*shapes)
    if rule in ("scan", "take"):
        at = one_axis(attrs.get("axis"), len(first))
        middle = shapes[1] if rule == "take" else (first[at] + bool(attrs.get("include_initial")),)
        return (*first[:at], *middle, *first[at + 1 :])
    if rule == "gather_nd":
        _, batch, tail = scatter_parts(rule, first, shapes[1])
        return batch + tail
    if rule == "search" and isinstance(attrs.get("axis"), tuple):
        raise UsageError(f"axis is None or one number, not {attrs['axis']!r}")
    if rule in REDUCTIONS:
        axes = reduced_axes(attrs.get("axis"), len(first))
        if attrs.get("keepdims"):
            return tuple(1 if axis in axes else length for axis, length in enumerate(first))
        return tuple(length for axis, length in enumerate(first) if axis not in axes)
    if rule in SCATTERS:
        _, batch, tail = scatter_parts(rule, first, shapes[1])
        if shapes[2] != batch + tail:
            raise UsageError(f"updates have shape {shapes[2]}, but these indices need {batch + tail}")
        return first
    if shapes.count(first) == len(shapes) or all(shape in (first, ()) for shape in shapes):
        return first
    if rule == "same_or_scalar":
        raise UsageError(f"operands must have shape {first} or be scalars, but have {list(shapes[1:])}")
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise UsageError(f"shapes {list(shapes)} do not broadcast") from None


def transposed(axes: Sequence[T]) -> tuple[T, ...]:
    """A shape, or anything else that has an item for each axis, with the last two swapped."""
    return (*axes[:-2], *reversed(axes[-2:]))
