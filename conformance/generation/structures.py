"""Values for the operands that are not plain data: indices, CSR structures and strings."""

from math import prod
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, DType, Shape, dtype_of
from ...spec.formulas.operands import DeclaredOperand, Sizes
from ...spec.formulas.promises import is_real_index
from ...spec.literals import widen
from .sampling import mask, positions, random_bits, sample

IndexPattern = Literal[
    "random", "unique", "same", "sorted", "ascending", "descending", "ends", "one_pair", "hot", "runs",
    "swapped", "repeated",
]  # fmt: skip
"""The last two pass for a plain range at both ends, as a fast path may test them, but not inside."""
CsrPattern = Literal[
    "random", "empty", "full", "diagonal", "inner_rows", "one_row", "corners", "thin", "ragged", "last_row",
]  # fmt: skip
Pattern = IndexPattern | CsrPattern
INDEX_PATTERNS: tuple[Pattern, ...] = get_args(IndexPattern)
CSR_PATTERNS: tuple[Pattern, ...] = get_args(CsrPattern)
_FITS_A_BYTE = 127
_SHORT_BY = (0, 1, 7, 15, 45, 101)
_MOST_DENSE_COLUMNS = 1 << 31
_CODE_POINTS = np.array([*map(ord, "string12 \0\n\"'\\%{\u00e9\u0301\u4e2d\U0001f600")], np.uint32)


def _row_numbers(pattern: Pattern, rows: int, count: int, rng: Generator) -> Array:
    """The row that each of `count` indices addresses."""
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
    if pattern == "runs":
        return np.repeat(chosen, 3)[:count]
    return np.sort(chosen) if pattern == "sorted" else chosen


