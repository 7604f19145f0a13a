"""Cases for elementwise ops."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, product
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, Shape
from .case import Case, Plant, Recipe
from .edges import (
    edges,
    every_value,
    fast_path_constants,
    full_width,
    just_past_narrower_types,
    ladder,
    odd_nans,
    specials,
)
from .generator import Dimension, Pick
from .layouts import RANK_4_TRAITS, TRAITS, Layout
from .op_generator import OpCaseGenerator
from .sampling import DISTRIBUTIONS, mask, sample
from .space import TRIED_BITS

SHAPES: tuple[Shape, ...] = (
    (), (1, 1), (0, 3), (3, 0), (0, 0), (2, 0, 3), (1, 0), (1, 5), (5, 1), (2, 3), (4, 4), (3, 1, 4), (3, 3, 3),
    (2, 3, 4, 5), (2, 1, 3, 2, 3), (2, 3, 2, 3, 2, 3), (1, 1, 1, 1, 1, 1), (2, 2, 2, 2, 2, 0),
    (16, 16), (17, 33), (33, 17), (64, 64), (3, 1025), (1025, 3), (5, 67, 9), (129, 65), (2, 8, 16, 32),
)  # fmt: skip
BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    ((3, 4), (4,)), ((3, 4), (1, 4)), ((3, 4), (3, 1)), ((4, 4), (4,)), ((4, 4), (4, 1)), ((3, 1), (1, 4)),
    ((4, 1), (4,)), ((2, 3, 4), (3, 1)), ((2, 3, 4), (2, 1, 4)), ((3, 3, 3), (3, 1, 1)), ((2, 1, 4), (3, 1)),
    ((5,), (1, 1, 1)), ((5,), (1, 5)), ((), (1,)), ((1,), (1, 1)), ((0,), (1,)), ((0,), ()), ((3, 0), (3, 1)),
    ((0, 1), (1, 4)), ((2, 3, 4, 5), (3, 1, 1)), ((2, 1, 3, 1, 2), (3, 1, 2, 1)),
    ((2, 1, 2, 1, 2, 3), (1, 3, 1, 2, 1, 3)), ((33, 67), (67,)), ((67, 33), (67, 1)), ((32, 128), (128,)),
)  # fmt: skip
_POOLED_FROM = 256
"""For a slow reference, larger arrays repeat a pool of values."""
_SHORTCUT_TRAITS = ("stepped", "reversed", "fortran", "padded", "repeated_rows")
_PER_CHANNEL = ((19, 1, 1), (7,))
_BULK_DISTRIBUTIONS = ("mixed", "ordinary", "wide", "dotted", "spec", "dotted", "bits")


class ElementwiseCaseGenerator(OpCaseGenerator):
    def same(self, shape: Shape, distribution: str, **more: Any) -> Recipe:
        return Recipe((shape,) * self.arity, (distribution,) * self.arity, **more)

    def battery(self) -> Iterator[Recipe]:
        yield from self._shapes()
        for attrs in self.attribute_choices():
            yield from (replace(recipe, attrs=attrs) for recipe in self._value_tables())
            if attrs:  # Each attribute may choose a kernel with a bulk path of its own.
                yield self.same((self.beyond(2**16 if self.profile.longest else 2**14),), "dotted", attrs=attrs)
        yield from self._values_by_size()
        yield from self._scalars()
        yield from self._layouts()
        yield from self._shortcuts()
        yield from self._images()
        yield from self._sizes()
        yield from self._full_width_scalars()
        yield from self._squares()
        yield from self._range_limits()
        yield from self._every_value_by_a_scalar()
        for size in self.profile.longest[-1:]:  # The longest tail that any vector width or thread count can leave.
            yield self.same((size + 255,), "dotted")

    def _table(self, columns: Sequence[Array], layout: Layout = (), square: bool = False) -> Iterator[Recipe]:
        """Every row of the columns, in as many cases as the kernel's limits need."""
        size = columns[0].size
        shape = self.limits.fit((isqrt(size) + 1,) * 2 if square else (size,)) or ()
        for start in range(0, size, max(prod(shape), 1))[:512]:
            fills = tuple(column[start:] for column in columns)
            yield Recipe((shape,) * self.arity, fills, (layout,) * self.arity)

    def _product(self, values: Array) -> list[Array]:
        """Every combination for two operands; further operands get random picks."""
        columns = [np.repeat(values, values.size), np.tile(values, values.size)] if self.arity > 1 else [values]
        return columns + [sample(values, self.rng, columns[0].size) for _ in range(self.arity - 2)]

    def _value_tables(self) -> Iterator[Recipe]:
        for distribution in DISTRIBUTIONS:
            yield self.same((self.pick((19, 43, 64)),), distribution)
            yield self.same((self.pick((16, 24, 37)), self.pick((32, 64, 83))), distribution)
        for columns in (self._product(edges(self.dtype)), self.sampler.spec_edges):
            if columns:
                columns = columns[:1] * (self.arity - len(columns)) + columns  # A mask's values are drawn later.
                yield from self._table(columns)
                yield from self._table(columns, ("stepped",), square=True)
        rungs = ladder(self.dtype)
        for position in range(self.arity):
            others = [
                self.sampler.draw(self.pick(("ordinary", "counting")), self.rng, rungs.size) for _ in range(self.arity)
            ]
            yield from self._table([*others[:position], rungs, *others[position + 1 :]])
        if self.dtype.bits * self.arity <= TRIED_BITS:
            yield from self._table(self._product(every_value(self.dtype)))
        elif self.arity == 1 and self.dtype.kind == "float":
            yield from self._table([np.tile(odd_nans(self.dtype), 5)])
        for distributions in self.some(
            product(DISTRIBUTIONS[:1] + DISTRIBUTIONS[5:14], repeat=2) if self.arity > 1 else ()
        ):
            if distributions[0] != distributions[1] and (
                self.rng.random() < 0.25 or {"counting", "positive"} & {distributions[1]}
            ):
                yield Recipe(((self.pick((40, 131, 300)),),) * self.arity, (distributions * 2)[: self.arity])

    def _values_by_size(self) -> Iterator[Recipe]:
        """Vector bodies, scalar tails, single elements and broadcasts are different code, so each edge meets all."""
        values = specials(self.dtype) if self.arity > 1 else edges(self.dtype)
        rows = list(zip(*self._product(values), strict=True))
        for row in self.some(rows):
            fills = tuple(np.array([value], self.dtype.numpy) for value in row)
            yield Recipe(((self.pick((67, 135, 263)),),) * self.arity, fills)
            if self.arity == 1 or self.rng.random() < 0.25:
                yield Recipe((self.pick(((), (1,))),) * self.arity, fills)
        for _ in self.some(range(24)):
            yield self.same(self.pick(((), (), (1,), (3,), (7,))), self.pick(("spec", "edges", "mixed", "ordinary")))
        for side in range(self.arity) if self.arity > 1 and self.spec.shape == "broadcast" else ():
            for full, thin in (((values.size, 35), (values.size, 1)), ((35, values.size), (values.size,))):
                shapes = tuple(thin if at == side else full for at in range(self.arity))
                yield Recipe(shapes, tuple(values if at == side else "mixed" for at in range(self.arity)))
        for plant in self.plants(*range(self.arity)):
            length = self.pick((67, 128, 259, 1031))
            yield self.same((length,), self.pick(("ordinary", "positive", "counting")), plant=plant)

    def _scalars(self) -> Iterator[Recipe]:
        if self.arity < 2:
            return
        partner = np.concatenate([edges(self.dtype), self.sampler.draw("mixed", self.rng, 200)])
        forms = cycle(("0-d", "one", "0-d", "stride 0", "full"))
        sides = (1, 0) if self.spec.shape == "broadcast" else (1,)
        for side, (rank, constant) in product(sides, enumerate(fast_path_constants(self.dtype))):
            scalar = np.array([constant], self.dtype.numpy)
            common = rank < 10 and side == 1
            other_forms = ("one", "stride 0", "full") if common else [next(forms)] * (side == 0 or rank % 2)
            other_forms = other_forms if common and rank < 2 else self.some(other_forms)
            for form in (*(["number"] if common else self.some(["number"] * side)), *other_forms):
                yield self._with_scalar(side, scalar, form, (partner.size,), partner)
            for _ in self.some([side] * (rank < (10 if side else 4))):
                yield self._with_scalar(side, scalar, "0-d", (9, 457), "mixed")
        for side, zero in product(sides, (0.0, -0.0) if self.dtype.is_inexact else ()):  # Equal, to a cache of scalars.
            yield self._with_scalar(
                side, np.array([zero], self.dtype.numpy), "number", (edges(self.dtype).size,), partner
            )
        # Division by a constant, for one, is compiled to other code for each kind of constant.
        for side, distribution in self.some(
            product(sides + sides[:1], ("ordinary", "wide", "ladder", "short", "bits"))
        ):
            yield self._with_scalar(side, distribution, self.pick(("0-d", "0-d", "one")), (5, 61), "mixed")

    def _full_width_scalars(self) -> Iterator[Recipe]:
        """A scalar is passed by other code than an array, often in a type that drops some of its bits."""
        places = {2: [(1,), (0,)] if self.spec.shape == "broadcast" else [(1,)], 3: [(1,), (2,), (1, 2)]}
        partner, values = edges(self.dtype), full_width(self.dtype)
        for smalls, value, is_number in self.some(product(places.get(self.arity, ()), values[:, None], (False, True))):
            shapes = tuple(() if at in smalls else partner.shape for at in range(self.arity))
            fills = tuple(value if at in smalls else partner for at in range(self.arity))
            yield Recipe(shapes, fills, scalar=smalls[-1] if is_number else None)

    def _squares(self) -> Iterator[Recipe]:
        """Where all axes are alike, code that distributions up their order passes every check of shapes."""
        for shape, trait in (
            ((132, 132), "fortran"),
            *self.some([((20, 20, 20), "rolled"), ((5, 48, 48), "transposed")]),
        ):
            yield from (self.same(shape, "ordinary", layouts=layouts) for layouts in self._arrangements(trait))

    def _range_limits(self) -> Iterator[Recipe]:
        """A kernel may compute in a narrower type if a whole array fits it, and be off by one about what fits."""
        for at, value in product(self.spec.data_positions, just_past_narrower_types(self.dtype)):
            yield self.same((67,), "positive", plant=Plant(at, 0.5, value))

    def _every_value_by_a_scalar(self) -> Iterator[Recipe]:
        """A scalar's reciprocal or magic number is wrong for few values: most often at ties, which need an even one."""
        if self.arity == 2 and self.dtype.bits == 16:
            values = every_value(self.dtype)
            for _ in self.some(range(4)):
                scalar = np.array([2 * self.pick(range(3, 128, 2))], self.dtype.numpy)
                yield self._with_scalar(1, scalar, "0-d", values.shape, values)

    def _with_scalar(self, side: int, scalar: str | Array, form: str, shape: Shape, other: str | Array) -> Recipe:
        small = () if form in ("number", "0-d") else (1,) if form == "one" else shape
        small = () if form == "one" and self.spec.shape != "broadcast" else small
        # Past two operands, the last ones are often scalars together, as a pair of limits is.
        smalls = self.pick(((1,), (2,), (1, 2), (1, 2))) if self.arity > 2 and side else (side,)
        side = self.pick(smalls) if smalls[0] != side or smalls[1:] else side
        shapes = tuple(small if at in smalls else shape for at in range(self.arity))
        fills = tuple(scalar if at == side else other for at in range(self.arity))
        layouts = self.one_operand(side, ("repeated",) if form == "stride 0" else ())
        return Recipe(shapes, fills, layouts, scalar=side if form == "number" else None)

    def _broadcasting(self, pairs: Sequence[tuple[Shape, Shape]]) -> Iterator[Recipe]:
        if self.arity > 1 and self.spec.shape == "broadcast":
            for shapes in self.some(order for pair in pairs for order in (pair, pair[::-1])):
                more = tuple(self.pick((*shapes, ())) for _ in range(2, self.arity))
                yield Recipe(shapes + more, (self.pick(("ordinary", "mixed")),) * self.arity)

    def _shapes(self) -> Iterator[Recipe]:
        for shape in ((2,), (5,), (0,), *SHAPES):
            yield self.same(shape, "ordinary")
        yield from self._broadcasting(BROADCASTS)
        for shape in self.some(((), (0,), (2, 0), (1,), (2, 3, 4)) if self.arity > 1 else ()):
            yield self._with_scalar(1, "ordinary", "0-d", shape, "ordinary")

    def _arrangements(self, trait: str) -> list[tuple[Layout, ...]]:
        """The trait on each operand alone, then on all."""
        alone = [self.one_operand(at, (trait,)) for at in range(self.arity)]
        return list(dict.fromkeys([*alone, ((trait,),) * self.arity]))

    def _layouts(self) -> Iterator[Recipe]:
        small = cycle(((5, 7), (3, 4, 5), (6, 6), (2, 3, 4, 5), (4, 4, 4), (2, 3, 2, 2, 3), (2, 3, 2, 3, 2, 3)))
        tiled = cycle(((67, 131), (128, 64), (35, 257), (9, 18, 67)))
        for trait in TRAITS:
            for layouts in self._arrangements(trait):
                yield self.same(next(small), "mixed", layouts=layouts)
                yield from self.some([self.same(next(tiled), "dotted", layouts=layouts)])
                if trait in ("stepped", "reversed", "offset", "offset_far", "repeated"):
                    yield self.same((self.pick((37, 256, 1031)),), "mixed", layouts=layouts)
            # One shape in two layouts, back to back, shows a plan that was cached without its strides.
            for shape in ((4, 6), *self.some([(2, 3, 2, 3, 2, 3)])):
                yield self.same(shape, "wide", layouts=((trait,),) * self.arity)
                yield self.same(shape, "wide")
        for distribution in self.some(
            ("edges", "edges", "huge", "bits", "tiny", "spec")
        ):  # A peeled head is a scalar loop too.
            yield self.same((135,), distribution, layouts=(("offset",),) * self.arity)
        if self.arity > 1:
            for shape, layout in (
                ((7,), ()),
                ((), ()),
                ((33, 65), ()),
                ((8, 9), ("fortran",)),
                ((4099,), ("reversed",)),
            ):
                yield self.same(shape, "mixed", layouts=(layout,) * self.arity, aliased=True)

    def _shortcuts(self) -> Iterator[Recipe]:
        """An operand of all zeros or ones lets a kernel copy or fill, by code with its own handling of layouts."""
        for trait, value in product(_SHORTCUT_TRAITS, (0, 1)) if self.arity > 1 else ():
            side = next(iter(self.spec.fixed_dtypes), 1)
            uniform = np.array([value], bool if self.spec.fixed_dtypes else self.dtype.numpy)
            shape = (self.pick((131, 256)),) if trait in ("stepped", "reversed") else (self.pick((9, 16)), 32)
            shapes = tuple(() if at == side and not self.spec.fixed_dtypes else shape for at in range(self.arity))
            fills = tuple(uniform if at == side else "mixed" for at in range(self.arity))
            yield Recipe(shapes, fills, tuple(() if at == side else (trait,) for at in range(self.arity)))

    def _images(self) -> Iterator[Recipe]:
        """Batches of images have paths of their own: for a few channels in either order, and for each broadcast."""
        for channels in (3, *self.some((2, 4))):
            for shape, trait in (((19, 23, channels), "fortran"), ((channels, 19, 23), "rolled")):
                yield self.same(shape, "ordinary", layouts=self.one_operand(0, (trait,)))
        for trait, shape in product(RANK_4_TRAITS, ((2, 3, 5, 7), *self.some([(2, 16, 9, 32)]))):
            yield from (self.same(shape, "ordinary", layouts=layouts) for layouts in self._arrangements(trait))
        if self.arity > 1 and self.spec.shape == "broadcast":
            full = (2, 19, 5, 7)
            for thin in (*_PER_CHANNEL, *self.some(product(*((n, 1) for n in full)))):
                yield Recipe((full, thin, *[thin] * (self.arity - 2)), ("ordinary",) * self.arity)
            for axis in (1, *self.some((0, 2, 3))):  # More channels than a buffer for them may hold.
                yield self._per_channel((*(2, 2, 3)[:axis], self.beyond(2**12), *(2, 2, 3)[axis:]), axis)

    def _per_channel(self, shape: Shape, axis: int) -> Recipe:
        thin = (shape[axis], *[1] * (len(shape) - axis - 1))
        return Recipe((shape, *[thin] * (self.arity - 1)), ("ordinary",) * self.arity)

    def _sizes(self) -> Iterator[Recipe]:
        for length in self.lengths():
            yield self.same((length,), self.pick(_BULK_DISTRIBUTIONS if length > 16 else ("ordinary",)))
        long = self.beyond(2**16)
        yield self.same((long,), "mixed")
        for shape in self.some(((long, 2), (2, long), (1, long, 1))):
            yield self.same(shape, self.pick(_BULK_DISTRIBUTIONS))
        yield from self.some([self.same((384, 512), "ordinary")])  # Whole blocks of every power of two up to 2^16.
        for trait in self.some(("fortran", "stepped", "reversed", "padded", "offset", "repeated_rows")):
            shape = (long,) if trait in ("stepped", "offset") else (263, 251)
            yield self.same(shape, "dotted", layouts=self.pick(self._arrangements(trait)))
        yield from self._broadcasting([((263, 251), (251,)), ((263, 251), (263, 1))])
        for side in self.some((1, 0)[: (self.arity > 1) * (1 + (self.spec.shape == "broadcast"))]):
            yield self._with_scalar(side, "ordinary", "0-d", (long,), "dotted")
        for size in self.profile.longest:
            square = size == self.profile.longest[-1]
            yield self.same((isqrt(size) + 7, isqrt(size) + 3) if square else (self.beyond(size),), "dotted")

    def draw(self, pick: Pick, most: int) -> Recipe:
        full = self.draw_shape(pick, most)
        shapes = [full]
        for _ in range(1, self.arity):
            form = pick(("full", "full", "scalar", "thin", "short"))
            thin = tuple(pick((length, 1)) for length in full) if form == "thin" else full[len(full) // 2 :]
            shapes.append(
                full if form == "full" else () if form == "scalar" or self.spec.shape != "broadcast" else thin
            )
        if self.spec.shape == "broadcast" and pick((False, True)):
            shapes.reverse()
        distribution = pick(DISTRIBUTIONS[:2] + DISTRIBUTIONS)
        fills = (distribution, *(pick((distribution, distribution, *DISTRIBUTIONS[:8])) for _ in shapes[1:]))
        aliased = self.arity > 1 and pick((False,) * 9 + (True,))
        return Recipe(tuple(shapes), fills, tuple(self.draw_layout(pick) for _ in shapes), aliased=aliased)

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        for distribution in ("ordinary", "mixed"):
            yield self.same(shape, distribution, layouts=(layout,) * self.arity)

    def like_real_calls(self, shape: Shape) -> Iterator[Recipe]:
        yield from self.of_shape(shape)
        if len(shape) == 4:
            yield self.same(shape, "ordinary", layouts=self.one_operand(0, ("channels_last",)))
        if len(shape) > 1 and self.arity > 1 and self.spec.shape == "broadcast":
            yield from (self._per_channel(shape, axis) for axis in sorted({1, len(shape) - 1}))

    def fit(self, recipe: Recipe) -> Recipe | None:
        limits = self.limits
        if all(map(limits.admits, recipe.shapes)):
            return recipe
        full = np.broadcast_shapes(*recipe.shapes)
        if (fitted := limits.fit(full)) is None:
            return None
        shapes, fills = [], list(recipe.fills)
        for at, shape in enumerate(recipe.shapes):
            padded = ((1,) * len(fitted) + shape)[len(shape) :]
            thin = tuple(1 if old == 1 else new for old, new in zip(padded, fitted, strict=True))
            options = [thin[-len(shape) :] if shape else (), thin][: 2 if self.spec.shape == "broadcast" else 1]
            shapes.append(fitted if shape == full else next(filter(limits.admits, options), fitted))
            if shape != full and prod(shape) == 1 and isinstance(fills[at], str):
                fills[at] = "constant"
        return replace(recipe, shapes=tuple(shapes), fills=tuple(fills))

    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]:
        data = self.spec.data_positions
        shapes, fills = (tuple(each[at] for at in data) for each in (recipe.shapes, recipe.fills))
        arrays = self._data(replace(recipe, shapes=shapes, fills=fills) if self.spec.fixed_dtypes else recipe, rng)
        for at in self.spec.fixed_dtypes:
            shape, fill = recipe.shapes[at], recipe.fills[at]
            is_uniform = not isinstance(fill, str) and (fill.shape, fill.dtype) == ((1,), bool)
            arrays.insert(at, self.values(fill, shape, rng) if is_uniform else np.asarray(mask(shape, rng)))
        return arrays

    def _data(self, recipe: Recipe, rng: Generator) -> list[Array]:
        shape, distribution = recipe.shapes[0], recipe.fills[0]
        size, slow = prod(shape), self.dtype in self.spec.slow_dtypes
        if (
            all(isinstance(fill, str) and fill == distribution for fill in recipe.fills)
            and len(set(recipe.shapes)) == 1
        ):
            assert isinstance(distribution, str)
            if not slow or size <= _POOLED_FROM:
                return [column.reshape(shape) for column in self.sampler.draw_together(distribution, rng, size)]
            rows = rng.integers(0, pool := _POOLED_FROM // 2 + isqrt(size), size)
            return [column[rows].reshape(shape) for column in self.sampler.draw_together(distribution, rng, pool)]
        pooled = slow and prod(np.broadcast_shapes(*recipe.shapes)) > 4 * _POOLED_FROM
        return [
            sample(self.sampler.draw(fill, rng, 23), rng, prod(shape)).reshape(shape)
            if pooled and isinstance(fill, str)
            else self.values(fill, shape, rng)
            for fill, shape in zip(recipe.fills, recipe.shapes, strict=True)
        ]

    def dimensions(self, case: Case) -> list[Dimension]:
        return [
            tuple(
                (at, x.ndim + axis) for at, x in enumerate(case.inputs) if x.ndim >= -axis and x.shape[axis] == length
            )
            for axis, length in enumerate(case.shape, start=-len(case.shape))
        ]

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        picked = [np.array(np.broadcast_to(x, case.shape).flat[index], x.dtype) for x in case.inputs]
        smallest = self.limits.fit((1,)) or ()
        yield replace(case, inputs=tuple(np.full(smallest, x) for x in picked), layouts=((),) * self.arity, scalar=None)
        for length in (1, 2, 3):
            window = case
            for dimension, at, size in zip(
                self.dimensions(case), np.unravel_index(index, case.shape), case.shape, strict=True
            ):
                window = self.cut(window, dimension, np.arange(min(length, size)) + max(at + 1 - length, 0))
            yield window
