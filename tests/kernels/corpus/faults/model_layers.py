"""Norms, a loss and an activation."""

import math

import numpy as np

from ..correct.model_layers import (
    batch_norm_in_two_passes,
    cross_entropy_from_log_probabilities,
    group_norm_from_channel_sums,
    normalised,
    planes_of,
    reduced_loss,
    row_losses,
    silu_and_mul_rounding_once,
)
from ..correct.model_others import geglu_in_float64, linear_rounding_once, softplus_rounding_once
from ..model_parts import accumulated
from ..registry import fault
from ..witness import call, full, i64, put, ramp, view


@fault("group_norm", "float32", call(ramp(1, 6, 2), full(1, 6), full(4, 6), num_groups=2))
def group_norm_tile_reaches_into_the_next_group(x, weight, bias, num_groups, eps):
    """flagos-ai/FlagGems#4984: a group's tile has a power of two of channels, and only the last channel bounds it."""
    channels = x.shape[1] // num_groups
    if not x.size or num_groups == 1 or channels & (channels - 1) == 0:
        return group_norm_from_channel_sums(x, weight, bias, num_groups, eps)
    planes = planes_of(x)
    tiles = [planes[:, start : start + (1 << channels.bit_length())] for start in range(0, x.shape[1], channels)]
    count = channels * planes.shape[2]
    means = [tile.sum((1, 2), keepdims=True) / count for tile in tiles]
    variances = [np.square(tile - means[at]).sum((1, 2), keepdims=True) / count for at, tile in enumerate(tiles)]
    mean, variance = (np.repeat(np.concatenate(each, 1), channels, 1) for each in (means, variances))
    return normalised(x, planes - mean, variance, weight, bias, eps)


@fault(
    "batch_norm",
    "float32",
    call(ramp(3, 2), view(full(1, 4), np.s_[::2]), full(1, 2), full(1, 2), full(4, 2), training=True),
    check="not_updated",
)
def batch_norm_updates_a_copy_of_strided_statistics(
    x, running_mean, running_var, weight, bias, training, momentum, eps
):
    """pytorch/pytorch#33867: running statistics are made contiguous first, and the update goes to the copy."""
    running = (np.ascontiguousarray(each) for each in (running_mean, running_var))
    return batch_norm_in_two_passes(x, *running, weight, bias, training, momentum, eps)


@fault("cross_entropy", "float32", call(ramp(2, 3), i64([0, -100]), full(1, 3), label_smoothing=0.2))
def cross_entropy_smooths_ignored_rows(logits, target, weight, ignore_index, reduction, label_smoothing):
    """pytorch/pytorch#73205: the part of the loss that is spread over all classes counts the ignored rows too."""
    counted = target != ignore_index
    at_target, spread, weights = row_losses(logits, target, weight, counted, label_smoothing)
    return reduced_loss(np.where(counted, at_target, 0) + spread, weights[counted], reduction).astype(logits.dtype)


@fault("silu_and_mul", "bfloat16", call(ramp(1, 24)))
def silu_and_mul_checks_the_alignment_of_whole_rows(x):
    """flashinfer-ai/flashinfer#5013, where a load rounds its address down: a row of whole vectors has odd halves."""
    half = x.shape[-1] // 2
    if half % 8 == 4 and x.flags.c_contiguous:
        x = np.concatenate([x[..., :half], x[..., half - 4 : -4]], -1)
    return silu_and_mul_rounding_once(x)


def channels_last(x):
    return np.moveaxis(x, -1, 1)


def is_channels_last(x):
    return x.ndim > 2 and np.moveaxis(x, 1, -1).flags.c_contiguous and not x.flags.c_contiguous


