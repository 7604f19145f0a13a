"""Random values of one dtype, in named distributions."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import product
from math import prod
from typing import Literal

import numpy as np
from numpy.random import Generator

from ...spec.bits import every_value, nudged
from ...spec.dtypes import DTYPES, FLOAT32, Array, DType, Shape
from ...spec.literals import widen
from ...spec.op import Edge, OpSpec
from .edges import absorbing, edges, fast_path_constants, ladder, specials, stored_in

Distribution = Literal[
    "ordinary", "normal", "moderate", "mostly_ordinary", "mixed", "edges", "specials", "ladder", "spec", "bits", "wide",
    "positive", "negative", "one_to_two", "counting", "whole", "short", "small", "nonzero", "steps",
    "tiny", "fraction", "small_scale", "huge", "large_scale", "near_one", "offset", "faint", "bold", "level",
    "constant", "special_constant", "ascending", "descending", "sparse", "zeros", "by_row", "banded", "telling",
]  # fmt: skip
"""Most are uniform in kind, because kernels choose paths by what holds for a whole array.

`telling` stands for the data in which the op at hand best shows one wrong element; telling.py makes it.
"""
PLAINEST: Distribution = "one_to_two"
"""Nothing cancels, overflows or leaves a function's domain."""

_POOLS = {
    "zeros": (0.0, -0.0),
    "small": (-4, -3, -2, -1, 0, 1, 2, 3, 4),
    "nonzero": (-3, -2, -1, 1, 2, 3),
    "steps": (1, 2, 3, 4),
}
_ROW_KINDS: tuple[Distribution, ...] = (
    "normal", "zeros", "small", "constant", "negative", "offset", "tiny", "small_scale", "large_scale", "sparse",
)  # fmt: skip
_BAND_HEIGHT = 8.0
"""Beside which the zeros have next to no weight in a softmax, and still some in float16."""
_SPEC_POOL = 6000
_MIXED_POOL = 1 << 14
_MIXED: dict[Distribution, int] = {
    "ordinary": 5, "edges": 4, "bits": 1, "wide": 2, "ladder": 1, "counting": 1, "whole": 1, "short": 1,
}  # fmt: skip
"""In sixteenths of that pool."""


def seeded_rng(*seeds: int) -> Generator:
    return Generator(np.random.SFC64(seeds))  # The fastest of NumPy's.


def positions(rng: Generator, size: int, count: int) -> Array:
    """As `rng.integers(0, size, count)`, in half the time."""
    if count < 1000 or size >= 1 << 24:
        return (rng.random(count) * size).astype(np.intp)
    scaled = random_bits(rng, count, np.dtype(np.uint32)).astype(np.int64)
    scaled *= size
    scaled >>= 32
    return scaled


def sample(pool: Array, rng: Generator, count: int) -> Array:
    return pool.take(positions(rng, len(pool), count), axis=0)


