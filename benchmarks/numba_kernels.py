"""The `numba` backend's kernels beside plain NumPy, and beside the bandwidth of a plain copy.

python benchmarks/numba_kernels.py [programs] [reductions] [matmul] [compiling]        (all take a minute or two)
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from opconform.backends.numba_cpu.backend import NumbaBackend
from opconform.backends.protocol import Kernel
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.program import Program
from threadpoolctl import threadpool_limits
from timing import fastest, sum_chain

ELEMENTS = 1 << 24
ROWS, COLUMNS = 4096, 256
REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin", "mean", "var")
COMPILING = f"""
import time
from opconform.backends.numba_cpu.backend import NumbaBackend
from opconform.backends.protocol import Kernel
from opconform.spec.loading.registry import builtin_specs

def lap(title, started):
    print(f"  {{title:44}}{{time.process_time() - started:8.1f}}")
    return time.process_time()

def compile_each(ops, operands, attrs):
    for spec in map(specs.get, ops):
        for dtype in ("float16", "float32", "float64", "int8", "int64"):
            if spec.name not in ("mean", "var") or "float" in dtype:
                NumbaBackend().compile(spec.program([dtype] * operands, attrs), Kernel(op=""))

specs, started = builtin_specs(), time.process_time()
import opconform.backends.numba_cpu.executable
started = lap("the run-time library", started)
compile_each({REDUCTIONS}, 1, {{"axis": 0}})
started = lap("the reductions in five dtypes", started)
compile_each(["matmul"], 2, {{}})
lap("matmul in five dtypes", started)
"""


def compiled(program: Program, mode: str, threads: int, *inputs: np.ndarray) -> dict[str, Callable[[], object]]:
    backend = NumbaBackend()
    backend.settings["threads"] = threads
    return {f"numba {mode}, threads={threads}": partial(backend.compile(program, Kernel(op="", mode=mode)), *inputs)}


def compare(title: str, moved: int, copied: np.ndarray, contenders: Mapping[str, Callable[[], object]]) -> None:
    """`moved` is the bytes that any implementation must read and write. The first contender is the baseline."""
    seconds = fastest({**contenders, "plain copy": copied.copy})
    baseline, copy = next(iter(seconds.values())), seconds.pop("plain copy")
    print(f"\n{title:46}{'ms':>8}{'GB/s':>8}{'ratio':>8}")
    for name, taken in seconds.items():
        print(f"  {name:44}{taken * 1e3:8.1f}{moved / taken / 1e9:8.1f}{baseline / taken:7.1f}x")
    print(f"  {'plain copy':44}{copy * 1e3:8.1f}{2 * copied.nbytes / copy / 1e9:8.1f}")


def programs() -> None:
    random, specs, usual = np.random.default_rng(0), builtin_specs(), NumbaBackend().settings["threads"]

    x, y, z = random.random((3, ELEMENTS), np.float32)
    chain, contenders = specs["fused_sum_chain"].formula.program(FLOAT32, {}), {"NumPy": partial(sum_chain, x, y, z)}
    for mode, threads in (("graph", usual), ("fused", 1), ("fused", usual)):
        contenders |= compiled(chain, mode, threads, x, y, z)
    np.testing.assert_allclose(contenders["numba fused, threads=1"]()[0], sum_chain(x, y, z), rtol=1e-5)
    compare("fused_sum_chain, 2^24 float32", 4 * x.nbytes, x, contenders)

    updates, (alone, shared, theirs) = x.reshape(-1, COLUMNS), np.zeros((3, ROWS, COLUMNS), np.float32)
    indices = random.integers(0, ROWS, len(updates))
    scatter = specs["scatter_add"].program(["float32", "int64", "float32"], {})
    contenders = {"np.add.at": partial(np.add.at, theirs, indices, updates)}
    contenders |= compiled(scatter, "eager", 1, alone, indices, updates)
    contenders |= compiled(scatter, "eager", usual, shared, indices, updates)
    compare(f"scatter_add, {len(updates)} rows of {COLUMNS} into {ROWS}", updates.nbytes, x, contenders)
    np.testing.assert_array_equal(shared, theirs)

    print(f"\n{'fused_sum_chain, 8 float32':46}{'us':>8}")
    small = compiled(chain, "eager", usual, x[:8], y[:8], z[:8]) | compiled(chain, "fused", usual, x[:8], y[:8], z[:8])
    for name, taken in fastest(small, calls=1000).items():
        print(f"  {name:44}{taken * 1e6:8.1f}")


def time_ratio(op: str, *inputs: np.ndarray, **attrs: int | None) -> float:
    """The backend's CPU time over NumPy's, with each on one thread."""
    program = builtin_specs()[op].program([x.dtype.name for x in inputs], attrs)
    (ours,) = compiled(program, "eager", 1, *inputs).values()
    unwidened = {"dtype": inputs[0].dtype} if op in ("sum", "prod") else {}
    theirs = partial(getattr(np, op), *inputs, **attrs, **unwidened)
    np.testing.assert_allclose(ours()[0], theirs(), rtol=0.05)  # NumPy's long float32 sums drift.
    with threadpool_limits(1):
        seconds = fastest({"ours": ours, "theirs": theirs}, clock=time.thread_time)
    return seconds["ours"] / seconds["theirs"]


def near_one(dtype: str, *shape: int) -> np.ndarray:
    """So that a long product stays normal. Integers are from 0 to 99."""
    uniform = np.random.default_rng(0).random(shape)
    return (1 + (uniform - 0.5) / 1024 if "float" in dtype else 100 * uniform).astype(dtype)


def reductions() -> None:
    square, wide, whole = (near_one(dtype, 2048, 2048) for dtype in ("float32", "float64", "int32"))
    calls = {
        "float32 2048x2048, all": (square, None),
        "float32 2048x2048, rows": (square, 1),
        "float32 2048x2048, columns": (square, 0),
        "float32 2048x2048 transposed, all": (square.T, None),
        "float32 2048x2048 transposed, rows": (square.T, 1),
        "float32 2048x2048 transposed, columns": (square.T, 0),
        "float32 65536x64, rows": (square.reshape(-1, 64), 1),
        "float32 65536x64, columns": (square.reshape(-1, 64), 0),
        "float32 512x512, rows": (square[:128].reshape(512, 512), 1),
        "float32 512x512, columns": (square[:128].reshape(512, 512), 0),
        "float32 64x256x256, middle": (square.reshape(64, 256, 256), 1),
        "float64 2048x2048, rows": (wide, 1),
        "float64 2048x2048, columns": (wide, 0),
        "int32 2048x2048, rows": (whole, 1),
        "int32 2048x2048, columns": (whole, 0),
    }
    print(f"\n{'CPU time over that of NumPy':46}" + "".join(f"{op:>8}" for op in REDUCTIONS))
    for title, (x, axis) in calls.items():
        ops = [op for op in REDUCTIONS if x.dtype.kind == "f" or op not in ("mean", "var")]
        print(f"  {title:44}" + "".join(f"{time_ratio(op, x, axis=axis):8.2f}" for op in ops))


def matmul() -> None:
    print(f"\n{'CPU time of matmul over that of NumPy':46}{'float32':>8}{'float64':>8}")
    ratios: dict[str, list[float]] = {}
    for dtype in ("float32", "float64"):
        square, large, stack = near_one(dtype, 1024, 1024), near_one(dtype, 2048, 2048), near_one(dtype, 256, 64, 64)
        other, small = square.copy(), near_one(dtype, 256, 256)
        calls = {
            "256x256 @ 256x256": (small, small.copy()),
            "1024x1024 @ 1024x1024": (square, other),
            "the same, left transposed": (square.T, other),
            "the same, right transposed": (square, other.T),
            "256 of 64x64 @ 64x64": (stack, stack),
            "16384 of 8x8 @ 8x8": (stack.reshape(-1, 8, 8), stack.reshape(-1, 8, 8)),
            "16x2048 @ 2048x2048": (large[:16], large),
            "2048x2048 @ 2048x16": (large, large[:, :16].copy()),
            "2048x2048 @ vector": (large, large[0]),
            "2048x2048 @ strided vector": (large, large[:, 0]),
            "vector @ 2048x2048": (large[0], large),
            "vector @ 2048x2048 transposed": (large[0], large.T),
        }
        for title, pair in calls.items():
            ratios.setdefault(title, []).append(time_ratio("matmul", *pair))
    for title, row in ratios.items():
        print(f"  {title:44}" + "".join(f"{ratio:8.2f}" for ratio in row))


def compiling() -> None:
    print(f"\n{'compiling with an empty cache':46}{'CPU s':>8}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", COMPILING], env=os.environ | {"OPCONFORM_CACHE": folder}, check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (programs, reductions, matmul, compiling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
