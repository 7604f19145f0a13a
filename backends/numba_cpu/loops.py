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
def _compile(body: str, reorders: bool = False) -> int:
    return native.entry_of(defined_in(_HEADER + body), reorders)


def _narrowed(value: str) -> str:
    return load(store(held(value, FLOAT32), _FLOAT16), _FLOAT16)


def _expression(node: Node, operands: list[str], result: DType) -> str:
    dtype = DTYPES[node.dtype]
    if node.op == "astype":
        return converted(operands[0], dtype, result)
    if node.op == "divide" and dtype.is_integer:
        operands, dtype = [held(operand, result) for operand in operands], result
    return held(formula(ELEMENTWISE[node.op], dtype, *operands), result)


def _loop(sources: list[DType], lines: list[str], value: str, result: DType) -> int:
    """`lines` compute `value` from x0, x1 and so on."""
    pointers = [f"p{at} = pointer(sources[{at}], {stored_type(dtype)})" for at, dtype in enumerate(sources)]
    loads = [f"x{at} = {load(f'p{at}[i]', dtype)}" for at, dtype in enumerate(sources)]
    inner = [f"    {line}" for line in (*loads, *lines, f"out[i] = {store(value, result)}", "i += 1")]
    body = [f"out = pointer(target, {stored_type(result)})", *pointers, "i = 0", "while i < count:", *inner]
    return _compile("".join(f"    {line}\n" for line in body))


def stage_loop(stage: Stage, dtypes: Mapping[str, DType], narrow: Collection[str]) -> int:
    """For a sum, it makes the terms, in the accumulator's dtype. The values in `narrow` are rounded to float16."""
    last, operands, lines = stage.node, stage.operands, []
    variables = {name: f"x{at}" for at, name in enumerate(operands)}
    for node in (*stage.merged, last) if last.op in ELEMENTWISE else stage.merged:
        args = [variables[name] for name in node.args[node.in_place :]]
        target = [f"({load('out[i]', dtypes[node.result])})"] if node.in_place else []
        value = _expression(node, target + args, dtypes[node.result])
        variable = variables[node.result] = f"v{len(lines)}"
        lines.append(f"{variable} = {_narrowed(value) if node.result in narrow else value}")
    sources = [dtypes[name] for name in operands]
    if last.op in ELEMENTWISE:
        return _loop(sources, lines, variables[last.result], dtypes[last.result])
    wide = accumulator(DTYPES[last.dtype])
    return _loop(sources, [*lines, f"v{len(lines)} = {held(variables[last.args[0]], wide)}"], f"v{len(lines)}", wide)


@cache
def conversion_loop(source: DType, target: DType) -> int:
    return _loop([source], [f"v0 = {converted('x0', source, target)}"], "v0", target)


@cache
def update_loop(name: str, dtype: DType) -> int:
    """Combines the target with one source, by the formula of that name."""
    value = formula(name, dtype, f"({load('out[i]', dtype)})", "x0")
    return _loop([dtype], [f"v0 = {held(value, dtype)}"], "v0", dtype)


@cache
def product_loop(dtype: DType) -> int:
    """The products of two sources, in the accumulator's dtype."""
    wide = accumulator(dtype)
    return _loop([dtype, dtype], [], f"{held('x0', wide)} * {held('x1', wide)}", wide)


@cache
def fold_loop(wide: DType, narrows: bool = False) -> int:
    """Adds one source to the target's only element. If it `narrows`, each partial sum is rounded to float16."""
    body = f"""\
    out, terms = pointer(target, np.{wide}), pointer(sources[0], np.{wide})
    total = out[0]
    for i in range(count):
        total = {_narrowed("odd_float32(total + terms[i])") if narrows else "total + terms[i]"}
    out[0] = total
"""
    return _compile(body, reorders=not narrows)
