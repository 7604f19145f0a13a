"""Recipes drawn, and shrunk, by Hypothesis."""

import contextlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from .case import Recipe
from .generator import MOST_ELEMENTS, CaseGenerator

_BLOCK = st.binary(min_size=61, max_size=61)
"""One draw costs as much as a small case, so it gives many choices. The odd size keeps out the constants that
Hypothesis finds in whatever modules are loaded, which would make the cases depend on the process."""


def _recipes(generator: CaseGenerator) -> st.SearchStrategy[Recipe]:
    @st.composite
    def recipes(draw: st.DrawFn) -> Recipe:
        stream = chain.from_iterable(draw(_BLOCK) for _ in count())

        def pick(options: Sequence[Any]) -> Any:
            """A smaller number, which is what Hypothesis shrinks to, gives an earlier option."""
            size = 1 if len(options) <= 32 else (len(options).bit_length() + 11) // 8
            return options[int.from_bytes(islice(stream, size)) * len(options) >> 8 * size]

        recipe = generator.draw(pick, MOST_ELEMENTS)
        # So a change to a recipe's fields, even to their names, changes the values that baselines were made with.
        return replace(recipe, seed=zlib.crc32(repr((recipe, pick(range(1 << 16)))).encode()))

    return recipes()


def _search(generator: CaseGenerator, condition: Callable[[Recipe], bool]) -> Recipe | None:
    # Everything that a user's own Hypothesis profile could change is set here.
    settings = hypothesis.settings(
        max_examples=generator.profile.recipes,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        verbosity=hypothesis.Verbosity.quiet,
        backend="hypothesis",
        derandomize=False,
        database=None,
        deadline=None,
    )
    with contextlib.suppress(NoSuchExample):
        return hypothesis.find(_recipes(generator), condition, settings=settings, random=Random(generator.seed))
    return None


def drawn_recipes(generator: CaseGenerator) -> list[Recipe]:
    """No kernel runs inside Hypothesis here, so nothing that a kernel does can change what is drawn."""
    drawn: list[Recipe] = []
    _search(generator, lambda recipe: bool(drawn.append(recipe)))
    return drawn


def shrink_recipe(generator: CaseGenerator, failing: Recipe, fails: Callable[[Recipe], bool]) -> Recipe:
    """Draws again up to `failing`, then lets Hypothesis shrink it."""
    verdicts: dict[int | None, bool] = {}

    def condition(recipe: Recipe) -> bool:
        # Each recipe is tried once, so a kernel that fails only sometimes cannot look flaky to Hypothesis.
        if recipe.seed not in verdicts and (verdicts or recipe.seed == failing.seed):
            verdicts[recipe.seed] = not verdicts or fails(recipe)
        return verdicts.get(recipe.seed, False)

    return _search(generator, condition) or failing
