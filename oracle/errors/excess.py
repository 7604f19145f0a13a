"""The noise test: whether a result's errors, in all or in some part of it, are larger than rounding makes them.

It is no proof, so each limit is twice what the noisy runs themselves give, and more where they vary. TOSA's test of dot
products has the same parts: a bound for each element, a variance and a bias.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import log, prod, sqrt
from typing import NamedTuple

import numpy as np

from ...spec.dtypes import Array, Shape
from ...spec.literals import widen
from ...spec.program import Slot
from ..numerics.reals import spacing
from .noise import Noise
from .trace import Trace

MARGIN = 2.0
"""Times the expected error, the limit for a part that is large enough to average."""
_BIAS_MARGIN = 0.7
"""Of the expected error. Truncating a result, where it should be rounded, gives 1.7."""
CLIP = 8.0
"""An error counts as no more than this many times the expected one, since those of gradients have heavy tails."""
_FIRST_RUNS, _RUNS = 6, 24
_TILE = 16
_PARTS = (
    (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (0, _TILE, 0), (0, 0, _TILE), (0, _TILE, _TILE),
)  # fmt: skip
"""The ways to divide a result: the matrices, rows and columns of one part, with 0 for all."""


class Spread(NamedTuple):
    """Of one result."""

    truth: Array
    deviation: Array
    """The expected error of each element; NaN where there is no telling."""

    def scores(self, got: Array) -> Array:
        """Each error over the expected one, positive away from zero; NaN where it says nothing."""
        got = widen(got)
        is_telling = np.isfinite(got) & ((got != 0) | (self.truth != 0))
        return np.where(is_telling, (got - self.truth) / np.copysign(self.deviation, self.truth), np.nan)

    @property
    def decisive(self) -> int:
        return int(np.count_nonzero((np.abs(self.truth) > 2 * MARGIN * self.deviation) | (self.truth == 0)))


@dataclass(frozen=True)
class Excess:
    slot: Slot
    spread: Spread
    where: Array
    """A mask over the result."""
    is_bias: bool
    """It is the mean score that is past its limit, and not the root mean square."""
    limit: float
    scores: Array
    """Of the elements `where`."""


class _Calibration(NamedTuple):
    """The limits for one result. Other backends and modes mostly have the same, so they are kept."""

    spread: Spread
    is_counted: Array
    """The elements whose scores say something, which is all that the limits take from a kernel's result."""
    limits: list[tuple[Array, Array]]
    """For each way to divide it, on the size and on the bias of each part."""

    def suits(self, got: Array) -> bool:
        return np.array_equal(self.is_counted, ~np.isnan(self.spread.scores(got)))


class NoiseTest:
    """A few runs clear most results. Only a suspect gets enough of them to set limits."""

    def __init__(self, trace: Trace, again: Callable[[], Trace]) -> None:
        """Raises Unjudged. It does not keep the trace, which is several times the size of the case."""
        self._again, noise = again, Noise(trace)
        self.spreads = _spreads(noise, list(noise.runs(_FIRST_RUNS, np.random.default_rng(0))))
        self._calibrations: dict[Slot, _Calibration] = {}

    def is_quiet(self, scores: Mapping[Slot, Array]) -> bool:
        """Whether no part is past the lowest limit that it could get."""
        for each in scores.values():
            for _, counts, figures in _figures(each):
                floors = _limits(np.sqrt(0.4 / counts), np.sqrt(1 / counts), counts.size)
                if any(np.any(figure > 0.85 * floor) for figure, floor in zip(figures, floors, strict=True)):
                    return False
        return True

    def excess(self, got: Mapping[Slot, Array]) -> Excess | None:
        """The clearest one."""
        if not self._calibrations or not all(each.suits(got[slot]) for slot, each in self._calibrations.items()):
            self._calibrations = dict(self._calibrated(got))
        found = []
        for slot, (spread, is_counted, limits_by_part) in self._calibrations.items():
            scores = spread.scores(got[slot])
            for (part, _, figures), limits in zip(_figures(scores), limits_by_part, strict=True):
                for is_bias, figure, limit in zip((False, True), figures, limits, strict=True):
                    if (is_past := figure > limit).any():
                        where = _spread_over(is_past, part, scores.shape) & is_counted
                        found.append(Excess(slot, spread, where, is_bias, float(limit[is_past].min()), scores[where]))
        return max(found, key=_clarity, default=None)

    def _calibrated(self, got: Mapping[Slot, Array]) -> Iterator[tuple[Slot, _Calibration]]:
        noise, rng = Noise(self._again()), np.random.default_rng(1)
        runs = list(noise.runs(_RUNS, rng))
        for slot, spread in _spreads(noise, runs).items():
            is_counted = ~np.isnan(spread.scores(got[slot]))
            unit = np.where(is_counted, np.copysign(spread.deviation, spread.truth), np.nan)
            roundings = noise.last_roundings(noise.trace.outputs[slot], len(runs), rng)
            nulls = [_figures((run[slot] + last) / unit) for run, last in zip(runs, roundings, strict=True)]
            limits = []
            for of_one_part in zip(*nulls, strict=True):
                sizes, biases = np.array([figures for _, _, figures in of_one_part]).swapaxes(0, 1)
                limits.append(_limits(sizes.std(0), np.sqrt(np.square(biases).mean(0)), sizes[0].size))
            yield slot, _Calibration(spread, is_counted, limits)


