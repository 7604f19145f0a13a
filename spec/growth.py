"""How large an op's values get. A fixed length or an outer product makes them far larger than its dimensions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import log2, prod
from typing import Any, NamedTuple

from .dtypes import DType, Shape
from .errors import UsageError
from .formulas.operands import Sizes, is_group
from .inference import inferred_shapes, inferred_turns
from .op import OpSpec
from .program import Node, Program, walk

SHORTEST = 2
_PROBE_LENGTHS = (SHORTEST, 960)
"""The second is for a formula that splits an axis, and for terms that fixed lengths outweigh at first."""
_TERMS_PER_ELEMENT = 32
"""A matrix product's terms cost this much less than elements do."""
_PER_SQUARED_TURN = 4
"""A loop costs this times its turns squared: little in a small case, and the largest case's worth at 512 turns."""

_Counted = tuple[str, bool]
"""The name of a value, and whether it is its work that is counted."""


class Law(NamedTuple):
    """A value's elements: a factor, times each dimension to a power."""

    factor: float
    powers: Mapping[str, int]
    is_work: bool = False
    """It counts the terms of a product or the turns of a loop, which take time and no memory."""

    def at(self, totals: Mapping[str, int]) -> float:
        return self.factor * prod(totals.get(name, 1) ** power for name, power in self.powers.items())


def value_shapes(
    spec: OpSpec, dtype: DType, attrs: Sizes, shapes: Sequence[Shape], is_full: bool = True, is_rough: bool = False
) -> dict[str, Shape]:
    """Of the values of a call, with CSR operands full or empty. Raises UsageError if the op has no such call.

    If it `is_rough`, a window starts at every step, so that any window fits and their number is a power of the length.
    """
    inputs: list[Shape] = []
    known = {}
    for operand, shape in zip(
        spec.signature.operands, with_upstream(spec, dtype, attrs, shapes, is_rough), strict=True
    ):
        if operand.form == "csr":
            inputs += [(shape[0] + 1,), *[(prod(shape) if is_full else 0,)] * 2, (2,)]
            known[operand.components()[-1].name] = shape
        else:
            inputs.append(shape)
    program = spec.program_in(dtype, attrs)
    return inferred_shapes(without_spans(program) if is_rough else program, spec.ops, inputs, known)


def with_upstream(
    spec: OpSpec, dtype: DType, attrs: Sizes, shapes: Sequence[Shape], is_rough: bool = False
) -> Sequence[Shape]:
    """With the shapes that a backward pass's other operands give its upstream gradients. Raises UsageError."""
    if not (forward := spec.forward):
        return shapes
    own, count = {name: attrs[name] for name in forward.attrs}, len(forward.inputs)
    results = _result_shapes(forward, dtype, tuple(own.items()), tuple(shapes[:count]), is_rough)
    return (*shapes[:count], *results[: len(shapes) - count])


@lru_cache(maxsize=4096)
def _result_shapes(spec: OpSpec, dtype: DType, attrs: Any, shapes: Sequence[Shape], is_rough: bool) -> list[Shape]:
    values = value_shapes(spec, dtype, dict(attrs), shapes, is_rough=is_rough)
    if not values.keys() >= set(outputs := spec.program_in(dtype, dict(attrs)).float_outputs):
        raise UsageError(f"the shape of the result of {spec.name} depends on values")
    return [values[name] for name in outputs]


def without_spans(program: Program) -> Program:
    return replace(program, nodes=tuple(map(_without_span, program.nodes)))


def _without_span(node: Node) -> Node:
    return replace(node, attrs=(*node.attrs, ("dilation", 0))) if node.op == "window_view" else node


def has_call(spec: OpSpec, dtype: DType, attrs: Sizes, shapes: Sequence[Shape]) -> bool:
    """Whether the op is defined on any operands of these shapes."""
    try:
        values = value_shapes(spec, dtype, attrs, shapes)
    except UsageError:
        return False
    nodes = (node for node in walk(spec.program_in(dtype, attrs).nodes) if node.op in spec.ops and node.args)
    return not any(spec.ops[x.op].too_few_terms(values[x.args[0]], dict(x.attrs)) for x in nodes if x.args[0] in values)


def _products(spec: OpSpec, dtype: DType, attrs: Sizes, values: Mapping[str, Shape]) -> dict[str, float]:
    """The work of each matrix product, in elements."""
    return {
        node.result: prod(values[node.result]) * values[node.args[0]][-1] / _TERMS_PER_ELEMENT
        for node in walk(spec.program_in(dtype, attrs).nodes)
        if node.result in values and node.op in spec.ops and spec.ops[node.op].shape == "matmul"
    }


def cost_of_call(spec: OpSpec, dtype: DType, attrs: Sizes, shapes: Sequence[Shape]) -> float:
    """As `peak`, from the call's own values. The laws miscount windows on a short axis, either way."""
    values = value_shapes(spec, dtype, attrs, shapes)
    return max(1, *map(prod, values.values()), *_products(spec, dtype, attrs, values).values())


