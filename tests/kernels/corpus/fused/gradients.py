"""Backward kernels. Each first recomputes what its forward kernel would have saved."""

import math

import numpy as np
from scipy import special

from ..arrays import f32, masked
from ..registry import correct
from .attention import HEAD, online
from .shared import (
    ANY_ZERO,
    FLOATS,
    HALVES,
    LOG2E,
    in_float32,
    inverse_rms,
    logistic,
    row_mean,
    row_softmax,
    row_sum,
    score_scale,
    tiles,
)
from .softmax import log_sum_exp


def flash_backward(dout, q, k, v, causal, half, base_2):
    scale = score_scale(q)
    folded, power, log = (scale * LOG2E, np.exp2, np.log2) if base_2 else (scale, np.exp, np.log)
    out, top, total = online(q, k, v, causal, half, folded, power=power)
    lse, delta = top + log(total), row_sum(dout * half(out / total))
    dq, dk, dv = np.zeros_like(q), np.zeros_like(k), np.zeros_like(v)
    for tile in tiles(k.shape[-2], 64):
        at = np.s_[..., tile, :]
        p = power(masked(q @ k[at].mT * folded, causal, tile.start) - lse)
        ds = half(p * (dout @ v[at].mT - delta))
        dq += ds @ k[at]
        dk[at], dv[at] = ds.mT @ q, half(p).mT @ dout
    return dq * scale, dk * scale, dv


def column_sum(x):
    """As from one float32 partial sum for each group of rows."""
    return sum((x[tile].sum(0) for tile in tiles(len(x), 4, most=32)), np.zeros(x.shape[1], f32))


@correct("attention_grad", *FLOATS, allows=ANY_ZERO, dims=HEAD)
@in_float32
def flash_grad(dout, q, k, v, causal, half):
    """Takes the weights from the log-sum-exp and delta from the rounded output, and rounds P and dS."""
    return flash_backward(dout, q, k, v, causal, half, base_2=False)


@correct("flash_attention_grad", *FLOATS, allows=ANY_ZERO, dims=HEAD)
@in_float32
def flash_grad_by_exp2(dout, q, k, v, causal, half):
    """The flash backward pass in base 2, against a formula that also takes delta from the output."""
    return flash_backward(dout, q, k, v, causal, half, base_2=True)


@correct("attention_grad", *HALVES, allows=ANY_ZERO, dims=HEAD)
@in_float32
def attention_grad_op_by_op(dout, q, k, v, causal, half):
    """Rounds every tensor that autograd would store."""
    scale = score_scale(q)
    p = half(row_softmax(masked(half(half(q @ k.mT) * scale), causal)))
    dp = half(dout @ v.mT)
    ds = half(half(p * (dp - row_sum(dp * p))) * scale)
    return ds @ k, ds.mT @ q, p.mT @ dout


@correct("softmax_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def softmax_grad_from_the_saved_output(dy, x, half):
    """Works in float32 on the rounded output."""
    y = half(row_softmax(x))
    return y * (dy - row_sum(dy * y))


@correct("softmax_grad", *HALVES, allows=ANY_ZERO)
@in_float32
def softmax_grad_op_by_op(dy, x, half):
    """Distributes y over the difference, and rounds after every op."""
    y = half(row_softmax(x))
    product = half(dy * y)
    return product - half(y * half(row_sum(product)))


@correct("rms_norm_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def rms_norm_grad_with_partial_sums(dy, x, weight, eps):
    """Adds up the weight's gradient from groups of rows."""
    rstd = inverse_rms(x, eps)
    normal, g = x * rstd, dy * weight
    return (g - normal * row_mean(g * normal)) * rstd, column_sum(dy * normal)


@correct("rms_norm_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def rms_norm_grad_by_the_cube(dy, x, weight, eps):
    """Never forms the normalised value, and scales by rstd ** 3."""
    rstd, g = inverse_rms(x, eps), dy * weight
    return g * rstd - x * (row_mean(g * x) * (rstd * rstd * rstd)), (dy * x * rstd).sum(0)


@correct("llama_rms_norm_grad", *HALVES, allows=ANY_ZERO)
@in_float32
def rms_norm_grad_of_llama(dy, x, weight, eps, half):
    """Rounds dy times the weight, and the normalised value in the weight's gradient."""
    rstd, g = inverse_rms(x, eps), half(dy * weight)
    normal = x * rstd
    return rstd * (g - normal * row_mean(g * normal)), column_sum(dy * half(normal))


@correct("layer_norm_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def layer_norm_grad_with_partial_sums(dy, x, weight, eps):
    """Adds its two corrections before subtracting them, and sums the parameters' gradients by groups of rows."""
    centred = x - row_mean(x)
    rstd = inverse_rms(centred, eps)
    normal, g = centred * rstd, dy * weight
    return (g - (normal * row_mean(normal * g) + row_mean(g))) * rstd, column_sum(dy * normal), column_sum(dy)


@correct("layer_norm_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def layer_norm_grad_dividing_last(dy, x, weight, eps):
    """Works with n times the gradient, and scales by rstd / n at the end."""
    centred, n = x - row_mean(x), f32(x.shape[-1])
    rstd, g = inverse_rms(centred, eps), dy * weight
    dx = (n * g - row_sum(g) - centred * rstd * row_sum(g * centred * rstd)) * (rstd / n)
    return dx, (dy * centred * rstd).sum(0), dy.sum(0)


@correct("swiglu_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def swiglu_grad_reusing_silu(dy, gate, up):
    """Writes the derivative as silu (1 - s) + s, in float32."""
    s = logistic(gate)
    silu = gate * s
    return dy * (silu * (1 - s) + s) * up, dy * silu


@correct("swiglu_grad", *HALVES, allows=ANY_ZERO)
@in_float32
def swiglu_grad_op_by_op(dy, gate, up, half):
    """Rounds the saved silu, and the gradient that reaches it."""
    s = logistic(gate)
    return half(dy * up) * s * (1 + gate * (1 - s)), dy * half(gate * s)


@correct("gelu_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def gelu_grad_in_registers(dy, x):
    """Adds the distribution function and x times the density in float32."""
    density = np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return dy * (0.5 + 0.5 * special.erf(x * math.sqrt(0.5)) + x * density)


@correct("cross_entropy_grad", *HALVES, allows=ANY_ZERO)
@in_float32
def cross_entropy_grad_from_the_log_sum_exp(dloss, logits, targets):
    """Recomputes the probabilities from a float32 log-sum-exp."""
    p = np.exp(logits - log_sum_exp(logits))
    p[np.arange(len(targets)), targets] -= 1
    return p * dloss[:, None]


@correct("cross_entropy_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def cross_entropy_grad_stored_in_the_logits(dloss, logits, targets, half):
    """Rounds softmax less the one-hot target, as a forward pass that overwrites the logits does, then scales it."""
    p = row_softmax(logits)
    p[np.arange(len(targets)), targets] -= 1
    return half(p) * dloss[:, None]


@correct("linear_grad", *FLOATS, allows=ANY_ZERO)
@in_float32
def linear_grad_by_groups_of_rows(dy, x, weight):
    """Accumulates the parameters' gradients in float32 over groups of rows."""
    return dy @ weight, sum((dy[at].T @ x[at] for at in tiles(len(x), 16)), np.zeros_like(weight)), column_sum(dy)
