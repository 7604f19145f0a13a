"""Python's side of a descriptor: arrays go in and come out with no copy."""

from ctypes import PYFUNCTYPE, addressof, c_int64, c_void_p, pythonapi
from math import prod

import numpy as np

from ...spec.dtypes import Array, DType
from .values import DATA, DESCRIPTOR, ITEMSIZE, OWNED, RANK, SHAPE, STRIDES

free = PYFUNCTYPE(None, c_void_p)(("PyMem_RawFree", pythonapi))


class _Memory:
    """Frees what compiled code allocated, when the last array on it is gone."""

    def __init__(self, block: int, address: int, size: int) -> None:
        self.block, self.free = block, free  # The module's names may be gone first, at exit.
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}

    def __del__(self) -> None:
        self.free(self.block)


class Descriptor:
    def __init__(self) -> None:
        self.words = (c_int64 * DESCRIPTOR)()
        self.address = addressof(self.words)

    @property
    def is_owner(self) -> bool:
        return bool(self.words[OWNED])

    @property
    def itemsize(self) -> int:
        return self.words[ITEMSIZE]

    def bind(self, array: Array) -> None:
        words, rank = self.words, array.ndim
        words[DATA], words[ITEMSIZE], words[RANK] = array.ctypes.data, array.itemsize, rank
        words[SHAPE : SHAPE + rank], words[STRIDES : STRIDES + rank] = array.shape, array.strides

    def take(self, dtype: DType) -> Array:
        """Hands the memory that it owns over to an array."""
        words = self.words
        shape = words[SHAPE : SHAPE + words[RANK]]
        memory, words[OWNED] = _Memory(words[OWNED], words[DATA], prod(shape) * words[ITEMSIZE]), 0
        return np.ndarray(shape, dtype.numpy, np.asarray(memory))

    def release(self) -> None:
        block, self.words[OWNED] = self.words[OWNED], 0
        free(block)