def _elements(spec: OpSpec, dtype: DType, attrs: Sizes, lengths: Mapping[str, int]) -> dict[_Counted, float]:
    """Each group has one axis."""
    signature, named = spec.signature, {source: 1 for _, source in spec.signature.rank_of}
    sizes = {**attrs, **named, **{name: (n,) if is_group(name) else n for name, n in lengths.items()}}
    shapes = [operand.shape(sizes) for operand in signature.operands]
    found = {(x.name, False): prod(shape) for x, shape in zip(signature.operands, shapes, strict=True)}
    attrs = {name: named.get(name, value) for name, value in attrs.items()}
    try:
        values = value_shapes(spec, dtype, attrs, shapes, is_rough=True)
    except UsageError:
        return dict(found)
    work = {(name, True): cost for name, cost in _products(spec, dtype, attrs, values).items()}
    if max(lengths.values(), default=0) > 2 * SHORTEST and all(x.form != "csr" for x in signature.operands):
        for name, turns in inferred_turns(spec.program_in(dtype, attrs), spec.ops, shapes).items():
            work[name, True] = turns * max(work.get((name, True), 0), prod(values.get(name, ())))
            work[f"turns of {name}", True] = _PER_SQUARED_TURN * turns**2
    return found | {(name, False): prod(shape) for name, shape in values.items()} | work


def _growth(
    spec: OpSpec, dtype: DType, attrs: Sizes, lengths: Mapping[str, int], name: str, base: Mapping[_Counted, float]
) -> dict[_Counted, float]:
    """What doubling one dimension multiplies each count by. One that divides another may only go from half."""
    doubled = _elements(spec, dtype, attrs, {**lengths, name: 2 * lengths[name]})
    if doubled.keys() >= base.keys():
        return {value: doubled[value] / count for value, count in base.items() if count}
    halved = _elements(spec, dtype, attrs, {**lengths, name: lengths[name] // 2})
    from_half = {value: count / halved[value] for value, count in base.items() if halved.get(value)}
    return from_half | {value: doubled[value] / count for value, count in base.items() if count and value in doubled}


@lru_cache(maxsize=4096)
def _laws(spec: OpSpec, dtype: DType, attrs: tuple[tuple[str, Any], ...]) -> list[Law]:
    """By doubling each dimension in turn.

    Short lengths only show terms of a lower order. Any others there come of an offset, such as padding or `x[1:]`.
    """
    names, laws, leading = spec.signature.dimensions, {}, {}
    for length in reversed(_PROBE_LENGTHS):
        lengths = {name: SHORTEST if name in spec.lengths else length for name in names}
        base = _elements(spec, dtype, dict(attrs), lengths)
        growths = [_growth(spec, dtype, dict(attrs), lengths, name, base) for name in names]
        for value, count in base.items():
            if count > 0:
                powers = tuple(round(log2(max(each.get(value, 1), 1))) for each in growths)
                if value not in leading or sum(powers) < sum(leading[value]):
                    factor = count / prod(map(pow, lengths.values(), powers))
                    laws[powers, value[1]] = max(laws.get((powers, value[1]), 0), factor)
                leading.setdefault(value, powers)
    return [
        Law(factor, {name: power for name, power in zip(names, powers, strict=True) if power}, is_work)
        for (powers, is_work), factor in laws.items()
    ]


def laws_of(spec: OpSpec, dtype: DType, attrs: Sizes) -> list[Law]:
    """An attribute that names an axis is taken at its default, which suits any rank."""
    signature = spec.signature
    axes = [each.name for each in (*signature.axis_attributes, *signature.shaped_attributes)]
    axes += [source for _, source in signature.rank_of]
    return _laws(spec, dtype, tuple((k, spec.defaults[k] if k in axes else v) for k, v in attrs.items()))


def peak(laws: Iterable[Law], sizes: Sizes) -> float:
    """About how many elements the largest value has."""
    totals = {name: prod(filter(None, n)) if isinstance(n, tuple) else n or 1 for name, n in sizes.items()}
    return max((law.at(totals) for law in laws), default=1)


def largest_value(spec: OpSpec, dtype: DType, attrs: Sizes, sizes: Sizes) -> float:
    return peak((law for law in laws_of(spec, dtype, attrs) if not law.is_work), sizes)


def largest_dense_value(spec: OpSpec, dtype: DType, attrs: Sizes, shapes: Sequence[Shape]) -> int:
    """With no entry in any CSR operand."""
    forms = spec.program_in(dtype, attrs).forms
    values = value_shapes(spec, dtype, attrs, shapes, is_full=False)
    return max(prod(shape) for name, shape in values.items() if forms[name] != "csr")
