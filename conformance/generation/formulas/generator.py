"""Cases for a formula."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import cycle, product
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ....backends.instrumentation.memory import POISONS
from ....backends.protocol import Kernel
from ....oracle.intervals.bounds import Invalid, Unjudged
from ....spec.dtypes import DTYPES, INDEX_DTYPES, Array, DType, Shape, dtype_of
from ....spec.errors import UsageError
from ....spec.formulas.formula import VARIANT
from ....spec.formulas.operands import BATCH, INDEX, Sizes, names_in
from ....spec.formulas.shapes import as_declared, shown_by
from ....spec.op import OpSpec, WorkedExample
from ..case import Case, Recipe
from ..generator import BULKY_FROM, CaseGenerator, Pick
from ..layouts import CONTIGUOUS_TRAITS, REPEATING_TRAITS, Layout
from ..limits import with_rank
from ..profiles import Profile
from ..sampling import DISTRIBUTIONS
from . import battery, cutting, sizes
from .case import ProgramCase, ProgramRecipe, formula_of
from .growth import affordable, check_size, most_elements, peak
from .lengths import Lengths
from .terms import TERM_DISTRIBUTIONS, ExactTerms
from .values import OperandSampler, in_domain, outside_domain

_FALLBACKS = ("steps", "needles", "one_to_two")
"""For when the chosen values leave a program undefined, or its results too loose to prove anything."""
_HEAVY_FROM = 256
"""Result elements from which a case must be mostly decisive."""
_SAFE_LEAD = 1 << 16
_MOST_ASKED = 1 << 26
_WORKING_BYTES = 120
"""For each element of the largest value. A formula with an elementary function takes half as much again."""


class ProgramCaseGenerator(CaseGenerator):
    def __init__(self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: Profile, seed: int) -> None:
        self.formula = formula_of(spec)
        self.is_full = spec.effort * profile.rounds >= 1
        """Whether it gets the whole of each sweep, and the largest sizes."""
        if not self.is_full:
            profile = replace(profile, share=profile.share * spec.effort, recipes=-(-profile.recipes // 4), longest=())
        super().__init__(spec, dtype, kernel, profile, seed)
        self.operand_sampler = OperandSampler(spec, dtype, seed)
        self.sizes = Lengths(self.formula, self)
        chosen = self.formula.variants(dtype, {**spec.defaults, **kernel.attrs})
        chosen = [each for each in chosen if each.get(VARIANT) == kernel.attrs.get(VARIANT, each.get(VARIANT))]
        if not spec.is_builtin:
            check_size(spec, dtype, kernel.attrs)
        programs = [self.formula.program(dtype, attrs) for attrs in chosen]
        self.has_sums = any(map(self.formula.sums, programs))
        self.is_smooth = any(map(self.formula.is_smooth, programs))
        self._has_loose_rows = (
            kernel.mode == "low_precision" and self.is_smooth and self.has_sums and bool(self.sizes.names)
        )
        """A float16 accumulator leaves long rows indecisive on any data."""
        self.telling_distribution = "peaks" if self.is_smooth else "balanced"
        """Data in which a sum that lacks a term is wrong."""
        self.variants = [{key: value for key, value in attrs.items() if key == VARIANT} for attrs in chosen]
        """Each as the attributes that choose it."""
        self._turns = cycle(self.variants)
        self._lead = 0
        """By how many elements the battery's decisive results are ahead of the others."""

    @property
    def usual(self) -> dict[str, Any]:
        """The default attributes, with the variant whose turn it is."""
        return self.spec.defaults | next(self._turns, {})

    def attribute_choices(self) -> list[Mapping[str, Any]]:
        choices = super().attribute_choices()
        return [attrs for attrs in choices if VARIANT not in attrs or {VARIANT: attrs[VARIANT]} in self.variants]

    @cached_property
    def _terms(self) -> ExactTerms:
        return ExactTerms(self.operand_sampler, self.sizes.names, self.seed)

    def recipe(self, lengths: Sizes, *fills: str | Array, **more: Any) -> ProgramRecipe:
        if self.is_smooth:
            fills = tuple("normal" if isinstance(fill, str) and fill == "ordinary" else fill for fill in fills)
        return ProgramRecipe((), fills, sizes=lengths, **more)

    def battery(self) -> Iterator[Recipe]:
        for variant in self.variants:
            yield from (replace(recipe, attrs=variant) for recipe in battery.every_program(self))
        yield from battery.sweeps(self)

    def recipes(self) -> Iterator[Recipe]:
        yield from battery.flat_rows(self)
        for recipe in self._every_term_counting(super().recipes()):
            yield recipe
            if self._has_loose_rows and self._lead < _SAFE_LEAD:  # As much again is tried in short rows.
                lengths = self.sizes.spread((2 * _SAFE_LEAD - self._lead) // 6, but={self.sizes.names[0]: 8})
                yield self.recipe(lengths, "ordinary", attrs=self.usual)

    def expanded(self, recipe: Recipe) -> Iterator[Recipe]:
        return self._every_term_counting(super().expanded(recipe))

    def _every_term_counting(self, recipes: Iterator[Recipe]) -> Iterator[Recipe]:
        """Follows the first recipe of each size with data in which a sum that lacks any one term is wrong."""
        seen = set()
        for recipe in recipes:
            assert isinstance(recipe, ProgramRecipe)
            yield recipe
            size = tuple(prod(n) if name == BATCH else n for name, n in sorted(recipe.sizes.items()))
            repeats = any(trait in REPEATING_TRAITS for layout in recipe.layouts for trait in layout)
            is_exact = isinstance(recipe.fills[0], str) and recipe.fills[0] == self.telling_distribution and not repeats
            if self.has_sums and self.is_full and size not in seen and not is_exact:
                layouts = () if repeats else recipe.layouts
                yield replace(recipe, fills=(self.telling_distribution,), plant=None, aliased=False, layouts=layouts)
            seen.add(size)

    def draw(self, pick: Pick, most: int) -> Recipe:
        is_bulky = most > BULKY_FROM
        lengths = self.sizes.drawn(pick, most) if self.is_full or not is_bulky else self.sizes.spread(most // 8)
        telling = () if not self.has_sums else ("peaks", "level") if self.is_smooth else TERM_DISTRIBUTIONS
        distributions = ("small", "ordinary", *telling, *battery.OWN_DISTRIBUTIONS, *DISTRIBUTIONS)
        distribution, layouts = (
            pick(distributions[:4] if is_bulky else distributions),
            tuple(self.draw_layout(pick) for _ in range(self.arity)),
        )
        return self.recipe(lengths, distribution, layouts=layouts, attrs=pick(self.variants or [{}]))

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        operand = next((each for each in self.formula.operands if each.dims), None)
        if operand and (BATCH not in operand.dims or len(shape) >= len(operand.dims) - 1):
            shape = shape if BATCH in operand.dims else with_rank(shape, len(operand.dims))
            lengths = self.sizes.small() | shown_by(operand, shape, self.formula.dimensions)
            more = {"layouts": (layout,) * self.arity, "count": 1, "pattern": 0}
            for distribution, variant in product(
                ("ordinary", self.telling_distribution if self.has_sums else "mixed"), self.variants
            ):
                yield self.recipe(lengths, distribution, attrs=variant, **more)

    def like_real_calls(self, shape: Shape) -> Iterator[Recipe]:
        return (replace(recipe, is_asked_for=True) for recipe in self.of_shape(shape))

    def keeps(self, recipe: Recipe, shape: Shape) -> bool:
        assert isinstance(recipe, ProgramRecipe)
        attrs = {**self.spec.defaults, **recipe.attrs, **self.kernel.attrs}
        lengths = sizes.fitted(self.formula, self.limits, recipe.sizes, attrs, any_size=True)
        operand = next(each for each in self.formula.operands if each.dims)
        if lengths is None or operand.shape({**attrs, **lengths}) != shape:
            return False
        if (largest := peak(self.spec, lengths, attrs)) > _MOST_ASKED:
            asked = f"with the shape {shape}, {self.spec.name} has values of {largest:,.0f} elements"
            raise UsageError(f"{asked}, past the limit of {_MOST_ASKED:,} for a formula")
        return True

    def bytes_for(self, recipe: Recipe) -> float:
        assert isinstance(recipe, ProgramRecipe)
        return _WORKING_BYTES * peak(self.spec, recipe.sizes, self.kernel.attrs)

    def example(self, example: WorkedExample) -> ProgramCase:
        return ProgramCase(
            self.spec, self.dtype, example.inputs, ((),) * self.arity, example.attrs, relaxations=self.relaxations
        )

    def further_calls(self, case: Case) -> list[Recipe]:
        indices = (
            dtype_of(x).name
            for operand, x in zip(self.formula.inputs, case.inputs, strict=True)
            if operand.dtype == INDEX
        )
        more = {"attrs": case.attrs, "index_dtype": next(indices, "")}
        lengths = ({name: sizes.size_of(name, n) for name in self.sizes.names} for n in (4, 12))
        return [self.recipe(each, "ordinary", **more) for each in lengths]

    def build(self, recipe: Recipe) -> Case | None:
        assert isinstance(recipe, ProgramRecipe)
        if not self.variants:
            return None
        rng = self.rng_for(recipe)
        attrs = self.attrs_for(recipe if recipe.attrs else replace(recipe, attrs=next(self._turns)), rng)
        lengths = recipe.sizes if recipe.is_asked_for else affordable(self.spec, recipe.sizes, attrs)
        if (lengths := sizes.fitted(self.formula, self.limits, lengths, attrs, recipe.is_asked_for)) is None:
            return None
        recipe, best = replace(recipe, attrs=attrs, sizes=lengths), None
        for fills in (recipe.fills, *((distribution,) for distribution in ("normal",) * self.is_smooth + _FALLBACKS)):
            case = self.filled(replace(recipe, fills=fills, plant=recipe.plant if fills is recipe.fills else None), rng)
            try:
                decisive, judged = case.tally if case else (0, 0)
            except Unjudged as error:
                if isinstance(error, Invalid) and error.must_raise:
                    self.unmade -= best is None  # The op has no such call, as a maximum has none over an empty axis.
                    break
                continue
            if case and (not best or decisive > best.tally[0]):
                best = case
            if case and (2 * decisive >= judged or self._may_be_loose(judged, is_drawn=recipe.seed is not None)):
                break
        self.unmade += best is None
        if best and recipe.seed is None:
            self._lead += 2 * best.tally[0] - best.tally[1]
        return best

    def attrs_for(self, recipe: Recipe, rng: Generator) -> dict[str, Any]:
        """The sweeps are laid out for the default axis, so that gets most of them."""
        attrs = super().attrs_for(recipe, rng)
        if "axis" in attrs and "axis" not in {**recipe.attrs, **self.kernel.attrs} and rng.random() < 0.6:
            attrs["axis"] = self.spec.defaults["axis"]
        return attrs

    def filled(self, recipe: ProgramRecipe, rng: Generator) -> ProgramCase | None:
        index = INDEX_DTYPES[int(rng.random() < 0.5 or sizes.volume(recipe.sizes) > INDEX_DTYPES[0].max)]
        index = DTYPES.get(recipe.index_dtype, index)
        if (inputs := self.operand_sampler.operands(recipe, index, rng)) is None:
            return None
        plain = ((),) * self.arity
        case = ProgramCase(self.spec, self.dtype, tuple(inputs), plain, recipe.attrs, relaxations=self.relaxations)
        case.most = most_elements(self.spec, recipe.sizes, recipe.attrs)
        if isinstance(distribution := recipe.fills[0], str) and distribution in TERM_DISTRIBUTIONS:
            inputs = self._terms.inputs(case, distribution, rng)
        if recipe.plant:
            recipe.plant.put_in(inputs)
        written = case.program.written
        layouts = tuple(self._allowed(layout, at, at in written) for at, layout in enumerate(recipe.layouts or plain))
        pair = [(x.form, x.dims, x.dtype, x.below, at in written) for at, x in enumerate(self.formula.inputs[:2])]
        aliased = recipe.aliased and pair[:1] == pair[1:] and pair[0][0] == "tensor" and not pair[0][-1]
        # A variable that the spec's domain limits could leave it in the first call.
        limited = {name for condition in self.spec.domain[self.dtype] for name in condition.operands}
        may_repeat = written and limited.isdisjoint(self.spec.inputs[at] for at in written)
        more = {"poison": int(rng.random() * len(POISONS)), "repeats": recipe.repeats if may_repeat else 1}
        return in_domain(replace(case, inputs=tuple(inputs), layouts=layouts, aliased=aliased, **more).settled())

    def decisive_twins(self, case: Case) -> list[Case]:
        assert isinstance(case, ProgramCase)
        decisive, judged = case.tally
        twins = []
        for distribution in ("one_to_two", "normal" if self.is_smooth else "steps") if 2 * decisive < judged else ():
            inputs = (
                self.operand_sampler.values(distribution, dtype_of(x), x.shape, self.rng)
                if sizes.is_data(operand)
                else x
                for operand, x in zip(self.formula.inputs, case.inputs, strict=True)
            )
            twins.append(in_domain(replace(case, inputs=tuple(map(np.asarray, inputs))).settled()))
        return [twin for twin in twins if twin]

    def _may_be_loose(self, judged: int, is_drawn: bool) -> bool:
        """Loose cases still show special values and stray writes, but the cell as a whole must prove something."""
        if self._has_loose_rows and not is_drawn:
            return True
        return judged < _HEAVY_FROM if is_drawn else self._lead >= judged * (2 if judged < _HEAVY_FROM else 4)

    def _allowed(self, layout: Layout, position: int, is_written: bool) -> Layout:
        operand = self.formula.inputs[position]
        if operand.form != "tensor" or self.kernel.contiguous:
            return tuple(trait for trait in layout if trait in CONTIGUOUS_TRAITS and operand.form == "tensor")
        if is_written or len(operand.below) > 1 or (operand.part_of and operand.dtype == INDEX):
            return tuple(trait for trait in layout if trait not in REPEATING_TRAITS)
        return layout

    def admits(self, case: Case) -> bool:
        assert isinstance(case, ProgramCase)
        try:
            case.evaluation.results  # noqa: B018
            is_valid = as_declared(self.formula, case.inputs, case.attrs) and not outside_domain(case)
        except UsageError:
            return False
        return is_valid and self.takes(case.call)

    def takes_shapes(self, shapes: list[Shape]) -> bool:
        return sizes.within(self.formula, self.limits, shapes)

    def violation(self, case: Case) -> tuple[str, bool] | None:
        assert isinstance(case, ProgramCase)
        try:
            case.evaluation.results  # noqa: B018
        except Unjudged as error:
            return (str(error), error.must_raise) if isinstance(error, Invalid) else None
        return None

    @property
    def index_positions(self) -> list[int]:
        inputs = enumerate(self.formula.inputs)
        return [
            at
            for at, x in inputs
            if (x.part_of and (x.dtype == INDEX or x.form == "tuple")) or any(map(names_in, x.below))
        ]

    def dimensions(self, case: Case) -> list[cutting.Dimension]:
        return list(cutting.dimensions(case))

    def length(self, case: Case, dimension: cutting.Dimension) -> int:
        return cutting.dimensions(case)[dimension]

    def cut(self, case: Case, dimension: cutting.Dimension, keep: Array) -> Case:
        return cutting.cut(case, dimension, keep)

    def without(self, case: Case, dimension: cutting.Dimension) -> Case | None:
        return cutting.without(case, dimension)

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        assert isinstance(case, ProgramCase)
        return iter([replace(case, repeats=1)]) if case.repeats > 1 else cutting.windows(case, index)
