"""A constant array of a formula, as the text that a spec and a program hold."""

import base64
import zlib
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from .dtypes import DTYPES, Array, Shape, dtype_of
from .errors import UsageError

MAX_ELEMENTS = 1 << 22


def packed_table(values: Array) -> dict[str, Any]:
    text = base64.b64encode(zlib.compress(values.tobytes())).decode()
    return {"dtype": dtype_of(values).name, "shape": list(values.shape), "zlib": text}


@lru_cache(maxsize=64)
def table_values(dtype: str, shape: Shape, text: str) -> Array:
    if prod(shape) > MAX_ELEMENTS:
        raise UsageError(f"a table is limited to {MAX_ELEMENTS:,} elements, and this has {prod(shape):,}")
    numpy = DTYPES[dtype].numpy
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), prod(shape) * numpy.itemsize + 1)
        return np.frombuffer(content, numpy).reshape(shape)
    except (ValueError, zlib.error):
        raise UsageError(f"the table does not hold {dtype} values of the shape {shape}") from None
