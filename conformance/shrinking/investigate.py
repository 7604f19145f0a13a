"""From the first sight of a failure to one that a fresh process reproduces."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...oracle.classes import INPUT_CLASSES, LARGE, made_ordinary
from ...oracle.comparison import BANDS, Kind
from ..checking.judge import Judge, ObservedFailure
from ..generation.case import Case
from ..generation.generator import CaseGenerator
from ..results.model import Failure
from .shrink import Budget, Shrinker

_REPEATS = 12
_REPEATED_ELEMENTS = 1 << 20
_HISTORY_ELEMENTS = 1 << 21
_MOST_OF_THE_WORST = 3
_HISTORY_SEARCHES = 3
"""Per cell, not counting those that succeed, since each takes several fresh processes."""


@dataclass(frozen=True)
class FirstFailure:
    observed: ObservedFailure
    case: Case
    number: int
    """How many of the cell's cases came before it."""

    @property
    def is_classed_by_call(self) -> bool:
        return self.observed.miss.is_classed_by_call and self.observed.miss.kind.inputs in INPUT_CLASSES


def importance(kind: Kind) -> tuple[int, int, int]:
    """Sorts what is most worth a person's time first."""
    if kind.check != "value" or not kind.band:
        return (
            {"crash": 0, "timeout": 0, "value": 1, "noise": 1, "zero_sign": 3}.get(kind.check, 2),
            bool(kind.inputs),
            0,
        )
    bands = [BANDS[at] for at in (2, 3, 1, 0)]
    return 1, INPUT_CLASSES.index(kind.inputs), bands.index(kind.band)


def worst_of(first_failures: Sequence[FirstFailure]) -> list[FirstFailure]:
    """One for each check and result, and only the first few of those."""
    found: dict[object, FirstFailure] = {}
    for first in sorted(first_failures, key=lambda each: importance(each.observed.miss.kind)):
        miss = first.observed.miss
        found.setdefault(("value" if miss.kind.check == "noise" else miss.kind.check, miss.slot), first)
    return list(found.values())[:_MOST_OF_THE_WORST]


