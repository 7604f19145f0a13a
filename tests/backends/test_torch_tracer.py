"""What the tracer makes of a reference as a whole: its dtypes, dimensions, indices and writes, and what it refuses."""

import math

import numpy as np
import pytest
from opconform.backends.tracing.traced import Untraceable
from torch_tracing import TABLE, Doubled, M, T, V, assert_agrees, attention, ids, torch, traced, tracer

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]
F, nn = torch.nn.functional, torch.nn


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
