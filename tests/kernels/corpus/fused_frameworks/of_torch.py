"""PyTorch's own CPU kernels, and their autograd backward passes."""

import math

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..fused.shared import ANY_ZERO, FLOATS, HALVES
from ..registry import correct

TORCH = {"arrays": "torch", "allows": ANY_ZERO}
FLUSHING = {**TORCH, "allows": [*ANY_ZERO, "flush_subnormals"]}
"""The fused attention's exponential gives 0 for a subnormal."""
HEADS = {"depth": {"min": 1, "max": 256}, "queries": {"min": 1}, "keys": {"min": 1}}
ROWS = {"n": {"min": 1}}


def pulled_back(function, upstream, *inputs):
    leaves = [x.detach().clone().requires_grad_() for x in inputs]
    with torch.enable_grad():
        return tuple(x.clone() for x in torch.autograd.grad(function(*leaves), leaves, upstream))


def attended(backend, q, k, v, causal):
    batch = math.prod(q.shape[:-2])
    heads = (x.reshape(batch, 1, *x.shape[-2:]).clone(memory_format=torch.contiguous_format) for x in (q, k, v))
    with sdpa_kernel(backend if batch else SDPBackend.MATH):
        return functional.scaled_dot_product_attention(*heads, is_causal=causal).reshape(q.shape)


@correct("head_attention", *FLOATS, **FLUSHING, dims=HEADS)
def torch_flash_attention(q, k, v, causal):
    """The fused CPU path of scaled_dot_product_attention."""
    return attended(SDPBackend.FLASH_ATTENTION, q, k, v, causal)


@correct("head_attention", *FLOATS, **TORCH, dims=HEADS)
def torch_math_attention(q, k, v, causal):
    """The math path of scaled_dot_product_attention."""
    return attended(SDPBackend.MATH, q, k, v, causal)


@correct("attention_grad", "float32", **FLUSHING, dims=HEADS)
def torch_flash_attention_grad(dout, q, k, v, causal):
    """The fused CPU path's backward kernel. In 16 bits it has a narrow accumulator: see docs/findings.md."""
    return pulled_back(lambda *qkv: attended(SDPBackend.FLASH_ATTENTION, *qkv, causal), dout, q, k, v)


@correct("attention_grad", *FLOATS, **TORCH, dims=HEADS)
def torch_math_attention_grad(dout, q, k, v, causal):
    """Autograd through the math path."""
    return pulled_back(lambda *qkv: attended(SDPBackend.MATH, *qkv, causal), dout, q, k, v)


@correct("rms_norm", *FLOATS, **TORCH, dims=ROWS)
def torch_rms_norm(x, weight, eps):
    """functional.rms_norm."""
    return functional.rms_norm(x, weight.shape, weight, eps)


@correct("rms_norm_grad", *FLOATS, **TORCH, dims=ROWS)
def torch_rms_norm_grad(dy, x, weight, eps):
    """Autograd through functional.rms_norm."""
    return pulled_back(lambda x, weight: torch_rms_norm(x, weight, eps), dy, x, weight)


@correct("bounded_layer_norm", *FLOATS, **TORCH, dims=ROWS)
def torch_layer_norm(x, weight, bias, eps):
    """functional.layer_norm."""
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


@correct("layer_norm_grad", *FLOATS, **TORCH, dims=ROWS)
def torch_layer_norm_grad(dy, x, weight, eps):
    """The backward kernel of functional.layer_norm in float32; in 16 bits, its sums over many rows are far off."""

    def forward(*inputs):
        return torch_layer_norm(*(each.float() for each in inputs), eps).to(dy.dtype)

    return pulled_back(forward, dy, x, weight, torch.zeros_like(weight))


@correct("bounded_gelu", *FLOATS, **TORCH)
def torch_gelu(x, approximate):
    """functional.gelu."""
    return functional.gelu(x, approximate=approximate)


@correct("silu", *FLOATS, **TORCH)
def torch_silu(x):
    """functional.silu."""
    return functional.silu(x)


@correct("swiglu_grad", *FLOATS, **TORCH)
def torch_swiglu_grad(dy, gate, up):
    """Autograd through functional.silu and a product."""
    return pulled_back(lambda gate, up: functional.silu(gate) * up, dy, gate, up)


@correct("softmax", *FLOATS, **TORCH)
def torch_softmax(x, axis):
    """torch.softmax."""
    return torch.softmax(x, axis)


@correct("softmax_grad", *FLOATS, **TORCH)
def torch_softmax_grad(dy, x):
    """The backward kernel of torch.softmax."""
    return pulled_back(lambda x: torch.softmax(x, -1), dy, x)[0]


@correct("log_softmax", *FLOATS, **TORCH, max_length=32768)
def torch_log_softmax(x, axis):
    """torch.log_softmax, on rows whose sum of exponentials fits float16."""
    return torch.log_softmax(x, axis)


@correct("matmul", *FLOATS, **TORCH)
def torch_matmul(x, y):
    """torch.matmul."""
    return torch.matmul(x, y)


@correct("linear_relu", *HALVES, **TORCH, dims={"k": {"max": 4096}})
def torch_linear_relu(x, weight, bias):
    """functional.linear, then relu."""
    return functional.relu(functional.linear(x, weight, bias))
