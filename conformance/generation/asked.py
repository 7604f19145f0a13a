"""Refuses a shape that the user asked for and that could not be run, before any work."""

import contextlib
import re
import sys
from collections.abc import Iterable
from math import inf
from pathlib import Path

from ...spec.dtypes import Shape
from ...spec.errors import UsageError
from ...spec.shapes import show_shape
from .generator import CaseGenerator

_SHARE_OF_ONE = 0.6
"""Of a job's memory, in the larger of its two processes."""


def check_shape(shape: Shape, generators: Iterable[CaseGenerator]) -> float:
    """About the memory, in bytes, that one job needs for it. There is a generator for each kernel of each cell."""
    needs = [
        (max(map(each.bytes_for, each.asked_for(shape)), default=0), each.spec.name, each.dtype.name)
        for each in generators
    ]
    most, op, dtype = max(needs, default=(0, "", ""))
    if needs and not most:
        raise UsageError(
            f"--shape {show_shape(shape)} fits none of the chosen kernels: "
            "it must suit the op's first operand and what the kernel declares"
        )
    if most > (free := min(available_memory(), _address_space() / _SHARE_OF_ONE)):
        raise UsageError(
            f"--shape {show_shape(shape)} needs about {most / 1e9:.1f} GB of memory for {op} in {dtype}, "
            f"and {free / 1e9:.1f} GB are free"
        )
    return most


def available_memory() -> float:
    """In bytes, within a container's limit. Only Linux tells."""
    free = _figure("/proc/meminfo", r"MemAvailable: +(\d+)") * 1024
    limits = (_figure(f"/sys/fs/cgroup/{name}", r"(\d+)") for name in ("memory.max", "memory/memory.limit_in_bytes"))
    return min(free, *limits)


def _address_space() -> float:
    """What `ulimit -v` leaves this process."""
    if sys.platform != "linux":
        return inf
    return (
        _figure("/proc/self/limits", r"Max address space +(\d+)")
        - _figure("/proc/self/status", r"VmSize:\s+(\d+)") * 1024
    )


def _figure(file: str, pattern: str) -> float:
    with contextlib.suppress(OSError):
        if found := re.search(pattern, Path(file).read_text()):
            return float(found[1])
    return inf
