"""The cases of the noise test: the covering array's shapes, and those of real models, on random data."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import ceil
from random import Random
from typing import Any

from ...spec.formulas.operands import is_group, names_in
from .case import Recipe
from .draws import Draws
from .generator import CaseGenerator
from .sampling import Distribution
from .wish import Place, Wish

DATA: tuple[Distribution, ...] = ("normal", "level", "faint", "bold")
"""The data decides what shows. A wrong scale needs scores of about unit variance; a narrow accumulator, terms that are
alike; one lost term, equal weights on terms of either sign; and a stale maximum, peaked weights."""
_HEADS = (64, 128)
_SEQUENCES = ((128, 128), (200, 261), (1, 4096), (70, 1061), (130, 2048), (64, 4096), (600, 600))
"""Pairs of lengths: a short prompt, a ragged one, decoding, chunks against a long context, and a longer prompt."""
_LONG = (256, 1024, 4096)
_SMALLEST, _SMALL, _MEDIUM, _LARGEST = 64, 1 << 13, 1 << 18, 1 << 20
"""Elements of a case. A medium one, as each head has against a thousand keys, still gets every kind of data."""
_ROWS, _ELEMENTS = 60, 800_000
"""What is taken from the covering array."""


def on_random_data(recipe: Recipe, data: Distribution) -> Recipe:
    """It has a seed of its own, so that the cell's other cases do not depend on it."""
    plain = replace(recipe, specials=(), before=None, relaid=(), repeats=1, row=None)
    seed = zlib.crc32(repr((recipe.shapes, recipe.attrs, data)).encode())
    return replace(plain, values=(data,) * len(recipe.values), seed=seed, tests_noise=True)


def noisy_recipes(generator: CaseGenerator) -> Iterator[Recipe]:
    if not generator.has_noise:
        return
    random, profile = Random(generator.seed), generator.profile
    share = profile.share * generator.spec.effort * (1 if generator.spec.has_rows else 0.25)
    rows = [row for row in generator.array.rows if row.cost >= _SMALLEST and all(0 not in x for x in row.shapes)]
    room, count = _ELEMENTS * share * profile.rounds, round(_ROWS * share * profile.rounds / 2)
    small, large = ([row for row in rows if (row.cost > _SMALL) == is_large] for is_large in (False, True))
    chosen = [row for each in (small, large) for row in random.sample(each, min(count, len(each)))]
    for number, row in enumerate(chosen):
        if row.cost <= room:
            room -= row.cost
            yield on_random_data(row, DATA[number % len(DATA)])
    wanted = list(_real_shapes(generator)) * profile.rounds
    for wishes in random.sample(wanted, ceil(len(wanted) * share**1.5)):
        drawn = filter(None, (generator.factors.draw(Draws(random.random), wish) for wish in wishes))
        if recipe := next((recipe for recipe, _ in drawn if recipe.cost <= _LARGEST), None):
            yield from (on_random_data(recipe, data) for data in DATA[: None if recipe.cost <= _MEDIUM else 3])


def _real_shapes(generator: CaseGenerator) -> Iterator[list[Wish]]:
    """Heads of the usual sizes on a pair of sequences, and each other axis long beside tiles or one short axis.

    Each comes in ever smaller forms, for an op that multiplies more lengths together.
    """
    geometries, attributes = generator.geometries, generator.geometries.attributes
    named = [place for place in geometries.places if place[1] == "last"]
    heads, choices = geometries.vector_places, list(map(attributes.undrawn, generator.choices[:2]))
    ranks = dict.fromkeys(geometries.groups, 1 if named[1:] else 2)
    axes = [place for place in geometries.places if place in named or (place[1] == "first" and not named[1:])]
    sequences, is_paired = geometries.sequence_places, len(geometries.sequence_places) == 2
    batches = {place: 1 for place in axes if is_group(place[0]) and axes[2:]}
    batches |= {place: 2 for place in named if is_paired and place not in (*heads, *sequences, *batches)}

    def wish(pinned: dict[Place, int], others: int, attrs: dict[str, Any]) -> Wish:
        whole = dict.fromkeys(axes, others) | batches | pinned
        return Wish(_LARGEST, pinned=whole, ranks=ranks, attrs=attrs, is_regular=True)

    if is_paired:
        for lengths, size, attrs in product(_SEQUENCES, _HEADS, choices):
            pinned = dict.fromkeys(batches, 1) | dict.fromkeys(heads, size) | dict(zip(sequences, lengths, strict=True))
            yield [wish(pinned, 1, attrs)]
    if not generator.spec.has_rows:
        return
    if generator.spec.lengths and not is_paired:  # As many channels as a real filter has, in the commonest setting.
        weight = {name for x in geometries.signature.operands[1:2] for dim in x.dims for name in names_in(dim)}
        wide = {place: _HEADS[-1] for place in named if place[0] in weight}
        for setting in geometries.settings.common[:1]:
            yield [replace(wish(wide, 4, attributes.of_setting(setting)), setting=setting)]
    for place in heads if is_paired else [place for place in axes if place not in batches]:
        attrs = choices[-1] | attributes.along(0 if place[1] == "first" else -1)
        for length in _LONG[1:2] if is_paired else _LONG:
            tiles = dict.fromkeys(heads, 64 if length < _LONG[-1] or axes[2:] else 32) | {place: length}
            yield [wish(tiles, others, attrs) for others in (64, 4, 1)]
        for short in (other for other in axes if other != place and other not in batches and not is_paired):
            yield [wish({place: _LONG[1], short: 4}, others, attrs) for others in (64, 4)]
