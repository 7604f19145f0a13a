"""Fills a formula's operands."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from ....spec.dtypes import DTYPES, Array, DType, Shape, dtype_of
from ....spec.formulas.operands import DeclaredOperand, Sizes
from ....spec.formulas.shapes import bounds
from ....spec.literals import widen
from ....spec.op import OpSpec
from ....spec.program import walk
from ..case import Case
from ..domain import into_domain
from ..rows import paired, telling_positions
from ..sampling import ValueSampler, convert, mask, sample
from . import structures
from .case import ProgramCase, ProgramRecipe, formula_of
from .sizes import is_data, volume

_POOLS = {
    "zeros": (0.0, -0.0, 0.0, -0.0, 1, -1, 2.5),
    "small": (-4, -3, -2, -1, 0, 1, 2, 3, 4),
    "balanced": (-3, -2, -1, 1, 2, 3),
    "needles": (*[0] * 30, 1, 2),
    "signs": (-1, 1),
    "nothing": (0,),
    "steps": (1, 2, 3, 4),
}
_ROW_DISTRIBUTIONS = ("ordinary", "nothing", "small", "constant", "negative", "offset", "tiny", "sparse")
_SHAPED_DISTRIBUTIONS = ("masked", "towering", "paired", "level", "peaks", "scales")
_ROW_SCALES = (2.0**-9, 1, 2.0**-5, 32)
"""Small ones make a row's variance as small as the usual epsilons."""
_FEW_ITERATIONS_FROM = 5000
_FEW_SLICES = 12
"""Up to this many, each one shows without being a peak."""


def _peaked(shape: Shape, axis: Any, rng: Generator) -> Array:
    """A few slices along one axis outweigh all the others together, so that losing one shows at any length."""
    x = rng.uniform(0.5, 1, shape)
    if shape:
        if not _is_axis(axis, len(shape)):
            axis = -1 if shape[-1] >= 64 else shape.index(max(shape))
        if (length := shape[axis]) > _FEW_SLICES:
            slices, peaks = np.moveaxis(x, axis, 0), [0, -1, *telling_positions(rng, 4, length)]
            heights = 16 + slices[peaks]
            slices *= min(1, 30 / length**0.5)
            slices[peaks] = heights
    return x


def _masked(x: Array, axis: Any, rng: Generator) -> Array:
    """Rows padded with -inf on the left or on the right, down to a few elements, as attention masks leave them."""
    if not x.ndim:
        return x
    rows = np.moveaxis(x := x.copy(), axis if _is_axis(axis, x.ndim) else -1, -1)
    length, each = rows.shape[-1], (*rows.shape[:-1], 1)
    kept = np.floor(length ** rng.uniform(-0.05, 1, each))
    rows[np.where(rng.random(each) < 0.65, np.arange(length)[::-1], np.arange(length)) >= kept] = -np.inf
    return x


def _towering(x: Array, axis: Any, rng: Generator) -> Array:
    """In each row, one element is so far above the rest that a scale which was found without it overflows."""
    if not x.ndim:
        return x
    rows = np.moveaxis(x := x.copy(), axis if _is_axis(axis, x.ndim) else -1, -1)
    at = telling_positions(rng, prod(rows.shape[:-1]), rows.shape[-1])
    np.put_along_axis(rows, at.reshape(*rows.shape[:-1], 1), 800, -1)
    return x


def _is_axis(axis: Any, rank: int) -> bool:
    return type(axis) is int and -rank <= axis < rank


