"""Cuts a formula's operands down together, one dimension at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....spec.dtypes import Array
from ....spec.formulas.operands import BATCH, DeclaredOperand, length, names_in
from ....spec.formulas.shapes import sizes_of
from ..case import Case
from .case import formula_of

Dimension = tuple[str, int]
"""A name, or BATCH and one of its axes."""
_TOO_LONG_TO_LIST = 1 << 29
"""Only the columns of a CSR matrix get this long."""


def dimensions(case: Case) -> dict[Dimension, int]:
    """With their lengths. A CSR's entries come last, since cutting its rows and columns cuts those too."""
    formula = formula_of(case.spec)
    found = sizes_of(formula, case.inputs)
    batch = {(BATCH, axis): n for axis, n in enumerate(found.pop(BATCH, ()))}
    names = sorted(found, key=lambda name: name not in formula.dimensions)
    return batch | {(name, 0): found[name] for name in names if found[name] < _TOO_LONG_TO_LIST}


def without(case: Case, dimension: Dimension) -> Case | None:
    if dimension[0] != BATCH:
        return None
    pairs = zip(formula_of(case.spec).inputs, case.inputs, strict=True)
    return replace(case, inputs=tuple(x.squeeze(tuple(_axes_of(operand, dimension))) for operand, x in pairs))


def windows(case: Case, index: int) -> Iterator[Case]:
    """Supposes that the result has the largest operand's shape, and keeps one element of it, or one line."""
    operand, x = max(zip(formula_of(case.spec).inputs, case.inputs, strict=True), key=lambda pair: pair[1].size)
    if index < x.size and not operand.part_of:
        where = np.unravel_index(index, x.shape)
        chosen = {each: where[axes[0]] for each in dimensions(case) if (axes := _axes_of(operand, each))}
        for spared in (None, *reversed(chosen)):
            window = case
            for dimension, at in chosen.items():
                window = window if dimension == spared else cut(window, dimension, np.array([at]))
            yield window


def _axes_of(operand: DeclaredOperand, dimension: Dimension) -> list[int]:
    name, position = dimension
    if name == BATCH:
        return [operand.dims.index(BATCH) + position] if BATCH in operand.dims else []
    return [axis for dim, axis in operand.axes() if dim == name]


def cut(case: Case, dimension: Dimension, keep: Array) -> Case:
    """With only the positions in `keep` along a dimension."""
    arrays, at, name = list(case.inputs), 0, dimension[0]
    for operand in formula_of(case.spec).operands:
        x = arrays[at]
        if operand.form == "csr":
            arrays[at : at + 4] = _cut_csr(operand, arrays[at : at + 4], name, keep)
        else:
            for axis in _axes_of(operand, dimension):
                x = x.take(keep, axis)
            for dim, axis in operand.axes():
                if dim != name and names_in(dim) == [name]:
                    x = x.take(np.arange(min(length(dim, {name: keep.size}), x.shape[axis])), axis)
            if name in operand.below:
                renumbered = np.minimum(np.searchsorted(keep, x), keep.size - 1).astype(x.dtype)
                x = np.where(np.squeeze([bound == name for bound in operand.below]), renumbered, x)
            arrays[at] = x
        at += len(operand.components())
    return replace(case, inputs=tuple(arrays))


def _cut_csr(operand: DeclaredOperand, parts: Sequence[Array], name: str, keep: Array) -> list[Array]:
    indptr, indices, values, shape = parts
    coordinates = [np.repeat(np.arange(shape[0]), np.diff(indptr)), indices]
    kept, shape = np.isin(np.arange(indices.size), keep) | (name != operand.entries), shape.copy()
    for axis, dim in enumerate(operand.dims):
        if dim == name:
            kept &= np.isin(coordinates[axis], keep)
            coordinates[axis], shape[axis] = np.searchsorted(keep, coordinates[axis]), keep.size
    indptr = np.searchsorted(coordinates[0][kept], np.arange(shape[0] + 1)).astype(indptr.dtype)
    return [indptr, coordinates[1][kept].astype(indices.dtype), values[kept], shape]
