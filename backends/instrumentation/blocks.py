"""Builds a large array from its pool, and folds one back into the pool's shape, a block at a time.

Blocks that start at the same place in the pool should hold the same bytes. So only one of them is ever on the host,
and the library copies and compares the others where they lie.
Reproducers include this file's code, so it uses nothing but NumPy and the files that they include too.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array
from ..calls import Map, large_length, pool_length
from .libraries import Library

_BLOCK_BYTES, _DEVICE_BLOCK_BYTES = 1 << 20, 8 << 20
"""On the host a block stays in the cache. On a device it is worth a launch."""


def first_positions(along: Map) -> Array:
    """Where each of the pool's positions first appears."""
    starts = np.cumsum([0, *(large for _, large in along)], dtype=np.int64)
    return np.concatenate([start + np.arange(pool) for (pool, _), start in zip(along, starts, strict=False)])


def pool_positions(along: Map, positions: Array) -> Array:
    """The pool's position that each of these shows. One that is off either end stays off that end."""
    pool, large = np.cumsum([(0, 0), *along, (1, 1)], axis=0, dtype=np.int64).T
    segment = np.maximum(np.searchsorted(large[:-1], positions, "right") - 1, 0)
    return np.where(positions < 0, -1, pool[segment] + (positions - large[segment]) % np.diff(pool)[segment])


class _Cut(NamedTuple):
    """Stretches of one axis that show the same positions of the pool."""

    starts: range
    shown: Array
    new: Array
    """The places in the first stretch at which a position appears for the first time."""


