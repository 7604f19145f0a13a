"""The nodes on CSR matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import DTYPES, INT64, DType
from .formulas import accumulator
from .indexing import gather_rows, scatter_rows
from .maps import astype, copy, mapped
from .reductions import REDUCERS, reduce, scan_into
from .tensors import Tensor
from .terms import conversion, product
from .work import BAD_INDPTR, OUT_OF_RANGE, UNSORTED, Work, job_source


class Csr(NamedTuple):
    """Its tensors are in C order, and its own."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    shape: tuple[int, int]


def _on_structure(work: Work, job: str, a: Csr, threads: int, *fields: Tensor | int) -> None:
    structure = a.indptr, a.indices, *a.shape, a.indices.size, work.fault_word()
    work.launch(job_source("sparse", f"{job}<{a.indices.dtype}>"), threads, (*structure, *fields))


def _places(work: Work, a: Csr, per_row: int, per_column: int) -> Tensor:
    out = work.device.empty(a.indices.shape, INT64)
    _on_structure(work, "Places", a, out.size, out, per_row, per_column)
    return out


def _copy(work: Work, a: Csr) -> Csr:
    return Csr(copy(work, a.indptr), copy(work, a.indices), copy(work, a.values), a.shape)


def _make(work: Work, indptr: Tensor, indices: Tensor, values: Tensor, shape: Tensor) -> Csr:
    rows, columns = work.read(shape).tolist()
    if min(rows, columns) < 0 or (indptr.shape, indices.shape, values.shape) != ((rows + 1,), *[(indices.size,)] * 2):
        raise ValueError("the lengths of indptr, indices and values do not fit each other and the shape")
    a = _copy(work, Csr(indptr, indices, values, (rows, columns)))
    _on_structure(work, "Check", a, max(rows + 1, indices.size), BAD_INDPTR, OUT_OF_RANGE, UNSORTED)
    return a


def _attribute(work: Work, a: Csr, name: str) -> Tensor:
    if name != "shape":
        return copy(work, getattr(a, name))
    out = work.device.empty((2,), INT64)
    for at, length in enumerate(a.shape):
        work.fill(out.view((), (), at * out.strides[0]), length)
    out.known = np.array(a.shape, np.int64)
    return out


def _to_dense(work: Work, a: Csr) -> Tensor:
    dense = work.filled(a.shape, a.values.dtype)
    return scatter_rows(work, "second", dense, _places(work, a, a.shape[1], 1), a.values, 2)


def _from_dense(work: Work, x: Tensor) -> Csr:
    rows, columns = x.shape
    stored = astype(work, x, DTYPES["bool"]).reshaped((x.size,))
    counts = scan_into(work, work.device.empty(stored.shape, INT64), stored, 0)
    entries = work.number(counts.view((), (), (x.size - 1) * counts.strides[0])) if x.size else 0
    indptr, indices, places = (work.device.empty((length,), INT64) for length in (rows + 1, entries, entries))
    work.launch(
        job_source("sparse", "Compact"), max(rows + 1, x.size), (counts, rows, columns, indptr, indices, places)
    )
    return Csr(indptr, indices, gather_rows(work, x, places, range(2)), (rows, columns))


def _totals(work: Work, a: Csr, terms: Tensor, by_row: bool, dtype: DType) -> Tensor:
    totals = work.filled((a.shape[0 if by_row else 1],), terms.dtype)
    groups = _places(work, a, 1, 0) if by_row else _places(work, a, 0, 1)
    return astype(work, scatter_rows(work, "add", totals, groups, terms, 1), dtype)


def _matvec(work: Work, a: Csr, x: Tensor) -> Tensor:
    if x.shape != a.shape[1:]:
        raise ValueError(f"a matrix of shape {a.shape} cannot multiply a vector of shape {x.shape}")
    met = gather_rows(work, x, _places(work, a, 0, 1), range(1))
    return _totals(work, a, mapped(work, product(x.dtype, accumulator(x.dtype)), a.values, met), True, x.dtype)


def _sum(work: Work, a: Csr, axis: int | None) -> Tensor:
    dtype = a.values.dtype
    if axis is None:
        return reduce(work, conversion(dtype, dtype), REDUCERS["sum"], dtype, a.values)
    return _totals(work, a, astype(work, a.values, accumulator(dtype)), axis == 1, dtype)


STEPS: dict[str, Callable[..., Any]] = {
    "csr_make": _make,
    "csr_copy": _copy,
    "csr_attribute": _attribute,
    "csr_to_dense": _to_dense,
    "csr_from_dense": _from_dense,
    "csr_matvec": _matvec,
    "csr_sum": _sum,
}
