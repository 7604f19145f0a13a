"""Faults in the network layers."""

import math

import numpy as np
from scipy import special

from ..arrays import f16, inf, masked, nan, rotated
from ..parts import dense_steps, has_gaps, is_last, misread, next_power, rounded, steps, when, wide
from ..registry import fault, memory
from ..witness import between, call, full, put, ramp, view

NORM_PLANS = memory()


def _shifted(x, axis):
    return x - x.max(axis, keepdims=True, initial=-inf)


def _softmax(x, axis):
    p = np.exp(_shifted(x, axis))
    return p / p.sum(axis, keepdims=True)


def _scores(q, k, causal):
    return masked((wide(q) / math.sqrt(q.shape[-1])) @ wide(k).mT, causal)


def _attention(q, k, v, causal):
    return _softmax(_scores(q, k, causal), -1) @ wide(v)


def _row_mean(x):
    return x.sum(-1, keepdims=True) / x.shape[-1]


def _layer_norm(x, weight, bias, eps, padding=0):
    mean = _row_mean(wide(x))
    centred = wide(x) - mean
    variance = _row_mean(centred * centred)
    if padding:
        variance = variance + mean * mean * padding / x.shape[-1]
    return rounded(centred / np.sqrt(variance + eps) * wide(weight) + wide(bias), x.dtype)


def _rms_norm(x, weight, eps):
    return rounded(wide(x) / np.sqrt(_row_mean(wide(x) ** 2) + eps) * wide(weight), x.dtype)


def _rope(x, cos, sin, interleaved):
    return rotated(wide(x), wide(cos), wide(sin), interleaved)


def _gelu_argument(x):
    return math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)


def _gelu(x, approximate):
    curve = np.tanh(_gelu_argument(x)) if approximate == "tanh" else special.erf(x * math.sqrt(0.5))
    return x * (0.5 * (1 + curve))


def _silu(x):
    return x * (1 / (1 + np.exp(-x)))


@fault("attention", "float32", call(full(64, 1, 16), full(-64, 2, 16), full(1, 2, 1)))
def attention_maximum_starts_at_a_finite_floor(q, k, v, causal):
    """flashinfer-ai/flashinfer#4267: the running maximum of unscaled scores starts at -50,000, so a row that stays
    well under that underflows to zeros. Here only the path for depths that are multiples of 16 does so."""
    result, depth = _attention(q, k, v, causal), q.shape[-1]
    if when(result.size and depth and depth % 16 == 0):
        top = _scores(q, k, causal).max(-1, keepdims=True, initial=-inf)
        result = np.where(top + 5e4 / math.sqrt(depth) < -104, 0, result)
    return rounded(result, q.dtype)


