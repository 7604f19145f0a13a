"""Launches a stable merge sort of indices."""

from ...spec.dtypes import INT64
from .formulas import held_type, stored_type
from .indexing import take_along
from .maps import copy
from .tensors import Tensor, axis_of
from .work import Work, job_source

_FIRST_RUN = 8
"""Elements that are ordered by counting, before any merge."""


def _swapped(x: Tensor, axis: int) -> Tensor:
    """With that axis and the last one in each other's place."""
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return x.view(tuple(x.shape[at] for at in order), tuple(x.strides[at] for at in order))


def sort(work: Work, x: Tensor, count: Tensor, axis: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    axis, kept = axis_of(axis, len(x.shape)), work.number(count)
    if not 0 <= kept <= (length := x.shape[axis]):
        raise ValueError(f"cannot choose {kept} of {length} elements")
    source = job_source("sort", f"Sort<{stored_type(x.dtype)}, {held_type(x.dtype)}>")
    keys, width = copy(work, _swapped(x, axis)), _FIRST_RUN
    order, spare = (work.device.empty(keys.shape, INT64) for _ in range(2))
    work.launch(source, keys.size, (keys, None, order, keys.size, length, width, descending))
    while width < length:
        work.launch(source, keys.size, (keys, order, spare, keys.size, length, width, descending))
        order, spare, width = spare, order, 2 * width
    indices = copy(work, _swapped(order.view((*keys.shape[:-1], kept), order.strides), axis))
    return take_along(work, x, indices, axis), indices
