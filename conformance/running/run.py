"""A whole run: from a plan to results."""

import hashlib
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ...backends.worker.client import changed_during_the_run
from ...backends.worker.machine import available_memory, cores
from ...backends.worker.provenance import add_code
from ...spec.describe import accuracy_in_words
from ...spec.dtypes import parse_dtypes
from ...spec.op import OpSpec
from ...spec.program import MODES
from ..generation.profiles import PROFILES
from ..plan import Plan
from ..results.baseline import Baseline
from ..results.changes import absent, cell_changes, missing_changes
from ..results.gaps import note_gaps
from ..results.model import Cell, Key, OpInfo, Results, Run
from ..results.saved import FORMAT
from ..results.status import counts_against
from .session import CellList, Session, unchecked_cell
from .shipping import pack

if TYPE_CHECKING:
    from .engine import Finished, Workers

_CELLS_PER_WORKER = 5
"""Starting a pytest-xdist worker costs about as much as this many standard cells."""

Progress = Callable[[Cell | None, int], None]
"""Gets each finished cell, and the number planned."""


@dataclass
class Runner:
    plan: Plan
    jobs: int | None = None
    gateways: Sequence[str] = ()
    send: Sequence[Path] = ()
    shard: tuple[int, int] = (1, 1)
    baseline: Baseline | None = None
    open_session: Callable[[Plan], Session] = Session
    choose: Callable[[Sequence[Key]], Sequence[Key]] = list
    """Of the cells that have a kernel, those to check, in order."""
    gone: list[Key] = field(default_factory=list, init=False)
    """After `run`: the baseline's entries that are in the filters and no longer have a cell."""

    def run(self, progress: Progress) -> Results:
        """Ctrl-C ends the run with the cells that it has."""
        clock = time.perf_counter()
        cells: dict[Key, Cell] = {}
        baseline = self.baseline or {}
        with self.open_session(self.plan) as session:
            cell_list = self._workers(self.gateways).cell_list() if self.gateways else session.cell_list()
            claimed, others = self.choose(self._mine(cell_list.claimed)), self._mine(cell_list.others())
            total = len(claimed) + len(others)
            record = run_record(self.plan, cell_list, self.shard, total)

            code = {info.name: info.code for info in record.backends}

            def finished(cell: Cell, loaded: Mapping[str, str]) -> bool:
                if changed := add_code(code[cell.backend], loaded):
                    cell = unchecked_cell(cell.key, changed_during_the_run(changed))
                has_failed = counts_against(cell, self.plan.fail_on)
                if cell.cases or not cell.is_cut_short:
                    cells[cell.key] = cell
                    progress(cell, total)
                return not (self.plan.exit_first and has_failed) and not self.plan.is_late

            try:
                progress(None, total)
                for key in others:
                    finished(cell_list.unchecked(key), {})
                self._check(session, claimed, cell_list.case_bytes, finished)
            except KeyboardInterrupt:
                record.interrupted = True
        record.seconds = round(time.perf_counter() - clock, 2)
        ordered = [cells[key] for key in cell_list.keys if key in cells]
        ops = {op: op_info(session.specs[op]) for op in dict.fromkeys(cell.op for cell in ordered)}
        results = Results(format=FORMAT, runs=[record], ops=ops, cells=ordered, fail_on=self.plan.fail_on)
        note_gaps(results, expect_all_shards=False)
        if self.baseline is not None:
            self.gone = self._mine(absent(baseline, record, cell_list.backends, cell_list.keys))
        self.compare(results)
        return results

    def compare(self, results: Results) -> None:
        """Sets `changes`, if there is a baseline."""
        if (baseline := self.baseline) is not None:
            results.changes = [x for cell in results.cells for x in cell_changes(cell, baseline.get(cell.key))]
            results.changes += missing_changes(baseline, self.gone)

    def _mine(self, keys: list[Key]) -> list[Key]:
        """Siblings stay together. They are dealt out in turn, so that each shard gets its share of the slow ops."""
        number, count = self.shard
        mine = set(list(dict.fromkeys(key[1:3] for key in keys))[number - 1 :: count])
        return [key for key in keys if key[1:3] in mine]

    def _workers(self, gateways: Sequence[str]) -> "Workers":
        # Imported late: a small run needs no pytest, and starts sooner without it.
        from .engine import Workers

        return Workers(self.plan, gateways, pack(self.plan, self.send) if self.gateways else None)

    def _check(self, session: Session, keys: Sequence[Key], case_bytes: float, finished: "Finished") -> None:
        tasks = [(key, (self.baseline or {}).get(key)) for key in _siblings_together(keys)]
        usual = 1 if session.uses_gpu() else default_jobs(self.plan, len(keys))
        if case_bytes:  # With room for an estimate that is half too low.
            usual = max(1, int(min(usual, available_memory() / (2 * case_bytes))))
        jobs = 1 if self.plan.in_process or not _has_utf_8_paths() else min(self.jobs or usual, len(keys))
        if tasks and (self.gateways or jobs > 1):
            session.close()
            self._workers(self.gateways or [f"{jobs}*popen"]).check(tasks, finished)
        else:
            for key, entry in tasks:
                if not finished(session.check(key, entry), session.code(key[0])):
                    break


def run_record(plan: Plan, cell_list: CellList, shard: tuple[int, int], planned: int, *more: object) -> Run:
    """`more` is whatever else the shards of one run must agree on."""
    dtypes = [dtype.name for dtype in parse_dtypes(plan.dtypes)]
    asked = plan.backends, sorted(plan.ops), dtypes, sorted(plan.modes), plan.profile, plan.seed, plan.shapes
    if plan.invalid:
        asked += ("invalid",)
    asked += more
    if plan.large:
        asked += ("large",)
    where = platform.system(), platform.machine(), sorted(plan.settings.items())
    return Run(
        version=version("opconform"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=cell_list.machine,
        profile=plan.profile,
        seed=str(plan.seed),
        ops=list(plan.ops),
        dtypes=dtypes,
        modes=list(plan.modes),
        shapes=list(plan.shapes),
        specs=[os.path.abspath(folder) for folder in plan.specs],
        settings=plan.settings,
        python=plan.python or "",
        backends=cell_list.backends,
        planned=planned,
        invalid=plan.invalid,
        large=plan.large,
        identity=hashlib.sha256(repr((asked, where)).encode()).hexdigest()[:16],
        shards=[shard[0]],
        shard_count=shard[1],
    )


def _siblings_together(keys: Sequence[Key]) -> list[Key]:
    """Cells of one op and dtype can share their cases, if they run one after the other."""
    siblings: dict[tuple[str, str], list[Key]] = {}
    for key in keys:
        siblings.setdefault(key[1:3], []).append(key)
    return [key for group in siblings.values() for key in sorted(group, key=lambda key: MODES.index(key[3]))]


def _has_utf_8_paths() -> bool:
    """pytest-xdist cannot tell its workers of any others."""
    return not re.search("[\ud800-\udfff]", "".join([os.getcwd(), *sys.argv, *sys.path]))


def default_jobs(plan: Plan, cells: int) -> int:
    profile = PROFILES[plan.profile]
    return max(1, min(cores(), cells, int(cells * profile.share * profile.rounds / _CELLS_PER_WORKER)))


def op_info(spec: OpSpec) -> OpInfo:
    contract = {dtype.name: accuracy_in_words(spec, dtype) for dtype in spec.dtypes}
    return OpInfo(family=spec.family, summary=spec.summary, in_place=spec.in_place, contract=contract)
