"""Tables of values that every op meets whole: each combination of edges, and the scalars that get fast paths."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.bits import every_value
from ...spec.dtypes import Array, Shape
from ...spec.formulas import ordering
from ...spec.formulas.formula import VARIANT
from ...spec.formulas.operands import BATCH, Sizes, is_group
from ...spec.signature import Axis
from .case import Recipe
from .draws import Draws
from .edges import (
    absorbing,
    edges,
    fast_path_constants,
    full_width,
    integer_ties,
    just_past_narrower_types,
    ladder,
    odd_nans,
    specials,
)
from .geometry import Geometries, Geometry
from .injection import deciding
from .lengths import HEAD_SIZES, WIDTHS
from .sampling import PLAINEST, Distribution, ValueSampler, sample
from .wish import Place, Wish

TRIED_BITS = 16
"""The most for which an ordinary run tries every input."""
_MOST_COMBINATIONS = 1 << 14
_MOST_CHOICES = 12
"""Of attributes. With more, only the defaults meet the combinations in rows of every length."""
_MOST_PIECES = 512
_PACKED_LENGTH = 4099
"""Where each shape costs a compilation, all the tables of an elementwise op have this one."""
_COMMON_SCALARS = 10
_LONG_ROW = 8192 + 37
_UNEQUAL_SEQUENCES = (261, 139)
_CROWDED: tuple[Distribution, ...] = ("ascending", "descending", "offset", "near_one")


class Tables:
    def __init__(self, geometries: Geometries, sampler: ValueSampler, rng: Generator, share: float) -> None:
        """`share` is of the tables of scalars and of uniform arrays."""
        self.geometries, self.sampler, self.rng, self.share = geometries, sampler, rng, share
        self.spec, self.dtype, self.signature = geometries.spec, geometries.dtype, geometries.signature
        self.draws = Draws(Random(int(rng.integers(2**62))).random)
        operands = self.signature.operands
        self.data = [at for at, x in enumerate(operands) if not (x.below or x.dtype) and x.form != "string"]
        self.is_pointwise = self.spec.is_pointwise(self.dtype)

    def recipes(self) -> Iterator[Recipe]:
        if not self.data or not (choices := self.geometries.attributes.choices()):
            return
        for number, attrs in enumerate(choices):
            is_whole = self.is_pointwise or VARIANT in attrs or len(choices) <= _MOST_CHOICES or not number
            yield from islice(self.combinations(attrs), None if is_whole else 1)
            yield from self.scalars(attrs, self.share / len(choices))
        yield from self._uniform(choices)
        if self.spec.has_rows:
            yield from self._long_rows(choices[0])
            yield from self._edges_at_model_sizes(choices[0])
            yield from self._edges_past_a_tile()
        if self.spec.calls(ordering.FUNCTIONS):
            for attrs in choices:
                yield from self._long_rows_to_order(attrs)

    def combinations(self, attrs: Sizes) -> Iterator[Recipe]:
        return self._of_elements(attrs) if self.is_pointwise else self._of_rows(attrs)

    def _recipe(self, geometry: Geometry, values: dict[int, Any]) -> Recipe:
        every = tuple(values.get(at, "ordinary") for at in range(len(geometry.shapes)))
        return Recipe(geometry.sizes, geometry.shapes, geometry.attrs, geometry.cost, every)

    def _flat(self, size: int, attrs: Sizes) -> Geometry | None:
        limits = self.geometries.limits
        if (shape := limits.flat_shape(_PACKED_LENGTH if limits.kernel.compilations else size)) is None:
            return None
        return Geometry(dict(attrs), {BATCH: shape}, (shape,) * len(self.signature.operands), [], None, prod(shape))

    def _laid_flat(self, columns: Sequence[Array], attrs: Sizes) -> Iterator[Recipe]:
        """Every row of the columns, in as many cases as the kernel's limits need."""
        if geometry := self._flat(columns[0].size, attrs):
            for start in range(0, columns[0].size, int(geometry.cost))[:_MOST_PIECES]:
                yield self._recipe(geometry, {at: x[start:] for at, x in zip(self.data, columns, strict=True)})

    def _product(self, values: Array, count: int) -> list[Array]:
        """Columns with every combination, or with random ones if those are too many."""
        if values.size**count > max(_MOST_COMBINATIONS, 2**TRIED_BITS * (values.size == 2**self.dtype.bits)):
            whole = self._product(values, 2) if count > 2 else [values]
            return whole + [sample(values, self.rng, whole[0].size) for _ in range(count - len(whole))]
        return [values.take(each.ravel()) for each in np.indices((values.size,) * count)]

    def _of_elements(self, attrs: Sizes) -> Iterator[Recipe]:
        dtype, count = self.dtype, len(self.data)
        for columns in filter(None, (self._product(edges(dtype), count), self.sampler.spec_edges)):
            yield from (whole := list(self._laid_flat(columns, attrs)))
            if not self.geometries.limits.kernel.contiguous:  # Strided code is other code.
                yield from (replace(each, layouts=(("stepped",),) * len(each.shapes)) for each in whole)
        rungs, result = ladder(dtype), self.spec.results_for(dtype, attrs)[-1]
        for position in range(count):
            others = [
                self.sampler.draw("counting" if at % 2 else "ordinary", self.rng, rungs.size) for at in range(count)
            ]
            yield from self._laid_flat([*others[:position], rungs, *others[position + 1 :]], attrs)
        if dtype.bits * count <= TRIED_BITS:
            for _ in range(1 if count == len(self.signature.operands) else 8):  # A mask is drawn anew each time.
                yield from self._laid_flat(self._product(every_value(dtype), count), attrs)
        elif count == 1 and dtype.kind == "float":
            yield from self._laid_flat([np.tile(odd_nans(dtype), 5)], attrs)
        if count == 1 and dtype.is_integer and result.kind == "float" and integer_ties(dtype, result.precision).size:
            yield from self._laid_flat([integer_ties(dtype, result.precision)], attrs)

    def _of_rows(self, attrs: Sizes) -> Iterator[Recipe]:
        """One axis counts the combinations. The others are 1 long, and then each in turn is 2 and 3."""
        attributes, operands = self.geometries.attributes, self.signature.operands
        shared = [dim for at in self.data for dim in operands[at].dims if dim in self.geometries.dimensions]
        if not shared:
            return
        name = max(reversed(shared), key=lambda dim: (is_group(dim), shared.count(dim)))
        ones: dict[Place, int] = {(each, "last"): 1 for each in self.geometries.dimensions if each != name}
        first: Place = (name, "first")
        last: Place = (name, "last")
        attrs = attributes.undrawn(attrs)
        if attributes.axes:
            arrangements: list[tuple[Place, Place, int]] = [(first, last, -1), (last, first, 0)]
            for (long, short, axis), n in product(arrangements, (1, 2, 3)):
                yield from self._along(long, ones | {short: n}, attrs | attributes.along(axis))
            return
        yield from self._along(last, ones, attrs)
        if self.spec.has_rows:
            for short, n in product(list(ones)[:4], (2, 3)):
                yield from self._along(last, ones | {short: n}, attrs)

    def _along(self, long: Place, others: dict[Place, int], attrs: Sizes) -> Iterator[Recipe]:
        def drawn(length: int) -> Geometry | None:
            wish = Wish(length, pinned=others | {long: length}, attrs=attrs, is_regular=True, long=[long])
            exact = self.geometries.draw(self.draws, replace(wish, ranks=ranks))
            return exact or self.geometries.draw(self.draws, wish)

        ranks = {group: 1 + ((group, "first") in (long, *others)) for group in self.geometries.groups}
        if not (small := drawn(1)):
            return
        count = sum(prod(small.shapes[at]) for at in self.data)
        is_whole = count <= 2 and self.spec.effort == 1
        values = edges(self.dtype) if is_whole else specials(self.dtype)
        if count == 2 and self.dtype.bits == 8 and is_whole:
            values = every_value(self.dtype)
        size = max(min(values.size**count, 2**TRIED_BITS if is_whole else 2000 * self.spec.effort) // 1, 1)
        if not (geometry := drawn(int(size / max(small.cost / 16, 1)) + 1)) or geometry.cost > 4 * 2**TRIED_BITS:
            return
        axes = self.signature.axes(geometry.shapes, geometry.attrs)
        own = [axis for each in axes for axis in each if axis[0] == long[0]]
        axis: Axis | None = (min if long[1] == "first" else max)(own, default=None)
        lengths = {at: geometry.shapes[at][axes[at].index(axis)] for at in self.data if axis in axes[at]}
        slots = {at: prod(geometry.shapes[at]) // n for at, n in lengths.items() if all(geometry.shapes[at])}
        if not slots:
            return
        whole = values.size ** sum(slots.values()) <= max(size, _MOST_COMBINATIONS)
        columns = iter(self._product(values, sum(slots.values())) if whole else ())
        filled: dict[int, Any] = {}
        for at, count in slots.items():
            shape, place = geometry.shapes[at], axes[at].index(axis)  # type: ignore[arg-type]
            if whole:
                rows = np.stack([np.resize(next(columns), lengths[at]) for _ in range(count)], axis=1)
            else:
                rows = sample(values, self.rng, prod(shape))
            filled[at] = np.moveaxis(rows.reshape(lengths[at], *shape[:place], *shape[place + 1 :]), 0, place).ravel()
        yield self._recipe(geometry, filled)

    def _some(self, share: float) -> bool:
        return share >= 1 or self.rng.random() < share

    def _base(self, size: int, attrs: Sizes, shortest: int = 0) -> Geometry | None:
        if self.is_pointwise:
            return self._flat(size, attrs)
        given = self.geometries.attributes.undrawn(attrs)
        return self.geometries.draw(self.draws, Wish(size, attrs=given, is_regular=True, shortest=shortest, rank=2))

    def scalars(self, attrs: Sizes, share: float) -> Iterator[Recipe]:
        """Each operand that may be one element takes each constant, beside the edges. 0 and -0 come back to back."""
        dtype, operands = self.dtype, self.signature.operands
        able = [at for at in self.data if at in self.signature.scalars or not operands[at].dims]
        if len(self.data) < 2 or not able:
            return
        partner = np.concatenate([edges(dtype), *(self.sampler.draw(x, self.rng, 100) for x in ("mixed", "huge"))])
        if not (base := self._base(partner.size, attrs)):
            return
        zeros = np.array([0.0, -0.0] if dtype.is_inexact else [0]).astype(dtype.numpy)
        constants = np.concatenate([zeros, fast_path_constants(dtype)[1:], full_width(dtype)])
        last_two = [tuple(able[-2:])] if len(able) > 2 else []
        for chosen in [(at,) for at in reversed(able)] + last_two:
            for rank, constant in enumerate(constants[:, None]):
                is_usual = chosen[0] > 0 and rank < (_COMMON_SCALARS if self.is_pointwise else 3)
                if is_usual or self._some(share * min(1, 4096 / base.cost)):
                    yield self._beside(base, chosen, constant, partner, is_number=rank % 2 == 0 or is_usual)
        if dtype.bits == 16 and self.is_pointwise and (base := self._base(2**16, attrs)):
            for _ in filter(self._some, [share] * 4):  # A reciprocal is wrong for few values, most often at ties.
                even = np.array([2 * self.draws.pick(range(3, 128, 2))], dtype.numpy)
                yield self._beside(base, (able[-1],), even, every_value(dtype), is_number=False)

    def _beside(self, base: Geometry, chosen: Sequence[int], value: Array, partner: Array, is_number: bool) -> Recipe:
        """As a scalar if the kernel takes one, and else as an array of one value."""
        recipe = self._recipe(base, {at: value if at in chosen else partner for at in self.data})
        shapes: tuple[Shape, ...] = tuple(() if at in chosen else shape for at, shape in enumerate(base.shapes))
        if not self.signature.scalars or not self.geometries.limits.takes(self.signature, shapes, base.attrs):
            return recipe
        return replace(recipe, shapes=shapes, scalar=chosen[-1] if is_number and chosen[-1] else None)

    def _long_rows(self, attrs: Sizes) -> Iterator[Recipe]:
        """Rows of several blocks: all of one special value or sign, or with a special value at either end."""
        dtype, attributes = self.dtype, self.geometries.attributes
        attrs = attributes.undrawn(attrs) | attributes.along(-1)
        zeros = np.resize(np.array([-0.0, 0.0, 0.0]).astype(dtype.numpy), _LONG_ROW + 1)
        uniform = np.vstack([absorbing(dtype)[:, None].repeat(_LONG_ROW, 1), zeros[:-1], zeros[1:]])
        lone = deciding(dtype)
        ends = self.sampler.shaped("normal", self.rng, (2 * lone.size, _LONG_ROW // 8 + 3))
        ends[: lone.size, 0], ends[lone.size :, -1] = lone, lone
        signed = np.stack([self.sampler.draw(sign, self.rng, 2 * _LONG_ROW + 1) for sign in ("positive", "negative")])
        for rows in ([uniform], [signed], [ends], ends):
            wish = Wish(rows[0].size, exactly={None: rows[0].shape}, attrs=attrs, is_regular=True)
            if (geometry := self.geometries.draw(self.draws, wish)) and geometry.cost <= 2 * rows[0].size:
                for x in rows:
                    if rows is not ends or self._some(self.share):
                        yield self._recipe(geometry, {self.data[0]: x})

    def _long_rows_to_order(self, attrs: Sizes) -> Iterator[Recipe]:
        """A selection keeps a few candidates from each block or bucket, which is too few where the winners crowd."""
        attributes, length = self.geometries.attributes, 2 * _LONG_ROW + 1
        rows = np.stack([self.sampler.draw(kind, self.rng, length) for kind in _CROWDED])
        attrs = attributes.undrawn(attrs) | attributes.along(-1)
        wish = Wish(rows.size, exactly={None: rows.shape}, attrs=attrs, is_regular=True)
        geometry = self.geometries.draw(self.draws, wish) if self._some(self.share) else None
        if geometry and geometry.cost <= 2 * rows.size:
            yield self._recipe(geometry, {self.data[0]: rows})

    def _uniform(self, choices: Sequence[Sizes]) -> Iterator[Recipe]:
        """Vector bodies, tails and single elements are different code, so each combination of specials fills all."""
        dtype, count, sizes = self.dtype, len(self.data), (67, 135, 263, 1)
        shortest = 17 if self.spec.has_rows and len(self.signature.dimensions) < 5 else 0  # Past a tile each way.
        bases = [self._base(size, self.draws.pick(choices), shortest if size > 1 else 0) for size in sizes]
        if not (bases := list(filter(None, bases))):
            return
        yield from (self._recipe(base, dict.fromkeys(range(len(base.shapes)), PLAINEST)) for base in bases)
        share = self.share * min(1, 4096 / bases[0].cost) * (1 if self.is_pointwise or count < 3 else 0.3)
        columns = self._product(edges(dtype) if count == 1 and self.is_pointwise else specials(dtype), min(count, 2))
        for row in range(columns[0].size):
            values = [column[row : row + 1] for column in columns]
            values += (sample(specials(dtype), self.rng, 1) for _ in self.data[2:])
            for base, chance in ((self.draws.pick(bases[:3]), share), (bases[-1], share / 4)):
                if self._some(chance):
                    yield (recipe := self._recipe(base, dict(zip(self.data, values, strict=True))))
                    # A sum hides all but its first NaN.
                    if count > 1 and self.spec.has_rows and not self.spec.in_place and base is not bases[-1]:
                        lone = np.concatenate([values[1], np.ones(prod(base.shapes[self.data[1]]), dtype.numpy)])
                        yield replace(recipe, values=tuple(lone if x is values[1] else x for x in recipe.values))
        # A kernel may compute in a narrower type if whole arrays fit it, and be off by one about what fits.
        for at, value in product(self.data[:2], just_past_narrower_types(dtype)):
            values = {each: self.sampler.draw("positive", self.rng, 67) for each in self.data}
            values[at][0] = value
            yield self._recipe(bases[0], values)

    def _edges_at_model_sizes(self, attrs: Sizes) -> Iterator[Recipe]:
        """Whole operands of each of the spec's edges, at the sizes for which kernels have code of their own."""
        places, attributes = self.geometries.vector_places, self.geometries.attributes
        attrs, sizes = attributes.undrawn(attrs) | attributes.along(-1), (*HEAD_SIZES, *(() if places[1:] else WIDTHS))
        if not (self.sampler.spec_edges and places):
            return
        for size in sizes:
            wish = Wish(2 * size, pinned=dict.fromkeys(places, size), attrs=attrs, rank=2, shortest=2, is_regular=True)
            if self.draws.chance(self.share) and (geometry := self.geometries.draw(self.draws, wish)):
                for columns in self.sampler.each_edge():
                    yield replace(self._recipe(geometry, dict(zip(self.data, columns, strict=False))), seed=size)

    def _edges_past_a_tile(self) -> Iterator[Recipe]:
        """Each attribute meets those operands on unequal sequences of several tiles, whose results must be merged."""
        if not self.sampler.spec_edges:
            return
        geometries = self.geometries
        pinned: dict[Place, int] = {(name, "last"): 1 for name in self.signature.dimensions}
        pinned |= dict.fromkeys(geometries.vector_places, 8)
        pinned |= dict(zip(reversed(geometries.sequence_places), _UNEQUAL_SEQUENCES, strict=False))
        for attrs in geometries.attributes.crossed(1):
            wish = Wish(prod(_UNEQUAL_SEQUENCES), pinned=pinned, attrs=attrs, is_regular=True)
            geometry = geometries.draw(self.draws, wish) if self._some(self.share) else None
            if geometry and geometry.cost <= 4 * wish.elements:
                for columns in self.sampler.each_edge():
                    yield self._recipe(geometry, dict(zip(self.data, columns, strict=False)))
