"""Input outside the contract, made by spoiling valid cases in one place."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from ...backends.calls import Call
from ...spec.dtypes import INDEX_DTYPES, dtype_of
from ...spec.program import walk
from .case import Case
from .edges import specials
from .generator import CaseGenerator
from .wish import Wish
from .wrapping import with_indices_wrapped

_SIZES = ((24, 2), (67, 1), (17_000, 2), (66_000, 2))
"""Elements, and the rank of the first operand."""
_LARGE_FROM = 4096
_OF_A_KIND = {False: 60, True: 8}
"""The most cases from one shape and one way of spoiling it, by whether the shape is large. Programs share them."""


@dataclass
class InvalidCase(Case):
    valid: Call = field(kw_only=True)
    reason: str = ""
    must_raise: bool = False
    wraps: bool = False
    """Then `valid` is the call that this one means."""

    @cached_property
    def elements(self) -> int:
        return max(x.size for x in self.inputs)

    @cached_property
    def call(self) -> Call:
        outside = {"invalid": self.reason, "must_raise": self.must_raise, "wraps": self.wraps}
        return replace(self.valid, operands=self.operands, **outside)


def invalid_cases(generator: CaseGenerator) -> Iterator[Case]:
    signature = generator.signature
    if generator.spec.forward:  # Its forward pass has refused such input already.
        return
    if len(signature.inputs) == 1 and not generator.dtype.is_integer:
        return
    dtypes = INDEX_DTYPES if signature.index_positions else INDEX_DTYPES[-1:]
    variants = generator.geometries.attributes.variants()
    sizes = _SIZES if generator.profile.longest else _SIZES[:-1]
    for elements, rank in sizes:
        with np.errstate(all="ignore"):
            wish = Wish(elements, rank=rank, is_regular=True, shortest=3)
            recipes = [(generator.plain(replace(wish, attrs=attrs)), each) for attrs, each in product(variants, dtypes)]
            plain = {"out": (), "out_in": None, "repeats": 1, "count": 1, "pattern": "random"}
            built = (generator.build(replace(x, index_dtype=dtype.name, **plain)) for x, dtype in recipes if x)
            valid = [case for case in built if case and all(x.size for x in case.inputs)]
            spoiled = [
                invalid
                for case, spoil in product(valid, (_mismatched, _bad_indices, _plausible_indices, _undefined))
                for invalid in islice(
                    _confirmed(generator, case, spoil), -(-_OF_A_KIND[case.elements > _LARGE_FROM] // len(valid))
                )
            ]
        yield from spoiled


def _confirmed(
    generator: CaseGenerator, valid: Case, spoil: Callable[[CaseGenerator, Case], Iterator[Case]]
) -> Iterator[Case]:
    """In random order, the spoiled cases that really are outside the contract."""
    spoiled = list(spoil(generator, valid))
    for case in (spoiled[at] for at in generator.rng.permutation(len(spoiled))):
        if generator.takes_shapes(case.inputs, case.attrs) and (violation := generator.violation(case)):
            given = case.spec, case.dtype, case.inputs, case.layouts, case.attrs, case.relaxations
            if meant := _wrapped(generator, valid, case):
                yield InvalidCase(*given, valid=meant.call, reason=violation[0], wraps=True)
            else:
                yield InvalidCase(*given, valid=valid.call, reason=violation[0], must_raise=violation[1])


def _wrapped(generator: CaseGenerator, valid: Case, spoiled: Case) -> Case | None:
    """The valid case that a spoiled one is, if negative indices count from the end."""
    if [x.shape for x in spoiled.inputs] != [x.shape for x in valid.inputs]:
        return None
    meant = replace(spoiled, inputs=tuple(with_indices_wrapped(generator.spec, valid.call.program, spoiled.inputs)))
    is_changed = any(x is not y and (x != y).any() for x, y in zip(meant.inputs, spoiled.inputs, strict=True))
    return meant if is_changed and generator.admits(meant) else None


def _mismatched(generator: CaseGenerator, case: Case) -> Iterator[Case]:
    """An axis gets longer or shorter, but never 1, which could broadcast."""
    for at, x in enumerate(case.inputs):
        for (axis, step), sign in product(enumerate(generator.limits.multiples(x.ndim)), (1, -1)):
            if min(x.shape[axis], length := x.shape[axis] + sign * step) > 1:
                yield case.with_input(at, x.take(np.arange(length) % x.shape[axis], axis))


def _is_shape(generator: CaseGenerator, position: int) -> bool:
    """A CSR's shape may be vast and still be valid."""
    return generator.signature.inputs[position].form == "tuple"


def _bad_indices(generator: CaseGenerator, case: Case) -> Iterator[Case]:
    lengths = {n for x in case.inputs for n in x.shape}
    for at in generator.signature.index_positions:
        x = case.inputs[at]
        extremes = {-1, -2, dtype_of(x).max, dtype_of(x).min, int(x.max()) + 1}
        # A check that stops early still sees the start.
        places = {x.size - 1} if case.elements > _LARGE_FROM else {0, x.size // 2, x.size - 1}
        for place in places:
            neighbours = {int(x.flat[place - 1]), int(x.flat[place]) - 1, int(x.flat[place]) + 1}
            most = int(x.flat[place]) + 1 if _is_shape(generator, at) else dtype_of(x).max
            for value in sorted(value for value in lengths | extremes | neighbours if value <= most):
                spoiled = x.copy()
                spoiled.flat[place] = value
                yield case.with_input(at, spoiled)


def _plausible_indices(generator: CaseGenerator, case: Case) -> Iterator[Case]:
    """What only one check finds: neighbours swapped, and an index that is right in its low 32 bits."""
    for at in generator.signature.index_positions:
        x = case.inputs[at]
        for place in {x.size // 2, x.size - 1}:
            swapped, wrapped = x.copy(), x.copy()
            swapped.flat[[place - 1, place]] = x.flat[[place, place - 1]]
            yield case.with_input(at, swapped)
            if x.itemsize == 8 and not _is_shape(generator, at):
                wrapped.flat[place] += 2**32
                yield case.with_input(at, wrapped)


def _undefined(generator: CaseGenerator, case: Case) -> Iterator[Case]:
    """Each pair of special integers, throughout the first and last data operands or only at their ends."""
    indices = generator.signature.index_positions
    data = [at for at, x in enumerate(case.inputs) if at not in indices and x.dtype == case.dtype.numpy]
    ops = case.spec.ops
    used = (ops[node.op] for node in walk(case.call.program.nodes) if node.op in ops)
    if not case.dtype.is_integer or not data or not any(op.domain.get(case.dtype) for op in used):
        return
    values = [value for value in specials(case.dtype).tolist() if value in (0, -1, -7, 1, case.dtype.min)]
    for pair, where in product(product(values, repeat=2), (slice(None), slice(-1, None))):
        spoiled = case
        for at, value in zip((data[0], data[-1]), pair, strict=True):
            x = case.inputs[at].copy()
            x.reshape(-1)[where] = value
            spoiled = spoiled.with_input(at, x)
        yield spoiled
