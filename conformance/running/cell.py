"""Checks one cell: every case on each kernel that claims it, then a verdict."""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from ...backends.calls import Observation
from ...backends.instrumentation.memory import same_bytes
from ...backends.protocol import Kernel
from ...backends.worker.client import Client
from ...oracle.advice import RelaxationsThatPass
from ...oracle.comparison import Kind, Piece
from ...oracle.results import Result
from ...oracle.verdict import NOISE
from ...spec.dtypes import DTYPES, Array
from ...spec.op import OpSpec
from ...spec.program import MODES
from ...spec.severities import reaches
from ...spec.shapes import show_shape
from ..checking.accuracy import ErrorMeter
from ..checking.evidence import NO_MEMORY, SIZE_CLASSES, Evidence
from ..checking.judge import HANG_SECONDS, Judge, ObservedFailure, kept
from ..checking.noise import NoiseMeter, recurs
from ..checking.reference import is_confirmed
from ..generation.budget import TRAITS, compilation_of, traits_of
from ..generation.cache import CaseCache
from ..generation.case import Case, Recipe
from ..generation.cases import Drawn, cases
from ..generation.generator import CaseGenerator
from ..generation.space import Untried
from ..results.baseline import Entry
from ..results.contracts import contract_of
from ..results.model import Cell, Coverage, Failure, Key, SizeClass
from ..results.regression import FailureLog
from ..results.saved import jsonable
from ..shrinking.investigate import FirstFailure, Investigator
from .known import KnownFailures

_BATCH_CASES = 160
_BATCH_ELEMENTS = 1 << 18
_OF_THE_FORMULA = ("value", "zero_sign", "noise", "shape")
"""The checks that a wrong translation of a reference would fail."""
_MOST_CRASHES = 4
"""Each takes a restart. A cell goes on after the first, so that a crash on one input does not hide other faults."""


def claims(kernel: Kernel, op: str, dtype: str, mode: str) -> bool:
    return (kernel.op, kernel.mode) == (op, mode) and (kernel.dtypes is None or dtype in kernel.dtypes)


def declaration(kernel: Kernel) -> dict[str, Any]:
    """What a kernel declares that changes its cases or what is accepted."""
    plain = Kernel(op=kernel.op)
    keys = (key.name for key in fields(Kernel) if key.name not in ("mode", "dtypes"))
    declared = {key: getattr(kernel, key) for key in keys if getattr(kernel, key) != getattr(plain, key)}
    if kernel.attrs:
        declared["attrs"] = {name: jsonable(value) for name, value in kernel.attrs.items()}
    return declared


def check_cell(
    client: Client, spec: OpSpec, key: Key, case_cache: CaseCache, entry: Entry | None = None, restarts: bool = False
) -> Cell:
    """`entry` is the baseline's. With `restarts`, each kernel's first call is the first of its process."""
    backend, op, dtype, mode = key
    started = time.perf_counter()
    cell = Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict="pass", exhaustive=True)
    meter = ErrorMeter(DTYPES[dtype], spec.is_pointwise(DTYPES[dtype]))
    evidence = []
    for number, kernel in enumerate(client.description.kernels):
        if claims(kernel, op, dtype, mode):
            if restarts and client.has_run:
                client.restart()
            twins = sum(each["name"] == kernel.name for each in cell.kernels)
            cell.kernels.append(declaration(kernel))
            label = f"{kernel.name} #{twins + 1}" if twins else kernel.name
            evidence.append(
                _KernelCheck(Judge(client, number, spec, case_cache.memo), label, case_cache, cell, meter, entry).run()
            )
    totals = [SizeClass(smallest=smallest) for smallest in SIZE_CLASSES]
    for each in evidence:
        for total, counts in zip(totals, each.by_size, strict=True):
            total.judged, total.decisive = total.judged + counts.judged, total.decisive + counts.decisive
            total.noisy += counts.noisy
            total.noisy_decisive += counts.noisy_decisive
        cell.judged, cell.decisive = cell.judged + each.judged, cell.decisive + each.decisive
        cell.undecided = "" if cell.inconclusive else cell.undecided or each.undecided
    cell.by_size = [total for total in totals if total.judged]
    is_declined = all(each.is_all_declined for each in evidence) and not cell.failures
    if is_declined:
        cell.inconclusive = ""
    cell.contract = contract_of(cell, spec, client.given_settings, client.description.defaults)
    if cell.inconclusive and entry and entry.is_inconclusive:
        cell.accepted_because = entry.reason or "inconclusive in the baseline"
    if not cell.cases or is_declined:  # Empty arrays often return before a dtype is checked.
        cell.verdict = "unsupported"
    cell.conclude()
    cell.exhaustive &= cell.cases > 0 and not cell.is_cut_short
    cell.accuracy = meter.summary()
    cell.seconds = round(time.perf_counter() - started, 3)
    return cell


