"""What the fused kernels share."""

import inspect
import math

import numpy as np

from ..arrays import f32

HALVES = ("bfloat16", "float16")
FLOATS = (*HALVES, "float32")
ANY_ZERO = ["any_zero_sign"]
LOG2E = f32(math.log2(math.e))


def in_float32(function):
    """Widens float operands and rounds each result. A parameter `half` gets a function that rounds likewise."""
    rounds = "half" in inspect.signature(function).parameters

    def kernel(*operands, **attrs):
        dtype = operands[0].dtype
        if rounds:
            attrs["half"] = lambda x: np.asarray(x).astype(dtype).astype(f32)
        result = function(*(x.astype(f32, order="C") if x.dtype == dtype else x for x in operands), **attrs)
        if isinstance(result, tuple):
            return tuple(np.asarray(each).astype(dtype) for each in result)
        return np.asarray(result).astype(dtype)

    return named_as(function, kernel)


def named_as(function, kernel):
    """Unlike functools.wraps, leaves the kernel its own signature."""
    kernel.__name__, kernel.__module__, kernel.__doc__ = function.__name__, function.__module__, function.__doc__
    return kernel


def tiles(length, size, most=128):
    """Slices of `size`, or longer where there would be more than `most`."""
    step = max(size, -(-length // most))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def row_sum(x):
    return x.sum(-1, keepdims=True)


def row_mean(x):
    return row_sum(x) / f32(x.shape[-1])


def row_max(x):
    return x.max(-1, keepdims=True, initial=-np.inf)


def row_softmax(x):
    p = np.exp(x - row_max(x))
    return p / row_sum(p)


def inverse_rms(x, eps):
    return 1 / np.sqrt(row_mean(x * x) + f32(eps))


def logistic(x):
    return 1 / (1 + np.exp(-x))


def score_scale(q):
    return f32(max(q.shape[-1], 1) ** -0.5)
