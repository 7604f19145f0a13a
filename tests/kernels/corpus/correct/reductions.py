"""Reductions, scans and matrix products."""

import numpy as np

from ..arrays import blocks, entry_rows, f32, f64, flushed, rows, scanned, shaped, widened
from ..registry import correct


def welford(x):
    """Lanes that each update by element, merged by Chan's formula."""
    count, mean, squares = 0, np.zeros(x.shape[:-1], x.dtype), np.zeros(x.shape[:-1], x.dtype)
    for block in blocks(x.shape[-1]) if x.shape[-1] > 24 else (slice(at, at + 1) for at in range(x.shape[-1])):
        part = x[..., block]
        size, own = part.shape[-1], part.mean(-1)
        delta, count = own - mean, count + size
        mean = mean + delta * (size / count)
        squares = squares + np.square(part - own[..., None]).sum(-1) + delta * (own - mean) * size
    return mean, squares


@correct("sum", "float16", "bfloat16", "float32", "float64", "complex64")
@widened
def sum_one_by_one_backwards(x, axis=None, keepdims=False):
    terms = rows(x, axis)
    return shaped(np.cumsum(terms[..., ::-1], axis=-1)[..., -1:].sum(-1), x, axis, keepdims)


@correct("sum", "bfloat16", "float32", "float64")
@widened
def sum_of_each_sign_apart(x, axis=None, keepdims=False):
    terms = rows(x, axis)
    sides = (np.cumsum(side(terms, 0), axis=-1)[..., -1:].sum(-1) for side in (np.maximum, np.minimum))
    return shaped(np.add(*sides), x, axis, keepdims)


@correct("sum", "float16", "float64")
def sum_in_long_double_from_minus_zero(x, axis=None, keepdims=False):
    return np.sum(x.astype(np.longdouble), axis=axis, keepdims=keepdims, initial=-0.0).astype(f64).astype(x.dtype)


@correct("sum", "float32", allows=["flush_subnormals"])
@widened
def sum_flushing(x, axis=None, keepdims=False):
    terms = flushed(rows(x, axis))
    while terms.shape[-1] > 1:
        terms = flushed(np.add.reduceat(terms, np.arange(0, terms.shape[-1], 2), axis=-1))
    return shaped(terms.sum(-1), x, axis, keepdims)


@correct("sum", "float32", ranks=[2], contiguous=True, multiple_of=16, max_length=512, attrs={"axis": -1})
def sum_of_aligned_rows(x):
    assert x.ndim == 2 and x.flags.c_contiguous and all(n % 16 == 0 and n <= 512 for n in x.shape)
    return x.reshape(len(x), x.shape[1] // 16, 16).sum(1).sum(1)


@correct("var", "float32", "float64", "float16")
@widened
def var_by_welford(x, axis, correction, keepdims):
    return shaped(welford(terms := rows(x, axis))[1] / (terms.shape[-1] - correction), x, axis, keepdims)


@correct("var", "float32")
@widened
def var_around_the_first_guess(x, axis, correction, keepdims):
    """The corrected two-pass algorithm."""
    count = (terms := rows(x, axis)).shape[-1]
    distances = terms - terms.mean(-1, keepdims=True)
    squares = np.square(distances).sum(-1) - np.square(distances.sum(-1)) / count
    return shaped(
        np.where(np.isnan(squares) & np.isfinite(terms).all(-1), np.inf, squares) / (count - correction),
        x,
        axis,
        keepdims,
    )


@correct("mean", "float32", "bfloat16")
@widened
def mean_of_scaled_terms(x, axis, keepdims):
    count = (terms := rows(x, axis)).shape[-1]
    return shaped((terms * (f32(1) / f32(count))).sum(-1) if count else np.nan + terms.sum(-1), x, axis, keepdims)


@correct("prod", "float32", "float16")
@widened
def prod_from_the_far_end(x, axis, keepdims):
    return shaped(np.prod(rows(x, axis)[..., ::-1], -1), x, axis, keepdims)


@correct("cumulative_sum", "float32", "float64", "bfloat16")
@widened
def scan_by_doubling(x, axis, include_initial):
    sums, step = np.moveaxis(x, axis, 0).copy(), 1
    while step < len(sums):
        sums[step:], step = sums[step:] + sums[:-step], 2 * step
    return np.moveaxis(np.insert(sums, 0, 0, 0) if include_initial else sums, 0, axis)


@correct("matmul", "float32", "float16", "float64")
@widened
def matmul_split_along_k(x, y):
    parts = [x[..., block] @ (y[..., block, :] if y.ndim > 1 else y[block]) for block in blocks(x.shape[-1], 5)]
    return sum(parts[::-1]) if parts else x @ y


@correct("matmul", "float32", allows=["tf32"])
@widened
def matmul_on_ten_bits(x, y):
    return np.matmul(*((each.view(np.uint32) & 0xFFFFE000).view(f32) for each in (x, y)))


@correct("argmax", "float32", "int16")
def argmax_in_two_passes(x, axis, keepdims):
    terms = rows(x, axis)
    wins = (terms == terms.max(-1, keepdims=True)) | (terms != terms)
    return shaped(np.where(wins, np.arange(terms.shape[-1]), terms.shape[-1]).min(-1), x, axis, keepdims)


@correct("cumulative_sum", "float16", "float32")
@widened
def scan_of_blocks_and_then_of_their_totals(x, axis, include_initial):
    terms = np.moveaxis(x, axis, 0)
    sums = terms.copy()
    for block in blocks(len(terms)):
        sums[block] = np.cumsum(terms[block], 0) + (sums[block.start - 1] if block.start else 0)
    return scanned(sums, axis, include_initial)


@correct("csr_matvec", "float32")
def csr_matvec_backwards_with_unrounded_products(indptr, indices, values, shape, x):
    return np.bincount(entry_rows(indptr)[::-1], (values.astype(f64) * x[indices])[::-1], shape[0]).astype(f32)
