"""`check`: a kernel against a reference, from inside a test."""

import atexit
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

from ...backends.plain import KEYS_WITH_A_REFERENCE
from ...backends.tracing.examples import free_name
from ...backends.tracing.shipping import write_kernel_file
from ...backends.tracing.specs import ENTRY_KEYS
from ...backends.worker.client import Client
from ...oracle.api import InconclusiveError
from ...spec.errors import BackendUnavailable, UsageError, unknown
from ...spec.program import BACKWARD
from ...spec.relaxations import RELAXATIONS
from ...spec.severities import SEVERITIES, rank
from ..generation.profiles import PROFILES
from ..plan import Plan, backend_name
from ..results.model import Cell, Results
from ..results.reproducer import OUT, write_reproducers
from ..results.status import counts_against, is_inconclusive
from ..results.wording import failures_in_full, heading, headline, printable, title
from .run import Runner
from .session import Session

_CHECKS_SO_FAR = Counter[tuple[str, ...]]()
_KEYWORDS = (*KEYS_WITH_A_REFERENCE, "grad", "strict", "profile", "seed", "timeout", "fail_on", "large")


@dataclass(frozen=True)
class Checked:
    """What a passing check covered. Print it to read that."""

    cases: int
    declined: int
    elements: int
    largest: Mapping[str, int]
    """The longest that each free dimension was."""
    notes: Sequence[str]
    """What was inferred from the example, and from what the kernel declined."""
    largest_array: int = 0
    """The elements of the largest stretched array that each pass got, forward and backward."""

    def __str__(self) -> str:
        largest = "".join(f", {name} up to {n:,}" for name, n in self.largest.items())
        if self.largest_array:
            largest += f"; an array of {self.largest_array:,} elements"
        declined = f"; the kernel declined {self.declined:,} more" if self.declined else ""
        return "\n".join([f"{self.cases:,} cases of {self.elements:,} elements{largest}{declined}", *self.notes])