def _cuts(along: Map, step: int) -> Iterator[_Cut]:
    """Each at most `step` long."""
    if large_length(along) <= step:
        yield _Cut(range(1), pool_positions(along, np.arange(large_length(along))), first_positions(along))
        return
    first = start = 0
    for period, length in along:
        stride, end = max(step // period, 1) * period, start + length
        for phase in range(0, min(stride, length), step):
            size = min(step, stride - phase)
            whole = range(start + phase, end - size + 1, stride)
            rest = start + phase + len(whole) * stride
            for starts, count in ((whole, size), (range(rest, min(rest + 1, end)), end - rest)):
                if starts:
                    cycle = first + (phase + np.arange(min(count, period))) % period
                    shown = np.resize(cycle, count) if period > 1 else np.broadcast_to(cycle, count)
                    yield _Cut(starts, shown, np.arange(min(count, period) if starts[0] < start + period else 0))
        first, start = first + period, end


def _gathered(pool: Array, indices: Sequence[Array]) -> Array:
    for axis in sorted(range(pool.ndim), key=lambda each: indices[each].size / pool.shape[each]):
        pool = pool.take(indices[axis], axis)
    return pool


def _order_keys(values: Array) -> list[Array]:
    """For each component, int64s in the order of its values, with -0 below 0 and any NaN on top."""
    if values.dtype.kind == "c":
        return [*_order_keys(values.real), *_order_keys(values.imag)]
    if "float" not in values.dtype.name:
        return [values.astype(np.int64) ^ np.int64(-(2**63) if values.dtype == np.uint64 else 0)]
    wide = values.astype(np.float64)
    bits = np.where(np.isnan(wide), np.nan, wide).view(np.int64)
    return [bits ^ ((bits >> 63) & np.int64(2**63 - 1))]


class Extreme:
    """For each element of the pool, the least by some key of its copies that differ from the first."""

    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.keys, self.values = np.zeros(size, np.int64), np.zeros(size, dtype)
        self.positions = np.full(size, -1, np.int64)
        """In the flattened large array; -1 where no copy differs."""

    def add(self, elements: Array, keys: Array, values: Array, positions: Array) -> None:
        less = np.flatnonzero((keys < self.keys[elements]) | (self.positions[elements] < 0))
        less = less[np.argsort(keys[less], kind="stable")]
        own, firsts = np.unique(elements[less], return_index=True)
        self.keys[own], self.values[own], self.positions[own] = (x[less[firsts]] for x in (keys, values, positions))


class Region:
    """A large array in a block of a library's memory. Each factor of an axis is an axis of its own here."""

    def __init__(
        self,
        library: Library,
        block: Any,
        offset: int,
        dtype: np.dtype,
        axes: Sequence[Sequence[Map]],
        strides: Sequence[int],
    ) -> None:
        """The offset, which is that of the first element, and the strides are in bytes."""
        self.library, self.block, self.offset, self.dtype = library, block, offset, dtype
        self._raw = np.dtype(f"{'u' if dtype.itemsize <= 8 else 'V'}{dtype.itemsize}")
        self._maps: list[Map] = [((1, 1),)]
        self._strides = [0]
        for factors, stride in zip(axes, strides, strict=True):
            self._maps += factors
            self._strides += (stride * prod(map(large_length, factors[at + 1 :])) for at in range(len(factors)))
        self._pool_shape, self._shape = (tuple(map(each, self._maps)) for each in (pool_length, large_length))

    def _groups(self) -> Iterator[tuple[_Cut, ...]]:
        """Of blocks with the same contents. Each position of the pool comes up first where it first appears."""
        most = _DEVICE_BLOCK_BYTES if self.library.is_on_gpu else _BLOCK_BYTES
        steps, inner = [1] * len(self._maps), self.dtype.itemsize
        for axis in sorted(range(len(steps)), key=lambda each: abs(self._strides[each])):
            steps[axis] = min(max(most // max(inner, abs(self._strides[axis])), 1), self._shape[axis])
            inner *= steps[axis]
        return product(*map(_cuts, self._maps, steps))

    def _blocks(self, group: Sequence[_Cut]) -> tuple[int, Iterator[tuple[tuple[int, ...], int]]]:
        """The bytes that each spans; and for each, its first position and its lowest address."""
        reaches = [stride * (cut.shown.size - 1) for stride, cut in zip(self._strides, group, strict=True)]
        lowest, corners = self.offset + sum(min(x, 0) for x in reaches), product(*(cut.starts for cut in group))
        places = ((x, lowest + sum(map(int.__mul__, x, self._strides))) for x in corners)
        return self.dtype.itemsize + sum(map(abs, reaches)), places

    def _elements(self, memory: Array, group: Sequence[_Cut]) -> Array:
        shape = [cut.shown.size for cut in group]
        below = -sum(min(stride * (n - 1), 0) for stride, n in zip(self._strides, shape, strict=True))
        return np.ndarray(shape, self._raw, memory, below, self._strides)

    def fill(self, pool: Array) -> None:
        """Leaves any bytes between the elements as they are."""
        pool = np.ascontiguousarray(pool).reshape(self._pool_shape).view(self._raw)
        for group in self._groups():
            (size, places), contents = self._blocks(group), _gathered(pool, [cut.shown for cut in group])
            memory, first = np.empty(size, np.uint8), None
            is_dense = size == contents.nbytes
            for _, start in places:
                if first is not None and is_dense:
                    self.library.copy(self.block, start, first, size)
                    continue
                if not is_dense:
                    self.library.download(self.block, start, memory)
                self._elements(memory, group)[...] = contents
                self.library.upload(self.block, first := start, memory)

    def folded(self) -> tuple[Array, list[Extreme]]:
        """The first copy of each element of the pool, flattened; and the extremes of any that differ from it."""
        firsts, extremes = np.empty(self._pool_shape, self._raw), list[Extreme]()
        for group in self._groups():
            size, places = self._blocks(group)
            memory, last, expected = np.empty(size, np.uint8), None, None
            for corner, start in places:
                if last is not None and self.library.same(self.block, last, start, size):
                    continue
                self.library.download(self.block, last := start, memory)
                found = self._elements(memory, group)
                if expected is None:
                    if all(cut.new.size for cut in group):
                        firsts[np.ix_(*(cut.shown[cut.new] for cut in group))] = _gathered(
                            found, [x.new for x in group]
                        )
                    expected = _gathered(firsts, [cut.shown for cut in group])
                if (differs := found != expected).any():
                    self._note(extremes, found, np.nonzero(differs), group, corner)
        return firsts.reshape(-1).view(self.dtype), extremes

    def _note(
        self, extremes: list[Extreme], found: Array, at: Sequence[Array], group: Sequence[_Cut], corner: Sequence[int]
    ) -> None:
        elements = np.ravel_multi_index([cut.shown[x] for cut, x in zip(group, at, strict=True)], self._pool_shape)
        positions = np.ravel_multi_index([x + start for x, start in zip(at, corner, strict=True)], self._shape)
        values = found[at].view(self.dtype)
        keys = [each for own in _order_keys(values) for each in (own, ~own)]
        extremes += (Extreme(prod(self._pool_shape), self.dtype) for _ in keys[len(extremes) :])
        for extreme, own in zip(extremes, keys, strict=True):
            extreme.add(elements, own, values, positions)
