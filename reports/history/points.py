"""Joins records into points in time: the shards of a run are one point, and so are copies of it."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from ...conformance.results.model import Run
from .folder import Found
from .records import HistoryEntry, Place, unpack_cells, unpack_serious

_NEIGHBOURS = 32
"""How many of the shards that started next are tried as a shard's siblings. Runs of several commits may overlap."""


@dataclass
class Point:
    number: int
    """From 1, the oldest first."""
    parts: list[Found]
    copies: list[Found]
    """Other files that hold the same run, or a part of it."""

    @property
    def run(self) -> Run:
        """For what its shards agree in."""
        return self.parts[0].record.run

    @property
    def started(self) -> datetime:
        return min(part.record.started for part in self.parts)

    @property
    def shards(self) -> set[int]:
        return {shard for part in self.parts for shard in part.record.run.shards}

    @property
    def is_whole(self) -> bool:
        return len(self.shards) == self.run.shard_count and all(part.record.is_finished for part in self.parts)

    @property
    def is_current(self) -> bool:
        return any(each.is_current for each in (*self.parts, *self.copies))

    @property
    def name(self) -> str:
        """The folder that its shards share, or else the first one's name."""
        if names := [part.name for part in self.parts if part.name]:
            return posixpath.commonpath(names) or names[0]
        return next((each.name for each in self.copies if each.name), "")


def points_of(found: Sequence[Found]) -> list[Point]:
    """Runs that started in the same second keep the order of `found`."""
    alike: dict[tuple[object, ...], list[Found]] = defaultdict(list)
    for each in sorted(found, key=lambda each: each.record.started):
        run = each.record.run
        alike[run.identity, run.shard_count, *(info.name for info in run.backends)].append(each)
    points = [point for group in alike.values() for point in _without_repeats(_joined(_distinct(group)))]
    order = {id(each): at for at, each in enumerate(found)}
    points.sort(key=lambda point: (point.started, order[id(point.parts[0])]))
    for number, point in enumerate(points, 1):
        point.number = number
    return points


def _distinct(found: Sequence[Found]) -> list[Point]:
    by_start: dict[str, list[Point]] = defaultdict(list)
    for each in found:
        others = by_start[each.record.run.started]
        if same := next((point for point in others if _is_copy(point.parts[0].record, each.record)), None):
            same.copies.append(each)
        else:
            others.append(Point(0, [each], []))
    return [point for points in by_start.values() for point in points]


def _is_copy(first: HistoryEntry, second: HistoryEntry) -> bool:
    """By what they found, since another release may have put a record in other words."""

    def found(record: HistoryEntry) -> list[object]:
        return [
            (each.passed, each.cells, {(x.place, x.kernel, x.check) for x in unpack_serious(each.serious)})
            for each in record.findings
        ]

    is_alike = first.run.shards == second.run.shards and not first.run.differences(second.run)
    return is_alike and found(first) == found(second)


def _joined(points: list[Point]) -> list[Point]:
    """Every night's shards have the same options, and perhaps the same code, so those nearest in time join first."""
    partial = [point for point in points if len(point.shards) < point.run.shard_count]
    times = [point.started for point in partial]
    pairs = [(a, b) for a in range(len(partial)) for b in range(a + 1, min(a + _NEIGHBOURS, len(partial)))]
    pairs.sort(key=lambda pair: (times[pair[1]] - times[pair[0]], _apart(partial[pair[0]], partial[pair[1]])))
    owners = {id(point.parts[0]): point for point in partial}
    firsts = [point.parts[0] for point in partial]
    for a, b in pairs:
        first, second = owners[id(firsts[a])], owners[id(firsts[b])]
        if first is not second and first.shards.isdisjoint(second.shards) and _have_same_code(first, second):
            owners |= {id(part): first for part in second.parts}
            first.parts += second.parts
            first.copies += second.copies
            second.parts = []
    return [point for point in points if point.parts]


def _apart(first: Point, second: Point) -> int:
    return -len(posixpath.commonprefix([first.name, second.name]))


def _have_same_code(first: Point, second: Point) -> bool:
    return not any(a.record.run.differences(b.record.run) for a in first.parts for b in second.parts)


def _without_repeats(points: list[Point]) -> list[Point]:
    """Merged results are often kept beside their shards."""
    kept: list[Point] = []
    by_start: dict[str, list[Point]] = defaultdict(list)
    for point in sorted(points, key=lambda point: (-len(point.shards), len(point.parts))):
        starts = {part.record.run.started for part in point.parts}
        whole = next((other for start in starts for other in by_start[start] if _holds(other, point)), None)
        if whole:
            whole.copies += [*point.parts, *point.copies]
        else:
            kept.append(point)
            for start in starts:
                by_start[start].append(point)
    return kept


def _holds(whole: Point, part: Point) -> bool:
    is_merged = len(whole.parts) < len(part.parts) and part.shards == whole.shards
    return (is_merged or part.shards < whole.shards) and _have_same_code(whole, part)


def newest(points: Sequence[Point]) -> list[Found]:
    """The whole results of the newest run, and of each older one that no chosen run takes the place of."""
    chosen: list[Point] = []
    for point in reversed(points):
        if not any(_supersedes(later, point) for later in chosen):
            chosen.insert(0, point)
    return [each for point in chosen for each in _whole_results(point)]


def _supersedes(later: Point, earlier: Point) -> bool:
    """Jobs that check other cells, settings or machines with the same code add up, as those of a CI matrix do."""
    is_same_setup = (later.run.machine, later.run.settings) == (earlier.run.machine, earlier.run.settings)
    for (at, new), (was_at, old) in product(enumerate(later.run.backends), enumerate(earlier.run.backends)):
        if new.name != old.name:
            continue
        if new.error or old.error or new.differences(old) or later.run.version != earlier.run.version:
            return True
        if is_same_setup and not _places(later, at).isdisjoint(_places(earlier, was_at)):
            return True
        if later.run.identity == earlier.run.identity and not (later.is_whole and earlier.is_whole):
            return True
    return False


def _places(point: Point, backend: int) -> set[Place]:
    return {place for part in point.parts for place in unpack_cells(part.record.findings[backend].cells)}


def _whole_results(point: Point) -> list[Found]:
    files: list[Found] = []
    shards: set[int] = set()
    for each in (*point.parts, *point.copies):
        if each.results and shards.isdisjoint(each.record.run.shards):
            files.append(each)
            shards.update(each.record.run.shards)
    return files
