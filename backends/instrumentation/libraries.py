"""The array libraries in which a kernel may take its operands: just what the bridge needs of each.

Reproducers include this file's code, so it uses nothing but NumPy and, on demand, the library itself.
"""

import importlib
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import c_char
from typing import Any

import numpy as np

from ...spec.errors import BackendUnavailable
from ...spec.returned import from_torch, numpy_dtype
from .memory import extent, same_bytes

CUPY_PACKAGES = {
    13: "cupy-cuda13x 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'",
    12: "cupy-cuda12x nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12",
}
"""By the major version of CUDA."""


class Library(ABC):
    """A block is memory of the library's own, aligned to at least 64 bytes. Offsets and strides are in bytes."""

    is_on_gpu = False
    has_negative_strides = True
    poisons_blocks = False
    """Whether `allocate` overwrites what a block held before."""
    device_bytes: int | None = None
    """All the memory of its device, if that is not the host's."""
    versions: dict[str, str]

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A block from the allocator that the library's arrays use, or MemoryError."""

    @abstractmethod
    def address(self, block: Any) -> int: ...

    @abstractmethod
    def fill(self, block: Any, byte: int, size: int) -> None: ...

    @abstractmethod
    def upload(self, block: Any, offset: int, source: Any) -> None:
        """From a NumPy vector of bytes."""

    @abstractmethod
    def download(self, block: Any, offset: int, target: Any) -> None: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for every stream, and raises if the device has faulted."""

    @abstractmethod
    def view(self, block: Any, offset: int, like: Any) -> Any:
        """An array whose first element is at the offset, with the dtype, shape and strides of a NumPy array."""

    @abstractmethod
    def describe(self, value: Any) -> tuple[int, tuple[int, ...], tuple[int, ...], Any] | None:
        """The address, shape, strides and NumPy dtype of one of its arrays; None for anything else."""

    @abstractmethod
    def read(self, value: Any) -> Any:
        """A NumPy copy of one of its arrays."""

    def block_of(self, value: Any) -> Any:
        """A block that holds one of its arrays. With None, a large result is read whole."""
        return None

    def copy(self, block: Any, target: int, source: int, size: int) -> None:
        """From one offset to another. Large cases do little but this and `same`, so a device should do both itself."""
        self.download(block, source, part := np.empty(size, np.uint8))
        self.upload(block, target, part)

    def same(self, block: Any, first: int, second: int, size: int) -> bool:
        """Whether the bytes at two offsets are."""
        parts = np.empty((2, size), np.uint8)
        self.download(block, first, parts[0])
        self.download(block, second, parts[1])
        return same_bytes(*parts)

    def is_lazy(self, value: Any) -> bool:
        """Whether an array's values differ from its memory, by a conjugation or negation that is still to be done."""
        return False

    def missing_support(self, error: Exception) -> str:
        """The reason to decline a case, if an exception is the library's way to say that it lacks a dtype."""
        return ""


class NumpyArrays(Library):
    """For large calls. In any other, a NumPy kernel gets the guarded memory itself."""

    def allocate(self, size: int) -> Any:
        return np.empty(size, np.uint8)

    def address(self, block: Any) -> int:
        return block.ctypes.data

    def fill(self, block: Any, byte: int, size: int) -> None:
        block.fill(byte)

    def upload(self, block: Any, offset: int, source: Any) -> None:
        block[offset : offset + source.size] = source

    def download(self, block: Any, offset: int, target: Any) -> None:
        target[:] = block[offset : offset + target.size]

    def synchronize(self) -> None:
        pass

    def view(self, block: Any, offset: int, like: Any) -> Any:
        return np.ndarray(like.shape, like.dtype, block, offset, like.strides)

    def describe(self, value: Any) -> tuple[int, tuple[int, ...], tuple[int, ...], Any] | None:
        is_array = isinstance(value, np.ndarray) and value.dtype.kind not in "OSU" and value.dtype.names is None
        return (value.ctypes.data, value.shape, value.strides, value.dtype) if is_array else None

    def read(self, value: Any) -> Any:
        return value.copy()

    def block_of(self, value: Any) -> Any:
        _, span, below = extent(value.shape, value.strides, 1)
        memory: Any = (c_char * (span + value.itemsize - 1)).from_address(value.ctypes.data - below)
        memory.owner = value
        return np.frombuffer(memory, np.uint8)

    def copy(self, block: Any, target: int, source: int, size: int) -> None:
        block[target : target + size] = block[source : source + size]

    def same(self, block: Any, first: int, second: int, size: int) -> bool:
        return same_bytes(block[first : first + size], block[second : second + size])


