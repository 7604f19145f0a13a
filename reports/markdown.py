"""A short summary in GitHub's Markdown.

Users' text goes in code spans, the one place where GitHub makes no links, mentions or emoji of it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..conformance.results.model import Cell, Results
from ..conformance.results.status import blocks
from ..conformance.results.wording import WHEN_UNAVAILABLE, failure_lines, headline, printable, step_for, title
from .causes import by_severity
from .columns import Column, Labels, columns_of
from .findings import Finding, findings, formulas_once, meanings, on_the_threshold
from .wording import VERDICTS, clipped, counted, reach, some, tally, where, why_inconclusive

# Together these keep a summary far below the 1 MiB at which GitHub drops it.
_LONGEST_TEXT = 200
_LONGEST_REASON = 600
_MOST_BACKENDS = 50
_MOST_ITEMS = 20
_MOST_FAILURES = 10
_MOST_LINES = 8

_CHANGES = {
    "broken": "Newly broken",
    "lost": "No longer checked",
    "narrowed": "Narrowed",
    "fixed": "Fixed",
    "less_accurate": "Less accurate",
}


def render_markdown(results: Results) -> str:
    columns = columns_of(results)
    unavailable = [
        f"{_code(c.label)}: {_code(c.backend.error)}; next: {WHEN_UNAVAILABLE}" for c in columns if c.backend.error
    ]
    inconclusive = [
        f"{_place(column.label, *cell.key[1:])}: {_code(why, 2 * _LONGEST_REASON)}"
        for column in columns
        for cell in column.cells
        if (why := why_inconclusive(cell, _LONGEST_REASON)) or cell.verdict == "inconclusive"
    ]
    undecided = [
        f"{_place(column.label, *cell.key[1:])}: {_code(cell.undecided)}"
        for column in columns
        for cell in column.cells
        if cell.undecided
    ]
    mixed = [
        f"{_code(column.label)}: {_code(part.sampling)} for {_code(part.scope)}"
        for column in columns
        if column.is_mixed
        for part in column.parts
    ]
    declarations = [
        f"{_code(column.label)}: {_code(words)} in {_code(some(ops, 4))}"
        for column in columns
        for words, ops in column.declarations().items()
    ]
    parts = [
        f"## opconform: {_headline(results)}",
        _failures(results, *findings(columns)),
        _table(columns),
        _section("Incomplete results", [_code(gap) for gap in results.gaps]),
        _section("Asked for and not checked", [_code(sentence) for sentence in results.unchecked]),
        _section("Unavailable", unavailable),
        _changes(results, Labels(columns)),
        _section("Joined runs that differ in profile or seed", mixed),
        _section("Declared relaxations and limits", declarations),
        _section("Inconclusive", inconclusive),
        _section("Undecided sizes", undecided),
        _coverage(columns),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _code(text: str, most: int = _LONGEST_TEXT) -> str:
    line = clipped(" ".join(printable(text).split()), most)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def _place(label: str, op: str, dtype: str, mode: str) -> str:
    return f"{_code(f'{op} {dtype}')} on {_code(where(label, mode))}"


def _headline(results: Results) -> str:
    blocking = sum(blocks(change, results.fail_on) for change in results.changes)
    notes = [tally(results.cells)]
    if blocking:
        notes.append(counted(blocking, "blocking change"))
    if results.gaps:
        notes.append("incomplete")
    if results.unchecked:
        notes.append("not all that was asked for was checked")
    return "; ".join(notes)


def _table(columns: Sequence[Column]) -> str:
    used = {"pass", *(cell.verdict for column in columns for cell in column.cells)}
    verdicts = [verdict for verdict in VERDICTS if verdict in used]
    headings = [*verdicts, "cases run", "cases declined"]
    if any(cell.dropped for column in columns for cell in column.cells):
        headings.append("cases dropped")
    if any(column.blocking for column in columns):
        headings.append("blocking changes")
    headings += ["checked cells that pass", "catalogue covered"]
    rows = [["backend", *headings], ["---", *["--:"] * len(headings)]]
    for column in columns[:_MOST_BACKENDS]:
        figures = _figures(column)
        # A pipe ends a table cell even in a code span, and parsers disagree on how to escape one.
        rows.append([_code(column.label.replace("|", r"\x7c")), *(figures[heading] for heading in headings)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + _rest(len(columns) - _MOST_BACKENDS)


def _figures(column: Column) -> dict[str, str]:
    """By the table's headings."""
    cells, score = column.cells, column.score
    verdicts: Counter[str] = Counter(cell.verdict for cell in cells)
    counts = {verdict: verdicts[verdict] for verdict in VERDICTS} | {
        "cases run": sum(cell.cases for cell in cells),
        "cases declined": sum(cell.declined for cell in cells),
        "cases dropped": sum(cell.dropped for cell in cells),
        "blocking changes": len(column.blocking),
    }
    return {heading: f"{count:,}" for heading, count in counts.items()} | {
        "checked cells that pass": score.passing_share or "none checked",
        "catalogue covered": f"{score.covered_share} ({score.covered:,} of {score.catalogue:,})",
    }


