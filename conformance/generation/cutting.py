"""Cuts a case's operands down together, one dimension at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...spec.dtypes import Array, Shape
from ...spec.errors import UsageError
from ...spec.formulas.operands import DeclaredOperand, Sizes, is_group, length, names_in
from ...spec.formulas.promises import is_real_index
from ...spec.growth import with_upstream
from ...spec.program import Slot
from ...spec.shapes import reduced_axes, transposed
from ...spec.signature import Axis, expanded
from .case import Case
from .structures import as_promised

_TOO_LONG_TO_LIST = 1 << 29
"""Only the columns of a CSR matrix get this long."""


class Dimension(NamedTuple):
    axes: frozenset[Axis]
    """Several where one array is passed twice, which makes them equal."""
    length: int


def _labelled(case: Case) -> list[tuple[DeclaredOperand, int, list[Axis], Shape]]:
    """Each operand, the position of its first input, what its axes stand for, and its shape."""
    signature = case.spec.signature
    shapes, starts = signature.operand_shapes(case.inputs), [0]
    for operand in signature.operands:
        starts.append(starts[-1] + len(operand.components()))
    return list(zip(signature.operands, starts, signature.axes(shapes, case.attrs), shapes, strict=False))


def dimensions(case: Case) -> list[Dimension]:
    """What indices count comes first, and a CSR's entries last, since cutting its rows and columns cuts those too."""
    signature, labelled = case.spec.signature, _labelled(case)
    sizes, lengths = signature.sizes_of(case.inputs, case.attrs), {}
    for name in (*signature.dimensions, *(x.entries for x in signature.operands if x.form == "csr")):
        if is_group(name):
            lengths |= {(name, at - len(sizes[name])): n for at, n in enumerate(sizes[name])}
        elif sizes.get(name, _TOO_LONG_TO_LIST) < _TOO_LONG_TO_LIST:
            lengths[name, 0] = sizes[name]
    tied = {axis: frozenset([axis]) for axis in lengths}
    if case.sharing and case.sharing.kind != "consecutive":
        first, *others = (axes for _, at, axes, _ in labelled if at in case.sharing.positions)
        for own in others:
            turned = transposed(own) if case.sharing.kind == "transposed" else own
            for pair in zip(first, turned, strict=False):
                if all(axis in tied for axis in pair):
                    tied |= dict.fromkeys(both := tied[pair[0]] | tied[pair[1]], both)
    counted = {axis for operand, _, axes, _ in labelled if operand.below for axis in axes}
    ordered = sorted(lengths, key=lambda axis: axis not in counted)
    return list(dict.fromkeys(Dimension(tied[axis], lengths[axis]) for axis in ordered))


def cut(case: Case, dimension: Dimension, keep: Array) -> Case:
    """With only the positions in `keep` along a dimension."""
    arrays, sizes = list(case.inputs), case.spec.signature.sizes_of(case.inputs, case.attrs)
    names = {name for name, _ in dimension.axes if not is_group(name)}
    for operand, at, axes, shape in _labelled(case):
        if operand.form == "csr":
            arrays[at : at + 4] = _cut_csr(operand, arrays[at : at + 4], names, keep)
            continue
        x = arrays[at]
        for number, (axis, n) in enumerate(zip(axes, shape, strict=False)):
            if axis in dimension.axes:
                x = x.take(keep, number) if n == dimension.length else x
            elif not is_group(axis[0]) and names & set(names_in(axis[0])) and sizes.keys() >= set(names_in(axis[0])):
                x = x.take(np.arange(min(length(axis[0], sizes | dict.fromkeys(names, keep.size)), n)), number)
        if keep.size and any(addressed := [each in dimension.axes for each in _addressed(operand, sizes)]):
            # Indices follow the rows that are left, or move to a neighbour.
            renumbered = np.minimum(np.searchsorted(keep, x), keep.size - 1).astype(x.dtype)
            x = np.where(np.squeeze(addressed) & is_real_index(operand, x, sizes), renumbered, x)
        elif operand.holds == "offsets" and names & set(names_in(operand.below[0])):
            x = np.searchsorted(keep, x).astype(x.dtype)
        if operand.below and not any(map(is_group, operand.below)) and sizes.keys() >= set(names_in(operand.below[0])):
            x = as_promised(operand, x, sizes | dict.fromkeys(names, keep.size))
        arrays[at] = x
    return refitted(replace(case, inputs=tuple(arrays)), (dimension.length, keep))


