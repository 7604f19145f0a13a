"""Cases for a formula."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ...backends.memory import POISONS
from ...backends.protocol import Kernel
from ...oracle.programs.bounds import Invalid, Unjudged
from ...spec.dtypes import FLOAT32, INDEX_DTYPES, Array, DType, Shape
from ...spec.errors import UsageError
from ...spec.formulas.formula import VARIANT
from ...spec.formulas.operands import BATCH, INDEX, Sizes, names_in
from ...spec.op import OpSpec, WorkedExample
from ..generation.case import Case, Recipe
from ..generation.layouts import CONTIGUOUS_TRAITS, REPEATING_TRAITS, Layout
from ..generation.limits import with_rank
from ..generation.maker import BULKY_FROM, LENGTHS, Maker, Pick
from ..generation.palette import MIXES
from ..generation.profiles import Profile
from . import battery, sizes
from .case import ProgramCase, ProgramRecipe, formula_of
from .terms import TERM_MIXES, TermPool
from .values import Filler, in_domain, outside_domain

_FALLBACKS = ("steps", "needles", "one_to_two")
"""For when the chosen values leave a program undefined, or its results too loose to prove anything."""
_HEAVY_FROM = 256
"""Result elements from which a case must be mostly decisive."""
_POOL_SIZE = 512


class ProgramMaker(Maker):
    def __init__(self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: Profile, seed: int) -> None:
        self.formula = formula_of(spec)
        self.is_thorough = spec.effort * profile.rounds >= 1
        if not self.is_thorough:
            profile = replace(profile, share=profile.share * spec.effort, recipes=-(-profile.recipes // 4), longest=())
        super().__init__(spec, dtype, kernel, profile, seed)
        self.filler = Filler(spec, dtype, seed)
        chosen = self.formula.variants(dtype, {**spec.defaults, **kernel.attrs})
        self.variants = [each for each in chosen if each.get(VARIANT) == kernel.attrs.get(VARIANT, each.get(VARIANT))]
        self._turns = cycle(self.variants)
        self._pools: dict[tuple[str, int], TermPool | None] = {}
        self._lead = 0
        """By how many elements the battery's decisive results are ahead of the others."""

    @cached_property
    def dimensions_by_weight(self) -> list[str]:
        """The first operand's last axis comes first: kernels are usually vectorized along it."""
        written = (dim for operand in self.formula.operands for dim in reversed(operand.dims))
        names = [name for dim in written for name in ([BATCH] if dim == BATCH else names_in(dim))]
        return [name for name in dict.fromkeys([*names, *self.formula.dimensions]) if name in self.formula.dimensions]

    @cached_property
    def data_positions(self) -> list[int]:
        return [at for at, operand in enumerate(self.formula.inputs) if not (operand.below or operand.dtype)]

    @cached_property
    def has_structure(self) -> bool:
        return any(operand.form == "csr" or (operand.below and operand.dims) for operand in self.formula.operands)

    @cached_property
    def has_sums(self) -> bool:
        return any(self.formula.sums(self.formula.program(self.dtype, attrs)) for attrs in self.variants)

    def small(self) -> dict[str, Any]:
        """Short lengths that differ."""
        lengths = cycle(self.rng.permutation([2, 3, 4, 5, 6][: max(3, len(self.formula.dimensions))]).tolist())
        return {name: (next(lengths),) if name == BATCH else next(lengths) for name in self.formula.dimensions}

    def along(self, name: str, length: int, others: int = 3) -> dict[str, Any]:
        """One dimension of this length; the rest together are about `others` long."""
        rest = [each for each in self.formula.dimensions if each != name]
        chosen = dict.fromkeys(rest, 1) | ({self.pick(rest): self.pick((others, min(others, 2)))} if rest else {})
        return {each: (n,) if each == BATCH else n for each, n in (chosen | {name: length}).items()}

    def spread(self, total: int, rank: int | None = None, but: Mapping[str, int] | None = None) -> dict[str, Any]:
        """About `total` elements, shared out over all the axes. The first operand gets `rank` if it can."""
        but, named = but or {}, [name for name in self.formula.dimensions if name != BATCH]
        fixed = next((len(x.dims) - 1 for x in self.formula.operands if BATCH in x.dims), None)
        extra = 0 if fixed is None else max((rank or self.pick((1, 2, 2, 3))) - fixed, int(bool(but) or not named))
        free = [name for name in named if name not in but]
        lengths = list(self.bulky_shape(total, len(free) + extra)) if free or extra else []
        lengths = [1] * len(lengths) if total == 1 else lengths
        chosen: dict[str, Any] = {name: lengths.pop() for name in free} | dict(but)
        return chosen if fixed is None else chosen | {BATCH: (but[BATCH],) if BATCH in but else tuple(lengths)}

    def recipe(self, lengths: Sizes, *fills: str | Array, **more: Any) -> ProgramRecipe:
        return ProgramRecipe((), fills, sizes=lengths, **more)

    def battery(self) -> Iterator[Recipe]:
        for attrs in self.variants:
            variant = {key: value for key, value in attrs.items() if key == VARIANT}
            yield from (replace(recipe, attrs=variant) for recipe in battery.every_program(self))
        yield from battery.sweeps(self)

    def recipes(self) -> Iterator[Recipe]:
        return self._every_term_counting(super().recipes())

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
            is_exact = isinstance(recipe.fills[0], str) and recipe.fills[0] == "balanced" and not repeats
            if self.has_sums and self.is_thorough and size not in seen and not is_exact:
                layouts = () if repeats else recipe.layouts
                yield replace(recipe, fills=("balanced",), plant=None, aliased=False, layouts=layouts)
            seen.add(size)

    def draw(self, pick: Pick, most: int) -> Recipe:
        lengths: dict[str, Any] = {}
        for name in self.dimensions_by_weight:
            room = most // sizes.volume(lengths)
            options = [n for n in LENGTHS if n <= room] or [1]
            lengths[name] = (
                self.draw_shape(pick, max(min(room, BULKY_FROM), 1), (1, 0, 2, 3)) if name == BATCH else pick(options)
            )
        mixes = ("small", "ordinary", *(TERM_MIXES if self.has_sums else ()), *battery.OWN_MIXES, *MIXES)
        mix = pick(mixes[:4] if most > BULKY_FROM else mixes)
        layouts = tuple(self.draw_layout(pick) for _ in range(self.arity))
        attrs = {key: value for key, value in pick(self.variants or [{}]).items() if key == VARIANT}
        lengths = self.spread(most // (1 if self.is_thorough else 8)) if most > BULKY_FROM else lengths
        return self.recipe(lengths, mix, layouts=layouts, attrs=attrs)

    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        operand = next((each for each in self.formula.operands if each.dims), None)
        if operand and (BATCH not in operand.dims or len(shape) >= len(operand.dims) - 1):
            shape = shape if BATCH in operand.dims else with_rank(shape, len(operand.dims))
            lengths = self.small() | sizes.shown_by(operand, shape, self.formula.dimensions)
            for mix in ("ordinary", "balanced" if self.has_sums else "mixed"):
                for attrs in self.variants:
                    variant = {key: value for key, value in attrs.items() if key == VARIANT}
                    yield self.recipe(lengths, mix, layouts=(layout,) * self.arity, count=1, attrs=variant)

    def example(self, example: WorkedExample) -> ProgramCase:
        return ProgramCase(
            self.spec, self.dtype, example.inputs, ((),) * self.arity, example.attrs, freedoms=self.freedoms
        )

    def build(self, recipe: Recipe) -> Case | None:
        assert isinstance(recipe, ProgramRecipe)
        if not self.variants:
            return None
        rng = self.rng_for(recipe)
        variant = {} if recipe.attrs else {key: value for key, value in next(self._turns).items() if key == VARIANT}
        attrs = self.attrs_for(replace(recipe, attrs={**variant, **recipe.attrs}), rng)
        if (lengths := sizes.fitted(self.formula, self.limits, recipe.sizes, attrs)) is None:
            return None
        recipe, best = replace(recipe, attrs=attrs, sizes=lengths), None
        for fills in (recipe.fills, *((mix,) for mix in _FALLBACKS)):
            case = self.filled(replace(recipe, fills=fills, plant=recipe.plant if fills is recipe.fills else None), rng)
            try:
                decisive, judged = case.tally if case else (0, 0)
            except Unjudged as error:
                if isinstance(error, Invalid) and error.must_raise:
                    break
                continue
            if case and (not best or decisive > best.tally[0]):
                best = case
            may_be_loose = judged < _HEAVY_FROM and (recipe.seed is not None or self._lead >= 2 * judged)
            if case and (
                2 * decisive >= judged or may_be_loose or (self._lead >= 4 * judged > 0 and recipe.seed is None)
            ):
                break
        if best and recipe.seed is None:
            self._lead += 2 * best.tally[0] - best.tally[1]
        return best

    def filled(self, recipe: ProgramRecipe, rng: Generator) -> ProgramCase | None:
        index = INDEX_DTYPES[int(rng.random() * 2)]
        if (inputs := self.filler.operands(recipe, index, rng)) is None:
            return None
        plain = ((),) * self.arity
        case = ProgramCase(self.spec, self.dtype, tuple(inputs), plain, recipe.attrs, freedoms=self.freedoms)
        if isinstance(mix := recipe.fills[0], str) and mix in TERM_MIXES and case.elements:
            self._exact_terms(case, recipe, inputs, index, rng)
        if recipe.plant:
            recipe.plant.put_in(inputs)
        written = case.program.written
        layouts = tuple(self._allowed(layout, at, at in written) for at, layout in enumerate(recipe.layouts or plain))
        pair = [(x.form, x.dims, x.dtype, x.below, at in written) for at, x in enumerate(self.formula.inputs[:2])]
        aliased = recipe.aliased and pair[:1] == pair[1:] and pair[0][0] == "tensor" and not pair[0][-1]
        more = {"poison": int(rng.random() * len(POISONS)), "repeats": recipe.repeats if written else 1}
        return in_domain(replace(case, inputs=tuple(inputs), layouts=layouts, aliased=aliased, **more).settled())

    def _exact_terms(
        self, case: ProgramCase, recipe: ProgramRecipe, inputs: list[Array], index: DType, rng: Generator
    ) -> None:
        if not (nodes := self.formula.sums(case.program)):
            return
        key = repr(case.attrs), int(rng.random() * len(nodes))
        if key not in self._pools:
            own = np.random.default_rng([self.seed, 5])
            lengths = {name: (3,) if name == BATCH else 2 for name in self.formula.dimensions}
            lengths |= {
                name: (2, _POOL_SIZE) if name == BATCH else _POOL_SIZE for name in self.dimensions_by_weight[:1]
            }
            arrays = self.filler.operands(replace(recipe, sizes=lengths, fills=("small",), count=1), index, own) or []
            largest = max(x.size for x in arrays)
            arrays = [np.ones_like(x) if x.size < largest and self._is_factor(at) else x for at, x in enumerate(arrays)]
            self._pools[key] = TermPool.of(replace(case, inputs=tuple(arrays)), nodes[key[1]])
        if pool := self._pools[key]:
            precision = 11 if self.kernel.mode == "low_precision" else max(self.dtype.precision, FLOAT32.precision)
            drawn = pool.draw(str(recipe.fills[0]), inputs[pool.positions[0]].shape, precision, rng)
            for at, x in enumerate(inputs) if drawn else ():
                if at in pool.positions and drawn and drawn[0].shape == x.shape:
                    inputs[at] = drawn[pool.positions.index(at)].astype(x.dtype)
                elif self._is_factor(at):
                    inputs[at] = np.ones_like(x)

    def _is_factor(self, position: int) -> bool:
        operand = self.formula.inputs[position]
        return not operand.below and operand.dtype != INDEX and operand.form in ("tensor", "number")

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
            case.question.results  # noqa: B018
            is_valid = sizes.as_declared(self.formula, case.inputs, case.attrs) and not outside_domain(case)
        except UsageError:
            return False
        return is_valid and self.takes(case.call)

    def takes_shapes(self, shapes: list[Shape]) -> bool:
        return sizes.within(self.formula, self.limits, shapes)

    def violation(self, case: Case) -> tuple[str, bool] | None:
        assert isinstance(case, ProgramCase)
        try:
            case.question.results  # noqa: B018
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

    def dimensions(self, case: Case) -> list[sizes.Dimension]:
        found = sizes.sizes_of(self.formula, case.inputs)
        batch = [(BATCH, axis) for axis in range(len(found.pop(BATCH, ())))]
        return [*batch, *((name, 0) for name in sorted(found, key=lambda name: name not in self.formula.dimensions))]

    def length(self, case: Case, dimension: sizes.Dimension) -> int:
        size = sizes.sizes_of(self.formula, case.inputs)[dimension[0]]
        return size[dimension[1]] if dimension[0] == BATCH else size

    def cut(self, case: Case, dimension: sizes.Dimension, keep: Array) -> Case:
        return replace(case, inputs=tuple(sizes.cut(self.formula, case.inputs, dimension, keep)))

    def without(self, case: Case, dimension: sizes.Dimension) -> Case | None:
        if dimension[0] != BATCH:
            return None
        pairs = zip(self.formula.inputs, case.inputs, strict=True)
        return replace(case, inputs=tuple(x.squeeze(tuple(sizes.axes_of(operand, dimension))) for operand, x in pairs))

    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        """Supposes that the result has the largest operand's shape, and keeps one or all of its coordinates."""
        assert isinstance(case, ProgramCase)
        if case.repeats > 1:
            yield replace(case, repeats=1)
            return
        operand, x = max(zip(self.formula.inputs, case.inputs, strict=True), key=lambda pair: pair[1].size)
        if index < x.size and not operand.part_of:
            where = np.unravel_index(index, x.shape)
            chosen = [
                (each, where[axes[0]]) for each in self.dimensions(case) if (axes := sizes.axes_of(operand, each))
            ]
            for spared in (None, *reversed(chosen)):
                window: Case = case
                for dimension, at in chosen:
                    window = window if (dimension, at) == spared else self.cut(window, dimension, np.array([at]))
                yield window
