"""Checks one cell: every case on each kernel that claims it, then a verdict."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from ..backends.calls import Observation
from ..backends.client import Client
from ..backends.protocol import Kernel
from ..oracle.comparison import Kind
from ..spec.dtypes import DTYPES, DType
from ..spec.op import OpSpec
from .accuracy import ErrorMeter
from .generation.case import Case, Recipe
from .generation.cases import cases, maker_for
from .generation.maker import Maker
from .investigate import Investigator, Lead
from .judge import Judge, Sighting
from .plan import Plan
from .results import Cell, Key

_BATCH_CASES = 96
_BATCH_ELEMENTS = 1 << 17
_MOST_CRASHES = 4
"""Each takes a restart. A cell goes on after the first, so that a crash on one input does not hide other faults."""

Drawn = tuple[Case, Recipe | None]


def claims(kernel: Kernel, op: str, dtype: str, mode: str) -> bool:
    return (kernel.op, kernel.mode) == (op, mode) and (kernel.dtypes is None or dtype in kernel.dtypes)


def declaration(kernel: Kernel) -> dict[str, Any]:
    """What a kernel declares that changes its cases or what is accepted."""
    plain = Kernel(op=kernel.op)
    keys = (key.name for key in fields(Kernel) if key.name not in ("mode", "dtypes"))
    return {key: getattr(kernel, key) for key in keys if getattr(kernel, key) != getattr(plain, key)}


def check_cell(client: Client, spec: OpSpec, key: Key, plan: Plan) -> Cell:
    backend, op, dtype, mode = key
    started = time.perf_counter()
    cell = Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict="pass")
    meter = ErrorMeter(DTYPES[dtype])
    for number, kernel in enumerate(client.description.kernels):
        if claims(kernel, op, dtype, mode):
            cell.kernels.append(declaration(kernel))
            _KernelCheck(Judge(client, number, spec), DTYPES[dtype], plan, cell, meter).run()
    checks = {failure.check for failure in cell.failures}
    if checks:
        cell.verdict = "crash" if "crash" in checks else "timeout" if "timeout" in checks else "fail"
    elif not cell.cases:
        cell.verdict = "unsupported"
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
    def __init__(self, judge: Judge, dtype: DType, plan: Plan, cell: Cell, meter: ErrorMeter) -> None:
        self.judge, self.dtype, self.plan, self.cell, self.meter = judge, dtype, plan, cell, meter
        self.leads: dict[Kind, Lead] = {}
        self.passing: Case | None = None
        self.number = self.crashes = 0
        self.stopped = False

    def maker(self) -> Maker:
        return maker_for(self.judge.spec, self.dtype, self.judge.kernel, self.plan.profile, self.plan.seed)

    def run(self) -> None:
        cell, maker = self.cell, self.maker()
        before = cell.cases, cell.judged, cell.decisive
        for batch in _batches(cases(maker, self.plan.shapes)):
            self._run_batch(batch)
            if self.stopped or (self.leads and self.plan.exit_first):
                break
        ran, judged, decisive = (
            now - then for now, then in zip((cell.cases, cell.judged, cell.decisive), before, strict=True)
        )
        if self.leads:
            investigator = Investigator(self.judge, maker, self._all_cases, self.passing)
            cell.failures += investigator.failures(list(self.leads.values()))
        elif not self.number:
            cell.reason = "no generated input fits both the kernel's declaration and the op's domain"
        elif ran and 2 * decisive < max(judged, 1):
            cell.verdict = "inconclusive"
            cell.reason = (
                f"only {decisive:,} of {judged:,} results had an accepted set narrow enough to prove anything"
            )

    def _all_cases(self) -> Iterator[Case]:
        return (case for case, _ in cases(self.maker(), self.plan.shapes))

    def _run_batch(self, batch: Sequence[Drawn]) -> None:
        while batch and not self.stopped:
            observations = self.judge.observe([case.call for case, _ in batch], continues=self.number > 0)
            for (case, recipe), seen in zip(batch, observations, strict=False):
                self._record(case, recipe, seen)
                self.number += 1
            batch = batch[len(observations) :]

    def _record(self, case: Case, recipe: Recipe | None, seen: Observation) -> None:
        cell = self.cell
        if seen.status in ("declined", "no_memory"):
            cell.declined += seen.status == "declined"
            cell.reason = cell.reason or seen.detail
            return
        comparison = self.judge.verdict(
            case.call, seen, lambda kind: kind not in self.leads, observer=self.meter
        )
        cell.cases += 1
        cell.elements += case.elements
        cell.judged += comparison.judged
        cell.decisive += comparison.decisive
        cell.failed_cases += not comparison.conforms
        if comparison.conforms and not self.passing:
            self.passing = case
        for miss in comparison.misses:
            self.leads[miss.kind] = Lead(Sighting([case.call], seen, miss), case, recipe, self.number)
        self.crashes += seen.status == "crash"
        self.stopped |= seen.status == "timeout" or self.crashes >= _MOST_CRASHES
