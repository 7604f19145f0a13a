"""Lengths for a formula's dimensions: read off arrays, and fitted to a kernel's declaration."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.formulas.formula import Formula
from ...spec.formulas.operands import BATCH, Operand, Sizes, length, names_in
from ..generation.limits import Limits

_LONGEST_SEQUENCE = 1 << 12
"""Of tuples and strings, which cross item by item."""


def size_of(name: str, length: int) -> Any:
    """One axis of this length."""
    return (length,) if name == BATCH else length


def volume(sizes: Sizes) -> int:
    """The product of all the lengths."""
    return prod(max(n, 1) for size in sizes.values() for n in (size if isinstance(size, tuple) else [size]))


def is_data(operand: Operand) -> bool:
    """What a kernel's declaration of ranks and lengths is about."""
    return operand.form == "tensor" and bool(operand.dims) and not operand.below and not operand.part_of


def within(formula: Formula, limits: Limits, shapes: Sequence[tuple[int, ...]]) -> bool:
    """`ranks` is of the first operand whose rank can vary."""
    data = [(operand, shape) for operand, shape in zip(formula.inputs, shapes, strict=True) if is_data(operand)]
    varying = [shape for operand, shape in data if BATCH in operand.dims]
    return all(map(limits.admits, varying[:1])) and all(limits.clamped(shape) == shape for _, shape in data)


def fitted(formula: Formula, limits: Limits, sizes: Sizes, attrs: Sizes) -> dict[str, Any] | None:
    """The lengths most like `sizes` that the kernel takes."""
    sizes = dict(sizes)
    for operand in formula.operands:
        if operand.form in ("tuple", "string") and operand.dims[0] in sizes:
            sizes[operand.dims[0]] = min(sizes[operand.dims[0]], _LONGEST_SEQUENCE)
    if limits.free:
        return sizes
    data, room = [operand for operand in formula.inputs if is_data(operand)], max(4 * volume(sizes), 1 << 20)
    for operand in [each for each in data if BATCH in each.dims][:1]:
        if (shape := limits.fit(operand.shape({**attrs, **sizes}), len(operand.dims) - 1)) is None:
            return None
        sizes |= shown_by(operand, shape, sizes)
    for operand in data * 2:
        sizes |= shown_by(operand, limits.clamped(operand.shape({**attrs, **sizes})), sizes)
    shapes = [operand.shape({**attrs, **sizes}) if is_data(operand) else () for operand in formula.inputs]
    return sizes if within(formula, limits, shapes) and volume(sizes) <= room else None


def shown_by(operand: Operand, shape: tuple[int, ...], names: Any) -> dict[str, Any]:
    """The dimensions that one operand's shape shows. One that is only multiplied by a number is divided out."""
    sizes: dict[str, Any] = {}
    for dim, axis in operand.axes():
        if len(inner := names_in(dim)) == 1 and inner[0] in names and -len(shape) <= axis < len(shape):
            zero, one = (length(dim, {inner[0]: n}) for n in (0, 1))
            sizes[inner[0]] = -(-(shape[axis] - zero) // ((one - zero) or 1))
    if BATCH in operand.dims:
        start = operand.dims.index(BATCH)
        sizes[BATCH] = shape[start : len(shape) - (len(operand.dims) - start - 1)]
    return sizes


def sizes_of(formula: Formula, inputs: Sequence[Array]) -> dict[str, Any]:
    """Those that the arrays show."""
    sizes: dict[str, Any] = {}
    for operand, x in reversed(list(zip(formula.inputs, inputs, strict=True))):
        matrix = operand.part_of
        if matrix and operand.form == "tuple":
            sizes |= shown_by(matrix, tuple(x.tolist()), formula.dimensions)
        else:
            sizes |= shown_by(operand, x.shape, [*formula.dimensions, *([matrix.entries] if matrix else [])])
    return sizes


def as_declared(formula: Formula, inputs: Sequence[Array], attrs: Sizes) -> bool:
    """Whether the arrays have the shapes and the bounds that the operands are declared with."""
    sizes = {**attrs, **sizes_of(formula, inputs)}
    for operand, x in zip(formula.inputs, inputs, strict=True):
        if _is_known(operand.dims, sizes) and operand.shape(sizes) != x.shape:
            return False
        if operand.below and _is_known(operand.below, sizes) and np.any((x < 0) | (x >= bounds(operand, sizes))):
            return False
    return True


def _is_known(dims: Sequence[str], sizes: Sizes) -> bool:
    return all(name in sizes for dim in dims for name in names_in(dim))


def bounds(operand: Operand, sizes: Sizes) -> Array:
    values = np.array([length(dim, sizes) for dim in operand.below])
    return values if values.size > 1 else values.reshape(())
