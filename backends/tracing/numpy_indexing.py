"""The rules for indexing. An assignment becomes a new value, since a formula writes only to its operands."""

import math
import operator
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .numpy_arrays import (
    RULES,
    SHAPE_FROM_VALUES,
    TracedArray,
    broadcast_shape,
    cast,
    emit,
    moved,
    name,
    rule,
    tensor,
    with_item,
    writable,
)
from .numpy_graph import active
from .numpy_moves import along, arange, broadcast_to, flat_or_axis, moveaxis, replaced, reshape, taken
from .numpy_numbers import code, example, is_same, plain, whole
from .numpy_patches import users_line
from .traced import Untraceable

_ALL = slice(None)


class Selection(NDArrayOperatorsMixin):
    """`x[mask]`, held as all of `x`. It can go through ufuncs, and then be summed or assigned under the same mask."""

    selects = True

    def __init__(self, values: Any, mask: Any) -> None:
        self.values, self.mask, self.dtype = TracedArray(values.node), TracedArray(mask.node), values.dtype
        self.line = users_line(traceback.walk_stack(sys._getframe()))

    def under(self, mask: Any) -> Any:
        if mask.node is not self.mask.node:
            raise Untraceable(SHAPE_FROM_VALUES)
        return self.values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **keywords: Any) -> Any:
        others = [each for each in inputs if type(each) is not Selection]
        if method != "__call__" or ufunc.signature or any(getattr(each, "ndim", 0) for each in others):
            raise Untraceable(SHAPE_FROM_VALUES)
        result = ufunc(*(each.under(self.mask) if type(each) is Selection else each for each in inputs), **keywords)
        if out is None:
            return Selection(result, self.mask)
        out[0].values = cast(result, out[0].dtype)
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function.__name__ not in ("sum", "mean") or len(args) > 1 or keywords:
            raise Untraceable(SHAPE_FROM_VALUES)
        return getattr(self, function.__name__)()

    def sum(self) -> Any:
        return np.sum(self.values, where=_leading(self.mask, self.values))

    def mean(self) -> Any:
        return np.mean(self.values, where=_leading(self.mask, self.values))

    def __getattr__(self, name: str) -> Any:
        raise Untraceable(SHAPE_FROM_VALUES)

    def __bool__(self) -> bool:
        raise Untraceable(SHAPE_FROM_VALUES)


def _leading(mask: Any, x: Any) -> Any:
    """A mask of the first axes of `x`, in a shape that broadcasts against it."""
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError("the mask has another shape than the array")
    return mask[(..., *[None] * (x.ndim - mask.ndim))]


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | list | tuple | range)


def _is_mask(item: Any) -> bool:
    return isinstance(item, bool | np.bool_) or (_is_array(item) and tensor(item).dtype.kind == "b")


def _items(x: Any, key: Any) -> list[Any]:
    """One for each axis of `x`, and None for each new one."""
    items = list(key) if isinstance(key, tuple) else [key]
    if any(map(_is_mask, items)):
        raise Untraceable(SHAPE_FROM_VALUES)
    missing = x.ndim - sum(item is not None and item is not ... for item in items)
    if missing < 0:
        raise IndexError("too many indices")
    at = next((at for at, item in enumerate(items) if item is ...), len(items))
    return list(replaced(items, at, *[_ALL] * missing))


def _place(index: Any, length: Any) -> Any:
    if not -length <= (index := whole(index)) < length:
        raise IndexError(f"the index {index} is outside a length of {length}")
    return index + length if index < 0 else index


