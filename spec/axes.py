"""What is known of a value in a large call: which factors of its axes are stretched dimensions."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from .signature import Axis

BY_POSITION = "results depend on the positions along it"
PAIRED = "it is paired with another axis"


class Factor(NamedTuple):
    """Of an axis, as a reshape would split it. With no dimension, its two lengths are the same."""

    pool: int
    large: int
    dimension: Axis | None = None


Factors = tuple[Factor, ...]
"""The outermost first."""


class Origin(NamedTuple):
    """Of numbers that count an array's elements, by which a backward pass undoes a move."""

    factors: Factors
    """Of that array, flattened."""
    aligned: frozenset[Axis]
    """The dimensions along which each number still lies where its element does."""


class Value(NamedTuple):
    axes: tuple[Factors, ...]
    addresses: tuple[Factor | None, ...] = ()
    """If it holds positions along a stretched dimension: which. Coordinates have an item each."""
    is_found: bool = False
    """Those positions come of a search, so they may be the filler's."""
    origin: Origin | None = None

    @property
    def is_data(self) -> bool:
        """Whether its elements are the same numbers in the pool and in the large call."""
        return not (self.addresses or self.origin)

    @property
    def dimensions(self) -> set[Axis]:
        return {x.dimension for factors in self.axes for x in factors if x.dimension}


class Unfollowed(Exception):
    """Why a value of the large call is not the pool's, stretched."""


class Length(Unfollowed):
    """The length of a stretched axis, which may shape another value but not enter one."""

    def __init__(self, factors: Factors) -> None:
        super().__init__("results depend on its length")
        self.factors = factors


def fixed(length: int) -> Factors:
    return (Factor(length, length),) if length != 1 else ()


def merged(factors: Sequence[Factor]) -> Factors:
    """With one factor for each run of those that are not stretched."""
    found: list[Factor] = []
    for x in factors:
        if not x.dimension and found and not found[-1].dimension:
            found[-1:] = fixed(found[-1].pool * x.pool)
        elif x.dimension or x.pool != 1:
            found.append(x)
    return tuple(found)


def lengths_in(factors: Sequence[Factor]) -> tuple[int, int]:
    return prod(x.pool for x in factors), prod(x.large for x in factors)


def stretched(factors: Sequence[Factor]) -> list[Axis]:
    return [x.dimension for x in factors if x.dimension]


def require(condition: object, why: str = BY_POSITION) -> None:
    if not condition:
        raise Unfollowed(why)


def broadcast(*operands: Sequence[Factors]) -> tuple[Factors, ...]:
    axes = []
    for place in range(-max(map(len, operands)), 0):
        own = {x[place] for x in operands if len(x) >= -place and x[place]}
        require(len(own) < 2, PAIRED)
        axes.append(own.pop() if own else ())
    return tuple(axes)


def regrouped(factors: Sequence[Factor], lengths: Sequence[tuple[int, int]]) -> Iterator[Factors]:
    left, why = list(merged(factors)), "a reshape splits it"
    for pool, large in lengths:
        own: list[Factor] = []
        while (pool, large) != (1, 1):
            require(left, why)
            x = left.pop(0)
            if not x.dimension and pool == large and pool < x.pool and x.pool % pool == 0:
                x, left = Factor(pool, pool), [*fixed(x.pool // pool), *left]
            require(pool % x.pool == large % x.large == 0, why)
            own.append(x)
            pool, large = pool // x.pool, large // x.large
        yield tuple(own)
