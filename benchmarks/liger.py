"""Liger-Kernel's released kernels, each against plain PyTorch in one call of `check`. Needs PyTorch and Triton.

pip install --no-deps --target /tmp/liger liger-kernel==0.8.7
PYTHONPATH=/tmp/liger python benchmarks/liger.py [NAME]... [--profile PROFILE] [--dtype DTYPE]

It uses a GPU if there is one, and otherwise Triton's interpreter, with few rows.
"""

import argparse
import importlib
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from opconform import conformance
from opconform.oracle import InconclusiveError, OpconformError
from torch import Tensor
from torch.nn import functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPS = 1e-6
GROUPS = 2


def complete_the_interpreter() -> None:
    """Stands in for what it lacks: libdevice, float arguments as tensors, a timer to tune by, and processors."""
    os.environ["TRITON_INTERPRET"] = "1"
    import numpy as np
    import triton
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def in_float32(values: Any, kind: Any) -> Any:
        return tl.tensor(interpreter.TensorHandle(np.asarray(values, np.float32), tl.float32), kind)

    libdevice.rsqrt = lambda x: in_float32(x.handle.data.astype(float) ** -0.5, x.type)
    libdevice.tanh = lambda x: in_float32(np.tanh(x.handle.data.astype(float)), x.type)
    convert, autotune = interpreter._implicit_cvt, triton.autotune
    interpreter._implicit_cvt = lambda x: in_float32([x], tl.float32) if isinstance(x, float) else convert(x)
    triton.autotune = lambda configs, *rest, **options: autotune(configs[-1:], *rest, **options)
    dyt = importlib.import_module("liger_kernel.ops.dyt")
    dyt.infer_device, dyt.get_npu_core_count = lambda: "npu", lambda: 2  # It has no count for a CPU.


if DEVICE == "cpu" and "liger_kernel" not in sys.modules:
    complete_the_interpreter()

from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction  # noqa: E402
from liger_kernel.transformers import functional as liger  # noqa: E402


def normed(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPS)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return normed(x.float()).to(x.dtype) * weight


def fused_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight), total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, EPS)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.group_norm(x, GROUPS, weight, bias, EPS)


def liger_group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return liger.liger_group_norm(x, weight, bias, len(weight), GROUPS, EPS)


def poly_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    h = x.float()
    return (weight[0] * normed(h**3) + weight[1] * normed(h**2) + weight[2] * normed(h) + bias).to(x.dtype)


def dyt(x: Tensor, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return gamma * torch.tanh(alpha * x) + beta


def swiglu(x: Tensor, up: Tensor) -> Tensor:
    return F.silu(x) * up


def geglu(x: Tensor, up: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh") * up


def relu_squared(x: Tensor) -> Tensor:
    return F.relu(x).square()


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    """The tables have a row for each position. Liger reads only their first halves, which models repeat."""
    cos, sin = cos.chunk(2, -1)[0], sin.chunk(2, -1)[0]
    return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin], -1) for a, b in (q.chunk(2, -1), k.chunk(2, -1)))


def cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(x, target)


def kl_div(x: Tensor, target: Tensor) -> Tensor:
    return F.kl_div(x.float(), target.float(), reduction="batchmean", log_target=True)


def jsd(x: Tensor, target: Tensor) -> Tensor:
    """Both are logarithms of probabilities."""
    log_q, log_p = x.float(), target.float()
    log_m = ((log_q.exp() + log_p.exp()) / 2).log()
    return ((log_p.exp() * (log_p - log_m) + log_q.exp() * (log_q - log_m)).sum() / 2 / x.shape[0]).to(x.dtype)


def tvd(x: Tensor, target: Tensor) -> Tensor:
    return (x - target).abs().float().sum() / 2 / x.shape[0]


def embedding(table: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices, table)


