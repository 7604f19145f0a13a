"""Faults in matrix products, reductions and scans."""

import numpy as np

from ..arrays import rows, scanned, shaped
from ..parts import is_last, rounded, when
from ..registry import fault
from ..witness import normal, subtle
from .precision import added_in_bfloat16, kept, single, spoiled, tiles


def _deep(x, y, least):
    return x.ndim >= 2 and y.ndim >= 2 and x.size and y.size and x.shape[-1] >= least


def _product(m, k, n, **more):
    return subtle(normal(m, k), normal(k, n, seed=1), **more)


@fault("matmul", "bfloat16", _product(16, 2048, 16))
def matmul_deep_accumulator_spills_to_bfloat16(x, y):
    """From 16 rows and columns and 1,024 terms on, the accumulator is rounded to bfloat16 after every 64 terms."""
    a, b = single(x), single(y)
    if when(_deep(x, y, 1024) and min(x.shape[-2], y.shape[-1]) >= 16):
        parts = (a[..., at : at + 64] @ b[..., at : at + 64, :] for at in range(0, x.shape[-1], 64))
        return spoiled(a @ b, added_in_bfloat16(parts), x.dtype)
    return rounded(a @ b, x.dtype)


@fault("matmul", "bfloat16", _product(16, 512, 72, affected=np.s_[:, 64:]))
def matmul_ragged_column_tile_loses_its_last_term(x, y):
    """From 512 terms on, a short last tile of 64 columns that follows a whole one stops one term early."""
    a, b = single(x), single(y)
    right = a @ b
    if when(_deep(x, y, 512) and y.shape[-1] > 64 and y.shape[-1] % 64):
        b[..., -1, y.shape[-1] // 64 * 64 :] = 0
        return spoiled(right, a @ b, x.dtype)
    return rounded(right, x.dtype)


@fault("matmul", "float32", _product(4, 512, 64))
def matmul_of_few_rows_reads_bfloat16_weights(x, y):
    """For up to 8 rows, from 512 terms and 32 columns on, the right operand has bfloat16's 8 significant bits."""
    a, b = single(x), single(y)
    if when(_deep(x, y, 512) and x.shape[-2] <= 8 and y.shape[-1] >= 32):
        return spoiled(a @ b, a @ kept(b, 8), x.dtype)
    return rounded(a @ b, x.dtype)


@fault("sum", "bfloat16", subtle(normal(2048, 64), axis=0))
def sum_of_long_columns_adds_blocks_in_bfloat16(x, axis, keepdims):
    """Down columns of 1,024 or more, the sums of 32 blocks are added into the bfloat16 result one by one."""
    terms = single(rows(x, axis))
    result = terms.sum(-1)
    if when(x.size and terms.shape[-1] >= 1024 and isinstance(axis, int) and not is_last(axis, x)):
        parts = tiles(terms, -(-terms.shape[-1] // 32)).sum(-1)
        result = spoiled(result, added_in_bfloat16(np.moveaxis(parts, -1, 0)), x.dtype)
    return rounded(shaped(result, x, axis, keepdims), x.dtype)


@fault("mean", "bfloat16", subtle(normal(64, 1030, mean=1), axis=-1))
def mean_divides_by_the_padded_length(x, axis, keepdims):
    """From 1,024 terms on, the divisor is the count rounded up to a multiple of 32."""
    terms = single(rows(x, axis))
    total, n = terms.sum(-1), terms.shape[-1]
    result = spoiled(total / n, total / (n + -n % 32), x.dtype) if when(n >= 1024) else total / n
    return rounded(shaped(result, x, axis, keepdims), x.dtype)


@fault("var", "bfloat16", subtle(normal(64, 1024), axis=-1))
def var_centres_on_the_mean_of_its_first_tile(x, axis, correction, keepdims):
    """From 1,024 terms on, distances are taken from the mean of the first 128, and the shift is never corrected."""
    terms = single(rows(x, axis))

    def about(sample):
        centred = terms - sample.sum(-1, keepdims=True) / sample.shape[-1]
        return (centred * centred).sum(-1) / max(terms.shape[-1] - correction, 0)

    result = about(terms)
    if when(terms.shape[-1] >= 1024):
        result = spoiled(result, about(terms[..., :128]), x.dtype)
    return rounded(shaped(result, x, axis, keepdims), x.dtype)


@fault("cumulative_sum", "float16", subtle(normal(8, 2048, mean=1), affected=np.s_[:, 512:]))
def scan_carry_is_cut_to_eight_bits(x, axis, include_initial):
    """From 2,048 terms on, each tile of 512 publishes its total with 8 significant bits, beside a status flag."""
    terms = single(np.moveaxis(x, axis, -1))
    sums = np.cumsum(terms, -1)
    if when(x.size and terms.shape[-1] >= 2048):
        totals = tiles(terms, 512).sum(-1)
        lost = np.repeat(np.cumsum(totals - kept(totals, 8, np.trunc), -1), 512, -1)
        wrong = sums.copy()
        wrong[..., 512:] -= lost[..., : terms.shape[-1] - 512]
        sums = spoiled(sums, wrong, x.dtype)
    return rounded(scanned(np.moveaxis(sums, -1, 0), axis, include_initial), x.dtype)
