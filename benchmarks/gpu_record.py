"""For gpu_proof.py: what it keeps between commands, and when that stops being evidence."""

import hashlib
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from opconform import spec
from opconform.conformance.plan import Plan
from opconform.conformance.results.model import Key, Results, read_results
from opconform.conformance.running.session import CellList
from opconform.spec.dtypes import parse_dtypes
from opconform.spec.errors import UsageError
from opconform.spec.paths import write_atomically

HERE = Path(__file__).parent
INSTALLED = Path(spec.__file__).parents[1]
SOURCES = {
    "opconform's source": [
        INSTALLED / name for name in ("backends", "cli", "conformance", "oracle", "reports", "spec")
    ],
    "the example": [HERE.parent / "examples/gpu_kernels.py"],
    "the proof's scripts": [*sorted(HERE.glob("gpu_*.py")), HERE / "cuda_kernels.py", HERE / "timing.py"],
}
LIBRARIES = ("hypothesis", "ml_dtypes", "mpmath", "numpy", "scipy")
"""These decide the cases and the true values."""
FILE, RUNS = "proof.json", "runs"
_DERIVED = ("benchmark.json", "sample", "matrix")


class Outcome(Struct):
    passed: bool
    run: str
    """The folder under `runs` that has its log and results."""
    failed_in: list[str] = []
    """Earlier runs. A failure that comes and goes may be a race, so a later pass does not erase it."""


class Record(Struct):
    backend: str
    conditions: dict[str, str]
    runs: int = 0
    outcomes: dict[str, Outcome] = {}
    """Of each command and each cell."""
    most_cells: dict[str, int] = {}
    """How many to give one run, for a part of which a larger run finished none."""

    def note(self, name: str, passed: bool, run: str) -> None:
        earlier = self.outcomes.get(name)
        self.outcomes[name] = Outcome(passed, run, [*earlier.failed_in, earlier.run] if earlier else [])

    def save(self, out: Path) -> None:
        write_atomically(out / FILE, msgspec.json.format(msgspec.json.encode(self), indent=1))


def digest(paths: Iterable[Path], *more: object) -> str:
    """Of files and whole folders, by content, so that a copy on another machine has the same."""
    found = hashlib.sha256(repr(more).encode())
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            name = file.relative_to(path.parent)
            if file.is_file() and "__pycache__" not in name.parts:
                found.update(name.as_posix().encode() + hashlib.sha256(file.read_bytes()).digest())
    return found.hexdigest()[:16]


def _card_and_driver() -> str:
    """CUDA itself gives only the CUDA version that a driver supports."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True).stdout.strip() if shutil.which(query[0]) else ""


def conditions(versions: Mapping[str, str]) -> dict[str, str]:
    """All that an outcome depends on, but for the run's arguments. `versions` are the backend's."""
    found = {name: version(name) for name in LIBRARIES} | dict(versions)
    if "gpu" in found:
        found["card and driver"] = _card_and_driver()
    return found | {name: digest(paths) for name, paths in SOURCES.items()}


def open_record(out: Path, backend: str, now: dict[str, str]) -> Record:
    """The one in the folder, or a new one in its place if the conditions have changed."""
    record = Record(backend, now)
    if (out / FILE).exists():
        try:
            kept = msgspec.json.decode((out / FILE).read_bytes(), type=Record)
        except msgspec.DecodeError as error:
            raise UsageError(f"{out / FILE} cannot be read ({error}): delete {out}, or choose another --out") from None
        if kept.backend != backend:
            raise UsageError(f"{out} holds a proof of {kept.backend}: choose another --out")
        if kept.conditions == now:
            return kept
        changed = [name for name in kept.conditions | now if kept.conditions.get(name) != now.get(name)]
        print(f"Starting again, since these have changed: {', '.join(changed)}")
        for name in (RUNS, *_DERIVED):
            remove(out / name)
    elif taken := [name for name in (RUNS, *_DERIVED) if (out / name).exists()]:
        raise UsageError(f"{out / taken[0]} belongs to no proof, and would be replaced: choose another --out")
    record.save(out)
    return record


def results_in(run: Path) -> Results | None:
    file = run / "out/results.json"
    return read_results(file) if file.exists() else None


def joined(out: Path, runs: Mapping[Key, str], plan: Plan, cell_list: CellList) -> Results | None:
    """Each cell from the run that is named for it, as one run, which has a gap until it has all that are listed."""
    pieces = {run: found for run in sorted(set(runs.values())) if (found := results_in(out / RUNS / run))}
    if not pieces:
        return None
    ops = {op: info for piece in pieces.values() for op, info in piece.ops.items()}
    cells = [cell for run, piece in pieces.items() for cell in piece.cells if runs.get(cell.key) == run]
    changes = [each for run, piece in pieces.items() for each in piece.changes if runs.get(each.key) == run]
    first = next(iter(pieces.values()))
    others = [cell_list.unchecked(key) for key in cell_list.others() if key[1] in ops]
    whole = replace(
        first.runs[0],
        ops=[*plan.ops],
        dtypes=[dtype.name for dtype in parse_dtypes(plan.dtypes)],
        modes=[*plan.modes],
        backends=cell_list.backends,
        planned=len(cell_list.claimed) + len(others),
        seconds=sum(piece.runs[0].seconds for piece in pieces.values()),
        interrupted=False,
    )
    return Results(format=first.format, runs=[whole], ops=ops, cells=cells + others, changes=changes)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
