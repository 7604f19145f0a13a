"""Whether a kernel was judged on enough for a pass to mean something."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

from ...oracle.comparison import proves_too_little
from ..results.model import SizeClass

NO_MEMORY = "there was not enough memory"
SIZE_CLASSES = (0, 1 << 10, 1 << 16)
"""The elements of a case's largest operand or result at which each starts."""
_FEWEST_RESULTS = 100
"""For a class of sizes to speak for a cell."""
_LONGEST_REASON = 120


def _is_undecided(counts: SizeClass) -> bool:
    """By the accepted sets, and by the noise test too."""
    return proves_too_little(counts.decisive, counts.judged) and not _is_heard(counts.noisy_decisive, counts.noisy)


def _is_heard(decisive: int, judged: int) -> bool:
    return judged >= _FEWEST_RESULTS and not proves_too_little(decisive, judged)


@dataclass
class Evidence:
    """Of one kernel in one cell. Cases count only if they are valid and have an element."""

    kernel: str
    ran: int = 0
    declined: Counter[str] = field(default_factory=Counter)
    """By the kernel's reason."""
    no_memory: int = 0
    shapes_with_no_memory: set[str] = field(default_factory=set)
    """Of those that the user asked for."""
    made: int = 0
    unmade: int = 0
    """Cases for which no values were found that the contract gives a result."""
    by_size: list[SizeClass] = field(default_factory=lambda: [SizeClass(smallest=n) for n in SIZE_CLASSES])
    plainest: SizeClass = field(default_factory=lambda: SizeClass(smallest=0))
    """Of the cases whose values all lie from 1 to 2."""

    def add(self, elements: int, judged: int, decisive: int, is_plainest: bool = False) -> None:
        """The result elements of a case of this size."""
        own = self.by_size[bisect_right(SIZE_CLASSES, elements) - 1]
        for counts in (own, self.plainest) if is_plainest else (own,):
            counts.judged += judged
            counts.decisive += decisive

    def add_noisy(self, elements: int, judged: int, decisive: int) -> None:
        own = self.by_size[bisect_right(SIZE_CLASSES, elements) - 1]
        own.noisy += judged
        own.noisy_decisive += decisive

    @property
    def judged(self) -> int:
        return sum(each.judged for each in self.by_size)

    @property
    def decisive(self) -> int:
        return sum(each.decisive for each in self.by_size)

    @property
    def undecided(self) -> str:
        """The sizes at which too few results were decisive, in words."""
        for counts, following in zip_longest(self.by_size, SIZE_CLASSES[1:]):
            if _is_undecided(counts):
                is_rest = all(_is_undecided(x) or not x.judged for x in self._from(counts))
                sizes = (
                    f"{counts.smallest:,} elements or more"
                    if is_rest
                    else f"{counts.smallest:,} to {following:,} elements"
                )
                return f"under half of the results were decisive in cases of {sizes}"
        return ""

    def _from(self, counts: SizeClass) -> list[SizeClass]:
        return self.by_size[self.by_size.index(counts) :]

    @property
    def is_all_declined(self) -> bool:
        return bool(self.declined.total()) and not (self.ran or self.no_memory)

    def shortfall(self, has_failures: bool) -> str:
        """Why it is too little, and what to do; empty if it is enough."""
        for shape in sorted(self.shapes_with_no_memory):
            return f"{NO_MEMORY} for the shape {shape}; use a smaller one, or fewer jobs"
        declined = self.declined.total()
        offered = self.ran + declined + self.no_memory
        if proves_too_little(self.ran * self.made, offered * (self.made + self.unmade)) or (
            self.unmade and not offered
        ):
            return self._largest_loss(offered)
        # Long sums can be loose on any data, and hard values at any size. They take nothing from what the other
        # cases proved, so if the smallest or the plainest ones are decisive, `undecided` says the rest.
        smallest = [each for each in self.by_size if each.judged >= _FEWEST_RESULTS][:1]
        easiest = (each for each in (*smallest, self.plainest) if each.judged >= _FEWEST_RESULTS)
        is_too_loose = all(map(_is_undecided, easiest))
        noisy, decisive = (sum(x.noisy for x in self.by_size), sum(x.noisy_decisive for x in self.by_size))
        is_too_loose &= not _is_heard(decisive, noisy)
        if is_too_loose and proves_too_little(self.decisive, max(self.judged, bool(self.ran and not has_failures))):
            return (
                f"only {self.decisive:,} of {self.judged:,} results had an accepted set narrow enough to prove anything"
            )
        return ""

    def _largest_loss(self, offered: int) -> str:
        declined, attempts = self.declined.total(), self.made + self.unmade
        if self.unmade * offered >= max(declined, self.no_memory) * attempts:
            return (
                f"no valid input was found for {self.unmade:,} of {attempts:,} cases; "
                "give the spec `edges` that lie inside its domain"
            )
        if self.no_memory > declined:
            return f"{NO_MEMORY} for {self.no_memory:,} of {offered:,} nonempty cases; use fewer jobs"
        reason = self.declined.most_common(1)[0][0][:_LONGEST_REASON] or "no reason given"
        return (
            f"{self.kernel} declined {declined:,} of {offered:,} nonempty cases ({reason}); declare what it takes in "
            'KERNELS, with "dtypes", "dims", "ranks", "contiguous", "multiple_of", "max_length" or "attrs", or its '
            "values in the domain of a spec that is like the op"
        )
