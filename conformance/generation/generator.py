"""The cases of one kernel in one cell, for any op: its recipes, and how each is built."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from random import Random
from typing import Any, TypeVar

import numpy as np

from ...backends.calls import Call
from ...backends.instrumentation.memory import POISONS, c_strides
from ...backends.protocol import Kernel
from ...backends.worker.client import TracedExample
from ...oracle.classes import has_rounding_noise
from ...oracle.evaluation import case_mode
from ...oracle.intervals.bounds import Invalid, Unjudged
from ...spec.dtypes import DTYPES, Array, DType
from ...spec.errors import SpecError, UsageError
from ...spec.growth import with_upstream
from ...spec.op import OpSpec, WorkedExample
from .calling import EvaluatedCall
from .case import Case, Recipe
from .covering import CoveringArray
from .domain import Condition, conditions_of, into_domain, is_inside_domain
from .draws import Draws
from .factors import Factors
from .filling import OperandFiller
from .finite import into_normal_range
from .geometry import Geometries
from .layouts import repeated_axes
from .limits import Limits, check_size
from .profiles import PROFILES, Profile
from .rows import covering_array
from .sampling import PLAINEST, Distribution, seeded_rng
from .structures import as_promised
from .tables import Tables
from .wish import Wish

_FALLBACKS: tuple[Distribution, ...] = ("steps", PLAINEST)
"""For when the drawn values leave a program undefined."""
_MOST_UNFORESEEN = 1 << 24
"""Elements of a value whose length comes from an operand's values, which no shape foretells."""
_CALLS_OF_A_RANDOM_PROGRAM = 8
_SHARED: dict[Any, Any] = {}
"""The latest ones. Ops of one signature share their covering array, in every dtype."""
_MOST_SHARED = 48
T = TypeVar("T")


