"""Adds the large cases to a cell that has had its others, with what a baseline knows of them."""

import time
from collections.abc import Iterator
from itertools import islice
from math import inf

from msgspec.structs import replace

from ...backends.worker.client import Client
from ...oracle.intervals.bounds import Unjudged
from ...spec.dtypes import DTYPES
from ...spec.op import OpSpec
from ..checking.evidence import Evidence
from ..checking.judge import Judge, ObservedFailure
from ..generation.generator import CaseGenerator
from ..generation.profiles import PROFILES
from ..large.check import LargeCheck
from ..large.choosing import MOST_MODEL_WORK
from ..large.judging import LargeJudge
from ..plan import Plan
from ..results.baseline import Entry
from ..results.model import Cell, Failure
from ..results.saved import load_call
from ..results.status import counts_against
from ..results.wording import title
from .cell import claims

NOT_TRIED = "was not tried again"
_BUILD_FORMULAS = ("numpy", "numba", "cupy", "cuda-host")


def add_large_cases(client: Client, spec: OpSpec, cell: Cell, plan: Plan, entry: Entry | None) -> None:
    """They count in nothing that a baseline compares but the failures, so runs with and without them compare."""
    known = [each for each in entry.failures if each.calls[-1].stretch] if entry else []
    started, model_size = time.perf_counter(), _model_size(spec, cell, plan.profile)
    if not (known or plan.large or plan.shapes or model_size):
        return
    has_died = any(each.check in ("crash", "timeout") and not each.known for each in cell.failures)
    is_stopped = (has_died and not plan.past_deaths) or (plan.exit_first and counts_against(cell, plan.fail_on))
    is_asked, count = not (is_stopped or cell.is_cut_short), len(cell.failures)
    for number, kernel in enumerate(client.description.kernels):
        if not claims(kernel, *cell.key[1:]):
            continue
        judge = Judge(client, number, spec)
        generator = CaseGenerator(spec, DTYPES[cell.dtype], kernel, plan.profile, plan.seed)
        for old in (each for each in known if each.kernel == kernel.name):
            most = inf if plan.large else MOST_MODEL_WORK * model_size
            cell.failures += _still_known(old, judge, generator, cell, most if is_asked else 0)
        if is_asked:
            check = LargeCheck(judge, generator, plan, cell, [x for x in cell.failures if x.kernel == kernel.name])
            check.run(is_model_sized=bool(model_size) and not kernel.compilations)
            cell.failures += (replace(x, known=entry.reason_for(x) if entry else "") for x in check.failures)
            if shapes := check.shapes_with_no_memory:
                cell.inconclusive = cell.inconclusive or Evidence("", shapes_with_no_memory=shapes).shortfall(False)
    client.note_loaded_code()
    if len(cell.failures) > count:
        for failure in cell.failures:
            failure.passes_with = []  # That speaks for all of a kernel's failures, and these were not tried so.
    cell.conclude()
    cell.seconds = round(cell.seconds + time.perf_counter() - started, 3)


def _model_size(spec: OpSpec, cell: Cell, profile: str) -> int:
    """0 for a formula on a backend that builds it from single ops, which meet that size in their own cells."""
    if cell.verdict == "unsupported" or (spec.formula and cell.backend in _BUILD_FORMULAS):
        return 0
    return PROFILES[profile].model_size


def _still_known(old: Failure, judge: Judge, generator: CaseGenerator, cell: Cell, most: float) -> Iterator[Failure]:
    """One of more work than `most` stays as it is, so that nothing calls it fixed, and no update drops it."""
    (saved,), large = old.calls, LargeJudge(judge, old.expected.seconds)
    assert saved.stretch
    may_run = saved.stretch.work <= most
    try:
        call = load_call(saved, judge.spec, judge.relaxations)
    except Unjudged:
        call = None
    if call and not generator.takes(call):
        return
    (seen,) = large.observe([call]) if call and may_run else (None,)
    if not call or not seen or seen.status == "no_memory":
        is_standard = saved.stretch.work <= MOST_MODEL_WORK * _model_size(judge.spec, cell, "standard")
        takes = "it takes the standard profile, or --large" if is_standard else "it takes --large"
        cause = takes if not may_run else "there is not enough memory" if call else "the op has changed"
        cell.notes.append(f"a known failure in {cell.dtype} {NOT_TRIED}, since {cause}: {title(old)}")
        yield replace(old)
    elif seen.status == "declined":
        cell.dodged.append(title(old))
    else:
        cell.largest_array = max(cell.largest_array, saved.stretch.elements)
        found = (large.failure(ObservedFailure([call], seen, x)) for x in large.verdict(call, seen).misses)
        yield from islice((replace(each, known=old.known) for each in found if old.covers(each)), 1)
