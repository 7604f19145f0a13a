"""Finds the wrong elements of many results at once, without explaining them.

Most results are bit for bit the best value, which every set holds. Only the rest need their sets worked out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from ..spec.dtypes import Array, dtype_of
from ..spec.shapes import SCATTERS
from .comparison import Observer, Piece, pieces
from .results import PointResult, Result
from .sets.accepted import Intervals
from .sets.groups import target_elements

_SAMPLE = 400
"""About this many best values get their sets too, to tell what share of them is decisive."""
NO_INDICES = np.zeros(0, np.intp)


class Screening(NamedTuple):
    rejected: Array
    """Indices into the flattened result."""
    decisive: int


def pooled(expected: PointResult, calls: Sequence[Sequence[Array]], shapes: Sequence[tuple[int, ...]]) -> PointResult:
    """One flat result for calls of an elementwise op or a scatter, whose results have these shapes."""
    rule = expected.spec.shape
    if rule in SCATTERS:
        starts = np.cumsum([0, *map(prod, shapes)]).tolist()
        calls = [
            (ref, target_elements(rule, ref.shape, indices, start), updates)
            for (ref, indices, updates), start in zip(calls, starts, strict=False)
        ]
    else:
        calls = [[_spread(x, shape) for x in inputs] for inputs, shape in zip(calls, shapes, strict=True)]
    columns = [joined(column) for column in zip(*calls, strict=True)]
    if rule == "scatter_nd":
        columns[1] = columns[1][:, None]
    return replace(expected, inputs=columns)


def _spread(x: Array, shape: tuple[int, ...]) -> Array:
    if x.shape == shape:
        return x
    whole = np.empty(shape, x.dtype)
    whole[...] = x
    return whole


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None) if arrays[1:] else arrays[0].reshape(-1)


def screen(expected: Result, got: Array, observer: Observer) -> Screening:
    """`got` is flat, and has the size and one of the dtypes that the result must have."""
    rejected, decisive, asked = [NO_INDICES], 0, None
    with np.errstate(all="ignore"):
        if isinstance(expected, PointResult) and expected.spec.is_elementwise:
            differs = _differs(expected, got)
            if not (
                dtype_of(got).is_inexact or expected.relaxations.allows or expected.relaxations.ulp or differs.any()
            ):
                return Screening(NO_INDICES, got.size)
            expected, asked, found = _narrowed(expected, got, differs)
        else:
            found = pieces(expected, got)
        for piece in found:
            observer(expected, piece)
            decisive += int(np.count_nonzero(piece.decisive)) + piece.unseen
            rejected.append(piece.start + piece.rejected)
    return Screening(joined(rejected) if asked is None else np.sort(asked[joined(rejected)]), decisive)


def sample_stride(size: int) -> int:
    """It is odd, so that it meets every place in a vector."""
    return size // _SAMPLE | 1


def is_unlike(got: Array, best: Array) -> Array:
    """Bit for bit, except that any NaN stands for any other."""
    result = dtype_of(got)
    unlike = Intervals(result, best).differs(got)
    if result.kind == "float" and unlike.any():
        unlike &= ~(np.isnan(got) & np.isnan(best))
    return unlike


def _differs(expected: PointResult, got: Array) -> Array:
    differs = np.zeros(got.size, bool)
    for start, best in expected.best(dtype_of(got)):
        differs[start : start + best.size] = is_unlike(got[start : start + best.size], best)
    return differs


def _narrowed(expected: PointResult, got: Array, differs: Array) -> tuple[PointResult, Array, Iterator[Piece]]:
    """The result for a sample of the elements and then those that differ; their indices; and its pieces."""
    stride = sample_stride(got.size)
    is_alike, sample = ~differs[::stride], np.arange(0, got.size, stride)
    differs[::stride] = False
    asked = np.concatenate([sample, np.flatnonzero(differs)])
    narrowed = replace(expected, inputs=[column.take(asked) for column in expected.columns], memo=None)

    def with_sample(piece: Piece) -> Piece:
        sampled = piece.decisive[: sample.size]
        share = (sampled[is_alike] if is_alike.any() else sampled).mean()
        return piece._replace(sample=np.arange(sample.size), unseen=round((got.size - asked.size) * share))

    return (
        narrowed,
        asked,
        (piece if piece.start else with_sample(piece) for piece in pieces(narrowed, got.take(asked))),
    )
