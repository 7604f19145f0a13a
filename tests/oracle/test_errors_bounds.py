"""The first-order bound holds every legal evaluation, and rounding sites admit the usual kernels and no others."""

import os
from random import Random

import legal
import numpy as np
import pytest
from legal_trials import KINDS, RANDOM, SPECS, modes_of, operands, program_of, random_operands
from membership import assert_accepted
from opconform.oracle import assert_conforms, evaluate
from opconform.oracle.arguments import evaluation_of
from opconform.oracle.comparison import compare_all
from opconform.oracle.errors.first_order import FirstOrder
from opconform.oracle.intervals.bounds import Unjudged
from opconform.oracle.verdict import refuses_zero_and_twice, verdict
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32
from opconform.spec.loading.registry import load_specs
from opconform.spec.relaxations import Relaxations
from programs import evaluation_of_program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_half = pytest.mark.parametrize("dtype", [FLOAT16, DTYPES["bfloat16"]], ids=str)
each_narrow_float = pytest.mark.parametrize("dtype", [FLOAT16, DTYPES["bfloat16"], FLOAT32], ids=str)
each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("SOUNDNESS_SEEDS", "1"))))

LAYERS = (
    "attention", "softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm", "rope", "gelu", "silu", "while_loop",
    "if_else", "csr_arithmetic", "csr_while", "csr_matvec", "assign_then_read", "scatter_then_read", "write_order",
)  # fmt: skip
FOR_ANY_SHAPE = (
    "t = x * y; return t - t, t / (t + v), (t + v) - t",
    "t = x * y; return where(t > v, t, v) - t, floor(t) - t, t % v, t ** 2, abs(t) ** v",
    "t = x + y; return tanh(t) - t, erf(t) * t, sigmoid(t) - t / 4, log(t * t), rsqrt(t * t) * t, exp(t) - t",
    "t = astype(x * y, float64); u = t * t - sum(t); return astype(u, dtype) - v, u, astype(t, dtype) - x * y",
    "t = x * y; return astype(astype(t, float16), dtype) - t, astype(astype(t, float32) / 3, dtype) * 3 - t",
    "t = x * y; assign(v, t); return v - t",
    "i = count\nwhile i > 0:\n    x = x * y - x\n    i = i - 1\nreturn x, x + s",
    "t = x * y; return t - mean(t), t / sum(t)",
)
FORMULAS = (
    *FOR_ANY_SHAPE,
    "t = x / y; return t - max(t), t * min(t, axis=0), maximum(t, v) - t, abs(t) - t",
    "t = x * y; return var(t) - mean(t * t), cumulative_sum(t, axis=0) - t, sum(t) / n",
    "t = x * y; u = identity(t); scatter_add(u, ids, t); assign_mul(v, u); return u - t, v + t",
    "t = x * y; u = identity(t); scatter_update(u, ids, t + v); scatter_max(t, ids, u); return u - t, t[ids]",
    "t = x * s; return (t @ t.mT) @ y - t, t[0] @ t[0], t.T * 0.1",
)


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype.numpy) for shape in shapes]


def wide(*arrays):
    return [x.astype(np.float32) for x in arrays]


def assert_refused(op, inputs, result, **keywords):
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms(op, inputs, result, **keywords)


def flash_attention(q, k, v):
    scores = np.matmul(*wide(q, k.T)) / np.float32(np.sqrt(q.shape[-1]))
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (np.matmul(*wide(weights.astype(v.dtype), v)) / weights.sum(-1, keepdims=True)).astype(v.dtype)


@pytest.fixture(scope="module")
def long_attention():
    inputs = normal(DTYPES["bfloat16"], (8, 128), (4096, 128), (4096, 32))
    return inputs, flash_attention(*inputs)


def test_attention_over_4096_keys_is_accepted_conclusively(long_attention):
    assert_conforms("attention", *long_attention)


@pytest.mark.parametrize("factor", [0, 2])
@pytest.mark.power
def test_zero_and_twice_the_answer_are_refused_for_attention_over_4096_keys(long_attention, factor):
    inputs, result = long_attention
    with pytest.raises(AssertionError, match="times what rounding can make them"):
        assert_conforms("attention", inputs, (result * factor).astype(result.dtype))


