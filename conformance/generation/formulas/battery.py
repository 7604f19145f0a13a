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
from ..sampling import MIXES
from ..space import TRIED_BITS
from .case import ProgramRecipe
from .growth import peak
from .sizes import size_of
from .structures import CSR_PATTERNS
from .terms import TERM_MIXES

if TYPE_CHECKING:
    from .generator import ProgramMaker

_BATCHES = ((), (1,), (0,), (3, 0), (0, 3), (1, 1), (4, 1), (1, 5), (2, 3), (3, 1, 2), (2, 3, 4, 2), (2, 1, 2, 3, 2, 2))
_BULK_MIXES = ("ordinary", "mixed", "dotted", "sparse", "small", "positive", "by_row")
_LONG_BOTH_WAYS = ((263, 251), (67, 1031), (1031, 67))
_MODEL_WIDTHS = (64, 128, 256, 512, 768, 1024, 2048, 4096, 5120, 8192)
_HEAD_SIZES = (32, 64, 128)
_LONG_ROWS = (
    ("masked", 6, 300), ("masked", 6, 2500), ("masked", 6, 17_000), ("towering", 6, 2500), ("paired", PAIRED_ROWS, 300),
)  # fmt: skip
_SUMMED_MIXES = (*["balanced"] * 8, "small", "needles", "signs", "positive", "ordinary", "offset", "by_row", "by_row")
SMOOTH_MIXES = ("normal", "normal", "normal", "level", "level", "masked", "offset", "by_row", "small", "peaks")
"""For formulas that saturate on large values, or whose sums no data makes exact."""
OWN_MIXES = ("zeros", "small", "signs", "offset", "one_to_two", "steps", "by_row")


