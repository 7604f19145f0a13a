"""The stretched cases of one kernel in one cell, from the op's signature and program alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from math import ceil, prod
from random import Random
from typing import Any, NamedTuple

from ...spec.axes import Unfollowed
from ...spec.formulas.operands import BATCH, DeclaredOperand, names_in
from ...spec.growth import largest_value
from ...spec.program import walk
from ...spec.signature import Axis
from ..generation.case import Recipe
from ..generation.draws import Draws
from ..generation.far import far_apart
from ..generation.generator import CaseGenerator
from ..generation.wish import Wish
from . import maps
from .design import Design, Role, designed, role_of, unstretchable
from .sizing import lengths_of, resized, taken

FULL_SIZES = (10_240, 128_256)
"""Of a dimension that keeps all its terms: the inner one of a large product, and a vocabulary or a long context."""
FULL_WIDTH = 2048
FULL_WORK = 2048 * 2048 * 10_240 // 32
"""In elements' worth: that of the largest product."""
_MOST_OF_A_FULL_SIZE = 1 << 29
_USUAL_POOL, _MOST_OF_A_POOL, _FEW = 1 << 21, 1 << 23, 8
"""Elements of its pool; and those that it may have once the other dimensions are that short."""
_HEAD, _IMAGE = 64, 224
_MARGIN = 33 / 32
"""Past a limit, so that many rows lie beyond it."""
_SIDES, _SIDE_OF_A_PRODUCT = (256, 64, 16, 8, 4, 2), 8
"""For the other dimensions. Each element of a product takes that many terms, which is dear enough at these sizes."""
_MODEL_WIDTH = 4096
MOST_MODEL_WORK = 4
"""Times the profile's model size."""
_POOL_OF_A_SIDE = 1 << 13
_KEPT_SIDE = 1024
"""For a dimension that keeps all its terms, in an array whose other axes are about as long."""
_RANKS = (2, 1, 2, 3, 2, 1, 2, 2, 4, 3, 2, 2)


class Sizes(NamedTuple):
    """One call at several sizes, each the largest first."""

    wanted: Sequence[Design]
    others: Sequence[Design] = ()
    """Past a limit in bytes only. One of them does if none of those fits."""


class Template(NamedTuple):
    recipe: Recipe
    roles: Mapping[Axis, Role]
    """Of the dimensions that can be stretched."""

    @property
    def repeated(self) -> list[Axis]:
        return [axis for axis, role in self.roles.items() if not role.is_sparse]


def _names_of(operand: DeclaredOperand) -> set[str]:
    return {name for dim in operand.dims for name in (dim, *names_in(dim))}


def _least_combined(designs: Iterable[Design | None]) -> Design | None:
    """The first that needs no filler, or else the first."""
    first = None
    for design in filter(None, designs):
        if not design.is_combined:
            return design
        first = first or design
    return first


