"""Cases for a conversion, whose attribute names the result's dtype."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array
from ...spec.literals import widen
from .case import Case, Recipe
from .edges import integer_ties
from .elementwise import ElementwiseCaseGenerator
from .sampling import convert
from .space import InputSpace


class ConversionCaseGenerator(ElementwiseCaseGenerator):
    def battery(self) -> Iterator[Recipe]:
        yield from super().battery()
        for attrs in self.attribute_choices() if self.dtype.is_integer else ():
            (to,) = self.spec.results_for(self.dtype, attrs)
            if to.kind == "float" and (ties := integer_ties(self.dtype, to.precision)).size:
                yield from (replace(recipe, attrs=attrs) for recipe in self._table([ties]))

    def attribute_choices(self) -> list[Mapping[str, Any]]:
        return self._defined_choices

    @cached_property
    def _defined_choices(self) -> list[Mapping[str, Any]]:
        sample = [np.zeros((), self.dtype.numpy)]
        return [attrs for attrs in super().attribute_choices() if not self.spec.undefined(self.dtype, sample, attrs)]

    def attrs_for(self, recipe: Recipe, rng: Generator) -> dict[str, Any]:
        choices = self.attribute_choices() or [self.kernel.attrs]
        return dict(recipe.attrs or choices[int(rng.random() * len(choices))])

    def build(self, recipe: Recipe) -> Case | None:
        case = super().build(recipe)
        if not case or self.spec.undefined(self.dtype, case.inputs, case.attrs):
            return None
        if (outside := self._outside(case)).any():
            # Finite values wrap into the range, and keep their fractions.
            (x,), (to,) = case.inputs, self.spec.results_for(self.dtype, case.attrs)
            wrapped = np.fmod(np.nan_to_num(widen(x), nan=1, posinf=2, neginf=-2), to.max + 1.0)
            case = case.with_input(
                0, np.where(outside, convert(np.asarray(wrapped if to.min else np.abs(wrapped)), self.dtype), x)
            )
        return case

    def _outside(self, case: Case) -> Array:
        return InputSpace(self.spec, self.dtype).outside(case.inputs, case.attrs)

    def admits(self, case: Case) -> bool:
        return super().admits(case) and not self._outside(case).any()
