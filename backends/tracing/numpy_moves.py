"""The rules for NumPy's functions that make arrays or rearrange them."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from .numpy_arrays import (
    RULES,
    broadcast_shape,
    cast,
    converted,
    emit,
    literal,
    moved,
    name,
    require_equal,
    rule,
    sample,
    tensor,
)
from .numpy_numbers import code, example, is_same, is_symbolic, plain, whole
from .traced import Untraceable


def lengths(shape: Any) -> tuple[Any, ...]:
    return tuple(map(whole, shape if np.iterable(shape) else [shape]))


def replaced(items: Any, axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def along(x: Any, axis: int, key: Any) -> Any:
    return x[(slice(None),) * axis + (key,)]


def flat_or_axis(x: Any, axis: Any) -> tuple[Any, int]:
    x = tensor(x)
    return (reshape(x, -1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _has_shape(x: Any, shape: Any) -> bool:
    return len(shape) == x.ndim and all(map(is_same, x.shape, shape))


@rule(np.reshape, view=True)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    x, shape = tensor(a), lengths(shape)
    if order != "C":
        raise Untraceable("a formula reshapes in C's order only")
    shape = tuple(n if n >= 0 else x.size // math.prod(n for n in shape if n >= 0) for n in shape)
    require_equal(x.size, math.prod(shape))
    return x if _has_shape(x, shape) else moved(f"reshape({name(x)}, {code(shape)})", shape, x)


@rule(np.transpose, view=True)
def transpose(a: Any, axes: Any = None) -> Any:
    order = normalize_axis_tuple(range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    if order == tuple(range(a.ndim)):
        return a
    is_last_two = order == (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    return moved(f"{name(a)}.mT" if is_last_two else f"transpose({name(a)}, {order})", [a.shape[n] for n in order], a)


@rule(np.swapaxes, view=True)
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


@rule(np.moveaxis, view=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    source, destination = (normalize_axis_tuple(each, a.ndim) for each in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in source]
    for to, axis in sorted(zip(destination, source, strict=True)):
        order.insert(to, axis)
    return transpose(a, order)


@rule(np.expand_dims, view=True)
def expand_dims(a: Any, axis: Any) -> Any:
    rank = a.ndim + len(lengths(axis))
    return a[tuple(None if at in normalize_axis_tuple(axis, rank) else slice(None) for at in range(rank))]


@rule(np.squeeze, view=True)
def _squeeze(a: Any, axis: Any = None) -> Any:
    gone = [at for at, n in enumerate(a.shape) if n == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    for at in gone:
        require_equal(a.shape[at], 1)
    return reshape(a, [n for at, n in enumerate(a.shape) if at not in gone])


@rule(np.broadcast_to, view=True)
def broadcast_to(array: Any, shape: Any) -> Any:
    x, shape = tensor(array), lengths(shape)
    for wanted, found in zip(shape, broadcast_shape(x.shape, shape), strict=True):
        require_equal(wanted, found)
    return x if _has_shape(x, shape) else moved(f"broadcast_to({name(x)}, {code(shape)})", shape, x)


@rule(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts, (axis, *_) = zip(*(flat_or_axis(each, axis) for each in arrays), strict=True)
    dtype = dtype or np.result_type(*(each.dtype for each in parts))
    for each in parts:
        for n, other in zip(replaced(each.shape, axis), replaced(parts[0].shape, axis), strict=True):
            require_equal(n, other)
    shape = replaced(parts[0].shape, axis, sum(each.shape[axis] for each in parts))
    return emit(f"concat([{', '.join(name(cast(each, dtype)) for each in parts)}], axis={axis})", shape, dtype)


@rule(np.stack)
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return concatenate([expand_dims(tensor(each), axis) for each in arrays], axis, dtype=dtype)


@rule(np.split, view=True)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    x, axis = flat_or_axis(ary, axis)
    if np.iterable(cuts := indices_or_sections):
        return [along(x, axis, slice(*ends)) for ends in pairwise([None, *cuts, None])]
    require_equal(x.shape[axis] % plain(cuts), 0)
    size = x.shape[axis] // plain(cuts)
    return [along(x, axis, slice(at * size, (at + 1) * size)) for at in range(cuts)]


@rule(np.flip, view=True)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if at in axes else None) for at in range(m.ndim))]


def taken(x: Any, indices: Any, axis: int) -> Any:
    """The indices are in range, and not negative."""
    return moved(f"take({name(x)}, {name(indices)}, {axis})", replaced(x.shape, axis, *indices.shape), x)


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshape(_roll(reshape(a, -1), shift, 0), a.shape)
    axes, shifts = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True), lengths(shift)
    for at, by in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        a = taken(a, (arange(a.shape[at]) - by) % a.shape[at], at)
    return a


@rule(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.iterable(repeats):
        raise Untraceable("a formula repeats every element equally often")
    (x, axis), repeats = flat_or_axis(a, axis), whole(repeats)
    return taken(x, arange(x.shape[axis] * repeats) // repeats, axis)


@rule(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    x, reps = tensor(A), lengths(reps)
    x = x[(None,) * (len(reps) - x.ndim)]
    for axis, times in enumerate(reps, x.ndim - len(reps)):
        if not is_same(times, 1):
            x = taken(x, arange(x.shape[axis] * times) % x.shape[axis], axis)
    return x


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    x, pairs = tensor(array), list(pad_width) if np.iterable(pad_width) else [pad_width]
    pairs = [lengths(each) for each in (pairs if np.iterable(pairs[0]) else [pairs])]
    pairs = [(each * 2)[:2] for each in pairs] * (x.ndim // len(pairs))
    if any(n < 0 for pair in pairs for n in pair):
        raise ValueError("padding cannot be negative")
    shape = [n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True)]
    if mode == "constant" and not np.iterable(constant_values):
        return emit(f"pad({name(x)}, {code(pairs)}, {literal(plain(constant_values), x.dtype)})", shape, x.dtype)
    sources = {
        "edge": lambda at, n: np.clip(at, 0, n - 1),
        "wrap": lambda at, n: at % n,
        "reflect": lambda at, n: n - 1 - abs(at % max(2 * n - 2, 1) - (n - 1)),
        "symmetric": lambda at, n: np.minimum(at % (2 * n), 2 * n - 1 - at % (2 * n)),
    }
    if mode not in sources:
        raise Untraceable(f"a formula pads with one constant, or in the modes {', '.join(sources)}")
    for axis, (before, after) in enumerate(pairs):
        if not is_same(before + after, 0):
            x = taken(x, sources[mode](arange(shape[axis]) - before, x.shape[axis]), axis)
    return x


@rule(sliding_window_view, view=True)
def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, sizes = tensor(x), lengths(window_shape)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    last = range(x.ndim - len(axes), x.ndim)
    counts = [x.shape[at] - size + 1 for at, size in zip(axes, sizes, strict=True)]
    if any(n < 1 for n in counts):
        raise ValueError("a window is longer than its axis")
    x = moveaxis(x, axes, last)
    x = moved(f"windows({name(x)}, {code(sizes)})", (*x.shape[: last[0]], *counts, *sizes), x)
    return moveaxis(x, last, axes)


@rule(np.arange)
def arange(*ends: Any, step: Any = 1, dtype: Any = None) -> Any:
    start, stop, step = (0, ends[0], step) if len(ends) == 1 else (*ends, step)[:3]
    if not all(type(example(each)) is int for each in (start, stop, step)):
        raise Untraceable("a formula counts in whole numbers")
    step = plain(step)
    count = max((stop - start + step - (1 if step > 0 else -1)) // step, 0)
    x = emit(f"arange({code(count)})", [count], np.int64)
    x.node.counts_to, x.node.is_never_negative = count, True
    x = x if step == 1 else x * step
    return cast(x if is_same(start, 0) else x + start, dtype or np.int64)


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return broadcast_to(cast(fill_value, np.asarray(sample(fill_value)).dtype if dtype is None else dtype), shape)


@rule(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full(tensor(a).shape if shape is None else shape, fill_value, tensor(a).dtype if dtype is None else dtype)


@rule(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return cast(arange(N if M is None else M) - arange(N)[:, None] == k, dtype)


@rule(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return cast(arange(N if M is None else M) - arange(N)[:, None] <= k, dtype)


def _triangle(op: str, m: Any, k: Any = 0) -> Any:
    m = broadcast_to(m, m.shape * 2) if m.ndim == 1 else m
    if not is_symbolic(k):
        return emit(f"{op}({name(m)}, k={int(k)})", m.shape, m.dtype)
    kept = _tri(*m.shape[-2:], k, bool) if op == "tril" else ~_tri(*m.shape[-2:], k - 1, bool)
    return np.where(kept, m, m.dtype.type(0))


@rule(np.array)
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None) -> Any:
    return tensor(object) if dtype is None else cast(object, dtype)


for _function, _like, _value in (
    (np.zeros, np.zeros_like, 0),
    (np.empty, np.empty_like, 0),
    (np.ones, np.ones_like, 1),
):
    RULES[_function] = lambda shape, dtype=None, order="C", *, n=_value: _full(shape, n, np.dtype(dtype))
    RULES[_like] = lambda a, dtype=None, *, shape=None, n=_value: _full_like(a, n, dtype, shape=shape)
rule(np.ravel, view=True)(lambda a, order="C": reshape(a, -1, order))
rule(np.matrix_transpose, view=True)(lambda x: _swapaxes(x, -1, -2))
rule(np.atleast_1d, view=True)(lambda x: x[(None,) * (1 - x.ndim)])
rule(np.atleast_2d, view=True)(lambda x: x[(None,) * (2 - x.ndim)])
RULES |= {
    converted: cast,
    np.astype: cast,
    np.copy: lambda a, order="K": a,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: False,
    np.result_type: lambda *items: np.result_type(*map(sample, items)),
    np.tril: lambda m, k=0: _triangle("tril", m, k),
    np.triu: lambda m, k=0: _triangle("triu", m, k),
    np.broadcast_arrays: lambda *arrays: tuple(
        broadcast_to(x, broadcast_shape(*(tensor(each).shape for each in arrays))) for x in arrays
    ),
    np.hstack: lambda tup: concatenate(tup, min(tensor(tup[0]).ndim - 1, 1)),
    np.vstack: lambda tup: concatenate([np.atleast_2d(each) for each in tup]),
}
