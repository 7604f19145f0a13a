"""From the first sight of a failure to one that a fresh process reproduces."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...oracle.classes import INPUT_CLASSES, LARGE, made_ordinary
from ...oracle.comparison import BANDS, Kind
from ..checking.judge import Judge, Sighting
from ..generation.case import Case, Recipe
from ..generation.generator import Maker
from ..results.model import Failure
from .shrink import Budget, Shrinker

_REPEATS = 12
_REPEATED_ELEMENTS = 1 << 20
_HISTORY_ELEMENTS = 1 << 21
_HISTORY_SEARCHES = 3
"""Per cell, not counting those that succeed, since each takes several fresh processes."""


@dataclass(frozen=True)
class Lead:
    sighting: Sighting
    case: Case
    recipe: Recipe | None
    number: int
    """How many of the cell's cases came before it."""

    @property
    def is_classed_by_call(self) -> bool:
        return self.sighting.miss.is_classed_by_call and self.sighting.miss.kind.inputs in INPUT_CLASSES


def importance(kind: Kind) -> tuple[int, int, int]:
    """Sorts what is most worth a person's time first."""
    if kind.check != "value" or not kind.band:
        return {"crash": 0, "timeout": 0, "value": 1, "zero_sign": 3}.get(kind.check, 2), bool(kind.inputs), 0
    bands = [BANDS[at] for at in (2, 3, 1, 0)]
    return 1, INPUT_CLASSES.index(kind.inputs), bands.index(kind.band)


