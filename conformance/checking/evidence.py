"""Whether a kernel was judged on enough for a pass to mean something."""

from collections import Counter
from dataclasses import dataclass, field

from ...oracle.comparison import proves_too_little
from ...spec.shapes import show_shape

NO_MEMORY = "there was not enough memory"
_LONGEST_REASON = 120


@dataclass
class Evidence:
    """Of one kernel in one cell. Cases count only if they are valid and have an element."""

    kernel: str
    ran: int = 0
    declined: Counter[str] = field(default_factory=Counter)
    """By the kernel's reason."""
    no_memory: int = 0
    shapes_with_no_memory: set[tuple[int, ...]] = field(default_factory=set)
    """Of those that the user asked for."""
    made: int = 0
    unmade: int = 0
    """Cases for which no values were found that the contract gives a result."""
    judged: int = 0
    """Result elements."""
    decisive: int = 0

    @property
    def is_all_declined(self) -> bool:
        return bool(self.declined.total()) and not (self.ran or self.no_memory)

    def shortfall(self, has_failures: bool) -> str:
        """Why it is too little, and what to do; empty if it is enough."""
        for shape in sorted(self.shapes_with_no_memory):
            return f"{NO_MEMORY} for the shape {show_shape(shape)}; use a smaller one, or fewer jobs"
        declined = self.declined.total()
        offered = self.ran + declined + self.no_memory
        if proves_too_little(self.ran * self.made, offered * (self.made + self.unmade)) or (
            self.unmade and not offered
        ):
            return self._largest_loss(offered)
        if proves_too_little(self.decisive, max(self.judged, bool(self.ran and not has_failures))):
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
            'KERNELS, with "dtypes", "ranks", "contiguous", "multiple_of", "max_length" or "attrs", or its values '
            "in the domain of a spec that is like the op"
        )
