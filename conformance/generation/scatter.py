"""Cases for scatters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, product
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import INDEX_DTYPES, Array, Shape
from ...spec.shapes import scatter_parts
from . import exact_data
from .case import Case, Recipe
from .edges import edges, every_value, ladder, specials
from .generator import BULKY_FROM, Dimension, Pick
from .indices import PATTERNS, coordinates, one_long_axis, renumbered
from .layouts import TRAITS, Layout
from .limits import with_rank
from .op_generator import OpCaseGenerator
from .sampling import DISTRIBUTIONS


class ScatterCaseGenerator(OpCaseGenerator):
    def recipe(
        self, leading: Shape, batch: Shape, tail: Shape, pattern: str | Array, distribution: str = "exact", **more: Any
    ) -> Recipe:
        """`leading` are the axes that indices address; a plain scatter merges them into one."""
        nd = self.spec.shape == "scatter_nd"
        shapes = (
            (*(leading if nd else (prod(leading),)), *tail),
            (*batch, len(leading)) if nd else batch,
            batch + tail,
        )
        return Recipe(shapes, (distribution, pattern, distribution), **more)

    def battery(self) -> Iterator[Recipe]:
        yield from self._shapes()
        yield from self._values()
        yield from self._layouts()
        yield from self._sizes()
        # Indices that pass for a plain range at both ends, as a fast path may test them, but not inside.
        for pattern, count, tail in self.some(product(("swapped", "repeated"), (4, 16, 300), ((), (5,)))):
            yield self.recipe((count + self.pick((0, 3)),), (count,), tail, pattern)
        for leading in one_long_axis(self.beyond(2**16)) if self.spec.shape == "scatter_nd" else ():
            yield self.recipe(leading, (40,), (), "ends")

    def _shapes(self) -> Iterator[Recipe]:
        for pattern, index_dtype, tail in product(PATTERNS, INDEX_DTYPES, ((), (3,))):
            yield self.recipe((self.pick((7, 9)),), (6,), tail, pattern, index_dtype=index_dtype.name)
        batches = ((), (1,), (0,), (2, 3), (3, 3), (1, 1), (2, 0), (2, 2, 3))
        tails = ((), (1,), (3,), (0,), (2, 3), (3, 1, 2), (2, 1, 2, 2, 3))
        for batch, tail in self.some(product(batches, tails)):
            yield self.recipe(
                self.pick(((4,), (1,), (3,), (3, 4), (2, 3, 2)) if len(tail) < 4 else ((3,),)),
                batch,
                tail,
                "random",
            )
        yield self.recipe((0,), (0,), (3,), "random")
        yield self.recipe((0,), (0,), (), "random")
        for leading, tail in self.some(
            product(((3, 4), (4, 3), (5, 5), (2, 3, 4), (3, 1, 2, 2), (2, 2, 3, 2, 2)), ((), (2,)))
        ):
            for batch in ((), (17,), (3, 5)):
                yield self.recipe(leading, batch, tail, self.pick(PATTERNS))

    def _table(self, columns: Sequence[Array], wide: bool = False) -> Iterator[Recipe]:
        """The first column is `ref`; each other column updates all of it once."""
        width = 37 if wide else 1
        size, repeats = columns[0].size, len(columns) - 1
        step = min(size, (self.kernel.max_length or size * repeats) * width // repeats or 1)
        for start in range(0, size, step)[:512]:
            rows = -(-step // width)
            ref, *updates = (np.resize(column[start:], rows * width) for column in columns)
            recipe = self.recipe((rows,), (rows * repeats,), (width,) if wide else (), "ascending")
            yield replace(recipe, fills=(ref, "ascending", np.concatenate(updates)))

    def _values(self) -> Iterator[Recipe]:
        for distribution in (*DISTRIBUTIONS, "subnormal"):
            yield self.recipe((9,), (self.pick((5, 20)),), (), "random", distribution)
            yield self.recipe((40,), (40,), (self.pick((8, 35)),), "unique", distribution)
            yield self.recipe(
                (6, 7), (90,), (self.pick((4, 19)),), self.pick(("random", "runs", "sorted")), distribution
            )
        values, few, rungs = edges(self.dtype), specials(self.dtype), ladder(self.dtype)
        pairs = [np.repeat(values, values.size), np.tile(values, values.size)]
        triples = list(np.array(list(product(few, repeat=3)), self.dtype.numpy).T)
        for columns, wide in product((pairs, triples, self.sampler.spec_edges), (False, True)):
            yield from self._table(columns, wide) if columns else ()
        yield from self._table([self.sampler.draw("ordinary", self.rng, rungs.size), rungs])
        if self.dtype.bits == 8:
            every = every_value(self.dtype)
            yield from self._table([np.repeat(every, every.size), np.tile(every, every.size)])
        for ref, update in self.some(product(few, repeat=2)):
            if self.rng.random() < 0.4:
                recipe = self.recipe((2,), self.pick(((), (1,), (2,))), self.pick(((), (), (67,))), "same")
                yield replace(recipe, fills=(np.array([ref], few.dtype), "same", np.array([update], few.dtype)))
        for count in (5, 259):
            for plant in self.plants(2):
                yield self.recipe((3,), (count,), self.pick(((), (5,))), "random", plant=plant)

    def _layouts(self) -> Iterator[Recipe]:
        forms = cycle(
            (
                ((5,), (3, 4), (6,)),
                ((3, 4), (7,), (2, 5)),
                ((9,), (14,), ()),
                ((6,), (6,), (6,)),
                ((4, 3), (2, 3, 2), ()),
            )
        )
        for trait in TRAITS:
            for layouts in (*(self.one_operand(at, (trait,)) for at in range(3)), ((trait,),) * 3):
                yield self.recipe((5,), (3, 4), (2, 3), "random", layouts=layouts)
                for _ in self.some([1]):
                    yield self.recipe(*next(forms), self.pick(PATTERNS), layouts=layouts)

            for at in self.some((0, self.pick((1, 2)))):
                yield self.recipe((5, 7), (270,), (35,), "random", layouts=self.one_operand(at, (trait,)))
            for at in self.some((0, 2)):  # Rows of whole vectors, whose path must still heed the layout.
                yield self.recipe((8,), (8,), (64,), "random", layouts=self.one_operand(at, (trait,)))

    def _sizes(self) -> Iterator[Recipe]:
        for count in self.lengths(2**14):
            rows = self.pick((3, 17, count // 4 + 1, count + 5))
            yield self.recipe((rows,), (count,), () if count > 300 else self.pick(((), (2,))), self.pick(PATTERNS))
        for width in self.lengths(2**12):
            if width < 20 or self.rng.random() < 0.6:
                yield self.recipe((3,), (3,), (width,), self.pick(("one_pair", "unique", "same")))
        for rows in self.some((127, 128, 129, 255, 256, 257, 2049, 2**15 + 1)):
            yield self.recipe((rows,), (40,), self.pick(((), (2,))), self.pick(("ends", "descending")))
        for count in self.some((255, 256, 257, 2050)):
            yield self.recipe((2,), (count,), (), "same")
        long = self.beyond(2**16)
        yield self.recipe((3,), (long,), (), "same")
        for index_dtype in INDEX_DTYPES:
            yield self.recipe((long,), (900,), (), "descending", index_dtype=index_dtype.name)
        big = [
            self.recipe((5,), (2**16,), (), "same"),
            self.recipe((7,), (long,), (2,), "hot"),
            self.recipe((59, 51), (long,), (), "random"),
            self.recipe((3, 4, 5), (4500,), (3,), "random"),
            self.recipe((long,), (300,), (9,), "descending"),
            self.recipe((50,), (1031,), (131,), "random"),
            self.recipe((long,), (long,), (), "unique"),
            self.recipe((263, 257), (2000,), (2,), "random"),
            self.recipe((2,), (2,), (long,), "same"),
            self.recipe((40,), (263,), (251,), "random", layouts=tuple(self.draw_layout(self.pick) for _ in range(3))),
            self.recipe((300,), (257, 259), (), "sorted", "ordinary"),
        ]
        yield from self.some(big)
        for size in self.profile.longest:
            yield self.recipe((self.beyond(size),), (500,), (), self.pick(("ends", "descending")))
            yield self.recipe((self.pick((11, 1000)),), (self.beyond(size),), (), "random")

    def draw(self, pick: Pick, most: int) -> Recipe:
        if most > BULKY_FROM:
            tail = self.bulky_shape(pick((4, 16, 70, 300)), pick((1, 1, 2)))
            leading = self.bulky_shape(most // prod(tail) // pick((1, 8)), pick((1, 2, 3)))
            batch = self.bulky_shape(most // prod(tail), pick((1, 1, 2, 3)))
        else:
            tail = self.draw_shape(pick, most // 64, (0, 1, 1, 2, 3))
            room = most // max(prod(tail), 1)
            leading = tuple(max(length, 1) for length in self.draw_shape(pick, room, (1, 1, 2, 3)))
            batch = self.draw_shape(pick, room, (1, 1, 0, 2, 3))
        layouts = tuple(self.draw_layout(pick) for _ in range(3))
        return self.recipe(
            leading, batch, tail, pick(PATTERNS), pick(("exact",) * 6 + DISTRIBUTIONS[:8]), layouts=layouts
        )

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        for pattern in ("random", "descending") if shape else ():
            yield self.recipe(shape[:1], shape[:1], shape[1:], pattern, layouts=(layout, (), layout))

    def _parts(self, shapes: Sequence[Shape]) -> tuple[Shape, Shape, Shape]:
        return scatter_parts(self.spec.shape, shapes[0], shapes[1])

    def fit(self, recipe: Recipe) -> Recipe | None:
        limits = self.limits
        if limits.admits(recipe.shapes[0]) and limits.admits(recipe.shapes[2]):
            return recipe
        leading, batch, tail = self._parts(recipe.shapes)
        if (rank := limits.nearest_rank(recipe.shapes[0], 1)) is None:
            return None
        depth = max(1, min(len(leading), rank - bool(tail)))
        ref = limits.clamped(with_rank(leading, depth) + with_rank(tail, rank - depth))
        leading, tail = ref[:depth], ref[depth:]
        total = limits.nearest_rank(batch + tail, len(tail))
        assert total is not None, "the rank of ref would do"
        batch = limits.clamped(with_rank(batch, total - len(tail)) + tail)[: total - len(tail)]
        if max(prod(ref), prod(batch + tail)) > max(4 * max(map(prod, recipe.shapes)), 1 << 21):
            return None
        return replace(recipe, shapes=self.recipe(leading, batch, tail, "").shapes)

    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]:
        leading, _, tail = self._parts(recipe.shapes)
        ref_fill, pattern, update_fill = recipe.fills
        rows, indices = coordinates(str(pattern), leading, recipe.shapes[1], recipe.index_dtype, rng)
        if isinstance(update_fill, str) and update_fill in ("exact", "subnormal"):
            ref, updates = self._exact(rows, prod(leading), prod(tail), update_fill == "subnormal", rng)
            return [ref.reshape(recipe.shapes[0]), indices, updates.reshape(recipe.shapes[2])]
        return [
            self.values(ref_fill, recipe.shapes[0], rng),
            indices,
            self.values(update_fill, recipe.shapes[2], rng),
        ]

    def _exact(self, rows: Array, row_count: int, width: int, subnormal: bool, rng: Generator) -> tuple[Array, Array]:
        """Data for which every update shows in the result, whatever their order."""
        dtype, combine = self.dtype, self.spec.combine
        shapes = (row_count, width), (rows.size, width)
        terms = np.bincount(rows, minlength=row_count) + 1
        if combine in ("plus", "minus") and dtype.is_inexact:
            grain = exact_data.grain(dtype, rng, subnormal)

            def addends(counts: Array) -> Array:
                parts = exact_data.addends(rng, counts, width * (1 + (dtype.kind == "complex")), dtype) * grain
                return parts.astype(dtype.component.numpy).view(dtype.numpy)

            ref = self.values("ordinary", shapes[0], rng)
            touched = np.flatnonzero(terms > 1)
            ref[touched] = addends(terms[touched])
            return ref, addends(terms[rows])
        if combine == "over" or (combine == "times" and dtype.is_inexact):
            choices = [2, 0.5, -2, -0.5, 4, 0.25] if dtype.is_inexact else [2, 3, 5, -2, -3][: 5 if dtype.min else 3]
            updates = exact_data.factors(rng, terms[rows], width, np.array(choices)).astype(dtype.numpy)
            return self.values("ordinary" if dtype.is_inexact else "bits", shapes[0], rng), updates
        ref, updates = (self.values("wide" if dtype.is_inexact else "bits", shape, rng) for shape in shapes)
        if combine == "times":  # Even factors would soon wrap every product to zero.
            return ref | 1, updates | 1
        if combine in ("larger", "smaller") and updates.size:  # Among many updates, one at an end should win.
            updates = self.values("ordinary", shapes[1], rng) if rows.size > 64 else updates
            winner = dtype.max if combine == "larger" else dtype.min
            updates[-int(rng.random() < 0.7), rng.integers(width)] = winner
            ref = self.values("counting", shapes[0], rng) if rows.size > 64 else ref
        return ref, updates

    def dimensions(self, case: Case) -> list[Dimension]:
        leading, batch, tail = self._parts([x.shape for x in case.inputs])
        return [
            *(((1, axis), (2, axis)) for axis in range(len(batch))),
            *(((0, len(leading) + axis), (2, len(batch) + axis)) for axis in range(len(tail))),
            *(((0, axis),) for axis in range(len(leading))),
        ]

    def cut(self, case: Case, dimension: Dimension, keep: Array) -> Case:
        case = super().cut(case, dimension, keep)
        if len(dimension) > 1 or not keep.size:
            return case
        coordinate = dimension[0][1] if self.spec.shape == "scatter_nd" else None
        return case.with_input(1, renumbered(case.inputs[1], coordinate, keep))

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        if len(dimension) > 1:
            return super().without(case, dimension)
        if self.spec.shape == "scatter" or case.inputs[1].shape[-1] == 1:
            return None
        return super().without(case.with_input(1, np.delete(case.inputs[1], dimension[0][1], axis=-1)), dimension)

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        ref, indices, updates = case.inputs
        leading, batch, tail = self._parts([ref.shape, indices.shape])
        position = np.unravel_index(index, ref.shape)
        listed = indices.reshape(-1, len(leading))
        hits = np.flatnonzero((listed == position[: len(leading)]).all(axis=1))
        indices = listed[hits] if self.spec.shape == "scatter_nd" else listed[hits, 0]
        row = replace(case, inputs=(ref, indices, updates.reshape(prod(batch), *tail)[hits]))
        element = row
        for dimension in self.dimensions(row)[1:]:
            element = self.cut(element, dimension, np.array([position[dimension[0][1]]]))
        yield from (element, row)
