"""Finds what a kernel with a reference takes, by trying it, and checks the traced formula against the reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import gcd
from typing import Any

import numpy as np

from ...backends.calls import Call, Output
from ...backends.protocol import Kernel
from ...backends.worker.client import TracedExample
from ...spec.dtypes import DType
from ...spec.growth import value_shapes
from ..checking.judge import Judge
from ..checking.reference import Refused, disagreement, mistranslation
from ..generation.case import Case, Recipe
from ..generation.example import exactly, largest_like, shortened
from ..generation.generator import CaseGenerator
from ..generation.layouts import Layout
from ..generation.limits import ANY_LENGTH, Lengths
from ..generation.thrift import of_one_case
from ..plan import Plan
from .ties import beside_fixed, ties_of, unrelated

_FIRST_TRIES = (1, 2, 7, 48, 1024, 4099, 32768)
_LADDER = sorted({*range(1, 10), *(m << bits for m in (2, 3) for bits in range(2, 16)), 17, 33, 40, 80, 100, 160, 1000})
_ELEMENTS, _MOST_ELEMENTS = 1 << 11, 1 << 22
_LONGEST_REASON = 120
_LAYOUTS: Layout = ("stepped", "transposed", "padded")


class Fitting:
    def __init__(self, judge: Judge, dtype: DType, example: TracedExample, plan: Plan) -> None:
        self.judge, self.dtype, self.example, self.lengths, self.plan = judge, dtype, example, example.lengths, plan
        self.kernel, self.notes = judge.kernel, [] if judge.spec.forward else list(example.notes)
        self.generator = CaseGenerator(judge.spec, dtype, self.kernel, plan.profile, plan.seed)
        self.reason = ""
        """Why the kernel last declined."""
        self._has_died = False

    def fitted(self) -> Kernel:
        """Its declaration, without what it refuses. Raises BackendUnavailable if the formula is not the reference."""
        if not (base := next(filter(self._takes, self._bases()), None)):
            return self.kernel
        self._require_agreement(base)
        dims = dict(self.kernel.dims)
        for name in self.generator.signature.dimensions:
            if limits := self._limits(base, name):
                dims[name] = limits
        kernel = replace(self.kernel, dims=dims, contiguous=self._contiguous(base) or False)
        self._note_scaling(CaseGenerator(self.judge.spec, self.dtype, kernel, self.plan.profile, self.plan.seed))
        return kernel

    def ties(self) -> dict[str, str]:
        def takes(lengths: Mapping[str, int], most: float) -> bool:
            recipe = exactly(self.generator, lengths)
            return bool(recipe and recipe.cost <= most and self._takes(recipe))

        return {name: leader for name, leader in ties_of(self.lengths, takes).items() if name in self._free()}

    def assumed_ties(self) -> dict[str, str]:
        """Of unrelated dimensions: the kernel fails when one grows alone, as it does not when they grow together."""
        program = self.judge.spec.program_in(self.dtype, self.generator.choices[0])
        follows = {}
        for group in unrelated(self.example, program):
            short = 2 if self.generator.limits.dims.get(group[0], ANY_LENGTH).holds(4) else 1
            if base := shortened(self.generator, {**self.lengths, **dict.fromkeys(group, short)}, _ELEMENTS, group):
                together = exactly(self.generator, {**base.sizes, **dict.fromkeys(group, 2 * short)})
                usual = self._faults(base) | self._faults(together)
                alone = (self._changed(base, name, 2 * short) for name in reversed(group))
                if together and any(self._is_misused(recipe, usual) for recipe in alone):
                    follows |= {name: group[0] for name in group[1:] if name in self._free()}
        return follows

    def written_lengths(self) -> dict[str, int]:
        """Those that are numbers in the kernel's code, and not by chance: it fails at half, as it does not there."""
        return self._needed({name: n // 2 for name, n in self._free().items() if n in self.example.written})

    def assumed_lengths(self) -> dict[str, int]:
        """Those that equal another input's fixed one, and not by chance: the kernel fails at twice that length."""
        return self._needed({name: 2 * n for name, n in self._free().items() if name in beside_fixed(self.example)})

    def _needed(self, others: Mapping[str, int]) -> dict[str, int]:
        """The example's lengths of those dimensions at whose other length the kernel has a new fault."""
        if not others or not (base := shortened(self.generator, self.lengths, _ELEMENTS, others)):
            return {}
        usual = self._faults(base)
        changed = {name: self._changed(base, name, n) for name, n in others.items()}
        return {name: self.lengths[name] for name, recipe in changed.items() if self._is_misused(recipe, usual)}

    def _free(self) -> dict[str, int]:
        """The example's lengths that nothing is declared of."""
        return {name: n for name, n in self.lengths.items() if self.kernel.dims.get(name, {}) in ({}, {"min": 1})}

    def _faults(self, recipe: Recipe | None) -> set[str]:
        """The checks that the kernel fails there."""
        if self.kernel.compilations or not (call := self._call(recipe)):
            return set()
        (seen,) = self.judge.observe([call])
        return {miss.kind.check for miss in self.judge.verdict(call, seen).misses}

    def _is_misused(self, recipe: Recipe | None, usual: set[str]) -> bool:
        """Whether it has more than its `usual` faults. It may then have damaged its process, which is replaced."""
        if found := self._faults(recipe) - usual:
            self.judge.client.restart()
        return bool(found)

    def _note_scaling(self, generator: CaseGenerator) -> None:
        recipe = largest_like(generator, self.example, of_one_case(generator))
        if recipe and (changed := [name for name, n in self.lengths.items() if recipe.sizes[name] != n]):
            lengths = ", ".join(f"{name} from {self.lengths[name]:,} to {recipe.sizes[name]:,}" for name in changed)
            side = " for the gradients" if self.judge.spec.forward else ""
            self.notes.append(f"the example is scaled down{side}: {lengths}")

    def _bases(self) -> Iterator[Recipe]:
        """The example made small, with ever more of its lengths kept."""
        names = list(self.lengths)
        kept = (each for count in range(len(names) + 1) for each in combinations(names, count))
        found = (shortened(self.generator, self.lengths, _ELEMENTS, each) for each in kept)
        return iter({x.shapes: x for x in found if x and x.cost <= _MOST_ELEMENTS}.values())

    def _changed(self, base: Recipe, name: str, length: int) -> Recipe | None:
        recipe = exactly(self.generator, {**base.sizes, name: length})
        return recipe if recipe and recipe.cost <= _MOST_ELEMENTS else None

    def _takes(self, recipe: Recipe) -> bool:
        """A call that fails is taken, since the cell will find that out. The oracle is not asked."""
        spec, generator = self.judge.spec, self.generator
        if self._has_died or self.kernel.compilations:  # Each try would take a restart, or a compilation.
            return True
        program = spec.program_in(self.dtype, recipe.attrs)
        with np.errstate(all="ignore"):
            inputs = generator.filler.inputs(
                replace(recipe, values=("one_to_two",) * len(recipe.values)), program, generator.rng
            )
        case = Case(spec, self.dtype, tuple(inputs), recipe.layouts or ((),) * len(inputs), recipe.attrs)
        shapes = value_shapes(spec, self.dtype, recipe.attrs, recipe.shapes)
        outputs = (
            Output(str(at), "tensor", program.dtypes[x], shapes[x], "", True) for at, x in enumerate(program.outputs)
        )
        (seen,) = self.judge.observe([Call(program, case.operands, tuple(outputs))])
        self._has_died = seen.status in ("crash", "timeout")
        self.reason = seen.detail[:_LONGEST_REASON] if seen.status == "declined" else self.reason
        return seen.status != "declined"

    def _takes_thinner(self, recipe: Recipe, name: str) -> bool:
        """With its other lengths cut, which shows at a fraction of the cost that this one is taken."""
        thin = shortened(self.generator, recipe.sizes, _ELEMENTS, [name]) if recipe.cost > 8 * _ELEMENTS else None
        return bool(thin and thin.cost < recipe.cost and self._takes(thin))

    def _call(self, recipe: Recipe | None) -> Call | None:
        with np.errstate(all="ignore"):
            case = recipe and self.generator.build(replace(recipe, values=("normal",) * len(recipe.values)))
        return case and case.call

    def _require_agreement(self, base: Recipe) -> None:
        """On two shapes, since a length that was taken for a constant shows only on another."""
        other = shortened(self.generator, {name: 3 * n for name, n in base.sizes.items()}, 2 * base.cost, ())
        for number, call in enumerate(map(self._call, (base, other))):
            problem = call and disagreement(self.judge, call, is_random=True)
            if call and problem and not (number and isinstance(problem, Refused)):
                raise mistranslation(self.judge, call, problem)

    def _limits(self, base: Recipe, name: str) -> Any:
        """None if it takes every length."""
        declared = self.generator.limits.dims.get(name, ANY_LENGTH)
        alone = self._call(self._changed(base, name, 1))
        if alone and disagreement(self.judge, alone, is_random=True):  # As with `squeeze()`.
            self.notes.append(f"{name} is never 1, since the reference then does something else")
            declared = declared.both(Lengths(2))
        taken = {base.sizes[name]: True}

        def tried(lengths: Sequence[int]) -> bool:
            for length in filter(declared.holds, lengths):
                if length not in taken and (recipe := self._changed(base, name, length)):
                    taken[length] = self._takes_thinner(recipe, name) or self._takes(recipe)
            return all(taken.values())

        if not tried([*_FIRST_TRIES, *map(declared.nearest, _FIRST_TRIES)]):
            tried([*_LADDER, self.lengths[name]])
            declared = declared.both(_rule(taken))
            self.notes.append(f"{name} is {_in_words(declared)}: the kernel declines other lengths ({self.reason})")
        return None if declared == self.generator.limits.dims.get(name, ANY_LENGTH) else declared.as_declared()

    def _contiguous(self, base: Recipe) -> tuple[str, ...]:
        """The operands that it takes in no other layout, or is declared not to."""
        found, inputs = [], self.generator.signature.inputs
        for at, operand in enumerate(inputs):
            if base.shapes[at] and self.generator.factors.is_strided[at]:
                traits = _LAYOUTS[: 1 if len(base.shapes[at]) == 1 else None]
                layouts = (tuple((trait,) if each == at else () for each in range(len(inputs))) for trait in traits)
                if not any(self._takes(replace(base, layouts=each)) for each in layouts):
                    found.append(operand.name)
                    self.notes.append(
                        f"{operand.name} is contiguous: the kernel declines other layouts ({self.reason})"
                    )
        return tuple(x.name for x in inputs if x.name in found or self.generator.limits.is_contiguous(x.name))


def _rule(taken: Mapping[int, bool]) -> Lengths:
    """The plainest one that parts the lengths that a kernel took from those that it declined."""
    good, bad = (sorted(n for n, is_taken in taken.items() if is_taken == side) for side in (True, False))
    step = gcd(*good)
    has_top = any(n > good[-1] and not n % step for n in bad)
    rule = Lengths(good[0], good[-1], step) if has_top else Lengths(good[0], step=step)
    return Lengths.declared(good) if len(good) == 1 or any(map(rule.holds, bad)) else rule


def _in_words(lengths: Lengths) -> str:
    if lengths.listed:
        return " or ".join(map(str, lengths.listed))
    words = []
    if lengths.step > 1:
        words.append(f"a multiple of {lengths.step}")
    if lengths.low > lengths.step:
        words.append(f"from {lengths.low}")
    if lengths.high < ANY_LENGTH.high:
        words.append(f"up to {lengths.high}")
    return " ".join(words)
