"""What case generation and shrinking need from a shape rule, and the parts that all rules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product, starmap
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from ...backends.memory import POISONS
from ...backends.protocol import Kernel
from ...spec.dtypes import Array, DType, Shape
from ...spec.errors import UsageError
from ...spec.op import OpSpec
from ...spec.program import frozen
from .case import Case, Plant, Recipe
from .domain import into_domain
from .edges import specials
from .layouts import CONTIGUOUS_TRAITS, REPEATING_TRAITS, TRAITS, Layout
from .limits import Limits
from .palette import Palette
from .profiles import Profile

T = TypeVar("T")
Pick = Callable[[Sequence[Any]], Any]
"""Chooses one of the options, which are listed simplest first."""
Dimension = Sequence[tuple[int, int]]
"""The (operand, axis) pairs that must keep one length."""

LENGTHS = (
    1, 2, 3, 0, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 100, 127, 128, 129, 255, 256, 257,
    1000, 1025, 4097,
)  # fmt: skip
BLOCKS = (48, 64, 96, 128, 192, 256, 384, 512, 768, 1000, 1024, 2048, 4096, 8192, 10_000, 2**14, 2**15, 2**16)
"""Vector widths, block sizes and threading thresholds."""
BULKY_FROM = 1 << 15
"""When `draw` is given more room than this, it fills it, with every axis long."""


class Maker(ABC):
    def __init__(self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: Profile, seed: int) -> None:
        self.spec, self.dtype, self.kernel, self.profile, self.seed = spec, dtype, kernel, profile, seed
        self.limits = Limits(kernel)
        self.palette = Palette(spec, dtype, seed)
        self.rng = np.random.default_rng([seed, 0])
        self.arity = len(spec.inputs)

    @abstractmethod
    def battery(self) -> Iterator[Recipe]:
        """Small cases first, so that the first failure found is quick to shrink."""

    @abstractmethod
    def draw(self, pick: Pick, most: int) -> Recipe:
        """Any recipe of up to about `most` elements."""

    @abstractmethod
    def of_shape(self, shape: Shape, layout: Layout = ()) -> Iterator[Recipe]:
        """Recipes whose first operand has this shape."""

    @abstractmethod
    def fit(self, recipe: Recipe) -> Recipe | None:
        """With shapes that the kernel takes."""

    @abstractmethod
    def fill(self, recipe: Recipe, rng: Generator) -> list[Array]: ...

    @abstractmethod
    def dimensions(self, case: Case) -> list[Dimension]: ...

    @abstractmethod
    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        """Cases cut down to what one element of the result depends on, the smallest first."""

    def cut(self, case: Case, dimension: Dimension, keep: Array) -> Case:
        """With only the positions in `keep` along a dimension."""
        for operand, axis in dimension:
            case = case.with_input(operand, case.inputs[operand].take(keep, axis))
        return case

    def without(self, case: Case, dimension: Dimension) -> Case | None:
        """With a dimension of length 1 removed."""
        for operand, axis in dimension:
            case = case.with_input(operand, case.inputs[operand].squeeze(axis))
        return case

    def build(self, recipe: Recipe) -> Case | None:
        """None if the kernel's declaration or the op's domain leaves no case like the recipe."""
        rng = self.rng if recipe.seed is None else np.random.default_rng([self.seed, 4, recipe.seed])
        attrs = {
            name: frozen([attribute.default, *attribute.values][int(rng.random() * (len(attribute.values) + 1))])
            for name, attribute in self.spec.attrs.items()
        }
        attrs |= {name: value for name, value in {**recipe.attrs, **self.kernel.attrs}.items() if name in attrs}
        if not (fitted := self.fit(replace(recipe, attrs=attrs) if attrs else recipe)):
            return None
        inputs = self.fill(fitted, rng)
        if (plant := fitted.plant) and (values := inputs[plant.operand]).size:
            values.flat[int(plant.where * (values.size - 1))] = plant.value
        layouts = tuple(
            layout and self._permitted(layout, at, inputs[at].ndim)
            for at, layout in enumerate(fitted.layouts or [()] * self.arity)
        )
        scalar = fitted.scalar if fitted.scalar is not None and not inputs[fitted.scalar].ndim else None
        aliased = fitted.aliased and scalar is None and inputs[0].shape == inputs[1].shape
        case = Case(
            self.spec, self.dtype, tuple(inputs), layouts, attrs, scalar, aliased, int(rng.random() * len(POISONS))
        )
        return into_domain(case.settled())

    def admits(self, case: Case) -> bool:
        """Whether a case that was not built from a recipe is valid, and inside the kernel's declaration."""
        try:
            case.shape  # noqa: B018
        except UsageError:
            return False
        data = (x for at, x in enumerate(case.inputs) if at != self.spec.index_position)
        return (
            all(self.limits.admits(x.shape) for x in data)
            and all(case.attrs[name] == value for name, value in self.kernel.attrs.items())
            and not self.spec.outside_domain(self.dtype, case.inputs).any()
        )

    def _permitted(self, layout: Layout, position: int, rank: int) -> Layout:
        if self.kernel.contiguous:
            return tuple(trait for trait in layout if trait in CONTIGUOUS_TRAITS)
        if position == 0 and self.spec.in_place:
            return tuple(trait for trait in layout if trait not in REPEATING_TRAITS)
        if position == 1 and self.spec.shape == "scatter_nd":  # Repeating a coordinate could put it out of range.
            stride_zero = "repeated_rows" if rank > 1 else "offset"
            return tuple(stride_zero if trait in REPEATING_TRAITS else trait for trait in layout)
        return layout

    def plants(self, *operands: int) -> Iterator[Plant]:
        """Each special value first, in the middle and last."""
        return self.some(starmap(Plant, product(operands, (0, 0.5, 1), specials(self.dtype))))

    def values(self, fill: str | Array, shape: Shape, rng: Generator) -> Array:
        if isinstance(fill, str):
            return self.palette.draw(fill, rng, prod(shape)).reshape(shape)
        size = prod(shape)
        return (fill if fill.size == size else np.tile(fill, -(-size // fill.size))[:size]).reshape(shape)

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.rng.random() * len(options))]

    def some(self, items: Iterable[T]) -> Iterator[T]:
        """The profile's share of a sweep."""
        return (item for item in items if self.profile.share >= 1 or self.rng.random() < self.profile.share)

    def lengths(self, longest: int = 2**16) -> Iterator[int]:
        """Every short length, each block size with its neighbours, and one from each half octave."""
        yield from self.some(range(41))
        around = [block + step for block in BLOCKS if block <= longest for step in (-1, 0, 1)]
        between = [int(2 ** (half / 2 + self.rng.random() / 2)) for half in range(11, 2 * longest.bit_length() - 2)]
        yield from self.some(sorted(around + between))

    def beyond(self, size: int) -> int:
        """An odd length a little past `size`, so that no vector width or thread count divides it."""
        return size + 6 * int(self.rng.integers(6, 400)) + 1 | 1

    def draw_shape(self, pick: Pick, most: int, ranks: Sequence[int] = (1, 2, 0, 3, 2, 4, 5, 6)) -> Shape:
        shape: list[int] = []
        rank = pick(ranks)
        if most > BULKY_FROM:
            return self.bulky_shape(most, max(rank, 1))
        for _ in range(rank):
            room = most // max(prod(shape), 1)
            options = [n for n in LENGTHS[: 30 if rank < 4 else 9] if n <= room] or [1]
            shape.append(pick(options))
        start = pick(range(max(rank, 1)))
        return tuple(shape[start:] + shape[:start])

    def bulky_shape(self, size: int, rank: int) -> Shape:
        """About `size` elements, shared out so that no axis is trivial; some lengths are multiples of a tile."""
        lengths = (size ** self.rng.dirichlet([2.5] * rank)).astype(int).tolist()
        return tuple(max(2, n - n % self.pick((1, 1, 16, 64)) * (n >= 64)) for n in lengths)

    def draw_layout(self, pick: Pick) -> Layout:
        return tuple(pick(TRAITS) for _ in range(pick((0, 1, 0, 1, 2))))

    def one_operand(self, position: int, layout: Layout) -> tuple[Layout, ...]:
        return tuple(layout if at == position else () for at in range(self.arity))
