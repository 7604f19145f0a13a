"""In a fused layer, a kernel may reorder the factors of a product or the terms of a sum, and spread a factor.

Gradients are written as p * (a - b) and as p * a - p * b alike, and flash attention's takes b from another sum of the
same products. Such kernels round other numbers than the formula does, but no more of them, and none that is larger.
A formula of elementwise arithmetic alone gets no such room, since there the order is all that a compiler must keep.
A backward pass always does, since nobody wrote its order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Literal, NamedTuple

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.op import OpSpec
from ...spec.primitives import PRIMITIVES
from ...spec.program import Node, Program, walk
from ...spec.shapes import reduced_axes
from . import uses
from .bounds import Bounds
from .merging import MergedSums
from .rounding import Rounding, is_whole

_PRODUCTS, _SUMS = ("multiply", "divide"), ("add", "subtract")
_SPREAD_ROUNDINGS = 3
"""Of the terms' size: two products, and the sum that stands in for a term."""
_INNER_ROUNDINGS = {"sigmoid": 2, "rsqrt": 1, "mean": 1, "divide": 1}
"""Op-by-op code in 16 bits writes these as 1 / (1 + exp(-x)), 1 / sqrt(x), sum(x) / n and x * (1 / y)."""
_UNDERFLOWS = 1 << 13
"""In a wider float, a kernel may also move a factor into a sum, where it multiplies the underflow of each term."""


class _Plan(NamedTuple):
    kinds: Mapping[str, Literal["product", "sum", "matmul"]]
    """The values that are one, perhaps after being moved."""
    sized: frozenset[str]
    """Those that need a magnitude, which is their formula on absolute values."""
    chained: frozenset[str]
    """The operands of products."""
    matrices: frozenset[str]
    """Those of matrix products, which have room for another rounding already."""


@lru_cache(maxsize=256)
def _plan(text: str) -> _Plan:
    nodes, kinds, sized = list(walk(Program.parse(text).nodes)), {}, set[str]()

    def passes_on(node: Node) -> bool:
        return node.op in ("negative", "where") or uses.passes_on(node)

    for node in nodes:
        if node.op in (*_PRODUCTS, "reciprocal", *_SUMS):
            kinds[node.result] = "sum" if node.op in _SUMS else "product"
        elif node.op == "matmul":
            kinds[node.result] = "matmul"
        elif passes_on(node) and (own := [kinds[name] for name in node.args if name in kinds]):
            kinds |= dict.fromkeys(node.results, max(own))
    matrices = set[str]()
    for node in reversed(nodes):
        if node.op == "matmul" or (passes_on(node) and matrices.intersection(node.results)):
            matrices.update(node.args)
        if node.op in _PRODUCTS:
            sized.update(name for name in _spread_over(node) if kinds.get(name) == "sum")
        if node.op in _SUMS:
            sized.update(name for name in node.args if kinds.get(name) in ("sum", "matmul"))
        if sized.intersection(node.results) and (passes_on(node) or node.op in (*_SUMS, "multiply", "sum", "mean")):
            sized.update(node.args)
    chained = (name for node in nodes if node.op in _PRODUCTS for name in node.args)
    return _Plan(kinds, frozenset(sized), frozenset(chained), frozenset(matrices))


def _spread_over(node: Node) -> Sequence[str]:
    """A square is never multiplied out, which is how a variance loses its digits."""
    return node.args[:1] if node.op == "divide" else node.args if node.args[0] != node.args[1] else ()


