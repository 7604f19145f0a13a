"""Judges one block of a sweep's inputs."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ...backends.calls import Observation
from ...oracle.comparison import Kind
from ...oracle.results import PointResult
from ...oracle.screening import Screening, screen
from ...oracle.sifting import Sifter
from ...spec.bits import operands_of
from ...spec.dtypes import DTYPES, Array, DType, Shape, find_dtype
from ...spec.errors import BackendUnavailable, UsageError
from ..checking.accuracy import ErrorMeter
from ..checking.evidence import NO_MEMORY
from ..checking.judge import Judge, ObservedFailure
from ..generation.case import Case
from ..generation.generator import CaseGenerator
from ..generation.space import InputSpace
from ..results.contracts import contract_of
from ..results.model import Cell, Key, Sweep
from ..results.sweeps import coarse_ranges, with_verdict
from ..running.cell import claims, declaration
from ..running.session import Session
from ..shrinking.investigate import FirstFailure, Investigator

BLOCKS = 256
_SMALLEST_BLOCK = 1 << 16
_BATCH = 1 << 19
"""Inputs in one trip to the worker. Fewer pay more for the trip, and more leave the cache."""
_BOUNDED_BATCH = 1 << 14
"""For an op that is judged by bounds, which are not worked out in pieces."""
_MOST_CALLS = 256
"""In one trip, for a kernel that takes only small arrays."""


def block_count(space: InputSpace) -> int:
    return min(BLOCKS, max(1, 2**space.bits // _SMALLEST_BLOCK))


class Sweeper:
    def __init__(self, session: Session, key: Key, kernel: int, attrs: Mapping[str, Any]) -> None:
        self.key, self.spec, self.dtype = key, session.specs[key[1]], DTYPES[key[2]]
        self.judge = Judge(session.client(key[0]), kernel, self.spec)
        name, kernels = self.judge.kernel.name, self.judge.client.description.kernels
        has_twin = any(each.name == name and claims(each, *key[1:]) for each in kernels[:kernel])
        self.name = f"{name} (kernel {kernel})" if has_twin else name
        self.generator = CaseGenerator(self.spec, self.dtype, self.judge.kernel, "standard", 0)
        self.space, self.attrs = InputSpace(self.spec, self.dtype), attrs
        self.block_size = 2**self.space.bits // block_count(self.space)
        most = min(self.block_size, _BATCH if self.spec.is_elementwise else _BOUNDED_BATCH)
        self.shape = self._shape(most)
        self.batch = prod(self.shape) * min(max(1, most // prod(self.shape)), _MOST_CALLS)

    def _shape(self, size: int) -> Shape:
        """Every call has this one, so that a compiler compiles once."""
        if (shape := self.generator.limits.flat_shape(size)) is None:
            raise UsageError(f"{self.judge.kernel.name} declares no shape that a sweep could fill")
        return shape

    def blank(self, planned: int = 0) -> Cell:
        backend, op, dtype, mode = self.key
        sweep = Sweep(
            kernel=self.name,
            attrs={name: repr(value) for name, value in self.attrs.items()},
            operands=dict(zip(self.spec.inputs, map(str, self.space.dtypes), strict=True)),
            inputs=2**self.space.bits,
            planned=planned,
        )
        cell = Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict="pass", sweeps=[sweep])
        cell.kernels, client = [declaration(self.judge.kernel)], self.judge.client
        cell.contract = contract_of(cell, self.spec, client.given_settings, client.description.defaults)
        return cell

    def check(self, block: int, known: Collection[tuple[str, Kind]]) -> Cell:
        """`known` are the kinds of failure that other blocks have shown already, each with its kernel."""
        started = time.perf_counter()
        check = _BlockCheck(self, [kind for kernel, kind in known if kernel == self.judge.kernel.name])
        end = (block + 1) * self.block_size
        with np.errstate(all="ignore"):
            for start in range(block * self.block_size, end, self.batch):
                if not check.run(np.arange(start, min(start + self.batch, end), dtype=np.uint32)):
                    break
            else:
                check.sweep.blocks = [block]
        self.judge.client.note_loaded_code()
        cell = check.finished()
        cell.seconds = round(time.perf_counter() - started, 3)
        return cell

    def cases(self, operands: list[Array]) -> Iterator[Case]:
        """The last is filled up with repeats."""
        size, layouts = prod(self.shape), ((),) * len(operands)
        for start in range(0, operands[0].size, size):
            parts = [x[start : start + size] for x in operands]
            inputs = tuple(x.reshape(self.shape) if x.size == size else np.resize(x, self.shape) for x in parts)
            yield Case(self.spec, self.dtype, inputs, layouts, self.attrs, relaxations=self.judge.relaxations)


class _BlockCheck:
    def __init__(self, sweeper: Sweeper, known: Collection[Kind]) -> None:
        self.sweeper, self.judge, self.known = sweeper, sweeper.judge, known
        self.cell = sweeper.blank()
        self.sweep = self.cell.sweeps[0]
        self.meter = ErrorMeter(sweeper.dtype, is_pointwise=True)
        self.sifter = Sifter(sweeper.batch, self.meter, self.meter.count_inexact)
        self.first_failures: dict[Kind, FirstFailure] = {}
        self.is_wrong = False
        """Whether multiprecision has confirmed a wrong value in this block."""

    def run(self, numbers: Array) -> bool:
        """False after a fault that is not a wrong value, since it leaves inputs unjudged."""
        space, sweep = self.sweeper.space, self.sweep
        operands = operands_of(numbers, space.dtypes)
        if (outside := space.outside(operands, self.sweeper.attrs, self.judge.relaxations.is_finite)).any():
            inside = np.flatnonzero(~np.broadcast_to(outside, numbers.shape))
            sweep.outside += numbers.size - inside.size
            numbers, operands = numbers[inside], [x[inside] for x in operands]
        cases, size = list(self.sweeper.cases(operands)), prod(self.sweeper.shape)
        observations = self.judge.observe([case.call for case in cases], continues=True)
        for at, (case, seen) in enumerate(zip(cases, observations, strict=False)):
            own = numbers[at * size : (at + 1) * size]
            if seen.status == "no_memory":
                raise BackendUnavailable(f"{NO_MEMORY} for a batch; the same command resumes the sweep")
            if seen.status == "declined":
                sweep.declined += own.size
                self.cell.declined += 1
                self.cell.reason = self.cell.reason or seen.detail
                continue
            self.cell.cases += 1
            if (found := self._screen(case, seen, own.size)) is None:
                self._explain(case, seen)
                self.cell.failed_cases += 1
                return False
            self._count(case, seen, own, found)
        return True

    def _screen(self, case: Case, seen: Observation, count: int) -> Screening | None:
        """None unless the call gave an array of the right form, and broke no rule."""
        evaluation = self.judge.evaluation(case.call)
        (result,) = evaluation.results
        got = seen.results.get(result.slot)
        if got is None or seen.faults or got.shape != result.shape or find_dtype(got.dtype) not in result.dtypes:
            return None
        inputs, got, spec = [x.reshape(-1)[:count] for x in case.inputs], got.reshape(-1)[:count], case.spec
        may_signal = spec.is_elementwise and inputs[1:] and case.dtype.kind == "float" and spec.accuracy.kind == "ulp"
        if may_signal:
            inputs = _signals_heeded(inputs, got, case.dtype)
        if may_signal or count < prod(result.shape):
            (result,) = replace(evaluation, inputs=inputs).results
        if isinstance(result, PointResult) and self.sifter.takes(result, got):
            return self.sifter.screen(result, got)
        return screen(result, got, self.meter)

    def _count(self, case: Case, seen: Observation, numbers: Array, found: Screening) -> None:
        cell, sweep = self.cell, self.sweep
        cell.elements += numbers.size
        cell.judged += numbers.size
        cell.decisive += found.decisive
        sweep.judged += numbers.size
        if found.rejected.size and not self.is_wrong:
            self.is_wrong = self._explain(case, seen, found.rejected)
        if found.rejected.size and self.is_wrong:
            cell.failed_cases += 1
            sweep.bad += found.rejected.size
            bad = numbers[found.rejected].astype(np.int64)
            sweep.ranges = coarse_ranges(sweep, np.stack([bad, bad, np.ones_like(bad)], axis=1))

    def _explain(self, case: Case, seen: Observation, rejected: Array | None = None) -> bool:
        """Whether the judge of an ordinary run fails this call too."""
        shape = self.sweeper.shape
        only = None if rejected is None else np.isin(np.arange(prod(shape)), rejected).reshape(shape)
        comparison = self.judge.verdict(
            case.call, seen, lambda x: not any(map(x.is_shown_by, self.known)), judge_only=only
        )
        for miss in comparison.misses:
            self.first_failures.setdefault(miss.kind, FirstFailure(ObservedFailure([case.call], seen, miss), case, 0))
        return not comparison.conforms

    def finished(self) -> Cell:
        cell = self.cell
        with np.errstate(all="ignore"):
            cell.decisive += self.sifter.finish()
        if self.first_failures:
            investigator = Investigator(self.judge, self.sweeper.generator, lambda: iter(()), None)
            cell.failures = investigator.failures(list(self.first_failures.values()))
        if self.meter.has_floats:
            accuracy = cell.accuracy = self.meter.so_far(digits=9)
            # The meter only estimates how many of the correctly rounded results are decisive.
            self.sweep.unmeasured, inexact = self.meter.unmeasured, accuracy.histogram[1:]
            accuracy.histogram = [cell.judged - self.sweep.unmeasured - sum(inexact), *inexact]
        return with_verdict(cell)


def _signals_heeded(inputs: list[Array], got: Array, dtype: DType) -> list[Array]:
    """C lets a signalling NaN give NaN where a quiet one does not, as in pow(NaN, 0). Those count as NaN with NaN."""
    lowest, quiet = dtype.infinity_bits, 1 << dtype.precision - 2
    sizes = [x.view(dtype.unsigned) & 2 ** (dtype.bits - 1) - 1 for x in inputs if x.dtype == dtype.numpy]
    heeded = np.logical_or.reduce([(lowest < size) & (size < lowest + quiet) for size in sizes]) & np.isnan(got)
    return [np.where(heeded, got, x) if x.dtype == got.dtype else x for x in inputs]
