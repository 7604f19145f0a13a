"""Phrases that every report shares."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..conformance.results import Cell, Failure
from ..conformance.saved import SavedCall, SavedOperand

VERDICTS = ("pass", "known", "fail", "crash", "timeout", "inconclusive", "unsupported", "unavailable")


def printable(text: str) -> str:
    """Control characters as escapes, so that users' text cannot drive a terminal or break XML."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda c: ascii(c[0])[1:-1], text
    )


def tally(cells: Iterable[Cell]) -> str:
    counts = Counter(cell.verdict for cell in cells)
    return (
        ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict]) or "no cells"
    )


def _operand(operand: SavedOperand, call: SavedCall) -> str:
    if operand.same_as is not None:
        return f"{operand.name} = {call.inputs[operand.same_as].name}  (the same array)"
    notes = [f"{operand.dtype}{list(operand.shape) if operand.shape else ' scalar'}"]
    if not operand.is_contiguous:
        notes.append(f"strides {operand.strides} in elements")
    if operand.offset:
        notes.append(f"{operand.offset} element(s) past a 64-byte boundary")
    return f"{operand.name} = {operand.shown}  ({', '.join(notes)})"


def input_lines(failure: Failure) -> list[str]:
    call = failure.calls[-1]
    lines = [_operand(operand, call) for operand in call.inputs]
    if call.attrs:
        lines.append(
            ", ".join(
                f"{name}={tuple(v) if isinstance(v, list) else v!r}" for name, v in call.attr_values.items()
            )
        )
    return lines


def failure_notes(failure: Failure) -> list[str]:
    notes = []
    if failure.passes_with:
        notes.append(f"would pass with {' or '.join(failure.passes_with)} declared")
    if failure.intermittent:
        notes.append(
            "intermittent: this input does not fail every time, which suggests a race or leftover state"
        )
    if earlier := len(failure.calls) - 1:
        notes.append(f"only after {earlier} earlier call(s), which the script makes too")
    return notes


def failure_lines(failure: Failure) -> list[str]:
    return [*input_lines(failure), *failure.message.splitlines(), *failure_notes(failure)]


def declared(kernel: Mapping[str, Any]) -> str:
    """A kernel's relaxations and limits."""
    parts = list(kernel.get("allows", ()))
    parts += [f"{op} within {limit:g} ULP" for op, limit in kernel.get("ulp", {}).items()]
    parts += [f"{name}={value!r}" for name, value in kernel.get("attrs", {}).items()]
    limits = {key: value for key, value in kernel.items() if key not in ("name", "allows", "ulp", "attrs")}
    parts += [
        key if value is True else f"{key} {list(value) if isinstance(value, tuple) else value}"
        for key, value in limits.items()
    ]
    return ", ".join(parts)