def _spreads(noise: Noise, runs: list[dict[Slot, Array]]) -> dict[Slot, Spread]:
    """With n - 2 for n, the squared scores of normal errors average 1, as in Student's distribution."""
    spreads = {}
    for slot, step in noise.trace.outputs.items():
        variance = sum(np.square(run[slot], dtype=np.float64) for run in runs) / (len(runs) - 2)
        deviation = np.sqrt(variance + spacing(step.value, step.dtype) ** 2 / 12)
        is_known = np.isfinite(deviation) & (np.abs(step.value) < step.dtype.max)
        spreads[slot] = Spread(step.value, np.where(is_known, deviation, np.nan))
    return spreads


def _limits(of_size: Array, of_bias: Array, parts: int) -> tuple[Array, Array]:
    """From the standard deviations of the two figures. Among more parts, one is further out by chance."""
    deviations = 1.5 + sqrt(log(parts) / 2)
    return MARGIN * (1 + deviations * of_size), _BIAS_MARGIN + (1 + 2 * deviations) * of_bias


def _as_matrices(shape: Shape) -> Shape:
    *batch, rows, columns = (1, 1, *shape)
    return prod(batch), rows, columns


def _figures(scores: Array) -> Iterator[tuple[tuple[int, ...], Array, tuple[Array, Array]]]:
    """For each way to divide them: its parts' shape, how many scores each has, and their size and their bias."""
    shape = _as_matrices(scores.shape)
    counted = ~np.isnan(scores).reshape(shape)
    clipped = np.where(counted, scores.reshape(shape).clip(-CLIP, CLIP), 0).astype(np.float32)
    moments = np.stack([counted, clipped, clipped * clipped], dtype=np.float32)
    for part in dict.fromkeys(tuple(min(n or whole, whole) for n, whole in zip(x, shape, strict=True)) for x in _PARTS):
        sums = moments
        for axis, (n, whole) in enumerate(zip(part, shape, strict=True), 1):
            if n > 1:
                sums = sums.sum(axis, keepdims=True) if n == whole else np.add.reduceat(sums, range(0, whole, n), axis)
        counts = np.maximum(sums[0], 1)
        yield part, counts, (np.sqrt(sums[2] / counts), np.abs(sums[1] / counts))


def _spread_over(of_parts: Array, part: tuple[int, ...], shape: Shape) -> Array:
    places = (np.arange(whole) // n for n, whole in zip(part, _as_matrices(shape), strict=True))
    return of_parts[np.ix_(*places)].reshape(shape)


def _clarity(excess: Excess) -> float:
    """It is greatest for the part that holds all of the wrong elements, and no others."""
    scores = excess.scores.clip(-3, 3)
    if excess.is_bias:
        return float(abs(scores.sum()) - _BIAS_MARGIN * scores.size)
    return float(np.sum(scores * scores - MARGIN))