class Chooser:
    def __init__(self, generator: CaseGenerator) -> None:
        self.generator, self.geometries = generator, generator.geometries
        self._reasons: dict[str, str] = {}
        self._stretched: set[str] = set()
        self._is_limited = False

    @cached_property
    def templates(self) -> list[Template]:
        return list(self._templates())

    def _templates(self) -> Iterator[Template]:
        """Small calls of several ranks and attributes. The first few have the defaults, which kernels are made for."""
        attributes, seen = self.geometries.attributes, set[str]()
        if unstretchable(self.generator) or not self.generator.choices:
            return
        draws = Draws(Random(self.generator.seed).random)
        for number, rank in enumerate(_RANKS):
            attrs = attributes.undrawn(self.generator.choices[0]) if number < 3 else {}
            attrs |= attributes.along(-1) if not number else attributes.along(0) if number == 2 else {}
            if not (recipe := self._small_call(draws, attrs, rank, number)):
                continue
            if (key := repr((recipe.attrs, list(lengths_of(self.generator, recipe))))) not in seen:
                seen.add(key)
                yield self._template(recipe)

    def _small_call(self, draws: Draws, attrs: dict[str, Any], rank: int, seed: int) -> Recipe | None:
        found = self.generator.factors.draw(draws, Wish(64, attrs=attrs, rank=rank, shortest=2, is_regular=True))
        if not found or not all(map(prod, found[0].shapes)):
            return None
        return replace(found[0], index_dtype="int32", out=(), out_in=None, seed=seed)

    def _template(self, recipe: Recipe) -> Template:
        axes = (axis for axis in lengths_of(self.generator, recipe) if axis[0] in self.geometries.dimensions)
        roles = {axis: role_of(self.generator, recipe, axis) for axis in axes}
        self._reasons |= {axis[0]: str(x) for axis, x in roles.items() if isinstance(x, Unfollowed)}
        return Template(recipe, {axis: role for axis, role in roles.items() if isinstance(role, Role)})

    def notes(self) -> Iterator[str]:
        """After `cases`."""
        if reason := unstretchable(self.generator):
            yield f"no large cases, since {reason}"
        by_reason: dict[str, list[str]] = {}
        for name, reason in self._reasons.items():
            if name not in self._stretched:
                by_reason.setdefault(reason, []).append(name)
        for reason, names in by_reason.items():
            yield f"no case passes 2^31 along {' or '.join(f'[{name}]' for name in names)}, since {reason}"
        if self._is_limited:
            yield "the kernel's declaration or the op's domain rules out some large cases"

    def cases(self) -> Iterator[Sizes]:
        seen = set[object]()
        for sizes in (*self._far_apart(), *self._full_sizes(), *self._by_all_its_axes(), *self._by_one_axis()):
            firsts = [*sizes.wanted, *sizes.others][:1]
            keys = {
                repr((x.large.shapes, x.large.attrs, x.large.layouts, x.pool.tests_noise, x.pool.is_banded))
                for x in firsts
            }
            if keys - seen:
                yield sizes
            seen |= keys

    def model_sized(self) -> Iterator[Design]:
        """Two calls with an array just past the profile's model size, as a large batch makes one.

        The first has whole vectors and the default attributes, even if those sum the batch, as a weight's gradient
        does. The second has odd lengths, and other attributes if it takes those for no row to be filler.
        """
        if unstretchable(self.generator) or not self.generator.choices:
            return
        usual = self._batched(self.generator.choices[0], is_odd=False)
        others = (self._batched(attrs, is_odd=True) for attrs in self.generator.choices)
        yield from filter(None, [usual, _least_combined(others)])

    def _batched(self, choice: Mapping[str, Any], is_odd: bool) -> Design | None:
        """Long in one dimension of the first operand, which may be summed only if it is its first."""
        generator, attributes = self.generator, self.geometries.attributes
        draws, attrs = Draws(Random(generator.seed).random), attributes.undrawn(choice) | attributes.along(-1)
        if not (recipe := self._small_call(draws, attrs, 2, is_odd)):
            return None
        template, first = self._template(recipe), generator.signature.operands[0]
        axes = [
            axis
            for axis, role in template.roles.items()
            if axis[0] in (first.dims[:1] if role.is_combined else _names_of(first))
        ]
        return _least_combined(self._affordable(template, axis, is_odd) for axis in axes)

    def _affordable(self, template: Template, long: Axis, is_odd: bool) -> Design | None:
        """Past the model size, with the other dimensions as long as its work allows."""
        size, sides = self.generator.profile.model_size, [n + is_odd for n in (_MODEL_WIDTH, *_SIDES)]
        for first in range(len(sides)):
            design = self._past(template, self._wide(template, long, sides[first:]), [long], size, in_bytes=False)
            if not design or design.large.cost <= MOST_MODEL_WORK * size:
                return design
        return None

    def _far_apart(self) -> Iterator[Sizes]:
        """Small cases whose rows lie far apart, in memory that is never touched."""
        generator, found = self.generator, {}
        for template, rows in product(self.templates, (5, 3)):
            if recipe := self._with_side(template, rows, {}):
                for at, far in far_apart(generator, recipe):
                    found.setdefault((at, rows), Design(generator, far, far, {}))
        for at in dict.fromkeys(at for at, _ in found):
            yield Sizes([design for (own, _), design in found.items() if own == at])

    def _with_side(self, template: Template, side: int, given: Mapping[Axis, int]) -> Recipe | None:
        lengths = {x: side for x in lengths_of(self.generator, template.recipe) if x[0] in self.geometries.dimensions}
        return taken(self.generator, template.recipe, lengths | dict(given))

    def _shortest(self, template: Template) -> dict[Axis, int]:
        """Of the dimensions that are mostly short, their least usual lengths, if the attributes allow that."""
        lengths = {(name, 0): min(usual) for name, usual in self.generator.spec.lengths.items()}
        return lengths if taken(self.generator, template.recipe, lengths) else {}

    def _by_one_axis(self) -> Iterator[Sizes]:
        """Each way in which each dimension can be stretched: beside rows, and alone."""
        beside_rows, alone = {}, {}
        for template in self.templates:
            for (name, place), role in template.roles.items():
                rank = len(template.recipe.sizes[name]) if place else 1
                if place in (0, -1, -rank) and len(lengths_of(self.generator, template.recipe)) > 1:
                    beside_rows.setdefault((name, place < -1, role.is_sparse), (template, (name, place)))
        for template in sorted(self.templates, key=lambda each: len(lengths_of(self.generator, each.recipe))):
            for axis, role in template.roles.items():
                alone.setdefault((axis[0], role.is_sparse), (template, axis))
        for number, (template, axis) in enumerate(beside_rows.values()):
            sides = [n + number % 2 for n in _SIDES if n <= _SIDE_OF_A_PRODUCT or not self._has_product(template)]
            yield self._by_product(template, self._wide(template, axis, sides), [axis])
        for template, axis in alone.values():
            yield self._by_axis(template, axis)

    def _by_all_its_axes(self) -> Iterator[Sizes]:
        """Each array in turn is large, with no axis that is very long. The others stay small, and so does the work."""
        able = [each for each in self.templates if each.repeated[1:]]
        template = max(able, key=lambda x: (len({name for name, _ in x.repeated}), -len(x.repeated)), default=None)
        if not template or not (probe := self._design(template, template.recipe, dict.fromkeys(template.repeated, 64))):
            return
        names = list(map(_names_of, self.generator.signature.operands))
        arrays: dict[tuple[Axis, ...], set[str]] = {}
        for at, value in enumerate((*probe.followed.inputs, *probe.followed.outputs)):
            if len(value.dimensions) > 1:
                arrays.setdefault(tuple(sorted(value.dimensions)), names[at] if at < len(names) else set())
        for long, own in arrays.items():
            kept = [
                x for x in lengths_of(self.generator, template.recipe) if x[0] in own and x not in template.repeated
            ]
            kept = [axis for axis in kept if axis[0] in self.geometries.dimensions]
            found = (self._with_side(template, 2, dict.fromkeys(kept, side)) for side in (_KEPT_SIDE, *_SIDES))
            recipe = next((x for x in found if x and x.cost <= 8 * _KEPT_SIDE), template.recipe)
            yield self._by_product(template, recipe if len(arrays) > 1 else self._transposed(recipe), long)
            if outer := self._outer(recipe, long):
                yield self._by_product(template, outer, long)

    def _has_product(self, template: Template) -> bool:
        spec, program = self.generator.spec, self.generator.spec.program_in(self.generator.dtype, template.recipe.attrs)
        return any((op := spec.node_op(node)) and op.shape == "matmul" for node in walk(program.nodes))

    def _wide(self, template: Template, long: Axis, sides: Sequence[int]) -> Recipe:
        """With the other dimensions equal, so that the arrays are of one size, at the first side that is cheap."""
        for side in sides:
            if recipe := self._with_side(template, side, {}):
                slender = resized(self.generator, recipe, {long: 2}) or recipe
                if slender.cost <= _POOL_OF_A_SIDE:
                    return recipe
        return template.recipe

    def _transposed(self, recipe: Recipe) -> Recipe:
        is_turned = [len(x) > 1 and y for x, y in zip(recipe.shapes, self.generator.factors.is_strided, strict=True)]
        first = is_turned.index(True) if any(is_turned) else None
        return replace(recipe, layouts=tuple(("transposed",) if at == first else () for at in range(len(is_turned))))

    def _outer(self, recipe: Recipe, pair: Sequence[Axis]) -> Recipe | None:
        """A column against rows, so that only the result is large."""
        signature = self.generator.signature
        if not signature.broadcasting[1:] or list(pair) != [(BATCH, -2), (BATCH, -1)]:
            return None
        shapes = list(recipe.shapes)
        for at in signature.broadcasting:
            if signature.operands[at].dims == (BATCH,):
                shapes[at] = shapes[at][-1:] if at else (*shapes[at][:-1], 1)
        return replace(recipe, shapes=tuple(shapes))

    def _design(self, template: Template, recipe: Recipe, lengths: Mapping[Axis, int]) -> Design | None:
        """None unless it has those lengths, or longer ones."""
        large = taken(self.generator, recipe, lengths)
        if not large or any(lengths_of(self.generator, large)[axis] < n for axis, n in lengths.items()):
            self._is_limited = True
            return None
        roles = {axis: role for axis, role in template.roles.items() if axis in lengths or not role.is_sparse}
        if not (design := designed(self.generator, large, roles)) or not design.roles.keys() >= lengths.keys():
            return None
        # With whole periods, a wrapped offset that counts from the end reads another element too.
        # An odd count of them leaves a tail.
        whole = {x: (ceil(n / design.pool_lengths[x]) | 1) * design.pool_lengths[x] for x, n in lengths.items()}
        return design.at(whole) or design

    def _sizes(self, design_past: Callable[[int, bool], Design | None]) -> Sizes:
        limits = sorted(maps.LIMITS, reverse=True)
        wanted, others = ([x for n in limits if (x := design_past(n, in_bytes))] for in_bytes in (False, True))
        self._stretched.update(name for design in (*wanted, *others) for name, _ in design.roles)
        return Sizes(wanted, [x for x in others if not wanted or x.bytes < 0.9 * wanted[-1].bytes])

    def _by_axis(self, template: Template, axis: Axis) -> Sizes:
        thin = next(
            filter(None, (self._with_side(template, side, self._shortest(template) | {axis: 2}) for side in (1, 2, 4))),
            template.recipe,
        )
        return self._sizes(
            lambda limit, in_bytes: None if in_bytes else self._design(template, thin, {axis: ceil(limit * _MARGIN)})
        )

    def _by_product(self, template: Template, recipe: Recipe, long: Sequence[Axis]) -> Sizes:
        return self._sizes(partial(self._past, template, recipe, long))

    def _past(
        self, template: Template, recipe: Recipe, long: Sequence[Axis], limit: int, in_bytes: bool
    ) -> Design | None:
        """Every array that is at least a quarter as large as the largest is past the limit."""
        if not (probe := self._design(template, recipe, dict.fromkeys(long, 256))):
            return None
        positions = prod(probe.lengths[axis] for axis in long)
        values = (*probe.followed.inputs, *probe.followed.outputs)
        units = [
            prod(form.shape) * (dtype.numpy.itemsize if in_bytes else 1) / positions
            for (form, dtype), value in zip(probe.arrays, values, strict=False)
            if value.dimensions >= set(long)
        ]
        if not units:
            return None
        length: float = (limit * _MARGIN / min(x for x in units if 4 * x >= max(units))) ** (1 / len(long))
        return self._design(template, recipe, dict.fromkeys(long, ceil(length)))

    def _full_sizes(self) -> Iterator[Sizes]:
        """The dimensions that are combined keep all their terms, at the lengths of real models."""
        generator = self.generator
        if not generator.spec.has_rows:
            return
        if template := next((each for each in self.templates if each.repeated and any(self._full_wishes(each))), None):
            for design in filter(None, (self._full_size(template, *wish) for wish in self._full_wishes(template))):
                yield Sizes([design])
                yield Sizes([replace(design, pool=design.pool.banded())])
                if generator.has_noise:
                    yield Sizes([design.for_noise("normal")])

    def _full_wishes(self, template: Template) -> Iterator[tuple[dict[Axis, int], list[Axis], Axis | None]]:
        """Lengths; the dimensions among them that may be made shorter; and the long one."""
        geometries, roles = self.geometries, template.roles
        axes = [axis for axis in lengths_of(self.generator, template.recipe) if axis[0] in geometries.dimensions]
        if self.generator.spec.calls(["windows"]):  # A batch of images.
            yield {axis: _HEAD if axis in roles else _IMAGE for axis in axes}, axes, None
            return
        vectors = [(name, 0) for name, _ in geometries.vector_places if (name, 0) in axes]
        sequences = [(name, 0) for name, _ in geometries.sequence_places if len(geometries.sequence_places) == 2]
        repeated = [axis for axis in template.repeated if not (sequences and axis in vectors)]
        kept = [x for x in axes if x not in template.repeated and not (x in roles and roles[x].is_addressed)]
        named, grouped = [axis for axis in repeated if not axis[1]], [axis for axis in repeated if axis[1]]
        if not (wide := sequences[:1] or [*grouped[-1:], *named][-2:]):
            return
        for axis, length in product(([x for x in kept if x in sequences] or kept)[-1:], FULL_SIZES):
            lengths = dict.fromkeys(axes, 1) | dict.fromkeys(vectors, _HEAD) | dict.fromkeys(wide, FULL_WIDTH)
            yield self._shortest(template) | lengths | {axis: length}, [x for x in wide if x != axis], axis

    def _full_size(
        self, template: Template, lengths: dict[Axis, int], others: Sequence[Axis], long: Axis | None
    ) -> Design | None:
        """The `others` are halved until the call and its pool are affordable, and after those the long one."""
        generator, most = self.generator, _MOST_OF_A_POOL
        roles = {axis: template.roles[axis] for axis in template.repeated}
        while large := taken(generator, template.recipe, lengths):
            largest = largest_value(generator.spec, generator.dtype, large.attrs, large.sizes)
            is_affordable = large.cost <= FULL_WORK and largest <= _MOST_OF_A_FULL_SIZE
            design = designed(generator, large, roles) if is_affordable else None
            able = [axis for axis in others if lengths[axis] > _FEW and not (design and axis in design.roles)]
            if design and design.pool.cost <= (_USUAL_POOL if able else most):
                return design
            if able:
                lengths[max(able, key=lengths.__getitem__)] //= 2
            elif long and lengths[long] > _HEAD:
                lengths[long], most = lengths[long] // 2, _USUAL_POOL
            else:
                break
        return None
