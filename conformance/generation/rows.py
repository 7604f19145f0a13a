"""What the rows of a cell's covering array are asked to be: so many of each size, and the corners."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from math import inf
from random import Random
from typing import NamedTuple

from ...spec.formulas.operands import BATCH, is_group
from .covering import Candidate, CoveringArray, Slot
from .draws import Draws
from .factors import Factors
from .geometry import Geometries
from .lengths import HEAD_SIZES, VOCABULARIES, WIDTHS, Residue, rounded
from .profiles import Profile
from .wish import Place, Wish


class Tier(NamedTuple):
    rows: int
    smallest: int
    largest: int
    candidates: int
    """For each row. A dear row is worth a longer search."""


TIERS = (
    Tier(44, 4, 64, 3),
    Tier(120, 64, 1024, 3),
    Tier(200, 1024, 6000, 3),
    Tier(28, 6000, 20_000, 5),
    Tier(6, 66_000, 72_000, 6),
)
LONG = 66_000
"""Past 2^16, where 16-bit counters and a grid's second axis end."""
_SEQUENCE = 2048 + 65
_PROMPT = 1024 + 9
_ODDNESS = (0, 0.36, 0.36, 0, 0.36, 0.7, 0, 0.36, 0.36, 0.7)
"""In turn. A fast path needs most factors plain, and covering needs them not to be."""
_LEAST_ROOM = 1 << 22
"""Elements for each tier, where a declaration or fixed lengths make even the smallest cases large."""
_CORNER_CANDIDATES = 2
_MOST_GROWTH = 6
"""Of a corner past the size that it was meant to have, as when its long axis is squared."""
_MOST_LISTED = 32
_RELAID = ((1 << 13, 0.25), (1 << 17, 0.4), (300_000, 0.25), (inf, 0))
"""Up to each size, the share of the rows that run again in another layout."""
_IN_A_SETTING: tuple[tuple[int, Residue | None], ...] = (
    (6000, "vector"), (6000, "any"), (30_000, "power"), (30_000, "over"), (60_000, None),
)  # fmt: skip
_STAIRS = ((35_000, (9, 33, 133, 517, 2053), 30), (138_000, (33, 133, 517, 2053, 8197), 10))
"""Elements, the lengths of one axis while another takes the rest, and the most rows."""


def covering_array(factors: Factors, profile: Profile, seed: int) -> CoveringArray:
    draws, slots, geometries = Draws(Random(seed).random), [], factors.geometries
    spec, effort = geometries.spec, min(geometries.spec.effort * profile.rounds, 1)

    def slot(wish: Wish, count: int) -> Slot:
        def completed(chosen: Candidate) -> list[Candidate]:
            recipe, levels = replace(chosen[0]), dict(chosen[1])
            factors.draw_history(draws, wish, recipe, levels)
            count = int(draws.chance(next(share for most, share in _RELAID if recipe.cost <= most)))
            return [(recipe, levels), *factors.relaid(draws, recipe, levels, wish.relaid or count)]

        found = list(filter(None, (factors.draw(draws, wish) for _ in range(count))))
        return Slot(found, completed) if found or not wish.ranks else slot(replace(wish, ranks={}), count)

    share = profile.share * (1 if _has_tiles(geometries) else 0.3 if len(spec.inputs) == 1 else 0.4)
    share *= 1 if _is_one_node(geometries) else 0.65
    for tier in TIERS * profile.rounds:
        count = round(tier.rows * share * effort ** (1 if tier.largest <= 8192 else 2.5))
        room = max(2 * count * tier.largest, _LEAST_ROOM)
        for number in range(count):
            elements = tier.smallest * (tier.largest / tier.smallest) ** ((number + draws.unit()) / count)
            slots.append(slot(Wish(elements, _ODDNESS[number % len(_ODDNESS)]), tier.candidates))
            if (room := room - min((recipe.cost for recipe, _ in slots[-1].candidates), default=0)) < 0:
                break
    floor = min((recipe.cost for each in slots for recipe, _ in each.candidates), default=0)
    for _ in range(profile.rounds):
        sure = [*_declared_ends(geometries), *(Wish(200, attrs=attrs) for attrs in geometries.attributes.choices())]
        rare = [*_model_sizes(geometries), *_stairs(geometries, draws), *_common_settings(geometries, draws)]
        wishes = [
            wish for wish in rare if draws.chance((profile.share**0.5 * effort**2) ** (1 + 2 * (wish.elements > LONG)))
        ]
        wishes += _long_dimensions(geometries, effort, profile.share)
        if profile.share == 1:
            wishes += _long_with_each_attribute(geometries)
        if effort == 1 and geometries.places:
            wishes += _longest(profile)
        slots += (slot(wish, _CORNER_CANDIDATES)._replace(is_corner=True) for wish in sure)
        for wish in wishes:
            found, most = slot(wish, _CORNER_CANDIDATES), _MOST_GROWTH * max(wish.elements, floor, LONG / 2)
            slots.append(Slot([x for x in found.candidates if x[0].cost <= most], found.completed, is_corner=True))
    least = sum(min(recipe.cost for recipe, _ in each.candidates) for each in slots if each.candidates)
    return CoveringArray(slots, partial(factors.varied, draws), least * (2 if profile.share == 1 else 0.1))