def _span(key: slice, length: Any) -> tuple[Any, Any, int]:
    """The first place, the number of places and the step."""
    step = 1 if key.step is None else plain(whole(key.step))
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def end(given: Any, default: Any) -> Any:
        if given is None:
            return default
        return max(given + length, low) if (given := whole(given)) < 0 else min(given, high)

    start, stop = (end(key.start, low), end(key.stop, high)) if step > 0 else (end(key.start, high), end(key.stop, low))
    return start, max((abs(step) - 1 + (stop - start if step > 0 else start - stop)) // abs(step), 0), step


def _basic(x: Any, items: Sequence[Any]) -> Any:
    texts, shape, lengths = [], [], iter(x.shape)
    for item in items:
        if item is None:
            texts.append("None")
            shape.append(1)
        elif isinstance(item, slice):
            _, count, step = _span(item, next(lengths))
            start, stop = ("" if end is None else code(whole(end)) for end in (item.start, item.stop))
            texts.append(f"{start}:{stop}" + ("" if step == 1 else f":{step}"))
            shape.append(count)
        else:
            texts.append(code(_place(item, next(lengths))))
    while texts and texts[-1] == ":":
        texts.pop()
    return moved(f"{name(x)}[{', '.join(texts)}]", shape, x) if texts else x


def _indices(given: Any, length: Any) -> Any:
    """In range and counted from the start. The operands that they come from get their `below`."""
    if type(given) is not TracedArray:
        if not _is_array(given):
            return cast(_place(given, length), np.int64)
        if type(given := np.asarray(given)) is not TracedArray:
            if given.size:
                _place(given.min(), length)
                _place(given.max(), length)
            if (given >= 0).all():
                return tensor(given.astype(np.int64))
    x, graph = tensor(given), active()
    if x.dtype.kind not in "iu":
        raise IndexError("indices must be integers")
    if x.node.counts_to is not None and x.node.counts_to > length:
        raise IndexError("the indices pass the length")
    for source in x.node.sources:
        if (graph.arguments[source] < example(length)).all():
            graph.below[source] = min(graph.below.get(source, length), length)
    is_plain = x.node.is_never_negative and x.node.sources <= graph.below.keys()
    if not is_plain or x.dtype not in (np.int32, np.int64):
        x = cast(x, np.int64)
    return x if is_plain else np.where(x < 0, x + length, x)


def _gathering(x: Any, key: Any) -> tuple[Any, list[int], list[Any], int]:
    """`x` after the key's slices, the axes that have indices, those, and where the result has their shape."""
    items = _items(x, key)
    axes = [at for at, item in enumerate(items) if item is not None and not isinstance(item, slice)]
    x = _basic(x, [_ALL if at in axes else item for at, item in enumerate(items)])
    written = key if isinstance(key, tuple) else (key,)
    places = [at for at, item in enumerate(written) if not (item is None or item is ... or isinstance(item, slice))]
    is_together = places[-1] - places[0] < len(places)
    return x, axes, [_indices(items[at], x.shape[at]) for at in axes], axes[0] if is_together else 0


def _merged(x: Any, axes: Sequence[int], indices: Sequence[Any], at: int) -> tuple[Any, Any]:
    """`x` with those axes as one, which is `at`, and the indices into that."""
    flat = indices[0]
    for axis, each in zip(axes[1:], indices[1:], strict=True):
        flat = cast(flat, np.int64) * x.shape[axis] + each
    x, end = moveaxis(x, axes, range(at, at + len(axes))), at + len(axes)
    return reshape(x, (*x.shape[:at], math.prod(x.shape[at:end]), *x.shape[end:])), flat


def _is_one_in_each_row(x: Any, key: Any) -> bool:
    """As in `x[arange(n), ids]`."""
    if not (x.ndim == 2 and isinstance(key, tuple) and [type(item) for item in key] == [TracedArray, TracedArray]):
        return False
    return key[0].node.counts_to is not None and key[1].ndim == 1 and key[0].node.counts_to == x.shape[0]


@rule(operator.getitem)
def _getitem(x: Any, key: Any) -> Any:
    if not isinstance(key, tuple) and _is_array(key) and _is_mask(key):
        if x.node.replay and (type(key) is not TracedArray or key.node.replay):
            raise Untraceable(SHAPE_FROM_VALUES)  # So it is computed as a constant.
        _leading(tensor(key), x)
        return Selection(x, tensor(key))
    if not any(map(_is_array, items := _items(x, key))):
        return _basic(x, items)
    if _is_one_in_each_row(x, key):
        return _take_along_axis(x, broadcast_to(key[1], x.shape[:1])[:, None], 1)[:, 0]
    x, axes, indices, at = _gathering(x, key)
    return taken(*_merged(x, axes, indices, at), at)


@rule(np.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    x, axis = flat_or_axis(a, axis)
    return taken(x, _indices(indices, x.shape[axis]), axis)


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x, axis = flat_or_axis(arr, axis)
    indices = _indices(indices, x.shape[axis])
    shape = broadcast_shape(replaced(x.shape, axis, 1), indices.shape)
    x, indices = broadcast_to(x, replaced(shape, axis, x.shape[axis])), broadcast_to(indices, shape)
    return moved(f"take_along_axis({name(x)}, {name(indices)}, {axis})", shape, x)


def _fitted(value: Any, shape: Sequence[Any], dtype: Any) -> Any:
    value = cast(value, dtype)
    if value.ndim > len(shape):
        value = reshape(value, value.shape[value.ndim - len(shape) :])
    return broadcast_to(value, shape)


@rule(with_item)
def _with_item(x: Any, key: Any, value: Any) -> Any:
    if not isinstance(key, tuple) and _is_array(key) and _is_mask(key):
        mask = tensor(key)
        if type(value) is not Selection and tensor(value).ndim > x.ndim - mask.ndim:
            raise Untraceable(SHAPE_FROM_VALUES)
        value = cast(value.under(mask) if type(value) is Selection else value, x.dtype)
        return np.where(_leading(mask, x), value, x)
    if not any(map(_is_array, items := _items(x, key))):
        value = _fitted(value, _basic(x, items).shape, x.dtype)
        items = [item for item in items if item is not None]
        spans = [
            _span(item, n) if isinstance(item, slice) else (_place(item, n), 1, 1)
            for item, n in zip(items, x.shape, strict=True)
        ]
        return _with_block(x, spans, reshape(value, [count for _, count, _ in spans]), 0)
    if _is_one_in_each_row(x, key):
        columns = broadcast_to(_indices(key[1], x.shape[1]), x.shape[:1])
        return np.where(arange(x.shape[1]) == columns[:, None], _fitted(value, x.shape[:1], x.dtype)[:, None], x)
    rows, flat, value = _scattering(x, key, value)
    last = _last_writer(flat, rows.shape[0])
    written = taken(value, np.maximum(last, 0), 0)
    return reshape(np.where(_leading(last >= 0, rows), written, rows), x.shape)


def _scattering(x: Any, key: Any, value: Any) -> tuple[Any, Any, Any]:
    """The rows of `x`, a list of indices into them, and a row of `value` for each."""
    whole_x, axes, indices, _ = _gathering(x, key)
    if whole_x.node is not x.node or axes != list(range(len(axes))):
        raise Untraceable("a formula can assign through arrays of indices only on the first axes, with no slices")
    rows, flat = _merged(x, axes, indices, 0)
    value = _fitted(value, (*flat.shape, *rows.shape[1:]), x.dtype)
    return rows, reshape(flat, [flat.size]), reshape(value, (flat.size, *rows.shape[1:]))


def _last_writer(indices: Any, length: Any) -> Any:
    """For each place below `length`, the last position along the last axis that names it, or -1."""
    is_named = indices[..., None, :] == arange(length)[:, None]
    return np.max(np.where(is_named, arange(indices.shape[-1]), -1), -1)


def _with_block(x: Any, spans: Sequence[tuple[Any, Any, int]], value: Any, axis: int) -> Any:
    if axis == x.ndim:
        return value
    (start, count, step), length = spans[axis], x.shape[axis]
    if step == 1 and is_same(count, length):
        return _with_block(x, spans, value, axis + 1)
    if step == 1:
        parts = [_with_block(along(x, axis, slice(start, start + count)), spans, value, axis + 1)]
        if not is_same(start, 0):
            parts.insert(0, along(x, axis, slice(start)))
        if not is_same(start + count, length):
            parts.append(along(x, axis, slice(start + count, None)))
        return emit(f"concat([{', '.join(map(name, parts))}], axis={axis})", x.shape, x.dtype)
    if count == 0:
        return x
    block = _with_block(taken(x, arange(count) * step + start, axis), spans, value, axis + 1)
    offsets = arange(length) - start
    places = np.clip(offsets // step, 0, count - 1)
    is_written = (places * step == offsets)[(..., *[None] * (x.ndim - axis - 1))]
    return np.where(is_written, taken(block, places, axis), x)


@rule("ufunc.at")
def _add_at(ufunc: np.ufunc, x: Any, key: Any, value: Any) -> None:
    if ufunc is not np.add or not any(map(_is_array, _items(x, key))):
        raise Untraceable("a formula has only np.add.at, with arrays of indices")
    rows, flat, value = _scattering(writable(x), key, value)
    text = f"scatter_non_aliasing_add({name(rows)}, {name(flat[:, None])}, {name(value)})"
    x.write(reshape(emit(text, rows.shape, x.dtype), x.shape))


@rule(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    x, indices = moveaxis(writable(arr), axis, -1), _indices(indices, arr.shape[axis])
    indices = broadcast_to(indices, replaced(arr.shape, axis % arr.ndim, indices.shape[axis]))
    values = moveaxis(_fitted(values, indices.shape, x.dtype), axis, -1)
    last = _last_writer(moveaxis(indices, axis, -1), x.shape[-1])
    arr.write(moveaxis(np.where(last >= 0, _take_along_axis(values, np.maximum(last, 0)), x), -1, axis))


@rule(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    if writable(a).ndim != 2 or tensor(val).ndim:
        raise Untraceable("a formula fills the diagonal of a matrix with one number")
    a.write(np.where(arange(a.shape[0])[:, None] == arange(a.shape[1]), cast(val, a.dtype), a))


RULES[np.copyto] = lambda dst, src: writable(dst).__setitem__(..., src)
