"""How large a formula's values get. A fixed length or an outer product makes them far larger than its dimensions."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from math import log2, prod
from typing import Any

import numpy as np

from ...oracle.programs.bounds import Bounds
from ...oracle.programs.question import ProgramQuestion
from ...spec.dtypes import INT64
from ...spec.errors import UsageError
from ...spec.formulas.formula import VARIANT
from ...spec.formulas.operands import BATCH, Sizes
from ...spec.op import OpSpec
from ...spec.program import frozen
from .case import ProgramRecipe, formula_of
from .sizes import size_of, volume
from .structures import CSR_PATTERNS
from .values import Filler

_PROBE_LENGTHS = (2, 12)
"""The second is for a formula that splits an axis."""
_ALWAYS_AFFORDABLE = 1 << 16
_MOST = 1 << 21

Law = tuple[float, tuple[int, ...]]
"""A value's elements: a factor, and the power of each dimension."""


def _elements(spec: OpSpec, attrs: Sizes, lengths: dict[str, int]) -> dict[str, int]:
    """Of each value that the program makes before it ends or finds its input undefined."""
    formula, dtype = formula_of(spec), spec.dtypes[-1]
    sizes = {name: size_of(name, n) for name, n in lengths.items()}
    recipe = ProgramRecipe((), ("steps",), attrs=attrs, sizes=sizes, count=1, pattern=CSR_PATTERNS.index("empty"))
    inputs = Filler(spec, dtype, 0).operands(recipe, INT64, np.random.default_rng(0)) or []
    run = ProgramQuestion(spec, formula.program(dtype, attrs), inputs).interpreter(forgets=False)
    with np.errstate(all="ignore"), suppress(UsageError):
        if inputs:
            run.run([Bounds.of(x) for x in inputs])
    return {name: value.low.size for name, value in run.values.items() if isinstance(value, Bounds) and value.low.size}


@cache
def _laws(spec: OpSpec) -> set[Law]:
    """Measured by doubling each dimension in turn."""
    formula, laws = formula_of(spec), set()
    names = formula.dimensions
    others = ({name: frozen(value)} for name, each in spec.attrs.items() if name != VARIANT for value in each.values)
    for attrs in (each for other in ({}, *others) for each in formula.variants(spec.dtypes[-1], spec.defaults | other)):
        for length in _PROBE_LENGTHS[: 1 + (len(names) < 5)]:
            base = _elements(spec, attrs, lengths := dict.fromkeys(names, length))
            doubled = [_elements(spec, attrs, lengths | {name: 2 * length}) for name in names]
            for value, count in base.items():
                powers = tuple(max(round(log2(each.get(value, count) / count)), 0) for each in doubled)
                laws.add((count / length ** sum(powers), powers))
    return laws


def _totals(sizes: Sizes, names: Iterable[str]) -> list[int]:
    return [max(prod(sizes[name]) if name == BATCH else sizes[name], 1) for name in names]


def peak(spec: OpSpec, sizes: Sizes) -> float:
    """About how many elements the largest value has."""
    lengths = _totals(sizes, formula_of(spec).dimensions)
    return max((factor * prod(map(pow, lengths, powers)) for factor, powers in _laws(spec)), default=1)


def affordable(spec: OpSpec, sizes: Sizes) -> Sizes:
    """With the longest axes halved until no value dwarfs what the sizes ask for."""
    asked = volume(sizes)
    room = min(max(8 * asked, _ALWAYS_AFFORDABLE), max(_MOST, 2 * asked))
    axes: dict[str, list[Any]] = {name: list(n) if name == BATCH else [n] for name, n in sizes.items()}
    while axes and peak(spec, sizes) > room:
        longest = max(axes.values(), key=lambda lengths: max(lengths, default=0))
        if (length := max(longest, default=0)) <= 2:
            break
        longest[longest.index(length)] = length // 2 + 1
        sizes = {name: tuple(n) if name == BATCH else n[0] for name, n in axes.items()}
    return sizes
