"""The recipes of a shape that the user asked for."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from random import Random
from typing import Any

from ...spec.dtypes import Shape
from ...spec.shapes import AskedShape
from .case import Recipe
from .covering import CoveringArray, Slot
from .draws import Draws
from .generator import CaseGenerator
from .wish import Wish

_CANDIDATES = 6
_LEAST_ELEMENTS = 1 << 14
"""What the dimensions that the user leaves open may grow a value to."""
BUILT_WHOLE = 1 << 20
"""Elements up to which a case costs the oracle too little to be worth a pool."""


def asked_recipes(generator: CaseGenerator, shape: AskedShape) -> list[Recipe]:
    """Those that are built whole, as any other case is. The rest are large cases."""
    return [recipe for recipe in every_asked_recipe(generator, shape) if recipe.cost <= BUILT_WHOLE]


def every_asked_recipe(generator: CaseGenerator, shape: AskedShape) -> list[Recipe]:
    """A few that differ in all else, as real calls do; none if the shape would have to change."""
    exactly: dict[Any, Shape] = dict(shape) if isinstance(shape, dict) else {None: shape}
    if not set(exactly) <= {None, *generator.signature.dimensions} or not generator.choices:
        return []
    draws = Draws(Random(generator.seed).random)
    wish = Wish(max(prod(shape) if isinstance(shape, tuple) else 0, _LEAST_ELEMENTS), exactly=exactly)
    variants = generator.geometries.attributes.variants()
    wishes = [replace(wish, is_regular=True), wish, wish, replace(wish, oddness=0.36)]
    wishes += (replace(wish, attrs=each) for each in variants if variants[1:])
    slots = [list(filter(None, (generator.factors.draw(draws, each) for _ in range(_CANDIDATES)))) for each in wishes]
    rows = CoveringArray(list(map(Slot, slots))).rows
    rows += (each for recipe, _ in slots[0][:1] for each in with_rows_of_every_scale(generator, recipe))
    rows += (recipe.banded() for recipe, _ in slots[0][:1] if generator.spec.has_rows)
    return [replace(recipe, row=None, asked=shape) for recipe in rows]


def with_rows_of_every_scale(generator: CaseGenerator, recipe: Recipe) -> Iterator[Recipe]:
    """For an op that normalises, which a kernel does wrong by the scale of a row. One case then has them all."""
    if generator.spec.program_in(generator.dtype, recipe.attrs).normalises:
        yield replace(recipe, values=("by_row", *["normal"] * (len(recipe.values) - 1)))
