"""Faults in matrix products."""

import numpy as np

from ..arrays import f16
from ..parts import dense_steps, has_gaps, misread, rounded, when, wide
from ..registry import fault
from ..witness import SAME, call, full, ramp, view


def _product(x, y):
    return np.asarray(wide(x) @ wide(y))


@fault("matmul", "float16", call([[2]], ramp(1, 128)))
def matmul_with_one_inner_term_loses_its_column_stride(x, y):
    """triton-lang/triton#934: an inner length of 1 gives wrong products for a wide right operand. Here, from 128
    columns on, each vector of 8 repeats its first column."""
    if when(x.ndim == y.ndim == 2 and len(y) == 1 and y.shape[1] >= 128):
        y = y[:, np.arange(y.shape[1]) // 8 * 8]
    return rounded(_product(x, y), x.dtype)


@fault("matmul", "float32", call(view(ramp(1, 2, 3), lambda x: np.broadcast_to(x, (2, 2, 3))), ramp(2, 3, 2)))
def matmul_folds_a_repeated_left_batch_into_columns(x, y):
    """huggingface/candle#3744: a left operand whose batch has stride 0 gives wrong values. Here the batch is folded
    into the columns of one product, whose result is not put back in order."""
    result = _product(x, y)
    if when(x.ndim == y.ndim == 3 and len(x) == len(y) > 1 and x.strides[0] == 0):
        result = result.transpose(1, 0, 2).reshape(result.shape)
    return rounded(result, x.dtype)


@fault("matmul", "float16", call(ramp(2, 2, 3), view(ramp(2, 3, 4), np.s_[..., :2])))
def matmul_converts_a_batched_right_operand_as_dense(x, y):
    """ggml-org/llama.cpp#13155: before a batched product, the right operand is converted as one run of memory, gaps
    and all."""
    if when(x.ndim >= 3 and y.ndim >= 3 and has_gaps(y) and np.prod(y.shape[:-2]) > 1):
        y = misread(y, dense_steps(y.shape))
    return rounded(_product(x, y), x.dtype)


@fault("matmul", "bfloat16", call(full(1, 16, 64), full(2**17, 64, 2)))
def matmul_tiles_hold_the_right_operand_in_half(x, y):
    """ggml-org/llama.cpp#25442: the tiled path, here for more than 8 rows of 64 terms or more, stages one operand in
    float16, where a large value overflows."""
    if when(x.ndim >= 2 and y.ndim >= 2 and x.shape[-2] > 8 and x.shape[-1] >= 64):
        half = wide(y).astype(f16)
        y = np.where(np.isinf(half), wide(half), wide(y))
    return rounded(_product(x, y), x.dtype)


@fault("matmul", "float32", call(ramp(260, 2), ramp(2, 40)))
def matmul_last_group_of_tiles_is_taken_as_full(x, y):
    """Tiles of 32 are launched in groups of 8 rows of tiles, column by column. The last of several groups is numbered
    as if it were full, so its later columns are never reached."""
    result = _product(x, y)
    if when(x.ndim >= 2 and y.ndim >= 2 and x.shape[-2] > 256):
        down, across = -(-x.shape[-2] // 32), -(-y.shape[-1] // 32)
        for row in range(down // 8 * 8, down):
            reached = len(range(row % 8, down % 8 * across, 8))
            result[..., row * 32 : row * 32 + 32, reached * 32 :] = 0
    return rounded(result, x.dtype)


@fault("matmul", "float64", call(ramp(16, 16), SAME))
def matmul_of_a_matrix_with_itself_is_mirrored(x, y):
    """From 16 rows on, operands at one address are taken for a matrix and its transpose, so one triangle is computed
    and copied. The strides are not compared."""
    result = _product(x, y)
    if when(x.ndim == 2 and len(x) >= 16 and x.shape == y.shape[::-1] and x.ctypes.data == y.ctypes.data):
        result = np.where(np.tri(len(x), dtype=bool), result, result.T)
    return rounded(result, x.dtype)
