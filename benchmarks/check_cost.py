"""The CPU time of `check` on a norm with gradients, after imports, in both of its processes.

python benchmarks/check_cost.py        (exits 1 if a target is missed)

The kernel's own time is counted too, so the figures are upper bounds.
"""

import sys

import psutil
import torch
from opconform.conformance import check

TARGETS = {"quick": 3, "standard": 15}
"""In seconds."""


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def kernel(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.rms_norm(x.float(), weight.shape, weight.float(), 1e-6).to(x.dtype)


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


def main() -> int:
    torch.manual_seed(0)
    check(torch.sin, torch.sin, torch.randn(4), grad=True, profile="quick")  # It starts the worker.
    example, is_missed = (torch.randn(64, 512).bfloat16(), torch.randn(512).bfloat16()), False
    for profile, target in TARGETS.items():
        started = cpu_seconds()
        checked = check(kernel, reference, *example, grad=True, profile=profile)
        seconds = cpu_seconds() - started
        print(f"{profile}: {seconds:.1f} CPU s, against a target of {target}; {str(checked).splitlines()[0]}")
        is_missed |= seconds > target
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
