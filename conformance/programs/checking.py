"""Tries a user's formula before any kernel is blamed for it."""

import numpy as np

from ...backends.protocol import Kernel
from ...oracle.programs.bounds import Invalid, Unjudged
from ...oracle.programs.comparison import compare_program
from ...spec.errors import SpecError, UsageError
from ...spec.formulas.operands import BATCH, Sizes
from ...spec.op import OpSpec
from ..generation.profiles import PROFILES
from .maker import ProgramMaker
from .sizes import volume

_TRIAL_LENGTHS = (2, 3, 5, 7, 11, 13, 17, 19)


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
    for attrs in maker.variants:
        causes = []
        for factor, rank in ((2, 2), (2, 1), (12, 1), (2, 0), (64, 0)):
            lengths = (factor * n for n in _TRIAL_LENGTHS * 8)
            sizes = {name: (3, 4)[:rank] if name == BATCH else next(lengths) for name in maker.formula.dimensions}
            if cause := _refusal(maker, attrs, sizes):
                causes.append(f"with {', '.join(f'{name} = {n}' for name, n in sizes.items())}: {cause}")
            else:
                break
        else:
            raise SpecError(maker.spec.file, maker.spec.line, f"the formula does not fit its operands; {causes[0]}")


def _refusal(maker: ProgramMaker, attrs: Sizes, sizes: Sizes) -> str:
    if volume(sizes) > 1 << 22:
        sizes = {name: n if name == BATCH else 2 for name, n in sizes.items()}
    try:
        with np.errstate(all="ignore"):
            case = maker.filled(maker.recipe(sizes, "steps", attrs=attrs, count=2), maker.rng)
            return "" if case and case.question.results is not None else "no values are inside its domain"
    except Unjudged as error:
        return str(error) if isinstance(error, Invalid) and error.must_raise else ""
    except (UsageError, ValueError) as error:
        return str(error)
