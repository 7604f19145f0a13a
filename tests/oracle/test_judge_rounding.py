"""Rounding and the kinds of accuracy, against fractions. `nox -s mutation` runs the files test_judge_*."""

import math
from fractions import Fraction
from functools import cache
from itertools import product

import exact
import mpmath
import numpy as np
import pytest
from exact import same
from opconform.oracle.numerics.reals import (
    DoubleDouble,
    as_real,
    from_multiprecision,
    scaled,
    spacing,
    two_sum,
    wide_type,
)
from opconform.oracle.sets.kinds import Truth, conditioned, contract_span, correctly_rounded, ulp_span
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64, GROUPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_float = pytest.mark.parametrize("dtype", GROUPS["float"], ids=str)
inf, nan, TWO = math.inf, math.nan, Fraction(2)
BFLOAT16 = DTYPES["bfloat16"]
DIRECTIONS = {"nearest": round, "up": math.ceil, "down": math.floor}


@cache
def hard_values(dtype, hairs=(2, 60, 1100)):
    """On, or a hair from, a float or a tie: at both ends of a binade, and around overflow and underflow."""
    p, top = dtype.precision, dtype.max_exponent
    halves = (2**p, 2**p + 1, 2**p + 3, 2 ** (p + 1) - 2, 2 ** (p + 1) - 1)
    offsets = (0, *(sign * TWO**-bits for bits in hairs for sign in (1, -1)))
    if 60 in hairs:  # Three quarters of float64's last bit, which a careless rounding to odd would put on the tie.
        offsets += (3 * TWO ** (p - 54), -3 * TWO ** (p - 54))
    exponents = (0, top, top + 1, 1 - top, -top, 2 - top - p, 1 - top - p, -top - p)
    return [s * (h + o) * TWO ** (e - p) for s, h, o, e in product((1, -1), halves, offsets, exponents)]


@cache
def multiprecision(value):
    with mpmath.workprec(1300):
        return mpmath.mpf(value.numerator) / value.denominator


def real(values, dtype):
    return from_multiprecision([multiprecision(Fraction(value)) for value in values], dtype)


def paired(*rows):
    head, tail, scale = np.array(rows, float).T
    return DoubleDouble(head, tail, scale.astype(np.int32))


@cache
def roundings(dtype, direction):
    return [exact.rounded(value, dtype, DIRECTIONS[direction]) for value in hard_values(dtype)]


@each_float
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_true_value_is_rounded_once(dtype, direction):
    values = real(hard_values(dtype), dtype)
    assert same(values.rounded(dtype, direction), roundings(dtype, direction))
    assert same(values.nearest(dtype), roundings(dtype, "nearest"))
    assert values.nearest(dtype).dtype == dtype.numpy


@each_float
def test_values_far_outside_the_range_and_special_ones(dtype):
    values = real([TWO**5000, -(TWO**5000), TWO**-5000, -(TWO**-5000)], dtype)
    assert same(values.rounded(dtype), [inf, -inf, 0, -0.0])
    assert same(values[2:].rounded(dtype, "up"), [dtype.smallest_subnormal, -0.0])
    assert same(values[2:].rounded(dtype, "down"), [0, -dtype.smallest_subnormal])
    specials = from_multiprecision([mpmath.inf, -mpmath.inf, mpmath.nan, mpmath.mpf(0)], dtype)
    for direction in DIRECTIONS:
        assert same(specials.rounded(dtype, direction), [inf, -inf, nan, 0])


@each_float
def test_an_ulp_is_the_gap_between_floats(dtype):
    values = [0, dtype.smallest_subnormal, dtype.smallest_normal, 2 * dtype.smallest_normal, 0.75, 1, -3, dtype.max]
    assert same(spacing(np.array(values), dtype), [exact.ulp(value, dtype) for value in values])
    assert same(spacing(np.array([inf]), dtype), [exact.ulp(dtype.max, dtype)])


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_pair_stands_for_its_sum_however_it_is_split(direction):
    rows = [(3, 2**-60, 0), (3, -(2**-60), 5), (1, 0.3, 0), (2**-70, 1, -1), (0, 3, 0), (5, 2**-60, -1075), (-3, 1, 9)]
    rows += [(2, 1, -1075), (4, 1, -1075)]  # Ties between subnormals.
    sums = [(Fraction(head) + Fraction(tail)) * TWO**scale for head, tail, scale in rows]
    assert same(
        paired(*rows).rounded(FLOAT64, direction), [exact.rounded(x, FLOAT64, DIRECTIONS[direction]) for x in sums]
    )
    specials = paired((inf, nan, 0), (-inf, nan, 0), (3, nan, 1), (-0.0, 0, 0), (0, 0, 0), (nan, 0, 0))
    assert same(specials.rounded(FLOAT64, direction), [inf, -inf, 6, -0.0, 0, nan])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_floor(dtype):
    hair = TWO ** (-80 if dtype is FLOAT64 else -40)
    sizes = [3, 3 + hair, 3 - hair, 1 - hair, Fraction(7, 2), Fraction(7, 2) - hair, Fraction(3, 4), Fraction(3, 8)]
    values = [
        sign * size for size in (*sizes, TWO**-1500, 2**100, 3 * 2**199, 2**300, 2**52 - hair) for sign in (1, -1)
    ]
    assert same(real(values, dtype).floor().rounded(dtype), [exact.rounded(math.floor(x), dtype) for x in values])


