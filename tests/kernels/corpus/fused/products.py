"""Matrix products and linear layers."""

import math

import numpy as np
from scipy import special

from ..arrays import f32, f64
from ..registry import correct
from .shared import ANY_ZERO, FLOATS, HALVES, in_float32, logistic, tiles

SHORT = {"k": {"max": 4096}}
"""With the linear ops' domain, no sum then overflows float16."""


def partial_product(x, y, tile):
    return x[..., tile] @ (y[tile] if y.ndim == 1 else y[..., tile, :])


def tiled_product(x, y, size=32, start=0):
    total = partial_product(x, y, slice(0)) + start
    for tile in tiles(x.shape[-1], size):
        total = total + partial_product(x, y, tile)
    return total


def truncating_product(x, y, size):
    total, x, y = partial_product(x, y, slice(0)), x.astype(f64), y.astype(f64)
    for tile in tiles(x.shape[-1], size):
        exact = total + partial_product(x, y, tile)
        near = exact.astype(f32)
        total = np.where(np.isfinite(near) & (abs(near) > abs(exact)), np.nextafter(near, f32(0)), near)
    return total


@correct("matmul", *FLOATS)
@in_float32
def matmul_in_tiles(x, y):
    """Adds tiles of 32 products to a float32 accumulator."""
    return tiled_product(x, y)


@correct("matmul", *FLOATS)
@in_float32
def matmul_by_interleaved_split_k(x, y):
    """Deals the products out to four float32 partial sums, and adds those as a tree."""
    a, b, c, d = (partial_product(x, y, slice(lane, None, 4)) for lane in range(4))
    return (a + b) + (c + d)


@correct("matmul", *HALVES, allows=ANY_ZERO, dims={"k": {"max": 1024}})
@in_float32
def matmul_truncating_every_8(x, y):
    """Rounds its float32 accumulator toward zero after every 8 products, as a tensor core does."""
    return truncating_product(x, y, 8)


@correct("matmul", *HALVES, allows=ANY_ZERO, dims={"k": {"max": 2048}})
@in_float32
def matmul_truncating_every_16(x, y):
    """Rounds its float32 accumulator toward zero after every 16 products."""
    return truncating_product(x, y, 16)


@correct("linear_relu", *FLOATS, allows=ANY_ZERO)
@in_float32
def linear_relu_from_the_bias(x, weight, bias):
    """Starts its accumulator at the bias."""
    return np.maximum(tiled_product(x, weight.T, start=bias), 0)


@correct("linear_gelu", *FLOATS, allows=ANY_ZERO)
@in_float32
def linear_gelu_in_the_epilogue(x, weight, bias):
    """Applies the bias and gelu to the float32 accumulator."""
    h = tiled_product(x, weight.T, 64) + bias
    return 0.5 * h * (1 + special.erf(h * math.sqrt(0.5)))


@correct("linear_silu", *HALVES, allows=ANY_ZERO, dims=SHORT)
@in_float32
def linear_silu_op_by_op(x, weight, bias, half):
    """Rounds the product, and its sum with the bias."""
    h = half(half(x @ weight.T) + bias)
    return h * logistic(h)
