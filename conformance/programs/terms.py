"""Operands that make a formula's sum exact in any order, so that one wrong term shows at any length.

The oracle evaluates the summed terms on a pool of small whole operands. Long arrays are then drawn from that pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.random import Generator

from ...oracle.programs.bounds import Bounds, Unjudged
from ...spec.dtypes import Array, Shape
from ...spec.program import Node
from ...spec.shapes import reduced_axes
from ..generation.palette import sample
from .case import ProgramCase

TERM_MIXES = ("balanced", "needles")
"""Terms that are all nonzero and cancel in pairs; and terms that are zero but for a few, at the ends too."""
_NEEDLES = 6


@dataclass(frozen=True)
class TermPool:
    node: Node
    positions: Sequence[int]
    """Of the operands that have one element for each term."""
    columns: Sequence[Array]
    terms: Array

    @staticmethod
    def of(case: ProgramCase, node: Node) -> "TermPool | None":
        run = case.question.interpreter()
        try:
            run.run([Bounds.of(x) for x in case.inputs])
        except Unjudged:
            return None
        if not isinstance(terms := run.values.get(node.args[0]), Bounds) or terms.dtype.kind != "float":
            return None
        positions = [at for at, x in enumerate(case.inputs) if x.shape == terms.shape]
        usable = np.flatnonzero(~terms.uncertain & np.isfinite(terms.low))
        if not positions or not terms.low.ravel()[usable].any():
            return None
        return TermPool(
            node, positions, [case.inputs[at].ravel()[usable] for at in positions], terms.low.ravel()[usable]
        )

    def draw(self, mix: str, shape: Shape, precision: int, rng: Generator) -> list[Array] | None:
        """For the operands at `positions`. `precision` is the accumulator's."""
        try:
            axes = reduced_axes(dict(self.node.attrs).get("axis"), len(shape))
        except ValueError:
            return None
        order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
        length = prod(shape[axis] for axis in axes)
        groups = prod(shape) // max(length, 1)
        rows = (
            self._balanced(groups, length, precision, rng) if mix == "balanced" else self._needles(groups, length, rng)
        )
        chosen = rows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
        return [np.array(column.take(chosen), order="C") for column in self.columns]

    def _balanced(self, groups: int, length: int, precision: int, rng: Generator) -> Array:
        terms, half = self.terms, length // 2
        order = np.argsort(terms)
        opposite = order[np.minimum(np.searchsorted(terms[order], -terms), terms.size - 1)]
        usable = (terms > 0) & (terms[opposite] == -terms)
        if not usable.any():
            usable, opposite = terms != 0, np.arange(terms.size)
        smallest = np.abs(terms[usable]).min()
        firsts = np.flatnonzero(usable & (np.abs(terms) <= max(smallest, 2.0 ** (precision - 1) / max(half, 1))))
        climb = sample(firsts, rng, groups * half).reshape(groups, half)
        last = sample(firsts, rng, groups * (length % 2)).reshape(groups, length % 2)
        rows = np.concatenate([climb, opposite[np.roll(climb, half // 3, axis=1)], last], axis=1)
        # Unshuffled, the partial sums climb as high as they can, which a narrow accumulator cannot follow.
        return rows.take(rng.permutation(length), axis=1) if length < 1 << 17 and rng.random() < 0.4 else rows

    def _needles(self, groups: int, length: int, rng: Generator) -> Array:
        sizes = np.abs(self.terms)
        rows = sample(np.flatnonzero(sizes == sizes.min()), rng, groups * length).reshape(groups, length)
        if length:
            # Of one sign, so that a mean of them is well conditioned.
            needles = np.flatnonzero(self.terms * np.sign(self.terms[sizes.argmax()]) > 0)
            at = np.concatenate([[0, -1], rng.integers(0, length, _NEEDLES)])
            rows[:, at] = sample(needles, rng, groups * at.size).reshape(groups, at.size)
        return rows
