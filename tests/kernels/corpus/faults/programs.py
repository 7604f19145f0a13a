"""Fused chains and CSR ops, as plain functions."""

import numpy as np

from ..arrays import entry_rows, f32, f64, nan
from ..registry import fault, memory
from ..witness import call, full, i64


@fault("csr_matvec", "float32", call(i64([0, 257]), np.arange(257), full(1, 257), (1, 257), full(1, 257)))
def csr_matvec_with_one_block_for_each_row(indptr, indices, values, shape, x):
    row = entry_rows(indptr)
    kept = np.arange(len(row)) - indptr[row] < 256
    return np.bincount(row[kept], (values.astype(f64) * x[indices])[kept], shape[0]).astype(f32)


@fault("csr_from_dense", "float32", call([[nan]]))
def csr_from_dense_keeping_sizes_above_zero(x):
    stored = np.abs(x) > 0
    return np.append(0, np.cumsum(stored.sum(1))), np.nonzero(stored)[1], x[stored], x.shape


_partials = memory()


@fault("fused_sum_chain", "int32", *(call(full(0, n), full(1, n), full(0, n)) for n in (3072, 2048)))
def sum_chain_adding_the_stale_partials_of_a_longer_call(x, y, z):
    terms = np.ravel(2 * (y + (x - y) * x))
    if terms.size > 1024:
        _partials.update(enumerate(np.add.reduceat(terms, np.arange(0, terms.size, 1024))))
        terms = np.array([*_partials.values()])
    return z + 1 + terms.sum(dtype=np.int32)


@fault("csr_to_dense", "int32", call(i64([0, 1, 1]), i64([0]), [1], (2, 1)))
def csr_to_dense_clearing_rows_up_to_the_last_entry(indptr, indices, values, shape):
    dense, row = np.empty(shape, values.dtype), entry_rows(indptr)
    dense[: row[-1] + 1 if row.size else None] = 0
    dense[row, indices] = values
    return dense
