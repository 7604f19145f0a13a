"""Puts an operand's elements among poisoned bytes, and tells afterwards what was written.

Reproducers include this file's code, so it uses nothing but NumPy.
"""

from collections.abc import Sequence
from ctypes import addressof, c_char
from functools import lru_cache
from typing import Any

import numpy as np

GUARD = 4096
"""Bytes on each side of an operand."""
POISONS = (0xFF, 0xA5, 0x5A, 0x3D, 0xC3)
"""As floats: NaN, tiny, huge and two ordinary sizes. Any single one would hide some stray read or `+=`."""
SPARSE_FROM = 1 << 30
"""Past this gap in bytes between rows, only the bytes near each row are touched."""
_COMPARED_IN_PLACE_FROM = 1 << 16


@lru_cache(maxsize=4096)
def extent(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[tuple[int, ...], int, int]:
    """In bytes: the strides, the memory that the elements span, and how much of it lies below the first."""
    steps = tuple(stride * size for stride in strides)
    reaches = [step * (length - 1) for step, length in zip(steps, shape, strict=True)]
    if 0 in shape:
        return steps, 0, 0
    return steps, size + sum(map(abs, reaches)), -sum(reach for reach in reaches if reach < 0)


@lru_cache(maxsize=64)
def _poisoned(byte: int, size: int) -> bytes:
    return bytes([byte]) * size


def same_bytes(x: Any, y: Any) -> bool:
    if x.nbytes < _COMPARED_IN_PLACE_FROM or (x.shape, x.dtype) != (y.shape, y.dtype):
        return x.tobytes() == y.tobytes()
    if x.flags.c_contiguous and y.flags.c_contiguous:
        x, y, words = x.reshape(-1).view(np.uint8), y.reshape(-1).view(np.uint8), x.nbytes // 8 * 8
        return same_bytes(x[words:], y[words:]) and np.array_equal(x[:words].view("u8"), y[:words].view("u8"))
    if x.itemsize in (1, 2, 4, 8):
        return np.array_equal(x.view(f"u{x.itemsize}"), y.view(f"u{x.itemsize}"))
    return same_bytes(x.copy(), y.copy())


class View:
    """An operand's elements, in a buffer that may be another operand's."""

    def __init__(self, buffer: Any, own: Any, values: Any) -> None:
        self.buffer, self.own, self.values = buffer, own, values
        self.array = own.view()
        """The view for the kernel, which may tamper with it."""

    def changed(self) -> bool:
        """Whether any element did."""
        return not same_bytes(self.own, self.values)

    def strayed(self) -> bool:
        """Whether any byte around or between the elements changed. The buffer's owner answers for them all."""
        return False

    def is_viewed_by(self, array: Any) -> bool:
        """The bridge gives a lazily conjugated or negated view as a copy that names its operand."""
        return np.may_share_memory(array, self.buffer) or getattr(array.base, "viewed", None) is self

    def reshaped(self) -> bool:
        own, array = self.own, self.array
        return (own.shape, own.strides, own.dtype) != (array.shape, array.strides, array.dtype)


class Guarded(View):
    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: Any,
        strides: tuple[int, ...],
        offset: int,
        poison: int,
        values: Any,
        siblings: Sequence[tuple[Any, tuple[int, ...], int]] = (),
    ) -> None:
        """Without `values`, the elements are poisoned too.

        Each sibling has values, strides and a distance from the first element, and lies in the same buffer.
        """
        size = dtype.itemsize
        steps, span, below = extent(shape, strides, size)
        for x, own_strides, distance in siblings:
            span = max(span, below + distance * size + extent(x.shape, own_strides, size)[1])
        buffer = np.empty(span + 2 * GUARD + 64 + offset * size, np.uint8)
        self.boundary = GUARD + -addressof(c_char.from_buffer(buffer)) % 64  # type: ignore[arg-type]
        """The aligned place in the buffer from which `offset` counts."""
        start = self.boundary + offset * size
        self.windows = [buffer]
        if span > SPARSE_FROM and not siblings and (gap := max(map(abs, steps))) >= SPARSE_FROM:
            rows = range(start, start + span, gap)
            self.windows = [buffer[row - GUARD : row + span % gap + GUARD] for row in rows]
        super().__init__(buffer, np.ndarray(shape, dtype, buffer, start + below, steps), values)
        self.siblings: list[View] = []
        for x, own_strides, distance in siblings:
            place = start + below + distance * size, extent(x.shape, own_strides, size)[0]
            self.siblings.append(View(buffer, np.ndarray(x.shape, dtype, buffer, *place), x))
        is_dense = span == self.own.nbytes and 0 not in steps and span <= SPARSE_FROM and not siblings
        self.margins = (buffer[:start], buffer[start + span :]) if is_dense else None
        """All the guard bytes, where none lie between the elements."""
        self.geometry = shape, dtype, strides, offset
        self.fill(poison, values)

    def fill(self, poison: int, values: Any) -> None:
        byte = POISONS[poison % len(POISONS)]
        for window in self.margins if self.margins and values is not None else self.windows:
            window.fill(byte)
        if values is not None:
            self.own[...] = values
        for sibling in self.siblings:
            sibling.own[...] = sibling.values
        self.values = self.own.copy() if values is None else values
        if self.margins:  # Each is a prefix of this.
            self.before = [_poisoned(byte, self.buffer.size - self.own.nbytes)] * 2
        else:
            self.before = [window.tobytes() for window in self.windows]

    def _untouched(self) -> bool:
        return all(map(bytes.startswith, self.before, self.margins or self.windows))  # type: ignore[arg-type]  # no copy

    def changed(self) -> bool:
        return (bool(self.margins) or not self._untouched()) and not same_bytes(self.own, self.values)

    def strayed(self) -> bool:
        if self._untouched():
            return False
        if self.margins:
            return True
        after = [(view, view.own.copy()) for view in (self, *self.siblings)]
        for view, _ in after:
            view.own[...] = view.values
        strayed = not self._untouched()
        for view, values in after:
            view.own[...] = values
        return strayed


def placed(last: View | None, values: Any, strides: tuple[int, ...], offset: int, poison: int) -> Guarded:
    """In the last call's array where that fits, as a caller's buffers are, which shows a cache keyed by address."""
    geometry = values.shape, values.dtype, strides, offset
    if not isinstance(last, Guarded) or last.geometry != geometry:
        return Guarded(*geometry, poison, values)
    if last.siblings or last.reshaped() or not last.array.flags.writeable:
        return Guarded(*geometry, poison, values)
    last.fill(poison, values)
    return last


def dirty_allocator(size: int, poison: int) -> None:
    """Frees poisoned blocks of `size` bytes, so that `np.empty` returns poison and not an old, right answer."""
    blocks, byte = [np.empty(size, np.uint8), np.empty(size, np.uint8)], POISONS[poison % len(POISONS)]
    for block in blocks:
        block.fill(byte)
    if size <= 1024:  # NumPy keeps seven of each small size for itself.
        blocks += map(np.ndarray.copy, blocks * 3)


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * max(shape[axis + 1], 1)
    return tuple(strides)
