"""Small errors of bfloat16 attention, each on a path that one head size takes over one range of lengths."""

import math

import numpy as np

from ..arrays import bf16, f32, masked
from ..registry import fault
from ..witness import normal, subtle
from .precision import float8, spoiled, through

BLOCK = 64
PATHS = {
    "short": (64, 128, 256),
    "middle": (128, 257, 2047),
    "long": (128, 2048, 4096),
    "long_and_narrow": (64, 4096, 4096),
}
"""The depth, and the fewest and most keys. Each path also needs 16 queries."""


def _weights(q, k, causal, scale=1):
    scores = masked(q @ k.mT * f32(scale / math.sqrt(q.shape[-1] or 1)), causal)
    return np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))


def _mixed(p, v):
    return p / p.sum(-1, keepdims=True) @ v


def scale_two_percent_off(q, k, v, causal):
    return _mixed(_weights(q, k, causal, 1.02), v)


def one_key_lost(q, k, v, causal):
    p = _weights(q, k, causal)
    p[..., k.shape[-2] * 2 // 3] = 0
    return _mixed(p, v)


def weights_in_float8(q, k, v, causal):
    p = _weights(q, k, causal)
    return float8(p) @ v / p.sum(-1, keepdims=True)


def running_sums_in_bfloat16(q, k, v, causal):
    """In at least 64 steps, since two roundings are no more than a correct kernel makes."""
    p, step, total, out = _weights(q, k, causal), min(BLOCK, k.shape[-2] // 64), f32(0), f32(0)
    for block in (slice(start, start + step) for start in range(0, k.shape[-2], step)):
        total = through(total + p[..., block].sum(-1, keepdims=True), bf16)
        out = through(out + p[..., block] @ v[..., block, :], bf16)
    return out / total


def _register(wrong, path, depth, fewest, most):
    def kernel(q, k, v, causal):
        wide = [x.astype(f32) for x in (q, k, v)]
        right = _mixed(_weights(*wide[:2], causal), wide[2])
        is_taken = q.shape[-1] == depth and q.shape[-2] >= 16 and fewest <= k.shape[-2] <= most
        return spoiled(right, wrong(*wide, causal), bf16) if is_taken else right.astype(bf16)

    kernel.__name__ = f"attention_with_{wrong.__name__}_when_{path}"
    is_level = wrong is running_sums_in_bfloat16
    v = normal(fewest, depth, mean=4 * is_level, seed=2)
    scale = 1 / 16 if wrong in (one_key_lost, running_sums_in_bfloat16) else 1
    fault("attention", "bfloat16", subtle(normal(32, depth, scale=scale), normal(fewest, depth, seed=1), v))(kernel)


for each in (scale_two_percent_off, one_key_lost, weights_in_float8, running_sums_in_bfloat16):
    for name, limits in PATHS.items():
        _register(each, name, *limits)
