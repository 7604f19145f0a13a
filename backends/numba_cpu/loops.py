"""Generates and compiles the loops. Each is kernel(count, target, sources) over dense memory.

Their source holds no names, attributes or constants from a program, so programs and modes share them.
"""

from collections.abc import Collection, Mapping
from functools import cache

from ...spec.dtypes import DTYPES, FLOAT32, DType
from ...spec.program import Node
from ..planning import Stage
from . import native, scalars
from .cache import defined_in
from .formulas import ELEMENTWISE, accumulator, converted, formula, held, load, store, stored_type

_FLOAT16 = DTYPES["float16"]
_HEADER = f"""import math
import numpy as np
from {native.__name__} import Words, pointer
from {scalars.__name__} import *

def kernel(count: int, target: int, sources: Words) -> None:
"""


@cache
def _compile(body: tuple[str, ...]) -> int:
    return native.entry_of(defined_in(_HEADER + "".join(f"    {line}\n" for line in body)))


def _narrowed(value: str) -> str:
    return load(store(held(value, FLOAT32), _FLOAT16), _FLOAT16)


def _expression(node: Node, operands: list[str], result: DType) -> str:
    dtype = DTYPES[node.dtype]
    if node.op == "astype":
        return converted(operands[0], dtype, result)
    if node.op == "divide" and dtype.is_integer:
        operands, dtype = [held(operand, result) for operand in operands], result
    return held(formula(ELEMENTWISE[node.op], dtype, *operands), result)


def _loop(sources: list[DType], result: DType, lines: list[str], before: str = "", after: str = "") -> int:
    """`lines` run for each i, with the sources' elements in x0, x1 and so on, and the target as `out`."""
    pointers = [f"p{at} = pointer(sources[{at}], {stored_type(dtype)})" for at, dtype in enumerate(sources)]
    loads = [f"x{at} = {load(f'p{at}[i]', dtype)}" for at, dtype in enumerate(sources)]
    start = f"out, i = pointer(target, {stored_type(result)}), 0", *pointers, before
    inner = (f"    {line}" for line in (*loads, *lines, "i += 1"))
    return _compile(tuple(filter(None, (*start, "while i < count:", *inner, after))))


def _mapping(sources: list[DType], lines: list[str], value: str, result: DType) -> int:
    return _loop(sources, result, [*lines, f"out[i] = {store(value, result)}"])


def _summing(sources: list[DType], lines: list[str], term: str, dtype: DType, narrows: bool) -> int:
    """Adds to the target's only element, an accumulator. If it `narrows`, each partial sum is rounded to float16."""
    wide = accumulator(dtype)
    start, total, finish = "total = out[0]", f"total + {held(term, wide)}", "out[0] = total"
    if narrows:
        total = _narrowed(f"odd_float32({total})")
    elif dtype.kind == "float":  # Within a chunk float32 is accurate enough, and fills twice as many lanes.
        start, total, finish = f"total = {held('0', dtype)}", f"add_in_any_order(total, {term})", "out[0] += total"
    return _loop(sources, wide, [*lines, f"total = {total}"], start, finish)


def stage_loop(stage: Stage, dtypes: Mapping[str, DType], narrow: Collection[str]) -> int:
    """The values in `narrow` are rounded to float16."""
    last, operands, lines = stage.node, stage.operands, []
    variables = {name: f"x{at}" for at, name in enumerate(operands)}
    for node in (*stage.merged, last) if last.op in ELEMENTWISE else stage.merged:
        args = [variables[name] for name in node.args[node.in_place :]]
        target = [f"({load('out[i]', dtypes[node.result])})"] if node.in_place else []
        value = _expression(node, target + args, dtypes[node.result])
        variable = variables[node.result] = f"v{len(lines)}"
        lines.append(f"{variable} = {_narrowed(value) if node.result in narrow and not node.in_place else value}")
    sources = [dtypes[name] for name in operands]
    if last.op in ELEMENTWISE:
        return _mapping(sources, lines, variables[last.result], dtypes[last.result])
    return _summing(sources, lines, variables[last.args[0]], DTYPES[last.dtype], last.result in narrow)


@cache
def conversion_loop(source: DType, target: DType) -> int:
    return _mapping([source], [f"v0 = {converted('x0', source, target)}"], "v0", target)


@cache
def update_loop(name: str, dtype: DType) -> int:
    """Combines the target with one source, by the formula of that name."""
    value = formula(name, dtype, f"({load('out[i]', dtype)})", "x0")
    return _mapping([dtype], [f"v0 = {held(value, dtype)}"], "v0", dtype)


@cache
def product_loop(dtype: DType) -> int:
    """The products of two sources, in the accumulator's dtype."""
    wide = accumulator(dtype)
    return _mapping([dtype, dtype], [], f"{held('x0', wide)} * {held('x1', wide)}", wide)


@cache
def sum_loop(dtype: DType, narrows: bool = False) -> int:
    return _summing([dtype], [], "x0", dtype, narrows)
