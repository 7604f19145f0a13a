"""Attention, whose kernels are chosen by depth and length."""

import numpy as np

from .. import sound
from ..layouts import in_memory_order, is_permuted
from ..registry import fault
from ..witness import call, full, put, ramp, view

_HEADS_LAST = view(put(full(0, 2, 2, 64), (0, 1), 0.125), lambda x: x.transpose(1, 0, 2))


@fault("attention", "float32", call(_HEADS_LAST, put(full(0, 2, 2, 64), np.s_[:, 0], 1), ramp(2, 2, 4)))
def attention_vector_kernel_takes_queries_as_packed(q, k, v, causal):
    """pytorch/pytorch#163597: for up to 8 queries at a usual depth, only keys and values have their strides passed."""
    if q.shape[-2] <= 8 and q.shape[-1] in (64, 96, 128) and is_permuted(q):
        q = in_memory_order(q)
    return sound.attention(q, k, v, causal)


@fault("attention", "bfloat16", call(full(0, 2, 1, 8), full(1, 2, 1024, 8), put(full(1, 2, 1024, 2), 1, 8)))
def attention_two_passes_overlap_their_scratch(q, k, v, causal):
    """pytorch/pytorch#174861: few queries on 1024 keys or more take two passes, and heads read each other's scratch."""
    result = sound.attention(q, k, v, causal)
    if result.size and not causal and q.shape[-2] <= 8 and k.shape[-2] >= 1024:
        heads = result.reshape(-1, *result.shape[-2:])
        heads[: len(heads) // 2] = heads[1::2].copy()
    return result


@fault("attention", "float16", call(full(0, 2, 32), full(1, 4, 32), ramp(4, 1), causal=True))
def attention_decode_kernel_masks_from_the_far_corner(q, k, v, causal):
    """ml-explore/mlx#2835, in the kernel for few queries alone: the mask lines the last query up with the last key."""
    queries, keys = q.shape[-2], k.shape[-2]
    decoding = queries <= 8 and queries < keys and q.shape[-1] % 32 == 0
    return sound.attention(q, k, v, causal, queries - keys if decoding else 0)


@fault("attention", "float32", call(full(0, 1, 16), full(1, 2, 16), ramp(2, 24)))
def attention_takes_the_depth_for_the_width(q, k, v, causal):
    """pytorch/pytorch#176843: the tiled kernel assumes that values are as wide as queries, and fills no more."""
    result = sound.attention(q, k, v, causal)
    if q.shape[-1] % 16 == 0 and v.shape[-1] % 8 == 0:
        result[..., q.shape[-1] :] = 0
    return result


@fault("attention", "float16", call(full(0, 100, 2), full(1, 65, 2), full(1, 65, 1), causal=True))
def attention_trusts_the_causal_mask_to_hide_padding(q, k, v, causal):
    """Keys are padded to tiles of 64. A causal mask hides the padding only from queries before the last key."""
    keys = k.shape[-2]
    if causal and 64 < keys < q.shape[-2]:
        k, v = (np.concatenate([x, np.zeros((*x.shape[:-2], -keys % 64, x.shape[-1]), x.dtype)], -2) for x in (k, v))
    return sound.attention(q, k, v, causal)