def test_the_floor_of_a_large_pair_keeps_its_tail():
    floors = paired((2**60, -0.5, 0), (2**60, 0.5, 0), (2**60, 3.5, 0)).floor()
    assert same(floors.ulps_from(np.full(3, 2.0**60), FLOAT64), [1 / 128, 0, 3 / 256])


@each_float
def test_distances_count_in_ulp_of_the_true_value(dtype):
    eps, tiny = Fraction(dtype.eps), Fraction(dtype.smallest_subnormal)
    pairs = [
        (3 + eps / 2, 3),
        (-3 - eps / 2, -3 + 4 * eps),
        (1 - eps / 8, 1),
        (1, 1 - eps),
        (0, 3 * tiny),
        (tiny / 4, 0),
    ]
    values, got = zip(*pairs, strict=True)
    distances = real(values, dtype).ulps_from(np.array(got, float), dtype)
    assert same(distances, [abs(x - y) / exact.ulp(x, dtype) for x, y in pairs])


def test_two_sum_loses_nothing():
    pairs = [(1, 2**-60), (2**-60, 1), (0.1, 0.7), (-1e16, 3.3), (3.3, 1e16)]
    totals, errors = two_sum(*np.array(pairs, float).T)
    assert totals.tolist() == [x + y for x, y in pairs]
    assert [Fraction(t) + Fraction(e) for t, e in zip(totals, errors, strict=True)] == [
        Fraction(x) + Fraction(y) for x, y in pairs
    ]


def test_references_compute_in_a_wider_type():
    names = ("float16", "float32", "float64", "complex64", "complex128")
    wider = [np.float64, np.float64, np.longdouble, np.complex128, np.clongdouble]
    assert [wide_type(DTYPES[name]) for name in names] == wider


@each_float
def test_arrays_become_true_values_unchanged(dtype):
    for kind in (np.float32, np.float64, np.longdouble):
        assert same(as_real(np.array([3, -0.0, inf], kind), dtype).rounded(dtype, "up"), [3, -0.0, inf])
    above = np.nextafter(np.array([3], np.longdouble), 4)
    if dtype is FLOAT64:
        assert same([as_real(above, dtype).rounded(dtype, way)[0] for way in ("down", "up")], [3, 3 + 2 * dtype.eps])
    assert same(scaled(np.array([3.0]), np.array([0.5]), np.array([2]), dtype).rounded(dtype), [14])


@cache
def floats_within(dtype, ulps):
    top = dtype.max_exponent
    values = [x for x in hard_values(dtype, hairs=(2, 20)) if TWO**-top <= abs(x) < TWO ** (top + 1)]
    values += [Fraction(dtype.smallest_subnormal) * quarters / 4 for quarters in range(-20, 21)]
    low, high = ([x + side * Fraction(ulps) * exact.ulp_towards(x, side, dtype) for x in values] for side in (-1, 1))
    low = [exact.rounded(x, dtype, math.ceil) or -0.0 for x in low]
    return values, low, [exact.rounded(x, dtype, math.floor) or 0.0 for x in high]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("ulps", [1, 4.5])
