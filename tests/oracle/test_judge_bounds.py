"""The intervals that go through a program, and what each mode lets a backend do with them."""

import math
from dataclasses import replace
from fractions import Fraction

import exact
import numpy as np
import pytest
from exact import same
from opconform.oracle.intervals.bounds import (
    Bounds,
    Invalid,
    Unjudged,
    greatest,
    hull,
    least,
    moved,
    one_step_wider,
    outward,
    union,
)
from opconform.oracle.intervals.rounding import Rounding, is_whole, or_zero_where, stored, within_ulps
from opconform.oracle.numerics.reals import Float64Real
from opconform.oracle.sets.accepted import Intervals
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64, GROUPS, INT64
from opconform.spec.relaxations import Relaxations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
inf, nan = math.inf, math.nan
EPS, TINY, NORMAL, MAX = 2.0**-23, 2.0**-149, 2.0**-126, FLOAT32.max
YES, NO, FIRST = np.array([True]), np.array([False]), np.array([True, False])
FLUSH, FAST = "flush_subnormals", "fast_math"


def bounds(ends, dtype=FLOAT32):
    """From (low, high), or from one value. Each is a number or a list."""
    kind = float if dtype.kind == "float" else dtype.numpy
    if not isinstance(ends, tuple):
        return Bounds.of(np.array(ends, kind, ndmin=1), dtype)
    low, high = (np.array(end, kind, ndmin=1) for end in ends)
    return Bounds(dtype, low, high, low)


def spans(x, ends):
    return same([x.low, x.high], ends if isinstance(ends, tuple) else (ends, ends))


def rounding(mode, *allows):
    return Rounding(Relaxations(frozenset(allows), mode=mode))


def test_what_is_certain():
    point, wide = Bounds.of(np.float16([1, -3])), bounds(([1, -5], [1, 2]))
    maybe_nan = point.or_nan_where(FIRST)
    assert (point.dtype, point.low.dtype, point.shape) == (FLOAT16, np.float64, (2,))
    assert [x.is_point for x in (point, point.or_nan_where(FIRST & False), wide, maybe_nan)] == [
        True,
        True,
        False,
        False,
    ]
    assert [x.uncertain.tolist() for x in (point, wide, maybe_nan)] == [[False, False], [False, True], [True, False]]
    assert maybe_nan.or_nan_where(~FIRST).nan_flags.all()
    assert same(point.certain("it"), [1, -3])
    assert same(bounds((2, 2)).certain("it"), [2])
    for x in (wide, maybe_nan):
        with pytest.raises(Unjudged, match="the path depends on rounding"):
            x.certain("the path")
    assert (Invalid("why").must_raise, str(Invalid("why"))) == (True, "why")


def test_the_size_bound_is_the_larger_end_unless_algebra_may_reach_further():
    x = bounds(([-5, 1], [2, 3]))
    assert same(x.size_bound, [5, 3])
    assert same(replace(x, magnitude=np.array([7, 8])).size_bound, [7, 8])


def test_ends_are_one_value_only_if_every_bit_agrees():
    x = bounds([1, 0])
    assert x.between(np.array([1, 0.0]), np.array([1, 0.0])).is_point
    assert spans(x.between(np.array([1, -0.0]), np.array([1, 0.0])), ([1, -0.0], [1, 0]))


def test_anything_is_the_whole_dtype():
    x = bounds(([1, 2, 4], [1, 3, 5])).or_nan_where(np.array([False, False, True]))
    x = x.anything_where(np.array([True, False, False]))
    assert spans(x, ([-inf, 2, 4], [inf, 3, 5]))
    assert x.nan_flags.tolist() == [True, False, True]
    whole = bounds([1, 2], DTYPES["int8"]).anything_where(FIRST)
    assert spans(whole, ([-128, 2], [127, 2]))
    assert not whole.nan_flags.any()


