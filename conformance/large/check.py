"""Runs the large cases of one kernel in one cell, after its other cases."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Literal

from ...backends.calls import Observation
from ...backends.worker.client import COMPILE_SECONDS
from ...oracle.comparison import Kind, Miss, proves_too_little
from ...oracle.verdict import NOISE
from ...spec.severities import reaches
from ...spec.shapes import AskedShape, show_shape
from ..checking.judge import Judge, ObservedFailure, kept
from ..checking.noise import recurs
from ..checking.reference import is_confirmed
from ..generation.case import Case, Recipe
from ..generation.generator import CaseGenerator
from ..plan import Plan
from ..results.model import Cell, Failure
from ..shrinking.investigate import FirstFailure, Investigator
from .bisection import Bisection
from .choosing import Chooser, Sizes
from .design import Design
from .judging import FULL_SIZE, LargeJudge
from .pools import built_whole, pool_of
from .shapes import asked_designs, lack_of_room

ORDINARY_UP_TO = 1 << 16
"""Elements of a failing case that is shrunk and stored as any other is."""
_REHEARSALS = (256, 16)
"""How many times smaller the calls are by which a kernel's speed is found."""
_LONGEST = 15
"""Timeouts that a case may be expected to take."""
_LONGEST_UNASKED = 0.25
"""Likewise, for the cases of a profile."""
_HANG = 20
"""Times as long as expected, from which a call has hung."""
_LONGEST_ROW, _LONGEST_REASON = 1 << 16, 120
_NO_MEMORY, _NO_TIME = "for want of memory", "for time, which a longer timeout allows"

Source = Literal["shape", "large", "profile"]
"""What asks for a case."""


