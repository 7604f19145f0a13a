"""Each form of accepted set: what it holds, whether it is decisive, and how it measures and words a miss."""

import numpy as np
import pytest
from exact import same
from opconform.oracle.numerics.reals import Float64Real
from opconform.oracle.sets.accepted import (
    AnyWriter,
    Components,
    Discs,
    Intervals,
    Overlay,
    Ranges,
    anything_where,
    either_zero,
    exactly,
    span_where,
)
from opconform.spec.dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, GROUPS, INT64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
inf, nan, EPS, TINY = np.inf, np.nan, 2.0**-23, 2.0**-149
COMPLEX64 = DTYPES["complex64"]
EMPTY = (inf, -inf)
LINE = [-inf, -2, -1, -TINY, -0.0, 0.0, TINY, 1, 1 + EPS, 2, inf, nan]
FIRST = np.array([0])


def intervals(best, *spans, truth=None, rival=None):
    """One float32 element."""
    spans = [(np.array([float(low)]), np.array([float(high)])) for low, high in spans]
    return Intervals(
        FLOAT32, np.float32([best]), spans, truth and Float64Real(np.array([truth])), rival and np.array([rival])
    )


def asked(accepted, method, values, element=0):
    return [getattr(accepted, method)(np.array([x], accepted.dtype.numpy), np.array([element]))[0] for x in values]


def held(accepted, values, element=0):
    return [x for x, holds in zip(values, asked(accepted, "holds", values, element), strict=True) if holds]


@pytest.mark.parametrize(
    ("best", "spans", "members", "words"),
    [
        (0.0, [], [0.0], "0.0"),
        (-0.0, [EMPTY], [-0.0], "-0.0"),
        (-nan, [], [nan], "nan"),
        (0.0, [(-0.0, 0.0)], [-0.0, 0.0], "0.0 or -0.0"),
        (0.0, [(-0.0, -0.0)], [-0.0, 0.0], "0.0 or -0.0"),
        (0.0, [(-TINY, -TINY)], [-TINY, 0.0], "-1e-45 or 0.0"),
        (1, [(0.0, 1)], [0.0, TINY, 1], "0.0 to 1.0"),
        (-1, [(-inf, -0.0)], [-inf, -2, -1, -TINY, -0.0], "-inf to -0.0"),
        (2, [(-2, -1), EMPTY, (inf, inf)], [-2, -1, 2, inf], "-2.0 to -1.0 or 2.0 or inf"),
        (-2, [(1, 2), (TINY, 1 + EPS), (2, 1)], [-2, TINY, 1, 1 + EPS, 2], "-2.0 or 1e-45 to 2.0"),
        (-2, [(-1, -1), (1, 2), (2, inf)], [-2, -1, 1, 1 + EPS, 2, inf], "-2.0 or -1.0 or 1.0 to inf"),
        (1, [(nan, nan)], [1, nan], "1.0 or nan"),
        (2, [(2, nan)], [2, inf, nan], "2.0 to nan"),
        (1, [(-inf, inf)], LINE[:-1], "-inf to inf"),
        (1, [(-inf, nan)], LINE, "anything"),
    ],
    ids=str,
)
def test_a_set_of_floats(best, spans, members, words):
    accepted = intervals(best).also(*intervals(best, *spans).spans)
    assert same(held(accepted, LINE), members)
    assert accepted.allowed(0).words == words
    ends = [span for span in accepted.allowed(0).spans if span[0] == span[0]]
    assert {x for x in LINE[:-1] if any(low <= x and not x > high for low, high in ends)} == set(members) - {nan}


def test_spans_apply_only_where_asked():
    where = np.array([True, False])
    for span, members in ((span_where(where, 1.0, 2.0), LINE[7:10]), (anything_where(where), LINE)):
        accepted = Intervals(FLOAT32, np.float32([1, -1]), [span])
        assert same(held(accepted, LINE, 0), members)
        assert same(held(accepted, LINE, 1), [-1])
        assert same(held(accepted[np.array([1, 0])], LINE, 1), members)
    assert same(either_zero(np.array([0, -0.0, 1]), np.array([0, -0.0, 2])), [[-0.0, -0.0, 1], [0, 0, 2]])
    assert same(intervals(1, (2, 3)).every_span(), [1, 1, 2, 3])


