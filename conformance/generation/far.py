"""Calls whose offsets are far larger than their work, so that a narrow index type shows cheaply."""

from collections.abc import Iterator
from dataclasses import replace

from ...spec.growth import largest_dense_value
from .case import Recipe
from .generator import CaseGenerator
from .layouts import Layout
from .wish import Wish

_PAST_FLOAT32 = (4201, 4099)
"""Offsets past 2^24, where a float32 or a short product ends."""
_PAST_INT32 = 2**32 + 7


def far_recipes(generator: CaseGenerator) -> Iterator[Recipe]:
    yield from _addressed(generator)
    yield from _sparse(generator)
    if not generator.profile.far_offsets or generator.kernel.contiguous:
        return
    for shape in ((3, 5), (5, 3)):
        if recipe := generator.plain(Wish(15, exactly={None: shape}, is_regular=True)):
            yield from (far for at, far in far_apart(generator, recipe) if not at)


def far_apart(generator: CaseGenerator, recipe: Recipe) -> Iterator[tuple[int, Recipe]]:
    """By position, each operand of three to five rows with those past 2^31 or 2^32 elements, in untouched memory."""
    inputs, shapes = generator.signature.inputs, [recipe.shapes[at] for at in generator.geometries.owners]
    for at, (operand, shape) in enumerate(zip(inputs, shapes, strict=True)):
        if operand.is_data and generator.factors.is_strided[at] and shape and 3 <= shape[0] <= 5:
            layouts: tuple[Layout, ...] = tuple(("far",) if each == at else () for each in range(len(inputs)))
            yield at, replace(recipe, layouts=layouts, out=(), out_in=None)


def _addressed(generator: CaseGenerator) -> Iterator[Recipe]:
    """An op that only picks from an operand need not look at the rest, and neither need the oracle."""
    program = generator.spec.program_in(generator.dtype, generator.choices[0])
    has_indices = any(operand.below and operand.dims for operand in generator.signature.operands)
    is_only_picking = len(program.nodes) == 1 and has_indices and not generator.spec.combine
    if is_only_picking and not generator.spec.in_place and generator.profile.longest and generator.dtype.bits <= 32:
        drawn = (generator.plain(Wish(64, exactly={None: _PAST_FLOAT32})) for _ in range(8))
        if recipes := [each for each in drawn if each and min(map(len, each.shapes)) > 0]:
            recipe = max(recipes, key=lambda each: each.sizes.get("depth", 0))  # With as many coordinates as may be.
            pool = generator.filler.sampler.draw("bits", generator.rng, 251)
            yield replace(recipe, values=(pool,) * len(recipe.values), pattern="ends", out=(), out_in=None)


def _sparse(generator: CaseGenerator) -> Iterator[Recipe]:
    """Columns that only int64 can number, if no dense value has that axis."""
    for operand in generator.signature.operands:
        if operand.form == "csr" and (recipe := generator.plain(Wish(16, is_regular=True))):
            sizes = {**recipe.sizes, operand.dims[-1]: _PAST_INT32}
            shapes = tuple(each.shape({**recipe.attrs, **sizes}) for each in generator.signature.operands)
            is_dense = largest_dense_value(generator.spec, generator.dtype, recipe.attrs, shapes) > 1 << 10
            if not is_dense and generator.limits.are_free and operand.dims[-1] in recipe.sizes:
                yield replace(recipe, sizes=sizes, shapes=shapes, index_dtype="int64", values=("small",) * len(shapes))
