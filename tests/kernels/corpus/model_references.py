"""The ops of whole models as plain loops in float64, for witnesses. They write no operand; one gives a log-sum-exp."""

import math

import ml_dtypes
import numpy as np
from scipy import special


def _taps(x, sizes, stride, padding, dilation, fill=0.0):
    """For each place in a window, the elements that it meets."""
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    starts = [np.arange(0, n - d * (k - 1), s) for n, k, s, d in zip(x.shape[2:], sizes, stride, dilation, strict=True)]
    return {
        tap: x[:, :, *np.ix_(*(at + t * d for at, t, d in zip(starts, tap, dilation, strict=True)))]
        for tap in np.ndindex(*sizes)
    }


def _conv(x, weight, bias, stride, padding, dilation, groups):
    taps, channels, planes = _taps(x, weight.shape[2:], stride, padding, dilation), weight.shape[1], []
    for at, each in enumerate(weight):
        first = at // (len(weight) // groups) * channels
        planes.append(bias[at] + sum(each[c][t] * taps[t][:, first + c] for t in taps for c in range(channels)))
    return np.stack(planes, 1)


def _conv_transpose2d(x, weight, bias, stride, padding, output_padding, dilation, groups):
    filters, (before, after) = weight.shape[1], np.transpose(padding)
    last = np.multiply(stride, np.subtract(x.shape[2:], 1)) + np.multiply(dilation, np.subtract(weight.shape[2:], 1))
    y = np.zeros((len(x), groups * filters, *(last + 1 + output_padding)))
    for c, row, column, i, j in np.ndindex(*x.shape[1:], *weight.shape[2:]):
        first = c // (len(weight) // groups) * filters
        place = row * stride[0] + i * dilation[0], column * stride[1] + j * dilation[1]
        y[:, first : first + filters, *place] += np.outer(x[:, c, row, column], weight[c, :, i, j])
    return y[..., before[0] : y.shape[2] - after[0], before[1] : y.shape[3] - after[1]] + bias[:, None, None]


def _max_pool2d(x, kernel_size, stride, padding, dilation):
    return np.max(list(_taps(x, kernel_size, stride, padding, dilation, -np.inf).values()), 0)


def _avg_pool2d(x, kernel_size, stride, padding, count_include_pad):
    counts = _taps(np.ones_like(x), kernel_size, stride, padding, (1, 1), count_include_pad)
    return sum(_taps(x, kernel_size, stride, padding, (1, 1)).values()) / sum(counts.values())


def _one_query(query, keys, values, place, scale, window_size, is_causal, added=None):
    """`query` is [all heads, depth], and the others are [keys, heads, depth]."""
    left, right = window_size[0], 0 if is_causal else window_size[1]
    near = slice(0 if left < 0 else max(place - left, 0), None if right < 0 else max(place + right + 1, 0))
    y = np.zeros((len(query), values.shape[-1]))
    for head, q in enumerate(query):
        shared = head // (len(query) // keys.shape[1])
        scores = keys[near, shared] @ q * (scale or 1 / math.sqrt(len(q))) + (0 if added is None else added[head, near])
        if np.any(scores != -np.inf):
            y[head] = special.softmax(scores) @ values[near, shared]
    return y


def _masked_attention(query, key, value, attn_mask, is_causal, scale, window_size, **_):
    added = np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
    added, y = np.broadcast_to(added, (*query.shape[:3], key.shape[2])), np.zeros((*query.shape[:3], value.shape[3]))
    for n, i in np.ndindex(len(query), query.shape[2]):
        k, v = key[n].swapaxes(0, 1), value[n].swapaxes(0, 1)
        y[n, :, i] = _one_query(query[n, :, i], k, v, i, scale, window_size, is_causal, added[n, :, i])
    return y


