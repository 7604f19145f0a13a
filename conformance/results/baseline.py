"""The baseline file: what each cell did when the team last accepted it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...backends.loading import file_source, is_file
from ...spec.errors import UsageError
from ...spec.paths import write_atomically
from ..plan import backend_name
from .migration import with_finer_kinds
from .model import Cell, Contract, FailingCases, Failure, Key
from .saved import FORMAT, read_json, to_json


class Entry(Struct, kw_only=True, omit_defaults=True):
    backend: str
    op: str
    dtype: str
    mode: str
    verdict: Literal["pass", "known", "inconclusive"]
    reason: str = ""
    """Why an inconclusive cell was accepted. Each failure has its own."""
    kernels: list[dict[str, Any]] = []
    contract: Contract | None = None
    digest: str = ""
    cases: int = 0
    declined: int = 0
    failed_cases: int = 0
    worst_ulp: float | None = None
    noise: float | None = None
    failing: list[FailingCases] = []
    failures: list[Failure] = []

    @property
    def key(self) -> Key:
        return self.backend, self.op, self.dtype, self.mode

    @property
    def is_inconclusive(self) -> bool:
        return self.verdict == "inconclusive" or bool(self.reason)

    @property
    def is_race(self) -> bool:
        return any(failure.intermittent for failure in self.failures)

    def reason_for(self, failure: Failure) -> str:
        """Empty if the failure is new."""
        return next((old.known for old in self.failures if old.covers(failure)), "")


class BaselineFile(Struct, kw_only=True):
    format: int
    baseline: list[Entry]


Baseline = Mapping[Key, Entry]


def entry_of(cell: Cell) -> Entry | None:
    """None for a cell that was not checked."""
    if not cell.is_checked:
        return None
    # Paths and tracebacks differ between machines, and would make every update a large diff.
    failures: dict[tuple[str, ...], Failure] = {}
    for f in sorted(cell.failures, key=lambda failure: failure.regressed):
        plain = replace(f, reproducer="", saved_case="", message=f.message.partition("\n")[0], regressed=False)
        plain.expected = replace(f.expected, others=[], pooled=None)
        if (first := failures.setdefault(f.kind, plain)) is not plain:  # A whole case, beside a shrunk one of its kind.
            first.known = "; ".join(dict.fromkeys(filter(None, [*first.known.split("; "), f.known])))
            first.intermittent |= f.intermittent
    entry = Entry(
        backend=cell.backend,
        op=cell.op,
        dtype=cell.dtype,
        mode=cell.mode,
        verdict="known" if failures else "pass" if cell.verdict == "pass" else "inconclusive",
        reason=cell.accepted_because or cell.inconclusive,
        kernels=cell.kernels,
        contract=cell.contract,
        digest=cell.digest,
        cases=cell.cases,
        declined=cell.declined,
        failed_cases=cell.failed_cases,
        worst_ulp=cell.accuracy.worst if cell.accuracy and not failures else None,
        noise=None if failures else cell.noise,
        failing=cell.failing,
        failures=[failures[kind] for kind in sorted(failures)],
    )
    return _migrated(entry)


def _migrated(entry: Entry) -> Entry:
    if entry.contract is not None or not entry.failures:
        return entry
    return replace(entry, failures=[with_finer_kinds(each, entry.op, entry.dtype) for each in entry.failures])


def read_baseline(path: Path, backends: Sequence[str] = ()) -> dict[Key, Entry]:
    """Files are named from the baseline's own folder, so that the gate works from any folder."""
    entries: dict[Key, Entry] = {}
    stored = read_json(path, BaselineFile, "a baseline").baseline
    names = {
        name: backend_name(str(path.parent / name)) if is_file(name) else name for name in {e.backend for e in stored}
    }
    vanished = [
        name for name, file in names.items() if is_file(file) and file not in backends and not Path(file).exists()
    ]
    unlisted = [name for name in backends if name not in names.values()]
    for name in vanished:  # A file that was moved or renamed must not leave its entries behind.
        if name in unlisted or (len(vanished) == len(unlisted) == 1 and is_file(unlisted[0])):
            names[name] = name if name in unlisted else unlisted[0]
    for entry in stored:
        entry = _migrated(replace(entry, backend=names[entry.backend]))
        if entry.key in entries:
            raise UsageError(f"{path} lists {' '.join(entry.key)} twice; it may be badly merged")
        if not all(failure.known for failure in entry.failures):
            raise UsageError(f"{path} gives no reason, under 'known', for a failure of {' '.join(entry.key)}")
        entries[entry.key] = entry
    return entries


def accept(cells: Iterable[Cell], reason: str) -> None:
    """Makes whatever is wrong known. What was known already keeps its own reason."""
    for cell in cells:
        for failure in cell.failures:
            failure.known = failure.known or reason
        if cell.inconclusive:
            cell.accepted_because = cell.accepted_because or reason
        if cell.failures or cell.accepted_because:
            cell.verdict = "known"


def write_baseline(path: Path, earlier: Baseline, cells: Iterable[Cell], gone: Iterable[Key]) -> None:
    """Replaces the entries of `cells`, drops those that are `gone`, and keeps the rest."""
    entries: dict[Key, Entry | None] = {**earlier, **dict.fromkeys(gone)}
    entries |= {cell.key: entry_of(cell) for cell in cells if cell.verdict != "unavailable"}
    kept = [replace(entry, backend=_from_folder(entry.backend, path.parent)) for entry in entries.values() if entry]
    lines = ",\n".join(map(_lines, sorted(kept, key=lambda entry: entry.key)))
    write_atomically(path.resolve(), f'{{"format": {FORMAT}, "baseline": [\n{lines}\n]}}\n')


def _from_folder(backend: str, folder: Path) -> str:
    return file_source(Path(os.path.relpath(backend, folder))) if is_file(backend) else backend


def _lines(entry: Entry) -> str:
    """One line for a cell, and one more for each of its failures, which starts with the reason."""

    def line(fields: Any) -> str:
        return to_json(fields).decode()

    cell = line(replace(entry, failures=[]))
    if not entry.failures:
        return cell
    failures = ",\n  ".join(line({"known": f.known} | msgspec.to_builtins(f)) for f in entry.failures)
    return f'{cell[:-1]}, "failures": [\n  {failures}\n]}}'
