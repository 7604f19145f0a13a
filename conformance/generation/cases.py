"""All the cases of one cell, in order: worked examples, the battery, then drawn recipes."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ...backends.protocol import Kernel
from ...spec.dtypes import DType, Shape
from ...spec.op import OpSpec
from .case import Case, Recipe
from .drawing import MOST_ELEMENTS, drawn_recipes
from .elementwise import ElementwiseMaker
from .maker import Maker
from .profiles import PROFILES
from .reduction import ReductionMaker
from .scatter import ScatterMaker

CASES_PER_RECIPE = 3
"""Calls in a row with one shape and new values, which is what shows a stale cache or a reused output."""
_RANDOM_RECIPES = 40
_BULKY_SIZES = (40_000, 40_000, 80_000) * 3


def maker_for(spec: OpSpec, dtype: DType, kernel: Kernel, profile: str, seed: int) -> Maker:
    digest = hashlib.sha256(f"{seed} {spec.name} {dtype} {kernel.mode}".encode()).digest()
    rule = ElementwiseMaker if spec.is_elementwise else ReductionMaker if spec.shape == "reduce" else ScatterMaker
    return rule(spec, dtype, kernel, PROFILES[profile], int.from_bytes(digest[:8]))


def cases_of_recipe(maker: Maker, recipe: Recipe) -> list[Case]:
    with np.errstate(all="ignore"):
        built = [maker.build(replace(recipe, seed=(recipe.seed or 0) + repeat)) for repeat in range(CASES_PER_RECIPE)]
    return [case for case in built if case]


def _battery(maker: Maker, shapes: Sequence[Shape]) -> Iterator[Recipe]:
    for _ in range(maker.profile.rounds):
        yield from maker.battery()
        # Combinations of dimensions that the sweeps vary one at a time; NumPy draws these far faster.
        yield from (maker.draw(maker.pick, MOST_ELEMENTS // 4) for _ in maker.some(range(_RANDOM_RECIPES)))
        # Tiled and threaded code starts at some size, and has its own handling of each form and layout.
        yield from (maker.draw(maker.pick, size) for size in maker.some(_BULKY_SIZES))
    for shape in shapes:
        yield from maker.of_shape(shape)
    if maker.profile.far_offsets and maker.limits.admits((3, 5)):
        yield from chain(maker.of_shape((3, 5), ("far",)), maker.of_shape((5, 3), ("far",)))


def cases(maker: Maker, shapes: Sequence[Shape] = ()) -> Iterator[tuple[Case, Recipe | None]]:
    """Each case, with its recipe if Hypothesis drew that."""
    for example in maker.spec.examples[maker.dtype]:
        case = Case(maker.spec, maker.dtype, example.inputs, ((),) * maker.arity, example.attrs)
        if maker.admits(case):
            yield case, None
    battery = filter(None, map(maker.build, _battery(maker, shapes)))
    while True:
        with np.errstate(all="ignore"):  # Not held across a yield, where it would leak into the caller.
            case = next(battery, None)
        if case is None:
            break
        yield case, None
    for recipe in drawn_recipes(maker):
        yield from ((case, recipe) for case in cases_of_recipe(maker, recipe))
