"""Attention, forwards."""

import numpy as np

from ..arrays import f32, masked
from ..registry import correct
from .shared import ANY_ZERO, FLOATS, HALVES, LOG2E, in_float32, row_max, row_softmax, row_sum, score_scale, tiles

HEAD = {"depth": {"min": 1, "max": 256}}


def online(q, k, v, causal, half, scale, *, size=64, power=np.exp, first=0, sums_rounded=False, backwards=False):
    """The unnormalised output, each row's largest score and its sum of weights. `first` is the position of k[0]."""
    top = np.full((*q.shape[:-1], 1), -np.inf, f32)
    total, out = np.zeros_like(top), np.zeros((*q.shape[:-1], v.shape[-1]), f32)
    for tile in tiles(k.shape[-2], size)[:: -1 if backwards else 1]:
        scores = masked(q @ k[..., tile, :].mT * scale, causal, first + tile.start)
        new = np.maximum(top, row_max(scores))
        shift = np.where(new == -np.inf, 0, new)
        p, shrink = power(scores - shift), power(top - shift)
        total = total * shrink + row_sum(half(p) if sums_rounded else p)
        top, out = new, out * shrink + half(p) @ v[..., tile, :]
    return out, top, total


@correct("attention", *FLOATS, allows=ANY_ZERO)
@in_float32
def flash_with_rounded_weights(q, k, v, causal, half):
    """Online softmax in tiles of 64 keys, with the weights rounded for the second product."""
    out, _, total = online(q, k, v, causal, half, score_scale(q))
    return out * (1 / total)


@correct("attention", *HALVES, allows=ANY_ZERO)
@in_float32
def flash_with_q_scaled_first(q, k, v, causal, half):
    """Scales q and rounds it before the first product."""
    out, _, total = online(half(q * score_scale(q)), k, v, causal, half, f32(1), size=32)
    return out / total


@correct("attention", *HALVES, allows=ANY_ZERO)
@in_float32
def flash_with_q_and_k_scaled(q, k, v, causal, half):
    """Scales both q and k by depth ** -0.25, and rounds them."""
    root = np.sqrt(score_scale(q))
    out, _, total = online(half(q * root), half(k * root), v, causal, half, f32(1))
    return out / total


@correct("attention", *FLOATS, allows=ANY_ZERO)
@in_float32
def flash_by_exp2_from_the_last_tile(q, k, v, causal, half):
    """Folds log2(e) into the scale, uses exp2, and visits the keys from the end."""
    out, _, total = online(q, k, v, causal, half, score_scale(q) * LOG2E, size=16, power=np.exp2, backwards=True)
    return out * (1 / total)


@correct("bounded_attention", *HALVES, allows=ANY_ZERO)
@in_float32
def flash_with_log2e_in_q(q, k, v, causal, half):
    """Folds the scale and log2(e) into a rounded q."""
    out, _, total = online(half(q * (score_scale(q) * LOG2E)), k, v, causal, half, f32(1), power=np.exp2)
    return out / total


@correct("attention", *HALVES, allows=ANY_ZERO)
@in_float32
def flash_summing_rounded_weights(q, k, v, causal, half):
    """Divides by the sum of the weights as they were rounded."""
    out, _, total = online(q, k, v, causal, half, score_scale(q), size=128, sums_rounded=True)
    return out / total


@correct("bounded_attention", *FLOATS, allows=ANY_ZERO, dims={"keys": {"min": 1}})
@in_float32
def flash_decoding(q, k, v, causal, half):
    """Splits the keys, and merges normalised float32 partial outputs by their log-sum-exps."""
    outs, logs = [], []
    for part in tiles(k.shape[-2], 8, most=8):
        keys, values = k[..., part, :], v[..., part, :]
        size = max(64, keys.shape[-2] // 16)
        out, top, total = online(q, keys, values, causal, half, score_scale(q), size=size, first=part.start)
        outs.append(out / np.where(total == 0, 1, total))
        logs.append(top + np.log(total))
    return (np.stack(outs, -1) * row_softmax(np.stack(logs, -1))).sum(-1)


@correct("bounded_attention", *HALVES, dims=HEAD)
@in_float32
def eager_attention_scaled_before(q, k, v, causal, half):
    """Rounds the scaled q, the scores and the weights."""
    return half(row_softmax(masked(half(half(q * score_scale(q)) @ k.mT), causal))) @ v


@correct("bounded_attention", *HALVES, dims=HEAD)
@in_float32
def eager_attention_scaled_after(q, k, v, causal, half):
    """Rounds the scores before and after their scaling, and the weights."""
    return half(row_softmax(masked(half(half(q @ k.mT) * score_scale(q)), causal))) @ v


@correct("bounded_attention", *HALVES, dims={**HEAD, "keys": {"max": 32768}})
@in_float32
def eager_attention_with_16_bit_softmax(q, k, v, causal, half):
    """Also rounds every step of the softmax."""
    scores = masked(half(half(q @ k.mT) / half(1 / score_scale(q))), causal)
    p = half(np.exp(half(scores - row_max(scores))))
    return half(p / half(row_sum(p))) @ v
