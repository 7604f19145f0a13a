"""The oracle's true values against fractions, Python's integers and mpmath, on the generator's own hard inputs."""

import math
import operator
from fractions import Fraction

import exact
import mpmath
import numpy as np
import pytest
from membership import assert_accepted
from opconform.conformance.generation.sampling import ValueSampler
from opconform.oracle import evaluate
from opconform.oracle.references import igamma
from opconform.spec.dtypes import DTYPES, GROUPS
from opconform.spec.loading.registry import builtin_specs

SPECS = builtin_specs()
each_float = pytest.mark.parametrize("dtype", GROUPS["float"], ids=str)
each_integer = pytest.mark.parametrize("dtype", GROUPS["integer"], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def hard_inputs(op, dtype, count):
    sampler, rng = ValueSampler(SPECS[op], dtype, 1), np.random.default_rng(2)
    blocks = [
        sampler.related(distribution, rng, count // 4, False) for distribution in ("mixed", "spec", "edges", "bits")
    ]
    columns = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
    inside = ~np.broadcast_to(SPECS[op].outside_domain(dtype, columns), columns[0].shape)
    return [column[inside] for column in columns]


def root(x):
    """Within 2^-2400, and never on a tie unless exact."""
    scaled = x * 4**2400
    whole = math.isqrt(math.floor(scaled))
    return (whole + Fraction(whole * whole != scaled, 2)) / 2**2400


RATIONAL = {
    "identity": lambda x: x,
    "floor": math.floor,
    "round": round,
    "rint": round,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
}
REAL_ONLY = {"divide": operator.truediv, "reciprocal": lambda x: 1 / x, "sqrt": root}
IEEE = {"identity": np.positive, "round": np.rint}


@each_float
@pytest.mark.parametrize("op", [*RATIONAL, *REAL_ONLY])
def test_real_ops_round_the_exact_value_once(op, dtype):
    inputs = hard_inputs(op, dtype, 1600)
    by_ieee = (IEEE.get(op) or getattr(np, op))(*(x.astype(np.float64) for x in inputs))
    for got, special, *row in zip(*map(exact.floats, [evaluate(op, *inputs), by_ieee, *inputs]), strict=True):
        regular = all(math.isfinite(x) and x for x in row) and not math.isnan(special)
        true = regular and (RATIONAL | REAL_ONLY)[op](*map(Fraction, row))
        assert repr(got) == repr(exact.rounded(true, dtype) if true else special), row


@each_integer
@pytest.mark.parametrize("op", [*RATIONAL, "pow"])
def test_integer_ops_wrap_the_exact_value(op, dtype):
    inputs = hard_inputs(op, dtype, 800)
    function = RATIONAL.get(op) or (lambda x, y: pow(x, y, 2**64))
    rows = zip(*(x.tolist() for x in inputs), strict=True)
    assert evaluate(op, *inputs).tolist() == [wrapped(function(*row), dtype) for row in rows]


def wrapped(number, dtype):
    return (number - dtype.min) % 2**dtype.bits + dtype.min


@each_float
def test_pow_against_mpmath_and_the_c_library(dtype):
    inputs = hard_inputs("pow", dtype, 1600)
    for got, x, y in zip(*map(exact.floats, [evaluate("pow", *inputs), *inputs]), strict=True):
        if (
            x
            and y
            and math.isfinite(x)
            and math.isfinite(y)
            and abs(y * math.log2(abs(x))) < 1200
            and (x > 0 or y % 1 == 0)
        ):
            with mpmath.workprec(300):
                assert got == exact.rounded(exact.fraction(mpmath.mpf(x) ** y), dtype), (x, y)
        else:
            assert repr(got) == repr(float(np.float64(x) ** np.float64(y))), (x, y)


def mpmath_igamma(a, x):
    """mpmath's own function where it is quick, and its own quadrature around the peak elsewhere."""
    a, x = mpmath.mpf(a), mpmath.mpf(x)
    if a < 2000:
        return mpmath.gammainc(a, 0, x, regularized=True) if x < 5000 else mpmath.mpf(1)
    peak = min(a, x)
    scale = min(mpmath.sqrt(a), peak / abs(a - peak) if a != peak else mpmath.inf)
    points = sorted({max(0, min(x, peak + k * scale)) for k in (-120, -60, -30, -12, -4, 0, 4, 12, 30)})
    top = (a - 1) * mpmath.log(peak) - peak
    area = mpmath.quad(lambda t: mpmath.exp((a - 1) * mpmath.log(t) - t - top), points)
    return area * mpmath.exp(top - mpmath.loggamma(a))


@each_float
def test_igamma_against_mpmath(dtype):
    a, x = hard_inputs("igamma", dtype, 200)
    usable = np.array([0 < p < 1e12 and 0 < q < 1e12 for p, q in zip(exact.floats(a), exact.floats(x), strict=True)])
    a, x = a[usable], x[usable]
    assert a.size > 40
    with mpmath.workprec(140):
        for got, *row in zip(*map(exact.floats, [evaluate("igamma", a, x), a, x]), strict=True):
            true = mpmath_igamma(*row)
            assert got == (exact.rounded(exact.fraction(true), dtype) if true > mpmath.ldexp(1, -1200) else 0), row


@pytest.mark.parametrize("kind", [np.float64, np.longdouble])
def test_igamma_estimate_keeps_its_error_bound(kind):
    a, x = hard_inputs("igamma", DTYPES["float64"], 1200)
    values, bounds = igamma.estimate(a.astype(kind), x.astype(kind))
    checked = np.flatnonzero((bounds > 0) & (values > 1e-290))
    assert checked.size > 150
    for at in checked:
        true = exact.fraction(igamma.precise(mpmath.mpf(a[at]), mpmath.mpf(x[at])))
        assert abs(Fraction(*values[at].as_integer_ratio()) / true - 1) <= bounds[at] * float(np.finfo(kind).eps)


COMPLEX = {
    "add": operator.add,
    "multiply": operator.mul,
    "square": lambda z: z * z,
    "divide": operator.truediv,
    "reciprocal": lambda z: 1 / z,
    "sqrt": mpmath.sqrt,
}


@pytest.mark.parametrize("dtype", GROUPS["complex"], ids=str)
@pytest.mark.parametrize("op", COMPLEX)
def test_complex_ops_against_mpmath(op, dtype):
    inputs = hard_inputs(op, dtype, 300)
    regular = np.logical_and.reduce([np.isfinite(z) & (z.real != 0) & (z.imag != 0) for z in inputs])
    inputs = [z[regular] for z in inputs]
    with mpmath.workprec(4400):
        for got, *row in zip(evaluate(op, *inputs).tolist(), *(z.tolist() for z in inputs), strict=True):
            true = COMPLEX[op](*map(mpmath.mpc, row))
            parts = [exact.rounded(exact.fraction(part), dtype.component) for part in (true.real, true.imag)]
            assert [got.real, got.imag] == parts, row


FOLDS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
    "update": lambda _, y: y,
}


@pytest.mark.parametrize("dtype", [*GROUPS["float"], *(DTYPES[n] for n in ("int8", "int64", "uint64"))], ids=str)
@pytest.mark.parametrize("name", [*FOLDS, "div"])
def test_scatters_against_a_loop(name, dtype):
    rng, sampler = np.random.default_rng(3), ValueSampler(SPECS["scatter_add"], dtype, 1)
    ref, updates = sampler.draw("wide", rng, 120).reshape(60, 2), sampler.draw("wide", rng, 200).reshape(100, 2)
    updates[(updates == 0) | (updates == -1)] = 3
    indices = rng.integers(0, 60, 100)
    number = Fraction if dtype.is_inexact else int
    divide = operator.truediv if dtype.is_inexact else lambda x, y: int(Fraction(x, y))
    true = [[number(float(x) if dtype.is_inexact else x) for x in row] for row in ref]
    for index, row in zip(indices, updates, strict=True):
        terms = (number(float(x) if dtype.is_inexact else x) for x in row)
        true[index] = list(map(FOLDS.get(name, divide), true[index], terms))
    finish = exact.rounded if dtype.is_inexact else wrapped
    got = evaluate(f"scatter_{name}", ref, indices, updates)
    assert (exact.floats(got) if dtype.is_inexact else got.ravel().tolist()) == [
        finish(x, dtype) for row in true for x in row
    ]


@each_float
@pytest.mark.parametrize("distribution", ["ordinary", "wide", "tiny", "huge", "counting"])
def test_sums_are_exact_and_accept_random_trees(distribution, dtype):
    rng = np.random.default_rng(4)
    x = ValueSampler(SPECS["sum"], dtype, 1).draw(distribution, rng, 200 * 7).reshape(200, 7)
    true = [exact.rounded(sum(map(Fraction, exact.floats(row))), dtype) for row in x]
    assert exact.floats(evaluate("sum", x, axis=1)) == true
    for _ in range(20):
        partial = list(x.T.astype(np.float32 if dtype.bits == 16 else dtype.numpy))
        while len(partial) > 1:
            partial.append(partial.pop(rng.integers(len(partial))) + partial.pop(rng.integers(len(partial))))
        assert_accepted("sum", [x], partial[0].astype(dtype.numpy), axis=1)
