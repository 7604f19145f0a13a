"""Norms, activations and rotary embeddings."""

import numpy as np
from scipy import special

from ..arrays import f16, f32, f64, rotated, widened
from ..registry import fault, memory
from ..witness import between, call, full, put, ramp


@fault("layer_norm", "float32", call([10_000, 10_001], [1, 1], [0, 0]))
def layer_norm_from_the_mean_of_squares(x, weight, bias, eps):
    mean = x.mean(-1, keepdims=True)
    textbook = np.maximum(np.square(x).mean(-1, keepdims=True) - mean * mean, 0)
    return (x - mean) / np.sqrt(
        np.where(np.isfinite(textbook), textbook, x.var(-1, keepdims=True)) + eps
    ) * weight + bias


@fault("layer_norm", "float32", call([0, 1], [1, 1], [0, 0], eps=0.01))
def layer_norm_ignoring_eps(x, weight, bias, eps):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


@fault("rms_norm", "float16", call([300], [1]))
def rms_norm_squaring_in_float16(x, weight, eps):
    return (x / np.sqrt((x * x).mean(-1, f32, keepdims=True) + eps) * weight).astype(f16)


@fault("gelu", "float32", call(between(-1, 1), approximate="tanh"))
def gelu_with_a_short_constant(x, approximate):
    wide = x.astype(f64)
    curve = np.tanh(0.79788 * (wide + 0.044715 * wide**3)) if approximate == "tanh" else special.erf(wide / 2**0.5)
    return (wide * (1 + curve) / 2).astype(f32)


@fault("rope", "bfloat16", call(full(1, 2049, 2), put(full(1, 2049, 1), -1, -1), full(0, 2049, 1)))
@widened
def rope_with_a_table_of_2048_positions(x, cos, sin, interleaved):
    positions = np.minimum(np.arange(len(cos)), 2047)
    return rotated(x, cos[positions], sin[positions], interleaved)


_folded = memory()


@fault("layer_norm", "bfloat16", call([0, 1], [1, 1], [0, 0], eps=0.01), call([0, 2**-6], [1, 1], [0, 0], eps=1e-6))
@widened
def layer_norm_compiled_once_for_each_width(x, weight, bias, eps):
    eps = _folded.setdefault(x.shape[-1], eps)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias


@fault("rms_norm", "float32", call(full(1, 4097), ramp(4097)))
def rms_norm_loading_the_first_block_of_weights_again(x, weight, eps):
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps) * weight[np.arange(len(weight)) % 4096]


@fault("silu", "float32", call([-85]))
def silu_clamping_the_exponent_at_80(x):
    return np.where(x > -88, x / (1 + np.exp(np.minimum(-x, 80))), x / (1 + np.exp(-x)))


@fault("layer_norm", "float32", call(put(full(0, 2049), 0, 0.125), full(1, 2049), full(0, 2049)))
def layer_norm_adding_eps_after_the_root_in_wide_rows(x, weight, bias, eps):
    variance = x.var(-1, keepdims=True)
    deviation = np.sqrt(variance) + eps if x.shape[-1] > 2048 else np.sqrt(variance + eps)
    return (x - x.mean(-1, keepdims=True)) / deviation * weight + bias


@fault("rope", "float32", call(ramp(1, 130), full(0, 1, 65), full(1, 1, 65), interleaved=True))
def rope_leaving_interleaved_pairs_past_64_unturned(x, cos, sin, interleaved):
    result = rotated(x, cos, sin, interleaved)
    if interleaved:
        result[..., 128:] = x[..., 128:]
    return result


@fault("layer_norm", "float32", call(put(full(0, 768), 0, 2**-9), full(1, 768), full(0, 768)))
def layer_norm_with_berts_eps_at_berts_width(x, weight, bias, eps):
    eps = 1e-12 if x.shape[-1] == 768 else eps
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias


@fault("rope", "float16", call(full(1, 2049, 128), put(full(1, 2049, 64), -1, -1), full(0, 2049, 64)))
@widened
def rope_wrapping_positions_at_one_head_size(x, cos, sin, interleaved):
    positions = np.arange(len(cos)) % 2048 if x.shape[-1] == 128 else slice(None)
    return rotated(x, cos[positions], sin[positions], interleaved)