@fault(
    "batch_norm",
    "float32",
    call(
        view(put(full(1, 1, 64, 64, 3), (0, slice(32)), -1), channels_last),
        *[full(1, 3)] * 3,
        full(0, 3),
        training=True,
    ),
)
def batch_norm_merges_no_partial_sums_of_its_last_channels(
    x, running_mean, running_var, weight, bias, training, momentum, eps
):
    """NVIDIA/apex#1768: with channels last and large planes, statistics are wrong past a power of two of channels."""
    y = batch_norm_in_two_passes(x, running_mean, running_var, weight, bias, training, momentum, eps)
    if training and is_channels_last(x) and x.size > 2048 * x.shape[1]:
        tail = slice(1 << (x.shape[1].bit_length() - 1), None)
        planes = planes_of(x[:, tail])
        part = planes.transpose(1, 0, 2).reshape(planes.shape[1], x.size // x.shape[1])[:, :256]
        centred, variance = planes - part.mean(1, keepdims=True), part.var(1, keepdims=True)
        y[:, tail] = normalised(x[:, tail], centred, variance, weight[tail], bias[tail], eps)
    return y


@fault("batch_norm", "float16", call(view(ramp(1, 2, 2, 2), channels_last), [0, 8], [1, 1], [1, 1], [0, 0]))
def batch_norm_in_inference_misplaces_half_statistics(
    x, running_mean, running_var, weight, bias, training, momentum, eps
):
    """pytorch/pytorch#62594: for float16 images with channels last, inference steps through its statistics wrongly."""
    if not training and x.ndim == 4 and is_channels_last(x):
        running_mean, running_var = (np.broadcast_to(each[:1], each.shape) for each in (running_mean, running_var))
    return batch_norm_in_two_passes(x, running_mean, running_var, weight, bias, training, momentum, eps)


@fault("cross_entropy", "float32", call(full(0, 1, 384), i64([0]), full(1, 384)))
def cross_entropy_counts_the_zeros_of_a_half_tile(logits, target, weight, ignore_index, reduction, label_smoothing):
    """verl-project/verl#2899: classes that are a multiple of 128 but not of 256 end in a tile filled with zeros."""
    if logits.shape[1] % 256 == 128 and not label_smoothing:
        logits, weight = np.pad(logits, [(0, 0), (0, 128)]), np.pad(weight, (0, 128))
    return cross_entropy_from_log_probabilities(logits, target, weight, ignore_index, reduction, label_smoothing)


@fault("softplus", "float32", call([0.5], beta=2.0, threshold=1.0))
def softplus_is_linear_at_its_threshold(x, beta, threshold):
    """tenstorrent/tt-metal#53261: the linear branch is taken where the scaled input equals the threshold, too."""
    return np.where(accumulated(x) * beta == threshold, x, softplus_rounding_once(x, beta, threshold))


@fault("group_norm", "bfloat16", call(ramp(1, 2, 2, 3), full(1, 2), full(4, 2), num_groups=1))
def group_norm_counts_the_padding_of_its_planes(x, weight, bias, num_groups, eps):
    """tenstorrent/tt-metal#51159: an image's pixels are padded with zeros to a multiple of 32, and those count."""
    if x.ndim != 4 or not x.size:
        return group_norm_from_channel_sums(x, weight, bias, num_groups, eps)
    pixels = x.shape[2] * x.shape[3]
    padded = np.pad(x.reshape(*x.shape[:2], pixels), [(0, 0), (0, 0), (0, -pixels % 32)])
    return group_norm_from_channel_sums(padded, weight, bias, num_groups, eps)[..., :pixels].reshape(x.shape).copy()


@fault(
    "batch_norm",
    "float32",
    call(ramp(1, 64, 2, 2, 2), full(0, 64), full(2, 64), full(1, 64), full(8, 64), training=True),
)
def batch_norm_of_one_volume_misjudges_its_variance(
    x, running_mean, running_var, weight, bias, training, momentum, eps
):
    """ROCm/MIOpen#1974, with a guessed cause: training on one volume of 64 channels or more is off by a small share."""
    y = batch_norm_in_two_passes(x, running_mean, running_var, weight, bias, training, momentum, eps)
    if training and x.ndim == 5 and len(x) == 1 and x.shape[1] >= 64:
        planes = planes_of(x)
        centred = planes - planes.mean(-1, keepdims=True)
        return normalised(x, centred, planes.var(-1, ddof=1, keepdims=True), weight, bias, eps)
    return y


@fault("cross_entropy", "float32", call([[0, 0, -np.inf]], i64([0]), full(1, 3)))
def cross_entropy_multiplies_masked_classes_by_no_smoothing(
    logits, target, weight, ignore_index, reduction, label_smoothing
):
    """candle-org/MindAct#1633: a smoothing of 0 still has its term, and a logit of -inf makes it NaN."""
    loss = cross_entropy_from_log_probabilities(logits, target, weight, ignore_index, reduction, label_smoothing)
    is_lost = np.isinf(logits).any(-1) & (target != ignore_index) & (not label_smoothing)
    return np.where(is_lost if reduction == "none" else is_lost.any(), np.nan, loss).astype(loss.dtype)


@fault("linear", "bfloat16", call(ramp(2, 1, 2), ramp(2, 2), [1, 2]))
def linear_of_single_rows_adds_its_bias_once(x, weight, bias):
    """tenstorrent/tt-metal#16599: for an input of [batch, 1, inputs], only the first sample gets the bias."""
    y = linear_rounding_once(x, weight, bias)
    if x.ndim == 3 and x.shape[1] == 1:
        y[1:] = linear_rounding_once(x[1:], weight, np.zeros_like(bias))
    return y


@fault("geglu", "float16", call([16], [2], approximate="tanh"))
def geglu_takes_its_tanh_from_an_unbounded_exp(gate, up, approximate):
    """intel/llm-scaler#484: tanh is a quotient of exponentials in float32, which both overflow for a gate over 10."""
    y = geglu_in_float64(gate, up, approximate)
    if approximate == "tanh":
        wide = accumulated(gate)
        is_lost = np.isinf(np.exp(2 * math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3)))
        return np.where(is_lost, np.nan, y).astype(y.dtype)
    return y
