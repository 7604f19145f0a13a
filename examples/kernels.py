"""Three kernels that pass an ordinary `allclose` test. One of them has a bug.

opconform run -b examples/kernels.py
"""

import numpy as np

KERNELS = {name: {"dtypes": ["float32"]} for name in ("add", "sum", "round")}


def add(x, y, out):
    np.add(x, y, out=out)


def sum(x, axis=None, keepdims=False):
    return np.sum(x, axis=axis, keepdims=keepdims, dtype=np.float64).astype(x.dtype)


def round(x):
    """Adding 2^23 pushes the fraction out of the significand, which rounds it away."""
    magic = np.copysign(np.float32(2**23), x)
    return np.copysign((x + magic) - magic, x)