@each_narrow_float
@pytest.mark.parametrize("scale", [1, 4])
def test_a_single_key_gives_its_value(dtype, scale):
    q, k, v = normal(dtype, (4, 64), (1, 64), (1, 8))
    inputs, result = [(q * scale).astype(dtype.numpy), k, v], np.repeat(v, 4, 0)
    assert_conforms("attention", inputs, result)
    # In float32 a kernel may take the weight from a log-sum-exp, whose rounding grows with the score.
    off = dtype.eps * (8 if dtype.bits == 16 else 160)
    for factor in (1 - off, 1 + off):
        assert_refused("attention", inputs, (result.astype(float) * factor).astype(dtype.numpy))


def weighings(rng, errors):
    """Random weights, those that no error can cancel under, and each of some elements alone."""
    yield from (rng.normal(size=errors.shape), np.sign(errors), np.sign(errors) * 8 ** rng.normal(size=errors.shape))
    for index in rng.permutation(errors.size)[:3]:
        yield np.arange(errors.size).reshape(errors.shape) == index


def bounded_sums(random, spec, program, dtype, kind):
    """Asserts that weighted errors of legal evaluations are within reach, and returns how many had a finite one."""
    mode, flushes = random.choice((*modes_of(dtype), "fused")), random.random() < 0.2
    is_precise = mode == "fused" and random.random() < 0.25
    relaxations = Relaxations(frozenset(["flush_subnormals"] * flushes), mode=mode, is_precise=is_precise)
    inputs, rng, count = operands(random, spec, program, kind), np.random.default_rng(random.getrandbits(32)), 0
    try:
        bound = FirstOrder(evaluation_of_program(spec, program, inputs, relaxations).trace())
    except Unjudged:
        return 0
    got = legal.Legal(program, mode, flushes, random, is_precise).run(inputs)
    for slot, step in bound.trace.outputs.items():
        errors = got[slot].astype(float) - step.value
        is_number = np.isfinite(errors)
        for weights in weighings(rng, errors):
            weights = np.where(is_number, weights, 0.0)
            total, reach = np.sum(weights * errors, where=is_number), bound.reach(step, weights)
            assert abs(total) <= reach, (slot, kind, relaxations, program.formula, weights, inputs)
            count += 0 < reach < np.inf
    return count


@each_seed
@each_narrow_float
def test_no_weighted_error_of_a_legal_evaluation_is_past_the_reach(dtype, seed):
    random, count = Random(f"{dtype} {seed}"), 0
    programs = [(RANDOM, program_of(code, dtype)) for code in FORMULAS]
    for spec in (SPECS[name] for name in LAYERS if dtype in SPECS[name].dtypes):
        attrs = random.choice(list(spec.formula.variants(dtype, spec.defaults)))
        programs.append((spec, spec.formula.program(dtype, attrs)))
    for spec, program in programs:
        count += sum(bounded_sums(random, spec, program, dtype, kind) for kind in ("ordinary", random.choice(KINDS)))
    assert count > 300


@pytest.mark.parametrize("code", FOR_ANY_SHAPE)
@pytest.mark.parametrize(
    ("shape", "value"), [((), 1.3), ((0,), 1), ((2, 0), 1), ((2,), np.nan), ((2,), np.inf), ((2,), 0)]
)
def test_the_bound_takes_scalars_empty_arrays_and_special_values(code, shape, value):
    inputs = [*(np.full(shape, x, np.float16) for x in (value, 0.7, 3)), *random_operands(FLOAT16, 1)[3:]]
    program = program_of(code, FLOAT16)
    evaluation = evaluation_of_program(RANDOM, program, inputs, Relaxations(mode="fused"))
    got = legal.Legal(program, "fused", False, Random(0)).run(inputs)
    assert verdict(evaluation, got, is_thorough=True).conforms
    if 0 in shape or np.isnan(value):
        assert not refuses_zero_and_twice(evaluation, None)