def test_moving_elements_moves_all_that_is_known_of_them():
    def joined(*parts):
        return moved(lambda *arrays: np.concatenate(arrays), *parts)

    point, wide = bounds(-1), replace(bounds((2, 4)), nominal=np.array([3.0]))
    x = joined(point, wide)
    assert spans(x, ([-1, 2], [-1, 4]))
    assert same(x.nominal, [-1, 3])
    assert same(joined(point, replace(point, nominal=np.array([5.0]))).nominal, [-1, 5])
    assert same(joined(replace(wide, nominal=wide.high)).nominal, [4])
    assert joined(point, point).is_point
    assert joined(point, wide.or_nan_where(YES)).nan_flags.tolist() == [False, True]
    assert same(joined(point, replace(wide, magnitude=np.array([9.0]))).size_bound, [1, 9])
    assert moved(lambda _, second: second, bounds(1, INT64), point).dtype is INT64


def test_negative_zero_is_below_zero():
    x, y = np.array([0, -0.0, 0, -0.0, -1, 0, -0.0, 1, -0.0, nan]), np.array([-0.0, 0, 0, -0.0, 0, 1, 1, 2, -1, 0])
    assert same(least(x, y), [-0.0, -0.0, 0, -0.0, -1, 0, -0.0, 1, -1, nan])
    assert same(greatest(x, y), [0, 0, 0, -0.0, 0, 1, 1, 2, -0.0, nan])
    assert same(least(np.array([0.0]), np.array([-nan]), ufunc=np.fmin), [0])
    assert same(greatest(np.array([-0.0]), np.array([nan]), ufunc=np.fmax), [-0.0])
    assert least(np.array([0]), np.array([1])).dtype == greatest(np.array([0]), np.array([-1])).dtype == int


def test_a_union_holds_each_part_and_its_nan():
    first, second = (
        bounds(([1, nan, nan, 1, 0], [2, nan, nan, 2, 0])),
        bounds(([3, 5, nan, 0, -0.0], [4, 6, nan, 3, -0.0])),
    )
    both = union(first, second.or_nan_where(np.arange(5) == 3))
    assert spans(both, ([1, 5, nan, 0, -0.0], [4, 6, nan, 3, 0]))
    assert both.nan_flags.tolist() == [False, True, False, True, False]
    assert spans(union(bounds(3, INT64), bounds(-1, INT64)), (-1, 3))
    assert spans(union(bounds((1, 2))), (1, 2))


@pytest.mark.parametrize(
    ("span", "ends", "maybe_nan"),
    [
        ((inf, -inf), (2, 2), False),
        ((1, 3), (1, 3), False),
        ((5, 5), (2, 5), False),
        ((nan, nan), (2, 2), True),
        ((-inf, nan), (-inf, inf), True),
        ((1, inf), (1, inf), False),
    ],
    ids=str,
)
def test_the_hull_of_a_set(span, ends, maybe_nan):
    x = hull(
        Intervals(FLOAT32, np.float32([2]), [np.array(span, float)[:, None]], Float64Real(np.array([2.1]))), FLOAT32
    )
    assert spans(x, ends)
    assert (x.nan_flags, x.nominal) == ([maybe_nan], [2.1])


def test_an_empty_span_adds_nothing_to_a_hull():
    empty = np.array([inf, 1]), np.array([-inf, 0.5])
    x = hull(Intervals(FLOAT32, np.float32([nan, 2]), [empty]), FLOAT32)
    assert spans(x, [nan, 2])


@pytest.mark.parametrize("dtype", GROUPS["float"], ids=str)
def test_a_stored_value_is_rounded_to_nearest(dtype):
    low, high = [1 + dtype.eps / 2, -1e-60, 0.1], [1 + dtype.eps * (0.5 + 2**-20), 1e60, 0.1]
    expected = tuple([exact.rounded(x, dtype) for x in end] for end in (low, high))
    assert spans(stored(bounds((low, high), dtype)), expected)
    assert spans(stored(bounds(high, dtype)), expected[1])
    assert stored(bounds(2**53 + 1, INT64)).low.tolist() == [2**53 + 1]


@pytest.mark.parametrize(
    ("ends", "widened"),
    [
        (1.0, 1.0),
        (1 + EPS / 4, (1, 1 + EPS)),
        ((1, 1 + EPS / 4), (1, 1 + EPS)),
        ((1 + EPS * 0.75, 2), (1, 2)),
        (TINY / 4, (0, TINY)),
        (-TINY / 4, (-TINY, -0.0)),
        (1e60, (MAX, inf)),
        (-1e60, (-inf, -MAX)),
        ((inf, inf), inf),
        ((-inf, -inf), -inf),
        ((1e60, inf), (MAX, inf)),
        ((-inf, -1e60), (-inf, -MAX)),
    ],
    ids=str,
)
def test_outward_reaches_the_next_float32(ends, widened):
    assert spans(outward(bounds(ends), FLOAT32), widened)
    assert spans(outward(bounds(ends), FLOAT64), ends)


