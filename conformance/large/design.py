"""Which dimensions of a large call are stretched, in which way, and how long each is in the pool."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from ...backends.calls import Map, Stretch, Stretched
from ...backends.instrumentation.memory import extent
from ...spec.axes import Factor, Unfollowed, Value, fixed, merged
from ...spec.dtypes import DTYPES, INT64, DType
from ...spec.errors import UsageError
from ...spec.following import Filler, Following
from ...spec.formulas.operands import names_in
from ...spec.growth import value_shapes
from ...spec.program import Program
from ...spec.signature import Axis, expanded
from ..generation.case import Recipe
from ..generation.generator import CaseGenerator
from ..generation.layouts import Layout, placement, repeated_axes
from ..generation.noisy import on_random_data
from ..generation.sampling import Distribution
from . import maps
from .sizing import lengths_of, ranks_of, resized, shapes_with, taken

_POOL, _DEAR_POOL = 1 << 16, 1 << 21
"""Elements to which a pool grows; and to which it does for want of a longer period or of more results."""
_SHORT_PERIOD = 13
_ENOUGH_FOR_NOISE = 256
"""Results in a pool. The noise test gains nothing from their copies."""
_STEPS = (1, 2, 16, 128)
"""Times which the lengths of a pool are tried, where the domain asks for whole blocks."""
_TRIED = ((13, 13 * 1024), (128, 128 * 1024))
"""Lengths of a pool and a large call by which a dimension is tried. The second suit a domain of whole blocks."""


class Role(NamedTuple):
    """How a dimension can be stretched."""

    is_combined: bool
    is_addressed: bool
    is_inner: bool
    """Whether it comes after the other factors of an axis such as `2 * half`."""

    @property
    def is_sparse(self) -> bool:
        return self.is_combined or self.is_addressed


class Followed(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    combined: set[Axis]
    fillers: list[Filler]


def unstretchable(generator: CaseGenerator) -> str:
    """Why no call of the op can be stretched, if so."""
    if generator.spec.is_random:
        return "its programs are random"
    if any(x.form not in ("tensor", "number") for x in generator.signature.operands):
        return "it takes more than dense arrays and numbers"
    return ""


def _inputs(generator: CaseGenerator, pool: Recipe, large: Mapping[Axis, int], inner: Collection[Axis]) -> list[Value]:
    """Each stretched dimension is doubled alone, to find the axes that it is a factor of."""
    lengths = lengths_of(generator, pool)
    factors = {axis: Factor(lengths[axis], n, axis) for axis, n in large.items()}
    doubled = {axis: shapes_with(generator, pool, {axis: 2 * lengths[axis]}) for axis in large}
    values = []
    for at, (operand, shape) in enumerate(zip(generator.signature.operands, pool.shapes, strict=True)):
        axes = []
        for place, n in enumerate(shape):
            own = [axis for axis in large if doubled[axis][at][place] != n]
            rest, over = divmod(n, prod(lengths[axis] for axis in own))
            if over or any(doubled[axis][at][place] != 2 * n for axis in own):
                raise Unfollowed(f"an axis of {operand.name} is no multiple of it")
            if own and operand.holds and (operand.holds == "distinct" or place == len(shape) - 1):
                raise Unfollowed(f"repeating {operand.name} would break what it holds")
            before, after = ([factors[axis] for axis in own if (axis in inner) == side] for side in (False, True))
            axes.append(merged([*before, *fixed(rest), *after]))
        bounds = list(expanded(operand.below, ranks_of(generator, pool)))
        if any((name, 0) in large for bound in bounds if bound not in large for name in names_in(bound[0])):
            raise Unfollowed(f"it bounds the values of {operand.name}")
        addresses = tuple(map(factors.get, bounds))
        values.append(Value(tuple(axes), addresses if any(addresses) else ()))
    return values


def _program(generator: CaseGenerator, recipe: Recipe) -> Program:
    return generator.spec.program_in(generator.dtype, recipe.attrs, DTYPES[recipe.index_dtype])


def _followed(
    generator: CaseGenerator, pool: Recipe, large: Recipe, stretched: Collection[Axis], inner: Collection[Axis]
) -> Followed:
    """Raises Unfollowed."""
    spec, program, lengths = generator.spec, _program(generator, pool), lengths_of(generator, large)
    if program.records or any(program.forms[name] != "tensor" for name in program.outputs):
        raise Unfollowed("its results are not all arrays")
    try:
        inputs = _inputs(generator, pool, {axis: lengths[axis] for axis in stretched}, inner)
        shapes = [value_shapes(spec, generator.dtype, pool.attrs, each.shapes) for each in (pool, large)]
    except UsageError:
        raise Unfollowed("an attribute fixes its length") from None
    if any(0 in shapes[0].get(name, ()) for name in program.outputs):
        raise Unfollowed("a result is empty")
    named: dict[str, Value | Unfollowed] = {given.name: x for given, x in zip(program.inputs, inputs, strict=True)}
    run = Following(spec, program, shapes[0], shapes[1], "fast_math" in generator.kernel.allows, named)
    return Followed(inputs, run.outputs(), run.combined, run.fillers)


def role_of(generator: CaseGenerator, recipe: Recipe, axis: Axis) -> Role | Unfollowed:
    """In calls like the recipe's."""
    problem = Unfollowed("an attribute or the op's domain fixes its length")
    for lengths in _TRIED:
        pool, large = (resized(generator, recipe, {axis: n}) for n in lengths)
        if not (pool and large):
            continue
        for is_inner in (True, False):
            try:
                found = _followed(generator, pool, large, [axis], [axis] if is_inner else [])
            except Unfollowed as error:
                problem = error
            else:
                return Role(axis in found.combined, any(x.addresses for x in found.inputs), is_inner)
        break
    return problem


