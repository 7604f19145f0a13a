"""CSR matrices in plain NumPy. SciPy's are the oracle's, and lack the 16-bit floats."""

from typing import NamedTuple

import numpy as np

from ...spec.dtypes import Array, dtype_of
from ...spec.forms import as_python
from .ops import Function, require_in_range


class Csr(NamedTuple):
    indptr: Array
    indices: Array
    values: Array
    shape: tuple[int, int]

    def copy(self) -> "Csr":
        return Csr(self.indptr.copy(), self.indices.copy(), self.values.copy(), self.shape)

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))


def _make(indptr: Array, indices: Array, values: Array, shape: Array) -> Csr:
    rows, columns = as_python(shape, "tuple")
    if min(rows, columns) < 0 or indptr.shape != (rows + 1,) or indices.ndim != 1 or values.shape != indices.shape:
        raise ValueError("the lengths of indptr, indices and values do not fit each other and the shape")
    if indptr[0] != 0 or indptr[-1] != indices.size or np.any(indptr[1:] < indptr[:-1]):
        raise ValueError("indptr must ascend from 0 to the number of entries")
    require_in_range(indices, columns)
    made = Csr(indptr, indices, values, (rows, columns)).copy()
    if np.any((np.diff(indices) <= 0) & (np.diff(made.rows) == 0)):
        raise ValueError("the columns within a row must ascend")
    return made


def _to_dense(a: Csr) -> Array:
    dense = np.zeros(a.shape, a.values.dtype)
    dense[a.rows, a.indices] = a.values
    return dense


def _from_dense(x: Array) -> Csr:
    stored = x != 0
    rows, columns = x.shape
    indptr = np.concatenate([[0], np.cumsum(stored.sum(axis=1))]).astype(np.int64)
    return Csr(indptr, np.nonzero(stored)[1].astype(np.int64), x[stored], (rows, columns))


def _working(values: Array) -> Array:
    return values.astype(np.float32) if dtype_of(values).kind == "float" and values.itemsize == 2 else values


def _totals(groups: Array, terms: Array, count: int, like: Array) -> Array:
    totals = np.zeros(count, terms.dtype)
    np.add.at(totals, groups, terms)
    return totals.astype(like.dtype)


def _matvec(a: Csr, x: Array) -> Array:
    if x.shape != a.shape[1:]:
        raise ValueError(f"a matrix of shape {a.shape} cannot multiply a vector of shape {x.shape}")
    return _totals(a.rows, _working(a.values) * _working(x)[a.indices], a.shape[0], x)


def _sum(a: Csr, axis: int | None) -> Array:
    if axis is None:
        return _totals(np.zeros_like(a.indices), _working(a.values), 1, a.values).reshape(())
    return _totals(a.rows if axis else a.indices, _working(a.values), a.shape[1 - axis], a.values)


FUNCTIONS: dict[str, Function] = {
    "csr_make": _make,
    "csr_copy": Csr.copy,
    "csr_attribute": lambda a, name: np.array(getattr(a, name)),
    "csr_to_dense": _to_dense,
    "csr_from_dense": _from_dense,
    "csr_matvec": _matvec,
    "csr_sum": _sum,
}
