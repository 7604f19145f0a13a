"""A Triton RMS norm, checked forward and backward against plain PyTorch.

    pytest examples/test_triton_rms_norm.py

It runs on a GPU if there is one, and otherwise in Triton's interpreter.
"""

import os

import torch
from opconform.conformance import check

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import.

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

EPS = 1e-6
PROFILE = "standard" if DEVICE == "cuda" else "quick"
TILE = 4096 if DEVICE == "cuda" else 65536
"""Elements to a program. The interpreter takes about as long for a large one as for a small one."""


@triton.jit
def tile(rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """This program's rows, the columns, and which pairs of them exist."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    return row, column, (row < rows) & (column < width)


@triton.jit
def forward_kernel(X, W, Y, RSTD, rows, width, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, column, inside = tile(rows, width, ROWS, BLOCK)
    x = tl.load(X + row * width + column, inside, other=0).to(tl.float32)
    w = tl.load(W + column, column < width, other=0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / width + eps)
    tl.store(RSTD + row, rstd, row < rows)
    tl.store(Y + row * width + column, x * rstd * w, inside)


@triton.jit
def backward_kernel(X, W, RSTD, DY, DX, DW, rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Each program writes a row of DW, with its own rows' part of the weight's gradient."""
    row, column, inside = tile(rows, width, ROWS, BLOCK)
    x = tl.load(X + row * width + column, inside, other=0).to(tl.float32)
    dy = tl.load(DY + row * width + column, inside, other=0).to(tl.float32)
    w = tl.load(W + column, column < width, other=0).to(tl.float32)
    rstd = tl.load(RSTD + row, row < rows, other=0)
    normed, scaled = x * rstd, dy * w
    along = tl.sum(scaled * normed, 1, keep_dims=True) / width
    tl.store(DX + row * width + column, (scaled - normed * along) * rstd, inside)
    tl.store(DW + tl.program_id(0) * width + column, tl.sum(dy * normed, 0, keep_dims=True), column < width)


def tiling(rows, width):
    """The number of programs, and the shape of each one's tile."""
    assert width <= 16384, "a row must fit in one block"
    block = triton.next_power_of_2(width)
    height = min(max(TILE // block, 1), triton.next_power_of_2(rows))
    return triton.cdiv(rows, height), {"ROWS": height, "BLOCK": block}


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        x, weight = x.contiguous(), weight.contiguous()
        programs, shape = tiling(*x.shape)
        y, rstd = torch.empty_like(x), x.new_empty(len(x), dtype=torch.float32)
        forward_kernel[(programs,)](x, weight, y, rstd, *x.shape, EPS, **shape)
        ctx.save_for_backward(x, weight, rstd)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        programs, shape = tiling(*x.shape)
        dx, dw = torch.empty_like(x), x.new_empty(programs, len(weight), dtype=torch.float32)
        backward_kernel[(programs,)](x, weight, rstd, dy.contiguous(), dx, dw, *x.shape, **shape)
        return dx, dw.sum(0).to(weight.dtype)


def triton_rms_norm(x, weight):
    return RMSNorm.apply(x, weight)


def torch_rms_norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype) * weight


def test_rms_norm():
    x = torch.randn(64, 1024, dtype=torch.float16, device=DEVICE)
    weight = torch.randn(1024, dtype=torch.float16, device=DEVICE)
    print(check(triton_rms_norm, torch_rms_norm, x, weight, grad=True, profile=PROFILE))
