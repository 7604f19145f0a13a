"""Generates and compiles the loops. Most are kernel(count, target, sources) over dense memory.

Their source holds no names, attributes or constants from a program, so programs and modes share them.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from ...spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from ...spec.program import Node
from ..codegen.planning import Stage
from . import gamma, lanes, native, periodic, scalars
from .cache import defined_in
from .formulas import ELEMENTWISE, accumulator, converted, formula, held, load, store, stored_type
from .matmul import DEPTH, TILE_ROWS
from .reductions import SEARCH_TOTAL_SIZE

_HEADER = f"""import math
import numpy as np
from {native.__name__} import Words, pointer, words
from {lanes.__name__} import all_differ, load_lanes, multiply_add, repeated, store_lanes
from {gamma.__name__} import incomplete_gamma
from {periodic.__name__} import sine, tangent
from {scalars.__name__} import *

"""
_PARAMETERS = "count: int, target: int, sources: Words"
_TRAILS = {"maximum": "<", "minimum": ">"}


class Elements(NamedTuple):
    """How a loop gets a value for each i: `lines` compute it from the sources' elements x0, x1 and so on."""

    sources: tuple[DType, ...]
    lines: tuple[str, ...]
    value: str
    dtype: DType


@cache
def _compile(parameters: str, *body: str) -> int:
    lines = f"def kernel({parameters}) -> None:", *_indented(*body), ""
    return native.entry_of(defined_in(_HEADER + "\n".join(lines)), raises=False)


def _indented(*lines: str) -> list[str]:
    return [f"    {line}" for line in lines]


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


def _for_each(elements: Elements, *statements: str) -> list[str]:
    """Lines that run the statements for each i."""
    sources = list(enumerate(elements.sources))
    pointers = [f"p{at} = pointer(sources[{at}], {stored_type(dtype)})" for at, dtype in sources]
    loads = [f"x{at} = {load(f'p{at}[i]', dtype)}" for at, dtype in sources]
    return [*pointers, "i = 0", "while i < count:", *_indented(*loads, *elements.lines, *statements, "i += 1")]


def _loop(result: DType, *lines: str, parameters: str = _PARAMETERS) -> int:
    """The lines have the target as `out`."""
    return _compile(parameters, f"out = pointer(target, {stored_type(result)})", *lines)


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
    return _loop(elements.dtype, *_for_each(elements, f"out[i] = {store(elements.value, elements.dtype)}"))


def _total(name: str, terms: Elements) -> list[str]:
    """Lines that give `total` the target joined with all terms, in a form that vectorizes."""
    wide, value = accumulator(name, terms.dtype), terms.value
    if terms.dtype.kind == "float" and name == "add":
        # Within a chunk float32 is accurate enough, and fills twice as many lanes.
        adding = _for_each(terms, f"part = add_in_any_order(part, {value})")
        return [f"part = {held('0', terms.dtype)}", *adding, "total = out[0] + part"]
    if terms.dtype.kind == "float" and name in _TRAILS:
        start = f"part = worst = {held('-np.inf' if name == 'maximum' else 'np.inf', wide)}"
        number = f"{value} if worst {_TRAILS[name]} {value} else worst"
        comparing = _for_each(terms, f"part = {name}_of_numbers(part, {number})", f"has_nan |= {value} != {value}")
        joining = f"total = {held('np.nan', wide)} if has_nan else {_joined(name, wide, 'out[0]', 'part')}"
        return [start, "has_nan = False", *comparing, joining]
    return ["total = out[0]", *_for_each(terms, f"total = {_joined(name, wide, 'total', held(value, wide))}")]


def fold_loop(name: str, terms: Elements, narrows: bool = False, across: bool = False) -> int:
    """Joins all terms to the target's one accumulator or, `across`, each to its own, by the formula of that name.

    If it `narrows`, each partial result is rounded to float16.
    """
    wide = accumulator(name, terms.dtype)
    joined = _joined(name, wide, "out[i]" if across else "total", held(terms.value, wide))
    if narrows:
        joined = _narrowed(f"odd_float32({joined})")
    if across:
        return _loop(wide, *_for_each(terms, f"out[i] = {joined}"))
    lines = ["total = out[0]", *_for_each(terms, f"total = {joined}")] if narrows else _total(name, terms)
    return _loop(wide, *lines, "out[0] = total")


