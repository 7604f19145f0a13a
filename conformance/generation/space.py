"""All the inputs of an elementwise op, numbered by their bits, and which of them a cell has tried."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...oracle.evaluation import Evaluation
from ...oracle.finite import outside_normal_range
from ...spec.bits import numbers_of, operands_of, widths
from ...spec.dtypes import Array, DType
from ...spec.op import OpSpec
from .case import Case
from .domain import unconvertible
from .generator import CaseGenerator
from .tables import TRIED_BITS


class InputSpace:
    def __init__(self, spec: OpSpec, dtype: DType) -> None:
        self.spec, self.dtype = spec, dtype
        self.dtypes = spec.operand_dtypes(dtype)
        self.bits = sum(widths(self.dtypes))

    def outside(self, operands: Sequence[Array], attrs: Mapping[str, Any], is_finite: bool) -> Array:
        """Marks the inputs that the contract gives no result, or that `finite_inputs` leaves out; it may be 0-d."""
        spec, dtype = self.spec, self.dtype
        outside = spec.outside_domain(dtype, operands)
        if is_finite:
            outside = outside | outside_normal_range(Evaluation(spec, dtype, operands, attrs))
        return outside | unconvertible(spec, dtype, operands[0], attrs) if spec.result_attribute else outside


class Untried:
    """Counts off the inputs that a kernel was judged on, since declared limits and declined cases can leave gaps."""

    def __init__(self, generator: CaseGenerator) -> None:
        self.space = space = InputSpace(generator.spec, generator.dtype)
        self.is_counted = space.bits <= TRIED_BITS and generator.spec.is_pointwise(generator.dtype)
        self.left: dict[str, Array] = {}
        """For each choice of attributes that still has any."""
        if not self.is_counted:
            return
        for attrs in generator.choices:
            every = operands_of(np.arange(2**space.bits), space.dtypes)
            with np.errstate(all="ignore"):
                outside = space.outside(every, attrs, generator.kernel.relaxations.is_finite)
                self.left[_key(attrs)] = ~outside & np.ones(2**space.bits, bool)

    def add(self, case: Case) -> None:
        if not self.left or case.call.invalid or len({x.shape for x in case.inputs}) > 1:
            return
        if (left := self.left.get(key := _key(case.attrs))) is not None:
            left[numbers_of(case.inputs, self.space.dtypes)] = False
            if not left.any():
                del self.left[key]

    @property
    def is_exhausted(self) -> bool:
        return self.is_counted and not self.left


def _key(attrs: Mapping[str, Any]) -> str:
    return repr(sorted(attrs.items()))
