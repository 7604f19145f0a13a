"""Softmax and its logarithms."""

import numpy as np
from scipy import special

from ..arrays import bf16, f16, f32, half_sum, in_float64, inf, nan, weights
from ..registry import fault
from ..witness import call, full, put


@fault("softmax", "float32", call([100, 100]))
def softmax_without_the_maximum(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@fault("softmax", "float32", call([-1e31]))
def softmax_starting_from_a_large_negative(x, axis):
    p = np.exp(x - np.maximum(x.max(axis, keepdims=True), f32(-1e30)))
    return p / p.sum(axis, keepdims=True)


@fault("softmax", "float32", call(put(full(-inf, 65), -1, 0)))
def softmax_failing_on_a_masked_first_block(x, axis):
    first = np.moveaxis(x, axis, -1)[..., :64].max(-1)
    return np.where(np.expand_dims(first == -np.inf, axis), f32(np.nan), weights(x, axis))


@fault("softmax", "float32", call(put(full(0, 8193), -1, 9)), attrs={"axis": -1})
def softmax_sum_losing_the_last_of_many(x, axis):
    return weights(x, total=lambda p: p[..., : -1 if p.shape[-1] > 8192 else None].sum(-1, keepdims=True))


@fault("softmax", "float16", call(full(0, 4096)), attrs={"axis": -1})
def softmax_with_a_float16_accumulator(x, axis):
    return weights(x, total=half_sum).astype(f16)


@fault("logsumexp", "float32", call([-inf]))
def logsumexp_of_a_masked_row(x, axis, keepdims):
    top = x.max(axis, keepdims=True)
    total = np.log(np.exp(x - np.where(top == np.inf, 0, top)).sum(axis, keepdims=True)) + top
    return total if keepdims else total.squeeze(axis)


@fault("softmax", "float32", call(put(full(0, 1025), -1, 100)))
def softmax_leaving_the_tail_out_of_the_maximum(x, axis):
    terms = np.moveaxis(x, axis, -1)
    top = terms[..., : terms.shape[-1] // 1024 * 1024 or None].max(-1, keepdims=True)
    p = np.exp(terms - np.where(np.isfinite(top), top, terms.max(-1, keepdims=True)))
    return np.moveaxis(p / p.sum(-1, keepdims=True), -1, axis)


@fault("log_softmax", "float32", call([[0], [-200]], axis=0))
def log_softmax_of_columns_as_the_log_of_softmax(x, axis):
    right = in_float64(lambda wide: special.log_softmax(wide, axis), x)
    return np.where(np.exp(right) == 0, f32(-inf), right) if axis % x.ndim < x.ndim - 1 else right


@fault("logsumexp", "float32", call(put(full(0, 257), [0, -1], inf)))
def logsumexp_merging_two_infinite_blocks(x, axis, keepdims):
    terms, right = np.moveaxis(x, axis, -1), in_float64(lambda wide: special.logsumexp(wide, axis), x)
    total = np.where((terms[..., :256] == inf).any(-1) & (terms[..., 256:] == inf).any(-1), f32(nan), right)
    return np.expand_dims(total, axis) if keepdims else total


@fault("softmax", "bfloat16", call(full(0, 65, 2)))
def softmax_of_two_rows_to_a_warp_missing_an_odd_last(x, axis):
    result = weights(x, axis).astype(bf16)
    if x.ndim == 2 and axis in (1, -1) and x.shape[1] <= 128 and len(x) > 64 and len(x) % 2:
        result[-1] = 0
    return result
