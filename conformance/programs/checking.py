"""Tries a user's formula before any kernel is blamed for it."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from ...backends.protocol import Kernel
from ...oracle.programs.bounds import Invalid, Unjudged
from ...oracle.programs.comparison import compare_program
from ...spec.errors import SpecError
from ...spec.formulas.operands import BATCH, Sizes
from ...spec.op import OpSpec
from ..generation.profiles import PROFILES
from .growth import peak
from .maker import ProgramMaker

_TRIAL_LENGTHS = (2, 3, 5, 7, 11, 13, 17, 19)
_MOST_ELEMENTS = 1 << 22


def check_formula(spec: OpSpec) -> None:
    """Its shapes must work out for some distinct lengths, and the oracle must accept its examples."""
    for dtype, examples in spec.examples.items():
        maker = ProgramMaker(spec, dtype, Kernel(op=spec.name, mode="fused"), PROFILES["quick"], 0)
        if dtype is spec.dtypes[0]:
            _check_shapes(maker)
        for example in examples:
            question = maker.example(example).question
            try:
                got = {result.slot: x for result, x in zip(question.results, example.results, strict=False)}
                problems = [miss.message for miss in compare_program(question, got).misses if miss.slot in got]
            except Unjudged as error:
                problems = [str(error)]
            for problem in problems:
                raise SpecError(
                    spec.file, example.line, f"in {dtype}, this example disagrees with the oracle: {problem}"
                )


def _check_shapes(maker: ProgramMaker) -> None:
    for variant in maker.variants:
        causes = {}
        for sizes in _trial_sizes(maker):
            causes[", ".join(f"{name} = {n}" for name, n in sizes.items())] = _refusal(maker, variant, sizes)
            if not all(causes.values()):
                break
        else:
            for lengths, cause in causes.items():
                raise SpecError(
                    maker.spec.file, maker.spec.line, f"the formula does not fit its operands; with {lengths}: {cause}"
                )


def _trial_sizes(maker: ProgramMaker) -> Iterator[Sizes]:
    """Multiples of what a formula may split an axis into, at each rank that it may need."""
    for factor, rank in ((1, 2), (2, 2), (2, 1), (12, 1), (2, 0), (2, 3), (64, 0)):
        lengths = (factor * n for n in cycle(_TRIAL_LENGTHS))
        sizes = {name: (3, 4, 2)[:rank] if name == BATCH else next(lengths) for name in maker.formula.dimensions}
        if peak(maker.spec, sizes) <= _MOST_ELEMENTS:
            yield sizes


def _refusal(maker: ProgramMaker, variant: Sizes, sizes: Sizes) -> str:
    recipe = maker.recipe(sizes, "steps", attrs={**maker.spec.defaults, **variant}, count=2)
    try:
        with np.errstate(all="ignore"):
            if case := maker.filled(recipe, maker.rng):
                case.question.results  # noqa: B018
    except Unjudged as error:
        return str(error) if isinstance(error, Invalid) and error.must_raise else ""
    except SpecError:
        raise
    except ValueError as error:
        return str(error)
    return "" if case else "no values are inside its domain"
