"""Patterns of indices, for scatters and gathers."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import INDEX_DTYPES, Array, Shape
from .sampling import positions, random_bits

PATTERNS = (
    "random",
    "unique",
    "same",
    "sorted",
    "ascending",
    "descending",
    "ends",
    "one_pair",
    "hot",
    "runs",
)


def one_long_axis(length: int) -> Iterator[Shape]:
    """For coordinates, which a kernel may pack into a few bits each: each of two and of three is long in turn."""
    for depth in (2, 3):
        for at in range(depth):
            yield tuple(length if axis == at else 2 if axis == (at + 1) % depth else 1 for axis in range(depth))


def row_numbers(pattern: str, rows: int, count: int, rng: Generator) -> Array:
    """The row that each of `count` updates goes to."""
    if not count:
        return np.zeros(0, np.int64)
    if pattern in ("ascending", "descending"):
        steps = np.arange(count) % rows
        return steps if pattern == "ascending" else rows - 1 - steps
    if pattern in ("swapped", "repeated"):
        steps, inner = np.arange(count) % rows, int(rng.integers(1, count - 2)) if count > 3 else 0
        pair = steps[inner : inner + 2]
        pair[:] = pair[::-1].copy() if pattern == "swapped" else pair[0]
        return steps
    if pattern in ("unique", "one_pair"):
        chosen = np.resize(rng.choice(rows, min(rows, count), replace=False), count)
        if pattern == "one_pair":
            chosen[-1] = chosen[0]
        return chosen
    if pattern == "same":
        return positions(rng, rows, 1).repeat(count)
    chosen = positions(rng, rows, count)
    if pattern in ("ends", "hot"):
        percent = random_bits(rng, count, np.dtype(np.uint8)) / 2.56
        if pattern == "hot":
            return np.where(percent < 80, chosen[0], chosen)
        return np.where(percent < 30, 0, rows - 1 - chosen % min(rows, 3))
    return np.sort(chosen) if pattern == "sorted" else np.repeat(chosen, 3)[:count] if pattern == "runs" else chosen


def coordinates(pattern: str, lengths: Shape, shape: Shape, dtype: str, rng: Generator) -> tuple[Array, Array]:
    """Row numbers into axes of these lengths, and the same as indices of `shape`. An empty `dtype` leaves it open."""
    count = prod(shape) // len(lengths)
    rows = row_numbers(pattern, prod(lengths), count, rng) if prod(lengths) else np.zeros(0, int)
    each, rest = np.empty((rows.size, len(lengths)), dtype or INDEX_DTYPES[rng.random() < 0.5].numpy), rows
    for axis in range(len(lengths) - 1, 0, -1) if rows.size else ():
        above = rest // lengths[axis]
        each[:, axis], rest = rest - above * lengths[axis], above
    each[:, 0] = rest
    return rows, each.reshape(shape)


def renumbered(indices: Array, coordinate: int | None, keep: Array) -> Array:
    """Once only the rows in `keep` are left, indices follow them or move to a neighbour."""
    indices = indices.copy()
    column = indices if coordinate is None else indices[..., coordinate]
    column[...] = np.minimum(np.searchsorted(keep, column), keep.size - 1)
    return indices
