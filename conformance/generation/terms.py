"""Operands that make a sum of computed terms exact in any order, so that one wrong term shows at any length.

The oracle evaluates the terms on a pool of small whole operands. Long arrays are then drawn from that pool.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...oracle.evaluation import Evaluation
from ...oracle.intervals.bounds import Bounds, Unjudged
from ...oracle.intervals.extents import Oversized
from ...spec.dtypes import Array, Shape
from ...spec.program import Node
from ...spec.shapes import reduced_axes
from .injection import from_rows, rows_and_length
from .sampling import sample

_SPARSE_TERMS = 6
RARE_LENGTH = 1 << 17
"""A cell has few rows this long, so each gets the data in which the most shows."""


@dataclass(frozen=True)
class TermPool:
    node: Node
    columns: Mapping[int, Array]
    """By position, for the inputs that have one element for each term."""
    terms: Array

    @staticmethod
    def of(evaluation: Evaluation, node: Node) -> "TermPool | None":
        run, inputs = evaluation.interpreter(forgets=False), evaluation.inputs
        try:
            run.run([Bounds.of(x) for x in inputs])
        except (Unjudged, Oversized):
            return None
        if not isinstance(terms := run.values.get(node.args[0]), Bounds) or terms.dtype.kind != "float":
            return None
        usable = np.flatnonzero(~terms.uncertain & np.isfinite(terms.low))
        columns = {at: x.ravel()[usable] for at, x in enumerate(inputs) if x.shape == terms.shape}
        values = terms.low.ravel()[usable]
        return TermPool(node, columns, values) if columns and values.any() else None

    def draw(self, shapes: Sequence[Shape], precision: int, rng: Generator) -> dict[int, Array]:
        """Terms that are all nonzero and cancel in pairs, or that are zero but for a few.

        `precision` is the accumulator's.
        """
        shape = shapes[min(self.columns)]
        try:
            axes = reduced_axes(dict(self.node.attrs).get("axis"), len(shape))
        except ValueError:
            return {}
        groups, length = rows_and_length(shape, axes)
        is_sparse = length < RARE_LENGTH and rng.random() < 0.15
        rows = self._sparse(groups, length, rng) if is_sparse else self._balanced(groups, length, precision, rng)
        chosen = from_rows(rows, shape, axes)
        return {at: np.array(column.take(chosen)) for at, column in self.columns.items() if shapes[at] == shape}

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
        return rows.take(rng.permutation(length), axis=1) if length < RARE_LENGTH and rng.random() < 0.4 else rows

    def _sparse(self, groups: int, length: int, rng: Generator) -> Array:
        sizes = np.abs(self.terms)
        rows = sample(np.flatnonzero(sizes == sizes.min()), rng, groups * length).reshape(groups, length)
        if length:
            # Of one sign, so that a mean of them is well conditioned.
            few = np.flatnonzero(self.terms * np.sign(self.terms[sizes.argmax()]) > 0)
            at = np.concatenate([[0, -1], rng.integers(0, length, _SPARSE_TERMS)])
            rows[:, at] = sample(few, rng, groups * at.size).reshape(groups, at.size)
        return rows