def _varlen_attention(query, key, value, cu_seq_q, cu_seq_k, is_causal, scale, window_size, return_lse, **_):
    y, lse = np.zeros(query.shape), np.zeros(query.shape[1::-1])
    for n in range(len(cu_seq_q) - 1):
        k, v = (each[cu_seq_k[n] : cu_seq_k[n + 1]] for each in (key, value))
        for i in range(cu_seq_q[n], cu_seq_q[n + 1]):
            y[i] = _one_query(query[i], k, v, len(k) + i - cu_seq_q[n + 1], scale, window_size, is_causal)
            if return_lse:
                assert (is_causal, window_size) == (False, (-1, -1))
                scores = (np.repeat(k, query.shape[1] // k.shape[1], 1) * query[i]).sum(-1)
                lse[:, i] = np.logaddexp.reduce(scores * (scale or 1 / math.sqrt(query.shape[2])))
    return (y, lse) if return_lse else y


def _paged_attention(query, key_cache, value_cache, block_table, seq_lens, scale, window_size, **_):
    y = np.zeros(query.shape)
    for n, length in enumerate(seq_lens):
        k, v = (np.concatenate(cache[block_table[n]])[:length] for cache in (key_cache, value_cache))
        y[n] = _one_query(query[n], k, v, length - 1, scale, window_size, True)
    return y


def _argsort(x, axis, descending, stable):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def _top_k(x, k, axis):
    indices = np.take(_argsort(x, axis, True, True), range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _affine(normal, weight, bias):
    return np.moveaxis(np.moveaxis(normal, 1, -1) * weight + bias, -1, 1)


def _group_norm(x, weight, bias, num_groups, eps):
    rows = x.reshape(len(x) * num_groups, -1).T
    return _affine(((rows - rows.mean(0)) / np.sqrt(rows.var(0) + eps)).T.reshape(x.shape), weight, bias)


def _batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps):
    others = (0, *range(2, x.ndim))
    mean, variance = (x.mean(others), x.var(others)) if training else (running_mean, running_var)
    return _affine(_affine(x, 1, -mean), weight / np.sqrt(variance + eps), bias)


def _cross_entropy(logits, target, weight, ignore_index, reduction, label_smoothing):
    counted, losses = target != ignore_index, np.zeros(len(logits))
    for row in np.flatnonzero(counted):
        wanted = label_smoothing / len(weight) + (1 - label_smoothing) * (np.arange(len(weight)) == target[row])
        losses[row] = -np.sum(wanted * weight * special.log_softmax(logits[row]), where=wanted > 0)
    if reduction == "none":
        return losses
    return losses.sum() / (weight[target[counted]].sum() if reduction == "mean" else 1)


def _silu_and_mul(x):
    gate, up = np.split(x, 2, -1)
    return gate * special.expit(gate) * up


def _pad(x, padding, value, **_):
    return np.pad(x, [(0, 0)] * (x.ndim - len(padding)) + [*padding], constant_values=value)


def _each(by_block, x):
    return np.kron(by_block.astype(float), np.ones(np.floor_divide(x.shape, by_block.shape)))


def _quantize(x, scale, zero_point, output_dtype, saturate):
    """To an integer format."""
    limits = ml_dtypes.iinfo(output_dtype)
    return np.clip(np.rint(x / _each(scale, x)) + _each(zero_point, x), limits.min, limits.max).astype(output_dtype)


def _mx_quantize(x, output_dtype, scale_rounding, order):
    """To packed float4 or float8_e4m3fn, with the specification's scale."""
    assert scale_rounding == "floor"
    top = {"uint8": 4, "float8_e4m3fn": 256}[output_dtype]
    scale = 2 ** np.floor(np.log2(np.abs(x).reshape(len(x), -1, 32).max(-1))) / top
    if output_dtype != "uint8":
        return np.clip(x / _each(scale, x), -448, 448).astype(output_dtype), scale.astype(ml_dtypes.float8_e8m0fnu)
    codes = np.clip(x / _each(scale, x), -6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    pairs = codes.reshape(len(x), -1, 2) @ ([1, 16] if order == "low_first" else [16, 1])
    return pairs.astype(np.uint8), scale.astype(ml_dtypes.float8_e8m0fnu)


def _dynamic_quantize(x, output_dtype, block_shape, eps):
    """To a float format, by rows."""
    assert block_shape == (1, -1)
    scale = np.maximum(np.abs(x).max(1, keepdims=True), eps) / float(ml_dtypes.finfo(output_dtype).max)
    return (x / scale).astype(output_dtype), scale.astype(np.float32)


def _nvfp4_quantize(x, global_scale, min_scale, order):
    sizes = np.abs(x).reshape(len(x), -1, 16).max(-1)
    scale = np.clip(sizes / 6 / global_scale, min_scale, 448).astype(ml_dtypes.float8_e4m3fn)
    codes = np.clip(x / _each(scale, x) / global_scale, -6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return (codes.reshape(len(x), -1, 2) @ ([1, 16] if order == "low_first" else [16, 1])).astype(np.uint8), scale


def _codes(pairs, order):
    return (pairs[..., None] // ([1, 16] if order == "low_first" else [16, 1]) % 16).reshape(len(pairs), -1)


def _scaled_matmul(a, b, scale_a, scale_b, bias, **_):
    return (a * _each(scale_a, a)) @ (b * _each(scale_b, b)).T + bias


def _int4_matmul(x, weight, scale, zero_point, order):
    codes = _codes(weight, order)
    return x @ ((codes - _each(zero_point, codes)) * _each(scale, codes)).T


def _mx_matmul(a, b, scale_a, scale_b, global_scale, order, **_):
    if a.dtype == np.uint8:
        a, b = (_codes(each, order).astype(np.uint8).view(ml_dtypes.float4_e2m1fn).astype(float) for each in (a, b))
    return _scaled_matmul(a, b, scale_a, scale_b, 0) * global_scale


MODEL_REFERENCES = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _conv),
    "conv_transpose2d": _conv_transpose2d,
    "max_pool2d": _max_pool2d,
    "avg_pool2d": _avg_pool2d,
    "scaled_dot_product_attention": _masked_attention,
    "varlen_attention": _varlen_attention,
    "paged_attention": _paged_attention,
    "argsort": _argsort,
    "sort": lambda x, axis, **attrs: np.take_along_axis(x, _argsort(x, axis, **attrs), axis),
    "top_k": _top_k,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "cross_entropy": _cross_entropy,
    "silu_and_mul": _silu_and_mul,
    "linear": lambda x, weight, bias: x @ weight.T + bias,
    "nonzero": lambda x, **_: np.nonzero(x),
    "tril": np.tril,
    "triu": np.triu,
    "roll": np.roll,
    "flip": np.flip,
    "repeat": np.repeat,
    "std": np.std,
    "embedding": lambda indices, weight: weight[indices],
    "pad": _pad,
    "softplus": lambda x, beta, threshold: np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta),
    "quantize": _quantize,
    "dequantize": lambda x, scale, zero_point, **_: (x - _each(zero_point, x)) * _each(scale, x),
    "dynamic_quantize": _dynamic_quantize,
    "nvfp4_quantize": _nvfp4_quantize,
    "mx_quantize": _mx_quantize,
    "scaled_matmul": _scaled_matmul,
    "int4_matmul": _int4_matmul,
    "mx_matmul": _mx_matmul,
}
