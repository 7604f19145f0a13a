"""The cases that come of the example that a reference was traced on."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ...backends.worker.client import TracedExample
from ...spec.growth import laws_of, peak
from .case import Recipe
from .generator import CaseGenerator
from .limits import ANY_LENGTH
from .noisy import on_random_data
from .wish import Wish

_LENGTHS = (17, 133, 1031)
"""Just past a tile, a few tiles and many."""


def exactly(generator: CaseGenerator, lengths: Mapping[str, int]) -> Recipe | None:
    """None if the op or the kernel's declaration has no such call."""
    wish = Wish(0, exactly={name: (n,) for name, n in lengths.items()}, attrs=generator.choices[0], is_regular=True)
    if not all(generator.limits.dims.get(name, ANY_LENGTH).holds(n) for name, n in lengths.items()):
        return None
    return generator.plain(wish)


def shortened(
    generator: CaseGenerator, lengths: Mapping[str, int], elements: float, kept: Collection[str]
) -> Recipe | None:
    """Axes are halved until the call has about that many elements, which keeps them aligned as they were.

    Those that only count batches go first, and then the longest.
    """
    dims, laws = generator.limits.dims, laws_of(generator.spec, generator.dtype, generator.choices[0])
    sizes = {name: dims.get(name, ANY_LENGTH).nearest(n) for name, n in lengths.items()}
    geometries = generator.geometries
    left = [name for name in sizes if name not in kept]
    found, inner = (
        exactly(generator, sizes),
        {name for name, _ in (*geometries.sequence_places, *geometries.vector_places)},
    )
    while left and peak(laws, sizes) > elements:
        name = max(left, key=lambda each: (each not in inner, sizes[each]))
        half = dims.get(name, ANY_LENGTH).nearest(max(sizes[name] // 2, 2))
        if half < sizes[name] and (smaller := exactly(generator, sizes | {name: half})):
            sizes[name], found = half, smaller
        else:
            left.remove(name)
    return found


def least_with(generator: CaseGenerator, example: TracedExample, lengths: Mapping[str, int]) -> Recipe | None:
    """With these lengths, or the nearest that are declared, and the others as short as they can be."""
    found = shortened(generator, {**example.lengths, **lengths}, 0, lengths)
    others = [name for name in example.lengths if name not in lengths]
    for name in (*others, *others):  # Twice, since one may be a multiple of a later one.
        found = found and (exactly(generator, {**found.sizes, name: 1}) or found)
    return found


def on_normal_data(generator: CaseGenerator, recipe: Recipe) -> Recipe:
    """For the noise test if the op has one, which is the cheapest way to judge a large case."""
    if generator.has_noise:
        return on_random_data(recipe, "normal")
    return replace(recipe, values=("normal",) * len(recipe.values))


def largest_like(generator: CaseGenerator, example: TracedExample, elements: float) -> Recipe | None:
    """The example's shape if it has no more elements. Else rows keep their length for as long as they can."""
    rows = [name for name, _ in generator.geometries.vector_places]
    found = (shortened(generator, example.lengths, elements, kept) for kept in (rows, ()))
    return next((x for x in found if x and x.cost <= 2 * elements), None)


def near_the_example(generator: CaseGenerator, example: TracedExample, elements: float) -> Iterator[Recipe]:
    """With one dimension changed. Kernels are tuned for the example's rows, so those keep their length."""
    rows = [name for name, _ in generator.geometries.vector_places]
    for name, n in example.lengths.items():
        limits = generator.limits.dims.get(name, ANY_LENGTH)
        for length in sorted({*map(limits.nearest, (1, n - 1, n + 1, n + n // 2, 2 * n + 5, *_LENGTHS))} - {n}):
            recipe = shortened(generator, {**example.lengths, name: length}, elements, [name, *rows])
            if recipe and recipe.cost <= 8 * elements:
                yield replace(recipe, values=("normal",) * len(recipe.values))


def example_recipes(generator: CaseGenerator, example: TracedExample, elements: float) -> Iterator[Recipe]:
    if not (recipe := largest_like(generator, example, elements)):
        return
    if example.values and recipe.sizes == example.lengths:
        yield replace(recipe, values=(*example.values, *["normal"] * len(recipe.values))[: len(recipe.values)])
    yield on_random_data(recipe, "normal") if generator.has_noise else recipe