@dataclass(frozen=True)
class Design:
    """With no `roles`, the pool is the whole call."""

    generator: CaseGenerator
    large: Recipe
    pool: Recipe
    roles: Mapping[Axis, Role]

    @cached_property
    def followed(self) -> Followed:
        """Raises Unfollowed."""
        inner = [axis for axis, role in self.roles.items() if role.is_inner]
        return _followed(self.generator, self.pool, self.large, self.roles, inner)

    @cached_property
    def lengths(self) -> dict[Axis, int]:
        """Of the stretched dimensions."""
        return {axis: n for axis, n in lengths_of(self.generator, self.large).items() if axis in self.roles}

    @cached_property
    def pool_lengths(self) -> dict[Axis, int]:
        return {axis: n for axis, n in lengths_of(self.generator, self.pool).items() if axis in self.roles}

    @cached_property
    def stretch(self) -> Stretch | None:
        """Raises Unfollowed."""
        if not self.roles:
            return None
        inputs, outputs, _, _ = self.followed
        operands = tuple(map(self._stretched, inputs, self.large.layouts or [()] * len(inputs)))
        return Stretch(operands, tuple(self._stretched(x, self.large.out) for x in outputs), int(self.large.cost))

    def _stretched(self, value: Value, layout: Layout) -> Stretched:
        axes = tuple(tuple(map(self._map, factors)) for factors in value.axes)
        form = Stretched(axes, (), tuple(self._map(x) if x else () for x in value.addresses))
        return form._replace(strides=placement(layout, form.shape)[0])

    def _map(self, factor: Factor) -> Map:
        is_sparse = factor.dimension and self.roles[factor.dimension].is_sparse
        return (maps.sparse if is_sparse else maps.repeating)(factor.pool, factor.large)

    @cached_property
    def arrays(self) -> list[tuple[Stretched, DType]]:
        """The operands, and the results that are not written into one."""
        assert self.stretch
        program = _program(self.generator, self.pool)
        results = self.generator.spec.results_for(self.generator.dtype, self.pool.attrs) if not program.formula else ()
        written = {node.result for node in program.nodes if node.in_place}
        named = [*zip(self.stretch.operands, (x.dtype for x in program.inputs), strict=True)]
        for form, name in zip(self.stretch.outputs, program.outputs, strict=True):
            if name not in written:
                named.append((form, results[-1].name if results else program.dtypes[name]))
        return [(form, DTYPES[dtype]) for form, dtype in named]

    @property
    def bytes(self) -> int:
        return sum(extent(x.shape, x.strides, dtype.numpy.itemsize)[1] for x, dtype in self.arrays)

    def for_noise(self, data: Distribution) -> "Design":
        """The same call as a case of the noise test."""
        large = on_random_data(self.large, data)
        return designed(self.generator, large, self.roles) or replace(self, pool=on_random_data(self.pool, data))

    def at(self, lengths: Mapping[Axis, int]) -> "Design | None":
        """The same pool at the nearest size that the kernel takes; None if that is too short, or cannot be followed."""
        if not (large := taken(self.generator, self.large, lengths)):
            return None
        other = replace(self, large=large)
        return other if other.is_sound else None

    @property
    def is_combined(self) -> bool:
        """Whether it needs filler that changes nothing."""
        return any(role.is_combined for role in self.roles.values())

    @property
    def is_sound(self) -> bool:
        if not self.roles:
            return True
        if any(self.lengths[axis] < n for axis, n in self.pool_lengths.items()):
            return False
        try:
            indices = zip(self.followed.inputs, _program(self.generator, self.pool).inputs, strict=True)
        except Unfollowed:
            return False
        return all(x.large - 1 <= DTYPES[given.dtype].max for own, given in indices for x in own.addresses if x)


