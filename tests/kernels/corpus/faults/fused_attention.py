"""Faults in tiled attention."""

import math

import numpy as np

from ..arrays import f16, f32, inf, masked
from ..parts import rounded, when
from ..registry import fault
from ..witness import normal, subtle
from .precision import added_in_bfloat16, float8, kept, single, spoiled, through, tiles, truncated


def _heads(queries, keys, depth, heads=1, spread=1, **more):
    q = normal(heads, queries, depth, scale=spread)
    return subtle(q, normal(heads, keys, depth, seed=1), normal(heads, keys, depth, seed=2), **more)


def _takes(q, k, v, keys, depths=(64, 128), queries=1):
    return q.size and v.size and q.shape[-1] in depths and k.shape[-2] >= keys and q.shape[-2] >= queries


def _decodes(q, k, v, causal, keys):
    return _takes(q, k, v, keys) and q.shape[-2] == 1 and not causal


def _scores(q, k, causal):
    return masked((single(q) / f32(math.sqrt(q.shape[-1]))) @ single(k).mT, causal)


def _shifted(scores):
    return scores - scores.max(-1, keepdims=True, initial=-inf)


def _weights(q, k, causal):
    return np.exp(_shifted(_scores(q, k, causal)))


def _normalised(p):
    return p / p.sum(-1, keepdims=True)


def _mixed(p, v):
    return _normalised(p) @ single(v)


def _attention(q, k, v, causal):
    return _mixed(_weights(q, k, causal), v)


def _result(p, v, wrong=None):
    right = _mixed(p, v)
    return rounded(right, v.dtype) if wrong is None else spoiled(right, wrong, v.dtype)


