"""Rows for a reduction, in which one lost, repeated or misplaced element shows at any length."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from ...spec.bits import nudged
from ...spec.dtypes import FLOAT16, Array, DType
from ...spec.op import OpSpec
from . import exact_data
from .draws import weighted
from .injection import telling_positions
from .sampling import Distribution, ValueSampler, convert
from .terms import RARE_LENGTH

_Style = Literal["cancelling", "lopsided", "ones", "subnormal"]
"""Named for what they are in a sum."""
_STYLES: list[_Style] = weighted({"cancelling": 14, "lopsided": 3, "ones": 2, "subnormal": 1})
_INTEGER_ADDENDS: dict[_Style, Distribution] = {"cancelling": "bits", "lopsided": "wide"}
_CONTENDERS: dict[_Style, Distribution] = {"lopsided": "counting", "subnormal": "tiny"}


@dataclass(frozen=True)
class TermRows:
    spec: OpSpec
    sampler: ValueSampler
    is_narrow: bool
    """The kernel may compute in float16."""

    @property
    def dtype(self) -> DType:
        return self.sampler.dtype

    def make(self, groups: int, length: int, rng: Generator) -> Array:
        style, combine = _STYLES[int(rng.random() * len(_STYLES))], self.spec.combine
        style = style if length < RARE_LENGTH else _STYLES[0]
        if not groups * length:
            return np.zeros((groups, length), self.dtype.numpy)
        if combine in ("larger", "smaller"):
            return self._contenders(style, groups, length, rng)
        if combine == "times":
            return self._factors(style, groups, length, rng)
        if combine in ("mean", "variance"):
            return self._samples(style, groups, length, rng)
        return self._addends(style, groups, length, rng)

    def _addends(self, style: _Style, groups: int, length: int, rng: Generator) -> Array:
        dtype = self.dtype
        if style == "ones":
            return np.ones((groups, length), dtype.numpy)
        if not dtype.is_inexact:
            return self.sampler.shaped(_INTEGER_ADDENDS.get(style, "ordinary"), rng, (groups, length))
        if self.spec.shape == "scan" and rng.random() < 0.6:  # Every running sum is a result, so all should stay small.
            return exact_data.signs(rng, groups * length).reshape(groups, length).astype(dtype.numpy)
        held, accumulator = (FLOAT16, FLOAT16) if self.is_narrow else (dtype, self.spec.accumulator(dtype))
        parts = [
            exact_data.lopsided(rng, groups, length, held)
            if style == "lopsided"
            else exact_data.cancelling(rng, groups, length, held, accumulator)
            for _ in range(1 + (dtype.kind == "complex"))
        ]
        if self.is_narrow and length > (room := 2**held.precision):  # Even ones would overfill the accumulator.
            parts[0][:, 1:-1] *= rng.random(length - 2) * length < room / 2
        rows = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
        return (rows * exact_data.grain(held, rng, style == "subnormal")).astype(dtype.numpy)

    def _factors(self, style: _Style, groups: int, length: int, rng: Generator) -> Array:
        if not self.dtype.is_inexact:  # Even factors would soon wrap every product to zero.
            return self.sampler.shaped("ordinary" if style == "ones" else "bits", rng, (groups, length)) | 1
        if style == "ones":  # Many small roundings, which a narrow accumulator piles up.
            return convert(1 + rng.uniform(-1, 1, (groups, length)) * min(0.4, 12 / length), self.dtype)
        choices = np.array([2, 0.5, -3, 0.75, 5, -0.25, 1.25])
        rows = exact_data.factors(rng, np.full(groups, length), length, choices)
        rows[np.arange(groups), telling_positions(rng, groups, length)] = 1.75
        if style == "lopsided" and not self.is_narrow:  # Partial products past the range of float16.
            rows[:, :2] *= 2.0**10
            rows[:, 2:][:, -2:] *= 2.0**-10
        return convert(rows, self.dtype)

    def _contenders(self, style: _Style, groups: int, length: int, rng: Generator) -> Array:
        """Values of one sign, or of none but a few, and a winner that is ahead by the least step. It may tie."""
        dtype, side = self.dtype, 1 if self.spec.combine == "larger" else -1
        if style == "ones":  # What a kernel starts from may be no match for these.
            end = dtype.min if side > 0 else dtype.max
            worst = [-side * np.inf, end] if dtype.is_inexact else [end]
            return np.repeat(np.resize(np.array(worst, dtype.numpy), (groups, 1)), length, axis=1)
        usual = ("negative", "positive", "ordinary", "huge", "wide")[rng.integers(5)]
        rows = self.sampler.shaped(_CONTENDERS.get(style, usual), rng, (groups, length))
        if style == "lopsided":
            return rows
        wide = rows.astype(np.float64) if dtype.is_inexact else rows
        best = (wide.max(axis=1) if side > 0 else wide.min(axis=1)).astype(dtype.numpy)
        winner = nudged(best, side * np.where(dtype.is_inexact & (best < 0), -1, 1), dtype)
        for _ in range(1 + 2 * (self.spec.shape == "search" and rng.random() < 0.5)):
            rows[np.arange(groups), telling_positions(rng, groups, length)] = winner
        return rows

    def _samples(self, style: _Style, groups: int, length: int, rng: Generator) -> Array:
        """Exact data does not narrow these sets, so a few large terms among zeros show which ones were counted."""
        dtype, shape = self.dtype, (groups, length)
        way = {"lopsided": 0.1, "ones": 0.3}.get(style, rng.random())
        if way < 0.2:  # A spread that is small beside the mean, where bad algebra cancels.
            precision = (FLOAT16 if self.is_narrow else dtype).precision
            rows = 2.0 ** (precision * rng.uniform(0.3, 0.85, (groups, 1))) + rng.uniform(-2, 2, shape)
        elif way < 0.4:  # Terms of one sign, which a narrow accumulator cannot follow.
            rows = rng.uniform(1, 2, shape) * (1, 1, 100)[rng.integers(3 - self.is_narrow)]
        else:
            rows = np.zeros(shape)
            at = telling_positions(rng, groups * 12, length).reshape(groups, 12)
            rows[np.arange(groups)[:, None], at] = rng.uniform(64, 128, at.shape)
        if way < 0.4 and rng.random() < 0.6:  # Blocks have different means, which merging them must allow for.
            rows += np.linspace(0, 1, length) * np.ptp(rows)
        rows *= exact_data.signs(rng, groups)[:, None] * (dtype.smallest_normal if style == "subnormal" else 1)
        return convert(rows, dtype)
