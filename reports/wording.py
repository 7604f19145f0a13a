"""Phrases that every report shares."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..conformance.results import Cell

VERDICTS = ("pass", "known", "fail", "crash", "timeout", "inconclusive", "unsupported", "unavailable")


def tally(cells: Iterable[Cell]) -> str:
    counts = Counter(cell.verdict for cell in cells)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict]) or "no cells"


def coverage(cell: Cell) -> str:
    """What a budget of compilations left of a cell's cases."""
    if not cell.compilations:
        return ""
    counts = f"{cell.compilations:,} compilation(s) of {cell.programs:,} program(s)"
    return f"{counts}, covering: {', '.join(cell.covered)}" if cell.covered else counts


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


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def where(backend: str, mode: str) -> str:
    return backend if mode == "eager" else f"{backend}, {mode}"
