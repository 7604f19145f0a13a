"""Conversions between dtypes, each with one rounding."""

import numpy as np

from ...spec.dtypes import DTYPES, Array, dtype_of


def astype(x: Array, to: str) -> Array:
    source, target = dtype_of(x), DTYPES[to]
    if not source.is_in_numpy:  # ml_dtypes has no cast between some of its types.
        x = x.astype(np.float32 if source.is_inexact else np.int8)
    if target.is_inexact and not target.is_in_numpy and source.precision > 24:
        x = _to_odd_float32(x)
    return np.asarray(x).astype(target.numpy)


def _to_odd_float32(x: Array) -> Array:
    """ml_dtypes may pass through float32. Rounding to odd there makes the second rounding harmless."""
    if x.dtype.kind in "iu" and x.itemsize == 8:  # Low bits that float64 would round away leave a mark.
        is_large = np.abs(x.astype(np.float64)) >= 2.0**52
        x = np.where(is_large & (x & 4095 != 0), (x >> 12 << 12) | 2048, x)
    x = x.astype(np.float64)
    near = x.astype(np.float32)
    is_even = near.view(np.uint32) & 1 == 0
    other = np.nextafter(near, np.where(x > near, np.float32(np.inf), np.float32(-np.inf)))
    return np.where(is_even & (near != x), other, near)