class ReorderedFactors:
    def __init__(self, program: Program, ops: Mapping[str, OpSpec], rounding: Rounding) -> None:
        specs = (ops[node.op] for node in walk(program.nodes) if node.op in ops and node.op not in PRIMITIVES)
        is_layer = any(x.shape in ("reduce", "matmul") or (x.accuracy.ulp and len(x.inputs) == 1) for x in specs)
        is_regrouped = (is_layer or program.upstream > 0) and rounding.is_wide and not rounding.algebra
        self._is_regrouped, self._plan = is_regrouped, _plan(program.text)
        self._merged = MergedSums(program)
        self._gains: dict[str, Array] = {}
        """Of each product: the most that some of its factors together can multiply an underflow by."""
        self._floors: dict[str, Array | float] = {}
        """If subnormals may be flushed, of each product or sum: the least size that a part of it can have, up to 1."""
        self._terms = 0
        """Of the longest matrix product so far."""
        self.last_reach: Array | float = 0
        """By how much the latest node was widened."""

    def widened(self, node: Node, args: Sequence[Bounds], result: Bounds, rounding: Rounding) -> Bounds:
        self.last_reach = 0
        if not self._is_regrouped or result.dtype.kind != "float" or node.form == "number":
            return result
        if rounding.flushes and node.op in (*_PRODUCTS, *_SUMS, "negative", "astype"):
            self._floors[node.result] = self._floor(node, args, result)
        if node.op in _PRODUCTS:
            result = self._of_product(node, args, result, rounding)
        elif node.op in _SUMS:
            result = self._of_sum(node, args, result, rounding)
        elif node.op == "matmul":
            self._terms = max(self._terms, args[0].shape[-1])
        long_sum = self._merged.ending_at(node, args, rounding)
        if long_sum and long_sum.is_merged:
            result = self._moved_by(long_sum.reach(result, rounding), result, rounding)
        is_op_by_op = not rounding.site and result.dtype.bits == 16 and node.result not in self._plan.matrices
        if node.op in _INNER_ROUNDINGS and is_op_by_op:
            result = self._moved_by(_of_inner_steps(node, args, result, rounding), result, rounding)
        magnitude = _magnitude(node, args) if node.result in self._plan.sized else None
        if long_sum and magnitude is None:
            magnitude = long_sum.size
        if magnitude is None and result.magnitude is None:
            return result
        return replace(result, magnitude=None if magnitude is None else np.reshape(magnitude, result.shape))

    def _of_sum(self, node: Node, args: Sequence[Bounds], result: Bounds, rounding: Rounding) -> Bounds:
        """In float32 or wider, three terms may be added in any order, and a product's sums may start from a bias."""
        kinds, unit = [self._plan.kinds.get(name) for name in node.args], rounding.working(result.dtype).eps
        if "sum" not in kinds and kinds.count("matmul") != 1:
            return result
        reach, is_exact = unit * (args[0].size_bound + args[1].size_bound), _is_exact(args, result)
        if "sum" not in kinds:
            is_exact = is_exact & is_whole(result) & (reach <= 2)  # Past that, not every whole number is a float.
            reach = self._terms * np.minimum(reach, 2 * _size(args[1 - kinds.index("matmul")]))
        return self._moved_by(np.where(is_exact, 0, reach), result, rounding)

    def _of_product(self, node: Node, args: Sequence[Bounds], result: Bounds, rounding: Rounding) -> Bounds:
        kinds = [self._plan.kinds.get(name) for name in node.args]
        spread = [at for at, name in enumerate(_spread_over(node)) if kinds[at] == "sum"]
        if not spread and "product" not in kinds and node.result not in self._plan.chained:
            return result
        sizes = [_size(args[0]), _size(args[1]) if node.op == "multiply" else 1 / _least_size(args[1])]
        gains = [np.maximum(size, 1) for size in sizes]
        for at, name in enumerate(node.args[: 2 if node.op == "multiply" else 1]):
            gains[at] = self._gains.get(name, gains[at])
        gain = gains[0] * gains[1]
        if node.result in self._plan.chained:
            self._gains[node.result] = gain
        if not spread and "product" not in kinds:
            return result
        grid, size = rounding.narrowest(result.dtype), sizes[0] * sizes[1]
        reach = kinds.count("product") * (grid.eps / 2 * size + self._lost(node, grid, rounding) * gain * (size > 0))
        # What is spread over a norm's statistics stays in their float.
        grid = rounding.working(result.dtype) if rounding.site else grid
        for at in spread:
            terms = args[at].size_bound * sizes[1 - at]
            reach = reach + _SPREAD_ROUNDINGS * (grid.eps / 2 * terms + self._lost(node, grid, rounding) * (terms > 0))
        reach = reach + (reach > 0) * _UNDERFLOWS * rounding.working(result.dtype).smallest_subnormal
        return self._moved_by(np.where(_is_exact(args, result), 0, reach), result, rounding)

    def _lost(self, node: Node, grid: DType, rounding: Rounding) -> Array | float:
        """Only what can be subnormal in some order is flushed. Twice leaves room for rounding."""
        if not rounding.flushes:
            return grid.smallest_subnormal
        stays_normal = self._floors[node.result] > 2 * grid.smallest_normal
        return np.where(stays_normal, grid.smallest_subnormal, grid.smallest_normal)

    def _floor(self, node: Node, args: Sequence[Bounds], result: Bounds) -> Array | float:
        floors = [self._floor_of(name, x) for name, x in zip(node.args, args, strict=True)]
        if node.op == "divide":  # Nothing is spread over a divisor's terms.
            is_product = self._plan.kinds.get(node.args[1]) == "product"
            floors[1] = 0.0 if is_product else np.minimum(_own_floor(args[1]), 1 / _size(args[1]))
        if node.op in _PRODUCTS:
            return floors[0] * floors[1]
        return reduce(np.minimum, floors, _own_floor(result))

    def _floor_of(self, name: str, x: Bounds) -> Array | float:
        """It is 0 for a value whose factors or terms are not known here, such as a reduction's."""
        has_parts = self._plan.kinds.get(name) in ("product", "sum") or x.magnitude is not None
        return self._floors.get(name, 0.0 if has_parts else _own_floor(x))

    def _moved_by(self, reach: Array, result: Bounds, rounding: Rounding) -> Bounds:
        moves = (reach > 0) & (reach < np.inf)
        if not moves.any():
            return result
        low, high = result.low - reach, result.high + reach
        if not moves.all():
            reach = np.where(moves, reach, 0)
            low, high = np.where(moves, low, result.low), np.where(moves, high, result.high)
        self.last_reach = self.last_reach + reach
        return rounding.result(result.between(low, high))


