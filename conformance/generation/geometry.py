"""Draws the attributes and the shapes of a call, inside an op's signature and a kernel's declaration."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ...spec.dtypes import DType, Shape
from ...spec.formulas.functions import NEED_ROOM
from ...spec.formulas.operands import BATCH, Sizes, is_group, names_in
from ...spec.growth import cost_of_call, has_call, laws_of, peak, with_upstream
from ...spec.op import OpSpec, Setting
from ...spec.shapes import transposed
from ...spec.signature import Axis, expanded
from .attributes import Attributes
from .constraints import Constraint, constraints_of, repaired
from .draws import Draws, weighted
from .layouts import Sharing, SharingKind
from .lengths import drawn_lengths
from .limits import ANY_LENGTH, MOST_DECLARED, Lengths, Limits
from .settings import Settings
from .structures import has_values
from .wish import Place, Wish

Form = Literal["full", "vector", "scalar", "row", "column", "channel", "one", "thin"]
"""Which of a call's axes an operand has."""

_RANKS = weighted({1: 7, 2: 12, 3: 5, 4: 6, 0: 1, 5: 1, 6: 1})
_INDEX_RANKS = weighted({1: 11, 2: 3, 0: 1, 3: 2})
_FORMS: list[Form] = weighted({"scalar": 2, "row": 2, "column": 2, "channel": 2, "one": 1, "thin": 1})
_SHARING: tuple[SharingKind, ...] = ("same", "same", "consecutive", "transposed", "columns", "columns", "interleaved")
_TRIES = 12
_THRIFTY_TRIES = 3
"""That are too large, where short dimensions set the least size."""


class Geometry(NamedTuple):
    attrs: dict[str, Any]
    sizes: dict[str, Any]
    shapes: tuple[Shape, ...]
    forms: list[Form]
    sharing: Sharing | None
    cost: float
    setting: Setting | None = None


