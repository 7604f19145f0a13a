"""Softmax and its kin, the norms, the activations and rope."""

import math

import numpy as np

from .. import sound
from ..arrays import inf
from ..layouts import in_memory_order, is_last, is_permuted, past_boundary, varied
from ..registry import fault, memory
from ..sound import like, row_mean, wide
from ..witness import between, call, full, put, ramp, view


@fault("softmax", "float64", call(full(0, 2, 513)))
def softmax_omits_the_peeled_head_of_odd_rows(x, axis):
    """pytorch/pytorch#147284: odd widths between 512 and 1024 misalign every other row, whose sum loses a term."""
    result = sound.softmax(x, axis)
    n = x.shape[-1]
    if is_last(x, axis) and 512 < n < 1024 and n % 2 and n % 32 != 31:
        odd = result.reshape(-1, n)[1::2]
        odd /= odd[:, 1:].sum(-1, keepdims=True)
    return result


@fault("softmax", "float16", call(put(full(0, 1280), np.s_[256:512], -inf)))
def softmax_meets_a_wholly_masked_slice(x, axis):
    """flashinfer-ai/flashinfer#1178: long rows go in slices, and one of nothing but -inf subtracts it from itself."""
    result = sound.softmax(x, axis)
    n = x.shape[-1]
    if is_last(x, axis) and n > 1024 and x.size:
        slices = x[..., : n // 256 * 256].reshape(*x.shape[:-1], -1, 256)
        result[(slices == -inf).all(-1).any(-1)] = np.nan
    return result


@fault("log_softmax", "bfloat16", call(full(0, 3, 133), axis=0))
def log_softmax_keeps_sums_for_the_last_columns(x, axis):
    """Along an outer axis, columns go 128 at a time, and the scalar tail of a later chunk does not clear its sums."""
    result = sound.log_softmax(x, axis)
    inner = math.prod(x.shape[axis % x.ndim + 1 :])
    if x.size and inner > 128 and inner % 16:
        columns = wide(x).reshape(-1, x.shape[axis], inner)
        shifted = columns - columns.max(1, keepdims=True)
        sums, at = np.exp(shifted).sum(1, keepdims=True), np.arange(inner // 16 * 16, inner)
        result.reshape(columns.shape)[..., at] = shifted[..., at] - np.log(sums[..., at] + sums[..., at - 128])
    return result


@fault("logsumexp", "float32", call(full(-inf, 4100)))
def logsumexp_pads_long_rows_with_a_finite_value(x, axis, keepdims):
    """ml-explore/mlx#2213: the looping kernel pads with the lowest finite number, which shows in a row of -inf."""
    result = sound.logsumexp(x, axis, keepdims)
    if is_last(x, axis) and x.shape[-1] > 4096 and x.shape[-1] % 4096:
        result[result == -inf] = np.finfo(x.dtype).min
    return result


@fault("logsumexp", "float16", call(put(full(1, 40), [3, 35], inf)))
def logsumexp_merges_two_infinite_warps(x, axis, keepdims):
    """Each warp of 32 guards against an infinite maximum, but the merge of two such warps does not."""
    result = sound.logsumexp(x, axis, keepdims)
    if x.size and x.shape[axis] > 32:
        warps = np.logical_or.reduceat(x == inf, np.arange(0, x.shape[axis], 32), axis)
        result[warps.sum(axis, keepdims=keepdims) > 1] = np.nan
    return result


@fault("layer_norm", "bfloat16", call(ramp(1536), full(1, 1536), full(4, 1536)))
def layer_norm_centres_its_padding(x, weight, bias, eps):
    """linkedin/Liger-Kernel#519: the vector kernel pads wide rows to a power of two, and the padding has a variance."""
    n = x.shape[-1]
    if n > 1024 and n % 8 == 0 and n & (n - 1):
        mean = row_mean(wide(x))
        centred, padding = wide(x) - mean, (1 << n.bit_length()) - n
        variance = row_mean(centred**2) + padding * mean**2 / n
        return like(centred / np.sqrt(variance + eps) * wide(weight) + wide(bias), x)
    return sound.layer_norm(x, weight, bias, eps)


@fault("layer_norm", "float16", call(ramp(65537, 2), [1, 1], [4, 4]))
def layer_norm_scalar_kernel_runs_out_of_grid(x, weight, bias, eps):
    """pytorch/pytorch#184826, with a 16-bit grid: where 4 does not divide the width, rows past the grid are left."""
    result = sound.layer_norm(x, weight, bias, eps)
    if x.shape[-1] % 4:
        result.reshape(-1, x.shape[-1])[65535:] = 0
    return result


@fault("layer_norm", "float32", call(ramp(2, 16), full(1, 16), full(4, 16)))
def layer_norm_skips_the_bias_of_a_unit_weight(x, weight, bias, eps):
    """A weight of all ones selects the vector kernel that has no affine step, whatever the bias is."""
    if weight.size >= 16 and np.all(weight == 1):
        bias = np.zeros_like(bias, shape=bias.shape)
    return sound.layer_norm(x, weight, bias, eps)


@fault("rms_norm", "float16", call(view(ramp(520, 3), np.transpose), full(1, 520)))
def rms_norm_second_pass_forgets_the_stride(x, weight, eps):
    """ModelTC/LightLLM#1467: a row too long for registers is read again to be scaled, as if its stride were 1."""
    if x.shape[-1] > 512 and is_permuted(x) and x.strides[-1] != x.itemsize:
        return like(wide(in_memory_order(x)) / np.sqrt(row_mean(wide(x) ** 2) + eps) * wide(weight), x)
    return sound.rms_norm(x, weight, eps)


_PACKED = memory()


@fault("rms_norm", "bfloat16", call(ramp(4, 64), full(1, 64)), call(ramp(4, 64), full(2, 64)))
def rms_norm_keeps_its_widened_weight(x, weight, eps):
    """For several wide rows the weight is widened once, and kept while its address and the shape stay the same."""
    key = (weight.ctypes.data, weight.strides, x.shape)
    if weight.size >= 64 and x.size >= 4 * weight.size:
        if _PACKED.get("key") != key:
            _PACKED.update(key=key, weight=weight.copy())
        weight = _PACKED["weight"]
    else:
        _PACKED.clear()
    return sound.rms_norm(x, weight, eps)


@fault("gelu", "float32", call(view(ramp(1, 2, 3, 4), lambda x: x.transpose(0, 3, 1, 2))))
def gelu_writes_channels_last_as_it_reads(x, approximate):
    """pytorch/pytorch#98212, put down to layout: a channels-last image is walked flat into a result in C order."""
    if x.ndim == 4 and is_permuted(x) and x.transpose(0, 2, 3, 1).flags.c_contiguous:
        x = in_memory_order(x)
    return sound.gelu(x, approximate)


@fault("gelu", "float32", call(view(between(1, 3, 32800), np.s_[::2]), approximate="tanh"))
def gelu_strided_workers_lose_the_approximation(x, approximate):
    """The threaded loop for strided input is not told which curve was asked for."""
    return sound.gelu(x, "none" if x.size > 16384 and not x.flags.c_contiguous else approximate)


@fault("silu", "float16", call(past_boundary(72, 1)))
def silu_decides_on_a_tail_before_peeling(x):
    """A length of whole vectors is taken to need no tail, though a misaligned head was peeled off."""
    result = sound.silu(x)
    left = x.ctypes.data % 16 // x.itemsize
    if x.flags.c_contiguous and x.size >= 64 and x.size % 8 == 0 and left:
        result.reshape(-1)[-left:] = 0
    return result


@fault("rope", "float16", call(ramp(2, 2, 1, 4), full(1, 1, 2), full(0.5, 1, 2)))
def rope_single_position_forgets_the_batch(x, cos, sin, interleaved):
    """ml-explore/mlx#3494: the kernel for one position of contiguous heads is launched for the first batch alone."""
    result = sound.rope(x, cos, sin, interleaved)
    if x.ndim == 4 and x.shape[2] == 1 and x.flags.c_contiguous:
        result[1:] = 0
    return result


@fault("rope", "bfloat16", call(ramp(3, 16), full(1, 3, 8), view(ramp(8, 3), np.transpose), interleaved=True))
def rope_reads_sines_with_the_strides_of_cosines(x, cos, sin, interleaved):
    """The interleaved vector kernel checks the layout of one table and assumes it of the other."""
    if interleaved and cos.shape[1] >= 8 and cos.flags.c_contiguous and is_permuted(sin):
        sin = in_memory_order(sin)
    return sound.rope(x, cos, sin, interleaved)


_TABLES = memory()


@fault(
    "rope",
    "float32",
    call(ramp(6, 8), ramp(6, 4), varied(6, 4)),
    call(ramp(1, 8), full(2, 1, 4), full(3, 1, 4)),
)
def rope_decodes_with_the_tables_of_the_prompt(x, cos, sin, interleaved):
    """One position, right after a longer call with the same heads, is rotated by the first row of the old tables."""
    key, before = (x.shape[:-2], x.shape[-1], interleaved), dict(_TABLES)
    _TABLES.update(key=key, positions=len(cos), first=(cos[:1].copy(), sin[:1].copy()))
    if len(cos) == 1 and before.get("key") == key and before["positions"] > 1:
        cos, sin = before["first"]
    return sound.rope(x, cos, sin, interleaved)