def every_program(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    """New values, scalars and shapes for each compiled program, whatever the profile."""
    sizes, zeros = maker.sizes.small(), (0.0, -0.0) if maker.dtype.is_inexact else (0, 1)
    yield maker.recipe(sizes, "small", number=2, count=2, pattern=0)
    # One shape and equal scalars, back to back: what a cache that compares them with == gets wrong.
    for number, count in zip(zeros, (1, 0), strict=True):
        yield maker.recipe(sizes, "zeros", number=number, count=count, pattern=0)
    yield maker.recipe(maker.sizes.spread(200), "ordinary", count=3)
    yield maker.recipe(maker.sizes.spread(700), "mixed", count=1)
    yield maker.recipe(maker.sizes.small(), "steps", number=3, count=-1)
    yield maker.recipe(maker.sizes.spread(300), "one_to_two", count=1)
    yield maker.recipe(maker.sizes.small(), "counting", repeats=3)
    yield maker.recipe({name: () if name == BATCH else 1 for name in sizes}, "ordinary", count=0)
    yield from _edge_table(maker, specials(maker.dtype))


def flat_rows(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    """A row of each edge value alone, against which no starting value of a running maximum is safe."""
    names, values = maker.sizes.names, edges(maker.dtype)
    if maker.is_smooth and maker.has_sums and names[1:]:
        sizes = {name: size_of(name, {names[0]: 2, names[1]: values.size}.get(name, 1)) for name in names}
        yield maker.recipe(sizes, np.repeat(values, 2), *["normal"] * (maker.arity - 1), attrs=maker.usual, seed=0)


def sweeps(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    yield from _shapes(maker)
    yield from _values(maker)
    yield from _every_value(maker)
    yield from _scalars(maker)
    yield from _layouts(maker)
    yield from _sizes(maker)


def _edge_table(maker: "ProgramMaker", values: Any) -> Iterator[ProgramRecipe]:
    """Every pair of the values, on each two neighbouring operands."""
    if maker.sizes.names:
        columns = np.repeat(values, values.size), np.tile(values, values.size)
        yield maker.recipe(maker.sizes.along(maker.sizes.names[0], columns[0].size, 1), *columns, count=1)


def _shapes(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    names = maker.sizes.names
    for name, length in product(names, (0, 1)):
        yield maker.recipe(maker.sizes.along(name, length), "small")
    for length in (4, 16) if len(names) < 4 else (4,):  # Equal lengths hide a swapped axis from any shape check.
        yield maker.recipe({name: size_of(name, length) for name in names}, "ordinary")
    for batch in maker.some(_BATCHES if BATCH in names else ()):
        yield maker.recipe(maker.sizes.small() | {BATCH: batch}, maker.pick(("small", "ordinary")))
    has_structure = any(x.form == "csr" or (x.below and x.dims) for x in maker.formula.operands)
    for pattern in range(len(CSR_PATTERNS) * has_structure):
        for sizes in (maker.sizes.small(), *maker.some([maker.sizes.spread(600), maker.sizes.spread(5000)])):
            yield maker.recipe(sizes, maker.pick(("small", "signs", "mixed")), pattern=pattern)


def _values(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    inputs = range(maker.arity)
    for mix in (*MIXES, *OWN_MIXES, *TERM_MIXES, *(("spec", *SMOOTH_MIXES) if maker.is_smooth else ())):
        yield maker.recipe(maker.sizes.spread(maker.pick((40, 150))), mix)
        yield from maker.some([maker.recipe(maker.sizes.spread(2000), mix)])
        # Short rows keep a sum's bound tight enough to show bad algebra, and let special values meet.
        for name in maker.some(maker.sizes.names[:2] if maker.has_sums else ()):
            yield maker.recipe(maker.sizes.spread(400, but={name: maker.pick((2, 3, 5, 8))}), mix)
    for name in maker.sizes.names[:4] if maker.is_smooth and maker.has_sums else ():
        for mix, length in (("masked", 300), ("level", 2500), *[("peaks", 2500)] * 3):
            yield maker.recipe(maker.sizes.along(name, maker.beyond(length), 3), mix)
    for name in maker.sizes.names[:1] if maker.is_smooth and maker.has_sums else ():
        for mix, rows, length in _LONG_ROWS:
            sizes = {each: size_of(each, rows if each == BATCH else 1) for each in maker.sizes.names}
            yield maker.recipe(sizes | {name: size_of(name, maker.beyond(length))}, mix, attrs=maker.usual)
    # Kernels are specialized for the widths of well-known models, with those models' constants built in.
    for name in maker.sizes.names[:1] if maker.is_smooth and maker.has_sums else ():
        for width, attrs in maker.some(product(_MODEL_WIDTHS, maker.attribute_choices()[:3])):
            sizes = {each: size_of(each, 4 if each == BATCH else 1 + (width <= 256)) for each in maker.sizes.names}
            yield maker.recipe(sizes | {name: size_of(name, width)}, "scales", attrs=attrs)
    for _ in maker.some(range(8 * min(maker.arity - 1, 3))):
        yield maker.recipe(maker.sizes.spread(200), *(maker.pick((*MIXES[:14], "ordinary", "small")) for _ in inputs))
    for values in maker.some([edges(maker.dtype)]):
        yield from _edge_table(maker, values)
    few = specials(maker.dtype)
    for value, length in maker.some(product(few, (1, 67))):
        fills = (np.array([value if at == 0 else maker.pick(list(few))], few.dtype) for at in inputs)
        yield maker.recipe(maker.sizes.spread(length), *fills)
    data = [at for at, operand in enumerate(maker.formula.inputs) if not (operand.below or operand.dtype)]
    plants = [Plant(*chosen) for chosen in product(data, (0, 0.5, 1), few)]
    for plant in maker.some(plant for plant in plants if maker.rng.random() * len(plants) < 60):
        yield maker.recipe(
            maker.sizes.spread(maker.pick((9, 67, 259, 1031))), maker.pick(("small", "positive")), plant=plant
        )


def _every_value(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    """For an activation in 16 bits, in as many cases as the kernel's limits need."""
    if maker.dtype.bits * maker.arity <= TRIED_BITS and is_pointwise(maker.spec, maker.dtype):
        values = every_value(maker.dtype)
        shape = maker.limits.fit(values.shape) or ()
        for attrs, start in product(maker.attribute_choices(), range(0, values.size, max(prod(shape), 1))[:512]):
            yield maker.recipe({BATCH: shape}, values[start:], attrs=attrs)


def _scalars(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    inputs = maker.formula.inputs
    if any(operand.form == "number" and not operand.below for operand in inputs):
        for number in maker.some(fast_path_constants(maker.dtype)):
            yield maker.recipe(maker.sizes.spread(100), "mixed", number=number)
    if any(operand.below and not operand.dims for operand in inputs):
        for count in maker.some(range(4, 24)):
            yield maker.recipe(maker.sizes.small(), maker.pick(("signs", "ordinary")), count=count)
    if not maker.sizes.names:  # With nothing else to vary, the values get the whole budget.
        for mixes in maker.some(product(("small", "edges", "wide", "ordinary", "bits", "whole"), repeat=2)):
            yield from (maker.recipe({}, *mixes) for _ in range(8 * min(maker.arity - 1, 3) or 1))
    for _ in maker.some(range(6)):
        yield maker.recipe(maker.sizes.spread(300), maker.pick(("signs", "ordinary")), repeats=3)


def _layouts(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    tensors = [at for at, operand in enumerate(maker.formula.inputs) if operand.form == "tensor" and operand.dims]
    totals = cycle((40, 60, 3000))
    for trait in TRAITS if tensors else ():
        sizes = maker.sizes.spread(60, rank=2)
        yield maker.recipe(sizes, "small", layouts=((trait,),) * maker.arity)
        yield from maker.some([maker.recipe(sizes, "ordinary")])  # A plan that was cached without its strides.
        for at in maker.some(tensors if len(tensors) > 1 else tensors * 2):
            sizes = maker.sizes.spread(next(totals), rank=maker.pick((2, 2, 3)))
            yield maker.recipe(sizes, maker.pick(("small", "ordinary")), layouts=maker.one_operand(at, (trait,)))
    for trait, count in product(RANK_4_TRAITS, (1, maker.arity)) if tensors and BATCH in maker.sizes.names else ():
        first_few = tuple((trait,) * (at < count) for at in range(maker.arity))
        yield maker.recipe(maker.sizes.spread(400, rank=4), "ordinary", layouts=first_few)
    for total in maker.some((7, 500) if maker.arity > 1 else ()):
        yield maker.recipe(maker.sizes.spread(total), "ordinary", aliased=True)


def _tiled(maker: "ProgramMaker") -> Iterator[dict[str, Any]]:
    """Three or more dimensions that each span tiles and leave a rest; then one of them as short as a channel axis."""
    names = maker.sizes.names
    if len(names) < 3:
        return
    ones = {name: size_of(name, 1) for name in names}
    for chosen, first in product(list(combinations(names, 3))[:4], (33, 65)):
        if maker.is_full or first == 33:
            yield ones | {name: size_of(name, first + 2 * at) for at, name in enumerate(chosen)}
    for short, length in product(names[:4], (2, 3, 4)):
        others = [name for name in names if name != short][:3]
        first = 17 if len(others) == 3 else 67
        if maker.is_full or length == 3:
            yield (
                ones
                | {name: size_of(name, first + at) for at, name in enumerate(others)}
                | {short: size_of(short, length)}
            )


def _apart(maker: "ProgramMaker") -> list[tuple[str, str]]:
    """A few pairs of dimensions that meet only in computed values."""
    shared = [{name for dim in x.dims if dim != BATCH for name in names_in(dim)} for x in maker.formula.operands]
    pairs = combinations((name for name in maker.sizes.names if name != BATCH), 2)
    return [pair for pair in pairs if maker.is_full and not any(each.issuperset(pair) for each in shared)][:3]


def _sizes(maker: "ProgramMaker") -> Iterator[ProgramRecipe]:
    names, is_full = maker.sizes.names, maker.is_full

    def at_size(sizes: Any, **more: Any) -> ProgramRecipe:
        mixes = (SMOOTH_MIXES if maker.is_smooth else _SUMMED_MIXES) if maker.has_sums else _BULK_MIXES
        return maker.recipe(sizes, maker.pick(mixes), **more)

    for rank, name in enumerate(names):
        for length in maker.lengths(2**16 if rank == 0 and is_full else 2**13):
            if rank == 0 or maker.rng.random() * len(names) < 0.8:
                yield at_size(maker.sizes.along(name, length, 3 if length < 2**13 else 1))
    for name in names[: 4 if is_full else 1]:
        yield at_size(maker.sizes.along(name, maker.beyond(2**16), 1 + is_full), count=1)
    for (first, second), (long, other) in maker.some(product(list(combinations(names, 2))[:3], _LONG_BOTH_WAYS)):
        yield at_size(maker.sizes.along(first, long, 1) | {second: size_of(second, other)}, count=1)
    for width in maker.some(_HEAD_SIZES if is_full and len(names) > 2 else ()):  # On a long sequence.
        sizes = maker.sizes.along(names[0], width, 1) | {names[1]: size_of(names[1], maker.beyond(2**11))}
        yield maker.recipe(sizes, maker.telling_mix if maker.has_sums else "ordinary", count=1)
    yield from map(at_size, _tiled(maker))
    # Two dimensions that span tiles and differ, under each attribute: a mask or a loop bound may relate them.
    pairs = permutations(names[:5], 2) if len(names) > 3 and is_full else ()
    for (first, second), attrs in maker.some(product(pairs, maker.attribute_choices()[:3])):
        sizes = maker.sizes.along(first, 263, 1) | {second: size_of(second, 131)}
        yield maker.recipe(sizes, maker.telling_mix if maker.has_sums else "ordinary", attrs=attrs, count=1)
    # Equal ones, where no operand has both: the diagonal of a square mask then ends in a partial tile.
    for pair, attrs in product(_apart(maker), maker.attribute_choices()[:3]):
        sizes = maker.sizes.along(pair[0], 131, 1) | {pair[1]: 131}
        yield maker.recipe(sizes, maker.telling_mix if maker.has_sums else "ordinary", attrs=attrs, count=1)
    for operand in maker.formula.operands:
        sizes = maker.sizes.small() | {operand.dims[-1]: 2**32 + 7} if operand.form == "csr" else {}
        if sizes and operand.dims[-1] in names and not maker.kernel.max_length and peak(maker.spec, sizes) < 1 << 10:
            yield maker.recipe(sizes, "small", count=1)  # Columns that only int64 can number.
    for trait in maker.some(("fortran", "stepped", "padded", "reversed") if is_full and names else ()):
        yield at_size(maker.sizes.spread(70_000, rank=2), layouts=((trait,),) * maker.arity, count=1)
    for number, size in enumerate(maker.profile.longest if names else ()):
        sizes = maker.sizes.along(names[0], maker.beyond(size), 1) if number else maker.sizes.spread(size, rank=2)
        yield maker.recipe(sizes, maker.telling_mix if maker.has_sums else "ordinary", count=1)
