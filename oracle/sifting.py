"""Screens a sweep of a unary float32 op, whose inputs come in the order of their bits.

Sets cost far more than true values, so they are worked out only for the results that are in doubt, and for a sample
of the rest. Those are the best value, or plainly within the op's limit.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..spec.dtypes import FLOAT32, Array
from ..spec.literals import widen
from .comparison import Observer, pieces
from .numerics.reals import spacing
from .results import PointResult
from .screening import NO_INDICES, Screening, is_unlike, joined, sample_stride
from .sets.elementwise import Pointwise

_CHUNK = 1 << 15
"""So that the float64 temporaries stay in cache."""
_FRACTION_BITS = FLOAT32.precision - 1


class Sifter:
    def __init__(self, batch: int, observer: Observer, count_errors: Callable[[Array], None]) -> None:
        """`count_errors` gets the errors that `observer` is not shown, with zeros among them."""
        self._stride, self._observer, self._count_errors = sample_stride(batch), observer, count_errors
        self._last: PointResult | None = None
        self._samples: list[tuple[Array, Array]] = []
        self._passed = 0
        """The results that the samples stand for."""

    @staticmethod
    def takes(expected: PointResult, got: Array) -> bool:
        return expected.spec.is_elementwise and [x.dtype for x in (*expected.inputs, got)] == [np.float32] * 2

    def screen(self, expected: PointResult, got: Array) -> Screening:
        """As `screening.screen`, but the decisive ones among the results that are not in doubt come from `finish`."""
        (x,) = expected.columns
        doubtful, sample = joined([NO_INDICES, *self._doubtful(expected, got)]), np.arange(0, x.size, self._stride)
        rejected, decisive = [NO_INDICES], 0
        if doubtful.size:
            sample = np.delete(sample, doubtful[doubtful % self._stride == 0] // self._stride)
            narrowed = replace(expected, inputs=[x.take(doubtful)], memo=None)
            for piece in pieces(narrowed, got.take(doubtful)):
                self._observer(narrowed, piece)
                decisive += int(np.count_nonzero(piece.decisive))
                rejected.append(doubtful[piece.start + piece.rejected])
        self._last = expected
        self._samples.append((x.take(sample), got.take(sample)))
        self._passed += x.size - doubtful.size
        return Screening(joined(rejected), decisive)

    def finish(self) -> int:
        """Shows the samples to the observer, and estimates how many of the results they stand for are decisive."""
        if not self._last:
            return 0
        inputs, got = map(joined, zip(*self._samples, strict=True))
        sampled, decisive = replace(self._last, inputs=[inputs], memo=None), 0
        for piece in pieces(sampled, got):
            seen = int(np.count_nonzero(piece.decisive))
            unseen = round(seen * (self._passed / got.size - 1))
            # Their errors have been counted, so none is shown as differing.
            shown = piece._replace(differing=NO_INDICES, sample=np.arange(piece.got.size), unseen=unseen)
            self._observer(sampled, shown)
            decisive += seen + unseen
        return decisive

    def _doubtful(self, expected: PointResult, got: Array) -> Iterator[Array]:
        """Their indices, ascending. The worst of those within the limit is one, so that the observer sees it."""
        (x,) = expected.columns
        pointwise = Pointwise(expected.spec, FLOAT32, FLOAT32, expected.attrs, expected.relaxations)
        if (constant := _constant(pointwise, x)) is not None and not is_unlike(got, constant).any():
            return
        # The worst error is reported for each binade of inputs, and a chunk shows only its one worst.
        first, last = x[[0, -1]].view(np.uint32) >> _FRACTION_BITS
        is_measured = first == last and pointwise.has_plain_limit
        for start in range(0, x.size, _CHUNK):
            inputs, own = x[start : start + _CHUNK], got[start : start + _CHUNK]
            if is_measured and (errors := _errors_within_limit(pointwise, inputs, own)) is not None:
                if errors[worst := errors.argmax()] > 0.5:
                    errors[worst] = 0
                    self._count_errors(errors)
                    yield np.array([start + worst])
            elif (unlike := is_unlike(own, pointwise.best([inputs]))).any():
                yield start + np.flatnonzero(unlike)


def _errors_within_limit(pointwise: Pointwise, x: Array, got: Array) -> Array | None:
    """In ULP. None unless all are within the limit, at ordinary inputs whose true values share one size of ULP."""
    operands, special = [widen(x)], pointwise.spec.special
    if special and special(FLOAT32, pointwise.named(operands)).any():
        return None
    truth = pointwise.truth(operands).value.approximate()
    # The fractions show the sign, and 0.5 a power of two, below which the floats are twice as close.
    (low, high), exponents = np.frexp(ends := np.array([truth.min(), truth.max()]))
    is_one_binade = exponents[0] == exponents[1] and (0.5 < low <= high < 1 or -1 < low <= high < -0.5)
    if not (is_one_binade and 2 * FLOAT32.smallest_normal < abs(ends[0]) < FLOAT32.max / 2):
        return None
    errors = widen(got)
    errors -= truth
    np.abs(errors, out=errors)
    errors *= 1 / spacing(ends, FLOAT32)[0]
    return errors if errors.max() < pointwise.contract_ulp else None


def _constant(pointwise: Pointwise, x: Array) -> Array | None:
    """The best value of every input, if they have only one.

    Between its turns, a monotonic op rounds to one value wherever both ends do. The ends of its domain are turns too.
    """
    spec, ends = pointwise.spec, x[[0, -1]]
    low, high = sorted(ends.tolist())
    if spec.turns is None or not spec.is_builtin or not np.isfinite(ends).all():
        return None
    if any(low <= turn <= high for turn in (0, *spec.turns)):
        return None
    best = pointwise.best([ends])
    return None if is_unlike(best[1:], best[:1]).any() else best[:1]
