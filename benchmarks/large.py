"""What large cases cost, against one plain evaluation in float64.

python benchmarks/large.py [--large]       (exits 1 if a target is missed; Linux only)

The cost of a case is the CPU time that `--shape` adds to a run, in all of its processes and with the kernel's own, over
the cases that it adds. `--large` takes 10 GB of memory and several minutes.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
from timing import command

SHAPE = (4096, 11008)
MOST_TIME, MOST_MEMORY, MOST_SECONDS = 3, 4, 120
KERNELS = """
import numpy as np

def _by_rows(function, x, axis=-1):
    result = np.empty(x.shape, x.dtype)
    rows, results = (np.moveaxis(each, axis, -1) for each in (x, result))
    step = max(2**17 // max(rows[:1].size, 1), 1) if x.ndim > 1 else max(x.size, 1)
    for start in range(0, len(rows), step):
        results[start : start + step] = function(rows[start : start + step].astype(np.float32))
    return result

def add(x, y):
    return x + y

def softmax(x, axis):
    def of_rows(h):
        e = np.exp(h - h.max(-1, keepdims=True, initial=-np.inf))
        return e / e.sum(-1, keepdims=True)
    return _by_rows(of_rows, x, axis)

def rms_norm(x, weight, eps):
    w = weight.astype(np.float32)
    return _by_rows(lambda h: h / np.sqrt((h * h).mean(-1, keepdims=True) + np.float32(eps)) * w, x)
"""
"""They work in blocks, as real kernels do. The `numpy` backend holds whole intermediates in float32."""


def softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


PLAIN: dict[str, tuple[Callable[..., np.ndarray], list[tuple[int, ...]]]] = {
    "add": (np.add, [SHAPE, SHAPE]),
    "softmax": (softmax, [SHAPE]),
    "rms_norm": (lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w, [SHAPE, SHAPE[1:]]),
}


def in_float64(op: str) -> tuple[float, float]:
    """The least CPU seconds of three, from bfloat16 operands; and the megabytes of those and a bfloat16 result."""
    (function, shapes), times = PLAIN[op], []
    row = np.random.default_rng(0).standard_normal(SHAPE[1]).astype(ml_dtypes.bfloat16)
    inputs = [np.broadcast_to(row, shape).copy() for shape in shapes]
    for _ in range(3):
        started = time.process_time()
        function(*(x.astype(np.float64) for x in inputs))
        times.append(time.process_time() - started)
    return min(times), (sum(x.nbytes for x in inputs) + inputs[0].nbytes) / 2**20


def large_cases(cell: dict) -> int:
    return sum(int(found[1]) for note in cell["notes"] if (found := re.match(r"(\d+) large case.*with arrays", note)))


def shapes(kernels: Path) -> bool:
    """The runs come first, since a child's peak counts the memory of its parent at the fork."""
    runs, is_missed = {}, False
    for (name, backend), op in product({"in blocks": str(kernels), "numpy": "numpy"}.items(), PLAIN):
        cell = "run", "-b", backend, "--op", op, "--dtype", "bfloat16", "--profile", "quick", "-j1"
        cell += ("--mode", "eager") if name == "numpy" else ()
        runs[op, name] = command(*cell), command(*cell, "--shape", "x".join(map(str, SHAPE)))
    for (op, name), (without, timed) in runs.items():
        (seconds, megabytes), cases = in_float64(op), large_cases(timed.cells[0])
        each = (timed.cpu - without.cpu) / cases
        print(
            f"{op}, {name}: {each:.2f} s x {cases} cases, {each / seconds:.1f}x float64 (target {MOST_TIME}x); "
            f"{timed.megabytes:,.0f} MB, {timed.megabytes / megabytes:.1f}x input and output (target {MOST_MEMORY}x)"
        )
        is_missed |= each > MOST_TIME * seconds or timed.megabytes > MOST_MEMORY * megabytes
    return is_missed


def unary() -> bool:
    timed = command("run", "--op", "negative", "--dtype", "int8", "--mode", "eager", "--large", cores=2)
    print(f"--large, negative in int8: {timed.wall:.0f} s (target {MOST_SECONDS}), {timed.cpu:.0f} CPU s")
    print(*(f"  {note}" for note in timed.cells[0]["notes"]), sep="\n")
    return timed.wall > MOST_SECONDS or timed.cells[0]["largest_array"] <= 2**32


def main() -> int:
    is_missed = "--large" in sys.argv and unary()
    with tempfile.TemporaryDirectory() as folder:
        (kernels := Path(folder, "kernels.py")).write_text(KERNELS)
        return shapes(kernels) or is_missed


if __name__ == "__main__":
    sys.exit(main())
