"""Chooses rows that cover every pair of factor levels, and as many as it can of the triples that hold a size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array
from .case import Recipe
from .factors import SIZE, Levels

Candidate = tuple[Recipe, Levels]
Varied = Callable[[Candidate], Sequence[Candidate]]
"""Gives rows of the same shapes, with other values."""
_PAIR_WORTH = 6
"""In triples."""
_ABSENT = -(1 << 40)
_CALL_COST = 4000
"""What any call costs, in elements."""


class Slot(NamedTuple):
    candidates: Sequence[Candidate]
    completed: Callable[[Candidate], Sequence[Candidate]] = lambda chosen: [chosen]
    """Gives the one that is chosen its history, and follows it with the rows that share its values."""
    is_corner: bool = False
    """It is there for one extreme, and too dear to be crossed with all else."""


class Crossings:
    """Numbers each crossing of levels: where its factors' block starts, plus the levels as digits. Pairs are first."""

    def __init__(self, rows: Sequence[Levels]) -> None:
        codes: dict[str, dict[Any, int]] = {}
        for name in dict.fromkeys(name for levels in rows for name in levels):
            found = dict.fromkeys(levels.get(name) for levels in rows)
            codes[name] = {level: code for code, level in enumerate(level for level in found if level is not None)}
        self._codes = {name: each for name, each in codes.items() if len(each) > 1}
        count = len(self._codes)
        pairs = [(*pair, count) for pair in combinations(range(count), 2)]
        sizes = {at for at, name in enumerate(self._codes) if name.startswith(SIZE)}
        triples = [each for each in combinations(range(count), 3) if not sizes.isdisjoint(each)]
        self._factors = np.array(pairs + triples, np.intp).reshape(-1, 3).T
        first, second, third = np.array([*map(len, self._codes.values()), 1], np.int64)[self._factors]
        self._digits, self.pairs_of_factors = (second * third, third), len(pairs)
        starts = np.cumsum([1, *(first * second * third)])
        self._starts, self.count, self.first_triple = starts[:-1], int(starts[-1]), int(starts[len(pairs)])

    def encoded(self, rows: Sequence[Levels]) -> Array:
        columns = [[codes.get(levels.get(name), _ABSENT) for levels in rows] for name, codes in self._codes.items()]
        return np.array([*columns, [0] * len(rows)], np.int64).T.copy()

    def numbers(self, encoded: Array, count: int | None = None) -> Array:
        """Of each row's crossings, or of the first `count`; 0 where a factor does not apply."""
        first, second, third = (encoded.take(each[:count], axis=1) for each in self._factors)
        numbers = self._starts[:count] + first * self._digits[0][:count] + second * self._digits[1][:count] + third
        return np.maximum(numbers, 0, out=numbers)

    def met(self, encoded: Array) -> Array:
        """A mask over the crossings."""
        met = np.zeros(self.count, bool)
        for start in range(0, len(encoded), 64):
            met[self.numbers(encoded[start : start + 64])] = True
        return met


class CoveringArray:
    """A crossing is some factors, each at one level. Those that no candidate has count as impossible."""

    def __init__(self, slots: Sequence[Slot], varied: Varied | None = None, room: float = inf) -> None:
        """One candidate of each slot is chosen. The dearest slots go first, and the cheap ones then fill the gaps.

        With `varied`, further rows of up to `room` elements in all take the pairs that are left.
        """
        slots = sorted((slot for slot in slots if slot.candidates), key=lambda slot: -slot.candidates[0][0].cost)
        pool = [each for slot in slots for each in slot.candidates]
        ranked = [(gain, slot.completed(pool[at])) for slot, (at, gain) in zip(slots, _best(slots, pool), strict=True)]
        chosen = [each for _, group in ranked for each in group]
        pool = [each for slot in slots if not slot.is_corner for each in slot.candidates]
        self._crossings = crossings = Crossings([levels for _, levels in (*pool, *chosen)])
        candidates, taken = (crossings.encoded([levels for _, levels in each]) for each in (pool, chosen))
        met = crossings.met(taken)
        self._possible = crossings.met(candidates)
        if varied:
            ranked += ((0.0, [each]) for each in _for_last_pairs(crossings, pool, candidates, met, varied, room))
        # By coverage for cost, so that any prefix is a good run and the first failure is quick to shrink.
        ranked.sort(key=lambda each: (each[1][0][0].cost + 100) / (each[0] + 0.5))
        self.rows, numbered = list[Recipe](), list[Levels]()
        for _, group in ranked:
            first, *others = (replace(recipe, row=len(numbered) + at) for at, (recipe, _) in enumerate(group))
            self.rows.append(replace(first, relaid=tuple(others)))
            numbered += (levels for _, levels in group)
        self._encoded = crossings.encoded(numbered)
        self._possible |= crossings.met(self._encoded)
        self.coverage = lru_cache(maxsize=8)(self._coverage)

    def _coverage(self, rows: frozenset[int]) -> tuple[tuple[int, int], tuple[int, int]]:
        """Of pairs and of triples: how many these rows have, and how many are possible."""
        met, first_triple = self._crossings.met(self._encoded[sorted(rows)]), self._crossings.first_triple
        pairs, triples = (
            (int(np.count_nonzero(met[part])), int(np.count_nonzero(self._possible[part])))
            for part in (slice(1, first_triple), slice(first_triple, None))
        )
        return pairs, triples


def _best(slots: Sequence[Slot], pool: Sequence[Candidate]) -> list[tuple[int, float]]:
    """For each slot in turn, the place in the pool of the candidate with the most new crossings, and their share."""
    crossings = Crossings([levels for _, levels in pool])
    encoded, worth = crossings.encoded([levels for _, levels in pool]), np.ones(crossings.count, np.uint8)
    worth[: crossings.first_triple], worth[0] = _PAIR_WORTH, 0
    found, start = [], 0
    for slot in slots:
        numbers = crossings.numbers(encoded[start : start + len(slot.candidates)])
        # As a share, or rows of high rank, to which more factors apply, would always win.
        shares = worth.take(numbers).sum(axis=1) / np.maximum(np.count_nonzero(numbers, axis=1), 1)
        best = int(shares.argmax())
        found.append((start + best, float(shares[best])))
        worth[numbers[best]], start = 0, start + len(slot.candidates)
    return found


def _for_last_pairs(
    crossings: Crossings, pool: Sequence[Candidate], encoded: Array, met: Array, varied: Varied, room: float
) -> Iterator[Candidate]:
    """Each is the candidate with the most new pairs for its cost, or a variation of it that has more."""
    costs, left = np.array([recipe.cost for recipe, _ in pool]), np.arange(len(pool))
    pairs, is_new = crossings.numbers(encoded, crossings.pairs_of_factors), ~met
    is_new[0] = False
    while (gains := np.count_nonzero(is_new.take(pairs), axis=1) * (costs[left] <= room)).any():
        left, pairs, gains = left[gains > 0], pairs[gains > 0], gains[gains > 0]
        best = int(left[(gains / (costs[left] + _CALL_COST)).argmax()])
        options = [pool[best], *varied(pool[best])]
        own = crossings.numbers(crossings.encoded([levels for _, levels in options]), crossings.pairs_of_factors)
        chosen = int(np.count_nonzero(is_new.take(own), axis=1).argmax())
        room, is_new[own[chosen]] = room - pool[best][0].cost, False
        yield options[chosen]
