"""Terms whose sum or product is the same in every order, so that one wrong term shows at any length."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, DType, Shape
from ...spec.shapes import transposed
from .sampling import random_bits, sample


def signs(rng: Generator, count: int) -> Array:
    return (random_bits(rng, count, np.dtype(np.uint8)) & 2).astype(np.float64) - 1


def grain(dtype: DType, rng: Generator, subnormal: bool) -> float:
    """A power of two to multiply whole numbers by, which keeps sums exact and shows any truncation."""
    return dtype.smallest_subnormal if subnormal else 2.0 ** -(0, 0, 3, 10)[rng.integers(4)]


def cancelling(rng: Generator, groups: int, length: int, dtype: DType, accumulator: DType) -> Array:
    """Rows of nonzero whole numbers that climb as high as the accumulator allows, then come back down.

    The total is small, so it survives rounding to a narrow dtype, and a narrow accumulator loses it.
    """
    half = length // 2
    largest = max(1, min(2**dtype.precision - 9, (2**accumulator.precision - 64) // max(half, 1)))
    climb = np.ceil((1 - rng.random((groups, half))) * largest)
    rows = np.concatenate([climb, -np.roll(climb, half // 3, axis=1), np.ones((groups, length % 2))], axis=1)
    if length:
        rows[:, -1] += np.sign(rows[:, -1]) * rng.integers(1, 9, groups)
    if rng.random() < 0.5:
        rows = rows.take(rng.permutation(length), axis=1) if length < 1 << 17 else rows[:, ::-1]
    return rows * signs(rng, groups)[:, None]


def lopsided(rng: Generator, groups: int, length: int, dtype: DType) -> Array:
    """Rows of small whole numbers around one that needs the whole significand."""
    rows = signs(rng, groups * length).reshape(groups, length)
    if length:
        top = 2 ** (dtype.precision - 1)
        rows[np.arange(groups), rng.integers(0, length, groups)] = rng.integers(top // 2, top, groups) | 1
    return rows


def addends(rng: Generator, terms: Array, width: int, dtype: DType) -> Array:
    """Whole numbers for rows that each meet in a sum of `terms`; mostly zeros where even ones would be too many."""
    room = ((2.0**dtype.precision - 1) / terms)[:, None]
    word = np.dtype(np.int32 if dtype.precision <= 24 else np.int64)
    unit = (random_bits(rng, terms.size * width, word) | 1).reshape(terms.size, width) * 2.0 ** (1 - 8 * word.itemsize)
    sizes = np.abs(unit)
    if room.min(initial=1) >= 1:
        sizes *= np.floor(room)
        return np.copysign(np.ceil(sizes, out=sizes), unit, out=sizes)
    kept = sizes < room
    kept[:1] = kept[-1:] = True
    return np.copysign(np.where(room < 1, kept, np.ceil(sizes * np.floor(room))), unit)


def factors(rng: Generator, terms: Array, width: int, choices: Array) -> Array:
    """A few of `choices` for each product of `terms`, among signs that still show a lost factor."""
    size = terms.size * width
    chosen = np.flatnonzero(rng.random((terms.size, width), np.float32) < (4 / terms)[:, None])
    values = 1 - np.int8(2) * (random_bits(rng, size, np.dtype(np.uint8)) < 171 * (choices < 0).any())
    values = values.astype(choices.dtype)
    values[chosen] = sample(choices, rng, chosen.size)
    return values.reshape(terms.size, width)


def with_extremes(rng: Generator, x: Array, dtype: DType) -> Array:
    ends = sample(np.array([dtype.min, dtype.min, dtype.max], dtype.numpy), rng, x.size).reshape(x.shape)
    return np.where(x & 2, ends, x)


def small_factors(rng: Generator, shape: Shape, terms: int, dtype: DType) -> Array:
    """Whole numbers whose sums of products stay small enough to show one wrong term, even in a 16-bit result."""
    pool = np.array([1.0, -1, 2, -2, 3, -3][: 6 if terms < 2**dtype.precision else 2])
    return sample(pool, rng, prod(shape)).reshape(shape)


def climbing(rng: Generator, shapes: Sequence[Shape], dtype: DType, accumulator: DType) -> list[Array]:
    """Matrices whose products climb as high as the accumulator allows, and then cancel. One has many bits."""
    is_turned = min(map(len, shapes)) > 1 and rng.random() < 0.5
    x, y = map(transposed, reversed(shapes)) if is_turned else shapes
    k, flips = x[-1], signs(rng, x[-1])
    rows = (cancelling(rng, prod(x[:-1]), k, dtype, accumulator) * flips).reshape(x)
    columns = flips[:, None] * signs(rng, prod(y[:-2]) * y[-1]).reshape(*y[:-2], 1, y[-1]) if y[1:] else flips
    return [np.ascontiguousarray(columns.mT), np.ascontiguousarray(rows.mT)] if is_turned else [rows, columns]