@pytest.mark.parametrize(
    ("best", "spans", "is_decisive"),
    [
        (3, [], True),
        (3, [(TINY, 5.9), EMPTY], True),
        (3, [(-1, -TINY), (6.1, 12)], True),
        (3, [(0, 4), EMPTY], False),
        (3, [(2, 6)], False),
        (3, [(6, 7)], False),
        (3, [(2, nan)], False),
        (3, [(-0.0, 0)], False),
        (1, [(0.5, 1.5)], True),
        (-3, [(-5.9, -TINY)], True),
        (-3, [(-6, -3)], False),
        (-3, [(-4, 0)], False),
        (0, [(-0.0, 0)], True),
        (0, [(0, TINY)], False),
        (inf, [(inf, inf), (nan, nan)], True),
        (inf, [(3e38, inf)], False),
        (nan, [EMPTY], True),
        (nan, [(-inf, nan)], False),
    ],
    ids=str,
)
def test_a_decisive_set_refuses_zero_and_twice_the_value_or_pins_a_special_one(best, spans, is_decisive):
    assert intervals(best, *spans).decisive().tolist() == [is_decisive]


def test_errors_of_floats():
    values = [1, 1 + 3 * EPS, 1 - EPS, inf, nan]
    assert asked(intervals(1), "errors", values) == [0, 3, 2, inf, inf]
    assert asked(intervals(1, truth=1 + EPS / 4), "errors", values) == [0.25, 2.75, 1.25, inf, inf]
    two_answers = intervals(1, truth=1.0, rival=4.0)[FIRST]
    assert asked(two_answers, "errors", [1 + EPS, 4, 4 + 8 * EPS]) == [1, 0, 2]
    assert asked(intervals(1, rival=nan), "errors", [1 + EPS]) == [1]
    assert asked(intervals(inf), "errors", [inf, -inf, 1, nan]) == [0, inf, inf, inf]
    assert asked(intervals(nan), "errors", [-nan, inf, 1]) == [0, inf, inf]


def test_the_limit_is_the_largest_error_that_the_set_holds():
    assert intervals(1).limits(FIRST) == [0]
    assert intervals(1, EMPTY, truth=1.0).limits(FIRST) == [0.5]
    assert intervals(1, (1 - 3 * EPS, 1 + EPS), (1, 1 + 2 * EPS)).limits(FIRST) == [6]
    assert intervals(1, (1 - EPS, 1 + 4 * EPS), EMPTY).limits(FIRST) == [4]
    assert intervals(1, (1 + EPS, 1 + EPS)).limits(FIRST) == [1]


@pytest.mark.parametrize("dtype", GROUPS["integer"], ids=str)
def test_integers_are_exact_to_the_last_bit(dtype):
    accepted = exactly(dtype, np.array([0, dtype.max], dtype.numpy))
    values = [dtype.max, dtype.max - 1, dtype.min]
    assert held(accepted, values, 1) == [dtype.max]
    assert asked(accepted, "errors", values, 1) == [0, 1, float(dtype.max - dtype.min)]
    assert asked(accepted, "errors", [5]) == [5]
    assert (accepted.allowed(1).words, accepted.allowed(1).spans) == (str(dtype.max), ((dtype.max, dtype.max),))


def test_differing_sees_every_bit_but_takes_any_true_byte():
    assert exactly(FLOAT64, np.array([0, 1, 2.0])).differing(np.array([-0.0, 1, 3])).tolist() == [0, 2]
    bytes_ = np.uint8([2, 1, 0, 0, 1]).view(bool)
    assert exactly(BOOL, np.array([True, True, True, False, False])).differing(bytes_).tolist() == [2, 4]
    for dtype in GROUPS["complex"]:
        got = np.array([1 + 2j, 2j, 1, 0], dtype.numpy)
        assert exactly(dtype, np.full(4, 1 + 2j, dtype.numpy)).differing(got).tolist() == [1, 2, 3]


def test_a_range_of_integers():
    accepted = Ranges(INT64, np.array([4, 7, 4]), np.array([3, 7, 0]), np.array([6, 7, 5]))
    assert [held(accepted, range(10), element) for element in (0, 1)] == [[3, 4, 5, 6], [7]]
    assert accepted.decisive().tolist() == [False, True, False]
    assert asked(accepted, "errors", [1, 9]) == [3, 5]
    assert accepted.limits(np.arange(3)).tolist() == [2, 0, 4]
    assert [accepted.allowed(element).words for element in (0, 1)] == ["3 to 6", "7"]
    assert accepted.allowed(0).spans == ((3, 6),)


def test_complex_parts_are_judged_apart():
    assert held(exactly(COMPLEX64, np.complex64([1 + 2j])), [1 + 2j, 2 + 1j, 1 + 1j, 2 + 2j]) == [1 + 2j]
    loose, tight = intervals(1, (0, 1)), intervals(1.5, (1.5, 1.5 + EPS))
    for real, imaginary in ((loose, tight), (tight, loose)):
        accepted = Components(COMPLEX64, real, imaginary)
        assert (accepted.decisive(), accepted.limits(FIRST)) == ([False], [2**24])
    assert accepted.best == [1.5 + 1j]
    assert held(accepted, [1.5 + 0.5j, 0.5 + 1.5j, 1.5 + 1.5j, 0.5 + 0.5j]) == [1.5 + 0.5j]
    assert asked(accepted, "errors", [1.5 + 3 * EPS + 1j, 1.5 + (1 + 2 * EPS) * 1j]) == [3, 2]
    allowed = accepted.allowed(0)
    assert (allowed.spans, allowed.imaginary_spans) == (((1.5, 1.5 + EPS),), ((0, 1),))
    assert allowed.words == "real part 1.5 to 1.5000001, imaginary part 0.0 to 1.0"


