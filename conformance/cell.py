"""Checks one cell: every case on each kernel that claims it, then a verdict."""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from ..backends.calls import Observation
from ..backends.client import Client
from ..backends.protocol import Kernel
from ..oracle.comparison import Kind
from ..oracle.programs.bounds import Unjudged
from ..spec.dtypes import DTYPES
from ..spec.op import OpSpec
from ..spec.program import MODES
from .accuracy import ErrorMeter
from .generation.budget import Coverage
from .generation.case import Case, Recipe
from .generation.cases import Drawn, cases, maker_for
from .generation.maker import Maker
from .generation.space import Untried, is_pointwise
from .investigate import Investigator, Lead
from .judge import HANG_SECONDS, Judge, Sighting
from .results import Cell, Failure, Key, failing_verdict
from .saved import load_call
from .shelf import Shelf

_BATCH_CASES = 160
_BATCH_ELEMENTS = 1 << 18
_MOST_CRASHES = 4
"""Each takes a restart. A cell goes on after the first, so that a crash on one input does not hide other faults."""


def claims(kernel: Kernel, op: str, dtype: str, mode: str) -> bool:
    return (kernel.op, kernel.mode) == (op, mode) and (kernel.dtypes is None or dtype in kernel.dtypes)


def declaration(kernel: Kernel) -> dict[str, Any]:
    """What a kernel declares that changes its cases or what is accepted."""
    plain = Kernel(op=kernel.op)
    keys = (key.name for key in fields(Kernel) if key.name not in ("mode", "dtypes"))
    return {key: getattr(kernel, key) for key in keys if getattr(kernel, key) != getattr(plain, key)}


def check_cell(client: Client, spec: OpSpec, key: Key, shelf: Shelf, known: Sequence[Failure] = ()) -> Cell:
    backend, op, dtype, mode = key
    started = time.perf_counter()
    cell = Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict="pass", exhaustive=True)
    meter = ErrorMeter(DTYPES[dtype], is_pointwise(spec, DTYPES[dtype]))
    for number, kernel in enumerate(client.description.kernels):
        if claims(kernel, op, dtype, mode):
            cell.kernels.append(declaration(kernel))
            own = [failure for failure in known if failure.kernel == kernel.name]
            _KernelCheck(Judge(client, number, spec, shelf.memo), shelf, cell, meter, own).run()
    if verdict := failing_verdict(cell.failures):
        cell.verdict = verdict
    elif cell.failures:
        cell.verdict = "known"
    elif not cell.cases or (cell.declined and not cell.judged):  # Empty arrays often return before a dtype is checked.
        cell.verdict = "unsupported"
    cell.exhaustive &= cell.cases > 0
    cell.accuracy = meter.summary()
    cell.seconds = round(time.perf_counter() - started, 3)
    return cell


def _batches(drawn: Iterable[Drawn]) -> Iterator[list[Drawn]]:
    batch: list[Drawn] = []
    elements = 0
    for item in drawn:
        batch.append(item)
        elements += item[0].elements
        if len(batch) >= _BATCH_CASES or elements >= _BATCH_ELEMENTS:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch


