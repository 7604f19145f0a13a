"""Building a large array from its pool in blocks, and folding one back."""

from math import prod

import numpy as np
import pytest
from opconform.backends.calls import large_length, pool_length
from opconform.backends.instrumentation import blocks
from opconform.backends.instrumentation.libraries import Library, NumpyArrays
from opconform.conformance.large.maps import LIMITS, PERIODS, SPARSE_LENGTHS, repeating, sparse

AXES = [
    [[repeating(7, 1000)]],
    [[sparse(9, 500)]],
    [[repeating(5, 23)], [repeating(11, 90)]],
    [[repeating(3, 3), repeating(5, 12)], [], [sparse(5, 40)]],
    [[repeating(31, 70)], [repeating(4, 4)]],
    [],
]


class Plainest(NumpyArrays):
    """As a user's library is, which has only the methods that it must."""

    copy, same = Library.copy, Library.same


def by_hand(pool, axes):
    maps = [along for factors in axes for along in factors]
    whole = pool.reshape([pool_length(along) for along in maps])
    for axis, along in enumerate(maps):
        starts = np.cumsum([0, *(few for few, _ in along)])
        shown = [start + at % few for (few, many), start in zip(along, starts, strict=False) for at in range(many)]
        whole = whole.take(shown, axis)
    return whole.reshape([prod(map(large_length, factors)) for factors in axes])


def laid_out(shape, layout):
    if layout == "transposed":
        return np.zeros(shape[::-1], np.int32).T
    wide = np.zeros([2 * n for n in shape] if layout == "stepped" else shape, np.int32)
    return wide[(..., *[slice(None, None, {"stepped": 2, "reversed": -1}.get(layout))] * len(shape))]


def region_of(array, axes, library):
    block = library.block_of(array)
    return blocks.Region(library, block, array.ctypes.data - block.ctypes.data, array.dtype, axes, array.strides)


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("layout", ["plain", "transposed", "stepped", "reversed"])
@pytest.mark.parametrize(("size", "library"), [(24, NumpyArrays()), (200, Plainest()), (1 << 20, NumpyArrays())])
def test_an_array_is_its_pool_stretched_and_any_one_wrong_element_is_found(monkeypatch, axes, layout, size, library):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", size)
    pool = np.arange(1, 1 + prod(pool_length(x) for factors in axes for x in factors), dtype=np.int32)
    whole = by_hand(pool, axes)
    region = region_of(array := laid_out(whole.shape, layout), axes, library)
    region.fill(pool)
    assert np.array_equal(array, whole)
    assert np.count_nonzero(array if array.base is None else array.base) == whole.size
    firsts, extremes = region.folded()
    assert (firsts.tolist(), extremes) == (pool.tolist(), [])
    for position in {0, whole.size - 1, *np.random.default_rng(0).integers(whole.size, size=3).tolist()}:
        array.flat[position] = -5
        firsts, extremes = region.folded()
        element = whole.flat[position] - 1
        assert firsts[element] == -5 or (extremes[0].values[element], extremes[0].positions[element]) == (-5, position)
        array.flat[position] = whole.flat[position]


@pytest.mark.parametrize(
    ("dtype", "copies", "extremes"),
    [
        ("float32", [1, 2, -0.0, 0.0, 3], [-0.0, 3]),
        ("float16", [1, np.inf, -np.nan, -2, 1], [-2, -np.nan]),
        ("uint64", [1, 2**63, 5, 3, 1], [3, 2**63]),
        ("complex128", [1, 2, 1j, -1j + 1, 1], [1j, 2, 1 - 1j, 1j]),
    ],
)
def test_the_least_and_the_greatest_of_the_copies_that_differ_are_kept(dtype, copies, extremes):
    _, found = region_of(np.array(copies, dtype), [[repeating(1, 5)]], NumpyArrays()).folded()
    assert b"".join(each.values.tobytes() for each in found) == np.array(extremes, dtype).tobytes()


@pytest.mark.parametrize("large", [33, 34, 70, 1000, 2**31 + 1, 2**32 + 12345])
def test_a_sparse_map_shows_each_even_position_once_and_reaches_both_ends(large):
    along = sparse(33, large)
    assert (pool_length(along), large_length(along), min(many for _, many in along)) == (33, large, 1)
    assert {many for _, many in along[::2]} == {1}
    places = blocks.first_positions(along)
    assert blocks.pool_positions(along, np.array([-1, *places, large])).tolist() == [-1, *range(33), 33]
    assert {limit + 1 for limit in LIMITS if limit + 3 < large} <= set(places[::2].tolist())


def test_no_period_divides_a_power_of_two_and_no_two_pools_are_alike():
    assert all(period % 2 for period in PERIODS) and set(PERIODS).isdisjoint(SPARSE_LENGTHS)
