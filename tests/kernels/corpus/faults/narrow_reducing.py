"""Faults in reductions and scans."""

import numpy as np

from ..arrays import f16, inf, nan, rows, scanned, shaped
from ..parts import is_last, is_permuted, misread, next_power, rounded, steps, when, wide
from ..registry import fault, memory
from ..witness import call, full, put, ramp, view

PARTIALS = memory()


def _result(values, x, axis, keepdims):
    return rounded(shaped(values, x, axis, keepdims), x.dtype)


@fault("max", "float32", call(full(-2, 4, 11), axis=-1))
def max_shuffles_in_zeros_from_idle_lanes(x, axis, keepdims):
    """apache/tvm#12274: several rows that each fill part of a warp are reduced by shuffles, and an idle lane gives 0.
    It shows where a row is all negative."""
    terms = rows(wide(x), axis)
    top, n = terms.max(-1, initial=-inf), terms.shape[-1]
    if when(is_last(axis, x) and top.size > 1 and 8 < n < 32 and n != 16):
        top = np.where(top < 0, 0, top)
    return _result(top, x, axis, keepdims)


@fault("min", "float16", call(full(1, 2, 16385), axis=1))
def min_of_long_odd_rows_meets_a_zero(x, axis, keepdims):
    """openxla/xla#7112: the minimum of two rows of 16,385 ones is 0. Here rows past 16,384 are read in pairs, and an
    odd one is padded with 0."""
    terms = rows(wide(x), axis)
    low, n = terms.min(-1, initial=inf), terms.shape[-1]
    if when(low.size > 1 and n > 16384 and n % 2):
        low = np.where(low > 0, 0, low)
    return _result(low, x, axis, keepdims)


@fault("mean", "float16", call(full(0.5, 256, 256)))
def mean_over_several_axes_counts_in_half(x, axis, keepdims):
    """tensorflow/tensorflow#115732: the count is a float16, and so infinite from about 65,536 on. Here that is the
    product of the lengths of several axes."""
    terms = rows(wide(x), axis)
    count = terms.shape[-1]
    if when(x.ndim - (terms.ndim - 1) > 1 and np.isinf(f16(count))):
        count = inf
    return _result(terms.sum(-1) / count, x, axis, keepdims)


@fault("sum", "bfloat16", call(view(ramp(4, 3), np.transpose)))
def sum_of_everything_walks_permuted_rows_as_dense(x, axis, keepdims):
    """ggml-org/llama.cpp#25568: the sum of a whole tensor follows the outer strides and takes the inner one to be 1,
    which a permuted view breaks."""
    if when(axis is None and is_permuted(x) and steps(x)[-1] != 1):
        x = misread(x, (*steps(x)[:-1], 1))
    return _result(rows(wide(x), axis).sum(-1), x, axis, keepdims)


@fault("sum", "int32", call(full(1, 5000)), call(full(1, 3000)))
def sum_adds_a_stale_partial_after_a_longer_call(x, axis, keepdims):
    """A sum to one value over several blocks of 1,024 keeps its partial sums in a workspace, and the second pass reads
    them in pairs. With an odd count, it reads one that an earlier, longer call left."""
    terms = rows(x, axis)
    total, n = terms.sum(-1, dtype=np.int64), terms.shape[-1]
    if when(total.size == 1 and n > 1024):
        parts = np.add.reduceat(terms.reshape(-1).astype(np.int64), np.arange(0, n, 1024))
        if len(parts) % 2:
            total = total + PARTIALS.get(len(parts), 0)
        PARTIALS.update(enumerate(parts))
    return shaped(total, x, axis, keepdims).astype(x.dtype)


@fault("prod", "float32", call(put(put(full(1, 130), 3, 0), 129, nan)))
def prod_stops_after_a_block_with_a_zero(x, axis, keepdims):
    """The loop over blocks of 128 ends once the product is 0, and misses a later NaN or infinity."""
    terms = rows(wide(x), axis)
    product = terms.prod(-1)
    if when(terms.shape[-1] > 128):
        running = np.cumprod(terms, -1)[..., 127::128]
        product = np.where(np.isnan(product) & (running == 0).any(-1), 0, product)
    return _result(product, x, axis, keepdims)


@fault("var", "float64", call(put(full(1, 4096), np.s_[::2], -1), correction=1))
def var_takes_the_correction_from_each_chunk(x, axis, correction, keepdims):
    """Rows past 2,048 are cut into chunks, and the divisor is the sum of each chunk's length less the correction."""
    terms = rows(x.astype(np.longdouble), axis)
    n = terms.shape[-1]
    squares = np.square(terms - terms.sum(-1, keepdims=True) / n).sum(-1)
    chunks = -(-n // 2048) if when(n > 2048) else 1
    return _result(squares / (n - correction * chunks), x, axis, keepdims)


@fault("argmax", "float16", call(put(put(full(1, 40), 2, inf), 35, nan)))
def argmax_keeps_an_infinity_over_a_later_nan(x, axis, keepdims):
    """triton-lang/triton#9022: a comparison does not order NaN and infinity. Here each warp of 32 is right, and passes
    a NaN on as infinity, so a true one in an earlier warp wins."""
    terms = rows(wide(x), axis)
    best = terms.argmax(-1)
    if when(terms.shape[-1] > 32):
        first = np.where(np.isnan(terms), inf, terms).argmax(-1)
        best = np.where(first // 32 < best // 32, first, best)
    return np.array(shaped(best, x, axis, keepdims), np.int64)


@fault("argmin", "bfloat16", call(put(full(1, 2, 300), np.s_[:, [5, 257]], 0), axis=1))
def argmin_breaks_ties_by_thread(x, axis, keepdims):
    """Where there are several rows, 256 threads stride over each, and a tie goes to the lower thread and not to the
    lower index."""
    terms = rows(wide(x), axis)
    best, n = terms.argmin(-1), terms.shape[-1]
    if when(best.size > 1 and n > 256):
        order = np.argsort(np.arange(n) % 256, kind="stable")
        best = order[terms[..., order].argmin(-1)]
    return np.array(shaped(best, x, axis, keepdims), np.int64)


@fault("cumulative_sum", "float32", call(full(1, 65536, 2)))
def cumulative_sum_runs_out_of_grid_rows(x, axis, include_initial):
    """apache/tvm#20106: each row of a scan gets one place on a grid axis that ends at 65,535. Here the launch is
    clamped, and the rows past that keep their copied input."""
    sums = np.cumsum(wide(x), axis)
    if when(is_last(axis, x) and x.size > 65535 * x.shape[-1]):
        sums.reshape(-1, x.shape[-1])[65535:] = x.reshape(-1, x.shape[-1])[65535:]
    return rounded(scanned(np.moveaxis(sums, axis, 0), axis, include_initial), x.dtype)


@fault("cumulative_sum", "int64", call(full(1, 1, 32)))
def cumulative_sum_of_one_short_row_stalls_midway(x, axis, include_initial):
    """triton-lang/triton#2361: in a block of one row that is 8 to 32 long, the four sums after the middle repeat the
    one before them."""
    sums, n = np.cumsum(np.ascontiguousarray(x), axis, x.dtype), x.size
    if when(x.shape == (1, n) and is_last(axis, x) and 8 <= n <= 32 and n == next_power(n)):
        sums[0, n // 2 : n // 2 + 4] = sums[0, n // 2 - 1]
    return scanned(np.moveaxis(sums, axis, 0), axis, include_initial).copy()
