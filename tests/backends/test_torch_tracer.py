"""A traced reference is loaded as a spec, and the oracle's result is compared with its own, at several shapes."""

import copy
import math
import random
from pathlib import Path

import numpy as np
import pytest
from opconform.backends.tracing.traced import Untraceable
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import DTYPES, INT64
from opconform.spec.expressions import Expression
from opconform.spec.loading.registry import Registry, builtin_specs
from opconform.spec.loading.yaml_reader import Document
from opconform.spec.tables import packed_table

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]
torch = pytest.importorskip("torch")
tracer = pytest.importorskip("opconform.backends.tracing.torch_tracer")
F, nn = torch.nn.functional, torch.nn


def flat(function):
    return lambda *args: result if isinstance(result := function(*args), tuple | list) else [result]


def held_by(reference):
    state = reference.state_dict(keep_vars=True) if isinstance(reference, nn.Module) else {}
    return {"p_" + name.replace(".", "_"): x for name, x in state.items() if x.is_floating_point()}


def example_of(item):
    """A shape stands for float64 values."""
    return torch.randn(item, dtype=torch.float64) if isinstance(item, tuple) else item


def traced(reference, *example):
    return tracer.trace(flat(reference), dict(zip("xyzwv", map(example_of, example), strict=False)), held_by(reference))


def as_spec(found, dtype):
    data = {"op": "traced", "summary": "a reference", "dtypes": [dtype], "accuracy": {"narrows": True}}
    data |= {"operands": found.operands, "formula": found.formula}
    data |= {"tables": {name: packed_table(values) for name, values in found.tables.items()}}
    data |= {"domain": {"float": found.conditions + found.domain}} if found.conditions + found.domain else {}
    return Registry([Document(Path("traced.yaml"), data, {(): 1})], builtin_specs())["traced"]


def worked_out(text, lengths):
    return int(Expression(str(text), list(lengths))(INT64, lengths))


def shapes_to_try(found):
    """The example's, the shortest that random steps down reach, and some others."""
    draw, lengths = random.Random(0), dict(found.lengths)
    assert all(worked_out(text, lengths) for text in found.conditions)
    yield lengths
    for name in found.lengths:
        tried = (lengths | {name: n} for n in range(1, lengths[name] + 1))
        lengths = next(each for each in tried if all(worked_out(text, each) for text in found.conditions))
    yield lengths
    drawn = ({name: draw.randint(1, n + 3) for name, n in found.lengths.items()} for _ in range(300))
    yield from [each for each in drawn if all(worked_out(text, each) for text in found.conditions)][:2]


def drawn(operand, lengths):
    shape, dtype = [worked_out(n, lengths) for n in operand["shape"]], getattr(torch, operand["dtype"])
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    below = worked_out(operand.get("below", 2 if dtype == torch.bool else 5), lengths)
    if operand.get("holds") == "distinct":
        return torch.randperm(below)[: math.prod(shape)].reshape(shape)
    values = torch.randint(below, shape).to(dtype)
    if "sentinel" in operand and values.numel() > 1:
        values.view(-1)[0] = operand["sentinel"]
    return values


def as_array(tensor):
    dtype = DTYPES[str(tensor.dtype).removeprefix("torch.")].numpy
    return (tensor.detach().double() if tensor.is_floating_point() else tensor).numpy().astype(dtype)


def assert_agrees(reference, *example, tolerance=1e-9):
    torch.manual_seed(0)
    found = traced(reference, *example)
    dtype = next((x["dtype"] for x in found.operands.values() if x["dtype"].startswith(("float", "bfloat"))), "float32")
    spec = as_spec(found, dtype)
    for lengths in shapes_to_try(found):
        args, fresh = (
            [drawn(x, lengths) for x in list(found.operands.values())[: len(example)]],
            copy.deepcopy(reference),
        )
        inputs = [as_array(x) for x in (*args, *held_by(fresh).values())]
        got = Evaluation(spec, DTYPES[dtype], inputs, {}).rounded_once()
        for one, other in zip(got, map(as_array, flat(fresh)(*args)), strict=True):
            assert (one.shape, one.dtype) == (other.shape, other.dtype), (lengths, found.formula)
            np.testing.assert_allclose(
                one.astype(float), other.astype(float), tolerance, tolerance, err_msg=found.formula
            )
    return found


