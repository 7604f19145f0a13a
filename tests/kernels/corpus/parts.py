"""What the narrow faults share."""

import numpy as np

from .arrays import bf16, f32, f64


def when(condition):
    """Every fault is behind this. Replace it with a constant False, and each kernel conforms."""
    return bool(condition)


def wide(x):
    return np.array(x, f64, order="C")


def rounded(values, dtype):
    """New C-ordered memory, rounded once: on the way to bfloat16, the step to float32 rounds to odd."""
    values = np.asarray(values)
    if np.dtype(dtype) != bf16:
        return np.array(values, dtype, order="C")
    exact = wide(values).reshape(-1)
    near = exact.astype(f32)
    even = np.isfinite(near) & (near != exact) & (near.view(np.uint32) % 2 == 0)
    odd = np.nextafter(near, np.where(exact > near, np.inf, -np.inf).astype(f32))
    return np.where(even, odd, near).astype(bf16).reshape(values.shape)


def steps(x):
    """The strides, in elements."""
    return tuple(stride // x.itemsize for stride in x.strides)


def dense_steps(shape):
    return tuple(int(np.prod(shape[at + 1 :])) for at in range(len(shape)))


def has_gaps(x):
    """Whole rows in ascending order, with room between some of them."""
    if x.ndim < 2 or x.size == 0 or x.flags.c_contiguous or x.shape[-1] == 1 or steps(x)[-1] != 1:
        return False
    used = [step for step, length in zip(steps(x), x.shape, strict=True) if length > 1]
    return used == sorted(used, reverse=True) and min(used) > 0


def is_permuted(x):
    """Dense, with the axes in another order than C's."""
    return not x.flags.c_contiguous and x.transpose(np.argsort(x.strides)[::-1]).flags.c_contiguous


def misread(x, wrong_steps):
    """What a walk from x's first element with other strides finds. Memory that is not x's reads as 0."""

    def offsets(each):
        grids = np.indices(x.shape, sparse=True)
        return sum(grid * step for grid, step in zip(grids, each, strict=True))

    right, wrong = offsets(steps(x)), offsets(wrong_steps)
    low, high = right.min(), right.max()
    store = np.zeros(high - low + 2, x.dtype)
    store[right - low] = x
    return store[np.where((wrong < low) | (wrong > high), -1, wrong - low)]


def next_power(n):
    return 1 << max(n - 1, 0).bit_length()


def is_last(axis, x):
    return isinstance(axis, int | np.integer) and x.ndim > 0 and axis % x.ndim == x.ndim - 1
