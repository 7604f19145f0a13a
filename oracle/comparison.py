"""Compares a result with its accepted sets, and explains each kind of miss."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..spec.dtypes import Array, DType, dtype_of, find_dtype
from ..spec.literals import show_number, widen
from ..spec.program import Slot, slot_in_words
from ..spec.severities import SEVERITIES, Severity, rank, reaches
from .classes import INPUT_CLASSES, class_of_call, classes_of
from .evaluation import Evaluation
from .results import Result
from .sets.accepted import Accepted, Allowed
from .severity import SERIOUS, SLIGHT, Scale, adds_up, has_edge, is_edge, of_elements, scale_of


class Kind(NamedTuple):
    """What makes two failures the same: the check, the class of input, and the size of the error."""

    check: str
    inputs: str = ""
    band: str = ""
    severity: Severity | None = None
    """No part of its name. It is here so that a search keeps the worst failure of each name, and not the first."""

    @property
    def name(self) -> tuple[str, str, str]:
        return self.check, self.inputs, self.band

    def is_shown_by(self, other: "Kind") -> bool:
        """Whether `other` is the same failure, and no milder."""
        return other.name == self.name and reaches(other.severity, self.severity)


BANDS = ("slight", "moderate", "gross", "special")
"""Up to 4 ULP; up to half the significand; more; and a NaN or infinity where it does not belong or is missing."""


_WORST_FIRST = (
    "crash",
    "timeout",
    "guard",
    "special",
    "gross",
    "value",
    "",
    "moderate",
    "noise",
    "slight",
    "zero_sign",
)
"""Checks, and the bands of wrong values. The empty name stands for all other checks."""


def importance(kind: Kind) -> tuple[int, int, int]:
    """Sorts what is most worth a person's time first."""
    harm = kind.band if kind.band in BANDS else kind.check if kind.check in _WORST_FIRST else ""
    oddness = INPUT_CLASSES.index(kind.inputs) if kind.inputs in INPUT_CLASSES else bool(kind.inputs)
    return rank(kind.severity), _WORST_FIRST.index(harm), oddness


class Pooled(NamedTuple):
    """A limit on many elements together. The score of each is (got - truth) / scale, unless its scale is NaN."""

    truth: Array
    scale: Array
    is_mean: bool
    """The limit is on the size of their mean, and not on their root mean square."""
    clip: float | None
    limit: float

    def figure(self, got: Array) -> float:
        scores = ((widen(got) - self.truth) / self.scale)[~np.isnan(self.scale)]
        scores = scores.clip(-self.clip, self.clip) if self.clip else scores
        return float(abs(scores.mean()) if self.is_mean else np.sqrt(np.mean(scores * scores)))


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
    """Which of the call's results."""
    is_classed_by_call: bool = False
    """Its class comes from an input of an op that is not pointwise, which may have no part in the failure."""
    pooled: Pooled | None = None
    right: str = ""


@dataclass
class Comparison:
    misses: list[Miss] = field(default_factory=list)
    judged: int = 0
    decisive: int = 0
    conforms: bool = True
    noise: list[tuple[float, int]] | None = None
    """From the noise test, for each result: the mean square of its errors over the expected ones, and their count."""


def proves_too_little(decisive: int, judged: int) -> bool:
    """The rule by which a cell, and a single result, is inconclusive."""
    return 2 * decisive < judged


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


Observer = Callable[[Result, Piece], None]


def pieces(expected: Result, flat: Array) -> Iterator[Piece]:
    for start, accepted in expected.accepted(dtype_of(flat)):
        got = flat[start : start + accepted.best.size]
        differing = accepted.differing(got)
        rejected = differing[~accepted.holds(got[differing], differing)] if differing.size else differing
        yield Piece(start, accepted, got, accepted.decisive(), differing, rejected)