def ids(*shape):
    return torch.zeros(shape, dtype=torch.int64)


def mask(*shape):
    return torch.zeros(shape, dtype=torch.bool)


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


def attention(q, k, v):
    b, t, _ = q.shape
    q, k, v = (x.view(b, t, 2, -1).transpose(1, 2) for x in (q, k, v))
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    scores = scores.masked_fill(~torch.ones(t, t, dtype=torch.bool).tril(), -math.inf)
    return (scores.softmax(-1) @ v).transpose(1, 2).contiguous().view(b, t, -1)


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


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.detach() * 2


M, V, T, IMAGE, VOLUME = (3, 4), (4,), (2, 3, 4), (2, 4, 6, 7), (1, 2, 4, 5, 4)
TABLE = torch.arange(4.0, dtype=torch.float64)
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


def llama_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def test_casts_and_promotion_are_kept():
    x, weight = torch.ones(M, dtype=torch.bfloat16), torch.ones(V, dtype=torch.bfloat16)
    found = assert_agrees(llama_norm, x, weight, tolerance=0.02)
    assert found.formula.count("astype") == 2
    assert_agrees(
        lambda x, y: (x + y, x * y[0], F.layer_norm(x, y.shape, y, y), x.sum(dtype=y.dtype)),
        x,
        weight.float(),
        tolerance=0.02,
    )
    assert_agrees(
        lambda x, y: (x.to(torch.float8_e4m3fn), x.round().to(torch.int8), y / 2, y * 0.5),
        x.float(),
        ids(2),
        tolerance=1e-6,
    )


