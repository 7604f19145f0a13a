"""Adds the large cases to a cell that has had its others, with what a baseline knows of them."""

import time
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from ...backends.worker.client import Client
from ...oracle.intervals.bounds import Unjudged
from ...spec.dtypes import DTYPES
from ...spec.op import OpSpec
from ..checking.evidence import Evidence
from ..checking.judge import Judge, ObservedFailure
from ..generation.generator import CaseGenerator
from ..large.check import LargeCheck
from ..large.judging import LargeJudge
from ..plan import Plan
from ..results.baseline import Entry
from ..results.model import Cell, Failure, failing_verdict, worst_severity
from ..results.saved import load_call
from ..results.status import counts_against
from .cell import claims


def add_large_cases(client: Client, spec: OpSpec, cell: Cell, plan: Plan, entry: Entry | None) -> None:
    """They count in nothing that a baseline compares but the failures, so runs with and without them compare."""
    known = [each for each in entry.failures if each.calls[-1].stretch] if entry else []
    started = time.perf_counter()
    if not (known or plan.large or plan.shapes):
        return
    has_died = any(each.check in ("crash", "timeout") and not each.known for each in cell.failures)
    is_stopped = (has_died and not plan.past_deaths) or (plan.exit_first and counts_against(cell, plan.fail_on))
    is_asked, count = bool(plan.large or plan.shapes) and not (is_stopped or cell.is_cut_short), len(cell.failures)
    for number, kernel in enumerate(client.description.kernels):
        if not claims(kernel, *cell.key[1:]):
            continue
        judge = Judge(client, number, spec)
        generator = CaseGenerator(spec, DTYPES[cell.dtype], kernel, plan.profile, plan.seed)
        for old in (each for each in known if each.kernel == kernel.name):
            cell.failures += _still_known(old, judge, generator, cell, is_asked and plan.large)
        if is_asked:
            check = LargeCheck(judge, generator, plan, cell, [x for x in cell.failures if x.kernel == kernel.name])
            check.run()
            cell.failures += (replace(x, known=entry.reason_for(x) if entry else "") for x in check.failures)
            if shapes := check.shapes_with_no_memory:
                cell.inconclusive = cell.inconclusive or Evidence("", shapes_with_no_memory=shapes).shortfall(False)
    client.note_loaded_code()
    if verdict := failing_verdict(cell.failures):
        cell.verdict = verdict
    elif cell.inconclusive and not cell.accepted_because:
        cell.verdict, cell.reason = "inconclusive", cell.inconclusive
    elif cell.failures:
        cell.verdict = "known"
    cell.severity, cell.seconds = worst_severity(cell.failures), round(cell.seconds + time.perf_counter() - started, 3)
    for failure in cell.failures if len(cell.failures) > count else ():
        failure.passes_with = []  # That speaks for all of a kernel's failures, and these were not tried so.


def _still_known(old: Failure, judge: Judge, generator: CaseGenerator, cell: Cell, may_run: bool) -> Iterator[Failure]:
    """One that is not tried again stays as it is, so that nothing calls it fixed, and no update drops it."""
    (saved,), large = old.calls, LargeJudge(judge, old.expected.seconds)
    assert saved.stretch
    try:
        call = load_call(saved, judge.spec, judge.relaxations)
    except Unjudged:
        call = None
    if call and not generator.takes(call):
        return
    (seen,) = large.observe([call]) if call and may_run else (None,)
    if not call or not seen or seen.status == "no_memory":
        cause = "it takes --large" if not may_run else "there is not enough memory" if call else "the op has changed"
        cell.notes.append(f"a known failure in {cell.dtype} was not tried again, since {cause}: {old.title}")
        yield replace(old)
    elif seen.status == "declined":
        cell.dodged.append(old.title)
    else:
        cell.largest_array = max(cell.largest_array, saved.stretch.elements)
        found = (large.failure(ObservedFailure([call], seen, x)) for x in large.verdict(call, seen).misses)
        yield from islice((replace(each, known=old.known) for each in found if old.covers(each)), 1)
