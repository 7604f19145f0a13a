"""The two backends that run the generated CUDA C, which differ only in their device."""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ...spec.errors import BackendUnavailable, UsageError
from ...spec.program import Program
from ..codegen.compiling import ND_SCATTER_FORMULAS, SCATTER_FORMULAS, kernels_in_every_mode
from ..protocol import Kernel, Signature
from .device import Device
from .executable import Executable
from .fibers import Fibers
from .formulas import ELEMENTWISE
from .gpu import Gpu
from .lowering import OWN_KERNELS
from .nvrtc import Nvrtc
from .reductions import REDUCERS

_OPS = {*ELEMENTWISE, *SCATTER_FORMULAS, *ND_SCATTER_FORMULAS, *REDUCERS, *OWN_KERNELS}
_SYSTEMS_WITHOUT_ELF = {"Darwin": "macOS", "Windows": "Windows"}


class _CudaBackend:
    def device(self) -> Device:
        raise NotImplementedError

    @cached_property
    def library(self) -> Device:
        """Made on first use, which is after the settings are applied."""
        return self.device()

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        return kernels_in_every_mode(ops, _OPS, arrays="backend")

    def compile(self, program: Program, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        return Executable(self.library, program, kernel.mode)


class CupyBackend(_CudaBackend):
    def device(self) -> Device:
        return Gpu()


class CudaHostBackend(_CudaBackend):
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {"nvrtc": "", "rough_math": False}

    def device(self) -> Device:
        target = self.settings["nvrtc"]
        if target and not (target.startswith("sm_") and target[3:].isdecimal()):
            raise UsageError(f"--set nvrtc takes an architecture such as sm_90, not {target!r}")
        if (system := platform.system()) in _SYSTEMS_WITHOUT_ELF:
            raise BackendUnavailable(
                f"cuda-host cannot build its kernels on {_SYSTEMS_WITHOUT_ELF[system]}, since it links them as ELF "
                "shared libraries: run it on Linux, or in a Linux container"
            )
        return Fibers(Nvrtc(int(target[3:])) if target else None, self.settings["rough_math"])
