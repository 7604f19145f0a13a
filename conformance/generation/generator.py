"""What case generation and shrinking need of an op, and the parts that all ops share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product, starmap
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from ...backends.calls import Call
from ...backends.instrumentation.memory import c_strides
from ...backends.protocol import Kernel
from ...spec.dtypes import Array, DType, Shape
from ...spec.formulas.formula import VARIANT
from ...spec.op import OpSpec, WorkedExample
from ...spec.program import frozen
from .case import Case, Plant, Recipe
from .edges import specials
from .layouts import RANK_4_TRAITS, TRAITS, Layout
from .limits import Limits
from .profiles import Profile
from .sampling import ValueSampler, seeded_rng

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
MOST_ELEMENTS = 1 << 14
"""In a recipe that Hypothesis draws."""
_CASES_PER_RECIPE = 3
_RANDOM_RECIPES = 40
_BULKY_SIZES = (40_000, 40_000, 80_000) * 3


class CaseGenerator(ABC):
    def __init__(self, spec: OpSpec, dtype: DType, kernel: Kernel, profile: Profile, seed: int) -> None:
        self.spec, self.dtype, self.kernel, self.profile, self.seed = spec, dtype, kernel, profile, seed
        self.limits = Limits(kernel)
        self.sampler = ValueSampler(spec, dtype, seed)
        self.rng = seeded_rng(seed, 0)
        self.arity = len(spec.inputs)
        self.relaxations = kernel.relaxations
        self.made = self.unmade = 0
        """Valid cases so far, and recipes inside the declaration for which no valid values were found."""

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
    def example(self, example: WorkedExample) -> Case: ...

    @abstractmethod
    def build(self, recipe: Recipe) -> Case | None:
        """None if the kernel's declaration or the op's domain leaves no case like the recipe."""

    @abstractmethod
    def further_calls(self, case: Case) -> list[Recipe]:
        """Two more for the case's program, in other shapes. Some stale caches show only from the third call."""

    @abstractmethod
    def admits(self, case: Case) -> bool:
        """Whether a case that was not built from a recipe is valid, and inside the kernel's declaration."""

    @abstractmethod
    def violation(self, case: Case) -> tuple[str, bool] | None:
        """Why a case is outside the contract, and whether a kernel must raise for it."""

    @abstractmethod
    def takes_shapes(self, shapes: list[Shape]) -> bool: ...

    @property
    @abstractmethod
    def index_positions(self) -> list[int]:
        """The operands whose values address others."""

    @abstractmethod
    def dimensions(self, case: Case) -> list[Any]:
        """What can be cut, in the form that `length`, `cut` and `without` take."""

    @abstractmethod
    def length(self, case: Case, dimension: Any) -> int: ...

    @abstractmethod
    def cut(self, case: Case, dimension: Any, keep: Array) -> Case:
        """With only the positions in `keep` along a dimension."""

    @abstractmethod
    def without(self, case: Case, dimension: Any) -> Case | None:
        """With a dimension of length 1 removed."""

    @abstractmethod
    def isolate(self, case: Case, index: int) -> Iterator[Case]:
        """Cases cut down to what one element of the result depends on, the smallest first."""

    @abstractmethod
    def keeps(self, recipe: Recipe, shape: Shape) -> bool:
        """Whether the op and the kernel's declaration leave an operand of the recipe with just this shape."""

    @abstractmethod
    def bytes_for(self, recipe: Recipe) -> float:
        """About the memory, in the harness and its worker together, that it takes to check the recipe's case."""

    def like_real_calls(self, shape: Shape) -> Iterator[Recipe]:
        return self.of_shape(shape)

    def asked_for(self, shape: Shape) -> list[Recipe]:
        """Recipes for a shape that the user gave; none if it would have to change."""
        return [recipe for recipe in self.like_real_calls(shape) if self.keeps(recipe, shape)]

    def decisive_twins(self, case: Case) -> list[Case]:
        """For a case that may prove little: the same call, on values that prove more."""
        return []

    def admitted_twins(self, case: Case) -> list[Case]:
        with np.errstate(all="ignore"):
            return list(filter(self.admits, self.decisive_twins(case)))

    def simpler(self, case: Case) -> Iterator[Mapping[str, Any]]:
        """Attributes to try in place of the case's."""
        for name, default in self.spec.defaults.items():
            if case.attrs[name] != default and not (self.spec.formula and name == VARIANT):
                yield {**case.attrs, name: default}

    def recipes(self) -> Iterator[Recipe]:
        """All but those that Hypothesis draws."""
        for _ in range(self.profile.rounds):
            yield from self.battery()
            # Combinations of dimensions that the sweeps vary one at a time; NumPy draws these far faster.
            yield from (self.draw(self.pick, MOST_ELEMENTS // 4) for _ in self.some(range(_RANDOM_RECIPES)))
            # Tiled and threaded code starts at some size, and has its own handling of each form and layout.
            yield from (self.draw(self.pick, size) for size in self.some(_BULKY_SIZES))

    def expanded(self, recipe: Recipe) -> Iterator[Recipe]:
        """A drawn recipe's calls: one shape and new values, which is what shows a stale cache or a reused output."""
        return (replace(recipe, seed=(recipe.seed or 0) + repeat) for repeat in range(_CASES_PER_RECIPE))

    def takes(self, call: Call) -> bool:
        """Whether a call is inside the kernel's declaration. A saved one may be older than that."""
        return (
            self.takes_shapes([x.values.shape for x in call.operands])
            and all(x.strides == c_strides(x.values.shape) or not self.kernel.contiguous for x in call.operands)
            and all(call.program.attributes[name] == value for name, value in self.kernel.attrs.items())
        )

    def rng_for(self, recipe: Recipe) -> Generator:
        return self.rng if recipe.seed is None else seeded_rng(self.seed, 4, recipe.seed)

    def attribute_choices(self) -> list[Mapping[str, Any]]:
        """The defaults, then each other value of each attribute that the kernel leaves open."""
        usual = {**self.spec.defaults, **self.kernel.attrs}
        free = {name: each.values for name, each in self.spec.attrs.items() if name not in self.kernel.attrs}
        return [usual, *(usual | {name: frozen(value)} for name, values in free.items() for value in values)]

    def attrs_for(self, recipe: Recipe, rng: Generator) -> dict[str, Any]:
        if not self.spec.attrs:
            return {}
        attrs = {
            name: frozen([attribute.default, *attribute.values][int(rng.random() * (len(attribute.values) + 1))])
            for name, attribute in self.spec.attrs.items()
        }
        return attrs | {name: value for name, value in {**recipe.attrs, **self.kernel.attrs}.items() if name in attrs}

    def plants(self, *operands: int) -> Iterator[Plant]:
        """Each special value first, in the middle and last."""
        return self.some(starmap(Plant, product(operands, (0, 0.5, 1), specials(self.dtype))))

    def values(self, fill: str | Array, shape: Shape, rng: Generator) -> Array:
        if isinstance(fill, str):
            return self.sampler.draw(fill, rng, prod(shape)).reshape(shape)
        size = prod(shape)
        return (fill if fill.size == size else fill[None].repeat(-(-size // fill.size), 0).ravel()[:size]).reshape(
            shape
        )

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
        return tuple(pick(TRAITS + RANK_4_TRAITS) for _ in range(pick((0, 1, 0, 1, 2))))

    def one_operand(self, position: int, layout: Layout) -> tuple[Layout, ...]:
        return tuple(layout if at == position else () for at in range(self.arity))
