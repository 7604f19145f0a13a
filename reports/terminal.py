"""Results for a terminal, or as plain text for a pipe."""

import os
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from ..conformance.results.model import BLOCKING, BROKEN, BackendInfo, Cell, Failure, Results
from ..conformance.results.reproducer import FOLDER
from ..conformance.results.status import blocks, new_severity
from ..conformance.results.wording import (
    WHEN_UNAVAILABLE,
    failure_lines,
    failures_in_full,
    headline,
    printable,
    step_for,
    title,
)
from ..spec.dtypes import DTYPES, short_name
from ..spec.severities import Severity
from ..spec.shapes import AskedShape
from .causes import by_severity
from .columns import Labels, columns_of
from .findings import Finding, findings, formulas_once, meanings, on_the_threshold
from .notes import note_lines
from .sweep import sweep_lines
from .wording import clipped, noise, reach, some, tally, where

_MARKS = {
    "pass": ("ok", "green"),
    "fail": ("FAIL", "bold red"),
    "crash": ("DIED", "bold red"),
    "timeout": ("HUNG", "bold red"),
    "slight": ("slight", "yellow"),
    "edge": ("edge", "yellow"),
    "known": ("kn", "yellow"),
    "inconclusive": ("?", "bold yellow"),
    "unsupported": ("-", "dim"),
    "unavailable": ("n/a", "yellow"),
}
_STYLES: dict[Severity | None, str] = {"serious": "bold red", "slight": "bold yellow", "edge": "bold yellow"}
_EXPLAINED = ("unsupported", "inconclusive", "known", "unavailable", "crash", "timeout")
"""The verdicts whose marks need a legend."""
_SWEEP_LOG_SECONDS = 15
_RUN_LOG_SECONDS = 60
"""Between lines of progress in a log, since some CI services stop a job that stays silent."""
_FAILURES_IN_FULL = 20
_FAILURES_IN_A_LINE = 40
_LONGEST_LINE = 200
_CHANGES_LISTED = 30
_ROWS_LISTED = 12
"""With more ops than this, those that the backend lacks share one line."""
_OPS_WITH_COVERAGE = 4
"""With more ops than this, only the reports say what each one's cases covered, and how noisy each was."""


