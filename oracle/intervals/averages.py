"""What is forced of `softmax(s) @ v`: weights that sum to 1 keep the result within the range of `v`.

Intervals alone lose that wherever the scores are large enough for rounding to leave the weights open.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...spec.dtypes import FLOAT32, Array, DType
from ...spec.program import Node, Program
from .bounds import Bounds, greatest, least
from .rounding import Rounding
from .terms import accumulator_for

_ROUNDINGS = 10
"""Of a weight, its exponential and their sum, and of the scaled operands of the product, with some to spare."""


@lru_cache(maxsize=256)
def averages(text: str) -> dict[str, str]:
    """For each product whose left operand is a softmax along its rows, the name of the rows' largest scores."""
    program = Program.parse(text)
    made = {node.result: node for node in program.nodes}
    if any(node.in_place or node.blocks for node in program.nodes):
        return {}

    def operands(name: str, op: str) -> tuple[str, ...]:
        while (node := made.get(name)) and node.op == "astype" and node.result_dtype in ("", "float32", "float64"):
            name = node.args[0]
        return node.args if node and node.op == op and (op not in ("sum", "max") or _is_along_rows(node)) else ()

    found = {}
    for node in (node for node in program.nodes if node.op == "matmul"):
        match operands(node.args[0], "divide"):
            case (p, total) if operands(total, "sum") == (p,) and (argument := operands(p, "exp")):
                match operands(argument[0], "subtract"):
                    case (scores, top) if operands(top, "max") == (scores,):
                        found[node.result] = top
    return found


def _is_along_rows(node: Node) -> bool:
    attrs = dict(node.attrs)
    return attrs.get("axis") == -1 and bool(attrs.get("keepdims"))


def within_range(result: Bounds, top: Bounds, v: Bounds, rounding: Rounding) -> Bounds:
    """Narrows the numbers, and leaves any chance of a NaN, since the scores may overflow on the way."""
    if result.is_point or rounding.algebra or rounding.relaxations.ulp or min(len(top.shape), len(v.shape)) < 2:
        return result
    grid, count = min(rounding.narrowest(v.dtype), top.dtype, key=lambda each: each.precision), v.shape[-2]
    accumulator = accumulator_for(v.dtype, rounding)
    if not count or count > grid.max / 2 or (rounding.keeps_ten_bits(v.dtype) and grid is FLOAT32):
        return result
    low, high = v.low.min(-2, keepdims=True), v.high.max(-2, keepdims=True)
    size, slack = np.maximum(-low, high), _slack(top, count, grid, accumulator, rounding)
    reach = slack * size + 2 * count * rounding.underflow(grid)
    holds = (slack < 0.5) & (2 * count * size < accumulator.max) & ~v.nan_flags.any(-2, keepdims=True)
    hull = rounding.result(Bounds(v.dtype, low - reach, high + reach, low))
    holds = holds & ~np.isnan(result.low) & (result.low <= hull.high) & (result.high >= hull.low)
    low = np.where(holds, greatest(result.low, hull.low), result.low)
    narrowed = result.between(low, np.where(holds, least(result.high, hull.high), result.high))
    return replace(narrowed, magnitude=None)


def _slack(top: Bounds, count: int, grid: DType, accumulator: DType, rounding: Rounding) -> Array:
    """How far the weights' sum may be from 1. A kernel that takes them from a log-sum-exp rounds that in float32."""
    largest = np.maximum(np.abs(top.low), np.abs(top.high))
    of_sums = 2 * count * (accumulator.eps + rounding.underflow(grid))
    return _ROUNDINGS * grid.eps / 2 + of_sums + (64 + 4 * largest) * rounding.working(top.dtype).eps