class _Worker:
    """Outlives each check, since importing a framework takes longer than most checks do."""

    def __init__(self) -> None:
        self.client: Client | None = None
        self.folder = TemporaryDirectory(prefix="opconform-", ignore_cleanup_errors=True)
        self._surroundings: object = None
        atexit.register(self.close)

    def close(self) -> None:
        if self.client:
            self.client.close()

    def previous(self) -> Client | None:
        """A process keeps the folder and the variables that it started with, so it is of no use once those change."""
        now = os.getcwd(), {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        if now != self._surroundings:
            self.close()
        self._surroundings = now
        return self.client


@cache
def _worker(process: int) -> _Worker:
    """One for each process, since a fork must not talk to its parent's."""
    return _Worker()


class _KeptSession(Session):
    def _start(self, backend: str, **options: Any) -> Client:
        worker = _worker(os.getpid())
        worker.client = super()._start(backend, previous=worker.previous(), is_transient=True)
        return worker.client

    def close(self) -> None:
        pass


def run_check(entry: Mapping[str, Any], caller: str, **asked: Any) -> Checked:
    """`entry` is as in KERNELS, `caller` the name of the module that asks, and the rest is of the plan."""
    __tracebackhide__ = True
    for keyword, choices in {"profile": PROFILES, "fail_on": SEVERITIES}.items():
        if asked[keyword] not in choices:
            raise UsageError(unknown(keyword, asked[keyword], choices))
    if wrong := entry.keys() - {*_KEYWORDS, *ENTRY_KEYS}:
        raise UsageError(_wrong_keyword(min(wrong)))
    name = free_name(_name_of(entry["kernel"]), ())
    file = Path(_worker(os.getpid()).folder.name, f"check_{name}_{token_hex(4)}.py")
    kept = _kept_file(name, asked)
    write_kernel_file(file, {name: entry}, caller)
    try:
        plan = Plan(backends=(str(file),), is_brief=True, **asked)
        results = Runner(plan, jobs=1, open_session=_KeptSession).run(lambda *_: None)
        if any(counts_against(cell, plan.fail_on) for cell in results.cells):
            raise AssertionError(printable("\n".join(_failure_lines(name, results, file, kept))))
        if kept.exists() and results.cells and all(cell.cases and not cell.failures for cell in results.cells):
            _write_reproducers(results, file, kept)  # Which removes those of the run in which it failed.
            for suffix in (".py", ".pickle"):
                kept.with_suffix(suffix).unlink(missing_ok=True)
    except UsageError as error:
        if type(error) is UsageError:
            raise UsageError(str(error).replace(f"{file}: ", "")) from None
        raise error from None
    finally:
        for each in (file, file.with_suffix(".pickle")):
            each.unlink()
    return _passed(results)


def _name_of(kernel: Any) -> str:
    """A class method, such as an autograd function's `apply`, goes by its class."""
    function = getattr(kernel, "func", kernel)
    if isinstance(owner := getattr(function, "__self__", None), type):
        return owner.__name__
    return getattr(function, "__name__", type(function).__name__).replace("<lambda>", "kernel")


def _kept_file(name: str, asked: Mapping[str, Any]) -> Path:
    """The same in each run of a test, so that a later run replaces or removes what an earlier one left."""
    place = os.environ.get("PYTEST_CURRENT_TEST", sys.argv[0]), name, repr(sorted(asked.items()))
    _CHECKS_SO_FAR[place] += 1
    return OUT / "checks" / f"check_{name}_{sha256(ascii((place, _CHECKS_SO_FAR[place])).encode()).hexdigest()[:8]}.py"


def _wrong_keyword(keyword: str) -> str:
    if keyword in RELAXATIONS:
        return f'write allows=["{keyword}"]'
    if keyword in ("atol", "rtol"):
        return f"check takes no {keyword}, since it derives the accepted results from the reference"
    return (
        f"{unknown('keyword', keyword, _KEYWORDS)}\n"
        "The kernel's own arguments go in the example by position, or in functools.partial."
    )


def _notes(results: Results) -> list[str]:
    return list(dict.fromkeys(note for cell in results.cells for note in cell.notes))


def _passed(results: Results) -> Checked:
    __tracebackhide__ = True
    cells, notes = results.cells, _notes(results)
    if error := results.runs[0].backends[0].error:
        raise BackendUnavailable(error)
    if results.runs[0].interrupted:
        raise KeyboardInterrupt
    for cell in cells:
        if cell.verdict == "unavailable":
            raise BackendUnavailable(cell.reason)
        if cell.verdict == "unsupported" or is_inconclusive(cell):
            why = f"it declined every case: {cell.reason}" if cell.verdict == "unsupported" else cell.inconclusive
            raise InconclusiveError(printable("\n  ".join([f"the check of {cell.op} is inconclusive: {why}", *notes])))
    covered = [cell.coverage.largest for cell in cells if cell.coverage]
    largest = {dim: min(each[dim] for each in covered) for dim in covered[0]} if covered else {}
    notes += (f"{cell.op}: {cell.undecided}" for cell in cells if cell.undecided)
    notes += (f"{cell.op}: {heading(failure)}" for cell in cells for failure in cell.failures)
    cases, declined, elements = (sum(getattr(x, count) for x in cells) for count in ("cases", "declined", "elements"))
    return Checked(cases, declined, elements, largest, notes, min(cell.largest_array for cell in cells))


def _failure_lines(name: str, results: Results, file: Path, kept: Path) -> Iterator[str]:
    unwritten = _write_reproducers(results, file, kept)
    yield f"{name} does not conform to its reference"
    for cell in sorted(results.cells, key=lambda cell: rank(cell.severity)):
        yield from _of_cell(cell, unwritten)
    yield from ("", *_notes(results))


def _of_cell(cell: Cell, unwritten: str) -> Iterator[str]:
    side = "backward" if cell.op.endswith(BACKWARD) else "forward"
    if not cell.failures:
        yield from ("", f"{side}: {cell.verdict}" + (f": {cell.reason}" if cell.reason else ""))
    for failure, (_, *lines, step) in failures_in_full(cell.failures, with_formula=False):
        yield from ("", f"{side}, {cell.dtype}: {title(failure)} [{failure.severity}]")
        yield from [f"  {headline(failure)}", *lines] if failure.got else lines
        yield from (f"  {unwritten or f'reproduce: python {(OUT / failure.reproducer).as_posix()}'}", step)


def _write_reproducers(results: Results, file: Path, kept: Path) -> str:
    """They load a copy of the kernel file. Returns why they could not be written, if so."""
    (backend,) = results.runs[0].backends
    try:
        kept.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".py", ".pickle"):
            shutil.copyfile(file.with_suffix(suffix), kept.with_suffix(suffix))
        backend.name = backend_name(str(kept))
        backend.origin |= dict.fromkeys(("backend", "file"), str(kept.resolve()))
        for cell in results.cells:
            cell.backend = backend.name
        write_reproducers(results, OUT)
    except OSError as error:
        return f"no reproducer could be written in {OUT}: {error.strerror}"
    return ""
