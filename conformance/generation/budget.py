"""Keeps a cell to the compilations that its kernel declares, and says what those covered.

A compilation is a program with its operands' shapes and strides. Cases that share one differ only in their values.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, prod

import numpy as np

from ...backends.instrumentation.memory import c_strides
from ...spec.dtypes import Array, Shape, dtype_of
from .case import Case, Recipe
from .edges import edges, specials
from .generator import CaseGenerator

TRAITS = ("value tables", "large", "scalar", "broadcast", "strided", "NaN among many", "empty", "0-d", "aliased")
"""What a budget is spent on, in order."""
_LARGE_FROM = (1 << 16) + 1
_PACKED_LENGTH = 4099


class _Packed(Case):
    """Holds the values of many cases of an elementwise op, so that they all need only one compilation."""


@dataclass
class _Compilation:
    variant: str
    place: int
    """How many of its variant's compilations come before it."""
    cases: int = 0
    offers: set[Hashable] = field(default_factory=set)


def _signature(case: Case) -> Hashable:
    return case.call.program.text, *((x.values.shape, x.strides, x.same_as) for x in case.operands)


def _variant(case: Case) -> str:
    """The attributes of a reduction make too many programs for each to get a compilation."""
    return repr(sorted(case.attrs.items())) if case.spec.formula or case.spec.is_elementwise else ""


def _is_table(values: Array) -> bool:
    dtype = dtype_of(values)
    if not specials(dtype).size ** 2 <= values.size < _LARGE_FROM or dtype.kind == "bool":
        return False
    bits, known = (np.ascontiguousarray(x).reshape(-1).view(dtype.unsigned) for x in (values, edges(dtype)))
    return bool(np.isin(bits[:16], known).all() and np.isin(bits, known).all() and np.unique(bits).size > 4)


def _has_nan_among_many(values: Array) -> bool:
    return values.size >= _PACKED_LENGTH and dtype_of(values).is_inexact and bool((values != values).any())


def _traits(case: Case) -> set[str]:
    shapes = {x.shape for x in case.inputs}
    is_elementwise = case.spec.is_elementwise
    found = (
        isinstance(case, _Packed) if is_elementwise else any(_is_table(x) for x in case.inputs[:1]),
        case.elements >= _LARGE_FROM,
        any(given.scalar for given in case.call.program.inputs),
        is_elementwise and len(shapes - {()}) > 1,
        any(x.values.size > 1 and x.strides != c_strides(x.values.shape) for x in case.operands),
        _has_nan_among_many(case.inputs[0]),
        any(0 in shape for shape in shapes),
        () in shapes and case.scalar is None and (is_elementwise or len(shapes) == 1),
        case.aliased,
    )
    return {trait for trait, is_found in zip(TRAITS, found, strict=True) if is_found}


def _attribute_forms(case: Case) -> Iterator[Hashable]:
    """A number stands for all of its sign, and a tuple for all that are empty, single or longer."""
    for name, value in case.attrs.items():
        if isinstance(value, tuple):
            yield name, "tuple", min(len(value), 2)
        else:
            yield (name, "number", np.sign(value)) if type(value) in (int, float) else (name, value)


def _packed(generator: CaseGenerator, cases: Sequence[Case]) -> Iterator[Case]:
    shape = generator.limits.fit((_PACKED_LENGTH,))
    by_variant: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if case.elements < _LARGE_FROM and prod(case.shape):
            by_variant[_variant(case)].append(case)
    for alike in by_variant.values() if shape else ():
        rows = zip(*(np.broadcast_arrays(*case.inputs) for case in alike), strict=True)
        columns = [np.concatenate([x.reshape(-1) for x in column]) for column in rows]
        size = prod(shape or ())
        for start in range(0, columns[0].size, size):
            inputs = tuple(x.take(range(start, start + size), mode="wrap").reshape(shape) for x in columns)
            yield _Packed(generator.spec, generator.dtype, inputs, ((),) * generator.arity, alike[0].attrs)


def _chosen(found: dict[Hashable, _Compilation], budget: int) -> set[Hashable]:
    """The best one for each wish in turn, then those with the most cases."""
    ranked = sorted(found, key=lambda key: (-found[key].cases, found[key].place))
    variants = list(dict.fromkeys(each.variant for each in found.values()))
    # Sorted, because the order of a set differs between processes.
    forms = sorted({offer for each in found.values() for offer in each.offers if isinstance(offer, tuple)}, key=repr)
    wishes = [(variant, TRAITS[0]) for variant in variants] + [(variant, None) for variant in variants]
    wishes += [(None, offer) for offer in (*TRAITS, *forms)]
    chosen: list[Hashable] = []
    for variant, offer in wishes:
        granting = [
            key for key in ranked if variant in (None, found[key].variant) and offer in (None, *found[key].offers)
        ]
        if granting and set(chosen).isdisjoint(granting):
            # The plainest, since a fast path for one trait is often skipped when another comes with it.
            chosen.append(min(granting, key=lambda key: len(found[key].offers.intersection(TRAITS[1:]))))
    return set(list(dict.fromkeys([*chosen, *ranked]))[:budget])


def within_budget(
    generator: CaseGenerator, drawn: Iterable[tuple[Case, Recipe | None]], asked: Sequence[Shape]
) -> Iterable[tuple[Case, Recipe | None]]:
    """The cases of the chosen compilations, and any with a shape that the user `asked` for."""
    if generator.kernel.compilations is None:
        return drawn
    # Copies, without the accepted sets that a formula's cases have cached.
    held = [(replace(case), recipe, _signature(case), _traits(case)) for case, recipe in drawn]
    if generator.spec.is_elementwise:
        held[:0] = [(x, None, _signature(x), _traits(x)) for x in _packed(generator, [case for case, *_ in held])]
    found: dict[Hashable, _Compilation] = {}
    places: Counter[str] = Counter()
    for case, _, signature, traits in held:
        if signature not in found:
            found[signature] = _Compilation(variant := _variant(case), places[variant])
            places[variant] += 1
        found[signature].cases += 1
        found[signature].offers.update(traits, _attribute_forms(case))
    chosen = _chosen(found, ceil(generator.kernel.compilations * generator.profile.compilations))
    kept = [
        (case, recipe)
        for case, recipe, signature, _ in held
        if signature in chosen or any(x.shape in asked for x in case.inputs)
    ]
    # A budget may leave mostly loose cases. Their twins compile nothing.
    return kept + [(twin, None) for case, _ in kept for twin in generator.admitted_twins(case)]


class Coverage:
    """What the cases that a kernel ran, and did not decline, come to."""

    def __init__(self) -> None:
        self._signatures: set[Hashable] = set()
        self._traits: set[str] = set()

    def add(self, case: Case) -> None:
        if not case.call.invalid:
            self._signatures.add(_signature(case))
            self._traits |= _traits(case)

    @property
    def compilations(self) -> int:
        return len(self._signatures)

    def joined(self, others: Iterable[str]) -> list[str]:
        """Its traits, and those that the cell's other kernels covered."""
        return [trait for trait in TRAITS if trait in {*self._traits, *others}]