def checks(dtype: torch.dtype, profile: str) -> dict[str, Callable[[], Any]]:
    """A loss gives no gradient for its target, nor rope for its tables, so there the example asks for the others."""

    def new(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=DEVICE)

    def check(kernel: Any, reference: Any, *example: Tensor, **longest: int) -> Callable[[], Any]:
        """The interpreter takes milliseconds for each program, so there the dimensions that count them are short."""
        dims = {name: {"max": n} for name, n in (longest or {"x_0": 9}).items() if DEVICE == "cpu"}
        return partial(conformance.check, kernel, reference, *example, grad=True, dims=dims, profile=profile)

    torch.manual_seed(0)
    x, other, weight, bias = new(4, 256), new(4, 256), new(256), new(256)
    log_q, log_p = x.log_softmax(-1).requires_grad_(), other.log_softmax(-1)
    q, k, angles = new(2, 4, 3, 64).requires_grad_(), new(2, 2, 3, 64).requires_grad_(), new(3, 32).repeat(1, 2)
    labels = torch.randint(256, (4,), device=DEVICE)
    return {
        "rms_norm": check(partial(liger.liger_rms_norm, eps=EPS), rms_norm, x, weight),
        "fused_add_rms_norm": check(
            partial(liger.liger_fused_add_rms_norm, eps=EPS), fused_add_rms_norm, x, other, weight
        ),
        "layer_norm": check(partial(liger.liger_layer_norm, eps=EPS), layer_norm, x, weight, bias),
        "group_norm": check(liger_group_norm, group_norm, new(3, 4, 64), new(4), new(4), x_0=3, x_1=4),
        "poly_norm": check(liger.liger_poly_norm, poly_norm, x, new(3), new()),
        "dyt": check(liger.liger_dyt, dyt, x, new(1), weight, bias),
        "swiglu": check(liger.liger_swiglu, swiglu, x, other),
        "geglu": check(liger.liger_geglu, geglu, x, other),
        "relu_squared": check(liger.liger_relu_squared, relu_squared, x),
        "softmax": check(liger.liger_softmax, softmax, x),
        "rope": check(liger.liger_rope, rope, q, k, angles.cos(), angles.sin(), q_0=2, q_2=3),
        "cross_entropy": check(liger.liger_cross_entropy, cross_entropy, x, labels),
        "kl_div": check(partial(liger.liger_kl_div, reduction="batchmean", log_target=True), kl_div, log_q, log_p),
        "jsd": check(liger.liger_jsd, jsd, log_q, log_p),
        "tvd": check(partial(liger.liger_tvd, reduction="batchmean"), tvd, x.softmax(-1).requires_grad_(), log_p.exp()),
        "embedding": check(LigerEmbeddingFunction.apply, embedding, new(256, 48), labels, indices_0=64),
    }


def outcome(run: Callable[[], Any]) -> tuple[str, str]:
    """The verdict, and the message."""
    try:
        return "forward pass, backward pass", str(run())
    except InconclusiveError as error:
        return "inconclusive", str(error)
    except OpconformError as error:
        return "error", str(error)
    except AssertionError as error:
        verdicts = dict(re.findall(r"^(forward|backward): (\w+)", str(error), re.MULTILINE))
        return ", ".join(f"{side} {verdicts.get(side, 'fail')}" for side in ("forward", "backward")), str(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--profile", default="quick", choices=("quick", "standard", "thorough"))
    parser.add_argument("--dtype", default="float32", choices=("float32", "float16", "bfloat16"))
    options = parser.parse_args()
    if DEVICE == "cpu" and options.dtype == "bfloat16":
        parser.error("the interpreter's bfloat16 arithmetic is wrong, so that dtype needs a GPU")
    known = checks(getattr(torch, options.dtype), options.profile)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no kernel is named {', '.join(unknown)}; there are {', '.join(known)}")
    verdicts = {}
    for name in options.names or known:
        start = time.monotonic()
        verdicts[name], message = outcome(known[name])
        print(f"{name}: {verdicts[name]} ({time.monotonic() - start:.0f} s)")
        print(textwrap.indent(message, "  "), end="\n\n", flush=True)
    print(f"{options.dtype}, {options.profile}, {'interpreted' if DEVICE == 'cpu' else torch.cuda.get_device_name()}")
    print("\n".join(f"  {name:20}{verdict}" for name, verdict in verdicts.items()))
    return int("error" in verdicts.values())


if __name__ == "__main__":  # The worker imports no script, and it needs the stand-ins too.
    sys.exit(importlib.import_module("liger").main())
