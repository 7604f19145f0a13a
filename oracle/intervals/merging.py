"""A backward kernel may take a matrix product and the sums of its elements as one long sum, in any order.

A convolution's gradients are derived as a product for each image, then a sum over the batch or the windows. Each of
those steps may be exact where the long sum is not.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...spec.dtypes import Array
from ...spec.program import Node, Program
from ...spec.shapes import reduced_axes
from .bounds import Bounds
from .rounding import Rounding
from .terms import Terms, accumulator_for, is_exact, unit_of

_TERMS_AT = {"sum": 0, "scatter_non_aliasing_add": 2}


class LongSum(NamedTuple):
    size: Array
    """For each element, the sum of its products' sizes. It reaches the next step as a `magnitude`."""
    terms: int
    """The most products in any."""
    grain: int
    """The exponent of the lowest set bit in any."""

    def reach(self, result: Bounds, rounding: Rounding) -> Array:
        size, accumulator = np.reshape(self.size, result.shape), accumulator_for(result.dtype, rounding)
        total = np.maximum(np.abs(result.low), np.abs(result.high))
        is_free = is_exact(total, size, np.asarray(self.grain), accumulator, rounding)
        return np.where(is_free, 0, self.terms * unit_of(accumulator, result.dtype) * size)


@lru_cache(maxsize=256)
def _inner_sums(text: str) -> Mapping[str, str]:
    """For each sum of the elements of a matrix product, or of another such sum: the name of that."""
    origins, found = dict[str, str](), dict[str, str]()
    for node in Program.parse(text).nodes:
        if node.op in _TERMS_AT and (inner := origins.get(node.args[_TERMS_AT[node.op]])):
            found[node.result] = inner
        if node.op == "matmul" or node.result in found:
            origins[node.result] = node.result
        elif node.op in ("reshape", "transpose") and node.args[0] in origins:
            origins[node.result] = origins[node.args[0]]
    return found


class MergedSums:
    def __init__(self, program: Program) -> None:
        self._inner = _inner_sums(program.text) if program.upstream else {}
        self._counted: dict[str, tuple[int, int]] = {}
        """The `terms` and the `grain` of each."""

    def ending_at(self, node: Node, args: Sequence[Bounds]) -> LongSum | None:
        if node.op == "matmul" and node.result in self._inner.values():
            found = _of_product(*args)
        elif counted := self._counted.get(self._inner.get(node.result, "")):
            found = _of_sum(node, args, *counted)
        else:
            return None
        if found:
            self._counted[node.result] = found.terms, found.grain
        return found


def _of_product(x: Bounds, y: Bounds) -> LongSum:
    left, right = Terms.of(x), Terms.of(y)
    grain = sum(int(each.grains().min()) for each in (left, right) if each.middle.size)
    return LongSum(np.asarray(left.size.astype(np.float64) @ right.size.astype(np.float64)), x.shape[-1], grain)


def _of_sum(node: Node, args: Sequence[Bounds], terms: int, grain: int) -> LongSum | None:
    sizes = np.asarray(args[_TERMS_AT[node.op]].size_bound, np.float64)
    if node.op == "sum":
        size = np.asarray(sizes.sum(reduced_axes(dict(node.attrs).get("axis"), sizes.ndim)))
        return LongSum(size, terms * sizes.size // max(size.size, 1), grain)
    if len(args[0].shape) != 1 or args[0].size_bound.any():  # The reverse pass scatters to a vector of zeros.
        return None
    places = args[1].certain("an index").ravel()
    most = int(np.bincount(places).max(initial=0))
    return LongSum(np.bincount(places, sizes.ravel(), args[0].shape[0]), terms * most, grain)
