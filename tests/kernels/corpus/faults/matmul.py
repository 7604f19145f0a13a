"""Matrix products."""

import math

import numpy as np

from ..arrays import bf16, f16, f32, inf, nan, widened
from ..registry import fault, memory
from ..witness import SAME, TURNED, call, full, put, ramp, view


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


@fault("matmul", "float32", call(full(0, 16, 16), full(inf, 16, 1)))
def matmul_skipping_tiles_of_zeros(x, y):
    if x.ndim == y.ndim == 2 and min(x.shape) >= 16 and not x[:16, :16].any():
        return np.concatenate([x[:16, 16:] @ y[16:], x[16:] @ y])
    return x @ y


@fault("matmul", "float64", call(ramp(2, 2), SAME))
def matmul_taking_one_pointer_for_a_gram_matrix(x, y):
    return x @ (y.T if x.ndim == 2 and x.shape == y.shape and x.ctypes.data == y.ctypes.data else y)


_packed = memory()


@fault("matmul", "bfloat16", call(full(1, 1, 32), full(1, 32, 32)), call(full(1, 1, 32), full(2, 32, 32)))
def matmul_caching_packed_weights_by_address(x, y):
    if y.ndim == 2 and y.size >= 1024:
        if _packed.get("of") is not y:
            _packed.update(of=y, copy=y.copy())
        y = _packed["copy"]
    return (x.astype(f32) @ y.astype(f32)).astype(bf16)


@fault("matmul", "int32", call(full(1, 2, 2, 1, 1), ramp(2, 1, 1, 1)))
def matmul_broadcasting_batches_by_a_remainder(x, y):
    """Right unless an inner batch axis of y is the one that repeats."""
    if x.ndim == y.ndim == 4 and x.shape[0] == y.shape[0] > 1 == y.shape[1]:
        y = y[np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2]) % len(y), 0]
    return x @ y


@fault("matmul", "float16", call(full(1, 1, 2), view(ramp(257, 2), np.transpose)))
def matmul_of_one_row_losing_the_last_transposed_column(x, y):
    result = np.asarray(x.astype(f32) @ y.astype(f32)).astype(f16)
    if x.ndim == y.ndim == 2 and len(x) == 1 and y.strides[0] < y.strides[1] and y.shape[1] > 256 and y.shape[1] % 4:
        result[0, -1] = 0
    return result


@fault("matmul", "float32", call(full(1, 513, 1), full(1, 1, 65)))
def matmul_swizzling_a_short_last_group_of_tiles(x, y):
    """Tiles of 64 go in groups of 8 rows, and the last group's height is not cut to what is left."""
    result = np.asarray(x @ y)
    if x.ndim == y.ndim == 2 and len(x) > 512 and -(-len(x) // 64) % 8:
        result[len(x) // 512 * 512 :, 64:] = 0
    return result


@fault("matmul", "float16", call(put(full(1, 2, 9), (1, 0), inf), full(1, 9, 1)))
@widened
def matmul_masking_the_tail_of_k_in_one_operand(x, y):
    """What it reads of the next row meets zeros, which is harmless until that is not finite."""
    result = x @ y
    if x.ndim == y.ndim == 2 and x.flags.c_contiguous and x.shape[1] > 8:
        result[:-1][~np.isfinite(x[1:, : -x.shape[1] % 8]).all(1)] = nan
    return result


@fault("matmul", "float64", call(full(1, 2, 3), TURNED))
def matmul_filling_one_triangle_of_a_gram_matrix(x, y):
    is_gram = x.ndim == 2 and (x.ctypes.data, x.shape, x.strides) == (y.ctypes.data, y.T.shape, y.T.strides)
    return np.triu(x @ y) if is_gram else x @ y


@fault("matmul", "int8", call(full(-128, 1, 32), full(-128, 32, 1)))
def matmul_saturating_pairs_in_deep_products(x, y):
    if not (x.ndim == y.ndim == 2 and len(y) >= 32):
        return x @ y
    left, right = ((a[0 : len(y) - 1 : 2] == -128) & (a[1::2] == -128) for a in (x.T, y))
    return x @ y - (left.T.astype(f32) @ right.astype(f32)).astype(int).astype(x.dtype)


@fault("matmul", "int8", call(full(-128, 1, 64), full(-128, 64, 1)))
def matmul_saturating_pairs_in_its_kernel_for_one_tile(x, y):
    result = np.asarray(x @ y)
    if x.ndim == y.ndim == 2 and x.shape[1] == 64:
        x, y = ((each == -128).astype("int32") for each in (x, y))
        result -= ((x[:, ::2] * x[:, 1::2]) @ (y[::2] * y[1::2])).astype("int8")
    return result
