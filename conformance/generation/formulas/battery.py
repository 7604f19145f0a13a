"""The fixed sweeps that every formula gets."""

from collections.abc import Iterator
from itertools import combinations, cycle, permutations, product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ....oracle.classes import is_pointwise
from ....spec.formulas.operands import BATCH, names_in
from ..case import Plant
from ..edges import edges, every_value, fast_path_constants, specials
from ..layouts import RANK_4_TRAITS, TRAITS
from ..rows import PAIRED_ROWS
from ..sampling import DISTRIBUTIONS
from ..space import TRIED_BITS
from .case import ProgramRecipe
from .growth import peak
from .sizes import size_of
from .structures import CSR_PATTERNS
from .terms import TERM_DISTRIBUTIONS

if TYPE_CHECKING:
    from .generator import ProgramCaseGenerator

_BATCHES = ((), (1,), (0,), (3, 0), (0, 3), (1, 1), (4, 1), (1, 5), (2, 3), (3, 1, 2), (2, 3, 4, 2), (2, 1, 2, 3, 2, 2))
_BULK_DISTRIBUTIONS = ("ordinary", "mixed", "dotted", "sparse", "small", "positive", "by_row")
_LONG_BOTH_WAYS = ((263, 251), (67, 1031), (1031, 67))
_MODEL_WIDTHS = (64, 128, 256, 512, 768, 1024, 2048, 4096, 5120, 8192)
_HEAD_SIZES = (32, 64, 128)
_LONG_ROWS = (
    ("masked", 6, 300), ("masked", 6, 2500), ("masked", 6, 17_000), ("towering", 6, 2500), ("paired", PAIRED_ROWS, 300),
)  # fmt: skip
_SUMMED_DISTRIBUTIONS = (
    *["balanced"] * 8,
    "small",
    "needles",
    "signs",
    "positive",
    "ordinary",
    "offset",
    "by_row",
    "by_row",
)
SMOOTH_DISTRIBUTIONS = ("normal", "normal", "normal", "level", "level", "masked", "offset", "by_row", "small", "peaks")
"""For formulas that saturate on large values, or whose sums no data makes exact."""
OWN_DISTRIBUTIONS = ("zeros", "small", "signs", "offset", "one_to_two", "steps", "by_row")


