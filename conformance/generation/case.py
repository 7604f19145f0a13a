"""A recipe says how to make a case; a case is the arrays and layouts of one call.

Neither changes once it is made. They are not frozen only because that would slow the making of each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

from ...backends.calls import Call, Operand
from ...spec.dtypes import Array, DType, Shape, dtype_of
from ...spec.op import OpSpec
from ...spec.shapes import result_shape
from .layouts import REPEATING_TRAITS, TURNED, Layout, as_laid_out, placement


class Plant(NamedTuple):
    """A lone special value among ordinary ones."""

    operand: int
    where: float
    """From 0 for the first element to 1 for the last."""
    value: Any

    def put_in(self, inputs: Sequence[Array]) -> None:
        if (values := inputs[self.operand]).size:
            values.flat[int(self.where * (values.size - 1))] = self.value


@dataclass
class Recipe:
    shapes: tuple[Shape, ...]
    fills: tuple[str | Array, ...]
    """For each operand, a distribution by name or values to repeat."""
    layouts: tuple[Layout, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    scalar: int | None = None
    """The position of a 0-d operand that is passed as a Python number."""
    aliased: bool = False
    """The first operand is passed as the second too."""
    plant: Plant | None = None
    index_dtype: str = ""
    seed: int | None = None
    """For a drawn recipe, which must give the same case whenever it is built."""


@dataclass
class Case:
    spec: OpSpec
    dtype: DType
    inputs: tuple[Array, ...]
    layouts: tuple[Layout, ...]
    attrs: Mapping[str, Any]
    scalar: int | None = None
    aliased: bool = False
    poison: int = 0

    @cached_property
    def shape(self) -> Shape:
        return result_shape(self.spec.shape, [x.shape for x in self.inputs], self.attrs)

    @cached_property
    def elements(self) -> int:
        """The size of the largest operand or of the result."""
        return max([prod(self.shape)] + [x.size for x in self.inputs])

    @property
    def is_turned(self) -> bool:
        return self.aliased and TURNED in self.layouts[1]

    def with_input(self, position: int, values: Array) -> Self:
        return replace(self, inputs=(*self.inputs[:position], values, *self.inputs[position + 1 :]))

    def settled(self) -> Self:
        """With the values that stride 0 and aliasing imply."""
        if not self.aliased and not any(trait in REPEATING_TRAITS for layout in self.layouts for trait in layout):
            return self
        inputs, layouts = list(map(as_laid_out, self.inputs, self.layouts)), list(self.layouts)
        if self.is_turned:
            inputs[1] = inputs[0].mT.copy()
        elif self.aliased:
            inputs[1], layouts[1] = inputs[0], layouts[0]
        return replace(self, inputs=tuple(inputs), layouts=tuple(layouts))

    @property
    def operands(self) -> tuple[Operand, ...]:
        operands = [Operand(x, *placement(self.layouts[at], x.shape)) for at, x in enumerate(self.inputs)]
        if self.is_turned:
            *batch, row, column = operands[0].strides
            operands[1] = Operand(self.inputs[1], (*batch, column, row), operands[0].offset, same_as=0)
        elif self.aliased:
            operands[1] = operands[1]._replace(same_as=0)
        return tuple(operands)

    @cached_property
    def call(self) -> Call:
        program = self.spec.program([dtype_of(x).name for x in self.inputs], self.attrs, self.scalar)
        result = self.spec.results_for(self.dtype, self.attrs)[-1]
        return Call(program, self.operands, self.shape, result.name, self.poison)
