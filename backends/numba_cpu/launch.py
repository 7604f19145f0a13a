"""Turns arrays into the addresses and offset tables that kernels take, and spreads large calls over threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array, DType, Shape, dtype_of
from ...spec.shapes import reduced_axes, result_shape, scatter_parts
from . import sources
from .cache import compile_kernel
from .formulas import result_dtype

THREADED_FROM = 1 << 16
"""Elements. Below this, waking a thread costs more than it saves."""


def _int64(values: Any) -> Array:
    return np.array(values, np.int64)


def _address(array: Array) -> int:
    return array.__array_interface__["data"][0]


def _offsets(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> Array:
    """For each operand, the byte offset of every index of `shape` in row-major order."""
    offsets = np.empty((len(strides), prod(shape)), np.int64)
    if offsets.size:
        compile_kernel(sources.OFFSETS)(_int64(shape), _int64(strides), offsets)
    return offsets


def _rows(shape: Shape, strides: Sequence[Sequence[int]], itemsizes: Sequence[int]) -> tuple[Array, Array, int]:
    """Merges the axes that every operand steps through evenly: row offsets, steps in elements, and the row length."""
    lengths: list[int] = []
    columns: list[Sequence[int]] = []
    for length, column in zip(shape, zip(*strides, strict=True), strict=True):
        if lengths and all(outer == inner * length for outer, inner in zip(columns[-1], column, strict=True)):
            lengths[-1], columns[-1] = lengths[-1] * length, column
        elif length != 1:
            lengths.append(length)
            columns.append(column)
    if not lengths:
        lengths, columns = [1], [itemsizes]
    outer = [[column[operand] for column in columns[:-1]] for operand in range(len(strides))]
    return _offsets(lengths[:-1], outer), _int64(columns[-1]) // _int64(itemsizes), lengths[-1]


class Launcher:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pool = ThreadPoolExecutor(threads)

    def _ranges(self, count: int, elements: int) -> list[tuple[int, int]]:
        parts = max(1, min(self.threads, count)) if elements >= THREADED_FROM else 1
        return list(pairwise(count * part // parts for part in range(parts + 1)))

    def _run(self, kernel: Callable[..., Any], jobs: Sequence[Sequence[Any]]) -> None:
        others = [self.pool.submit(kernel, *job) for job in jobs[1:]]
        kernel(*jobs[0])
        for other in others:
            other.result()

    def elementwise(self, name: str, operands: Sequence[Array], out: Array | None = None) -> Array:
        dtype = dtype_of(operands[0])
        if out is None:
            out = np.empty(np.broadcast_shapes(*(x.shape for x in operands)), result_dtype(name, dtype).numpy)
        if out.size:
            arrays = [*(x if x.shape == out.shape else np.broadcast_to(x, out.shape) for x in operands), out]
            walk = _rows(out.shape, [x.strides for x in arrays], [x.itemsize for x in arrays])
            addresses = _int64([_address(x) for x in arrays])
            kernel = compile_kernel(sources.elementwise(name, dtype, len(operands)))
            self._run(kernel, [(*span, addresses, *walk) for span in self._ranges(out.size, out.size)])
        return out

    def sum(self, x: Array, axis: Any, keepdims: bool, result: DType | None = None) -> Array:
        dtype, axes = dtype_of(x), reduced_axes(axis, x.ndim)
        result = result or dtype
        out = np.empty(result_shape("reduce", [x.shape], {"axis": axis, "keepdims": keepdims}), result.numpy)
        kept = [a for a in range(x.ndim) if a not in axes]
        groups = _offsets([x.shape[a] for a in kept], [[x.strides[a] for a in kept]])[0]
        shape = tuple(x.shape[a] for a in axes)
        rows, steps, length = _rows(shape, [[x.strides[a] for a in axes]], [x.itemsize])
        walk = groups, rows[0], int(steps[0]), max(length, 1)
        pieces = self._ranges(prod(shape), x.size)
        if out.size >= len(pieces) or not out.size:
            spans = self._ranges(out.size, x.size)
            jobs = [(*span, 0, prod(shape), _address(x), _address(out), *walk) for span in spans]
            self._run(compile_kernel(sources.total(dtype, result)), jobs)
            return out
        # Too few outputs to share out: each thread adds a piece of every sum, and a second pass adds those.
        wide = sources.accumulator(dtype)
        partial = np.empty((len(pieces), out.size), wide.numpy)
        jobs = [(0, out.size, *piece, _address(x), _address(partial[at]), *walk) for at, piece in enumerate(pieces)]
        self._run(compile_kernel(sources.total(dtype, wide)), jobs)
        first, piece_starts = _offsets([out.size], [[wide.bits // 8]])[0], _int64([0])
        finish = (
            0,
            out.size,
            0,
            len(pieces),
            _address(partial),
            _address(out),
            first,
            piece_starts,
            out.size,
            len(pieces),
        )
        compile_kernel(sources.total(wide, result))(*finish)
        return out

    def scatter(self, name: str, ref: Array, coordinates: Array, updates: Array) -> Array:
        """The last axis of `coordinates` addresses the leading axes of `ref`."""
        result_shape("scatter_nd", [ref.shape, coordinates.shape, updates.shape], {})
        leading, batch, tail = scatter_parts("scatter_nd", ref.shape, coordinates.shape)
        starts = _offsets(batch, [coordinates.strides[:-1], updates.strides[: len(batch)]])
        owners, targets = np.empty((2, prod(batch)), np.int64)
        step, axes = coordinates.strides[-1] // coordinates.itemsize, (_int64(leading), _int64(ref.strides))
        locate = compile_kernel(sources.locate(dtype_of(coordinates)))
        if not locate(_address(coordinates), starts[0], step, *axes, owners, targets):
            raise IndexError(f"an index is negative or out of range for shape {ref.shape}")
        if updates.size:
            walk = _rows(tail, [ref.strides[len(leading) :], updates.strides[len(batch) :]], [ref.itemsize] * 2)
            addresses = _int64([_address(ref), _address(updates)])
            spans = self._ranges(prod(leading), updates.size)
            jobs = [(*span, addresses, owners, targets, starts[1], *walk) for span in spans]
            self._run(compile_kernel(sources.scatter(name, dtype_of(ref))), jobs)
        return ref
