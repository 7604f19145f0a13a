"""JAX's own functions under jit, and their backward passes. XLA's CPU code flushes subnormals."""

import inspect
import math

import jax
import numpy as np
from jax import numpy as jnp

from ..fused.shared import ANY_ZERO, FLOATS, named_as
from ..registry import correct

JAX = {"allows": [*ANY_ZERO, "flush_subnormals"], "compilations": 24}
HEADS = {"depth": {"min": 2, "max": 256}, "queries": {"min": 2}, "keys": {"min": 2}}
"""On the CPU, XLA refuses attention's products in float16, and in bfloat16 where lengths are 1."""


def jitted(function):
    """Takes and returns NumPy arrays. Keyword-only parameters are static."""
    compiled = jax.jit(function, static_argnames=inspect.getfullargspec(function).kwonlyargs)

    def kernel(*operands, **attrs):
        return jax.tree.map(np.array, compiled(*(np.array(x, order="C") for x in operands), **attrs))

    return named_as(function, kernel)


def attended(q, k, v, causal):
    if not q.size:
        return q
    heads = (x.reshape(math.prod(x.shape[:-2]), x.shape[-2], 1, x.shape[-1]) for x in (q, k, v))
    return jax.nn.dot_product_attention(*heads, is_causal=causal).reshape(q.shape)


@correct("head_attention", "bfloat16", "float32", **JAX, dims=HEADS)
@jitted
def jax_attention(q, k, v, *, causal):
    """jax.nn.dot_product_attention."""
    return attended(q, k, v, causal)


@correct("attention_grad", "bfloat16", "float32", **JAX, dims=HEADS)
@jitted
def jax_attention_grad(dout, q, k, v, *, causal):
    """jax.vjp of jax.nn.dot_product_attention."""
    return jax.vjp(lambda *qkv: attended(*qkv, causal), q, k, v)[1](dout)


@correct("softmax", *FLOATS, **JAX, max_length=32768)
@jitted
def jax_softmax(x, *, axis):
    """jax.nn.softmax, on rows whose sum of exponentials fits float16."""
    return jax.nn.softmax(x, axis)


@correct("softmax_grad", *FLOATS, **JAX, max_length=32768)
@jitted
def jax_softmax_grad(dy, x):
    """jax.vjp of jax.nn.softmax in float32."""
    return jax.vjp(lambda x: jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype), x)[1](dy)[0]


@correct("bounded_gelu", *FLOATS, **JAX)
@jitted
def jax_gelu(x, *, approximate):
    """jax.nn.gelu."""
    return jax.nn.gelu(x, approximate == "tanh")


@correct("swiglu_grad", "bfloat16", "float32", **JAX)
@jitted
def jax_swiglu_grad(dy, gate, up):
    """jax.vjp of jax.nn.silu and a product; in float16, dy * up * gate would overflow."""
    return jax.vjp(lambda gate, up: jax.nn.silu(gate) * up, gate, up)[1](dy)


@correct("rms_norm_grad", *FLOATS, **JAX, dims={"n": {"min": 1}})
@jitted
def jax_rms_norm_grad(dy, x, weight, *, eps):
    """jax.vjp of an RMSNorm in float32."""

    def forward(x, weight):
        x, weight = x.astype(jnp.float32), weight.astype(jnp.float32)
        return (x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + eps) * weight).astype(dy.dtype)

    return jax.vjp(forward, x, weight)[1](dy)