def test_a_disc():
    centres, radii = np.array([3 + 4j, 3 + 4j, 3 + 4j, 0, 0]), np.array([5, 20, inf, 5, inf])
    accepted = Discs(COMPLEX64, centres.astype(np.complex64), centres, np.full(5, 0.25), radii)
    values = [3 + 4j, 3.75 + 5j, 3.76 + 5j, nan]
    assert held(accepted, values) == values[:2]
    assert len(held(accepted, values, 2)) == 4
    assert asked(accepted, "errors", [3.75 + 3j, nan]) == [5, inf]
    assert accepted.decisive().tolist() == [True, False, False, True, False]
    assert accepted.limits(FIRST) == [5]
    assert accepted.allowed(0).disc == (3 + 4j, 1.25)
    assert accepted.allowed(0).words == "within 5 ULP, by norm, of 3.0+4.0j"


def test_a_reproducers_disc_holds_the_whole_set():
    centre = np.nextafter(np.array([1], np.longdouble), 2)
    accepted = Discs(DTYPES["complex128"], np.array([1 + 0j]), centre + 0j, np.array([2.0**-52]), np.array([3.0]))
    middle, radius = accepted.allowed(0).disc
    assert radius == 3 * 2.0**-52 + abs(centre[0] - middle)


def test_any_writer_of_an_element_may_win_and_no_other():
    targets, updates = np.array([1, 0, 1, 2, 1]), np.array([10, 20, 30, 40, 30])
    accepted = AnyWriter(INT64, np.array([20, 30, 40]), targets, exactly(INT64, updates))
    assert [held(accepted, [0, 10, 20, 30, 40], element) for element in range(3)] == [[20], [10, 30], [40]]
    assert accepted.holds(np.array([10, 10]), np.array([2, 1])).tolist() == [False, True]
    assert asked(accepted, "errors", [10, 33], 1) == [0, 3]
    assert (accepted.decisive().tolist(), accepted.limits(FIRST)) == ([True] * 3, [0])
    assert (accepted.allowed(1).words, accepted.allowed(1).spans) == ("10 or 30", ((10, 10), (30, 30)))


@pytest.mark.parametrize(("writers", "words"), [(4, "0 or 1 or 2 or 3"), (5, "0 or 1 or 2 or 3 or another update")])
def test_only_a_few_writers_are_named(writers, words):
    accepted = AnyWriter(INT64, np.array([0]), np.zeros(writers, int), exactly(INT64, np.arange(writers)))
    assert (accepted.allowed(0).words, len(accepted.allowed(0).spans)) == (words, writers)


def test_a_scatter_judges_touched_and_untouched_elements_by_their_own_sets():
    over = Ranges(INT64, np.array([7, 9]), np.array([6, 9]), np.array([8, 9]))
    accepted = Overlay(exactly(INT64, np.arange(5)), np.array([1, 3]), over)
    assert accepted.best.tolist() == [0, 7, 2, 9, 4]
    assert [held(accepted, range(10), element) for element in range(5)] == [[0], [6, 7, 8], [2], [9], [4]]
    assert accepted.errors(np.full(5, 8), np.arange(5)).tolist() == [8, 1, 6, 1, 4]
    assert accepted.limits(np.arange(5)).tolist() == [0, 1, 0, 0, 0]
    assert accepted.decisive().tolist() == [True, False, True, True, True]
    assert [accepted.allowed(element).words for element in range(5)] == ["0", "6 to 8", "2", "9", "4"]


def test_spans_are_joined_only_where_no_float_lies_between():
    """Reproducers judge by these."""
    spans = [(1, 9), (3, 4), (9 + 2**-49, 10), (10 + 2**-48, 11)]
    accepted = Intervals(FLOAT64, np.array([0.0]), [np.array(span, float)[:, None] for span in spans])
    assert accepted.allowed(0).spans == ((0, 0), (1, 10), (10 + 2**-48, 11))


def test_a_nan_of_either_sign_is_held_among_numbers():
    accepted = Intervals(FLOAT32, np.float32([nan, 1]))
    assert accepted.holds(np.float32([-nan, 1]), np.arange(2)).all()
