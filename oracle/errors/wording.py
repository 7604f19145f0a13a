"""Says where a result's errors are, and how large."""

import numpy as np

from ...spec.dtypes import Array
from .excess import CLIP, Excess

_MOST_RANGES = 3
_NEARLY_ALL = 0.8


def excess_in_words(excess: Excess, label: str) -> str:
    scores, spread = excess.scores, excess.spread
    truth, deviation = spread.truth[excess.where], spread.deviation[excess.where]
    size = np.sqrt(np.mean(truth**2)) or np.nan
    got, expected = (100 * np.sqrt(np.mean(x**2)) / size for x in (scores * deviation, deviation))
    times, bias = np.sqrt(np.mean(scores**2)), np.mean(scores.clip(-CLIP, CLIP))
    place = place_in_words(excess.where, ~np.isnan(spread.deviation) & (spread.truth != 0))
    words = f"{label} has {times:,.{int(times < 100)}f} times the expected rounding error {place}"
    words += f" ({got:.2g}% of its size, against {expected:.2g}%)" if got < 100 else ""
    if not excess.is_bias and abs(bias) < 0.5 * min(times, CLIP):
        return f"{words}; it is scatter, not a bias, and the limit is {excess.limit:.1f} times"
    shift = 100 * np.sum(scores * deviation) / (np.sum(np.abs(truth)) or np.nan)
    how = f"{abs(shift):.2g}% " if abs(shift) < 100 else ""
    words += f"; it is a bias: the values are {how}too {'large' if bias > 0 else 'small'} on average"
    if excess.is_bias:
        return f"{words}, or {abs(bias):.1f} times the expected error, and a bias may be {excess.limit:.1f} times"
    return f"{words}, and the limit is {excess.limit:.1f} times"


def place_in_words(where: Array, among: Array) -> str:
    """Of the elements in a mask, by the axes along which they are not everywhere."""
    names = [*(f"axis {axis} at" for axis in range(where.ndim - 2)), "row", "column" if where.ndim > 1 else "element"]
    found = []
    for axis, name in enumerate(names[len(names) - where.ndim :]):
        others = tuple(other for other in range(where.ndim) if other != axis)
        chosen = np.flatnonzero(where.any(others))
        if chosen.size < _NEARLY_ALL * np.count_nonzero(among.any(others)):
            plural = "s" if chosen.size > 1 and not name.endswith("at") else ""
            found.append(f"{name}{plural} {_ranges(chosen)}")
    if found:
        return f"in {', '.join(found)}"
    return "throughout" if where.sum() >= _NEARLY_ALL * among.sum() else "in scattered rows or tiles"


def _ranges(indices: Array) -> str:
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    if len(runs) > _MOST_RANGES:
        return f"{indices[0]} to {indices[-1]} ({indices.size:,} of them)"
    return " and ".join(f"{run[0]} to {run[-1]}" if run.size > 1 else str(run[0]) for run in runs)
