"""A run's failures by cause, in the words that the terminal and the Markdown share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..conformance.results.model import Results
from ..conformance.results.status import counts_against
from ..conformance.results.wording import formula_lines, headline, title
from ..spec.severities import MEANINGS, SEVERITIES, Severity
from .causes import Cause, CellFailure, causes, clearest
from .columns import Column
from .wording import some, where

_FEW = 3
"""Causes, which are all shown in full if none is serious."""


@dataclass
class Finding:
    label: str
    """Of its column."""
    cause: Cause

    @property
    def place(self) -> str:
        """The op, dtype and kernel of its clearest failure."""
        cell, failure = self.cause.cell, self.cause.failure
        return f"{cell.op}{'' if failure.kernel == cell.op else f' ({failure.kernel})'} {cell.dtype}"

    @property
    def backend(self) -> str:
        return where(self.label, self.cause.cell.mode)

    def elsewhere(self, found: Sequence[CellFailure] | None = None) -> str:
        """The other ops, dtypes and modes in which it shows."""
        lead, cells = self.cause.cell, [cell for cell, _ in (self.cause.others if found is None else found)]
        parts = []
        for name in ("op", "dtype", "mode"):
            if names := [x for x in dict.fromkeys(getattr(cell, name) for cell in cells) if x != getattr(lead, name)]:
                parts.append(f"{'mode ' if name == 'mode' else ''}{some(names)}")
        return "; ".join(parts)

    def also(self) -> Iterator[str]:
        """How often and where else it shows, then the clearest of each other severity and check."""
        lead, cell = self.cause.failure, self.cause.cell
        if cell.failed_cases and not cell.sweeps:
            yield f"in all, {cell.failed_cases:,} of this cell's {cell.cases:,} cases fail"
        groups: dict[tuple[object, str], list[CellFailure]] = {}
        for cell, failure in sorted(self.cause.others, key=lambda pair: clearest(*pair)):
            groups.setdefault((failure.severity, failure.check), []).append((cell, failure))
        if places := self.elsewhere(groups.pop((lead.severity, lead.check), [])):
            yield f"also in {places}"
        for (cell, failure), *others in groups.values():
            more = f" (and {len(others)} more)" if others else ""
            yield f"also {failure.severity}: {cell.op} {cell.dtype}: {title(failure)}: {headline(failure)}{more}"


def findings(columns: Iterable[Column]) -> tuple[list[Finding], list[Finding]]:
    """The new ones, the worst first: those to show in full, and those that get a line each."""
    found = [Finding(column.label, cause) for column in columns for cause in causes(column) if not cause.failure.known]
    found.sort(key=lambda each: clearest(each.cause.cell, each.cause.failure))
    count = sum(each.cause.failure.severity == "serious" for each in found) or (_FEW if len(found) <= _FEW else 0)
    return found[:count], found[count:]


def formulas_once(found: Iterable[Finding]) -> Iterator[tuple[Finding, list[str]]]:
    """Each with its formula's lines, unless an earlier one had them."""
    shown = []
    for finding in found:
        formula = formula_lines(finding.cause.failure)
        yield finding, [] if formula in shown else formula
        shown.append(formula)


def meanings(found: Sequence[Finding]) -> dict[Severity, str]:
    """Of the severities that these have."""
    return {name: words for name, words in MEANINGS.items() if any(x.cause.failure.severity == name for x in found)}


def on_the_threshold(results: Results) -> str:
    """What `--fail-on` does, or would do, where it matters."""
    counts = {each: sum(counts_against(cell, each) for cell in results.cells) for each in SEVERITIES}
    if counts[results.fail_on] < counts["edge"]:
        return f"With --fail-on {results.fail_on}, milder failures do not set the exit status."
    if counts["edge"] and not counts["serious"]:
        return "None is serious. To let these pass, use --fail-on serious, or accept them in a baseline."
    return ""
