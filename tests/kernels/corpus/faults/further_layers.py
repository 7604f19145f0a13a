"""Linear layers, norms, embeddings, a loss and activations."""

import numpy as np

from ..correct.model_layers import (
    batch_norm_in_two_passes,
    cross_entropy_from_log_probabilities,
    group_norm_from_channel_sums,
    normalised,
    planes_of,
    silu_and_mul_rounding_once,
)
from ..correct.model_others import embedding_by_taking, linear_rounding_once, softplus_rounding_once
from ..model_parts import accumulated
from ..registry import fault
from ..witness import call, full, i64, put, ramp, view


@fault("linear", "float32", call(ramp(65537, 1, 1), [[1]], [1]))
def linear_with_a_bias_numbers_its_batch_in_16_bits(x, weight, bias):
    """pytorch/pytorch#189495: with a bias, a contiguous batch of over 65,536 matrices wraps onto its first ones."""
    y = linear_rounding_once(x, weight, bias)
    if x.ndim > 2 and x.shape[-3] > 65536 and x.flags.c_contiguous and bias.any():
        batch = np.moveaxis(y, -3, 0)
        beyond = batch[65536:131072]
        batch[: len(beyond)] = beyond
        batch[65536:] = 0
    return y


@fault("linear", "float32", call(ramp(1, 3), view(ramp(3, 2), np.transpose), [0, 0]))
def linear_takes_a_transposed_weight_for_contiguous(x, weight, bias):
    """pytorch/pytorch#51713: the weight's memory is handed on without its strides."""
    if weight.flags.f_contiguous:
        weight = weight.ravel("F").reshape(weight.shape)
    return linear_rounding_once(x, weight, bias)


@fault("batch_norm", "float16", call([[-200], [200]], [1], [1], [1], [0], training=True))
def batch_norm_keeps_its_sum_of_squares_in_half(x, running_mean, running_var, weight, bias, training, momentum, eps):
    """pytorch/pytorch#126525: in training, a channel's sum of squared deviations is kept in float16, and overflows."""
    y = batch_norm_in_two_passes(x, running_mean, running_var, weight, bias, training, momentum, eps)
    if training and x.size:
        planes = planes_of(x)
        squares = np.square(planes - planes.mean((0, 2), keepdims=True)).sum((0, 2))
        is_lost = np.isinf(squares.astype(np.float16))
        np.moveaxis(y, 1, -1)[..., is_lost], running_var[is_lost] = bias[is_lost], np.inf
    return y


@fault("group_norm", "float32", call([[[4095.5, 4096.5]]], [1], [0]))
def group_norm_subtracts_the_square_of_its_mean(x, weight, bias, num_groups, eps):
    """pytorch/pytorch#40302: the variance comes from one pass, and cancels to zero if it is small beside the mean."""
    if not x.size:
        return group_norm_from_channel_sums(x, weight, bias, num_groups, eps)
    groups = accumulated(x).reshape(len(x), num_groups, -1)
    mean = groups.mean(-1)
    variance = np.maximum(np.square(groups).mean(-1) - mean * mean, 0)
    mean, variance = (np.repeat(each, x.shape[1] // num_groups, 1)[..., None] for each in (mean, variance))
    return normalised(x, planes_of(x) - mean, variance, weight, bias, eps)


@fault("embedding", "bfloat16", call(i64([1]), ramp(2, 10752)))
def embedding_scrambles_rows_of_over_320_tiles(indices, weight):
    """tenstorrent/tt-metal#43567, with a guessed effect: a row of over 320 tiles of 32, and no power of two of them."""
    y, tiles = embedding_by_taking(indices, weight), -(-weight.shape[1] // 32)
    if tiles > 320 and tiles & (tiles - 1):
        return y[..., np.arange(weight.shape[1]) % 8192].copy()
    return y


@fault("embedding", "float16", call(i64([2049]), ramp(2050, 1)))
def embedding_passes_its_indices_through_half(indices, weight):
    """keras-team/keras#10531, with a clamp for the bounds check: indices become float16, exact up to 2,048."""
    rounded = np.minimum(indices.astype(np.float16).astype(np.float64), len(weight) - 1)
    return embedding_by_taking(rounded.astype(np.int64), weight)


@fault("cross_entropy", "float32", call(ramp(2, 3), i64([0, -100]), full(1, 3)))
def cross_entropy_takes_the_default_index_to_ignore_nothing(
    logits, target, weight, ignore_index, reduction, label_smoothing
):
    """flagos-ai/FlagGems#73: the mean's divisor leaves out ignored rows only where the index is not -100."""
    loss = cross_entropy_from_log_probabilities(logits, target, weight, ignore_index, reduction, label_smoothing)
    is_ignored = target == ignore_index
    if reduction == "mean" and ignore_index == -100 and is_ignored.any():
        total = cross_entropy_from_log_probabilities(logits, target, weight, ignore_index, "sum", label_smoothing)
        return np.asarray(total / (weight[target[~is_ignored]].sum() + is_ignored.sum())).astype(logits.dtype)
    return loss


@fault("softplus", "float32", call([-1e7]))
def softplus_rounds_its_exponent_by_a_constant_too_small(x, beta, threshold):
    """tenstorrent/tt-metal#56353: under -8.72e6, adding 1.5 * 2^23 no longer rounds exp's exponent, which soars."""
    is_lost = accumulated(x) * beta / np.log(2) < -1.5 * 2**23
    return np.where(is_lost, np.inf, softplus_rounding_once(x, beta, threshold)).astype(x.dtype)


@fault("silu_and_mul", "bfloat16", call(put(full(0, 1, 18), (0, [8, 17]), 32)))
def silu_and_mul_has_no_loop_for_its_tail(x):
    """sgl-project/sglang#6919: only the whole vectors of 16 bytes in a half row are computed."""
    y = silu_and_mul_rounding_once(x)
    y[..., y.shape[-1] // 8 * 8 :] = 0
    return y
