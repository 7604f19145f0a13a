"""The CPU time of `check` on a norm with gradients, after imports, in both of its processes.

python benchmarks/check_cost.py [PROFILE]...        (exits 1 if a target is missed)

The kernel is plain PyTorch with a backward pass of its own. It times both of its passes, and that is taken off.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import torch
from opconform.conformance import check

TARGETS = {"quick": 3, "standard": 15}
"""In seconds."""


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


@contextmanager
def timed(log: Path) -> Iterator[None]:
    """In a file, since it runs in the worker."""
    started = time.process_time()
    yield
    seconds = time.process_time() - started
    with log.open("a") as stream:
        print(seconds, file=stream)


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, log: Path) -> torch.Tensor:
        with timed(log):
            h = x.float()
            scale, ctx.log = torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6), log
            ctx.save_for_backward(x, weight, scale)
            return (h * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        with timed(ctx.log):
            x, weight, scale = ctx.saved_tensors
            normed, weighted = x * scale, grad.float() * weight
            dx = scale * (weighted - normed * (weighted * normed).mean(-1, keepdim=True))
            return dx.to(x.dtype), (grad * normed).sum(0).to(x.dtype), None


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


def misses(profile: str, log: Path) -> bool:
    example, started = (torch.randn(64, 512).bfloat16(), torch.randn(512).bfloat16()), cpu_seconds()
    checked = check(lambda x, weight: Norm.apply(x, weight, log), reference, *example, grad=True, profile=profile)
    whole, own = cpu_seconds() - started, sum(map(float, log.read_text().split()))
    print(f"{profile}: {whole - own:.2f} CPU s beside the kernel's {own:.2f}, against a target of {TARGETS[profile]}")
    print(f"  {str(checked).splitlines()[0]}")
    return whole - own > TARGETS[profile]


def main() -> int:
    torch.manual_seed(0)
    # This starts the worker, and has both processes import what bfloat16 needs.
    check(torch.sin, torch.sin, torch.randn(4).bfloat16(), grad=True, profile="quick")
    with TemporaryDirectory() as folder:
        missed = [profile for profile in sys.argv[1:] or TARGETS if misses(profile, Path(folder, profile))]
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
