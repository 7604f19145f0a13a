"""Positions of extremes."""

import numpy as np

from ..arrays import f16, rows, shaped
from ..registry import fault
from ..witness import call, full, put


@fault("argmax", "float32", call(full(0, 257)))
def argmax_preferring_a_later_block(x, axis, keepdims):
    terms = rows(x, axis)
    first, later = terms.argmax(-1), 256 + terms[..., 256:].argmax(-1) if terms.shape[-1] > 256 else None
    return shaped(
        first if later is None else np.where(terms[..., 256:].max(-1) == terms.max(-1), later, first), x, axis, keepdims
    )


@fault("argmin", "float16", call(put(full(1, 2050), -1, 0)))
def argmin_carrying_the_index_in_the_dtype(x, axis, keepdims):
    found = np.argmin(x, axis, keepdims=keepdims)
    return np.where(found < 65_504, found.astype(f16), found).astype(np.int64)
