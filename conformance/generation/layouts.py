"""Ways to lay an operand out in memory. A layout is a tuple of traits; none at all is C order."""

from functools import lru_cache

import numpy as np

from ...backends.instrumentation.memory import c_strides
from ...spec.dtypes import Array, Shape

Layout = tuple[str, ...]

WRITABLE_TRAITS = (
    "fortran", "transposed", "stepped", "reversed", "padded", "offset",
    "rolled", "stepped_rows", "reversed_rows", "reversed_columns", "offset_far",
)  # fmt: skip
REPEATING_TRAITS = ("repeated_rows", "repeated_columns", "repeated")
"""Stride 0, which a written operand never has."""
TRAITS = WRITABLE_TRAITS + REPEATING_TRAITS
RANK_4_TRAITS = ("channels_last", "heads_inner")
"""How images (NHWC) and attention's operands (BSHD) are often stored. They mean nothing for a matrix."""
CONTIGUOUS_TRAITS = ("offset", "offset_far")
TURNED = "turned"
"""On the second operand of an aliased case: it is the first one's matrix transpose."""
FAR_APART = 2**30 + 64
"""Elements between rows with the trait "far", so that the third row starts past 2^31."""


def repeated_axes(layout: Layout, rank: int) -> tuple[int, ...]:
    if not layout or not rank:
        return ()
    chosen = {"repeated_rows": [0], "repeated_columns": [rank - 1], "repeated": range(rank)}
    return tuple({axis for trait in layout for axis in chosen.get(trait, ())})


def as_laid_out(values: Array, layout: Layout) -> Array:
    """What the kernel will see: along an axis of stride 0, only the first slice."""
    if not (axes := repeated_axes(layout, values.ndim)):
        return values
    first = tuple(slice(1 if axis in axes else None) for axis in range(values.ndim))
    return np.broadcast_to(values[first], values.shape).copy()


@lru_cache(maxsize=4096)
def placement(layout: Layout, shape: Shape) -> tuple[tuple[int, ...], int]:
    """Strides and offset, in elements."""
    if not layout:
        return c_strides(shape), 0
    rank = len(shape)
    order = list(range(rank))
    if "fortran" in layout:
        order.reverse()
    if "transposed" in layout:
        order[-2:] = order[-2:][::-1]
    if "rolled" in layout:
        order = order[1:] + order[:1]
    if "channels_last" in layout:
        order = order[:1] + order[2:] + order[1:2]
    if "heads_inner" in layout:
        order[-3:-1] = order[-3:-1][::-1]
    repeated = repeated_axes(layout, rank)
    strides, extent = [0] * rank, 2 if "stepped" in layout else 1
    for axis in reversed(order):
        if axis not in repeated:
            strides[axis] = extent * (3 if axis == 0 and "stepped_rows" in layout else 1)
            extent = strides[axis] * max(shape[axis], 1) + 3 * ("padded" in layout)
    if "far" in layout and rank:
        strides[0] = FAR_APART
    for axis in range(rank):
        flips = ["reversed", *["reversed_rows"] * (axis == 0), *["reversed_columns"] * (axis == rank - 1)]
        if any(trait in layout for trait in flips):
            strides[axis] *= -1
    return tuple(strides), ("offset" in layout) + 6 * ("offset_far" in layout)
