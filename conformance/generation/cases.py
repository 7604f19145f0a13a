"""All the cases of one cell, in order: a large first call, worked examples, the covering array, the noise test,
tables of values, drawn recipes, then any invalid input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import prod
from random import Random

import numpy as np

from ...spec.shapes import AskedShape
from .asked import asked_recipes
from .base_choice import base_choice_recipes, further_base_choices
from .budget import within_budget
from .case import Case, Recipe
from .drawing import drawn_recipes
from .draws import Draws
from .example import example_recipes
from .far import far_recipes
from .generator import CaseGenerator
from .invalid import invalid_cases
from .noisy import DATA, noisy_recipes, on_random_data
from .rows import LONG
from .thrift import of_one_case, within_work
from .wish import Wish

_SMALL = 1024
_SPLIT_FROM = 1 << 18
_RELAID_ELEMENTS, _FEWEST_LAYOUTS = 5 << 18, 2
"""For each such row: every kind of layout if it is just that large, and two if it is much larger."""
_CALLS_OF_A_PROGRAM = 3
"""Some stale caches show only from the third call."""
_MOST_PROGRAMS = 64
"""Of a formula, that get those calls. Where attributes are shapes or strides, nearly every row has its own."""
_BUILT_TOGETHER = 1 << 15
"""Elements."""
Drawn = tuple[Case, Recipe | None]
"""A case, with its recipe if it has one."""


def cases(generator: CaseGenerator, shapes: Sequence[AskedShape] = (), invalid: bool = False) -> Iterator[Drawn]:
    if not generator.choices:
        return
    opening = _first_call(generator)
    examples = list(filter(generator.admits, map(generator.example, generator.spec.examples[generator.dtype])))
    if generator.kernel.compilations:
        if generator.traced:
            yield from _built(generator, example_recipes(generator, generator.traced, of_one_case(generator)))
        yield from _built(generator, within_budget(generator, chain(opening, _recipes(generator))))
    elif generator.traced:
        recipes = within_work(generator, generator.traced, chain(opening, _planned(generator)))
        yield from _built(generator, (each for recipe in recipes for each in (recipe.before, recipe) if each))
    else:
        yield from _built(generator, opening)
        yield from ((case, None) for case in examples)
        alike = (
            Wish(30, attrs=case.attrs, rank=case.inputs[0].ndim, is_regular=True) for case in examples if case.attrs
        )
        recipes = chain(filter(None, map(generator.plain, alike)), _recipes(generator))
        yield from _built(generator, _with_further_calls(generator, recipes))
    for asked in (asked_recipes(generator, shape) for shape in shapes):
        noisy = (on_random_data(recipe, data) for recipe in asked[:1] for data in DATA[:3] if generator.has_noise)
        yield from _built(generator, chain(asked, noisy))
    if invalid:
        yield from ((case, None) for case in invalid_cases(generator))


def _first_call(generator: CaseGenerator) -> list[Recipe]:
    """Large enough for threads, since what a process sets up in its first call may race, or fit only that call."""
    is_slight = generator.spec.effort * generator.profile.share < 1
    wish = Wish(LONG // 8 if is_slight else LONG, attrs=generator.choices[0], rank=2, is_regular=True)
    return list(filter(None, [generator.plain(wish) or generator.plain(replace(wish, rank=None, attrs={}))]))


def _recipes(generator: CaseGenerator) -> Iterator[Recipe]:
    if generator.spec.is_random:  # The budget is in programs, since each is a compilation.
        written = (generator.plain(Wish(20, attrs=attrs)) for attrs in generator.choices)
        firsts = [replace(recipe, seed=0) for recipe in written if recipe]
    else:
        firsts = []
        yield from _planned(generator)
    yield from chain.from_iterable(map(generator.calls_of, [*firsts, *drawn_recipes(generator)]))


def _planned(generator: CaseGenerator) -> Iterator[Recipe]:
    rows = generator.array.rows
    yield from (row for row in rows if row.cost <= _SMALL)
    yield from noisy_recipes(generator)
    yield from generator.shared(base_choice_recipes)
    yield from generator.tables.recipes()
    yield from (_in_further_layouts(generator, row) for row in rows if row.cost > _SMALL)
    yield from far_recipes(generator)
    yield from generator.shared(further_base_choices)


def _in_further_layouts(generator: CaseGenerator, row: Recipe) -> Recipe:
    """Large operands are split among threads and blocks, by code of its own for each layout."""
    if max(map(prod, row.shapes)) <= _SPLIT_FROM or row.sharing or any(row.layouts):
        return row
    plain = replace(row, before=None, relaid=(), out=(), out_in=None, row=None)
    draws = Draws(Random(generator.seed + int(row.cost)).random)
    further = list(generator.factors.in_each_kind_of_layout(draws, plain))
    count = max(_FEWEST_LAYOUTS, round(_RELAID_ELEMENTS / row.cost))
    return replace(row, relaid=(*row.relaid, *(further[at] for at in draws.some(range(len(further)), count))))


def _with_further_calls(generator: CaseGenerator, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
    """Each after the call that its history asks for. Then each program that had too few calls gets more."""
    calls, last = Counter[str](), {}
    for recipe in recipes:
        for each in filter(None, (recipe.before, recipe)):
            key = repr((each.attrs, each.scalar, each.index_dtype))
            calls[key] += 1
            last[key] = each
            yield each
    is_limited = generator.spec.formula and not generator.spec.is_random
    for key, recipe in list(last.items())[: _MOST_PROGRAMS if is_limited else None]:
        for step in range(_CALLS_OF_A_PROGRAM - calls[key]):
            wish = Wish(30 + 60 * step, attrs=recipe.attrs, rank=len(recipe.shapes[0]), is_regular=True)
            other = generator.plain(wish) if recipe.scalar is None else None
            yield replace(other or recipe, index_dtype=recipe.index_dtype, before=None, relaid=(), row=None)


def _built(generator: CaseGenerator, recipes: Iterable[Recipe]) -> Iterator[Drawn]:
    remaining = iter(recipes)
    while built := _next_few(generator, remaining):
        generator.made += len(built)
        yield from built


def _next_few(generator: CaseGenerator, recipes: Iterator[Recipe]) -> list[Drawn]:
    built, room = list[Drawn](), _BUILT_TOGETHER
    with np.errstate(all="ignore"):  # Not held across a yield, where it would leak into the caller.
        for recipe in recipes:
            if case := generator.build(recipe):
                built.append((case, recipe))
                for other in recipe.relaid:
                    built.append((case := case.relaid(other), other))
                if (room := room - recipe.cost - 1000) < 0:
                    break
    return built
