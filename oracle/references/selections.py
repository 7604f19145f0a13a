"""What ops that choose one of their operands accept besides the exact choice."""

import numpy as np

from ...spec.dtypes import Array
from ...spec.literals import widen
from ..sets.accepted import Intervals, span_where


def ties(accepted: Intervals, flush: bool, *operands: Array) -> Intervals:
    """Either zero may win against the other."""
    if not (is_zero := widen(accepted.best) == 0).any():
        return accepted
    return accepted.also(*(span_where(is_zero & (x == 0), x, x) for x in operands))


def sign(accepted: Intervals, flush: bool, x: Array) -> Intervals:
    """Libraries differ on -0."""
    return accepted.also(span_where((x == 0) & np.signbit(x), -0.0, 0.0))
