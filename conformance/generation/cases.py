"""All the cases of one cell, in order: worked examples, the battery, drawn recipes, then any invalid input."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import prod

import numpy as np

from ...backends.protocol import Kernel
from ...spec.dtypes import DType, Shape
from ...spec.op import OpSpec
from ...spec.shapes import GATHERS, REDUCTIONS, SCATTERS
from .budget import within_budget
from .case import Case, Recipe
from .conversion import ConversionMaker
from .drawing import drawn_recipes
from .elementwise import ElementwiseMaker
from .formulas.generator import ProgramMaker
from .formulas.random_generator import RandomMaker
from .gather import GatherMaker
from .generator import MOST_ELEMENTS, Maker
from .invalid import invalid_cases
from .matmul import MatmulMaker
from .profiles import PROFILES
from .reduction import ReductionMaker
from .scatter import ScatterMaker

_MAKERS: dict[str, type[Maker]] = {
    **dict.fromkeys(("broadcast", "same_or_scalar"), ElementwiseMaker),
    **dict.fromkeys((*REDUCTIONS, "scan"), ReductionMaker),
    **dict.fromkeys(SCATTERS, ScatterMaker),
    **dict.fromkeys(GATHERS, GatherMaker),
    "matmul": MatmulMaker,
    "formula": ProgramMaker,
}
"""By shape rule."""
_MANY_RESULTS = 1000
_REPEATED_FROM = (2**16, 2**20)
Drawn = tuple[Case, Recipe | None]
"""A case, with its recipe if Hypothesis drew that."""


def case_mode(spec: OpSpec, mode: str) -> str:
    """The first mode that has the same cases. A formula's cases depend on what the mode accepts."""
    return "eager" if mode == "graph" or (mode == "fused" and not spec.formula) else mode


def maker_for(spec: OpSpec, dtype: DType, kernel: Kernel, profile: str, seed: int) -> Maker:
    is_random = bool(spec.formula and spec.formula.random)
    # The modes share their random programs, so that a backend can share what it compiles for them.
    mode = "" if is_random else case_mode(spec, kernel.mode)
    digest = hashlib.sha256(f"{seed} {spec.name} {dtype} {mode}".encode()).digest()
    rule = RandomMaker if is_random else ConversionMaker if spec.result_attribute else _MAKERS[spec.shape]
    return rule(spec, dtype, kernel, PROFILES[profile], int.from_bytes(digest[:8]))


def cases_of_recipe(maker: Maker, recipe: Recipe) -> list[Case]:
    with np.errstate(all="ignore"):
        return [case for case in map(maker.build, maker.expanded(recipe)) if case]


def _battery(maker: Maker, shapes: Sequence[Shape]) -> Iterator[Recipe]:
    asked = [recipe for shape in shapes for recipe in maker.asked_for(shape)]
    yield from chain(maker.recipes(), asked)
    if maker.profile.far_offsets and maker.limits.admits((3, 5)):
        yield from chain(maker.of_shape((3, 5), ("far",)), maker.of_shape((5, 3), ("far",)))


def cases(maker: Maker, shapes: Sequence[Shape] = (), invalid: bool = False) -> Iterator[Drawn]:
    yield from within_budget(maker, _with_further_calls(maker, shapes), shapes)
    yield from ((case, None) for case in (invalid_cases(maker) if invalid else ()))


def _with_further_calls(maker: Maker, shapes: Sequence[Shape]) -> Iterator[Drawn]:
    wanting: dict[str, list[Recipe]] = {}
    for case, recipe in _valid_cases(maker, shapes):
        maker.made += 1
        yield case, recipe
        yield from ((twin, None) for twin in _counterweights(maker, case))
        text = case.call.program.text
        wanting[text] = wanting[text][1:] if text in wanting else maker.further_calls(case)
    with np.errstate(all="ignore"):
        further = [maker.build(recipe) for recipes in wanting.values() for recipe in recipes]
    yield from ((case, None) for case in further if case)


def _counterweights(maker: Maker, case: Case) -> list[Case]:
    """One case can have more results than all the others, and if they are loose it must not decide the cell."""
    if maker.spec.formula or prod(case.shape) < _MANY_RESULTS:  # A formula's maker weighs its own cases.
        return []
    return maker.admitted_twins(case)


def _built(maker: Maker, recipes: Iterable[Recipe]) -> Iterator[Case | None]:
    """A large result's shape comes again with new values, since a kernel may pool only its large outputs."""
    sizes = [] if maker.spec.formula or maker.spec.in_place else _REPEATED_FROM
    for recipe in recipes:
        yield (case := maker.build(recipe))
        if case and sizes and prod(case.shape) >= sizes[0] and isinstance(recipe.fills[0], str):
            sizes = [size for size in sizes if size > prod(case.shape)]
            yield maker.build(replace(recipe, attrs=case.attrs, seed=len(sizes)))


def _next_few(battery: Iterator[Case]) -> list[Case]:
    built = []
    with np.errstate(all="ignore"):  # Not held across a yield, where it would leak into the caller.
        for case in islice(battery, 16):
            built.append(case)
            if case.elements > MOST_ELEMENTS:
                break
    return built


def _valid_cases(maker: Maker, shapes: Sequence[Shape]) -> Iterator[Drawn]:
    yield from ((case, None) for case in map(maker.example, maker.spec.examples[maker.dtype]) if maker.admits(case))
    battery = filter(None, _built(maker, _battery(maker, shapes)))
    while built := _next_few(battery):
        yield from ((case, None) for case in built)
    for recipe in drawn_recipes(maker):
        yield from ((case, recipe) for case in cases_of_recipe(maker, recipe))
