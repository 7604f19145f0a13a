"""The data that the page's scripts read, as compressed JSON."""

import base64
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from ...conformance.checking.accuracy import finite_histogram
from ...conformance.results.model import BLOCKING, Cell, Failure, MeasuredAccuracy, Results
from ...conformance.results.reproducer import script_data, script_runtime
from ...conformance.results.wording import failure_notes, input_lines, printable
from ...spec.dtypes import short_name
from ..columns import Column, Labels, severity
from ..sweep import sweep_lines
from ..wording import (
    clipped,
    coverage,
    decisive_by_size,
    declared,
    declares,
    given_settings,
    noise,
    replaced_specs,
    share,
    why_inconclusive,
)
from .matrix import STATES, Matrix

LARGEST_SCRIPT = 100_000
"""In characters, without the part that all scripts share."""
_LONGEST_TEXT = 2000


def pack(content: Any) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(content))).decode()


def _shown(value: Any) -> Any:
    """Bounds and escapes each string in nested lists and dicts."""
    if isinstance(value, str):
        return printable(clipped(value, _LONGEST_TEXT))
    if isinstance(value, list):
        return [_shown(each) for each in value]
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    return value


def pack_grid(results: Results, matrix: Matrix) -> str:
    """What the matrix and its filters need. Lists by place follow `Matrix.place`."""
    labels, states = Labels(matrix.columns), {state: at for at, state in enumerate(STATES)}
    ops: dict[str, dict[str, Any]] = {}
    for at, (op, dtype) in enumerate(matrix.slots):
        info = results.ops[op]
        row = ops.setdefault(op, {"name": op, "family": info.family, "summary": info.summary, "slots": []})
        row["slots"].append({"at": at, "dtype": dtype, "contract": info.contract.get(dtype, "")})
    entries = [entry for lane in matrix.lanes for entry in lane.entries]
    cells = [(at, entry.cell) for at, entry in enumerate(entries) if entry.cell]
    grid = {
        "states": [{"name": name, **state._asdict()} for name, state in STATES.items()],
        "dtypes": [{"name": name, "short": short_name(name)} for name in matrix.dtypes],
        "ops": list(ops.values()),
        "lanes": [
            {
                "label": lane.column.label,
                "mode": lane.mode,
                "machine": lane.column.machine,
                "ambiguous": lane.column.label != lane.column.backend.name,
                "error": lane.column.backend.error,
            }
            for lane in matrix.lanes
        ],
        "slotCount": len(matrix.slots),
        "stateByPlace": [states[entry.state] for entry in entries],
        "declining": [at for at, cell in cells if (cell.declined or cell.dropped) and cell.cases],
        "declaring": [at for at, cell in cells if cell.cases and declares(cell)],
        "exhaustive": [at for at, cell in cells if cell.exhaustive],
        "changes": [
            {
                "kind": change.kind,
                "blocking": change.kind in BLOCKING,
                "cell": f"{change.op} {change.dtype}",
                "lane": f"{labels.of(change.run, change.backend)}, {change.mode}",
                "detail": change.detail,
                "place": matrix.place(change.run, *change.key),
            }
            for change in results.changes
        ],
    }
    return pack(_shown(grid))


def pack_details(matrix: Matrix) -> str:
    """What an opened cell shows, by place."""
    return pack([cell and _shown(_details(cell, lane.column)) for lane in matrix.lanes for _, cell in lane.entries])


def _details(cell: Cell, column: Column) -> dict[str, Any]:
    inconclusive = why_inconclusive(cell, _LONGEST_TEXT)
    own_spec = cell.contract.specs.get(cell.op) if cell.contract else None
    return {
        "counts": (
            cell.cases,
            cell.failed_cases,
            cell.declined,
            cell.dropped,
            cell.elements,
            cell.judged,
            cell.decisive,
        ),
        "reason": "" if inconclusive and cell.inconclusive in ("", cell.reason) else cell.reason,
        "inconclusive": inconclusive,
        "sampling": column.part_of(cell).sampling if column.is_mixed else "",
        "contract": own_spec and own_spec.words,
        "under": [*replaced_specs(cell), *given_settings(cell)],
        "coverage": coverage(cell),
        "sweep": list(sweep_lines(cell)),
        "accepted": cell.accepted_because,
        "declared": [[kernel.get("name", ""), words] for kernel in cell.kernels if (words := declared(kernel))],
        "failures": [_failure(failure) for failure in sorted(cell.failures, key=severity)],
        "accuracy": cell.accuracy and _accuracy(cell.accuracy),
        **_reached(cell),
    }


def _reached(cell: Cell) -> dict[str, Any]:
    """Only the keys that the cell has something for, since a page holds thousands of cells."""
    found: dict[str, Any] = {"bySize": decisive_by_size(cell), "undecided": cell.undecided, "noise": noise([cell])}
    if reached := cell.coverage:
        crossings = {"pairs of factors": reached.pairs, "triples with a size": reached.triples}
        found["crossings"] = [[words, share(*counts), *counts] for words, counts in crossings.items() if counts[1]]
        found["largest"] = [[name, length] for name, length in reached.largest.items()]
    return {key: value for key, value in found.items() if value}


def _accuracy(accuracy: MeasuredAccuracy) -> dict[str, Any]:
    return {
        "worst": accuracy.worst,
        "where": accuracy.worst_at,
        "histogram": tuple(finite_histogram(accuracy)),
        # Like numbers side by side compress better than rows do.
        "bands": tuple(zip(*accuracy.by_magnitude, strict=True)),
        "nonFinite": accuracy.non_finite,
        "nonFiniteBands": tuple(accuracy.non_finite_by_magnitude),
    }


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        "title": failure.title,
        "kernel": failure.kernel,
        "inputs": input_lines(failure),
        "message": failure.message,
        "got": failure.got,
        "allowed": failure.allowed,
        "notes": failure_notes(failure),
        "known": failure.known,
        "file": failure.reproducer,
    }


def pack_scripts(results: Results, matrix: Matrix, budget: int) -> str:
    """As many reproducers as fit in `budget` bytes. Each cell's worst failure goes first, then the shortest."""
    ranked = sorted(_scripts(results, matrix), key=lambda each: (each[1] > 0, len(each[2])))
    while True:
        # In order of place, similar scripts are neighbours and compress well.
        scripts = {f"{place}.{rank}": script for place, rank, script in sorted(ranked)}
        packed = pack({"runtime": script_runtime() if scripts else "", "scripts": scripts})
        if len(packed) <= budget or not ranked:
            return packed
        ranked = ranked[: int(len(ranked) * min(0.95, max(0.5, budget / len(packed))))]


def _scripts(results: Results, matrix: Matrix) -> Iterator[tuple[int, int, str]]:
    entries = ((lane.column, cell) for lane in matrix.lanes for _, cell in lane.entries)
    for place, (column, cell) in enumerate(entries):
        if not cell:
            continue
        for rank, failure in enumerate(sorted(cell.failures, key=severity)):
            script = script_data(cell, failure, column.part_of(cell).backend, results.ops[cell.op].in_place)
            if len(script) <= LARGEST_SCRIPT:
                yield place, rank, script
