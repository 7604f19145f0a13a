"""Fused chains and CSR ops, as plain functions."""

import numpy as np

from ..arrays import entry_rows, f32, f64
from ..registry import fault
from ..witness import call, full, i64


@fault("csr_matvec", "float32", call(i64([0, 257]), np.arange(257), full(1, 257), (1, 257), full(1, 257)))
def csr_matvec_with_one_block_for_each_row(indptr, indices, values, shape, x):
    row = entry_rows(indptr)
    kept = np.arange(len(row)) - indptr[row] < 256
    return np.bincount(row[kept], (values.astype(f64) * x[indices])[kept], shape[0]).astype(f32)
