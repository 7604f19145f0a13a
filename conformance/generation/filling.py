"""Fills the operands of a recipe."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import isqrt, prod
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator

from ...oracle.evaluation import Evaluation
from ...spec.dtypes import DTYPES, Array, DType, Shape
from ...spec.formulas.operands import DeclaredOperand
from ...spec.growth import with_upstream
from ...spec.literals import widen
from ...spec.program import Node, Program
from ...spec.shapes import reduced_axes
from . import structures
from .case import Recipe
from .draws import Draws
from .geometry import Geometries
from .injection import with_specials
from .sampling import Distribution, ValueSampler, convert, mask, positions, sample, seeded_rng
from .telling import TellingData
from .terms import TermPool
from .wish import Wish

_POOLED_FROM = 256
"""For a slow reference, larger arrays repeat a pool of values."""
_TERM_POOL = 1500


class OperandFiller:
    def __init__(self, geometries: Geometries, seed: int) -> None:
        self.geometries, self.seed = geometries, seed
        spec, dtype = self.spec, self.dtype = geometries.spec, geometries.dtype
        self.signature, self.sampler_of = spec.signature, cache(lambda each: ValueSampler(spec, each, seed))
        self.sampler = self.sampler_of(dtype)
        is_narrow = geometries.limits.kernel.mode == "low_precision" and spec.has_cell(dtype, "low_precision")
        self.telling = TellingData(self.sampler, is_narrow, self._term_pool)
        self._pools: dict[Any, TermPool | None] = {}
        self._is_pointwise, self._is_slow = spec.is_pointwise(dtype), dtype in spec.slow_dtypes

    def inputs(self, recipe: Recipe, program: Program, rng: Generator) -> list[Array]:
        arrays, shapes = self._structures(recipe, rng)
        wanted: dict[int, Any] = {
            at: recipe.values[x] for at, x in enumerate(self.geometries.owners) if at not in arrays
        }
        if telling := [at for at, values in wanted.items() if isinstance(values, str) and values == "telling"]:
            drawn = self.telling.draw(program, shapes, arrays, rng)
            wanted |= {at: drawn.get(at, "normal") for at in telling}
        related, largest = self._related(wanted, shapes, rng), max(map(prod, shapes))
        for at, values in wanted.items():
            given, shape = self.signature.inputs[at], shapes[at]
            dtype = given.dtype_in(self.dtype, DTYPES[recipe.index_dtype], recipe.attrs)
            is_drawn = not isinstance(values, np.ndarray)
            if is_drawn and largest > 1 and (prod(shape) == 1 or _is_one_value(recipe, at)) and rng.random() < 0.6:
                values = self.sampler_of(dtype).scalar(rng)
            elif is_drawn and at in related:
                values = related[at]
            arrays[at] = self._values(values, dtype, shape, rng)
            if recipe.specials and (placement := recipe.specials[self.geometries.owners[at]]) != "none":
                arrays[at] = with_specials(arrays[at], placement, _row_axes(recipe.attrs, shape, rng), rng)
        return [self._unless_lacking(given, arrays[at]) for at, given in enumerate(self.signature.inputs)]

    def _unless_lacking(self, operand: DeclaredOperand, x: Array) -> Array:
        return np.full_like(x, operand.default) if operand.name in self.geometries.limits.kernel.without else x

    def _structures(self, recipe: Recipe, rng: Generator) -> tuple[dict[int, Array], list[Shape]]:
        """The inputs that are not data, by position; and the shape of every input."""
        arrays, shapes, index, count = {}, [], DTYPES[recipe.index_dtype], recipe.count
        offsets: dict[Any, Array] = {}
        fitted = with_upstream(self.spec, self.dtype, recipe.attrs, recipe.shapes)
        for operand, shape in zip(self.signature.operands, fitted, strict=True):
            at = len(shapes)
            if operand.form == "csr":
                indptr, columns = structures.csr_structure(shape[0], shape[1], recipe.pattern, rng)
                arrays |= {at: indptr.astype(index.numpy), at + 1: columns.astype(index.numpy), at + 3: np.array(shape)}
                shapes += [indptr.shape, columns.shape, columns.shape, (2,)]
                continue
            shapes.append(shape)
            if operand.form == "string":
                arrays[at] = structures.code_points(shape[0], rng)
            elif operand.below:
                arrays[at] = self._bounded(operand, shape, recipe, count, rng)
                if operand.holds == "offsets":  # Two of one form are mostly the same, as in self-attention.
                    earlier = offsets.setdefault((shape, arrays[at].dtype, arrays[at].max(initial=0)), arrays[at])
                    arrays[at] = earlier.copy() if rng.random() < 0.7 else arrays[at]
                count = count if operand.dims else None  # Or `while a > b` would never start.
        return arrays, shapes

    def _bounded(
        self, operand: DeclaredOperand, shape: Shape, recipe: Recipe, count: int | None, rng: Generator
    ) -> Array:
        lengths = operand.lengths_below(sizes := {**recipe.attrs, **recipe.sizes})
        dtype = operand.dtype_in(self.dtype, DTYPES[recipe.index_dtype], recipe.attrs)
        if operand.dims or operand.least or operand.sentinel is not None:
            return structures.declared_indices(operand, shape, sizes, recipe.pattern, dtype, rng)
        is_free = recipe.count is None or any(name in recipe.sizes for name in operand.below)
        drawn = int(rng.random() * min(lengths[0], dtype.max if is_free else 2))
        if count is not None and (not is_free or rng.random() < 0.3):
            drawn = count % min(lengths[0], int(dtype.max) + 1)
        return np.array(drawn, dtype.numpy)

    def _related(self, wanted: Mapping[int, Any], shapes: Sequence[Shape], rng: Generator) -> dict[int, Array]:
        """The operands that have one distribution, where the spec's edges or a pool relate their elements."""
        data = [at for at in self.telling.data if isinstance(wanted[at], str)]
        if not data or not (self._is_slow or (wanted[data[0]] in ("spec", "mixed") and self.sampler.spec_edges)):
            return {}
        distribution = wanted[data[0]]
        alike = [at for at in data if wanted[at] == distribution]
        size = max(prod(shapes[at]) for at in alike)
        count = _POOLED_FROM // 2 + isqrt(size) if self._is_slow and size > _POOLED_FROM else size
        if self._is_slow and (len(alike) < len(self.telling.data) or len({shapes[at] for at in alike}) > 1):
            return {}
        columns = self.sampler.related(distribution, rng, count, not self._is_pointwise and rng.random() < 0.7)
        if count < size:
            rows = positions(rng, count, size)
            columns = [column.take(rows) for column in columns]
        return {at: columns[self.spec.data_positions.index(at)] for at in alike}

    def _values(self, values: Distribution | Array, dtype: DType, shape: Shape, rng: Generator) -> Array:
        size = prod(shape)
        if not isinstance(values, str):
            values = values if values.dtype == dtype.numpy else convert(widen(values), dtype)
            whole = values.ravel() if values.size >= size else values[None].repeat(-(-size // values.size), 0).ravel()
            return whole[:size].reshape(shape)
        is_mask = dtype.kind == "bool" and values not in ("ordinary", "constant", "special_constant")
        if is_mask and (dtype is not self.dtype or rng.random() < 0.3):
            return mask(shape, rng)
        if self._is_slow and size > 23:
            return sample(self.sampler_of(dtype).draw(values, rng, 23), rng, size).reshape(shape)
        return self.sampler_of(dtype).shaped(values, rng, shape)

    def _term_pool(self, attrs: Mapping[str, Any], node: Node) -> TermPool | None:
        """Inputs that are smaller than the terms are 1 in it, as they are in the data that it gives."""
        if (key := (repr(attrs), node.result)) not in self._pools:
            self._pools[key], last = None, next((x.dims[-1] for x in self.signature.operands if x.dims), "")
            long = [place for place in self.geometries.places if place[0] == last and place[1] == "last"]
            wish = Wish(_TERM_POOL, attrs=attrs, long=long, is_regular=True, rank=2)
            if (found := self.geometries.draw(Draws(Random(self.seed).random), wish)) and found.cost:
                recipe = Recipe(found.sizes, found.shapes, attrs, found.cost, ("small",) * len(found.shapes))
                inputs = self.inputs(recipe, self.spec.program_in(self.dtype, attrs), seeded_rng(self.seed, 5))
                largest = max(inputs, key=lambda x: (x.size, x.ndim)).shape
                for at in self.telling.data:
                    inputs[at] = inputs[at] if inputs[at].shape == largest else np.ones_like(inputs[at])
                evaluation = Evaluation(self.spec, self.dtype, inputs, attrs, self.geometries.limits.kernel.relaxations)
                self._pools[key] = TermPool.of(evaluation, node)
        return self._pools[key]


def _is_one_value(recipe: Recipe, position: int) -> bool:
    return bool(recipe.layouts) and "repeated" in recipe.layouts[position]


def _row_axes(attrs: Mapping[str, Any], shape: Shape, rng: Generator) -> Sequence[int]:
    """Those that the call names; or else the last, or the longest."""
    try:
        if "axis" in attrs:
            return reduced_axes(attrs["axis"], len(shape))
    except ValueError:
        pass
    return [len(shape) - 1 if rng.random() < 0.6 else shape.index(max(shape))] if shape else []
