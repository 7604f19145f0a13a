"""Faults in the layers around attention."""

import math

import numpy as np
from scipy import special

from ..arrays import bf16, f16, f32, inf, rotated
from ..parts import is_last, rounded, when
from ..registry import fault
from ..witness import normal, subtle
from .precision import float8, kept, single, spoiled, through, tiles, truncated


def _wide(x, least, axis=-1):
    return x.size and is_last(axis, x) and x.shape[-1] >= least


def _shifted(x, axis):
    return single(x) - single(x).max(axis, keepdims=True, initial=-inf)


def _logsumexp(x, axis):
    top = x.max(axis, keepdims=True, initial=-inf)
    top = np.where(np.isinf(top), 0, top)
    return np.log(np.exp(x - top).sum(axis, keepdims=True)) + top


def _row_mean(x):
    return x.sum(-1, keepdims=True) / x.shape[-1]


def _rms_norm(x, weight, eps):
    return single(x) / np.sqrt(_row_mean(single(x) ** 2) + eps) * single(weight)


def _layer_norm(x, weight, bias, eps, counted=None, factor=1):
    centred = single(x) - _row_mean(single(x)[..., :counted])
    variance = _row_mean(centred[..., :counted] ** 2) * factor
    return centred / np.sqrt(variance + eps) * single(weight) + single(bias)


def _gain(width):
    return normal(width, mean=1, scale=0.1, seed=1)


def _turns(positions, pairs):
    def table(function):
        return lambda dtype: function(np.outer(np.arange(positions), 1e4 ** -(np.arange(pairs) / pairs))).astype(dtype)

    return subtle(normal(positions, 2 * pairs), table(np.cos), table(np.sin))


