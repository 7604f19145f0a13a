"""Chooses lengths for a formula's dimensions."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from ....spec.formulas.formula import Formula
from ....spec.formulas.operands import BATCH, names_in
from ..generator import BULKY_FROM, LENGTHS, CaseGenerator, Pick
from .sizes import size_of, volume


class Lengths:
    def __init__(self, formula: Formula, generator: CaseGenerator) -> None:
        self.formula, self.generator = formula, generator
        written = (dim for operand in formula.operands for dim in reversed(operand.dims))
        ordered = [
            *(name for dim in written for name in ([BATCH] if dim == BATCH else names_in(dim))),
            *formula.dimensions,
        ]
        self.names = [name for name in dict.fromkeys(ordered) if name in formula.dimensions]
        """The first operand's last axis comes first: kernels are usually vectorized along it."""

    def small(self) -> dict[str, Any]:
        """Short lengths that differ."""
        lengths = cycle(self.generator.rng.permutation([2, 3, 4, 5, 6][: max(3, len(self.names))]).tolist())
        return {name: size_of(name, next(lengths)) for name in self.names}

    def along(self, name: str, length: int, others: int = 3) -> dict[str, Any]:
        """One dimension of this length; the rest together are about `others` long."""
        rest, pick = [each for each in self.names if each != name], self.generator.pick
        chosen = dict.fromkeys(rest, 1) | ({pick(rest): pick((others, min(others, 2)))} if rest else {})
        return {each: size_of(each, n) for each, n in (chosen | {name: length}).items()}

    def spread(self, total: int, rank: int | None = None, but: Mapping[str, int] | None = None) -> dict[str, Any]:
        """About `total` elements, shared out over all the axes. The first operand gets `rank` if it can."""
        but, named = but or {}, [name for name in self.names if name != BATCH]
        fixed = next((len(x.dims) - 1 for x in self.formula.operands if BATCH in x.dims), None)
        fewest = int(bool(but) or not named)
        batch_rank = 0 if fixed is None else max((rank or self.generator.pick((1, 2, 2, 3))) - fixed, fewest)
        free = [name for name in named if name not in but]
        count = len(free) + batch_rank
        lengths = list(self.generator.bulky_shape(total, count)) if count and total > 1 else [1] * count
        chosen: dict[str, Any] = {name: lengths.pop() for name in free}
        chosen |= {} if fixed is None else {BATCH: tuple(lengths)}
        return chosen | {name: size_of(name, n) for name, n in but.items()}

    def drawn(self, pick: Pick, most: int) -> dict[str, Any]:
        if most > BULKY_FROM:
            return self.spread(most)
        sizes: dict[str, Any] = {}
        for name in self.names:
            room = max(most // volume(sizes), 1)
            is_batch = name == BATCH
            sizes[name] = (
                self.generator.draw_shape(pick, room, (1, 0, 2, 3))
                if is_batch
                else pick([n for n in LENGTHS if n <= room])
            )
        return sizes
