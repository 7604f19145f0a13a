"""The history as a section of report.html: SVG and tables, with no script."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..output import Section
from ..templating import load_template
from ..wording import counted
from . import charts
from .points import Point
from .timeline import Episode, Sample, Series

_TEMPLATES = Path(__file__).with_name("templates")
_UNFOLDED_ROWS = 5
_MOST_ROWS = 300
"""In each table of each backend."""


class Row(NamedTuple):
    """Failures of one kernel and check that came and went together."""

    episode: Episode
    dtypes: list[str]
    modes: list[str]
    size: int


class Streak(NamedTuple):
    """Runs in a row with the same figures."""

    first: Sample
    last: Sample


class Panel(NamedTuple):
    label: str
    latest: Sample
    charts: list[charts.Chart]
    open: list[Row]
    ended: list[Row]
    streaks: list[Streak]


def render_history(points: Sequence[Point], series: Sequence[Series], left_out: Sequence[str] = ()) -> Section:
    """`left_out` says what is wrong with each file that could not be read."""
    uses = Counter((each.name, each.settings) for each in series)
    panels = [_panel(each, len(points), uses[each.name, each.settings] > 1) for each in series]
    panels.sort(key=lambda panel: -panel.latest.point.number)
    html = load_template(_TEMPLATES / "history.html", {"score": charts.score_in_words}).render(
        points=points,
        panels=panels,
        left_out=left_out,
        height=charts.HEIGHT,
        unfolded=_UNFOLDED_ROWS,
        most=_MOST_ROWS,
    )
    return Section(html, (_TEMPLATES / "history.css").read_text(encoding="utf-8"))


def _panel(series: Series, count: int, names_gpu: bool) -> Panel:
    details = ", ".join(filter(None, [series.settings, series.gpu if names_gpu else ""]))
    rows = _rows(series.episodes)
    return Panel(
        label=f"{series.name} ({details})" if details else series.name,
        latest=series.samples[-1],
        charts=[charts.score_chart(series.samples, count), charts.failure_chart(series.samples, count)],
        open=sorted((row for row in rows if not row.episode.end), key=_newest_first),
        ended=sorted((row for row in rows if row.episode.end), key=_newest_first),
        streaks=_streaks(series.samples)[::-1],
    )


def _newest_first(row: Row) -> tuple[int, str]:
    return -(row.episode.end or row.episode.first.point).number, row.episode.failure.place[0]


def _rows(episodes: Iterable[Episode]) -> list[Row]:
    groups: dict[tuple[object, ...], list[Episode]] = defaultdict(list)
    for each in episodes:
        what = each.failure.place[0], each.failure.kernel, each.failure.check
        when = each.first.point.number, each.last.point.number, each.end and each.end.number
        groups[*what, *when, each.was_checked_before, each.remark].append(each)
    rows = []
    for group in groups.values():
        shown = min(group, key=lambda each: each.failure.place[1] != "float32")
        dtypes, modes = (dict.fromkeys(each.failure.place[at] for each in (shown, *group)) for at in (1, 2))
        rows.append(Row(shown, list(dtypes), list(modes), len(group)))
    return rows


def _streaks(samples: Iterable[Sample]) -> list[Streak]:
    streaks: list[Streak] = []
    for each in samples:
        is_quiet = not (each.appeared or each.fixed or each.gone)
        if streaks and is_quiet and streaks[-1].last[1:] == each[1:]:
            streaks[-1] = Streak(streaks[-1].first, each)
        else:
            streaks.append(Streak(each, each))
    return streaks


def summary(points: Sequence[Point], series: Sequence[Series]) -> str:
    """One line, for the terminal."""
    words = f"History: {counted(len(points), 'run')} since {points[0].started:%Y-%m-%d}"
    current = [sample for each in series for sample in each.samples[1:] if sample.point.is_current]
    if not current:
        return f"{words}."
    counts = {
        "appeared": sum(each.appeared for each in current),
        "fixed": sum(each.fixed for each in current),
        "gone without a fix": sum(each.gone for each in current),
    }
    changes = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
    return f"{words}. Serious failures in this one: {changes or 'no change'}."
