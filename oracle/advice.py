"""Finds the declarations under which all of a kernel's wrong results would be accepted.

One that explains only some failures, or that passes a result by not judging it, would hide a real bug from whoever
follows the advice.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from ..spec.dtypes import Array, DType, dtype_of, find_dtype
from ..spec.literals import widen
from ..spec.op import OpSpec
from ..spec.program import Slot
from ..spec.relaxations import RELAXATIONS, Relaxations
from .comparison import Piece, compare, compare_all, pieces
from .evaluation import Evaluation
from .intervals.bounds import Unjudged
from .results import Result
from .sets.accepted import Accepted

BySlot = Mapping[Slot, Array]


class RelaxationsThatPass:
    def __init__(self, spec: OpSpec, dtype: DType, relaxations: Relaxations) -> None:
        self._spec, self._relaxations = spec, relaxations
        self._left = {
            name: replace(relaxations, allows=relaxations.allows | {name})
            for name in RELAXATIONS
            if name not in relaxations.allows
        }
        if spec.formula and relaxations.mode == "fused" and spec.has_cell(dtype, "low_precision"):
            self._left['"mode": "low_precision"'] = replace(relaxations, mode="low_precision")
        has_limit = spec.accuracy.kind != "exact" and not (spec.formula or spec.combine or spec.result_attribute)
        self._ulps: int | None = 0 if has_limit else None
        """The limit that the results so far need; None once that is no advice."""

    @property
    def names(self) -> list[str]:
        limits = [f'"ulp": {{"{self._spec.name}": {self._ulps}}}'] if self._ulps else []
        return [*self._left, *limits]

    def rule_out_all(self) -> None:
        self._left, self._ulps = {}, None

    def narrow(self, evaluation: Evaluation, got: BySlot, judge_only: Array | None = None) -> None:
        """Keeps those that accept this wrong result too."""
        if not self._left and self._ulps is None:
            return
        with np.errstate(all="ignore"):
            if (missed := _missed(evaluation, got, judge_only)) is None:
                return self.rule_out_all()
            self._left = {
                name: wider
                for name, wider in self._left.items()
                if _passes(name, replace(evaluation, relaxations=wider), got, missed)
            }
            if self._ulps is not None:
                self._ulps = self._ulps_for(evaluation, got, missed)

    def _ulps_for(self, evaluation: Evaluation, got: BySlot, missed: BySlot) -> int | None:
        """A limit of more than a few times the contract's is no matter of accuracy."""
        worst = float(self._ulps or 0)
        ((slot, result, values),) = _arrays(evaluation, got)
        for piece in pieces(result, values.ravel()):
            at = _within(piece, missed[slot])
            worst = max(worst, float(piece.accepted.errors(piece.got[at], at).max(initial=0)))
        if not dtype_of(values).is_inexact or not 0 < worst <= max(16, 4 * self._spec.accuracy.ulp):
            return None
        wider = replace(self._relaxations, ulp={**self._relaxations.ulp, self._spec.name: ceil(worst)})
        return ceil(worst) if _passes("ulp", replace(evaluation, relaxations=wider), got, missed) else None


def _arrays(evaluation: Evaluation, got: BySlot) -> Iterator[tuple[Slot, Result, Array]]:
    return ((slot, each, got[slot]) for slot, each in evaluation.expected(got).items() if slot in got)


def _missed(evaluation: Evaluation, got: BySlot, judge_only: Array | None) -> BySlot | None:
    """The flat indices of each array's wrong elements; None if something besides values is wrong."""
    if evaluation.program.records and compare_all(evaluation, got, wanted=lambda kind: kind.check == "summary").misses:
        return None
    missed = {}
    for slot, asked, values in _arrays(evaluation, got):
        if find_dtype(values.dtype) not in asked.dtypes or values.shape != asked.shape:
            return None
        rejected = [piece.start + piece.rejected for piece in pieces(asked, values.ravel())]
        at = np.concatenate([np.zeros(0, np.intp), *rejected])
        missed[slot] = at if judge_only is None else at[np.broadcast_to(judge_only, values.shape).ravel()[at]]
    return missed


def _within(piece: Piece, indices: Array) -> Array:
    return indices[(piece.start <= indices) & (indices < piece.start + piece.got.size)] - piece.start


def _passes(name: str, wider: Evaluation, got: BySlot, missed: BySlot) -> bool:
    try:
        return all(_accepts(name, asked, values, missed[slot]) for slot, asked, values in _arrays(wider, got))
    except (Unjudged, KeyError):
        return False


def _accepts(name: str, wider: Result, got: Array, missed: Array) -> bool:
    if not missed.size:
        return True
    judged = []

    def observe(_: Result, piece: Piece) -> None:
        at = _within(piece, missed)
        # Not judging is what fast_math is for, so it must pin the result down. The others hold zero for good reasons.
        judged.append(piece.decisive[at].all() if name == "fast_math" else not _is_unbounded(piece.accepted, at).any())

    only = np.zeros(got.size, bool)
    only[missed] = True
    return compare(wider, got, judge_only=only, observer=observe).conforms and all(judged)


def _is_unbounded(accepted: Accepted, at: Array) -> Array:
    """Whether each set of floats reaches an end of the range, from 1 or from a true value that is not near there."""
    dtype = accepted.dtype
    if not dtype.is_inexact:
        return np.zeros(at.size, bool)

    def holds_either_sign(size: float) -> Array:
        above, below = (accepted.holds(np.full(at.size, x).astype(dtype.numpy), at) for x in (size, -size))
        return above | below

    top = float(dtype.component.max)
    return holds_either_sign(top) & (holds_either_sign(1.0) | (np.abs(widen(accepted.best[at])) < top / 2))
