"""Softmax and its logarithms."""

import numpy as np

from ..arrays import f16, f32, half_sum, inf, weights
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
