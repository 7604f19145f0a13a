"""Adds up the parts of a sweep: its blocks, what an earlier start left, and its shards."""

from itertools import zip_longest

import numpy as np
from msgspec.structs import replace

from ...oracle.comparison import proves_too_little
from ...spec.dtypes import Array
from .model import Cell, MeasuredAccuracy, Sweep

MOST_RANGES = 32
_COUNTS = ("cases", "elements", "declined", "dropped", "failed_cases", "judged", "decisive", "seconds")
_SWEEP_COUNTS = ("planned", "judged", "outside", "declined", "unmeasured", "bad")


def coarse_ranges(sweep: Sweep, more: Array) -> list[tuple[int, int, int]]:
    """The sweep's ranges with `more` rows like them. Only the widest gaps stay, so that memory is flat."""
    rows = np.concatenate([np.array(sweep.ranges, np.int64).reshape(-1, 3), more.reshape(-1, 3)])
    if not rows.size:
        return []
    firsts, lasts, counts = rows[np.argsort(rows[:, 0], kind="stable")].T
    lasts = np.maximum.accumulate(lasts)
    gaps, middle = firsts[1:] - lasts[:-1] - 1, sweep.inputs // 2
    gaps[(lasts[:-1] < middle) & (firsts[1:] >= middle)] = sweep.inputs  # The sign changes there.
    apart = np.flatnonzero(gaps > 0)
    starts = np.append(0, np.sort(apart[np.argsort(-gaps[apart], kind="stable")[: MOST_RANGES - 1]]) + 1)
    ends = np.append(starts[1:], firsts.size) - 1
    return list(zip(*(x.tolist() for x in (firsts[starts], lasts[ends], np.add.reduceat(counts, starts))), strict=True))


def combined(first: Cell, second: Cell) -> Cell:
    sweeps = {sweep.kernel: sweep for sweep in first.sweeps}
    for sweep in second.sweeps:
        sweeps[sweep.kernel] = _sweeps(sweeps[sweep.kernel], sweep) if sweep.kernel in sweeps else sweep
    names, worst = {kernel["name"] for kernel in first.kernels}, {}
    for failure in sorted(first.failures + second.failures, key=lambda each: each.importance):
        worst.setdefault(failure.kind, failure)
    cell = replace(
        first,
        **{name: getattr(first, name) + getattr(second, name) for name in _COUNTS},
        reason=first.reason or second.reason,
        inconclusive=first.inconclusive or second.inconclusive,
        kernels=first.kernels + [kernel for kernel in second.kernels if kernel["name"] not in names],
        failures=list(worst.values()),
        accuracy=_accuracies(first.accuracy, second.accuracy),
        sweeps=list(sweeps.values()),
    )
    return with_verdict(cell)


def with_verdict(cell: Cell) -> Cell:
    """A sweep cannot choose its inputs, so only all of it, and not one shard, can be inconclusive."""
    is_over = all(sweep.judged + sweep.outside + sweep.declined == sweep.inputs for sweep in cell.sweeps)
    shortfall = cell.inconclusive or (_shortfall(cell) if is_over and cell.cases else "")
    is_whole = all(sweep.judged + sweep.outside == sweep.inputs for sweep in cell.sweeps)
    cell = replace(cell, reason=shortfall or cell.reason, inconclusive=shortfall, exhaustive=is_whole, programs=1)
    cell.verdict = "pass" if cell.cases else "unsupported"
    cell.conclude()
    return cell


def _shortfall(cell: Cell) -> str:
    for sweep in cell.sweeps:
        if sweep.judged and proves_too_little(sweep.judged, offered := sweep.judged + sweep.declined):
            return (
                f"{sweep.kernel} declined {sweep.declined:,} of {offered:,} inputs ({cell.reason or 'no reason given'})"
            )
    return "" if cell.decisive else "no result had an accepted set narrow enough to prove anything"


def _sweeps(first: Sweep, second: Sweep) -> Sweep:
    return replace(
        first,
        **{name: getattr(first, name) + getattr(second, name) for name in _SWEEP_COUNTS},
        blocks=sorted(first.blocks + second.blocks),
        ranges=coarse_ranges(first, np.array(second.ranges, np.int64)),
    )


def _accuracies(first: MeasuredAccuracy | None, second: MeasuredAccuracy | None) -> MeasuredAccuracy | None:
    if not (first and second):
        return first or second
    mine, theirs = dict(first.non_finite_by_magnitude), dict(second.non_finite_by_magnitude)
    return replace(
        max(first, second, key=lambda each: (each.worst, each.worst_at)),
        histogram=[x + y for x, y in zip_longest(first.histogram, second.histogram, fillvalue=0)],
        widths=[x + y for x, y in zip_longest(first.widths, second.widths, fillvalue=0)],
        non_finite=first.non_finite + second.non_finite,
        non_finite_by_magnitude=[(band, mine.get(band, 0) + theirs.get(band, 0)) for band in sorted(mine | theirs)],
        by_magnitude=list({row[0]: row for row in sorted(first.by_magnitude + second.by_magnitude)}.values()),
    )
