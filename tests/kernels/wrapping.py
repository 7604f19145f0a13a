"""Kernels whose offsets wrap as a signed integer of WRAP_BITS bits does, and with WRAP_BITS=64 their correct twins.

Each works in blocks, as a real kernel does, and reads where the wrapped offset of a block points. A negative offset
counts from the end, where in C it would leave the array.
"""

import os

import numpy as np

BITS = int(os.environ.get("WRAP_BITS", 32))
BLOCK = 1 << min(BITS - 6, 22)
KERNELS = {
    "negative": {"contiguous": True},
    "sum": {"contiguous": True, "ranks": [2], "attrs": {"axis": -1, "keepdims": False}},
    "take": {"contiguous": True, "ranks": [2], "attrs": {"axis": 0}},
    "matmul": {"contiguous": True, "ranks": [3]},
}


def _wrapped(offset):
    return offset if BITS == 64 else (offset + 2 ** (BITS - 1)) % 2**BITS - 2 ** (BITS - 1)


def _read(x, offset, count):
    start = _wrapped(offset) % max(x.size, 1)
    part = x.reshape(-1)[start : start + count]
    return part if part.size == count else np.resize(part, count)


def _blocks_of_rows(x):
    """Of an array's first axis. Each lies on one side of a wrap."""
    size, start = x[:1].size, 0
    while start < len(x):
        before_the_wrap = -(-(2 ** (BITS - 1) - start * size % 2 ** (BITS - 1)) // max(size, 1))
        count = min(max(BLOCK // max(size, 1), 1), len(x) - start, before_the_wrap)
        yield slice(start, start + count), _read(x, start * size, count * size).reshape(count, *x.shape[1:])
        start += count


def negative(x):
    result = np.empty(x.size, x.dtype)
    for rows, part in _blocks_of_rows(x.reshape(-1)):
        np.negative(part, out=result[rows])
    return result.reshape(x.shape)


def sum(x):
    result = np.empty(len(x), x.dtype)
    for rows, part in _blocks_of_rows(x):
        part.sum(-1, x.dtype, result[rows])
    return result


def take(x, indices):
    result = np.empty((indices.size, x.shape[1]), x.dtype)
    for start in range(0, indices.size if x.size else 0, BLOCK):
        offsets = _wrapped(indices[start : start + BLOCK].astype(np.int64) * x.shape[1])
        x.take(offsets // x.shape[1], 0, result[start : start + BLOCK], "wrap")
    return result


def matmul(x, y):
    if len(x) != len(y) or not x.size:
        return x @ y
    result = np.empty((len(x), x.shape[1], y.shape[2]), x.dtype)
    for rows, part in _blocks_of_rows(x):
        np.matmul(part, y[rows], out=result[rows])
    return result
