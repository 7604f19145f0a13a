"""Joins results files: shards of one run become that run, and other runs stand side by side."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...spec.severities import SEVERITIES
from .baseline import Entry, entry_of, read_baseline
from .changes import absent, cell_changes, missing_changes
from .gaps import note_gaps, note_uncompared
from .model import BackendInfo, Cell, Key, Results, Run, read_results
from .saved import FORMAT, read_json
from .sweeps import combined


def merge(parts: Sequence[Results]) -> Results:
    strictest = max((SEVERITIES.index(part.fail_on) for part in parts), default=-1)
    merged = Results(format=FORMAT, runs=[], ops={}, cells=[], fail_on=SEVERITIES[strictest])
    seen: list[Run] = []
    for part in parts:
        # Cells carry the words of a user's spec, so here they must not take the place of another run's.
        users = {cell.op for cell in part.cells if cell.contract and cell.op in cell.contract.specs}
        merged.ops |= {op: info for op, info in part.ops.items() if op not in users or op not in merged.ops}
        merged.compared_with = merged.compared_with or part.compared_with
        for number, run in enumerate(part.runs):
            if run not in seen:
                seen.append(run)
                place = _join(merged.runs, run)
                merged.cells += [replace(cell, run=place) for cell in part.cells if cell.run == number]
                merged.changes += [replace(change, run=place) for change in part.changes if change.run == number]
    merged.cells = _sweeps_joined(merged.cells)
    merged.cells.sort(key=lambda cell: (cell.run, cell.backend, cell.op, cell.mode))
    note_gaps(merged)
    return merged


def only_run(results: Results, number: int) -> Results:
    cells = [replace(cell, run=0) for cell in results.cells if cell.run == number]
    changes = [replace(change, run=0) for change in results.changes if change.run == number]
    ops = {op: results.ops[op] for op in dict.fromkeys(cell.op for cell in cells)}
    return replace(results, runs=[results.runs[number]], ops=ops, cells=cells, changes=changes)


def _sweeps_joined(cells: Sequence[Cell]) -> list[Cell]:
    """Each shard of a sweep has its part of the one cell."""
    joined: dict[tuple[int, Key], Cell] = {}
    for cell in cells:
        other = joined.get(place := (cell.run, cell.key))
        joined[place] = combined(other, cell) if other and cell.sweeps else cell
    return list(joined.values())


def _join(runs: list[Run], run: Run) -> int:
    """Adds `run` to the first one of which it is another shard with the same code, or else as a new one."""
    for place, other in enumerate(runs):
        if other.is_sibling(run) and not other.differences(run):
            runs[place] = replace(
                other,
                started=min(other.started, run.started),
                shards=sorted(other.shards + run.shards),
                machine="; ".join(dict.fromkeys([*other.machine.split("; "), *run.machine.split("; ")])),
                backends=list(map(_backend_of_both, other.backends, run.backends)),
                seconds=other.seconds + run.seconds,
                planned=other.planned + run.planned,
                interrupted=other.interrupted or run.interrupted,
            )
            return place
    runs.append(run)
    return len(runs) - 1


def _backend_of_both(first: BackendInfo, second: BackendInfo) -> BackendInfo:
    return second if first.error else replace(first, code=second.code | first.code)


def compare_with(results: Results, path: Path) -> None:
    """Sets `changes`, from earlier results or from a baseline."""
    if "baseline" in read_json(path, dict, "a results file"):
        earlier = read_baseline(path, [cell.backend for cell in results.cells])
        by_run = [earlier] * len(results.runs)
    else:
        before = read_results(path)
        by_run = [_entries(before, run.machine) for run in results.runs]
    results.compared_with = path.name
    for run, entries in zip(results.runs, by_run, strict=True):
        note_uncompared(run, entries)
    note_gaps(results)
    results.changes = [
        change for cell in results.cells for change in cell_changes(cell, by_run[cell.run].get(cell.key))
    ]
    if not results.gaps:
        for number, (run, entries) in enumerate(zip(results.runs, by_run, strict=True)):
            keys = [cell.key for cell in results.cells if cell.run == number]
            if len(keys) >= run.planned:  # Otherwise its time ended, and what it lacks is not lost.
                results.changes += missing_changes(entries, absent(entries, run, run.backends, keys), number)


def _entries(results: Results, machine: str) -> dict[Key, Entry]:
    """Where several runs have a cell, the one from the same machine counts."""
    cells = sorted(results.cells, key=lambda cell: results.runs[cell.run].machine == machine)
    return {cell.key: entry for cell in cells if (entry := entry_of(cell))}
