"""Each derivative rule agrees with differences in multiprecision, and its `pull` is the transpose of its `push`."""

import gc
import math
import weakref
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pytest
from legal_programs import Csr, Exact, boxed, each, reduced
from legal_scalars import multiply, number
from legal_trials import RANDOM, SPECS, program_of
from opconform.oracle.errors.trace import Trace
from opconform.oracle.intervals.nominal import true_result
from opconform.oracle.intervals.rounding import Rounding
from opconform.oracle.references.slopes import SLOPES
from opconform.oracle.references.table import REFERENCES
from opconform.spec.dtypes import FLOAT32
from opconform.spec.primitives import COMPARISONS, PRIMITIVES, SUMMARIES
from opconform.spec.relaxations import Relaxations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def positive(rng, low=1e-3, high=30):
    return np.exp(rng.uniform(np.log(low), np.log(high), 24))


def signed(rng, low=1e-3, high=30):
    return positive(rng, low, high) * rng.choice([-1, 1], 24)


def inside_one(rng):
    return np.tanh(signed(rng, high=6))


def above(least):
    return lambda rng: least + positive(rng)


FUNCTIONS = {
    "negative": (lambda x: -x, signed),
    "add": (lambda x, y: x + y, signed, signed),
    "subtract": (lambda x, y: x - y, signed, signed),
    "multiply": (lambda x, y: x * y, signed, signed),
    "divide": (lambda x, y: x / y, signed, signed),
    "square": (lambda x: x * x, signed),
    "reciprocal": (lambda x: 1 / x, signed),
    "rsqrt": (lambda x: 1 / mpmath.sqrt(x), positive),
    "pow": (mpmath.power, positive, partial(signed, high=8)),
    "remainder": (lambda x, y: x - y * mpmath.floor(x / y), signed, signed),
    "log2": (lambda x: mpmath.log(x, 2), positive),
    "log1p": (mpmath.log1p, above(-1)),
    "acosh": (mpmath.acosh, above(1)),
    "logaddexp": (lambda x, y: mpmath.log(mpmath.exp(x) + mpmath.exp(y)), signed, signed),
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), signed),
    "lgamma": (lambda x: mpmath.loggamma(x).real, signed),
    "igamma": (lambda a, x: mpmath.gammainc(a, 0, x, regularized=True), positive, positive),
    "igammac": (lambda a, x: mpmath.gammainc(a, x, regularized=True), positive, positive),
    "abs": (abs, signed),
    "copysign": (lambda x, y: abs(x) * mpmath.sign(y), signed, signed),
    "maximum": (max, signed, signed),
    "minimum": (min, signed, signed),
    "clip": (lambda x, low, high: max(low, min(x, high)), signed, signed, signed),
    **{name: (getattr(mpmath, name), signed, signed) for name in ("hypot", "atan2")},
    **{name: (getattr(mpmath, name), positive) for name in ("sqrt", "log", "log10")},
    **{name: (getattr(mpmath, name), inside_one) for name in ("asin", "acos", "atanh")},
    **{name: (getattr(mpmath, name), partial(signed, high=9)) for name in ("erf", "erfc")},
    **{name: (getattr(mpmath, name), signed) for name in ("exp", "expm1", "sin", "cos", "tan", "atan")},
    **{name: (getattr(mpmath, name), signed) for name in ("sinh", "cosh", "tanh", "asinh")},
}
"""Each op, and how to draw each of its operands."""


def central_difference(function, point, at):
    with mpmath.workprec(320):
        step = mpmath.mpf(2) ** -80
        ends = (function(*(mpmath.mpf(x) + side * step * (i == at) for i, x in enumerate(point))) for side in (1, -1))
        return float((next(ends) - next(ends)) / (2 * step))


def slopes_at(name, operands):
    slopes = SLOPES[name].of(true_result(SPECS[name], operands), *operands)
    return [np.broadcast_to(slope, operands[0].shape).astype(float) for slope in slopes]


@pytest.mark.parametrize("name", SLOPES)
def test_slopes_agree_with_central_differences(name):
    (function, *draws), rng = FUNCTIONS[name], np.random.default_rng(0)
    operands = [draw(rng) for draw in draws]
    slopes = slopes_at(name, operands)
    assert len(slopes) == len(operands)
    for at, slope in enumerate(slopes):
        expected = [central_difference(function, point, at) for point in zip(*operands, strict=True)]
        np.testing.assert_allclose(slope, expected, rtol=1e-6 if name.startswith("igamma") else 1e-11, atol=1e-60)


