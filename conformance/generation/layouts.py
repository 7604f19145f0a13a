"""Ways to lay operands out in memory. A layout is a tuple of traits; none at all is C order."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from ...backends.instrumentation.memory import c_strides
from ...spec.dtypes import Array, Shape

Trait = Literal[
    "transposed", "fortran", "rolled", "planar", "channels_last", "heads_inner",
    "stepped", "stepped_rows", "padded", "padded_to_vectors",
    "reversed", "reversed_rows", "reversed_columns", "repeated", "repeated_rows", "repeated_columns",
    "offset_1", "offset_2", "offset_4", "offset_6", "far",
]  # fmt: skip
Layout = tuple[Trait, ...]

LayoutKind = Literal["permuted", "stepped", "padded", "reversed", "repeated"]
LAYOUT_LEVELS: dict[LayoutKind, tuple[Layout, Layout, Layout, Layout]] = {
    "permuted": (
        (),
        ("transposed",),
        ("transposed", "fortran", "rolled", "planar", "heads_inner"),
        ("transposed", "fortran", "fortran", "rolled", "planar", *("channels_last", "heads_inner") * 3),
    ),
    "stepped": (("stepped",), *[("stepped", "stepped_rows")] * 3),  # type: ignore[dict-item]
    "padded": ((), *[("padded", "padded", "padded_to_vectors")] * 3),  # type: ignore[dict-item]
    "reversed": (("reversed",), *[("reversed", "reversed_rows", "reversed_columns")] * 3),  # type: ignore[dict-item]
    "repeated": (("repeated",), *[("repeated", "repeated_rows", "repeated_columns")] * 3),  # type: ignore[dict-item]
}
"""The traits of each kind that differ from C order at rank 1, 2, 3, and 4 or more."""
OFFSETS: Layout = ("offset_1", "offset_1", "offset_2", "offset_4", "offset_6")
"""Elements past a 64-byte boundary. Each is aligned for some vector loads, and not for wider ones."""
FAR_APART = 2**30 + 64
"""Elements between rows with the trait "far", so that the third row starts past 2^31."""
_VECTOR = 16

SharingKind = Literal["same", "transposed", "columns", "interleaved", "consecutive"]


class Sharing(NamedTuple):
    """Operands in one buffer: one array, an array and its matrix transpose, or sibling views as `split` gives."""

    kind: SharingKind
    positions: tuple[int, ...]

    @property
    def is_aliasing(self) -> bool:
        return self.kind in ("same", "transposed")


def repeated_axes(layout: Layout, rank: int) -> tuple[int, ...]:
    """Those of stride 0."""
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


def _memory_order(layout: Layout, rank: int) -> list[int]:
    """The axes from the outermost to the innermost."""
    order = list(range(rank))
    if "fortran" in layout:
        order.reverse()
    if "transposed" in layout:
        order[-2:] = order[-2:][::-1]
    if "rolled" in layout:
        order = order[1:] + order[:1]
    if "planar" in layout:
        order = order[-1:] + order[:-1]
    if "channels_last" in layout:
        order = order[:1] + order[2:] + order[1:2]
    if "heads_inner" in layout:
        order[-3:-1] = order[-3:-1][::-1]
    return order


@lru_cache(maxsize=8192)
def placement(layout: Layout, shape: Shape) -> tuple[tuple[int, ...], int]:
    """Strides and offset, in elements."""
    if not layout:
        return c_strides(shape), 0
    rank = len(shape)
    repeated = repeated_axes(layout, rank)
    strides, extent = [0] * rank, 2 if "stepped" in layout else 1
    for place, axis in enumerate(axis for axis in reversed(_memory_order(layout, rank)) if axis not in repeated):
        strides[axis] = extent * (3 if axis == 0 and "stepped_rows" in layout else 1)
        extent = strides[axis] * max(shape[axis], 1) + (3 if "padded" in layout else 0)
        if "padded_to_vectors" in layout and not place:
            extent += _VECTOR - extent % _VECTOR
    if "far" in layout and rank:
        strides[0] = FAR_APART
    for axis in range(rank):
        is_flipped = (axis == 0 and "reversed_rows" in layout) or (axis == rank - 1 and "reversed_columns" in layout)
        if is_flipped or "reversed" in layout:
            strides[axis] *= -1
    return tuple(strides), sum(int(trait[-1]) for trait in layout if trait in OFFSETS)


def sibling_places(kind: SharingKind, shapes: Sequence[Shape]) -> list[tuple[tuple[int, ...], int]]:
    """The strides of each view of one buffer, and its distance from the first. Only consecutive ones may differ."""
    if kind == "consecutive" or len(set(shapes)) > 1 or not shapes[0]:
        return list(zip(map(c_strides, shapes), accumulate(map(prod, shapes), initial=0), strict=False))
    count, (*rows, width) = len(shapes), shapes[0]
    strides = c_strides((*rows, count * width))
    if kind == "interleaved":
        return [((*strides[:-1], count), at) for at in range(count)]
    return [(strides, at * width) for at in range(count)]
