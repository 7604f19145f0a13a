"""RMSNorm and layer norm."""

import numpy as np

from ..arrays import f32
from ..registry import correct
from .shared import ANY_ZERO, FLOATS, HALVES, in_float32, inverse_rms, row_mean, row_sum, tiles


@correct("llama_rms_norm", *HALVES)
@in_float32
def rms_norm_of_llama(x, weight, eps, half):
    """Rounds the normalised value, then multiplies by the weight."""
    return half(x * inverse_rms(x, eps)) * weight


@correct("gemma_rms_norm", *FLOATS)
@in_float32
def rms_norm_of_gemma(x, weight, eps):
    """Scales by 1 + weight in float32."""
    return x * inverse_rms(x, eps) * (1 + weight)


@correct("rms_norm", *FLOATS)
@in_float32
def rms_norm_in_tiles(x, weight, eps):
    """Adds up the squares tile by tile, and multiplies by 1 / n."""
    squares = sum((row_sum(np.square(x[..., tile])) for tile in tiles(x.shape[-1], 32)), f32(0))
    return x * (1 / np.sqrt(squares * (1 / f32(x.shape[-1])) + f32(eps))) * weight


@correct("residual_rms_norm", *FLOATS)
@in_float32
def add_rms_norm_in_registers(x, residual, weight, eps):
    """Normalises the sum before it is rounded."""
    h = x + residual
    return h * inverse_rms(h, eps) * weight, h


@correct("residual_llama_rms_norm", *HALVES)
@in_float32
def add_rms_norm_through_memory(x, residual, weight, eps, half):
    """Normalises the stored sum, and rounds again before the weight."""
    h = half(x + residual)
    return half(h * inverse_rms(h, eps)) * weight, h


@correct("rounded_layer_norm", *HALVES)
@in_float32
def layer_norm_with_16_bit_affine(x, weight, bias, eps, half):
    """Rounds the normalised value, and its product with the weight."""
    centred = x - row_mean(x)
    return half(half(centred * inverse_rms(centred, eps)) * weight) + bias


@correct("layer_norm", *FLOATS)
@in_float32
def layer_norm_in_two_passes(x, weight, bias, eps):
    """Takes the mean, then the variance about it, and multiplies by a reciprocal."""
    centred = x - row_mean(x)
    return centred * inverse_rms(centred, eps) * weight + bias


def moments_by_lanes(x):
    """The mean and variance of nonempty rows: Welford's update in each lane, then one merge of the lanes."""
    steps = tiles(x.shape[-1], 32)
    mean = x[..., steps[0]].copy()
    squares, counts = np.zeros_like(mean), np.ones(mean.shape[-1], f32)
    for step in steps[1:]:
        live = np.s_[..., : step.stop - step.start]
        counts[live] += 1
        delta = x[..., step] - mean[live]
        mean[live] += delta / counts[live]
        squares[live] += delta * (x[..., step] - mean[live])
    n = f32(x.shape[-1])
    merged = mean[..., :1] + row_sum((mean - mean[..., :1]) * counts) / n
    return merged, row_sum(squares + counts * np.square(mean - merged)) / n


@correct("bounded_layer_norm", *FLOATS, allows=ANY_ZERO)
@in_float32
def layer_norm_by_welford_lanes(x, weight, bias, eps):
    """Runs Welford's algorithm in the lanes of a warp, and merges them."""
    if not x.size:
        return x
    mean, variance = moments_by_lanes(x)
    return (x - mean) * (1 / np.sqrt(variance + f32(eps))) * weight + bias
