"""Compares a result with its accepted sets, and explains each kind of miss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from ..spec.dtypes import Array, DType, dtype_of, find_dtype
from ..spec.freedoms import RELAXATIONS
from ..spec.literals import show_number, widen
from ..spec.program import Slot
from .accepted import Accepted, Allowed
from .programs.question import Result
from .question import Question


class Kind(NamedTuple):
    """What makes two failures the same: the check, the class of input, and the size of the error."""

    check: str
    inputs: str = ""
    band: str = ""


INPUT_CLASSES = ("ordinary", "negative", "large", "zero", "subnormal", "infinite", "nan")
"""An element belongs to the last class that one of its operands, or its true result, is in."""
BANDS = ("slight", "moderate", "gross", "special")
"""Up to 4 ULP; up to half the significand; more; and a NaN or infinity where it does not belong or is missing."""


@dataclass(frozen=True)
class Miss:
    kind: Kind
    message: str
    index: int | None = None
    """Into the flattened result."""
    got: str = ""
    allowed: Allowed | None = None
    ulps: float | None = None
    wrong: int = 0
    """How many elements missed in this way."""
    slot: Slot | None = None
    """Which of a program's results."""


@dataclass
class Comparison:
    misses: list[Miss] = field(default_factory=list)
    judged: int = 0
    decisive: int = 0
    conforms: bool = True


class Piece(NamedTuple):
    """A stretch of a flattened result, as an observer of the comparison sees it."""

    start: int
    accepted: Accepted
    got: Array
    decisive: Array
    differing: Array
    """The indices that are not the best value."""
    rejected: Array
    sample: Array | None = None
    """Indices spread evenly over the whole result, where the piece holds only some of its elements."""
    unseen: int = 0
    """Decisive best values that were left out."""


Asked = Question | Result
Observer = Callable[[Asked, Piece], None]


def pieces(question: Asked, flat: Array) -> Iterator[Piece]:
    for start, accepted in question.accepted(dtype_of(flat)):
        got = flat[start : start + accepted.best.size]
        differing = accepted.differing(got)
        rejected = differing[~accepted.holds(got[differing], differing)] if differing.size else differing
        yield Piece(start, accepted, got, accepted.decisive(), differing, rejected)


def compare(
    question: Asked,
    got: Array,
    *,
    wanted: Callable[[Kind], bool] = lambda _: True,
    confirm: bool = True,
    judge_only: Array | None = None,
    observer: Observer | None = None,
) -> Comparison:
    """Dtype, then shape, then values. Explains one element for each `wanted` kind of miss.

    With `confirm`, an element counts only once multiprecision rejects it too.
    """
    result, results = find_dtype(got.dtype), question.results
    if result is None or result not in results:
        message = f"{question.label} has dtype {got.dtype}, not {' or '.join(dtype.name for dtype in results)}"
        return Comparison([Miss(Kind("dtype"), message)], conforms=False)
    if got.shape != question.shape:
        message = f"{question.label} has shape {got.shape}, not {question.shape}"
        return Comparison([Miss(Kind("shape"), message)], conforms=False)
    comparison = Comparison(judged=got.size)
    misses: dict[Kind, Miss] = {}
    with np.errstate(all="ignore"):
        for piece in pieces(question, got.ravel()):
            start, accepted, rejected = piece.start, piece.accepted, piece.rejected
            comparison.decisive += int(np.count_nonzero(piece.decisive))
            if observer:
                observer(question, piece)
            if judge_only is not None:
                rejected = rejected[judge_only.ravel()[start + rejected]]
            for kind, members in _by_kind(question, start, accepted, piece.got, rejected):
                if kind in misses:
                    misses[kind] = replace(misses[kind], wrong=misses[kind].wrong + members.size)
                elif not wanted(kind):
                    comparison.conforms = False
                elif miss := _first_miss(question, kind, start, accepted, piece.got, members, confirm):
                    misses[kind] = miss
    comparison.misses = list(misses.values())
    comparison.conforms &= not misses
    return comparison


def _classes(values: Array) -> Array:
    dtype = dtype_of(values)
    if dtype.kind == "complex":
        return np.maximum(_classes(values.real), _classes(values.imag))
    if dtype.kind != "float":
        return np.where(np.abs(values.astype(np.float64)) >= 2**24, 2, values < 0)
    size = np.abs(widen(values))
    return np.select([size == 0, size < dtype.smallest_normal, np.isinf(size), np.isnan(size)], [3, 4, 5, 6], 0)