class OperandSampler:
    def __init__(self, spec: OpSpec, dtype: DType, seed: int) -> None:
        self.spec, self.dtype = spec, dtype
        self.sampler = cache(lambda each: ValueSampler(spec, each, seed))

    def values(self, fill: str | Array, dtype: DType, shape: Shape, rng: Generator) -> Array:
        count = prod(shape)
        if not isinstance(fill, str):
            return np.resize(fill if fill.dtype == dtype.numpy else convert(widen(fill), dtype), shape)
        if dtype.kind == "bool":
            return mask(shape, rng)
        if fill == "by_row":  # Kernels choose paths, and keep state, by the row.
            kinds = rng.integers(0, len(_ROW_DISTRIBUTIONS), (*shape[:-1], 1)[: len(shape)])
            choices = [self.values(distribution, dtype, shape[-1:], rng) for distribution in _ROW_DISTRIBUTIONS]
            return np.choose(kinds, [widen(x) for x in choices]).astype(dtype.numpy)
        if fill in _POOLS:
            pool = np.array(_POOLS[fill], float)
            return sample(convert(np.abs(pool) if dtype.kind == "unsigned" else pool, dtype), rng, count).reshape(shape)
        if fill == "one_to_two":
            return convert(rng.uniform(1, 2 if dtype.is_inexact else 40, shape), dtype)
        if fill in ("normal", *_SHAPED_DISTRIBUTIONS):
            return convert(np.asarray(rng.standard_normal(shape) * (1 if dtype.is_inexact else 9)), dtype)
        if fill == "offset":  # A spread that is small beside the mean, where bad algebra cancels.
            centre = 2.0 ** (dtype.precision * rng.uniform(0.3, 0.7))
            centre *= 1 if dtype.kind == "unsigned" else rng.choice((1, -1))
            return convert(np.asarray(centre + rng.uniform(-2, 2, shape)), dtype)
        return self.sampler(dtype).draw(fill, rng, count).reshape(shape)

    def operands(self, recipe: ProgramRecipe, index: DType, rng: Generator) -> list[Array] | None:
        """None if the sizes leave some operand no valid value."""
        formula, arrays = formula_of(self.spec), []
        sizes = {**recipe.attrs, **recipe.sizes}
        pattern = int(rng.random() * 1000) if recipe.pattern is None else recipe.pattern
        for number, operand in enumerate(formula.operands):
            fill, dtype = recipe.fills[number % len(recipe.fills)], operand.dtype_in(self.dtype, index)
            shape = operand.shape(sizes)
            if min(shape, default=0) < 0:
                return None
            if operand.form == "csr":
                parts = structures.csr_structure(*shape, pattern + number * (recipe.pattern is None), rng)  # type: ignore[call-arg]
                indptr, indices = (part.astype(index.numpy) for part in parts)
                arrays += [indptr, indices, self.values(fill, dtype, indices.shape, rng), np.array(shape, np.int64)]
            elif operand.below:
                if (chosen := self._bounded(operand, recipe, sizes, pattern, rng)) is None:
                    return None
                arrays.append(np.minimum(chosen, dtype.max).astype(dtype.numpy))
            elif operand.form == "string":
                arrays.append(structures.code_points(shape[0], rng))
            elif operand.form == "number" and recipe.number is not None:
                arrays.append(self.values(np.array([recipe.number]), dtype, (), rng))
            else:
                arrays.append(self.values(fill, dtype, shape, rng))
        if isinstance(recipe.fills[0], str) and recipe.fills[0] == "spec":
            self._spec_edges(arrays, rng)
        if isinstance(recipe.fills[0], str) and self.dtype.is_inexact:
            self._shaped(recipe.fills[0], arrays, recipe.attrs.get("axis"), rng)
        return [np.asarray(array) for array in arrays]

    def _shaped(self, distribution: str, arrays: list[Array], axis: Any, rng: Generator) -> None:
        """The distributions in which the first operand has a part of its own."""
        inputs = enumerate(formula_of(self.spec).inputs)
        data = [at for at, operand in inputs if is_data(operand) and not operand.dtype and arrays[at].size]
        for number, at in enumerate(data if distribution in _SHAPED_DISTRIBUTIONS else ()):
            x = widen(arrays[at])
            if distribution in ("masked", "towering"):
                x = x if number else (_masked if distribution == "masked" else _towering)(x, axis, rng)
            elif distribution == "paired":
                x = x if number or not x.ndim else paired(x.reshape(-1, x.shape[-1]).copy(), rng).reshape(x.shape)
            elif distribution == "scales":
                x = x if number else x * np.resize(_ROW_SCALES, (*x.shape[:-1], 1)[: x.ndim])
            elif (
                distribution == "level"
            ):  # Equal weights on terms of one sign, which a narrow accumulator cannot follow.
                x = rng.uniform(1, 2, x.shape) if number else np.zeros(x.shape)
            else:
                x = _peaked(x.shape, axis, rng) * (np.sign(x) if number > 1 else 1)
            arrays[at] = convert(np.asarray(x), self.dtype)

    def _bounded(
        self, operand: DeclaredOperand, recipe: ProgramRecipe, sizes: Sizes, pattern: int, rng: Generator
    ) -> Array | None:
        limit = bounds(operand, sizes)
        if operand.dims or not limit:
            return structures.indices(operand.shape(sizes), limit, pattern, rng)
        # Only the first such operand takes the recipe's count, or `while a > b` would never start.
        is_first = operand is next(x for x in formula_of(self.spec).operands if x.below and not x.dims)
        if recipe.count is not None and is_first:
            return np.asarray(recipe.count % limit)
        few = volume(recipe.sizes) >= _FEW_ITERATIONS_FROM or rng.random() < 0.6
        return np.asarray(int(rng.random() * (min(limit, 2 + 2 * is_first) if few else limit)))

    def _spec_edges(self, arrays: list[Array], rng: Generator) -> None:
        """The spec's edges relate operands, so those of one shape take the same rows."""
        if columns := self.sampler(self.dtype).spec_edges:
            named = {name for edge in self.spec.edges[self.dtype] for name in edge}
            rows: dict[Shape, Array] = {}
            for at, operand in enumerate(formula_of(self.spec).inputs):
                x = arrays[at]
                if operand.name in named or not (operand.below or operand.dtype):
                    chosen = rows.setdefault(x.shape, rng.integers(0, columns[0].size, x.shape))
                    arrays[at] = self.values(np.ravel(columns[at][chosen]), dtype_of(x), x.shape, rng) if x.size else x


