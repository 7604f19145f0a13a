"""A program's accepted sets hold every legal evaluation, and little else; `evaluate` gives its true value."""

from random import Random

import legal
import numpy as np
import pytest
from exact import floats
from legal_programs import Exact
from legal_trials import (
    KINDS,
    RANDOM,
    SPECS,
    escaped,
    intermediate_bounds,
    judged,
    misses,
    operands,
    program_of,
    random_operands,
)
from membership import assert_accepted
from opconform.oracle import evaluate
from opconform.spec.dtypes import DTYPES, FLOAT32, GROUPS, dtype_of
from opconform.spec.formulas.random_code import random_code
from opconform.spec.relaxations import Relaxations
from programs import evaluation_of_program

each_float = pytest.mark.parametrize("dtype", GROUPS["float"], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETIC = (
    "fused_sum_chain", "fused_sqrt_chain", "tempting_rewrites", "augmented_tensor_tensor", "augmented_number_tensor",
    "augmented_number_number", "while_loop", "if_else", "csr_arithmetic", "csr_while", "csr_matvec", "csr_sum",
    "assign_then_read", "scatter_then_read", "scatter_nd_then_read", "write_order", "random_program",
)  # fmt: skip
EXPRESSIONS = (
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / {b}", "{a} * {b} - {c}", "{a} % {b}", "{a} // {b}", "{a} ** {b}",
    "{a} ** 2", "square({a})", "sqrt({a})", "reciprocal({a})", "floor({a})", "round({a})", "-{a}", "{a} * s",
    "{a} + 0.1", "{a} - 1", "{a} / 3", "where({a} < {b}, {a}, {c})", "where({a} == {b}, {c}, 1)",
    "astype({a} >= {b}, dtype)", "astype(astype({a}, int32), dtype)", "astype(astype({a}, float16), dtype)",
    "astype(astype({a}, float64) * astype({b}, float64), dtype)", "astype(astype({a}, float32) / 7, dtype)",
    "{a} - sum({b}, axis=0)", "{a} - sum({b}, axis=0) / n", "0 * {a} + sum({b}, axis=-1, keepdims=True)", "{a}[ids]",
)  # fmt: skip
SCATTERS = ("add", "sub", "mul", "div", "max", "min", "update")
REWRITES = {
    "(x + y) - y": "x", "(x + y) + v": "x + (y + v)", "x * y + x * v": "x * (y + v)", "x * (y - v)": "x * y - x * v",
    "(x * y) * v": "x * (y * v)", "(x * y) / y": "x", "x / y": "x * (1 / y)", "x / 3": "x * (1 / 3)",
    "(x / y) / v": "x / (y * v)", "1 / (1 / x)": "x", "x / v + y / v": "(x + y) / v", "x * 0": "where(x > 0, 0, 0)",
    "x - x": "where(x > 0, 0, 0)", "x / x": "where(x > 0, 1, 1)", "-(x - y)": "y - x", "sqrt(x) * sqrt(x)": "x",
    "x * x - y * y": "(x + y) * (x - y)", "(x + 1) + 2": "x + 3", "x ** 4": "square(x * x)", "x ** 0.5": "sqrt(x)",
    "sum(x * s)": "sum(x) * s", "sum(x + y)": "sum(x) + sum(y)", "x - y > 0": "x > y", "not x < y": "x >= y",
}  # fmt: skip
TRUE_VALUES = (
    "return (x + y) - y, x * y - v * v, (x * y) / y, x / y - v, x * 0, -(x - x), x + 0.1",
    "return floor(x * y), round(x - y), (x + v) % y, (x - v) // y, floor(x / 3 * 3), x % (x / 3), (x + y) ** 2",
    "return (x + y) - y == x, where(x * y < v, x + y, -v), astype(astype(x / 3, float16), dtype)",
    "t = x * y; scatter_add(t, ids, x / 3); u = x + y; scatter_mul(u, ids, v - y); return t + 1, u",
    "t = x * y; scatter_update(t, ids, x + v); scatter_max(t, ids, y / 3); return t - x + 0",
    "if (sum(x) + s) - s == sum(x):\n    y = y * v\nreturn y + 0",
)


def programs_of(spec, dtype):
    return [spec.formula.program(dtype, attrs) for attrs in spec.formula.variants(dtype, spec.defaults)]


def every_op_code(random):
    """Each value is returned, so that a later op cannot hide a wrong set."""
    names, lines = ["x", "y", "v"], []
    for at in range(random.randint(2, 5)):
        chosen = {letter: random.choice((names[-1], random.choice(names))) for letter in "abc"}
        if random.random() < 0.2:
            lines += [
                f"t{at} = identity({chosen['a']})",
                f"scatter_{random.choice(SCATTERS)}(t{at}, ids, {chosen['b']})",
            ]
        else:
            lines.append(f"t{at} = {random.choice(EXPRESSIONS).format(**chosen)}")
        names.append(f"t{at}")
    return "\n".join([*lines, f"return {', '.join(names[3:])}"])


def judged_evaluations(random, spec, program, dtype, evaluations=2):
    """Asserts that they are accepted, in some mode and on some kind of data, and returns how many elements they had."""
    mode = random.choice(("eager", "fused", "fused", "low_precision" if dtype is FLOAT32 else "fused"))
    flushes = random.random() < 0.25
    inputs = operands(random, spec, program, random.choice(KINDS), random.choice(((), (3,), (3,))))
    return judged(random, spec, program, inputs, mode, flushes, evaluations)


def judged_rewrite(random, code, rewritten, dtype):
    mode = random.choice(("graph", "fused", "low_precision" if dtype is FLOAT32 else "fused"))
    flushes, program = random.random() < 0.25, program_of(code, dtype)
    inputs = operands(random, RANDOM, program, random.choice(KINDS), (6,))
    relaxations = Relaxations(frozenset(["fast_math", *["flush_subnormals"] * flushes]), mode=mode)
    got = legal.Legal(program_of(rewritten, dtype), mode, flushes, random).run(inputs)
    found = misses(evaluation_of_program(RANDOM, program, inputs, relaxations), got)
    assert not found, (found, dtype, mode, flushes, code, inputs)


def check_true_values(op, program, inputs):
    expected = Exact(program).run(inputs)
    got = evaluate(op, *inputs, **program.attributes)
    for at, x in enumerate(got if len(program.outputs) > 1 else [got]):
        true = expected[0, program.label(at), ""]
        assert (x.dtype, x.shape) == (true.dtype, true.shape)
        assert repr(floats(x)) == repr(floats(true)), (at, floats(x), floats(true), inputs)


def accepted_ends(op, inputs, mode, **attrs):
    spec = SPECS[op]
    program = spec.formula.program(dtype_of(inputs[0]), attrs)
    x = evaluation_of_program(spec, program, inputs, Relaxations(mode=mode)).results[0].choices[-1]
    return x.low, x.high


def builtin_programs(dtype):
    for spec in map(SPECS.get, ARITHMETIC):
        if dtype in spec.dtypes:
            yield from ((spec, program) for program in programs_of(spec, dtype))


@each_float
def test_legal_evaluations_of_the_builtin_formulas_are_accepted(dtype):
    random = Random(dtype.name)
    assert sum(judged_evaluations(random, *pair, dtype, evaluations=1) for pair in builtin_programs(dtype)) > 500


@each_float
def test_legal_evaluations_of_random_formulas_are_accepted(dtype):
    random = Random(dtype.name)
    codes = [every_op_code(random) for _ in range(50)] + [random_code(random.choice, dtype) for _ in range(6)]
    assert sum(judged_evaluations(random, RANDOM, program_of(code, dtype), dtype) for code in codes) > 1500


@each_float
def test_algebra_is_accepted_under_fast_math(dtype):
    random = Random(dtype.name)
    for code, rewritten in REWRITES.items():
        judged_rewrite(random, code, rewritten, dtype)


@pytest.mark.parametrize(
    ("dtype", "code", "given", "result", "relaxations"),
    [
        ("float32", "x % y - y", (-(2.0**-80),), -(2.0**-80), {}),
        ("float16", "x // y", (2312, 9), 257, {}),
        ("float32", "x // y", (2312, 9), 257, {"mode": "low_precision"}),
        ("float32", "x * y", (2.0**-126, 1 - 2**-24), 0, {"mode": "eager", "allows": ["flush_subnormals"]}),
        ("float64", "x * y", (2.0**-1022, 1 - 2**-53), 0, {"mode": "eager", "allows": ["flush_subnormals"]}),
        ("float16", "(x / y) / v", (1000, 300, 300), 0, {"allows": ["fast_math"]}),
        ("float32", "(x + y) + v", (0.5, 0.5, 2**23), 2**23, {"allows": ["fast_math"]}),
        ("float32", "astype(sqrt((x + y) - x - y * 1.5) * 0, int32) + 1", (1, 2**-24 + 2**-47), 1, {"mode": "eager"}),
    ],
)
def test_rare_legal_results_are_accepted(dtype, code, given, result, relaxations):
    inputs = random_operands(DTYPES[dtype], *given)
    result = np.array(result, DTYPES[dtype].numpy if "int32" not in code else np.int32).reshape(inputs[0].shape)
    assert_accepted("random_program", inputs, result, variant=code, **relaxations)


@pytest.mark.parametrize(
    ("code", "given"),
    [
        ("(x - y) ** 2", (1, 2.0**-60)),
        ("(x + y) ** 2", (8, 2.0**-60)),
        ("(x * y) ** v", (2.0**-100, 2.0**-100, 3)),
        ("x * y / v + 0", (2.0**-120, 2.0**-120, 1)),
        ("x / y - v", (1, 3, 1 / 3)),
        ("x * y / v", (2.0**-100, 2.0**-100, 3)),
        ("x - sum(x) / n", ([7, -7.001, 1e-3, 3],)),
    ],
)
def test_values_between_the_ends_of_a_range_are_covered(code, given):
    """The limits in ULP jump at zero, at one and at each power of two, so the ends alone do not decide."""
    random, program, inputs = Random(code), program_of(code, FLOAT32), random_operands(FLOAT32, *given)
    bounds = intermediate_bounds(evaluation_of_program(RANDOM, program, inputs, Relaxations(mode="fused")))
    for _ in range(60):
        run = legal.Legal(program, "fused", False, random)
        run.run(inputs)
        assert not list(escaped(bounds, run.values))


def between_one_and_two(dtype, count):
    return list(np.random.default_rng(1).uniform(1, 2, (count, 4096)).astype(dtype.numpy))


def test_a_fused_root_and_sum_leave_at_most_four_ulp():
    low, high = accepted_ends("fused_sqrt_chain", between_one_and_two(FLOAT32, 2), "fused")
    widths = (high - low) / 2.0**-22
    assert 3 <= widths.mean() <= 3.5
    assert widths.max() <= 4


@each_float
@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_chain_of_correctly_rounded_ops_has_one_answer(dtype, mode):
    x, y, v = between_one_and_two(dtype, 3)
    code = "floor(64 * sqrt(x / y + v * v)) - reciprocal(x) % y"
    low, high = accepted_ends("random_program", random_operands(dtype, x, y, v), mode, variant=code)
    expected = np.floor(dtype.numpy.type(64) * np.sqrt(x / y + v * v)) - np.reciprocal(x) % y
    assert floats(low) == floats(high) == floats(expected)


@pytest.mark.parametrize("code", ["square(sqrt(x) + y)", "sqrt(x / 3)"])
def test_a_certain_nan_stays_certain(code):
    low, high = accepted_ends("random_program", random_operands(FLOAT32, [-1, 2]), "fused", variant=code)
    assert np.isnan([low[0], high[0]]).all()


def test_a_float16_intermediate_needs_low_precision():
    x, y = between_one_and_two(FLOAT32, 2)
    narrow = -(y + np.sqrt(x).astype(np.float16))
    assert_accepted("fused_sqrt_chain", [x, y], narrow, mode="low_precision")
    with pytest.raises(AssertionError, match='would pass with "mode": "low_precision"'):
        assert_accepted("fused_sqrt_chain", [x, y], narrow, mode="fused")


@each_float
def test_whole_numbers_have_one_answer_even_when_fused(dtype):
    x, y, z = np.random.default_rng(1).integers(0, 3, (3, 20)).astype(dtype.numpy)
    low, high = accepted_ends("fused_sum_chain", [x, y, z], "fused")
    assert floats(low) == floats(high)


def test_the_room_for_a_running_mean_does_not_admit_the_textbook_variance():
    x = between_one_and_two(FLOAT32, 1)[0][:16] + np.float32(1000)
    code = "d = x - sum(x) / n; return sum(d * d) / n"
    assert_accepted("random_program", random_operands(FLOAT32, x), np.var(x), variant=code)
    with pytest.raises(AssertionError):
        assert_accepted("random_program", random_operands(FLOAT32, x), np.mean(x * x) - x.mean() ** 2, variant=code)


@each_float
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (5,)], ids=str)
def test_evaluate_rounds_a_composite_once(dtype, shape):
    random = Random(dtype.name)
    for spec in map(SPECS.get, ("fused_sum_chain", "fused_sqrt_chain")):
        (program,) = programs_of(spec, dtype)
        for kind in KINDS:
            check_true_values(spec.name, program, operands(random, spec, program, kind, shape))


@each_float
@pytest.mark.parametrize("code", TRUE_VALUES)
def test_evaluate_is_exact_through_every_kind_of_node(dtype, code):
    random, program = Random(dtype.name), program_of(code, dtype)
    for kind in KINDS:
        check_true_values(RANDOM.name, program, operands(random, RANDOM, program, kind))