@fault("softmax", "bfloat16", subtle(normal(32, 4096, scale=0.5)))
def softmax_last_tile_does_not_rescale_the_sum(x, axis):
    """In rows of 2,048 or more, the last tile of 512 raises the maximum but leaves the earlier sum as it was."""
    p = np.exp(_shifted(x, axis))
    right = p / p.sum(axis, keepdims=True)
    if when(_wide(x, 2048, axis)):
        earlier, last = np.split(p, [(x.shape[-1] - 1) // 512 * 512], -1)
        total = earlier.sum(-1, keepdims=True) / earlier.max(-1, keepdims=True) + last.sum(-1, keepdims=True)
        return spoiled(right, p / total, x.dtype)
    return rounded(right, x.dtype)


@fault("softmax", "float16", subtle(normal(32, 1024, scale=0.5)))
def softmax_reciprocal_is_an_unrefined_estimate(x, axis):
    """In rows of 1,024 or more, the reciprocal of the sum has 7 significant bits."""
    p = np.exp(_shifted(x, axis))
    total = p.sum(axis, keepdims=True)
    if when(_wide(x, 1024, axis)):
        return spoiled(p / total, p * kept(1 / total, 7), x.dtype)
    return rounded(p / total, x.dtype)


@fault("log_softmax", "float16", subtle(normal(16, 1024)))
def log_softmax_logarithm_is_linear_between_powers(x, axis):
    """In rows of 1,024 or more, the logarithm of the sum is read from its bits, up to 0.06 too low."""
    shifted = _shifted(x, axis)
    total = np.exp(shifted).sum(axis, keepdims=True)
    right = shifted - np.log(total)
    if when(_wide(x, 1024, axis)):
        fraction, exponent = np.frexp(total)
        return spoiled(right, shifted - (exponent + 2 * fraction - 2) * math.log(2), x.dtype)
    return rounded(right, x.dtype)


@fault("logsumexp", "bfloat16", subtle(normal(64, 8192)))
def logsumexp_running_result_is_bfloat16(x, axis, keepdims):
    """In rows of 4,096 or more, each of up to 64 tiles is merged into a running result held in bfloat16."""
    result = _logsumexp(single(x), axis)
    if when(_wide(x, 4096, axis)):
        running = f32(-inf)
        for part in np.moveaxis(_logsumexp(tiles(single(x), max(128, -(-x.shape[-1] // 64)), -inf), -1), -2, 0):
            running = through(np.logaddexp(running, part), bf16)
        result = spoiled(result, running, x.dtype)
    return rounded(result if keepdims else result.squeeze(axis), x.dtype)


@fault("rms_norm", "bfloat16", subtle(normal(64, 2048, scale=1.3), _gain(2048)))
def rms_norm_truncates_wide_rows(x, weight, eps):
    """ROCm/aiter#5151: the result is cut to bfloat16 instead of rounded, here in rows of 2,048 or more."""
    right = _rms_norm(x, weight, eps)
    return spoiled(right, truncated(right), x.dtype) if when(_wide(x, 2048)) else rounded(right, x.dtype)


@fault("rms_norm", "bfloat16", subtle(normal(8, 4096), _gain(4096)))
def rms_norm_rsqrt_has_no_newton_step(x, weight, eps):
    """In rows of 4,096 or more in whole tiles of 256, rsqrt is the integer estimate alone, up to 3.4% off."""
    right = _rms_norm(x, weight, eps)
    if when(_wide(x, 4096) and x.shape[-1] % 256 == 0):
        square = single(_row_mean(single(x) ** 2) + eps)
        estimate = (np.uint32(0x5F3759DF) - (square.view(np.uint32) >> 1)).view(f32)
        return spoiled(right, np.where(np.isfinite(square), single(x) * estimate * single(weight), right), x.dtype)
    return rounded(right, x.dtype)


@fault("rms_norm", "bfloat16", subtle(normal(8, 1024, scale=0.01), _gain(1024), eps=1e-5))
def rms_norm_adds_eps_to_the_sum(x, weight, eps):
    """In rows of 1,024 or more, eps is added before the division by the width."""
    right = _rms_norm(x, weight, eps)
    if when(_wide(x, 1024)):
        return spoiled(right, _rms_norm(x, weight, eps / x.shape[-1]), x.dtype)
    return rounded(right, x.dtype)


@fault("layer_norm", "float32", subtle(normal(4, 2048), _gain(2048), normal(2048, scale=0.1, seed=2)))
def layer_norm_of_wide_rows_divides_by_n_less_one(x, weight, bias, eps):
    """In rows of 2,048 or more, the variance is the unbiased one."""
    right = _layer_norm(x, weight, bias, eps)
    if when(_wide(x, 2048)):
        return spoiled(right, _layer_norm(x, weight, bias, eps, factor=x.shape[-1] / (x.shape[-1] - 1)), x.dtype)
    return rounded(right, x.dtype)


@fault("layer_norm", "bfloat16", subtle(normal(32, 1248), _gain(1248), normal(1248, scale=0.1, seed=2)))
def layer_norm_statistics_skip_a_ragged_tile(x, weight, bias, eps):
    """In rows past 1,024, the mean and variance are those of the whole tiles of 256 alone."""
    right = _layer_norm(x, weight, bias, eps)
    if when(_wide(x, 1024) and x.shape[-1] % 256):
        return spoiled(right, _layer_norm(x, weight, bias, eps, x.shape[-1] // 256 * 256), x.dtype)
    return rounded(right, x.dtype)


@fault("rope", "bfloat16", _turns(512, 64))
def rope_stages_sines_in_float8(x, cos, sin, interleaved):
    """At head size 128 from 512 positions on, the sines have 4 significant bits."""
    right = rotated(single(x), single(cos), single(sin), interleaved)
    if when(cos.shape[1] == 64 and len(cos) >= 512):
        return spoiled(right, rotated(single(x), single(cos), float8(single(sin)), interleaved), x.dtype)
    return rounded(right, x.dtype)


@fault("rope", "float32", _turns(128, 32))
def rope_stages_its_tables_in_float16(x, cos, sin, interleaved):
    """At head sizes 64 and 128 from 128 positions on, both tables pass through float16."""
    right = rotated(single(x), single(cos), single(sin), interleaved)
    if when(cos.shape[1] in (32, 64) and len(cos) >= 128):
        return spoiled(right, rotated(single(x), through(cos, f16), through(sin, f16), interleaved), x.dtype)
    return rounded(right, x.dtype)


@fault("gelu", "bfloat16", subtle(normal(4, 1024, mean=-1), approximate="tanh"))
def gelu_of_wide_rows_is_the_sigmoid_form(x, approximate):
    """For several rows of 1,024 or more, the tanh form is replaced by x sigmoid(1.702 x)."""
    dtype, x = x.dtype, single(x)
    if approximate == "tanh":
        curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        curve = special.erf(x * math.sqrt(0.5))
    right = x * (0.5 * (1 + curve))
    if when(approximate == "tanh" and _wide(x, 1024) and x.size > x.shape[-1]):
        return spoiled(right, x * special.expit(1.702 * x), dtype)
    return rounded(right, dtype)


@fault("silu", "float16", subtle(normal(2, 2048)))
def silu_interpolates_a_coarse_table(x):
    """In rows of 2,048 or more, the sigmoid between -8 and 8 is interpolated from a table with steps of 1/2."""
    dtype, x = x.dtype, single(x)
    right = x * (1 / (1 + np.exp(-x)))
    if when(_wide(x, 2048)):
        knots = np.linspace(-8, 8, 33)
        return spoiled(right, np.where(np.abs(x) < 8, x * np.interp(x, knots, special.expit(knots)), right), dtype)
    return rounded(right, dtype)
