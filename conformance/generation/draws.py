"""Random choices from one source of numbers, which a seed or Hypothesis supplies."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def weighted(counts: Mapping[T, int]) -> list[T]:
    """Options to pick from, each listed that many times."""
    return [option for option, count in counts.items() for _ in range(count)]


class Draws:
    """A smaller number, which Hypothesis tries first, gives a simpler choice."""

    def __init__(self, unit: Callable[[], float]) -> None:
        self.unit = unit
        """A number from 0 to under 1."""

    def pick(self, options: Sequence[T]) -> T:
        """They are listed simplest first, and one that is listed twice comes twice as often."""
        return options[int(self.unit() * len(options))]

    def chance(self, probability: float) -> bool:
        return self.unit() >= 1 - probability

    def spread(self, low: float, high: float) -> float:
        """As often in each octave."""
        return low * (high / low) ** self.unit()

    def some(self, options: Sequence[T], count: int) -> list[T]:
        """Up to `count` different ones."""
        chosen: list[T] = []
        while len(chosen) < count and (options := [each for each in options if each not in chosen]):
            chosen.append(self.pick(options))
        return chosen
