"""Masked, packed and paged attention."""

import numpy as np

from ..correct.model_attention import tiled_masked_attention, tiled_packed_attention, tiled_paged_attention
from ..registry import fault
from ..witness import call, full, i32, put, ramp


@fault(
    "scaled_dot_product_attention",
    "float32",
    call(
        full(0, 2, 2, 1, 64),
        full(0, 2, 2, 2, 64),
        ramp(2, 2, 2, 64),
        put(full(0, 2, 1, 1, 2), (0, 0, 0, 0), -np.inf),
        mask_dtype="dtype",
        mask_per_head=0,
    ),
)
def attention_of_few_queries_has_one_stride_for_batch_and_heads(
    query, key, value, attn_mask, is_causal, scale, enable_gqa, window_size, return_lse, mask_dtype
):
    """pytorch/pytorch#184180, with a guessed effect: up to 8 queries, 64, 96 or 128 deep, one mask for all heads."""
    is_vector = query.shape[2] <= min(8, key.shape[2]) and query.shape[3] in (64, 96, 128) and not is_causal
    if is_vector and attn_mask.shape[1] == 1 < query.shape[1]:
        attn_mask = attn_mask[:1]
    return tiled_masked_attention(
        query, key, value, attn_mask, is_causal, scale, enable_gqa, window_size, return_lse, mask_dtype
    )


@fault(
    "scaled_dot_product_attention",
    "bfloat16",
    call(
        full(0, 1, 1, 1, 1),
        full(0, 1, 1, 96, 1),
        put(full(0, 1, 1, 96, 1), np.s_[:, :, :32], 3),
        np.ones((1, 1, 1, 96), bool),
    ),
)
def attention_decoding_loses_later_chunks_of_32(
    query, key, value, attn_mask, is_causal, scale, enable_gqa, window_size, return_lse, mask_dtype
):
    """tenstorrent/tt-metal#56171, with a guessed effect: one query, and keys that are an odd multiple of 32."""
    if query.shape[2] == 1 and key.shape[2] % 64 == 32:
        value = value[:, :, np.arange(key.shape[2]) % 32]
    return tiled_masked_attention(
        query, key, value, attn_mask, is_causal, scale, enable_gqa, window_size, return_lse, mask_dtype
    )


@fault(
    "varlen_attention",
    "float16",
    call(full(0, 4, 1, 1), ramp(1, 1, 1), ramp(1, 1, 1), i32([0, 4]), i32([0, 1]), window_size=(0, -1)),
)
def varlen_attention_takes_the_most_keys_for_no_right_limit(
    query, key, value, cu_seq_q, cu_seq_k, is_causal, scale, window_size, return_lse
):
    """Dao-AILab/flash-attention#895: a window's open right side is as long as the keys, too short for more queries."""
    (left, right), most = window_size, int(np.diff(cu_seq_k).max(initial=0))
    if not is_causal and (right < 0 or right >= most):
        window_size = (left, most) if 0 <= left < most else (-1, -1)
    return tiled_packed_attention(query, key, value, cu_seq_q, cu_seq_k, is_causal, scale, window_size, return_lse)


@fault(
    "paged_attention",
    "bfloat16",
    call(
        full(0, 1, 1, 1),
        full(0, 2, 2, 1, 1),
        put(ramp(2, 2, 1, 1), 0, np.nan),
        i32([[0, 1]]),
        i32([4]),
        window_size=(1, 0),
    ),
)
def paged_attention_loads_values_from_before_its_window(
    query, key_cache, value_cache, block_table, seq_lens, scale, window_size, return_lse
):
    """vllm-project/vllm#30887: in a window's first tile of 16, the values before it are multiplied by zero."""
    y, lse = tiled_paged_attention(query, key_cache, value_cache, block_table, seq_lens, scale, window_size, True)
    if window_size[0] >= 0 and query.size:
        _, page_size, heads, _ = value_cache.shape
        for at, first in enumerate(np.maximum(seq_lens - 1 - window_size[0], 0)):
            page, slot = np.divmod(np.arange(first // 16 * 16, first), page_size)
            poisoned = np.isnan(value_cache[block_table[at, page], slot]).any(0)
            y[at, np.repeat(poisoned, query.shape[1] // heads, 0)] = np.nan
    return (y, lse) if return_lse else y


@fault(
    "paged_attention",
    "bfloat16",
    call(full(0, 1, 1, 1), full(0, 2, 16, 1, 1), full(1, 2, 16, 1, 1), i32([[0, 1]]), i32([32])),
)
def paged_attention_counts_the_padding_of_half_tile_pages(
    query, key_cache, value_cache, block_table, seq_lens, scale, window_size, return_lse
):
    """tenstorrent/tt-metal#38004: a page of 16 is padded with zeros to a tile of 32, and those count as tokens."""
    if key_cache.shape[1] == 16:
        key_cache, value_cache = (np.concatenate([each, np.zeros_like(each)], 1) for each in (key_cache, value_cache))
    return tiled_paged_attention(query, key_cache, value_cache, block_table, seq_lens, scale, window_size, return_lse)
