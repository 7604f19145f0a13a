"""The seam between the backend and what runs its kernels. Everything above it is the same on a GPU and on the host."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array, DType, Shape, dtype_of
from ..instrumentation.libraries import Library
from .tensors import Strides, Tensor, dense_strides

BLOCK = 256
"""Threads, in every launch."""
_GRAPHS_KEPT = 256


class Launch(NamedTuple):
    function: int
    blocks: int
    job: bytes
    """The kernel's one parameter."""


class Device(Library):
    """Its work happens in the order given. As a library, its arrays are Tensors."""

    blocks: int
    """The most that a launch needs in order to fill it."""
    versions: dict[str, str]

    def __init__(self) -> None:
        self.graph = lru_cache(maxsize=_GRAPHS_KEPT)(self.capture)

    def grid(self, busy: int) -> int:
        """The blocks to launch for work that could keep `busy` of them busy."""
        return min(busy, self.blocks)

    @abstractmethod
    def load(self, source: str) -> int:
        """Compiles the source, or finds it on disk, and gives a handle to its kernel that stays valid."""

    @abstractmethod
    def launch(self, launch: Launch) -> None: ...

    @abstractmethod
    def capture(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """Runs nothing, and gives a function that replays the launches."""

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        strides = dense_strides(shape, dtype)
        size = strides[0] * shape[0] if shape else dtype.numpy.itemsize
        block = self.allocate(-(-max(size, 1) // 16) * 16)
        return Tensor(block, self.address(block), dtype, shape, strides)

    def tensor(self, values: Array, is_known: bool = False) -> Tensor:
        made = self.empty(values.shape, dtype_of(values))
        if values.size:
            self.upload(made.block, 0, values.ravel().view(np.uint8))
        made.known = values if is_known else None
        return made

    def view(self, block: Any, offset: int, like: Array) -> Tensor:
        return Tensor(block, self.address(block) + offset, dtype_of(like), like.shape, like.strides)

    def describe(self, value: Any) -> tuple[int, Shape, Strides, Any] | None:
        return (value.address, value.shape, value.strides, value.dtype.numpy) if isinstance(value, Tensor) else None

    def block_of(self, value: Tensor) -> Any:
        return value.block

    def read(self, value: Tensor) -> Array:
        """Of a tensor in C order."""
        values = np.empty(value.shape, value.dtype.numpy)
        if values.size:
            self.download(value.block, value.address - self.address(value.block), values.reshape(-1).view(np.uint8))
        return values