def _has_tiles(geometries: Geometries) -> bool:
    """Kernels that combine rows into a new array have the most paths that depend on sizes."""
    return geometries.spec.has_rows and not geometries.spec.in_place


def _is_one_node(geometries: Geometries) -> bool:
    """Each further node costs the oracle as much again, so programs of several get fewer of the largest rows."""
    return not geometries.spec.program_in(geometries.dtype, geometries.attributes.choices()[0]).nodes[1:]


def _lowest_ranks(geometries: Geometries, places: Sequence[Place]) -> dict[str, int]:
    """Of each group, so that it has these places. One that indices count or address keeps an axis."""
    indexed = {dim for x in geometries.signature.operands if x.below for dim in (*x.dims, *x.below)}
    ranks = {group: int(group in indexed) for group in geometries.groups}
    for name, where in (place for place in places if place[0] in ranks):
        ranks[name] = max(ranks[name], {"last": 1, "first": 2, "middle": 3}[where])
    return ranks


def _stairs(geometries: Geometries, draws: Draws) -> Iterator[Wish]:
    """Two axes long at once, in every proportion: the cheapest rows that are past a threshold on each."""
    named, attributes = geometries.last_places, geometries.attributes
    pairs = list(combinations(sorted(named if named[2:] else geometries.places, key=lambda x: is_group(x[0])), 2))
    pairs += [pair[::-1] for pair in pairs if geometries.spec.in_place and pair[0][0] != pair[1][0]]
    stairs = _STAIRS if _has_tiles(geometries) and _is_one_node(geometries) else _STAIRS[:1]
    for elements, lengths, most in stairs:
        wishes, elements = [], elements // (4 if geometries.spec.in_place and named[1:] else 1)
        for (other, place), length in product(pairs, lengths):
            ranks = _lowest_ranks(geometries, (place, other))
            pinned = {place: length}
            if other[0] == place[0]:  # Axes of one array, whose elements are their product.
                pinned[other] = rounded(elements / length / (1 + (3 in ranks.values())), "past", draws)
            wish = Wish(elements, pinned=pinned, long=[other], ranks=ranks, residue="past", shortest=2, is_regular=True)
            axes = [{"first": 0, "middle": 1, "last": -1}[where] for _, where in (place, other)]
            wishes += [replace(wish, attrs=attributes.along(axis)) for axis in axes] if attributes.axes else [wish]
        most = most if geometries.spec.has_rows else most // 5
        sure = wishes[: min(2 * len(lengths), most)] if attributes.axes else []
        yield from sure + draws.some(wishes[len(sure) :], most - len(sure))


def _declared_ends(geometries: Geometries) -> Iterator[Wish]:
    """Each length that a kernel lists for a dimension, and both ends of a range."""
    for name, lengths in geometries.limits.dims.items():
        ends = {lengths.nearest(0), lengths.nearest(1), min(lengths.nearest(2**62), lengths.nearest(LONG))}
        for length in sorted(ends.union((lengths.listed or ())[:_MOST_LISTED])):
            yield Wish(max(4 * length, 4096), pinned={(name, "last"): length})


def _common_settings(geometries: Geometries, draws: Draws) -> Iterator[Wish]:
    """Each with its other axes all long, on whole vectors and past them."""
    for setting, (elements, residue) in product(geometries.settings.one_of_each(draws), _IN_A_SETTING):
        long = [place for place in geometries.last_places if place[0] not in setting.lengths]
        attrs = geometries.attributes.of_setting(setting)
        yield Wish(elements, long=long, residue=residue, attrs=attrs, is_regular=True, setting=setting, relaid=2)