class LargeCheck:
    def __init__(
        self, judge: Judge, generator: CaseGenerator, plan: Plan, cell: Cell, found: Sequence[Failure]
    ) -> None:
        """`found` are the kernel's failures so far."""
        self.judge, self.generator, self.plan, self.cell = LargeJudge(judge), generator, plan, cell
        self.failures: list[Failure] = []
        self.shapes_with_no_memory: set[str] = set()
        self._found = found
        self._device_bytes = judge.client.description.device_bytes.get(judge.kernel.arrays)
        self._too_large = inf
        """The bytes of a case for which the kernel ran out of memory."""
        self._left_out: dict[str, list[tuple[float, str]]] = {}
        """By reason, the work of each case, and its shapes with any figure."""
        self._last_pool: tuple[str, tuple[Case, Recipe] | None] = "", None
        self._counts, self._largest, self._is_stopped = Counter[str](), 0, False

    def run(self, is_model_sized: bool) -> None:
        if is_model_sized:
            self._run_model_sized()
        for shape in self.plan.shapes:
            self._run_shape(shape)
        if self.plan.large:
            chooser = Chooser(self.generator)
            for sizes in chooser.cases():
                self._run_sizes(sizes)
            self._note(chooser.notes())
        self._note(self._notes())
        self.judge.limit = None

    def _run_model_sized(self) -> None:
        designs = list(Chooser(self.generator).model_sized())
        for design in designs:
            self._ran(design, "profile")
        if not designs:
            size = self.generator.profile.model_size
            self._note([f"no array of {size:,} elements, since its first operand cannot be stretched that far"])

    def _run_sizes(self, sizes: Sizes) -> None:
        """The quick profile takes only the largest that it can."""
        has_run = False
        for design in sizes.wanted:
            if not has_run or self.generator.profile.share >= 1:
                has_run |= self._ran(design, "large")
        for design in sizes.others:
            has_run = has_run or self._ran(design, "large")

    def _run_shape(self, shape: AskedShape) -> None:
        cell, before = self.cell, len(self._left_out.get(_NO_MEMORY, ()))
        for designs in asked_designs(self.generator, shape):
            fitting = [each for each in designs if not lack_of_room(each, self._device_bytes)] or designs[:1]
            design = next((x for x in fitting[:-1] if not x.is_combined or pool_of(x, False)), fitting[-1])
            if self._ran(design, "shape") and shape not in cell.shapes:
                cell.shapes.append(shape)
        if shape not in cell.shapes and len(self._left_out.get(_NO_MEMORY, ())) > before:
            self.shapes_with_no_memory.add(show_shape(shape))

    def _note(self, notes: Iterable[str]) -> None:
        self.cell.notes += [note for note in notes if note not in self.cell.notes]

    def _notes(self) -> Iterator[str]:
        dtype = self.cell.dtype
        if (ran := self._counts["ran"]) and (self.plan.large or self.plan.shapes):
            loose = f"; {self._counts['loose']} proved little" if self._counts["loose"] else ""
            yield f"{ran} large case(s) in {dtype}, with arrays of up to {self._largest:,} elements{loose}"
        for reason, cases in self._left_out.items():
            yield f"{len(cases)} large case(s) in {dtype} left out {reason}; the smallest is {min(cases)[1]}"

    def _leave_out(self, design: Design, reason: str, figure: str = "") -> bool:
        shapes = ", ".join(show_shape(shape) for shape in design.large.shapes if shape)
        self._left_out.setdefault(reason, []).append((design.large.cost, f"{shapes}{figure}"))
        return False

    def _ran(self, design: Design, source: Source) -> bool:
        """Whether the kernel took it. A user's own shape runs as it was drawn, however long that takes."""
        timeouts = {"shape": 0, "large": _LONGEST, "profile": _LONGEST_UNASKED}[source]
        self.cell.is_cut_short |= self.plan.is_late
        if self._is_stopped or self.cell.is_cut_short:
            return False
        if lack := lack_of_room(design, self._device_bytes):
            return self._leave_out(design, _NO_MEMORY, f", which needs {lack[0] / 1e9:,.1f} GB of {lack[1] / 1e9:,.1f}")
        if design.roles and design.bytes >= self._too_large:
            return self._leave_out(design, _NO_MEMORY)
        if self._last_pool[0] != (key := repr(design.pool)):
            has_own_data = source == "shape" or design.pool.tests_noise or design.pool.is_banded
            self._last_pool = key, pool_of(design, may_choose_data=not has_own_data)
        if not (found := self._last_pool[1]):
            return self._leave_out(design, "for want of valid values that repeat without changing a sum")
        (pool, recipe), self.judge.limit = found, None
        reached, seen, seconds = (
            self._rehearsed(design, pool, timeouts) if design.roles and timeouts else (None, None, 0)
        )
        if not (reached and seen):
            reached, seen = design, self._observe(design, pool)
        if seen.status == "no_memory":
            self._too_large = min(self._too_large, design.bytes if design.roles else inf)
            return self._leave_out(design, _NO_MEMORY, ", which ran out of it")
        if seen.status == "declined" or (seen.status == "raised" and self._may_refuse(reached)):
            reason = seen.detail.partition("\n")[0][:_LONGEST_REASON]
            return self._leave_out(design, f"since the kernel declines them ({reason})")
        if seen.status == "timeout" and source == "profile":  # It may only have a slow path for this size.
            return self._leave_out(design, _NO_TIME, f", where {seen.detail}")
        self._judge(reached, pool.stretched(reached.stretch), replace(recipe, stretch=reached.stretch), seen)
        if seconds:
            return self._leave_out(design, _NO_TIME, f", at about {seconds:,.0f} s")
        return True

    def _may_refuse(self, design: Design) -> bool:
        """A kernel with a reference declares nothing. One that holds a row in a block refuses long ones its own way."""
        rows = (design.large.sizes[name] for name, _ in self.generator.geometries.vector_places)
        return self.judge.kernel.is_traced and self.generator.spec.has_rows and max(rows, default=0) > _LONGEST_ROW

    def _observe(self, design: Design, pool: Case) -> Observation:
        return kept(self.judge.observe([pool.stretched(design.stretch).call])[0])

    def _rehearsed(
        self, design: Design, pool: Case, timeouts: float
    ) -> tuple[Design | None, Observation | None, float]:
        """Runs it smaller, to set the time limit. Returns any run to stop at, and any seconds that are too many."""
        long = [axis for axis, n in design.lengths.items() if n >= max(design.lengths.values()) ** 0.75]
        timeout, steps = self.plan.timeout, []
        for times in (inf, *_REHEARSALS):
            own = {x: max(round(design.lengths[x] / times ** (1 / len(long))), design.pool_lengths[x]) for x in long}
            if (step := design.at(own)) and step.large.cost < design.large.cost / 2:
                steps.append(step)
        for step, following in zip(steps, [*steps[1:], design], strict=False):
            started = time.perf_counter()
            if (seen := self._observe(step, pool)).status == "declined":
                continue
            if seen.status != "ok":
                return step, seen, 0
            expected = (time.perf_counter() - started) * following.large.cost / step.large.cost
            if expected > timeouts * timeout and (following is design or step is not steps[0]):  # The first compiles.
                return step, seen, expected * design.large.cost / following.large.cost
            self.judge.limit = timeout + max(COMPILE_SECONDS, 2 * timeout) + _HANG * expected
        return None, None, 0

    def _judge(self, design: Design, case: Case, recipe: Recipe, seen: Observation) -> None:
        comparison, cell = self.judge.verdict(case.call, seen), self.cell
        elements = design.stretch.elements if design.stretch else case.elements
        self._counts.update(
            ran=1, loose=comparison.conforms and proves_too_little(comparison.decisive, comparison.judged)
        )
        self._largest, cell.elements = max(self._largest, elements), cell.elements + elements
        cell.largest_array = max(cell.largest_array, elements)
        misses = [miss for miss in comparison.misses if self._is_new(miss.kind)]
        misses = [x for x in misses if x.kind.check != NOISE or recurs(self.judge, self.generator, recipe, x)]
        is_by_formula = self.judge.kernel.is_traced and misses and seen.status == "ok"
        if is_by_formula and not is_confirmed(self.judge, case.stretched(None).call):
            return
        if misses:
            self._investigate(design, case, seen, misses)
        counts = any(reaches(each.severity, self.plan.fail_on) for each in self.failures)
        self._is_stopped = seen.status == "timeout" or (counts and self.plan.exit_first and not self._found)

    def _is_new(self, kind: Kind) -> bool:
        """Of the failures of one check that only large calls show, the worst is enough: each is slow to shrink."""
        earlier = [each.ranked_kind for each in (*self._found, *self.failures) if each.check == kind.check]
        if kind.inputs == FULL_SIZE:
            return not any(each.inputs == FULL_SIZE and reaches(each.severity, kind.severity) for each in earlier)
        return not any(
            x.inputs != FULL_SIZE and x.band == kind.band and reaches(x.severity, kind.severity) for x in earlier
        )

    def _investigate(self, design: Design, case: Case, seen: Observation, misses: Sequence[Miss]) -> None:
        """What the smallest size shows too is an ordinary failure. The rest are shrunk by their size."""
        if not design.roles:
            self._report_as_ordinary(case, seen)
            return
        smallest, shown = design.at(design.pool_lengths), set[tuple[str, str]]()
        if smallest and smallest.large.cost <= max(ORDINARY_UP_TO, 4 * design.pool.cost):
            shown = self._report_as_ordinary(built_whole(smallest, case))
        for miss in misses:
            if (miss.kind.check, miss.kind.band) in shown or not self._is_new(miss.kind):
                continue
            bisection = Bisection(
                design, ObservedFailure([case.call], seen, miss), self._failing_alike(case, miss.kind, shown)
            )
            if seen.status != "timeout":
                bisection.run()
                if bisection.design.large.cost <= ORDINARY_UP_TO:
                    shown |= self._report_as_ordinary(built_whole(bisection.design, case))
            if (miss.kind.check, bisection.observed.miss.kind.band) not in shown:
                self.failures = [x for x in self.failures if (x.check, x.input_class) != (miss.kind.check, FULL_SIZE)]
                self.failures.append(self._confirmed(bisection.observed))

    def _failing_alike(
        self, pool: Case, kind: Kind, ordinary: Collection[tuple[str, str]]
    ) -> Callable[[Design], ObservedFailure | None]:
        """How far off a misplaced value is depends on the size, so any band will do that is not an ordinary one."""

        def is_alike(other: Kind) -> bool:
            is_same = other.check == kind.check and (other.band == kind.band or kind.check == "value")
            return is_same and reaches(other.severity, kind.severity) and (other.check, other.band) not in ordinary

        def fails(design: Design) -> ObservedFailure | None:
            found = self.judge.replay([pool.stretched(design.stretch).call], False, is_alike)
            return found[0] if found else None

        return fails

    def _confirmed(self, observed: ObservedFailure) -> Failure:
        """In a fresh process, as a reproducer has."""
        judge, kind, again = self.judge, observed.miss.kind._replace(severity=None), observed
        if kind.check != "timeout":
            judge.client.restart()
            again = judge.sight(observed.calls, kind)
            judge.client.restart()
        failure = judge.failure(again or observed, intermittent=not again)
        failure.unconfirmed = not again
        return failure

    def _report_as_ordinary(self, case: Case, seen: Observation | None = None) -> set[tuple[str, str]]:
        """Returns the check and the band of each failure that it shows, new or not."""
        judge, earlier = self.judge, [each.ranked_kind for each in (*self._found, *self.failures)]
        seen = seen or kept(judge.observe([case.call])[0])
        misses = judge.verdict(case.call, seen).misses
        firsts = [FirstFailure(ObservedFailure([case.call], seen, x), case, 0) for x in misses if self._is_new(x.kind)]
        if firsts:
            limit, judge.limit = judge.limit, None
            found = Investigator(judge, self.generator, lambda: iter(()), None, earlier, self.plan.is_brief).failures(
                firsts
            )
            self.failures += [each for each in found if not any(map(each.ranked_kind.is_shown_by, earlier))]
            judge.limit = limit
        return {(miss.kind.check, miss.kind.band) for miss in misses}