class CaseGenerator:
    def __init__(
        self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: str, seed: int, traced: TracedExample | None = None
    ) -> None:
        """`traced` is what a reference was traced on. Raises UsageError for a declaration that does not suit the op."""
        self.traced = traced
        self.spec, self.dtype, self.kernel, self.profile = spec, dtype, kernel, PROFILES[profile]
        self.signature, self.limits, self.run_seed = spec.signature, Limits(kernel), seed
        self.limits.check(self.signature)
        if kernel.dims or not spec.is_builtin:
            check_size(spec, dtype, kernel.attrs, self.limits.dims, kernel.name)
        # The modes share their random programs, so that a backend can share what it compiles for them.
        mode = "" if spec.is_random else case_mode(spec, kernel.mode)
        self.seed = int.from_bytes(hashlib.sha256(f"{seed} {spec.name} {dtype} {mode}".encode()).digest()[:8])
        self.rng, self.draws = seeded_rng(self.seed, 0), Draws(Random(self.seed).random)
        self.geometries = Geometries(spec, dtype, self.limits)
        self.factors, self.filler = Factors(self.geometries), OperandFiller(self.geometries, self.seed)
        self.tables = Tables(self.geometries, self.filler.sampler, self.rng, self.profile.share**0.5 * spec.effort)
        self.choices = self.geometries.attributes.choices()
        self.made = self.unmade = 0
        """Valid cases so far, and recipes inside the declaration for which no valid values were found."""
        self._conditions: dict[str, list[Condition]] = {}

    @cached_property
    def has_noise(self) -> bool:
        return has_rounding_noise(self.spec, self.dtype)

    def shared(self, make: Callable[[Factors, Profile, int], T]) -> T:
        """What `make` gives is kept for the other cells whose shapes are drawn in the same way."""
        spec, attributes = self.spec, self.geometries.attributes
        declared = replace(
            self.kernel, op="", name="", mode="", arrays="", dtypes=None, allows=(), ulp={}, abs_error=None
        )
        domain = [each.text for each in spec.size_domain.get(self.dtype, ())]
        needs_terms = [bool(spec.too_few_terms((n,), {"correction": 1})) for n in (0, 1)]
        of_spec = spec.in_place, spec.has_rows, needs_terms, domain, attributes.options, attributes.ranges
        key = make, spec.formula, self.signature, repr((of_spec, declared)), self.profile, self.run_seed
        if key not in _SHARED:  # With factors of its own, so that it depends on nothing that was drawn before.
            _SHARED[key] = make(Factors(Geometries(spec, self.dtype, self.limits)), self.profile, self.run_seed)
        _SHARED[key] = _SHARED.pop(key)
        if len(_SHARED) > _MOST_SHARED:
            del _SHARED[next(iter(_SHARED))]
        return _SHARED[key]

    @cached_property
    def array(self) -> CoveringArray:
        return self.shared(covering_array)

    def plain(self, wish: Wish) -> Recipe | None:
        """One recipe that is in no covering array."""
        found = self.factors.draw(self.draws, wish)
        return found and found[0]

    def calls_of(self, recipe: Recipe) -> Iterator[Recipe]:
        """A drawn recipe's: one shape with new values, which shows a stale cache, and for a new program some more."""
        yield from (replace(recipe, repetition=n) for n in range(1 if self.spec.is_random else 3))
        if self.spec.is_random:
            rng = seeded_rng(self.seed, 6, recipe.seed or 0)
            tables, draws = Tables(self.geometries, self.filler.sampler, rng, 0), Draws(rng.random)
            wishes = (Wish(20 * 2**n, 0.25 * (n % 3)) for n in range(_CALLS_OF_A_RANDOM_PROGRAM))
            rows = [found[0] for wish in wishes if (found := self.factors.draw(draws, wish))]
            usual = self.choices[0]
            for number, each in enumerate([*tables.scalars(usual, 0), next(tables.combinations(usual), recipe), *rows]):
                count = (1, 0, -1, 2)[number % 4]
                yield replace(each, attrs=recipe.attrs, count=count, seed=recipe.seed or 0, repetition=number + 1)

    def example(self, example: WorkedExample) -> Case:
        layouts = ((),) * len(example.inputs)
        return Case(self.spec, self.dtype, example.inputs, layouts, example.attrs, self.kernel.relaxations)

    def build(self, recipe: Recipe) -> Case | None:
        """None if no values were found for which the op is defined."""
        rng = self.rng if recipe.seed is None else seeded_rng(self.seed, 4, recipe.seed, recipe.repetition)
        for attempt in range(1 + len(_FALLBACKS)):
            if attempt:
                recipe = replace(
                    recipe, values=(_FALLBACKS[attempt - 1],) * len(recipe.values), specials=(), tests_noise=False
                )
            try:
                if (case := self.filled(recipe, rng)) and case.call:
                    return case
            except Unjudged as error:
                if isinstance(error, Invalid) and error.must_raise:
                    return None  # The op has no such call, as there is no first element of an empty array.
        self.unmade += 1
        return None

    def filled(self, recipe: Recipe, rng: np.random.Generator) -> Case | None:
        """Inside the domain, but not yet shown to the oracle."""
        spec, program = self.spec, self.spec.program_in(self.dtype, recipe.attrs, DTYPES[recipe.index_dtype])
        inputs = tuple(self.filler.inputs(recipe, program, rng))
        layouts, sharing, repeats = recipe.layouts or ((),) * len(inputs), recipe.sharing, recipe.repeats
        if (conditions := self._conditions.get(program.text)) is None:
            conditions = self._conditions[program.text] = conditions_of(spec, self.dtype, program)
        if written := program.written:  # The recipe may have been drawn for a program that writes others.
            layouts = tuple(() if at in written and repeated_axes(x, 1) else x for at, x in enumerate(layouts))
            if sharing and not (self.signature.may_alias_written or set(written).isdisjoint(sharing.positions)):
                sharing = None
        limited = {name for each in spec.domain[self.dtype] for name in each.operands} if repeats > 1 else set()
        if not written or not limited.isdisjoint(spec.inputs[at] for at in written):
            repeats = 1  # A variable that the domain limits could leave it in the first call.
        given = spec, self.dtype, inputs, layouts, recipe.attrs, self.kernel.relaxations, recipe.scalar, sharing
        poison, most = int(rng.random() * len(POISONS)), max(_MOST_UNFORESEEN, 2 * recipe.cost)
        mended = into_normal_range if self.kernel.relaxations.is_finite else into_domain
        case = Case(*given, recipe.out, recipe.out_in, poison, repeats, most, recipe.tests_noise, recipe.stretch)
        if (case := mended(case.settled(), conditions)) is None:
            return None
        for at, operand in enumerate(self.signature.inputs):
            if operand.holds and not operand.below:  # Mending the values may have changed their order.
                case = case.with_input(at, as_promised(operand, case.inputs[at], {}))
        return case if self.lacks_as_declared(case.inputs) else None

    def lacks_as_declared(self, inputs: Sequence[Array]) -> bool:
        """Whether each operand that the kernel lacks holds its default."""
        pairs = zip(self.signature.inputs, inputs, strict=True)
        return all(np.all(x == operand.default) for operand, x in pairs if operand.name in self.kernel.without)

    def takes(self, call: Call) -> bool:
        """Whether a call is inside the kernel's declaration. A saved one may be older than that."""
        attrs, kinds = call.program.attributes, self.kernel.out
        layouts = zip(call.operands, self.factors.is_strided, strict=True)
        if call.stretch:
            takes_shapes = self.limits.takes(self.signature, [x.shape for x in call.stretch.operands], attrs)
        else:
            takes_shapes = self.takes_shapes([x.values for x in call.operands], attrs)
        return (
            takes_shapes
            and all(x.strides == c_strides(x.values.shape) or is_strided for x, is_strided in layouts)
            and all(attrs[name] == value for name, value in self.kernel.attrs.items())
            and self.lacks_as_declared([x.values for x in call.operands])
            and all(out.same_as is None or "aliased" in kinds for out in call.outs)
            and (not call.outs or "strided" in kinds or any(out.same_as is not None for out in call.outs))
            and not (isinstance(call, EvaluatedCall) and call.is_left_out)
        )

    def takes_shapes(self, inputs: list[Array] | tuple[Array, ...], attrs: Mapping[str, Any]) -> bool:
        return self.limits.takes(self.signature, self.signature.operand_shapes(inputs), attrs)

    def admits(self, case: Case) -> bool:
        """Whether a case that was not built from a recipe is valid, and inside the kernel's declaration."""
        try:
            shapes = tuple(x.shape for x in case.inputs)
            if with_upstream(self.spec, self.dtype, case.attrs, shapes) != shapes:
                return False
            case.evaluation.check()
            is_valid = self.signature.as_declared(case.inputs, case.attrs) and is_inside_domain(case)
            is_valid = is_valid and not self.spec.size_problem(self.dtype, case.inputs, case.attrs)
            return is_valid and self.takes(case.call)
        except UsageError:
            return False

    def violation(self, case: Case) -> tuple[str, bool] | None:
        """Why a case is outside the contract, and whether a kernel must raise for it."""
        try:
            if not self.spec.is_random:  # A compiler may drop dead code, and with it the error that it would raise.
                case.evaluation.check()
        except (Unjudged, SpecError) as error:  # A spoiled operand that sets a length may make a value too large.
            return (str(error), error.must_raise) if isinstance(error, Invalid) else None
        return None

    def largest_lengths(self, recipes: list[Recipe]) -> dict[str, int]:
        """Of each dimension, among the recipes that have elements."""
        sizes = [recipe.sizes for recipe in recipes if all(map(prod, recipe.shapes))]
        found = {name: [each[name] for each in sizes] for name in self.signature.dimensions}
        return {
            k: max((max(n, default=1) if isinstance(n, tuple) else n for n in x), default=0) for k, x in found.items()
        }
