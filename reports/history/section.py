"""The history as a section of report.html: SVG and tables, with no script."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...conformance.results.wording import printable
from ..output import Section
from ..wording import clipped, counted
from . import charts
from .points import Point
from .timeline import Episode, Sample, Series

_TEMPLATES = Path(__file__).with_name("templates")
_UNFOLDED_ROWS = 5
_MOST_ROWS = 300
"""In each table of each backend."""
_LONGEST_TEXT = 400


class Row(NamedTuple):
    """Failures of one kernel and check that came and went together."""

    episode: Episode
    dtypes: list[str]
    modes: list[str]
    size: int


class Stretch(NamedTuple):
    """Runs in a row with the same figures."""

    first: Sample
    last: Sample


class Panel(NamedTuple):
    label: str
    latest: Sample
    charts: list[charts.Chart]
    open: list[Row]
    ended: list[Row]
    stretches: list[Stretch]


def render_history(points: Sequence[Point], series: Sequence[Series], left_out: Sequence[str] = ()) -> Section:
    """`left_out` says what is wrong with each file that could not be read."""
    uses = Counter((each.name, each.settings) for each in series)
    panels = [_panel(each, len(points), uses[each.name, each.settings] > 1) for each in series]
    panels.sort(key=lambda panel: -panel.latest.point.number)
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "counted": counted, "score": charts.score_in_words}
    html = environment.get_template("history.html").render(
        points=points,
        panels=panels,
        left_out=left_out,
        height=charts.HEIGHT,
        unfolded=_UNFOLDED_ROWS,
        most=_MOST_ROWS,
    )
    return Section(html, (_TEMPLATES / "history.css").read_text(encoding="utf-8"))


def _shown(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(clipped(value, _LONGEST_TEXT)) if is_text else value


def _panel(series: Series, count: int, names_gpu: bool) -> Panel:
    details = ", ".join(filter(None, [series.settings, series.gpu if names_gpu else ""]))
    rows = _rows(series.episodes)
    return Panel(
        label=f"{series.name} ({details})" if details else series.name,
        latest=series.samples[-1],
        charts=[charts.score_chart(series.samples, count), charts.failure_chart(series.samples, count)],
        open=sorted((row for row in rows if not row.episode.end), key=_newest_first),
        ended=sorted((row for row in rows if row.episode.end), key=_newest_first),
        stretches=_stretches(series.samples)[::-1],
    )


def _newest_first(row: Row) -> tuple[int, str]:
    return -(row.episode.end or row.episode.first.point).number, row.episode.sighting.place[0]


def _rows(episodes: Iterable[Episode]) -> list[Row]:
    groups: dict[tuple[object, ...], list[Episode]] = defaultdict(list)
    for each in episodes:
        what = each.sighting.place[0], each.sighting.kernel, each.sighting.check
        when = each.first.point.number, each.last.point.number, each.end and each.end.number
        groups[*what, *when, each.was_checked_before, each.remark].append(each)
    rows = []
    for group in groups.values():
        shown = min(group, key=lambda each: each.sighting.place[1] != "float32")
        dtypes, modes = (dict.fromkeys(each.sighting.place[at] for each in (shown, *group)) for at in (1, 2))
        rows.append(Row(shown, list(dtypes), list(modes), len(group)))
    return rows


def _stretches(samples: Iterable[Sample]) -> list[Stretch]:
    stretches: list[Stretch] = []
    for each in samples:
        is_quiet = not (each.appeared or each.fixed or each.gone)
        if stretches and is_quiet and stretches[-1].last[1:] == each[1:]:
            stretches[-1] = Stretch(stretches[-1].first, each)
        else:
            stretches.append(Stretch(each, each))
    return stretches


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