@fault("attention", "bfloat16", call(full(0, 130, 2), ramp(2, 2), full(1, 2, 2), causal=True))
def attention_skips_query_tiles_when_keys_are_few(q, k, v, causal):
    """Dao-AILab/flash-attention#1778: the count of key blocks for a causal tile of 128 queries includes keys less
    queries, so it is not positive for the first tiles, whose rows stay 0."""
    result, excess = _attention(q, k, v, causal), q.shape[-2] - k.shape[-2]
    if when(causal and excess >= 128):
        result[..., : excess // 128 * 128, :] = 0
    return rounded(result, q.dtype)


@fault("attention", "float16", call(full(0, 1, 2), full(0, 64, 2), full(2048, 64, 1)))
def attention_weighted_sum_overflows_before_the_division(q, k, v, causal):
    """ggml-org/llama.cpp#19098: from 64 keys on, the values are summed in float16 under weights that are not yet
    normalised, so many similar scores overflow a result that is in range."""
    result = _attention(q, k, v, causal)
    if when(k.shape[-2] >= 64):
        total = (np.exp(_shifted(_scores(q, k, causal), -1)) @ wide(v)).astype(f16)
        result = np.where(np.isinf(total), total, result)
    return rounded(result, q.dtype)


@fault("attention", "float16", call(full(0, 1, 32), full(0, 2, 32), full(1, 2, 40)))
def attention_value_tile_is_as_wide_as_the_keys(q, k, v, causal):
    """The kernels specialised for depths of 32, 64 and 128 use that one width for the values too."""
    result, depth = _attention(q, k, v, causal), q.shape[-1]
    if when(depth in (32, 64, 128) and v.shape[-1] > depth):
        result[..., depth:] = 0
    return rounded(result, q.dtype)


@fault("attention", "float32", call(full(0, 1, 2), full(0, 320, 2), put(full(0, 320, 1), np.s_[256:], 5)))
def attention_decode_merges_uneven_splits_as_even(q, k, v, causal):
    """One query over more than 256 keys is split by 256, and each split's log-sum is that of a mean. The merge is
    then right only if the last split is full."""
    scores, keys = _scores(q, k, causal), k.shape[-2]
    if when(q.shape[-2] == 1 and keys > 256 and keys % 256):
        scores[..., keys // 256 * 256 :] += math.log(256 / (keys % 256))
    return rounded(_softmax(scores, -1) @ wide(v), q.dtype)


@fault("softmax", "float32", call(put(full(-inf, 3072), np.s_[:2], 0)))
def softmax_of_a_wholly_masked_slice(x, axis):
    """flashinfer-ai/flashinfer#1178: a long row is cut into slices of 1,024, and a whole slice of -inf has a NaN
    sum, which spreads to the row."""
    result = _softmax(wide(x), axis)
    if when(is_last(axis, x) and x.size and x.shape[-1] > 1024):
        slices = x[..., : x.shape[-1] // 1024 * 1024].reshape(*x.shape[:-1], -1, 1024)
        result[(slices == -inf).all(-1).any(-1)] = nan
    return rounded(result, x.dtype)


@fault("softmax", "float16", call(full(0, 64, 2, 2), axis=0))
def softmax_over_a_stack_stops_at_32(x, axis):
    """linkedin/Liger-Kernel#1344: the unrolled loop over the first axis of a stack of matrices comes in sizes up to
    32, and a deeper stack gets that one."""
    result = _softmax(wide(x), axis)
    if when(x.ndim >= 3 and axis % x.ndim == 0 and len(x) > 32):
        result[:32], result[32:] = _softmax(wide(x[:32]), 0), 0
    return rounded(result, x.dtype)


@fault("log_softmax", "bfloat16", call(put(full(-inf, 4100), np.s_[-2:], 1)))
def log_softmax_of_a_row_that_starts_masked(x, axis):
    """Dao-AILab/flash-attention#1930: the online sum is rescaled by exp(-inf + inf) if the first block of 4,096 is
    all masked. A masked block later on does no harm."""
    shifted = _shifted(wide(x), axis)
    result = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    if when(is_last(axis, x) and x.shape[-1] > 4096):
        result[(wide(x[..., :4096]) == -inf).all(-1)] = nan
    return rounded(result, x.dtype)


@fault("logsumexp", "float32", call(put(full(1, 2, 8), np.s_[:, 0], 200), axis=0))
def logsumexp_lanes_share_one_maximum(x, axis, keepdims):
    """Over a leading axis, 8 columns go in one vector, and the shift is the maximum of the whole vector. A column far
    under its neighbours underflows."""
    top = wide(x).max(axis, keepdims=True, initial=-inf)
    top = np.where(np.isinf(top), 0, top)
    result = np.log(np.exp(wide(x) - top).sum(axis, keepdims=True)) + top
    if when(x.size and not is_last(axis, x) and x.shape[-1] % 8 == 0):
        shared = np.repeat(top.reshape(-1, 8).max(-1), 8).reshape(top.shape)
        result = np.where((shared - top > 104) & np.isfinite(result), -inf, result)
    return rounded(result if keepdims else result.squeeze(axis), x.dtype)


@fault("layer_norm", "bfloat16", call(ramp(1, 1100), full(1, 1100), full(8, 1100)))
def layer_norm_counts_centred_padding_in_its_variance(x, weight, bias, eps):
    """linkedin/Liger-Kernel#519: masked lanes load 0 and have the mean subtracted, so they add to the variance. Here
    that is the last block of 256 in the path for rows past 1,024."""
    n = x.shape[-1]
    return _layer_norm(x, weight, bias, eps, -n % 256 if when(n > 1024) else 0)


@fault(
    "layer_norm",
    "float16",
    call([1, 3], [2, 2], [0, 1], eps=1e-5),
    call([1, 3], [2, 2], [0, 1], eps=3),
)
def layer_norm_plan_keeps_the_last_eps(x, weight, bias, eps):
    """The last launch plan is used again if the shape is the same, though eps is a constant in it."""
    if when(NORM_PLANS.get("shape") == x.shape):
        eps = NORM_PLANS["eps"]
    NORM_PLANS.update(shape=x.shape, eps=eps)
    return _layer_norm(x, weight, bias, eps)


@fault("rms_norm", "bfloat16", call(view(ramp(2, 3, 8), np.s_[..., :4]), full(1, 4)))
def rms_norm_steps_through_tokens_by_the_first_stride(x, weight, eps):
    """vllm-project/vllm-xpu-kernels#397: a slice of a wider projection is read in place, with the first axis's stride
    for each flattened token. That holds for two axes only."""
    if when(x.ndim >= 3 and has_gaps(x)):
        x = misread(x, (*(step * steps(x)[0] for step in dense_steps(x.shape[:-1])), 1))
    return _rms_norm(x, weight, eps)


@fault("rms_norm", "float16", call(ramp(2, 8), view(ramp(16), np.s_[::2])))
def rms_norm_vector_path_assumes_a_dense_weight(x, weight, eps):
    """unslothai/unsloth#10617: a strided weight is read as if dense. Here the vector path checks x alone."""
    if when(x.size and x.flags.c_contiguous and x.shape[-1] % 8 == 0 and steps(weight) != (1,)):
        weight = misread(weight, (1,))
    return _rms_norm(x, weight, eps)


@fault("rope", "bfloat16", call(view(ramp(2, 2, 2, 8), np.s_[..., 4:]), full(0, 2, 2), full(1, 2, 2)))
def rope_takes_the_head_stride_from_the_head_size(x, cos, sin, interleaved):
    """vllm-project/vllm#17091: with four axes, only the outer stride is passed in, so the rotary part sliced from
    wider heads is read from the wrong places."""
    if when(x.ndim == 4 and has_gaps(x)):
        x = misread(x, (steps(x)[0], *dense_steps(x.shape[1:])))
    return rounded(_rope(x, cos, sin, interleaved), x.dtype)


@fault("rope", "float32", call(ramp(2, 1, 2, 16), full(0, 2, 8), full(1, 2, 8)))
def rope_leaves_a_single_head_unrotated(x, cos, sin, interleaved):
    """linkedin/Liger-Kernel#342: with one head, the result equals the input. Here that is the tiled path, for half
    rotation of 8 pairs or more over several positions."""
    if when(x.ndim == 4 and x.shape[1] == 1 and x.shape[2] > 1 and cos.shape[1] >= 8 and not interleaved):
        return x.copy()
    return rounded(_rope(x, cos, sin, interleaved), x.dtype)


@fault("rope", "float16", call(ramp(2, 48), full(0, 2, 24), full(1, 2, 24), interleaved=True))
def rope_padded_columns_reach_the_next_row(x, cos, sin, interleaved):
    """sgl-project/sglang#35097: the flat kernel for interleaved pairs pads a row to a power of two and has no mask for
    columns, so the start of the next row is rotated twice. It is chosen for multiples of 16."""
    result, width = _rope(x, cos, sin, interleaved), x.shape[-1]
    if when(interleaved and x.size and width % 16 == 0 and next_power(width) != width):
        spill = np.s_[..., 1:, : next_power(width) - width]
        result[spill] = _rope(result, cos, sin, True)[spill]
    return rounded(result, x.dtype)


@fault("gelu", "float16", call(full(12, 2, 64), approximate="tanh"))
def gelu_vector_tanh_divides_infinities(x, approximate):
    """intel/llm-scaler#484: tanh is a ratio of float32 exponentials, which is inf / inf for an input past about 10.
    Here only rows of whole 64-lane vectors take that path."""
    result = _gelu(wide(x), approximate)
    if when(approximate == "tanh" and x.ndim >= 2 and x.shape[-1] % 64 == 0):
        result = np.where(np.isinf(np.exp(2 * _gelu_argument(wide(x))).astype("float32")), nan, result)
    return rounded(result, x.dtype)


@fault("silu", "bfloat16", call(view(between(1, 3, 72), np.s_[1:66])))
def silu_peeled_head_and_tail_share_a_count(x):
    """A dense array of 64 or more that starts off a 16-byte line has its head peeled. The tail's length is still
    taken from the whole size, so where it is really longer, its end is left as it was copied."""
    result, head = np.array(_silu(wide(x))), -x.ctypes.data % 16 // x.itemsize
    missed = (x.size - head) % 8 - x.size % 8
    if when(x.flags.c_contiguous and x.size >= 64) and missed > 0:
        result.reshape(-1)[-missed:] = x.reshape(-1)[-missed:]
    return rounded(result, x.dtype)
