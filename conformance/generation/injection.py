"""Puts special values among ordinary ones, one kind to a row, since a NaN would hide the rest of its row."""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Literal

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, DType, Shape, dtype_of
from .edges import absorbing, just_past_narrower_types, specials
from .sampling import convert, sample

Placement = Literal["none", "one", "scattered", "pair", "row", "prefix", "suffix", "by_row"]
_IN_TURN: tuple[Placement, ...] = ("prefix", "pair", "one", "suffix", "row", "scattered")
_MOST_ROWS = 96
_MOST_ELEMENTS = 1 << 15
"""In the rows that get special values, past the first."""
_OUTLIER = 800
"""So far above ordinary values that a scale which was found without it overflows."""


@lru_cache(maxsize=4096)
def _block_edges(length: int) -> Array:
    """The ends, the last few, and both sides of the first, a middle and the last edge of blocks of each size."""
    blocks = [1 << bits for bits in range(2, (length - 1).bit_length())]
    starts = [at for size in blocks for at in (size, length // 2 // size * size, (length - 1) // size * size)]
    beside = [at - step for at in starts for step in (0, 1)] or [length // 2]
    ends = [-1, -1, -1, -1, 0, 0, *range(-8, 0, 3)]
    return np.array(beside * (len(ends) // len(beside) + 1) + ends * (len(beside) // 4 + 1)) % length


def telling_positions(rng: Generator, count: int, length: int) -> Array:
    """Where kernels lose elements, and now and then anywhere."""
    pool, units = _block_edges(length), rng.random(count)
    at = (units * (1.2 * pool.size)).astype(np.intp)
    return np.where(at < pool.size, pool.take(at, mode="wrap"), (units * 2**40).astype(np.intp) % length)


def row_order(rank: int, axes: Sequence[int]) -> list[int]:
    """The axes in an order in which `axes` come last."""
    return [axis for axis in range(rank) if axis not in axes] + list(axes)


def rows_and_length(shape: Shape, axes: Sequence[int]) -> tuple[int, int]:
    return prod(n for axis, n in enumerate(shape) if axis not in axes), prod(shape[axis] for axis in axes)


def from_rows(rows: Array, shape: Shape, axes: Sequence[int]) -> Array:
    """The array in which each of `rows` runs along `axes`."""
    order = row_order(len(shape), axes)
    moved = rows.reshape([shape[axis] for axis in order])
    return moved if order == sorted(order) else moved.transpose(np.argsort(order)).copy()


@cache
def deciding(dtype: DType) -> Array:
    """Values of which one, among many ordinary ones, can decide a result."""
    others = np.array([_OUTLIER, -dtype.max if dtype.is_inexact else -_OUTLIER], float)
    return np.concatenate([absorbing(dtype)[:3], convert(others, dtype)])


@cache
def _injected(dtype: DType) -> Array:
    return np.concatenate([absorbing(dtype), deciding(dtype), specials(dtype), just_past_narrower_types(dtype)])


def with_specials(x: Array, placement: Placement, axes: Sequence[int], rng: Generator) -> Array:
    """Rows run along `axes`. About half of them stay as they are, so that the case still shows an ordinary fault."""
    count, length = rows_and_length(x.shape, axes)
    if not x.size:
        return x
    rows = x.transpose(row_order(x.ndim, axes)).copy().reshape(count, length)
    if placement == "by_row":
        for row, each in zip(rng.permutation(count)[:_MOST_ROWS].tolist(), _IN_TURN, strict=False):
            _inject(rows, np.array([row]), each, rng, is_mask=True)
    else:
        chosen = telling_positions(rng, min(count // 2 + 1, _MOST_ROWS), count) if count > 1 else np.zeros(1, np.intp)
        _inject(rows, chosen[: 1 + _MOST_ELEMENTS // length], placement, rng)
    return from_rows(rows, x.shape, axes)


def _inject(rows: Array, chosen: Array, placement: Placement, rng: Generator, is_mask: bool = False) -> None:
    dtype, length, count = dtype_of(rows), rows.shape[1], chosen.size
    if placement in ("one", "scattered"):
        each = 1 if placement == "one" else 6
        at = telling_positions(rng, count * each, length).reshape(count, each)
        rows[chosen[:, None], at] = sample(_injected(dtype), rng, count)[:, None]
    elif placement == "pair":  # One early and one late, for two blocks to merge. They are often the same.
        first, second = sample(absorbing(dtype), rng, 2 * count).reshape(2, count)
        early, late = (rng.random((2, count)) * min(length, 16)).astype(np.intp)
        rows[chosen, early], rows[chosen, -1 - late] = first, np.where(rng.random(count) < 0.3, first, second)
    elif placement == "row":
        rows[chosen] = sample(absorbing(dtype), rng, count)[:, None]
    else:  # As masks and padding leave them: down to a few elements, and mostly with the lowest value.
        is_lowest = is_mask | (rng.random(count) < 0.6)
        values = np.where(is_lowest, absorbing(dtype)[:1], sample(absorbing(dtype), rng, count))
        kept = np.floor(length ** (rng.random((count, 1)) ** 2 * (0.3 if is_mask else 1)))
        places = np.arange(length)[:: -1 if placement == "prefix" else 1]
        rows[chosen] = np.where(places >= kept, values[:, None], rows[chosen])