class Investigator:
    def __init__(
        self,
        judge: Judge,
        generator: CaseGenerator,
        all_cases: Callable[[], Iterator[Case]],
        passing: Case | None,
        known: Collection[Kind] = (),
    ) -> None:
        self.judge, self.generator, self.passing, self.known = judge, generator, passing, known
        self.searches_left = _HISTORY_SEARCHES
        self._later_cases, self._earlier_cases = all_cases(), list[Case]()

    def failures(self, first_failures: Sequence[FirstFailure]) -> list[Failure]:
        first_failures = [first for first, _ in self._distinct([(first, first) for first in first_failures])]
        budget, pairs = Budget(), []
        # A compiler's fault often needs an earlier call, and the program can only shrink if that call comes along.
        remembers = any(first.case.call.program.nodes[1:] for first in first_failures)
        for first in first_failures:
            history = self._needed_history(first) if remembers else []
            remembers = bool(history)
            shrinker = Shrinker(self.judge, self.generator, budget, first.case, first.observed, history)
            if not first.case.call.invalid:
                shrinker.run(self.passing)
            pairs.append((first, replace(first, case=shrinker.case, observed=shrinker.observed)))
        pairs = self._distinct(pairs)
        can_share = self._can_share_a_process([shrunk.observed for _, shrunk in pairs])
        failures = [self._confirm(first, shrunk.observed, can_share) for first, shrunk in pairs]
        # A faulty kernel may have damaged its process, which must not cost another cell.
        self.judge.client.restart()
        return failures

    def as_found(self, first: FirstFailure) -> Failure:
        """Confirmed, and not shrunk."""
        failure = self._confirm(first, first.observed)
        self.judge.client.restart()
        return failure

    def _distinct(self, pairs: Sequence[tuple[FirstFailure, FirstFailure]]) -> list[tuple[FirstFailure, FirstFailure]]:
        """Without those that repeat another's fault in a call that merely holds an unusual value.

        Each pair is a first failure and its simplest form so far.
        """
        found = {pair[1].observed.miss.kind: pair for pair in pairs if not pair[1].is_classed_by_call}
        for first, simplest in pairs:
            if simplest.is_classed_by_call:
                plainer = self._with_ordinary_values(simplest)
                kind = plainer.observed.miss.kind
                if plainer is simplest:
                    found.setdefault(kind, (first, simplest))
                elif all(kind[:2] != other[:2] for other in (*found, *self.known)):
                    found[kind] = plainer, plainer
        return sorted(found.values(), key=lambda pair: importance(pair[1].observed.miss.kind))

    def _with_ordinary_values(self, first: FirstFailure) -> FirstFailure:
        """In the plainest class of input in which it still fails."""
        own = INPUT_CLASSES.index(first.observed.miss.kind.inputs)
        for first_class in range(LARGE, own + 1):
            with np.errstate(all="ignore"):
                case = replace(first.case, inputs=tuple(made_ordinary(x, first_class) for x in first.case.inputs))
                if not self.generator.admits(case):
                    continue
            (seen,) = self.judge.observe([case.call])
            for miss in self.judge.verdict(case.call, seen, lambda kind: kind.inputs in INPUT_CLASSES[:own]).misses:
                return FirstFailure(ObservedFailure([case.call], seen, miss), case, first.number)
        return first

    def _can_share_a_process(self, observed_failures: Sequence[ObservedFailure]) -> bool:
        """Whether none needs another's call, which two processes show if they run them in opposite orders."""
        judge = self.judge
        has_hang = any(x.seen.status == "timeout" for x in observed_failures)
        if len(observed_failures) < 3 or judge.kernel.compilations or has_hang:
            return False
        for order in (observed_failures, reversed(observed_failures)):
            judge.client.restart()
            if not all(judge.sight(each.calls, each.miss.kind, confirm=False) for each in order):
                return False
        return True

    def _confirm(self, first: FirstFailure, shrunk: ObservedFailure, can_share: bool = False) -> Failure:
        """In a fresh process, as a reproducer has: any earlier call may be what brings a failure out."""
        kind, judge = shrunk.miss.kind, self.judge
        if not can_share:
            judge.client.restart()
        if kind.check == "timeout":
            if shrunk is not first.observed and self.passing:
                judge.observe([self.passing.call])
                return judge.failure(judge.sight(shrunk.calls, kind, limit=judge.client.timeout) or first.observed)
            return judge.failure(first.observed)
        candidates = [shrunk] if shrunk is first.observed else [shrunk, first.observed]
        for observed in candidates:
            if observed is not shrunk:
                judge.client.restart()
            size = max(operand.values.size for operand in observed.calls[-1].operands)
            repeats = 2 if kind.check == "crash" else max(2, min(_REPEATS, _REPEATED_ELEMENTS // max(size, 1)))
            again: list[ObservedFailure | None] = []
            # One hit and one miss settle it, and each further miss could be a hang that an exception left behind.
            while len(again) < repeats and (all(again) or not any(again)):
                again.append(judge.sight(observed.calls, kind, confirm=False))
            seen = next(filter(None, again), None)
            if seen and (misses := judge.verdict(seen.calls[-1], seen.seen, kind.__eq__).misses):
                return judge.failure(ObservedFailure(seen.calls, seen.seen, misses[0]), intermittent=not all(again))
        if found := self._search(first):
            return judge.failure(found[1])
        failure = judge.failure(first.observed, intermittent=True)
        failure.unconfirmed = True
        return failure

    def _needed_history(self, first: FirstFailure) -> list[Case]:
        if first.observed.miss.kind.check == "timeout":
            return []
        self.judge.client.restart()
        found = not self.judge.sight([first.case.call], first.observed.miss.kind) and self._search(first)
        return found[0] if found else []

    def _search(self, first: FirstFailure) -> tuple[list[Case], ObservedFailure] | None:
        if self.searches_left <= 0:
            return None
        for history in self._histories(first):
            self.judge.client.restart()
            if seen := self.judge.sight([case.call for case in (*history, first.case)], first.observed.miss.kind):
                return history, seen
        self.searches_left -= 1
        return None

    def _histories(self, first: FirstFailure) -> Iterator[list[Case]]:
        """Earlier calls that the failure may depend on, the fewest first."""
        while len(self._earlier_cases) < first.number:
            # A copy, without the accepted sets that the case has cached.
            self._earlier_cases.append(replace(next(self._later_cases)))
        earlier, case = self._earlier_cases[: first.number], first.case
        alike = [each for each in earlier if [x.shape for x in each.inputs] == [x.shape for x in case.inputs]]
        same = [each for each in earlier if _program_of(each) == _program_of(case)]
        tried = set()
        # Whether a call gets the address of an earlier one is luck, unless that came just before in the same layout.
        in_its_arrays = [
            replace(case, inputs=each.inputs).settled() for each in alike if _dtypes(each) == _dtypes(case)
        ]
        refilled = [[each] for each in (*in_its_arrays[:1], *in_its_arrays[1:][-1:]) if self.generator.admits(each)]
        single_calls = *refilled, earlier[-1:], same[:1], alike[:1], alike[-1:], earlier[:1]
        for history in (*single_calls, same[:3], earlier[-8:], earlier):
            identity = tuple(map(id, history))
            if history and identity not in tried and sum(each.elements for each in history) <= _HISTORY_ELEMENTS:
                tried.add(identity)
                yield history


def _program_of(case: Case) -> str:
    """What decides which compiled program a case calls."""
    return repr((case.attrs, case.scalar, _dtypes(case)))


def _dtypes(case: Case) -> list[object]:
    return [x.dtype for x in case.inputs]