@pytest.mark.parametrize("grid", [FLOAT32, FLOAT64], ids=str)
def test_one_step_wider_moves_only_the_chosen_ends(grid):
    x, none, eps = bounds(([1.5, 1.5], [1.75, 1.75])), FIRST & False, grid.eps
    assert spans(one_step_wider(x, grid, FIRST, none), ([1.5 - eps, 1.5], [1.75, 1.75]))
    assert spans(one_step_wider(x, grid, none, FIRST), ([1.5, 1.5], [1.75 + eps, 1.75]))


ABOVE_ONE = 1 + EPS / 4


@pytest.mark.parametrize(
    ("relaxations", "dtype", "ends", "result"),
    [
        (["eager"], FLOAT32, ABOVE_ONE, 1),
        (["graph"], FLOAT16, (1 + 2**-12, 1 + 3 * 2**-12), (1, 1 + 2**-10)),
        (["eager"], FLOAT32, TINY, TINY),
        (["eager"], FLOAT32, inf, inf),
        (["eager"], FLOAT32, 0, 0),
        # An intermediate may stay wide, or be rounded to float32 or to the dtype.
        (["fused"], FLOAT32, ABOVE_ONE, (1, ABOVE_ONE)),
        (["fused"], FLOAT32, [2, -ABOVE_ONE], ([2, -ABOVE_ONE], [2, -1])),
        (["fused"], FLOAT32, (ABOVE_ONE, 2 - EPS / 4), (1, 2)),
        (["fused"], FLOAT32, (1, 2 - EPS / 4), (1, 2)),
        (["fused"], FLOAT32, (1 - EPS / 8, 2 + EPS / 2), (1 - EPS / 8, 2 + EPS / 2)),
        (["fused"], FLOAT32, 2.0**130, (2.0**130, inf)),
        (["fused"], FLOAT32, 1 + 2**-12, 1 + 2**-12),
        (["fused"], FLOAT16, 1 + 2**-12, (1, 1 + 2**-12)),
        (["fused"], FLOAT16, 1 + 2**-11 - EPS / 4, (1, 1 + 2**-11)),
        (["fused"], FLOAT64, 0.1, 0.1),
        (["low_precision"], FLOAT32, 1 + 2**-12, (1, 1 + 2**-12)),
        (["low_precision"], FLOAT32, 70000, (70000, inf)),
        (["low_precision"], DTYPES["bfloat16"], 2**17, 2**17),
        (["eager", FLUSH], FLOAT32, NORMAL - TINY / 4, (-0.0, NORMAL)),
        (["eager", FLUSH], FLOAT32, -TINY, (-TINY, 0)),
        (["eager", FLUSH], FLOAT32, NORMAL, NORMAL),
        (["eager", FLUSH], FLOAT32, -NORMAL, -NORMAL),
        (["eager", FLUSH], FLOAT32, 0, 0),
        (["eager", FLUSH], FLOAT32, (0, 1), (-0.0, 1)),
        (["eager", FLUSH], FLOAT32, (-1, -0.0), (-1, 0)),
        (["fused", FLUSH], FLOAT32, 2**-15, 2**-15),
        (["low_precision", FLUSH], FLOAT32, 2**-15, (-0.0, 2**-15)),
        (["eager", FAST], FLOAT32, ABOVE_ONE, (1, ABOVE_ONE)),
        (["eager", FAST], FLOAT32, 0, (-0.0, 0)),
        (["eager", FAST], FLOAT32, (-MAX, MAX), (-MAX, MAX)),
        (["eager", FAST], FLOAT32, nan, (-inf, inf)),
        (["eager", FAST], FLOAT32, (1, inf), (-inf, inf)),
    ],
    ids=str,
)
def test_what_a_result_may_become(relaxations, dtype, ends, result):
    assert spans(rounding(*relaxations).result(bounds(ends, dtype)), result)