def compare(
    expected: Result,
    got: Array,
    *,
    wanted: Callable[[Kind], bool] = lambda _: True,
    confirm: bool = True,
    judge_only: Array | None = None,
    observer: Observer | None = None,
) -> Comparison:
    """Dtype, shape and values. Explains one element for each `wanted` kind of miss.

    With `confirm`, an element counts only once multiprecision rejects it too. Elements that `judge_only` leaves out
    are neither wrong nor decisive.
    """
    misses = {miss.kind.name: miss for miss in _wrong_form(expected, got)}
    if misses and (got := _in_due_form(expected, got)) is None:
        return Comparison(list(misses.values()), conforms=False)
    comparison = Comparison(judged=got.size)
    with np.errstate(all="ignore"):
        for piece in pieces(expected, got.ravel()):
            start, accepted, rejected = piece.start, piece.accepted, piece.rejected
            decisive = piece.decisive
            if observer:
                observer(expected, piece)
            if judge_only is not None:
                chosen = judge_only.ravel()[start : start + piece.got.size]
                rejected, decisive = rejected[chosen[rejected]], decisive & chosen
            comparison.decisive += int(np.count_nonzero(decisive))
            for kind, members in _by_kind(expected, start, accepted, piece.got, rejected):
                earlier = misses.get(kind.name)
                if earlier and (kind.is_shown_by(earlier.kind) or not wanted(kind)):
                    misses[kind.name] = replace(earlier, wrong=earlier.wrong + members.size)
                elif not wanted(kind):
                    comparison.conforms = False
                elif miss := _first_miss(expected, kind, start, accepted, piece.got, members, confirm):
                    misses[kind.name] = replace(miss, wrong=miss.wrong + earlier.wrong) if earlier else miss
    comparison.misses = list(misses.values())
    comparison.conforms &= not misses
    return comparison


def compare_all(
    evaluation: Evaluation,
    got: Mapping[Slot, Array],
    *,
    wanted: Callable[[Kind], bool] = lambda _: True,
    confirm: bool = True,
    judge_only: Array | None = None,
    observer: Observer | None = None,
) -> Comparison:
    """Everything that a call left behind. An output that is not in `got` could not be read, which is reported there.

    `judge_only` broadcasts against every result.
    """
    whole, misses, expected = Comparison(), {}, evaluation.expected(got)
    outputs = {result.slot for result in evaluation.results}

    def note(miss: Miss, slot: Slot) -> None:
        whole.conforms = False
        if wanted(miss.kind):
            misses.setdefault(miss.kind, replace(miss, slot=slot))

    for slot, result in expected.items():
        if slot not in got:
            if slot not in outputs:
                note(Miss(Kind("summary", band="missing"), f"{result.label} was not recorded"), slot)
            continue
        only = None if judge_only is None else np.broadcast_to(judge_only, result.shape)
        part = compare(
            result,
            got[slot],
            wanted=wanted,
            confirm=confirm,
            judge_only=only,
            observer=observer if slot in outputs else None,
        )
        whole.conforms &= part.conforms
        # Edges are the backend's own choice, so they prove nothing either way.
        if slot[2] != "edges":
            whole.judged, whole.decisive = whole.judged + part.judged, whole.decisive + part.decisive
        for miss in part.misses:
            note(miss, slot)
    if extra := got.keys() - expected.keys():
        slot = min(extra)
        note(Miss(Kind("summary", band="extra"), f"{slot_in_words(slot)} was recorded, and should not be"), slot)
    whole.misses = list(misses.values())
    return whole


def _wrong_form(expected: Result, got: Array) -> Iterator[Miss]:
    if find_dtype(got.dtype) not in (results := expected.dtypes):
        yield Miss(Kind("dtype"), f"{expected.label} has dtype {got.dtype}, not {' or '.join(map(str, results))}")
    elif got.shape != expected.shape:
        yield Miss(Kind("shape"), f"{expected.label} has shape {got.shape}, not {expected.shape}")


def _in_due_form(expected: Result, got: Array) -> Any:
    """None unless it converts. Its values are then judged too, or a known wrong dtype would hide every other bug."""
    own, due = find_dtype(got.dtype), expected.dtypes[-1]
    is_alike = [n for n in got.shape if n != 1] == [n for n in expected.shape if n != 1]
    if own is None or not is_alike or (own.kind == "complex" and due.kind != "complex"):
        return None
    with np.errstate(all="ignore"):
        return (got if own in expected.dtypes else widen(got).astype(due.numpy)).reshape(expected.shape)


def _is_pointwise(expected: Result) -> bool:
    return expected.spec.is_pointwise(dtype_of(expected.inputs[0]))


