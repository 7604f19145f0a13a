"""The ways in which a backend may relax the contract by declaring so."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real

from .errors import UsageError, unknown

RELAXATIONS = {
    "flush_subnormals": "a value that is subnormal before or after rounding may count as zero",
    "unordered_scatter": "any one writer of a duplicated index may win",
    "any_zero_sign": "the sign of a zero result is not judged",
    "finite_inputs": "cases with a value outside the normal range are not generated",
    "fast_math": "NaN, infinities and the sign of zero are not judged, and formulas and products may be regrouped",
    "approx_math": "float32 ops that have a fast GPU form get that form's limit",
    "tf32": "matrix products may keep 10 fraction bits of their operands",
}

OF_GRADIENTS = ("any_zero_sign", "finite_inputs")
"""Every backward pass has these, since no two frameworks agree on the gradient at a NaN or an infinity."""


@dataclass(frozen=True)
class Relaxations:
    """Everything besides its spec that decides what an op may return."""

    allows: frozenset[str] = frozenset()
    ulp: Mapping[str, float] = field(default_factory=dict, hash=False)
    mode: str = "eager"
    abs_error: float = 0
    """How far a float result may be from its accepted set."""
    is_precise: bool = False
    """The kernel keeps every intermediate in float32 or wider, and is held to that."""
    takes_float16_subnormals: bool = False
    """Despite `finite_inputs`. One in 20,000 normally distributed values is one, so every real array has some."""

    @property
    def is_finite(self) -> bool:
        return "finite_inputs" in self.allows

    @property
    def widens_results(self) -> bool:
        """Whether anything is added to the sets once they are finished."""
        return bool(self.abs_error) or "any_zero_sign" in self.allows


def parse_allows(names: Iterable[str] | str) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise UsageError(f"relaxations are a set of names, not {names!r}")
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name == "abs_error":
            raise UsageError('"abs_error" takes a number, so give it beside "allows" and not in it')
        if not isinstance(name, str) or name not in RELAXATIONS:
            raise UsageError(unknown("relaxation", name, RELAXATIONS))
    return tuple(sorted(set(chosen)))


def parse_abs_error(error: object) -> float | None:
    if error is None:
        return None
    if isinstance(error, bool) or not isinstance(error, Real) or not 0 < float(error) < math.inf:
        raise UsageError(f'"abs_error" must be a positive number, like 1e-7, not {error!r}')
    return float(error)


def parse_intermediates(dtype: object, mode: str) -> str | None:
    if dtype is None:
        return None
    if (getattr(dtype, "__name__", None) or str(dtype)).rpartition(".")[2] != "float32":
        raise UsageError(f'"intermediates" can only be "float32", not {dtype!r}')
    if mode != "fused":
        raise UsageError(f'"intermediates" is for a composite in the mode fused, and the mode here is {mode}')
    return "float32"


def parse_ulp(limits: object, ops: Iterable[str]) -> dict[str, float]:
    if not isinstance(limits, Mapping):
        raise UsageError(f'"ulp" maps op names to limits, like {{"divide": 2}}, not {limits!r}')
    known = list(ops)
    for op, limit in limits.items():
        if op not in known:
            raise UsageError(unknown("op", op, known))
        if not isinstance(limit, Real) or not 0 < float(limit) < math.inf:
            raise UsageError(f"the ULP limit for {op} must be a positive number, not {limit!r}")
    return {op: float(limit) for op, limit in sorted(limits.items())}
