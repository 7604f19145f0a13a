"""Random values of one dtype, in named distributions."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator

from ...spec.dtypes import Array, DType, Shape
from ...spec.literals import widen
from ...spec.op import Edge, OpSpec
from .edges import edges, infinity_bits, ladder, nudged

DISTRIBUTIONS = (
    "ordinary", "mixed", "bits", "wide", "spec", "positive", "counting", "edges", "whole", "short",
    "tiny", "huge", "negative", "near_one", "fraction", "sparse", "constant", "ascending", "ladder", "dotted",
)  # fmt: skip
"""Most are uniform in kind, because kernels choose paths by what holds for a whole array."""

_SPEC_POOL = 6000
_MIXED_POOL = 1 << 14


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
    if not shape or rng.random() < 0.4:
        return np.asarray(rng.random(shape) < (0.6, 0.6, 0.1, 1, 0)[rng.integers(5)])
    rows, length = (*shape[:-1], 1), shape[-1]
    ends = np.clip(rng.uniform(-0.6, 1.4, rows), 0, 1) * length
    return (np.arange(length) < ends) ^ (rng.random(rows) < 0.25)


def convert(values: Array, dtype: DType) -> Array:
    """Any numbers to `dtype`; for integers, what is out of range goes to the nearest end."""
    if dtype.kind != "complex":
        values = values.real
    if dtype.is_inexact or values.dtype.kind != "f":
        return values.astype(dtype.numpy)
    above = values >= float(dtype.max)
    inside = np.where(above, 0, np.maximum(np.nan_to_num(values), float(dtype.min))).astype(dtype.numpy)
    return np.where(above, np.array(dtype.max, dtype.numpy), inside)


class ValueSampler:
    def __init__(self, spec: OpSpec, dtype: DType, seed: int) -> None:
        self.spec, self.dtype, self.seed = spec, dtype, seed
        self.data = [spec.inputs[at] for at in spec.data_positions]

    def draw(self, distribution: str, rng: Generator, count: int) -> Array:
        dtype = self.dtype
        if distribution in ("edges", "ladder", "mixed", "spec"):
            pool = (
                edges(dtype) if distribution == "edges" else ladder(dtype) if distribution == "ladder" else self._mixed
            )
            return sample(pool, rng, count)
        if distribution == "constant":
            return np.repeat(self.draw("ordinary", rng, 1), count)
        if distribution == "ascending":
            return np.sort(widen(self.draw("wide", rng, count))).astype(dtype.numpy)
        if distribution == "dotted":  # Cheap to make and to judge, for the longest arrays.
            values = self.draw("moderate" if count < 2**19 or len(self.data) == 1 else "ordinary", rng, count)
            values[positions(rng, count, count // 32)] = sample(self._mixed, rng, count // 32)
            return values
        if distribution == "sparse":
            values = self.draw("ordinary", rng, count)
            return np.where(random_bits(rng, count, np.dtype(np.uint8)) > 24, np.zeros((), values.dtype), values)
        if dtype.kind == "bool":
            return random_bits(rng, count, dtype.unsigned) > 127
        if dtype.kind == "complex":
            return _floats(distribution, rng, 2 * count, dtype.component).view(dtype.numpy)
        return (_floats if dtype.kind == "float" else _integers)(distribution, rng, count, dtype)

    def draw_together(self, distribution: str, rng: Generator, count: int) -> list[Array]:
        """One array for each data operand. The spec's edges relate operands, so their rows stay whole."""
        if distribution == "spec" and self.spec_edges:
            rows = positions(rng, self.spec_edges[0].size, count)
            return [column.take(rows) for column in self.spec_edges]
        if distribution == "mixed" and self.spec_edges:
            rows = positions(rng, self._mixed_rows[0].size, count)
            return [column.take(rows) for column in self._mixed_rows]
        return [self.draw(distribution, rng, count) for _ in self.data]

    @cached_property
    def _mixed(self) -> Array:
        rng = seeded_rng(self.seed, 1)
        shares = {
            "ordinary": 5,
            "edges": 4,
            "bits": 1,
            "wide": 2,
            "ladder": 1,
            "counting": 1,
            "whole": 1,
            "short": 1,
        }
        return np.concatenate(
            [self.draw(distribution, rng, share * _MIXED_POOL // 16) for distribution, share in shares.items()]
        )

    @cached_property
    def _mixed_rows(self) -> list[Array]:
        rng = seeded_rng(self.seed, 2)
        return [np.concatenate([column, sample(self._mixed, rng, 3 * _SPEC_POOL)]) for column in self.spec_edges]

    @cached_property
    def spec_edges(self) -> list[Array]:
        """Columns of the spec's own edges, half of them moved to a neighbouring value."""
        rng = seeded_rng(self.seed, 3)
        choices = [
            dict(zip(edge, ([formula] for formula in formulas), strict=True))
            for edge in self.spec.edges[self.dtype]
            for formulas in product(*edge.values())
        ]
        blocks = [self._evaluate(edge, rng, max(8, _SPEC_POOL // len(choices))) for edge in choices]
        return [np.concatenate(column) for column in zip(*blocks, strict=True)]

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


def _floats(distribution: str, rng: Generator, count: int, dtype: DType) -> Array:
    unsigned, fraction_bits = dtype.unsigned, dtype.precision - 1
    sign = 1 << (dtype.bits - 1)
    if distribution == "bits":
        bits = random_bits(rng, count, unsigned)
        # C lets pow(signalling NaN, 0) be NaN or 1, so NaNs are made quiet.
        bits[bits & (sign - 1) > infinity_bits(dtype)] |= 1 << (fraction_bits - 1)
        return bits.view(dtype.numpy)
    if distribution == "counting":
        return sample(np.arange(-9.0, 10.0).astype(dtype.numpy), rng, count)
    if distribution == "whole":
        wholes = np.rint(np.exp2(rng.random(count) * (dtype.precision + 3))) * sample(np.array([1, -1]), rng, count)
        return wholes.astype(dtype.numpy)
    top = dtype.max_exponent
    lowest, binades = {  # A count of binades that is a power of two lets one mask do the work.
        "wide": (-(top + 1) // 2, top + 1),
        "moderate": (-12, 32) if top > 15 else (-7, 16),
        "tiny": (-top, 4),
        "huge": (top - 3, 4),
        "near_one": (-1, 2),
        "fraction": (-min(32, (top + 1) // 2), min(32, (top + 1) // 2)),
    }.get(distribution, (-2, 8))
    mask = (binades << fraction_bits) - 1
    if distribution == "short":  # Few significant bits give exact results and ties.
        mask ^= (1 << (dtype.precision // 2 - 1)) - 1
    bits = random_bits(rng, count, unsigned)
    bits &= mask if distribution in ("positive", "near_one", "negative") else mask | sign
    bits += (lowest + top) << fraction_bits | sign * (distribution == "negative")
    return bits.view(dtype.numpy)


def _integers(distribution: str, rng: Generator, count: int, dtype: DType) -> Array:
    bits = random_bits(rng, count, dtype.unsigned).view(dtype.numpy)
    if distribution in ("wide", "moderate", "whole", "short"):
        shifts = (random_bits(rng, count, np.dtype(np.uint8)) & (dtype.bits - 1)).astype(dtype.numpy)
        return bits << shifts if distribution == "short" else bits >> shifts
    if distribution == "huge":
        ends = sample(np.array([dtype.max, dtype.min or dtype.max // 2], dtype.numpy), rng, count)
        return ends ^ (bits & 63)
    if distribution == "bits":
        return bits
    if distribution in ("positive", "negative"):
        return (bits & 63) + 1 if distribution == "positive" else ~(bits & 63)
    return bits >> (dtype.bits - {"ordinary": 7, "counting": 4}.get(distribution, 2))
