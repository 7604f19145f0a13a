"""Values for the operands that are not plain data: indices, counts, CSR structures and strings."""

from math import prod

import numpy as np
from numpy.random import Generator

from ....spec.dtypes import Array, Shape
from ..indices import PATTERNS, row_numbers
from ..sampling import sample

CSR_PATTERNS = ("random", "empty", "full", "diagonal", "inner_rows", "one_row", "corners", "thin", "ragged", "last_row")
_FITS_A_BYTE = 127
_MOST_DENSE_COLUMNS = 1 << 31
_CODE_POINTS = np.array([*map(ord, "string12 \0\n\"'\\%{\u00e9\u0301\u4e2d\U0001f600")], np.uint32)


def indices(shape: Shape, bounds: Array, pattern: int, rng: Generator) -> Array | None:
    """None if there is no valid index to fill the shape with."""
    if prod(shape) and not bounds.all():
        return None
    columns = [
        row_numbers(PATTERNS[pattern % len(PATTERNS)], int(bound), prod(shape) // bounds.size, rng)
        for bound in bounds.flat
    ]
    chosen = np.stack(columns, axis=-1)
    if chosen.size and bounds.max() > _FITS_A_BYTE:  # A few random indices would seldom show one that is cut short.
        chosen[rng.integers(len(chosen))] = bounds - 1
    return chosen.reshape(shape)


def csr_structure(rows: int, columns: int, pattern: int, rng: Generator) -> tuple[Array, Array]:
    if columns > _MOST_DENSE_COLUMNS:
        stored = np.unique([0, 2**16, 2**31 - 2, *rng.integers(0, columns, 3), columns - 1])
        return np.arange(rows + 1) * stored.size, np.tile(stored, rows)
    name, chance = CSR_PATTERNS[pattern % len(CSR_PATTERNS)], rng.random((rows, columns), np.float32)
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
    }[name]()
    return np.concatenate([[0], np.cumsum(stored.sum(axis=1))]), np.nonzero(stored)[1]


def code_points(count: int, rng: Generator) -> Array:
    return sample(_CODE_POINTS[: 9 if rng.random() < 0.3 else None], rng, count)
