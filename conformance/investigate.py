"""From the first sight of a failure to one that a fresh process reproduces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ..backends.calls import Call
from ..oracle.comparison import BANDS, INPUT_CLASSES, Kind
from .generation.case import Case, Recipe
from .generation.maker import Maker
from .judge import Judge, Sighting
from .results import Failure
from .shrink import Budget, Shrinker

_REPEATS = 12
_REPEATED_ELEMENTS = 1 << 20
_HISTORY_ELEMENTS = 1 << 21
_HISTORY_SEARCHES = 3
"""Per cell, since each takes several fresh processes."""


@dataclass(frozen=True)
class Lead:
    sighting: Sighting
    case: Case
    recipe: Recipe | None
    number: int
    """How many of the cell's cases came before it."""


def importance(kind: Kind) -> tuple[int, int, int]:
    """Sorts what is most worth a person's time first."""
    if kind.check != "value":
        return {"crash": 0, "timeout": 0, "zero_sign": 3}.get(kind.check, 2), bool(kind.inputs), 0
    bands = [BANDS[at] for at in (2, 3, 1, 0)]
    return 1, INPUT_CLASSES.index(kind.inputs), bands.index(kind.band)


class Investigator:
    def __init__(
        self, judge: Judge, maker: Maker, all_cases: Callable[[], Iterator[Case]], passing: Case | None
    ) -> None:
        self.judge, self.maker, self.all_cases, self.passing = judge, maker, all_cases, passing
        self.searches_left = _HISTORY_SEARCHES

    def failures(self, leads: Sequence[Lead]) -> list[Failure]:
        leads = sorted(leads, key=lambda lead: importance(lead.sighting.miss.kind))
        budget = Budget()
        shrinkers = [Shrinker(self.judge, self.maker, budget, lead.case, lead.sighting) for lead in leads]
        for lead, shrinker in zip(leads, shrinkers, strict=True):
            shrinker.run(lead.recipe, self.passing)
        self.judge.client.restart()
        failures = [self._confirm(lead, shrinker.sighting) for lead, shrinker in zip(leads, shrinkers, strict=True)]
        # A faulty kernel may have damaged its process, which must not cost another cell.
        self.judge.client.restart()
        return failures

    def _confirm(self, lead: Lead, shrunk: Sighting) -> Failure:
        kind, judge = shrunk.miss.kind, self.judge
        if kind.check == "timeout":
            if shrunk is not lead.sighting and self.passing:
                judge.observe([self.passing.call])
                return judge.failure(judge.sight(shrunk.calls, kind, limit=judge.client.timeout) or lead.sighting)
            return judge.failure(lead.sighting)
        for sighting in [shrunk] if shrunk is lead.sighting else [shrunk, lead.sighting]:
            size = max(operand.values.size for operand in sighting.calls[-1].operands)
            repeats = 2 if kind.check == "crash" else max(2, min(_REPEATS, _REPEATED_ELEMENTS // max(size, 1)))
            again = [judge.sight(sighting.calls, kind, confirm=False) for _ in range(repeats)]
            seen = next(filter(None, again), None)
            if seen and (misses := judge.verdict(seen.calls[-1], seen.seen, kind.__eq__).misses):
                return judge.failure(Sighting(seen.calls, seen.seen, misses[0]), intermittent=not all(again))
        self.searches_left -= 1
        for history in self._histories(lead) if self.searches_left >= 0 else ():
            judge.client.restart()
            if seen := judge.sight([*history, lead.case.call], kind):
                return judge.failure(seen)
        return judge.failure(lead.sighting, intermittent=True)

    def _histories(self, lead: Lead) -> Iterator[list[Call]]:
        """Earlier calls that the failure may depend on, the fewest first."""
        shapes = [x.shape for x in lead.case.inputs]
        earlier = list(islice(self.all_cases(), lead.number))
        alike = [case for case in earlier if [x.shape for x in case.inputs] == shapes]
        tried = set()
        for history in (earlier[-1:], alike[:1], alike[-1:], earlier[:1], earlier[-8:], earlier):
            identity = tuple(map(id, history))
            if history and identity not in tried and sum(case.elements for case in history) <= _HISTORY_ELEMENTS:
                tried.add(identity)
                yield [case.call for case in history]
