"""Values for a pool: filler that changes no result, among values that show a misplaced or a lost element."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from ...backends.calls import Stretched, large_length, pool_length
from ...backends.instrumentation.blocks import pool_positions
from ...backends.instrumentation.stretching import large_indices
from ...oracle.classes import made_ordinary
from ...oracle.comparison import compare_all
from ...oracle.finite import is_left_out
from ...oracle.intervals.bounds import Bounds
from ...oracle.severity import has_edge, is_edge
from ...spec.axes import Value
from ...spec.dtypes import Array, dtype_of
from ...spec.errors import UsageError
from ...spec.literals import widen
from ...spec.program import Slot
from ...spec.signature import Axis
from ..generation.asked import with_rows_of_every_scale
from ..generation.case import Case, Recipe
from ..generation.domain import is_inside_domain
from ..generation.sampling import Distribution
from .design import Design
from .maps import filling

_DATA: tuple[Distribution, ...] = ("telling", "normal", "by_row", "wide", "one_to_two")
_CHEAP = 1 << 18
"""Elements of a pool for which several kinds of data are tried."""
_ENOUGH_TO_DIFFER = 0.3
_PLAIN_GAP = 0.1
"""Between two floats, as a share of one. A misplaced one that is closer would pass for a slight error."""


def pool_of(design: Design, may_choose_data: bool) -> tuple[Case, Recipe] | None:
    """None if no values were found for which the pool stands for the large call.

    Chosen values are ordinary ones, so that a failure is ranked by its size and not by what else it holds.
    """
    recipe, found = replace(design.pool, stretch=design.stretch), []
    recipes = [recipe]
    if may_choose_data and design.roles and recipe.cost <= _CHEAP:
        recipes = [replace(recipe, values=(data,) * len(recipe.values)) for data in _DATA]
        if not design.is_combined:
            recipes = [*with_rows_of_every_scale(design.generator, recipe), *recipes]
    with np.errstate(all="ignore"):
        for each in recipes:
            case = design.generator.build(each)
            if case and may_choose_data and has_edge(case.inputs):
                ordinary = replace(case, inputs=tuple(made_ordinary(x, is_edge) for x in case.inputs))
                case = ordinary if _is_valid(design, ordinary) else case
            if case and (case := _with_sparse_values(design, case)):
                found.append((_share_that_differs(design, case) if recipes[1:] else 1, case, each))
                if found[-1][0] >= _ENOUGH_TO_DIFFER:
                    break
    return max(found, key=lambda each: each[0])[1:] if found else None


def enlarged(values: Array, form: Stretched) -> Array:
    """The whole of the large array that some values of a pool stand for."""
    maps = [along for factors in form.axes for along in factors]
    x = large_indices(values, form).reshape(list(map(pool_length, maps)))
    for axis, along in enumerate(maps):
        x = x.take(pool_positions(along, np.arange(large_length(along))), axis)
    return x.reshape(form.shape)


def built_whole(design: Design, pool: Case) -> Case:
    """The large case as an ordinary one."""
    assert design.stretch
    return replace(pool, inputs=tuple(map(enlarged, pool.inputs, design.stretch.operands)), stretch=None, most=0)


def _split(x: Array, value: Value) -> Array:
    """With an axis for each factor."""
    return x.reshape([factor.pool for factors in value.axes for factor in factors])


def _along(x: Array, value: Value, dimension: Axis, axes: slice = slice(None)) -> Iterator[Array]:
    """A view for each place that the dimension has among the `axes`, with that first."""
    factors = [(axis, factor) for axis, own in enumerate(value.axes) for factor in own]
    for at, (axis, factor) in enumerate(factors):
        if factor.dimension == dimension and axis in range(len(value.axes))[axes]:
            yield np.moveaxis(_split(x, value), at, 0)


def best_results(case: Case) -> dict[Slot, Array]:
    return {
        result.slot: np.concatenate([sets.best for _, sets in result.accepted(result.dtypes[-1])]).reshape(result.shape)
        for result in case.evaluation.results
    }


def _share_that_differs(design: Design, case: Case) -> float:
    """Of the results, from their neighbours along each stretched dimension. Equal ones would hide a wrong offset."""
    shares = [1.0]
    for x, value in zip(best_results(case).values(), design.followed.outputs, strict=False):
        for dimension in value.dimensions:
            for rows in _along(np.nan_to_num(widen(x)), value, dimension):
                gap = _PLAIN_GAP if dtype_of(x).is_inexact else 0
                shares.append(float(np.mean(~np.isclose(rows[1:], rows[:-1], rtol=gap, atol=0))))
    return min(shares)


def _is_valid(design: Design, case: Case) -> bool:
    generator = design.generator
    with suppress(UsageError):
        if generator.signature.as_declared(case.inputs, case.attrs) and is_inside_domain(case):
            case.evaluation.check()
            return generator.lacks_as_declared(case.inputs) and not is_left_out(case.evaluation)
    return False


def _with_sparse_values(design: Design, case: Case) -> Case | None:
    """The first filler that changes nothing, under which the last position matters, if there is one."""
    if not any(role.is_sparse for role in design.roles.values()):
        return case
    case = replace(case, inputs=_with_indices_off_the_filler(design, case.inputs))
    if not design.followed.combined:
        return case if _is_valid(design, case) else None
    fallback = None
    for filler, last in product(_fillers(design, case), (None, 1, 0)):
        if last is not None and fallback is None:  # Other values at the end make no filler neutral.
            continue
        own = _filled(design, case, filler, last)
        if _is_valid(design, own) and _is_neutral(design, own):
            if design.pool.is_banded or _shows_a_lost_end(design, own):  # A band is there for its ties.
                return own
            fallback = fallback or own
    return fallback


def _with_indices_off_the_filler(design: Design, inputs: Sequence[Array]) -> tuple[Array, ...]:
    """The last index is the last position."""
    found = [x.copy() for x in inputs]
    for x, value in zip(found, design.followed.inputs, strict=True):
        for at, along in enumerate(value.addresses):
            if along:
                own = x[..., at] if value.addresses[1:] else x
                own -= (own % 2 == 1) & (own > 0) & (own < along.pool)
                own[(-1,) * own.ndim] = along.pool - 1
    return tuple(found)


def _holders(design: Design) -> list[int]:
    """The operands that have a dimension along which elements are combined."""
    return [at for at, x in enumerate(design.followed.inputs) if x.dimensions & design.followed.combined]


def _fillers(design: Design, case: Case) -> Iterator[Mapping[int, float]]:
    """By operand. A zero in one does for a sum of products, and -inf for a sum of exponentials."""
    operands, holders = design.generator.signature.operands, _holders(design)
    data = [at for at in holders if not operands[at].below and operands[at].name not in design.generator.kernel.without]
    yield from ({at: 0} for at in data)
    if data[1:]:
        yield dict.fromkeys(data, 0)
    yield dict.fromkeys(data, 1)
    yield from ({at: -np.inf} for at in data if dtype_of(case.inputs[at]).has_infinity)
    for at in holders:
        if (sentinel := operands[at].sentinel_in(case.attrs)) is not None and sentinel < 0:
            yield {at: sentinel}


def _filled(design: Design, case: Case, filler: Mapping[int, float], last: int | None) -> Case:
    """With `last`, only the last position is no filler, as a search for one element needs."""
    inputs = [x.copy() for x in case.inputs]
    for at, value in filler.items():
        views = [x for each in design.followed.combined for x in _along(inputs[at], design.followed.inputs[at], each)]
        if last is not None:
            inputs[at][...] = last
        for rows in views:
            rows[filling(len(rows)) if last is None else slice(-1)] = value
    return replace(case, inputs=tuple(inputs))


def _is_neutral(design: Design, case: Case) -> bool:
    """Whether every term that the large call repeats is, in any legal evaluation, just 0 in a sum or 1 in a product."""
    evaluation, fillers = case.evaluation, design.followed.fillers
    values = {given.name: Bounds.of(x) for given, x in zip(evaluation.program.inputs, case.inputs, strict=True)}
    if any(name not in values for filler in fillers for name, _, _ in filler.terms):
        run = evaluation.interpreter(forgets=False)
        run.run(evaluation.operands({}, run.rounding))
        values = run.values | values

    def holds(name: str, value: Value, axis: int, dimension: Axis, neutral: int) -> bool:
        x = values[name]
        is_neutral = (x.low == neutral) & (x.high == neutral) & ~x.nan_flags
        return all(
            rows[filling(len(rows))].all() for rows in _along(is_neutral, value, dimension, slice(axis, axis + 1))
        )

    return all(any(holds(*term, each.dimension, each.neutral) for term in each.terms) for each in fillers)


def _shows_a_lost_end(design: Design, case: Case) -> bool:
    """Whether a kernel that read filler in place of the last position would be wrong."""
    inputs = [x.copy() for x in case.inputs]
    for at, dimension in product(_holders(design), design.followed.combined):
        for rows in _along(inputs[at], design.followed.inputs[at], dimension):
            rows[-1] = rows[1]
    other = replace(case, inputs=tuple(inputs))
    return not _is_valid(design, other) or not compare_all(case.evaluation, best_results(other), confirm=False).conforms
