"""Lays cells out on one grid, so that all backends are shown over the same ops and dtypes."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ...conformance.results.model import Cell, Results
from ...conformance.results.status import new_severity
from ...spec.dtypes import DTYPES
from ...spec.loading.registry import builtin_specs, is_chosen
from ...spec.program import MODES
from ...spec.severities import MEANINGS, Severity
from ..columns import Column, Part, columns_of
from .glossary import sentence


class State(NamedTuple):
    mark: str
    words: str
    meaning: str
    is_checked: bool = True


STATES = {
    "pass": State("✓", "pass", "Every case that ran met the contract."),
    "serious": State("✕", "serious failure", sentence(MEANINGS["serious"])),
    "slight": State("≈", "slight failure", sentence(MEANINGS["slight"])),
    "edge": State("◇", "edge failure", sentence(MEANINGS["edge"])),
    "crash": State("!", "crash", "The kernel's process died."),
    "timeout": State("T", "timeout", "The kernel did not return in time."),
    "known": State("K", "known", "It does not pass, and the baseline says why."),
    "inconclusive": State("?", "inconclusive", "Nothing failed, but too little was proved to call it a pass."),
    "unsupported": State("\N{EN DASH}", "unsupported", "Its kernel took no case, so nothing was checked.", False),
    "unavailable": State("ø", "unavailable", "It was to be checked, and could not be.", False),
    "missing": State("·", "not implemented", "The backend has no kernel for this op and dtype.", False),
    "not_in_mode": State("~", "not in this mode", "The backend has nothing to check for it in this mode.", False),
    "not_run": State("…", "not run", "These results do not cover it.", False),
}
"""The verdicts, with `fail` split by severity, and three states for a place where no kernel ran."""


class MatrixEntry(NamedTuple):
    state: str
    cell: Cell | None


def _has_no_kernel(cell: Cell) -> bool:
    """A run has such cells for the ops and modes that it names, and for the other dtypes of an op."""
    return cell.verdict == "unsupported" and not (cell.kernels or cell.declined or cell.reason)


def severity_of(cell: Cell) -> Severity | None:
    """A known failure does not make a new one beside it look worse."""
    return new_severity(cell) or cell.severity


def state_of(cell: Cell) -> str:
    if cell.verdict == "fail":
        return severity_of(cell) or "serious"
    return "missing" if _has_no_kernel(cell) else cell.verdict


@dataclass(frozen=True)
class Lane:
    """One mode of one column, with an entry for each of the matrix's slots."""

    column: Column
    mode: str
    entries: list[MatrixEntry]


class Matrix:
    def __init__(self, results: Results) -> None:
        order = {name: at for at, name in enumerate(DTYPES)}
        self.columns = columns_of(results)
        self.slots = sorted(
            {(cell.op, cell.dtype) for cell in results.cells},
            key=lambda slot: (results.ops[slot[0]].family, slot[0], order.get(slot[1], len(order)), slot[1]),
        )
        self.dtypes = sorted({dtype for _, dtype in self.slots}, key=lambda d: (order.get(d, len(order)), d))
        self._finished = Counter(cell.run for cell in results.cells)
        self._spec_folders: dict[str, set[frozenset[str]]] = defaultdict(set)
        """For each of the users' own ops, the `--spec` of each run that had it."""
        for op, number in {(cell.op, cell.run) for cell in results.cells if cell.op not in builtin_specs()}:
            self._spec_folders[op].add(frozenset(results.runs[number].specs))
        self.lanes = [
            Lane(column, mode, self._entries(column, mode)) for column in self.columns for mode in _modes(column)
        ]
        self._slot_numbers = {slot: at for at, slot in enumerate(self.slots)}
        self._lane_numbers = {
            (part.number, part.backend.name, lane.mode): at
            for at, lane in enumerate(self.lanes)
            for part in lane.column.parts
        }

    def _entries(self, column: Column, mode: str) -> list[MatrixEntry]:
        cells = {(cell.op, cell.dtype): cell for cell in column.cells if cell.mode == mode}
        slots = {(cell.op, cell.dtype) for cell in column.cells}
        ops, ops_in_mode = {op for op, _ in slots}, {op for op, _ in cells}
        implemented = {(cell.op, cell.dtype) for cell in column.cells if not _has_no_kernel(cell)}

        def entry(op: str, dtype: str) -> MatrixEntry:
            if cell := cells.get((op, dtype)):
                is_elsewhere = _has_no_kernel(cell) and (op, dtype) in implemented
                return MatrixEntry("not_in_mode" if is_elsewhere else state_of(cell), cell)
            if column.backend.error:
                return MatrixEntry("unavailable", None)
            runs = [part.run for part in column.parts if self._looked_for(part, op, dtype, mode)]
            if not runs or (op in ops_in_mode and (op, dtype) not in slots):
                return MatrixEntry("not_run", None)
            is_listed_as_missing = (op, dtype) in slots and (op, dtype) not in implemented
            lacks_op = (op not in ops or is_listed_as_missing) and any(not run.modes for run in runs)
            return MatrixEntry("missing" if lacks_op else "not_in_mode", None)

        return [entry(*slot) for slot in self.slots]

    def _looked_for(self, part: Part, op: str, dtype: str, mode: str) -> bool:
        """Whether the run would have this cell if the backend had a kernel for it."""
        run = part.run
        is_whole = self._finished[part.number] >= run.planned and len(run.shards) == run.shard_count
        return (
            is_whole
            and not run.interrupted
            and dtype in (run.dtypes or [dtype])
            and mode in (run.modes or [mode])
            and is_chosen(op, run.ops)
            and (op in builtin_specs() or any(folders <= set(run.specs) for folders in self._spec_folders[op]))
        )

    def tally(self, column: Column) -> dict[str, int]:
        """How many of the column's cells are in each state that it has."""
        entries = (entry for lane in self.lanes if lane.column is column for entry in lane.entries)
        counts = Counter(entry.state for entry in entries if entry.cell)
        return {state: counts[state] for state in STATES if counts[state]}

    def place(self, run: int, backend: str, op: str, dtype: str, mode: str) -> int | None:
        """The index of an entry when the lanes are laid end to end."""
        lane, slot = self._lane_numbers.get((run, backend, mode)), self._slot_numbers.get((op, dtype))
        return None if lane is None or slot is None else lane * len(self.slots) + slot


def _modes(column: Column) -> list[str]:
    modes = {cell.mode for cell in column.cells} or {"eager"}
    return [mode for mode in MODES if mode in modes] + sorted(modes.difference(MODES))
