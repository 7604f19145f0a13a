"""The factors of a call. They come from the op's signature, and a row is one draw of them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from math import prod
from typing import Any

from ...spec.dtypes import INDEX_DTYPES
from ...spec.formulas.operands import INDEX, DeclaredOperand, is_group
from ...spec.growth import value_shapes
from ...spec.signature import expanded
from .case import Recipe
from .draws import Draws, weighted
from .geometry import Geometries, Geometry
from .injection import Placement
from .layouts import LAYOUT_LEVELS, OFFSETS, Layout, LayoutKind, repeated_axes
from .lengths import residue_class, size_class
from .sampling import Distribution
from .structures import CSR_PATTERNS, INDEX_PATTERNS, Pattern
from .wish import Wish

VALUE_LEVELS: dict[str, tuple[Distribution, ...]] = {
    "telling": ("telling",),
    "ordinary": ("normal", "ordinary"),
    "edges": ("mixed", "edges", "ladder", "mostly_ordinary", "spec", "spec", "spec", "spec"),
    "one sign": ("positive", "negative", "one_to_two"),
    "few bits": ("counting", "whole", "short", "small"),
    "scale": ("tiny", "fraction", "small_scale", "huge", "large_scale", "bits", "wide"),
    "offset": ("offset", "offset", "near_one"),
    "uniform": ("constant", "constant", "special_constant", "special_constant", "sparse", "zeros"),
    "ordered": ("ascending", "descending", "by_row", "by_row"),
}
_UNUSUAL_VALUES = (*list(VALUE_LEVELS)[1:], *["edges"] * 3, *["scale", "uniform"] * 2, "ordered")
_PLACEMENTS: tuple[Placement, ...] = ("one", "one", "scattered", "pair", "row", "prefix", "suffix")
_KINDS_OF_LAYOUT: list[LayoutKind] = weighted({"permuted": 5, "padded": 2, "stepped": 2, "reversed": 2, "repeated": 8})
_KINDS_OF_ORDER: list[LayoutKind] = [kind for kind in _KINDS_OF_LAYOUT if kind != "repeated"]
"""The layouts that leave the values as they are, which stride 0 does not."""
_TOTAL_CLASSES = (64, 1024, 8192, 65536)
_SHARE_OF_STRIDED = 0.85
"""Of the rows whose layouts are not plain. The others are only misaligned."""
_LONG_BATCH = 32
_DEAR = 1 << 15
"""Elements from which a row has a history only if that is asked for."""
SIZE = "size of "
"""Starts the name of each factor that is crossed three ways."""

Levels = dict[str, Any]
"""By factor. One that is missing, or None, does not apply to the row."""


class Factors:
    def __init__(self, geometries: Geometries) -> None:
        self.geometries, self.signature, self.kernel = geometries, geometries.signature, geometries.limits.kernel
        operands = self.signature.operands
        self._has_values = [not x.below and x.form != "string" for x in operands]
        self._has_indices = any(x.dtype == INDEX for x in self.signature.inputs)
        self._patterns: list[Pattern] = []
        if any(x.below and x.dims for x in operands):
            self._patterns += INDEX_PATTERNS
        if any(x.form == "csr" for x in operands):
            self._patterns += CSR_PATTERNS
        self._tiled = [x for x in geometries.places if x[1] == "last" or geometries.attributes.axes]
        """The axes along which a kernel may take vectors or blocks. The others only count its batches."""
        self.is_strided = [
            not (x.is_parameter or geometries.limits.is_contiguous(x.name)) for x in self.signature.inputs
        ]
        """Whether each input may have other layouts than C order."""
        self._kinds: list[LayoutKind] = list(dict.fromkeys(_KINDS_OF_ORDER)) if any(self.is_strided) else []
        self._has_count = any(x.below and not x.dims for x in operands)

    def draw(self, draws: Draws, wish: Wish) -> tuple[Recipe, Levels] | None:
        if not (geometry := self.geometries.draw(draws, wish)):
            return None
        attrs, sizes, shapes, _, sharing, cost, _ = geometry
        recipe, levels = Recipe(sizes, shapes, attrs, cost, (), sharing=sharing), self._shape_levels(geometry)
        numbers = [at for at in self.signature.scalars if at and not shapes[at] and not self.signature.inputs[at].dtype]
        if numbers and not sharing and not wish.is_regular and draws.chance(0.4):
            recipe.scalar = numbers[-1]
            levels[f"form of {numbers[-1]}"] = "number"
        self.draw_values(draws, wish, recipe, levels)
        self._draw_layouts(draws, recipe, levels, 0.6 * wish.oddness, _KINDS_OF_LAYOUT)
        if self._has_indices:
            is_wide = draws.chance(0.5) or cost > INDEX_DTYPES[0].max
            levels["index dtype"] = recipe.index_dtype = INDEX_DTYPES[is_wide].name
        self._draw_out(draws, recipe, levels)
        return recipe, levels

    def _shape_levels(self, geometry: Geometry) -> Levels:
        levels = self.geometries.attributes.levels(geometry.attrs, geometry.sizes)
        levels[f"{SIZE}all"] = sum(geometry.cost > size for size in _TOTAL_CLASSES)
        lengths = []
        for name in self.signature.dimensions:
            size = geometry.sizes[name]
            if name in self.geometries.spec.lengths:
                levels[f"length of {name}"] = size
                continue
            own = size if is_group(name) else (size,)
            lengths += (n for n in own if n > 1)
            if is_group(name):
                levels[f"{SIZE}the rank of {name}"] = min(len(own), 5)
            places = {"last": own[-1:], "first": own[:1] if own[1:] else (), "middle": own[1:-1]}
            for place, found in places.items():
                if found and (name, place) in self._tiled:
                    levels[f"{SIZE}{place} {name}"] = size_class(max(found))
                    levels[f"residue of {place} {name}"] = residue_class(max(found))
                elif found:
                    levels[f"{SIZE}{place} {name}"] = size_class(min(max(found), _LONG_BATCH))
        levels[f"{SIZE}the setting"] = geometry.setting.entry if geometry.setting else None
        levels["equal axes"] = len(set(lengths)) < len(lengths)
        levels["sharing"] = (geometry.sharing and geometry.sharing.kind) or "none"
        return levels | {f"form of {at}": form for at, form in enumerate(geometry.forms)}

    def draw_values(self, draws: Draws, wish: Wish, recipe: Recipe, levels: Levels) -> None:
        """Later operands mostly follow the first, since a path is often chosen by what holds for them all."""
        is_unusual, values, specials = draws.chance(wish.oddness), [], []
        level = draws.pick(_UNUSUAL_VALUES) if is_unusual else "telling"
        first = level, draws.pick(VALUE_LEVELS[level])
        able = [at for at, has in enumerate(self._has_values) if has]
        is_special = draws.chance(wish.oddness * (0.5 if is_unusual else 1.1))
        injected = draws.some([*able[:1], *able], draws.pick((1, 1, 1, 2, len(able)))) if is_special else ()
        for at, has_values in enumerate(self._has_values):
            level, distribution = first
            if able[1:] and draws.chance(wish.oddness * (0.55 if is_unusual else 0.2)):
                level = draws.pick(("telling", *_UNUSUAL_VALUES))
                distribution = draws.pick(VALUE_LEVELS[level])
            values.append(distribution)
            specials.append(draws.pick(_PLACEMENTS) if at in injected else "none")
            if has_values:
                levels[f"values of {at}"], levels[f"specials of {at}"] = level, specials[-1]
        if able and wish.specials:
            specials[able[0]], levels[f"specials of {able[0]}"] = wish.specials, None
        recipe.values, recipe.specials = tuple(values), tuple(specials)
        if self._patterns:
            unusual = () if wish.is_regular else self._patterns
            levels["pattern"] = recipe.pattern = draws.pick(("random", "random", *unusual))
        if self._has_count:
            recipe.count = draws.pick((1, 0, 2, 3, -1, None) if recipe.cost < 5000 else (1, 0, 2))
            levels["count"] = str(recipe.count)

    def varied(self, draws: Draws, row: tuple[Recipe, Levels]) -> list[tuple[Recipe, Levels]]:
        """Rows of the same shapes with unusual values: more of them, the dearer each is to run."""
        found = [(replace(row[0]), dict(row[1])) for _ in range(min(4 + int(row[0].cost) // 500, 60))]
        for recipe, levels in found:
            self.draw_values(draws, Wish(recipe.cost, oddness=1), recipe, levels)
        return found

    def relaid(self, draws: Draws, recipe: Recipe, levels: Levels, count: int) -> list[tuple[Recipe, Levels]]:
        """Up to `count` rows with the same values in other layouts, the plain one among them."""
        found, seen = [], {(recipe.layouts, recipe.out, recipe.out_in)}
        for number in range(count):
            other, own = replace(recipe, before=None, out=(), out_in=None), {**levels, "history": "layout"}
            chance = 0 if not number and any(recipe.layouts) else 1 / _SHARE_OF_STRIDED
            self._draw_layouts(draws, other, own, chance, _KINDS_OF_ORDER)
            self._draw_out(draws, other, own)
            if (key := (other.layouts, other.out, other.out_in)) not in seen:
                found.append((other, own))
                seen.add(key)
        return found

    def in_each_kind_of_layout(self, draws: Draws, recipe: Recipe) -> Iterator[Recipe]:
        """One trait of each kind, and one offset, on the largest operand alone or on all."""
        ranks, sizes = self._ranks(recipe), [prod(recipe.shapes[at]) for at in self.geometries.owners]
        able, unit = [at for at, rank in enumerate(ranks) if rank], draws.unit()
        if not able:
            return
        for kind in (*self._kinds, None):
            chosen = draws.pick(([max(able, key=sizes.__getitem__)], able))
            own = {at: _layout(kind, ranks[at], unit) if kind else OFFSETS[:1] for at in chosen}
            own = {at: layout for at, layout in own.items() if not kind or self.is_strided[at]}
            if any(own.values()):
                yield replace(recipe, layouts=tuple(own.get(at, ()) for at in range(len(ranks))))

    def in_every_layout(self, draws: Draws, recipe: Recipe, is_whole: bool) -> Iterator[Recipe]:
        """Each trait on each operand alone and on all; unless `is_whole`, in one way, and at high ranks by chance."""
        ranks, kinds = self._ranks(recipe), self._kinds
        by_rank = [[x for kind in kinds for x in LAYOUT_LEVELS[kind][min(n, 4) - 1]] + [OFFSETS[0]] for n in ranks]
        by_rank = [
            traits if is_strided else traits[-1:] for traits, is_strided in zip(by_rank, self.is_strided, strict=True)
        ]
        for trait in dict.fromkeys(trait for traits in by_rank for trait in traits):
            able = [at for at, traits in enumerate(by_rank) if ranks[at] and trait in traits]
            ways = [[at] for at in able]
            if len(able) > 1:
                ways.append(able)
            if not is_whole:
                ways = draws.some(ways, 1) if max(ranks) < 4 or draws.chance(0.4) else []
            for way in ways:
                yield replace(recipe, layouts=tuple((trait,) if at in way else () for at in range(len(ranks))))
        matrices = [at for at, rank in enumerate(ranks) if rank == 2 and is_whole and self.is_strided[at]][:2]
        if len(matrices) == 2:  # A path may go by one operand's layout alone.
            for pair in permutations(kinds, 2):
                own = dict(zip(matrices, (LAYOUT_LEVELS[kind][1][:1] for kind in pair), strict=True))
                yield replace(recipe, layouts=tuple(own.get(at, ()) for at in range(len(ranks))))

    def _ranks(self, recipe: Recipe) -> list[int]:
        """Of each input; 0 for one that has no layouts, being no array or a parameter."""
        pairs = zip(self.signature.inputs, self.geometries.owners, strict=True)
        return [
            len(x.dims if x.part_of else recipe.shapes[at]) if x.form == "tensor" and not x.is_parameter else 0
            for x, at in pairs
        ]

    def _draw_layouts(
        self, draws: Draws, recipe: Recipe, levels: Levels, chance: float, kinds: Sequence[LayoutKind]
    ) -> None:
        """One operand alone has a layout, or all have the same, or each has its own."""
        inputs, written, ranks = self.signature.inputs, self.geometries.written(recipe.attrs), self._ranks(recipe)
        able = [at for at, rank in enumerate(ranks) if rank]
        if sharing := recipe.sharing:
            able = [at for at in able if at not in sharing.positions[sharing.is_aliasing :]]
        layouts: list[Layout] = [()] * len(inputs)
        levels |= {f"{factor} of {at}": "plain" for at in able for factor in ("layout", "alignment")}
        if (strided := [at for at in able if self.is_strided[at]]) and draws.chance(_SHARE_OF_STRIDED * chance):
            way = draws.pick(("one", "one", "one", "one", "all", "all", "each"))
            kind, unit = draws.pick(kinds), draws.unit()
            chosen = [draws.pick(strided)] if way == "one" else strided
            for at in chosen:
                if way == "each":
                    kind, unit = draws.pick(kinds), draws.unit()
                kind = kind if LAYOUT_LEVELS[kind][min(ranks[at], 4) - 1] else draws.pick(("stepped", "reversed"))
                if _may_have(inputs[at], layout := _layout(kind, ranks[at], unit), ranks[at], at in written):
                    second = _layout(draws.pick(_KINDS_OF_ORDER), ranks[at], draws.unit()) if draws.chance(0.1) else ()
                    layouts[at], levels[f"layout of {at}"] = layout + second, kind
        if able and draws.chance(chance * (0.1 if any(layouts) else 1)):
            for at in draws.some(able, draws.pick((1, len(able)))):
                layouts[at] += (draws.pick(OFFSETS),)
                levels[f"alignment of {at}"] = "offset"
        recipe.layouts = tuple(layouts)

    def _draw_out(self, draws: Draws, recipe: Recipe, levels: Levels) -> None:
        if not self.kernel.out or self.geometries.written(recipe.attrs):
            return
        geometries, levels["out"] = self.geometries, "plain"
        if not draws.chance(0.5):
            return
        program = geometries.spec.program_in(geometries.dtype, recipe.attrs)
        values = value_shapes(geometries.spec, geometries.dtype, recipe.attrs, recipe.shapes)
        shapes = [values.get(name) for name in program.outputs]
        if draws.pick(self.kernel.out) == "strided":
            kind, rank = draws.pick(_KINDS_OF_ORDER), len(shapes[0] or ())
            if rank and (layout := _layout(kind, rank, draws.unit())):
                offset = OFFSETS[:1] if draws.chance(0.2) else ()
                recipe.out, levels["out"] = layout + offset, kind
        elif not recipe.sharing or recipe.sharing.kind == "same":
            is_any_order = "strided" in self.kernel.out
            able = [
                at
                for at, x in enumerate(self.signature.inputs)
                if x.is_data and at != recipe.scalar and recipe.shapes[geometries.owners[at]] in shapes
                if not repeated_axes(recipe.layouts[at], 1)
                and (is_any_order or set(recipe.layouts[at]) <= set(OFFSETS))
                and not (recipe.sharing and at in recipe.sharing.positions[1:])
            ]
            if able:
                recipe.out_in, levels["out"] = draws.pick(able), "aliased"

    def draw_history(self, draws: Draws, wish: Wish, recipe: Recipe, levels: Levels) -> None:
        """What came just before: the same call on other values, and perhaps with an attribute or a length changed."""
        history = wish.history
        if not history and recipe.cost < _DEAR and draws.chance(0.2):
            history = draws.pick(("values", "values", "length", "length", "attribute", "in a row"))
        geometries, before = self.geometries, None
        program = geometries.spec.program_in(geometries.dtype, recipe.attrs)
        if history == "values":
            before = replace(recipe)
        elif history == "length":
            before = self._with_another_length(draws, recipe)
        elif history == "attribute":
            attrs = geometries.attributes.listed(draws, {})
            is_whole = geometries.attributes.complete(draws, attrs, recipe.sizes, {})
            if is_whole and attrs != recipe.attrs and geometries.has_same_shapes(recipe.attrs, attrs, recipe.sizes):
                before = replace(recipe, attrs=attrs, out_in=None)
        elif history == "in a row" and program.written and program.nodes[1:]:
            recipe.repeats = 3
        if before:
            recipe.before = replace(before, values=("telling",) * len(recipe.values), specials=())
        levels["history"] = history if before or recipe.repeats > 1 else "none"

    def _with_another_length(self, draws: Draws, recipe: Recipe) -> Recipe | None:
        """Most often in place of a 1, as a prompt comes before the decoding of one token."""
        ranks = {group: len(recipe.sizes[group]) for group in self.geometries.groups}
        axes = list(expanded(self.signature.dimensions, ranks))
        kept = {(name, at): recipe.sizes[name][at] if at else recipe.sizes[name] for name, at in axes}
        if not axes:
            return None
        axis = draws.pick([*axes, *[each for each in axes if kept[each] == 1] * 4])
        kept[axis] = draws.pick((kept[axis] + 1, 2 * kept[axis] + 3, kept[axis] // 2 or 5))
        wish = Wish(recipe.cost, kept=kept, ranks=ranks, attrs=recipe.attrs, is_regular=True)
        found = self.geometries.draw(draws, wish)
        return found and Recipe(found.sizes, found.shapes, found.attrs, found.cost, (), index_dtype=recipe.index_dtype)


def _layout(kind: LayoutKind, rank: int, unit: float) -> Layout:
    traits = LAYOUT_LEVELS[kind][min(rank, 4) - 1]
    return traits[int(unit * len(traits)) :][:1]


def _may_have(given: DeclaredOperand, layout: Layout, rank: int, is_written: bool) -> bool:
    """Stride 0 would make a written operand overlap itself, and could spoil indices that depend on each other."""
    repeated = repeated_axes(layout, rank)
    if len(given.below) > 1 or any(map(is_group, given.below)):
        return rank - 1 not in repeated
    return not repeated or not (is_written or given.holds or (given.part_of and given.dtype == INDEX))
