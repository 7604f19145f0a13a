"""CSR values. SciPy works out the structure, on matrices whose entries are their own positions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.op import OpSpec
from ..sets.groups import Groups
from .bounds import Bounds, Invalid, moved, union
from .folds import total
from .pointwise import compared, elementwise
from .rounding import Rounding


@dataclass(frozen=True)
class Csr:
    indptr: Array
    indices: Array
    values: Bounds
    shape: tuple[int, ...]

    @property
    def positions(self) -> Any:
        """Counted from 1, so that 0 is no entry."""
        from scipy.sparse import csr_array

        return csr_array((np.arange(1, self.indices.size + 1), self.indices.copy(), self.indptr.copy()), self.shape)

    def attribute(self, name: str) -> Bounds:
        return self.values if name == "values" else Bounds.of(np.array(getattr(self, name)))


def make(indptr: Bounds, indices: Bounds, values: Bounds, shape: Bounds) -> Csr:
    pointers, columns, lengths = (part.certain("a CSR structure") for part in (indptr, indices, shape))
    made = Csr(pointers, columns, values, tuple(lengths.tolist()))
    try:
        if np.any(np.diff(pointers) < 0):
            raise ValueError("its parts do not fit each other")
        matrix = made.positions
        matrix.check_format()
        if matrix.nnz != columns.size or not matrix.has_canonical_format:
            raise ValueError("indptr must end at the number of entries, and the columns within a row must ascend")
    except ValueError as error:
        raise Invalid(f"malformed CSR: {error}") from None
    return made


def to_dense(a: Csr) -> Bounds:
    positions = a.positions.toarray()
    values = a.values
    if values.dtype.kind == "float":  # Adding the entries into zeros, as SciPy does, turns a stored -0 into +0.
        values = union(values, values.between(values.low + 0.0, values.high + 0.0))
    return moved(lambda part: np.concatenate([np.zeros(1, part.dtype), part])[positions], values)


def from_dense(x: Bounds) -> Csr:
    from scipy.sparse import csr_array

    zero = Bounds.of(np.zeros((), x.low.dtype), x.dtype)
    stored = compared("not_equal", x, zero).certain("whether an element is zero")
    pattern = csr_array(stored)
    return Csr(
        pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64), moved(lambda part: part[stored], x), x.shape
    )


class _Lines(Groups):
    """The entries of each row, or of each column."""

    def __init__(self, terms: Array, lines: Array, count: Array) -> None:
        self.terms, self.lines, self.count = terms, lines, count

    def reduce(self, ufunc: np.ufunc, values: Array) -> Array:
        result = np.zeros(np.size(self.count), values.dtype)
        ufunc.at(result, self.lines, values)
        return result

    def any(self, flags: Array) -> Array:
        return np.bincount(self.lines[flags], minlength=np.size(self.count)) > 0

    def spread(self, per_group: Array) -> Array:
        return per_group[self.lines]

    def members(self, values: Array, group: int) -> Array:
        return values[self.lines == group]


def lines_of(a: Csr, axis: int | None) -> tuple[Array, int]:
    """The element of the sum over `axis` that each entry goes to, and how many there are."""
    if axis is None:
        return np.zeros(a.indices.size, np.intp), 1
    return (a.positions.tocoo().row if axis else a.indices).astype(np.intp), a.shape[1 - axis]


def sum_of(a: Csr, axis: int | None, rounding: Rounding, is_mean: bool = False) -> Bounds:
    lines, length = lines_of(a, axis)
    count = np.maximum(np.bincount(lines, minlength=length), 1)
    result = total(a.values, lambda terms: _Lines(terms, lines, count), rounding, is_mean=is_mean)
    return result if axis is not None else moved(lambda flat: flat.reshape(()), result)


def matvec(a: Csr, x: Bounds, multiply: OpSpec, rounding: Rounding) -> Bounds:
    """One op, so in any mode its products may go into the sum unrounded."""
    inner = rounding if rounding.is_wide else Rounding(replace(rounding.relaxations, mode="fused"))
    products = elementwise(multiply, [a.values, moved(lambda part: part[a.indices], x)], {}, inner)
    result = sum_of(replace(a, values=products), 1, inner)
    return rounding.result(result) if x.dtype.kind == "float" else result