def test_fast_math_does_not_judge_what_may_overflow_or_be_nan():
    x = bounds(1)
    for special in (
        x.or_nan_where(YES),
        replace(x, magnitude=np.array([1e39])),
        replace(bounds((1, inf)), magnitude=x.low),
        replace(bounds((-inf, 1)), magnitude=x.low),
    ):
        assert spans(rounding("eager", FAST).relaxed(special), (-inf, inf))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_end_that_float64_may_have_rounded_gets_a_little_slack(sign):
    """Enough for a pair of float32, and far less than a float32 ULP. A value of 26 bits gets none."""

    def slack(ends, inexact=None):
        x = bounds(ends)
        wider = rounding("fused").result(x, inexact)
        return [2**-46 < gap < 2**-36 if gap else None for gap in (x.low[0] - wider.low[0], wider.high[0] - x.high[0])]

    # Rounding to float32 moves these toward zero, so that only the far end shows the slack alone.
    far = (sign + 1) // 2
    assert slack(sign * (1 + 2**-25))[far] is None
    assert slack(sign * (1 + 2**-26))[far]
    assert slack(sign * (1 + 2**-52))[far]
    assert slack(sign * (1 + 2**-26), NO)[far]
    assert slack([sign, 0.1]) == slack(sign, NO) == [None, None]
    assert slack([sign * (1 + 2**-26), 1])[far]
    assert slack(sign, YES) == [True, True]
    assert slack((-1, 1 + 2**-26)) == [None, True]
    assert slack((-1 - 2**-26, 1)) == [True, None]


def test_only_low_precision_rounds_an_operand():
    x = 1 + 2**-12
    assert spans(rounding("fused").operand(bounds(x)), x)
    assert spans(rounding("low_precision").operand(bounds(x)), (1, x))
    assert spans(rounding("low_precision").operand(bounds(x, FLOAT64)), x)
    assert spans(rounding("eager", FLUSH).operand(bounds(TINY)), (-0.0, TINY))
    assert spans(rounding("eager", FLUSH, FAST).operand(bounds(0, INT64)), 0)


def test_limits_and_underflow_by_mode():
    names = ("float16", "bfloat16", "float32", "float64", "int16")
    assert [rounding("graph").working(DTYPES[name]).name for name in names] == list(names)
    assert [rounding("fused").working(DTYPES[name]).name for name in names] == ["float32"] * 3 + ["float64", "int16"]
    assert [rounding("eager", *allows).underflow(FLOAT32) for allows in ([], [FLUSH])] == [TINY, NORMAL]
    assert not rounding("fused").is_last


@pytest.mark.parametrize(
    ("ends", "magnitude", "whole", "reach"),
    [
        (3, 2**24, True, 0),
        (0, 0, False, 0),
        (3, 2**24 + 2, True, 3 * (2 + 2 * EPS)),
        (3, 8, False, 24 * EPS),
        (3, 1, False, 3 * EPS),
        ((3, 4), 8, True, 24 * EPS),
        (0, NORMAL, False, 6 * TINY),
    ],
    ids=str,
)
def test_regrouping_costs_an_epsilon_of_the_magnitude_for_each_rounding(ends, magnitude, whole, reach):
    x = bounds(ends)
    result = rounding("fused", FAST).regrouped(x, np.array([float(magnitude)]), np.array([whole]), FLOAT32, 3)
    assert spans(result, (x.low - reach, x.high + reach))
    assert result.size_bound == [magnitude]


def test_whole_numbers_and_added_zeros():
    assert is_whole(bounds(([2, 2.5, 2, 1.5], [2, 2.5, 3, 2]))).tolist() == [True, False, False, False]
    x = bounds(([0.5, -2, -0.5, 1, -2], [2, -0.5, 0.5, 2, -1]))
    assert spans(or_zero_where(x, np.arange(5) < 3), ([-0.0, -2, -0.5, 1, -2], [2, 0, 0.5, 2, -1]))


