"""Launches elementwise kernels."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...spec.dtypes import DType, Shape
from .formulas import stored_type
from .tensors import Tensor, walk
from .terms import TermSource, conversion
from .work import Work, job_source


@cache
def _source(terms: TermSource) -> str:
    return job_source("map", f"Map<Terms, {stored_type(terms.dtype)}>", terms.source)


def common_shape(operands: Sequence[Tensor]) -> Shape:
    shapes = {operand.shape for operand in operands} - {()}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())


def map_into(work: Work, terms: TermSource, out: Tensor, *operands: Tensor) -> Tensor:
    tensors = [*operands, out]
    path = walk(out.shape, *(tensor.strides_in(out.shape) for tensor in tensors))
    packs = path.packs(tensors, terms.lanes)
    work.launch(_source(terms), packs or path.size, (*tensors, packs), path)
    return out


def mapped(work: Work, terms: TermSource, *operands: Tensor) -> Tensor:
    return map_into(work, terms, work.device.empty(common_shape(operands), terms.dtype), *operands)


def map_in_place(work: Work, terms: TermSource, values: Sequence[int], *operands: Tensor) -> Tensor:
    """Into the first operand. `values` are the positions of those that make up the value."""
    ref = operands[0]
    if common_shape([operands[at] for at in values]) not in ((), ref.shape):
        raise ValueError("the value must have the shape of its target, or be a scalar")
    ref.known = None
    return map_into(work, terms, ref, *operands)


def copy_into(work: Work, out: Tensor, x: Tensor) -> Tensor:
    bits = x.as_bits()
    map_into(work, conversion(bits.dtype, bits.dtype), out.as_bits(), bits)
    return out


def copy(work: Work, x: Tensor) -> Tensor:
    """In C order."""
    return copy_into(work, work.device.empty(x.shape, x.dtype), x)


def astype(work: Work, x: Tensor, dtype: DType) -> Tensor:
    """A copy in C order."""
    return copy(work, x) if x.dtype is dtype else mapped(work, conversion(x.dtype, dtype), x)
