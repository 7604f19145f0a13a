"""Legal evaluations of elementary functions, statistics and matrix products are inside the intervals.

`SOUNDNESS_SEEDS=50 pytest tests/oracle/test_network_soundness.py` searches further.
"""

import os
from random import Random

import numpy as np
import pytest
from legal_programs import Exact
from legal_trials import KINDS, RANDOM, SPECS, judged, modes_of, operands, program_of, random_operands, values
from membership import assert_accepted
from opconform.oracle import evaluate
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64, GROUPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("SOUNDNESS_SEEDS", "1"))))
each_dtype_and_mode = pytest.mark.parametrize(
    ("dtype", "mode"), [(dtype, mode) for dtype in GROUPS["float"] for mode in modes_of(dtype)], ids=str
)

NETWORK = {
    "softmax": [{}, {"axis": 0}],
    "log_softmax": [{}, {"axis": 0}],
    "logsumexp": [{}, {"keepdims": True}],
    "layer_norm": [{}, {"eps": 0.01}],
    "rms_norm": [{}, {"eps": 0.01}],
    "rope": [{}, {"interleaved": True}],
    "attention": [{}, {"causal": True}],
    "gelu": [{}, {"approximate": "tanh"}],
    "silu": [{}],
}
EXPRESSIONS = (
    "exp({a})", "exp(-abs({a}))", "log({a})", "log(abs({a}))", "tanh({a})", "erf({a})", "rsqrt({a})", "sigmoid({a})",
    "rsqrt({a} * {a} + 0.01)", "maximum({a}, {b})", "minimum({a}, 0)", "abs({a})", "where(isinf({a}), {b}, {a})",
    "{a} @ ({b}.mT @ {c})", "({a} @ {b}.T) @ {c}", "{a} * ({b}[0] @ {c}[0])", "{a} * ({b} @ {c}[0])[:, None]",
    "{a} - max({b}, axis=0)", "{a} * min({b})", "{a} - mean({b}, axis=0)", "{a} * mean({b})",
    "{a} * var({b}, axis=0)", "{a} / var({b}, correction=1)", "cumulative_sum({a}, axis=0)",
    "cumulative_sum({a}, include_initial=True)[:, 1:]", "reshape(transpose({a}, (1, 0)), (n, -1))",
    "concat([split({a}, 2, axis=1)[1], split({b}, 2, axis=1)[0]], axis=1)",
    "where(arange(n)[:, None] > 0, {a}, -inf)", "{a} + {b}", "{a} * {b}", "{a} / {b}",
)  # fmt: skip
FOLDS = "return sum({x}), mean({x}), var({x}), var({x}, correction=1), max({x}), {x} @ y, cumulative_sum({x})[-1]"


def network_programs(dtype):
    for name, choices in NETWORK.items():
        spec = SPECS[name]
        yield from ((spec, spec.formula.program(dtype, {**spec.defaults, **attrs})) for attrs in choices)


def random_code(random):
    """Each value is returned, so that a later op cannot hide a wrong set."""
    names, lines = ["x", "y", "v"], []
    for at in range(random.randint(2, 4)):
        chosen = {letter: random.choice((names[-1], random.choice(names))) for letter in "abc"}
        lines.append(f"t{at} = {random.choice(EXPRESSIONS).format(**chosen)}")
        names.append(f"t{at}")
    return "\n".join([*lines, f"return {', '.join(names[3:])}"])


@each_seed
@each_dtype_and_mode
def test_legal_evaluations_of_the_network_formulas_are_accepted(dtype, mode, seed):
    random, elements = Random(f"{dtype} {mode} {seed}"), 0
    for spec, program in network_programs(dtype):
        for kind in ("ordinary", random.choice(KINDS[1:])):
            inputs = operands(random, spec, program, kind, (2,) if "axis" in spec.attrs else random.choice(((), (2,))))
            elements += judged(random, spec, program, inputs, mode, flushes=random.random() < 0.25)
    assert elements > 200


@each_seed
@each_dtype_and_mode
def test_legal_evaluations_of_random_network_formulas_are_accepted(dtype, mode, seed):
    random, elements = Random(f"{dtype} {mode} {seed}"), 0
    for _ in range(25):
        program = program_of(random_code(random), dtype)
        inputs = operands(random, RANDOM, program, random.choice(KINDS), (2,))
        elements += judged(random, RANDOM, program, inputs, mode, flushes=random.random() < 0.25)
    assert elements > 400


