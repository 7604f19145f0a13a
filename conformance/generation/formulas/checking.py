"""Tries a user's formula before any kernel is blamed for it."""

from collections.abc import Iterator
from itertools import cycle, islice, product

import numpy as np

from ....backends.protocol import Kernel
from ....oracle.intervals.bounds import Invalid, Unjudged
from ....oracle.program_comparison import compare_program
from ....spec.dtypes import INDEX_DTYPES
from ....spec.errors import SpecError, UsageError
from ....spec.formulas.formula import VARIANT
from ....spec.formulas.operands import BATCH, INDEX, Sizes
from ....spec.op import OpSpec
from ....spec.program import frozen
from ..profiles import PROFILES
from .generator import ProgramCaseGenerator
from .growth import check_size, peak

_TRIAL_LENGTHS = (2, 3, 5, 7, 11, 13, 17, 19)
_MOST_ELEMENTS = 1 << 22
_MOST_COMBINATIONS = 256


def check_formula(spec: OpSpec) -> None:
    """It must be small enough and have a program for every case, its shapes must work out, and its examples hold."""
    for dtype, examples in spec.examples.items():
        generator = ProgramCaseGenerator(spec, dtype, Kernel(op=spec.name, mode="fused"), PROFILES["quick"], 0)
        _check_programs(generator)
        if dtype is spec.dtypes[0]:
            _check_sizes(generator)
            _check_shapes(generator)
        for example in examples:
            evaluation = generator.example(example).evaluation
            try:
                got = {result.slot: x for result, x in zip(evaluation.results, example.results, strict=False)}
                problems = [miss.message for miss in compare_program(evaluation, got).misses if miss.slot in got]
            except Unjudged as error:
                problems = [str(error)]
            for problem in problems:
                raise SpecError(
                    spec.file, example.line, f"in {dtype}, this example disagrees with the oracle: {problem}"
                )


def _attribute_values(spec: OpSpec) -> dict[str, list[object]]:
    attrs = {name: each for name, each in spec.attrs.items() if name != VARIANT}
    return {name: [frozen(value) for value in (each.default, *each.values)] for name, each in attrs.items()}


def _check_programs(generator: ProgramCaseGenerator) -> None:
    """Loading a spec tries one attribute at a time, with int64 indices. Cases combine them, and have int32 too."""
    spec, values = generator.spec, _attribute_values(generator.spec)
    indices = INDEX_DTYPES if any(x.dtype == INDEX for x in generator.formula.inputs) else INDEX_DTYPES[-1:]
    combinations = [
        dict(zip(values, each, strict=True)) for each in islice(product(*values.values()), _MOST_COMBINATIONS)
    ]
    for variant, attrs, index in product(generator.variants, combinations, indices):
        try:
            generator.formula.program(generator.dtype, {**attrs, **variant}, index)
        except SpecError:
            raise
        except UsageError as error:
            given = [f"{name} = {value!r}" for name, value in {**attrs, **variant}.items()]
            if len(indices) > 1:
                given.append(f"{index} indices")
            raise SpecError(spec.file, spec.line, f"in {generator.dtype} with {', '.join(given)}: {error}") from None


def _check_sizes(generator: ProgramCaseGenerator) -> None:
    """Attributes may be lengths: each value is tried alone, and then the largest of each together."""
    values = _attribute_values(generator.spec)
    lengths = {name: [n for n in each if type(n) is int] for name, each in values.items()}
    alone = ({name: n} for name, each in values.items() for n in each[1:])
    for attrs in (*alone, {name: max(each) for name, each in lengths.items() if each}):
        check_size(generator.spec, generator.dtype, attrs)


def _check_shapes(generator: ProgramCaseGenerator) -> None:
    for variant in generator.variants:
        causes = {}
        for sizes in _trial_sizes(generator):
            causes[", ".join(f"{name} = {n}" for name, n in sizes.items())] = _refusal(generator, variant, sizes)
            if not all(causes.values()):
                break
        else:
            for lengths, cause in causes.items():
                raise SpecError(
                    generator.spec.file,
                    generator.spec.line,
                    f"the formula does not fit its operands; with {lengths}: {cause}",
                )


def _trial_sizes(generator: ProgramCaseGenerator) -> Iterator[Sizes]:
    """Multiples of what a formula may split an axis into, at each rank that it may need."""
    for factor, rank in ((1, 2), (2, 2), (2, 1), (12, 1), (2, 0), (2, 3), (64, 0)):
        lengths = (factor * n for n in cycle(_TRIAL_LENGTHS))
        sizes = {name: (3, 4, 2)[:rank] if name == BATCH else next(lengths) for name in generator.formula.dimensions}
        if peak(generator.spec, sizes) <= _MOST_ELEMENTS:
            yield sizes


def _refusal(generator: ProgramCaseGenerator, variant: Sizes, sizes: Sizes) -> str:
    recipe = generator.recipe(sizes, "steps", attrs={**generator.spec.defaults, **variant}, count=2)
    try:
        with np.errstate(all="ignore"):
            if case := generator.filled(recipe, generator.rng):
                case.evaluation.results  # noqa: B018
    except Unjudged as error:
        return str(error) if isinstance(error, Invalid) and error.must_raise else ""
    except SpecError:
        raise
    except ValueError as error:
        return str(error)
    return "" if case else "no values are inside its domain"
