"""What the kernels share."""

import math

import ml_dtypes
import numpy as np

bf16, f16, f32, f64 = ml_dtypes.bfloat16, np.float16, np.float32, np.float64
inf, nan = math.inf, math.nan


def flat(*operands):
    arrays = np.broadcast_arrays(*operands)
    return arrays[0].shape, *(array.flatten() for array in arrays)


def in_float64(function, *operands):
    return np.asarray(function(*(x.astype(f64) for x in operands))).astype(operands[0].dtype)


def widened(function):
    """Computes in float32 or wider. A parameter `half` gets a function that rounds to the cell's dtype."""

    def kernel(*operands, **attrs):
        dtype = operands[0].dtype
        wide = f32 if dtype.itemsize == 2 else dtype
        more = {"half": lambda x: x.astype(dtype).astype(wide)} if "half" in function.__code__.co_varnames else {}
        return np.asarray(function(*(x.astype(wide) for x in operands), **attrs, **more)).astype(dtype)

    kernel.__name__, kernel.__module__ = function.__name__, function.__module__
    return kernel


def flushed(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.copysign(x.dtype.type(0), x), x)


def blocks(length, most=12):
    """At least 4 long, and few enough for a Python loop."""
    step = max(4, -(-length // most))
    return [slice(start, start + step) for start in range(0, length, step)]


def rows(x, axis):
    """The terms of each reduction, along the last axis."""
    axes = tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], math.prod(x.shape[at] for at in axes))


def shaped(values, x, axis, keepdims):
    return np.reshape(values, np.sum(np.zeros(x.shape, bool), axis, keepdims=keepdims).shape)


def exact_sum(x, axis, keepdims):
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=f64).astype(x.dtype)


def half_sum(x):
    """Along the last axis, with a float16 accumulator."""
    return np.cumsum(np.insert(x.astype(f16), 0, 0, -1), -1)[..., -1:].astype(f32)


def scanned(sums, axis, include_initial):
    """From running sums along the first axis."""
    return np.moveaxis(np.insert(sums, 0, 0, 0) if include_initial else sums, 0, axis)


def listed(ref, indices, updates):
    return indices.reshape(-1), updates.reshape(indices.size, *ref.shape[1:])


def coordinates(indices):
    return tuple(np.moveaxis(indices, -1, 0))


def entry_rows(indptr):
    """The row of each entry of a CSR matrix."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def weights(x, axis=-1, total=None):
    p = np.exp(x.astype(f32) - x.max(axis, keepdims=True).astype(f32))
    return p / (total(p) if total else p.sum(axis, keepdims=True))


def masked(scores, causal, start=0, fill=-inf):
    queries, keys = scores.shape[-2:]
    return np.where(np.arange(queries)[:, None] >= start + np.arange(keys), scores, fill) if causal else scores


def rotated(x, cos, sin, interleaved):
    pairs = cos.shape[1]
    a, b = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :pairs], np.s_[..., pairs:])
    result = np.empty_like(x)
    result[a], result[b] = x[a] * cos - x[b] * sin, x[b] * cos + x[a] * sin
    return result
