"""Activations, a linear layer, ops that only move or find elements, and three that convert by blocks."""

import math

import ml_dtypes
import numpy as np

from ..model_parts import FLOATS, accumulated
from ..registry import correct
from .model_quantized import DTYPES, packed, saturated, spread


@correct("softplus", *FLOATS)
def softplus_rounding_once(x, beta, threshold):
    wide = accumulated(x)
    z = wide * beta
    return np.where(z > threshold, wide, (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) / beta).astype(x.dtype)


@correct("geglu", *DTYPES)
def geglu_in_float64(gate, up, approximate):
    x = gate.astype(float)
    if approximate == "tanh":
        share = 1 / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    else:
        share = np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2
    return np.asarray(x * share * up.astype(float)).astype(gate.dtype)


@correct("linear", *FLOATS)
def linear_rounding_once(x, weight, bias):
    return (accumulated(x) @ accumulated(weight).T + accumulated(bias)).astype(x.dtype)


@correct("tril", "float32", "int8")
def tril_by_selection(x, k):
    return np.where(np.tri(*x.shape[-2:], k, bool), x, x.dtype.type(0))


@correct("nonzero", "float32", "int8")
def nonzero_from_flat_places(x):
    places, indices = np.arange(x.size, dtype=np.int64)[x.reshape(-1) != 0], []
    for length in reversed(x.shape):
        places, index = np.divmod(places, max(length, 1))
        indices.append(index)
    return tuple(reversed(indices))


def flipped_axes(x, axis):
    return tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)


@correct("flip", "float32", "int8")
def flip_by_gathers(x, axis):
    result = x.copy()
    for each in flipped_axes(x, axis):
        result = np.take(result, np.arange(x.shape[each])[::-1], each)
    return result


def widths_of(x, padding):
    return [(0, 0)] * (x.ndim - len(padding)) + list(padding)


@correct("pad", "float32")
def pad_by_filling_first(x, padding, value):
    places = [(before, before + n, after) for n, (before, after) in zip(x.shape, widths_of(x, padding), strict=True)]
    result = np.full([stop + after for _, stop, after in places], value, x.dtype)
    result[tuple(slice(start, stop) for start, stop, _ in places)] = x
    return result


@correct("dequantize", *DTYPES)
def dequantize_by_spreading(x, scale, zero_point):
    steps = accumulated(x) - spread(accumulated(zero_point), x.shape)
    return (steps * spread(accumulated(scale), x.shape)).astype(scale.dtype)


def cut_into(x, block_shape):
    """As [blocks down, rows, blocks across, columns]."""
    rows, columns = (n if size < 0 else size for n, size in zip(x.shape, block_shape, strict=True))
    return accumulated(x).reshape(len(x) // rows, rows, x.shape[1] // columns, columns)


def scaled_to_fit(x, cut, sizes, output_dtype, eps):
    """The values and the scales, where `sizes` has the largest of each block."""
    is_integer = "int" in output_dtype
    scale = np.maximum(sizes, eps) / float((ml_dtypes.iinfo if is_integer else ml_dtypes.finfo)(output_dtype).max)
    y = (cut / scale[:, None, :, None]).reshape(x.shape)
    return saturated(np.rint(y) if is_integer else y, output_dtype), scale


@correct("dynamic_quantize", *DTYPES)
def dynamic_quantize_by_dividing(x, output_dtype, block_shape, eps):
    cut = cut_into(x, block_shape)
    return scaled_to_fit(x, cut, np.abs(cut).max((1, 3)), output_dtype, eps)


def nvfp4_scales(x, global_scale, min_scale):
    sizes = np.abs(accumulated(x)).reshape(len(x), x.shape[1] // 16, 16).max(-1)
    return saturated(np.maximum(sizes / 6 / global_scale, min_scale), "float8_e4m3fn")


def nvfp4_codes(x, steps, order):
    y = accumulated(x) / np.repeat(np.where(steps == 0, np.inf, steps), 16, 1)
    return packed(saturated(y, "float4_e2m1fn"), order)


@correct("nvfp4_quantize", *DTYPES)
def nvfp4_quantize_by_dividing(x, global_scale, min_scale, order):
    scales = nvfp4_scales(x, global_scale, min_scale)
    return nvfp4_codes(x, accumulated(scales) * global_scale, order), scales


@correct("embedding", *FLOATS)
def embedding_by_taking(indices, weight):
    return np.take(weight, indices, 0)


@correct("repeat", "int32")
def repeat_by_taking(x, repeats, axis):
    source, along = (x.reshape(-1), 0) if axis is None else (x, axis)
    return np.take(source, np.arange(source.shape[along] * repeats) // max(repeats, 1), along)


@correct("std", "float32")
def std_in_two_passes(x, axis, correction, keepdims):
    wide = accumulated(x).astype(np.float64)
    return np.asarray(np.std(wide, axis, ddof=correction, keepdims=keepdims)).astype(x.dtype)