def designed(generator: CaseGenerator, large: Recipe, roles: Mapping[Axis, Role]) -> Design | None:
    """It stretches those of the dimensions that are long enough for that."""
    lengths = lengths_of(generator, large)
    longest_first = sorted(roles, key=lambda axis: -lengths[axis])
    sparse = zip((axis for axis in longest_first if roles[axis].is_sparse), maps.SPARSE_LENGTHS, strict=False)
    pool = {axis: n for axis, n in sparse if 2 * n < lengths[axis]}
    repeated = [axis for axis in reversed(longest_first) if not roles[axis].is_sparse and lengths[axis] > _SHORT_PERIOD]
    pool |= {axis: n for axis, n in zip(repeated, maps.PERIODS, strict=False) if n < lengths[axis]}
    for step in _STEPS:
        own = {axis: step * n for axis, n in pool.items()}
        if all(n < lengths[axis] for axis, n in own.items()) and (found := resized(generator, large, own)):
            found = _grown(generator, found, {axis: lengths[axis] for axis in repeated if axis in pool}, step)
            design = _with_forms_that_fit(Design(generator, large, found, {axis: roles[axis] for axis in pool}))
            return design if design.is_sound else None
    return None


def _grown(generator: CaseGenerator, pool: Recipe, lengths: Mapping[Axis, int], step: int) -> Recipe:
    """The shortest period is made longer, while the pool stays cheap. `lengths` are of the dimensions that repeat."""
    periods = {axis: n // step for axis, n in lengths_of(generator, pool).items() if axis in lengths}
    growing = list(periods)
    while growing:
        axis = min(growing, key=lambda each: (periods[each], -lengths[each]))
        longer = (n for n in maps.PERIODS if n > periods[axis] and n not in periods.values())
        period = next(longer, lengths[axis])
        is_wanting = periods[axis] < _SHORT_PERIOD or (
            pool.tests_noise and _results(generator, pool) < _ENOUGH_FOR_NOISE
        )
        room = max(_DEAR_POOL, pool.cost) if is_wanting else _POOL
        found = resized(generator, pool, {axis: step * period}) if 2 * step * period <= lengths[axis] else None
        if found and found.cost <= room:
            pool, periods[axis] = found, period
        else:
            growing.remove(axis)
    return pool


def _results(generator: CaseGenerator, recipe: Recipe) -> int:
    """The elements of its smallest result."""
    shapes = value_shapes(generator.spec, generator.dtype, recipe.attrs, recipe.shapes)
    return min((prod(shapes.get(name, ())) for name in _program(generator, recipe).outputs), default=0)


def _with_forms_that_fit(design: Design) -> Design:
    """Indices that can hold every position; and no stride of 0, which would put filler everywhere or nowhere."""
    changes: dict[str, object] = {}
    sparse = [design.lengths[axis] for axis, role in design.roles.items() if role.is_sparse]
    addressed = [design.lengths[axis] for axis, role in design.roles.items() if role.is_addressed]
    if max(addressed, default=0) > DTYPES[design.large.index_dtype].max:
        changes["index_dtype"] = INT64.name
    if sparse:
        changes["layouts"] = tuple(() if repeated_axes(x, 1) else x for x in design.large.layouts)
    return replace(design, large=replace(design.large, **changes), pool=replace(design.pool, **changes))