def on_one_line(error: BaseException) -> str:
    """A cell keeps only the first line of its reason."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def imported(package: str, advice: str) -> Any:
    try:
        return importlib.import_module(package)
    except (ImportError, OSError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            raise BackendUnavailable(f"the package {package} is not installed: {advice}") from None
        cause = on_one_line(error.__cause__ or error)  # CuPy wraps the loader's error in a page of advice.
        raise BackendUnavailable(f"the package {package} does not load: {cause}; {advice}") from None


def import_cupy() -> Any:
    commands = (f"pip install {packages} (for CUDA {major})" for major, packages in CUPY_PACKAGES.items())
    return imported("cupy", ", or ".join(commands))


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


class CupyMemory(Library):
    is_on_gpu = True

    def __init__(self) -> None:
        self.cupy = import_cupy()
        self.cuda = self.cupy.cuda
        runtime = self.runtime = self.cuda.runtime
        if not (driver := runtime.driverGetVersion()):
            raise BackendUnavailable("no NVIDIA driver is installed")
        try:
            self.card = runtime.getDeviceProperties(runtime.getDevice())
            runtime.deviceSynchronize()  # Makes the context, which fails on a GPU that is full or exclusive.
        except runtime.CUDARuntimeError as error:
            advice = "update the driver"
            if driver // 1000 < self.cuda.driver.get_build_version() // 1000 and driver // 1000 in CUPY_PACKAGES:
                advice += f", or uninstall this CuPy and pip install {CUPY_PACKAGES[driver // 1000]}"
            causes = {
                35: f"the NVIDIA driver supports CUDA {_cuda_version(driver)}, which is too old for this build of "
                f"CuPy: {advice}",
                100: "there is an NVIDIA driver but no CUDA device, or CUDA_VISIBLE_DEVICES hides them all",
            }
            raise BackendUnavailable(causes.get(error.status, f"the CUDA device cannot be used: {error}")) from None
        self.device_bytes = self.card.get("totalGlobalMem")
        self.versions = {
            "gpu": f"{self.card['name'].decode()} (sm_{self.card['major']}{self.card['minor']})",
            "cuda driver": _cuda_version(driver),
            "cuda runtime": _cuda_version(runtime.runtimeGetVersion()),
            "cupy": self.cupy.__version__,
        }

    def allocate(self, size: int) -> Any:
        return self.cuda.alloc(size)

    def address(self, block: Any) -> int:
        return block.ptr

    def fill(self, block: Any, byte: int, size: int) -> None:
        self.runtime.memset(block.ptr, byte, size)

    def upload(self, block: Any, offset: int, source: Any) -> None:
        self.runtime.memcpy(block.ptr + offset, source.ctypes.data, source.size, self.runtime.memcpyHostToDevice)

    def download(self, block: Any, offset: int, target: Any) -> None:
        self.runtime.memcpy(target.ctypes.data, block.ptr + offset, target.size, self.runtime.memcpyDeviceToHost)

    def synchronize(self) -> None:
        self.runtime.deviceSynchronize()

    def copy(self, block: Any, target: int, source: int, size: int) -> None:
        self.runtime.memcpy(block.ptr + target, block.ptr + source, size, self.runtime.memcpyDeviceToDevice)

    def same(self, block: Any, first: int, second: int, size: int) -> bool:
        return bool(self.cupy.array_equal(*(self.cupy.ndarray((size,), np.uint8, block + x) for x in (first, second))))


class CupyArrays(CupyMemory):
    def view(self, block: Any, offset: int, like: Any) -> Any:
        return self.cupy.ndarray(like.shape, like.dtype, block + offset, like.strides)

    def missing_support(self, error: Exception) -> str:
        """CuPy makes arrays of any dtype, and a RawKernel takes them. It objects only when it has to compute."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_cupys = frame.f_globals.get("__name__", "").partition(".")[0] in ("cupy", "cupyx")
        said = re.match(
            r"(?:KeyError: |\w+: Unsupported d?type:? )(?:<class 'ml_dtypes\.)?(bfloat16|float[468]_\w+|u?int4)",
            on_one_line(error),
        )
        return f"CuPy {self.cupy.__version__} cannot compute with {said[1]}" if is_cupys and said else ""

    def describe(self, value: Any) -> tuple[int, tuple[int, ...], tuple[int, ...], Any] | None:
        if not isinstance(value, self.cupy.ndarray):
            if not hasattr(value, "__cuda_array_interface__"):  # Numba's device arrays have it.
                return None
            value = self.cupy.asarray(value)
        return value.data.ptr, value.shape, value.strides, value.dtype

    def read(self, value: Any) -> Any:
        return self.cupy.asnumpy(value)

    def block_of(self, value: Any) -> Any:
        return self.cuda.MemoryPointer(value.data.mem, 0) if isinstance(value, self.cupy.ndarray) else None