def search_loop(name: str, dtype: DType, across: bool = False) -> int:
    """Like `fold_loop`, but an extreme has its position in the word after it. `term` is that of the first element."""
    wide, terms, parameters = accumulator(name, dtype), stored_elements(dtype), f"{_PARAMETERS}, term: int"
    size = wide.numpy.itemsize

    def if_it_beats(value: str, extreme: str) -> str:
        return f"if (not {value} {_TRAILS[name]}= {extreme}) & ({extreme} == {extreme}):"  # The first NaN beats all.

    if across:
        extreme = f"out[{SEARCH_TOTAL_SIZE // size} * i]"
        update = f"    {extreme}, words(target)[2 * i + 1] = x0, term"
        return _loop(wide, *_for_each(terms, if_it_beats("x0", extreme), update), parameters=parameters)
    finding, element = ["i = 0"], f"({load('p0[i]', dtype)})"
    if wide is dtype:
        step, ahead = lanes.LANES_SIZE // size, f"load_lanes(sources[0] + i * {size}, {stored_type(dtype)})"
        finding += [f"while i + {step} < count and all_differ({ahead}, repeated(total)):", f"    i += {step}"]
    finding += [f"while (i + 1 < count) & ({element} != total) & ({element} == {element}):", "    i += 1"]
    update = _indented(*finding, "out[0], words(target)[1] = total, term + i")
    return _loop(wide, *_total(name, terms), if_it_beats("total", "out[0]"), *update, parameters=parameters)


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
    wide = accumulator("add", dtype)
    return map_loop(_computed((dtype, dtype), wide, _joined("multiply", wide, held("x0", wide), held("x1", wide))))


@cache
def average_loop(dtype: DType) -> int:
    """Its sources are a total, a number of terms, and a correction to take from that number."""
    quotient = "x0 / max(x1 - x2, 0.0)"
    return map_loop(_computed((FLOAT64, INT64, FLOAT64), dtype, quotient, converted("v0", FLOAT64, dtype)))


@cache
def tile_loop(dtype: DType) -> int:
    """Adds a strip times a panel, as `matmul` packs them, to a tile whose rows are `step` bytes apart."""
    kind, rows = stored_type(dtype), range(TILE_ROWS)
    return _compile(
        "target: int, step: int, strip: int, panel: int, depth: int",
        f"left, one, k = pointer(strip, {kind}), repeated({kind}(1)), 0",
        "".join(f"t{row} = " for row in rows) + f"repeated({kind}(0))",
        "while k < depth:",
        f"    right = load_lanes(panel + k * {lanes.LANES_SIZE}, {kind})",
        *(f"    t{row} = multiply_add(repeated(left[{row * DEPTH} + k]), right, t{row})" for row in rows),
        "    k += 1",
        f"for total in ({', '.join(f't{row}' for row in rows)}):",
        f"    store_lanes(target, multiply_add(one, total, load_lanes(target, {kind})))",
        "    target += step",
    )


@cache
def matrix_vector_loop(dtype: DType) -> int:
    """Adds a matrix times a dense vector to the target. Either the matrix's rows or its columns are dense."""
    kind, product = stored_type(dtype), _joined("multiply", dtype, "factor", "line[i]")
    add = f"add_in_any_order(total, {product})" if dtype.kind == "float" else _joined("add", dtype, "total", product)
    body = f"""\
factors, at = pointer(vector, {kind}), 0
if term_step == {dtype.numpy.itemsize}:
    while at < rows:
        total, line, i = out[at], pointer(matrix + at * row_step, {kind}), 0
        while i < inner:
            factor = factors[i]
            total, i = {add}, i + 1
        out[at], at = total, at + 1
    return
while at < inner:
    factor, line, i = factors[at], pointer(matrix + at * term_step, {kind}), 0
    while i < rows:
        total = out[i]
        out[i], i = {add}, i + 1
    at += 1"""
    parameters = "target: int, rows: int, matrix: int, row_step: int, term_step: int, vector: int, inner: int"
    return _loop(dtype, *body.splitlines(), parameters=parameters)
