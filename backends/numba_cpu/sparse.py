"""The steps on CSR matrices, each of which is four dense values."""

import numpy as np

from .native import Words, call, pointer, routine, stack, words
from .values import (
    DATA,
    ITEMSIZE,
    RANK,
    SHAPE,
    STRIDES,
    allocate_vector,
    allocate_zeros,
    dense_data,
    memcpy,
    same_shape,
    size_of,
)


@routine
def _index(vector: Words, at: int) -> int:
    """A matrix keeps its indices in the dtype that they came in, int32 or int64."""
    return pointer(vector[DATA], np.int32)[at] if vector[ITEMSIZE] == 4 else words(vector[DATA])[at]


def check(indptr: Words, indices: Words, values: Words, shape: Words) -> None:
    if shape[RANK] != 1 or shape[SHAPE] != 2 or words(shape[DATA])[0] < 0 or words(shape[DATA])[1] < 0:
        raise ValueError("the shape of a CSR matrix is two lengths")
    rows, columns = words(shape[DATA])[0], words(shape[DATA])[1]
    if indptr[RANK] != 1 or indptr[SHAPE] - 1 != rows or indices[RANK] != 1 or not same_shape(indices, values):
        raise ValueError("the lengths of indptr, indices and values do not fit each other and the shape")
    if _index(indptr, 0) or _index(indptr, rows) != indices[SHAPE]:
        raise ValueError("indptr must run from 0 to the number of entries")
    for row in range(rows):
        start, stop, previous = _index(indptr, row), _index(indptr, row + 1), -1
        if not start <= stop <= indices[SHAPE]:
            raise ValueError("indptr must ascend")
        for entry in range(start, stop):
            column = _index(indices, entry)
            if not 0 <= column < columns:
                raise IndexError("a column is negative or out of range")
            if column <= previous:
                raise ValueError("the columns within a row must ascend")
            previous = column


def at_columns(out: Words, x: Words, indices: Words, shape: Words) -> None:
    """The element of x that each entry multiplies."""
    if x[RANK] != 1 or x[SHAPE] != words(shape[DATA])[1]:
        raise ValueError("the vector must have one element for each column of the matrix")
    target, itemsize = allocate_vector(out, indices[SHAPE], x[ITEMSIZE]), x[ITEMSIZE]
    for entry in range(indices[SHAPE]):
        memcpy(target + entry * itemsize, x[DATA] + _index(indices, entry) * x[STRIDES], itemsize)


def to_dense(out: Words, indptr: Words, indices: Words, values: Words, shape: Words) -> None:
    rows, columns, itemsize = words(shape[DATA])[0], words(shape[DATA])[1], values[ITEMSIZE]
    out[RANK], out[SHAPE], out[SHAPE + 1] = 2, rows, columns
    target = allocate_zeros(out, itemsize)
    for row in range(rows):
        for entry in range(_index(indptr, row), _index(indptr, row + 1)):
            place = row * columns + _index(indices, entry)
            memcpy(target + place * itemsize, values[DATA] + entry * itemsize, itemsize)


def from_dense(indptr: Words, indices: Words, values: Words, shape: Words, x: Words, mask: Words, spare: Words) -> None:
    """`mask` is dense, and true where x is not a zero."""
    if x[RANK] != 2:
        raise ValueError("a CSR matrix has two axes")
    rows, columns, itemsize, stored, entries = x[SHAPE], x[SHAPE + 1], x[ITEMSIZE], pointer(mask[DATA], np.uint8), 0
    for at in range(size_of(mask)):
        entries += stored[at]
    starts, places = words(allocate_vector(indptr, rows + 1, 8)), words(allocate_vector(indices, entries, 8))
    target, source = allocate_vector(values, entries, itemsize), dense_data(x, spare)
    lengths = words(allocate_vector(shape, 2, 8))
    lengths[0], lengths[1], starts[0], entry = rows, columns, 0, 0
    for row in range(rows):
        for column in range(columns):
            if stored[row * columns + column]:
                memcpy(target + entry * itemsize, source + (row * columns + column) * itemsize, itemsize)
                places[entry] = column
                entry += 1
        starts[row + 1] = entry


def row_totals(out: Words, itemsize: int, indptr: Words, terms: Words, loop: int) -> None:
    out[RANK], out[SHAPE] = 1, indptr[SHAPE] - 1
    totals, source = allocate_zeros(out, itemsize), stack(1)
    for row in range(out[SHAPE]):
        source[0] = terms[DATA] + _index(indptr, row) * terms[ITEMSIZE]
        call(loop, (_index(indptr, row + 1) - _index(indptr, row), totals + row * itemsize, source))


def column_totals(out: Words, itemsize: int, indices: Words, shape: Words, terms: Words, loop: int) -> None:
    out[RANK], out[SHAPE] = 1, words(shape[DATA])[1]
    totals, source = allocate_zeros(out, itemsize), stack(1)
    for entry in range(indices[SHAPE]):
        source[0] = terms[DATA] + entry * terms[ITEMSIZE]
        call(loop, (1, totals + _index(indices, entry) * itemsize, source))
