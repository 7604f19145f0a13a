"""The nodes that only programs have: constants, comparisons, data movement and summaries."""

from typing import Any

import numpy as np

from ...spec.dtypes import DTYPES, Array
from ...spec.literals import to_array, widen
from ...spec.program import COMPARISONS
from .ops import Function, require_in_range, via_float32

_HISTOGRAM_BUCKETS = 10


def _astype(x: Array, to: str) -> Array:
    if to != "bfloat16" or x.itemsize < 4 or x.dtype == np.float32:
        return np.array(x).astype(DTYPES[to].numpy)
    return to_array(x, DTYPES[to])  # The library's cast can round twice.


def _slice(x: Array, start: Array, stop: Array, axis: int, step: int) -> Array:
    return x[(slice(None),) * range(x.ndim)[axis] + (slice(int(start), int(stop), step),)].copy()


def _take(x: Array, indices: Array, axis: int) -> Array:
    require_in_range(np.asarray(indices), x.shape[axis])
    return np.take(x, indices, axis)


def _reshape(x: Array, *lengths: Array, batch: int | None) -> Array:
    leading: tuple[int, ...] = ()
    if batch is not None:
        like, *rest = lengths
        leading, lengths = like.shape[: like.ndim - batch], tuple(rest)
    return np.array(x, order="C").reshape((*leading, *map(int, lengths)))


def _transpose(x: Array, axes: tuple[int, ...] | None) -> Array:
    if axes is not None:
        first = x.ndim - len(axes)
        axes = (*range(first), *(first + axis for axis in axes))
    return np.transpose(x, axes).copy()


def _recorded(x: Array, step: Array, tag: str) -> tuple[str, int, Array]:
    return tag, int(step), np.array(x, np.float32)


def _histogram(x: Array, step: Array, tag: str) -> tuple[str, int, dict[str, Any]]:
    values = widen(np.array(x, np.float32)).ravel()
    low, high = values.min(), values.max()
    edges = np.clip(np.linspace(low, high, _HISTOGRAM_BUCKETS + 1), low, high)
    buckets = np.bincount(np.searchsorted(edges[1:-1], values, "right"), minlength=_HISTOGRAM_BUCKETS)
    fields = {"count": values.size, "min": low, "max": high, "sum": values.sum(), "edges": edges, "buckets": buckets}
    return tag, int(step), fields


def _compare(ufunc: np.ufunc) -> Function:
    return lambda x, y: np.asarray(via_float32(ufunc)(x, y), bool)


FUNCTIONS: dict[str, Function] = {
    **{name: _compare(getattr(np, name)) for name in COMPARISONS},
    **{name: getattr(np, name) for name in ("logical_and", "logical_or", "logical_not", "where")},
    "astype": _astype,
    "carry": lambda value: value.copy(),
    "size": lambda x, axis: np.array(x.shape[axis], np.int64),
    "ratio": lambda x, y: np.array(int(x) / int(y)),
    "slice": _slice,
    "take": _take,
    "expand_dims": lambda x, axis: np.expand_dims(x, axis).copy(),
    "reshape": _reshape,
    "transpose": _transpose,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "scalar_summary": _recorded,
    "image_summary": _recorded,
    "tensor_summary": _recorded,
    "histogram_summary": _histogram,
}
