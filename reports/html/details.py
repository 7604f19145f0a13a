"""What an opened cell shows."""

from math import isfinite
from typing import Any

from ...conformance.checking.accuracy import finite_histogram
from ...conformance.results.model import Cell, Failure, MeasuredAccuracy
from ...conformance.results.wording import failure_notes, headline, input_lines, next_step, step_for, title
from ...spec.shapes import show_shape
from ..causes import clearest
from ..columns import Column
from ..sweep import sweep_lines
from ..wording import (
    compilations,
    crossings,
    decisive_by_size,
    declared,
    given_settings,
    noise,
    replaced_specs,
    share,
    why_inconclusive,
)

LONGEST_TEXT = 2000
_MOST_ULPS = 1e6
"""From here on a count of ULP says less than a relative error does."""


def ranked_failures(cell: Cell) -> list[Failure]:
    return sorted(cell.failures, key=lambda failure: clearest(cell, failure))


def details(cell: Cell, column: Column) -> dict[str, Any]:
    inconclusive = why_inconclusive(cell, LONGEST_TEXT)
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
        "coverage": compilations(cell),
        "sweep": list(sweep_lines(cell)),
        "accepted": cell.accepted_because,
        "declared": [[kernel.get("name", ""), words] for kernel in cell.kernels if (words := declared(kernel))],
        "failures": [_failure(failure) for failure in ranked_failures(cell)],
        "accuracy": cell.accuracy and _accuracy(cell.accuracy),
        **_optional(cell),
    }


def _optional(cell: Cell) -> dict[str, Any]:
    """Only the keys that the cell has something for, since a page holds thousands of cells."""
    found: dict[str, Any] = {
        "bySize": decisive_by_size(cell),
        "undecided": cell.undecided,
        "noise": noise([cell]),
        "notes": cell.notes,
        "shapes": [show_shape(shape) for shape in cell.shapes],
    }
    if not (cell.failures or why_inconclusive(cell, LONGEST_TEXT)):  # Those come with their steps.
        found["next"] = next_step(cell)
    if reached := cell.coverage:
        found["crossings"] = [[words, share(*counts), *counts] for words, counts in crossings(reached).items()]
        found["largest"] = [[name, length] for name, length in reached.largest.items()]
    return {key: value for key, value in found.items() if value}


def _accuracy(accuracy: MeasuredAccuracy) -> dict[str, Any]:
    limit = accuracy.worst_limit
    if limit is None and accuracy.by_magnitude:  # An earlier release kept it only with its band.
        limit = max(accuracy.by_magnitude, key=lambda band: band[1])[2]
    return {
        "worst": accuracy.worst,
        "where": accuracy.worst_at,
        "truth": accuracy.worst_true,
        "limit": limit,
        "relative": _relative_error(accuracy) if accuracy.worst >= _MOST_ULPS else None,
        "widths": tuple(accuracy.widths),
        "histogram": tuple(finite_histogram(accuracy)),
        # Like numbers side by side compress better than rows do.
        "bands": tuple(zip(*accuracy.by_magnitude, strict=True)),
        "nonFinite": accuracy.non_finite,
        "nonFiniteBands": tuple(accuracy.non_finite_by_magnitude),
    }


def _relative_error(accuracy: MeasuredAccuracy) -> float | None:
    """None where the true value is zero, or the file does not have it."""
    try:
        got, true = complex(accuracy.worst_at.rpartition(" gave ")[2]), complex(accuracy.worst_true)
        error = abs(got - true) / abs(true)
    except (ValueError, ArithmeticError):
        return None
    return error if isfinite(error) else None


def _failure(failure: Failure) -> dict[str, Any]:
    program = failure.calls[-1].program
    return {
        "severity": failure.severity,
        "title": title(failure),
        "headline": headline(failure),
        "kernel": failure.kernel,
        "formula": program.formula if program else "",
        "inputs": input_lines(failure),
        "message": failure.message,
        "got": failure.got,
        "right": failure.right,
        "allowed": failure.allowed,
        "notes": failure_notes(failure),
        "known": failure.known,
        "next": step_for(failure),
        "file": failure.reproducer,
    }
