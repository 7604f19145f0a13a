"""A declared limit in ULP around integer results. One ULP of an integer is 1."""

from dataclasses import dataclass

import numpy as np

from ...spec.dtypes import Array, DType
from .accepted import Accepted, Ranges


@dataclass(frozen=True)
class _DeclaredRanges(Ranges):
    def decisive(self) -> Array:
        """By the rule for floats, since the width is a tolerance here and not a doubt about which integer is true."""
        low, best, high = self.low, self.best, self.high
        refuses_both = np.where(best > 0, (low > 0) & (high - best < best), (high < 0) & (low - best > best))
        return refuses_both | (low == high)


def widened(low: Array, high: Array, dtype: DType, ulps: float) -> tuple[Array, Array]:
    """Both ends moved outwards, and stopped at the ends of the dtype's range."""
    steps = np.array(min(int(ulps), int(dtype.max) - int(dtype.min)), dtype.unsigned)
    # Unsigned differences hold any distance within the range.
    least, most, low, high = (
        np.asarray(x, dtype.numpy).view(dtype.unsigned) for x in (dtype.min, dtype.max, low, high)
    )
    low = np.subtract(low, np.minimum(steps, np.subtract(low, least)))
    high = np.add(high, np.minimum(steps, np.subtract(most, high)))
    return np.asarray(low).view(dtype.numpy), np.asarray(high).view(dtype.numpy)


def within_limit(accepted: Accepted, ulps: float) -> Accepted:
    """Sets of any other kind of dtype stay as they are."""
    dtype, best = accepted.dtype, accepted.best
    if ulps < 1 or not dtype.is_integer:
        return accepted
    low, high = (accepted.low, accepted.high) if isinstance(accepted, Ranges) else (best, best)
    return _DeclaredRanges(dtype, best, *widened(low, high, dtype, ulps))
