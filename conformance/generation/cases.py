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
from .conversion import ConversionCaseGenerator
from .drawing import drawn_recipes
from .elementwise import ElementwiseCaseGenerator
from .formulas.generator import ProgramCaseGenerator
from .formulas.random_generator import RandomCaseGenerator
from .gather import GatherCaseGenerator
from .generator import MOST_ELEMENTS, CaseGenerator
from .invalid import invalid_cases
from .matmul import MatmulCaseGenerator
from .profiles import PROFILES
from .reduction import ReductionCaseGenerator
from .scatter import ScatterCaseGenerator

_GENERATORS: dict[str, type[CaseGenerator]] = {
    **dict.fromkeys(("broadcast", "same_or_scalar"), ElementwiseCaseGenerator),
    **dict.fromkeys((*REDUCTIONS, "scan"), ReductionCaseGenerator),
    **dict.fromkeys(SCATTERS, ScatterCaseGenerator),
    **dict.fromkeys(GATHERS, GatherCaseGenerator),
    "matmul": MatmulCaseGenerator,
    "formula": ProgramCaseGenerator,
}
"""By shape rule."""
_MANY_RESULTS = 1000
_REPEATED_FROM = (2**16, 2**20)
Drawn = tuple[Case, Recipe | None]
"""A case, with its recipe if Hypothesis drew that."""


def case_mode(spec: OpSpec, mode: str) -> str:
    """The first mode that has the same cases. A formula's cases depend on what the mode accepts."""
    return "eager" if mode == "graph" or (mode == "fused" and not spec.formula) else mode


def generator_for(spec: OpSpec, dtype: DType, kernel: Kernel, profile: str, seed: int) -> CaseGenerator:
    is_random = bool(spec.formula and spec.formula.random)
    # The modes share their random programs, so that a backend can share what it compiles for them.
    mode = "" if is_random else case_mode(spec, kernel.mode)
    digest = hashlib.sha256(f"{seed} {spec.name} {dtype} {mode}".encode()).digest()
    rule = (
        RandomCaseGenerator
        if is_random
        else ConversionCaseGenerator
        if spec.result_attribute
        else _GENERATORS[spec.shape]
    )
    return rule(spec, dtype, kernel, PROFILES[profile], int.from_bytes(digest[:8]))


def cases_of_recipe(generator: CaseGenerator, recipe: Recipe) -> list[Case]:
    with np.errstate(all="ignore"):
        return [case for case in map(generator.build, generator.expanded(recipe)) if case]


def _battery(generator: CaseGenerator, shapes: Sequence[Shape]) -> Iterator[Recipe]:
    asked = [recipe for shape in shapes for recipe in generator.asked_for(shape)]
    yield from chain(generator.recipes(), asked)
    if generator.profile.far_offsets and generator.limits.admits((3, 5)):
        yield from chain(generator.of_shape((3, 5), ("far",)), generator.of_shape((5, 3), ("far",)))


def cases(generator: CaseGenerator, shapes: Sequence[Shape] = (), invalid: bool = False) -> Iterator[Drawn]:
    yield from within_budget(generator, _with_further_calls(generator, shapes), shapes)
    yield from ((case, None) for case in (invalid_cases(generator) if invalid else ()))


def _with_further_calls(generator: CaseGenerator, shapes: Sequence[Shape]) -> Iterator[Drawn]:
    wanting: dict[str, list[Recipe]] = {}
    for case, recipe in _valid_cases(generator, shapes):
        generator.made += 1
        yield case, recipe
        yield from ((twin, None) for twin in _counterweights(generator, case))
        text = case.call.program.text
        wanting[text] = wanting[text][1:] if text in wanting else generator.further_calls(case)
    with np.errstate(all="ignore"):
        further = [generator.build(recipe) for recipes in wanting.values() for recipe in recipes]
    yield from ((case, None) for case in further if case)


def _counterweights(generator: CaseGenerator, case: Case) -> list[Case]:
    """One case can have more results than all the others, and if they are loose it must not decide the cell."""
    if generator.spec.formula or prod(case.shape) < _MANY_RESULTS:  # A formula's generator weighs its own cases.
        return []
    return generator.admitted_twins(case)


def _built(generator: CaseGenerator, recipes: Iterable[Recipe]) -> Iterator[Case | None]:
    """A large result's shape comes again with new values, since a kernel may pool only its large outputs."""
    sizes = [] if generator.spec.formula or generator.spec.in_place else _REPEATED_FROM
    for recipe in recipes:
        yield (case := generator.build(recipe))
        if case and sizes and prod(case.shape) >= sizes[0] and isinstance(recipe.fills[0], str):
            sizes = [size for size in sizes if size > prod(case.shape)]
            yield generator.build(replace(recipe, attrs=case.attrs, seed=len(sizes)))


def _next_few(battery: Iterator[Case]) -> list[Case]:
    built = []
    with np.errstate(all="ignore"):  # Not held across a yield, where it would leak into the caller.
        for case in islice(battery, 16):
            built.append(case)
            if case.elements > MOST_ELEMENTS:
                break
    return built


def _valid_cases(generator: CaseGenerator, shapes: Sequence[Shape]) -> Iterator[Drawn]:
    yield from (
        (case, None)
        for case in map(generator.example, generator.spec.examples[generator.dtype])
        if generator.admits(case)
    )
    battery = filter(None, _built(generator, _battery(generator, shapes)))
    while built := _next_few(battery):
        yield from ((case, None) for case in built)
    for recipe in drawn_recipes(generator):
        yield from ((case, recipe) for case in cases_of_recipe(generator, recipe))
