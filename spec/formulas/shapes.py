"""Reads the lengths of a formula's dimensions off its operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import Array
from .formula import Formula
from .operands import BATCH, DeclaredOperand, Sizes, length, linear, names_in


def shown_by(operand: DeclaredOperand, shape: tuple[int, ...], names: Any) -> dict[str, Any]:
    """The dimensions that one operand's shape shows. One that is only multiplied by a number is divided out."""
    sizes: dict[str, Any] = {}
    for dim, axis in operand.axes():
        if (line := linear(dim)) and line[0] in names and -len(shape) <= axis < len(shape):
            name, slope, start = line
            sizes[name] = -(-(shape[axis] - start) // slope)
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


def misshapen(formula: Formula, inputs: Sequence[Array], attrs: Sizes) -> list[tuple[DeclaredOperand, Array]]:
    """The arrays whose shapes are not as declared, given those before them."""
    sizes = {**attrs, **sizes_of(formula, inputs)}
    pairs = zip(formula.inputs, inputs, strict=True)
    return [(operand, x) for operand, x in pairs if _is_known(operand.dims, sizes) and operand.shape(sizes) != x.shape]


def as_declared(formula: Formula, inputs: Sequence[Array], attrs: Sizes) -> bool:
    """Whether the arrays have the shapes and the bounds that the operands are declared with."""
    sizes = {**attrs, **sizes_of(formula, inputs)}
    bounded = ((operand, x) for operand, x in zip(formula.inputs, inputs, strict=True) if operand.below)
    outside = (_is_known(each.below, sizes) and np.any((x < 0) | (x >= bounds(each, sizes))) for each, x in bounded)
    return not misshapen(formula, inputs, attrs) and not any(outside)


def _is_known(dims: Sequence[str], sizes: Sizes) -> bool:
    return all(name in sizes for dim in dims for name in names_in(dim))


def bounds(operand: DeclaredOperand, sizes: Sizes) -> Array:
    values = np.array([length(dim, sizes) for dim in operand.below])
    return values if values.size > 1 else values.reshape(())
