"""The screen in front of the comparison must reject just the wrong elements, however calls are pooled."""

import numpy as np
import pytest
from opconform.oracle.results import CHUNK, PointResult
from opconform.oracle.screening import joined, pooled, screen
from opconform.spec.dtypes import dtype_of
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

f32, nan, inf = np.float32, np.nan, np.inf


def evaluation(op, *inputs, allows=()):
    spec = builtin_specs()[op]
    return PointResult(spec, dtype_of(inputs[0]), inputs, spec.defaults, Relaxations(frozenset(allows)))


def screened(asked, got):
    pieces = []
    found = screen(asked, got, lambda _, piece: pieces.append(piece))
    return found.rejected.tolist(), found.decisive, pieces


@pytest.mark.parametrize("size", [1, 2, 5000])
@pytest.mark.parametrize("dtype", [np.int16, f32, np.complex64])
def test_one_wrong_element_is_found_wherever_it_is(dtype, size):
    x = np.arange(1, size + 1).astype(dtype)
    rejected, decisive, pieces = screened(evaluation("negative", x), -x)
    assert (rejected, decisive) == ([], size)
    # Right integers have no error to measure.
    assert [piece.got.size + piece.unseen for piece in pieces] == [size] * (dtype is not np.int16)
    for at in {0, size // 2, size - 1}:
        got = -x
        got[at] = 7
        assert screened(evaluation("negative", x), got)[:2] == ([at], size)


def test_special_values_among_many_right_ones():
    x, got = np.ones(5000, f32), np.ones(5000, f32)
    x[1:8], got[1:8] = [-1, -1, -1, 1, inf, 0, inf], [-nan, 1, inf, nan, nan, -0.0, inf]
    assert screened(evaluation("sqrt", x), got)[0] == [2, 3, 4, 5, 6]


def test_a_result_inside_its_set_passes_though_it_is_not_the_best():
    got = f32([1, 1 + 2**-23, 1 + 2**-20])
    assert screened(evaluation("exp", f32([2**-30] * 3)), got)[0] == [2]


def test_an_empty_result():
    assert screened(evaluation("negative", f32([])), f32([])) == ([], 0, [])
    assert screened(evaluation("sum", f32([])), f32([0]))[:2] == ([], 1)
    assert screened(evaluation("take", f32([1]), np.zeros(0, int)), f32([])) == ([], 0, [])


def test_a_long_wrong_result_is_rejected_and_shown_piece_by_piece():
    x = np.arange(1, 2 * CHUNK + 1, dtype=f32)
    wrong = np.arange(CHUNK // 2, x.size)
    got = np.where(x > CHUNK // 2, x, -x)
    rejected, decisive, pieces = screened(evaluation("negative", x), got)
    assert (rejected, decisive, len(pieces)) == (wrong.tolist(), x.size, 2)
    assert sum(piece.got.size + piece.unseen for piece in pieces) == x.size
    assert pieces[1].sample is None
    sample = np.abs(pieces[0].got[pieces[0].sample])
    (stride,) = set(np.diff(sample))
    assert (sample[0], 300 < sample.size < 500, stride % 2) == (1, True, 1)


@pytest.mark.parametrize("differs", [False, True])
def test_the_decisive_share_is_estimated_from_results_of_the_same_kind(differs):
    """Under fast_math nothing is asked of an infinite operand. An even stride would see only one of the two."""
    x = np.tile(f32([1, inf]), 4000)
    got = np.where(np.isinf(x) & differs, f32(5), -x)
    rejected, decisive, _ = screened(evaluation("negative", x, allows=["fast_math"]), got)
    assert (rejected, decisive) == ([], pytest.approx(4000, abs=0 if differs else 40))


def test_a_fold_is_screened_whole():
    asked = evaluation("cumulative_sum", f32([1, 2, 3]))
    rejected, decisive, pieces = screened(asked, f32([1, 4, 6]))
    assert (rejected, decisive, [piece.got.size + piece.unseen for piece in pieces]) == ([1], 3, [3])


@pytest.mark.parametrize(
    ("op", "calls", "results"),
    [
        ("subtract", [([[10], [20]], [1, 2]), (5, 3), ([], 1), (9, [1, 2])], [[[9, 8], [19, 18]], 2, [], [8, 7]]),
        ("subtract", [([[10], [20]], 1)], [[[9], [19]]]),
        (
            "scatter_add",
            [([[1, 2], [3, 4]], [1, 1], [[10, 20], [1, 1]]), ([5, 6], [0], [2])],
            [[[1, 2], [14, 25]], [7, 6]],
        ),
        (
            "scatter_nd_update",
            [([5, 6], [[1], [1]], [2, 3]), ([[1, 2], [3, 4]], [[1, 0]], [9])],
            [[5, 3], [[1, 2], [9, 4]]],
        ),
    ],
    ids=str,
)
def test_pooled_calls_keep_their_own_answers(op, calls, results):
    calls = [[np.array(x, int) for x in inputs] for inputs in calls]
    results = [np.array(x, int) for x in results]
    pool = pooled(evaluation(op, *calls[0]), calls, [x.shape for x in results])
    right = joined(results)
    assert screened(pool, right)[:2] == ([], sum(x.size for x in results))
    assert screened(pool, right + 1)[0] == list(range(right.size))
