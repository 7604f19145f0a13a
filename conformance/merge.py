"""Joins results files: shards of one run become that run, and other runs stand side by side."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from .baseline import Entry, entry_of, read_baseline
from .changes import absent, cell_changes, missing_changes
from .results import Cell, Key, Results, Run, read_results
from .saved import FORMAT, read_json
from .sweep.tally import combined

_SHARDS_NAMED = 4


def merge(parts: Sequence[Results]) -> Results:
    merged = Results(format=FORMAT, runs=[], ops={}, cells=[])
    seen: list[Run] = []
    for part in parts:
        merged.ops |= part.ops
        merged.compared_with = merged.compared_with or part.compared_with
        for number, run in enumerate(part.runs):
            if run not in seen:
                seen.append(run)
                place = _join(merged.runs, run)
                merged.cells += [replace(cell, run=place) for cell in part.cells if cell.run == number]
                merged.changes += [replace(change, run=place) for change in part.changes if change.run == number]
    merged.cells = _sweeps_joined(merged.cells)
    merged.cells.sort(key=lambda cell: (cell.run, cell.backend, cell.op, cell.mode))
    merged.gaps = gaps(merged)
    return merged


def _sweeps_joined(cells: Sequence[Cell]) -> list[Cell]:
    """Each shard of a sweep has its part of the one cell."""
    joined: dict[tuple[int, Key], Cell] = {}
    for cell in cells:
        other = joined.get(place := (cell.run, cell.key))
        joined[place] = combined(other, cell) if other and cell.sweeps else cell
    return list(joined.values())


def _join(runs: list[Run], run: Run) -> int:
    """Adds `run` to the first one of which it is another shard, or else as a new one."""
    for place, other in enumerate(runs):
        same = (other.identity, other.shard_count) == (run.identity, run.shard_count)
        if same and not set(other.shards) & set(run.shards):
            runs[place] = replace(
                other,
                shards=sorted(other.shards + run.shards),
                machine="; ".join(dict.fromkeys([*other.machine.split("; "), *run.machine.split("; ")])),
                backends=[b if a.error else a for a, b in zip(other.backends, run.backends, strict=True)],
                seconds=other.seconds + run.seconds,
                planned=other.planned + run.planned,
                interrupted=other.interrupted or run.interrupted,
            )
            return place
    runs.append(run)
    return len(runs) - 1


def gaps(results: Results, expect_all_shards: bool = True) -> list[str]:
    found = []
    for number, run in enumerate(results.runs):
        name = f"the run of {', '.join(info.name for info in run.backends)}"
        finished = sum(cell.run == number for cell in results.cells)
        if expect_all_shards:
            lacking = [shard for shard in range(1, run.shard_count + 1) if shard not in run.shards]
            found += [f"shard {shard}/{run.shard_count} of {name} is missing" for shard in lacking[:_SHARDS_NAMED]]
            if more := len(lacking[_SHARDS_NAMED:]):
                found.append(f"{name} lacks {more:,} more")
        how = "was interrupted" if run.interrupted else "stopped"
        if finished < run.planned:
            found.append(f"{name} {how} after {finished:,} of {run.planned:,} cells")
        for sweep in (sweep for cell in results.cells if cell.run == number for sweep in cell.sweeps):
            if len(sweep.blocks) < sweep.planned:
                found.append(f"the sweep of {sweep.kernel} {how} after {len(sweep.blocks)} of {sweep.planned} blocks")
    return found


def compare_with(results: Results, path: Path) -> None:
    """Sets `changes`, from earlier results or from a baseline."""
    if "baseline" in read_json(path, dict, "a results file"):
        earlier = read_baseline(path, [cell.backend for cell in results.cells])
        by_run = [earlier] * len(results.runs)
    else:
        before = read_results(path)
        by_run = [_entries(before, run.machine) for run in results.runs]
    results.compared_with = path.name
    results.changes = [
        change for cell in results.cells for change in cell_changes(cell, by_run[cell.run].get(cell.key))
    ]
    if not results.gaps:
        for number, (run, entries) in enumerate(zip(results.runs, by_run, strict=True)):
            keys = [cell.key for cell in results.cells if cell.run == number]
            results.changes += missing_changes(entries, absent(entries, run, run.backends, keys), number)


def _entries(results: Results, machine: str) -> dict[Key, Entry]:
    """Where several runs have a cell, the one from the same machine counts."""
    cells = sorted(results.cells, key=lambda cell: results.runs[cell.run].machine == machine)
    return {cell.key: entry for cell in cells if (entry := entry_of(cell))}
