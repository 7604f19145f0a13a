"""Operands that make a formula's sum exact in any order, so that one wrong term shows at any length.

The oracle evaluates the summed terms on a pool of small whole operands. Long arrays are then drawn from that pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from numpy.random import Generator

from ....oracle.intervals.bounds import Bounds, Unjudged
from ....oracle.intervals.extents import Oversized
from ....spec.dtypes import FLOAT32, INT64, Array, Shape
from ....spec.formulas.operands import BATCH, INDEX
from ....spec.program import Node
from ....spec.shapes import reduced_axes
from ..sampling import sample
from .case import ProgramCase, ProgramRecipe, formula_of
from .growth import affordable
from .values import OperandSampler

TERM_DISTRIBUTIONS = ("balanced", "needles")
"""Terms that are all nonzero and cancel in pairs; and terms that are zero but for a few, at the ends too."""
_NEEDLES = 6
_POOL_SIZE = 512
_FLOAT16_PRECISION = 11


@dataclass(frozen=True)
class _Pool:
    node: Node
    positions: Sequence[int]
    """Of the operands that have one element for each term."""
    columns: Sequence[Array]
    terms: Array

    @staticmethod
    def of(case: ProgramCase, node: Node) -> "_Pool | None":
        run = case.evaluation.interpreter(forgets=False)
        try:
            run.run([Bounds.of(x) for x in case.inputs])
        except (Unjudged, Oversized):
            return None
        if not isinstance(terms := run.values.get(node.args[0]), Bounds) or terms.dtype.kind != "float":
            return None
        positions = [at for at, x in enumerate(case.inputs) if x.shape == terms.shape]
        usable = np.flatnonzero(~terms.uncertain & np.isfinite(terms.low))
        if not positions or not terms.low.ravel()[usable].any():
            return None
        return _Pool(node, positions, [case.inputs[at].ravel()[usable] for at in positions], terms.low.ravel()[usable])

    def draw(self, distribution: str, shape: Shape, precision: int, rng: Generator) -> list[Array] | None:
        """For the operands at `positions`. `precision` is the accumulator's."""
        try:
            axes = reduced_axes(dict(self.node.attrs).get("axis"), len(shape))
        except ValueError:
            return None
        order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
        length = prod(shape[axis] for axis in axes)
        groups = prod(shape) // max(length, 1)
        rows = (
            self._balanced(groups, length, precision, rng)
            if distribution == "balanced"
            else self._needles(groups, length, rng)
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


class ExactTerms:
    def __init__(self, operand_sampler: OperandSampler, names: Sequence[str], seed: int) -> None:
        """The pools are long in the first of the dimensions `names`."""
        self.operand_sampler, self.seed = operand_sampler, seed
        self.sizes = {name: (3,) if name == BATCH else 2 for name in names}
        self.sizes |= {name: (2, _POOL_SIZE) if name == BATCH else _POOL_SIZE for name in names[:1]}
        self._pools: dict[tuple[str, int], _Pool | None] = {}
        inputs = formula_of(operand_sampler.spec).inputs
        self._is_data = [not x.below and x.dtype != INDEX and x.form in ("tensor", "number") for x in inputs]

    def _pool(self, case: ProgramCase, node: Node) -> _Pool | None:
        sizes = affordable(case.spec, self.sizes, case.attrs)
        recipe = ProgramRecipe((), ("small",), attrs=case.attrs, sizes=sizes, count=1)
        if not (arrays := self.operand_sampler.operands(recipe, INT64, np.random.default_rng([self.seed, 5]))):
            return None
        largest = max(x.size for x in arrays)
        pairs = zip(arrays, self._is_data, strict=True)
        inputs = tuple(np.ones_like(x) if is_data and x.size < largest else x for x, is_data in pairs)
        return _Pool.of(replace(case, inputs=inputs), node)

    def inputs(self, case: ProgramCase, distribution: str, rng: Generator) -> list[Array]:
        """The case's, with those that give the terms of one of its sums redrawn, and the other data set to 1."""
        if not (nodes := formula_of(case.spec).sums(case.program)) or not case.elements:
            return list(case.inputs)
        key = repr(case.attrs), int(rng.random() * len(nodes))
        if key not in self._pools:
            self._pools[key] = self._pool(case, nodes[key[1]])
        is_narrow = case.relaxations.mode == "low_precision"
        precision = _FLOAT16_PRECISION if is_narrow else max(case.dtype.precision, FLOAT32.precision)
        pool = self._pools[key]
        if not pool or not (drawn := pool.draw(distribution, case.inputs[pool.positions[0]].shape, precision, rng)):
            return list(case.inputs)
        redrawn = {at: x for at, x in zip(pool.positions, drawn, strict=True) if x.shape == case.inputs[at].shape}
        return [
            redrawn.get(at, np.ones_like(x)) if is_data else x
            for at, (x, is_data) in enumerate(zip(case.inputs, self._is_data, strict=True))
        ]
