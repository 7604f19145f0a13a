import math
from fractions import Fraction

import exact
import mpmath
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from opconform.oracle.numerics.reals import from_multiprecision
from opconform.oracle.sets.accepted import ordinals
from opconform.oracle.sets.kinds import Truth, contract_span, ulp_span
from opconform.spec.dtypes import GROUPS
from opconform.spec.literals import show_number, to_array

each_float = pytest.mark.parametrize("dtype", GROUPS["float"], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@st.composite
def hard_values(draw, dtype):
    """On, or a hair from, a float or a tie, at any scale up to overflow."""
    p, top = dtype.precision, dtype.max_exponent
    halves = draw(st.sampled_from([2**p, 2 ** (p + 1) - 1, 2**p + 1]) | st.integers(1, 2 ** (p + 1)))
    hair = draw(st.sampled_from([0, 1, -1])) * Fraction(1, 2 ** draw(st.integers(2, 150)))
    exponent = draw(st.sampled_from([1 - top, -top, top, 0]) | st.integers(-top - p - 2, top))
    return draw(st.sampled_from([1, -1])) * (halves + hair) * Fraction(2) ** (exponent - p)


def real(value, dtype):
    with mpmath.workprec(400):
        number = mpmath.mpf(value.numerator) / value.denominator
    return from_multiprecision([number], dtype)


@each_float
@given(data=st.data())
def test_rounding_in_each_direction(dtype, data):
    value = data.draw(hard_values(dtype))
    for direction, to_whole in {"nearest": round, "up": math.ceil, "down": math.floor}.items():
        assert repr(real(value, dtype).rounded(dtype, direction).item()) == repr(exact.rounded(value, dtype, to_whole))
    assert float(real(value, dtype).nearest(dtype)[0]) == exact.rounded(value, dtype)


@each_float
@given(data=st.data(), ulps=st.sampled_from([0.5, 1, 2.5, 4.5, 16, 128]))
def test_ulp_span_is_the_floats_within_the_limit(dtype, data, ulps):
    value = data.draw(hard_values(dtype))
    assume(abs(value) < 2 ** (dtype.max_exponent + 1))  # Past that there is no gap between floats to count in.
    low, high = ulp_span(dtype, Truth(real(value, dtype)), ulps)
    down, up = (Fraction(ulps) * exact.ulp_towards(value, side, dtype) for side in (-1, 1))
    hair = exact.ulp(value, dtype) / 2**24
    assert (
        exact.rounded(value - down - hair, dtype, math.ceil) <= low[0] <= exact.rounded(value - down, dtype, math.ceil)
    )
    assert (
        exact.rounded(value + up, dtype, math.floor) <= high[0] <= exact.rounded(value + up + hair, dtype, math.floor)
    )


def test_sixteen_bit_limit_is_one_ulp_from_the_rounded_value():
    half = GROUPS["float"][0]
    low, high = contract_span(half, Truth(real(Fraction(3001), half)), 4.5)
    assert (low[0], high[0]) == (2998, 3002)
    assert contract_span(half, Truth(real(Fraction(10**6), half)), 4.5)[0][0] == math.inf


def test_order_of_span_bounds():
    places = ordinals(np.array([-np.inf, -1, -5e-324, -0.0, 0.0, 5e-324, np.inf, np.nan, -np.nan]))
    assert np.all(np.diff(places[:-1].astype(object)) > 0)
    assert places[-1] == places[-2]


@each_float
@given(data=st.data())
def test_python_numbers_round_once_and_print_back(dtype, data):
    number = data.draw(st.integers(-(2**80), 2**80) | hard_values(dtype).filter(lambda v: abs(v) < 1e308).map(float))
    value = to_array(number, dtype)
    assert float(value) == exact.rounded(Fraction(number), dtype)
    assert float(to_array(show_number(value[()], dtype), dtype)) == float(value)
