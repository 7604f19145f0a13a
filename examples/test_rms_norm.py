"""A fused norm whose backward pass has a bug. The first test passes, and the second finds it.

pytest examples/test_rms_norm.py
"""

import torch
from opconform.conformance import check

BLOCK = 16


class FusedRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        rstd = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
        ctx.save_for_backward(x, weight, rstd)
        return (x * rstd * weight).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        normal, scaled = x * rstd, dy.float() * weight
        dx = rstd * (scaled - normal * (scaled * normal).mean(-1, keepdim=True))
        blocks = max(len(x) // BLOCK, 1)  # The bug: this should round up.
        return dx.to(x.dtype), (dy * normal)[: blocks * BLOCK].sum(0).to(x.dtype)


def my_rms_norm(x, weight):
    return FusedRmsNorm.apply(x, weight)


def torch_rms_norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


torch.manual_seed(0)
x = torch.randn(64, 512, dtype=torch.bfloat16, requires_grad=True)
weight = torch.randn(512, dtype=torch.bfloat16, requires_grad=True)


def test_as_usual():
    dy = torch.randn_like(x)
    got, expected = my_rms_norm(x, weight), torch_rms_norm(x, weight)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, weight), dy) for y in (got, expected)))


def test_rms_norm():
    check(my_rms_norm, torch_rms_norm, x, weight, grad=True)
