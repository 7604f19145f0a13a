"""The `numba` backend's kernels beside plain NumPy, and beside the bandwidth of a plain copy.

python benchmarks/numba_kernels.py        (takes half a minute)
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from opconform.backends.numba_cpu.backend import NumbaBackend
from opconform.backends.protocol import Kernel
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.program import Program
from timing import fastest, sum_chain

ELEMENTS = 1 << 24
ROWS, COLUMNS = 4096, 256


def compare(title: str, moved: int, copied: np.ndarray, contenders: Mapping[str, Callable[[], object]]) -> None:
    """`moved` is the bytes that any implementation must read and write. The first contender is the baseline."""
    seconds = fastest({**contenders, "plain copy": copied.copy})
    baseline, copy = next(iter(seconds.values())), seconds.pop("plain copy")
    print(f"\n{title:46}{'ms':>8}{'GB/s':>8}{'ratio':>8}")
    for name, taken in seconds.items():
        print(f"  {name:44}{taken * 1e3:8.1f}{moved / taken / 1e9:8.1f}{baseline / taken:7.1f}x")
    print(f"  {'plain copy':44}{copy * 1e3:8.1f}{2 * copied.nbytes / copy / 1e9:8.1f}")


def main() -> None:
    random, specs, usual = np.random.default_rng(0), builtin_specs(), NumbaBackend().settings["threads"]

    def compiled(program: Program, mode: str, threads: int, *inputs: np.ndarray) -> dict[str, Callable[[], object]]:
        backend = NumbaBackend()
        backend.settings["threads"] = threads
        return {
            f"numba {mode}, threads={threads}": partial(backend.compile(program, Kernel(op="", mode=mode)), *inputs)
        }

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


if __name__ == "__main__":
    main()
