"""A device made of the CPU: the kernels' own source, built by a C++ compiler, with a fiber for each CUDA thread."""

import ctypes
import errno
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...spec.dtypes import Array
from ...spec.errors import BackendUnavailable
from ...spec.paths import cache_folder, using_cache
from .cache import HEADERS, Cache
from .device import BLOCK, Device, Launch
from .nvrtc import Nvrtc

_COMMON = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fcf-protection=none")
_KERNEL = (
    *("-O2", "-fpeel-loops", "-fno-plt", "-fvisibility-inlines-hidden", "-nostdlib"),
    *("-fno-tree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
)
"""For speed; for arithmetic one operation at a time, as on a GPU; and to trap a misaligned access, as a GPU does."""
_ALIGNMENT = 256
_FENCE = b"\xe7" * 64
"""On each side of an allocation."""
_LARGEST_POOLED, _MOST_POOLED = 1 << 16, 64
_LARGEST_POISONED = 1 << 28
_ITEMS_PER_THREAD = 8
"""In a large launch. Threads run one after another, so with many more each would pull every array through the cache."""


@cache
def _compiler() -> tuple[str, str]:
    """Its path and version."""
    if not (path := shutil.which(name := os.environ.get("CXX", "g++"))):
        raise BackendUnavailable(f"the C++ compiler {name} is not on PATH: install it, or name another in CXX")
    return path, subprocess.run([path, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]


def _build(headers: Path, options: Sequence[str], source: str) -> bytes:
    """In the cache, with the compiler's own temporary files, so that only one folder needs room."""
    parent = cache_folder() / "cuda"
    with using_cache(parent), tempfile.TemporaryDirectory(prefix="building-", dir=parent) as folder:
        library, environment = Path(folder, "built.so"), os.environ | {"TMPDIR": folder, "LC_ALL": "C"}
        command = [_compiler()[0], *_COMMON, f"-I{headers}", "-xc++", "-", *options, "-o", library]
        done = subprocess.run(command, input=source, capture_output=True, text=True, env=environment)
        if done.returncode:
            for code in (errno.ENOSPC, errno.EDQUOT):
                if os.strerror(code) in done.stderr:
                    raise OSError(code, os.strerror(code))
            raise RuntimeError(f"the C++ compiler refused a kernel:\n{done.stderr}")
        return library.read_bytes()


def _builder(headers: Path, *options: str) -> Callable[[str], Path]:
    built = Cache(headers, _compiler(), _COMMON, options).built
    return partial(built, suffix=".so", build=partial(_build, headers, options))


@cache
def _scheduler() -> Callable[[int, int, int, bytes], bytes | None]:
    """Kernels find its symbols, and those of the math library. It holds the GIL, since its state is global."""
    try:
        path = _builder(HEADERS, "-O2", "-Wl,--no-as-needed", "-lm")('#include "fibers.cpp"')
    except RuntimeError as error:
        said = str(error).partition("\n")[2]
        raise BackendUnavailable(f"{_compiler()[0]} cannot build the fibers: name g++ in CXX\n{said}") from None
    with using_cache(path.parent):  # A disk that is mounted noexec refuses this.
        launch = ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL).fiber_launch
    launch.argtypes, launch.restype = (ctypes.c_void_p, ctypes.c_int, ctypes.c_int, ctypes.c_char_p), ctypes.c_char_p
    return launch


class _Block:
    """It goes back to a pool, as CuPy's do, so that later tensors get the same address."""

    def __init__(self, device: "Fibers", size: int) -> None:
        pool = device.pools[size] if size <= _LARGEST_POOLED else None
        self.memory, self.address = pool.pop() if pool else self._fenced(size)
        self.device, self.pool = device, pool

    @staticmethod
    def _fenced(size: int) -> tuple[memoryview, int]:
        raw, fence = np.empty(size + _ALIGNMENT + 2 * len(_FENCE), np.uint8), len(_FENCE)
        start = -(raw.ctypes.data + fence) % _ALIGNMENT
        memory = raw.data[start : start + size + 2 * fence]
        memory[:fence] = memory[-fence:] = _FENCE
        return memory, raw.ctypes.data + start + fence

    def __del__(self, fence: bytes = _FENCE, most: int = _MOST_POOLED) -> None:
        if not hasattr(self, "pool"):
            return
        if not bytes(self.memory[: len(fence)]) == bytes(self.memory[-len(fence) :]) == fence:
            self.device.fault = "a kernel wrote outside an allocation"
        elif self.pool is not None and len(self.pool) < most:
            self.pool.append((self.memory, self.address))


class Fibers(Device):
    blocks = 3
    poisons_blocks = True

    def __init__(self, nvrtc: Nvrtc | None = None, rough_math: bool = False, headers: Path = HEADERS) -> None:
        """With `nvrtc`, a kernel must compile there too. `rough_math` gives the math functions CUDA's worst errors."""
        super().__init__()
        self.versions = {"c++": _compiler()[1]} | ({"nvrtc": nvrtc.version} if nvrtc else {})
        self.pools: dict[int, list[tuple[memoryview, int]]] = defaultdict(list)
        self.fault = ""
        """As on a GPU, it is reported late and never clears."""
        options = (*_KERNEL, "-DROUGH_MATH") if rough_math else _KERNEL
        self._nvrtc, self._built = nvrtc, _builder(headers, *options)
        _scheduler()

    def grid(self, busy: int) -> int:
        return max(min(busy, self.blocks), busy // _ITEMS_PER_THREAD)

    def allocate(self, size: int) -> _Block:
        block = _Block(self, size)
        if size <= _LARGEST_POISONED:
            self.fill(block, 0xA5, size)
        return block

    def address(self, block: _Block) -> int:
        return block.address

    def fill(self, block: _Block, byte: int, size: int) -> None:
        ctypes.memset(block.address, byte, size)

    def upload(self, block: _Block, offset: int, source: Array) -> None:
        block.memory[len(_FENCE) + offset :][: source.size] = source.data

    def download(self, block: _Block, offset: int, target: Array) -> None:
        self.synchronize()
        target.data[:] = block.memory[len(_FENCE) + offset :][: target.size]

    def synchronize(self) -> None:
        if self.fault:
            raise RuntimeError(self.fault)

    def load(self, source: str) -> int:
        if self._nvrtc:
            self._nvrtc.image(source)
        return ctypes.cast(ctypes.CDLL(str(self._built(source))).kernel, ctypes.c_void_p).value or 0

    def launch(self, launch: Launch) -> None:
        if not self.fault and (fault := _scheduler()(launch.function, launch.blocks, BLOCK, launch.job)):
            self.fault = fault.decode()

    def capture(self, launches: Sequence[Launch]) -> Callable[[], None]:
        def replay() -> None:
            for launch in launches:
                self.launch(launch)

        return replay
