"""The same call with other lengths."""

from collections.abc import Mapping
from dataclasses import replace

from ...spec.dtypes import Shape
from ...spec.errors import UsageError
from ...spec.formulas.operands import is_group, length
from ...spec.growth import cost_of_call, has_call, with_upstream
from ...spec.signature import Axis, expanded
from ..generation.case import Recipe
from ..generation.constraints import constraints_of
from ..generation.generator import CaseGenerator
from ..generation.limits import ANY_LENGTH
from ..generation.wish import Wish

_MULTIPLES = (1, 2, 4, 16, 32, 128, 256)
"""To which a length is rounded, in turn, where a domain or a limit on a product of dimensions rules it out."""


def ranks_of(generator: CaseGenerator, recipe: Recipe) -> dict[str, int]:
    return {group: len(recipe.sizes[group]) for group in generator.geometries.groups}


def lengths_of(generator: CaseGenerator, recipe: Recipe) -> dict[Axis, int]:
    """Of each dimension, and of each axis of a group."""
    axes = expanded(generator.signature.dimensions, ranks_of(generator, recipe))
    return {(name, at): recipe.sizes[name][at] if is_group(name) else recipe.sizes[name] for name, at in axes}


def _sizes_with(recipe: Recipe, lengths: Mapping[Axis, int]) -> dict[str, object]:
    def own(name: str, n: object) -> object:
        if isinstance(n, tuple):
            return tuple(lengths.get((name, at), each) for at, each in enumerate(n, -len(n)))
        return lengths.get((name, 0), n)

    return {name: own(name, n) for name, n in recipe.sizes.items()}


def shapes_with(generator: CaseGenerator, recipe: Recipe, lengths: Mapping[Axis, int]) -> tuple[Shape, ...]:
    """An operand that broadcasts still does. Raises UsageError."""
    signature, attrs, sizes, shapes = generator.signature, recipe.attrs, _sizes_with(recipe, lengths), []
    for operand, axes, shape in zip(
        signature.operands, signature.axes(recipe.shapes, attrs), recipe.shapes, strict=True
    ):
        if operand.is_upstream or operand.shape({**attrs, **recipe.sizes}) == shape:
            shapes.append(operand.shape({**attrs, **sizes}))
        else:
            shapes.append(tuple(lengths.get(axis, n) if n > 1 else n for axis, n in zip(axes, shape, strict=True)))
    return tuple(with_upstream(generator.spec, generator.dtype, attrs, shapes))


def resized(generator: CaseGenerator, recipe: Recipe, lengths: Mapping[Axis, int]) -> Recipe | None:
    """None if the op has no such call. A pool need not be inside the kernel's declaration, so that is not asked."""
    spec, dtype, attrs, sizes = generator.spec, generator.dtype, recipe.attrs, _sizes_with(recipe, lengths)
    if not all(each.holds({**attrs, **sizes}) for each in constraints_of({}, spec.size_domain.get(dtype, ()))):
        return None
    try:
        shapes = shapes_with(generator, recipe, lengths)
    except UsageError:
        return None
    if any(n < 1 for shape in shapes for n in shape) or not has_call(spec, dtype, attrs, shapes):
        return None
    return replace(recipe, sizes=sizes, shapes=shapes, cost=cost_of_call(spec, dtype, attrs, shapes))


def taken(generator: CaseGenerator, recipe: Recipe, lengths: Mapping[Axis, int]) -> Recipe | None:
    """With the nearest lengths that the op and the kernel take: the next ones up, or the last."""
    ranks, signature = ranks_of(generator, recipe), generator.signature
    axes = [list(expanded(operand.dims, ranks)) for operand in signature.operands]
    allowed, _ = generator.geometries.allowed(Wish(0), axes, list(lengths_of(generator, recipe)), {})
    ranges = generator.geometries.attributes.ranges.items()
    for step in _MULTIPLES:
        own = {axis: allowed.get(axis, ANY_LENGTH).nearest(-(-n // step) * step) for axis, n in lengths.items()}
        if (found := resized(generator, recipe, own)) and generator.limits.takes(signature, found.shapes, found.attrs):
            sizes = {**found.attrs, **found.sizes}
            if all(length(low, sizes) <= sizes[name] <= length(high, sizes) for name, (low, high) in ranges):
                return found
    return None
