"""What results lack: parts of a run, and things that it was asked to check."""

from collections.abc import Collection, Iterator, Sequence

from ...spec.shapes import show_shape
from .model import Cell, Key, Results, Run

_SHARDS_NAMED, _OPS_NAMED = 4, 8


def note_gaps(results: Results, expect_all_shards: bool = True) -> None:
    """Sets `gaps` and `unchecked`."""
    results.gaps, results.unchecked = [], []
    for number, run in enumerate(results.runs):
        cells = [cell for cell in results.cells if cell.run == number]
        if expect_all_shards:
            results.gaps += _missing_shards(run, results.runs)
        results.gaps += _unfinished(run, cells)
        results.unchecked += unchecked(run, cells)
        results.unchecked += [
            f"{results.compared_with} has no entries for {name}, so nothing was compared" for name in run.uncompared
        ]


def note_uncompared(run: Run, earlier: Collection[Key]) -> None:
    """A baseline that knows a backend by another name would let any loss or relaxation through."""
    run.uncompared = [info.name for info in run.backends if not any(key[0] == info.name for key in earlier)]


def _name(run: Run) -> str:
    return f"the run of {', '.join(info.name for info in run.backends)}"


def _missing_shards(run: Run, runs: Sequence[Run]) -> Iterator[str]:
    siblings = [other for other in runs if other.is_sibling(run)]
    changed = sorted({name for other in siblings for name in run.differences(other)})
    cause = f"; the other shards ran different code ({', '.join(changed)})" if changed else ""
    lacking = [shard for shard in range(1, run.shard_count + 1) if shard not in run.shards]
    yield from (
        f"shard {shard}/{run.shard_count} of {_name(run)} is missing{cause}" for shard in lacking[:_SHARDS_NAMED]
    )
    if more := len(lacking[_SHARDS_NAMED:]):
        yield f"{_name(run)} lacks {more:,} more"


def _unfinished(run: Run, cells: Sequence[Cell]) -> Iterator[str]:
    how = "was interrupted" if run.interrupted else "stopped"
    if len(cells) < run.planned and (run.interrupted or not run.minutes):
        yield f"{_name(run)} {how} after {len(cells):,} of {run.planned:,} cells"
    for sweep in (sweep for cell in cells for sweep in cell.sweeps):
        if len(sweep.blocks) < sweep.planned:
            yield f"the sweep of {sweep.kernel} {how} after {len(sweep.blocks)} of {sweep.planned} blocks"


def unchecked(run: Run, cells: Sequence[Cell]) -> Iterator[str]:
    """A part of a run, such as one shard, can tell only what has no kernel. The whole also tells what was declined."""
    if run.minutes and not run.interrupted and (left := run.planned - sum(not x.is_cut_short for x in cells)):
        reached = {cell.op for cell in cells if cell.cases and not cell.is_cut_short}
        ops = list(dict.fromkeys(op for info in run.backends for op in info.ops or () if op not in reached))
        named = f", among them all of {', '.join(ops[:_OPS_NAMED])}" if ops and run.shard_count == 1 else ""
        yield f"the time of {_name(run)} ended before {left:,} cell(s) had a whole check{named}; give it more minutes"
    if any(info.error for info in run.backends) or any(cell.verdict == "unavailable" for cell in cells):
        return
    is_whole = len(run.shards) == run.shard_count and len(cells) >= run.planned
    if is_whole:
        checked = {(cell.backend, cell.op) for cell in cells if cell.verdict != "unsupported"}
    elif all(info.ops is not None for info in run.backends):
        checked = {(info.name, op) for info in run.backends for op in info.ops or ()}
    else:
        return
    for info in run.backends:
        if not any(backend == info.name for backend, _ in checked):
            yield f"nothing of {info.name} was checked"
    for op in run.ops:
        if checked and op.isidentifier() and not any(name == op for _, name in checked):
            yield f"no backend checked {op} in the chosen dtypes and modes"
    if is_whole and checked:
        ran = [shape for cell in cells for shape in cell.shapes]
        yield from (f"no kernel ran the shape {show_shape(shape)}" for shape in run.shapes if shape not in ran)
