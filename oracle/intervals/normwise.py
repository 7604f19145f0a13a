"""Under fast_math: bounds for matrix products and convolutions by algorithms that mix unrelated elements.

Strassen's and Winograd's add elements before they multiply, and cancel the surplus afterwards. So a result's error
follows the largest operands anywhere, and not its own terms (Higham, Accuracy and Stability of Numerical Algorithms,
chapter 23). The worst-case factors would admit any 16-bit result, so those here are measured: docs/contract.md says
which algorithms they cover.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.primitives import PRIMITIVES
from ...spec.program import Node, Program, walk
from .bounds import Bounds
from .rounding import Rounding
from .terms import NO_GRAIN, Terms, is_exact

_FEWEST_TAPS = 3
_GROWTH = 16
"""How much larger than the operands, and than their product, a sum of blocks or a transformed tile may be."""


def _relative_error(grid: DType) -> float:
    """Wider formats have room for Winograd's larger tiles in two dimensions, and still show one wrong term."""
    return grid.eps * (16 if grid.bits == 16 else 256)


def _widened(x: Bounds, reach: Array, *sizes: Array, grid: DType) -> Bounds:
    """Anything where one of the `sizes` has no room to grow, or is not finite, since that too spreads."""
    spills = ~(_GROWTH * np.maximum.reduce(np.broadcast_arrays(*sizes)) <= grid.max)
    reach = np.where(spills, 0.0, reach).astype(np.float64)
    return x.between(x.low - reach, x.high + reach).anything_where(np.broadcast_to(spills, x.shape))


def _sizes(x: Bounds, rounding: Rounding) -> Array:
    """Infinite for a NaN. A scaled operand may underflow, so none but a zero counts as smaller than that loses."""
    grid, sizes = rounding.narrowest(x.dtype), np.maximum(np.abs(x.low), np.abs(x.high))
    floor = rounding.underflow(grid) / grid.eps
    return np.where(x.nan_flags | np.isnan(sizes), np.inf, np.maximum(sizes, floor * (sizes > 0)))


def _largest_norm(sizes: Array, axis: int) -> Array:
    """Of the rows or the columns of each matrix. Scaling first keeps the squares in range."""
    top = sizes.max((-2, -1), keepdims=True, initial=0)
    scaled = sizes / np.where((top > 0) & (top < np.inf), top, 1)
    return top * np.sqrt(np.square(scaled).sum(axis, keepdims=True).max((-2, -1), keepdims=True, initial=0))


def matmul(result: Bounds, x: Bounds, y: Bounds, accumulator: DType, rounding: Rounding) -> Bounds:
    """Widens the usual bounds by a share of the longest row of `x` times the longest column of `y`.

    That is at most n max|x| max|y|, and on real data far less.
    """
    grid, count = rounding.narrowest(x.dtype), x.shape[-1]
    rows, columns = _largest_norm(_sizes(x, rounding), -1), _largest_norm(_sizes(y, rounding), -2)
    norm = rows * columns
    grain = sum(Terms.of(each).grains().min((-2, -1), keepdims=True, initial=NO_GRAIN) for each in (x, y))
    rounds = ~is_exact(_GROWTH * norm, _GROWTH * norm, np.asarray(grain), accumulator, rounding)
    reach = norm * (_relative_error(grid) + rounds * count * accumulator.eps)
    reach = reach + ((rows > 0) & (columns > 0)) * _GROWTH * (count + _GROWTH) * rounding.underflow(grid)
    return _widened(result, reach, rows, columns, norm / 2, grid=grid)


class _View(NamedTuple):
    """Elements of the value `source`, only moved or converted."""

    source: str
    windows: frozenset[str] = frozenset()
    """The slices with a fixed start that it was made from."""
    is_part: bool = False


@dataclass(frozen=True)
class _Tap:
    """A product in a convolution."""

    signal: str
    weights: str
    count: int
    """Of the convolution's taps."""


def _views(nodes: Sequence[Node]) -> dict[str, _View]:
    views, fixed = dict[str, _View](), set[str]()
    for node in nodes:
        if node.op == "constant" or (node.form == "number" and node.args and fixed.issuperset(node.args)):
            fixed.add(node.result)
        if node.op == "astype" or (node.op in PRIMITIVES and PRIMITIVES[node.op].moves):
            parts = [views.get(name, _View(name)) for name in node.args[: None if node.op == "concat" else 1]]
            if len({part.source for part in parts}) == 1:
                windows = frozenset[str]().union(*(part.windows for part in parts))
                if node.op == "slice" and node.args[1] in fixed:
                    windows = frozenset([node.result])
                is_part = parts[0].is_part or node.op in ("slice", "take")
                views[node.result] = _View(parts[0].source, windows, is_part)
    return views


@lru_cache(maxsize=256)
def _taps(text: str) -> Mapping[str, _Tap]:
    """By name, the products that are added up, of three or more windows of one value with parts of one other."""
    nodes = list(walk(Program.parse(text).nodes))
    views, added = _views(nodes), set[str]()
    for node in reversed(nodes):
        if node.op in ("add", "subtract", "assign_add", "sum") or (node.result in added and node.result in views):
            added.update(node.args)
    groups = defaultdict[tuple[str, str], dict[str, frozenset[str]]](dict)
    for node in nodes:
        if node.op in ("multiply", "matmul") and node.result in added:
            left, right = (views.get(name, _View(name)) for name in node.args)
            for signal, weights in ((left, right), (right, left)):
                if signal.windows and (weights.is_part or len(signal.windows) > 1):
                    groups[signal.source, weights.source][node.result] = signal.windows
    return {
        name: _Tap(*sources, count)
        for sources, products in groups.items()
        if sources[0] != sources[1] and (count := len(frozenset[str]().union(*products.values()))) >= _FEWEST_TAPS
        for name in products
    }


class Convolutions:
    """Widens the products of a program's convolutions, as it runs."""

    def __init__(self, program: Program, rounding: Rounding) -> None:
        self.rounding, self.taps = rounding, _taps(program.text) if rounding.algebra else {}
        self.sources = {name for tap in self.taps.values() for name in (tap.signal, tap.weights)}
        self.largest: dict[str, Array] = {}
        """Noted when a source is sliced, since the interpreter may have forgotten it by the product."""

    def widened(self, node: Node, args: Sequence[Any], result: Any) -> Any:
        if not self.taps:
            return result
        for name, x in zip(node.args, args, strict=False):
            if name in self.sources:
                sizes = _sizes(x, self.rounding) if x.dtype.kind == "float" else np.abs(x.nominal.astype(np.float64))
                self.largest[name] = sizes.max(initial=0)
        if not (tap := self.taps.get(node.result)) or result.dtype.kind != "float":
            return result
        grid, x, w = self.rounding.narrowest(result.dtype), self.largest[tap.signal], self.largest[tap.weights]
        # A product of matrices has its own bound, and needs this one only for the elements that its window leaves out.
        size = x * w * (args[0].shape[-1] ** 0.5 if node.op == "matmul" else 1)
        reach = _FEWEST_TAPS / tap.count * _relative_error(grid) * size
        reach += (x > 0 and w > 0) * _GROWTH * self.rounding.underflow(grid)
        return _widened(result, reach, x, w, size, grid=grid)
