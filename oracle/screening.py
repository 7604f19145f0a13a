"""Finds the wrong elements of many results at once, without explaining them.

Most results are bit for bit the best value, which every set holds. Only the rest need their sets worked out.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from ..spec.dtypes import Array, dtype_of
from ..spec.shapes import SCATTERS
from .accepted import Intervals
from .comparison import Asked, Observer, pieces
from .groups import target_elements
from .question import Question

_SAMPLE = 400
"""About this many best values get their sets too, to tell what share of them is decisive."""
_NONE = np.zeros(0, np.intp)


class Screening(NamedTuple):
    rejected: Array
    """Indices into the flattened result."""
    decisive: int


def pooled(question: Question, calls: Sequence[Sequence[Array]], shapes: Sequence[tuple[int, ...]]) -> Question:
    """One flat question for calls of an elementwise op or a scatter, whose results have these shapes."""
    rule = question.spec.shape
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
    return replace(question, inputs=columns)


def _spread(x: Array, shape: tuple[int, ...]) -> Array:
    if x.shape == shape:
        return x
    whole = np.empty(shape, x.dtype)
    whole[...] = x
    return whole


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None) if arrays[1:] else arrays[0].reshape(-1)


def screen(question: Asked, got: Array, observer: Observer) -> Screening:
    """`got` is flat, and has the size and one of the dtypes that the result must have."""
    with np.errstate(all="ignore"):
        if not (isinstance(question, Question) and question.spec.is_elementwise):
            return _screen_whole(question, got, observer)
        result = dtype_of(got)
        best = question.best(result)
        differs = Intervals(result, best).differs(got)
        if result.kind == "float" and differs.any():  # Any NaN stands for any other.
            differs &= ~(np.isnan(got) & np.isnan(best))
        stride = got.size // _SAMPLE | 1
        is_alike = ~differs[::stride]
        differs[::stride] = False
        # The sample comes first, and fits in one piece.
        asked = np.concatenate([np.arange(0, got.size, stride), np.flatnonzero(differs)])
        narrowed = replace(question, inputs=[column.take(asked) for column in question.columns], memo=None)
        found, decisive = [], 0
        for piece in pieces(narrowed, got.take(asked)):
            if not piece.start:
                sampled = piece.decisive[: is_alike.size]
                share = (sampled[is_alike] if is_alike.any() else sampled).mean()
                piece = piece._replace(sample=np.arange(sampled.size), unseen=round((got.size - asked.size) * share))
            observer(narrowed, piece)
            decisive += int(np.count_nonzero(piece.decisive)) + piece.unseen
            found.append(piece.start + piece.rejected)
        return Screening(np.sort(asked[joined([_NONE, *found])]), decisive)


def _screen_whole(question: Asked, got: Array, observer: Observer) -> Screening:
    found = list(pieces(question, got))
    for piece in found:
        observer(question, piece)
    rejected = joined([_NONE, *(piece.start + piece.rejected for piece in found)])
    return Screening(rejected, sum(int(np.count_nonzero(piece.decisive)) for piece in found))
