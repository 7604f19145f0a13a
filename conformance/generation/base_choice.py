"""Base choice: a few plain calls, and from each of them every way to change one thing.

A fast path is taken when all is plain but for the one thing that it is written for, on axes that are long enough.
A covering array has few such rows, and knows only kinds of layout where a kernel tests for exact strides.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations, product
from random import Random
from typing import Any, TypeVar, get_args

import numpy as np

from ...spec.dtypes import Shape
from ...spec.formulas.operands import BATCH, Sizes, is_group, names_in
from ...spec.op import Setting
from ...spec.signature import Axis, expanded
from .case import Recipe
from .draws import Draws
from .factors import Factors
from .layouts import Sharing, SharingKind
from .profiles import Profile
from .wish import Wish

_EVERY_LENGTH = (
    *range(1, 41),
    *(2**bits + step for bits in range(6, 13) for step in (-1, 0, 1)),
    *(2**bits + 1 for bits in range(13, 16)),
)
_PAST_THE_USUAL = (6, 9, 12, 16, 17, 24, 32, 33, 48, 64, 71, 128, 129, 257, 513, 1025)
_LONG = 1031
_ONE_OVER, _LONE_TAIL = 1025, 129
_ODD_TILES = (48, 96, 192, 384)
_PAST_A_GRID = (1 << 16) + 3
_EVEN_LENGTHS = (33, 17, 9, 5)
"""For several long axes: the first that keeps the call to about `_ELEMENTS`."""
_ELEMENTS = 7000
_LARGE_EVEN_LENGTHS, _LARGE = (251, 39, 15, 9, 6), 1 << 16
_MOST_ELEMENTS = 1 << 23
"""In all. It binds where a declaration, or fixed lengths, make every call large."""
_PAST_TILES = ((133, 133), (133, 69), (69, 133))
_BROADCAST_LENGTHS = {2: 17, 3: 5, 4: 3}
"""By rank. All axes are alike, so that no check of shapes tells the patterns apart."""
_ALIGNED = 64
_MOST_CHOICES = 2
_RAGGED = ((16, 1100), (4, 600), (2, 600))
"""How many lengths, and about the longest: the first pair that is not too large."""
T = TypeVar("T")


def base_choice_recipes(factors: Factors, profile: Profile, seed: int) -> list[Recipe]:
    bases = _Bases(factors, Draws(Random(seed).random), factors.geometries.spec.effort)
    every = bases.ranks()
    recipes = [recipe for ranks in every[:1] for recipe in bases.of_every_length(ranks, profile.share)]
    recipes += (*bases.broadcasts(), *bases.alternating())
    for number, ranks in enumerate(every):
        share = profile.share / (2 if factors.geometries.dimensions[2:] else 1)
        recipes += bases.of_ranks(ranks, 1 if number < 2 else share)
    elements = sum(recipe.cost * (1 + len(recipe.relaid)) for recipe in recipes)
    room = _MOST_ELEMENTS * (profile.share if factors.geometries.dimensions[4:] else 1)
    recipes = [recipe for recipe in recipes if bases.draws.unit() * elements < room]
    for ranks in every[:1]:
        recipes += (*bases.past_the_usual_lengths(ranks, profile.share), *bases.with_a_unit_axis(ranks))
        recipes += bases.with_two_attributes(ranks, profile.share)
    for ranks in every[-1:]:
        recipes += bases.large_with_each_attribute(ranks, profile.share)
    for ranks in [*every, *({name: rank + 1 for name, rank in each.items()} for each in every[-1:] if each)]:
        recipes += bases.with_a_unit_axis_and_a_tail(ranks, profile.share)
    if profile.share == 1:
        recipes += (recipe for ranks in every for recipe in bases.of_one_line(ranks))
    return recipes


def further_base_choices(factors: Factors, profile: Profile, seed: int) -> list[Recipe]:
    """Each comes once, so it gets normal values, which neither mask a term nor leave the result open."""
    if profile.share < 1:
        return []
    bases = _Bases(factors, Draws(Random(seed).random), factors.geometries.spec.effort)
    every = bases.ranks()
    recipes = [recipe for ranks in every[:1] for recipe in bases.with_a_unit_axis_and_odd_tiles(ranks)]
    recipes += (recipe for ranks in every for recipe in bases.past_a_grid(ranks))
    recipes += (recipe for ranks in every[:1] for recipe in bases.ragged_in_blocks(ranks))
    return [replace(recipe, values=("normal",) * len(recipe.values)) for recipe in recipes]


class _Bases:
    def __init__(self, factors: Factors, draws: Draws, effort: float) -> None:
        self.factors, self.geometries, self.signature = factors, factors.geometries, factors.signature
        self.draws, self.effort = draws, effort
        self.choices = self.geometries.attributes.choices()
        self._largest = 32.0 * _ELEMENTS
        self._axis_attributes = self.geometries.attributes.axes if len(self.signature.dimensions) == 1 else []

    def ranks(self) -> list[dict[str, int]]:
        """Of the groups, for a first operand of each rank up to 4. A matrix is split at each of its axes."""
        found: dict[Any, dict[str, int]] = {}
        costs = []
        for rank in (1, *[2] * 8, 3, 4):
            if geometry := self.geometries.draw(self.draws, Wish(64, rank=rank, is_regular=True)):
                ranks = {name: len(geometry.sizes[name]) for name in self.geometries.groups}
                costs.append(geometry.cost)
                if ranks not in found.values():
                    found.setdefault((rank, *(ranks[group] for group, _ in self.signature.rank_of)), ranks)
        self._largest = max(self._largest, 4 * min(costs, default=0))
        return list(found.values())

    def of_every_length(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """The lowest rank; then along each axis, every short length and each power of two with its neighbours."""
        axes = list(expanded(self.geometries.dimensions, ranks))
        lowest = dict.fromkeys(ranks, 0)
        yield from self._base(lowest, dict.fromkeys(expanded(self.geometries.dimensions, lowest), 1), {})
        for axis in axes:
            for length in self._some([n for n in _EVERY_LENGTH if not axes[2:] or not 17 < n < 31], share):
                others = _lengths(axes, [axis], length) if 1 < length < _ELEMENTS else dict.fromkeys(axes, 1)
                yield from self._base(ranks, others | {axis: length}, self._usual(axis))

    def of_ranks(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """All axes long; each alone; all but each; the vector axes aligned; and each two named ones past a tile."""
        axes = list(expanded(self.geometries.dimensions, ranks))
        named = [axis for axis in axes if not is_group(axis[0])]
        short = [*self._some([None]), *self._some(axes, share)]  # With None, no axis is short.
        for long in dict.fromkeys(tuple(x for x in axes if x != axis) for axis in short):
            if long[1:]:
                yield from self._several_long(ranks, axes, long)
        for axis in self._some(axes, share):
            lengths, usual = _lengths(axes, [axis], _LONG), self._usual(axis)
            yield from self._laid_out(ranks, lengths, usual, is_whole=len(axes) == 1)
            # As a prompt comes before the decoding of one token.
            yield from (self._laid_out if len(axes) == 2 else self._base)(ranks, lengths | {axis: 1}, usual)
            for attrs in self._others(usual, axes, _MOST_CHOICES):
                yield from self._base(ranks, lengths | {axis: _ONE_OVER}, attrs)
            for unit in self._some([each for each in named if each != axis and named == axes]):
                yield from self._laid_out(ranks, lengths | {unit: 1}, usual, is_whole=len(axes) < 4)
        vectors = [(name, -is_group(name)) for name, _ in self.geometries.vector_places]
        if self.draws.chance(self.effort) and (vectors := [axis for axis in vectors if axis in axes]):
            yield from self._laid_out(ranks, _lengths(axes, vectors, _ALIGNED), self._usual(vectors[0]), is_whole=True)
        if named == axes:
            calls = list(product(combinations(named, 2), _PAST_TILES, self.choices[: 1 + _MOST_CHOICES]))
            for pair, own, attrs in self._some(calls):
                yield from self._base(ranks, _lengths(axes, pair, 1) | dict(zip(pair, own, strict=True)), attrs)

    def past_the_usual_lengths(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """Each dimension that is mostly short grows too, beside others that are just past 1."""
        axes = list(expanded(self.signature.dimensions, ranks))
        for name, length in product(self.geometries.spec.lengths, _PAST_THE_USUAL):
            if self.draws.chance(share**0.5):
                kept = {axis: self.draws.pick((2, 2, 3)) for axis in axes} | {(name, 0): length}
                yield from self._drawn(ranks, kept, {})

    def with_a_unit_axis(self, ranks: dict[str, int]) -> Iterator[Recipe]:
        """The stride of an axis that is 1 long is arbitrary, so one operand may pass for two layouts.

        `of_ranks` has this for ops of a few dimensions.
        """
        kept, usual = self._short(ranks), self.geometries.attributes.undrawn(self.choices[0])
        if sum(not is_group(name) for name, _ in kept) <= 3:
            return
        for unit in kept:
            for base in self._drawn(ranks, kept | {unit: 1}, usual):
                yield replace(base, relaid=tuple(self.factors.in_every_layout(self.draws, base, is_whole=True)))

    def with_a_unit_axis_and_a_tail(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """Its kernel has tails of its own. Where the named axes are few, each attribute meets them too."""
        kept, attributes = self._short(ranks), self.geometries.attributes
        named = [axis for axis in kept if not is_group(axis[0])]
        changes = [attributes.undrawn(self.choices[0])] if named[3:] else attributes.crossed(1)
        for (unit, axis), attrs in self._some(list(product(permutations(named, 2), changes)), share):
            if axis[0] in self.geometries.dimensions:
                yield from self._drawn(ranks, kept | {unit: 1, axis: _LONE_TAIL}, attrs)

    def with_a_unit_axis_and_odd_tiles(self, ranks: dict[str, int]) -> Iterator[Recipe]:
        """A kernel that takes its tiles in pairs has no tail to handle there, and one tile left over."""
        kept, usual = self._short(ranks), self.geometries.attributes.undrawn(self.choices[0])
        named = [axis for axis in kept if axis[0] in self.geometries.dimensions and not is_group(axis[0])]
        for (unit, axis), length in self._some(list(product(permutations(named, 2), _ODD_TILES))):
            yield from self._drawn(ranks, kept | {unit: 1, axis: length}, usual)

    def past_a_grid(self, ranks: dict[str, int]) -> Iterator[Recipe]:
        """Each batch axis of an op with named ones, at each rank. The rows can seldom afford that beside the others."""
        axes = list(expanded(self.signature.dimensions, ranks))
        usual = self.geometries.attributes.undrawn(self.choices[0])
        for axis in self._some([each for each in axes if is_group(each[0]) and self.geometries.dimensions[2:]]):
            yield from self._drawn(ranks, dict.fromkeys(axes, 1) | {axis: _PAST_A_GRID}, usual)

    def ragged_in_blocks(self, ranks: dict[str, int]) -> Iterator[Recipe]:
        """Where an operand holds lengths that end inside blocks, as in pages: each size of block with each attribute.

        A kernel splits a long sequence into parts, and how many it needs depends on all three.
        """
        usual, attributes = self.geometries.spec.lengths, self.geometries.attributes
        least = dict.fromkeys(expanded(self.signature.dimensions, ranks), 1)
        least |= {(name, 0): 2 for name, _ in self.geometries.vector_places if not is_group(name)}
        for operand in self.signature.operands:
            names = [name for bound in operand.below for name in names_in(bound)]
            blocks, counts = [x for x in names if x in usual], [x for x in names if x in self.geometries.dimensions]
            if len(blocks) != 1 or len(counts) != 1:
                continue
            tables = [x.below[0] for x in self.signature.operands if x.below and counts[0] in x.dims]
            for size, choice in self._some(list(product(dict.fromkeys(usual[blocks[0]]), self.choices))):
                for entries, longest in _RAGGED:
                    kept = least | dict.fromkeys(expanded(operand.dims, ranks), entries) | {(blocks[0], 0): size}
                    kept |= {(name, 0): -(-longest // size) for name in (*counts, *tables)}
                    if found := self._drawn(ranks, {axis: kept[axis] for axis in least}, attributes.undrawn(choice)):
                        yield from found
                        break

    def of_one_line(self, ranks: dict[str, int]) -> Iterator[Recipe]:
        """A matrix of one row or column that just fills a block, for an op that works along an axis."""
        axes = list(expanded(self.geometries.dimensions, ranks))
        if len(axes) != 2 or not self._axis_attributes:
            return
        for axis, bits in product(axes, range(2, 11)):
            yield from self._base(ranks, dict.fromkeys(axes, 1) | {axis: 2**bits}, self._usual(axis))

    def with_two_attributes(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """An axis of 1, as in decoding, often has a kernel of its own, which must handle each option again."""
        kept, attributes = self._short(ranks), self.geometries.attributes
        for attrs in self._some([*attributes.crossed(1), *attributes.crossed(2)], share):
            for unit in kept:
                yield from self._drawn(ranks, kept | {unit: 1}, attrs)

    def large_with_each_attribute(self, ranks: dict[str, int], share: float) -> Iterator[Recipe]:
        """All axes long enough for work to be split and merged, and the first operand in each layout."""
        short = self._short(ranks)
        axes = list(expanded(self.geometries.dimensions, ranks))
        for attrs in self._some(self.geometries.attributes.crossed(1), share**2):
            found = (x for n in _LARGE_EVEN_LENGTHS for x in self._drawn(ranks, short | dict.fromkeys(axes, n), attrs))
            if base := next((x for x in found if x.cost <= _LARGE), None):
                every = self.factors.in_every_layout(self.draws, base, is_whole=True)
                yield replace(base, relaid=tuple(x for x in every if not any(x.layouts[1:])))

    def _short(self, ranks: dict[str, int]) -> dict[Axis, int]:
        axes = enumerate(expanded(self.signature.dimensions, ranks))
        return {axis: 2 if axis[0] in self.geometries.spec.lengths else 3 + at % 2 for at, axis in axes}

    def _some(self, options: Sequence[T], share: float = 1) -> list[T]:
        return [each for each in options if self.draws.chance(self.effort * share)]

    def _several_long(self, ranks: dict[str, int], axes: list[Axis], long: Sequence[Axis]) -> Iterator[Recipe]:
        usual, is_even = self._usual(long[-1]), len(long) == len(axes)
        for length in _EVEN_LENGTHS:
            found = self._base(ranks, lengths := _lengths(axes, long, length), usual)
            if found and (found[0].cost <= _ELEMENTS or length == _EVEN_LENGTHS[-1]):
                yield from self._laid_out(ranks, lengths, usual, is_whole=is_even)
                for attrs in self._others(usual, axes, _MOST_CHOICES * (16 if len(axes) == 2 else 1), is_even):
                    yield from (self._laid_out if is_even else self._base)(ranks, lengths, attrs)
                return

    def _usual(self, along: Axis) -> dict[str, Any]:
        """The defaults. An attribute that names an axis names this one."""
        attrs = self.geometries.attributes.undrawn(self.choices[0])
        return attrs | {each.name: along[1] for each in self._axis_attributes}

    def _others(self, usual: Sizes, axes: list[Axis], most: int, has_several: bool = False) -> Iterator[Sizes]:
        """With one attribute changed: to each axis, or each two or all, or to up to `most` of the listed values."""
        numbers = [len(axes) + axis[1] for axis in axes]
        for name, _, takes in self._axis_attributes:
            several = {"one": [], "any": [None, *combinations(numbers, 2)]}.get(takes, [None]) if has_several else []
            yield from ({**usual, name: x} for x in (*numbers, *several) if x != len(axes) + usual[name])
        for choice in self.draws.some(self.choices[1:], most):
            yield {**usual, **{k: v for k, v in choice.items() if v != self.choices[0][k]}}

    def _base(self, ranks: dict[str, int], lengths: Mapping[Axis, int], attrs: Sizes) -> list[Recipe]:
        """None or one."""
        attributes, setting = self.geometries.attributes, None
        if self.geometries.settings.common:  # A plain call is one that real models make.
            setting = self.draws.pick(self.geometries.settings.one_of_each(self.draws))
            changed = {k: v for k, v in attrs.items() if v != self.choices[0][k]}
            attrs = {**attrs, **setting.attrs, **changed}
        attrs = {k: v for k, v in attrs.items() if k not in attributes.ranges}
        return self._drawn(ranks, lengths, attrs, setting)

    def _drawn(
        self, ranks: dict[str, int], lengths: Mapping[Axis, int], attrs: Sizes, setting: Setting | None = None
    ) -> list[Recipe]:
        wish = Wish(_ELEMENTS, kept=lengths, ranks=ranks, attrs=attrs, is_regular=True, setting=setting)
        found = self.factors.draw(self.draws, wish)
        return [replace(found[0], out=(), out_in=None)] if found and found[0].cost <= self._largest else []

    def _laid_out(
        self, ranks: dict[str, int], lengths: Mapping[Axis, int], attrs: Sizes, is_whole: bool = False
    ) -> Iterator[Recipe]:
        """In every layout. With `is_whole`, for each operand in turn, and then with operands in one buffer."""
        for base in self._base(ranks, lengths, attrs):
            yield replace(base, relaid=tuple(self.factors.in_every_layout(self.draws, base, is_whole)))
            if is_whole:
                yield from self._shared(base)
            if is_whole and len(base.shapes[0]) <= 2 and _ALIGNED in lengths.values():
                yield from self._with_a_constant(base)

    def _with_a_constant(self, base: Recipe) -> Iterator[Recipe]:
        """Each later operand is all 0, and then all 1, in each of its forms. A mask or a scalar meets every layout."""
        operands, limits = self.signature.operands, self.geometries.limits
        first = next((x for x in operands if x.is_data), None)
        later = [at for at, x in enumerate(operands) if x is not first and x.form == "tensor" and not x.below]
        for at, value in product(later, (0, 1)):
            is_scalar = at in self.signature.scalars
            forms = {(1,): is_scalar and at in self.signature.broadcasting, (): is_scalar, base.shapes[at]: True}
            for shape in (shape for shape, is_allowed in forms.items() if is_allowed):
                others = ("specials",) * len(operands) if shape == (1,) else base.values
                values = (*others[:at], np.array([value]), *others[at + 1 :])
                recipe = replace(base, shapes=(*base.shapes[:at], shape, *base.shapes[at + 1 :]), values=values)
                is_mask = operands[at].dtype == "bool" and shape == base.shapes[at]
                if is_mask or not (shape or value):
                    recipe.relaid = tuple(self.factors.in_every_layout(self.draws, recipe, is_whole=is_mask))
                if limits.takes(self.signature, recipe.shapes, base.attrs):
                    yield recipe

    def _shared(self, base: Recipe) -> Iterator[Recipe]:
        for kind in get_args(SharingKind):
            able = self.geometries.sharable(base.attrs, kind)
            groups = dict.fromkeys([*combinations(able, 2), tuple(able)] if able[1:] else ())
            ways = [x for x in (Sharing(kind, each) for each in groups) if self.geometries.may_share(x, base.shapes)]
            yield from (replace(base, sharing=x) for x in self.draws.some(ways, 3 if kind == "same" else 1))

    def broadcasts(self) -> Iterator[Recipe]:
        """Patterns of equally many elements come back to back. Then a scalar, and one axis, beside long ones."""
        for at, (rank, length) in product(self.signature.broadcasting, _BROADCAST_LENGTHS.items()):
            patterns = [x for count in range(1, rank) for x in combinations(range(rank), count)]
            yield from self._patterns((length,) * rank, at, patterns, is_short=False)
        for at in self.signature.scalars:
            yield from self._patterns((_EVERY_LENGTH[-2],), at, [()], is_short=True)
        for at, rank in product(self.signature.broadcasting[-1:], _BROADCAST_LENGTHS):
            for axis in range(rank):
                axes = [(BATCH, each) for each in range(rank)]
                shape = tuple(_lengths(axes, [axes[axis]], _LONG).values())
                yield from self._patterns(shape, at, [(axis,)], is_short=True)

    def alternating(self) -> Iterator[Recipe]:
        """Two operands that take turns to broadcast, so that no two neighbouring axes can be merged."""
        if len(self.signature.broadcasting) < 2:
            return
        for rank in self._some(range(2, 7)):
            if base := self._of_batch((2,) * rank):
                first, second = self.signature.broadcasting[-2:]
                turns = (1, 2) * rank
                yield from self._thinned(base, {first: turns[:rank], second: turns[1 : rank + 1]})

    def _patterns(self, shape: Shape, at: int, patterns: Iterable[Sequence[int]], is_short: bool) -> Iterator[Recipe]:
        """A pattern is the axes that the operand keeps. With `is_short`, it has none before the first of those."""
        is_taken = self.geometries.limits.takes_rank(len(shape) + len(self.signature.operands[0].dims) - 1)
        if is_taken and self.draws.chance(self.effort) and (base := self._of_batch(shape)):
            own = []
            for kept in patterns:
                thin = tuple(n if axis in kept else 1 for axis, n in enumerate(shape))
                thin = thin[min(kept, default=len(thin)) :] if is_short or self.draws.chance(0.3) else thin
                own += self._thinned(base, {at: thin})
            yield from own
            values = (*base.values[:at], "specials", *base.values[at + 1 :])
            yield from (replace(each, values=values) for each in own if len(shape) < 4)

    def _of_batch(self, shape: Shape) -> Recipe | None:
        """A call on ordinary values in which every operand has this batch, and each other axis is 2 long."""
        pinned = {place: 2 for place in self.geometries.places if place[0] != BATCH}
        found = self.factors.draw(self.draws, Wish(1, exactly={BATCH: shape}, pinned=pinned, is_regular=True))
        if not found or found[0].cost > self._largest:
            return None
        return replace(found[0], out_in=None, values=("ordinary",) * len(found[0].shapes))

    def _thinned(self, base: Recipe, batches: Mapping[int, Shape]) -> Iterator[Recipe]:
        """With another batch in the operands at these positions, if the kernel takes that."""
        shapes = list(base.shapes)
        for at, batch in batches.items():
            shapes[at] = self.signature.operands[at].shape({**base.sizes, BATCH: batch})
        if self.geometries.limits.takes(self.signature, shapes, base.attrs):
            yield replace(base, shapes=tuple(shapes))


def _lengths(axes: Sequence[Axis], long: Sequence[Axis], length: int) -> dict[Axis, int]:
    """Of the short axes, the last is 3 long, as a pixel is, and the first 2. Any between them are 1."""
    short = [axis for axis in axes if axis not in long]
    lengths = dict.fromkeys(short[:1], 2) | dict.fromkeys(short[-1:], 3)
    return {axis: length if axis in long else lengths.get(axis, 1 if is_group(axis[0]) else 2) for axis in axes}