@pytest.mark.parametrize(("x", "y"), [(-1.5, 2), (-1.5, 3), (-2, -1), (0, 2), (0, 1), (0, 0), (3, 0)])
def test_the_slope_of_a_whole_power_holds_for_any_base(x, y):
    slope, _ = slopes_at("pow", [np.array([float(x)]), np.array([float(y)])])
    assert slope[0] == pytest.approx(central_difference(lambda base: base**y, [x], 0))


STEP_FUNCTIONS = ("floor", "ceil", "trunc", "round", "floor_divide", "sign", "nextafter")
LOGICAL = ("logical_and", "logical_or", "logical_not")
GIVE_NO_FLOAT = (
    *COMPARISONS, *LOGICAL, "logical_xor", "signbit", "isnan", "isinf", "isfinite", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bitwise_invert", "bitwise_left_shift", "bitwise_right_shift", "size", "arange", "argmax", "argmin",
)  # fmt: skip
TAKE_NO_REAL_FLOAT = ("constant", "table", "ratio", "imag")
GIVE_NO_VALUE = ("while", "if", *SUMMARIES)

SPARSE = "a = csr_from_dense(where(v > 0, x, 0)); return "
LOOP = "i = count\nwhile i > 0:\n    x = x * y + v\n    i = i - 1\nif sum(v) > -99:\n    x = x * x\nreturn x"
MATRIX = [(3, 4)] * 3
CASES = [
    *((code, MATRIX) for code in (
        "x.T, x[1:, ::-2], x[ids], x[1], x[:, None], reshape(x, (2, -1)), take(x, ids, 1)",
        "pad(x, ((1, 0), (0, 2)), s), windows(x, (2, 2), 1, (1, 2)), broadcast_to(x[:1], (2, 3, 4))",
        "take_along_axis(x, ids[:, None]), x + 1",
        "concat([x, y, x], axis=1), split(x, 2, axis=1)[1], split(y, 2, axis=1)[0]",
        "identity(x), positive(x), conj(x), real(x), astype(x, float64), astype(x, float16)",
        "gather_nd(x, ids[:, None]), gather_nd(x, concat([ids[:, None], ids[::-1, None]], axis=1))",
        "t = identity(x); assign(t, y); u = identity(x); assign(u, s); return t, u",
        "t = identity(x); assign_mul(t, y); assign_add(t, s); return t",
        "cumulative_sum(x, axis=0), cumulative_sum(x, axis=1, include_initial=True)",
        "cumulative_sum(x[0]), cumulative_sum(x, axis=-2, include_initial=True)",
        "prod(x - x[0, 0], axis=0), prod(where(v > 0, x, x - x[0]), axis=0), prod(x - x[0], axis=1)",
        SPARSE + "a, csr_copy(a), a.values, csr_to_dense(a)",
        SPARSE + "csr_make(a.indptr, a.indices, a.values * s, a.shape)",
        SPARSE + "csr_matvec(a, y[0]), csr_sum(a), csr_sum(a, axis=0), csr_sum(a, axis=1)",
        LOOP,
    )),
    ("where(v > 0, x, y), where(v > 0, s, x), x * y / v", [(3, 1), (4,), (2, 1, 1)]),
    ("transpose(x, (2, 0, 1)), x.mT", [(3, 2, 4)] * 3),
    ("var(x, axis=1, correction=1)", [(3, 2, 4)] * 3),
    *((f"{op}(x), {op}(x, axis=1), {op}(x, axis=(0, -1), keepdims=True), {op}(x[0, 0, 0])", [(3, 2, 2)] * 3)
      for op in ("sum", "mean", "var", "prod", "max", "min")),
    *(("x @ y", [x, y, ()]) for x, y in (
        ((3,), (3,)), ((3,), (3, 2)), ((2, 3), (3,)), ((2, 3), (3, 4)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)),
        ((2, 1, 2, 3), (3, 3, 1)), ((2, 3), (2, 3, 2)),
    )),
    *((f"t = identity(x); scatter_{kind}(t, ids, y); return t", MATRIX)
      for kind in ("add", "sub", "mul", "div", "max", "min", "update")),
    *((f"t = x - x[0]; scatter_{kind}(t, ids, y); return t", MATRIX) for kind in ("mul", "div")),
    ("t = identity(x); scatter_mul(t, ids, y - y[0]); return t", MATRIX),
    *((f"t = identity(x); scatter_nd_{kind}(t, ids[:, None], y); return t", MATRIX)
      for kind in ("add", "sub", "update")),
    ("scatter_non_aliasing_add(x, concat([ids[:, None], ids[:, None]], axis=1), y[:, 0])", MATRIX),
]  # fmt: skip
each_case = pytest.mark.parametrize(("code", "shapes"), CASES, ids=str)