def _model_sizes(geometries: Geometries) -> Iterator[Wish]:
    """Kernels are specialized for the head sizes and the widths of well-known models."""
    places = geometries.vector_places
    others = [place for place in geometries.places if place not in places and place[1] != "middle"]
    named = [place for place in others if not is_group(place[0])] or others
    named = [] if geometries.spec.in_place else named  # A table that is updated has no sequences.
    sequences, lowest = [x for x in named if x in geometries.sequence_places], _lowest_ranks(geometries, places)
    for size in HEAD_SIZES:
        pinned = dict.fromkeys(places, size)
        if named[1:]:
            yield Wish(160 * size, pinned=pinned, long=named)
        if size in (64, 128):  # On a long sequence.
            yield from (Wish(_SEQUENCE * size, pinned=pinned | {x: _SEQUENCE}, ranks=lowest) for x in sequences)
    if len(sequences) == 2:  # A whole prompt at once.
        pinned = dict.fromkeys(named, 1) | dict.fromkeys(places, 128) | dict.fromkeys(sequences, _PROMPT)
        for attrs in map(geometries.attributes.undrawn, geometries.attributes.choices()[:2]):
            yield Wish(_PROMPT**2, pinned=pinned, ranks=lowest, attrs=attrs, is_regular=True)
    rows = Wish(0, long=named[:1], attrs=geometries.attributes.along(-1))
    for place in places[:2]:
        for size in (*HEAD_SIZES, *WIDTHS):
            yield replace(rows, elements=max(4 * size, 2048), pinned={place: size})
    vocabularies = VOCABULARIES if _has_tiles(geometries) and len(places) == 1 else VOCABULARIES[:2]
    for place, size in product(places[:1], vocabularies):
        yield Wish(size, pinned={place: size}, long=[place], ranks=_lowest_ranks(geometries, [place]))


def _long_dimensions(geometries: Geometries, effort: float, share: float) -> Iterator[Wish]:
    """Each axis past 2^16 beside short ones; and rows that long with special values, where an op has rows."""
    named, has_rows = geometries.last_places, geometries.spec.has_rows
    is_whole, places = effort * share == 1, [x for x in geometries.places if share == 1 or x[1] != "middle"]
    if effort != 1:
        places = geometries.vector_places[:1]
    for place in places:
        ranks, pinned = _lowest_ranks(geometries, [place]), {place: LONG + 37}
        yield Wish(LONG * 0.9, pinned=pinned, long=[place], ranks=ranks, is_regular=True)
        is_tiled = _has_tiles(geometries) or place not in geometries.vector_places
        if is_whole and is_tiled and place in named and has_rows and named[1:]:  # And beside whole vectors.
            vector = 8 if _is_one_node(geometries) and (_has_tiles(geometries) or not is_group(place[0])) else 4
            others = {each: 1 if each[0] == BATCH and named[2:] else vector for each in named if each != place}
            yield Wish(4 * LONG, pinned=others | pinned, ranks=_lowest_ranks(geometries, named), is_regular=True)
    if is_whole and has_rows:
        attrs = geometries.attributes.choices()[0] | geometries.attributes.along(-1)
        for place in geometries.vector_places[:1]:
            yield Wish(3 * LONG, pinned={place: LONG + 1}, specials="by_row", rank=2, attrs=attrs)


def _long_with_each_attribute(geometries: Geometries) -> Iterator[Wish]:
    """An attribute often chooses other code, with counters of its own. So its second value meets lengths past 2^16."""
    for place in (*geometries.sequence_places, *geometries.vector_places[:1]):
        pinned = dict.fromkeys(geometries.last_places, 1) | {place: LONG + 37}
        for attrs in geometries.attributes.crossed(1):  # Alone, since a window, for one, hides the far keys.
            yield Wish(LONG, pinned=pinned, ranks=_lowest_ranks(geometries, [place]), attrs=attrs, is_regular=True)


def _longest(profile: Profile) -> Iterator[Wish]:
    """A matrix twice, for a pool of large outputs; and the longest tail that a vector width or a thread can leave."""
    for size in profile.longest:
        if size < 2**20:
            yield Wish(size + 4096, residue="over", rank=2, is_regular=True, history="values", relaid=1)
        else:
            yield Wish(size + 1024, rank=1, residue="under", is_regular=True)
