"""The `cupy` backend's float32 kernels beside stock CuPy, and beside the bandwidth of a device-to-device copy.

python benchmarks/cuda_kernels.py [--json FILE]        (needs 10 GB on the GPU; exits 1 if a target is missed)

`-b cuda-host --log2 16` tries the script itself with no GPU, against NumPy, and sets no targets.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from opconform.backends.loading import load_backend
from opconform.backends.protocol import Kernel
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import BackendUnavailable
from opconform.spec.loading.registry import builtin_specs
from timing import fastest, sum_chain

ELEMENTWISE = ("negative", "floor", "square", "sqrt", "reciprocal", "add", "multiply", "divide", "floor_divide")
ELEMENTWISE += ("remainder", "pow", "maximum", "exp", "log", "tanh", "sin")
STOCK_NAMES = {"pow": "power"}
"""CuPy 13 has no `pow`."""
CALLS = 5
OF_COPY, OF_STOCK, FUSED_OF_STOCK = 0.8, 1, 2
NOISE = 0.02
"""Two kernels that are both bound by memory differ by this much from run to run."""


def measure(backend: Any, stock: Any, count: int) -> dict[str, Any]:
    device, specs = backend.library, builtin_specs()
    random = np.random.default_rng(0)
    values = [np.resize(random.uniform(1, 2, 1 << 20).astype(np.float32), count) for _ in range(3)]
    ours, theirs, size = [*map(device.tensor, values)], [*map(stock.asarray, values)], values[0].nbytes
    timed = partial(fastest, calls=CALLS, wait=device.synchronize)
    copy = 2 * size / timed({"copy": partial(stock.copyto, stock.empty_like(theirs[0]), theirs[0])})["copy"]
    rows = []
    for op in (*ELEMENTWISE, "sum", "fused_sum_chain"):
        spec, arity = specs[op], len(specs[op].inputs)
        program = (
            spec.formula.program(FLOAT32, {}) if spec.formula else spec.program(["float32"] * arity, spec.defaults)
        )
        run = partial(backend.compile(program, Kernel(op=op, mode="fused" if spec.formula else "eager")), *ours[:arity])
        usual = partial(sum_chain if spec.formula else getattr(stock, STOCK_NAMES.get(op, op)), *theirs[:arity])
        # The harness judges the values. This shows that both sides do the same work, to the last element.
        got, expected = device.read(run()[0]).ravel()[-4096:], np.array(usual().ravel()[-4096:].tolist())
        assert np.isclose(got, expected, rtol=1e-3, atol=1e-6).mean() > 0.99, f"{op} disagrees with the library"
        seconds = timed({"ours": run, "stock": usual})
        bandwidth = size * (arity + (op != "sum")) / seconds["ours"]
        of_copy, of_stock = bandwidth / copy, seconds["stock"] / seconds["ours"]
        is_met = of_stock >= FUSED_OF_STOCK if spec.formula else of_copy >= OF_COPY and of_stock >= OF_STOCK - NOISE
        row = {"op": op, "ms": seconds["ours"] * 1e3, "GB/s": bandwidth / 1e9, "of copy": of_copy, "of stock": of_stock}
        rows.append(row | {"meets target": is_met if device.is_on_gpu else None})
    return {
        "versions": device.versions,
        "stock": stock.__name__,
        "elements": count,
        "copy GB/s": copy / 1e9,
        "rows": rows,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-b", "--backend", default="cupy", choices=["cupy", "cuda-host"])
    parser.add_argument("--log2", type=int, default=28, help="of the number of elements")
    parser.add_argument("--json", type=Path, metavar="FILE")
    asked = parser.parse_args()
    try:
        backend: Any = load_backend(asked.backend)[0]
        stock = getattr(backend.library, "cupy", np)
    except BackendUnavailable as error:
        print(f"{asked.backend}: {error}", file=sys.stderr)
        return error.exit_status
    found = {"backend": asked.backend, **measure(backend, stock, 1 << asked.log2)}
    print(", ".join(f"{name} {version}" for name, version in found["versions"].items()))
    print(f"{asked.backend}, 2^{asked.log2} float32; a copy moves {found['copy GB/s']:.0f} GB/s")
    print(f"{'':18}{'ms':>8}{'GB/s':>8}{'of copy':>9}{'of ' + found['stock']:>10}")
    for row in found["rows"]:
        figures = f"{row['ms']:8.3f}{row['GB/s']:8.0f}{row['of copy']:9.0%}{row['of stock']:9.2f}x"
        print(f"{row['op']:18}{figures}{'  below target' if row['meets target'] is False else ''}")
    if asked.json:
        asked.json.write_text(json.dumps(found, indent=1))
    return any(row["meets target"] is False for row in found["rows"])


if __name__ == "__main__":
    sys.exit(main())
