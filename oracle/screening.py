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
from .comparison import Observer, Piece, pieces
from .groups import target_elements
from .question import Question

_SAMPLE = 400
"""About this many best values get their sets too, to tell what share of them is decisive."""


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


def screen(question: Question, got: Array, observer: Observer) -> Screening:
    """`got` is flat, and has the size and one of the dtypes that the result must have."""
    with np.errstate(all="ignore"):
        if not question.spec.is_elementwise:
            return _screen_whole(question, got, observer)
        result = dtype_of(got)
        best = question.best(result)
        differing = Intervals(result, best).differing(got)
        if result.kind == "float" and differing.size:  # Any NaN stands for any other.
            differing = differing[~(np.isnan(got) & np.isnan(best))[differing]]
        sample = np.arange(0, got.size, got.size // _SAMPLE | 1)
        is_asked = np.zeros(got.size, bool)
        is_asked[sample] = is_asked[differing] = True
        asked = np.flatnonzero(is_asked)
        narrowed = replace(question, inputs=[column.take(asked) for column in question.columns], memo=None)
        found = list(pieces(narrowed, got.take(asked)))
        if not found:
            return Screening(differing, 0)
        is_decisive = np.concatenate([piece.decisive for piece in found])
        sampled = np.searchsorted(asked, sample)
        alike = np.delete(is_decisive, np.searchsorted(asked, differing))
        unseen = round((got.size - asked.size) * float((alike if alike.size else is_decisive[sampled]).mean()))
        for piece in found:
            own = sampled[slice(*np.searchsorted(sampled, [piece.start, piece.start + piece.got.size]))]
            observer(narrowed, piece._replace(sample=own - piece.start, unseen=0 if piece.start else unseen))
        return Screening(asked[_rejected(found)], int(np.count_nonzero(is_decisive)) + unseen)


def _screen_whole(question: Question, got: Array, observer: Observer) -> Screening:
    found = list(pieces(question, got))
    for piece in found:
        observer(question, piece)
    return Screening(_rejected(found), sum(int(np.count_nonzero(piece.decisive)) for piece in found))


def _rejected(found: Sequence[Piece]) -> Array:
    return np.concatenate([np.zeros(0, np.intp), *(piece.start + piece.rejected for piece in found)])
