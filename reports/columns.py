"""A report's columns: one for each backend of each run, with what it declares and what is worst in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..conformance.results import BackendInfo, Cell, Failure, Results, Run
from .wording import declared

_WORST_FIRST = ("crash", "timeout", "guard", "", "gross", "special", "moderate", "slight", "zero_sign")
"""Checks and bands of error. The empty name stands for all other checks."""


@dataclass(frozen=True)
class Column:
    number: int
    """Of its run."""
    run: Run
    backend: BackendInfo
    label: str
    cells: list[Cell]

    def declarations(self) -> dict[str, list[str]]:
        """Each relaxation or limit in words, and the ops that declare it."""
        ops: dict[str, dict[str, None]] = defaultdict(dict)
        for cell in self.cells:
            for kernel in cell.kernels:
                for words in _each_declaration(kernel):
                    ops[words][cell.op] = None
        return {words: list(names) for words, names in ops.items()}

    def worst_by_op(self) -> list[tuple[Cell, Failure]]:
        """Each failing op's worst failure, worst first."""
        found = [(cell, failure) for cell in self.cells for failure in cell.failures]
        worst: dict[str, tuple[Cell, Failure]] = {}
        for cell, failure in sorted(found, key=lambda pair: (severity(pair[1]), pair[0].dtype != "float32")):
            worst.setdefault(cell.op, (cell, failure))
        return list(worst.values())

    def least_exact(self) -> tuple[float, Cell] | None:
        """The passing cell with the smallest share of correctly rounded results, unless all have only those.

        The largest error would say less: where a sum cancels, a correct result can be 1e14 ULP off.
        """
        shares = [
            (cell.accuracy.histogram[0] / sum(cell.accuracy.histogram), cell)
            for cell in self.cells
            if cell.verdict == "pass" and cell.accuracy and any(cell.accuracy.histogram[1:])
        ]
        return min(shares, key=lambda pair: pair[0], default=None)


def columns_of(results: Results) -> list[Column]:
    cells: dict[tuple[int, str], list[Cell]] = defaultdict(list)
    for cell in results.cells:
        cells[cell.run, cell.backend].append(cell)
    labels = Labels(results)
    return [
        Column(number, run, backend, labels.of(number, backend.name), cells[number, backend.name])
        for number, run in enumerate(results.runs)
        for backend in run.backends
    ]


class Labels:
    """Tells apart backends that have the same name in several runs."""

    def __init__(self, results: Results) -> None:
        self._uses = Counter(backend.name for run in results.runs for backend in run.backends)

    def of(self, run: int, backend: str) -> str:
        return f"{backend} (run {run + 1})" if self._uses[backend] > 1 else backend


def severity(failure: Failure) -> tuple[bool, int, bool]:
    """Sorts the worst first: new before known, then by harm, then ordinary inputs before odd ones."""
    harm = next(name for name in (failure.check, failure.band, "") if name in _WORST_FIRST)
    return bool(failure.known), _WORST_FIRST.index(harm), failure.input_class not in ("", "ordinary")


def _each_declaration(kernel: Mapping[str, Any]) -> Iterator[str]:
    yield from kernel.get("allows", ())
    for key, value in kernel.items():
        if key != "allows" and (words := declared({key: value})):
            yield words