def random_bits(rng: Generator, count: int, unsigned: np.dtype) -> Array:
    return rng.bit_generator.random_raw(count * unsigned.itemsize // 8 + 1).view(unsigned)[:count]  # type: ignore[union-attr]


def mask(shape: Shape, rng: Generator) -> Array:
    """Random at some density; or rows that are each empty, full, a prefix or a suffix."""
    if not shape or rng.random() < 0.55:
        return np.asarray(rng.random(shape) < (0.6, 0.6, 0.1, 1, 1, 0)[rng.integers(6)])
    rows, length = (*shape[:-1], 1), shape[-1]
    ends = np.clip(rng.uniform(-0.6, 1.4, rows), 0, 1) * length
    return (np.arange(length) < ends) ^ (rng.random(rows) < 0.25)


def convert(values: Array, dtype: DType) -> Array:
    """Any numbers to `dtype`; for integers, what is out of range goes to the nearest end."""
    if dtype.kind != "complex":
        values = values.real
    if dtype.is_storage:
        return stored_in(values, dtype)
    if dtype.is_inexact or values.dtype.kind != "f":
        return values.astype(dtype.numpy)
    above = values >= float(dtype.max)
    inside = np.where(above, 0, np.maximum(np.nan_to_num(values), float(dtype.min))).astype(dtype.numpy)
    return np.where(above, np.array(dtype.max, dtype.numpy), inside)


class ValueSampler:
    def __init__(self, spec: OpSpec, dtype: DType, seed: int) -> None:
        self.spec, self.dtype, self.seed = spec, dtype, seed
        self.data = [spec.inputs[at] for at in spec.data_positions]

    def draw(self, distribution: Distribution, rng: Generator, count: int) -> Array:
        dtype = self.dtype
        if dtype.kind == "bool" and distribution not in ("constant", "special_constant", "sparse"):
            return random_bits(rng, count, dtype.unsigned) > 127
        match distribution:
            case "edges" | "ladder":
                return sample((edges if distribution == "edges" else ladder)(dtype), rng, count)
            case "specials":
                return np.resize(rng.permutation(specials(dtype)), count)
            case "mixed" | "spec":
                return sample(self._mixed, rng, count)
            case "constant":
                return np.repeat(self.scalar(rng) if rng.random() < 0.5 else self.draw("ordinary", rng, 1), count)
            case "special_constant":
                return np.repeat(sample(absorbing(dtype), rng, 1), count)
            case "ascending" | "descending":
                ordered = np.sort(widen(self.draw("wide" if rng.random() < 0.5 else "ordinary", rng, count)))
                return ordered[:: 1 if distribution == "ascending" else -1].astype(dtype.numpy)
            case "mostly_ordinary":  # Cheap to make and to judge, for the longest arrays.
                values = self.draw("moderate" if count < 2**19 or len(self.data) == 1 else "ordinary", rng, count)
                values[positions(rng, count, count // 32)] = sample(self._mixed, rng, count // 32)
                return values
            case "sparse":
                values = self.draw("ordinary", rng, count)
                return np.where(random_bits(rng, count, np.dtype(np.uint8)) > 24, _pool("zeros", dtype)[0], values)
            case "zeros" | "small" | "nonzero" | "steps":
                return sample(_pool(distribution, dtype), rng, count)
        if dtype.is_storage:
            return _codes(distribution, rng, count, dtype)
        if dtype.kind == "complex":
            return _floats(distribution, rng, 2 * count, dtype.component).view(dtype.numpy)
        return (_floats if dtype.kind == "float" else _integers)(distribution, rng, count, dtype)

    def shaped(self, distribution: Distribution, rng: Generator, shape: Shape) -> Array:
        if distribution == "level" and self.dtype.kind == "float":  # Each column is close to a value of its own.
            return convert(np.asarray(rng.uniform(0.25, 0.5, shape[-1:]) * rng.normal(1, 0.1, shape)), self.dtype)
        if distribution == "banded":
            return convert(_banded(shape), self.dtype)
        if distribution != "by_row" or len(shape) < 2:
            return self.draw(distribution, rng, prod(shape)).reshape(shape)
        # Kernels choose paths, and keep state, by the row.
        kinds = sample(np.arange(len(_ROW_KINDS)), rng, prod(shape[:-1]))
        rows = np.empty((kinds.size, shape[-1]), self.dtype.numpy)
        for kind in np.unique(kinds).tolist():
            chosen = np.flatnonzero(kinds == kind)
            rows[chosen] = self.shaped(_ROW_KINDS[kind], rng, (chosen.size, shape[-1]))
        return rows.reshape(shape)

    def scalar(self, rng: Generator) -> Array:
        """One that libraries special-case, the commonest most often."""
        constants = fast_path_constants(self.dtype)
        return constants[int(rng.random() ** 2.5 * constants.size) :][:1]

    def related(self, distribution: Distribution, rng: Generator, count: int, is_whole_array: bool) -> list[Array]:
        """A column for each of `data`. The spec's edges relate operands, so their rows stay whole.

        With `is_whole_array`, all the rows are of one edge, as a score that is summed from many elements needs.
        """
        if distribution not in ("spec", "mixed") or not self.spec_edges:
            return [self.draw(distribution, rng, count) for _ in self.data]
        columns = self.spec_edges if distribution == "spec" else self._mixed_rows
        blocks = len(self._edge_choices) if is_whole_array and distribution == "spec" else 1
        size = columns[0].size // blocks
        rows = positions(rng, size, count) + size * int(rng.random() * blocks)
        return [column.take(rows) for column in columns]

    @cached_property
    def _mixed(self) -> Array:
        rng = seeded_rng(self.seed, 1)
        return np.concatenate([self.draw(each, rng, share * _MIXED_POOL // 16) for each, share in _MIXED.items()])

    @cached_property
    def _mixed_rows(self) -> list[Array]:
        rng = seeded_rng(self.seed, 2)
        return [np.concatenate([column, sample(self._mixed, rng, 3 * _SPEC_POOL)]) for column in self.spec_edges]

    @cached_property
    def _edge_choices(self) -> list[Edge]:
        return [
            dict(zip(edge, ([formula] for formula in formulas), strict=True))
            for edge in self.spec.edges.get(self.dtype, ())
            for formulas in product(*edge.values())
        ]

    @cached_property
    def spec_edges(self) -> list[Array]:
        """Columns of the spec's own edges, half of them moved to a neighbouring value."""
        rng, choices = seeded_rng(self.seed, 3), self._edge_choices
        blocks = [self._evaluate(edge, rng, max(8, _SPEC_POOL // len(choices))) for edge in choices]
        return [np.concatenate(column) for column in zip(*blocks, strict=True)]

    def each_edge(self) -> Iterator[tuple[Array, ...]]:
        """The `spec_edges`, one edge at a time."""
        return zip(*(np.split(column, len(self._edge_choices)) for column in self.spec_edges), strict=True)

    def _evaluate(self, edge: Edge, rng: Generator, count: int) -> Sequence[Array]:
        dtype = self.dtype
        columns = {
            name: np.where(rng.random(count) < 0.6, self.draw("ordinary", rng, count), self.draw("wide", rng, count))
            for name in self.data
        }
        for name, (formula,) in edge.items():
            value = formula(dtype, {key: widen(x) for key, x in columns.items()}, lambda: rng.random(count))
            exact = convert(np.array(np.broadcast_to(value, count)), dtype)
            columns[name] = nudged(exact, np.resize([0, 0, 1, -1, 0, 0, 2, -2], count)[rng.permutation(count)], dtype)
        return list(columns.values())


@cache
def _pool(distribution: Distribution, dtype: DType) -> Array:
    pool = np.array(_POOLS[distribution], float)
    return convert(np.abs(pool) if dtype.kind == "unsigned" else pool, dtype)


def _banded(shape: Shape) -> Array:
    """Zeros, but for one band of equal values along the longest axis of each row. The bands together cover that axis.

    A tile that is lost anywhere is then a large share of one row's sum, and a row's maximum ties across its blocks.
    """
    if not (shape and prod(shape)):
        return np.zeros(shape)
    axis = shape.index(length := max(shape))
    rows = np.arange(prod(shape) // length).reshape(*shape[:axis], *shape[axis + 1 :], 1)
    return np.moveaxis((np.arange(length) * rows.size // length == rows) * _BAND_HEIGHT, -1, axis).copy()


def _offset(rng: Generator, count: int, dtype: DType) -> Array:
    """A spread that is small beside the mean, where bad algebra cancels."""
    centre = 2.0 ** (dtype.precision * rng.uniform(0.3, 0.8))
    is_negative = dtype.kind != "unsigned" and rng.random() < 0.5
    return convert((-centre if is_negative else centre) + rng.uniform(-2, 2, count), dtype)


@cache
def _by_size(dtype: DType) -> Array:
    """The codes of a storage format's finite numbers."""
    codes = every_value(dtype)
    sizes = np.abs(widen(codes).astype(np.float64))
    return codes[np.argsort(sizes, kind="stable")[: np.count_nonzero(np.isfinite(sizes))]]


def _codes(distribution: Distribution, rng: Generator, count: int, dtype: DType) -> Array:
    """A storage format has so few that the wide distributions pick among them. The others are a wider dtype's."""
    finite = _by_size(dtype)
    few = max(finite.size // 16, 4)
    pools = {"bits": every_value(dtype), "wide": finite, "tiny": finite[:few], "huge": finite[-few:]}
    if distribution in pools:
        return sample(pools[distribution], rng, count)
    if dtype.is_integer:
        values = _integers(distribution, rng, count, DTYPES["int8"])
        if distribution in ("positive", "one_to_two", "negative"):
            return convert(values % 7 + 1 if distribution != "negative" else ~(values & 7), dtype)
        return values.astype(dtype.numpy)  # It wraps.
    values = _floats(distribution, rng, count, FLOAT32)
    if distribution in ("ordinary", "positive", "negative", "short"):  # These reach 64, and most would saturate.
        values = values * min(1, dtype.max / 48)
    return convert(values, dtype)


def _floats(distribution: Distribution, rng: Generator, count: int, dtype: DType) -> Array:
    unsigned, fraction_bits = dtype.unsigned, dtype.precision - 1
    sign = 1 << (dtype.bits - 1)
    if distribution == "bits":
        bits = random_bits(rng, count, unsigned)
        # C lets pow(signalling NaN, 0) be NaN or 1, so NaNs are made quiet.
        bits[bits & (sign - 1) > dtype.infinity_bits] |= 1 << (fraction_bits - 1)
        return bits.view(dtype.numpy)
    if distribution == "counting":
        return sample(np.arange(-9.0, 10.0).astype(dtype.numpy), rng, count)
    if distribution == "whole":
        wholes = np.rint(np.exp2(rng.random(count) * (dtype.precision + 3))) * sample(np.array([1, -1]), rng, count)
        return wholes.astype(dtype.numpy)
    if distribution in ("normal", "small_scale", "large_scale"):
        scale = {"small_scale": -rng.uniform(4, 12), "large_scale": rng.uniform(3, 9)}.get(distribution, 0)
        values = rng.standard_normal(count, np.float64 if dtype.bits == 64 else np.float32)
        return (values * 2 ** round(scale)).astype(dtype.numpy, copy=False)
    if distribution in ("faint", "bold", "level"):
        return (rng.standard_normal(count, np.float32) * (1.5 if distribution == "bold" else 0.125)).astype(dtype.numpy)
    if distribution == "offset":
        return _offset(rng, count, dtype)
    top = dtype.max_exponent
    lowest, binades = {  # A count of binades that is a power of two lets one mask do the work.
        "wide": (-(top + 1) // 2, top + 1),
        "moderate": (-12, 32) if top > 15 else (-7, 16),
        "tiny": (-top, 4),
        "huge": (top - 3, 4),
        "near_one": (-1, 2),
        "one_to_two": (0, 1),
        "fraction": (-min(32, (top + 1) // 2), min(32, (top + 1) // 2)),
    }.get(distribution, (-2, 8))
    mask = (binades << fraction_bits) - 1
    if distribution == "short":  # Few significant bits give exact results and ties.
        mask ^= (1 << (dtype.precision // 2 - 1)) - 1
    bits = random_bits(rng, count, unsigned)
    bits &= mask if distribution in ("positive", "near_one", "one_to_two", "negative") else mask | sign
    bits += (lowest + top) << fraction_bits | sign * (distribution == "negative")
    return bits.view(dtype.numpy)


def _integers(distribution: Distribution, rng: Generator, count: int, dtype: DType) -> Array:
    bits = random_bits(rng, count, dtype.unsigned).view(dtype.numpy)
    if distribution == "offset":
        return _offset(rng, count, dtype)
    if distribution in ("wide", "moderate", "whole", "short", "large_scale"):
        shifts = (random_bits(rng, count, np.dtype(np.uint8)) & (dtype.bits - 1)).astype(dtype.numpy)
        return bits << shifts if distribution == "short" else bits >> shifts
    if distribution == "huge":
        ends = sample(np.array([dtype.max, dtype.min or dtype.max // 2], dtype.numpy), rng, count)
        return ends ^ (bits & 63)
    if distribution == "bits":
        return bits
    if distribution in ("positive", "one_to_two", "negative"):
        return ~(bits & 63) if distribution == "negative" else (bits & 63) + 1
    return bits >> (dtype.bits - {"ordinary": 7, "by_row": 7, "normal": 5, "counting": 4}.get(distribution, 2))
