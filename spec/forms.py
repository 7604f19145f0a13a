"""Numbers, tuples and strings cross into a program as Python values, and are arrays inside it."""

from typing import Any

import numpy as np

from .dtypes import DTYPES, Array
from .literals import widen
from .program import Input


def as_array(value: Any, given: Input) -> Array:
    if given.form == "string":
        return np.array([*map(ord, value)], np.uint32)
    return np.array(value, DTYPES[given.dtype].numpy) if given.scalar or given.form == "tuple" else value


def as_python(value: Any, form: str) -> Any:
    """Tensors and CSR values are left as they are."""
    if form == "number":
        return widen(np.asarray(value)).item()
    if form == "tuple":
        return tuple(widen(value).tolist())
    return "".join(map(chr, value.tolist())) if form == "string" else value
