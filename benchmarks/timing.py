"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

ROUNDS = 9


def fastest(
    contenders: Mapping[str, Callable[[], object]],
    calls: int = 1,
    wait: Callable[[], None] = lambda: None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Seconds for one call. They take turns, so that a busy moment does not favour one. `wait` drains a device."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(ROUNDS):
        for name, function in contenders.items():
            wait()
            started = clock()
            for _ in range(calls):
                function()
            wait()
            best[name] = min(best[name], (clock() - started) / calls)
    return best


class Timed(NamedTuple):
    cells: list[dict]
    wall: float
    cpu: float
    """Seconds, of every process."""
    megabytes: float
    """The peak of the largest process."""


def command(*arguments: str, cores: int | None = None, before: str = "") -> Timed:
    """Runs the code in `before`, then `opconform`, which must pass. POSIX only, and with `cores`, Linux only."""
    pin = (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])) if cores else None
    code = f"{before}\nfrom opconform.cli.main import main\nmain()"
    with tempfile.TemporaryDirectory() as folder:
        started, words = time.perf_counter(), [sys.executable, "-c", code, *arguments, "--out", folder]
        child = subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=folder, preexec_fn=pin)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, words)
        cells = json.loads(Path(folder, "results.json").read_text())["cells"]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timed(cells, wall, usage.ru_utime + usage.ru_stime, megabytes)


def sum_chain(x: Any, y: Any, z: Any) -> Any:
    """fused_sum_chain, op by op."""
    t = y + (x - y) * x
    return (z + 1) + (t + t).sum()
