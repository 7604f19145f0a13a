"""Indices that ties or rounding leave open are judged together, and the rest of a formula on the kernel's choice."""

from itertools import pairwise, permutations, product

import numpy as np
import pytest
from opconform.oracle import assert_conforms, evaluate
from opconform.oracle.intervals.bounds import Bounds
from opconform.oracle.intervals.ordering import Picks, sort
from opconform.spec.dtypes import FLOAT64

SPECS = """
op: route
operands: {x: [rows, e + 2], y: [rows, e + 2]}
dtypes: [float]
formula: |
  _, ids = top_k(x, 2)
  return take_along_axis(y, ids) * 2, ids.astype(int32)
---
op: unseen_choice
operands: {x: [n], y: [n]}
dtypes: [float]
formula: y[argsort(x)]
---
op: median
operands: {x: [5]}
dtypes: [float]
formula: argsort(x)[2]
---
op: winner
operands: {x: [n], y: [n]}
dtypes: [float]
formula: return argmax(exp(x) * y), argmin(-(exp(x) * y))
"""


def f32(values):
    return np.array(values, np.float32)


@pytest.fixture
def conforms(tmp_path):
    (tmp_path / "ops.yaml").write_text(SPECS)

    def conforms(op, inputs, result, **attrs):
        try:
            assert_conforms(op, inputs, result, specs=tmp_path, allow_inconclusive=True, **attrs)
        except AssertionError:
            return False
        return True

    return conforms


@pytest.mark.slow
def test_top_k_takes_just_the_orders_that_the_values_allow(conforms):
    x = f32([1, 7, 3, 7, 3])
    passing = [
        ids for ids in product(range(-1, 6), repeat=3) if conforms("top_k", [x], (f32([7, 7, 3]), np.array(ids)), k=3)
    ]
    assert passing == [(1, 3, 2), (1, 3, 4), (3, 1, 2), (3, 1, 4)]
    assert not conforms("top_k", [x], (f32([7, 3, 7]), np.array([1, 2, 3])), k=3)


def test_nan_is_the_largest_and_the_zeros_are_equal(conforms):
    x = f32([0.0, np.nan, -0.0, np.inf, -np.nan])
    assert conforms("argsort", [x], np.array([2, 0, 3, 4, 1]))
    assert conforms("sort", [x], f32([np.nan, np.nan, np.inf, -0.0, 0.0]), descending=True)
    assert not conforms("argsort", [x], np.array([1, 4, 0, 2, 3]))
    assert not conforms("argsort", [x], np.array([2, 0, 3, 4, 1]), stable=True)
    assert evaluate("argsort", x, descending=True, stable=True).tolist() == [1, 4, 3, 0, 2]
    assert not conforms("sort", [f32([0.0, 1])], f32([-0.0, 1]))


def test_integers_are_ordered_in_all_their_bits():
    x = np.array([2**64 - 1, 2**63, 2**63 + 1, 0], np.uint64)
    assert evaluate("argsort", x).tolist() == [3, 1, 2, 0]
    assert evaluate("top_k", x.view(np.int64), k=2)[1].tolist() == [3, 0]


def test_what_follows_a_choice_must_agree_with_it(conforms):
    x, y = f32([[5, 5, 5, 0]]), f32([[1, 2, 3, 4]])
    assert conforms("route", [x, y], (f32([[6, 2]]), np.array([[2, 0]], np.int32)))
    assert not conforms("route", [x, y], (f32([[2, 4]]), np.array([[2, 0]], np.int32)))
    assert not conforms("route", [x, y], (f32([[6, 6]]), np.array([[2, 2]], np.int32)))


def test_a_choice_that_no_output_shows_is_open_only_at_a_tie(conforms):
    x, y = f32([2, 1, 1]), f32([10, 20, 30])
    assert conforms("unseen_choice", [x, y], f32([30, 20, 10]))
    assert not conforms("unseen_choice", [x, y], f32([30, 20, 20]))


def test_one_place_in_an_order_takes_any_element_that_can_be_there(conforms):
    x = f32([4, 1, 4, 9, 0])
    assert [at for at in range(5) if conforms("median", [x], np.array(at))] == [0, 2]


def test_a_search_admits_no_loser_between_two_possible_winners(conforms):
    x, y = f32([0.3, 0.1, 0.3, 0.2]), f32([1, 1, 1, 1])
    assert [at for at in range(-1, 5) if conforms("winner", [x, y], (np.array(at), np.array(0)))] == [0, 2]
    assert [at for at in range(-1, 5) if conforms("winner", [x, y], (np.array(2), np.array(at)))] == [0, 2]


def test_subnormals_that_count_as_zero_may_come_in_any_order(conforms):
    x = f32([0, -8e-39, 1])
    assert conforms("sort", [x], x, allows=["flush_subnormals"]) and not conforms("sort", [x], x)
    assert not conforms("sort", [x], x[[0, 2, 1]], allows=["flush_subnormals"])


def test_a_tie_is_inside_finite_inputs():
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("top_k", [f32([2, 2])], (f32([2, 2]), np.array([0, 0])), k=2, allows=["finite_inputs"])


@pytest.mark.parametrize("seed", range(12))
def test_the_relation_is_that_of_some_values_within_the_bounds(seed):
    rng, length, descending = np.random.default_rng(seed), 4, bool(seed % 2)
    low = rng.integers(0, 4, length).astype(float)
    high = low + rng.integers(0, 3, length)
    known = np.arange(length) < 2 + seed % 3 if seed < 8 else np.arange(length) == seed % 4
    legal = {
        tuple(np.array(order)[known])
        for values in product(*(range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True)))
        for order in permutations(range(length))
        if all(values[b] <= values[a] if descending else values[a] <= values[b] for a, b in pairwise(order))
    }
    attrs = {"axis": 0, "descending": descending, "stable": False}
    for picked in product(range(length), repeat=int(known.sum())):
        indices = np.zeros(length, np.int64)
        indices[known] = picked
        _, allowed = sort(Bounds(FLOAT64, low, high, low), length, attrs, Picks(indices, known))
        assert np.all(((allowed.low <= indices) & (indices <= allowed.high))[known]) == (picked in legal)
