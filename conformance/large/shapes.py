"""The large cases of a shape that the user asked for. One that could not be run is refused before any work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod

from ...backends.worker.machine import spare_memory
from ...spec.errors import UsageError, unknown
from ...spec.growth import largest_value
from ...spec.shapes import AskedShape, show_shape
from ..generation.asked import BUILT_WHOLE, every_asked_recipe
from ..generation.case import Recipe
from ..generation.generator import CaseGenerator
from ..generation.noisy import DATA
from ..results.saved import MAX_ELEMENTS
from .design import Design, Role, designed, role_of, unstretchable
from .sizing import lengths_of

_AFFORDABLE = 1 << 24
"""Elements of a pool up to which a dimension that is summed keeps all of its terms."""
_COPIES, _WORKING_BYTES = 3, 16
"""Of a case that is built whole: of each operand and the result; and for each element, to draw and to judge it."""
_INTERVAL_BYTES = 120
"""For each element of a program's largest value. An elementary function takes half as much again."""


def asked_designs(generator: CaseGenerator, shape: AskedShape) -> Iterator[list[Design]]:
    """For each case, the ways to make it, the best first. The first case has the noise test's too."""
    for number, recipe in enumerate(every_asked_recipe(generator, shape)):
        if recipe.cost <= BUILT_WHOLE:
            continue
        designs = _designs(generator, replace(recipe, seed=number))
        yield designs
        dense = [each for each in designs if not any(role.is_sparse for role in each.roles.values())]
        if number == 0 and generator.has_noise and dense and (dense[0] is designs[0] or _is_affordable(dense[0])):
            for data in DATA[:3]:
                yield [each.for_noise(data) for each in dense]


def _is_affordable(design: Design) -> bool:
    return design.pool.cost <= _AFFORDABLE


def _designs(generator: CaseGenerator, recipe: Recipe) -> list[Design]:
    whole = Design(generator, recipe, recipe, {})
    if unstretchable(generator) or not all(map(prod, recipe.shapes)):
        return [whole]
    found = {axis: role_of(generator, recipe, axis) for axis, n in lengths_of(generator, recipe).items() if n > 1}
    roles = {axis: role for axis, role in found.items() if isinstance(role, Role)}
    dense = designed(generator, recipe, {axis: role for axis, role in roles.items() if not role.is_combined}) or whole
    if _is_affordable(dense) or not (sparse := designed(generator, recipe, roles)):
        return [dense, whole]
    return [sparse, dense, whole]


def host_bytes(design: Design, is_on_a_device: bool) -> float:
    """About what it takes of the host's memory, in the harness and its worker together, without the kernel's own."""
    spec, dtype, pool = design.generator.spec, design.generator.dtype, design.pool
    largest = largest_value(spec, dtype, pool.attrs, pool.sizes)
    own = _INTERVAL_BYTES * largest
    if len(spec.program_in(dtype, pool.attrs).nodes) == 1:
        own = _COPIES * dtype.bits / 8 * (sum(map(prod, pool.shapes)) + largest) + _WORKING_BYTES * largest
    return own + (design.bytes if design.roles and not is_on_a_device else 0)


def lack_of_room(design: Design, device_bytes: int | None) -> tuple[float, float] | None:
    """The bytes that it needs and those that there are, if they are too few."""
    if device_bytes and design.roles and design.bytes > device_bytes:
        return design.bytes, device_bytes
    needed, free = host_bytes(design, bool(device_bytes)), spare_memory()
    is_storable = max(map(prod, design.pool.shapes)) <= MAX_ELEMENTS or unstretchable(design.generator)
    return (needed, free) if needed > free or not is_storable else None


def check_shape(shape: AskedShape, generators: Mapping[CaseGenerator, int | None]) -> float:
    """About the bytes that one job needs for it. Each kernel of each cell has a generator, and its device's memory."""
    most, is_taken = 0.0, False
    for generator, device_bytes in generators.items():
        is_taken |= bool(every_asked_recipe(generator, shape))
        cases = [designs[0] for designs in asked_designs(generator, shape)]
        lacks = [lack_of_room(design, device_bytes) for design in cases]
        if lacks and all(lacks):
            needed, free = min(filter(None, lacks))
            raise UsageError(
                f"--shape {show_shape(shape)} needs about {needed / 1e9:,.1f} GB of memory for {generator.spec.name} "
                f"in {generator.dtype}, and {free / 1e9:,.1f} GB are free"
            )
        fitting = (design for design, lack in zip(cases, lacks, strict=True) if not lack)
        most = max([most, *(host_bytes(design, bool(device_bytes)) for design in fitting)])
    if generators and not is_taken:
        raise UsageError(f"--shape {show_shape(shape)} fits none of the chosen kernels: {_cause(shape, [*generators])}")
    return most


def _cause(shape: AskedShape, generators: Sequence[CaseGenerator]) -> str:
    names = {name: None for each in generators for name in each.signature.dimensions}
    for name in shape:
        if isinstance(name, str) and name not in names:
            return unknown("dimension", name, names)
    must = "dimensions" if isinstance(shape, dict) else "first operand"
    return f"it must suit the op's {must} and what the kernel declares"