class TorchTensors(Library):
    has_negative_strides = False

    def __init__(self, device: str) -> None:
        torch = self.torch = imported("torch", "pip install torch")
        self.device, self.is_on_gpu, self.versions = device, device == "cuda", {"torch": torch.__version__}
        if self.is_on_gpu:
            if not torch.version.cuda and not torch.version.hip:
                raise BackendUnavailable(f"torch {torch.__version__} was built without CUDA")
            if not torch.cuda.is_available():
                raise BackendUnavailable("torch finds no NVIDIA driver, or no CUDA device")
            self.versions |= {"gpu": torch.cuda.get_device_name(), "cuda runtime": torch.version.cuda}
            self.device_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory

    def allocate(self, size: int) -> Any:
        try:
            return self.torch.empty(size, dtype=self.torch.uint8, device=self.device)
        except RuntimeError as error:
            if "memory" not in str(error) or "illegal" in str(error):
                raise
            raise MemoryError from None

    def address(self, block: Any) -> int:
        return block.data_ptr()

    def fill(self, block: Any, byte: int, size: int) -> None:
        block.fill_(byte)

    def upload(self, block: Any, offset: int, source: Any) -> None:
        block[offset : offset + source.size].copy_(self.torch.from_numpy(source))

    def download(self, block: Any, offset: int, target: Any) -> None:
        self.torch.from_numpy(target).copy_(block[offset : offset + target.size])

    def synchronize(self) -> None:
        if self.is_on_gpu:
            self.torch.cuda.synchronize()

    def view(self, block: Any, offset: int, like: Any) -> Any:
        if not hasattr(self.torch, like.dtype.name):
            raise NotImplementedError(f"torch {self.torch.__version__} has no {like.dtype.name}")
        size = like.itemsize
        tensor = self.torch.empty(0, dtype=getattr(self.torch, like.dtype.name), device=self.device)
        return tensor.set_(block.untyped_storage(), offset // size, like.shape, [step // size for step in like.strides])

    def describe(self, value: Any) -> tuple[int, tuple[int, ...], tuple[int, ...], Any] | None:
        if not isinstance(value, self.torch.Tensor) or value.layout is not self.torch.strided:
            return None
        strides = tuple(stride * value.element_size() for stride in value.stride())
        return value.data_ptr(), tuple(value.shape), strides, numpy_dtype(str(value.dtype).removeprefix("torch."))

    def read(self, value: Any) -> Any:
        return from_torch(value)

    def block_of(self, value: Any) -> Any:
        return self.torch.empty(0, dtype=self.torch.uint8, device=value.device).set_(value.untyped_storage())

    def copy(self, block: Any, target: int, source: int, size: int) -> None:
        block[target : target + size].copy_(block[source : source + size])

    def same(self, block: Any, first: int, second: int, size: int) -> bool:
        if not block.is_cuda:  # NumPy compares eight bytes at a time.
            return same_bytes(*(block[x : x + size].numpy() for x in (first, second)))
        return self.torch.equal(block[first : first + size], block[second : second + size])

    def is_lazy(self, value: Any) -> bool:
        return value.is_conj() or value.is_neg()


LIBRARIES: dict[str, Callable[[], Library]] = {
    "cupy": CupyArrays,
    "torch": lambda: TorchTensors("cpu"),
    "torch:cuda": lambda: TorchTensors("cuda"),
}
