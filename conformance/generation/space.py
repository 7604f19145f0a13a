"""All the inputs of an elementwise op, numbered by their bits, and which of them a cell has tried."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ...oracle.classes import is_pointwise
from ...spec.dtypes import BOOL, Array, DType
from ...spec.op import OpSpec
from .case import Case
from .domain import unconvertible
from .generator import CaseGenerator
from .tables import TRIED_BITS


class InputSpace:
    """An input's number is its operands' bits side by side, with the first operand's highest."""

    def __init__(self, spec: OpSpec, dtype: DType) -> None:
        self.spec, self.dtype = spec, dtype
        self.dtypes = spec.operand_dtypes(dtype)
        self.widths = widths(self.dtypes)
        self.bits = sum(self.widths)

    def numbers(self, operands: Sequence[Array]) -> Array:
        numbers = np.zeros(operands[0].size, np.intp)
        for values, dtype, width in zip(operands, self.dtypes, self.widths, strict=True):
            numbers = numbers << width | values.view(dtype.unsigned).ravel()
        return numbers

    def outside(self, operands: Sequence[Array], attrs: Mapping[str, Any]) -> Array:
        """Marks the inputs that the contract gives no result; it may be 0-d."""
        spec, dtype = self.spec, self.dtype
        outside = spec.outside_domain(dtype, operands)
        return outside | unconvertible(spec, dtype, operands[0], attrs) if spec.result_attribute else outside


def widths(dtypes: Sequence[DType]) -> list[int]:
    return [1 if dtype is BOOL else dtype.bits for dtype in dtypes]


def operands_of(numbers: Array, dtypes: Sequence[DType]) -> list[Array]:
    """For inputs of up to 32 bits."""
    sizes = widths(dtypes)
    if sizes == [32]:
        return [numbers.astype(np.uint32, copy=False).view(dtypes[0].numpy)]
    shifts = [sum(sizes) - end for end in accumulate(sizes)]
    return [
        (numbers >> shift & 2**size - 1).astype(dtype.unsigned).view(dtype.numpy)
        for dtype, size, shift in zip(dtypes, sizes, shifts, strict=True)
    ]


class Untried:
    """Counts off the inputs that a kernel was judged on, since declared limits and declined cases can leave gaps."""

    def __init__(self, generator: CaseGenerator) -> None:
        self.space = space = InputSpace(generator.spec, generator.dtype)
        self.is_counted = space.bits <= TRIED_BITS and is_pointwise(generator.spec, generator.dtype)
        self.left: dict[str, Array] = {}
        """For each choice of attributes that still has any."""
        if not self.is_counted:
            return
        for attrs in generator.choices:
            every = operands_of(np.arange(2**space.bits), space.dtypes)
            with np.errstate(all="ignore"):
                self.left[_key(attrs)] = ~space.outside(every, attrs) & np.ones(2**space.bits, bool)

    def add(self, case: Case) -> None:
        if not self.left or case.call.invalid or len({x.shape for x in case.inputs}) > 1:
            return
        if (left := self.left.get(key := _key(case.attrs))) is not None:
            left[self.space.numbers(case.inputs)] = False
            if not left.any():
                del self.left[key]

    @property
    def is_exhausted(self) -> bool:
        return self.is_counted and not self.left


def _key(attrs: Mapping[str, Any]) -> str:
    return repr(sorted(attrs.items()))
