"""What this machine has for workers to run on: its processor, its cores and its memory."""

import contextlib
import os
import platform
import re
import sys
from math import inf
from pathlib import Path


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = models[0] if models else platform.processor()
    return ", ".join(filter(None, [f"{platform.system()} {platform.machine()}", processor, f"{os.cpu_count()} cores"]))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> float:
    """In bytes, within a container's limit. Only Linux tells."""
    free = _figure("/proc/meminfo", r"MemAvailable: +(\d+)") * 1024
    limits = (_figure(f"/sys/fs/cgroup/{name}", r"(\d+)") for name in ("memory.max", "memory/memory.limit_in_bytes"))
    return min(free, *limits)


def address_space() -> float:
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
