"""Calls a kernel that takes another library's arrays, so that the probes see what they would of a NumPy kernel.

Each guarded buffer is copied there and back whole, which keeps its guards, alignment and strides.
Reproducers include this file's code, so it uses nothing but NumPy and the files that they include too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .libraries import LIBRARIES, Library
from .memory import POISONS, Guarded, View

ALLOCATION_ALIGNMENT = 256


class DeviceFault(BaseException):
    """The device is unusable until the process restarts. It is no Exception, which could pass for a refusal."""


class ResolvedView(np.ndarray):
    """The values of a lazily conjugated or negated view of an operand, which no NumPy view can show."""

    viewed: Guarded


class _Mirror:
    """A guarded buffer's twin in the library's memory."""

    def __init__(self, library: Library, operand: Guarded) -> None:
        self.library, self.operand = library, operand
        self.block = library.allocate(operand.buffer.size // 16 * 16 + 16 + ALLOCATION_ALIGNMENT)
        base, buffer = library.address(self.block), operand.buffer.ctypes.data
        lead = -(base + operand.boundary) % ALLOCATION_ALIGNMENT
        self.address, self._shift = base + lead, lead - buffer
        self.windows = [(self._shift + window.ctypes.data, window) for window in operand.windows]
        self.twins = [(each, self.view(each.own)) for each in (operand, *operand.siblings)]
        """Each operand in the buffer, with the library's array for it."""
        self._descriptions = [library.describe(array) for _, array in self.twins]

    def view(self, like: Any) -> Any:
        """`like` is a NumPy view of the buffer."""
        return self.library.view(self.block, self._shift + like.ctypes.data, like)

    def send(self) -> None:
        for offset, window in self.windows:
            self.library.upload(self.block, offset, window)

    def fetch(self) -> None:
        for offset, window in self.windows:
            self.library.download(self.block, offset, window)
        for (each, array), description in zip(self.twins, self._descriptions, strict=True):
            if self.library.describe(array) != description or self.library.is_lazy(array):
                each.array = each.own[..., None]  # So that it counts as reshaped here too.


class Bridge:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._mirrors: list[_Mirror] = []
        self._results: list[tuple[Any, Any]] = []
        """The last call's arrays, each with the copy that stood for it."""

    def strides(self, wanted: Sequence[int]) -> tuple[int, ...]:
        """The nearest that the library can express."""
        return tuple(wanted if self.library.has_negative_strides else map(abs, wanted))

    def mirror(self, operands: Mapping[str, View]) -> None:
        """An operand that is in the last call's buffer is in the last call's array there too."""
        kept = {id(mirror.operand): mirror for mirror in self._mirrors if mirror.operand in operands.values()}
        self._mirrors = []  # Frees the other blocks before any new one is allocated.
        self._mirrors = [
            kept.get(id(x)) or _Mirror(self.library, x) for x in operands.values() if isinstance(x, Guarded)
        ]

    def dirty_allocator(self, size: int, poison: int) -> None:
        if not size or self.library.poisons_blocks:
            return
        for block in [self.library.allocate(size) for _ in range(2)]:
            self.library.fill(block, POISONS[poison % len(POISONS)], size)

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self._declining(lambda: self._call(function, arguments, keywords))

    def call_there(self, function: Callable[[], Any]) -> Any:
        """For a function that has the library's own arrays already. What it returns stays there too."""
        self._wait()
        try:
            return self._declining(function)
        finally:
            self._wait()

    def _declining(self, function: Callable[[], Any]) -> Any:
        try:
            return function()
        except Exception as error:
            if reason := self.library.missing_support(error):
                raise NotImplementedError(reason) from None
            raise

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        twins = {id(each.array): array for mirror in self._mirrors for each, array in mirror.twins}

        def there(value: Any) -> Any:
            if isinstance(value, np.ndarray) and id(value) not in twins:  # An operand's transpose.
                return next((x.view(value) for x in self._mirrors if value.base is x.operand.buffer), value)
            return tuple(map(there, value)) if isinstance(value, tuple) else twins.get(id(value), value)

        for mirror in self._mirrors:
            mirror.send()
        self._wait()  # The kernel may use a stream that does not wait for the copies.
        earlier, self._results = self._results, []
        try:
            returned = function(*there(arguments), **{name: there(value) for name, value in keywords.items()})
        finally:
            self._wait()
            for mirror in self._mirrors:
                mirror.fetch()
        for array, copy in earlier:
            if (now := self.library.read(array)).shape == copy.shape:
                copy[...] = now
        return self._here(returned)

    def _wait(self) -> None:
        try:
            self.library.synchronize()
        except Exception as error:
            raise DeviceFault(f"the device faulted: {error}".partition("\n")[0]) from None

    def _here(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self._here, value))
        if isinstance(value, Mapping):
            return {key: self._here(item) for key, item in value.items()}
        if hasattr(value, "indptr"):
            values = value.values if hasattr(value, "values") else value.data
            return self._here((value.indptr, value.indices, values, value.shape))
        if not (description := self.library.describe(value)):
            return value
        address, shape, strides, dtype = description
        for mirror in self._mirrors:
            operand = mirror.operand
            for each, array in mirror.twins:
                if value is array:
                    return each.array
            if 0 not in shape and 0 <= address - mirror.address < operand.buffer.size:
                if self.library.is_lazy(value):
                    resolved = self.library.read(value).view(ResolvedView).copy()  # Its views have it as their base.
                    resolved.viewed = operand
                    return resolved
                return np.ndarray(shape, dtype, operand.buffer, address - mirror.address, strides)
        self._results.append((value, self.library.read(value)))
        return self._results[-1][1]


def bridge_for(arrays: str, backend: Any = None) -> Bridge | None:
    """`arrays` is what a kernel declares."""
    if arrays == "numpy":
        return None
    return Bridge(backend.library if arrays == "backend" else LIBRARIES[arrays]())
