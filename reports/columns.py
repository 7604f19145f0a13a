"""A report's columns: one for each backend, with its score, what it declares and what is worst in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from ..conformance.results.model import BackendInfo, Cell, Change, OpInfo, Results, Run
from ..conformance.results.status import blocks
from ..spec.loading.registry import builtin_specs
from .wording import counted, declared, given_settings, percent, replaced_specs, some


@dataclass(frozen=True)
class Part:
    """One backend in one run."""

    number: int
    """Of its run."""
    run: Run
    backend: BackendInfo
    cells: list[Cell]

    def joins(self, other: "Part") -> bool:
        """Whether the two checked different cells of the same code, on the same machine and with the same settings."""
        mine, theirs = self.backend, other.backend
        # Two folders can each have a kernels.py. Only digests show that they are checkouts of one project.
        is_same_source = mine.origin == theirs.origin or any(
            mine.code[name] and theirs.code.get(name) for name in mine.code
        )
        return (
            (mine.name, mine.error, mine.settings) == (theirs.name, theirs.error, theirs.settings)
            and self.run.machine == other.run.machine
            and is_same_source
            and not mine.differences(theirs)
            and {cell.key for cell in self.cells}.isdisjoint(cell.key for cell in other.cells)
        )

    @property
    def sampling(self) -> str:
        """What decided its cases."""
        time = f" and deeper for {self.run.minutes:g} minutes" if self.run.minutes else ""
        return f"{self.run.profile} profile{time}, seed {self.run.seed}"

    @property
    def scope(self) -> str:
        """How many cells it has, and the filters that chose them."""
        filters = "; ".join(some(names, 4) for names in (self.run.ops, self.run.dtypes, self.run.modes) if names)
        return counted(len(self.cells), "cell") + (f" ({filters})" if filters else "")


class Score(NamedTuple):
    """Two figures, neither of which depends on the other backends in a report."""

    passed: int
    checked: int
    """Cells with any verdict but unsupported and unavailable."""
    covered: int
    """Pairs of op and dtype that have a checked cell in some mode."""
    catalogue: int
    """The pairs of the built-in ops, and of the user's own that the column has."""
    covered_ops: int
    catalogue_ops: int

    @property
    def passing_share(self) -> str:
        return percent(self.passed, self.checked) if self.checked else ""

    @property
    def covered_share(self) -> str:
        return percent(self.covered, self.catalogue)


@dataclass(frozen=True)
class Column:
    """One backend, in one run or in several that join."""

    label: str
    parts: list[Part]
    score: Score
    blocking: list[Change]
    """The changes that fail the gate."""

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for part in self.parts for cell in part.cells]

    @property
    def backend(self) -> BackendInfo:
        """For its name, error and settings, in which the parts agree."""
        return self.parts[0].backend

    @property
    def machine(self) -> str:
        return self.parts[0].run.machine

    @property
    def versions(self) -> dict[str, str]:
        """Runs that join may have loaded different libraries, or used different Pythons."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for part in self.parts:
            for name, version in part.backend.versions.items():
                found[name][version] = None
        return {name: " and ".join(versions) for name, versions in found.items()}

    @cached_property
    def is_mixed(self) -> bool:
        """Whether its runs differ in profile or seed."""
        return len({part.sampling for part in self.parts}) > 1

    def part_of(self, cell: Cell) -> Part:
        return next(part for part in self.parts if part.number == cell.run)

    def declarations(self) -> dict[str, list[str]]:
        """Each replaced spec, setting, relaxation or limit in words, and the ops that were judged under it."""
        ops: dict[str, dict[str, None]] = defaultdict(dict)
        for in_words in (replaced_specs, given_settings):
            for cell in self.cells:
                for words in in_words(cell):
                    ops[words][cell.op] = None
        for cell in self.cells:
            for kernel in cell.kernels:
                for words in _each_declaration(kernel):
                    ops[words][cell.op] = None
        return {words: list(names) for words, names in ops.items()}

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
    groups = _joined_parts(results)
    uses = Counter(parts[0].backend.name for parts in groups)
    columns = []
    for parts in groups:
        name, numbers = parts[0].backend.name, [part.number for part in parts]
        runs = f"{'runs' if numbers[1:] else 'run'} {', '.join(str(number + 1) for number in numbers)}"
        blocking = [c for c in results.changes if c.backend == name and c.run in numbers and blocks(c, results.fail_on)]
        score = _score([cell for part in parts for cell in part.cells], results.ops)
        columns.append(Column(f"{name} ({runs})" if uses[name] > 1 else name, parts, score, blocking))
    return columns


def _joined_parts(results: Results) -> list[list[Part]]:
    """Each part goes to the first group with all of whose parts it joins."""
    cells: dict[tuple[int, str], list[Cell]] = defaultdict(list)
    for cell in results.cells:
        cells[cell.run, cell.backend].append(cell)
    groups: list[list[Part]] = []
    for number, run in enumerate(results.runs):
        for backend in run.backends:
            part = Part(number, run, backend, cells[number, backend.name])
            if group := next((group for group in groups if all(map(part.joins, group))), None):
                group.append(part)
            else:
                groups.append([part])
    return groups


class Labels:
    """Finds the label of the column that holds a run's backend."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._labels = {(part.number, part.backend.name): column.label for column in columns for part in column.parts}

    def of(self, run: int, backend: str) -> str:
        return self._labels.get((run, backend), backend)


def _score(cells: Sequence[Cell], ops: Mapping[str, OpInfo]) -> Score:
    checked = [cell for cell in cells if cell.is_checked]
    covered = {(cell.op, cell.dtype) for cell in checked}
    own = {cell.op for cell in cells if cell.op not in builtin_specs()}
    # A spec that replaces a built-in op may add dtypes to it, and those are among the covered.
    catalogue = _builtin_catalogue() | {(op, dtype) for op in own for dtype in ops[op].contract} | covered
    return Score(
        passed=sum(cell.verdict == "pass" for cell in checked),
        checked=len(checked),
        covered=len(covered),
        catalogue=len(catalogue),
        covered_ops=len({op for op, _ in covered}),
        catalogue_ops=len({op for op, _ in catalogue}),
    )


@cache
def _builtin_catalogue() -> frozenset[tuple[str, str]]:
    """Each op with each of its dtypes."""
    specs = builtin_specs()
    return frozenset((op, dtype.name) for op in specs for dtype in specs.dtypes(op))


def _each_declaration(kernel: Mapping[str, Any]) -> Iterator[str]:
    yield from kernel.get("allows", ())
    for key, value in kernel.items():
        if key != "allows" and (words := declared({key: value})):
            yield words