def in_domain(case: ProgramCase) -> ProgramCase | None:
    """Inside the spec's own domain, and that of each op whose operands are inputs."""
    ops, position = formula_of(case.spec).ops, {name: at for at, name in enumerate(case.spec.inputs)}
    for node in walk(case.program.nodes):
        op, dtype = ops.get(node.op), DTYPES[node.dtype]
        if op and not op.formula and op.domain.get(dtype) and position.keys() >= set(node.args):
            case = _mended(case, op, dtype, [position[name] for name in node.args], dict(node.attrs)) or case
    for _ in range(2):  # Mending for one condition may break another.
        for condition in case.spec.domain[case.dtype]:
            names = tuple(dict.fromkeys(condition.operands))
            alone = replace(case.spec, inputs=names, domain={case.dtype: [condition]})
            if not (mended := _mended(case, alone, case.dtype, [position[name] for name in names], {})):
                return None
            case = mended
    return None if outside_domain(case) else case


def outside_domain(case: Case) -> bool:
    conditions = case.spec.domain[case.dtype]
    return not all(np.all(holds(case.dtype, case.spec.beside(case.inputs, holds.operands))) for holds in conditions)


def _mended(
    case: ProgramCase, op: OpSpec, dtype: DType, positions: list[int], attrs: Mapping[str, Any]
) -> ProgramCase | None:
    inputs, layouts = tuple(case.inputs[at] for at in positions), tuple(case.layouts[at] for at in positions)
    part = Case(op, dtype, inputs, layouts, attrs, aliased=case.aliased and positions[:2] == [0, 1])
    try:
        mended = into_domain(part)
    except (ValueError, IndexError):  # The operands do not broadcast; the oracle will say so.
        return None
    if mended is None or mended is part:
        return mended and case
    arrays = list(case.inputs)
    for at, values in zip(positions, mended.inputs, strict=True):
        arrays[at] = np.asarray(values).astype(arrays[at].dtype)
    return replace(case, inputs=tuple(arrays)).settled()
