"""Shape rules: which operand shapes an op takes, and the shape of its result."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .dtypes import Shape
from .errors import UsageError

ShapeRule = Literal["broadcast", "same_or_scalar", "reduce", "scatter", "scatter_nd"]

RULES_IN_WORDS: dict[str, str] = {
    "broadcast": "elementwise; operands broadcast against each other",
    "same_or_scalar": "elementwise; later operands have the first one's shape or are scalars",
    "reduce": "reduces over axis (None, an int or a tuple); keepdims leaves those axes with length 1",
    "scatter": "indices address axis 0; updates has shape indices.shape + ref.shape[1:]",
    "scatter_nd": "the last axis of indices addresses the leading axes of the first operand",
}


def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    axes = axis if isinstance(axis, tuple) else (axis,)
    if all(isinstance(a, int | np.integer) and -rank <= a < rank for a in axes):
        distinct = sorted({int(a) % rank for a in axes})
        if len(distinct) == len(axes):
            return tuple(distinct)
    raise UsageError(f"axis={axis!r} does not name distinct axes of an array of rank {rank}")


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


def result_shape(rule: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    """Raises UsageError for shapes that the rule does not take."""
    first = shapes[0]
    if rule == "reduce":
        axes = reduced_axes(attrs.get("axis"), len(first))
        if attrs.get("keepdims"):
            return tuple(1 if axis in axes else length for axis, length in enumerate(first))
        return tuple(length for axis, length in enumerate(first) if axis not in axes)
    if rule in ("scatter", "scatter_nd"):
        _, batch, tail = scatter_parts(rule, first, shapes[1])
        if shapes[2] != batch + tail:
            raise UsageError(f"updates have shape {shapes[2]}, but these indices need {batch + tail}")
        return first
    if all(shape in (first, ()) for shape in shapes):
        return first
    if rule == "same_or_scalar":
        raise UsageError(f"operands must have shape {first} or be scalars, but have {list(shapes[1:])}")
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise UsageError(f"shapes {list(shapes)} do not broadcast") from None
