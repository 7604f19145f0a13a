"""The arrays of one call of a program, with what the oracle makes of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ....backends.calls import Call, Operand, Output
from ....oracle.program_evaluation import ProgramEvaluation
from ....spec.dtypes import INT64, Array, DType, dtype_of
from ....spec.formulas.formula import Formula
from ....spec.formulas.operands import INDEX, Sizes
from ....spec.op import OpSpec
from ....spec.program import VIEWS, Program, walk
from ....spec.relaxations import Relaxations
from ..case import Case, Recipe


@dataclass
class ProgramRecipe(Recipe):
    """`fills` repeat over the inputs, and `sizes` give their shapes."""

    sizes: Sizes = field(default_factory=dict)
    repeats: int = 1
    number: Any = None
    """The value of each operand that is a Python number."""
    count: int | None = None
    """The value of each 0-d operand that has a bound."""
    pattern: int | None = None
    """Chooses how indices and CSR entries are spread."""
    is_asked_for: bool = False
    """The sizes are the user's own, so they stay however large the values get."""


@dataclass
class ProgramCall(Call):
    evaluation: ProgramEvaluation = field(kw_only=True)
    dtype: DType = field(kw_only=True)


def formula_of(spec: OpSpec) -> Formula:
    assert spec.formula
    return spec.formula


def program_for(spec: OpSpec, dtype: DType, attrs: Mapping[str, Any], inputs: Sequence[Array]) -> Program:
    formula = formula_of(spec)
    indices = (dtype_of(x) for operand, x in zip(formula.inputs, inputs, strict=True) if operand.dtype == INDEX)
    return formula.program(dtype, attrs, next(indices, INT64))


def program_call(
    evaluation: ProgramEvaluation, dtype: DType, operands: tuple[Operand, ...], poison: int
) -> ProgramCall:
    outputs = tuple(_outputs(evaluation))
    out_shape, out_dtype = (outputs[0].shape, outputs[0].dtype) if outputs else ((), dtype.name)
    given = evaluation.program, operands, out_shape, out_dtype, poison, outputs, evaluation.repeats
    return ProgramCall(*given, evaluation=evaluation, dtype=dtype)


def _outputs(evaluation: ProgramEvaluation) -> Iterator[Output]:
    program = evaluation.program
    producers = {node.result: node.op for node in walk(program.nodes)}
    results = {result.slot[1]: result for result in evaluation.results if result.slot[2] in ("", "values")}
    for number, name in enumerate(program.outputs):
        result, form = results[program.label(number)], program.forms[name]
        variable = name * any(given.name == name for given in program.inputs)
        shares = bool(variable) or form != "tensor" or producers[name] in VIEWS
        yield Output(result.slot[1], form, result.results[-1].name, result.shape, variable, shares)


@dataclass
class ProgramCase(Case):
    relaxations: Relaxations = field(default_factory=Relaxations)
    repeats: int = 1
    most: float = 0
    """If given, the limit on the elements of any value that the oracle makes."""

    @cached_property
    def program(self) -> Program:
        return program_for(self.spec, self.dtype, self.attrs, self.inputs)

    @cached_property
    def evaluation(self) -> ProgramEvaluation:
        return ProgramEvaluation(self.spec, self.program, self.inputs, self.relaxations, self.repeats, self.most)

    @cached_property
    def elements(self) -> int:
        return max(x.size for x in self.inputs)

    @cached_property
    def tally(self) -> tuple[int, int]:
        """How many of the results' elements are decisive, and how many there are. Raises Unjudged."""
        with np.errstate(all="ignore"):
            results = *self.evaluation.results, *self.evaluation.recorded({})
            masks = [result.usual.decisive() for result in results if 0 not in result.shape]
        return sum(int(np.count_nonzero(mask)) for mask in masks), sum(mask.size for mask in masks)

    @cached_property
    def call(self) -> Call:
        return program_call(self.evaluation, self.dtype, self.operands, self.poison)
