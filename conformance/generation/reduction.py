"""Cases for reductions, searches and scans."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, Shape
from ...spec.shapes import reduced_axes
from .case import Case, Recipe
from .edges import edges, specials
from .generator import Dimension, Pick
from .layouts import RANK_4_TRAITS, TRAITS, Layout
from .op_generator import OpCaseGenerator
from .rows import PAIRED_ROWS, ROW_DISTRIBUTIONS, Rows
from .sampling import DISTRIBUTIONS

_LONG_DISTRIBUTIONS = ("cancelling", "cancelling", "cancelling", "lopsided", "spiked", "ones", "positive")


def axis_forms(rank: int) -> list[Any]:
    subsets = [axes for size in range(rank + 1) for axes in combinations(range(rank), size)]
    respelled = [tuple(axis - rank * (at % 2 == 0) for at, axis in enumerate(axes[::-1])) for axes in subsets[1:]]
    return [None, *range(rank), *range(-rank, 0), *subsets, *respelled]


class ReductionCaseGenerator(OpCaseGenerator):
    def recipe(self, shape: Shape, axis: Any, fill: str | Array, layout: Layout = (), **more: Any) -> Recipe:
        keepdims = more.pop("keepdims") if "keepdims" in more else self.rng.random() < 0.25
        if self.spec.shape != "reduce":  # These take one axis, and only a search can take them all as one.
            axis = next(iter(axis), None) if isinstance(axis, tuple) else axis
            axis = -1 if axis is None and self.spec.shape == "scan" else axis
        attrs = {"axis": axis, "keepdims": keepdims, "include_initial": keepdims}
        return Recipe((shape,), (fill,), (layout,), attrs, **more)

    def build(self, recipe: Recipe) -> Case | None:
        case = super().build(recipe)
        return None if case and self.spec.undefined(self.dtype, case.inputs, case.attrs) else case

    def decisive_twins(self, case: Case) -> list[Case]:
        """A fused mean of data that cancels has a wide set, and so has a variance of extreme or equal values."""
        (x,) = case.inputs
        if self.spec.combine == "variance":
            has_spread = x.size > prod(case.shape)  # The error bound of a lone term shrinks with its size.
            plainer = self.values("ordinary", x.shape, self.rng) if has_spread else np.zeros_like(x)
            return [case.with_input(0, plainer).settled()]
        if self.spec.combine in ("larger", "smaller") and self.kernel.mode == "low_precision":
            # Most of the range of float32 may become zero or infinite there.
            return [case.with_input(0, self.values("ordinary", x.shape, self.rng)).settled()]
        return [case.with_input(0, np.asarray(np.abs(x)))] if self.spec.combine == "mean" else []

    def battery(self) -> Iterator[Recipe]:
        yield from self._axes()
        yield from self._values()
        yield from self._layouts()
        yield from self._sizes()

    def _axes(self) -> Iterator[Recipe]:
        for shape in ((5,), (), (3, 4), (2, 3, 4)):
            for axis, keepdims in product(axis_forms(len(shape)), (False, True)):
                yield self.recipe(shape, axis, "cancelling", keepdims=keepdims)
        for shape in ((0,), (1,), (0, 3), (3, 0), (1, 4), (4, 1), (4, 4), (2, 0, 3), (0, 700), (3, 1, 3)):
            for axis in self.some(axis_forms(len(shape))[:8]):
                yield self.recipe(shape, axis, "cancelling")
        for shape in ((2, 3, 4, 5), (3, 3, 3, 3), (2, 3, 1, 2, 3), (2, 3, 2, 3, 2, 3)):
            for _ in self.some(range(8)):
                yield self.recipe(shape, self.pick(axis_forms(len(shape))), "cancelling")

    def _values(self) -> Iterator[Recipe]:
        for distribution in DISTRIBUTIONS + ROW_DISTRIBUTIONS:
            yield self.recipe((self.pick((2, 3, 9, 37)),), None, distribution)
            yield self.recipe((300, self.pick((2, 3, 5))), 1, distribution)
            yield self.recipe((self.pick((4, 19, 70)), 67), 0, distribution)
        values = edges(self.dtype)
        pairs = np.stack([np.repeat(values, values.size), np.tile(values, values.size)])
        yield self.recipe(pairs.shape, 0, pairs.reshape(-1))
        yield self.recipe(pairs.T.shape, -1, pairs.T.reshape(-1))
        yield self.recipe((values.size, 1), -1, values)
        few = specials(self.dtype)
        triples = np.array(list(product(few, repeat=3)), self.dtype.numpy)
        yield self.recipe(triples.shape, -1, triples.reshape(-1))
        for value, length in self.some(product(few, (1, 2, 67))):
            yield self.recipe((length,), None, np.array([value], self.dtype.numpy))
        for lengths in ((5, 7), (67, 259), (1031, 4099)):
            for plant in self.plants(0):
                yield self.recipe((self.pick(lengths),), self.pick((None, 0)), "counting", plant=plant)
        for length in (1100, *self.some([4200])) if self.dtype.is_inexact else ():
            yield self.recipe((PAIRED_ROWS, length), -1, "paired")
        if self.spec.shape == "search" and self.dtype.is_inexact:  # Zeros tie, though their bits do not.
            for shape, axis in (((4, 67), 1), ((4, 4201), 1), ((4201, 4), 0)):
                yield self.recipe(shape, axis, np.array([-0.0, 0, 0], self.dtype.numpy))

    def _layouts(self) -> Iterator[Recipe]:
        for trait, (shape, axis) in self.some(
            product(TRAITS, (((37,), None), ((5, 7), None), ((9, 33), 0), ((9, 33), 1), ((8, 64), 0), ((8, 64), 1)))
        ):
            yield self.recipe(shape, axis, "cancelling", (trait,))
        for trait in TRAITS:
            yield self.recipe((3, 4, 5), self.pick(axis_forms(3)), "cancelling", (trait,))
            yield self.recipe((3, 4, 5), self.pick(axis_forms(3)), "cancelling")
            if self.spec.shape == "search":  # The first of several winners is not the first in memory.
                yield self.recipe((19, 23), None, "lopsided", (trait,))
            for shape, axis in self.some((((300, 33), 0), ((33, 300), -1), ((67, 131), None))):
                yield self.recipe(shape, axis, "cancelling", (trait,))
            yield self.recipe(self.pick(((2500, 3), (3, 2500))), self.pick((0, 1, None)), "cancelling", (trait,))
        # Kernels sort and merge axes by their strides, and the result's axes must not follow.
        groups = combinations(range(4), 2 if self.spec.shape == "reduce" else 1)
        for axes, trait in product(groups, ("fortran", "rolled", *RANK_4_TRAITS)):
            yield self.recipe((2, 3, 4, 5), axes, "cancelling", (trait,))

    def _sizes(self) -> Iterator[Recipe]:
        for length in self.lengths():
            yield self.recipe((length,), self.pick((None, None, 0, -1)), "cancelling")
        for axis in (0, 1):
            for length in self.lengths(2**12):
                if length > 16 or self.rng.random() < 0.3:
                    other = self.pick((2, 3, 5, 17) if length > 300 else (3, 8, 33, 65))
                    shape = (length, other) if axis == 0 else (other, length)
                    yield self.recipe(
                        shape, axis if self.rng.random() < 0.75 else 1 - axis, self.pick(_LONG_DISTRIBUTIONS)
                    )
        for short in (8, *self.some([29])):  # Short rows go several to a block, and the last block is not full.
            yield self.recipe((1031, short), 1, "cancelling")
        long = self.beyond(2**16)
        for shape, axis in (((2, 4201), 1), ((4201, 2), 0)):  # A second stage has a starting value of its own.
            yield self.recipe(shape, axis, "ones")
        for distribution in ("cancelling", "ones", *self.some(("spiked", "positive", "lopsided"))):
            yield self.recipe((long,), None, distribution)
        for shape, axis in self.some(product(((long, 2), (2, long), (263, 251)), (0, 1))):
            yield self.recipe(shape, axis, "cancelling")
        for shape, axis in self.some(
            (((2, long, 1), 1), ((41, 43, 39), (0, 2)), ((41, 43, 39), 1), ((263, 251), None))
        ):
            yield self.recipe(shape, axis, "cancelling", self.pick(((), ("fortran",), ("reversed",), ("stepped",))))
        if self.spec.shape == "reduce":  # More terms than 16 bits can count, though no one axis has that many.
            yield self.recipe((263, 251), (0, 1), "cancelling")
        for few in (11, *self.some([27])):  # Too few long sums to fill a machine, so each is split.
            yield self.recipe((self.beyond(2**12), few), 0, "cancelling")
            yield self.recipe((few, self.beyond(2**12)), 1, "cancelling")
        # Long sums, many at a time, are where kernels tile both ways, and where a block takes a second row.
        tiled = [((4099, 67), 0), ((1031, 259), 0), ((263, 2051), 1), ((3, 1031, 35), 1), ((3, 35, 300), (0, 1))]
        for shape, axis in self.some([*tiled, *(((19, 270, 37), axis) for axis in self.pick(((0, 1), (1, 2))))]):
            yield self.recipe(shape, axis, "cancelling")
        for size in self.profile.longest:
            yield self.recipe((self.beyond(size),), None, "cancelling")

    def draw(self, pick: Pick, most: int) -> Recipe:
        shape = self.draw_shape(pick, most)
        axis = pick(axis_forms(len(shape)))
        distribution = pick(ROW_DISTRIBUTIONS[:1] * 8 + ROW_DISTRIBUTIONS + DISTRIBUTIONS[:8])
        return self.recipe(shape, axis, distribution, self.draw_layout(pick), keepdims=pick((False, True)))

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        for axis in (None, *range(len(shape))):
            yield self.recipe(shape, axis, "cancelling", layout)
        yield self.recipe(shape, -1 if shape else None, "ordinary", layout)

    def fit(self, recipe: Recipe) -> Recipe | None:
        axis = recipe.attrs.get("axis")
        axes = () if axis is None else axis if isinstance(axis, tuple) else (axis,)
        shape = self.limits.fit(recipe.shapes[0], max((max(a + 1, -a) for a in axes), default=0))
        if shape is None or len({a % len(shape) for a in axes}) < len(axes):
            return None
        return replace(recipe, shapes=(shape,))

    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]:
        (shape,), (fill,) = recipe.shapes, recipe.fills
        if not isinstance(fill, str) or fill not in (*ROW_DISTRIBUTIONS, "paired"):
            return [self.values(fill, shape, rng)]
        axes = reduced_axes(recipe.attrs.get("axis"), len(shape))
        order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
        length = prod(shape[axis] for axis in axes)
        is_narrow = self.kernel.mode == "low_precision" and self.spec.has_cell(self.dtype, "low_precision")
        rows = Rows(self.spec, self.sampler, is_narrow).make(
            fill, prod(shape[axis] for axis in order[: len(shape) - len(axes)]), length, rng
        )
        return [rows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order)).copy()]

    def dimensions(self, case: Case) -> list[Dimension]:
        return [((0, axis),) for axis in range(case.inputs[0].ndim)]

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        ((_, gone),), axis, rank = dimension, case.attrs.get("axis"), case.inputs[0].ndim
        if axis is not None:
            left = tuple(a - (a > gone) for a in reduced_axes(axis, rank) if a != gone)
            if not isinstance(axis, tuple) and not left:
                return None
            respelled = left if isinstance(axis, tuple) else left[0] - (rank - 1) * (axis < 0)
            case = replace(case, attrs={**case.attrs, "axis": respelled})
        return super().without(case, dimension)

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        shape = case.inputs[0].shape
        kept = [axis for axis in range(len(shape)) if axis not in reduced_axes(case.attrs.get("axis"), len(shape))]
        axes, lengths = (
            (range(len(shape)), case.shape) if self.spec.shape == "scan" else (kept, [shape[a] for a in kept])
        )
        for axis, at in zip(axes, np.unravel_index(index, lengths), strict=True):
            case = self.cut(case, ((0, axis),), np.array([at]) if axis in kept else np.arange(min(at + 1, shape[axis])))
        yield case
