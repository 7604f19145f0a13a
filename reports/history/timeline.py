"""Follows each backend through the runs: its score, and when each serious failure came and went.

A failure stays open until a run has looked where it was, at least as hard as a run that found it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...conformance.generation.profiles import PROFILES
from ...conformance.results.model import BackendInfo, Run
from ...conformance.results.regression import has_grown
from ..wording import some
from .points import Point
from .records import CheckedCell, Findings, Place, SeriousFailure, unpack_cells, unpack_serious

_HIDING = ("crash", "timeout", "raised", "shape")
"""Checks whose failure leaves no result to judge, so that any other failure could lie behind it."""


class Effort(NamedTuple):
    """What decides how hard a run looked in each cell."""

    profile: str
    extras: frozenset[str]
    cases: int = 0
    """In one cell. A run with --minutes goes on past its profile, and only these tell how far."""

    def includes(self, other: "Effort") -> bool:
        order = list(PROFILES)
        if self.profile in order and other.profile in order:
            is_as_deep = order.index(self.profile) >= order.index(other.profile) and self.cases >= other.cases
            return is_as_deep and self.extras >= other.extras
        return (self.profile, self.extras) == (other.profile, other.extras)


class Visit:
    """One backend at one point."""

    def __init__(self, point: Point, at: int) -> None:
        """`at` is its place among the run's backends."""
        self.point = point
        self.infos: list[BackendInfo] = [part.record.run.backends[at] for part in point.parts]
        self.findings: list[Findings] = [part.record.findings[at] for part in point.parts]
        self.swept = next((part.record.swept for part in point.parts if part.record.swept), "")
        self.effort = Effort(point.run.profile, frozenset([*_extras(point.run), self.swept]))
        self.machines = {name for part in point.parts for name in part.record.run.machine.split("; ")}

    @property
    def gpu(self) -> str:
        return next((info.versions["gpu"] for info in self.infos if "gpu" in info.versions), "")

    def score(self) -> tuple[int, int]:
        """Passed and checked. Each shard of a sweep has a part of the same cell."""
        passed, checked = [each.passed for each in self.findings], [each.checked for each in self.findings]
        return (min(passed), max(checked)) if self.swept else (sum(passed), sum(checked))

    def has_code_of(self, other: "Visit") -> bool:
        is_same_harness = self.point.run.version == other.point.run.version
        return is_same_harness and not any(a.differences(b) for a in self.infos for b in other.infos)

    def lack(self) -> str:
        """Why it has fewer cells than it set out to check, if so."""
        if any(info.error for info in self.infos):
            return "could not run"
        if missing := self.point.run.shard_count - len(self.point.shards):
            return f"lacks {missing} of {self.point.run.shard_count} shards"
        if any(each.unavailable for each in self.findings):
            return "could not run some cells"
        return "" if self.point.is_whole else "stopped early"

    def scope(self) -> str:
        run = self.point.run
        return "; ".join(some(names, 3) for names in (run.ops, run.dtypes, run.modes) if names)


def _extras(run: Run) -> Iterator[str]:
    yield from (f"shape {shape}" for shape in run.shapes)
    if run.invalid:
        yield "invalid"
    if run.large:
        yield "large"


@dataclass
class Episode:
    """One check of one kernel in one cell, from the run that first failed it to the run that no longer did."""

    failure: SeriousFailure
    """The latest."""
    cell: CheckedCell
    first: Visit
    last: Visit
    was_checked_before: bool
    efforts: set[Effort] = field(default_factory=set)
    """Of the runs that showed it."""
    end: Point | None = None
    is_fixed: bool = False
    remark: str = ""
    """Why its end is no fix, or why the fix is in some doubt."""


class Sample(NamedTuple):
    """A backend's figures at one point."""

    point: Point
    passed: int
    checked: int
    serious: int
    """Open after this run, with those that it did not check."""
    appeared: int
    fixed: int
    gone: int
    """Ended without a fix."""
    remark: str
    """Why its score does not compare with the others, if so. It goes on from "the run"."""


