"""What the history keeps of a run. It is small, and holds no absolute path, so it can be stored in public."""

import base64
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...conformance.results.model import BackendInfo, Cell, Failure, Results, Run
from ...conformance.results.saved import from_json, packed, to_json
from ...conformance.results.status import is_inconclusive
from ...conformance.results.wording import headline, title
from ..paths import PathShortener
from ..wording import clipped

_LONGEST_TEXT = 160
_MOST_BYTES = 1 << 27

Place = tuple[str, str, str]
"""Op, dtype and mode."""


class SeriousFailure(Struct, kw_only=True, omit_defaults=True):
    """As one run showed it."""

    place: Place
    kernel: str
    check: str
    title: str
    detail: str
    intermittent: bool = False


class CheckedCell(Struct, array_like=True, gc=False):
    """The terms on which a cell was checked. A failure that goes when they change was not fixed."""

    place: Place
    is_conclusive: bool
    kernels: dict[str, str]
    """For each, a digest of what it declared and of the user's specs."""
    declined: int
    offered: int
    """Cases, with those declined."""
    lesser: list[tuple[str, str, str]]
    """The kernel, check and severity of each failure that is not serious."""


class Findings(Struct, kw_only=True, omit_defaults=True):
    """Of one backend."""

    passed: int
    checked: int
    unavailable: int = 0
    serious: str
    cells: str
    """Like `serious`, a list in JSON, compressed by zlib and in Base64. Hundreds of runs are in memory at once."""


class HistoryEntry(Struct, kw_only=True):
    """Of one run, or of some of its shards."""

    run: Run
    is_finished: bool
    swept: str = ""
    """For a sweep, its attributes."""
    findings: list[Findings]
    """In the order of the run's backends."""

    @property
    def started(self) -> datetime:
        started = datetime.fromisoformat(self.run.started)
        return started.astimezone(UTC) if started.tzinfo else started.replace(tzinfo=UTC)


class RecordFile(Struct, kw_only=True):
    format: int
    history: list[HistoryEntry]


def records_of(results: Results) -> list[HistoryEntry]:
    """One for each run."""
    paths = PathShortener(results.runs)
    cells: dict[tuple[int, str], list[Cell]] = defaultdict(list)
    for cell in results.cells:
        cells[cell.run, cell.backend].append(cell)
    records = []
    for number, run in enumerate(results.runs):
        by_backend = [cells[number, info.name] for info in run.backends]
        sweeps = [sweep for each in by_backend for cell in each for sweep in cell.sweeps]
        record = HistoryEntry(
            run=paths.within(replace(run, backends=list(map(_brief, run.backends)))),
            is_finished=not run.interrupted and sum(map(len, by_backend)) >= run.planned,
            swept=str(sorted(sweeps[0].attrs.items())) if sweeps else "",
            findings=[_findings(each, paths) for each in by_backend],
        )
        records.append(record)
    return records


def _brief(info: BackendInfo) -> BackendInfo:
    return BackendInfo(name=info.name, error=info.error.partition("\n")[0], versions=info.versions, code=info.code)


def _findings(cells: Sequence[Cell], paths: PathShortener) -> Findings:
    checked = [cell for cell in cells if cell.is_checked]
    checked.sort(key=lambda cell: (cell.op, cell.mode, cell.dtype))
    serious = [
        _serious_failure(cell, failure, paths)
        for cell in checked
        for failure in cell.failures
        if failure.severity == "serious"
    ]
    return Findings(
        passed=sum(cell.verdict == "pass" for cell in checked),
        checked=len(checked),
        unavailable=sum(cell.verdict == "unavailable" for cell in cells),
        serious=_packed(serious),
        cells=_packed(list(map(_checked_cell, checked))),
    )


def _serious_failure(cell: Cell, failure: Failure, paths: PathShortener) -> SeriousFailure:
    return SeriousFailure(
        place=(cell.op, cell.dtype, cell.mode),
        kernel=failure.kernel,
        check=failure.check,
        title=title(failure),
        detail=clipped(paths.text(headline(failure)), _LONGEST_TEXT),
        intermittent=failure.intermittent or failure.unconfirmed,
    )


def _checked_cell(cell: Cell) -> CheckedCell:
    specs = cell.contract.specs.items() if cell.contract else ()
    contract = [(op, spec.limits, spec.allowances, spec.demands) for op, spec in specs]
    kernels = {}
    for kernel in cell.kernels or [{"name": cell.op}]:
        declared = {key: value for key, value in kernel.items() if key != "name"}
        kernels[kernel.get("name", cell.op)] = _digest([declared, contract]) if declared or contract else ""
    return CheckedCell(
        place=(cell.op, cell.dtype, cell.mode),
        is_conclusive=not (is_inconclusive(cell) or cell.accepted_because or cell.is_cut_short),
        kernels=kernels,
        declined=cell.declined,
        offered=cell.cases + cell.declined,
        lesser=sorted({(f.kernel, f.check, str(f.severity)) for f in cell.failures if f.severity != "serious"}),
    )


def _digest(content: Any) -> str:
    return hashlib.sha256(to_json(content)).hexdigest()[:8]


def _packed(content: Any) -> str:
    return packed(to_json(content))


def _unpacked(text: str, kind: Any) -> Any:
    raw = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_BYTES)
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.DecodeError:  # Only the slower reader takes a name that is not UTF-8.
        return from_json(raw, kind)


# Most runs have the same cells and failures as the one before.
@lru_cache(maxsize=16)
def unpack_cells(text: str) -> dict[Place, CheckedCell]:
    return {cell.place: cell for cell in _unpacked(text, list[CheckedCell])}


@lru_cache(maxsize=16)
def unpack_serious(text: str) -> list[SeriousFailure]:
    return _unpacked(text, list[SeriousFailure])


def check_record(record: HistoryEntry) -> None:
    """Raises ValueError for one that cannot be used."""
    try:
        _ = record.started
    except (ValueError, OverflowError):
        raise ValueError(f"its run started at {record.run.started!r}, which is no time") from None
    if len(record.findings) != len(record.run.backends):
        raise ValueError("its findings are not those of its backends")
    try:
        for findings in record.findings:
            cells = unpack_cells(findings.cells)
            if any(each.place not in cells for each in unpack_serious(findings.serious)):
                raise ValueError
            if not 0 <= findings.passed <= findings.checked:
                raise ValueError
    except (ValueError, zlib.error, msgspec.MsgspecError):
        raise ValueError("its list of cells cannot be read") from None