class Unrounded(Exact):
    def converted(self, x, dtype):
        return x

    def node(self, node, *args):
        match node.op:
            case "positive" | "conj" | "real" | "csr_copy":
                return args[0]
            case "prod":
                return reduced(partial(self.folded, multiply, dtype=None), args[0], dict(node.attrs))
            case "gather_nd":
                return args[0][tuple(np.moveaxis(args[1].astype(int), -1, 0))]
            case "csr_from_dense":
                stored = args[0] != 0
                return Csr(
                    np.append(0, stored.sum(1).cumsum()), stored.nonzero()[1], args[0][stored], boxed(stored.shape)
                )
            case "csr_to_dense":
                dense = np.zeros(tuple(args[0].shape), object)
                for row, column, x in args[0].entries():
                    dense[row, column] = x
                return dense
        return super().node(node, *args)


def traced(code, shapes):
    """In `low_precision` no float32 input is exact, so each has its links."""
    rng, program = np.random.default_rng(0), program_of(code, FLOAT32)
    inputs = [np.asarray(rng.normal(size=shape), np.float32) for shape in (*shapes, ())]
    inputs += [np.array(2, np.int32), np.array([2, 0, 2], np.int32)]
    return Trace(RANDOM, program, inputs, Rounding(Relaxations(mode="low_precision"))), inputs


def pushed(trace, changes):
    found = dict(zip(trace.steps, changes, strict=False))
    for step in trace.steps[len(changes) :]:
        found[step] = sum((link.push(found[operand]) for link, operand in step.links), np.zeros(step.value.shape))
    return [found[trace._named[name]] for name in trace.program.outputs]


def exact_outputs(program, inputs, changes, step):
    run = Unrounded(program)
    for given, x, change in zip(program.inputs, inputs, changes, strict=True):
        moved = partial(each, lambda value, by: number(Fraction(value) + step * Fraction(by)))
        run.values[given.name] = moved(x.astype(float), change) if x.dtype.kind == "f" else x.astype(object)
    run.block(program.nodes)
    outputs = (run.values[name] for name in program.outputs)
    return [each(Fraction, x.values if isinstance(x, Csr) else x) for x in outputs]


@each_case
def test_push_agrees_with_exact_differences(code, shapes):
    (trace, inputs), rng, step = traced(code, shapes), np.random.default_rng(1), Fraction(1, 2**80)
    changes = [np.asarray(rng.normal(size=x.shape)) for x in inputs]
    ends = [exact_outputs(trace.program, inputs, changes, side * step) for side in (1, -1)]
    for got, high, low in zip(pushed(trace, changes), *ends, strict=True):
        expected = np.asarray((high - low) / (2 * step), float)
        np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-13, strict=True)


@each_case
def test_pull_is_the_transpose_of_push(code, shapes):
    (trace, _), rng = traced(code, shapes), np.random.default_rng(2)
    links = [(step, *pair) for step in trace.steps for pair in step.links]
    assert links
    for step, link, operand in links:
        change, weights = (np.asarray(rng.normal(size=x.value.shape)) for x in (operand, step))
        forwards, backwards = np.sum(weights * link.push(change)), np.sum(link.pull(weights) * change)
        assert math.isclose(forwards, backwards, rel_tol=1e-10, abs_tol=1e-13), step.applied.node


def test_every_op_and_primitive_has_an_audited_rule_or_needs_none():
    steps = [step for case in CASES for step in traced(*case)[0].steps if step.derivative]
    audited = {*SLOPES, *(step.applied.node.op for step in steps)}
    ops = {x.reference if x.is_elementwise else x.name for x in SPECS.values() if not x.formula and FLOAT32 in x.dtypes}
    without = {*STEP_FUNCTIONS, *GIVE_NO_FLOAT, *TAKE_NO_REAL_FLOAT, *GIVE_NO_VALUE, "sort_axis", "cumulative_prod"}
    assert {*REFERENCES, *PRIMITIVES, *ops} - audited == without


@each_case
def test_a_trace_is_freed_without_the_garbage_collector(code, shapes):
    trace, _ = traced(code, shapes)
    assert [link for step in trace.steps for link in step.links]
    watched = [weakref.ref(x) for x in (trace, *trace.steps)]
    gc.disable()
    try:
        del trace
        assert not any(each() for each in watched)
    finally:
        gc.enable()
