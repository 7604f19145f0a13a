"""A run that is given a time: every cell gets a quick check first, and then deeper ones while the time lasts."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace as changed
from functools import partial
from itertools import count

from msgspec.structs import replace

from ...spec.severities import reaches
from ..generation.profiles import PROFILES
from ..plan import Plan
from ..results.gaps import note_gaps
from ..results.model import Cell, Failure, Key, Results
from ..results.status import counts_against
from .large import NOT_TRIED
from .run import Progress, Runner

_COUNTS = ("cases", "elements", "declined", "dropped", "failed_cases", "seconds")
_MOST_USED = ("bfloat16", "float32", "float16")


def run_for(runner: Runner, minutes: float, progress: Progress) -> Results:
    """The plan's profile is the first, and a cell that does not get all of it is unchecked unless it fails."""
    started, first = time.perf_counter(), replace(runner.plan, deadline=time.time() + 60 * minutes)
    opening = changed(runner, plan=first, choose=_breadth_first)
    results, runner.gone = opening.run(progress), opening.gone
    (run,), cells = results.runs, {cell.key: cell for cell in results.cells if cell.failures or not cell.is_cut_short}
    got = {key: [first.profile] for key, cell in cells.items() if cell.cases and not cell.is_cut_short}
    for plan in _later_plans(first):
        keys = {
            key for key in got if cells[key].verdict != "unavailable" and not counts_against(cells[key], plan.fail_on)
        }
        has_failed = any(counts_against(cell, plan.fail_on) for cell in cells.values())
        if not keys or plan.is_late or run.interrupted or (has_failed and plan.exit_first):
            break
        found = changed(runner, plan=plan, choose=partial(_breadth_first, only=keys)).run(progress)
        run.interrupted = found.runs[0].interrupted
        if run.differences(found.runs[0]):  # The code has changed, and one result must not be of two versions.
            break
        for cell in (each for each in found.cells if each.key in keys):
            cells[cell.key] = _deepened(cells[cell.key], cell)
            got[cell.key].append(f"part of {plan.profile}" if cell.is_cut_short else plan.profile)
    for key, profiles in got.items():
        times = (name if n == 1 else f"{name} with {n} seeds" for name, n in Counter(profiles).items())
        cells[key].notes.append(f"profiles run: {', '.join(times)}")
    run.minutes, run.seconds = minutes, round(time.perf_counter() - started, 2)
    results.cells = list(cells.values())
    runner.compare(results)
    note_gaps(results, expect_all_shards=False)
    return results


def _later_plans(first: Plan) -> Iterator[Plan]:
    """Each deeper profile, and then the deepest with new seeds. What does not depend on those runs only once."""
    names, plan = list(PROFILES), replace(first, large=False, shapes=(), invalid=False)
    yield from (replace(plan, profile=name) for name in names[names.index(first.profile) + 1 :])
    yield from (replace(plan, profile=names[-1], seed=seed) for seed in count(first.seed + 1))


def _breadth_first(keys: Sequence[Key], only: Collection[Key] | None = None) -> list[Key]:
    """One dtype of every op comes before a second of any, since most faults show in all of an op's dtypes."""
    keys = [key for key in keys if only is None or key in only]
    dtypes: dict[str, dict[str, None]] = {}
    for _, op, dtype, _ in keys:
        dtypes.setdefault(op, {})[dtype] = None
    turns = {}
    for number, (op, own) in enumerate(dtypes.items()):
        usual = [dtype for dtype in _MOST_USED if dtype in own]
        start = number % max(len(usual), 1)
        order = dict.fromkeys([*usual[start:], *usual[:start], *own])
        turns |= {(op, dtype): turn for turn, dtype in enumerate(order)}
    return sorted(keys, key=lambda key: turns[key[1:3]])


def _is_mended(failure: Failure, later: Cell) -> bool:
    """A check keeps a known full-size failure that it does not try, so one that it lacks was tried, and is gone."""
    is_full_size = bool(failure.known and failure.calls[-1].stretch) and not failure.intermittent
    is_whole = later.cases > 0 and not later.is_cut_short
    return is_full_size and is_whole and not any(map(failure.covers, later.failures))


def _deepened(earlier: Cell, later: Cell) -> Cell:
    """It has the coverage of the deepest check that was finished, and the counts and failures of all."""
    failures = {failure.kind: failure for failure in earlier.failures if not _is_mended(failure, later)}
    for failure in later.failures:
        old = failures.get(failure.kind)
        if not old or (old.known and not failure.known) or not reaches(old.severity, failure.severity):
            failures[failure.kind] = failure
    base, notes = earlier if later.is_cut_short else later, dict.fromkeys(earlier.notes + later.notes)
    cell = replace(
        base,
        **{name: round(getattr(earlier, name) + getattr(later, name), 3) for name in _COUNTS},
        failures=list(failures.values()),
        shapes=earlier.shapes,
        largest_array=max(earlier.largest_array, later.largest_array),
        notes=[x for x in notes if NOT_TRIED not in x or (x in earlier.notes and x in later.notes)],
        digest="",
    )
    cell.conclude()
    return cell
