"""The conforming kernels that this batch's faults start from. Each gives fresh memory in C order."""

import math

import numpy as np
from scipy import special

from .arrays import f64, masked, rotated


def wide(x):
    return np.array(x, f64 if "float" in x.dtype.name else x.dtype, order="C")


def like(values, x):
    return np.array(values, order="C").astype(x.dtype)


def elementwise(function, *operands):
    arrays = np.broadcast_arrays(*operands)
    return like(function(*(wide(x).reshape(-1) for x in arrays)), operands[0]).reshape(arrays[0].shape)


def _shifted(x, axis):
    return wide(x) - wide(x).max(axis, keepdims=True, initial=-np.inf)


def softmax(x, axis):
    p = np.exp(_shifted(x, axis))
    return like(p / p.sum(axis, keepdims=True), x)


def log_softmax(x, axis):
    shifted = _shifted(x, axis)
    return like(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x)


def logsumexp(x, axis, keepdims):
    top = wide(x).max(axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isinf(top), 0, top)
    total = np.log(np.exp(wide(x) - top).sum(axis, keepdims=True)) + top
    return like(total if keepdims else total.squeeze(axis), x)


def row_mean(x):
    return x.sum(-1, keepdims=True) / f64(x.shape[-1])


def layer_norm(x, weight, bias, eps):
    centred = wide(x) - row_mean(wide(x))
    return like(centred / np.sqrt(row_mean(centred**2) + eps) * wide(weight) + wide(bias), x)


def rms_norm(x, weight, eps):
    return like(wide(x) / np.sqrt(row_mean(wide(x) ** 2) + eps) * wide(weight), x)


def gelu(x, approximate):
    w = wide(x)
    if approximate == "tanh":
        return like(w * special.expit(2 * math.sqrt(2 / math.pi) * (w + 0.044715 * w**3)), x)
    return like(w * special.ndtr(w), x)


def silu(x):
    return like(wide(x) * special.expit(wide(x)), x)


def rope(x, cos, sin, interleaved):
    return like(rotated(wide(x), wide(cos), wide(sin), interleaved), x)


def attention(q, k, v, causal, start=0):
    scores = (wide(q) / math.sqrt(q.shape[-1])) @ wide(k).mT
    return like(softmax(masked(scores, causal, start), -1) @ wide(v), q)


def reduced(function, x, axis, keepdims):
    return like(function(wide(x), axis=axis, keepdims=keepdims), x)


def axes_of(x, axis):
    return (
        tuple(range(x.ndim)) if axis is None else tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)))
    )


def terms(x, axis):
    return math.prod(x.shape[at] for at in axes_of(x, axis))


def mean(x, axis, keepdims):
    return like(wide(x).sum(axis, keepdims=keepdims) / f64(terms(x, axis)), x)


def var(x, axis, correction, keepdims):
    n = f64(terms(x, axis))
    centred = wide(x) - wide(x).sum(axis, keepdims=True) / n
    return like(np.sum(centred**2, axis, keepdims=keepdims) / (n - correction), x)


def position(function, x, axis, keepdims):
    return np.array(function(wide(x), axis=axis, keepdims=keepdims), np.int64, order="C")


def cumulative_sum(x, axis, include_initial):
    sums = np.cumsum(wide(x), axis)
    return like(np.insert(sums, 0, 0, axis) if include_initial else sums, x)


def matmul(x, y):
    return like(wide(x) @ wide(y), x)


def take(x, indices, axis):
    return like(np.take(x, indices, axis), x)


def scattered(function, ref, places, updates):
    """In place, in order, and rounding at each step."""
    function.at(ref, places, updates)
    return ref


def scatter_update(ref, indices, updates):
    listed = indices.reshape(-1)
    places, from_end = np.unique(listed[::-1], return_index=True)
    ref[places] = updates.reshape(listed.size, *ref.shape[1:])[listed.size - 1 - from_end]
    return ref
