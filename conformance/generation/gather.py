"""Cases for gathers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import INDEX_DTYPES, Array, Shape
from ...spec.shapes import one_axis
from .case import Case, Recipe
from .edges import edges
from .generator import BULKY_FROM, Dimension, Pick
from .indices import PATTERNS, coordinates, one_long_axis, renumbered
from .layouts import TRAITS, Layout
from .op_generator import OpCaseGenerator
from .sampling import DISTRIBUTIONS


class GatherCaseGenerator(OpCaseGenerator):
    def recipe(
        self, shape: Shape, axis: int, batch: Shape, pattern: str = "random", distribution: str = "bits", **more: Any
    ) -> Recipe:
        """Indices address `axis`, or all the axes up to it if they are coordinates."""
        if self.spec.shape == "gather_nd":
            return Recipe((shape, (*batch, axis % len(shape) + 1)), (distribution, pattern), **more)
        return Recipe((shape, (prod(batch),)), (distribution, pattern), attrs={"axis": axis}, **more)

    def battery(self) -> Iterator[Recipe]:
        for pattern, index_dtype, shape in product((*PATTERNS, "swapped"), INDEX_DTYPES, ((7,), (7, 3))):
            yield self.recipe(shape, 0, (self.pick((6, 7, 9)),), pattern, index_dtype=index_dtype.name)
        # Indices that pass for a range, or for the whole axis, at both ends, as a fast path may test them.
        for pattern, count, rest in product(("swapped", "repeated"), (16, 300), (0, 3)):
            yield self.recipe((count + rest, *self.pick(((), (5,)))), 0, (count,), pattern)
        for shape in ((1,), (0,), (4, 4), (3, 0), (0, 3), (1, 5), (2, 3, 4), (3, 3, 3), (2, 3, 2, 3, 2, 3)):
            for axis, batch in self.some(product(range(-len(shape), len(shape)), ((), (0,), (3,), (2, 3)))):
                yield self.recipe(shape, axis, batch)
        values = edges(self.dtype)
        yield replace(self.recipe(values.shape, 0, values.shape, "descending"), fills=(values, "descending"))
        for distribution in self.some(DISTRIBUTIONS):
            yield self.recipe((9, 67), self.pick((0, 1)), (40,), distribution=distribution)
        for trait, at in product(TRAITS, (0, 1)):
            for shape in ((4, 5, 6), *self.some([(37,), (67, 35)])):
                axis = self.pick(range(len(shape)))
                yield self.recipe(shape, axis, self.pick(((7,), (3, 23))), layouts=self.one_operand(at, (trait,)))
        for trait in TRAITS if self.spec.shape == "gather_nd" else ():  # A plain matrix of coordinates.
            yield self.recipe((4, 5, 6), self.pick((1, 2)), (23,), layouts=((), (trait,)))
        for trait, axis in product(TRAITS, (0, 1)):  # Rows of whole vectors, whose path must still heed the layout.
            yield self.recipe((8, 64), axis, (8,), layouts=((trait,), ()))
        yield from self._sizes()
        for shape in one_long_axis(self.beyond(2**16)) if self.spec.shape == "gather_nd" else ():
            yield self.recipe(shape, -1, (40,), "ends")

    def _sizes(self) -> Iterator[Recipe]:
        for count in self.lengths(2**14):
            shape = self.pick(((count // 3 + 1,), (17, 2), (2, 17)))
            yield self.recipe(shape, self.pick(range(len(shape))), (count,), self.pick(PATTERNS))
        for width in self.lengths(2**12):
            axis = self.pick((0, 0, 1))
            yield self.recipe((width, 3) if axis else (3, width), axis, (4,))
        long = self.beyond(2**16)
        for rows in self.some((127, 128, 129, 255, 256, 257, 2049, 2**15 + 1, *map(self.beyond, self.profile.longest))):
            yield self.recipe((rows,), 0, (300,), self.pick(("ends", "descending")))
        for index_dtype in INDEX_DTYPES:
            yield self.recipe((long,), 0, (300,), "descending", index_dtype=index_dtype.name)
        if (
            self.profile.longest and self.dtype.bits <= 32
        ):  # Offsets past 2^24, where a float32 or a short product ends.
            recipe = self.recipe((4201, 4099), int(self.spec.shape == "gather_nd"), (24,))
            yield replace(recipe, fills=(self.sampler.draw("bits", self.rng, 251), "ends"))
        yield self.recipe((59, 51), 1, (long // 59 if self.spec.shape == "take" else long,))
        large = [((long,), 0, (long,)), ((2, long), 0, (3,)), ((263, 257), 0, (300,)), ((263, 257), 1, (300,))]
        for shape, axis, batch in self.some([*large, ((41, 43, 39), 1, (7, 9)), ((long, 2), 1, (3,))]):
            yield self.recipe(shape, axis, batch, layouts=(self.draw_layout(self.pick), ()))

    def draw(self, pick: Pick, most: int) -> Recipe:
        shape = self.draw_shape(pick, most, (1, 2, 2, 3, 4, 5))
        axis = pick(range(-len(shape), len(shape)))
        at = axis % len(shape)
        width = prod(shape[at + 1 :]) * (prod(shape[:at]) if self.spec.shape == "take" else 1)
        room = max(most // max(width, 1), 2)
        batch = (
            self.bulky_shape(room, 1)
            if most > BULKY_FROM
            else self.draw_shape(pick, min(room, BULKY_FROM), (1, 0, 2, 3))
        )
        return self.recipe(shape, axis, batch, pick(PATTERNS), layouts=(self.draw_layout(pick), self.draw_layout(pick)))

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        for axis in range(len(shape)):
            yield self.recipe(shape, axis, (shape[axis],), layouts=(layout, ()))

    def _addressed(self, x: Shape, indices: Shape, attrs: Any) -> range:
        if self.spec.shape == "gather_nd":
            return range(indices[-1])
        return range(axis := one_axis(attrs.get("axis"), len(x)), axis + 1)

    def fit(self, recipe: Recipe) -> Recipe | None:
        (x, indices), axis = recipe.shapes, recipe.attrs.get("axis") or 0
        is_nd = self.spec.shape == "gather_nd"
        if (x := self.limits.fit(x, 1 if is_nd else max(axis + 1, -axis))) is None:
            return None
        indices = (*indices[:-1], min(indices[-1], len(x))) if is_nd else indices
        addressed = self._addressed(x, indices, recipe.attrs)
        width = prod(n for at, n in enumerate(x) if at not in addressed)
        most = 0 if any(x[at] == 0 for at in addressed) else max(2 * prod(x), 1 << 18) // max(width, 1)
        if prod(indices[: len(indices) - is_nd]) > most:
            indices = (most, *indices[-1:]) if is_nd else (most,)
        return replace(recipe, shapes=(x, indices))

    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]:
        x, indices = recipe.shapes
        lengths = tuple(x[at] for at in self._addressed(x, indices, recipe.attrs))
        _, chosen = coordinates(str(recipe.fills[1]), lengths, indices, recipe.index_dtype, rng)
        return [self.values(recipe.fills[0], x, rng), chosen]

    def dimensions(self, case: Case) -> list[Dimension]:
        x, indices = case.inputs
        batch = range(indices.ndim - (self.spec.shape == "gather_nd"))
        return [*(((1, axis),) for axis in batch), *(((0, axis),) for axis in range(x.ndim))]

    def cut(self, case: Case, dimension: Dimension, keep: Array) -> Case:
        ((operand, axis),) = dimension
        addressed = self._addressed(case.inputs[0].shape, case.inputs[1].shape, case.attrs)
        case = super().cut(case, dimension, keep)
        if operand or axis not in addressed or not keep.size:
            return case
        return case.with_input(1, renumbered(case.inputs[1], axis if self.spec.shape == "gather_nd" else None, keep))

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        ((operand, axis),) = dimension
        addressed = self._addressed(case.inputs[0].shape, case.inputs[1].shape, case.attrs)
        is_free = (
            self.spec.shape == "gather_nd" if operand else axis >= addressed.stop and case.attrs.get("axis", 0) >= 0
        )
        return super().without(case, dimension) if is_free else None

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        x, indices = case.inputs
        addressed = self._addressed(x.shape, indices.shape, case.attrs)
        dimensions = self.dimensions(case)
        batch, own = dimensions[: -x.ndim], dimensions[-x.ndim :]
        in_result = [*own[: addressed.start], *batch, *own[addressed.stop :]]
        for dimension, at in zip(in_result, np.unravel_index(index, case.shape), strict=True):
            case = self.cut(case, dimension, np.array([at]))
        yield case