@pytest.mark.parametrize(
    ("ends", "ulps", "widened"),
    [
        (1.5, 2.5, (1.5 - 2 * EPS, 1.5 + 2 * EPS)),
        (1.5 + EPS / 2, 2.5, (1.5 - 2 * EPS, 1.5 + 3 * EPS)),
        (1.5 + EPS / 2, 0.25, 1.5 + EPS / 2),
        (2 - EPS, 3, (2 - 4 * EPS, 2 + 2 * EPS)),
        ((-3, 1.5), 2, (-3 - 4 * EPS, 1.5 + 2 * EPS)),
        (0, 2, 0),
        (-0.0, 2, -0.0),
        (1 - EPS, 2, (1 - 2 * EPS, 1)),
        (-1 - 2 * EPS, 2, (-1 - 4 * EPS, -1)),
        ((-0.0, 0), 2, (-0.0, 0)),
        (1, 2, (1 - EPS, 1 + 2 * EPS)),
        (-1, 2, (-1 - 2 * EPS, -1 + EPS)),
        ((1, 1.5), 2, (1 - 2 * EPS, 1.5 + 2 * EPS)),
        ((1 - EPS / 2, 1), 2, (1 - 1.5 * EPS, 1 + 2 * EPS)),
        ((0, 1), 2, (-2 * TINY, 1 + 2 * EPS)),
        ((-1, 0), 2, (-1 - 2 * EPS, 2 * TINY)),
        (2 * TINY, 2, (-0.0, 4 * TINY)),
        (-2 * TINY, 2, (-4 * TINY, 0)),
        ((2 * TINY, 1), 2, (-0.0, 1 + 2 * EPS)),
        ((-1, -2 * TINY), 2, (-1 - 2 * EPS, 0)),
    ],
    ids=str,
)
def test_within_ulps_adds_the_floats_in_reach(ends, ulps, widened):
    assert spans(within_ulps(bounds(ends), ulps, FLOAT32), widened)


def test_a_zero_that_underflowed_moves_too():
    assert spans(within_ulps(bounds([0, 0]), 2, FLOAT32, FIRST), ([-2 * TINY, 0], [2 * TINY, 0]))
    assert spans(within_ulps(bounds(1.5), 2, FLOAT32, NO), (1.5 - 2 * EPS, 1.5 + 2 * EPS))


@pytest.mark.parametrize("grid", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("on_grid", [True, False])
def test_a_value_inside_may_reach_further_than_the_end(grid, on_grid):
    """Above 2 the spacing doubles, so 2 itself reaches further down than a value just below it."""
    for steps in (1, 3):
        x = within_ulps(bounds((2 - steps * grid.eps, 3), grid), 4, grid, on_grid=on_grid)
        assert 2 - 14 * grid.eps <= x.low[0] <= 2 - 8 * grid.eps
    x = within_ulps(bounds((2 - 32 * grid.eps, 3), grid), 4, grid, on_grid=on_grid)
    assert 2 - 37 * grid.eps <= x.low[0] <= 2 - 36 * grid.eps


@pytest.mark.parametrize(
    ("ulps", "on_grid", "steps"), [(2.5, True, 3), (3, False, 4), (2.5, False, 3), (2.75, False, 4)]
)
def test_a_float64_end_is_itself_up_to_half_an_ulp_from_the_true_one(ulps, on_grid, steps):
    x = within_ulps(bounds(1.5, FLOAT64), ulps, FLOAT64, on_grid=on_grid)
    assert spans(x, (1.5 - steps * 2**-52, 1.5 + steps * 2**-52))


def test_just_below_a_power_of_two_only_a_float64_that_stays_wide_takes_the_spacing_above():
    eps = 2**-52
    assert spans(within_ulps(bounds(2 - eps, FLOAT64), 2.5, FLOAT64), (2 - 4 * eps, 2 + 2 * eps))
    assert within_ulps(bounds(2 - eps, FLOAT64), 2.5, FLOAT64, on_grid=False).high >= 2 + 4 * eps
    assert within_ulps(bounds(2 - EPS), 2.5, FLOAT32, on_grid=False).high < 2 + 2 * EPS


def test_a_result_that_stays_wide_is_not_moved_back_to_a_float():
    x = within_ulps(bounds(1.5), 2.5, FLOAT32, on_grid=False)
    for reach in (1.5 - x.low[0], x.high[0] - 1.5):
        assert 2.5 < Fraction(reach) / Fraction(EPS) < 2.501
