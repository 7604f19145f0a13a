"""The end of every command that has results: reports, the terminal's account and the exit status."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..conformance.results.model import Results
from ..conformance.results.status import exit_status
from ..reports.terminal import Terminal
from ..spec.errors import BackendUnavailable, UsageError

if TYPE_CHECKING:
    from ..reports.output import Section

INTERRUPTED = 130


def finish(
    results: Results,
    out: Path,
    notes: Sequence[str],
    unwritten: Sequence[str] = (),
    inputs: Sequence[Path] = (),
    history: "Section | None" = None,
) -> int:
    """The verdicts are shown even if no file can be written. `unwritten` says which could not be so far."""
    from ..reports.output import write_reports

    problem = ""
    try:
        notes = [*notes, *write_reports(results, out, inputs, history)]
    except OSError as error:
        file = f": {error.filename}" if error.filename else ""
        problem = f"cannot write the reports in {out}: {error.strerror}{file}"
    except UsageError as error:
        problem = str(error)
    Terminal().results(results, out, notes, is_written=not problem)
    problems = list(filter(None, [*unwritten, problem]))
    for each in problems:
        Terminal(stderr=True).say(f"error: {each}", "red")
    return exit_status(results) or (BackendUnavailable.exit_status if problems else 0)