def _rest(count: int) -> str:
    return f"\n\n{count:,} more in `report.html`." if count > 0 else ""


def _list(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items[:_MOST_ITEMS]) + _rest(len(items) - _MOST_ITEMS)


def _section(heading: str, items: Sequence[str]) -> str:
    return f"### {heading}\n\n{_list(items)}" if items else ""


def _changes(results: Results, labels: Labels) -> str:
    items = [
        f"**{words}**{' (blocking)' if blocks(change, results.fail_on) else ''}: "
        f"{_place(labels.of(change.run, change.backend), *change.key[1:])}: {_code(change.detail)}"
        for kind, words in _CHANGES.items()
        for change in results.changes
        if change.kind == kind
    ]
    if not results.compared_with:
        return _section("Changes", items)
    against = _code(results.compared_with)
    return _section(f"Changes from {against}", items) or f"No changes from {against}."


def _coverage(columns: Sequence[Column]) -> str:
    """A line for each op on each backend, where all of them fit in one list."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for column in columns:
        for cell in column.cells:
            if cell.coverage:
                groups[cell.op, column.label].append(cell)
    if len(groups) > _MOST_ITEMS:
        return ""
    lines = {key: reach(cells) for key, cells in groups.items()}
    items = [f"{_code(op)} on {_code(label)}: {_code(words)}" for (op, label), words in lines.items() if words]
    return _section("Coverage", items)


def _failures(results: Results, whole: Sequence[Finding], folded: Sequence[Finding]) -> str:
    if not (found := [*whole, *folded]):
        return ""
    legend = [f"**{severity}**: {words}." for severity, words in meanings(found).items()]
    parts = [
        f"### Failures by cause: {by_severity(each.cause for each in found)}",
        *(_in_full(finding, formula) for finding, formula in formulas_once(whole[:_MOST_FAILURES])),
        _list([_in_a_line(finding) for finding in (*whole[_MOST_FAILURES:], *folded)]),
        " ".join([*legend, on_the_threshold(results)]).strip(),
    ]
    return "\n\n".join(filter(None, parts))


def _heading(finding: Finding) -> str:
    failure = finding.cause.failure
    place = f"{_code(finding.place)} on {_code(finding.backend)}"
    return f"**{failure.severity}**: {place}: {_code(title(failure))}: {_code(headline(failure))}"


def _in_a_line(finding: Finding) -> str:
    places = finding.elsewhere()
    also = f"; also in {_code(places)}" if places else ""
    return f"{_heading(finding)}{also}; next: {_code(step_for(finding.cause.failure))}"


def _in_full(finding: Finding, formula: Sequence[str]) -> str:
    failure = finding.cause.failure
    lines = [*failure_lines(failure)[: 2 * _MOST_LINES], *formula[:_MOST_LINES], *finding.also()]
    if failure.reproducer:
        lines.append(f"reproducer: {failure.reproducer}")
    lines.append(f"next: {step_for(failure)}")
    # An indented block has no fence that its text could close.
    block = "\n".join(f"    {clipped(' '.join(printable(line).split()), _LONGEST_TEXT)}" for line in lines)
    return f"{_heading(finding)}\n\n{block}"
