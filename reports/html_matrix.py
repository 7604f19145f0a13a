"""Lays cells out on one grid, so that all backends are shown and scored over the same ops and dtypes."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..conformance.results import Cell, Results
from ..spec.dtypes import DTYPES
from .columns import Column, columns_of


class State(NamedTuple):
    mark: str
    words: str
    meaning: str


STATES = {
    "pass": State("✓", "pass", "Every case that ran met the contract."),
    "known": State("K", "known", "It does not pass, and the baseline says why."),
    "fail": State("✕", "fail", "At least one case broke the contract."),
    "crash": State("!", "crash", "The kernel's process died."),
    "timeout": State("T", "timeout", "The kernel did not return in time."),
    "inconclusive": State("?", "inconclusive", "Too little was decidable to call it a pass."),
    "unsupported": State("\N{EN DASH}", "unsupported", "The backend declines it, so nothing was checked."),
    "unavailable": State("ø", "unavailable", "The backend could not run on this machine."),
    "missing": State("·", "not implemented", "The backend has no kernel for this op."),
    "not_run": State("…", "not run", "These results do not cover it."),
}
"""The verdicts, and two states for a place with no cell."""


class Entry(NamedTuple):
    state: str
    cell: Cell | None


@dataclass(frozen=True)
class Lane:
    """One mode of one column, with an entry for each of the matrix's slots."""

    column: Column
    mode: str
    entries: list[Entry]


class Matrix:
    def __init__(self, results: Results) -> None:
        order = {name: at for at, name in enumerate(DTYPES)}
        self.columns = columns_of(results)
        self.slots = sorted(
            {(cell.op, cell.dtype) for cell in results.cells},
            key=lambda slot: (results.ops[slot[0]].family, slot[0], order.get(slot[1], len(order)), slot[1]),
        )
        self.dtypes = sorted({dtype for _, dtype in self.slots}, key=lambda d: (order.get(d, len(order)), d))
        checked = Counter(cell.run for cell in results.cells)
        self.lanes: list[Lane] = []
        for column in self.columns:
            run = column.run
            finished = checked[column.number] >= run.planned and not run.interrupted
            whole = finished and len(run.shards) == run.shard_count and not run.ops
            for mode in dict.fromkeys(cell.mode for cell in column.cells) or ["eager"]:
                self.lanes.append(Lane(column, mode, self._entries(column, mode, whole)))
        self._slot_numbers = {slot: at for at, slot in enumerate(self.slots)}
        self._lane_numbers = {
            (lane.column.number, lane.column.backend.name, lane.mode): at for at, lane in enumerate(self.lanes)
        }

    def _entries(self, column: Column, mode: str, whole: bool) -> list[Entry]:
        """Only a `whole` run, which tried every op, shows that a backend lacks one."""
        cells = {(cell.op, cell.dtype): cell for cell in column.cells if cell.mode == mode}
        ops, dtypes = {cell.op for cell in column.cells}, {cell.dtype for cell in column.cells}

        def entry(op: str, dtype: str) -> Entry:
            if cell := cells.get((op, dtype)):
                return Entry(cell.verdict, cell)
            if column.backend.error:
                return Entry("unavailable", None)
            looked_for = whole and (dtype in dtypes or not column.run.dtypes)
            return Entry("missing" if looked_for and op not in ops else "not_run", None)

        return [entry(*slot) for slot in self.slots]

    def place(self, run: int, backend: str, op: str, dtype: str, mode: str) -> int | None:
        """The index of an entry when the lanes are laid end to end."""
        lane, slot = self._lane_numbers.get((run, backend, mode)), self._slot_numbers.get((op, dtype))
        return None if lane is None or slot is None else lane * len(self.slots) + slot

    def counts(self, column: Column) -> dict[str, int]:
        found = Counter(entry.state for lane in self.lanes if lane.column is column for entry in lane.entries)
        return {state: found[state] for state in STATES if found[state]}
