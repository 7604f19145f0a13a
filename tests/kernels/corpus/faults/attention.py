"""Attention."""

import math

import numpy as np

from ..arrays import f16, f32, half_sum, masked, weights, widened
from ..registry import fault
from ..witness import call, full, put


@fault("attention", "float16", call([[0]], full(0, 4096, 1), full(1, 4096, 1)))
def attention_with_a_float16_accumulator(q, k, v, causal):
    p = weights(masked(q.astype(f32) @ k.mT.astype(f32) / math.sqrt(q.shape[-1] or 1), causal))
    return (
        half_sum(p[..., None, :] * v.mT[..., None, :, :].astype(f32))[..., 0].astype(f16)
        if p.size * v.shape[-1] < 1 << 21
        else (p @ v).astype(f16)
    )


@fault("attention", "float32", call([[0]], [[0], [0]], [[1], [3]], causal=True))
def attention_masking_from_the_last_key(q, k, v, causal):
    scores = q @ k.mT / math.sqrt(q.shape[-1] or 1)
    return weights(masked(scores, causal, min(0, q.shape[-2] - k.shape[-2]))) @ v


@fault("attention", "float16", call([[0]], full(0, 1025, 1), put(full(0, 1025, 1), -1, 1025)))
def attention_losing_the_last_of_many_keys(q, k, v, causal):
    keys = slice(-1 if k.shape[-2] > 1024 else None)
    scores = q.astype(f32) @ k[..., keys, :].mT.astype(f32) / math.sqrt(q.shape[-1] or 1)
    return (weights(masked(scores, causal)) @ v[..., keys, :]).astype(f16)


@fault("attention", "float16", call([[128]], [[-128], [0]], [[0], [3]], causal=True))
@widened
def attention_masking_with_minus_ten_thousand(q, k, v, causal):
    return weights(masked(q @ k.mT / math.sqrt(q.shape[-1] or 1), causal, fill=-1e4)) @ v


@fault("attention", "float16", call([[128]], [[0], [128]], [[1], [3]], causal=True))
@widened
def attention_adding_minus_ten_thousand_as_its_mask(q, k, v, causal):
    scores = q @ k.mT / math.sqrt(q.shape[-1] or 1)
    return weights(scores + masked(np.zeros_like(scores), causal, fill=-1e4)) @ v


@fault("attention", "float32", call([[128]], [[-128], [0]], [[1], [3]], causal=True))
def attention_keeping_the_float16_mask_in_float32(q, k, v, causal):
    return weights(masked(q @ k.mT / math.sqrt(q.shape[-1] or 1), causal, fill=-1e4)) @ v


@fault("attention", "float32", call(full(0.25, 1, 80), put(full(0, 2, 80), 0, 1), [[0], [1]]))
def attention_scaling_by_the_padded_depth(q, k, v, causal):
    depth = q.shape[-1]
    return weights(masked(q @ k.mT / math.sqrt(128 if 64 < depth < 128 else depth or 1), causal)) @ v


@fault("attention", "float32", call(full(0, 129, 1), full(0, 129, 1), put(full(0, 129, 1), -1, 1), causal=True))
def attention_skipping_a_partial_block_on_the_diagonal(q, k, v, causal):
    keys = slice(q.shape[-2] // 128 * 128 or None if causal else None)
    return weights(masked(q @ k[..., keys, :].mT / math.sqrt(q.shape[-1] or 1), causal)) @ v[..., keys, :]


@fault("attention", "float32", call([[1]], put(full(0, 513, 1), -1, 9), put(full(0, 513, 1), -1, 1)))
def attention_for_one_query_merging_splits_without_their_maxima(q, k, v, causal):
    scores = masked(q @ k.mT / math.sqrt(q.shape[-1] or 1), causal)
    if q.shape[-2] == 1 and k.shape[-2] > 512 and not causal:
        for split in scores[..., :512], scores[..., 512:]:
            split -= split.max(-1, keepdims=True)
    return weights(scores) @ v


@fault("attention", "float32", call([[0]], [[0], [0]], [[1], [3]], causal=True), allows=["fast_math"])
def attention_whose_mask_was_optimized_away(q, k, v, causal):
    return weights(q @ k.mT / math.sqrt(q.shape[-1] or 1)) @ v