def refitted(case: Case, kept: tuple[int, Array] | None = None) -> Case:
    """With upstream gradients in the shapes of the results. `kept` is a length that was cut, and what is left of it."""
    shapes, arrays = [x.shape for x in case.inputs], list(case.inputs)
    with suppress(UsageError):  # Then there is no such call.
        for at, shape in enumerate(with_upstream(case.spec, case.dtype, case.attrs, shapes)):
            if len(shape) != arrays[at].ndim:
                arrays[at] = np.resize(arrays[at], shape)
            for axis, (old, new) in enumerate(zip(arrays[at].shape, shape, strict=True)):
                if old and old != new:
                    is_cut = kept and (old, new) == (kept[0], kept[1].size)
                    arrays[at] = arrays[at].take(kept[1] if kept and is_cut else np.arange(new) % old, axis)
    return replace(case, inputs=tuple(arrays))


def _addressed(operand: DeclaredOperand, sizes: Sizes) -> list[Axis]:
    """The axis that each coordinate of an operand of indices addresses."""
    return list(expanded(operand.below, {group: len(sizes[group]) for group in filter(is_group, operand.below)}))


def _cut_csr(operand: DeclaredOperand, parts: Sequence[Array], names: set[str], keep: Array) -> list[Array]:
    indptr, indices, values, shape = parts
    coordinates = [np.repeat(np.arange(shape[0]), np.diff(indptr)), indices]
    kept, shape = np.isin(np.arange(indices.size), keep) | (operand.entries not in names), shape.copy()
    for axis, dim in enumerate(operand.dims):
        if dim in names:
            kept &= np.isin(coordinates[axis], keep)
            coordinates[axis], shape[axis] = np.searchsorted(keep, coordinates[axis]), keep.size
    indptr = np.searchsorted(coordinates[0][kept], np.arange(shape[0] + 1)).astype(indptr.dtype)
    return [indptr, coordinates[1][kept].astype(indices.dtype), values[kept], shape]


def without(case: Case, dimension: Dimension) -> Case | None:
    """With an axis of length 1 removed from a group, and the attributes that name axes to match."""
    if not all(is_group(name) for name, _ in dimension.axes):
        return None
    signature, arrays, attrs = case.spec.signature, list(case.inputs), dict(case.attrs)
    sizes = signature.sizes_of(case.inputs, case.attrs)
    naming = [(each.name, each.operand) for each in signature.axis_attributes]
    naming += [(name, 0) for _, name in signature.rank_of if name in attrs]
    for number, (operand, at, axes, shape) in enumerate(_labelled(case)):
        gone = tuple(place for place, axis in enumerate(axes[: len(shape)]) if axis in dimension.axes)
        arrays[at] = arrays[at].squeeze(gone) if gone else arrays[at]
        if coordinates := [place for place, axis in enumerate(_addressed(operand, sizes)) if axis in dimension.axes]:
            arrays[at] = np.delete(arrays[at], coordinates, axis=-1)
        ranks = (name for name, owner, takes in signature.shaped_attributes if owner == number and takes == "rank")
        attrs |= dict.fromkeys(ranks, arrays[at].ndim)
        for name in (name for name, owner in naming if owner == number and attrs[name] is not None):
            left = [a - sum(a > b for b in gone) for a in reduced_axes(attrs[name], len(shape)) if a not in gone]
            if isinstance(attrs[name], tuple):
                attrs[name] = tuple(left)
            elif left:
                attrs[name] = left[0] - (len(shape) - len(gone) if attrs[name] < 0 else 0)
            else:
                return None
    return refitted(replace(case, inputs=tuple(arrays), attrs=attrs))


def windows(case: Case, slot: Slot | None, index: int) -> Iterator[Case]:
    """Cases cut down around one element of a result, the smallest first.

    Which dimension an axis of the result follows shows in how the result's shape changes when that one is cut.
    """
    if not (shape := _result_shape(case, slot)) or index >= np.prod(shape):
        return
    position, places = np.unravel_index(index, shape), {}
    for number, dimension in enumerate(dimensions(case)):
        if dimension.length > 1 and (other := _result_shape(cut(case, dimension, np.arange(1)).settled(), slot)):
            changed = [axis for axis, (n, m) in enumerate(zip(shape, other, strict=False)) if n != m]
            if changed:
                places[number] = min(int(position[changed[0]]), dimension.length - 1)
    for width, spared in ((1, None), (2, None), (3, None), *((1, number) for number in reversed(places))):
        window = case
        for number, at in places.items():
            if number != spared:
                dimension = dimensions(window)[number]
                window = cut(window, dimension, np.arange(min(width, dimension.length)) + max(at + 1 - width, 0))
        yield window


def _result_shape(case: Case, slot: Slot | None) -> Shape | None:
    try:
        return next((each.shape for each in case.evaluation.results if slot in (None, each.slot)), None)
    except UsageError:
        return None
