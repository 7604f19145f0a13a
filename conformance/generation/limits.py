"""Keeps shapes inside what a kernel declares."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from ...backends.protocol import MAX_SMALLEST, Kernel
from ...spec.dtypes import Shape


@dataclass(frozen=True)
class Limits:
    kernel: Kernel

    @cached_property
    def free(self) -> bool:
        return self.kernel.ranks is None and self.kernel.multiple_of == 1 and self.kernel.max_length is None

    def multiples(self, rank: int) -> Shape:
        declared = self.kernel.multiple_of
        return (declared,) * rank if isinstance(declared, int) else ((1,) * rank + tuple(declared))[len(declared) :]

    def takes_rank(self, rank: int) -> bool:
        if self.kernel.ranks is not None:
            return rank in self.kernel.ranks
        return rank > 0 or self.multiples(1) == (1,)

    def admits(self, shape: Shape) -> bool:
        return self.free or (self.takes_rank(len(shape)) and self.clamped(shape) == shape)

    def clamped(self, shape: Shape) -> Shape:
        """Each length rounded up to its multiple, and down to the limit."""
        longest = self.kernel.max_length or 2**62
        return tuple(
            min(-(-length // step), longest // step) * step
            for length, step in zip(shape, self.multiples(len(shape)), strict=True)
        )

    def nearest_rank(self, shape: Shape, lowest: int = 0) -> int | None:
        """Passes over ranks whose smallest array would dwarf `shape`, unless there is no other."""
        ranks = [rank for rank in range(lowest, 9) if self.takes_rank(rank)]
        room = max(4 * prod(shape), 4096)
        return min(
            ranks,
            key=lambda rank: (max(prod(self.multiples(rank)), room), abs(rank - len(shape))),
            default=None,
        )

    def fit(self, shape: Shape, lowest_rank: int = 0) -> Shape | None:
        """The admitted shape most like `shape`, and of about its size."""
        if len(shape) >= lowest_rank and self.admits(shape):
            return shape
        if (rank := self.nearest_rank(shape, lowest_rank)) is None:
            return None
        fitted = list(self.clamped(with_rank(shape, rank)))
        if rank > 1 and 0 < prod(fitted) < prod(shape):  # What a length limit cut off goes to another axis.
            fitted[fitted.index(min(fitted))] *= -(-prod(shape) // prod(fitted))
        while prod(self.clamped(tuple(fitted))) > max(2 * prod(shape), 1 << 17) and max(fitted) > 1:
            fitted[fitted.index(max(fitted))] //= 2
        result = self.clamped(tuple(fitted))
        return result if prod(filter(None, result)) <= max(4 * prod(shape), 4 * MAX_SMALLEST) else None


def with_rank(shape: Shape, rank: int) -> Shape:
    """Merges leading axes, or adds short ones that vary with the size."""
    if len(shape) >= rank:
        keep = len(shape) - rank + 1
        return (prod(shape[:keep]), *shape[keep:]) if rank else ()
    added = rank - len(shape)
    return (*(1,) * (added - 1), 1 + prod(shape) % 3 * (prod(shape) < 1 << 14), *shape)
