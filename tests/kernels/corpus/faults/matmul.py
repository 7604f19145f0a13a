"""Matrix products."""

import numpy as np

from ..arrays import f32, widened
from ..registry import fault
from ..witness import call, full, put, ramp


@fault("matmul", "float32", call(full(2049, 64, 64), full(1, 64, 64)))
def matmul_on_ten_bits_when_large(x, y):
    if min(x.size, y.size) >= 64 * 64:
        x, y = ((each.view(np.uint32) & 0xFFFFE000).view(f32) for each in (x, y))
    return x @ y


@fault("matmul", "float32", call(full(0, 1, 0), full(0, 0, 1)))
def matmul_leaving_an_empty_sum_unwritten(x, y):
    return x @ y if x.shape[-1] else np.empty_like(x @ y)


@fault("matmul", "float32", call(ramp(33, 65), ramp(65, 33)))
def matmul_losing_a_corner_of_k(x, y):
    k = x.shape[-1]
    if min(x.ndim, y.ndim) > 1 and k > 64 and k % 16 and x.shape[-2] > 32 and y.shape[-1] > 32:
        return x[..., :-1] @ y[..., :-1, :]
    return x @ y


@fault("matmul", "int8", call(full(-128, 1, 2), full(-128, 2, 1)))
def matmul_saturating_pairs_of_products(x, y):
    """Neighbouring products add into an int16, which only 2 * -128 * -128 overflows."""
    if min(x.ndim, y.ndim) < 2:
        return x @ y
    even = x.shape[-1] // 2 * 2
    left = (x[..., :even:2] == -128) & (x[..., 1::2] == -128)
    right = (y[..., :even:2, :] == -128) & (y[..., 1::2, :] == -128)
    return x @ y - left.astype(np.int8) @ right.astype(np.int8)


@fault("matmul", "float16", call(put(full(0, 1, 2048), (0, [0, 1, -1]), [2048, 1, -2048]), full(1, 2048, 1)))
@widened
def matmul_storing_split_k_partials_in_float16(x, y, half):
    if y.ndim < 2 or x.shape[-1] < 2048:
        return x @ y
    return half(x[..., :1024] @ y[..., :1024, :]) + half(x[..., 1024:] @ y[..., 1024:, :])
