"""Matrix products."""

import numpy as np

from .. import sound
from ..registry import fault
from ..sound import like
from ..witness import SAME, call, full, put, ramp, view


def _sizes(x, y):
    """m, k and n, or zeros where an operand is a vector."""
    return (*x.shape[-2:], y.shape[-1]) if min(x.ndim, y.ndim) > 1 else (0, 0, 0)


@fault("matmul", "bfloat16", call(full(1, 2, 576), put(full(0, 576, 16), np.s_[512:], 1)))
def matmul_misaddresses_the_last_block_of_weights(x, y):
    """uxlfoundation/oneDNN#6002: the offset of a short last block of k uses the wrong size of element."""
    m, k, n = _sizes(x, y)
    if m > 1 and n >= 16 and k > 512 and k % 512:
        start = k // 512 * 512
        y = np.concatenate([y[..., :start, :], y[..., start // 2 : start // 2 + k - start, :]], -2)
    return sound.matmul(x, y)


@fault("matmul", "float32", call(view(ramp(1, 4), lambda x: np.broadcast_to(x, (17, 4))), ramp(4, 2)))
def matmul_of_expanded_rows_fills_one_in_sixteen(x, y):
    """pytorch/pytorch#180236: with a stride of 0 on the left, the tiled kernel writes only each tile's first row."""
    result = sound.matmul(x, y)
    if x.ndim == y.ndim == 2 and len(x) > 16 and 0 in x.strides:
        result[np.arange(len(x)) % 16 > 0] = 0
    return result


@fault("matmul", "float32", call(full(1, 1, 8, 32767), full(1, 1, 32767, 8)))
def matmul_of_deep_batches_does_not_clip_its_last_tile(x, y):
    """pytorch/pytorch#195163, with tiles of 8: batches with k from 32767 sum what lies past the end of a row."""
    m, k, n = _sizes(x, y)
    if max(x.ndim, y.ndim) > 2 and k >= 32767 and min(m, n) >= 8:
        over = -k % 16
        x = np.concatenate([x, np.roll(x[..., :over], -1, -2)], -1)
        y = np.concatenate([y, y[..., :over, :]], -2)
    return sound.matmul(x, y)


@fault("matmul", "int8", call(full(126, 8, 16), full(126, 16, 8)))
def matmul_saturates_pairs_of_byte_products(x, y):
    """uxlfoundation/oneDNN#476: the packed kernel shifts one side to unsigned, and adds pairs in saturating 16 bits."""
    m, k, n = _sizes(x, y)
    if x.ndim == y.ndim == 2 and min(m, n) >= 8 and k % 16 == 0:
        a, b = x.astype(np.int32) + 128, y.astype(np.int32)
        total = np.zeros((m, n), np.int32) - 128 * b.sum(0)
        for at in range(0, k, 2):
            total += np.clip(a[:, at : at + 2] @ b[at : at + 2], -32768, 32767)
        return like(total, x)
    return sound.matmul(x, y)


@fault("matmul", "int32", call(put(ramp(2, 17, 1), np.s_[:, 15], -1), ramp(2, 1, 20)))
def matmul_clobbers_the_mask_of_its_tail(x, y):
    """uxlfoundation/oneDNN#5212: in a batch, a test of signs after one block of rows becomes the next's tail mask."""
    result = sound.matmul(x, y)
    m, _, n = _sizes(x, y)
    if result.ndim > 2 and m > 16 and n > 16 and n % 16:
        tail = result[..., n // 16 * 16 :]
        for start in range(16, m, 16):
            tail[..., start : start + 16, :] *= tail[..., start - 1 : start, :] >= 0
    return result


@fault("matmul", "float64", call(ramp(9, 9), SAME))
def matmul_takes_a_square_for_a_gram_matrix(x, y):
    """Two operands at one address go to the symmetric kernel, with no check that one of them is transposed."""
    if x.ndim == 2 and len(x) >= 8 and (x.ctypes.data, x.shape, x.strides) == (y.ctypes.data, y.shape, y.strides):
        y = x.T
    return sound.matmul(x, y)


@fault("matmul", "float16", call(ramp(2, 1), ramp(1, 32769)))
def matmul_wraps_the_columns_of_a_wide_result(x, y):
    """pytorch/pytorch#116769, with fewer rows: a matrix of over 32768 columns is read through a 15-bit index."""
    m, _, n = _sizes(x, y)
    if m > 1 and n > 32768:
        y = y[..., np.arange(n) % 32768]
    return sound.matmul(x, y)
