"""Measures a cell's errors in ULP while it is judged."""

import numpy as np

from ...oracle.comparison import Piece
from ...oracle.results import Result
from ...spec.dtypes import Array, DType
from ...spec.literals import show_number, widen
from ...spec.shapes import SCATTERS
from ..results.model import MeasuredAccuracy

HISTOGRAM_BINS = 14
_BANDS = 16
_SAMPLED_FROM = 2000
_SAMPLE = 256
_LARGEST_ERROR = 1e300
"""From here on an error counts as infinite, since rounding it for a report could overflow."""
_WIDTH_SAMPLE = 64
_WIDTH_GROWTH = 1 / 16


def _bins(ulps: Array) -> Array:
    """How many fall in each bin of a histogram: up to 0.5, up to 1, up to 2, and so on."""
    counts, counted = np.zeros(HISTOGRAM_BINS, np.int64), 0
    for at in range(HISTOGRAM_BINS - 1):
        up_to_here = np.count_nonzero(ulps <= 2.0 ** (at - 1))
        counts[at], counted = up_to_here - counted, up_to_here
        if counted == ulps.size:
            break
    counts[-1] = ulps.size - counted
    return counts


class _WidthMeter:
    """Estimates how many results had an accepted set of each width.

    Measuring costs about the same for one element as for many, so it waits until the results have grown by a share.
    A few elements of the piece that gets them there then stand for all the results since the last time.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(HISTOGRAM_BINS)
        self._measured = self._waiting = 0.0

    def add(self, piece: Piece) -> None:
        size = piece.got.size if piece.sample is None else piece.sample.size
        self._waiting += piece.got.size
        if piece.unseen:  # That counts only the decisive ones among those left out.
            self._waiting += piece.unseen * size / np.count_nonzero(piece.decisive[piece.sample])
        if not size or self._waiting < self._measured * _WIDTH_GROWTH:
            return
        at = np.arange(0, size, size // _WIDTH_SAMPLE | 1)
        at = at if piece.sample is None else piece.sample[at]
        self.counts += _bins(piece.accepted.limits(at).astype(np.float64)) * (self._waiting / at.size)
        self._measured, self._waiting = self._measured + self._waiting, 0


class ErrorMeter:
    """Sees every element that is not correctly rounded, and a sample of those that are."""

    def __init__(self, dtype: DType, is_pointwise: bool) -> None:
        self.is_pointwise = is_pointwise
        reach = dtype.max_exponent + dtype.precision if dtype.is_inexact else 64
        # Bands widen away from 1, so that ordinary magnitudes get as many as the extremes.
        steps = np.unique(np.rint(np.geomspace(1, reach, _BANDS // 2 + 1)))
        self.exponents = np.concatenate([-steps[::-1], [0], steps[:-1]]).astype(int)
        self._band_of = np.maximum(np.searchsorted(self.exponents, np.arange(2048) - 1023, "right") - 1, 0)
        """By a float64's exponent bits."""
        self.worst_by_band = np.full(self.exponents.size, -1.0)
        self.limit_by_band = np.zeros(self.exponents.size)
        self.non_finite_by_band = np.zeros(self.exponents.size, np.int64)
        self.histogram = np.zeros(HISTOGRAM_BINS, np.int64)
        self.widths = _WidthMeter()
        self.worst, self.worst_at, self.worst_true = -1.0, "", ""
        self.worst_limit: float | None = None
        self.has_floats = False
        self.unmeasured = 0
        """Accepted results that are neither the best value nor decisive."""

    def __call__(self, result: Result, piece: Piece) -> None:
        accepted, got = piece.accepted, piece.got
        if not accepted.dtype.is_inexact:
            return
        self.widths.add(piece)
        self.has_floats, counts = True, piece.decisive
        if piece.rejected.size:
            counts = counts.copy()
            counts[piece.rejected] = True
        at = piece.differing if counts.all() else piece.differing[counts[piece.differing]]
        self.unmeasured += piece.differing.size - at.size
        self.histogram[0] += np.count_nonzero(counts) - at.size + piece.unseen
        differing, sample = at.size, piece.sample
        if sample is None and got.size >= _SAMPLED_FROM and not piece.start:
            sample = np.arange(0, got.size, got.size // _SAMPLE)
        if sample is not None:
            at = np.concatenate([at, sample[piece.decisive[sample]]])
        if not at.size:
            return
        errors = accepted.errors(got[at], at)
        self.histogram += _bins(errors[:differing])
        measured = result.columns[0][piece.start + at] if self.is_pointwise else accepted.best[at]
        bands = self._band_of.take(np.abs(widen(measured)).astype(np.float64, copy=False).view(np.int64) >> 52 & 2047)
        is_finite = errors < _LARGEST_ERROR
        if piece.rejected.size:
            unbounded = np.flatnonzero(~is_finite[:differing])
            self._count_non_finite(result, piece, at[unbounded], bands[unbounded])
        records = np.flatnonzero((errors > self.worst_by_band.take(bands)) & is_finite)
        if not records.size:
            return
        np.maximum.at(self.worst_by_band, bands[records], errors[records])
        records = records[errors[records] == self.worst_by_band[bands[records]]]
        self.limit_by_band[bands[records]] = limits = np.minimum(accepted.limits(at[records]), _LARGEST_ERROR)
        if errors[top := records[np.argmax(errors[records])]] > self.worst:
            self.worst, self.worst_limit = float(errors[top]), float(limits[records == top][0])
            self.worst_true = show_number(accepted.best[at[top]], accepted.dtype)
            inputs = f"shape {result.inputs[-1].shape}"
            if self.is_pointwise:
                inputs = result.operands_at(piece.start + int(at[top]))
            elif result.spec.shape in SCATTERS:  # Its calls are pooled, so their shapes are gone.
                inputs = f"updates that come to {self.worst_true}"
            self.worst_at = f"{inputs} gave {show_number(got[at[top]], accepted.dtype)}"

    def count_inexact(self, errors: Array) -> None:
        """For results that were judged without their sets. The pieces account for the correctly rounded ones."""
        self.histogram[1:] += _bins(errors)[1:]

    def _count_non_finite(self, result: Result, piece: Piece, at: Array, bands: Array) -> None:
        """Counts the wrong ones among the elements `at`, which have no finite error.

        Multiprecision confirms the first of them, as it does a failure, so that a cell that passes counts none.
        """
        wrong = np.flatnonzero(np.isin(at, piece.rejected, kind="table"))
        if not self.non_finite_by_band.any():
            confirmed = (n for n, each in enumerate(wrong) if _is_confirmed(result, piece, int(at[each])))
            wrong = wrong[next(confirmed, wrong.size) :]
        self.non_finite_by_band += np.bincount(bands[wrong], minlength=self.exponents.size)

    def summary(self) -> MeasuredAccuracy | None:
        return self.so_far(digits=3) if self.worst >= 0 or self.non_finite_by_band.any() else None

    def so_far(self, digits: int) -> MeasuredAccuracy:
        rows = zip(self.exponents.tolist(), self.worst_by_band.tolist(), self.limit_by_band.tolist(), strict=True)
        non_finite = zip(self.exponents.tolist(), self.non_finite_by_band.tolist(), strict=True)
        return MeasuredAccuracy(
            worst=_brief(max(self.worst, 0), digits),
            worst_at=self.worst_at,
            worst_true=self.worst_true,
            worst_limit=None if self.worst_limit is None else _brief(self.worst_limit, digits),
            widths=np.trim_zeros(np.rint(self.widths.counts).astype(np.int64), "b").tolist(),
            histogram=np.trim_zeros(self.histogram, "b").tolist(),
            by_magnitude=[(exponent, _brief(worst), _brief(limit)) for exponent, worst, limit in rows if worst >= 0],
            non_finite=int(self.non_finite_by_band.sum()),
            non_finite_by_magnitude=[(exponent, count) for exponent, count in non_finite if count],
        )


def finite_histogram(accuracy: MeasuredAccuracy) -> list[int]:
    """Without the wrong results that have no finite error, which the last bin holds and reports show apart."""
    histogram = list(accuracy.histogram)
    if len(histogram) == HISTOGRAM_BINS:
        histogram[-1] -= accuracy.non_finite
    while histogram and not histogram[-1]:
        histogram.pop()
    return histogram


def _is_confirmed(result: Result, piece: Piece, index: int) -> bool:
    precise = result.reconsidered(piece.accepted.dtype, piece.start + index)
    return not precise or not precise.holds(piece.got[index : index + 1], np.array([0]))[0]


def _brief(number: float, digits: int = 3) -> float:
    return float(f"{number:.{digits}g}")
