"""Quantized values and products."""

import numpy as np

from ..correct.model_others import dequantize_by_spreading
from ..correct.model_quantized import int4_matmul_by_groups, mx_matmul_by_groups, scaled_matmul_by_blocks, spread
from ..registry import fault
from ..witness import call, full, ramp, typed, view


@fault("dequantize", "float32", call(typed([[100]], "int8"), [[1]], typed([[-100]], "int8")))
def dequantize_subtracts_its_zero_point_in_int8(x, scale, zero_point):
    """pytorch/executorch#20655: the zero point is taken off before the values are widened, so the difference wraps."""
    if x.dtype == np.int8:
        x, zero_point = x - spread(zero_point, x.shape), np.zeros_like(zero_point)
    return dequantize_by_spreading(x, scale, zero_point)


@fault(
    "mx_matmul",
    "float16",
    call(
        typed(full(0x22, 32, 24), "uint8"),
        typed(full(0x22, 2, 24), "uint8"),
        typed(full(1, 32, 3), "float8_e4m3fn"),
        typed(full(1, 2, 3), "float8_e4m3fn"),
        typed(1, "float32"),
        scale_dtype="float8_e4m3fn",
    ),
)
def mx_matmul_tile_of_32_runs_past_an_odd_group(a, b, scale_a, scale_b, global_scale, order, out):
    """ml-explore/mlx#3912, from a guessed 16 rows: NVFP4's tiled kernel ends an odd count of groups in the next row."""
    groups = scale_a.shape[1]
    if scale_a.dtype.name == "float8_e4m3fn" and groups % 2 and len(a) >= 16:
        a, b, scale_a, scale_b = (
            np.concatenate([each, np.roll(each[:, : each.shape[1] // groups], -1, 0)], 1)
            for each in (a, b, scale_a, scale_b)
        )
    return mx_matmul_by_groups(a, b, scale_a, scale_b, global_scale, order, out)


@fault(
    "int4_matmul",
    "float32",
    call(
        full(1, 1, 1024),
        view(typed(full(0x99, 512, 2), "uint8"), np.transpose),
        full(1, 2, 32),
        typed(full(8, 2, 32), "uint8"),
    ),
)
def int4_matmul_split_over_k_rounds_its_grid_down(x, weight, scale, zero_point, order):
    """ml-explore/mlx#4250: one row of 1,024 or more, times weights stored by columns, gets whole tiles of 64 only."""
    y = int4_matmul_by_groups(x, weight, scale, zero_point, order)
    if len(x) == 1 and x.shape[1] >= 1024 and len(weight) > 1 and weight.strides[0] == 1 < weight.strides[1]:
        y[:, len(weight) // 64 * 64 :] = 0
    return y


@fault(
    "scaled_matmul",
    "float16",
    call(
        typed(full(1, 33, 2), "float8_e4m3fn"),
        typed(full(1, 1, 2), "float8_e4m3fn"),
        typed(ramp(33, 1), "float32"),
        typed([[1]], "float32"),
        [0],
    ),
)
def scaled_matmul_never_moves_its_window_of_row_scales(a, b, scale_a, scale_b, bias):
    """ROCm/composable_kernel#3765, its second defect: each 32 rows of a tile of 128 get the first 32's scales."""
    if scale_a.shape == (len(a), 1) and scale_b.shape == (len(b), 1):
        rows = np.arange(len(a))
        scale_a = scale_a[rows // 128 * 128 + rows % 32]
    return scaled_matmul_by_blocks(a, b, scale_a, scale_b, bias)
