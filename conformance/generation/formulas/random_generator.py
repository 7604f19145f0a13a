"""Cases for a spec whose formulas Hypothesis writes. The budget is in programs, since each is a compilation."""

from collections.abc import Iterator
from dataclasses import replace

from ....backends.protocol import Kernel
from ....spec.dtypes import DType
from ....spec.errors import UsageError
from ....spec.formulas.formula import VARIANT
from ....spec.formulas.random_code import random_code
from ....spec.op import OpSpec
from ....spec.program import walk
from ..case import Case, Recipe
from ..generator import Pick
from ..profiles import Profile
from . import battery
from .case import ProgramCase
from .generator import ProgramCaseGenerator
from .simplify import smaller_codes


class RandomCaseGenerator(ProgramCaseGenerator):
    def __init__(self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: Profile, seed: int) -> None:
        super().__init__(spec, dtype, kernel, profile, seed)
        self.profile = replace(profile, recipes=profile.programs)

    def recipes(self) -> Iterator[Recipe]:
        for variant in self.variants:
            yield from self.expanded(self.recipe({}, attrs=variant, seed=0))

    def draw(self, pick: Pick, most: int) -> Recipe:
        return self.recipe({}, attrs={VARIANT: random_code(pick, self.dtype)})

    def expanded(self, recipe: Recipe) -> Iterator[Recipe]:
        """A generator of the recipe's own, so that its cases do not depend on what was drawn before."""
        generator = ProgramCaseGenerator(
            self.spec, self.dtype, self.kernel, self.profile, self.seed + (recipe.seed or 0)
        )
        layouts = tuple(generator.draw_layout(generator.pick) for _ in range(self.arity))
        strided = generator.recipe(generator.sizes.spread(3000, rank=2), "small", layouts=layouts, count=2)
        for number, each in enumerate([*battery.every_program(generator), strided]):
            yield replace(each, attrs=recipe.attrs, seed=(recipe.seed or 0) + number)

    def simpler(self, case: Case) -> Iterator[dict[str, str]]:
        assert isinstance(case, ProgramCase)
        size = self._size(code := case.program.formula)
        leaves = [operand.name for operand in self.formula.operands if operand.dims and not operand.below]
        for smaller in dict.fromkeys(smaller_codes(code, leaves)):
            try:
                if self._size(smaller) < size:
                    yield {VARIANT: smaller}
            except UsageError:
                continue

    def _size(self, code: str) -> tuple[int, int]:
        return len(list(walk(self.formula.program(self.dtype, {VARIANT: code}).nodes))), len(code)

    def violation(self, case: Case) -> None:
        """A compiler may drop dead code, and with it the error that it would have raised."""
        return None
