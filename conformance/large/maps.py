"""The two ways in which a long axis shows the pool's positions."""

from itertools import pairwise
from random import Random

from ...backends.calls import Map

LIMITS = (2**31, 2**32)
"""Where an index or an offset of 32 bits wraps."""
PERIODS = (3, 5, 7, 11, 13, 17, 19, 23, 31, 61, 127, 251, 509, 1021, 4093)
"""Odd primes, so that an offset that is off by any power of two reads another element of the pool."""
SPARSE_LENGTHS = (33, 35, 39, 45, 49, 51, 55, 57)
"""Of the pool along a sparse dimension. No two dimensions have the same, and none is a period."""


def repeating(pool: int, large: int) -> Map:
    """The whole pool, over and over."""
    return ((pool, large),)


def sparse(pool: int, large: int) -> Map:
    """In the pool's order. Each of its even positions appears once, and each odd one fills the gap to the next.

    The even ones lie at both ends, beside the limits, ever further back from the end, and at random.
    """
    count, last = (pool + 1) // 2, large - 1 - (1 - pool % 2)
    near_the_end = (last - round(last ** (step / (count // 2))) // 4 for step in range(count // 2, 0, -1))
    random = Random(pool)
    wished = [0, last, *(limit + side for limit in LIMITS for side in (-1, 1)), *near_the_end]
    wished += (round(random.random() * last) for _ in range(count))
    places: list[int] = []
    for place in wished:
        if len(places) < count and 0 <= place <= last and all(abs(place - other) > 1 for other in places):
            places.append(place)
    if len(places) < count:  # There is hardly any room to spare.
        places = [*range(0, 2 * count - 2, 2), last]
    segments = [each for start, end in pairwise(sorted(places)) for each in ((1, 1), (1, end - start - 1))]
    return (*segments, *[(1, 1)] * (pool - len(segments)))


def filling(pool: int) -> slice:
    """The positions of the pool that a sparse dimension repeats."""
    return slice(1, pool - 1, 2)
