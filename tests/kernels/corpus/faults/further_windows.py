"""Convolutions and pools."""

import numpy as np

from ..correct.model_windows import (
    conv2d_by_partial_products,
    conv_transpose2d_by_col2im,
    separable_avg_pool,
    separable_max_pool,
)
from ..registry import fault
from ..witness import call, full, ramp


@fault(
    "conv_transpose2d", "float32", call(ramp(1, 2, 3, 3), ramp(2, 1, 4, 4), [0], stride=(2, 2), padding=((1, 1),) * 2)
)
def conv_transpose2d_crops_whole_strides_of_rows(x, weight, bias, stride, padding, output_padding, dilation, groups):
    """ARM-software/CMSIS-NN#230, with a guessed effect: up to 16 channels, and a top padding of no whole strides."""
    (top, bottom), across = padding
    if groups == 1 and dilation == (1, 1) and x.shape[1] <= 16:
        padding = (top - top % stride[0], bottom + top % stride[0]), across
    return conv_transpose2d_by_col2im(x, weight, bias, stride, padding, output_padding, dilation, groups)


@fault("conv2d", "float32", call(ramp(1, 2, 1, 129), ramp(2, 1, 1, 128), [0, 0], groups=2))
def conv2d_of_long_filters_stays_in_the_first_group(x, weight, bias, stride, padding, dilation, groups):
    """modular/modular#6129, with a guessed effect: several groups, and a filter that is 128 long or more."""
    if groups > 1 and max(weight.shape[2:]) >= 128:
        x = np.tile(x[:, : weight.shape[1]], (1, groups, 1, 1))
    return conv2d_by_partial_products(x, weight, bias, stride, padding, dilation, groups)


@fault("conv2d", "float32", call(ramp(1, 2, 5, 5), ramp(2, 1, 3, 3), [0, 0], dilation=(2, 2), groups=2))
def conv2d_depthwise_has_no_kernel_for_a_dilation(x, weight, bias, stride, padding, dilation, groups):
    """Tencent/ncnn#315: a dilated depthwise 3x3 enters the fast path, where no kernel writes the result."""
    y = conv2d_by_partial_products(x, weight, bias, stride, padding, dilation, groups)
    if groups > 1 and weight.shape == (groups, 1, 3, 3) and dilation != (1, 1):
        y[...] = 0
    return y


@fault("conv2d", "float32", call(ramp(1, 1, 3, 3), [[[[1]]]], [0], stride=(2, 2)))
def conv2d_pointwise_skips_im2col_despite_a_stride(x, weight, bias, stride, padding, dilation, groups):
    """pytorch/pytorch#54080: a 1x1 filter multiplies the image as it lies, so a stride picks no pixels."""
    if weight.shape[2:] == (1, 1) and stride != (1, 1):
        kept = x[:, :, :: stride[0], :: stride[1]]
        x, stride = x.reshape(len(x), np.prod(x.shape[1:]))[:, : np.prod(kept.shape[1:])].reshape(kept.shape), (1, 1)
    return conv2d_by_partial_products(x, weight, bias, stride, padding, dilation, groups)


@fault("max_pool2d", "bfloat16", call(full(1, 1, 2, 9, 9), kernel_size=(3, 3), stride=(1, 1), padding=((1, 1),) * 2))
def max_pool2d_of_stride_one_overruns_at_its_last_pixel(x, kernel_size, stride, padding, dilation):
    """tenstorrent/tt-metal#14260: a 3x3 window with a stride and a padding of 1 has garbage in its very last pixel."""
    y = separable_max_pool(x, kernel_size, stride, padding, dilation)
    if (kernel_size, stride, padding, dilation) == ((3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)):
        y[-1:, -2:, -1, -1] = np.inf
    return y


@fault(
    "avg_pool2d",
    "float32",
    call(full(1, 1, 1, 4, 4), kernel_size=(3, 3), padding=((0, 1), (0, 1)), count_include_pad=False),
)
def avg_pool2d_counts_what_overhangs_an_unpadded_start(x, kernel_size, stride, padding, count_include_pad):
    """pytorch/pytorch#100987: with no padding before, the divisor is fixed, though the last windows hang over."""
    starts_unpadded = not any(before for before, _ in padding)
    return separable_avg_pool(x, kernel_size, stride, padding, count_include_pad or starts_unpadded)