def test_a_limit_in_ulp_counts_from_the_unrounded_value(dtype, ulps):
    values, low, high = floats_within(dtype, ulps)
    assert same(contract_span(dtype, Truth(real(values, dtype)), ulps), [low, high])


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_in_sixteen_bits_it_is_one_ulp_from_the_rounded_value(dtype):
    eps, tiny, top = dtype.eps, dtype.smallest_subnormal, 2.0**dtype.max_exponent
    rows = [
        (1.5 + eps / 4, 1.5 - eps, 1.5 + eps),
        (1.5 + eps * 3 / 4, 1.5, 1.5 + 2 * eps),
        (-2 + eps / 4, -2, -2 + eps),
        (-2, -2 - 2 * eps, -2 + eps),
        (2, 2 - eps, 2 + 2 * eps),
        (2 + eps / 4, 2 - 2 * eps, 2 + 2 * eps),
        (tiny, -0.0, 2 * tiny),
        (-tiny, -2 * tiny, 0),
        (dtype.max, dtype.max - top * eps, inf),
        (4 * top, inf, inf),
    ]
    values, low, high = zip(*rows, strict=True)
    assert same(contract_span(dtype, Truth(real(values, dtype)), 16), [low, high])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_a_limit_that_reaches_zero_covers_the_rounding_of_the_truth(dtype):
    """The lower end cancels, so that the last bit of a float64 truth is worth many floats there."""
    low, _ = ulp_span(dtype, Truth(real([1.5], dtype)), 3 * 2 ** (dtype.precision - 2))
    assert -(2**-48) < low[0] <= -(2**-53)
    low, _ = ulp_span(dtype, Truth(real([1.5], dtype)), 2 ** (dtype.precision - 3))
    assert low[0] == 1.25


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_the_oracles_own_error_widens_a_set_by_just_that(dtype):
    """A relative error of eps / 8 is a quarter of an ULP just below 2."""
    eps, error = Fraction(dtype.eps), np.full(3, dtype.eps / 8)
    start = 2 - 16 * eps
    truth = Truth(real([start + eps * Fraction(n, 16) for n in (3, 5, 11)], dtype), error)
    assert same(ulp_span(dtype, truth, 2), [[start - n * eps for n in (2, 1, 1)], [start + 2 * eps] * 3])
    assert same(ulp_span(dtype, truth[:1], 2.625)[1], [start + 3 * eps])
    point = correctly_rounded(dtype, truth)
    assert same(point.best, [start, start, start + eps])
    held = [point.holds(np.full(3, float(start + n * eps), dtype.numpy), np.arange(3)).tolist() for n in (-1, 0, 1, 2)]
    assert held == [[False] * 3, [True] * 3, [False, True, True], [False] * 3]


def test_an_exact_zero_keeps_its_sign_whatever_the_error():
    point = correctly_rounded(FLOAT32, Truth(real([0, 1], FLOAT32), np.full(2, 1e-9)))
    assert point.holds(np.float32([0, -0.0]), np.array([0, 0])).tolist() == [True, False]
    near_tie = correctly_rounded(FLOAT32, Truth(real([1 + TWO**-24 - TWO**-50], FLOAT32)))
    assert near_tie.holds(np.float32([1, 1 + 2**-23]), np.array([0, 0])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("dtype", "value", "moved", "ends"),
    [
        (FLOAT32, 1.5, [], (1.5 - 2**-16, 1.5 + 2**-16)),
        (FLOAT32, 1.5, [3, 1.25], (1.25 - 2**-16, 3 + 2**-15)),
        (FLOAT32, -1.5, [nan, -1.25], (-1.5 - 2**-16, -1.25 + 2**-16)),
        (FLOAT64, 1.5, [1.75], (1.5 - 2**-45, 1.75 + 2**-45)),
        (FLOAT32, 2**-130, [], (-0.0, 2**-126)),
        (FLOAT32, -(2**-130), [], (-(2**-126), 0)),
        (FLOAT32, 2**-126, [], (2**-126 - 2**-142, 2**-126 + 2**-142)),
        (FLOAT16, 1.5, [], (1.5, 1.5)),
        (FLOAT16, 1.5 + 2**-11, [], (1.5, 1.5 + 2**-10)),
        (FLOAT16, 2**-20, [], (2**-20, 2**-20)),
        (FLOAT16, 2**-130, [], (-0.0, 0)),
        (FLOAT16, 65519.9, [], (65504, inf)),
        (BFLOAT16, 2**-130, [], (-0.0, 2**-126)),
        (FLOAT32, inf, [1], (inf, inf)),
        (FLOAT32, nan, [1], (nan, nan)),
    ],
    ids=str,
)
def test_conditioned_with_128_ulp(dtype, value, moved, ends):
    truth, *others = (Truth(as_real(np.array([float(x)]), dtype)) for x in (value, *moved))
    assert same(conditioned(dtype, truth, others, 128).allowed(0).spans, [ends])
