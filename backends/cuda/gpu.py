"""An NVIDIA GPU, through CuPy.

Kernels, graphs and copies all go to the legacy default stream, whose order also makes it safe to reuse pooled memory.
"""

from collections.abc import Callable, Sequence
from ctypes import addressof, c_char_p
from functools import partial
from typing import Any

from ..instrumentation.libraries import CupyMemory
from .device import BLOCK, Device, Launch
from .nvrtc import Nvrtc

_BLOCKS_PER_PROCESSOR = 48
"""Whole waves, whether a multiprocessor holds 3, 4, 6 or 8 blocks at once."""


class Gpu(CupyMemory, Device):
    def __init__(self) -> None:
        CupyMemory.__init__(self)
        Device.__init__(self)
        card = self.card
        self.blocks = card["multiProcessorCount"] * _BLOCKS_PER_PROCESSOR
        self._compiler = Nvrtc(10 * card["major"] + card["minor"])
        self.versions["nvrtc"] = self._compiler.version
        self._recorder = self.cuda.Stream(non_blocking=True)  # The default stream cannot be captured.
        self._functions: list[Any] = []

    def load(self, source: str) -> int:
        module = self.cuda.Module()
        module.load(self._compiler.image(source))
        self._functions.append(module.get_function("kernel"))  # It keeps its module loaded.
        return self._functions[-1].ptr

    def launch(self, launch: Launch, stream: int = 0) -> None:
        parameters = (c_char_p * 1)(launch.job)  # The driver copies the job before it returns.
        grid, block = (launch.blocks, 1, 1), (BLOCK, 1, 1)
        self.cuda.driver.launchKernel(launch.function, *grid, *block, 0, stream, addressof(parameters), 0)

    def capture(self, launches: Sequence[Launch]) -> Callable[[], None]:
        self._recorder.begin_capture()
        try:
            for launch in launches:
                self.launch(launch, self._recorder.ptr)
        finally:
            graph = self._recorder.end_capture()
        return partial(graph.launch, self.cuda.Stream.null)
