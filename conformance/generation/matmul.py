"""Cases for matrix products."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, permutations, product
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, Shape
from . import exact_data
from .case import Case, Recipe
from .edges import edges, specials
from .generator import BULKY_FROM, LENGTHS, Dimension, Pick
from .layouts import RANK_4_TRAITS, TRAITS, TURNED, Layout
from .limits import with_rank
from .op_generator import OpCaseGenerator
from .sampling import DISTRIBUTIONS, sample

_EXACT_DISTRIBUTIONS = ("exact", "climbing", "subnormal")
_LARGE_DISTRIBUTIONS = ("exact", "exact", "climbing")
_BATCHES: tuple[tuple[Shape, Shape], ...] = (
    ((2,), (2,)), ((3,), ()), ((3,), (1,)), ((1,), (1,)), ((1,), ()), ((0,), ()), ((0,), (1,)), ((2, 3), (2, 3)),
    ((2, 3), (3,)), ((2, 1), (1, 3)), ((3, 3), (3, 1)), ((2, 1, 2), (3, 1)), ((2, 2, 1, 2), (2, 2, 2, 2)),
)  # fmt: skip


class MatmulCaseGenerator(OpCaseGenerator):
    def recipe(
        self, lengths: Iterable[int], distribution: str = "exact", batches: Sequence[Shape] = ((), ()), **more: Any
    ) -> Recipe:
        m, k, n = lengths
        return Recipe(((*batches[0], m, k), (*batches[1], k, n)), (distribution, distribution), **more)

    def battery(self) -> Iterator[Recipe]:
        yield from self._shapes()
        yield from self._values()
        yield from self._layouts()
        yield from self._sizes()
        for k, ends in self.some(product((4, 16, 32, 64, 128, 256), self._extremes())):  # Kernels for whole tiles.
            yield Recipe(((16, k), (k, 16)), ends)

    def _extremes(self) -> list[tuple[Array, ...]]:
        """Instructions that add neighbouring products may saturate."""
        ends = np.array([[self.dtype.min], [self.dtype.max]], self.dtype.numpy) if self.dtype.is_integer else ()
        return list(product(ends, repeat=2))

    def _shapes(self) -> Iterator[Recipe]:
        for lengths in (*permutations((2, 3, 4)), (4, 4, 4), *product((0, 1, 3), repeat=3), (70, 0, 90)):
            yield self.recipe(lengths)
        for k, batch in product((0, 1, 5, 67), ((), (2,), (3, 2))):
            for shapes in self.some((((k,), (*batch, k, 3)), ((*batch, 3, k), (k,)))):
                yield Recipe(shapes, ("exact", "exact"))
            yield from [Recipe(((k,), (k,)), ("exact", "exact"))] * (not batch)
        for pair in _BATCHES:
            yield from (self.recipe((2, 3, 4), batches=batches) for batches in dict.fromkeys((pair, pair[::-1])))
        for pair, lengths in self.some(product(_BATCHES, ((3, 3, 3), (2, 0, 3), (17, 33, 9)))):
            yield self.recipe(lengths, batches=self.pick((pair, pair[::-1])))

    def _values(self) -> Iterator[Recipe]:
        for distribution in (*DISTRIBUTIONS, *_EXACT_DISTRIBUTIONS):  # A short inner dimension keeps the bound tight.
            yield self.recipe((self.pick((5, 19)), self.pick((1, 2, 3)), self.pick((8, 35))), distribution)
            yield from self.some(
                [self.recipe((self.pick((17, 32)), self.pick((8, 16, 37)), self.pick((16, 33))), distribution)]
            )
        values, few = edges(self.dtype), specials(self.dtype)
        yield Recipe(((values.size, 1), (1, values.size)), (values, values))
        pairs = np.array(list(product(few, repeat=2)), self.dtype.numpy)
        yield Recipe((pairs.shape, pairs.T.shape), (pairs.reshape(-1), pairs.T.reshape(-1)))
        for plant in self.plants(0, 1):  # Padding with zeros, or skipping them, shows beside an infinity.
            lengths = (self.pick((3, 17, 33)) for _ in range(3))
            yield self.recipe(lengths, self.pick(("counting", "sparse")), plant=plant)
        for fills in permutations((np.zeros(1, self.dtype.numpy), "edges")):  # So does skipping a whole tile of them.
            yield Recipe(((67, 65), (65, 69)), fills)
        yield from (Recipe(((17, 67), (67, 19)), ends) for ends in self._extremes())

    def _layouts(self) -> Iterator[Recipe]:
        forms = cycle(((33, 35, 17), (64, 64, 64), (1, 70, 19), (19, 70, 1), (67, 131, 35)))
        for trait in TRAITS:
            for layouts in (self.one_operand(0, (trait,)), self.one_operand(1, (trait,)), ((trait,),) * 2):
                yield self.recipe((4, 4, 4), layouts=layouts)
                yield from self.some([self.recipe(next(forms), layouts=layouts)])
                yield from self.some([self.recipe((3, 5, 4), batches=self.pick(_BATCHES), layouts=layouts)])
            yield self.recipe((4, 4, 4))  # A plan that was cached without its strides.
        # A few rows or columns against a large matrix have kernels of their own, one for each order of the matrix.
        for few, layout in product((1, *self.some((2, 5))), ((), ("transposed",))):
            k, n = self.pick((35, 67)), self.pick((259, 517))
            yield self.recipe((few, k, n), layouts=((), layout))
            yield self.recipe((n, k, few), layouts=(layout, ()))
        for side in (3, 40):
            yield self.recipe((side, side, side), aliased=True)
        # A product with an array's own transpose is symmetric, and libraries work out half of it.
        for (m, k), batch, layout in product(((3, 5), (67, 35)), ((), (2,)), ((), ("transposed",))):
            yield self.recipe((m, k, m), batches=(batch, batch), layouts=(layout, (TURNED,)), aliased=True)
        for trait, at in product(RANK_4_TRAITS, (0, 1)):
            yield self.recipe((5, 16, 7), batches=((2, 3), (2, 3)), layouts=self.one_operand(at, (trait,)))

    def _sizes(self) -> Iterator[Recipe]:
        for axis in range(3):
            for length in self.lengths(2**13 if axis == 1 else 2**11):
                if axis == 1 or self.rng.random() < 0.6:
                    lengths = [self.pick((1, 2, 3, 5) if length > 600 else (3, 8, 17, 33)) for _ in range(2)]
                    lengths.insert(axis, length)
                    yield self.recipe(lengths, self.pick(_LARGE_DISTRIBUTIONS))
        for tile in (16, 32, 64, 128):  # Whole tiles, then a rest along each axis in turn, then along all.
            for rests in self.some(((0, 0, 0), (1, 0, 0), (0, -1, 0), (0, 3, 0), (0, 0, 5), (3, 5, 1))):
                lengths = (tile * self.pick((1, 1, 2) if tile < 128 else (1,)) + rest for rest in rests)
                yield self.recipe(lengths, self.pick(_LARGE_DISTRIBUTIONS))
        for side in (64, 128, 144):  # Matrix units, which may keep fewer bits, start at some size.
            yield self.recipe((side, side, side), "climbing")
        for lengths in self.some(((1031, 2, 131), (131, 2, 1031))):  # Enough tiles to be grouped, and a last group.
            yield self.recipe(lengths)
        long = self.beyond(2**16)
        for lengths in ((2, long, 3), *self.some(((long, 2, 3), (2, 3, long), (1, long, 1), (17, 4099, 19)))):
            yield from (
                self.recipe(lengths, distribution) for distribution in _LARGE_DISTRIBUTIONS[1 : 2 + (lengths[1] > 3)]
            )
        for batches, side in self.some(((((long,), (long,)), 2), (((67,), ()), 17), (((3,), (3,)), 67))):
            yield self.recipe((side, side + 1, side), batches=batches)
        for size in self.profile.longest[:2]:
            side = isqrt(size) // 4 + 3
            yield from (
                self.recipe((side + 4, 2 * side, side), distribution) for distribution in _LARGE_DISTRIBUTIONS[1:]
            )

    def draw(self, pick: Pick, most: int) -> Recipe:
        if most > BULKY_FROM:
            batch, lengths = pick(((), (), (3,))), self.bulky_shape(8 * most, 3)
        else:
            batch = self.draw_shape(pick, 12, (0, 0, 1, 2))
            lengths = tuple(pick([n for n in LENGTHS if n * n * max(prod(batch), 1) <= most]) for _ in range(3))
        thin = pick((batch, batch, (), tuple(pick((n, 1)) for n in batch)))
        distribution = pick(_LARGE_DISTRIBUTIONS if most > BULKY_FROM else _LARGE_DISTRIBUTIONS * 2 + DISTRIBUTIONS[:8])
        layouts = self.draw_layout(pick), self.draw_layout(pick)
        return self.recipe(lengths, distribution, pick(((batch, thin), (thin, batch))), layouts=layouts)

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        """A long vector meets a few columns, and any other operand up to a tile and a bit."""
        columns = (shape[-1], min(shape[-2], 131) if shape[1:] else 3) if shape else ()
        for distribution in _LARGE_DISTRIBUTIONS[1:] if shape else ():
            yield Recipe((shape, columns), (distribution, distribution), (layout, layout))

    def like_real_calls(self, shape: Shape) -> Iterator[Recipe]:
        """With columns that the kernel takes, so that `fit` does not find the product grown too large."""
        for recipe in self.of_shape(shape):
            x, y = recipe.shapes
            yield replace(recipe, shapes=(x, (y[0], self.limits.clamped(y)[-1])))

    def fit(self, recipe: Recipe) -> Recipe | None:
        limits = self.limits
        if all(map(limits.admits, recipe.shapes)):
            return recipe
        x, y = recipe.shapes
        x_rank, y_rank = limits.nearest_rank(x, 1), limits.nearest_rank(y, 1)
        if not (x_rank and y_rank):
            return None
        m, k, n = (1, *x)[-2], x[-1], y[-1] if y[1:] else 1
        batch = with_rank(np.broadcast_shapes(x[:-2], y[:-2]), max(x_rank, y_rank, 2) - 2)
        for _ in range(2):  # The inner length must suit an axis of each operand.
            x = limits.clamped((*batch, m, k)[-x_rank:])
            y = limits.clamped((*batch, x[-1], n)[-y_rank:] if y_rank > 1 else x[-1:])
            k = y[-min(2, y_rank)]
        is_affordable = prod(x) * y[-1] <= max(1 << 26, prod(recipe.shapes[0]) * n)
        return replace(recipe, shapes=(x, y)) if x[-1] == k and is_affordable else None

    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]:
        dtype, distribution = self.dtype, recipe.fills[0]
        if not isinstance(distribution, str) or distribution not in _EXACT_DISTRIBUTIONS:
            return [self.values(fill, shape, rng) for fill, shape in zip(recipe.fills, recipe.shapes, strict=True)]
        if not dtype.is_inexact:
            return [self.values("bits", shape, rng) for shape in recipe.shapes]
        x, y = self._climbing(recipe.shapes, rng) if distribution == "climbing" else self._small(recipe.shapes, rng)
        return [
            (x * exact_data.grain(dtype, rng, distribution == "subnormal")).astype(dtype.numpy),
            y.astype(dtype.numpy),
        ]

    def _small(self, shapes: tuple[Shape, ...], rng: Generator) -> list[Array]:
        """Whole numbers whose sums stay small enough to show one wrong term, even in a 16-bit result."""
        pool = np.array([1.0, -1, 2, -2, 3, -3][: 6 if shapes[0][-1] < 2 ** (self.dtype.precision) else 2])
        return [sample(pool, rng, prod(shape)).reshape(shape) for shape in shapes]

    def _climbing(self, shapes: tuple[Shape, ...], rng: Generator, is_turned: bool = False) -> list[Array]:
        """Products that climb as high as the accumulator allows, and then cancel. One operand has many bits."""
        if min(map(len, shapes)) > 1 and not is_turned and rng.random() < 0.5:
            turned = tuple((*shape[:-2], *shape[:-3:-1]) for shape in reversed(shapes))
            return [np.ascontiguousarray(each.mT) for each in reversed(self._climbing(turned, rng, is_turned=True))]
        x, y = shapes
        k, signs = x[-1], exact_data.signs(rng, x[-1])
        rows = exact_data.cancelling(rng, prod(x[:-1]), k, self.dtype, self.spec.accumulator(self.dtype))
        columns = exact_data.signs(rng, prod(y[:-2]) * y[-1]).reshape(*y[:-2], 1, y[-1]) if y[1:] else 1
        return [(rows * signs).reshape(x), (signs[:, None] if y[1:] else signs) * columns]

    def _result_dimensions(self, case: Case) -> list[Dimension]:
        x, y = case.inputs
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        shared = [
            tuple((at, a.ndim + axis) for at, a in enumerate((x, y)) if a.ndim >= -axis and a.shape[axis] == length)
            for axis, length in enumerate(batch, start=-len(batch) - 2)
        ]
        return [*shared, *[((0, x.ndim - 2),)] * (x.ndim > 1), *[((1, y.ndim - 1),)] * (y.ndim > 1)]

    def dimensions(self, case: Case) -> list[Dimension]:
        x, y = case.inputs
        return [*self._result_dimensions(case), ((0, x.ndim - 1), (1, max(y.ndim - 2, 0)))]

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        is_leading = all(axis == 0 and case.inputs[at].ndim > 2 for at, axis in dimension)
        return super().without(case, dimension) if is_leading else None

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        for dimension, at in zip(self._result_dimensions(case), np.unravel_index(index, case.shape), strict=True):
            case = self.cut(case, dimension, np.array([at]))
        yield case
