"""Keeps freed memory in the process, where it would otherwise page-fault anew in every case."""

import contextlib
from functools import cache

import numpy as np

_BLOCK = 30 << 20
"""Just under the most that glibc will take from its heap."""
_KEPT_BLOCKS = 8


@cache
def keep_freed_memory() -> object:
    """glibc uses its heap for sizes up to one that it has seen freed, and cannot shrink it past a block in use.

    No block is written, so they cost only addresses.
    """
    with contextlib.suppress(MemoryError):
        np.empty(_BLOCK + (1 << 20), np.uint8)
        return [np.empty(_BLOCK, np.uint8) for _ in range(_KEPT_BLOCKS)][-1]