def indices(shape: Shape, lengths: Shape, pattern: Pattern, dtype: DType, rng: Generator) -> Array:
    """Into axes of these lengths. If there are several, the last axis of `shape` holds coordinates."""
    lengths = tuple(min(length, int(dtype.max) + 1) for length in lengths)
    if not (count := prod(shape) // len(lengths)):
        return np.zeros(shape, dtype.numpy)
    rest = _row_numbers(pattern, rows := prod(lengths), count, rng)
    if rows > _FITS_A_BYTE and pattern in ("random", "same", "sorted", "hot", "runs", "unique", "one_pair"):
        rest[rest == rest.max()] = rows - 1  # A few indices would seldom show one that is cut short.
    each = np.empty((count, len(lengths)), dtype.numpy)
    for axis in range(len(lengths) - 1, 0, -1):
        rest, each[:, axis] = np.divmod(rest, lengths[axis])
    each[:, 0] = rest
    return each.reshape(shape)


def has_values(operand: DeclaredOperand, shape: Shape, sizes: Sizes) -> bool:
    """Whether any indices of this shape are as the operand is declared."""
    if not prod(shape):
        return True
    room = min(operand.lengths_below(sizes)) - operand.least
    if operand.holds == "offsets":
        return room > 0 and (shape[-1] > 1 or room == 1)
    return room >= (prod(shape) if operand.holds == "distinct" else 1)


def declared_indices(
    operand: DeclaredOperand, shape: Shape, sizes: Sizes, pattern: Pattern, dtype: DType, rng: Generator
) -> Array:
    first, *others = operand.lengths_below(sizes)
    room = min(first, int(dtype.max) + 1) - operand.least
    if operand.holds == "offsets" and prod(shape):
        return np.broadcast_to(_offsets(shape[-1] - 1, room - 1, pattern, rng), shape).astype(dtype.numpy)
    x = indices(shape, (room, *others), pattern, dtype, rng)
    if room > _FITS_A_BYTE and not others and "*" in operand.below[0]:  # The largest would end on a whole block.
        x = np.asarray(x - (x == room - 1) * rng.choice(_SHORT_BY, shape), x.dtype)
    x = as_promised(operand, np.asarray(x + operand.least, x.dtype), sizes) if operand.holds or operand.least else x
    if (sentinel := operand.sentinel_in(sizes)) is not None and dtype.min <= sentinel <= dtype.max:
        x = np.where(mask(shape, rng) | (rng.random() < 0.3), x, np.array(sentinel, x.dtype))
    return x


def _offsets(parts: int, total: int, pattern: Pattern, rng: Generator) -> Array:
    """Parts of one length, of whole blocks or one past those, of one element, or at random; some may be empty."""
    if pattern in ("ascending", "descending", "same"):
        cuts = np.arange(1, parts) * total // max(parts, 1)
    elif pattern == "ends":
        cuts = np.minimum(np.arange(1, parts), total)
    elif pattern in ("unique", "one_pair", "swapped") and total >= parts > 1:
        cuts = 1 + rng.choice(total - 1, parts - 1, replace=False)
    else:
        cuts = rng.integers(0, total + 1, max(parts - 1, 0))
    if pattern in ("runs", "repeated"):
        cuts = np.minimum(cuts // 16 * 16 + (pattern == "repeated"), total)
    return np.concatenate([[0], np.sort(cuts), [total]])[: parts + 1]


def as_promised(operand: DeclaredOperand, x: Array, sizes: Sizes) -> Array:
    """Values near `x` that are inside the operand's bounds, and hold what it says, if there are any."""
    if not x.size or not (operand.holds or operand.below) or len(operand.below) > 1:
        return x
    is_real, last = is_real_index(operand, x, sizes), 0
    if operand.below:
        last = min(operand.lengths_below(sizes)[0] - 1, int(dtype_of(x).max))
        x = np.where(is_real, np.clip(x, operand.least, max(last, 0)), x)
    if operand.holds in ("ascending", "offsets"):
        x = np.take_along_axis(x, np.argsort(widen(x), kind="stable"), -1)
    if operand.holds == "offsets":
        x[..., -1], x[..., 0] = last, 0
    elif operand.holds == "permutation":
        x = np.argsort(np.argsort(x, kind="stable")).astype(x.dtype)
    elif operand.holds == "distinct":  # The repeats take the lowest indices that are left.
        real = x[is_real]
        repeats = np.delete(np.arange(real.size), np.unique(real, return_index=True)[1])
        unused = np.setdiff1d(np.arange(operand.least, min(last + 1, operand.least + real.size)), real)[: repeats.size]
        real[repeats[: unused.size]] = unused
        x[is_real] = real
    return x


def csr_structure(rows: int, columns: int, pattern: Pattern, rng: Generator) -> tuple[Array, Array]:
    if columns > _MOST_DENSE_COLUMNS:
        stored = np.unique([0, 2**16, 2**31 - 2, *rng.integers(0, columns, 3), columns - 1])
        return np.arange(rows + 1) * stored.size, np.tile(stored, rows)
    chance = rng.random((rows, columns), np.float32)
    row, column = np.ogrid[:rows, :columns]
    stored = {
        "random": lambda: chance < 0.4,
        "empty": lambda: chance < 0,
        "full": lambda: chance < 2,
        "diagonal": lambda: row == column,
        "inner_rows": lambda: (chance < 0.7) & (row % 3 > 0) & (row < rows - 1),
        "one_row": lambda: (row == rows // 2) | (chance < 0.02),
        "corners": lambda: (row % max(rows - 1, 1) == 0) & (column % max(columns - 1, 1) == 0),
        "thin": lambda: chance * columns < 2,
        "ragged": lambda: chance < rng.random((rows, 1)) ** 3,
        "last_row": lambda: (row == rows - 1) & (chance < 0.9),
    }[pattern if pattern in CSR_PATTERNS else "random"]()
    return np.concatenate([[0], np.cumsum(stored.sum(axis=1))]), np.nonzero(stored)[1]


def code_points(count: int, rng: Generator) -> Array:
    return sample(_CODE_POINTS[: 9 if rng.random() < 0.3 else None], rng, count)