def _batches(drawn: Iterable[Drawn]) -> Iterator[list[Drawn]]:
    batch: list[Drawn] = []
    elements = 0
    for item in drawn:
        is_full = len(batch) >= _BATCH_CASES or elements >= _BATCH_ELEMENTS
        if is_full and item[0].inputs is not batch[-1][0].inputs:  # Cases of the same values stay together.
            yield batch
            batch, elements = [], 0
        batch.append(item)
        elements += item[0].elements
    if batch:
        yield batch


def _is_echo(batch: Sequence[Drawn], observations: Sequence[Observation], at: int) -> bool:
    """Whether a call had the values of the one before it and gave the same bits, so that one verdict serves both."""
    seen, earlier = observations[at], observations[at - 1]
    return (
        batch[at][0].inputs is batch[at - 1][0].inputs
        and seen.status == earlier.status == "ok"
        and not seen.faults
        and seen.results.keys() == earlier.results.keys()
        and all(_is_same(x, earlier.results[slot]) for slot, x in seen.results.items())
    )


def _is_same(x: Array, y: Array) -> bool:
    return (x.shape, x.dtype) == (y.shape, y.dtype) and same_bytes(x, y)


class _KernelCheck:
    def __init__(
        self, judge: Judge, label: str, case_cache: CaseCache, cell: Cell, meter: ErrorMeter, entry: Entry | None
    ) -> None:
        self.judge, self.case_cache, self.cell, self.meter = judge, case_cache, cell, meter
        self.plan = case_cache.plan
        self.known = KnownFailures(judge, label, entry)
        self.evidence, self.log = Evidence(label), FailureLog(label, self.plan.profile)
        self.passing_relaxations = RelaxationsThatPass(judge.spec, DTYPES[cell.dtype], judge.relaxations)
        self.noise = NoiseMeter()
        self.first_failures: dict[Kind, FirstFailure] = {}
        self.programs: set[str] = set()
        self.ran: list[Recipe] = []
        """Of the valid cases that the kernel took."""
        self.generator = self._fresh_generator()
        self.untried = Untried(self.generator)
        self.passing: Case | None = None
        self.number = self.crashes = self.hangs = 0
        self.stopped = False

    def _fresh_generator(self) -> CaseGenerator:
        dtype = DTYPES[self.cell.dtype]
        kernel = self.judge.kernel
        example = self.judge.client.description.traced[kernel.name] if kernel.is_traced else None
        return CaseGenerator(self.judge.spec, dtype, kernel, self.plan.profile, self.plan.seed, example)

    def run(self) -> Evidence:
        cell, generator, evidence = self.cell, self.generator, self.evidence
        for batch in _batches(self.case_cache.cases(generator, keep=self._has_siblings())):
            if self.plan.is_late:
                cell.is_cut_short = self.stopped = True
                break
            sketch = str([case.elements for case, _ in batch])
            cell.digest = f"{zlib.crc32((cell.digest + sketch).encode()):08x}"
            self._run_batch(batch)
            self.case_cache.release(batch)
            counts = any(reaches(kind.severity, self.plan.fail_on) for kind in self.first_failures)
            self.stopped |= counts and self.plan.exit_first and not self.known.failures
            if self.stopped:
                break
        self.judge.client.note_loaded_code()
        cell.dodged += self.known.replay(generator)
        evidence.made, evidence.unmade = generator.made, generator.unmade
        cell.dropped += generator.unmade
        cell.exhaustive &= self.untried.is_exhausted
        self._note_coverage()
        cell.noise = max((x for x in (cell.noise, self.noise.figure()) if x is not None), default=None)
        if failures := self._failures():
            cell.failures += failures
            cell.failing.append(self.log.record())
        elif not self.number and not cell.is_cut_short:
            cell.reason = "no generated input fits both the kernel's declaration and the op's domain"
        if not self.stopped:
            cell.inconclusive = cell.inconclusive or evidence.shortfall(bool(failures))
        return evidence

    def _note_coverage(self) -> None:
        cell, generator = self.cell, self.generator
        if self.judge.kernel.compilations:
            cell.compilations += len(set(map(compilation_of, self.ran)))
            met = set(cell.covered).union(*(traits_of(recipe, generator.signature) for recipe in self.ran))
            cell.covered = [trait for trait in TRAITS if trait in met]
        if rows := frozenset(recipe.row for recipe in self.ran if recipe.row is not None):
            pairs, triples = generator.array.coverage(rows)
            largest = generator.largest_lengths(self.ran)
            if earlier := cell.coverage:
                largest = {name: max(n, earlier.largest[name]) for name, n in largest.items()}
                if earlier.pairs[0] * pairs[1] < pairs[0] * earlier.pairs[1]:
                    pairs, triples = earlier.pairs, earlier.triples
            cell.coverage = Coverage(pairs=pairs, triples=triples, largest=largest)

    def _failures(self) -> list[Failure]:
        known, failures = self.known, []
        investigator = Investigator(
            self.judge, self.generator, self._all_cases, self.passing, known.replayed, self.plan.is_brief
        )
        if self.first_failures or known.replayed:
            firsts = [x for kind, x in self.first_failures.items() if not any(map(kind.is_shown_by, known.replayed))]
            failures = investigator.failures(firsts)
            for failure in failures:
                failure.known = known.reason_for(failure)
        if all(failure.known for failure in failures) and (first := known.regression(self.log.record())):
            failures.append(investigator.as_found(first))
            failures[-1].regressed = True
        failures += known.replayed.values()
        # A known failure whose input no case repeats has not been tried under the relaxations.
        for observed in known.observed_failures:
            self.judge.narrow(self.passing_relaxations, observed.calls[-1], observed.seen)
        for failure in failures:
            failure.passes_with = [] if self.stopped else self.passing_relaxations.names
        return failures

    def _has_siblings(self) -> bool:
        """Whether another check in the plan may have the same cases."""
        cell, kernels = self.cell, self.judge.client.description.kernels
        alike = [each for each in kernels if each.op == cell.op and each.mode in (self.plan.modes or MODES)]
        return len(self.plan.backends) > 1 or len(alike) > 1

    def _all_cases(self) -> Iterator[Case]:
        yield from (case for case, _ in cases(self._fresh_generator(), self.plan.shapes, self.plan.invalid))

    def _observe(self, evaluation: Result, piece: Piece) -> None:
        self.meter(evaluation, piece)
        self.log.observe(evaluation, piece)

    def _run_batch(self, batch: Sequence[Drawn]) -> None:
        while batch and not self.stopped:
            limit = None
            if self.hangs:  # The cell has its verdict, so further hangs need not take the whole timeout.
                limit = min(HANG_SECONDS, self.plan.timeout)
                self.judge.observe([self.passing.call] if self.passing else [])
            observations = self.judge.observe([case.call for case, _ in batch], self.number > 0, limit)
            # A suspect is run again before the rest are judged.
            if self.judge.kernel.is_traced or any(case.tests_noise for case, _ in batch):
                observations = list(map(kept, observations))
            echoes = [at > 0 and _is_echo(batch, observations, at) for at in range(len(observations))]
            fresh = [at for at, is_echo in enumerate(echoes) if not is_echo]
            screened = self.judge.screen(
                [batch[at][0].call for at in fresh], [observations[at] for at in fresh], self._observe
            )
            passes = {fresh[at]: passed for at, passed in screened.passes.items()}
            for at, counts in screened.counts.items():
                self._add_evidence(*batch[fresh[at]], *counts)
            has_failed = False
            for at, ((case, recipe), seen) in enumerate(zip(batch, observations, strict=False)):
                has_run, has_passed = self._count(case, recipe, seen), passes.get(at) or (echoes[at] and not has_failed)
                has_failed = has_run and not has_passed and self._fails(case, recipe, seen, at in passes or echoes[at])
                if has_run and not has_failed and (not self.passing or self.number == 1):
                    self.passing = case
                self.log.add(self.number, case, recipe and recipe.seed, has_run, has_failed)
                self.number += 1
            batch = batch[len(observations) :]

    def _add_evidence(self, case: Case, recipe: Recipe | None, judged: int, decisive: int) -> None:
        self.evidence.add(case.elements, judged, decisive, is_plainest=bool(recipe and recipe.is_plainest))

    def _count(self, case: Case, recipe: Recipe | None, seen: Observation) -> bool:
        """Whether the kernel took the case."""
        cell, evidence, asked = self.cell, self.evidence, recipe and recipe.asked
        counts = not case.call.invalid and all(x.size for x in case.inputs if x.ndim)
        if seen.status == "declined":
            cell.declined += 1
            cell.reason = cell.reason or seen.detail
            evidence.declined[seen.detail] += counts
            return False
        if seen.status == "no_memory":
            cell.dropped += 1
            cell.reason = cell.reason or f"{NO_MEMORY} for some cases"
            evidence.no_memory += counts
            if asked:
                evidence.shapes_with_no_memory.add(show_shape(asked))
            return False
        evidence.ran += counts
        if asked and asked not in cell.shapes:
            cell.shapes.append(asked)
        cell.cases += 1
        cell.elements += case.elements
        cell.programs += case.call.program.text not in self.programs
        self.programs.add(case.call.program.text)
        self.untried.add(case)
        if recipe:
            self.ran.append(recipe)
        return True

    def _is_new(self, kind: Kind) -> bool:
        """The first call is large, so a later one that fails in the same way takes its place."""
        is_seen = kind in self.first_failures and self.first_failures[kind].number > 0
        return not is_seen and not (self.hangs and kind.check == "timeout")

    def _fails(self, case: Case, recipe: Recipe | None, seen: Observation, was_screened: bool) -> bool:
        passed_before = self.known.passed(self.number)
        wanted = (lambda _: True) if passed_before else self._is_new
        comparison = self.judge.verdict(case.call, seen, wanted, observer=None if was_screened else self._observe)
        if comparison.noise is not None:
            self.noise.add(comparison)
            self.evidence.add_noisy(case.elements, comparison.judged, comparison.decisive)
        elif not was_screened:
            self._add_evidence(case, recipe, comparison.judged, comparison.decisive)
        if comparison.conforms:
            return False
        is_noisy = any(kind.check == NOISE for kind in self.first_failures)
        is_unconfirmed = comparison.noise is not None and not seen.faults and not is_noisy
        if recipe and is_unconfirmed and not recurs(self.judge, self.generator, recipe, comparison.misses[0]):
            return False
        is_by_formula = any(miss.kind.check in _OF_THE_FORMULA for miss in comparison.misses)
        if self.judge.kernel.is_traced and is_by_formula and not is_confirmed(self.judge, case.call):
            self.cell.dropped += 1
            return False
        self.cell.failed_cases += 1
        self.judge.narrow(self.passing_relaxations, case.call, seen)
        for miss in comparison.misses:
            first = FirstFailure(ObservedFailure([case.call], seen, miss), case, self.number)
            if self._is_new(miss.kind):
                self.first_failures[miss.kind] = first
            if passed_before:
                self.known.suspect(first)
        self.crashes += seen.status == "crash"
        self.hangs += seen.status == "timeout"
        if not self.plan.past_deaths and not any(old.check == seen.status for old in self.known.failures):
            self.stopped |= seen.status == "timeout" or (seen.status == "crash" and self.crashes >= _MOST_CRASHES)
        return True
