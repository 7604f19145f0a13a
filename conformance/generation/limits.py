"""The shapes that a kernel declares, and how large the smallest of them may be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lcm, prod
from typing import Any, NamedTuple

import numpy as np

from ...backends.protocol import MAX_RANK, MAX_SMALLEST, Kernel
from ...oracle.intervals.extents import too_large
from ...spec.dtypes import DType, Shape
from ...spec.errors import UsageError, unknown
from ...spec.formulas.formula import VARIANT
from ...spec.formulas.operands import BATCH, Sizes, is_group
from ...spec.growth import SHORTEST, largest_value
from ...spec.op import OpSpec
from ...spec.signature import Axis, OpSignature

MOST_FIXED = 1 << 22
"""Elements of a value when every dimension is at its shortest."""
MOST_DECLARED = 1 << 24
"""The same at the shortest lengths that a kernel declares, and the most that any row may then have."""
_UNLIMITED = 2**62
_LONGEST_SEQUENCE = 1 << 12
"""Of tuples and strings, which cross item by item."""


class Lengths(NamedTuple):
    """Those that one axis may have."""

    low: int = 0
    high: int = _UNLIMITED
    step: int = 1
    listed: tuple[int, ...] | None = None

    @staticmethod
    def declared(limits: Mapping[str, int] | Sequence[int]) -> "Lengths":
        """From an entry of a kernel's `dims`."""
        if isinstance(limits, Mapping):
            return Lengths(limits.get("min", 0), limits.get("max", _UNLIMITED), limits.get("multiple_of", 1))
        return Lengths(min(limits), max(limits), listed=tuple(limits))

    def as_declared(self) -> Mapping[str, int] | Sequence[int]:
        own = {"min": self.low, "max": self.high, "multiple_of": self.step}
        return self.listed or {key: n for (key, n), usual in zip(own.items(), ANY_LENGTH, strict=False) if n != usual}

    def holds(self, length: int) -> bool:
        is_listed = self.listed is None or length in self.listed
        return self.low <= length <= self.high and not length % self.step and is_listed

    def hold(self, lengths: Any) -> Any:
        """The same for an array."""
        is_listed = self.listed is None or np.isin(lengths, self.listed)
        return (self.low <= lengths) & (lengths <= self.high) & (lengths % self.step == 0) & is_listed

    def both(self, other: "Lengths") -> "Lengths":
        listed = self.listed if self.listed is not None else other.listed
        if listed is not None:
            listed = tuple(n for n in listed if self.holds(n) and other.holds(n))
        return Lengths(max(self.low, other.low), min(self.high, other.high), lcm(self.step, other.step), listed)

    def nearest(self, length: int) -> int:
        """The next one up, or the last. If there is none at all, the result is not among them either."""
        if self.listed is not None:
            return next((n for n in self.listed if n >= length), max(self.listed, default=length))
        return min(-(-max(length, self.low) // self.step), self.high // self.step) * self.step

    def includes(self, other: "Lengths") -> bool:
        first, last = other.nearest(0), other.nearest(_UNLIMITED)
        if other.listed is not None or self.listed is not None:
            return all(map(self.holds, other.listed or range(first, last + 1, other.step)))
        return self.holds(first) and last <= self.high and (first == last or not other.step % self.step)


ANY_LENGTH = Lengths()


@dataclass(frozen=True)
class Limits:
    kernel: Kernel

    @cached_property
    def dims(self) -> dict[str, Lengths]:
        return {name: Lengths.declared(limits) for name, limits in self.kernel.dims.items()}

    @cached_property
    def are_free(self) -> bool:
        kernel = self.kernel
        return kernel.ranks is None and kernel.multiple_of == 1 and kernel.max_length is None and not kernel.dims

    def is_contiguous(self, operand: str) -> bool:
        declared = self.kernel.contiguous
        return declared if isinstance(declared, bool) else operand in declared

    def check(self, signature: OpSignature) -> None:
        """Raises UsageError if `dims` names what the op lacks, or lists a length that the other limits rule out."""
        start = f'kernel {self.kernel.name!r}: "dims"'
        for name, lengths in self.dims.items():
            if name not in signature.dimensions:
                raise UsageError(f"{start}: {unknown('dimension', name, signature.dimensions)}")
            for dims in (x.dims for x in signature.operands if x.is_data and name in x.dims):
                rest = dims[dims.index(name) :]
                others = ANY_LENGTH if any(map(is_group, rest)) else self.of_data(len(rest))[0]
                for length in (n for n in lengths.listed or () if not others.holds(n)):
                    raise UsageError(f'{start} lists {name} = {length}, which "multiple_of" or "max_length" rules out')

    def multiples(self, rank: int) -> Shape:
        declared = self.kernel.multiple_of
        return (declared,) * rank if isinstance(declared, int) else ((1,) * rank + tuple(declared))[len(declared) :]

    def takes_rank(self, rank: int) -> bool:
        if self.kernel.ranks is not None:
            return rank in self.kernel.ranks
        return rank > 0 or self.multiples(1) == (1,)

    def of_data(self, rank: int) -> list[Lengths]:
        return [Lengths(0, self.kernel.max_length or _UNLIMITED, step) for step in self.multiples(rank)]

    def of_axes(self, signature: OpSignature, axes: Sequence[Sequence[Axis]]) -> Iterator[tuple[Axis, Lengths]]:
        """Every limit on the operands' axes but `dims`, which is on dimensions."""
        for operand, own in zip(signature.operands, axes, strict=True):
            if operand.is_data and not self.are_free:
                yield from zip(own, self.of_data(len(own)), strict=True)
            elif operand.form in ("tuple", "string"):
                yield own[0], Lengths(high=_LONGEST_SEQUENCE)

    def takes(self, signature: OpSignature, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> bool:
        if self.are_free:
            return True
        data = (shape for operand, shape in zip(signature.operands, shapes, strict=True) if operand.is_data)
        return (
            all(self.takes_rank(len(shapes[at])) for at in signature.ranked)
            and all(all(map(Lengths.holds, self.of_data(len(shape)), shape)) for shape in data)
            and (not self.dims or self._takes_sizes(signature.bind(shapes, attrs)))
        )

    def _takes_sizes(self, sizes: Mapping[str, Any]) -> bool:
        """A dimension that a vector lacks counts as 1 long."""
        found = ((lengths, sizes.get(name, 1)) for name, lengths in self.dims.items())
        return all(all(map(lengths.holds, n if isinstance(n, tuple) else [n])) for lengths, n in found)

    def flat_shape(self, size: int) -> Shape | None:
        """For an elementwise op: a shape of the lowest rank that holds `size` elements, or as many as it can."""
        shapes = []
        for rank in filter(self.takes_rank, (*range(1, MAX_RANK + 1), 0)):
            allowed = [each.both(self.dims.get(BATCH, ANY_LENGTH)) for each in self.of_data(rank)]
            shape = [each.nearest(1) for each in allowed]
            for axis in reversed(range(rank)):
                shape[axis] = allowed[axis].nearest(-(-size * shape[axis] // max(prod(shape), 1)))
            if all(map(Lengths.holds, allowed, shape)) and 0 < prod(shape) <= max(4 * size, 4 * MAX_SMALLEST):
                shapes.append(tuple(shape))
                if size <= prod(shape) <= max(4 * size, 4096):
                    return shapes[-1]
        return min(shapes, key=lambda shape: (max(size - prod(shape), 0), prod(shape)), default=None)


def check_size(spec: OpSpec, dtype: DType, attrs: Sizes, dims: Mapping[str, Lengths], kernel: str = "") -> None:
    """Refuses an op that is too large even in the smallest cases that a kernel takes."""
    shortest = dict.fromkeys(spec.signature.dimensions, SHORTEST)
    declared = {name: dims.get(name, ANY_LENGTH).nearest(1) for name in shortest}
    for variant in spec.variants(dtype, spec.with_defaults(attrs)):
        if (elements := largest_value(spec, dtype, variant, shortest)) > MOST_FIXED:
            given = "".join(f" and {name} = {value!r}" for name, value in attrs.items() if name != VARIANT)
            raise too_large(spec, elements, MOST_FIXED, f"even with each named dimension {SHORTEST} long{given}")
        if (elements := largest_value(spec, dtype, variant, declared)) > MOST_DECLARED:
            raise UsageError(
                f'kernel {kernel!r}: with the shortest of its "dims", {spec.name} has a value of {elements:,.0f} '
                f"elements, past the limit of {MOST_DECLARED:,}. Declare a smaller length too"
            )