def _is_exact(args: Sequence[Bounds], result: Bounds) -> Array:
    return (result.low == result.high) & (args[0].low == args[0].high) & (args[1].low == args[1].high)


def _of_inner_steps(node: Node, args: Sequence[Bounds], result: Bounds, rounding: Rounding) -> Array:
    size, grid = _size(result), result.dtype
    reach = _INNER_ROUNDINGS[node.op] * grid.eps / 2 * size
    if node.op == "sigmoid":  # It is 0 where the exponential overflows.
        reach = reach + np.where(size < grid.smallest_normal, size, 0)
    elif node.op == "divide" and (is_large := _size(args[1]) * grid.smallest_normal > 1).any():
        reach = reach + is_large * _size(args[0]) * rounding.underflow(grid) / 2
    return np.where(result.low < result.high, reach, 0)


def _own_floor(x: Bounds) -> Array:
    return np.where(np.signbit(x.low) == np.signbit(x.high), np.minimum(_least_size(x), 1), 0)


def _least_size(x: Bounds) -> Array:
    return np.minimum(np.abs(x.low), np.abs(x.high))


def _size(x: Bounds) -> Array:
    return np.maximum(np.abs(x.low), np.abs(x.high))


def _magnitude(node: Node, args: Sequence[Bounds]) -> Array | None:
    sizes = [x.size_bound for x in args]
    if node.op in _SUMS:
        return sizes[0] + sizes[1]
    if node.op in ("multiply", "matmul"):
        return sizes[0] * sizes[1] if node.op == "multiply" else sizes[0] @ sizes[1]
    if node.op in ("sum", "mean"):
        total = sizes[0].sum(reduced_axes(dict(node.attrs).get("axis"), sizes[0].ndim))
        return total if node.op == "sum" else total * np.size(total) / max(sizes[0].size, 1)
    return None
