"""A traced NumPy reference gives what the reference gives, on every shape that the trace admits."""

import builtins
import math
import re
import sys
from functools import lru_cache
from math import sqrt
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from opconform.backends.tracing.numpy_tracer import in_float64, trace, widened
from opconform.backends.tracing.subject import Subject
from opconform.backends.tracing.traced import Untraceable
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import dtype_of
from opconform.spec.loading.registry import Registry, builtin_specs
from opconform.spec.loading.yaml_reader import Document
from opconform.spec.tables import packed_table
from scipy import special
from scipy.special import logsumexp, softmax

DTYPES = {"": np.float32, "h": np.float16, "b": ml_dtypes.bfloat16, "d": np.float64, "i": np.int32, "m": bool}
DTYPES |= {"l": np.int64, "u": np.uint8}
TAPS = np.array([0.25, 0.5, 0.25], np.float32)


def rms_norm(x, w):
    wide = x.astype(np.float32)
    return (wide / np.sqrt(np.mean(wide**2, axis=-1, keepdims=True) + 1e-6)).astype(x.dtype) * w


def group_norm(x, w):
    n, c, length = x.shape
    assert c % 2 == 0
    g = x.reshape(n, 2, c // 2, length)
    g = (g - g.mean((2, 3), keepdims=True)) / (g.std((2, 3), keepdims=True) + 1e-3)
    return g.reshape(x.shape) * w[:, None]


def softmax_in_place(x):
    y = np.asarray(x, dtype=np.float32).copy()
    y -= y.max(-1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(-1, keepdims=True)
    return y


def causal_attention(q, k, v):
    n, d = q.shape[-2:]
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(d)
    scores = np.where(np.tril(np.ones((n, n), dtype=bool)), scores, -np.inf)
    return softmax(scores, axis=-1) @ v


def heads(x):
    b, t, d = x.shape
    q, k, v = (each.reshape(b, t, 2, -1).transpose(0, 2, 1, 3) for each in np.split(x, 3, axis=-1))
    p = special.softmax(np.einsum("bhqd,bhkd->bhqk", q, k) * q.shape[-1] ** -0.5, -1)
    return np.einsum("bhqk,bhkd->bqhd", p, v).reshape(b, t, d // 3)


def rope(x, cos, sin):
    half = x.shape[-1] // 2
    a, b = x[..., :half], x[..., half:]
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def interleaved_rope(x):
    t, d = x.shape
    angles = np.outer(np.arange(t, dtype=np.float32), 1.0 / 10000 ** (np.arange(0, d, 2, dtype=np.float32) / d))
    out = np.empty_like(x)
    out[:, 0::2] = x[:, 0::2] * np.cos(angles) - x[:, 1::2] * np.sin(angles)
    out[:, 1::2] = x[:, 0::2] * np.sin(angles) + x[:, 1::2] * np.cos(angles)
    return out


def cross_entropy(x, ids):
    rows = np.arange(len(x))
    gradient = softmax(x, 1)
    gradient[rows, ids] -= 1
    return (logsumexp(x, axis=1) - x[rows, ids]).mean(), gradient / len(x)


def conv2d(x, w):
    views = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), w.shape[2:], axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", views[:, :, ::2, ::2], w)


def conv_by_taps(x, w):
    count = x.shape[1] - len(w) + 1
    out = np.zeros((x.shape[0], count), x.dtype)
    for at in range(len(w)):
        out += x[:, at : at + count] * w[at]
    return out


def scan(x):
    out, state = np.zeros_like(x), 0
    for at in range(x.shape[1]):
        state = 0.5 * state + x[:, at]
        out[:, at] = state
    return out


def quantize(x):
    blocks = x.reshape(len(x), -1, 4)
    scale = np.maximum(np.abs(blocks).max(-1, keepdims=True), 1e-8) / 127
    return np.clip(np.round(blocks / scale), -128, 127).astype(np.int8).reshape(x.shape), scale.squeeze(-1)


def masked(x):
    y, is_low = x.copy(), x < 0
    y[is_low] = np.exp(x[is_low]) - 1
    y[y > 1] *= 2
    y[np.isnan(y)] = 0
    return y, x[is_low].sum()


def through_views(x):
    y = x * 2
    row, earlier = y[0], y[:, 1:]
    row += 1
    y[..., -1] = 7
    y[::-1, None, :1] *= 3
    return y, earlier + 0


def updates_arguments(x, y):
    old = x.copy()
    x += y
    y[:] = old
    return old, x, old * 2


def writes_only(x, y):
    x[1:] -= 0.1 * y


def scatters(x, ids, y):
    added, written = x.copy(), np.zeros(x.shape)
    np.add.at(added, ids, y)
    written[ids] = y
    return added, written


def top_two(x):
    ids = np.argsort(-x, axis=-1)[:, :2]
    gates = np.zeros_like(x)
    np.put_along_axis(gates, ids, np.take_along_axis(x, ids, -1), axis=-1)
    return gates, ids, np.sort(x, 0), x.argmax(-1)


def without_diagonal(x):
    y = x @ x.T
    np.fill_diagonal(y, 0)
    return y


REFERENCES = {
    # The operands' dtypes and shapes, the reference, and the shapes and conditions that it must come to.
    "rms_norm": ("b3,8 b8", rms_norm, "x_0,x_1 x_1"),
    "layer_norm": (
        "h3,8 h8",
        lambda x, w: (x - x.mean(-1)[:, None]) / np.sqrt(x.var(-1, keepdims=True) + 1e-2) * w,
        "x_0,x_1 x_1",
    ),
    "group_norm": ("2,4,3 4", group_norm, "x_0,x_1,x_2 x_1; x_1 % 2 == 0"),
    "l2": ("3,4", lambda x: (x / np.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(x, 1, 0)), "x_0,x_1"),
    "softmax": ("h3,5", softmax_in_place, "x_0,x_1"),
    "whole_softmax": ("3,5", lambda x: (special.log_softmax(x), np.logaddexp.reduce(x, 1)), "x_0,x_1"),
    "causal": ("2,3,4 2,3,4 2,3,5", causal_attention, "x_0,x_1,x_2 x_0,x_1,x_2 x_0,x_1,z_2"),
    "heads": ("2,3,12", heads, "x_0,x_1,x_2; x_0 >= 1; x_1 >= 1; x_2 % 3 == 0; x_2 // 3 % 2 == 0"),
    "scales": ("3,4", lambda x: (x / np.sqrt(x.shape[1]), x / sqrt(len(x)), x.sum() / x.size), "x_0,x_1"),
    "rope": ("3,8 3,4 3,4", rope, "x_0,2*y_1 x_0,y_1 x_0,y_1"),
    "interleaved_rope": ("3,8", interleaved_rope, None),
    "alibi": ("3,3", lambda x: x - abs(np.arange(len(x))[:, None] - np.arange(len(x))) / 2, "x_0,x_0"),
    "cross_entropy": ("4,5 l4", cross_entropy, "x_0,x_1 x_0<x_1"),
    "one_hot": ("4,5 i4", lambda x, y: -(np.eye(x.shape[1])[y] * x).sum(1), "x_0,x_1 x_0<x_1"),
    "logistic": ("5 m5", lambda x, y: np.mean(np.maximum(x, 0) - x * y + np.log1p(np.exp(-abs(x)))), "x_0 x_0"),
    "huber": ("5 5", lambda x, y: np.where(abs(x - y) < 1, 0.5 * (x - y) ** 2, abs(x - y) - 0.5), "x_0 x_0"),
    "gelu": ("h5", lambda x: 0.5 * x * (1 + special.erf(x / np.sqrt(2))), "x_0"),
    "swiglu": ("3,6", lambda x: special.expit(np.split(x, 2, -1)[0]) * np.split(x, 2, -1)[1], "x_0,x_1; x_1 % 2 == 0"),
    "bfloat16": ("b4 4 i4", lambda x, y, z: (x * 2.5, x + 1, x * y, x * z, x.sum(), x.mean(), x @ x, x > 0), None),
    "integers": ("i4 u4", lambda x, y: (x / 2, x // 2, y >> 1 & 3, y.sum(), x + y, y < 300, y.mean(), ~x), None),
    "bools": ("m4 m4", lambda x, y: (x + y, x ^ ~y, x.sum(), x.any(), x.max(), x > y, np.where(x, 1, 0.5)), None),
    "embedding": ("5,3 i2,4", lambda x, y: x[y] * x.shape[1] ** 0.5, "x_0,x_1 y_0,y_1<x_0"),
    "apart": ("3,4,5 l2 l2", lambda x, y, z: (x[y, :, z], x[:, 0, z - 1], x[1:, [0, -1]]), None),
    "conv2d": ("1,2,4,5 3,2,3,3", conv2d, "x_0,x_1,x_2,x_3 y_0,x_1,y_2,y_3; x_2 + 2 >= y_2; x_3 + 2 >= y_3"),
    "conv_by_taps": ("2,6 3", conv_by_taps, "x_0,x_1 3; x_1 >= 2"),
    "table": ("2,6", lambda x: sliding_window_view(x, 3, axis=-1) @ TAPS, "x_0,x_1; x_1 >= 3"),
    "pool": ("4,6", lambda x: x.reshape(len(x) // 2, 2, -1, 2).max(axis=(1, 3)), None),
    "scan": ("2,3", scan, "x_0,3"),
    "running": ("3,4", lambda x: (np.cumsum(x), np.multiply.accumulate(x, 1), np.diff(x), np.add.reduce(x)), None),
    "quantize": ("2,8", quantize, None),
    "float8": ("6", lambda x: (x * 4).astype(ml_dtypes.float8_e4m3fn).astype(np.float32), "x_0"),
    "masked": ("3,4", masked, "x_0,x_1"),
    "through_views": ("3,4", through_views, None),
    "updates_arguments": ("4 4", updates_arguments, "x_0 x_0"),
    "writes_only": ("4 3", writes_only, "y_0+1 y_0"),
    "scatters": ("4,2 l5 5,2", scatters, "x_0,x_1 y_0<x_0 y_0,x_1"),
    "top_two": ("3,5", top_two, "x_0,x_1; x_1 >= 2"),
    "without_diagonal": ("3,2", without_diagonal, "x_0,x_1"),
    "pads": ("3,4", lambda x: [np.pad(x, (1, 2), mode) for mode in ("edge", "reflect", "wrap", "symmetric")], None),
    "moves": ("3,4", lambda x: (np.roll(x, 1, 1), np.tile(x, 2), x.repeat(2, 0), np.flip(x), np.triu(x, 1)), None),
    "joins": ("3,4 d2,4", lambda x, y: (np.vstack([x, y]), np.stack([x, -x], -1), np.array([y, y])), "x_0,x_1 y_0,x_1"),
    "products": ("3,3 2,3", lambda x, y: (np.einsum("ii", x), y.dot(x), np.einsum("...j,jk,...k", y, x, y)), None),
    "lists": ("3,4 4", lambda x, y: (np.max([x, -x], 0), np.average(x, 1, abs(y)), *np.broadcast_arrays(x, y)), None),
    "unit_axes": ("1,4 1,1", lambda x, y: x * y, "x_0,x_1 x_0,1"),
    "branch": ("3,6", lambda x: x[:, :4] if x.shape[1] > len(x) else x, "x_0,x_1; x_1 >= x_0 + 1; x_1 >= 4"),
    "python_float": ("3,4", lambda x: x * np.float32(1 / np.sqrt(x.shape[1])), "x_0,4"),
    "constants": ("3,4", lambda x: x * np.linspace(0, 1, x.shape[1]) + np.sinc(np.arange(4)), "x_0,4"),
    "checks_types": ("3", lambda x: x if isinstance(x, np.ndarray) and isinstance(x.size, int) else -x, "x_0"),
}


def drawn(rng, shape, dtype, below=3):
    if np.dtype(dtype).kind in "iub":
        return rng.integers(0, 2 if np.dtype(dtype).kind == "b" else below, shape).astype(dtype)
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def example(operands):
    rng, found = np.random.default_rng(0), re.findall(r"([a-z]?)([\d,]+)", operands)
    arrays = [drawn(rng, tuple(map(int, shape.split(","))), DTYPES[dtype]) for dtype, shape in found]
    return dict(zip("xyz", arrays, strict=False))


def flat(reference):
    def function(*arrays):
        result = reference(*arrays)
        return [] if result is None else list(result) if isinstance(result, tuple | list) else [result]

    return function


def summary(traced):
    shapes = (
        ",".join(map(str, each["shape"])).replace(" ", "") + (f"<{each['below']}" if "below" in each else "")
        for each in traced.operands.values()
    )
    return "; ".join([" ".join(shapes), *traced.conditions])


def other_arguments(traced, rng):
    """Of lengths that meet the conditions."""
    for _ in range(1000):
        lengths = {name: int(rng.integers(1, 2 * n + 2)) for name, n in traced.lengths.items()}
        if all(eval(condition, dict(lengths)) for condition in traced.conditions):
            return [
                drawn(
                    rng,
                    [eval(str(n), lengths) for n in each["shape"]],
                    each["dtype"],
                    eval(str(each.get("below", 3)), lengths),
                )
                for each in traced.operands.values()
            ]
    raise AssertionError(f"nothing meets {traced.conditions}")


def assert_agrees(reference, arguments, traced, others=2):
    dtype = dtype_of(next(iter(arguments.values())))
    data = {"op": "traced", "summary": "a trace", "operands": traced.operands, "formula": traced.formula}
    data |= {"dtypes": [dtype.name], "tables": {name: packed_table(x) for name, x in traced.tables.items()}}
    data |= {"domain": {"all": traced.conditions}} if traced.conditions else {}
    spec = Registry([Document(Path("traced.yaml"), data, {(): 1})], builtin_specs())["traced"]
    rng = np.random.default_rng(1)
    for arrays in [list(arguments.values()), *(other_arguments(traced, rng) for _ in range(others))]:
        got = Evaluation(spec, dtype, [x.copy() for x in arrays], {}).rounded_once()
        copies = [x.copy() for x in arrays]
        expected = flat(reference)(*copies) or copies[:1]
        for x, y in zip(got, map(np.asarray, expected), strict=True):
            assert (x.dtype, x.shape) == (y.dtype, y.shape), traced.formula
            limit = 5e-2 if dtype.bits == 16 else 1e-4
            np.testing.assert_allclose(x.astype(float), y.astype(float), limit, limit, err_msg=traced.formula)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_formula_agrees_with_the_reference(name):
    operands, reference, expected = REFERENCES[name]
    arguments = example(operands)
    traced = trace(flat(reference), arguments, {})
    assert expected in (None, summary(traced))
    assert traced.lengths, "every dimension was fixed"
    assert all(np.array_equal(x, arguments[key]) for key, x in example(operands).items())
    assert_agrees(reference, arguments, traced)


def test_a_formula_reads_as_the_reference_does():
    def reference(x, t1):
        np.exp(x)
        centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
        return [centred * centred * t1]

    traced = trace(reference, {"x": np.ones((2, 3), np.float32), "t1": np.ones(3, np.float16)}, {})
    assert traced.formula == "t1_ = x - sum(x, axis=1, keepdims=True) / x_1\nreturn t1_ * t1_ * astype(t1, float32)\n"
    assert traced.lengths == {"x_0": 2, "x_1": 3}


def test_writes_come_after_the_reads_of_first_values():
    formula = trace(flat(updates_arguments), example("4 4"), {}).formula
    assert formula.splitlines()[-3:] == ["assign(x, t1)", "assign(y, t3)", "return t3, x, t2"]


def test_an_ignored_index_is_a_sentinel():
    arguments = {"x": np.ones(5, np.float32), "y": np.array([1, -100, 4])}
    traced = trace(lambda x, y: [x[np.where(y == -100, 0, y)]], arguments, {})
    assert traced.operands["y"] == {"shape": ["y_0"], "dtype": "int64", "below": "x_0", "sentinel": -100}


def stale_view(x):
    y = x + 1
    flattened = y.reshape(-1)
    flattened += 1
    return y


@pytest.mark.parametrize(
    ("reference", "cause", "source"),
    [
        (lambda x: x if x.sum() > 0 else -x, "needs an array's values", "x.sum() > 0"),
        (lambda x: x[x > 0], "what a mask selects", "x[x > 0]"),
        (lambda x: x[x > 0].max(), "what a mask selects", "x[x > 0].max()"),
        (lambda x: np.fft.fft(x), "cannot trace fft", "np.fft.fft(x)"),
        (lambda x: special.j0(x), "cannot trace j0", "special.j0(x)"),
        (lambda x: x.view(np.int32), "ndarray.view", "x.view"),
        (lambda x: np.sum(x, initial=1), "cannot trace sum", "initial=1"),
        (lambda x: x * np.random.rand(3), "np.random.rand is random", "np.random.rand(3)"),
        (lambda x: x * np.random.default_rng().random(), "is random", "default_rng()"),
        (stale_view, "after a write", ""),
    ],
)
def test_what_no_formula_can_say_is_named_with_its_line(reference, cause, source):
    with pytest.raises(Untraceable, match=re.escape(cause)) as raised:
        trace(flat(reference), example("2,3"), {})
    assert not source or re.search(rf"test_numpy_tracer.py:\d+: .*{re.escape(source)}", str(raised.value))


def test_tracing_leaves_the_libraries_and_the_references_globals_as_they_were():
    before = [np.arange, np.asarray, math.sqrt, softmax, sys.getprofile()]
    with pytest.raises(Untraceable):
        trace(lambda x: [float(softmax(x)[0] / len(x))], example("3"), {})
    assert [np.arange, np.asarray, math.sqrt, softmax, sys.getprofile()] == before
    assert len is builtins.len


def test_what_a_reference_caches_while_it_is_traced_still_works():
    mask = lru_cache(lambda n: np.tril(np.ones((n, n), np.float32)))
    for _ in range(2):
        traced = trace(lambda x: [x @ mask(x.shape[1])], arguments := example("2,3"), {})
        assert summary(traced) == "x_0,3"
        assert_agrees(lambda x: x @ mask(x.shape[1]), arguments, traced)


def test_in_float64_undoes_narrowing_but_not_quantization():
    def reference(x):
        total = np.zeros(len(x), np.float32)
        total += np.where(x > 0, x, 0).astype("float16") + np.asarray(x, np.float32)
        return total, x.sum(dtype=np.float32).astype(ml_dtypes.bfloat16), x.astype(ml_dtypes.float8_e4m3fn)

    x = np.array([0.1, 1 / 3])
    with in_float64():
        total, whole, stored = reference(widened(x))
    assert (total.tolist(), float(whole), stored.dtype) == ((2 * x).tolist(), x.sum(), ml_dtypes.float8_e4m3fn)


def test_a_reference_may_close_over_a_name_that_is_not_set_yet():
    def reference(x, is_scaled=False):
        return x * scale if is_scaled else -x

    assert Subject(reference, reference, [np.ones(3)]).traced().formula == "return -x\n"
    scale = 2
