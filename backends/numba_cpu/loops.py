"""Generates and compiles the loops. Each is kernel(count, target, sources) over dense memory.

Their source holds no names, attributes or constants from a program, so programs and modes share them.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from ...spec.dtypes import BOOL, DTYPES, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from ...spec.program import Node
from ..codegen.planning import Stage
from . import gamma, native, periodic, scalars
from .cache import defined_in
from .formulas import ELEMENTWISE, accumulator, converted, formula, held, load, store, stored_type

_HEADER = f"""import math
import numpy as np
from {native.__name__} import Words, pointer
from {gamma.__name__} import incomplete_gamma
from {periodic.__name__} import sine, tangent
from {scalars.__name__} import *

def kernel(count: int, target: int, sources: Words) -> None:
"""


class Elements(NamedTuple):
    """How a loop gets a value for each i: `lines` compute it from the sources' elements x0, x1 and so on."""

    sources: tuple[DType, ...]
    lines: tuple[str, ...]
    value: str
    dtype: DType


@cache
def _compile(body: tuple[str, ...]) -> int:
    return native.entry_of(defined_in(_HEADER + "".join(f"    {line}\n" for line in body)))


def _narrowed(value: str) -> str:
    return load(store(held(value, FLOAT32), FLOAT16), FLOAT16)


def _expression(node: Node, operands: list[str], result: DType) -> str:
    dtype = DTYPES[node.dtype]
    if node.op == "astype":
        return converted(operands[0], dtype, result)
    if node.op == "divide" and dtype.is_integer:
        operands, dtype = [held(operand, result) for operand in operands], result
    return held(formula(ELEMENTWISE[node.op], dtype, *operands), result)


def _joined(name: str, dtype: DType, x: str, y: str) -> str:
    return held(formula(name, dtype, x, y), dtype)


def _loop(elements: Elements, result: DType, statement: str, before: str = "", after: str = "") -> int:
    """`statement` runs for each i, with the target as `out`."""
    sources = list(enumerate(elements.sources))
    pointers = [f"p{at} = pointer(sources[{at}], {stored_type(dtype)})" for at, dtype in sources]
    loads = [f"x{at} = {load(f'p{at}[i]', dtype)}" for at, dtype in sources]
    start = f"out, i = pointer(target, {stored_type(result)}), 0", *pointers, before
    inner = (f"    {line}" for line in (*loads, *elements.lines, statement, "i += 1"))
    return _compile(tuple(filter(None, (*start, "while i < count:", *inner, after))))


def _computed(sources: tuple[DType, ...], dtype: DType, *values: str) -> Elements:
    """The values are called v0, v1 and so on, and the last one is the element."""
    return Elements(sources, tuple(f"v{at} = {value}" for at, value in enumerate(values)), f"v{len(values) - 1}", dtype)


def stored_elements(dtype: DType) -> Elements:
    return Elements((dtype,), (), "x0", dtype)


def stage_elements(stage: Stage, dtypes: Mapping[str, DType], narrow: Collection[str]) -> Elements:
    """The results of an elementwise stage, or the terms of a reduction. Those in `narrow` are rounded to float16."""
    last, operands, lines = stage.node, stage.operands, []
    variables = {name: f"x{at}" for at, name in enumerate(operands)}
    for node in (*stage.merged, last) if last.op in ELEMENTWISE else stage.merged:
        args = [variables[name] for name in node.args[node.in_place :]]
        target = [f"({load('out[i]', dtypes[node.result])})"] if node.in_place else []
        value = _expression(node, target + args, dtypes[node.result])
        variable = variables[node.result] = f"v{len(lines)}"
        lines.append(f"{variable} = {_narrowed(value) if node.result in narrow and not node.in_place else value}")
    name = last.result if last.op in ELEMENTWISE else last.args[0]
    return Elements(tuple(dtypes[name] for name in operands), tuple(lines), variables[name], dtypes[name])


def squared_distances(dtype: DType) -> Elements:
    """From a second source, in float64."""
    return _computed((dtype, FLOAT64), FLOAT64, "x0 - x1", "v0 * v0")


def map_loop(elements: Elements) -> int:
    return _loop(elements, elements.dtype, f"out[i] = {store(elements.value, elements.dtype)}")


def fold_loop(name: str, terms: Elements, narrows: bool = False, across: bool = False) -> int:
    """Joins all terms to the target's one accumulator or, `across`, each to its own, by the formula of that name.

    If it `narrows`, each partial result is rounded to float16.
    """
    wide = accumulator(terms.dtype)
    joined = _joined(name, wide, "out[i]" if across else "total", held(terms.value, wide))
    if narrows:
        joined = _narrowed(f"odd_float32({joined})")
    if across:
        return _loop(terms, wide, f"out[i] = {joined}")
    if name == "add" and terms.dtype.kind == "float" and not narrows:
        # Within a chunk float32 is accurate enough, and fills twice as many lanes.
        start = f"total = {held('0', terms.dtype)}"
        return _loop(terms, wide, f"total = add_in_any_order(total, {terms.value})", start, "out[0] += total")
    return _loop(terms, wide, f"total = {joined}", "total = out[0]", "out[0] = total")


@cache
def conversion_loop(source: DType, target: DType) -> int:
    return map_loop(_computed((source,), target, converted("x0", source, target)))


@cache
def update_loop(name: str, dtype: DType) -> int:
    """Combines the target with one source, by the formula of that name."""
    return map_loop(_computed((dtype,), dtype, _joined(name, dtype, f"({load('out[i]', dtype)})", "x0")))


@cache
def product_loop(dtype: DType) -> int:
    """The products of two sources, in the accumulator's dtype."""
    wide = accumulator(dtype)
    return map_loop(_computed((dtype, dtype), wide, _joined("multiply", wide, held("x0", wide), held("x1", wide))))


@cache
def average_loop(dtype: DType) -> int:
    """Its sources are a total, a number of terms, and a correction to take from that number."""
    quotient = "x0 / max(x1 - x2, 0.0)"
    return map_loop(_computed((FLOAT64, INT64, FLOAT64), dtype, quotient, converted("v0", FLOAT64, dtype)))


@cache
def match_loop(dtype: DType) -> int:
    """Whether an element is the extreme in the second source. Where there is a NaN, that is the extreme."""
    return map_loop(_computed((dtype, accumulator(dtype)), BOOL, "(x0 == x1) | (x0 != x0)"))


@cache
def matrix_row_loop(dtype: DType) -> int:
    """Adds a row times a matrix of `count` columns to the target. The third source is the row's length itself."""
    kind, product = stored_type(dtype), _joined("multiply", dtype, "factor", "right[i]")
    add = f"add_in_any_order(total, {product})" if dtype.kind == "float" else _joined("add", dtype, "total", product)
    body = f"""\
out, left, right = pointer(target, {kind}), pointer(sources[0], {kind}), pointer(sources[1], {kind})
if count == 1:
    total = out[0]
    for i in range(sources[2]):
        factor = left[i]
        total = {add}
    out[0] = total
    return
for k in range(sources[2]):
    factor, right = left[k], pointer(sources[1] + k * count * {dtype.bits // 8}, {kind})
    for i in range(count):
        total = out[i]
        out[i] = {add}"""
    return _compile(tuple(body.splitlines()))
