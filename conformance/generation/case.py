"""A recipe says how to make a case; a case is the arrays and layouts of one call.

Neither changes once it is made. They are not frozen only because that would slow the making of each.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Self

from ...backends.calls import Call, Operand, Out, Stretch
from ...oracle.evaluation import Evaluation
from ...spec.dtypes import Array, DType, Shape
from ...spec.formulas.operands import Sizes
from ...spec.op import OpSpec
from ...spec.relaxations import Relaxations
from ...spec.shapes import AskedShape, transposed
from .calling import make_call
from .injection import Placement
from .layouts import Layout, Sharing, as_laid_out, placement, repeated_axes, sibling_places
from .sampling import PLAINEST, Distribution
from .structures import Pattern


@dataclass
class Recipe:
    sizes: Sizes
    shapes: tuple[Shape, ...]
    """Of each operand. Where it may broadcast, this says more than `sizes`."""
    attrs: Mapping[str, Any]
    cost: float
    """About the elements of the largest value."""
    values: tuple[Distribution | Array, ...]
    """For each operand, a distribution or values to repeat."""
    specials: tuple[Placement, ...] = ()
    """For each operand, where special values go."""
    layouts: tuple[Layout, ...] = ()
    """For each input."""
    scalar: int | None = None
    """The position of a 0-d operand that is passed as a Python number."""
    sharing: Sharing | None = None
    out: Layout = ()
    out_in: int | None = None
    """The position of an input that is passed as `out` too."""
    index_dtype: str = "int64"
    pattern: Pattern = "random"
    """Of indices, and of CSR entries."""
    count: int | None = 1
    """The value of the first 0-d operand that has a bound, as a loop's count has; None for any, -1 for most."""
    repeats: int = 1
    before: "Recipe | None" = None
    """The call just before it, which a stale cache would confuse with it."""
    relaid: "tuple[Recipe, ...]" = ()
    """The calls just after it, on the same values in other layouts. They need no work of the oracle's."""
    seed: int | None = None
    """For a recipe that must give the same case whenever it is built."""
    repetition: int = 0
    """Each gives other values from the same seed."""
    row: int | None = None
    """Its place in the covering array."""
    asked: AskedShape | None = None
    """The shape that the user asked for, if it has one."""
    tests_noise: bool = False
    stretch: Stretch | None = None
    """If given, the case is the pool of a large one."""

    def banded(self) -> "Recipe":
        """With the first operand in bands, which show what a kernel does with each block of a long row."""
        return replace(self, values=("banded", *["normal"] * (len(self.values) - 1)), specials=())

    @property
    def is_banded(self) -> bool:
        return any(isinstance(x, str) and x == "banded" for x in self.values)

    @property
    def is_plainest(self) -> bool:
        return all(isinstance(x, str) and x == PLAINEST for x in self.values) and set(self.specials) <= {"none"}


@dataclass
class Case:
    spec: OpSpec
    dtype: DType
    inputs: tuple[Array, ...]
    layouts: tuple[Layout, ...]
    attrs: Mapping[str, Any]
    relaxations: Relaxations = field(default_factory=Relaxations)
    scalar: int | None = None
    sharing: Sharing | None = None
    out: Layout = ()
    out_in: int | None = None
    poison: int = 0
    repeats: int = 1
    most: float = 0
    """If given, the limit on the elements of any value that the oracle makes."""
    tests_noise: bool = False
    stretch: Stretch | None = None

    @cached_property
    def evaluation(self) -> Evaluation:
        given = self.spec, self.dtype, self.inputs, self.attrs
        return Evaluation(*given, self.relaxations, self.scalar, self.repeats, self.most, None, self.tests_noise)

    @cached_property
    def elements(self) -> int:
        """The size of the largest operand or of the first output."""
        return max([prod(self.call.out_shape)] + [x.size for x in self.inputs])

    def with_input(self, position: int, values: Array) -> Self:
        return replace(self, inputs=(*self.inputs[:position], values, *self.inputs[position + 1 :]))

    def relaid(self, recipe: Recipe) -> Self:
        """The same values, and so the same evaluation, in the layouts of `recipe`."""
        case = replace(self, layouts=recipe.layouts, out=recipe.out, out_in=recipe.out_in, poison=self.poison + 1)
        case.evaluation, case.elements = self.evaluation, self.elements
        return case

    def stretched(self, stretch: Stretch | None) -> Self:
        """The same pool, and so the same evaluation, at another size."""
        case = replace(self, stretch=stretch)
        case.evaluation = self.evaluation
        return case

    def original_of(self, position: int) -> int:
        """The input whose values this one shows."""
        sharing = self.sharing
        return sharing.positions[0] if sharing and sharing.is_aliasing and position in sharing.positions else position

    def settled(self) -> Self:
        """With the values that stride 0 and aliasing imply."""
        if not self.sharing and not any(layout and repeated_axes(layout, 1) for layout in self.layouts):
            return self
        inputs, layouts = list(map(as_laid_out, self.inputs, self.layouts)), list(self.layouts)
        for at in range(len(inputs)):
            if self.sharing and (original := self.original_of(at)) != at:
                is_turned = self.sharing.kind == "transposed" and inputs[original].ndim > 1
                inputs[at], layouts[at] = inputs[original].mT.copy() if is_turned else inputs[original], ()
        return replace(self, inputs=tuple(inputs), layouts=tuple(layouts))

    @property
    def operands(self) -> tuple[Operand, ...]:
        operands = [Operand(x, *placement(self.layouts[at], x.shape)) for at, x in enumerate(self.inputs)]
        if not self.sharing:
            return tuple(operands)
        kind, (first, *others) = self.sharing
        strides, offset = operands[first].strides, operands[first].offset
        if self.sharing.is_aliasing:
            strides = transposed(strides) if kind == "transposed" else strides
            for at in others:
                operands[at] = Operand(self.inputs[at], strides, offset, same_as=first)
        elif all(self.inputs[at].size for at in (first, *others)):
            places = sibling_places(kind, [self.inputs[at].shape for at in (first, *others)])
            for at, (strides, distance) in zip((first, *others), places, strict=True):
                beside = (first, distance) if distance else None
                operands[at] = Operand(self.inputs[at], strides, 0 if beside else offset, beside=beside)
        return tuple(operands)

    @cached_property
    def call(self) -> Call:
        """Raises Unjudged."""
        call = make_call(self.evaluation, self.operands, self.poison)
        if self.out or self.out_in is not None:
            call.outs = self._outs(call)
        call.stretch = self.stretch
        return call

    def _outs(self, call: Call) -> tuple[Out, ...]:
        """The first output that has the form of the input `out_in` takes its place."""
        outs = [Out(*placement(self.out, output.shape)) for output in call.outputs]
        if self.out_in is not None:
            given, form = call.operands[self.out_in], call.program.inputs[self.out_in]
            for at, output in enumerate(call.outputs):
                if (output.shape, output.dtype) == (given.values.shape, form.dtype):
                    outs[at] = Out(given.strides, given.offset, self.out_in)
                    break
        return tuple(outs)