class Geometries:
    def __init__(self, spec: OpSpec, dtype: DType, limits: Limits) -> None:
        self.spec, self.dtype, self.limits, self.signature = spec, dtype, limits, spec.signature
        self.attributes = Attributes(spec, dtype, limits.kernel)
        self.groups = [name for name in self.signature.dimensions if is_group(name)]
        self.dimensions = [name for name in self.signature.dimensions if name not in spec.lengths]
        """Those that may be long."""
        self.settings = Settings(spec, dtype, limits, self.attributes)
        self.last_places: list[Place] = [(name, "last") for name in self.dimensions]
        self.places = list(self.last_places)
        for name in self.groups:
            self.places.extend([(name, "first"), (name, "middle")])
        self.owners = [self.signature.operands.index(x.part_of or x) for x in self.signature.inputs]
        """The position of each input's operand."""
        last = [x.dims[-1] for x in self.signature.operands if x.is_data and x.default is None]
        names = dict.fromkeys(name for dim in last for name in ([dim] if is_group(dim) else names_in(dim)))
        self.vector_places: list[Place] = [(name, "last") for name in names if name in self.dimensions]
        """The dimensions along which the operands' rows run."""
        self.sequence_places = self._sequences()
        """The other named ones that a call's work grows with, as `attention`'s does with its queries and keys."""
        self._last_axes = {x.dims[-1] for x in self.signature.operands if x.dims}
        self._floors: dict[str, float] = {}
        """By attributes: the least cost, where fixed lengths or a declaration rule out small cases."""
        self._is_defined: dict[Any, bool] = {}
        self._has_windows = spec.calls(["windows"])
        self._may_not_fit = bool(self.signature.shaped_attributes) or spec.calls(NEED_ROOM)

    def _sequences(self) -> list[Place]:
        """Of more than two, those that every operand has only count batches."""
        places = [place for place in self.last_places if place not in self.vector_places and not is_group(place[0])]
        operands = [{name for dim in x.dims for name in names_in(dim)} for x in self.signature.operands if x.is_data]
        own = [place for place in places if not all(place[0] in names for names in operands)]
        return own if len(places) > 2 and own[1:] else places

    def draw(self, draws: Draws, wish: Wish) -> Geometry | None:
        """The first try that is near the wished size, or else the cheapest."""
        setting = self.settings.draw(draws, wish)
        attrs, found = self.settings.attrs(draws, wish, setting), []
        for tries in range(9 * _TRIES if wish.exactly else _TRIES):
            if tries % _TRIES > _TRIES // 2 and not found:  # These attributes may not suit the wished shape.
                attrs = self.settings.attrs(draws, wish, setting := wish.setting)
            if geometry := self._attempt(draws, wish, dict(attrs), setting, is_thrifty=bool(found)):
                if geometry.cost <= 2.5 * max(wish.elements, 24, self._floors.get(repr(attrs), 0)) or wish.exactly:
                    return geometry
                if geometry.cost <= MOST_DECLARED:
                    found.append(geometry)
                if wish.kept or (self.spec.lengths and len(found) > _THRIFTY_TRIES):
                    break
        cheapest = min(found, key=lambda each: each.cost, default=None)
        if len(found) > 2 and cheapest and not (wish.pinned or wish.long):
            self._floors[repr(attrs)] = cheapest.cost
        return cheapest

    def _attempt(
        self, draws: Draws, wish: Wish, attrs: dict[str, Any], setting: Setting | None, is_thrifty: bool
    ) -> Geometry | None:
        """If it `is_thrifty`, after tries that were too large, the short dimensions are mostly at their shortest."""
        if (ranks := self._ranks(draws, wish)) is None:
            return None
        signature = self.signature
        axes = [list(expanded(operand.dims, ranks)) for operand in signature.operands]
        free = list(expanded(signature.dimensions, ranks))
        given = {_axis_at(place, ranks, draws): length for place, length in wish.pinned.items()} | dict(wish.kept)
        wanted = [_axis_at(place, ranks, draws) for place in wish.long]
        if not set(free).issuperset([*given, *wanted]):
            return None
        listed = self.settings.listed_lengths(wish, setting, given)
        if (short := self.settings.short_lengths(draws, listed, attrs, is_thrifty)) is None:
            return None
        given, wanted = given | short, [axis for axis in wanted if axis not in short]
        sharing, follows = (None, {}) if wish.is_regular else self._sharing(draws, wish, attrs, axes, free)
        if setting and setting.equal and not sharing:
            follows = {(name, 0): (other, 0) for name, other in setting.equal.items()}
            given = {axis: length for axis, length in given.items() if axis not in follows}
        forms: list[Form] = ["full"] * len(axes) if wish.is_regular else self._forms(draws, wish, ranks, sharing)
        lacking = set[Axis]()
        for operand, own, form in zip(signature.operands, axes, forms, strict=True):
            if form == "vector":
                lacking |= {(dim, 0) for dim in operand.dims if dim in signature.optional}
                own[:] = [axis for axis in own if axis[0] not in (BATCH, *signature.optional)]
        given |= dict.fromkeys(lacking, 1)
        long = wanted or self._long_axes(draws, [axis for axis in free if axis not in given], wish)
        is_loose = not (wish.is_regular or wish.exactly or wish.kept or wanted or follows or lacking)
        if len(free) > 1 and is_loose and draws.chance(0.2):
            pair = draws.some(long if long[1:] else [axis for axis in free if axis not in short], 2)
            follows = {pair[0]: pair[1]} if pair[1:] else {}
        if not given.keys().isdisjoint(follows):
            return None
        if free and wish.elements < 1000 and draws.chance(wish.oddness / 3):
            given[empty := draws.pick(free)] = 0
            given[follows.get(empty, empty)] = 0
        if wish.shortest and wanted:
            given = {axis: wish.shortest for axis in free if axis not in wanted} | given
        allowed, constraints = self.allowed(wish, axes, free, follows)
        allowed |= dict.fromkeys(lacking, Lengths(1, 1))
        given = {axis: allowed.get(axis, ANY_LENGTH).nearest(length) for axis, length in given.items()}
        laws = laws_of(self.spec, self.dtype, attrs)
        long = [follows.get(axis, axis) for axis in long]
        lengths = drawn_lengths(draws, free, long, given, follows, allowed, laws, wish.elements, wish.residue)
        sizes = {name: lengths.get((name, 0)) for name in signature.dimensions}
        sizes |= {group: tuple(lengths[group, at] for at in range(-rank, 0)) for group, rank in ranks.items()}
        sizes |= {source: ranks[group] for group, source in signature.rank_of if source not in signature.attributes}
        if not self.attributes.complete(draws, attrs, sizes, {**(setting.attrs if setting else {}), **wish.attrs}):
            return None
        allowed |= {axis: Lengths(lengths[axis], lengths[axis]) for axis in short}
        if constraints and not repaired(draws, constraints, sizes, attrs, allowed):
            return None
        shapes = self._shapes(draws, {**attrs, **sizes}, forms)
        if not self._is_valid(attrs, sizes, shapes, sharing, wish):
            return None
        shapes = tuple(with_upstream(self.spec, self.dtype, attrs, shapes))
        cost = 0 if self._has_windows else peak(laws, sizes)
        if self._has_windows or self.attributes.ranges:  # The laws were found before those attributes were drawn.
            cost = max(cost, cost_of_call(self.spec, self.dtype, attrs, shapes))
        return Geometry(attrs, sizes, shapes, forms, sharing, cost, setting)

    def _ranks(self, draws: Draws, wish: Wish) -> dict[str, int] | None:
        """Of each group. An operand's rank is drawn, and what its named dimensions leave goes to its groups."""
        signature, ranks = self.signature, {name: len(x) for name, x in wish.exactly.items() if name in self.groups}
        ranks = dict(wish.ranks) | ranks
        rank = len(wish.exactly[None]) if None in wish.exactly else wish.rank
        rank = rank if rank is None or wish.exactly or self.limits.takes_rank(rank) else None
        for at, operand in enumerate(signature.operands):
            if not (groups := [dim for dim in operand.dims if is_group(dim) and dim not in ranks]):
                continue
            taken = sum(ranks.get(dim, not is_group(dim)) for dim in operand.dims)
            if operand.below:
                left = draws.pick(_INDEX_RANKS)
            else:
                options = _RANKS
                if at in signature.ranked and not self.limits.are_free:
                    options = [*filter(self.limits.takes_rank, _RANKS), *(self.limits.kernel.ranks or ())]
                left, rank = max((draws.pick(options) if rank is None else rank) - taken, 0), None
            for group in groups[:-1]:
                is_coordinates = any(x.below == (group,) for x in signature.operands)
                if is_coordinates and not left:
                    return None
                ranks[group] = draws.pick(
                    (*range(is_coordinates, left + 1), left * draws.chance(0.5) or is_coordinates)
                )
                left -= ranks[group]
            ranks[groups[-1]] = left
        return ranks

    def _long_axes(self, draws: Draws, free: Sequence[Axis], wish: Wish) -> list[Axis]:
        """One, two, all but one or all. Kernels are mostly vectorized along a last axis, so that is likelier."""
        count = len(free) if wish.exactly else draws.pick((1, 1, 1, 2, 2, 2, 2, 3, len(free) - 1, len(free), len(free)))
        last = [axis for axis in free if axis[1] >= -1 and (axis[0] in self._last_axes or not axis[1])]
        return draws.some([*last, *free], max(count, 1))

    def has_same_shapes(self, attrs: Sizes, others: Sizes, sizes: Sizes) -> bool:
        """Whether a call with other attributes can have the same operands."""
        shapes, own = ([x.shape({**each, **sizes}) for x in self.signature.operands] for each in (attrs, others))
        domain = constraints_of({}, self.spec.size_domain.get(self.dtype, ()))
        is_inside = all(each.holds({**others, **sizes}) for each in domain)
        is_alike = shapes == own and self.written(attrs) == self.written(others)
        if not (is_alike and is_inside and self._has_call(others, sizes, own)):
            return False
        return len({tuple(with_upstream(self.spec, self.dtype, each, own)) for each in (attrs, others)}) == 1

    def written(self, attrs: Sizes) -> tuple[int, ...]:
        return self.spec.program_in(self.dtype, attrs).written

    def sharable(self, attrs: Sizes, kind: SharingKind) -> list[int]:
        """The positions of the inputs, all of one dtype, that may lie in one buffer in this way."""
        inputs = self.signature.inputs
        written = () if kind == "same" and self.signature.may_alias_written else self.written(attrs)
        able = [at for at, x in enumerate(inputs) if x.form == "tensor" and not (x.below or x.part_of or at in written)]
        able = [at for at in able if not (inputs[at].is_upstream or inputs[at].is_parameter)]
        if kind not in ("same", "consecutive"):
            able = [at for at in able if not self.limits.is_contiguous(inputs[at].name)]
        able = [at for at in able if not inputs[at].holds and inputs[at].name not in self.limits.kernel.without]
        dtypes = [inputs[at].dtype for at in able]
        return [at for at in able if inputs[at].dtype == max(dtypes, key=dtypes.count)]

    def may_share(self, sharing: Sharing, shapes: Sequence[Shape]) -> bool:
        first, *others = (shapes[self.owners[at]] for at in sharing.positions)
        if sharing.kind == "transposed":
            return len(first) > 1 and others == [transposed(first)]
        return sharing.kind == "consecutive" or set(others) == {first}

    def _sharing(
        self, draws: Draws, wish: Wish, attrs: Sizes, axes: Sequence[Sequence[Axis]], free: Sequence[Axis]
    ) -> tuple[Sharing | None, dict[Axis, Axis]]:
        """With the axes that it makes equal, each to the one that it follows."""
        if len(axes) < 2 or wish.exactly or not draws.chance(0.08 + wish.oddness / 5):
            return None, {}
        kind = draws.pick(_SHARING)
        chosen = sorted(draws.some(self.sharable(attrs, kind), 2 if kind == "transposed" else draws.pick((2, 2, 16))))
        if len(chosen) < 2:
            return None, {}
        if kind == "consecutive":
            return Sharing(kind, tuple(chosen)), {}
        first, *others = (axes[self.owners[at]] for at in chosen)
        follows: dict[Axis, Axis] = {}
        for own in others:
            if len(own) != len(first) or len(own) < {"same": 0, "transposed": 2}.get(kind, 1):
                return None, {}
            for pair in zip(transposed(own) if kind == "transposed" else own, first, strict=True):
                axis, leader = (follows.get(each, each) for each in pair)
                if axis != leader and axis in free and leader in free:
                    follows = {k: leader if v == axis else v for k, v in follows.items()} | {axis: leader}
        return Sharing(kind, tuple(chosen)), follows

    def _forms(self, draws: Draws, wish: Wish, ranks: Mapping[str, int], sharing: Sharing | None) -> list[Form]:
        """How each operand broadcasts. One has all of the axes."""
        signature = self.signature
        forms: list[Form] = ["full"] * len(signature.operands)
        able = [at for at in signature.broadcasting or signature.scalars if not sharing or at not in sharing.positions]
        if signature.optional and not sharing and draws.chance(0.1):
            vectors = draws.some(able, 1 if ranks[BATCH] else draws.pick((1, 1, 2)))
            return ["vector" if at in vectors else "full" for at in range(len(forms))]
        if not able or not ranks[BATCH] or not draws.chance(0.45):
            return forms
        main = draws.pick(able) if signature.broadcasting and not wish.exactly and draws.chance(0.4) else 0
        options: list[Form] = _FORMS if signature.broadcasting else ["scalar"]
        form = draws.pick(options)
        for at in able:
            if at != main:
                forms[at] = form if draws.chance(0.7) else draws.pick(("full", *options))
        if signature.broadcasting and not wish.exactly and forms.count("row") == 1 and draws.chance(0.3):
            forms[main] = "column" if main in able else "full"
        return forms

    def allowed(
        self, wish: Wish, axes: Sequence[Sequence[Axis]], free: Sequence[Axis], follows: Mapping[Axis, Axis]
    ) -> tuple[dict[Axis, Lengths], list[Constraint]]:
        """The lengths of each free axis, and what must hold of several together."""
        limits = [(axis, self.limits.dims[axis[0]]) for axis in free if axis[0] in self.limits.dims]
        limits += ((axis, Lengths(wish.shortest)) for axis in free if wish.shortest)
        limits += self.limits.of_axes(self.signature, axes)
        for name, shape in wish.exactly.items():
            own = next((x for x in axes if x), []) if name is None else [axis for axis in free if axis[0] == name]
            limits += ((axis, Lengths(n, n, listed=(n,))) for axis, n in zip(own, shape, strict=False))
        allowed: dict[Axis, Lengths] = {}
        for axis, lengths in limits:
            axis = follows.get(axis, axis)
            allowed[axis] = allowed.get(axis, ANY_LENGTH).both(lengths)
        compound = {axis[0]: lengths for axis, lengths in allowed.items() if axis not in free}
        return allowed, constraints_of(compound, self.spec.size_domain.get(self.dtype, ()))

    def _shapes(self, draws: Draws, sizes: Sizes, forms: Sequence[Form]) -> tuple[Shape, ...]:
        shapes = []
        for operand, form in zip(self.signature.operands, forms, strict=True):
            if form == "vector":
                shapes.append(tuple(sizes[dim] for dim in operand.dims if dim not in (BATCH, *self.signature.optional)))
            else:
                own = sizes if form == "full" else {**sizes, BATCH: _BROADCAST[form](draws, sizes[BATCH])}
                shapes.append(operand.shape(own))
        return tuple(shapes)

    def _is_valid(
        self, attrs: Sizes, sizes: Sizes, shapes: Sequence[Shape], sharing: Sharing | None, wish: Wish
    ) -> bool:
        signature, known = self.signature, {**attrs, **sizes}
        if any(n < 0 for shape in shapes for n in shape) or not self.limits.takes(signature, shapes, attrs):
            return False
        for operand, shape in zip(signature.operands, shapes, strict=True):
            if operand.below and not has_values(operand, shape, known):
                return False
        if sharing and not self.may_share(sharing, shapes):
            return False
        found = {None: next(filter(None, shapes), ()), **sizes}
        if any(found.get(name) not in (shape, *shape[: len(shape) == 1]) for name, shape in wish.exactly.items()):
            return False
        return self._has_call(attrs, sizes, shapes)

    def _has_call(self, attrs: Sizes, sizes: Sizes, shapes: Sequence[Shape]) -> bool:
        """What holds for a prime in place of each length past 1 is taken to hold for any, which saves most checks."""
        if self._may_not_fit:
            return has_call(self.spec, self.dtype, attrs, shapes)
        key = repr(attrs), tuple(tuple(min(n, 2) if n < 1 or self.spec.combine else 2 for n in x) for x in shapes)
        if key not in self._is_defined:
            primes = {k: tuple(map(_prime, n)) if is_group(k) else _prime(n) for k, n in sizes.items()}
            stand_ins = [operand.shape({**attrs, **primes}) for operand in self.signature.operands]
            is_rule = self.signature.broadcasting or self.signature.rank_of
            self._is_defined[key] = has_call(self.spec, self.dtype, attrs, shapes if is_rule else stand_ins)
        return self._is_defined[key] or has_call(self.spec, self.dtype, attrs, shapes)