def _by_kind(
    question: Asked, start: int, accepted: Accepted, piece: Array, rejected: Array
) -> Iterator[tuple[Kind, Array]]:
    """Each kind's elements, those with the largest error first."""
    if not rejected.size:
        return
    got, best = piece[rejected], accepted.best[rejected]
    classes = _classes(best)
    if isinstance(question, Question) and question.spec.is_elementwise:
        classes = np.maximum.reduce([classes, *(_classes(x[start + rejected]) for x in question.columns)])
    errors = accepted.errors(got, rejected)
    bands = np.searchsorted([4.5, max(2 ** (accepted.dtype.precision / 2), 8), np.finfo(float).max], errors)
    if accepted.dtype.is_inexact:
        got, best = widen(got), widen(best)
        bands = np.where(np.isfinite(got) & np.isfinite(best), np.minimum(bands, 2), 3)
    codes = np.where(got == best, -1, classes * len(BANDS) + bands)
    for code in np.unique(codes).tolist():
        inputs, band = divmod(code, len(BANDS))
        kind = Kind("zero_sign") if code < 0 else Kind("value", INPUT_CLASSES[inputs], BANDS[band])
        members = np.flatnonzero(codes == code)
        worst = int(np.argmax(errors[members]))
        yield kind, rejected[np.roll(members, -worst)]


def _first_miss(
    question: Asked,
    kind: Kind,
    start: int,
    accepted: Accepted,
    piece: Array,
    members: Array,
    confirm: bool,
) -> Miss | None:
    result = accepted.dtype
    for position in members.tolist():
        got, judge, at = piece[position : position + 1], accepted, position
        if confirm and (precise := question.reconsidered(result, start + position)):
            judge, at = precise, 0
            if precise.holds(got, np.array([0]))[0]:
                continue
        ulps = float(judge.errors(got, np.array([at]))[0])
        allowed, shown = judge.allowed(at), show_number(got[0], result)
        message = f"{_place(question, start + position)} is {shown}; allowed: {allowed.words}"
        # A record or a Python number is held in float64 whatever its precision, so those ULP would mislead.
        is_held_wide = isinstance(question, Result) and all(dtype_of(x) is not result for x in question.inputs)
        is_measurable = result.kind != "bool" and np.isfinite(ulps) and not (is_held_wide and result.bits == 64)
        if kind.check == "value" and is_measurable:
            message += f" (off by {show_ulps(ulps)}{' ULP' if result.is_inexact else ''})"
        return Miss(kind, message, start + position, shown, allowed, ulps, members.size)
    return None


def show_ulps(ulps: float) -> str:
    return f"{ulps:.3g}" if ulps < 100 or ulps >= 1e9 else f"{ulps:,.0f}"


def operands_at(question: Asked, index: int) -> str:
    pairs = zip(question.spec.inputs, question.columns, strict=True)
    return ", ".join(f"{name}={show_number(column[index], dtype_of(column))}" for name, column in pairs)


def _place(question: Asked, index: int) -> str:
    position = ", ".join(map(str, np.unravel_index(index, question.shape)))
    if isinstance(question, Result):
        return f"element [{position}] of {question.label}" if position else question.label
    place = f"result[{position}]" if position else "the result"
    return f"{place} for {operands_at(question, index)}" if question.spec.is_elementwise else place


def excuses(question: Question, got: Array, miss: Miss) -> list[str]:
    """The declarations under which the element that missed would be accepted."""
    if miss.index is None:
        return []
    only = np.zeros(got.size, bool)
    only[miss.index] = True
    freedoms = question.freedoms
    candidates = {name: replace(freedoms, allows=freedoms.allows | {name}) for name in RELAXATIONS}
    if miss.ulps and miss.ulps <= max(16, 4 * question.spec.accuracy.ulp) and _has_ulp_limit(question, dtype_of(got)):
        limit = {question.spec.name: ceil(miss.ulps)}
        candidates[f'"ulp": {limit}'.replace("'", '"')] = replace(freedoms, ulp={**freedoms.ulp, **limit})
    return [
        name
        for name, wider in candidates.items()
        if wider != freedoms and compare(replace(question, freedoms=wider), got, judge_only=only).conforms
    ]


def _has_ulp_limit(question: Question, result: DType) -> bool:
    return (
        result.is_inexact
        and question.spec.accuracy.kind != "exact"
        and not (question.spec.combine or question.spec.result_attribute)
    )
