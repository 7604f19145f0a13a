"""What the fused faults share."""

import numpy as np

from ..arrays import bf16, f32
from ..parts import rounded


def single(x):
    return np.array(x, f32, order="C")


def through(x, dtype):
    return x.astype(dtype).astype(f32)


def kept(x, bits, how=np.rint):
    """With that many significant bits and float32's range, as a narrow format has under ideal scaling."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(how(fraction * 2**bits), exponent - bits)


def float8(x):
    return kept(x, 4)


def truncated(x):
    """To bfloat16, toward zero."""
    return (single(x).view(np.uint32) & np.uint32(0xFFFF0000)).view(f32)


def spoiled(right, wrong, dtype):
    """The wrong result, except that infinities, NaNs and the sign of a zero stay right."""
    right, wrong = rounded(right, dtype), rounded(wrong, dtype)
    return np.where(np.isfinite(right) & np.isfinite(wrong) & (right != wrong), wrong, right)


def tiles(x, size, fill=0):
    """The last axis as two, padded to whole tiles."""
    padded = np.concatenate([x, np.full((*x.shape[:-1], -x.shape[-1] % size), fill, x.dtype)], -1)
    return padded.reshape(*x.shape[:-1], padded.shape[-1] // size, size)


def added_in_bfloat16(parts):
    total = f32(0)
    for part in parts:
        total = through(total + part, bf16)
    return total
