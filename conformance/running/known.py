"""What a baseline knows of one kernel in a cell, while that cell is checked again."""

from functools import partial

from ...oracle.comparison import Kind, importance
from ...oracle.intervals.bounds import Unjudged
from ..checking.judge import Judge, ObservedFailure
from ..generation.generator import CaseGenerator
from ..results.baseline import Entry
from ..results.model import FailingCases, Failure
from ..results.regression import failed_bits
from ..results.saved import load_call
from ..results.wording import title
from ..shrinking.investigate import FirstFailure

_SHOWN_WHOLE = 16
"""Elements up to which a case is as easy to read as any smaller one."""


def _is_like(old: Failure, kind: Kind) -> bool:
    return (old.check, old.band) == (kind.check, kind.band)


class KnownFailures:
    def __init__(self, judge: Judge, label: str, entry: Entry | None) -> None:
        self._judge, self._entry = judge, entry
        failures = entry.failures if entry else []
        self.failures = [x for x in failures if x.kernel == judge.kernel.name and not x.calls[-1].stretch]
        """Without those of large calls, which come after the cell's others."""
        self.replayed: dict[Kind, Failure] = {}
        self.observed_failures: list[ObservedFailure] = []
        """Of the replayed failures."""
        records = entry.failing if entry and not entry.is_race else ()
        self._record = next((each for each in records if each.kernel == label), None)
        self._failed = failed_bits(self._record) if self._record else -1
        self._suspect: FirstFailure | None = None

    def replay(self, generator: CaseGenerator) -> list[str]:
        """A failure that its saved input still shows needs no shrinking. Returns those that are now declined.

        It comes after the cases, so that a kernel with state meets those as it did when the baseline was made.
        """
        judge, declined = self._judge, []
        for old in self.failures:
            try:
                calls = [load_call(call, judge.spec, judge.relaxations) for call in old.calls]
            except Unjudged:  # The formula, or what the kernel declares, has changed since.
                continue
            if not all(map(generator.takes, calls)):
                continue
            if len(calls) > 1 or old is self.failures[0]:
                judge.client.restart()
            if (observed_failures := judge.replay(calls, old.intermittent, partial(_is_like, old))) is None:
                declined.append(title(old))
            for observed in observed_failures or ():
                failure = judge.failure(observed, old.intermittent)
                if old.covers(failure):
                    failure.known, failure.unconfirmed = old.known, old.unconfirmed
                    self.replayed[observed.miss.kind] = failure
                    self.observed_failures.append(observed)
        return declined

    def reason_for(self, failure: Failure) -> str:
        return self._entry.reason_for(failure) if self._entry else ""

    def passed(self, number: int) -> bool:
        """Whether the baseline's case of this number did. Only the end of a run shows that it is the same case."""
        return not self._failed >> number & 1

    def suspect(self, first: FirstFailure) -> None:
        """Keeps the clearest failure of such a case."""

        def rank(each: FirstFailure) -> tuple[object, ...]:
            severity, *rest = importance(each.kind)
            return severity, max(each.case.elements, _SHOWN_WHOLE), *rest

        if self._suspect is None or rank(first) < rank(self._suspect):
            self._suspect = first

    def regression(self, record: FailingCases) -> FirstFailure | None:
        """A case that passed and now fails, if this run had the baseline's cases."""
        return self._suspect if self._record and self._record.digest == record.digest else None
