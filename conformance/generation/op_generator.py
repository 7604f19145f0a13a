"""The parts of case generation that the shape rules of single ops share."""

from abc import abstractmethod
from dataclasses import replace
from math import prod

from numpy.random import Generator

from ...backends.instrumentation.memory import POISONS
from ...spec.dtypes import Array, Shape, dtype_of
from ...spec.op import WorkedExample
from .case import Case, Recipe
from .domain import into_domain
from .generator import CaseGenerator, Dimension
from .layouts import CONTIGUOUS_TRAITS, REPEATING_TRAITS, TURNED, Layout

_COPIES = 3
"""Of each operand and the result."""
_WORKING_BYTES = 16
"""For each element, in which values are drawn and judged."""


class OpCaseGenerator(CaseGenerator):
    @abstractmethod
    def fit(self, recipe: Recipe) -> Recipe | None:
        """With shapes that the kernel takes."""

    @abstractmethod
    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]: ...

    @property
    def index_positions(self) -> list[int]:
        return [] if self.spec.index_position is None else [self.spec.index_position]

    def length(self, case: Case, dimension: Dimension) -> int:
        operand, axis = dimension[0]
        return case.inputs[operand].shape[axis]

    def cut(self, case: Case, dimension: Dimension, keep: Array) -> Case:
        for operand, axis in dimension:
            case = case.with_input(operand, case.inputs[operand].take(keep, axis))
        return case

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        for operand, axis in dimension:
            case = case.with_input(operand, case.inputs[operand].squeeze(axis))
        return case

    def example(self, example: WorkedExample) -> Case:
        return Case(self.spec, self.dtype, example.inputs, ((),) * self.arity, example.attrs)

    def build(self, recipe: Recipe) -> Case | None:
        rng = self.rng_for(recipe)
        attrs = self.attrs_for(recipe, rng)
        if not (fitted := self.fit(replace(recipe, attrs=attrs) if attrs else recipe)):
            return None
        inputs = self.fill(fitted, rng)
        if fitted.plant:
            fitted.plant.put_in(inputs)
        layouts = ((),) * self.arity
        if fitted.layouts:
            layouts = tuple([x and self._permitted(x, at, inputs[at].ndim) for at, x in enumerate(fitted.layouts)])
        scalar = fitted.scalar if fitted.scalar is not None and not inputs[fitted.scalar].ndim else None
        aliased = fitted.aliased and scalar is None and not self.spec.fixed_dtypes
        if aliased:
            first, second = inputs[0].shape, inputs[1].shape
            aliased = second == ((*first[:-2], *first[:-3:-1]) if TURNED in layouts[1] else first)
            aliased &= TURNED not in layouts[1] or len(first) > 1
        case = Case(
            self.spec, self.dtype, tuple(inputs), layouts, attrs, scalar, aliased, int(rng.random() * len(POISONS))
        )
        inside = into_domain(case.settled() if aliased or fitted.layouts else case)
        self.unmade += inside is None
        return inside

    def _fitted(self, recipe: Recipe) -> Recipe | None:
        return self.fit(replace(recipe, attrs={**self.spec.defaults, **recipe.attrs, **self.kernel.attrs}))

    def keeps(self, recipe: Recipe, shape: Shape) -> bool:
        fitted = self._fitted(recipe)
        return bool(fitted and shape in recipe.shapes and fitted.shapes[recipe.shapes.index(shape)] == shape)

    def bytes_for(self, recipe: Recipe) -> float:
        sizes = [max(prod(shape), 1) for shape in (self._fitted(recipe) or recipe).shapes]
        return _COPIES * self.dtype.bits / 8 * (sum(sizes) + max(sizes)) + _WORKING_BYTES * max(sizes)

    def further_calls(self, case: Case) -> list[Recipe]:
        index_dtype = "".join(dtype_of(case.inputs[at]).name for at in self.index_positions)
        recipes = []
        for step in (1, 2):
            rank = max(x.ndim for x in case.inputs) if self.spec.is_elementwise else case.inputs[0].ndim
            *_, recipe = self.of_shape(tuple(step + 1 + axis % 2 for axis in range(rank)))
            shapes = tuple(() if at == case.scalar else shape for at, shape in enumerate(recipe.shapes))
            recipes.append(
                replace(recipe, shapes=shapes, attrs=case.attrs, scalar=case.scalar, index_dtype=index_dtype)
            )
        return recipes

    def _permitted(self, layout: Layout, position: int, rank: int) -> Layout:
        if self.kernel.contiguous:
            return tuple(trait for trait in layout if trait in CONTIGUOUS_TRAITS)
        if position == 0 and self.spec.in_place:
            return tuple(trait for trait in layout if trait not in REPEATING_TRAITS)
        if position == 1 and self.spec.shape.endswith("_nd"):  # Repeating a coordinate could put it out of range.
            stride_zero = "repeated_rows" if rank > 1 else "offset"
            return tuple(stride_zero if trait in REPEATING_TRAITS else trait for trait in layout)
        return layout

    def takes_shapes(self, shapes: list[Shape]) -> bool:
        return all(self.limits.admits(shape) for at, shape in enumerate(shapes) if at != self.spec.index_position)

    def admits(self, case: Case) -> bool:
        return not self.violation(case) and self.takes(case.call)

    def violation(self, case: Case) -> tuple[str, bool] | None:
        if problem := self.spec.undefined(self.dtype, case.inputs, case.attrs):
            return problem
        is_outside = self.spec.outside_domain(self.dtype, case.inputs).any()
        return (self.spec.domain_in_words(self.dtype), False) if is_outside else None