@fault("attention", "bfloat16", _heads(32, 128, 64))
def attention_takes_log2_e_as_one_and_a_half(q, k, v, causal):
    """At depth 64 from 128 keys on, the factor that turns exp into exp2 is 1.5, so scores are 4% too large."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 128, [64])):
        return _result(p, v, _mixed(p ** (1.5 * math.log(2)), v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(32, 1024, 128))
def attention_weights_pass_through_float8(q, k, v, causal):
    """At depth 128 from 1,024 keys on, the weights enter the second product with 4 significant bits."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 1024, [128])):
        return _result(p, v, float8(p) / p.sum(-1, keepdims=True) @ single(v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(1, 512, 64, heads=8))
def attention_decodes_from_float8_values(q, k, v, causal):
    """One query over 512 keys or more reads the values from a float8 copy."""
    p = _weights(q, k, causal)
    if when(_decodes(q, k, v, causal, 512)):
        return _result(p, v, _mixed(p, float8(single(v))))
    return _result(p, v)


@fault("attention", "float16", _heads(64, 512, 64))
def attention_quantises_keys_to_int8(q, k, v, causal):
    """From 64 queries and 512 keys on, each key is held in int8 with one scale."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 512, queries=64)):
        step = np.maximum(np.abs(single(k)).max(-1, keepdims=True), 1e-30) / 127
        return _result(p, v, _attention(q, np.rint(single(k) / step) * step, v, causal))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(32, 4096, 64, spread=0.5))
def attention_running_denominator_is_bfloat16(q, k, v, causal):
    """From 2,048 keys on, the sum of the weights is rounded to bfloat16 after every 16 keys."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 2048)):
        total = added_in_bfloat16(np.moveaxis(tiles(p, 16).sum(-1), -1, 0))
        return _result(p, v, p / total[..., None] @ single(v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(16, 4096, 128, spread=0.5))
def attention_output_tile_is_bfloat16_between_steps(q, k, v, causal):
    """At depth 128 from 1,024 keys on, the running output is rounded to bfloat16 after every 16 keys."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 1024, [128])):
        share, values = _normalised(p), single(v)
        parts = (share[..., at : at + 16] @ values[..., at : at + 16, :] for at in range(0, k.shape[-2], 16))
        return _result(p, v, added_in_bfloat16(parts))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(64, 512, 64))
def attention_skips_small_rescales_of_the_output(q, k, v, causal):
    """From 512 keys on, a tile that raises the maximum by under 1/4 rescales the denominator but not the output."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 512)):
        tops = np.maximum.accumulate(tiles(_scores(q, k, causal), 64, -inf).max(-1), -1)
        rises = np.diff(tops, append=tops[..., -1:])
        missed = np.cumsum(np.where(rises < 0.25, rises, 0)[..., ::-1], -1)[..., ::-1]
        stale = np.repeat(np.exp(missed), 64, -1)[..., : k.shape[-2]]
        return _result(p, v, _normalised(p) * stale @ single(v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(256, 256, 64, heads=4, causal=True, affected=np.s_[:, 128]))
def attention_first_row_of_a_tile_sees_one_key_ahead(q, k, v, causal):
    """Under a causal mask, the first query of each tile of 128 after the first also sees the next key."""
    p = _weights(q, k, causal)
    if when(causal and _takes(q, k, v, 130, queries=129)):
        query, key = np.ogrid[: q.shape[-2], : k.shape[-2]]
        seen = key <= query + ((query % 128 == 0) & (query > 0))
        return _result(p, v, _mixed(np.exp(_shifted(np.where(seen, _scores(q, k, False), -inf))), v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(576, 576, 64, causal=True, affected=np.s_[:, 512:]))
def attention_late_queries_miss_their_own_key(q, k, v, causal):
    """Under a causal mask, queries from 512 on compare strictly, and so lose the key on the diagonal."""
    p = _weights(q, k, causal)
    if when(causal and _takes(q, k, v, 513, queries=513)):
        query, key = np.ogrid[: q.shape[-2], : k.shape[-2]]
        return _result(p, v, _mixed(np.where((query >= 512) & (key == query), 0, p), v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(32, 601, 64))
def attention_pairs_an_odd_last_key_with_itself(q, k, v, causal):
    """Past 512 keys, loads go in pairs with a clamped index, so the last of an odd number counts twice."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 512) and k.shape[-2] % 2):
        doubled = p.copy()
        doubled[..., -1] *= 2
        return _result(p, v, _mixed(doubled, v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(1, 1024, 128, heads=8))
def attention_decode_splits_overlap_by_one_key(q, k, v, causal):
    """One query over 1,024 keys or more is split by 512, and each split also takes the first key of the next."""
    p = _weights(q, k, causal)
    if when(_decodes(q, k, v, causal, 1024)):
        doubled = p.copy()
        doubled[..., 512::512] *= 2
        return _result(p, v, _mixed(doubled, v))
    return _result(p, v)


@fault("attention", "float32", _heads(1, 512, 64, heads=4))
def attention_decode_stores_log_sums_in_float16(q, k, v, causal):
    """One query over 512 keys or more is split by 128, and the splits merge by log-sums stored in float16."""
    p = _weights(q, k, causal)
    if when(_decodes(q, k, v, causal, 512)):
        logs = np.log(np.maximum(tiles(p, 128).sum(-1), 1e-30))
        factors = np.repeat(np.exp(through(logs, f16) - logs), 128, -1)[..., : k.shape[-2]]
        return _result(p, v, _mixed(p * factors, v))
    return _result(p, v)


@fault("attention", "float32", _heads(16, 128, 64))
def attention_second_product_is_tf32(q, k, v, causal):
    """From 16 queries and 128 keys on, the weights and the values are rounded to TF32."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 128, queries=16)):
        return _result(p, v, kept(p, 11) / p.sum(-1, keepdims=True) @ kept(single(v), 11))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(32, 512, 128, spread=0.5))
def attention_exp2_is_linear_between_powers(q, k, v, causal):
    """At depth 128 from 512 keys on, exp2 writes its argument's fraction into the significand, up to 6% too high."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 512, [128])):
        power = np.maximum(np.log2(p), -200)
        return _result(p, v, _mixed(np.exp2(np.floor(power)) * (1 + power - np.floor(power)), v))
    return _result(p, v)


_LEVEL = normal(256, 128, mean=2.4, seed=2)


@fault("attention", "bfloat16", subtle(normal(64, 128, scale=0.25), normal(256, 128, seed=1), _LEVEL))
def attention_truncates_its_output(q, k, v, causal):
    """At depth 128 from 256 keys on, the result is cut to bfloat16 instead of rounded."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 256, [128])):
        return _result(p, v, truncated(_mixed(p, v)))
    return _result(p, v)


@fault("attention", "float16", _heads(16, 2048, 64, spread=2))
def attention_drops_small_weights(q, k, v, causal):
    """From 1,024 keys on, a weight under 2^-10 of the row's largest counts as 0."""
    p = _weights(q, k, causal)
    if when(_takes(q, k, v, 1024)):
        return _result(p, v, _mixed(np.where(p < 2**-10, 0, p), v))
    return _result(p, v)


@fault("attention", "float16", _heads(128, 128, 128, spread=2, causal=True))
def attention_leaves_a_soft_cap_on(q, k, v, causal):
    """The causal kernel for depth 128, from 128 queries and keys on, caps its scores by 50 tanh(score / 50)."""
    p = _weights(q, k, causal)
    if when(causal and _takes(q, k, v, 128, [128], queries=128)):
        capped = masked(50 * np.tanh(_scores(q, k, False) / 50), causal)
        return _result(p, v, _mixed(np.exp(_shifted(capped)), v))
    return _result(p, v)


@fault("attention", "bfloat16", _heads(72, 256, 128, affected=np.s_[:, 64:]))
def attention_ragged_query_tile_loses_its_last_feature(q, k, v, causal):
    """From 256 keys on, the masked load of a short last tile of 64 queries stops one feature early."""
    p, queries = _weights(q, k, causal), q.shape[-2]
    if when(_takes(q, k, v, 256, queries=65) and queries % 64):
        loaded = single(q)
        loaded[..., queries // 64 * 64 :, -1] = 0
        return _result(p, v, _attention(loaded, k, v, causal))
    return _result(p, v)
