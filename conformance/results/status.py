"""What in a run's results makes it fail."""

from ...spec.severities import Severity, reaches
from .model import BLOCKING, BROKEN, Cell, Change, Results, worst_severity


def new_severity(cell: Cell) -> Severity | None:
    """The worst of the failures that no baseline knows."""
    return worst_severity([failure for failure in cell.failures if not failure.known])


def counts_against(cell: Cell, fail_on: Severity) -> bool:
    """Whether it has a new failure that is no milder than `fail_on`."""
    return cell.verdict in BROKEN and reaches(new_severity(cell) or "serious", fail_on)


def is_inconclusive(cell: Cell) -> bool:
    """A mild failure is the verdict of its cell, but does not show that there is no worse one."""
    return cell.verdict == "inconclusive" or bool(cell.inconclusive and not cell.accepted_because)


def blocks(change: Change, fail_on: Severity) -> bool:
    return change.kind in BLOCKING and reaches(change.severity or "serious", fail_on)


def exit_status(results: Results) -> int:
    verdicts, fail_on = {cell.verdict for cell in results.cells}, results.fail_on
    is_broken = any(counts_against(cell, fail_on) or is_inconclusive(cell) for cell in results.cells)
    if is_broken or results.gaps or any(blocks(change, fail_on) for change in results.changes):
        return 1
    is_unavailable = "unavailable" in verdicts or any(info.error for run in results.runs for info in run.backends)
    return 3 if is_unavailable or results.unchecked else 0