@each_seed
@each_dtype_and_mode
def test_legal_folds_of_longer_rows_are_accepted(dtype, mode, seed):
    random = Random(f"{dtype} {mode} {seed}")
    for kind in KINDS:
        x, y = values(random, dtype, kind, (2, random.choice((2, 3, 7, 16))))
        x = random.choice((x, np.abs(x), x * np.array(dtype.eps, dtype.numpy) + x[0], np.full_like(x, x[0])))
        program = program_of(FOLDS.format(x=random.choice(("x", "x", "(x * y)"))), dtype)
        assert judged(random, RANDOM, program, random_operands(dtype, x, y), mode, flushes=random.random() < 0.25)


@each_seed
@pytest.mark.parametrize("dtype", [FLOAT16, DTYPES["bfloat16"]], ids=str)
def test_legal_evaluations_with_float32_intermediates_are_accepted(dtype, seed):
    random, elements = Random(f"{dtype} {seed}"), 0
    drawn = [(RANDOM, program_of(random_code(random), dtype)) for _ in range(15)]
    for spec, program in [*network_programs(dtype), *drawn]:
        inputs = operands(random, spec, program, random.choice(("ordinary", random.choice(KINDS))))
        elements += judged(random, spec, program, inputs, "fused", flushes=random.random() < 0.25, is_precise=True)
    assert elements > 400


@each_seed
@each_dtype_and_mode
def test_legal_attention_is_accepted_where_rounding_leaves_the_weights_open(dtype, mode, seed):
    random, spec = Random(f"{dtype} {mode} {seed}"), SPECS["attention"]
    for causal in (False, True):
        program = spec.formula.program(dtype, {"causal": causal})
        q, k, v = operands(random, spec, program, "ordinary", ())
        q = (q * 2.0 ** (dtype.precision + random.uniform(-3, 1))).astype(dtype.numpy)
        assert judged(random, spec, program, [q, k, v], mode, flushes=random.random() < 0.25, evaluations=3)


@pytest.mark.parametrize("code", ["exp(x / y)", "exp(x * y * v)", "sigmoid(x / y)"])
def test_a_range_of_arguments_holds_what_each_of_its_points_may_give(code):
    """A ULP doubles at a power of two, of the argument or of the result."""
    steps = 1 + FLOAT32.eps / 2 * np.arange(-12, 13)
    centres = np.array([*2.0 ** np.arange(-2, 7), *np.log(2) * np.arange(1, 9)])
    x = np.outer([1, -1], np.outer(centres, steps)).ravel()
    inputs, program = random_operands(FLOAT32, x, 1 + FLOAT32.eps, 1 - FLOAT32.eps), program_of(code, FLOAT32)
    assert judged(Random(code), RANDOM, program, inputs, "fused", evaluations=3)


def test_half_of_the_smallest_float64_is_not_lost_from_a_radius():
    inputs = random_operands(FLOAT64, FLOAT64.smallest_subnormal)
    assert_accepted("random_program", inputs, inputs[0], variant="cumulative_sum(x)", allows=["flush_subnormals"])


def test_the_exact_evaluator_gives_the_true_values_of_the_network_formulas():
    """Or the tests above would say nothing of those formulas."""
    random = Random(0)
    for spec, program in network_programs(FLOAT32):
        inputs = operands(random, spec, program, "ordinary")
        (got,) = Exact(program).run(inputs).values()
        np.testing.assert_allclose(got, evaluate(spec.name, *inputs, **program.attributes), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_evaluate_is_true_past_the_size_for_multiprecision(dtype):
    rng, kind = np.random.default_rng(0), DTYPES[dtype].numpy
    q, k, v = ((rng.standard_normal((n, 64)) * size).astype(kind) for n, size in ((1100, 6), (50, 6), (50, 1)))
    scores = q.astype(float) @ k.astype(float).T / 8
    weights = np.exp(scores - scores.max(1, keepdims=True))
    truth = weights / weights.sum(1, keepdims=True) @ v.astype(float)
    assert np.mean(evaluate("attention", q, k, v) != truth.astype(kind)) < 1e-3
