"""Fused 16-bit kernels: opconform beside three usual rules, and its false alarms over many seeds. Needs PyTorch.

python benchmarks/fused.py rules [--without-opconform]
python benchmarks/fused.py alarms [--seeds FIRST LAST] [--kernel PATTERN]... [--leave-out PATTERN]...
"""

import argparse
import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "kernels"))

import numpy as np
from corpus.references import reference
from corpus.registry import Entry, forget, load
from corpus.running import SPECS, check
from opconform.backends import Kernel
from opconform.conformance.generation.limits import Limits
from usual_test import TOLERANCES

HALVES = ("bfloat16", "float16")
FLASH_RULE = "twice PyTorch's error"
_ROWS = [[(64, 4096)], [(37, 1031)], [(4, 16384)], [(256, 256)]]
SHAPES = {
    "attention": [
        [(2, queries, depth), (2, keys, depth), (2, keys, depth)]
        for queries, keys in ((128, 128), (257, 1031), (1, 4096), (64, 4096), (1024, 1024))
        for depth in (64, 128)
    ],
    "rms_norm": [[x, x[-1:]] for (x,) in _ROWS],
    "layer_norm": [[x, x[-1:], x[-1:]] for (x,) in _ROWS],
    "rope": [[(2, n, 2 * pairs), (n, pairs), (n, pairs)] for n, pairs in ((128, 32), (2048, 64))],
    "matmul": [[(m, k), (k, n)] for m, k, n in ((64, 64, 64), (128, 4096, 128), (257, 1031, 129), (1, 4096, 256))],
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp", "gelu", "silu"), _ROWS),
    **dict.fromkeys(("sum", "mean", "var", "cumulative_sum"), _ROWS),
}
"""Real shapes, as a careful author would choose them."""


def in_pytorch(op: str, operands: list[Any], attrs: dict[str, Any]) -> Any:
    """In the operands' dtype. Attention and rope go op by op, as the reference of flash-attention's own tests does."""
    import torch
    from torch.nn import functional

    x, *rest = (torch.from_numpy(x.astype(np.float32)).to(getattr(torch, x.dtype.name)) for x in operands)
    if op == "attention":
        scores = x / x.shape[-1] ** 0.5 @ rest[0].mT
        if attrs["causal"]:
            scores = scores.masked_fill(~torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
        result = scores.softmax(-1) @ rest[1]
    elif op == "rope":
        (cos, sin), (a, b) = rest, x.chunk(2, -1)
        result = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
    elif op.endswith("norm"):
        result = getattr(functional, op)(x, x.shape[-1:], *rest, eps=attrs["eps"])
    elif op in ("gelu", "silu", "matmul"):
        result = x @ rest[0] if rest else getattr(functional, op)(x, **attrs)
    else:
        more = {"correction": 0} if op == "var" else {}
        result = getattr(torch, op.replace("cumulative_", "cum"))(x, attrs["axis"], **more)
    return result.double().numpy()


def _calls(entry: Entry, dtype: str) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    spec, limits, rng = SPECS[entry.op], Limits(Kernel(**entry.declared)), np.random.default_rng(0)
    varied = {"causal": (False, True), "axis": (-1, 0), "approximate": ("none", "tanh")}
    choices = [{name: value} for name in spec.attrs for value in varied.get(name, ())] or [{}]
    for shapes in SHAPES[entry.op]:
        operands = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
        for attrs in (spec.defaults | chosen | entry.declared.get("attrs", {}) for chosen in choices):
            if limits.takes(spec.signature, shapes, attrs):
                yield operands, attrs


def failed_rules(entry: Entry, dtypes: list[str]) -> set[str]:
    forget()
    parameters, failed = inspect.signature(entry.function).parameters, set()
    taken = {*parameters, *SPECS[entry.op].attrs} if "attrs" in parameters else set(parameters)
    for dtype in dtypes:
        for operands, attrs in _calls(entry, dtype):
            if any(name not in taken and value != SPECS[entry.op].defaults[name] for name, value in attrs.items()):
                continue
            true = reference(entry.op, "float64", [x.astype(float) for x in operands], attrs)
            out = {"out": np.empty(true.shape, dtype)} if "out" in taken else {}
            keywords = {name: value for name, value in attrs.items() if name in taken}
            try:
                got = entry.function(*(x.copy() for x in operands), **keywords, **out)
            except NotImplementedError:
                continue
            got, want = np.asarray(out.get("out", got)).astype(float), true.astype(dtype).astype(float)
            failed |= {name for name, limit in TOLERANCES.items() if not np.allclose(got, want, *limit(dtype))}
            if not np.abs(got - true).max() <= 2 * np.abs(in_pytorch(entry.op, operands, attrs) - true).max():
                failed.add(FLASH_RULE)
    return failed


def rules(with_opconform: bool) -> None:
    groups = {
        "faults": load("faults").values(),
        "correct kernels": [*load("correct").values(), *load("fused").values()],
    }
    for title, entries in groups.items():
        flagged, count = Counter[str](), 0
        for entry in entries:
            dtypes = [dtype for dtype in entry.dtypes if dtype in HALVES]
            if dtypes and entry.op in SHAPES and not entry.is_compiler:
                count += 1
                flagged.update(failed_rules(entry, dtypes))
                if with_opconform:
                    flagged["opconform"] += any(check(entry, dtype, "standard").verdict != "pass" for dtype in dtypes)
        print(f"flagged, of {count} {title}:", ", ".join(f"{name} {n}" for name, n in flagged.items()), flush=True)


def alarms(seeds: range, chosen: list[str], left_out: list[str]) -> None:
    """In the quick profile. A kernel's dtypes take the seeds in turn."""
    kernels = [*load("fused").values(), *load("fused_frameworks").values()]
    kernels = [x for x in kernels if any(fnmatch(x.name, pattern) for pattern in chosen or ["*"])]
    kernels = [x for x in kernels if not any(fnmatch(x.name, pattern) for pattern in left_out)]
    noisiest, count = (0.0, ""), 0
    for seed in seeds:
        for kernel in kernels:
            dtype = kernel.dtypes[seed % len(kernel.dtypes)]
            outcome, cell = check(kernel, dtype, "quick", seed), f"{kernel.name} in {dtype}, seed {seed}"
            noisiest = max(noisiest, (outcome.noise or 0, cell))
            if outcome.verdict != "pass":
                count += 1
                print(f"  {cell}: {outcome.verdict} {outcome.misses}")
        print(f"to seed {seed}: {count} alarms on {len(kernels)} kernels; noisiest: {noisiest}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("rules", "alarms"))
    parser.add_argument("--without-opconform", action="store_true", help="`nox -s full` checks that column too")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 19))
    parser.add_argument("--kernel", action="append", default=[])
    parser.add_argument("--leave-out", action="append", default=[])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.part == "rules":
        rules(not options.without_opconform)
    else:
        alarms(range(options.seeds[0], options.seeds[1] + 1), options.kernel, options.leave_out)


if __name__ == "__main__":
    main()