class Investigator:
    def __init__(
        self,
        judge: Judge,
        maker: Maker,
        all_cases: Callable[[], Iterator[Case]],
        passing: Case | None,
        known: Collection[Kind] = (),
    ) -> None:
        self.judge, self.maker, self.passing, self.known = judge, maker, passing, known
        self.searches_left = _HISTORY_SEARCHES
        self._later_cases, self._earlier_cases = all_cases(), list[Case]()

    def failures(self, leads: Sequence[Lead]) -> list[Failure]:
        leads = [lead for lead, _ in self._distinct([(lead, lead) for lead in leads])]
        budget, pairs = Budget(), []
        # A compiler's fault often needs an earlier call, and the program can only shrink if that call comes along.
        remembers = bool(self.judge.spec.formula)
        for lead in leads:
            history = self._needed_history(lead) if remembers else []
            remembers = bool(history)
            shrinker = Shrinker(self.judge, self.maker, budget, lead.case, lead.sighting, history)
            if not lead.case.call.invalid:
                shrinker.run(lead.recipe, self.passing)
            pairs.append((lead, replace(lead, case=shrinker.case, sighting=shrinker.sighting)))
        pairs = self._distinct(pairs)
        can_share = self._can_share_a_process([shrunk.sighting for _, shrunk in pairs])
        failures = [self._confirm(lead, shrunk.sighting, can_share) for lead, shrunk in pairs]
        # A faulty kernel may have damaged its process, which must not cost another cell.
        self.judge.client.restart()
        return failures

    def as_found(self, lead: Lead) -> Failure:
        """Confirmed, and not shrunk."""
        failure = self._confirm(lead, lead.sighting)
        self.judge.client.restart()
        return failure

    def _distinct(self, pairs: Sequence[tuple[Lead, Lead]]) -> list[tuple[Lead, Lead]]:
        """Without those that repeat another's fault in a call that merely holds an unusual value.

        Each pair is a lead and its simplest form so far.
        """
        found = {pair[1].sighting.miss.kind: pair for pair in pairs if not pair[1].is_classed_by_call}
        for lead, simplest in pairs:
            if simplest.is_classed_by_call:
                plainer = self._with_ordinary_values(simplest)
                kind = plainer.sighting.miss.kind
                if plainer is simplest:
                    found.setdefault(kind, (lead, simplest))
                elif all(kind[:2] != other[:2] for other in (*found, *self.known)):
                    found[kind] = plainer, plainer
        return sorted(found.values(), key=lambda pair: importance(pair[1].sighting.miss.kind))

    def _with_ordinary_values(self, lead: Lead) -> Lead:
        """In the plainest class of input in which it still fails."""
        own = INPUT_CLASSES.index(lead.sighting.miss.kind.inputs)
        for first_class in range(LARGE, own + 1):
            with np.errstate(all="ignore"):
                case = replace(lead.case, inputs=tuple(made_ordinary(x, first_class) for x in lead.case.inputs))
                if not self.maker.admits(case):
                    continue
            (seen,) = self.judge.observe([case.call])
            for miss in self.judge.verdict(case.call, seen, lambda kind: kind.inputs in INPUT_CLASSES[:own]).misses:
                return Lead(Sighting([case.call], seen, miss), case, None, lead.number)
        return lead

    def _can_share_a_process(self, sightings: Sequence[Sighting]) -> bool:
        """Whether none needs another's call, which two processes show if they run them in opposite orders."""
        judge = self.judge
        if len(sightings) < 3 or judge.kernel.compilations or any(x.seen.status == "timeout" for x in sightings):
            return False
        for order in (sightings, reversed(sightings)):
            judge.client.restart()
            if not all(judge.sight(each.calls, each.miss.kind, confirm=False) for each in order):
                return False
        return True

    def _confirm(self, lead: Lead, shrunk: Sighting, can_share: bool = False) -> Failure:
        """In a fresh process, as a reproducer has: any earlier call may be what brings a failure out."""
        kind, judge = shrunk.miss.kind, self.judge
        if not can_share:
            judge.client.restart()
        if kind.check == "timeout":
            if shrunk is not lead.sighting and self.passing:
                judge.observe([self.passing.call])
                return judge.failure(judge.sight(shrunk.calls, kind, limit=judge.client.timeout) or lead.sighting)
            return judge.failure(lead.sighting)
        for sighting in [shrunk] if shrunk is lead.sighting else [shrunk, lead.sighting]:
            if sighting is not shrunk:
                judge.client.restart()
            size = max(operand.values.size for operand in sighting.calls[-1].operands)
            repeats = 2 if kind.check == "crash" else max(2, min(_REPEATS, _REPEATED_ELEMENTS // max(size, 1)))
            again: list[Sighting | None] = []
            # One hit and one miss settle it, and each further miss could be a hang that an exception left behind.
            while len(again) < repeats and (all(again) or not any(again)):
                again.append(judge.sight(sighting.calls, kind, confirm=False))
            seen = next(filter(None, again), None)
            if seen and (misses := judge.verdict(seen.calls[-1], seen.seen, kind.__eq__).misses):
                return judge.failure(Sighting(seen.calls, seen.seen, misses[0]), intermittent=not all(again))
        if found := self._search(lead):
            return judge.failure(found[1])
        failure = judge.failure(lead.sighting, intermittent=True)
        failure.unconfirmed = True
        return failure

    def _needed_history(self, lead: Lead) -> list[Case]:
        if lead.sighting.miss.kind.check == "timeout":
            return []
        self.judge.client.restart()
        found = not self.judge.sight([lead.case.call], lead.sighting.miss.kind) and self._search(lead)
        return found[0] if found else []

    def _search(self, lead: Lead) -> tuple[list[Case], Sighting] | None:
        for history in self._histories(lead) if self.searches_left > 0 else ():
            self.judge.client.restart()
            if seen := self.judge.sight([case.call for case in (*history, lead.case)], lead.sighting.miss.kind):
                return history, seen
        self.searches_left -= 1
        return None

    def _histories(self, lead: Lead) -> Iterator[list[Case]]:
        """Earlier calls that the failure may depend on, the fewest first."""
        while len(self._earlier_cases) < lead.number:
            # A copy, without the accepted sets that the case has cached.
            self._earlier_cases.append(replace(next(self._later_cases)))
        earlier, case = self._earlier_cases[: lead.number], lead.case
        alike = [each for each in earlier if [x.shape for x in each.inputs] == [x.shape for x in case.inputs]]
        same = [each for each in earlier if _program_of(each) == _program_of(case)]
        tried = set()
        # Whether a call gets the address of an earlier one is luck, unless that came just before in the same layout.
        in_its_arrays = [
            replace(case, inputs=each.inputs).settled() for each in alike if _dtypes(each) == _dtypes(case)
        ]
        refilled = [[each] for each in (*in_its_arrays[:1], *in_its_arrays[1:][-1:]) if self.maker.admits(each)]
        for history in (
            *refilled,
            earlier[-1:],
            same[:1],
            alike[:1],
            alike[-1:],
            earlier[:1],
            same[:3],
            earlier[-8:],
            earlier,
        ):
            identity = tuple(map(id, history))
            if history and identity not in tried and sum(each.elements for each in history) <= _HISTORY_ELEMENTS:
                tried.add(identity)
                yield history


def _program_of(case: Case) -> str:
    """What decides which compiled program a case calls."""
    return repr((case.attrs, case.scalar, _dtypes(case)))


def _dtypes(case: Case) -> list[object]:
    return [x.dtype for x in case.inputs]
