"""The ways in which a backend may relax the contract by declaring so."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real

from .errors import UsageError, unknown

RELAXATIONS = {
    "flush_subnormals": "a value that is subnormal before or after rounding may count as zero",
    "unordered_scatter": "any one writer of a duplicated index may win",
    "fast_math": "NaN, infinities and the sign of zero are not judged",
    "approx_math": "float32 ops that have a fast GPU form get that form's limit",
    "tf32": "matrix products may keep 10 fraction bits of their operands",
}


@dataclass(frozen=True)
class Relaxations:
    """Everything besides its spec that decides what an op may return."""

    allows: frozenset[str] = frozenset()
    ulp: Mapping[str, float] = field(default_factory=dict)
    mode: str = "eager"


def parse_allows(names: Iterable[str] | str) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise UsageError(f"relaxations are a set of names, not {names!r}")
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if not isinstance(name, str) or name not in RELAXATIONS:
            raise UsageError(unknown("relaxation", name, RELAXATIONS))
    return tuple(sorted(set(chosen)))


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
