"""A whole run: from a plan to results."""

import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ..spec.describe import accuracy_in_words
from .generation.profiles import PROFILES
from .plan import Plan
from .results import BROKEN, Cell, Key, OpInfo, Results, Run
from .saved import FORMAT
from .session import Session

_CELLS_PER_WORKER = 5
"""Starting a pytest-xdist worker costs about as much as this many standard cells."""


def default_jobs(plan: Plan, cells: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    profile = PROFILES[plan.profile]
    return max(1, min(cores, cells, int(cells * profile.share * profile.rounds / _CELLS_PER_WORKER)))


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = models[0] if models else platform.processor()
    return ", ".join(
        filter(None, [f"{platform.system()} {platform.machine()}", processor, f"{os.cpu_count()} cores"])
    )


def run(plan: Plan, jobs: int | None, progress: Callable[[Cell | None, int], None]) -> Results:
    """`progress` gets each finished cell and the number planned. Ctrl-C ends the run with the cells it has."""
    started, clock = datetime.now(UTC), time.perf_counter()
    cells: dict[Key, Cell] = {}
    with Session(plan) as session:
        keys = session.cells()
        record = Run(
            version=version("opconform"),
            started=started.isoformat(timespec="seconds"),
            machine=describe_machine(),
            profile=plan.profile,
            seed=str(plan.seed),
            specs=[os.path.abspath(folder) for folder in plan.specs],
            settings=plan.settings,
            backends=[session.backend_info(backend) for backend in plan.backends],
            planned=len(keys),
        )

        def finished(cell: Cell) -> bool:
            cells[cell.key] = cell
            progress(cell, len(keys))
            return not (plan.exit_first and cell.verdict in BROKEN)

        try:
            progress(None, len(keys))
            _check_all(session, keys, jobs, finished)
        except KeyboardInterrupt:
            record.interrupted = True
    record.seconds = round(time.perf_counter() - clock, 2)
    ops = {}
    for spec in (session.specs[op] for op in dict.fromkeys(key[1] for key in keys)):
        contract = {dtype.name: accuracy_in_words(spec, dtype) for dtype in spec.dtypes}
        ops[spec.name] = OpInfo(
            family=spec.family, summary=spec.summary, in_place=spec.in_place, contract=contract
        )
    return Results(format=FORMAT, runs=[record], ops=ops, cells=[cells[key] for key in keys if key in cells])


def _check_all(
    session: Session, keys: Sequence[Key], jobs: int | None, finished: Callable[[Cell], bool]
) -> None:
    plan = session.plan
    claimed = []
    for key in keys:
        if session.is_claimed(key):
            claimed.append(key)
        else:
            finished(session.check(key))
    jobs = 1 if plan.in_process else min(jobs or default_jobs(plan, len(claimed)), len(claimed))
    if jobs <= 1:
        all(finished(session.check(key)) for key in claimed)
        return
    from .engine import run_on_workers

    session.close()
    run_on_workers(plan, claimed, jobs, finished)


def exit_status(results: Results) -> int:
    verdicts = {cell.verdict for cell in results.cells}
    if verdicts & {*BROKEN, "inconclusive"}:
        return 1
    unavailable = "unavailable" in verdicts or any(
        info.error for run in results.runs for info in run.backends
    )
    checked = {cell.backend for cell in results.cells if cell.verdict in ("pass", "known")}
    return 3 if unavailable or not checked else 0
