"""The data that the page's scripts read, as compressed JSON."""

import base64
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from ...conformance.results.model import Results
from ...conformance.results.reproducer import script_data, script_runtime
from ...conformance.results.status import blocks
from ...conformance.results.wording import WHEN_UNAVAILABLE, printable
from ..causes import Cause, by_severity
from ..columns import Labels
from ..wording import clipped, declares
from .details import LONGEST_TEXT, details, ranked_failures
from .glossary import TERMS
from .matrix import STATES, Matrix, severity_of
from .overview import Overview

LARGEST_SCRIPT = 100_000
"""In characters, without the part that all scripts share."""


def pack(content: Any) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(content))).decode()


def _shown(value: Any) -> Any:
    """Bounds and escapes each string in nested lists and dicts."""
    if isinstance(value, str):
        return printable(clipped(value, LONGEST_TEXT))
    if isinstance(value, list):
        return [_shown(each) for each in value]
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    return value


def pack_grid(results: Results, matrix: Matrix, overview: Overview) -> str:
    """What the matrix, its filters and the list of causes need. Lists by place follow `Matrix.place`."""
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
        "dtypes": matrix.dtypes,
        "ops": list(ops.values()),
        "lanes": [
            {
                "label": lane.column.label,
                "mode": lane.mode,
                "machine": lane.column.machine,
                "ambiguous": lane.column.label != lane.column.backend.name,
                "error": lane.column.backend.error,
                "next": lane.column.backend.error and WHEN_UNAVAILABLE,
            }
            for lane in matrix.lanes
        ],
        "slotCount": len(matrix.slots),
        "stateByPlace": [states[entry.state] for entry in entries],
        "severityByPlace": [cell and severity_of(cell) for _, cell in entries],
        "declining": [at for at, cell in cells if (cell.declined or cell.dropped) and cell.cases],
        "declaring": [at for at, cell in cells if cell.cases and declares(cell)],
        "exhaustive": [at for at, cell in cells if cell.exhaustive],
        "changes": [
            {
                "kind": change.kind,
                "blocking": blocks(change, results.fail_on),
                "cell": f"{change.op} {change.dtype}",
                "lane": f"{labels.of(change.run, change.backend)}, {change.mode}",
                "detail": change.detail,
                "place": matrix.place(change.run, *change.key),
            }
            for change in results.changes
        ],
        "causes": [
            {"label": label, "tally": by_severity(found), "list": [_cause(cause, matrix) for cause in found]}
            for label, found in overview.causes.items()
            if found
        ],
        "worst": overview.worst and _cause(overview.worst, matrix),
        "terms": [[pattern, meaning] for pattern, meaning in TERMS.items()],
    }
    return pack(_shown(grid))


def _cause(cause: Cause, matrix: Matrix) -> list[tuple[Any, ...]]:
    """Each cell that has it, the clearest first: its place, which of its failures it is, and how severe that is."""
    found: dict[int | None, tuple[Any, ...]] = {}
    for cell, failure in cause.members:
        rank = next(at for at, each in enumerate(ranked_failures(cell)) if each is failure)
        place = matrix.place(cell.run, *cell.key)
        found.setdefault(place, (place, rank, failure.severity))
    return list(found.values())


def pack_details(matrix: Matrix) -> str:
    """What an opened cell shows, by place."""
    return pack([cell and _shown(details(cell, lane.column)) for lane in matrix.lanes for _, cell in lane.entries])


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
        for rank, failure in enumerate(ranked_failures(cell)):
            script = script_data(cell, failure, column.part_of(cell).backend, results.ops[cell.op].in_place)
            if len(script) <= LARGEST_SCRIPT:
                yield place, rank, script
