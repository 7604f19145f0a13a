"""What this machine has for workers to run on: its processor, its cores and its memory."""

import contextlib
import os
import platform
import re
import sys
from math import inf
from pathlib import Path

from ...spec.errors import UsageError

MEMORY_VARIABLE = "OPCONFORM_MEMORY_GB"
_SHARE_TO_TAKE = 0.9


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


def spare_memory() -> float:
    """In bytes: what one large case may take of the host's. Where nothing tells what is free, half of all there is."""
    free = available_memory()
    if free == inf:
        with contextlib.suppress(AttributeError, ValueError, OSError):
            free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
    try:
        allowed = float(os.environ.get(MEMORY_VARIABLE) or inf) * 1e9
    except ValueError:
        allowed = 0
    if not allowed > 0:
        raise UsageError(f"{MEMORY_VARIABLE} is a number of gigabytes, not {os.environ[MEMORY_VARIABLE]!r}")
    return min(_SHARE_TO_TAKE * free, address_space(), allowed)


def resident_memory(process: int) -> float:
    """In bytes. Only Linux tells; elsewhere it is 0."""
    size = _figure(f"/proc/{process}/status", r"VmRSS:\s+(\d+)") * 1024
    return size if size < inf else 0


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