class _KernelCheck:
    def __init__(self, judge: Judge, shelf: Shelf, cell: Cell, meter: ErrorMeter, known: Sequence[Failure]) -> None:
        self.judge, self.shelf, self.cell, self.meter, self.known = judge, shelf, cell, meter, known
        self.plan = shelf.plan
        self.replayed: dict[Kind, Failure] = {}
        self.leads: dict[Kind, Lead] = {}
        self.programs: set[str] = set()
        self.coverage = Coverage()
        self.maker = self._fresh_maker()
        self.untried = Untried(self.maker)
        self.passing: Case | None = None
        self.number = self.crashes = self.hangs = 0
        self.stopped = False

    def _fresh_maker(self) -> Maker:
        dtype = DTYPES[self.cell.dtype]
        return maker_for(self.judge.spec, dtype, self.judge.kernel, self.plan.profile, self.plan.seed)

    def run(self) -> None:
        cell, maker = self.cell, self.maker
        self._replay_known(maker)
        cases_before, judged_before, decisive_before = cell.cases, cell.judged, cell.decisive
        for batch in _batches(self.shelf.cases(maker, keep=self._has_siblings())):
            sketch = str([case.elements for case, _ in batch])
            cell.digest = f"{zlib.crc32((cell.digest + sketch).encode()):08x}"
            self._run_batch(batch)
            if self.stopped or (self.leads and self.plan.exit_first and not self.known):
                break
        cell.exhaustive &= self.untried.is_exhausted
        cell.compilations += self.coverage.compilations
        cell.covered = self.coverage.joined(cell.covered)
        judged, decisive = cell.judged - judged_before, cell.decisive - decisive_before
        if self.leads or self.replayed:
            found = Investigator(self.judge, maker, self._all_cases, self.passing).failures(list(self.leads.values()))
            for failure in found:
                failure.known = next((old.known for old in self.known if old.covers(failure)), "")
            cell.failures += [*found, *self.replayed.values()]
        elif not self.number:
            cell.reason = "no generated input fits both the kernel's declaration and the op's domain"
        elif cell.cases > cases_before and 2 * decisive < max(judged, not cell.declined):
            cell.verdict = "inconclusive"
            cell.reason = f"only {decisive:,} of {judged:,} results had an accepted set narrow enough to prove anything"

    def _has_siblings(self) -> bool:
        """Whether another check in the plan may have the same cases."""
        cell, kernels = self.cell, self.judge.client.description.kernels
        alike = [each for each in kernels if each.op == cell.op and each.mode in (self.plan.modes or MODES)]
        return len(self.plan.backends) > 1 or len(alike) > 1

    def _replay_known(self, maker: Maker) -> None:
        """A known failure that its saved input still shows needs no shrinking."""
        judge = self.judge
        for old in self.known:
            kind = Kind(*old.kind[1:])
            try:
                calls = [load_call(call, judge.spec, judge.freedoms) for call in old.calls]
            except Unjudged:  # The formula, or what the kernel declares, has changed since.
                continue
            if not all(map(maker.takes, calls)):
                continue
            if len(calls) > 1:
                judge.client.restart()
            failures = judge.replay(calls, old.intermittent, kind.__eq__)
            self.cell.dodged += [old.title] * (failures is None)
            for failure in failures or ():
                self.replayed[kind], failure.known = failure, old.known

    def _all_cases(self) -> Iterator[Case]:
        yield from (case for case, _ in cases(self._fresh_maker(), self.plan.shapes, self.plan.invalid))

    def _run_batch(self, batch: Sequence[Drawn]) -> None:
        while batch and not self.stopped:
            limit = None
            if self.hangs:  # The cell has its verdict, so further hangs need not take the whole timeout.
                limit = min(HANG_SECONDS, self.plan.timeout)
                self.judge.observe([self.passing.call] if self.passing else [])
            calls = [case.call for case, _ in batch]
            observations = self.judge.observe(calls, self.number > 0, limit)
            screened = self.judge.screen(calls, observations, self.meter)
            self.cell.judged += screened.judged
            self.cell.decisive += screened.decisive
            for at, ((case, recipe), seen) in enumerate(zip(batch, observations, strict=False)):
                self._record(case, recipe, seen, screened.passes.get(at))
                self.number += 1
            batch = batch[len(observations) :]

    def _is_new(self, kind: Kind) -> bool:
        return kind not in self.leads and kind not in self.replayed and not (self.hangs and kind.check == "timeout")

    def _record(self, case: Case, recipe: Recipe | None, seen: Observation, passes: bool | None) -> None:
        """`passes` is None for a case that was not screened."""
        cell = self.cell
        if seen.status in ("declined", "no_memory"):
            cell.declined += seen.status == "declined"
            cell.reason = cell.reason or seen.detail
            return
        cell.cases += 1
        cell.elements += case.elements
        cell.programs += case.call.program.text not in self.programs
        self.programs.add(case.call.program.text)
        self.untried.add(case)
        if self.judge.kernel.compilations:
            self.coverage.add(case)
        if passes:
            self.passing = self.passing or case
            return
        comparison = self.judge.verdict(case.call, seen, self._is_new, observer=self.meter if passes is None else None)
        if passes is None:
            cell.judged += comparison.judged
            cell.decisive += comparison.decisive
        cell.failed_cases += not comparison.conforms
        if comparison.conforms and not self.passing:
            self.passing = case
        for miss in comparison.misses:
            self.leads[miss.kind] = Lead(Sighting([case.call], seen, miss), case, recipe, self.number)
        self.crashes += seen.status == "crash"
        self.hangs += seen.status == "timeout"
        if not self.plan.past_deaths and not any(old.check == seen.status for old in self.known):
            self.stopped |= seen.status == "timeout" or (seen.status == "crash" and self.crashes >= _MOST_CRASHES)
