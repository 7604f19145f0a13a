"""Where the lines, marks and labels of a chart go.

An x is a percentage of the width and a y is in pixels, so a chart fits any width while its text keeps its size.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..wording import counted, percent
from .points import Point
from .timeline import Sample

HEIGHT = 134
TOP, BOTTOM = 16, 100
_DOTS_UP_TO = 40
"""With more runs than this, the line alone shows the ordinary ones."""
_MARK_GAP = 2.0
"""Percent of the width. A mark that is closer than this to a like one would only hide it."""


class Mark(NamedTuple):
    kind: str
    x: float
    y: float
    words: str


class Chart(NamedTuple):
    title: str
    description: str
    path: str
    marks: list[Mark]
    levels: list[tuple[float, str]]
    """The y and the label of each line of the grid."""


def x_of(point: Point, count: int) -> float:
    return round(100 * (point.number - 1) / (count - 1), 2) if count > 1 else 50


def _y(value: float, low: float, high: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low), 1)


def score_in_words(sample: Sample) -> str:
    if not sample.checked:
        return "no score"
    return f"{percent(sample.passed, sample.checked)} ({sample.passed:,} of {sample.checked:,})"


def score_chart(samples: Sequence[Sample], count: int) -> Chart:
    """The line joins the runs whose scores compare. The scale starts at the highest round figure below them all."""
    scored = [each for each in samples if each.checked]
    lowest = min((100 * each.passed / each.checked for each in scored), default=0)
    low = next((floor for floor in (98, 90, 80, 60) if floor < lowest), 0)
    line, marks = [], []
    for each in samples:
        x, words = x_of(each.point, count), f"Run {each.point.number}: {score_in_words(each)}"
        if not each.checked:
            marks.append(Mark("none", x, BOTTOM + 10, f"Run {each.point.number}: {each.remark}"))
            continue
        y = _y(100 * each.passed / each.checked, low, 100)
        if each.remark:
            marks.append(Mark("part", x, y, f"{words}, {each.remark}"))
            continue
        line.append((x, y))
        if len(samples) <= _DOTS_UP_TO or each is samples[-1]:
            marks.append(Mark("whole", x, y, words))
    ends = [f"{score_in_words(each)} in run {each.point.number}" for each in (*scored[:1], *scored[1:][-1:])]
    levels = [(_y(level, low, 100), f"{level}%") for level in (100, (100 + low) // 2, low)]
    return Chart("Checked cells that pass", ", and ".join(ends) or "no score", _path(line), _spaced(marks), levels)


def failure_chart(samples: Sequence[Sample], count: int) -> Chart:
    """A step line, since the number holds from one run to the next."""
    most = max(each.serious for each in samples)
    high = 2 * _round_above(most / 2)
    line: list[tuple[float, float]] = []
    marks = []
    for each in samples:
        x, y = x_of(each.point, count), _y(each.serious, 0, high)
        if line:
            line.append((x, line[-1][1]))
        line.append((x, y))
        for kind, number in (("appeared", each.appeared), ("fixed", each.fixed), ("gone", each.gone)):
            if number:
                marks.append(Mark(kind, x, y, f"Run {each.point.number}: {number:,} {kind}, {each.serious:,} open"))
    last = samples[-1]
    marks.append(Mark("whole", *line[-1], f"Run {last.point.number}: {last.serious:,} open"))
    description = f"{counted(last.serious, 'serious failure')} after run {last.point.number}, and at most {most:,}"
    levels = [(_y(level, 0, high), f"{level:,}") for level in (high, high // 2, 0)]
    return Chart("Serious failures", description, _path(line), _spaced(marks), levels)


def _round_above(value: float) -> int:
    steps = (step * 10**power for power in range(12) for step in (1, 2, 3, 4, 5, 6, 8))
    return next(step for step in steps if step >= value)


def _path(line: Sequence[tuple[float, float]]) -> str:
    """Without the corners that lie inside a level stretch."""
    corners = [
        f"{x:g} {y:g}"
        for at, (x, y) in enumerate(line)
        if at in (0, len(line) - 1) or not line[at - 1][1] == y == line[at + 1][1]
    ]
    return f"M{'L'.join(corners)}" if corners else ""


def _spaced(marks: Sequence[Mark]) -> list[Mark]:
    kept: list[Mark] = []
    last: dict[str, Mark] = {}
    for mark in marks:
        before = last.get(mark.kind)
        if not before or mark.x - before.x >= _MARK_GAP or abs(mark.y - before.y) > 4:
            kept.append(mark)
            last[mark.kind] = mark
    return kept