class Terminal:
    def __init__(self, stderr: bool = False) -> None:
        # Bound now, because the engine redirects sys.stdout while pytest runs.
        self.console = Console(file=sys.stderr if stderr else sys.stdout, highlight=False, soft_wrap=True)

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(printable(text), style))

    @contextmanager
    def _bar(self, count: ProgressColumn) -> Iterator[Callable[..., None]]:
        """Gives a function that updates it. It is drawn only on a terminal."""
        columns = BarColumn(), count, TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
        with Progress(
            *columns,
            console=self.console,
            transient=True,
            disable=not self.console.is_terminal,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            yield partial(bar.update, bar.add_task("starting", total=None))

    @contextmanager
    def progress(self) -> Iterator[Callable[[Cell | None, int], None]]:
        with self._bar(MofNCompleteColumn()) as update:
            done = broken = 0
            logged = time.monotonic()

            def advance(cell: Cell | None, total: int) -> None:
                nonlocal done, broken, logged
                done = done + 1 if cell else 0  # A run that is given a time goes over its cells again.
                if cell and cell.verdict in BROKEN:
                    broken += 1
                if time.monotonic() > logged + _RUN_LOG_SECONDS and not self.console.is_terminal:
                    logged = time.monotonic()
                    self.say(f"{done:,} of {total:,} cells, {broken:,} failing")
                now = f"{cell.op} {cell.dtype}" if cell else ""
                update(total=total, completed=done, description=f"{broken} failing  {now}" if broken else now)

            yield advance

    @contextmanager
    def sweep_progress(self) -> Iterator[Callable[[Cell], None]]:
        """A log gets a line now and then, since a sweep can take an hour."""
        first: int | None = None
        started = logged = time.monotonic()

        def advance(cell: Cell) -> None:
            nonlocal first, logged
            done, total = sum(len(each.blocks) for each in cell.sweeps), sum(each.planned for each in cell.sweeps)
            if first is None and (first := done):
                self.say(f"Resuming after {done} of {total} blocks.")
            words = f"{sum(each.bad for each in cell.sweeps):,} wrong"
            if done > first and time.monotonic() > logged + _SWEEP_LOG_SECONDS and not self.console.is_terminal:
                logged = time.monotonic()
                left = timedelta(seconds=round((logged - started) * (total - done) / (done - first)))
                self.say(f"{done} of {total} blocks, {words}, {left} left")
            update(total=total - first, completed=done - first, description=words)

        with self._bar(TaskProgressColumn()) as update:
            yield advance

    def results(self, results: Results, out: Path, notes: Sequence[str], is_written: bool = True) -> None:
        labels = Labels(columns_of(results)) if results.runs[1:] else Labels([])
        for number, run in enumerate(results.runs):
            for backend in run.backends:
                cells = [cell for cell in results.cells if (cell.run, cell.backend) == (number, backend.name)]
                if cells or backend.error or (run.shard_count == 1 and not backend.ops):
                    self._backend(replace(backend, name=labels.of(number, backend.name)), cells, run.shapes)
        self._failures(results, out)
        self._changes(results)
        cells, seconds = results.cells, sum(run.seconds for run in results.runs)
        cases, elements = sum(cell.cases for cell in cells), sum(cell.elements for cell in cells)
        says_why = cases or (results.unchecked and any(run.minutes for run in results.runs))
        unchecked = [f"Not checked: {each}." for each in results.unchecked] if says_why else ["Nothing was checked."]
        for note in (*(f"Incomplete: {gap}." for gap in results.gaps), *notes, *unchecked):
            self.say(note, "bold yellow")
        self.say(f"{tally(cells)}: {cases:,} cases, {elements:,} elements, {seconds:.1f} s", "bold")
        if is_written:
            self.say(f"Report: {out / 'report.html'}", "dim")

    def _changes(self, results: Results) -> None:
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for change in sorted(results.changes, key=lambda change: not blocks(change, results.fail_on)):
            is_let_pass = change.kind in BLOCKING and not blocks(change, results.fail_on)
            detail = f"{change.detail}; it is {change.severity}, and does not block" if is_let_pass else change.detail
            groups[change.kind, where(change.backend, change.mode), change.op, detail].append(change.dtype)
        if groups:
            self.say(f"Against {results.compared_with}:", "bold")
        for (kind, backend, op, detail), dtypes in list(groups.items())[:_CHANGES_LISTED]:
            style = "red" if kind in BLOCKING else "green" if kind == "fixed" else "yellow"
            self.say(f"  {kind.replace('_', ' ')}: {op} {', '.join(dtypes)}: {detail}  [{backend}]", style)
        if groups:
            more = len(groups) - _CHANGES_LISTED
            self.say(f"  and {more} more in the report\n" if more > 0 else "")

    def _backend(self, backend: BackendInfo, cells: Sequence[Cell], shapes: Sequence[AskedShape]) -> None:
        if backend.error:
            self.say(f"{backend.name} is unavailable: {backend.error}", "yellow")
            self.say(f"  next: {WHEN_UNAVAILABLE}\n")
            return
        for mode in dict.fromkeys(cell.mode for cell in cells):
            self.say(f"{backend.name} ({mode})", "bold")
            self._table([cell for cell in cells if cell.mode == mode])
        if not cells:
            self.say(
                f"{backend.name} has no kernel for the chosen ops and dtypes; `opconform list` shows them.",
                "yellow",
            )
        for line in chain(*map(sweep_lines, cells), note_lines(cells, shapes)):
            self.say(f"  {line}")
        self._coverage(cells)
        for hint in backend.hints:
            self.say(f"  hint: {hint}", "yellow")
        self.say()

    def _coverage(self, cells: Sequence[Cell]) -> None:
        ops = dict.fromkeys(cell.op for cell in cells if cell.cases)
        if len(ops) > _OPS_WITH_COVERAGE:
            heard = [cell for cell in cells if cell.noise is not None and not cell.failures]
            if noisiest := max(heard, key=lambda cell: cell.noise or 0, default=None):
                self.say(f"  {noise(heard)}, in {where(f'{noisiest.op} {noisiest.dtype}', noisiest.mode)}", "dim")
            return
        for op in ops:
            if words := reach([cell for cell in cells if cell.op == op]):
                self.say(f"  {op}: {words}", "dim")

    def _table(self, cells: Sequence[Cell]) -> None:
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for cell in cells:
            rows[cell.op][cell.dtype] = _state(cell)
        dtypes = [name for name in DTYPES if any(name in row for row in rows.values())]
        if checked := [
            name for name in dtypes if any(row.get(name, "unsupported") != "unsupported" for row in rows.values())
        ]:
            dtypes = checked
        rows = {op: row for op, row in rows.items() if row.keys() & dtypes or set(row.values()) != {"unsupported"}}
        absent = []
        if len(rows) > _ROWS_LISTED:
            absent = [op for op, row in rows.items() if set(row.values()) == {"unsupported"}]
            rows = {op: row for op, row in rows.items() if op not in absent}
        width = max(map(len, ["", *rows]))
        widest = max([4, *(len(_MARKS[state][0]) for row in rows.values() for state in row.values())])
        room = {name: max(widest, len(short_name(name))) + 1 for name in dtypes}
        if rows:
            self.say(" " * (width + 2) + "".join(short_name(name).rjust(room[name]) for name in dtypes), "dim")
        for op, row in rows.items():
            line = Text(f"  {printable(op):{width}}")
            for name in dtypes:
                mark, style = _MARKS.get(row.get(name, ""), ("", ""))
                line.append(mark.rjust(room[name]), style)
            line.rstrip()
            self.console.print(line)
        if absent:
            self.say(f"  unsupported: {some(absent)}", "dim")
        used = {row.get(name) for row in rows.values() for name in dtypes}
        if legend := [f"{_MARKS[verdict][0]} {verdict}" for verdict in _EXPLAINED if verdict in used]:
            self.say(f"  ({', '.join(legend)})", "dim")

    def _failures(self, results: Results, out: Path) -> None:
        whole, folded = findings(columns_of(results))
        for finding, formula in formulas_once(whole[:_FAILURES_IN_FULL]):
            failure = finding.cause.failure
            self.say(_heading(finding), _STYLES[failure.severity])
            got = [headline(failure)] if failure.got else []
            for line in (*got, *failure_lines(failure), *formula, *finding.also()):
                self.say(f"  {line}")
            if words := _reproduce(results, finding, out):
                self.say(f"  reproduce: {words}", "dim")
            self.say(f"  next: {step_for(failure)}\n")
        rest = whole[_FAILURES_IN_FULL:] + folded
        for finding in rest[:_FAILURES_IN_A_LINE]:
            failure, places = finding.cause.failure, finding.elsewhere()
            parts = [clipped(headline(failure), _LONGEST_LINE), places and f"also in {places}"]
            line = Text(printable(_heading(finding)), _STYLES[failure.severity])
            line.append(printable("".join(f"; {x}" for x in (*parts, f"next: {step_for(failure)}") if x)), "default")
            self.console.print(line)
        if more := [finding.cause.cell.op for finding in rest[_FAILURES_IN_A_LINE:]]:
            self.say(f"{len(more)} more are in the report, for {some(list(dict.fromkeys(more)))}.")
        if rest and (words := _reproduce(results, rest[0], out)):
            self.say(f"Their inputs are in the report, and their reproducers in {out / FOLDER} by op and dtype.", "dim")
            self.say(f"For the first: {words}", "dim")
        if rest:
            self.say()
        if found := whole + folded:
            self.say(f"By cause: {by_severity(each.cause for each in found)}. {on_the_threshold(results)}".strip())
            for severity, words in meanings(found).items():
                self.say(f"  {severity}: {words}", "dim")

    def replayed(self, place: str, backend: str, failures: Sequence[Failure]) -> None:
        for failure, (first, *lines) in failures_in_full(failures):
            self.say(f"{place}, {first}  [{backend}]", _STYLES[failure.severity])
            self.say("\n".join(lines))


def _heading(finding: Finding) -> str:
    failure = finding.cause.failure
    return f"{failure.severity}: {finding.place}: {title(failure)}  [{finding.backend}]"


def _reproduce(results: Results, finding: Finding, out: Path) -> str:
    failure = finding.cause.failure
    if not failure.reproducer:
        return ""
    if python := results.runs[finding.cause.cell.run].python:  # Neither interpreter has all that the script may need.
        return command("opconform", "replay", str(out / failure.saved_case), "--python", python)
    return command("python", str(out / failure.reproducer))


def _state(cell: Cell) -> str:
    """Its verdict, or for a failure that is not serious, how mild it is."""
    severity = new_severity(cell)
    return severity if cell.verdict in BROKEN and severity in ("slight", "edge") else cell.verdict


def command(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