@pytest.mark.parametrize(
    ("dtype", "code", "given", "result", "allows"),
    [
        (FLOAT32, "where(x > 0, y * y, v * v)", (1e-40, 1.1, 3), 9, ["flush_subnormals"]),
        (FLOAT32, "where(x > 0, y * y, 1 / astype(n, dtype)) - v", (-1, 1.1, 1), 2.0**-22, []),
        (
            FLOAT32,
            "where(x > 0, y * y, astype(astype(v, float16), dtype))",
            (-1, 1.1, 2.0**-20),
            0,
            ["flush_subnormals"],
        ),
    ],
)
def test_the_bound_follows_a_value_that_needs_no_rounding_and_may_still_move(dtype, code, given, result, allows):
    result = np.array([result], dtype.numpy)
    assert_accepted("random_program", random_operands(dtype, *given), result, variant=code, allows=allows)


def normalised(x):
    (x,) = wide(x)
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + np.float32(1e-6))


@each_half
def test_llamas_norm_passes_unless_the_kernel_says_that_it_keeps_float32(dtype):
    x, weight = inputs = normal(dtype, (8, 256), (256,))
    llamas = weight * normalised(x).astype(dtype.numpy)
    assert_conforms("rms_norm", inputs, llamas)
    assert_refused("rms_norm", inputs, llamas, intermediates="float32")
    assert_conforms("rms_norm", inputs, (wide(weight)[0] * normalised(x)).astype(dtype.numpy), intermediates="float32")


@each_half
@pytest.mark.parametrize("narrow", ["sum", "each statistic"])
def test_a_norm_with_statistics_in_16_bits_fails(dtype, narrow):
    x, weight = inputs = normal(dtype, (64, 256), (256,))
    squares = x * x
    total = squares.cumsum(-1, dtype.numpy)[:, -1:] if narrow == "sum" else wide(squares)[0].sum(-1, keepdims=True)
    root = np.sqrt((total / 256 + 1e-6).astype(dtype.numpy))
    assert_refused("rms_norm", inputs, x * np.reciprocal(root) * weight)


@each_narrow_float
def test_a_softmax_gradient_may_be_distributed(dtype):
    scores, upstream = normal(dtype, (64, 2), (64, 2))
    p = evaluate("softmax", (scores * 4).astype(dtype.numpy))
    inputs, code = random_operands(dtype, p, upstream), "x * (y - sum(x * y, axis=-1, keepdims=True))"
    inputs[-1] = inputs[-1][:64]
    terms = p * upstream
    assert_accepted("random_program", inputs, terms - p * terms.sum(-1, keepdims=True), variant=code)
    assert_refused("random_program", inputs, terms, variant=code)


def test_the_textbook_variance_still_fails():
    x = normal(FLOAT32, 16)[0] + np.float32(1000)
    inputs, code = random_operands(FLOAT32, x), "d = x - mean(x); return mean(d * d)"
    assert_conforms("random_program", inputs, np.var(x), variant=code)
    assert_refused("random_program", inputs, np.mean(x * x) - x.mean() ** 2, variant=code)


@each_narrow_float
def test_a_formula_of_elementwise_arithmetic_may_not_be_regrouped(dtype):
    x, y = normal(dtype, 256, 256)
    v = (y.astype(float) * (1 + 4 * dtype.eps)).astype(dtype.numpy)
    inputs = random_operands(dtype, x, y, v)
    assert_accepted("random_program", inputs, x * (y - v), variant="x * (y - v)")
    assert_refused("random_program", inputs, x * y - x * v, variant="x * (y - v)")


CANCELLING = """
op: cancelling
operands: {x: [...], y: [...]}
dtypes: [float]
formula: |
  t = tanh(x) * y * y * y * y * y * y * y * y
  return t - t, -x
"""


@pytest.mark.parametrize("size", [10, 20_000])
def test_one_element_past_the_bound_is_found_among_many(project, size):
    spec, (x, y) = load_specs([project.write("ops.yaml", CANCELLING)])["cancelling"], np.full((2, size), 1.01, "f2")
    evaluation = evaluation_of(spec, [x, y], {}, Relaxations(mode="fused"))
    got = dict(zip((result.slot for result in evaluation.results), (np.zeros_like(x), -x), strict=True))
    assert verdict(evaluation, got).conforms
    got[evaluation.results[0].slot][7] = 5 * FLOAT16.eps
    assert compare_all(evaluation, got).conforms
    assert [miss.index for miss in verdict(evaluation, got).misses] == [7]
