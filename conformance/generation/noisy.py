"""The cases of the noise test: the covering array's shapes, and those of real models, on random data."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, cycle, product
from math import ceil
from random import Random

from ...spec.formulas.operands import is_group
from .case import Recipe
from .draws import Draws
from .generator import CaseGenerator
from .geometry import Wish
from .sampling import Distribution

DATA: tuple[Distribution, ...] = ("normal", "level", "faint", "normal", "level", "bold")
"""The data decides what shows. A wrong scale needs scores of about unit variance; a narrow accumulator, terms that are
alike; one lost term, equal weights on terms of either sign; and a stale maximum, peaked weights."""
_HEADS = (64, 128)
_SEQUENCES = ((128, 128), (200, 261), (512, 512), (1, 4096), (70, 1061), (130, 2048), (64, 4096), (1061, 1))
"""Pairs of lengths: a short prompt, a ragged one, a longer one, decoding, and chunks against a long context."""
_PRODUCTS = (256, 1024, 4096)
"""Lengths of one axis beside whole tiles of the others."""
_SMALLEST, _ELEMENTS = 64, 1_500_000
"""Of a row; and of all the rows that are taken from the covering array."""
_MOST_ROWS = 72


def on_random_data(recipe: Recipe, data: Distribution) -> Recipe:
    values = (data,) * len(recipe.values)
    return replace(recipe, values=values, specials=(), before=None, relaid=(), repeats=1, row=None, tests_noise=True)


def noisy_recipes(generator: CaseGenerator) -> Iterator[Recipe]:
    if not generator.has_noise:
        return
    random, data = Random(generator.seed), cycle(DATA)
    share = generator.profile.share * generator.spec.effort * (1 if generator.spec.has_rows else 0.25)
    rows = [row for row in generator.array.rows if row.cost >= _SMALLEST and all(0 not in x for x in row.shapes)]
    room, most = _ELEMENTS * share * generator.profile.rounds, _MOST_ROWS * share * generator.profile.rounds
    large, small = ([row for row in rows if (row.cost > 1 << 13) == is_large] for is_large in (True, False))
    for row in (row for each in (small, large) for row in random.sample(each, min(round(most / 2), len(each)))):
        if row.cost <= room:
            room -= row.cost
            yield on_random_data(row, next(data))
    wishes = list(_real_shapes(generator)) * generator.profile.rounds
    for wish in random.sample(wishes, ceil(len(wishes) * share**1.5)):
        if (found := generator.factors.draw(Draws(random.random), wish)) and found[0].cost <= 4 * wish.elements:
            yield from (on_random_data(found[0], each) for each in DATA[:3])


def _real_shapes(generator: CaseGenerator) -> Iterator[Wish]:
    """Heads of the usual sizes on pairs of sequences; or, with fewer dimensions, each one long among tiles."""
    geometries = generator.geometries
    places, named = geometries.vector_places, [place for place in geometries.places if place[1] == "last"]
    sequences = [place for place in named if place not in places and not is_group(place[0])]
    choices = list(map(geometries.attributes.undrawn, generator.choices[:2]))
    ranks = dict.fromkeys(geometries.groups, 1)
    for pair in list(combinations(sequences, 2))[:1]:
        for lengths, size, attrs in product(_SEQUENCES, _HEADS, choices):
            pinned = dict.fromkeys(named, 1) | dict.fromkeys(places, size) | dict(zip(pair, lengths, strict=True))
            yield Wish(max(lengths) * max(size, min(lengths)), pinned=pinned, ranks=ranks, attrs=attrs, is_regular=True)
    if not sequences[1:] and generator.spec.has_rows:
        ranks = dict.fromkeys(geometries.groups, 1 if named[1:] else 2)
        axes = [place for place in geometries.places if place[1] == "last" or (place[1] == "first" and not named[1:])]
        batches = {place: 1 for place in axes if is_group(place[0]) and axes[2:]}
        for place, length in product((place for place in axes if place not in batches), _PRODUCTS):
            pinned = dict.fromkeys(axes, 64 if length < 4096 or axes[2:] else 32) | batches | {place: length}
            along = geometries.attributes.along(0 if place[1] == "first" else -1)
            yield Wish(64 * length, pinned=pinned, ranks=ranks, attrs=choices[0] | along, is_regular=True)