def _prime(length: int) -> int:
    return length if length < 2 else 7


def _axis_at(place: Place, ranks: Mapping[str, int], draws: Draws) -> Axis:
    """One that is in no shape if the group's rank is too low for the place."""
    name, where = place
    if not is_group(name):
        return name, 0
    options = {"last": [-1], "first": [-ranks[name]] if ranks[name] > 1 else [], "middle": range(1 - ranks[name], -1)}
    return name, draws.pick(options[where] or [1])


def _channel(draws: Draws, shape: Shape) -> Shape:
    """A value for each position along one axis: most often the second, as in a batch of images."""
    axis = draws.pick((min(1, len(shape) - 1), *range(len(shape)))) if draws.chance(0.6) else min(1, len(shape) - 1)
    leading = (1,) * axis if draws.chance(0.35) else ()
    return (*leading, shape[axis], *(1,) * (len(shape) - axis - 1))


_BROADCAST: dict[Form, Callable[[Draws, Shape], Shape]] = {
    "scalar": lambda _, shape: (),
    "one": lambda draws, shape: (1,) * draws.pick((1, len(shape))),
    "row": lambda draws, shape: (1,) * (len(shape) - 1) + shape[-1:] if draws.chance(0.3) else shape[-1:],
    "column": lambda _, shape: (*shape[:-1], 1),
    "channel": _channel,
    "thin": lambda draws, shape: tuple(draws.pick((n, 1)) for n in shape)[draws.pick((0, 0, 1)) :],
}
