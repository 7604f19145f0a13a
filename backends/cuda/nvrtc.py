"""Compiles CUDA C with NVRTC, which needs no driver. CuPy's own compiler would flush subnormals to zero."""

import re
from pathlib import Path
from typing import Any

from ...spec.errors import BackendUnavailable
from ..instrumentation.libraries import CUPY_PACKAGES, import_cupy, on_one_line
from .cache import HEADERS, Cache

_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--ftz=false", "--fmad=false")
_OPTIONS += ("--prec-div=true", "--prec-sqrt=true")
_OLDEST_GPU, _OLDEST_NVRTC = 70, (11, 7)
"""Every kernel takes its job as a `__grid_constant__`, which needs both."""
_BUILTIN_OPERATION_FAILURE = 7


def flushing_instructions(ptx: str) -> set[str]:
    """CUDA's math functions start from hardware approximations, on arguments that they have scaled. Those are fine."""
    return {name for name in re.findall(r"[\w.]+\.ftz\b[\w.]*", ptx) if ".approx." not in name} | {
        *re.findall(r"\b(?:atom|red)\.[\w.]*add\.f32", ptx)
    }


def _not_loaded(cupy: Any, cause: str) -> BackendUnavailable:
    """The advice is for the CUDA that this CuPy was built with, since it loads no other NVRTC."""
    major = cupy.cuda.driver.get_build_version() // 1000
    advice = f"pip install {CUPY_PACKAGES[major]}" if major in CUPY_PACKAGES else "install the CUDA toolkit"
    if int(cupy.__version__.partition(".")[0]) < 14:
        advice += ", and add NVRTC's folder to LD_LIBRARY_PATH (PATH on Windows), since this CuPy does not look for it"
    return BackendUnavailable(f"NVRTC does not load: {cause}; {advice}")


class Nvrtc:
    def __init__(self, architecture: int, headers: Path = HEADERS) -> None:
        """`architecture` is a compute capability, such as 90."""
        if architecture < _OLDEST_GPU:
            raise BackendUnavailable(
                f"the kernels need sm_{_OLDEST_GPU} or later, for __grid_constant__, not sm_{architecture}"
            )
        self._cupy = import_cupy()
        self._api = self._cupy.cuda.nvrtc
        try:
            version, supported = self._api.getVersion(), self._api.getSupportedArchs()
        except (ImportError, OSError, RuntimeError) as error:
            raise _not_loaded(self._cupy, on_one_line(error)) from None
        self.version = ".".join(map(str, version))
        if version < _OLDEST_NVRTC:
            raise BackendUnavailable(f"the kernels need NVRTC 11.7 or later, for __grid_constant__, not {self.version}")
        if architecture < min(supported):
            raise BackendUnavailable(
                f"NVRTC {self.version} needs sm_{min(supported)} or later, not sm_{architecture}: "
                f"uninstall this CuPy and pip install {CUPY_PACKAGES[12]}"
            )
        # For a GPU that is newer than NVRTC, the driver compiles the PTX.
        self._is_native = architecture in supported
        nearest = max(each for each in supported if each <= architecture)
        self._options = (f"--gpu-architecture={'sm' if self._is_native else 'compute'}_{nearest}", *_OPTIONS)
        self._cache = Cache(headers, self.version, self._options)
        self.compile("")  # An NVRTC that cannot compile must say so now, before a kernel could be blamed.

    def compile(self, source: str) -> tuple[str, bytes]:
        """The PTX, and the image for the driver to load."""
        api, headers = self._api, self._cache.headers
        texts, names = ([text.encode() for text in each] for each in (headers.values(), headers))
        program = api.createProgram(source, "kernel.cu", texts, names)
        try:
            api.compileProgram(program, self._options)
            ptx = api.getPTX(program)
            return ptx.decode(), api.getCUBIN(program) if self._is_native else ptx
        except api.NVRTCError as error:
            log = api.getProgramLog(program)
            if error.status == _BUILTIN_OPERATION_FAILURE:  # It opens a second library when it first compiles.
                raise _not_loaded(self._cupy, " ".join(log.split())) from None
            raise RuntimeError(f"NVRTC refused a kernel:\n{log}") from None
        finally:
            api.destroyProgram(program)

    def _checked_image(self, source: str) -> bytes:
        ptx, image = self.compile(source)
        if found := flushing_instructions(ptx):
            raise RuntimeError(f"a kernel flushes subnormals, in {', '.join(sorted(found))}")
        return image

    def image(self, source: str) -> bytes:
        return self._cache.built(source, ".cubin" if self._is_native else ".ptx", self._checked_image).read_bytes()
