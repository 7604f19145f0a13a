"""The intervals of means, variances, products, positions, scans and matrix products are the documented ones."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from legal_trials import program_of
from opconform.oracle.intervals import folds, linear, narrow, statistics, uses
from opconform.oracle.intervals.bounds import Bounds
from opconform.oracle.intervals.rounding import Rounding
from opconform.oracle.intervals.terms import Terms
from opconform.oracle.sets.groups import AxisGroups
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32, INT64
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EAGER, FUSED, NARROW = (Rounding(Relaxations(mode=mode)) for mode in ("eager", "fused", "low_precision"))
UNIT = FLOAT32.eps / 2
ROW = np.array([[0.1, -0.7, 1.3, 2.9, 0.3]], np.float32).astype(float)


def bounds(low, high=None, dtype=FLOAT32):
    low = np.array(low, float if dtype.kind == "float" else dtype.numpy)
    return Bounds(dtype, low, low if high is None else np.array(high, low.dtype), low)


def ends(x):
    return x.low.item(), x.high.item()


def assert_reaches(x, middle, radius):
    np.testing.assert_allclose([middle - x.low, x.high - middle], [radius, radius], rtol=1e-5)


def test_the_bound_of_a_mean():
    roundings = 5 + 5 + 6 * math.log(5)
    assert_reaches(statistics.mean(bounds(ROW), FLOAT32, EAGER), ROW.mean(1), roundings * UNIT * np.abs(ROW).mean(1))


@pytest.mark.parametrize("offset", [0, 2**20])
@pytest.mark.parametrize("correction", [0, 1])
def test_the_bound_of_a_variance(offset, correction):
    row, growth = 8 * ROW + offset, (5 + 6) * UNIT
    spread, squares = 5 * row.var(1), (row**2).sum(1)
    error = 2 * growth * spread + growth * np.sqrt(squares * spread) + growth**2 * squares
    result = statistics.variance(bounds(row), correction, FLOAT32, EAGER)
    assert_reaches(result, row.var(1, ddof=correction), error / (5 - correction))
    assert result.maybe_nan is None


def test_merging_may_overflow_a_float16_variance_but_makes_no_nan():
    merged, squared = (statistics.variance(bounds([[-x, x] * 256]), 0, FLOAT16, NARROW) for x in (1, 12))
    assert (0.5 < merged.low < 1, merged.high, merged.nan_flags) == (True, math.inf, False)
    assert squared.nan_flags


@pytest.mark.parametrize(("dtype", "factor"), [(FLOAT32, 1), (DTYPES["bfloat16"], 2)], ids=str)
def test_the_bound_of_a_matrix_product(dtype, factor):
    result = linear.matmul(bounds(ROW, dtype=dtype), bounds(ROW.T, dtype=dtype), (False, False), FLOAT32, FUSED)
    assert_reaches(result, ROW @ ROW.T, factor * 5 * UNIT * ROW @ ROW.T)


@pytest.mark.parametrize("computed", [(True, False), (False, True)])
def test_a_computed_factor_may_be_off_by_an_epsilon_only_when_fused(computed):
    x, y = bounds([[3, 4]], dtype=FLOAT16), bounds([[2], [-1]], dtype=FLOAT16)
    np.testing.assert_allclose(linear.matmul(x, y, computed, FLOAT32, FUSED).high - 2, 10 * FLOAT16.eps, rtol=1e-3)
    assert ends(linear.matmul(x, y, computed, FLOAT32, EAGER)) == (2, 2)


def test_the_bound_of_each_running_sum():
    result = linear.scan(bounds(ROW), 1, False, FLOAT32, EAGER)
    assert_reaches(result, ROW.cumsum(1), np.arange(5) * UNIT * np.abs(ROW).cumsum(1))


def test_an_uncertain_integer_frees_only_the_sums_that_it_is_in():
    sure, unsure = bounds([[1, 2], [3, 4]], dtype=INT64), bounds([[1, 2], [3, 4]], [[1, 2], [3, 5]], INT64)
    assert linear.matmul(unsure, sure, (False, False), INT64, EAGER).uncertain.tolist() == [[0, 0], [1, 1]]
    assert linear.matmul(sure, unsure, (False, False), INT64, EAGER).uncertain.tolist() == [[0, 1], [0, 1]]
    assert linear.scan(unsure, 1, False, INT64, EAGER).uncertain.tolist() == [[0, 0], [0, 1]]


def test_a_product_of_ranges_runs_from_the_smallest_sizes_to_the_largest():
    rows = partial(AxisGroups, axes=(1,))
    assert ends(statistics.product(bounds([[2, -4, 1]], [[4, -2, 8]]), rows, FLOAT32, EAGER)) == (-128, -4)
    assert ends(statistics.product(bounds([[2, -4]], [[4, 2]]), rows, FLOAT32, EAGER)) == (-math.inf, math.inf)


@pytest.mark.parametrize("dtype", [FLOAT32, INT64], ids=str)
@pytest.mark.parametrize("winner", [np.argmax, np.argmin])
def test_a_position_runs_from_the_first_possible_winner_to_the_last(dtype, winner):
    rng = np.random.default_rng(0)
    low = rng.integers(-2, 3, (200, 4))
    high = low + rng.integers(0, 3, low.shape)
    winners = np.array([winner(np.where(corner, high, low), 1) for corner in itertools.product((0, 1), repeat=4)])
    result = statistics.position(bounds(low, high, dtype), winner is np.argmax)
    assert (result.low == winners.min(0)).all()
    assert (result.high == winners.max(0)).all()


@pytest.mark.parametrize("value", [2.0**-20, 2.0**-8, 3])
def test_a_running_float16_mean_may_stay_at_the_smallest_term(value):
    """The larger terms come last, when their steps round to nothing."""
    row = np.append(np.full(8192, value), np.full(8192, 2 * value))[None]
    low = narrow._running_low(row, row, row.size, FLOAT16.smallest_subnormal)
    assert value * (1 - FLOAT16.eps) - 3 * FLOAT16.smallest_subnormal - value * 1e-5 <= low < value * (1 - 2.0**-11)


def test_a_running_float16_mean_may_overflow_where_no_sum_does():
    low, high = narrow.mean_ends(bounds([[-40_000, 40_000]]), 10, NARROW)
    assert (low, high) == (-math.inf, math.inf)


def test_an_infinite_term_leaves_the_ranges_of_the_others():
    terms = Terms.of(bounds([1, math.inf], [3, math.inf]))
    assert (terms.middle.tolist(), terms.radius.tolist(), terms.special.tolist()) == ([2, 0], [1, 0], [0, math.inf])


def test_each_step_of_a_running_mean_may_underflow():
    """Every (x - mean) / k rounds to zero, so the mean stays at its first term."""
    row = np.append(0, np.arange(1, 64) // 2)[None] * FLOAT32.smallest_subnormal
    assert folds.total(bounds(row), lambda x: AxisGroups(x, (1,)), FUSED, is_mean=True).low <= 0


@pytest.mark.parametrize(
    ("code", "is_mean"),
    [("sum(x) / n", True), ("sum(x) * (1 / n)", True), ("sum(x) * s", False), ("s / sum(x)", False)],
)
def test_only_a_sum_that_is_divided_may_be_a_running_mean(code, is_mean):
    program = program_of(code, FLOAT32)
    (total,) = (node.result for node in program.nodes if node.op == "sum")
    assert (total in uses.dividends(program.text)) == is_mean


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("rounding", [EAGER, FUSED, NARROW], ids=["eager", "fused", "narrow"])
@pytest.mark.parametrize("spread", [0, 1e-3])
def test_single_updates_of_zeros_have_the_bounds_of_any_sum(dtype, rounding, spread):
    dtype, spec = DTYPES[dtype], builtin_specs()["scatter_non_aliasing_add"]
    values = Bounds.of(np.array([*ROW[0], 0, -0.0, np.inf, -np.inf, np.nan, dtype.max, 1e-7]).astype(dtype.numpy)).low
    updates = Bounds.of(values, dtype).between(*np.sort([values * (1 - spread), values * (1 + spread)], axis=0))
    indices, zeros = Bounds.of(np.arange(values.size)[::-1, None]), np.zeros(values.size + 1)
    short = folds.scatter(spec, [Bounds.of(zeros, dtype), indices, updates], rounding)
    zeros[-1] = 1  # No update goes there, but now the general rule applies.
    general = folds.scatter(spec, [Bounds.of(zeros, dtype), indices, updates], rounding)
    for part in ("low", "high", "nominal", "nan_flags"):
        assert repr(getattr(short, part)[:-1].tolist()) == repr(getattr(general, part)[:-1].tolist())