def test_the_formula_reads_as_one_would_write_it():
    found = traced(lambda q, k, v: (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v, M, (5, 4), (5, 2))
    assert found.formula == "return softmax(x @ y.mT * x_1 ** (-0.5), axis=-1) @ z\n"
    assert [x["shape"] for x in found.operands.values()] == [["x_0", "x_1"], ["y_0", "x_1"], ["y_0", "z_1"]]
    assert (found.lengths, found.conditions) == ({"x_0": 3, "x_1": 4, "y_0": 5, "z_1": 2}, [])


@pytest.mark.parametrize(
    ("reference", "example", "shapes", "conditions"),
    [
        (lambda x, y: x + y, [(1, 4), V], [["x_0", "x_1"], ["x_1"]], []),
        (lambda x, y: x + y, [(1, 4), M], [[1, "x_1"], ["y_0", "x_1"]], []),
        (lambda x, y: x.chunk(2)[0] * y, [V, (2,)], [["2 * y_0"], ["y_0"]], []),
        (lambda x: x.chunk(2)[0], [V], [["x_0"]], ["x_0 % 2 == 0"]),
        (lambda x: x.view(-1, 2, 2)[0], [M], [["x_0", "x_1"]], ["x_0 * x_1 % 4 == 0", "x_0 * x_1 >= 4"]),
        (lambda x: x.view(3, 4), [(12,)], [[12]], []),
        (lambda x: x / np.sqrt(x.shape[1]) / math.sqrt(x.shape[0]), [M], [["x_0", "x_1"]], []),
        (lambda x: x * len(x), [M], [[3, "x_1"]], []),
        (lambda x: x * {4: 2}[x.shape[1]], [M], [[3, 4]], []),
        (lambda x: x + 1 if x.shape[0] > 2 else x, [M], [["x_0", "x_1"]], ["x_0 >= 3"]),
        (lambda x: F.max_pool1d(F.avg_pool1d(x, 3), 2), [(1, 9)], [["x_0", "x_1"]], ["x_1 >= 6"]),
        (lambda x: x + TABLE[torch.arange(x.shape[0])], [(3,)], [["x_0"]], ["x_0 <= 4"]),
        (attention, [T, T, T], [["x_0", "x_1", n] for n in ("x_2", "x_2", "z_2")], ["x_2 % 2 == 0", "z_2 % 2 == 0"]),
    ],
)
def test_an_axis_is_free_unless_the_reference_ties_or_fixes_it(reference, example, shapes, conditions):
    found = traced(reference, *example)
    assert ([x["shape"] for x in found.operands.values()], found.conditions) == (shapes, conditions)


def test_indices_get_their_range_from_their_use():
    loss = traced(lambda x, y: F.cross_entropy(x.flatten(0, 1), y.view(-1).long(), ignore_index=-1), T, ids(2, 3).int())
    assert loss.operands["y"] == {"shape": ["x_0", "x_1"], "dtype": "int32", "below": "x_2", "sentinel": -1}
    masked = traced(lambda x, y: x[y.masked_fill(y == -100, 0)], M, ids(2))
    assert masked.operands["y"] == {"shape": ["y_0"], "dtype": "int64", "below": "x_0", "sentinel": -100}
    assert traced(lambda x, y: x * y, V, ids(4)).operands["y"] == {"shape": ["x_0"], "dtype": "int64"}


def test_writes_are_assigned_and_change_no_real_tensor():
    def swap(x, y):
        old = x.clone()
        x.copy_(y)
        y.copy_(old)
        return x, y + 1

    found = assert_agrees(swap, V, V)
    assert [line.split(",")[0] for line in found.formula.splitlines()[-3:]] == ["assign(x", "assign(y", "return x"]
    norm = nn.BatchNorm1d(4)
    found = traced(norm, torch.ones(M))
    assert "batch_norm(x, p_running_mean, p_running_var, p_weight, p_bias, training=True" in found.formula
    assert (found.domain, found.tables, found.conditions) == (["p_running_var >= 0"], {}, ["x_0 >= 2"])
    assert (norm.num_batches_tracked, norm.running_mean.any(), norm.running_mean._version) == (0, False, 1)


def test_gradients_stop_where_the_reference_stops_them():
    def reference(x):
        with torch.no_grad():
            top = x.amax()
        return x - top, x.detach() * x, Doubled.apply(x)

    assert traced(reference, V).formula == "return x - detach(max(x, axis=-1)), detach(x) * x, x * 2\n"


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: F.dropout(x), "dropout: it is random"),
        (lambda x: x + torch.rand_like(x), "rand_like: it is random"),
        (lambda x: x / x.max().item(), "item: it takes a Python value"),
        (lambda x: x if x.sum() > 0 else -x, "is_nonzero: it takes a Python value"),
        (lambda x: x[x > 0], "index: a mask selects elements"),
        (lambda x: x.nonzero(), "nonzero: the shape of its result depends on values"),
        (lambda x: torch.fft.fft(x), "fft"),
        (lambda x: x.digamma(), "digamma: no formula says"),
        (lambda x: x.numpy(), "RuntimeError"),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_line(reference, words):
    with pytest.raises(Untraceable, match=words) as caught:
        traced(reference, V)
    assert f"{__file__}:{reference.__code__.co_firstlineno}: (lambda x:" in str(caught.value)


def test_a_cache_is_refused_by_name():
    kept = {}
    traced(reference := lambda x: x + kept.setdefault("ones", torch.ones(4)), V)
    for use in (lambda: reference(torch.ones(4)), lambda: traced(reference, V)):
        with pytest.raises(Untraceable, match="as a cache does"):
            use()


def test_in_float64_nothing_is_narrowed():
    x, narrow = torch.full(V, 1 + 2.0**-40, dtype=torch.float64, requires_grad=True), torch.eye(4)
    with tracer.in_float64():
        y = F.linear(x.float().to(torch.bfloat16).half(), narrow) * torch.ones(4)
        narrow += 1
    assert (y.dtype, y.tolist(), y.requires_grad) == (torch.float64, x.tolist(), True)
    assert torch.get_default_dtype() == torch.float32