def _by_kind(
    expected: Result, start: int, accepted: Accepted, piece: Array, rejected: Array
) -> Iterator[tuple[Kind, Array]]:
    """The elements of each name of failure, the worst first."""
    if not rejected.size:
        return
    got, best = piece[rejected], accepted.best[rejected]
    if _is_pointwise(expected):
        classes = np.maximum.reduce([classes_of(best), *(classes_of(x[start + rejected]) for x in expected.columns)])
    else:
        classes = np.maximum(classes_of(best), class_of_call(expected.inputs))
    errors = accepted.errors(got, rejected)
    bands, ranks = bands_of(errors, accepted.dtype), _ranks(expected, start, accepted, piece, rejected, errors)
    if accepted.dtype.is_inexact:
        got, best = widen(got), widen(best)
        bands = np.where(np.isfinite(got) & np.isfinite(best), np.minimum(bands, 2), 3)
    codes = np.where(got == best, -1, classes * len(BANDS) + bands)
    for code in np.unique(codes).tolist():
        members = np.flatnonzero(codes == code)
        worst = int(np.argmax(np.where(ranks[members] == ranks[members].min(), errors[members], -1)))
        input_class, band = divmod(code, len(BANDS))
        name = ("zero_sign", "", "") if code < 0 else ("value", INPUT_CLASSES[input_class], BANDS[band])
        yield Kind(*name, SEVERITIES[ranks[members[worst]]]), rejected[np.roll(members, -worst)]


def _ranks(expected: Result, start: int, accepted: Accepted, piece: Array, rejected: Array, ulps: Array) -> Array:
    """The severity of each rejected element."""
    if is_pointwise := _is_pointwise(expected):
        inputs = [x[start + rejected] for x in expected.columns]
        at_edge, scale = np.logical_or.reduce([is_edge(x) for x in inputs]), Scale()
        if expected.spec.formula:
            scale = Scale(factors=np.maximum.reduce([np.maximum(np.abs(widen(x)), 1.0) for x in inputs]))
    else:
        at_edge, scale = has_edge(expected.inputs), scale_of(accepted.best)
    if not np.all(at_edge):
        at_edge = at_edge | expected.wraps(accepted.dtype, start + rejected)
    ranks = of_elements(piece[rejected], accepted.best[rejected], ulps, accepted.limits(rejected), scale, at_edge)
    if not is_pointwise and piece.size == prod(expected.shape) and np.any(is_mild := ranks == SLIGHT):
        ranks[is_mild & adds_up(piece, accepted.best, rejected, expected.shape)] = SERIOUS
    return ranks


def bands_of(ulps: Array | float, dtype: DType) -> Any:
    return np.searchsorted([4.5, max(2 ** (dtype.precision / 2), 8), np.finfo(float).max], ulps)


def _first_miss(
    expected: Result,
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
        if confirm and (precise := expected.reconsidered(result, start + position)):
            judge, at = precise, 0
            if precise.holds(got, np.array([0]))[0]:
                continue
        ulps = float(judge.errors(got, np.array([at]))[0])
        allowed, shown = judge.allowed(at), show_number(got[0], result)
        message = f"{expected.place(start + position)} is {shown}; allowed: {allowed.words}"
        is_measurable = result.kind != "bool" and np.isfinite(ulps) and not expected.is_held_wide(result)
        if kind.check == "value" and is_measurable:
            message += f" ({error_in_words(got, judge.best[at : at + 1], ulps)})"
        own_class = INPUT_CLASSES[classes_of(accepted.best[position : position + 1])[0]]
        by_call = kind.check == "value" and kind.inputs != own_class and not _is_pointwise(expected)
        miss = Miss(kind, message, start + position, shown, allowed, ulps, members.size, is_classed_by_call=by_call)
        return replace(miss, right=show_number(judge.best[at], result))
    return None


def error_in_words(got: Array, right: Array, ulps: float) -> str:
    """Of one element. A count of ULP means nothing once it is in the thousands, or the leading digit is wrong."""
    if not dtype_of(right).is_inexact:
        return f"off by {show_ulps(ulps)}"
    gap, size = float(np.abs(widen(got) - widen(right))[0]), float(np.abs(widen(right))[0])
    if ulps <= 4.5 or (ulps < 1e4 and gap < size / 10):
        return f"off by {show_ulps(ulps)} ULP"
    if not gap < 1000 * size:
        return f"off by {gap:.2g}"
    share = gap / size
    return f"off by {100 * share:,.{int(share < 0.1)}f}%" if share > 0.01 else f"relative error {share:.2g}"


def show_ulps(ulps: float) -> str:
    return f"{ulps:.3g}" if ulps < 100 or ulps >= 1e9 else f"{ulps:,.0f}"
