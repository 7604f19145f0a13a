"""Finds the declarations under which all of a kernel's wrong results would be accepted.

One that explains only some failures, or that passes a result by not judging it, would hide a real bug from whoever
follows the advice.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, floor, log10

import numpy as np

from ..spec.dtypes import FLOAT32, Array, DType, dtype_of, find_dtype
from ..spec.literals import widen
from ..spec.op import OpSpec
from ..spec.program import Slot, walk
from ..spec.relaxations import RELAXATIONS, Relaxations
from .comparison import Miss, Piece, compare, compare_all, pieces, proves_too_little
from .evaluation import Evaluation
from .finite import outside_normal_range
from .intervals.bounds import Unjudged
from .results import Result
from .sets.accepted import Accepted
from .verdict import BySlot, verdict

_BOTH = "any_zero_sign and finite_inputs"
_ONLY_STATISTICS = "the spec's accuracy: {statistics: float32}"
_NO_ADVICE_ON_ERRORS = ("fast_math", "any_zero_sign", "finite_inputs", _BOTH)
_MANY = 64
_MOST_EPSILONS = 16
"""Of float32 or a wider dtype. An absolute error past that is no rounding error of a value near 1."""


class RelaxationsThatPass:
    def __init__(self, spec: OpSpec, dtype: DType, relaxations: Relaxations, is_one_call: bool = False) -> None:
        """With `is_one_call`, no other inputs take the place of those that `finite_inputs` would leave out."""
        self._spec, self._relaxations, self._is_one_call = spec, relaxations, is_one_call
        self._left = {
            name: replace(relaxations, allows=relaxations.allows | {name})
            for name in RELAXATIONS
            if name not in relaxations.allows
        }
        if self._left.keys() >= (both := {"any_zero_sign", "finite_inputs"}):
            self._left[_BOTH] = replace(relaxations, allows=relaxations.allows | both)
        if relaxations.mode == "fused" and spec.has_cell(dtype, "low_precision"):
            self._left['"mode": "low_precision"'] = replace(relaxations, mode="low_precision")
        if relaxations.is_precise:
            self._left['no "intermediates"'] = replace(relaxations, is_precise=False)
        if dtype.bits == 16 and relaxations.mode == "fused" and spec.with_narrow_intermediates:
            self._left[_ONLY_STATISTICS] = replace(relaxations, is_precise=False)
        is_a_function = (spec.is_elementwise or spec.shape == "reduce") and not (spec.combine or spec.result_attribute)
        has_limit = is_a_function and spec.accuracy.kind != "exact"
        self._ulps: int | None = 0 if has_limit else None
        """The limit that the results so far need; None once that is no advice."""
        is_activation = dtype.kind == "float" and spec.approximates and spec.is_pointwise(dtype)
        self._abs_error: float | None = 0 if is_activation else None
        """Likewise."""

    @property
    def names(self) -> list[str]:
        limits = [f'"ulp": {{"{self._spec.name}": {self._ulps}}}'] if self._ulps else []
        names = [*self._left, *limits]
        # What still judges every result comes before what leaves some out, and either before fast_math.
        if judging := [name for name in names if name not in ("finite_inputs", _BOTH, "fast_math")]:
            is_narrow = "any_zero_sign" in judging or "finite_inputs" in names or _BOTH in names
            return judging if is_narrow else names
        narrow = [name for name in ("finite_inputs", _BOTH) if name in names][:1]
        if self._abs_error:
            narrow.append(f'"abs_error": {self._abs_error:g}')
        return narrow or names

    def rule_out_all(self) -> None:
        self._left, self._ulps, self._abs_error = {}, None, None

    def narrow(self, evaluation: Evaluation, got: BySlot, judge_only: Array | None = None) -> None:
        """Keeps those that accept this wrong result too."""
        if not self._left and self._ulps is None and self._abs_error is None:
            return
        with np.errstate(all="ignore"):
            if (missed := _missed(evaluation, got, judge_only)) is None:
                return self.rule_out_all()
            if not any(at.size for at in missed.values()):
                return self._narrow_by_verdict(evaluation, got, judge_only)
            inside = self._inside_range(evaluation, got, missed)
            self._left = {
                name: wider
                for name, wider in self._left.items()
                if _passes(name, _under(evaluation, name, wider), got, inside if wider.is_finite else missed)
            }
            if self._is_one_call:
                self._left = {k: x for k, x in self._left.items() if _is_conclusive(_under(evaluation, k, x), got)}
            if self._abs_error is not None:
                self._abs_error = self._abs_error_for(evaluation, got, missed)
            if self._ulps is not None:
                self._ulps = self._ulps_for(evaluation, got, missed)

    def _narrow_by_verdict(self, evaluation: Evaluation, got: BySlot, judge_only: Array | None) -> None:
        """For a result that is inside its intervals. fast_math would pass it only by not looking."""
        self._ulps = self._abs_error = None
        left = {name: wider for name, wider in self._left.items() if name not in _NO_ADVICE_ON_ERRORS}
        self._left = {name: x for name, x in left.items() if _conforms(_under(evaluation, name, x), got, judge_only)}

    def _inside_range(self, evaluation: Evaluation, got: BySlot, missed: BySlot) -> BySlot:
        """The wrong elements that `finite_inputs` would not leave out."""
        if self._relaxations.is_finite or not any(wider.is_finite for wider in self._left.values()):
            return missed
        outside = outside_normal_range(evaluation)
        if self._is_one_call and proves_too_little(int(np.count_nonzero(~outside)), outside.size):
            return missed
        return {slot: at[~np.broadcast_to(outside, got[slot].shape).ravel()[at]] for slot, at in missed.items()}

    def _abs_error_for(self, evaluation: Evaluation, got: BySlot, missed: BySlot) -> float | None:
        """The largest distance from a best value, rounded up to one digit."""
        gaps = [self._abs_error or 0.0]
        for slot, result, values in _arrays(evaluation, got):
            for piece in pieces(result, values.ravel()):
                if (at := _within(piece, missed[slot])).size:
                    if not piece.accepted.dtype.is_inexact:
                        return None
                    gaps.append(np.abs(widen(piece.got[at]) - widen(piece.accepted.best[at])).max())
        worst = float(np.max(gaps))
        if not worst <= _MOST_EPSILONS * min(evaluation.dtype.eps, FLOAT32.eps):
            return None
        if worst < np.finfo(float).tiny or worst == self._abs_error:  # Zeros and subnormals have their own names.
            return self._abs_error
        power = floor(log10(worst))
        return float(f"{floor(worst / 10.0**power) + 1}e{power}")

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


def with_approximations_slight(
    misses: list[Miss], evaluation: Evaluation, got: BySlot, judge_only: Array | None
) -> list[Miss]:
    """A result that `approx_math` would accept is slight at worst, unless it is a NaN or an infinity.

    An approximated function is the cause then, even where a formula's cancellation magnifies its error.
    """

    def is_too_harsh(miss: Miss) -> bool:
        return miss.kind.severity == "serious" and miss.kind.band != "special"

    if not any(map(is_too_harsh, misses)) or not _is_approximation(evaluation, got, judge_only):
        return misses
    return [replace(x, kind=x.kind._replace(severity="slight")) if is_too_harsh(x) else x for x in misses]


def _is_approximation(evaluation: Evaluation, got: BySlot, judge_only: Array | None) -> bool:
    relaxations = evaluation.relaxations
    if "approx_math" in relaxations.allows or not _has_fast_form(evaluation):
        return False
    wider = replace(evaluation, relaxations=replace(relaxations, allows=relaxations.allows | {"approx_math"}))
    with np.errstate(all="ignore"):
        if (missed := _missed(evaluation, got, judge_only)) is None:
            return False
        if any(at.size for at in missed.values()):
            return _passes("approx_math", wider, got, missed)
        return _conforms(wider, got, judge_only)


def _has_fast_form(evaluation: Evaluation) -> bool:
    ops = filter(None, map(evaluation.spec.node_op, walk(evaluation.program.nodes)))
    return evaluation.dtype.component.bits <= 32 and any("approx_math" in (*x.accuracy.wider, *x.extras) for x in ops)


def _conforms(wider: Evaluation, got: BySlot, judge_only: Array | None) -> bool:
    try:
        return verdict(wider, got, judge_only=judge_only, is_thorough=True).conforms
    except Unjudged:
        return False


def _under(evaluation: Evaluation, name: str, wider: Relaxations) -> Evaluation:
    spec = evaluation.spec.with_narrow_intermediates if name == _ONLY_STATISTICS else None
    return replace(evaluation, spec=spec or evaluation.spec, relaxations=wider)


def _is_conclusive(wider: Evaluation, got: BySlot) -> bool:
    """No other calls will show whether a declaration passes a large result only by leaving it open."""
    found = compare_all(wider, got, confirm=False)
    return wider.relaxations.is_finite or found.judged < _MANY or not proves_too_little(found.decisive, found.judged)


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
    if not any(at.size for at in missed.values()):
        return True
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
