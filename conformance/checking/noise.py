"""The noise test across a cell: a suspect must fail again on fresh data, and what passes gives the cell's figure."""

from dataclasses import replace
from math import sqrt

import numpy as np

from ...oracle.comparison import Comparison, Miss
from ...oracle.verdict import NOISE
from ..generation.case import Recipe
from ..generation.generator import CaseGenerator
from .judge import Judge

_CONFIRMATIONS = 2
ENOUGH_SCORES = 256
"""For a case's own figure to be steady. The smaller cases are taken together."""


class NoiseMeter:
    def __init__(self) -> None:
        self._largest: float | None = None
        self._squares, self._small_cases = 0.0, 0

    def add(self, comparison: Comparison) -> None:
        for mean_square, count in comparison.noise or ():
            if count >= ENOUGH_SCORES:
                self._largest = max(self._largest or 0, mean_square)
            else:
                self._squares, self._small_cases = self._squares + mean_square, self._small_cases + 1

    def figure(self) -> float | None:
        if self._largest is None and not self._small_cases:
            return None
        return round(sqrt(max(self._largest or 0, self._squares / max(self._small_cases, 1))), 2)


def recurs(judge: Judge, generator: CaseGenerator, recipe: Recipe, miss: Miss) -> bool:
    """Whether the same call on other data is too far off in the same place, each time. Bad luck does not recur."""
    for seed in range(_CONFIRMATIONS):
        with np.errstate(all="ignore"):
            case = generator.build(replace(recipe, seed=seed))
        if not case:
            return False
        (seen,) = judge.observe([case.call])
        misses = judge.verdict(case.call, seen, lambda kind: kind.check != "zero_sign").misses
        if not any(other.kind.check != NOISE or _overlap(miss, other) for other in misses):
            return False
    return True


def _overlap(first: Miss, second: Miss) -> bool:
    assert first.pooled and second.pooled
    mine, theirs = (~np.isnan(each.scale) for each in (first.pooled, second.pooled))
    if (first.slot, mine.shape) != (second.slot, theirs.shape):
        return first.slot == second.slot
    return 2 * np.sum(mine & theirs) >= min(mine.sum(), theirs.sum())
