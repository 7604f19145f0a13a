"""Each of ATen's ops is traced, and the oracle's result is compared with PyTorch's own, at several shapes."""

import math

import numpy as np
import pytest
from torch_tracing import (
    IMAGE,
    TABLE,
    VOLUME,
    M,
    T,
    V,
    assert_agrees,
    attention,
    ids,
    mask,
    torch,
)

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]
F, nn = torch.nn.functional, torch.nn


def rotary(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin


def interleaved_rotary(x):
    depth = x.shape[-1]
    speeds = 1 / 10000 ** (torch.arange(0, depth, 2, dtype=x.dtype) / depth)
    angles = torch.outer(torch.arange(x.shape[0], dtype=x.dtype), speeds)
    out = torch.empty_like(x)
    out[:, ::2] = x[:, ::2] * angles.cos() - x[:, 1::2] * angles.sin()
    out[:, 1::2] = x[:, 1::2] * angles.cos() + x[:, ::2] * angles.sin()
    return out


def through_views(x, y):
    z = x.clone()
    row = z[0]
    z.t()[1:].mul_(2)
    z += y
    row.relu_()
    z[z > 1] = 0.5
    z.unsqueeze_(0)
    return z, row


def routed(x):
    weights, experts = x.softmax(-1).topk(2)
    return torch.zeros_like(x).scatter(1, experts, weights / weights.sum(-1, keepdim=True)), F.one_hot(
        experts, x.shape[1]
    )


def cached(cache, at, new):
    cache[at] = new
    return cache * 1


UNARY = "abs acos asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac log log10 log1p log2 neg"
MORE_UNARY = "reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc isnan isinf isfinite logit"
ACTIVATIONS = "relu relu6 gelu silu mish elu selu celu softplus softsign hardswish hardsigmoid hardtanh leaky_relu"
MORE_ACTIVATIONS = "logsigmoid tanhshrink hardshrink softshrink glu normalize"
BINARY = "add sub mul div atan2 maximum minimum fmax fmod remainder hypot logaddexp copysign floor_divide eq lt ge"
REFERENCES = {
    "unary": (lambda x: [getattr(torch, f)(x.sigmoid()) for f in f"{UNARY} {MORE_UNARY}".split()], V),
    "activations": (lambda x: [getattr(F, f)(3 * x) for f in f"{ACTIVATIONS} {MORE_ACTIVATIONS}".split()], M),
    "settings": (
        lambda x: (F.gelu(x, approximate="tanh"), F.softplus(x, 2, 1), F.elu(x, 0.5), F.threshold(x, 0, 2)),
        V,
    ),
    "binary": (lambda x, y: [getattr(torch, f)(x, y) for f in BINARY.split()], M, V),
    "scalars": (
        lambda x: (1 - x, 2 / x, 2**x, x**2, x**3, x.abs() ** 1.5, x.clamp(min=0), x.clamp(-1, 0.5), -2 * x),
        V,
    ),
    "ternary": (lambda x, y: (x.lerp(y, 0.7), x.addcmul(y, y, value=2), x.add(y, alpha=3), x.where(x > y, 0)), V, V),
    "integers": (
        lambda x, y: (x // 2, x % 3, x & y, x << 1, ~x, x.div(-2, rounding_mode="trunc"), x + y),
        ids(4),
        ids(4).int(),
    ),
    "bools": (
        lambda x, m: (m & (x > 0), ~m, m * x, m.sum(), m.any(0), m.all(), m + m, m.cumsum(0), m.tril()),
        M,
        mask(3, 4),
    ),
    "reductions": (lambda x: (x.sum(), x.mean((0, 2)), x.amax(1, True), x.prod(0), *x.min(1), x.argmax(), x.max()), T),
    "spreads": (lambda x: (x.var(), x.std(1), *torch.var_mean(x, -1, correction=0, keepdim=True), x.var(0, False)), T),
    "vector norms": (lambda x: (x.norm(), x.norm(1, 1), x.norm(3, -1), torch.linalg.norm(x, math.inf, 0)), T),
    "softmaxes": (lambda x: (x.softmax(1), x.log_softmax(-1), x.logsumexp(0), x.logsumexp((0, 2), True)), T),
    "scans": (lambda x: (x.cumsum(0), x.flip(1).cumprod(1), x.diff(), x.roll(1, 1)), M),
    "prefixes": (lambda x: (x.logcumsumexp(0), *x.cummax(1), *x.round().cummin(0), *x.median(1), x.median()), M),
    "pairs": (lambda x, y: (torch.cdist(x, y, 1), torch.addbmm(x[0, :, :1], x, y.mT), x / np.sqrt(x.shape[2])), T, T),
    "bilinear": (nn.Bilinear(4, 4, 2).double(), M, M),
    "encoder": (nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True).double(), T),
    "resizing": (lambda x: [F.interpolate(x, scale_factor=2, mode=m) for m in ("nearest", "bilinear")], (1, 2, 3, 2)),
    "order": (lambda x: (*x.sort(0, True), x.argsort(), *x.topk(2), *x.topk(2, 0, False), *x.kthvalue(2)), M),
    "products": (
        lambda x, y, z: (x @ y, x @ z, z @ y, z.dot(z), torch.addmm(y[0], x[0], y, beta=2), x.bmm(x.mT)),
        T,
        (4, 5),
        V,
    ),
    "linear": (lambda x, y, z: (F.linear(x, y, z), F.linear(x, y)), T, (5, 4), (5,)),
    "einsum": (
        lambda x, y: (
            torch.einsum("bij,kj->bki", x, y),
            torch.einsum("...j,kj,kj", x, y, y),
            torch.einsum("bij->j", x),
        ),
        T,
        (5, 4),
    ),
    "layer_norm": (lambda x, y, z: (F.layer_norm(x, x.shape[-1:], y, z), F.layer_norm(x, x.shape[1:])), T, V, V),
    "rms_norm": (lambda x, y: (F.rms_norm(x, y.shape, y, 1e-6), F.rms_norm(x, y.shape)), T, V),
    "group_norm": (nn.GroupNorm(2, 4).double(), IMAGE),
    "batch_norm": (
        nn.Sequential(
            nn.BatchNorm2d(4), nn.BatchNorm2d(4).eval(), nn.BatchNorm2d(4, track_running_stats=False)
        ).double(),
        IMAGE,
    ),
    "instance_norm": (
        nn.Sequential(
            nn.InstanceNorm2d(4), nn.PReLU(4), nn.InstanceNorm2d(4, affine=True, track_running_stats=True)
        ).double(),
        IMAGE,
    ),
    "cross_entropy": (
        lambda x, y: (
            F.cross_entropy(x, y, label_smoothing=0.1),
            F.cross_entropy(x, y, reduction="none"),
            F.nll_loss(x, y),
        ),
        T,
        ids(2, 4),
    ),
    "losses": (
        lambda x, y: (
            F.mse_loss(x, y),
            F.smooth_l1_loss(x, y),
            F.huber_loss(x, y),
            F.l1_loss(x, y),
            F.cross_entropy(x, y),
        ),
        M,
        M,
    ),
    "likelihoods": (
        lambda x, y: (
            F.kl_div(x, y.exp(), reduction="batchmean"),
            F.binary_cross_entropy_with_logits(x, y),
            F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
        ),
        M,
        M,
    ),
    "distances": (lambda x, y, z: (F.triplet_margin_loss(x, y, z), F.cosine_similarity(x, y)), M, M, M),
    "attention": (attention, T, T, T),
    "sdpa": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        (1, 4, 3, 2),
        (1, 2, 3, 2),
        (1, 2, 3, 5),
    ),
    "masked sdpa": (lambda q, k, m: F.scaled_dot_product_attention(q, k, k, m, scale=0.5), T, (2, 5, 4), (3, 5)),
    "rotary": (rotary, T, M, M),
    "interleaved rotary": (interleaved_rotary, M),
    "halves": (lambda x: (F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1], *x.split([1, 1]), *x.chunk(2, 1)), T),
    "slices": (lambda x: (x[1:] - x[:-1], x[:, :2], x[-1], x[None, ..., 1::2], x.narrow(1, 1, 2), x[:, :100]), M),
    "shapes": (
        lambda x: (
            x.flatten(1),
            x.permute(2, 0, 1),
            x[:1].squeeze(0),
            torch.stack([x, x], 2),
            x.repeat(2, 1, 1, 2),
            x.repeat_interleave(2, 1),
            x.movedim(0, 2),
            x.unflatten(2, (2, -1)),
        ),
        T,
    ),
    "diagonals": (
        lambda x: (
            x.triu(1),
            x.diagonal(1),
            x[0].diag(),
            torch.diag_embed(x, 1),
            x + torch.eye(*x.shape, dtype=x.dtype),
        ),
        M,
    ),
    "pads": (
        lambda x: (
            F.pad(x, (1, -1, 2, 0), value=2),
            *(F.pad(x, (2, 1), m) for m in ("reflect", "replicate", "circular")),
        ),
        T,
    ),
    "lengths as numbers": (
        lambda x: (
            x * x.shape[1] ** -0.5,
            x / x.numel(),
            x * (1 / x.size(0)),
            torch.linspace(0, 1, x.shape[1], dtype=x.dtype),
        ),
        M,
    ),
    "constants": (lambda x: x * TABLE + torch.tensor(0.5) + torch.tensor([1, 2, 3, 4]) + x.new_ones(()), M),
    "in place": (through_views, M, V),
    "gathers": (
        lambda x, y: (F.embedding(y, x, 0), x[y], x.index_select(0, y[0]), x[y, y % x.shape[1]], x[:, [0, -1]]),
        M,
        ids(2, 2),
    ),
    "gather": (
        lambda x, y: (x.gather(1, y[:, None]), x[torch.arange(x.shape[0]), y], x.take_along_dim(y[:, None], 1)),
        M,
        ids(3),
    ),
    "scatters": (
        lambda x, y, z: (
            x.scatter_add(1, y, z),
            x.scatter(1, y, 2.0),
            x.scatter_reduce(1, y, z, "amax"),
            x.index_add(1, y[0], z),
        ),
        M,
        ids(3, 2),
        (3, 2),
    ),
    "routing": (routed, M),
    "cache": (cached, M, ids(2), (2, 4)),
    "conv1d": (
        lambda x, y: (F.conv1d(x, y, stride=2, padding=1), F.conv1d(x[0], y, padding="same", dilation=2)),
        (2, 3, 6),
        (2, 3, 3),
    ),
    "conv2d": (nn.Conv2d(4, 2, (3, 2), (2, 1), (1, 0), groups=2).double(), IMAGE),
    "conv3d": (nn.Conv3d(2, 2, 2, padding=1, padding_mode="replicate").double(), VOLUME),
    "conv_transpose1d": (nn.ConvTranspose1d(4, 6, 3, 2, 3, 1, groups=2, dilation=2).double(), (2, 4, 5)),
    "conv_transpose2d": (nn.ConvTranspose2d(4, 2, 3, 2, 1, 1).double(), (1, 4, 3, 2)),
    "conv_transpose3d": (nn.ConvTranspose3d(2, 1, (1, 2, 3), (2, 1, 2), (0, 0, 1)).double(), (1, 2, 2, 2, 3)),
    "max pools": (
        lambda x: (
            F.max_pool2d(x, 2),
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.max_pool1d(x[0], 2, 3, 1, 2, True),
            *F.max_pool2d(x, 2, return_indices=True),
        ),
        IMAGE,
    ),
    "average pools": (
        lambda x: (
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, True),
            F.avg_pool2d(x, 2, 3, 1, True, False),
            F.avg_pool3d(x, 2),
        ),
        IMAGE,
    ),
    "adaptive pools": (
        lambda x: (
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, (3, 7)),
            F.adaptive_avg_pool2d(x, (4, 3)),
            *F.adaptive_max_pool2d(x, (4, 2), True),
        ),
        (1, 2, 6, 7),
    ),
    "patches": (
        lambda x: (
            F.unfold(x, 2, padding=1),
            x.unfold(2, 3, 2),
            F.pixel_shuffle(x, 2),
            F.pixel_unshuffle(x[..., :6], 2),
        ),
        (1, 4, 6, 7),
    ),
    "decomposed": (
        lambda x: (x.sinc(), x.rot90(), torch.heaviside(x, x), torch.tensordot(x, x, ([1], [1])), x.hsplit(2)[0]),
        M,
    ),
    "dropout in eval": (nn.Sequential(nn.Linear(4, 2), nn.Dropout(), nn.ReLU(inplace=True)).double().eval(), M),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_formula_agrees_with_the_reference(name):
    assert_agrees(*REFERENCES[name])
