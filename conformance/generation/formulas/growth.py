"""How large a formula's values get. A fixed length or an outer product makes them far larger than its dimensions."""

from collections.abc import Iterable, Iterator
from functools import cache
from math import log2, prod
from typing import Any, NamedTuple

import numpy as np

from ....oracle.intervals.bounds import Bounds
from ....oracle.intervals.extents import Oversized, too_large
from ....oracle.program_evaluation import ProgramEvaluation
from ....spec.dtypes import INT64, DType
from ....spec.errors import UsageError
from ....spec.formulas.formula import VARIANT
from ....spec.formulas.operands import BATCH, Sizes
from ....spec.op import OpSpec
from ....spec.program import frozen
from .case import ProgramRecipe, formula_of
from .sizes import size_of, volume
from .structures import CSR_PATTERNS
from .values import OperandSampler

_MOST_FIXED = 1 << 22
"""Elements of a value when every dimension is at its shortest. Each of a cell's hundreds of cases has that many."""
_SHORTEST = 2
_PROBE_LENGTHS = (_SHORTEST, 12)
"""The second is for a formula that splits an axis."""
_MOST_UNFORESEEN = 1 << 24
_ALWAYS_AFFORDABLE = 1 << 16
_MOST = 1 << 21

Law = tuple[float, tuple[int, ...]]
"""A value's elements: a factor, and the power of each dimension."""


class _Probe(NamedTuple):
    elements: dict[str, int]
    """Of each value that the program makes before it ends or finds its input undefined."""
    is_cut: bool
    """It stopped at a value that was too large to make, and that value is counted."""


def _probe(spec: OpSpec, dtype: DType, attrs: Sizes, lengths: dict[str, int]) -> _Probe:
    formula = formula_of(spec)
    sizes = {name: size_of(name, n) for name, n in lengths.items()}
    declared = {operand.name: prod(operand.shape({**attrs, **sizes})) for operand in formula.operands}
    if max(declared.values()) > _MOST_FIXED:
        return _Probe({name: count for name, count in declared.items() if count > 0}, True)
    recipe = ProgramRecipe((), ("steps",), attrs=attrs, sizes=sizes, count=1, pattern=CSR_PATTERNS.index("empty"))
    inputs = OperandSampler(spec, dtype, 0).operands(recipe, INT64, np.random.default_rng(0)) or []
    evaluation = ProgramEvaluation(spec, formula.program(dtype, attrs), inputs, most=_MOST_FIXED)
    run, unmade = evaluation.interpreter(forgets=False), {}
    try:
        with np.errstate(all="ignore"):
            if inputs:
                run.run([Bounds.of(x) for x in inputs])
    except Oversized as error:
        unmade = {error.name: error.elements}
    except UsageError:
        pass
    made = {name: value.low.size for name, value in run.values.items() if isinstance(value, Bounds) and value.low.size}
    return _Probe(made | unmade, bool(unmade))


@cache
def _measured(spec: OpSpec, dtype: DType, attrs: tuple[tuple[str, Any], ...]) -> frozenset[Law]:
    """By doubling each dimension in turn."""
    names, laws = formula_of(spec).dimensions, set()
    for length in _PROBE_LENGTHS[: 1 + (len(names) < 5)]:
        base = _probe(spec, dtype, dict(attrs), lengths := dict.fromkeys(names, length))
        doubled = [_probe(spec, dtype, dict(attrs), lengths | {name: 2 * length}) for name in names]
        for value, count in base.elements.items():
            if length > _SHORTEST and any(each.is_cut and value not in each.elements for each in doubled):
                continue  # Taking it to stay this large would overstate it at every shorter length.
            powers = tuple(max(round(log2(each.elements.get(value, count) / count)), 0) for each in doubled)
            laws.add((count / length ** sum(powers), powers))
    return frozenset(laws)


def _laws_with(spec: OpSpec, dtype: DType, attrs: Sizes) -> Iterator[Law]:
    for variant in formula_of(spec).variants(dtype, spec.with_defaults(attrs)):
        yield from _measured(spec, dtype, tuple(variant.items()))


@cache
def _usual_laws(spec: OpSpec) -> frozenset[Law]:
    """With the defaults, and with each other value of each attribute."""
    others = ({name: frozen(value)} for name, each in spec.attrs.items() if name != VARIANT for value in each.values)
    return frozenset(law for other in ({}, *others) for law in _laws_with(spec, spec.dtypes[-1], other))


def _totals(sizes: Sizes, names: Iterable[str]) -> list[int]:
    return [max(prod(sizes[name]) if name == BATCH else sizes[name], 1) for name in names]


def _largest(spec: OpSpec, laws: Iterable[Law], sizes: Sizes) -> float:
    lengths = _totals(sizes, formula_of(spec).dimensions)
    return max((factor * prod(map(pow, lengths, powers)) for factor, powers in laws), default=1)


def peak(spec: OpSpec, sizes: Sizes, attrs: Sizes | None = None) -> float:
    """About how many elements the largest value has. Attributes may be lengths, though no built-in formula's are."""
    own = _laws_with(spec, spec.dtypes[-1], attrs) if attrs and not spec.is_builtin else ()
    return _largest(spec, (*_usual_laws(spec), *own), sizes)


def check_size(spec: OpSpec, dtype: DType, attrs: Sizes) -> None:
    """Refuses a formula that is too large even in its smallest cases."""
    names = formula_of(spec).dimensions
    shortest = {name: size_of(name, _SHORTEST) for name in names}
    if (elements := _largest(spec, _laws_with(spec, dtype, attrs), shortest)) > _MOST_FIXED:
        given = "".join(f" and {name} = {value!r}" for name, value in attrs.items() if name != VARIANT)
        raise too_large(spec, elements, _MOST_FIXED, f"even with each named dimension {_SHORTEST} long{given}")


def most_elements(spec: OpSpec, sizes: Sizes, attrs: Sizes) -> float:
    """The limit for one case. No law foresees a length that comes from an operand's values."""
    return max(_MOST_UNFORESEEN, 2 * peak(spec, sizes, attrs))


def affordable(spec: OpSpec, sizes: Sizes, attrs: Sizes | None = None) -> Sizes:
    """With the longest axes halved until no value dwarfs what the sizes ask for."""
    asked = volume(sizes)
    room = min(max(8 * asked, _ALWAYS_AFFORDABLE), max(_MOST, 2 * asked))
    axes: dict[str, list[Any]] = {name: list(n) if name == BATCH else [n] for name, n in sizes.items()}
    while axes and peak(spec, sizes, attrs) > room:
        longest = max(axes.values(), key=lambda lengths: max(lengths, default=0))
        if (length := max(longest, default=0)) <= _SHORTEST:
            break
        longest[longest.index(length)] = length // 2 + 1
        sizes = {name: tuple(n) if name == BATCH else n[0] for name, n in axes.items()}
    return sizes