def every_program(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    """New values, scalars and shapes for each compiled program, whatever the profile."""
    sizes, zeros = generator.sizes.small(), (0.0, -0.0) if generator.dtype.is_inexact else (0, 1)
    yield generator.recipe(sizes, "small", number=2, count=2, pattern=0)
    # One shape and equal scalars, back to back: what a cache that compares them with == gets wrong.
    for number, count in zip(zeros, (1, 0), strict=True):
        yield generator.recipe(sizes, "zeros", number=number, count=count, pattern=0)
    yield generator.recipe(generator.sizes.spread(200), "ordinary", count=3)
    yield generator.recipe(generator.sizes.spread(700), "mixed", count=1)
    yield generator.recipe(generator.sizes.small(), "steps", number=3, count=-1)
    yield generator.recipe(generator.sizes.spread(300), "one_to_two", count=1)
    yield generator.recipe(generator.sizes.small(), "counting", repeats=3)
    yield generator.recipe({name: () if name == BATCH else 1 for name in sizes}, "ordinary", count=0)
    yield from _edge_table(generator, specials(generator.dtype))


def flat_rows(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    """A row of each edge value alone, against which no starting value of a running maximum is safe."""
    names, values = generator.sizes.names, edges(generator.dtype)
    if generator.is_smooth and generator.has_sums and names[1:]:
        sizes = {name: size_of(name, {names[0]: 2, names[1]: values.size}.get(name, 1)) for name in names}
        yield generator.recipe(
            sizes, np.repeat(values, 2), *["normal"] * (generator.arity - 1), attrs=generator.usual, seed=0
        )


def sweeps(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    yield from _shapes(generator)
    yield from _values(generator)
    yield from _every_value(generator)
    yield from _scalars(generator)
    yield from _layouts(generator)
    yield from _sizes(generator)


def _edge_table(generator: "ProgramCaseGenerator", values: Any) -> Iterator[ProgramRecipe]:
    """Every pair of the values, on each two neighbouring operands."""
    if generator.sizes.names:
        columns = np.repeat(values, values.size), np.tile(values, values.size)
        yield generator.recipe(generator.sizes.along(generator.sizes.names[0], columns[0].size, 1), *columns, count=1)


def _shapes(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    names = generator.sizes.names
    for name, length in product(names, (0, 1)):
        yield generator.recipe(generator.sizes.along(name, length), "small")
    for length in (4, 16) if len(names) < 4 else (4,):  # Equal lengths hide a swapped axis from any shape check.
        yield generator.recipe({name: size_of(name, length) for name in names}, "ordinary")
    for batch in generator.some(_BATCHES if BATCH in names else ()):
        yield generator.recipe(generator.sizes.small() | {BATCH: batch}, generator.pick(("small", "ordinary")))
    has_structure = any(x.form == "csr" or (x.below and x.dims) for x in generator.formula.operands)
    for pattern in range(len(CSR_PATTERNS) * has_structure):
        for sizes in (
            generator.sizes.small(),
            *generator.some([generator.sizes.spread(600), generator.sizes.spread(5000)]),
        ):
            yield generator.recipe(sizes, generator.pick(("small", "signs", "mixed")), pattern=pattern)


def _values(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    inputs = range(generator.arity)
    for distribution in (
        *DISTRIBUTIONS,
        *OWN_DISTRIBUTIONS,
        *TERM_DISTRIBUTIONS,
        *(("spec", *SMOOTH_DISTRIBUTIONS) if generator.is_smooth else ()),
    ):
        yield generator.recipe(generator.sizes.spread(generator.pick((40, 150))), distribution)
        yield from generator.some([generator.recipe(generator.sizes.spread(2000), distribution)])
        # Short rows keep a sum's bound tight enough to show bad algebra, and let special values meet.
        for name in generator.some(generator.sizes.names[:2] if generator.has_sums else ()):
            yield generator.recipe(generator.sizes.spread(400, but={name: generator.pick((2, 3, 5, 8))}), distribution)
    for name in generator.sizes.names[:4] if generator.is_smooth and generator.has_sums else ():
        for distribution, length in (("masked", 300), ("level", 2500), *[("peaks", 2500)] * 3):
            yield generator.recipe(generator.sizes.along(name, generator.beyond(length), 3), distribution)
    for name in generator.sizes.names[:1] if generator.is_smooth and generator.has_sums else ():
        for distribution, rows, length in _LONG_ROWS:
            sizes = {each: size_of(each, rows if each == BATCH else 1) for each in generator.sizes.names}
            yield generator.recipe(
                sizes | {name: size_of(name, generator.beyond(length))}, distribution, attrs=generator.usual
            )
    # Kernels are specialized for the widths of well-known models, with those models' constants built in.
    for name in generator.sizes.names[:1] if generator.is_smooth and generator.has_sums else ():
        for width, attrs in generator.some(product(_MODEL_WIDTHS, generator.attribute_choices()[:3])):
            sizes = {each: size_of(each, 4 if each == BATCH else 1 + (width <= 256)) for each in generator.sizes.names}
            yield generator.recipe(sizes | {name: size_of(name, width)}, "scales", attrs=attrs)
    for _ in generator.some(range(8 * min(generator.arity - 1, 3))):
        yield generator.recipe(
            generator.sizes.spread(200), *(generator.pick((*DISTRIBUTIONS[:14], "ordinary", "small")) for _ in inputs)
        )
    for values in generator.some([edges(generator.dtype)]):
        yield from _edge_table(generator, values)
    few = specials(generator.dtype)
    for value, length in generator.some(product(few, (1, 67))):
        fills = (np.array([value if at == 0 else generator.pick(list(few))], few.dtype) for at in inputs)
        yield generator.recipe(generator.sizes.spread(length), *fills)
    data = [at for at, operand in enumerate(generator.formula.inputs) if not (operand.below or operand.dtype)]
    plants = [Plant(*chosen) for chosen in product(data, (0, 0.5, 1), few)]
    for plant in generator.some(plant for plant in plants if generator.rng.random() * len(plants) < 60):
        yield generator.recipe(
            generator.sizes.spread(generator.pick((9, 67, 259, 1031))),
            generator.pick(("small", "positive")),
            plant=plant,
        )


def _every_value(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    """For an activation in 16 bits, in as many cases as the kernel's limits need."""
    if generator.dtype.bits * generator.arity <= TRIED_BITS and is_pointwise(generator.spec, generator.dtype):
        values = every_value(generator.dtype)
        shape = generator.limits.fit(values.shape) or ()
        for attrs, start in product(generator.attribute_choices(), range(0, values.size, max(prod(shape), 1))[:512]):
            yield generator.recipe({BATCH: shape}, values[start:], attrs=attrs)


def _scalars(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    inputs = generator.formula.inputs
    if any(operand.form == "number" and not operand.below for operand in inputs):
        for number in generator.some(fast_path_constants(generator.dtype)):
            yield generator.recipe(generator.sizes.spread(100), "mixed", number=number)
    if any(operand.below and not operand.dims for operand in inputs):
        for count in generator.some(range(4, 24)):
            yield generator.recipe(generator.sizes.small(), generator.pick(("signs", "ordinary")), count=count)
    if not generator.sizes.names:  # With nothing else to vary, the values get the whole budget.
        for distributions in generator.some(product(("small", "edges", "wide", "ordinary", "bits", "whole"), repeat=2)):
            yield from (generator.recipe({}, *distributions) for _ in range(8 * min(generator.arity - 1, 3) or 1))
    for _ in generator.some(range(6)):
        yield generator.recipe(generator.sizes.spread(300), generator.pick(("signs", "ordinary")), repeats=3)


def _layouts(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    tensors = [at for at, operand in enumerate(generator.formula.inputs) if operand.form == "tensor" and operand.dims]
    totals = cycle((40, 60, 3000))
    for trait in TRAITS if tensors else ():
        sizes = generator.sizes.spread(60, rank=2)
        yield generator.recipe(sizes, "small", layouts=((trait,),) * generator.arity)
        yield from generator.some([generator.recipe(sizes, "ordinary")])  # A plan that was cached without its strides.
        for at in generator.some(tensors if len(tensors) > 1 else tensors * 2):
            sizes = generator.sizes.spread(next(totals), rank=generator.pick((2, 2, 3)))
            yield generator.recipe(
                sizes, generator.pick(("small", "ordinary")), layouts=generator.one_operand(at, (trait,))
            )
    for trait, count in (
        product(RANK_4_TRAITS, (1, generator.arity)) if tensors and BATCH in generator.sizes.names else ()
    ):
        first_few = tuple((trait,) * (at < count) for at in range(generator.arity))
        yield generator.recipe(generator.sizes.spread(400, rank=4), "ordinary", layouts=first_few)
    for total in generator.some((7, 500) if generator.arity > 1 else ()):
        yield generator.recipe(generator.sizes.spread(total), "ordinary", aliased=True)


def _tiled(generator: "ProgramCaseGenerator") -> Iterator[dict[str, Any]]:
    """Three or more dimensions that each span tiles and leave a rest; then one of them as short as a channel axis."""
    names = generator.sizes.names
    if len(names) < 3:
        return
    ones = {name: size_of(name, 1) for name in names}
    for chosen, first in product(list(combinations(names, 3))[:4], (33, 65)):
        if generator.is_full or first == 33:
            yield ones | {name: size_of(name, first + 2 * at) for at, name in enumerate(chosen)}
    for short, length in product(names[:4], (2, 3, 4)):
        others = [name for name in names if name != short][:3]
        first = 17 if len(others) == 3 else 67
        if generator.is_full or length == 3:
            yield (
                ones
                | {name: size_of(name, first + at) for at, name in enumerate(others)}
                | {short: size_of(short, length)}
            )


def _apart(generator: "ProgramCaseGenerator") -> list[tuple[str, str]]:
    """A few pairs of dimensions that meet only in computed values."""
    shared = [{name for dim in x.dims if dim != BATCH for name in names_in(dim)} for x in generator.formula.operands]
    pairs = combinations((name for name in generator.sizes.names if name != BATCH), 2)
    return [pair for pair in pairs if generator.is_full and not any(each.issuperset(pair) for each in shared)][:3]


def _sizes(generator: "ProgramCaseGenerator") -> Iterator[ProgramRecipe]:
    names, is_full = generator.sizes.names, generator.is_full

    def at_size(sizes: Any, **more: Any) -> ProgramRecipe:
        distributions = (
            (SMOOTH_DISTRIBUTIONS if generator.is_smooth else _SUMMED_DISTRIBUTIONS)
            if generator.has_sums
            else _BULK_DISTRIBUTIONS
        )
        return generator.recipe(sizes, generator.pick(distributions), **more)

    for rank, name in enumerate(names):
        for length in generator.lengths(2**16 if rank == 0 and is_full else 2**13):
            if rank == 0 or generator.rng.random() * len(names) < 0.8:
                yield at_size(generator.sizes.along(name, length, 3 if length < 2**13 else 1))
    for name in names[: 4 if is_full else 1]:
        yield at_size(generator.sizes.along(name, generator.beyond(2**16), 1 + is_full), count=1)
    for (first, second), (long, other) in generator.some(product(list(combinations(names, 2))[:3], _LONG_BOTH_WAYS)):
        yield at_size(generator.sizes.along(first, long, 1) | {second: size_of(second, other)}, count=1)
    for width in generator.some(_HEAD_SIZES if is_full and len(names) > 2 else ()):  # On a long sequence.
        sizes = generator.sizes.along(names[0], width, 1) | {names[1]: size_of(names[1], generator.beyond(2**11))}
        yield generator.recipe(sizes, generator.telling_distribution if generator.has_sums else "ordinary", count=1)
    yield from map(at_size, _tiled(generator))
    # Two dimensions that span tiles and differ, under each attribute: a mask or a loop bound may relate them.
    pairs = permutations(names[:5], 2) if len(names) > 3 and is_full else ()
    for (first, second), attrs in generator.some(product(pairs, generator.attribute_choices()[:3])):
        sizes = generator.sizes.along(first, 263, 1) | {second: size_of(second, 131)}
        yield generator.recipe(
            sizes, generator.telling_distribution if generator.has_sums else "ordinary", attrs=attrs, count=1
        )
    # Equal ones, where no operand has both: the diagonal of a square mask then ends in a partial tile.
    for pair, attrs in product(_apart(generator), generator.attribute_choices()[:3]):
        sizes = generator.sizes.along(pair[0], 131, 1) | {pair[1]: 131}
        yield generator.recipe(
            sizes, generator.telling_distribution if generator.has_sums else "ordinary", attrs=attrs, count=1
        )
    for operand in generator.formula.operands:
        sizes = generator.sizes.small() | {operand.dims[-1]: 2**32 + 7} if operand.form == "csr" else {}
        if (
            sizes
            and operand.dims[-1] in names
            and not generator.kernel.max_length
            and peak(generator.spec, sizes) < 1 << 10
        ):
            yield generator.recipe(sizes, "small", count=1)  # Columns that only int64 can number.
    for trait in generator.some(("fortran", "stepped", "padded", "reversed") if is_full and names else ()):
        yield at_size(generator.sizes.spread(70_000, rank=2), layouts=((trait,),) * generator.arity, count=1)
    for number, size in enumerate(generator.profile.longest if names else ()):
        sizes = (
            generator.sizes.along(names[0], generator.beyond(size), 1)
            if number
            else generator.sizes.spread(size, rank=2)
        )
        yield generator.recipe(sizes, generator.telling_distribution if generator.has_sums else "ordinary", count=1)