class Series:
    """One backend, with one set of settings and on one kind of GPU."""

    def __init__(self, name: str, settings: str, gpu: str) -> None:
        self.name, self.settings, self.gpu = name, settings, gpu
        self.samples: list[Sample] = []
        self.episodes: list[Episode] = []
        self._open: dict[tuple[Place, str, str], Episode] = {}
        self._checked: set[Place] = set()
        self._counted: set[str] = set()
        self._usual: Visit | None = None

    def add(self, visit: Visit) -> None:
        shards = [unpack_cells(each.cells) for each in visit.findings]
        seen: dict[tuple[Place, str, str], SeriousFailure] = {}
        for failure in (each for findings in visit.findings for each in unpack_serious(findings.serious)):
            seen.setdefault((failure.place, failure.kernel, failure.check), failure)

        ended = []
        for key in self._open.keys() - seen.keys():
            place, kernel, _ = key
            cell = next((cells[place] for cells in shards if place in cells), None)
            is_hidden = any((place, kernel, check) in seen for check in _HIDING)
            if cell and not is_hidden and _has_looked(visit, cell, self._open[key]):
                ended.append(episode := self._open.pop(key))
                episode.end = visit.point
                episode.remark = _no_fix(episode, cell)
                episode.is_fixed = not episode.remark
                episode.remark = episode.remark or _doubt(episode, visit)

        appeared = len(seen.keys() - self._open.keys())
        for key, failure in seen.items():
            cell = next(cells[failure.place] for cells in shards if failure.place in cells)
            if key not in self._open:
                self._open[key] = Episode(failure, cell, visit, visit, failure.place in self._checked)
                self.episodes.append(self._open[key])
            episode = self._open[key]
            episode.failure, episode.cell, episode.last = failure, cell, visit
            episode.efforts.add(visit.effort._replace(cases=cell.offered if visit.point.run.minutes else 0))

        for findings, cells in zip(visit.findings, shards, strict=True):
            if findings.cells not in self._counted:
                self._counted.add(findings.cells)
                self._checked.update(cells)
        fixed = sum(episode.is_fixed for episode in ended)
        counts = len(self._open), appeared, fixed, len(ended) - fixed
        self.samples.append(Sample(visit.point, *visit.score(), *counts, self._remark(visit)))

    def _remark(self, visit: Visit) -> str:
        if lack := visit.lack():
            return lack
        if not visit.score()[1]:
            return "checked nothing"
        if visit.swept:
            return f"was a sweep of {visit.scope()}"
        usual = self._usual
        if usual and visit.scope() not in ("", usual.scope()) and visit.score()[1] < usual.score()[1]:
            return f"checked only {visit.scope()}"
        self._usual = visit
        return ""


def _has_looked(visit: Visit, cell: CheckedCell, episode: Episode) -> bool:
    """Whether the failure's absence from this run means anything."""
    if not cell.is_conclusive or (visit.swept and not visit.point.is_whole):
        return False
    if not any(map(visit.effort._replace(cases=cell.offered).includes, episode.efforts)):
        return False
    # With the same code, other cases or another machine have only missed it.
    return not (_doubt(episode, visit) and visit.has_code_of(episode.last))


def _doubt(episode: Episode, visit: Visit) -> str:
    """What besides a fix could make the failure go."""
    if episode.failure.intermittent:
        return "it was intermittent"
    if visit.point.run.seed != episode.last.point.run.seed:
        return "with another seed"
    if visit.effort.profile != episode.last.effort.profile:
        return "in another profile"
    return "" if visit.machines == episode.last.machines else "on another machine"


def _no_fix(episode: Episode, now: CheckedCell) -> str:
    """Empty if the kernel now does what it was asked then."""
    kernel, check, then = episode.failure.kernel, episode.failure.check, episode.cell
    if kernel in then.kernels and kernel not in now.kernels:
        return "the kernel was removed or renamed"
    if now.kernels.get(kernel) != then.kernels.get(kernel):
        return "its declaration or spec changed"
    if now.declined > then.declined and (
        not then.declined
        or then.offered == now.offered
        or has_grown(then.declined, then.offered, now.declined, now.offered)
    ):
        return "the kernel declines more cases"
    milder = [each[2] for each in now.lesser if each[:2] == (kernel, check) and each not in then.lesser]
    return f"it is now {'slight' if 'slight' in milder else 'at an edge only'}" if milder else ""


def series_of(points: Sequence[Point]) -> list[Series]:
    series: list[Series] = []
    for point in points:
        settings = ", ".join(f"{key}={value}" for key, value in sorted(point.run.settings.items()))
        for at, info in enumerate(point.run.backends):
            visit = Visit(point, at)
            # A backend that could not run does not say which GPU it would have had.
            alike = (each for each in reversed(series) if (each.name, each.settings) == (info.name, settings))
            own = next((each for each in alike if not (visit.gpu and each.gpu) or each.gpu == visit.gpu), None)
            if not own:
                series.append(own := Series(info.name, settings, visit.gpu))
            own.gpu = own.gpu or visit.gpu
            own.add(visit)
    return series
