"""From the first sight of a failure to one that a fresh process reproduces."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...oracle.classes import INPUT_CLASSES, LARGE, is_from_class, made_ordinary
from ...oracle.comparison import Kind, importance
from ...oracle.severity import has_edge, is_edge
from ...spec.dtypes import Array
from ...spec.severities import rank, reaches
from ..checking.judge import Judge, ObservedFailure, Wanted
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
    def kind(self) -> Kind:
        return self.observed.miss.kind

    @property
    def is_classed_by_call(self) -> bool:
        return self.observed.miss.is_classed_by_call and self.observed.miss.kind.inputs in INPUT_CLASSES


Pair = tuple[FirstFailure, FirstFailure]
"""A first failure, and its simplest form so far."""


def _worst_of(pairs: Sequence[Pair]) -> list[Pair]:
    """One for each check and result, and only the first few of those. They are sorted already."""
    found: dict[object, Pair] = {}
    for pair in pairs:
        miss = pair[1].observed.miss
        found.setdefault(("value" if miss.kind.check == "noise" else miss.kind.check, miss.slot), pair)
    return list(found.values())[:_MOST_OF_THE_WORST]


class Investigator:
    def __init__(
        self,
        judge: Judge,
        generator: CaseGenerator,
        all_cases: Callable[[], Iterator[Case]],
        passing: Case | None,
        known: Collection[Kind] = (),
        is_brief: bool = False,
    ) -> None:
        self.is_brief = is_brief
        self.judge, self.generator, self.passing, self.known = judge, generator, passing, known
        self.searches_left = _HISTORY_SEARCHES
        self._later_cases, self._earlier_cases = all_cases(), list[Case]()

    def failures(self, first_failures: Sequence[FirstFailure]) -> list[Failure]:
        distinct = self._distinct([(first, first) for first in first_failures])
        first_failures = [first for first, _ in (_worst_of(distinct) if self.is_brief else distinct)]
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

    def _distinct(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The worst of each name, without those that repeat another in a call that merely holds an odd value."""
        found: dict[object, Pair] = {}
        for first, simplest in sorted(pairs, key=lambda x: (x[1].is_classed_by_call, rank(x[1].kind.severity))):
            kinds = [*(each.kind for _, each in found.values()), *self.known]
            at_worst = simplest.kind._replace(severity="serious")
            if any(map(simplest.kind.is_shown_by, kinds)) and _is_covered(at_worst, kinds):
                continue  # No other values could make it news.
            plainer = self._with_ordinary_values(simplest) if simplest.is_classed_by_call else simplest
            is_of_one_element = simplest.case.spec.is_pointwise(simplest.case.dtype) and simplest.kind.check == "value"
            if not is_of_one_element or all(kind.severity == "edge" for kind in kinds):
                plainer = self._without_edges(plainer)
            if plainer is not simplest and not _is_covered(plainer.kind, kinds):
                _keep(found, (plainer, plainer))
            if plainer is simplest or (is_of_one_element and not simplest.is_classed_by_call):
                _keep(found, (first, simplest))
        return sorted(found.values(), key=lambda pair: importance(pair[1].kind))

    def _without_edges(self, first: FirstFailure) -> FirstFailure:
        """A failure is one of the edges only if it goes away with them."""
        kind, case = first.kind, first.case
        if kind.severity != "edge" or kind.check == "zero_sign" or case.call.invalid or not has_edge(case.inputs):
            return first
        return self._failing_without(first, is_edge, lambda x: x.check == kind.check and x.severity != "edge") or first

    def _with_ordinary_values(self, first: FirstFailure) -> FirstFailure:
        """In the plainest class of input in which it still fails."""
        own = INPUT_CLASSES.index(first.kind.inputs)
        for first_class in range(LARGE, own + 1):
            is_unusual = partial(is_from_class, first_class)
            if plainer := self._failing_without(first, is_unusual, lambda kind: kind.inputs in INPUT_CLASSES[:own]):
                return plainer
        return first

    def _failing_without(
        self, first: FirstFailure, is_unusual: Callable[[Array], Array], wanted: Wanted
    ) -> FirstFailure | None:
        """The same call with its unusual values made ordinary, if that fails too."""
        with np.errstate(all="ignore"):
            case = replace(first.case, inputs=tuple(made_ordinary(x, is_unusual) for x in first.case.inputs)).settled()
            if not self.generator.admits(case):
                return None
        (seen,) = self.judge.observe([case.call])
        misses = self.judge.verdict(case.call, seen, wanted).misses
        return FirstFailure(ObservedFailure([case.call], seen, misses[0]), case, first.number) if misses else None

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
        kind, judge = shrunk.miss.kind._replace(severity=None), self.judge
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
            if seen and (misses := judge.verdict(seen.calls[-1], seen.seen, kind.is_shown_by).misses):
                return judge.failure(ObservedFailure(seen.calls, seen.seen, misses[0]), intermittent=not all(again))
        if found := self._search(first):
            return judge.failure(found[1])
        failure = judge.failure(first.observed, intermittent=True)
        failure.unconfirmed = True
        return failure

    def _needed_history(self, first: FirstFailure) -> list[Case]:
        if first.kind.check == "timeout":
            return []
        self.judge.client.restart()
        found = not self.judge.sight([first.case.call], first.kind) and self._search(first)
        return found[0] if found else []

    def _search(self, first: FirstFailure) -> tuple[list[Case], ObservedFailure] | None:
        if self.searches_left <= 0:
            return None
        for history in self._histories(first):
            self.judge.client.restart()
            if seen := self.judge.sight([case.call for case in (*history, first.case)], first.kind):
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


def _keep(found: dict[object, Pair], pair: Pair) -> None:
    kind = pair[1].kind
    if kind.name not in found or not kind.is_shown_by(found[kind.name][1].kind):
        found[kind.name] = pair


def _is_covered(kind: Kind, others: Iterable[Kind]) -> bool:
    """Whether another that is no milder agrees with it in its check and class."""
    return any(other[:2] == kind[:2] and reaches(other.severity, kind.severity) for other in others)


def _program_of(case: Case) -> str:
    """What decides which compiled program a case calls."""
    return repr((case.attrs, case.scalar, _dtypes(case)))


def _dtypes(case: Case) -> list[object]:
    return [x.dtype for x in case.inputs]
