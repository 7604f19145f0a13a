"""Lengths for a formula's dimensions: read off arrays, and fitted to a kernel's declaration."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ....spec.formulas.formula import Formula
from ....spec.formulas.operands import BATCH, DeclaredOperand, Sizes
from ....spec.formulas.shapes import shown_by
from ..limits import Limits

_LONGEST_SEQUENCE = 1 << 12
"""Of tuples and strings, which cross item by item."""


def size_of(name: str, length: int) -> Any:
    """One axis of this length."""
    return (length,) if name == BATCH else length


def volume(sizes: Sizes) -> int:
    """The product of all the lengths."""
    return prod(max(n, 1) for size in sizes.values() for n in (size if isinstance(size, tuple) else [size]))


def is_data(operand: DeclaredOperand) -> bool:
    """What a kernel's declaration of ranks and lengths is about."""
    return operand.form == "tensor" and bool(operand.dims) and not operand.below and not operand.part_of


def within(formula: Formula, limits: Limits, shapes: Sequence[tuple[int, ...]]) -> bool:
    """`ranks` is of the first operand whose rank can vary."""
    data = [(operand, shape) for operand, shape in zip(formula.inputs, shapes, strict=True) if is_data(operand)]
    varying = [shape for operand, shape in data if BATCH in operand.dims]
    return all(map(limits.admits, varying[:1])) and all(limits.clamped(shape) == shape for _, shape in data)


def fitted(
    formula: Formula, limits: Limits, sizes: Sizes, attrs: Sizes, any_size: bool = False
) -> dict[str, Any] | None:
    """The lengths most like `sizes` that the kernel takes, unless they are far larger."""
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
    return sizes if within(formula, limits, shapes) and (any_size or volume(sizes) <= room) else None
