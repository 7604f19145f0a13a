"""A run's dealings with its baseline file."""

import copy
from collections.abc import Sequence
from pathlib import Path

from ...spec.errors import UsageError
from ..results.baseline import Entry, accept, read_baseline, write_baseline
from ..results.gaps import note_gaps, note_uncompared
from ..results.model import BLOCKING, Cell, Contract, Key, Results


def _says_too_little(entry: Entry, cell: Cell) -> bool:
    return entry.contract is None and (bool(entry.failures) or cell.contract not in (None, Contract()))


class Gate:
    def __init__(self, path: Path, backends: Sequence[str], reason: str | None) -> None:
        """With a `reason`, the baseline is to be updated."""
        self.path, self.backends, self.reason = path, backends, reason
        if not path.exists() and not reason:
            raise UsageError(f"there is no baseline {path}; make one with --update-baseline --reason TEXT")
        self.entries = read_baseline(path, backends) if path.exists() else {}

    def close(self, results: Results, gone: Sequence[Key]) -> list[str]:
        """Updates the file if that was asked for, and returns what the user should be told."""
        results.compared_with = self.path.name
        if not self.reason:
            note_uncompared(results.runs[0], self.entries)
            note_gaps(results, expect_all_shards=False)
            notes = []
            kinds = {change.kind for change in results.changes}
            if "fixed" in kinds and kinds.isdisjoint(BLOCKING):
                notes.append("Run with --update-baseline --reason TEXT to keep what is fixed from breaking again.")
            if any((old := self.entries.get(cell.key)) and _says_too_little(old, cell) for cell in results.cells):
                notes.append(
                    f"{self.path} does not record which cases failed, or the specs and settings that they ran with. "
                    "Run with --update-baseline --reason TEXT for a stricter gate."
                )
            return notes
        if results.gaps or not (gone or any(cell.cases or cell.key in self.entries for cell in results.cells)):
            return [f"{self.path} was not updated, because the run did not finish or checked nothing."]
        cells = copy.deepcopy(results.cells)  # Nothing counts as known unless the file is written.
        accept(cells, self.reason.encode(errors="replace").decode())
        # Read again, since another run may have updated other entries in the meantime.
        current = read_baseline(self.path, self.backends) if self.path.exists() else {}
        write_baseline(self.path, current, cells, gone)
        results.cells = cells
        accepted = [change for change in results.changes if change.kind in BLOCKING]
        results.changes = [change for change in results.changes if change.kind not in BLOCKING]
        narrowed = [f"Accepted: {c.op} {c.dtype} {c.detail}" for c in accepted if c.kind != "broken"]
        serious = [
            f"Accepted, though serious: {c.op} {c.dtype} {c.detail}" for c in accepted if c.severity == "serious"
        ]
        return [*narrowed[:20], *serious[:20], f"Updated {self.path}, accepting {len(accepted)} change(s)."]
