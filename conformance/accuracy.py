"""Measures a cell's errors in ULP while it is judged."""

import numpy as np

from ..oracle.comparison import Asked, Piece, operands_at
from ..oracle.question import Question
from ..spec.dtypes import DType
from ..spec.literals import show_number, widen
from .results import Accuracy

HISTOGRAM_BINS = 14
_BANDS = 16
_SAMPLED_FROM = 2000
_SAMPLE = 256


class ErrorMeter:
    """Sees every element that is not correctly rounded, and a sample of those that are."""

    def __init__(self, dtype: DType) -> None:
        reach = dtype.max_exponent + dtype.precision if dtype.is_inexact else 64
        # Bands widen away from 1, so that ordinary magnitudes get as many as the extremes.
        steps = np.unique(np.rint(np.geomspace(1, reach, _BANDS // 2 + 1)))
        self.exponents = np.concatenate([-steps[::-1], [0], steps[:-1]]).astype(int)
        self.worst_by_band = np.full(self.exponents.size, -1.0)
        self.limit_by_band = np.zeros(self.exponents.size)
        self.histogram = np.zeros(HISTOGRAM_BINS, np.int64)
        self.worst, self.worst_at = -1.0, ""

    def __call__(self, question: Asked, piece: Piece) -> None:
        accepted, got = piece.accepted, piece.got
        if not accepted.dtype.is_inexact:
            return
        pointwise = question if isinstance(question, Question) and question.spec.is_elementwise else None
        at = piece.differing[piece.decisive[piece.differing]] if piece.differing.size else piece.differing
        self.histogram[0] += np.count_nonzero(piece.decisive) - at.size
        differing = at.size
        if got.size >= _SAMPLED_FROM and not piece.start:
            sampled = np.arange(0, got.size, got.size // _SAMPLE)
            at = np.concatenate([at, sampled[piece.decisive[sampled]]])
        if not at.size:
            return
        errors = accepted.errors(got[at], at)
        bins = np.clip(np.ceil(np.log2(errors[:differing])) + 1, 0, HISTOGRAM_BINS - 1).astype(int)
        self.histogram += np.bincount(bins, minlength=HISTOGRAM_BINS)
        measured = pointwise.columns[0][piece.start + at] if pointwise else accepted.best[at]
        exponents = np.frexp(np.abs(widen(measured)).astype(np.float64))[1] - 1
        bands = np.maximum(np.searchsorted(self.exponents, exponents, "right") - 1, 0)
        records = np.flatnonzero((errors > self.worst_by_band[bands]) & (errors < 1e300))
        if not records.size:
            return
        records = records[np.argsort(errors[records])]
        self.worst_by_band[bands[records]] = errors[records]
        self.limit_by_band[bands[records]] = np.minimum(accepted.limits(at[records]), 1e300)
        if errors[top := records[-1]] > self.worst:
            self.worst = float(errors[top])
            result = f"gave {show_number(got[at[top]], accepted.dtype)}"
            inputs = f"shape {question.inputs[-1].shape}"
            if pointwise:
                inputs = operands_at(pointwise, piece.start + int(at[top]))
            self.worst_at = f"{inputs} {result}"

    def summary(self) -> Accuracy | None:
        if self.worst < 0:
            return None
        rows = zip(self.exponents.tolist(), self.worst_by_band.tolist(), self.limit_by_band.tolist(), strict=True)
        return Accuracy(
            worst=_brief(self.worst),
            worst_at=self.worst_at,
            histogram=np.trim_zeros(self.histogram, "b").tolist(),
            by_magnitude=[(exponent, _brief(worst), _brief(limit)) for exponent, worst, limit in rows if worst >= 0],
        )


def _brief(number: float) -> float:
    return float(f"{number:.3g}")
