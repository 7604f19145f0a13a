"""Network layers."""

import math

import numpy as np
from scipy import special

from ..arrays import blocks, f32, f64, masked, widened
from ..registry import correct
from .reductions import welford


def running_softmax(x):
    top, total = np.full(x.shape[:-1], -np.inf, x.dtype), np.zeros(x.shape[:-1], x.dtype)
    for block in blocks(x.shape[-1]):
        new = np.maximum(top, x[..., block].max(-1))
        shift = np.where(new == -np.inf, 0, new)
        top, total = new, total * np.exp(top - shift) + np.exp(x[..., block] - shift[..., None]).sum(-1)
    return top[..., None], total[..., None]


@correct("softmax", "float32", "float16", "float64")
@widened
def online_softmax(x, axis):
    top, total = running_softmax(x := np.moveaxis(x, axis, -1))
    return np.moveaxis(np.exp(x - top) * (1 / total), -1, axis)


@correct("softmax", "float32", "float16")
@widened
def softmax_by_exp2(x, axis, half):
    p = half(np.exp2((x - x.max(axis, keepdims=True)) * f32(1 / math.log(2))))
    return p / p.sum(axis, keepdims=True)


@correct("log_softmax", "float32", "bfloat16")
@widened
def log_softmax_by_logsumexp(x, axis):
    top, total = running_softmax(x := np.moveaxis(x, axis, -1))
    return np.moveaxis(x - (top + np.log(total)), -1, axis)


@correct("logsumexp", "float32", "float64")
@widened
def logsumexp_of_scipy(x, axis, keepdims):
    return special.logsumexp(x, axis, keepdims=keepdims)


@correct("layer_norm", "float32", "bfloat16", "float64")
@widened
def layer_norm_by_welford(x, weight, bias, eps):
    mean, squares = welford(x)
    scale = 1 / np.sqrt(squares / x.shape[-1] + eps)[..., None]
    return (x - mean[..., None]) * scale * weight + bias


@correct("layer_norm", "float32")
@widened
def layer_norm_by_scale_and_shift(x, weight, bias, eps):
    mean, scale = x.mean(-1, keepdims=True), 1 / np.sqrt(x.var(-1, keepdims=True) + eps)
    return (x * scale - mean * scale) * weight + bias


@correct("rms_norm", "float32", "float16")
@widened
def rms_norm_in_float64(x, weight, eps):
    return x * (weight * np.power(np.square(x.astype(f64)).mean(-1, keepdims=True) + eps, -0.5))


@correct("gelu", "float32", "float64", "bfloat16")
@widened
def gelu_without_cancelling(x, approximate):
    if approximate == "none":
        return x * (special.erfc(x * -math.sqrt(0.5)) / 2)
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


@correct("silu", "float32", "float16")
@widened
def silu_by_cases(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, x * small, x) / (1 + small)


@correct("rope", "float32", "bfloat16")
@widened
def rope_by_complex_numbers(x, cos, sin, interleaved):
    first, second = (np.s_[..., ::2], np.s_[..., 1::2])
    if not interleaved:
        first, second = np.s_[..., : cos.shape[1]], np.s_[..., cos.shape[1] :]
    a, b, out = x[first].astype(f64), x[second].astype(f64), np.empty(x.shape, f64)
    out[first], out[second] = a * cos - b * sin, a * sin + b * cos
    return out


@correct("attention", "float32", "float16", "bfloat16", "float64")
@widened
def flash_attention(q, k, v, causal, half):
    scale = 1 / math.log(2) / math.sqrt(q.shape[-1]) if q.shape[-1] else 1
    top, total = np.full((*q.shape[:-1], 1), -np.inf, q.dtype), 0
    out = np.zeros((*q.shape[:-1], v.shape[-1]), q.dtype)
    for block in blocks(k.shape[-2]):
        scores = masked(q @ k[..., block, :].mT * scale, causal, block.start)
        new = np.maximum(top, scores.max(-1, keepdims=True))
        p, shrink = np.exp2(scores - new), np.exp2(top - new)
        top, total, out = new, total * shrink + p.sum(-1, keepdims=True), out * shrink + half(p) @ v[..., block, :]
    return out / total


@correct("attention", "float32", "float16")
@widened
def attention_as_written(q, k, v, causal, half):
    scores = masked(half(half(q @ k.mT) / math.sqrt(q.shape[-1] or 1)), causal)
    p = np.exp(scores - scores.max(-1, keepdims=True))
    return half(p / p.sum(-1, keepdims=True)) @ v


@correct("attention", "float32", allows=["fast_math"])
def attention_with_no_infinity(q, k, v, causal):
    scores = masked(q @ k.mT * f32(1 / math.sqrt(q.shape[-1] or 1)), causal, fill=np.finfo(f32).min)
    p = np.exp(scores - scores.max(-1, keepdims=True))
    return p @ v * (1 / p.sum(-1, keepdims=True))
